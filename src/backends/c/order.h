#pragma once

#include "backends/c/memory.h"

namespace ferrule::c {

/// An order of the steps in which the whole buffers that are alive at once take few bytes. It is the best there is
/// unless very many branches run side by side. Past 2,000 steps it is the order that they have.
std::vector<size_t> leanest_order(const std::vector<Step>& steps, const std::vector<Buffer>& buffers);

}  // namespace ferrule::c
