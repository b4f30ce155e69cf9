#pragma once

#include "plan/kernel.h"

namespace ferrule::plan {

/// Makes a graph ready to run on a target, which must outlive the result. Kernels are chosen and weights packed now;
/// a run with new shapes only binds them and lays out memory again.
std::unique_ptr<Executable> compile(std::shared_ptr<const Graph> graph, Target& target);

}  // namespace ferrule::plan
