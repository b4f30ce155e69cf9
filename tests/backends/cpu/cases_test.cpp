#include "support/cases.h"

#include "backends/cpu/backend.h"

namespace ferrule::testing {
namespace {

TEST(CpuBackend, MatchesTheReferenceOnEveryCase) {
  cpu::Backend one(1);
  cpu::Backend three(3);
  cpu::Backend fast(2, cpu::Precision::fast);
  for (const Case& c : all_cases()) {
    const Graph graph = graph_for(c.inputs, c.build);
    const Tensors expected = interpret(graph, c.inputs);
    for (cpu::Backend* backend : {&one, &three, &fast}) {
      Context context;
      Tensors outputs;
      backend->compile(graph)->run(c.inputs, outputs, context);
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(
            is_close(outputs[i], expected[i], backend == &fast && c.tolerance > 0 ? c.tolerance + 2e-3 : c.tolerance))
            << c.name << ", on " << backend->threads() << " threads";
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
