// Norms, sums, sorts and indexing along an axis, in the forms that the shared cases leave out.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/check.h"
#include "ops/elementwise.h"
#include "ops/extremes.h"
#include "ops/gather.h"
#include "ops/normalize.h"
#include "ops/quantize.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sort.h"

namespace ferrule::testing {
namespace {

TEST(CpuAxes, AnEmptyTensorMayHaveRowsOfAnyLength) {
  const Tensors inputs = {Tensor(DType::f32, {0, INT64_MAX})};
  const Graph graph = graph_for(inputs, [](const Values& in) { return Values{exp(in[0])}; });
  cpu::Backend backend(1);
  Context context;
  Tensors outputs;
  backend.compile(graph)->run(inputs, outputs, context);
  EXPECT_EQ(outputs.at(0).shape(), inputs[0].shape());
}

TEST(CpuAxes, GroupNormsOfPlanes) {
  for (const int64_t groups : {1, 3, 6}) {
    for (const Sizes& shape : std::vector<Sizes>{{3, 6, 9}, {2, 6, 50, 67}}) {
      check("group_norm", {uniform(shape, 1, 4), uniform({6}), uniform({6})},
            [&](const Values& in) { return Values{group_norm(in[0], 1, groups, in[1], in[2], 1e-5)}; });
    }
  }
}

TEST(CpuAxes, RunningSumsInEitherDirection) {
  for (const DType dtype : {DType::f32, DType::f64, DType::i64}) {
    for (const ScanOptions& options : std::vector<ScanOptions>{{true, false}, {false, true}, {true, true}}) {
      check("cumulate", {uniform({3, 5, 300, 4}, 0, 9, dtype)}, [&](const Values& in) {
        Values sums;
        for (int axis = 0; axis < 4; ++axis) sums.push_back(cumulate(Reduce::Kind::sum, -in[0], axis, options));
        return sums;
      });
    }
  }
}

TEST(CpuAxes, BothExtremesAtOnce) {
  for (const int64_t count : {2, 15, 64, 1001}) {
    for (const float odd : {-7.0F, 7.0F, HUGE_VALF, NAN}) {
      for (const int64_t place : {int64_t{0}, count / 2, count - 1}) {
        const Tensor x = uniform({count}, 1, 2);
        x.elements<float>()[place] = odd;
        check("extremes", {x}, [](const Values& in) { return in[0].builder().add_node(Extremes{}, in); }, 0);
      }
    }
  }
}

TEST(CpuAxes, SumsOfSquares) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const Sizes& axes : std::vector<Sizes>{{0}, {1}, {2}, {0, 1, 2}}) {
      check("reduce", {uniform({70, 3, 37}, -2, 2, dtype)},
            [&](const Values& in) { return Values{mean(in[0] * in[0], axes)}; });
    }
  }
}

TEST(CpuAxes, ReductionsOfFewColumns) {
  for (const DType dtype : {DType::f32, DType::i64, DType::i8}) {
    for (const Sizes& shape : std::vector<Sizes>{{3, 112, 4}, {2, 1001, 3}, {2, 333, 7}}) {
      check("reduce", {uniform(shape, -99, 99, dtype)}, [](const Values& in) {
        return Values{reduce(Reduce::Kind::min, in[0], {1}), mean(in[0] + 7, {1}), sum(in[0] * in[0], {1})};
      });
    }
  }
}

TEST(CpuAxes, ScattersThatReduceNarrowTypes) {
  for (const DType dtype : {DType::f16, DType::i16, DType::i8}) {
    for (const int64_t width : {3, 70}) {
      check(
          "scatter",
          {uniform({9, width}, -99, 99, dtype), uniform({20}, 0, 9, DType::i64), uniform({20, width}, -99, 99, dtype)},
          [](const Values& in) { return Values{scatter(in[0], in[1], in[2], 0, Reduce::Kind::max)}; }, 0);
    }
  }
}

TEST(CpuAxes, ManyIndicesThatServeSeveralSlices) {
  check(
      "gather", {uniform({7, 900, 3}), uniform({9001}, -900, 900, DType::i32)},
      [](const Values& in) { return Values{gather(in[0], in[1], 1)}; }, 0);
}

TEST(CpuAxes, QuantisingRowsWithOneScaleEach) {
  for (const DType dtype : {DType::u8, DType::i8, DType::i16}) {
    const Tensors inputs = {uniform({2, 5, dtype == DType::i8 ? 11 : 203}, -9, 9), uniform({5}, 0.01, 0.1),
                            uniform({5}, 0, 9, dtype)};
    check(
        "elementwise", inputs,
        [&](const Values& in) {
          const Value codes = quantize(abs(in[0]) - 4, in[1], in[2], {dtype, {1}});
          return Values{codes, dequantize(codes, in[1], in[2], {DType::f32, {1}}) * 2};
        },
        0);
  }
}

TEST(CpuAxes, SortsShareTheirLanesAmongThreads) {
  for (const DType dtype : {DType::f32, DType::f16, DType::i64}) {
    check(
        "sort", {uniform({5, 300, 70}, -50, 50, dtype)},
        [](const Values& in) {
          const auto [last, middle] = std::pair(top_k(in[0], 2, 9), top_k(in[0], 1, 300, false));
          return Values{last.values, last.indices, middle.values, middle.indices};
        },
        0);
  }
}

TEST(CpuAxes, TheTopOne) {
  for (const DType dtype : {DType::f32, DType::i32}) {
    const Tensor x = uniform({40, 5}, 0, 4, dtype);
    if (dtype == DType::f32) {
      for (int64_t row = 0; row < 40; ++row) {
        x.elements<float>()[row * 5] = NAN;
        x.elements<float>()[row * 5 + 1] = row < 3 ? NAN : HUGE_VALF;
      }
      x.elements<float>()[7] = NAN;
    }
    const auto both_ends = [](const Values& in) {
      const auto [first, last] = std::pair(top_k(in[0], 1, 1), top_k(in[0], 0, 1, false));
      return Values{first.values, first.indices, last.values, last.indices};
    };
    check("reduce", {x}, both_ends, 0);
  }
}

TEST(Sort, TakesWhatAStableSortDoes) {
  constexpr int kLength = 5003;
  for (const DType dtype : {DType::f32, DType::f64, DType::f16, DType::i32, DType::i64, DType::u32}) {
    for (const int64_t count : {1, 7, 60, kLength}) {
      for (const bool largest : {false, true}) {
        std::vector<double> values = widen<double>(uniform({kLength}, 0, 300, DType::i32));
        for (size_t i = 5; i < values.size() && is_float(dtype); i += 97) values[i] = i % 2 == 0 ? NAN : -HUGE_VAL;
        Sizes order(values.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(
            order, {}, [&](int64_t i) { return (std::isnan(values[i]) ? 1e9 : values[i]) * (largest ? -1 : 1); });
        order.resize(count);
        const auto build = [&](const Values& in) { return top_k(in[0], 0, count, largest).indices; };
        EXPECT_EQ(widen<int64_t>(run({tensor({kLength}, values, dtype)}, build)), order)
            << count << " " << to_string(dtype);
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::testing
