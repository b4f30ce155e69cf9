// Kernels with several results, open sizes or types that the shared cases leave out.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/cpu/backend.h"
#include "backends/cpu/layers.h"
#include "ops/attention.h"
#include "ops/control_flow.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/elementwise.h"
#include "ops/extremes.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/patches.h"
#include "ops/quantize.h"
#include "ops/recurrent.h"
#include "ops/resize.h"
#include "ops/roi.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sequence.h"
#include "ops/sort.h"
#include "support/cases.h"

namespace ferrule::testing {
namespace {

/// Checks two runs on one thread and on three, and that a kernel of this name ran.
void check(std::string_view kernel, const Tensors& inputs, const std::function<Values(const Values&)>& build,
           double tolerance = 1e-5) {
  static cpu::Backend one(1);
  static cpu::Backend three(3);
  const Graph graph = graph_for(inputs, build);
  const Tensors expected = interpret(graph, inputs);
  for (cpu::Backend* backend : {&one, &three}) {
    const auto program = backend->compile(graph);
    std::vector<StepTime> steps;
    for (auto* profile : {&steps, static_cast<std::vector<StepTime>*>(nullptr)}) {
      Context context;
      context.profile = profile;
      Tensors outputs;
      program->run(inputs, outputs, context);
      for (size_t i = 0; i < expected.size(); ++i)
        ASSERT_TRUE(is_close(outputs[i], expected[i], tolerance)) << "result " << i << " of\n" << to_string(graph);
    }
    const auto is_wanted = [&](const StepTime& step) { return step.kernel.starts_with(kernel); };
    EXPECT_TRUE(std::ranges::any_of(steps, is_wanted)) << kernel << " did not run in\n" << to_string(graph);
  }
}

Window window_of(int rank, int64_t kernel, int64_t stride, int64_t dilation, int64_t before, int64_t after) {
  return {Sizes(rank, kernel), Sizes(rank, stride), Sizes(rank, dilation), Shape(rank, before), Shape(rank, after)};
}

/// A convolution with a bias, whose weights have this many outputs and inputs.
std::function<Values(const Values&)> convolving(int64_t outputs, int64_t inputs, const Window& window) {
  return [=](const Values& in) {
    in[0].builder().sources = {std::make_shared<const Source>("last", "Conv")};
    Sizes weights = window.kernel;
    weights.insert(weights.begin(), {outputs, inputs});
    const int64_t groups = in[0].dim(window.channel_axis()).value() / inputs;
    return Values{conv(in[0], weights_for(in[0], weights), weights_for(in[0], {outputs}), window, groups)};
  };
}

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

TEST(CpuLayers, OverlappingPatches) {
  const auto transposed = [](const Sizes& shape, int64_t outputs, const Window& window) {
    check("overlap add", {uniform(shape)}, [&](const Values& in) {
      Sizes weights = window.kernel;
      weights.insert(weights.begin(), {shape[1], outputs});
      return Values{conv_transpose(in[0], weights_for(in[0], weights), weights_for(in[0], {outputs}), window)};
    });
  };
  transposed({2, 96, 50}, 33, window_of(1, 3, 2, 1, 1, 0));
  transposed({3, 96, 5, 7}, 19, window_of(2, 3, 2, 1, 1, -1));
  transposed({1, 96, 6, 5}, 19, window_of(2, 3, 3, 2, 4, 2));
  transposed({1, 64, 3, 4, 2}, 16, window_of(3, 3, 2, 1, 0, 1));
  transposed({2, 96, 9, 37}, 3, window_of(2, 4, 1, 2, 3, 1));  // Each channel is a picture of its own.
  transposed({1, 200, 9, 37}, 1, window_of(2, 3, 2, 1, 1, 0));
  transposed({2, 96, 90}, 1, window_of(1, 3, 1, 1, 1, 1));
  transposed({2, 48, 50, 40}, 32, window_of(2, 3, 2, 1, 1, 0));  // This one runs in strips.
  check("overlap add", {uniform({2, 6, 4, 5, 19})}, [](const Values& in) {
    return Values{conv_transpose(in[0], weights_for(in[0], {6, 2, 2, 2, 2}), {}, window_of(3, 2, 3, 1, 1, 0), 3)};
  });
  for (const Window& window : {window_of(2, 3, 1, 1, 1, 1), window_of(2, 3, 2, 2, 2, 0), window_of(2, 2, 1, 3, 0, 1)}) {
    check("overlap add", {uniform({2, 3, 9, 23})}, [&](const Values& in) {
      return Values{fold(flatten(flatten(unfold(in[0], window), 3, 5), 1, 3), {9, 23}, window)};
    });
  }
}

TEST(CpuLayers, Pools) {
  for (const Window& window : {window_of(2, 2, 2, 1, 0, 0), window_of(2, 3, 2, 2, 2, 1), window_of(2, 7, 1, 1, 3, 3)}) {
    for (const int64_t channels : {1, 3, 19}) {
      const Tensor x = uniform({2, channels, 17, 22}, 0, 5, DType::u8);  // With many ties.
      for (const Pool::Kind kind : {Pool::Kind::max, Pool::Kind::mean, Pool::Kind::padded_mean, Pool::Kind::sum}) {
        check("pool", {x}, [&](const Values& in) {
          return Values{pool(cast(in[0], DType::f32), {kind, window, ceil_overhang(window, in[0], true)})};
        });
      }
      check("pool offsets", {x}, [&](const Values& in) {
        const Pool op = {Pool::Kind::max, window};
        return Values{max_pool_offsets(in[0], pool(in[0], op), op, channels == 3)};
      });
    }
  }
  for (const Sizes& shape : std::vector<Sizes>{{2, 3, 11}, {1, 2, 5, 6, 7}}) {
    const Tensor x = uniform(shape);
    x.elements<float>()[7] = NAN;
    check("pool offsets", {x}, [&](const Values& in) {
      const Pool op = {Pool::Kind::max, window_of(in[0].rank() - 2, 3, 2, 1, 1, 1)};
      return Values{max_pool_offsets(in[0], pool(in[0], op), op)};
    });
  }
}

TEST(CpuLayers, WindowsOverPlanes) {
  // Some are cut into tiles downward, and some across.
  for (const Sizes& shape : std::vector<Sizes>{{2, 3, 9, 50}, {1, 2, 300, 61}, {1, 1, 12, 3300}, {2, 2, 5000}}) {
    const int rank = static_cast<int>(shape.size()) - 2;
    const Tensor x = uniform(shape, -3, -1);
    x.elements<float>()[70] = NAN;
    for (const Window& window : {window_of(rank, 3, 1, 1, 1, 1), window_of(rank, 3, 2, 1, 0, 1),
                                 window_of(rank, 7, 3, 1, 5, 2), window_of(rank, 2, 2, 3, 3, 0)}) {
      check("conv of planes", {x}, [&](const Values& in) {
        const Node& layer = *convolving(shape[1], 1, window)(in)[0].node;
        return in[0].builder().add_node(cpu::Planar{layer.op}, layer.inputs);
      });
      if (window.dilations[0] > 1) continue;
      check("pool of planes", {x}, [&](const Values& in) {
        Values results;
        for (const Pool::Kind kind : {Pool::Kind::max, Pool::Kind::mean, Pool::Kind::padded_mean, Pool::Kind::sum})
          results.push_back(pool(in[0], {kind, window, ceil_overhang(window, in[0], true)}));
        return results;
      });
    }
  }
}

TEST(CpuLayers, ConvolutionsOfFewChannelsStayInPlanes) {
  for (const Sizes& shape : std::vector<Sizes>{{2, 6, 1500}, {2, 6, 41, 300}, {2, 6, 5, 30, 125}}) {
    const int rank = static_cast<int>(shape.size()) - 2;
    for (const Window& window :
         {window_of(rank, 3, 1, 1, 1, 1), window_of(rank, 2, 1, 2, 2, 0), window_of(rank, 3, 2, 1, 0, 1)}) {
      for (const int64_t outputs : {3, 9}) check("conv of planes", {uniform(shape)}, convolving(outputs, 2, window));
    }
    check("conv of planes", {uniform(shape)}, convolving(54, 1, window_of(rank, 3, 1, 1, 1, 1)));
    check("conv of planes", {uniform(shape)}, convolving(10, 3, window_of(rank, 1, 1, 1, 0, 0)));
  }
}

TEST(CpuLayers, ALonePointwiseLayerIsAProductOfPlanes) {
  check("batched matmul", {uniform({2, 40, 23, 25})}, convolving(30, 20, window_of(2, 1, 1, 1, 0, 0)));
}

TEST(CpuLayers, VolumesOfFewChannelsStayInPlanes) {
  const Tensor x = uniform({2, 2, 9, 11, 53}, -3, -1);
  x.elements<float>()[700] = NAN;
  x.elements<float>()[1700] = HUGE_VALF;
  for (const Window& window : {window_of(3, 2, 2, 1, 1, 0), window_of(3, 3, 1, 1, 1, 2), window_of(3, 5, 5, 1, 2, 2)}) {
    for (const Pool::Kind kind : {Pool::Kind::max, Pool::Kind::mean, Pool::Kind::padded_mean}) {
      check("pool of planes", {x},
            [&](const Values& in) { return Values{pool(in[0], {kind, window, ceil_overhang(window, in[0], true)})}; });
    }
  }
}

TEST(CpuLayers, DepthwiseOverThreeAxes) {
  for (const Window& window : {window_of(3, 3, 1, 1, 1, 1), window_of(3, 3, 2, 1, 0, 1), window_of(3, 2, 1, 2, 2, 0)}) {
    check("depthwise", {uniform({2, 40, 5, 6, 7})}, convolving(40, 1, window));
    check(
        "depthwise", {uniform({2, 40, 5, 6, 7}, 0, 256, DType::u8)},
        [&](const Values& in) {
          const Tensor weights =
              uniform({40, 1, window.kernel[0], window.kernel[1], window.kernel[2]}, -128, 128, DType::i32);
          return Values{conv(cast(in[0], DType::i32) - 9, in[0].builder().constant(weights), {}, window, 40)};
        },
        0);
  }
}

TEST(CpuLayers, TapsThatFallOnPaddingAreLeftOut) {
  for (const int64_t outputs : {1, 70}) {
    for (Window window : {window_of(2, 3, 1, 6, 6, 6), window_of(2, 3, 1, 18, 18, 18), window_of(2, 4, 2, 9, 30, 11)}) {
      window.channels_last = true;
      check("conv", {uniform({2, 13, 11, 64})}, convolving(outputs, 64, window));
    }
  }
}

TEST(CpuLayers, GroupNormsOfPlanes) {
  for (const int64_t groups : {1, 3, 6}) {
    for (const Sizes& shape : std::vector<Sizes>{{3, 6, 9}, {2, 6, 50, 67}}) {
      check("group_norm", {uniform(shape, 1, 4), uniform({6}), uniform({6})},
            [&](const Values& in) { return Values{group_norm(in[0], 1, groups, in[1], in[2], 1e-5)}; });
    }
  }
}

TEST(CpuLayers, RunningSumsInEitherDirection) {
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

TEST(CpuLayers, BothExtremesAtOnce) {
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

TEST(CpuLayers, SumsOfSquares) {
  for (const DType dtype : {DType::f32, DType::f64}) {
    for (const Sizes& axes : std::vector<Sizes>{{0}, {1}, {2}, {0, 1, 2}}) {
      check("reduce", {uniform({70, 3, 37}, -2, 2, dtype)},
            [&](const Values& in) { return Values{mean(in[0] * in[0], axes)}; });
    }
  }
}

TEST(CpuLayers, ReductionsOfFewColumns) {
  for (const DType dtype : {DType::f32, DType::i64, DType::i8}) {
    for (const Sizes& shape : std::vector<Sizes>{{3, 112, 4}, {2, 1001, 3}, {2, 333, 7}}) {
      check("reduce", {uniform(shape, -99, 99, dtype)}, [](const Values& in) {
        return Values{reduce(Reduce::Kind::min, in[0], {1}), mean(in[0] + 7, {1}), sum(in[0] * in[0], {1})};
      });
    }
  }
}

TEST(CpuLayers, ScattersThatReduceNarrowTypes) {
  for (const DType dtype : {DType::f16, DType::i16, DType::i8}) {
    for (const int64_t width : {3, 70}) {
      check(
          "scatter",
          {uniform({9, width}, -99, 99, dtype), uniform({20}, 0, 9, DType::i64), uniform({20, width}, -99, 99, dtype)},
          [](const Values& in) { return Values{scatter(in[0], in[1], in[2], 0, Reduce::Kind::max)}; }, 0);
    }
  }
}

TEST(CpuLayers, ManyIndicesThatServeSeveralSlices) {
  check(
      "gather", {uniform({7, 900, 3}), uniform({9001}, -900, 900, DType::i32)},
      [](const Values& in) { return Values{gather(in[0], in[1], 1)}; }, 0);
}

TEST(CpuLayers, QuantisingRowsWithOneScaleEach) {
  for (const DType dtype : {DType::u8, DType::i8, DType::i16}) {
    const Tensors inputs = {uniform({2, 5, 203}, -9, 9), uniform({5}, 0.01, 0.1), uniform({5}, 0, 9, dtype)};
    check(
        "elementwise", inputs,
        [&](const Values& in) {
          const Value codes = quantize(abs(in[0]) - 4, in[1], in[2], {dtype, {1}});
          return Values{codes, dequantize(codes, in[1], in[2], {DType::f32, {1}}) * 2};
        },
        0);
  }
}

TEST(CpuLayers, DepthwiseWithWeightsOfTheRun) {
  check("depthwise", {uniform({2, 19, 9, 11}), uniform({19, 1, 3, 3}), uniform({19})},
        [](const Values& in) { return Values{conv(in[0], in[1], in[2], window_of(2, 3, 2, 1, 1, 0), 19)}; });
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

TEST(CpuLayers, SortsShareTheirLanesAmongThreads) {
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

TEST(CpuLayers, MaxPoolsOfWideTypes) {
  for (const DType dtype : {DType::f64, DType::i32, DType::i64}) {
    for (const Window& window : {window_of(2, 3, 2, 1, 1, 0), window_of(2, 4, 1, 1, 2, 3)}) {
      check(
          "elementwise", {uniform({2, 5, 9, 12}, -99, -1, dtype)},
          [&](const Values& in) {
            return Values{pool(in[0], {Pool::Kind::max, window, ceil_overhang(window, in[0], true)})};
          },
          0);
    }
  }
}

TEST(CpuLayers, TheTopOne) {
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
