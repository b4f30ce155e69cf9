#include "ir/dim.h"

#include <rapidcheck.h>

#include <algorithm>

#include "support/tensors.h"

namespace ferrule::testing {
namespace {

int64_t draw(int64_t low, int64_t high) { return *rc::gen::resize(100, rc::gen::inRange(low, high + 1)); }

/// A formula, with the value that plain integer arithmetic gives it.
struct Formula {
  Dim dim;
  int64_t value;
};

Formula combine(const Formula& a, const Formula& b) {
  switch (draw(0, 10)) {
    case 0: return {a.dim + b.dim, a.value + b.value};
    case 1: return {a.dim - b.dim, a.value - b.value};
    case 2: return std::abs(a.value * b.value) > 1000 ? a : Formula{a.dim * b.dim, a.value * b.value};
    case 3: return b.value == 0 ? a : Formula{floor_div(a.dim, b.dim), floor_div(a.value, b.value)};
    case 4: return b.value == 0 ? a : Formula{ceil_div(a.dim, b.dim), ceil_div(a.value, b.value)};
    case 5: return {min(a.dim, b.dim), std::min(a.value, b.value)};
    case 6: return {max(a.dim, b.dim), std::max(a.value, b.value)};
    case 7: return {less(a.dim, b.dim), a.value < b.value};
    case 8: return {equal(a.dim, b.dim), a.value == b.value};
    case 9: {
      const bool fit = a.value >= 0 && b.value >= 0 && (a.value == b.value || a.value == 1 || b.value == 1);
      return fit ? Formula{broadcast(a.dim, b.dim), a.value == 1 ? b.value : a.value} : a;
    }
    default: {  // What a strided window does to a size.
      const int64_t stride = draw(1, 6);
      const int64_t margin = draw(-4, 4);
      return {floor_div(a.dim + margin, stride) + 1, floor_div(a.value + margin, stride) + 1};
    }
  }
}

TEST(Dim, ComparesFormulasThatReuseTheirPartsWithoutDoubling) {
  const Dim n = Dim::symbol("n");
  const auto deep = [&] {
    Dim size = n;
    for (int level = 0; level < 100; ++level) size = floor_div(size + n, size + 3);
    return size;
  };
  EXPECT_EQ(deep(), deep());
}

TEST(Dim, FormulasEvaluateLikeIntegersAndStayWithinTheirBounds) {
  EXPECT_TRUE(rc::check([] {
    for (int round = 0; round < 30; ++round) {
      std::vector<Formula> formulas = {
          {Dim::symbol("m"), draw(0, 9)}, {Dim::symbol("n"), draw(0, 40)}, {Dim::signed_symbol(), draw(-9, 9)}};
      Bindings bindings;
      for (const Formula& symbol : formulas) bindings.bind(symbol.dim, symbol.value);
      for (const int64_t constant : {draw(-3, 3), draw(1, 12)}) formulas.push_back({constant, constant});
      for (int step = 0; step < 10; ++step) {
        const int64_t last = std::ssize(formulas) - 1;
        const Formula next = combine(formulas[draw(last / 2, last)], formulas[draw(0, last)]);
        RC_LOG() << to_string(next.dim) << " = " << next.value << '\n';
        RC_ASSERT(bindings(next.dim) == next.value);
        RC_ASSERT(next.dim.lowest() <= static_cast<double>(next.value));
        RC_ASSERT(next.dim.highest() >= static_cast<double>(next.value));
        formulas.push_back(next);
      }
    }
  }));
}

TEST(Dim, PolynomialsHaveOneForm) {
  const Shape symbols = {Dim::symbol("a"), Dim::symbol("b"), Dim::symbol("c")};
  EXPECT_TRUE(rc::check([&] {
    const auto linear = [&] { return symbols[draw(0, 2)] * draw(-4, 4) + symbols[draw(0, 2)] + draw(-4, 4); };
    const Dim x = linear();
    const Dim y = linear();
    const Dim z = linear();
    const int64_t factor = draw(1, 9);
    RC_ASSERT(x * (y + z) == z * x + y * x);
    RC_ASSERT((x * y) * z == x * (z * y));
    RC_ASSERT(x + y - x == y);
    RC_ASSERT(floor_div(x * y * factor, factor) == x * y);
  }));
}

TEST(Dim, RefusesToOverflow) {
  const Dim n = Dim::symbol("n");
  Bindings bindings;
  bindings.bind(n, int64_t{1} << 40);
  EXPECT_THAT([&] { bindings(n * n); }, fails_with("overflow"));
}

}  // namespace

}  // namespace ferrule::testing
