#pragma once

#include <optional>

#include "core/sizes.h"

namespace ferrule::plan {

/// Whether the strides are those of a row-major array, along every axis that has more than one element.
bool are_dense(const Sizes& sizes, const Sizes& strides);

/// Where a tensor's elements lie in a buffer: taken in row-major order, they are at offset + index · strides, for each
/// index of `sizes`. The sizes need not be the tensor's shape, so a reshape never changes a layout.
struct Layout {
  int64_t offset = 0;
  Sizes sizes;
  Sizes strides;

  static Layout dense(int64_t count) { return {0, {count}, {1}}; }

  /// The same places with as few axes as can be.
  Layout coalesced() const;
  bool is_dense() const { return are_dense(sizes, strides); }
  bool operator==(const Layout&) const = default;
};

/// The places of the elements that `selection` picks out of a tensor that is laid out as `base`, if strides can
/// describe them. An axis of the selection may be split into several. This is how a chain of copies becomes one.
std::optional<Layout> compose(const Layout& base, const Layout& selection);

/// The strides with which a layout can be read as a tensor of this shape, if there are any.
std::optional<Sizes> strides_for(const Layout& layout, const Sizes& shape);

/// For a copy that reads each of a tensor's `count` elements once: the layout in which the tensor ends up.
std::optional<Layout> destination_of(const Layout& from, const Layout& to, int64_t count);

}  // namespace ferrule::plan
