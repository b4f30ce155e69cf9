// Kernels with several results, open sizes or types that the shared cases leave out.

#include "backends/cpu/check.h"
#include "ops/attention.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/recurrent.h"
#include "ops/resize.h"
#include "ops/roi.h"
#include "ops/sequence.h"

namespace ferrule::testing {
namespace {

TEST(CpuLayers, Recurrences) {
  using enum Recurrent::Cell;
  using enum GateFunction::Kind;
  for (const Recurrent& op : std::vector<Recurrent>{{plain},
                                                    {.cell = plain, .reverse = true, .candidate = {relu}},
                                                    {.cell = gru, .clip = 0.5},
                                                    {.cell = gru, .reverse = true},
                                                    {.cell = gru, .linear_before_reset = true},
                                                    {lstm},
                                                    {lstm, true, {hard_sigmoid, 0.2, 0.5}}}) {
    // The widest have their steps shared among threads, and the largest batch is more than is taken at once.
    for (const Sizes& sizes :
         std::vector<Sizes>{{1, 1, 1}, {5, 3, 17}, {4, 53, 70}, {4, 3, op.cell == plain ? 410 : 210}}) {
      for (const bool has_all : {false, true}) {
        const int64_t batch = sizes[1];
        const int64_t width = sizes[2];
        const int64_t rows = op.gates() * width;
        const Tensors inputs = {uniform({sizes[0], batch, 7}), uniform({batch, width}), uniform({batch, width}),
                                uniform({batch}, 0, static_cast<double>(sizes[0]) + 1, DType::i32)};
        check("recurrence", inputs, [&](const Values& in) {
          RecurrentInputs layer = {in[0], weights_for(in[0], {rows, 7}), weights_for(in[0], {rows, width})};
          if (!has_all) return recurrent(layer, op);
          layer.input_bias = weights_for(in[0], {rows});
          layer.hidden_bias = weights_for(in[0], {rows}) + 0.25;
          layer.hidden = in[1];
          layer.lengths = in[3];
          if (op.cell == lstm)
            std::tie(layer.cell, layer.peepholes) = std::pair(in[2], weights_for(in[0], {3 * width}));
          return recurrent(layer, op);
        });
      }
    }
  }
}

TEST(CpuLayers, ProductsOfEveryType) {
  for (const DType dtype : {DType::f32, DType::f64, DType::i32, DType::i64, DType::u64}) {
    const double bound = is_float(dtype) ? 1 : 2e9;
    const double low = dtype == DType::u64 ? 0 : -bound;
    for (const Sizes& sizes : std::vector<Sizes>{
             {1, 37, 17}, {19, 5, 2}, {19, 5, 11}, {3, 75, 131}, {1, 300, 1500}, {13, 9, 70}, {61, 130, 3}}) {
      if (dtype == DType::f32 && (sizes[0] > 4 || sizes[1] < 128)) continue;
      const Tensor x = uniform({2, sizes[0], sizes[1]}, low, bound, dtype);
      check("plain matmul", {x, uniform({2, sizes[1], sizes[2]}, low, bound, dtype)},
            [](const Values& in) { return Values{matmul(in[0], in[1])}; });
      check("plain matmul", {x, uniform({2, sizes[2], sizes[1]}, low, bound, dtype)},
            [](const Values& in) { return Values{matmul(in[0], transpose_matrices(in[1]))}; });
    }
  }
  for (const Sizes& sizes : std::vector<Sizes>{{1, 24, 35}, {4, 9, 70}, {30, 45, 1}, {30, 7, 21}}) {
    const Tensors pair = {uniform({3, sizes[0], sizes[1]}), uniform({3, sizes[1], sizes[2]}),
                          uniform({3, sizes[2], sizes[1]})};
    check("batched matmul", pair,
          [](const Values& in) { return Values{matmul(in[0], in[1]), matmul(in[0], transpose_matrices(in[2]))}; });
  }
  check("batched matmul", {uniform({2, 5, 7, 9}), uniform({2, 1, 9, 11})},
        [](const Values& in) { return Values{matmul(in[0], in[1])}; });
}

TEST(CpuLayers, HeadsThatShareKeys) {
  for (const Sizes& bias : std::vector<Sizes>{{37}, {2, 1, 1, 37}, {2, 3, 1, 37}}) {
    check("attention", {uniform({2, 3, 1, 40}), uniform({2, 1, 37, 40}), uniform({2, 1, 37, 21}), uniform(bias)},
          [](const Values& in) { return Values{attention(in[0], in[1], in[2], in[3], {0.3})}; });
  }
}

TEST(CpuLayers, Resizes) {
  for (const Filter::Kind kind : {Filter::Kind::linear, Filter::Kind::cubic}) {
    for (const Shape& shape : std::vector<Shape>{{3, 50, 75}, {3, 11, 9}, {7, 23, 200}}) {
      for (const bool antialias : {false, true}) {
        const Resize op = {shape, {kind}, Resize::Coordinates::half_pixel, {}, antialias};
        check("resample", {uniform({3, 23, 70})}, [&](const Values& in) { return Values{resize(in[0], op)}; });
      }
    }
  }
}

TEST(CpuLayers, Samples) {
  using enum Filter::Rounding;
  constexpr auto kNearest = Filter::Kind::nearest;
  const Tensor ties = tensor({9}, {-2.5, -1, -0.5, 0.5, 1.5, 3, 6.5, 1e12, -3e30});
  for (const Filter& filter : std::vector<Filter>{{Filter::Kind::linear},
                                                  {Filter::Kind::cubic},
                                                  {kNearest, floor},
                                                  {kNearest, ceil},
                                                  {kNearest, half_down},
                                                  {kNearest, half_up},
                                                  {kNearest, half_even}}) {
    for (const auto border :
         std::vector<std::optional<Border>>{{}, Border::edge, Border::reflect, Border::symmetric, Border::wrap}) {
      for (const int64_t channels : {1, 3, 83}) {
        check("sample",
              {uniform({2, 5, 7, channels}), uniform({1, 9}, 0, 2, DType::i64), uniform({15, 9}, -12, 17), ties},
              [&](const Values& in) { return Values{sample_at(in[0], in[1], {in[2], in[3]}, filter, border)}; });
      }
    }
  }
}

TEST(CpuLayers, Regions) {
  for (const RoiPool::Kind kind : {RoiPool::Kind::max, RoiPool::Kind::align_mean, RoiPool::Kind::align_max}) {
    for (const int64_t samples : {0, 2}) {
      check("regions", {uniform({2, 83, 9, 11}), uniform({12, 4}, -6, 30), uniform({12}, 0, 2, DType::i32)},
            [&](const Values& in) { return Values{roi_pool(in[0], in[1], in[2], {kind, 2, 3, 0.5, samples})}; });
    }
  }
}

TEST(CpuLayers, FewPointsOfALargePicture) {
  const Tensor x = uniform({2, 5, 40, 50});
  check("sample", {x, uniform({2, 3, 30, 2}, -1.1, 1.1)}, [](const Values& in) {
    return Values{grid_sample(in[0], in[1], {Filter::Kind::linear}, std::nullopt, false)};
  });
  for (const RoiPool::Kind kind : {RoiPool::Kind::max, RoiPool::Kind::align_mean}) {
    check("regions", {x, uniform({6, 4}, -6, 60), uniform({6}, 0, 2, DType::i64)},
          [&](const Values& in) { return Values{roi_pool(in[0], in[1], in[2], {kind, 2, 3})}; });
  }
}

TEST(CpuLayers, ALoopMeetsItsSizesAgain) {
  check("elementwise", {uniform({40, 3}), tensor({}, {40}, DType::i64)}, [](const Values& in) {
    Builder& b = in[0].builder();
    return loop(b, in[1], is_less(0, in[1]), {narrow(in[0], 0, 0, 1), in[1]}, [&](Value number, const Values& carried) {
      const Value row = narrow(in[0], 0, b.read_sizes(number)[0], 1);
      return Trip{{concat({carried[0] * 0.5, row}, 0), number}, {row + 1, carried[1]}, is_less(number, 36)};
    });
  });
}

TEST(CpuLayers, SequencesThatShareItemsStayApart) {
  check("append_items", {uniform({300, 3}), tensor({}, {20}, DType::i64)}, [](const Values& in) {
    const Value rows = unstack_items(in[0], 0);
    const Values grown = loop(in[0].builder(), in[1], {}, {rows, rows}, [&](Value number, const Values& lists) {
      const Value row = item_at(rows, number);
      return Trip{{insert_item(lists[0], row + 1, {}), insert_item(lists[0], -row, {})}};
    });
    return Values{stack_items(grown[0], 0), stack_items(grown[1], 0), stack_items(rows, 1)};
  });
}

}  // namespace
}  // namespace ferrule::testing
