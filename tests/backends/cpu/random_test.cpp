#include <cstdlib>

#include "backends/cpu/backend.h"
#include "support/random_graph.h"

namespace ferrule::testing {
namespace {

/// The environment variable FERRULE_ROUNDS makes the search that many times as long.
void check_graphs(uint32_t count, bool are_large) {
  const char* rounds = std::getenv("FERRULE_ROUNDS");
  cpu::Backend backend(3);
  for (uint32_t seed = 0; seed < count * std::stoul(rounds != nullptr ? rounds : "1"); ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    RandomGraph random(seed, are_large);
    const auto tuned = backend.compile(random.graph());
    for (uint32_t call = 0; call < 1 + seed % 2; ++call) {
      const Tensors inputs = {random.draw_input()};
      const Tensors expected = interpret(random.graph(), inputs);
      Context context;
      Tensors outputs;
      tuned->run(inputs, outputs, context);
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_TRUE(is_close(outputs[i], expected[i], 1e-4))
            << to_string(random.graph()) << "became\n"
            << to_string(cpu::optimize(random.graph())) << "on " << to_string(inputs[0].shape());
      }
    }
  }
}

TEST(RandomGraphs, SmallOnesMatchTheUnoptimisedReference) { check_graphs(1500, false); }

TEST(RandomGraphs, LargeOnesMatchTheUnoptimisedReference) { check_graphs(40, true); }

}  // namespace
}  // namespace ferrule::testing
