#include "support/cases.h"

#include <filesystem>
#include <fstream>
#include <numeric>

#include "backends/c/backend.h"
#include "core/text.h"
#include "ir/rewriter.h"
#include "ops/activation.h"
#include "ops/audio.h"
#include "ops/control_flow.h"
#include "ops/conv.h"
#include "ops/detection.h"
#include "ops/determinant.h"
#include "ops/gather.h"
#include "ops/lookup.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/pool.h"
#include "ops/quantized.h"
#include "ops/random.h"
#include "ops/range.h"
#include "ops/roi.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/signal.h"
#include "ops/softmax.h"
#include "ops/sort.h"
#include "support/random_graph.h"

namespace ferrule::testing {
namespace {

/// One C program that runs many graphs. Each tensor and arena is a block of its own, so AddressSanitizer guards it.
class Program {
 public:
  /// Returns the bytes of the arena.
  int64_t add(const Case& c, const Graph& graph) {
    const c::Routine routine = c::write_function(unit_, c::prepare(graph));
    std::vector<std::string> arguments = {fmt::format("make({})", routine.arena_bytes)};
    for (const Tensor& input : c.inputs) {
      inputs_.append(reinterpret_cast<const char*>(input.data()), input.bytes());
      calls_ += fmt::format("in[{}] = load({});\n", arguments.size(), input.bytes());
      arguments.push_back(fmt::format("in[{}]", arguments.size()));
    }
    std::string saves;
    const auto save = [&](const Tensor& expected, int64_t capacity) {
      saves += fmt::format("fwrite(in[{}], 1, {}, stdout);\n", arguments.size(), expected.bytes());
      arguments.push_back(fmt::format("in[{}] = make({})", arguments.size(), capacity * size_of(expected.dtype())));
      expected_.emplace_back(&c, expected);
    };
    const Tensors outputs = interpret(graph, c.inputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      save(outputs[i], routine.outputs[i].capacity);
      const int64_t rank = outputs[i].rank();
      if (routine.outputs[i].varies) save(make_tensor(DType::i32, {rank}, outputs[i].shape()), rank);
    }
    if (routine.is_random) {
      c::Names counters;
      for (const uint64_t counter : unit_.counters()) counters.push_back(fmt::format("{:#x}", counter));
      arguments.push_back(fmt::format("(uint64_t[]){{{}}}", join(counters)));
    }
    const std::string call = c::call(routine.name, arguments);
    calls_ += (routine.can_fail ? fmt::format("if (!{}) abort();\n", call) : call + ";\n") + saves;
    return routine.arena_bytes;
  }

  bool uses_floats() const { return unit_.uses_floats(); }

  void check() const {
    std::string folder = ::testing::TempDir() + "ferrule-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    std::ofstream(folder + "/inputs") << inputs_;
    std::ofstream(folder + "/cases.c") << unit_.text() << R"(#include <stdio.h>
      #include <stdlib.h>
      static void *make(size_t bytes) { return memset(malloc(bytes), 0x55, bytes); }
      static void *load(size_t bytes) { void *p = make(bytes); if (fread(p, 1, bytes, stdin) < bytes) abort(); return p; }
      int main(void) { void *in[64];)" << calls_
                                       << "return 0; }\n";
    const std::string command = fmt::format(
        "cd '{}' && '{}' -std=c99 -pedantic -Wall -Wextra -Werror -fsanitize=address cases.c -lm && "
        "ASAN_OPTIONS=detect_leaks=0 ./a.out <inputs >outputs",
        folder, FERRULE_C_COMPILER);
    ASSERT_EQ(std::system(command.c_str()), 0) << command;
    std::ifstream outputs(folder + "/outputs");
    for (const auto& [c, expected] : expected_) {
      const Tensor actual(expected.dtype(), expected.shape());
      outputs.read(reinterpret_cast<char*>(actual.data()), static_cast<std::streamsize>(actual.bytes()));
      EXPECT_TRUE(is_close(actual, expected, c->tolerance)) << c->name;
    }
    std::filesystem::remove_all(folder);
  }

 private:
  c::Unit unit_;
  std::string inputs_;
  std::string calls_;
  std::vector<std::pair<const Case*, Tensor>> expected_;
};

bool has_no_vast_window(const Node& node) {
  const auto is_small = [](const Window& window) {
    return std::ranges::all_of(std::array{window.kernel, window.strides, window.dilations},
                               [](const Sizes& sizes) { return std::ranges::count(sizes, INT32_MAX) == 0; });
  };
  if (const auto* conv = node.op.as<Conv>()) return is_small(conv->window);
  return node.op.as<Pool>() == nullptr || is_small(node.op.as<Pool>()->window);
}

TEST(CBackend, MatchesTheReferenceOnEveryCase) {
  Program program;
  for (const Case& c : all_cases()) {
    const Graph graph = graph_for(c.inputs, c.build);
    if (!all_nodes(graph, has_no_vast_window)) {
      EXPECT_THAT([&] { Program().add(c, graph); }, fails_with("reaches too far")) << c.name;
    } else {
      EXPECT_NO_THROW(program.add(c, graph)) << c.name;
    }
  }
  program.check();
}

TEST(CBackend, MatchesTheReferenceOnRandomGraphs) {
  std::vector<Case> cases(150);
  Program program;
  for (uint32_t i = 0; i < cases.size(); ++i) {
    RandomGraph random(2 * i, false);  // Odd seeds leave sizes open.
    cases[i] = {to_string(random.graph()), {random.draw_input()}, {}, 1e-4};
    program.add(cases[i], random.graph());
  }
  program.check();
}

TEST(CBackend, FinishesOneWideBranchBeforeItStartsTheNext) {
  const Case c{"branches", {uniform({1, 8})}, [](const Values& in) {
                 Values branches;
                 for (int i = 0; i < 4; ++i) branches.push_back(matmul(in[0], weights_for(in[0], {8, 1000 + i})));
                 for (Value& wide : branches) wide = matmul(wide, weights_for(wide, {wide.dim(1).value(), 2}));
                 return Values{concat(branches, 1)};
               }};
  Program program;
  EXPECT_LT(program.add(c, graph_for(c.inputs, c.build)), 2 * 4000);
  program.check();
}

TEST(CBackend, MultipliesTheInputOfEachTripInThatTrip) {
  const Case c{"recurrence", {uniform({50, 1, 4})}, [](const Values& in) {
                 const Value gates = concat({matmul(in[0], weights_for(in[0], {4, 30})) + 1, in[0]}, 2);
                 const Value zeros = full(in[0].builder(), DType::f32, {1, 34}, 0);
                 return loop_over({gates}, {zeros},
                                  [](const Values& x, const Values& state) { return Trip{{tanh(x[0] + state[0])}}; });
               }};
  Program program;
  EXPECT_LT(program.add(c, graph_for(c.inputs, c.build)), 50 * 34);
  program.check();
}

TEST(CBackend, CutsALongChainIntoSteps) {
  const Case c{"chain", {uniform({4})}, [](Values in) {
                 for (int i = 0; i < 5000; ++i) in[0] = abs(in[0]) - 0.375;
                 return in;
               }};
  Program program;
  program.add(c, graph_for(c.inputs, c.build));
  program.check();
}

Values ordered(const Values& in) {
  Builder& b = in[0].builder();
  Values results = b.add_node(Sort{1, 3, true}, {in[0]});
  results.push_back(b.add_node(Sort{0, 4, false}, {in[0]})[1]);
  for (const bool largest : {false, true}) results.push_back(b.add(ArgReduce{1, largest}, {in[0]}));
  return results;
}

Values scattered(const Values& in) {
  return {scatter(in[0], in[1], in[2], 1), scatter(in[0], in[1], in[2], 1, Reduce::Kind::sum),
          cumulate(Reduce::Kind::sum, in[0], 1), cumulate(Reduce::Kind::max, in[0], 0)};
}

Values divided(const Values& in) {
  using enum Binary::Kind;
  Values results = {abs(in[0]), -in[0], unary(Unary::Kind::sign, in[0])};
  for (const Binary::Kind kind : {div, rem, floor_div, mod, pow, shift_left, shift_right, bit_xor})
    results.push_back(binary(kind, in[0], in[1]));
  return results;
}

Values looped(const Values& in) {
  return loop_over({in[0]}, {in[1], in[1] * 2}, [&](const Values& x, const Values& carried) {
    const Values next = branch(
        is_less(sum(x[0], {0}), 0), [&] { return Values{carried[1] + x[0]}; },
        [&] { return Values{carried[1] * in[1]}; });
    return Trip{{next[0], carried[0]}, {tanh(next[0])}};
  });
}

Values transformed(const Values& in) {
  return {dft(in[0], 1, in[0].dim(1), false, false), dft(in[0], 1, 64, true, false), dft(in[0], 1, 1, false, true)};
}

Values recast(const Values& in) {
  using enum DType;
  Values results;
  for (const DType dtype : {f16, bf16, f8e4m3fn, f8e4m3fnuz, f8e5m2, f8e5m2fnuz, f8e8m0, f4e2m1, i4, u2, u64})
    results.insert(results.end(), {cast(in[0], dtype), cast(abs(cast(in[0], dtype)), f32)});
  return results;
}

Values pooled_regions(const Values& in) {
  using enum RoiPool::Kind;
  return {roi_pool(in[0], in[1], in[2], {max, 2, 3, 0.5}), roi_pool(in[0], in[1], in[2], {align_mean, 3, 2, 0.5}),
          roi_pool(in[0], in[1], in[2], {align_max, 2, 2, 1, 2, true})};
}

Values suppressed(const Values& in) {
  const Value boxes = ordered_corners(in[0]);
  const Detections hard =
      suppress(boxes, in[1], 0.7, 0.2, {.most_candidates = 20, .most_per_image = 9, .background = 1, .eta = 0.8});
  const Detections soft =
      suppress(boxes, in[1], 1.0, 0.3, {.most_per_class = 4, .pixel_offset = 1, .by_score = true}, 0.5);
  return {stack({hard.images, hard.classes, hard.indices}, 1),
          hard.boxes,
          hard.counts,
          soft.indices,
          soft.scores,
          pad_per_image(soft.boxes, soft, 12, -1)};
}

/// Sizes that depend on data, on the way to results that do not.
Values selected(const Values& in) {
  const Value chosen = compress(in[0], is_less(0, squeeze(sum(in[0], {1}), {1})), 0);
  const Values groups = unique(in[0], 0, true);
  const Values firsts = unique(in[0], 0, false);
  const Dim start = clamp(in[0].builder().read_sizes(narrow(flatten(in[0], 0, 2), 0, 0, 1))[0], 0, 5);
  return {sum(chosen * chosen, {0}), groups[2], firsts[2], sum(groups[1] * groups[3], {0}), narrow(in[0], 0, start, 3)};
}

Values drawn(const Values& in) {
  return {random_uniform(in[0].builder(), {DType::f64, {5}}, 1, 2, 7), bernoulli(in[0], 8),
          loop_over({in[0]}, {}, [](const Values& x, const Values&) { return Trip{{}, {bernoulli(x[0], 9)}}; })[0]};
}

Values looked_up(const Values& in) {
  CountNgrams ngrams = {.tokens = 3, .width = 4, .most_skipped = 2};
  for (const Sizes& run : {Sizes{1}, Sizes{1, 2}, Sizes{2, 2, 0}}) ngrams.add(run, std::ssize(run));
  return {lookup(in[0], tensor({5}, {3, 1, 258, 3, -1}, DType::i64)),
          in[0].builder().add(ngrams, {cast(in[0], DType::i64)}),
          lookup(cast(in[0], DType::f32) / cast(in[0], DType::f32), tensor({2}, {std::nan(""), 1}))};
}

void check_all(const std::vector<Case>& cases, bool may_use_floats = true) {
  Program program;
  for (const Case& c : cases) EXPECT_NO_THROW(program.add(c, graph_for(c.inputs, c.build))) << c.name;
  EXPECT_TRUE(may_use_floats || !program.uses_floats());
  program.check();
}

TEST(CBackend, MatchesTheReferenceOnTheOtherPrimitives) {
  const double nan = std::nan("");
  check_all({
      {"order", {uniform({4, 9, 2}, -4, 4, DType::i8)}, ordered, 0},
      {"order of floats", {tensor({4, 3}, {1, nan, 3, 2, 2, 0, -1, 5, nan, 0, 0, 9})}, ordered, 0},
      {"scatter", {uniform({2, 5, 3}), tensor({3}, {4, -1, 0}, DType::i64), uniform({2, 3, 3})}, scattered},
      {"division", {uniform({30, 1}, -99, 99, DType::i32), tensor({5}, {-7, -1, 1, 2, 40}, DType::i32)}, divided, 0},
      {"unsigned", {uniform({30, 1}, 0, 1.8e19, DType::u64), tensor({3}, {1, 7, 1e19}, DType::u64)}, divided, 0},
      {"loop", {uniform({12, 3}), uniform({3})}, looped},
      {"transform", {uniform({3, 2 * 3 * 7 * 7, 2})}, transformed},
      {"transform of doubles", {uniform({1, 17, 1}, -1, 1, DType::f64)}, transformed, 1e-12},
      {"spectrogram", {uniform({200, 1})}, [](const Values& in) { return Values{spectrogram(in[0], 40, 16, true)}; }},
      {"determinant", {uniform({2, 4, 4})}, [](const Values& in) { return Values{determinant(in[0])}; }},
      {"logarithms",
       {uniform({3, 9}, -200, 200)},
       [](const Values& in) { return Values{cumulate(Reduce::Kind::sum, in[0], 1, {true, true, true})}; }},
      {"iota", {uniform({})}, [](const Values& in) { return Values{in[0].builder().add(Iota{7}, {in[0], in[0]})}; }},
      {"narrow types", {tensor({10}, {0, 1e-7, -3e-3, 0.3, 2.5, -7, 465, 65520, HUGE_VAL, 1e19})}, recast, 0},
      {"regions", {uniform({2, 3, 7, 9}), uniform({6, 4}, -3, 20), uniform({6}, 0, 1.9, DType::i64)}, pooled_regions},
      {"suppression", {uniform({2, 40, 4}, 0, 9), uniform({2, 3, 40}, 0, 1)}, suppressed},
      {"selection", {uniform({20, 2}, -2, 3, DType::i32)}, selected, 0},
      {"random", {uniform({4, 9}, 0, 1)}, drawn},
      {"vocabulary", {uniform({2, 30}, 0, 4, DType::i8)}, looked_up, 0},
  });
}

Tensor every_byte(Sizes shape) {
  std::vector<double> bytes(256);
  std::iota(bytes.begin(), bytes.end(), 0);
  return tensor(std::move(shape), bytes, DType::u8);
}

/// Some scales put many results on ties, and some put them near.
Values summed_bytes(const Values& in) {
  Values results;
  for (const auto& [x, y, z] : {std::array{0.1F, 0.1F, 0.2F}, {0.0173F, 0.3391F, 0.2713F}, {3e-3F, 7e-4F, 1e-4F}}) {
    const QuantizedResult result = {DType::u8, {{z}, {100}}, Rounding::float_product};
    results.push_back(in[0].builder().add(QuantizedBinary{Binary::Kind::add, {{x}, {128}}, {{y}, {77}}, result}, in));
  }
  return results;
}

Values rescaled(const Values& in) {
  Values results;
  for (const double factor : {0.1, 0.75, 1.0 / 300, 1.0 / 65538, 0.3e-7}) {
    for (const DType to : {DType::i8, DType::i16}) {
      const auto high = static_cast<int64_t>(highest_of(to));
      results.push_back(requantize(in[0], {Rounding::float_product, {factor, factor / 3}, 1, to, 3, -high, high}));
    }
  }
  return results;
}

/// What follows a layer with a float bias. Both kinds of tie are common with the first scale.
Values biased(const Values& in) {
  Values results;
  for (const float scale : {0.1F, 0.000731F, 3e-8F}) {
    const Value x = dequantize(in[0], {{scale, scale / 7}, {0}, 1});
    const Value y = clamp((x + weights_for(x, {2}) * 5) * -1.5 - 0.25, -6, 2.1);
    results.push_back(quantize(relu(dequantize(in[0], {{scale * 2}})), DType::u8, {{0.4F}, {9}}, true));
    results.push_back(quantize(y, DType::i8, {{0.4F}, {-20}}));
    results.push_back(quantize(dequantize(in[0], {{scale}}) + 0.2, DType::i16, {{0.4F}}));
  }
  return results;
}

Values between_bytes(const Values& in) {
  const Value x = dequantize(in[0], {{0.037F}, {131}});
  const Value y = dequantize(in[1], {{0.011F}, {3}});
  Values results = {
      x * y + 0.3,
      prelu(x, weights_for(x, {7})),
      x / sqrt(y * y + 1),
      concat({x, pad(y, {0, 1}, {0, 0})}, 1),
      x * sigmoid(x),
      erf(x) * y,
      transpose(activate(x, {Activation::Kind::hard_swish, 1.0 / 6, 0.5}) - 1, {1, 0}) + transpose(y, {1, 0}),
      softmax(x + y, 1),
      tanh(x - y)};
  for (size_t i = 0; i < results.size(); ++i) results[i] = quantize(results[i], DType::i8, {{0.02F}, {-5}}, i % 2 == 0);
  return results;
}

TEST(CBackend, RoundsAsFloatsDoWithoutThem) {
  check_all(
      {{"sums", {every_byte({256, 1}), every_byte({256})}, summed_bytes, 0},
       {"small sums", {uniform({5000, 2}, -40000, 40000, DType::i32)}, rescaled, 0},
       {"large sums", {uniform({5000, 2}, -2.1e9, 2.1e9, DType::i32)}, rescaled, 0},
       {"small biased sums", {uniform({5000, 2}, -9000, 9000, DType::i32)}, biased, 0},
       {"large biased sums", {uniform({5000, 2}, -2e9, 2e9, DType::i32)}, biased, 0},
       {"formulas", {uniform({90, 7}, 0, 255, DType::u8), uniform({90, 7}, 0, 255, DType::u8)}, between_bytes, 0}},
      false);
}

}  // namespace
}  // namespace ferrule::testing
