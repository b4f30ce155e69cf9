// That these rules fire, and not on near misses. The shared cases hold their results to the reference.
#include "backends/cpu/backend.h"
#include "backends/cpu/fused.h"
#include "backends/cpu/fusion.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "support/cases.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

Graph graph_on_picture(const std::function<Value(Value)>& build) {
  return graph_for({uniform({2, 12, 4, 6})}, [&](const Values& in) { return Values{build(in[0])}; });
}

/// The shapes of the results of each `T` in a graph.
template <class T>
std::vector<Sizes> shapes_from(const Graph& graph) {
  std::vector<Sizes> shapes;
  for (const auto& node : graph.nodes) {
    if (node->op.as<T>()) shapes.push_back(to_sizes(node->type().shape));
  }
  return shapes;
}

std::vector<Sizes> norms_after_rules(const Shape& flat) {
  const Graph before = graph_on_picture([&](Value x) {
    const Sizes groups = {flat[1].value()};
    return reshape(instance_norm(reshape(x, flat), 1, weights_for(x, groups), weights_for(x, groups), 1e-5), x.shape());
  });
  const Graph after = apply_rules(before, cpu::group_norm_rules());
  const Tensors inputs = {uniform({2, 12, 4, 6})};
  EXPECT_TRUE(is_close(interpret(after, inputs)[0], interpret(before, inputs)[0], 1e-5));
  return shapes_from<GroupNorm>(after);
}

TEST(GroupNormRules, FindTheNormOfThePictureInPyTorchsExport) {
  EXPECT_THAT(norms_after_rules({2, 3, 96}), ElementsAre(Sizes{2, 12, 4, 6}));
}

TEST(GroupNormRules, LeaveGroupsThatSplitAChannelOrJoinItems) {
  EXPECT_THAT(norms_after_rules({2, 8, 36}), ElementsAre(Sizes{2, 8, 36}));
  EXPECT_THAT(norms_after_rules({1, 3, 192}), ElementsAre(Sizes{1, 3, 192}));
}

}  // namespace
}  // namespace ferrule::testing
