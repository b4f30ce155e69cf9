// What the planner makes of a graph on this back end, as seen in its steps and its arena.
#include <thread>

#include "backends/cpu/backend.h"
#include "core/memory.h"
#include "ops/activation.h"
#include "ops/conv_transpose.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/patches.h"
#include "ops/softmax.h"
#include "support/cases.h"

namespace ferrule::testing {
namespace {

using ::testing::ElementsAre;

struct Planned {
  std::vector<std::string> steps;
  size_t arena_bytes;
};

Planned plan(const Tensors& inputs, const std::function<Value(const Values&)>& build) {
  cpu::Backend backend(1);
  const auto program = backend.compile(graph_for(inputs, [&](const Values& in) { return Values{build(in)}; }));
  std::vector<StepTime> profile;
  Context context{.profile = &profile};
  Tensors outputs;
  program->run(inputs, outputs, context);
  Planned planned{{}, program->arena_bytes()};
  for (const StepTime& step : profile) planned.steps.push_back(step.kernel);
  return planned;
}

/// Builds on a channels-last picture, so that the graph's edges need no copies.
Planned plan_picture(const Sizes& shape, const std::function<Value(Value)>& build) {
  return plan({uniform(shape)}, [&](const Values& in) { return move_axis(build(move_axis(in[0], 3, 1)), 1, 3); });
}

TEST(Plan, RunsADepthwiseAndPointwisePairInStrips) {
  const Planned planned =
      plan_picture({1, 256, 128, 64}, [](Value x) { return convolve(relu(convolve(x, 64, 3, 1, 64)), 16, 1); });
  EXPECT_THAT(planned.steps, ElementsAre("depthwise (strips)", "matmul (strips)"));
  EXPECT_LT(planned.arena_bytes, 256 * 128 * 64 * sizeof(float) / 6);
}

TEST(Plan, FusesBiasResidualAndActivation) {
  const Planned planned = plan_picture({1, 8, 8, 32}, [](Value x) { return tanh(convolve(x, 32, 1) * 2 + 1 + x); });
  EXPECT_THAT(planned.steps, ElementsAre("matmul"));
  EXPECT_EQ(planned.arena_bytes, 0);
}

TEST(Plan, SplitsAndJoinsChannelsWithoutCopies) {
  const Planned planned = plan_picture({1, 8, 8, 32}, [](Value x) {
    const Values halves = split_evenly(x, 1, 2);
    return concat({convolve(halves[0], 16, 1), convolve(halves[1], 16, 3, 1, 16)}, 1);
  });
  EXPECT_THAT(planned.steps, ElementsAre("matmul", "depthwise"));
}

TEST(Plan, MakesOneCopyOfAChainOfMoves) {
  const Planned planned = plan({uniform({4, 6, 10})}, [](const Values& in) {
    return transpose(reshape(slice(transpose(in[0], {1, 0, 2}), 2, -1, 0, -2), {2, 3, 4, 5}), {3, 1, 0, 2});
  });
  EXPECT_THAT(planned.steps, ElementsAre("copy"));
}

TEST(Plan, ReadsAndWritesAttentionHeadsInPlace) {
  const Planned planned = plan({uniform({1, 20, 3, 4, 16})}, [](const Values& in) {
    const Values qkv = split_evenly(transpose(in[0], {2, 0, 3, 1, 4}), 0, 3);
    const Value weights = softmax(matmul(qkv[0] * 0.25, transpose_matrices(qkv[1])), -1);
    return reshape(transpose(matmul(weights, qkv[2]), {0, 1, 3, 2, 4}), {1, 20, 64});
  });
  EXPECT_THAT(planned.steps, ElementsAre("attention"));
}

TEST(Plan, ReusesTheArena) {
  const Planned planned = plan({uniform({16, 64})}, [](const Values& in) {
    Value x = in[0];
    for (int layer = 0; layer < 20; ++layer) x = matmul(x, weights_for(x, {64, 64}));
    return x;
  });
  EXPECT_EQ(planned.arena_bytes, 2 * 16 * 64 * sizeof(float));
}

TEST(Plan, SharesPackedWeightsBetweenGraphs) {
  const Tensor weights = uniform({512, 512});
  const auto budget = std::make_shared<MemoryBudget>(weights.bytes() * 3 / 2);
  const MemoryBudget::Scope scope(budget);
  cpu::Backend backend(1);
  const auto compile = [&](int64_t rows, bool share) {
    Builder b;
    return backend.compile(b.finish({matmul(b.input("x", {DType::f32, {rows, 512}}), b.constant(weights))}), share);
  };
  const auto first = compile(1, true);
  EXPECT_NE(compile(2, true), nullptr);
  EXPECT_THAT([&] { compile(3, false); }, fails_with("memory limit"));
}

TEST(Plan, CarriesAWorkersErrorToTheCallerAndStaysUsable) {
  const Tensors good = {uniform({8, 512}), uniform({4096}, 0, 8, DType::i64)};
  const Graph graph = graph_for(good, [](const Values& in) { return Values{gather(in[0], in[1], 0)}; });
  cpu::Backend backend(2);
  const auto program = backend.compile(graph);
  const auto run = [&](const Tensors& inputs) {
    Context context;
    Tensors outputs;
    program->run(inputs, outputs, context);
    return outputs[0];
  };
  const Tensors bad = {good[0], good[1].clone()};
  bad[1].elements<int64_t>().back() = 8;
  EXPECT_THAT([&] { run(bad); }, fails_with("the index 8 is out of range for a size of 8"));
  EXPECT_TRUE(is_close(run(good), interpret(graph, good)[0], 0));
}

TEST(Plan, RefusesWindowsThatWouldBeLaidOutAsNearlyAllGaps) {
  const auto spread = [](const Values& in) {
    return conv_transpose(in[0], weights_for(in[0], {2, 2, 1}), {}, {{1}, {1 << 28}, {1}, {0}, {0}}, 1);
  };
  EXPECT_THAT([&] { plan({uniform({1, 2, 1})}, spread); }, fails_with("far larger than the kernel"));
  const auto offsets = [](const Values& in) {
    const Pool op{Pool::Kind::max, {{1 << 28}, {1}, {1}, {1 << 27}, {1 << 27}}};
    return max_pool_offsets(in[0], pool(in[0], op), op, false);
  };
  EXPECT_THAT([&] { plan({uniform({1, 2, 3})}, offsets); }, fails_with("far larger than the input"));
}

TEST(Plan, ServesManyCallersWithShapesOfTheirOwn) {
  Builder b;
  const Graph graph = b.finish({relu(convolve(b.input("x", {DType::f32, {1, 16, Dim::symbol("height"), 30}}), 32, 3))});
  cpu::Backend backend(2);
  const auto program = backend.compile(graph);
  std::vector<std::jthread> callers;
  for (int64_t caller = 0; caller < 4; ++caller) {
    const Tensors inputs = {uniform({1, 16, 40 + caller, 30})};
    callers.emplace_back([&, inputs, expected = interpret(graph, inputs)[0]] {
      for (int call = 0; call < 20; ++call) {
        Context context;
        Tensors outputs;
        program->run(inputs, outputs, context);
        EXPECT_TRUE(is_close(outputs[0], expected, 1e-5));
      }
    });
  }
}

}  // namespace
}  // namespace ferrule::testing
