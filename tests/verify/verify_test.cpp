#include "verify/verify.h"

#include "core/elements.h"
#include "ir/interpreter.h"
#include "ir/rewriter.h"
#include "ops/elementwise.h"
#include "support/tensors.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;

/// Eight layers, of which layer i makes the tensor "t<i>" by multiplying with i + 2.
Graph chain() {
  Builder b;
  Value value = b.input("x", {DType::f32, {2}});
  for (int i = 0; i < 8; ++i) {
    b.sources = {std::make_shared<const Source>(Source{fmt::format("layer{}", i), "Mul"})};
    value = value * b.scalar(DType::f32, i + 2);
    Builder::name(value, fmt::format("t{}", i));
  }
  return b.finish({value}, {"y"});
}

/// A back end that gets layer 5 wrong: always, or only where it could be fused with layer 4.
Trial faulty(const Graph& graph, const Tensors& inputs, bool only_if_fused) {
  return {graph, inputs, [=](const Graph& variant) {
            return compile_reference(rewrite(variant, [&](Builder&, Node& node) -> Values {
              if (node.inputs.size() != 2 || scalar_of(node.inputs[1]) != 7) return {};
              if (only_if_fused && result_of(node.inputs[0]).readers > 1) return {};
              return {-node.inputs[0]};
            }));
          }};
}

class Verify : public ::testing::Test {
 protected:
  Graph graph = chain();
  Tensors inputs = {make_tensor<double>(DType::f32, {2}, {1, 2})};
  Trial reference = {graph, inputs, compile_reference};
};

TEST_F(Verify, PassesEqualRuns) {
  const Verdict verdict = verify(reference, reference);
  EXPECT_TRUE(verdict.passes());
  EXPECT_EQ(verdict.layers, 9);
  EXPECT_FALSE(verdict.first_parted || verdict.first_nan);
}

TEST_F(Verify, NamesTheFirstWrongLayer) {
  const Verdict verdict = verify(faulty(graph, inputs, false), reference);
  EXPECT_FALSE(verdict.passes());
  ASSERT_TRUE(verdict.first_parted);
  EXPECT_EQ(verdict.first_parted->node, "node \"layer5\" (Mul)");
  EXPECT_NEAR(verdict.first_parted->error, 8.0 / 7, 1e-9);
  EXPECT_TRUE(verdict.fused_nodes.empty());
}

TEST_F(Verify, FindsAFaultThatOnlyFusionShows) {
  const Verdict verdict = verify(faulty(graph, inputs, true), reference);
  EXPECT_FALSE(verdict.passes());
  EXPECT_FALSE(verdict.first_parted);
  EXPECT_EQ(verdict.fused_tensor, "t4");
  EXPECT_THAT(verdict.fused_nodes, ElementsAre("node \"layer4\" (Mul)"));
}

}  // namespace
}  // namespace ferrule::testing
