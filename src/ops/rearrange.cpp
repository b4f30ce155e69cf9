#include "ops/rearrange.h"

#include <algorithm>

namespace ferrule {
namespace {

Dim exact_quotient(Builder& b, const Dim& size, const Dim& divisor) {
  b.require_at_least(divisor, 1, "a block or group is empty");
  Dim quotient = floor_div(size, divisor);
  b.require_equal(quotient * divisor, size, fmt::format("the size {} is not a multiple of {}", size, divisor));
  return quotient;
}

/// Factors of a tensor's axes, and two ways to multiply them together. Each way lists the factors of each axis.
struct Regrouping {
  using Way = std::vector<Axes>;
  Shape factors;
  Way packed;
  Way spread;

  int add(const Dim& factor) {
    factors.push_back(factor);
    return static_cast<int>(factors.size()) - 1;
  }

  Value apply(Value x, const Way& from, const Way& to) const {
    Axes stored;
    for (const Axes& axis : from) stored.insert(stored.end(), axis.begin(), axis.end());
    Axes wanted;
    Shape shape;
    for (const Axes& axis : to) {
      wanted.insert(wanted.end(), axis.begin(), axis.end());
      shape.push_back(product(permute(factors, axis)));
    }
    return reshape(transpose(reshape(x, permute(factors, stored)), permute(inverse(stored), wanted)), shape);
  }
};

/// Moves blocks between the spatial axes, which begin at `first`, and the `store` axis, which splits into
/// [groups, block..., rest].
Value move_blocks(Value x, bool to_space, const Shape& block, int first, int store, int64_t groups) {
  Builder& b = x.builder();
  const int end = first + static_cast<int>(block.size());
  expect(end <= x.rank() && store < x.rank(), "the block {} does not suit {}", block, x.type());
  Regrouping plan;
  Axes places;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_spatial = axis >= first && axis < end;
    const Dim size = is_spatial && !to_space ? exact_quotient(b, x.dim(axis), block[axis - first]) : x.dim(axis);
    plan.packed.push_back(axis == store ? Axes() : Axes{plan.add(size)});
    plan.spread.push_back(plan.packed.back());
    if (!is_spatial) continue;
    b.require_at_least(block[axis - first], 1, "a block is empty");
    places.push_back(plan.add(block[axis - first]));
    plan.spread.back().push_back(places.back());
  }
  const Dim stored = to_space ? exact_quotient(b, x.dim(store), product(block)) : x.dim(store);
  const int outer = plan.add(groups == 0 ? stored : groups);
  const int inner = plan.add(groups == 0 ? 1 : exact_quotient(b, stored, groups));
  plan.spread[store] = {outer, inner};
  places.insert(places.begin(), outer);
  places.push_back(inner);
  plan.packed[store] = places;
  return to_space ? plan.apply(x, plan.packed, plan.spread) : plan.apply(x, plan.spread, plan.packed);
}

Value move_channel_blocks(Value x, bool to_space, const Blocks& blocks) {
  expect(x.rank() == std::ssize(blocks.sizes) + 2, "the block {} does not suit {}", blocks.sizes, x.type());
  const bool last = blocks.channels_last;
  return move_blocks(x, to_space, to_shape(blocks.sizes), last ? 1 : 2, last ? x.rank() - 1 : 1, blocks.groups);
}

/// Amounts for the axes after the batch, as amounts for all axes.
Shape after_batch(Value x, const Shape& block, const Shape& amounts, int sign) {
  expect(amounts.size() == block.size() && std::ssize(block) < x.rank(),
         "the block {} and the margins {} do not suit {}", block, amounts, x.type());
  Shape all(x.rank(), 0);
  for (size_t i = 0; i < amounts.size(); ++i) all[i + 1] = amounts[i] * sign;
  return all;
}

}  // namespace

Value depth_to_space(Value x, const Blocks& blocks) { return move_channel_blocks(x, true, blocks); }
Value space_to_depth(Value x, const Blocks& blocks) { return move_channel_blocks(x, false, blocks); }

Value space_to_batch(Value x, const Shape& block, const Shape& before, const Shape& after) {
  return move_blocks(pad(x, after_batch(x, block, before, 1), after_batch(x, block, after, 1)), false, block, 1, 0, 1);
}

Value batch_to_space(Value x, const Shape& block, const Shape& before, const Shape& after) {
  return pad(move_blocks(x, true, block, 1, 0, 1), after_batch(x, block, before, -1), after_batch(x, block, after, -1));
}

Value shuffle_channels(Value x, int64_t axis, int64_t groups) {
  const int place = normalize_axis(axis, x.rank());
  Shape shape = x.shape();
  shape[place] = exact_quotient(x.builder(), shape[place], groups);
  shape.insert(shape.begin() + place, groups);
  return reshape(move_axis(reshape(x, shape), place, place + 1), x.shape());
}

Value squeeze_all(Value x) {
  Shape shape = x.shape();
  std::erase_if(shape, [](const Dim& size) { return equal(size, 1).value() != 0; });
  return reshape(x, std::move(shape));
}

Value dilate(Value x, int axis, int64_t step, Value fill) {
  Shape after(x.rank() + 1, 0);
  after[axis + 1] = step - 1;
  const Value wide = flatten(pad(unsqueeze(x, {axis + 1}), Shape(after.size(), 0), after, fill), axis, axis + 2);
  return narrow(wide, axis, 0, max(wide.dim(axis) - (step - 1), 0));
}

Value repeat_each(Value x, int64_t axis, const Dim& times) {
  const int index = normalize_axis(axis, x.rank());
  Shape shape = x.shape();
  shape.insert(shape.begin() + index + 1, times);
  return flatten(broadcast_to(unsqueeze(x, {index + 1}), shape), index, index + 2);
}

Value roll(Value x, int64_t axis, const Dim& shift) {
  const Dim& size = x.dim(axis);
  const Dim tail = shift - floor_div(shift, max(size, 1)) * max(size, 1);
  return concat({narrow(x, axis, size - tail, tail), narrow(x, axis, 0, size - tail)}, axis);
}

Value strided_slice(Value x, const Shape& starts, const Shape& stops, const Shape& steps, const SliceMasks& masks) {
  const auto entries = std::ssize(starts);
  expect(std::ssize(stops) == entries && std::ssize(steps) == entries && entries < 64,
         "the slice from {} to {} by {} is not valid", starts, stops, steps);
  const auto has = [](int64_t mask, int64_t entry) { return (mask >> entry & 1) != 0; };
  int64_t named_axes = 0;
  int ellipses = 0;
  for (int64_t i = 0; i < entries; ++i) {
    ellipses += has(masks.ellipsis, i) ? 1 : 0;
    named_axes += has(masks.ellipsis | masks.new_axis, i) ? 0 : 1;
  }
  expect(ellipses <= 1, "a slice has more than one ellipsis");
  expect(named_axes <= x.rank(), "a slice of {} axes does not suit {}", named_axes, x.type());

  Shape shape;
  int axis = 0;
  for (int64_t i = 0; i < entries; ++i) {
    if (has(masks.ellipsis, i)) {
      for (int64_t left = x.rank() - named_axes; left > 0; --left) shape.push_back(x.dim(axis++));
    } else if (has(masks.new_axis, i)) {
      shape.emplace_back(1);
    } else if (has(masks.shrink, i)) {
      x = narrow(x, axis, starts[i] + less(starts[i], 0) * x.dim(axis), 1);
      ++axis;
    } else {
      const Dim far_end = select(less(steps[i], 0), -Dim::kLimit, Dim::kLimit);
      x = slice(x, axis, has(masks.begin, i) ? -far_end : starts[i], has(masks.end, i) ? far_end : stops[i], steps[i]);
      shape.push_back(x.dim(axis++));
    }
  }
  shape.insert(shape.end(), x.shape().begin() + axis, x.shape().end());
  return reshape(x, std::move(shape));
}

Value slice_box(Value x, const Shape& starts, const Shape& sizes) {
  expect(std::ssize(starts) == x.rank() && std::ssize(sizes) == x.rank(), "the slice of {} from {} does not suit {}",
         sizes, starts, x.type());
  for (int axis = 0; axis < x.rank(); ++axis) {
    x = narrow(x, axis, starts[axis], select(less(sizes[axis], 0), x.dim(axis) - starts[axis], sizes[axis]));
  }
  return x;
}

Value reshape_copying_zeros(Value x, Shape shape) {
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    Dim& size = shape[axis];
    if (axis >= x.rank()) {
      expect(size != 0, "the 0 in the shape {} copies an axis that {} lacks", shape, x.type());
    } else if (size == 0) {
      size = x.dim(axis);
    } else if (size.lowest() < 0) {
      size = size + equal(size, 0) * x.dim(axis);
    } else if (size != x.dim(axis)) {
      // The exact rule would hide that this size equals others, so the rare 0 is left to a build for concrete shapes.
      x.builder().require_at_least(size, min(x.dim(axis), 1), "a computed size of 0 would copy the input's size");
    }
  }
  return reshape_with_rest(x, std::move(shape));
}

Values split_with_rest(Value x, int64_t axis, Shape sizes) {
  Dim rest = x.dim(axis);
  for (const Dim& size : sizes) rest = rest - max(size, 0);
  for (Dim& size : sizes) size = select(less(size, 0), rest, size);
  return split(x, axis, sizes);
}

Values unstack(Value x, int64_t axis, int64_t count) {
  x.builder().require_equal(x.dim(axis), count, "the axis does not have the stated number of items");
  Values parts = split_evenly(x, axis, count);
  for (Value& part : parts) part = squeeze(part, {axis});
  return parts;
}

}  // namespace ferrule
