#include <cmath>

#include "ir/interpreter.h"
#include "ir/rewriter.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/patches.h"
#include "ops/resize.h"
#include "ops/roi.h"
#include "support/tensors.h"

namespace ferrule::testing {
namespace {

TEST(ConvTranspose, GivesTheSameInBothLayouts) {
  const Tensors inputs = {uniform({2, 4, 3, 5}), uniform({4, 3, 3, 2}), uniform({6})};
  Window window = {{3, 2}, {2, 3}, {1, 2}, {1, 0}, {-1, 2}};
  const Tensor first = run(inputs, [&](const Values& in) { return conv_transpose(in[0], in[1], in[2], window, 2); });
  window.channels_last = true;
  const Tensor last = run(inputs, [&](const Values& in) {
    return move_axis(conv_transpose(move_axis(in[0], 1, -1), in[1], in[2], window, 2), -1, 1);
  });
  EXPECT_TRUE(is_close(last, first));
}

TEST(ConvTranspose, MultipliesNoZeros) {
  const Graph graph = graph_for({uniform({1, 8, 6, 6}), uniform({8, 4, 2, 2})}, [](const Values& in) {
    return Values{conv_transpose(in[0], in[1], {}, {{2, 2}, {2, 2}, {1, 1}, {0, 0}, {0, 0}})};
  });
  const Graph lowered = lower(graph);
  Dim work = 0;
  for (const auto& node : lowered.nodes) work = work + node->op->work(*node);
  EXPECT_EQ(work, 2 * 8 * 6 * 6 * 4 * 2 * 2);
}

TEST(ConvTranspose, CropsToGivenSizes) {
  const auto cropped = [](int64_t size, Cropping cropping) {
    return run({tensor({1, 1, 2}, {1, 10}), tensor({1, 1, 3}, {1, 2, 3})}, [&](const Values& in) {
      Window window = {{3}, {2}, {1}, {0}, {0}};
      crop_to(window, in[0], {size}, cropping);
      return conv_transpose(in[0], in[1], {}, window);
    });
  };
  EXPECT_TRUE(is_close(cropped(4, Cropping::odd_at_end), tensor({1, 1, 4}, {1, 2, 13, 20})));
  EXPECT_TRUE(is_close(cropped(4, Cropping::odd_in_front), tensor({1, 1, 4}, {2, 13, 20, 30})));
  EXPECT_TRUE(is_close(cropped(6, Cropping::at_end), tensor({1, 1, 6}, {1, 2, 13, 20, 30, 0})));
}

TEST(AdaptivePool, HasUnevenOverlappingCells) {
  const auto pooled = [](bool takes_maximum) {
    return run({tensor({1, 1, 1, 5}, {2, 4, 9, 5, 1})},
               [&](const Values& in) { return adaptive_pool(in[0], takes_maximum, 2, {1, 3}); });
  };
  EXPECT_TRUE(is_close(pooled(false), tensor({1, 1, 1, 3}, {3, 6, 3})));
  EXPECT_TRUE(is_close(pooled(true), tensor({1, 1, 1, 3}, {4, 9, 5})));
}

TEST(Unfold, PutsTheKernelBeforeTheLastAxis) {
  const Tensor y = run({tensor({1, 2, 2}, {1, 2, 3, 4})},
                       [](const Values& in) { return unfold(in[0], {{2}, {1}, {1}, {1}, {0}, true}); });
  EXPECT_TRUE(is_close(y, tensor({1, 2, 2, 2}, {0, 0, 1, 2, 1, 2, 3, 4})));
}

TEST(Resize, FloorsHalfPixelCentres) {
  const Tensor y = run({tensor({3}, {1, 2, 3})}, [](const Values& in) {
    return resize(in[0], {.shape = {5}, .coordinates = Resize::Coordinates::half_pixel_for_nearest});
  });
  EXPECT_TRUE(is_close(y, tensor({5}, {1, 1, 2, 3, 3})));
}

TEST(Resize, RepeatsPixelsWithOneCopy) {
  Builder b;
  const Dim width = Dim::symbol("width");
  const Value x = b.input("x", {DType::f32, {3, width}});
  const Graph lowered = lower(b.finish({resize(x, {.shape = {6, 3 * width}})}));
  EXPECT_TRUE(all_nodes(lowered, [](const Node& node) {
    return node.op.as<Input>() || node.op.as<Reshape>() || node.op.as<Copy>() || node.op.as<Check>();
  })) << to_string(lowered);
}

TEST(ScaledSize, IsAFormulaForAConstantScale) {
  Builder b;
  const Dim n = Dim::symbol("n");
  EXPECT_EQ(scaled_size(n, b.scalar(DType::f32, 2)), 2 * n);
  EXPECT_EQ(scaled_size(n, b.scalar(DType::f32, 1.5)), floor_div(3 * n, 2));
  EXPECT_EQ(scaled_size(n, b.scalar(DType::f32, 1.0 / 3)), floor_div(n, 3));
  EXPECT_EQ(scaled_size(10, b.scalar(DType::f32, 0.7)), 7);  // The float is a little less than 0.7.
}

TEST(CropAndResize, InterpolatesInsideAndFillsOutside) {
  const Tensor y =
      run({tensor({1, 2, 2, 1}, {1, 2, 3, 4}), tensor({1, 4}, {0, 0, 1, 1.5}), tensor({1}, {0}, DType::i32)},
          [](const Values& in) { return crop_and_resize(in[0], in[1], in[2], 1, 3, {Filter::Kind::linear}, -1); });
  EXPECT_TRUE(is_close(y, tensor({1, 1, 3, 1}, {2, 2.75, -1})));
}

TEST(Window, ALongOneCanBeStopped) {
  const Tensors inputs = {uniform({1, 1, 100'000})};
  const Graph graph = graph_for(inputs, [](const Values& in) {
    return Values{pool(in[0], {Pool::Kind::sum, {{200'001}, {1}, {1}, {100'000}, {100'000}}})};
  });
  Context context;
  context.poll = [polls = 0]() mutable { expect(++polls < 10, "stopped"); };
  Tensors outputs;
  EXPECT_THAT([&] { compile_reference(graph)->run(inputs, outputs, context); }, fails_with("stopped"));
}

TEST(RoiPool, GivesZerosForAPictureOfNoPixels) {
  const Tensor pooled = run({uniform({1, 2, 3, 0}), uniform({1, 4}, 0, 3), tensor({1}, {0}, DType::i64)},
                            [](const Values& in) { return roi_pool(in[0], in[1], in[2], {RoiPool::Kind::max, 1, 2}); });
  EXPECT_TRUE(is_close(pooled, tensor({1, 2, 1, 2}, {0, 0, 0, 0}), 0));
}

TEST(GroupNorm, GivesTheSameInBothLayouts) {
  const Tensors inputs = {uniform({2, 6, 3, 2}), uniform({6}), uniform({6})};
  const Tensor first = run(inputs, [](const Values& in) { return group_norm(in[0], 1, 2, in[1], in[2], 1e-3); });
  const Tensor last = run(inputs, [](const Values& in) {
    return move_axis(group_norm(move_axis(in[0], 1, -1), -1, 2, in[1], in[2], 1e-3), -1, 1);
  });
  EXPECT_TRUE(is_close(last, first));
}

}  // namespace

}  // namespace ferrule::testing
