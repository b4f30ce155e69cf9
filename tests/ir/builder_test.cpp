#include "ir/rewriter.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/softmax.h"
#include "support/tensors.h"

namespace ferrule::testing {
namespace {

TEST(Builder, FoldsShapeArithmetic) {
  Builder b;
  const Value x = b.input("x", {DType::f32, {Dim::symbol("batch"), 8, 16}});
  const Value batch = gather(b.sizes(x.shape()), b.size(0), 0);
  const Value target = concat({unsqueeze(batch * 2, {0}), b.sizes({-1})}, 0);
  EXPECT_EQ(to_string(b.finish({reshape_with_rest(x, b.read_sizes(target))})),
            "%0: float32[batch,8,16] \"x\" = input()\n"
            "%1: float32[2*batch,64] = reshape(%0)\n"
            "return %1\n");
}

TEST(Builder, LeavesLargeConstantsAsFormulas) {
  Builder b;
  const Value large = full(b, DType::f32, {1000, 100}, 2) + 1;
  EXPECT_EQ(constant_of(large), nullptr);
  EXPECT_TRUE(large.node->is_constant);
  EXPECT_TRUE(is_close(evaluate(large), uniform({1000, 100}, 3, 3)));
  EXPECT_EQ(scalar_of(b.scalar(DType::f32, 2) + 1), 3);
}

TEST(Builder, FailsWhereABadNodeIsMade) {
  Builder b;
  const Value x = b.input("x", {DType::f32, {2, 3}});
  EXPECT_THAT([&] { matmul(x, x); }, fails_with("inner dimensions differ: float32[2,3] x float32[2,3]"));
}

TEST(Builder, ChecksAtRunTimeWhatItCannotProve) {
  Builder b;
  const Value x = b.input("x", {DType::f32, {Dim::symbol("n")}});
  const Value y = b.input("y", {DType::f32, {Dim::symbol("m")}});
  const Graph graph = b.finish({x + y});
  EXPECT_TRUE(is_close(interpret(graph, {tensor({1}, {1}), tensor({2}, {2, 3})})[0], tensor({2}, {3, 4})));
  EXPECT_THAT([&] { interpret(graph, {uniform({3}), uniform({2})}); }, fails_with("do not broadcast"));
}

TEST(Builder, ReadsSizesFromData) {
  const Tensors inputs = {tensor({6}, {1, 2, 3, 4, 5, 6}), tensor({2}, {-1, 2}, DType::i64)};
  const Tensor y =
      run(inputs, [](const Values& in) { return reshape_with_rest(in[0], in[0].builder().read_sizes(in[1])); });
  EXPECT_TRUE(is_close(y, inputs[0].reshaped({3, 2})));
}

TEST(Builder, AsksForTheInputsThatAValueNeeds) {
  Builder b;
  const Value axes = b.input("axes", {DType::i64, {1}}) + 1;
  EXPECT_THAT([&] { evaluate(axes); },
              ::testing::Throws<NeedsInputs>(::testing::Field(&NeedsInputs::values, ::testing::ElementsAre("axes"))));
}

TEST(Builder, BodiesCaptureValuesAndRepeatConstants) {
  Builder b;
  const Value x = b.input("x", {DType::f32, {2}});
  const Value two = b.scalar(DType::f32, 2);
  const Closure body = b.body({x.type()}, [&](const Values& in) { return Values{in[0] * two + x}; });
  EXPECT_THAT(body.captures, ::testing::ElementsAre(x));
  EXPECT_TRUE(is_close(interpret(*body.graph, {tensor({2}, {1, 2}), tensor({2}, {10, 20})})[0], tensor({2}, {12, 24})));
}

TEST(Rewriter, KeepsNamesAndSources) {
  Builder b;
  const Value x = b.input("x", {DType::f32, {2, 3}});
  b.sources = {std::make_shared<const Source>(Source{"head", "Softmax"})};
  const Value y = softmax(x, 1);
  Builder::name(y, "scores");
  const Graph lowered = lower(b.finish({y}));
  EXPECT_EQ(name_of(lowered.outputs[0]), "scores");
  EXPECT_EQ(lowered.outputs[0].node->describe(), "node \"head\" (Softmax)");
  EXPECT_TRUE(lowered.outputs[0].as<Binary>());
}

}  // namespace
}  // namespace ferrule::testing
