#include "support/cases.h"

#include "backends/cpu/backend.h"

namespace ferrule::testing {
namespace {

TEST(CpuBackend, MatchesTheReferenceOnEveryCase) {
  cpu::Backend one(1);
  cpu::Backend three(3);
  for (const Case& c : all_cases()) {
    const Graph graph = graph_for(c.inputs, c.build);
    const Tensors expected = interpret(graph, c.inputs);
    for (cpu::Backend* backend : {&one, &three}) {
      Context context;
      Tensors outputs;
      backend->compile(graph)->run(c.inputs, outputs, context);
      for (size_t i = 0; i < expected.size(); ++i) {
        EXPECT_TRUE(is_close(outputs[i], expected[i], c.tolerance))
            << c.name << ", on " << backend->threads() << " threads";
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
