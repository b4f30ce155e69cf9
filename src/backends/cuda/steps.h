#pragma once

#include "backends/cuda/resources.h"
#include "plan/plan.h"

// Between the planner and the card: which strides each node takes, and the kernels and library calls that run it.
namespace ferrule::cuda {

/// The planner only places operands for it. Its tasks never run, since steps are chosen once addresses are known.
class Target final : public plan::Target {
 public:
  std::unique_ptr<plan::Kernel> kernel_for(const Node& node) override;
  std::unique_ptr<plan::Task> copy(const plan::View& from, const plan::View& to) const override;
  ThreadPool& pool() const override { return pool_; }
  int64_t strip_bytes() const override { return 0; }

 private:
  mutable ThreadPool pool_{1};
};

/// One kernel or library call.
struct Step {
  const Node* node;
  Work work;
  // For a profile.
  std::string_view name;
  int64_t bytes = 0;
  bool does_the_work = false;
};

/// Appends what runs a planned step. It may overwrite the arena. With `watches`, kernels report halves that overflow.
void add_steps(std::vector<Step>& steps, const plan::Step& planned, const Arrays& operands, Resources& resources,
               Bindings& sizes, bool watches);

}  // namespace ferrule::cuda
