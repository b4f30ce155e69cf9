#pragma once

#include "plan/kernel.h"

namespace ferrule::plan {

/// A task that runs a node's reference code, or that of its lowering, on dense operands. The inputs that `kernel` has
/// packed, if there is one, are not among them.
std::unique_ptr<Task> reference_task(const Node& node, const Kernel* kernel, std::span<const View> operands);

}  // namespace ferrule::plan
