#pragma once

#include <algorithm>

#include "backends/cpu/backend.h"
#include "support/cases.h"

namespace ferrule::testing {

/// Checks two runs on one thread and on three, and that a kernel of this name ran.
inline void check(std::string_view kernel, const Tensors& inputs, const std::function<Values(const Values&)>& build,
                  double tolerance = 1e-5) {
  static cpu::Backend one(1);
  static cpu::Backend three(3);
  const Graph graph = graph_for(inputs, build);
  const Tensors expected = interpret(graph, inputs);
  for (cpu::Backend* backend : {&one, &three}) {
    const auto program = backend->compile(graph);
    std::vector<StepTime> steps;
    for (auto* profile : {&steps, static_cast<std::vector<StepTime>*>(nullptr)}) {
      Context context;
      context.profile = profile;
      Tensors outputs;
      program->run(inputs, outputs, context);
      for (size_t i = 0; i < expected.size(); ++i)
        ASSERT_TRUE(is_close(outputs[i], expected[i], tolerance)) << "result " << i << " of\n" << to_string(graph);
    }
    const auto is_wanted = [&](const StepTime& step) { return step.kernel.starts_with(kernel); };
    EXPECT_TRUE(std::ranges::any_of(steps, is_wanted)) << kernel << " did not run in\n" << to_string(graph);
  }
}

}  // namespace ferrule::testing
