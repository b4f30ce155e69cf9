#include <cmath>

#include "ops/border.h"
#include "ops/gather.h"
#include "ops/range.h"
#include "ops/rearrange.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sort.h"
#include "support/tensors.h"

namespace ferrule::testing {
namespace {

Tensor indices(Sizes shape, const std::vector<double>& values) { return tensor(std::move(shape), values, DType::i64); }

/// 0, 1, 2... in this shape.
Tensor counting(Sizes shape) {
  return tensor(shape, widen<double>(make_tensor(DType::i64, shape, offsets(shape, dense_strides(shape)))));
}

TEST(GatherBatched, GivesEachItemItsOwnIndices) {
  const Tensor y = run({counting({2, 2, 3}), indices({2, 1}, {2, -3})},
                       [](const Values& in) { return gather_batched(in[0], in[1], 2, 1); });
  EXPECT_TRUE(is_close(y, tensor({2, 2, 1}, {2, 5, 6, 9})));
}

TEST(ElementIndices, ThatWereBroadcastMoveWholeRows) {
  const Tensors inputs = {counting({2, 3, 2}), indices({2, 1, 1}, {2, 0})};
  const auto repeated = [](const Values& in) { return tile(in[1], {1, 1, 2}); };
  const Tensor y = run(inputs, [&](const Values& in) {
    EXPECT_EQ(element_offsets(in[0], repeated(in), 1).shape(), (Shape{2, 1}));
    return scatter_elements(in[0], repeated(in), gather_elements(in[0], repeated(in), 1), 1, Reduce::Kind::sum);
  });
  EXPECT_TRUE(is_close(y, tensor({2, 3, 2}, {0, 1, 2, 3, 8, 10, 12, 14, 8, 9, 10, 11})));
}

TEST(Indices, AreCheckedAgainstTheirOwnAxis) {
  // Once flattened, the place (0, 3) would be a valid element of the next row.
  const Tensors inputs = {counting({2, 3}), indices({1, 2}, {0, 3})};
  const auto refusal = fails_with("the index 3 is out of range for a size of 3");
  EXPECT_THAT([&] { run(inputs, [](const Values& in) { return gather_nd(in[0], in[1]); }); }, refusal);
  EXPECT_THAT([&] { run(inputs, [](const Values& in) { return gather_elements(in[0], in[1], 1); }); }, refusal);
  EXPECT_THAT(
      [&] {
        run(inputs,
            [](const Values& in) { return scatter_nd(in[0], in[1], full(in[0].builder(), DType::f32, {1}, 7)); });
      },
      refusal);
}

TEST(ReduceSegments, FillsEmptyRowsAndDropsNegativeIds) {
  const auto segments = [](Reduce::Kind kind, double empty) {
    return run({tensor({5}, {-1, -2, 4, 8, -5}), indices({5}, {0, 0, -1, 2, 2})},
               [&](const Values& in) { return reduce_segments(kind, in[0], in[1], 3, empty); });
  };
  EXPECT_TRUE(is_close(segments(Reduce::Kind::sum, 0), tensor({3}, {-3, 0, 3})));
  EXPECT_TRUE(is_close(segments(Reduce::Kind::mean, 0), tensor({3}, {-1.5, 0, 1.5})));
  EXPECT_TRUE(is_close(segments(Reduce::Kind::max, 9), tensor({3}, {-1, 9, 8})));
  EXPECT_TRUE(is_close(segments(Reduce::Kind::product, 1), tensor({3}, {2, 1, -40})));
}

TEST(StridedSlice, FollowsTheMasks) {
  const auto sliced = [](const Shape& starts, const Shape& stops, const Shape& steps, SliceMasks masks) {
    return run({counting({2, 2, 3})},
               [&](const Values& in) { return strided_slice(in[0], starts, stops, steps, masks); });
  };
  // x[-1, None, ..., ::-2]
  EXPECT_TRUE(is_close(sliced({-1, 0, 0, 0}, {0, 0, 0, 0}, {1, 1, 1, -2},
                              {.begin = 8, .end = 8, .ellipsis = 4, .new_axis = 2, .shrink = 1}),
                       tensor({1, 2, 2}, {8, 6, 11, 9})));
  // x[:1, 1:9]
  EXPECT_TRUE(is_close(sliced({5, 1}, {1, 9}, {1, 1}, {.begin = 1}), tensor({1, 1, 3}, {3, 4, 5})));
  EXPECT_THAT([&] { sliced({2}, {3}, {1}, {.shrink = 1}); }, fails_with("outside its axis"));
}

TEST(Blocks, MoveBetweenSpaceAndTheBatch) {
  const Tensor x = tensor({1, 2, 3, 1}, {1, 2, 3, 4, 5, 6});
  const Tensor packed = run({x}, [](const Values& in) { return space_to_batch(in[0], {2, 2}, {0, 1}, {0, 0}); });
  EXPECT_TRUE(is_close(packed, tensor({4, 1, 2, 1}, {0, 2, 1, 3, 0, 5, 4, 6})));
  EXPECT_TRUE(
      is_close(run({packed}, [](const Values& in) { return batch_to_space(in[0], {2, 2}, {0, 1}, {0, 0}); }), x));
}

TEST(Blocks, MoveBetweenSpaceAndTheLastAxis) {
  const auto spread = [](int64_t groups) {
    return run({counting({1, 1, 1, 8})},
               [&](const Values& in) { return depth_to_space(in[0], {{2, 2}, true, groups}); });
  };
  EXPECT_TRUE(is_close(spread(1), counting({1, 2, 2, 2})));
  EXPECT_TRUE(is_close(spread(0), tensor({1, 2, 2, 2}, {0, 4, 1, 5, 2, 6, 3, 7})));
}

TEST(Rearrange, ShufflesAndRolls) {
  EXPECT_TRUE(is_close(run({counting({6})}, [](const Values& in) { return shuffle_channels(in[0], 0, 2); }),
                       tensor({6}, {0, 3, 1, 4, 2, 5})));
  EXPECT_TRUE(
      is_close(run({counting({4})}, [](const Values& in) { return roll(in[0], 0, -5); }), tensor({4}, {1, 2, 3, 0})));
}

TEST(Extend, MirrorsPastTheFarEnd) {
  const auto extended = [](Border border) {
    return run({counting({3})}, [&](const Values& in) { return extend(in[0], {4}, {1}, border); });
  };
  EXPECT_TRUE(is_close(extended(Border::symmetric), tensor({8}, {2, 2, 1, 0, 0, 1, 2, 2})));
  EXPECT_TRUE(is_close(extended(Border::reflect), tensor({8}, {0, 1, 2, 1, 0, 1, 2, 1})));
}

TEST(Sort, IsStableAndPutsNanLast) {
  const Tensor x = tensor({6}, {0.0, NAN, -0.0, -HUGE_VAL, 2, 0.0});
  EXPECT_TRUE(
      is_close(run({x}, [](const Values& in) { return sort(in[0], 0).indices; }), indices({6}, {3, 0, 2, 5, 4, 1})));
  EXPECT_TRUE(
      is_close(run({x}, [](const Values& in) { return top_k(in[0], 0, 4).indices; }), indices({4}, {1, 4, 0, 2})));
  EXPECT_TRUE(
      is_close(run({x}, [](const Values& in) { return arg_reduce(in[0], 0, false, false); }), indices({}, {1})));
}

TEST(Cumulate, RunsBackwardsWithoutTheElementItself) {
  const Tensor y = run({tensor({4}, {9, 1, 5, 2})}, [](const Values& in) {
    return cumulate(Reduce::Kind::max, in[0], 0, {.exclusive = true, .reverse = true});
  });
  EXPECT_TRUE(is_close(y, tensor({4}, {5, 5, 2, -HUGE_VAL})));
}

TEST(Range, KeepsAnOpenLengthAsAFormula) {
  Builder b;
  const Dim n = Dim::symbol("n");
  EXPECT_EQ(range(b.size(0), b.size(n), b.size(1)).shape(), Shape{n});
  const Value end = cast(b.size(n), DType::f32);
  EXPECT_EQ(range(scalar_like(end, 0), end, scalar_like(end, 2)).shape(), Shape{ceil_div(n, 2)});
}

}  // namespace

}  // namespace ferrule::testing
