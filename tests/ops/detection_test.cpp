#include "ops/detection.h"

#include <cmath>

#include "ops/movement.h"
#include "support/tensors.h"

namespace ferrule::testing {
namespace {

// Box 1 overlaps box 0 by 2/3, and box 2 touches neither.
Tensor three_boxes() { return tensor({1, 3, 4}, {0, 0, 1, 5, 0, 1, 1, 6, 3, 0, 4, 5}); }

Tensor kept(Value Detections::* member, const Tensor& scores, double threshold, const NonMaxSuppression& op,
            double sigma = 0) {
  return run({three_boxes(), scores}, [&](const Values& in) {
    return cast(suppress(in[0], in[1], threshold, 0.25, op, sigma).*member, DType::f32);
  });
}

TEST(Suppress, SoftlyLowersAndReordersScores) {
  const Tensor scores = tensor({1, 1, 3}, {0.9, 0.8, 0.6});
  EXPECT_TRUE(is_close(kept(&Detections::indices, scores, 1, {}, 0.5), tensor({3}, {0, 2, 1})));
  EXPECT_TRUE(
      is_close(kept(&Detections::scores, scores, 1, {}, 0.5), tensor({3}, {0.9, 0.6, 0.8 * std::exp(-4.0 / 9)})));
}

TEST(Suppress, FollowsTheOptionsOfOneClass) {
  const auto indices = [](const NonMaxSuppression& op) {
    return widen<int64_t>(kept(&Detections::indices, tensor({1, 1, 3}, {0.9, 0.8, 0.25}), 0.7, op));
  };
  EXPECT_EQ(indices({}), (Sizes{0, 1}));
  EXPECT_EQ(indices({.keeps_threshold_score = true}), (Sizes{0, 1, 2}));
  EXPECT_EQ(indices({.most_candidates = 1}), (Sizes{0}));
  EXPECT_EQ(indices({.eta = 0.9}), (Sizes{0}));         // The threshold falls to 0.63.
  EXPECT_EQ(indices({.pixel_offset = 1}), (Sizes{0}));  // The overlap becomes 5/7.
}

TEST(Suppress, KeepsTheBestOfAllClasses) {
  const Tensor scores = tensor({1, 3, 3}, {1, 1, 1, 0.5, 0, 0.3, 0, 0.9, 0.4});
  NonMaxSuppression op = {.most_per_image = 3, .background = 0};
  EXPECT_TRUE(is_close(kept(&Detections::scores, scores, 0.5, op), tensor({3}, {0.5, 0.9, 0.4})));
  op.by_score = true;
  EXPECT_TRUE(is_close(kept(&Detections::classes, scores, 0.5, op), tensor({3}, {2, 1, 2})));
}

TEST(Suppress, PadsEachImage) {
  const Tensor y =
      run({tensor({2, 1, 4}, {0, 0, 1, 1, 0, 0, 1, 1}), tensor({2, 1, 1}, {0.1, 0.5})}, [](const Values& in) {
        const Detections found = suppress(in[0], in[1], 0.5, 0.25, {});
        return pad_per_image(found.scores, found, 2, -1);
      });
  EXPECT_TRUE(is_close(y, tensor({2, 2}, {-1, -1, 0.5, -1})));
}

TEST(PriorBoxes, LieRoundEachPlaceInTheirOrder) {
  const auto boxes = [](bool squares_first) {
    return run({tensor({2}, {1, 2}), tensor({2}, {10, 20})}, [&](const Values& in) {
      return narrow(prior_boxes({{4}, {9}, {4, 4}, false, squares_first}, 1, 2, in[0], in[1]), 1, 1, 1);
    });
  };
  EXPECT_TRUE(is_close(boxes(true), tensor({1, 1, 3, 4}, {13, 4, 17, 6, 12, 3.5, 18, 6.5, 11, 4.5, 19, 5.5})));
  EXPECT_TRUE(is_close(boxes(false), tensor({1, 1, 3, 4}, {13, 4, 17, 6, 11, 4.5, 19, 5.5, 12, 3.5, 18, 6.5})));
}

TEST(DecodeBoxes, MovesAndGrowsAnchors) {
  const Tensor y = run({tensor({1, 4}, {0.5, -1, std::log(2), 0}), tensor({1, 4}, {8, 18, 12, 24})},
                       [](const Values& in) { return decode_boxes(in[0], corners_to_centers(in[1])); });
  EXPECT_TRUE(is_close(y, tensor({1, 4}, {8, 12, 16, 18})));
}

}  // namespace

}  // namespace ferrule::testing
