#pragma once

#include "ops/pool.h"
#include "ops/whole.h"

// The composites of patches.h that a back end may want whole.
namespace ferrule {

/// Adds patches [batch, places..., kernel elements·channels] into pictures [batch, sizes..., channels]. Whatever falls
/// outside is dropped, so the window's padding at the end plays no part.
struct OverlapAdd {
  static constexpr std::string_view name = "overlap_add";
  Window window;
  Shape sizes;
  Dim channels;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  bool uses_symbols() const { return !is_constant(window.before); }
  static Dim work(const Node& node) { return product(node.inputs[0].shape()); }
  std::string attributes() const { return to_string(window); }
};

/// `max_pool_offsets`
struct PoolOffsets : TypedByLowering<PoolOffsets> {
  static constexpr std::string_view name = "pool_offsets";
  Pool pool;
  bool column_major;

  Value lower(Builder& b, const Values& in) const;
};

}  // namespace ferrule
