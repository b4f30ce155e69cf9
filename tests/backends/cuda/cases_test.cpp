// Many graphs run as one, since each compilation has a fixed cost.
#include <cmath>

#include "card_test.h"
#include "ir/rewriter.h"
#include "ops/attention.h"
#include "ops/bitcast.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantize.h"
#include "ops/range.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sort.h"
#include "support/random_graph.h"

namespace ferrule::testing {
namespace {

constexpr double kFastTolerance = 1e-2;

class Batch {
 public:
  void add(const std::string& name, const Graph& graph, const Tensors& inputs, double tolerance) {
    ValueMap<Value> copies(graph);
    for (const Value input : graph.inputs) copies[input] = b_.input({}, input.type());
    b_.sources = {std::make_shared<const Source>(Source{name, "case"})};
    for (const auto& node : graph.nodes) {
      if (node->op.as<Input>()) continue;
      const Values results = b_.copy(*node, std::as_const(copies)[node->inputs], node->bodies);
      for (const Value output : node->outputs()) copies[output] = results[output.index];
    }
    for (const Value output : graph.outputs) outputs_.push_back(copies[output]);
    inputs_.insert(inputs_.end(), inputs.begin(), inputs.end());
    for (const Tensor& expected : interpret(graph, inputs)) answers_.push_back({name, expected, tolerance});
  }

  /// The second run replays the graph over what the first has left in the arena.
  void check(bool is_fast) {
    const auto backend = cuda::open_backend({is_fast});
    const auto program = backend->compile(b_.finish(outputs_), false);
    for (int run = 0; run < 2 && !::testing::Test::HasFailure(); ++run) {
      Context context;
      Tensors outputs;
      program->run(inputs_, outputs, context);
      bool has_rounded = false;
      for (size_t i = 0; i < answers_.size(); ++i) {
        const auto& [name, expected, tolerance] = answers_[i];
        EXPECT_TRUE(is_close(outputs[i], expected, is_fast ? kFastTolerance : tolerance)) << name;
        has_rounded = has_rounded || (expected.dtype() == DType::f32 && !is_close(outputs[i], expected, 1e-4));
      }
      EXPECT_TRUE(has_rounded || !is_fast) << "the batch fell back on float32";
    }
  }

 private:
  struct Answer {
    std::string name;
    Tensor expected;
    double tolerance;
  };

  Builder b_;
  Values outputs_;
  Tensors inputs_;
  std::vector<Answer> answers_;
};

/// Whether `fast` would change the case, and keep to halves.
bool suits_halves(const Graph& graph, const Tensors& inputs) {
  const auto has = [&](bool (*test)(const Node&)) { return !all_nodes(lower(graph), std::not_fn(test)); };
  const auto is_finite = [](const Tensor& x) {
    return std::ranges::all_of(widen<double>(x), [](double v) { return std::isfinite(v); });
  };
  return has([](const Node& node) {
           return (node.op.as<Conv>() || node.op.as<MatMul>()) && node.type().dtype == DType::f32;
         }) &&
         all_nodes(graph, [](const Node& node) { return !node.op.as<Quantize>(); }) &&
         std::ranges::all_of(inputs, is_finite);
}

class SharedCases : public CardTest, public ::testing::WithParamInterface<int> {};
constexpr int kParts = 4;

TEST_P(SharedCases, MatchTheReference) {
  Batch batch;
  for (size_t i = GetParam() * all_cases().size() / kParts; i < (GetParam() + 1) * all_cases().size() / kParts; ++i) {
    const Case& c = all_cases()[i];
    batch.add(c.name, graph_for(c.inputs, c.build), c.inputs, c.tolerance);
  }
  batch.check(false);
}
INSTANTIATE_TEST_SUITE_P(Cuda, SharedCases, ::testing::Range(0, kParts));

TEST_F(CardTest, TheSharedCasesMatchInHalves) {
  Batch batch;
  for (const Case& c : all_cases()) {
    const Graph graph = graph_for(c.inputs, c.build);
    if (suits_halves(graph, c.inputs)) batch.add(c.name, graph, c.inputs, 0);
  }
  batch.check(true);
}

/// The environment variable FERRULE_ROUNDS makes the search that many times as long.
TEST_F(CardTest, RandomGraphsMatchTheReference) {
  constexpr uint32_t kGraphs = 40;
  const char* rounds = std::getenv("FERRULE_ROUNDS");
  for (uint32_t round = 0; round < std::stoul(rounds != nullptr ? rounds : "1"); ++round) {
    Batch batch;
    for (uint32_t seed = round * kGraphs; seed < (round + 1) * kGraphs; ++seed) {
      RandomGraph random(seed, false);
      batch.add(fmt::format("seed {}", seed), random.graph(), {random.draw_input()}, 1e-4);
    }
    batch.check(false);
  }
}

void add(Batch& batch, const std::string& name, const Tensors& inputs,
         const std::function<Values(const Values&)>& build, double tolerance = 1e-5) {
  batch.add(name, graph_for(inputs, build), inputs, tolerance);
}

TEST_F(CardTest, ThePrimitivesThatTheSharedCasesLackMatch) {
  using enum Reduce::Kind;
  Batch batch;
  const Tensor places = tensor({2, 3}, {0, -1, 2, 2, 4, 0}, DType::i32);
  for (const DType type : {DType::f32, DType::f64, DType::i64, DType::u8}) {
    add(batch, fmt::format("indexing of {}", type),
        {uniform({3, 5, 4}, 1, 4, type), places, uniform({3, 2, 3, 4}, 1, 9, type)}, [](const Values& in) {
          return Values{scatter(in[0], in[1], in[2], 1),  scatter(in[0], in[1], in[2], 1, sum),
                        cumulate(product, in[0], 1),      cumulate(max, in[0], 2, {true, true}),
                        arg_reduce(in[0], 1, true, true), arg_reduce(in[0], 2, false, false, true),
                        reduce(mean, in[0], {0, 2}),      bitcast(in[0], DType::i8)};
        });
  }
  for (const DType type : {DType::f32, DType::i32, DType::u64}) {
    const Tensor divisors = tensor({4}, {type == DType::u64 ? 9.0 : -3.0, 1, 2, 5}, type);
    add(batch, fmt::format("arithmetic of {}", type),
        {uniform({40, 4}, type == DType::u64 ? 0 : -9, 9, type), divisors}, [type](const Values& in) {
          using enum Binary::Kind;
          Values results = {abs(in[0]), unary(Unary::Kind::sign, in[0]), -in[0]};
          for (const Binary::Kind kind : {div, rem, floor_div, mod, pow}) results.push_back(binary(kind, in[0], in[1]));
          for (const Binary::Kind kind :
               is_float(type) ? std::vector{atan2} : std::vector{shift_left, shift_right, bit_xor}) {
            results.push_back(binary(kind, in[0], in[1]));
          }
          return results;
        });
  }
  add(batch, "NaNs and logarithms", {tensor({2, 3}, {1, std::nan(""), 3, -HUGE_VAL, -HUGE_VAL, 2}), tensor({}, {0.25})},
      [](const Values& in) {
        return Values{arg_reduce(in[0], 1, false, true), cumulate(sum, in[0], 1, {.logarithm = true}),
                      in[0].builder().add(Iota{5000}, {in[1], in[1]}), sort(in[0] * 2, 1).values + 1};
      });
  batch.check(false);
}

TEST_F(CardTest, AttentionMatchesAcrossTheEdgesOfItsTiles) {
  Batch batch;
  for (const Sizes& sizes : {Sizes{1, 1, 16, 16}, {64, 64, 64, 32}, {65, 130, 48, 128}, {17, 63, 128, 80}}) {
    const auto [queries, keys, depth, width] = std::tuple(sizes[0], sizes[1], sizes[2], sizes[3]);
    std::vector<double> mask(queries * keys);
    for (int64_t i = 0; i < queries * keys; ++i)
      mask[i] = i / keys == 3 || (i % keys < 70 && i / keys == 5) ? -HUGE_VAL : i % 3 == 1 ? -3e38 : 0;
    add(batch, to_string(sizes),
        {uniform({2, queries, depth}, -2, 2), uniform({2, keys, depth + 1}, -2, 2), uniform({1, keys, width}),
         tensor({queries, keys}, mask)},
        [depth = depth](const Values& in) {
          const Value misaligned = narrow(in[1], 2, 1, depth);
          return Values{attention(in[0], misaligned, in[2], in[3], {0.3, true}),
                        attention(in[0], misaligned, in[2], {}, {0.3})};
        });
  }
  batch.check(true);
}

}  // namespace
}  // namespace ferrule::testing
