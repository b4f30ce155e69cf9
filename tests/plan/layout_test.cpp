#include "plan/layout.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace ferrule::plan {
namespace {

Sizes places(const Layout& layout) {
  Sizes found = offsets(layout.sizes, layout.strides);
  for (int64_t& place : found) place += layout.offset;
  return found;
}

/// Reshapes, slices, reverses, repeats and transposes a dense tensor of `count` elements.
Layout draw_view(std::mt19937& random, int64_t count) {
  const auto draw = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  Layout view;
  for (int tries = 0; tries < 4; ++tries) {
    if (const int64_t size = 1 + draw(6); count % size == 0) count /= view.sizes.emplace_back(size);
  }
  view.sizes.push_back(count);
  view.strides = dense_strides(view.sizes);
  for (size_t axis = 0; axis < view.sizes.size(); ++axis) {
    if (draw(3) > 0) continue;
    const int64_t start = draw(view.sizes[axis]);
    const int64_t step = draw(5) - 2;
    view.offset += start * view.strides[axis];
    view.strides[axis] *= step;
    view.sizes[axis] = step == 0 ? 2 : step > 0 ? ceil_div(view.sizes[axis] - start, step) : start / -step + 1;
  }
  Axes order = axis_range(0, static_cast<int>(view.sizes.size()));
  std::swap(order[draw(std::ssize(order))], order[draw(std::ssize(order))]);
  return {view.offset, permute(view.sizes, order), permute(view.strides, order)};
}

TEST(Layout, ComposesToTheSamePlacesAsTwoCopies) {
  int composed = 0;
  for (uint32_t seed = 0; seed < 20000; ++seed) {
    std::mt19937 random(seed);
    const Layout base = draw_view(random, 360);
    const Layout selection = draw_view(random, product(base.sizes));
    const Sizes base_places = places(base);
    Sizes expected = places(selection);
    for (int64_t& place : expected) place = base_places[place];
    if (const auto both = compose(base, selection)) {
      ASSERT_EQ(places(*both), expected) << "seed " << seed;
      ++composed;
      if (const auto strides = strides_for(*both, selection.sizes)) {
        ASSERT_EQ(places({both->offset, selection.sizes, *strides}), expected) << "seed " << seed;
      }
    }
  }
  EXPECT_GT(composed, 10000);
}

TEST(Layout, ComposesAChannelShuffleWithASplit) {
  const Layout shuffled{0, {10, 4, 2}, {8, 1, 4}};
  EXPECT_EQ(compose(shuffled, {4, {10, 4}, {8, 1}}), (Layout{2, {10, 2, 2}, {8, 1, 4}}));
}

TEST(Layout, FindsWhereAWholeTensorEndsUp) {
  EXPECT_EQ(destination_of({0, {3, 2}, {1, 3}}, {7, {3, 2}, {5, 1}}, 6), (Layout{7, {2, 3}, {1, 5}}));
  EXPECT_FALSE(destination_of({0, {3, 2}, {1, 0}}, {0, {3, 2}, {2, 1}}, 6));
  EXPECT_FALSE(destination_of({0, {3}, {1}}, {0, {3}, {1}}, 6));
}

}  // namespace
}  // namespace ferrule::plan
