// That these rules fire, and not on near misses. The shared cases hold their results to the reference.
#include "backends/cpu/backend.h"
#include "backends/cpu/fused.h"
#include "backends/cpu/fusion.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/resize.h"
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

std::vector<Sizes> blends_after_rules(int64_t second_axis, const Sizes& weights) {
  const Graph before = graph_for({uniform({4, 4})}, [&](const Values& in) {
    const Value x = in[0];
    const Value first = gather(x, x.builder().sizes({0, 1, 2, 2}), 1) * weights_for(x, weights);
    return Values{first + gather(x, x.builder().sizes({1, 2, 3, 3}), second_axis) * weights_for(x, weights)};
  });
  return shapes_from<cpu::Blend>(apply_rules(before, cpu::blend_rules()));
}

TEST(BlendRules, FindAWeightedSumOfTwoSlices) { EXPECT_THAT(blends_after_rules(1, {4}), ElementsAre(Sizes{4, 4})); }

TEST(BlendRules, LeaveOtherAxesAndWeightsThatVaryWithinASlice) {
  EXPECT_THAT(blends_after_rules(0, {4}), IsEmpty());
  EXPECT_THAT(blends_after_rules(1, {4, 4}), IsEmpty());
}

TEST(BlendRules, TakeBothAxesOfALinearResize) {
  const Graph graph = graph_on_picture(
      [](Value x) { return resize(x, {.shape = {2, 12, 7, 9}, .filter = {.kind = Filter::Kind::linear}}); });
  EXPECT_EQ(shapes_from<cpu::Blend>(cpu::optimize(graph)).size(), 2);
}

}  // namespace
}  // namespace ferrule::testing
