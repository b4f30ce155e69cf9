#include "support/cases.h"

#include <filesystem>
#include <fstream>

#include "backends/c/function.h"
#include "core/text.h"
#include "ir/rewriter.h"
#include "ops/control_flow.h"
#include "ops/conv.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sort.h"
#include "support/random_graph.h"

namespace ferrule::testing {
namespace {

/// One C program that runs many graphs. Each tensor and arena is a block of its own, so AddressSanitizer guards it.
class Program {
 public:
  void add(const Case& c, const Graph& graph) {
    const c::Routine routine = c::write_function(unit_, c::prepare(graph));
    std::vector<std::string> arguments = {fmt::format("make({})", routine.arena_bytes)};
    for (const Tensor& input : c.inputs) {
      inputs_.append(reinterpret_cast<const char*>(input.data()), input.bytes());
      calls_ += fmt::format("in[{}] = load({});\n", arguments.size(), input.bytes());
      arguments.push_back(fmt::format("in[{}]", arguments.size()));
    }
    std::string saves;
    for (const Tensor& output : interpret(graph, c.inputs)) {
      saves += fmt::format("fwrite(in[{}], 1, {}, stdout);\n", arguments.size(), output.bytes());
      arguments.push_back(fmt::format("in[{}] = make({})", arguments.size(), output.bytes()));
      expected_.emplace_back(&c, output);
    }
    calls_ += fmt::format("{}({});\n{}", routine.name, join(arguments), saves);
  }

  void check() const {
    std::string folder = ::testing::TempDir() + "ferrule-XXXXXX";
    ASSERT_NE(mkdtemp(folder.data()), nullptr);
    std::ofstream(folder + "/inputs") << inputs_;
    std::ofstream(folder + "/cases.c") << unit_.text() << R"(#include <stdio.h>
      #include <stdlib.h>
      static void *make(size_t bytes) { return memset(malloc(bytes), 0x55, bytes); }
      static void *load(size_t bytes) { void *p = make(bytes); if (fread(p, 1, bytes, stdin) < bytes) abort(); return p; }
      int main(void) { void *in[32];)" << calls_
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

bool has_no_halves(const Node& node) {
  return std::ranges::none_of(node.results, [](const Result& result) {
    return result.type.dtype == DType::f16 || result.type.dtype == DType::bf16;
  });
}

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
    } else if (all_nodes(graph, has_no_halves)) {
      EXPECT_NO_THROW(program.add(c, graph)) << c.name;
    } else {
      EXPECT_THAT([&] { Program().add(c, graph); }, fails_with("float16")) << c.name;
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
  const Graph graph = graph_for(c.inputs, c.build);
  c::Unit unit;
  EXPECT_LT(c::write_function(unit, c::prepare(graph)).arena_bytes, 2 * 4000);
  Program program;
  program.add(c, graph);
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

TEST(CBackend, MatchesTheReferenceOnTheOtherPrimitives) {
  const std::vector<Case> cases = {
      {"order", {uniform({4, 9, 2}, -4, 4, DType::i8)}, ordered, 0},
      {"order of floats", {tensor({4, 3}, {1, std::nan(""), 3, 2, 2, 0, -1, 5, std::nan(""), 0, 0, 9})}, ordered, 0},
      {"scatter", {uniform({2, 5, 3}), tensor({3}, {4, -1, 0}, DType::i64), uniform({2, 3, 3})}, scattered},
      {"division", {uniform({30, 1}, -99, 99, DType::i32), tensor({5}, {-7, -1, 1, 2, 40}, DType::i32)}, divided, 0},
      {"loop", {uniform({12, 3}), uniform({3})}, looped},
  };
  Program program;
  for (const Case& c : cases) program.add(c, graph_for(c.inputs, c.build));
  program.check();
}

}  // namespace
}  // namespace ferrule::testing
