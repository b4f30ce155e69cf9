// Convolutions and pools that take another way than the usual one.
#include <cmath>

#include "backends/cpu/check.h"
#include "backends/cpu/layers.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/movement.h"
#include "ops/patches.h"

namespace ferrule::testing {
namespace {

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

TEST(CpuWindows, OverlappingPatches) {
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

TEST(CpuWindows, Pools) {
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

TEST(CpuWindows, WindowsOverPlanes) {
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

TEST(CpuWindows, ConvolutionsOfFewChannelsStayInPlanes) {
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

TEST(CpuWindows, ALonePointwiseLayerIsAProductOfPlanes) {
  check("batched matmul", {uniform({2, 40, 23, 25})}, convolving(30, 20, window_of(2, 1, 1, 1, 0, 0)));
}

TEST(CpuWindows, VolumesOfFewChannelsStayInPlanes) {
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

TEST(CpuWindows, AFilterTooLargeForAnyMemoryIsRefused) {
  constexpr int64_t kSide = INT32_MAX;
  const Tensors inputs = {uniform({1, 1, 2, 2})};
  const Graph graph = graph_for(inputs, [&](const Values& in) {
    const Value weights = full(in[0].builder(), DType::f32, {1, 1, kSide, kSide}, 1);
    return Values{conv(in[0], weights, {}, window_of(2, kSide, 1, 1, kSide / 2, kSide / 2), 1)};
  });
  cpu::Backend backend(1);
  Context context;
  Tensors outputs;
  EXPECT_THROW(backend.compile(graph)->run(inputs, outputs, context), Error);
}

TEST(CpuWindows, DepthwiseOverThreeAxes) {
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

TEST(CpuWindows, TapsThatFallOnPaddingAreLeftOut) {
  for (const int64_t outputs : {1, 70}) {
    for (Window window : {window_of(2, 3, 1, 6, 6, 6), window_of(2, 3, 1, 18, 18, 18), window_of(2, 4, 2, 9, 30, 11)}) {
      window.channels_last = true;
      check("conv", {uniform({2, 13, 11, 64})}, convolving(outputs, 64, window));
    }
  }
}

TEST(CpuWindows, DepthwiseWithWeightsOfTheRun) {
  check("depthwise", {uniform({2, 19, 9, 11}), uniform({19, 1, 3, 3}), uniform({19})},
        [](const Values& in) { return Values{conv(in[0], in[1], in[2], window_of(2, 3, 2, 1, 1, 0), 19)}; });
}

TEST(CpuWindows, MaxPoolsOfWideTypes) {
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

}  // namespace
}  // namespace ferrule::testing
