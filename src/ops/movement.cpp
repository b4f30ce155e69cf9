#include "ops/movement.h"

#include <algorithm>

#include "ops/elementwise.h"
#include "ops/whole.h"

namespace ferrule {
namespace {

Access<Dim> dense(const Shape& shape) { return {0, dense_strides(shape)}; }

/// A copy that fills its result from one input.
Value view(Builder& b, Value x, const Shape& shape, Access<Dim> from) {
  return b.add(Copy{shape, {{shape, std::move(from), dense(shape)}}}, {x});
}

Slice whole(Value x) { return {Shape(x.rank(), 0), x.shape(), Shape(x.rank(), 1)}; }

std::vector<bool> mark_axes(const Sizes& axes, int rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) {
    const int place = normalize_axis(axis, rank);
    expect(!marked[place], "the axes {} name one twice", axes);
    marked[place] = true;
  }
  return marked;
}

}  // namespace

Type Transpose::infer(Builder&, const Values& in) const {
  expect(std::ranges::is_permutation(permutation, axis_range(0, in[0].rank())),
         "{} is not a permutation of the axes of {}", permutation, in[0].type());
  return in[0].type().with(permute(in[0].shape(), permutation));
}

Value Transpose::lower(Builder& b, const Values& in) const {
  return view(b, in[0], permute(in[0].shape(), permutation), {0, permute(dense_strides(in[0].shape()), permutation)});
}

Value Transpose::simplify(Builder&, const Values& in, const Type&) const {
  if (std::ranges::is_sorted(permutation)) return in[0];
  const auto* inner = in[0].as<Transpose>();
  return inner != nullptr ? transpose(in[0].operand(0), permute(inner->permutation, permutation)) : Value();
}

Value Slice::lower(Builder& b, const Values& in) const {
  Access<Dim> from = dense(in[0].shape());
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    from.offset = from.offset + starts[axis] * from.strides[axis];
    from.strides[axis] = from.strides[axis] * steps[axis];
  }
  return view(b, in[0], sizes, std::move(from));
}

Value Slice::simplify(Builder& b, const Values& in, const Type&) const {
  if (*this == whole(in[0])) return in[0];
  const auto* inner = in[0].as<Slice>();
  if (inner == nullptr) return {};
  Slice both = *this;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    both.starts[axis] = inner->starts[axis] + starts[axis] * inner->steps[axis];
    both.steps[axis] = steps[axis] * inner->steps[axis];
  }
  return b.add(both, {in[0].operand(0)});
}

Type Concat::infer(Builder& b, const Values& in) const {
  Shape shape = in[0].shape();
  for (const Value part : std::span(in).subspan(1)) {
    const auto complaint = [&] {
      return fmt::format("cannot join {} and {} on axis {}", in[0].type(), part.type(), axis);
    };
    if (part.rank() != in[0].rank()) fail("{}", complaint());
    for (int i = 0; i < part.rank(); ++i) {
      if (i == axis) {
        shape[i] = shape[i] + part.dim(i);
      } else if (shape[i] != part.dim(i)) {
        b.require_equal(shape[i], part.dim(i), complaint());
        if (part.dim(i).is_constant()) shape[i] = part.dim(i);
      }
    }
  }
  return joined(in, std::move(shape));
}

Value Concat::lower(Builder& b, const Values& in) const {
  Copy copy{infer(b, in).shape, {}};
  Access<Dim> to = dense(copy.shape);
  for (const Value part : in) {
    copy.regions.push_back({part.shape(), dense(part.shape()), to});
    to.offset = to.offset + part.dim(axis) * to.strides[axis];
  }
  return b.add(copy, in);
}

Value Concat::simplify(Builder&, const Values& in, const Type&) { return in.size() == 1 ? in[0] : Value(); }

Type Broadcast::infer(Builder& b, const Values& in) const {
  const std::string complaint = fmt::format("cannot broadcast {} to {}", in[0].type(), shape);
  expect(in[0].shape().size() <= shape.size(), "{}", complaint);
  for (int i = 1; i <= in[0].rank(); ++i) b.require_equal_or_one(in[0].dim(-i), shape[shape.size() - i], complaint);
  return in[0].type().with(shape);
}

Value Broadcast::lower(Builder& b, const Values& in) const {
  Access<Dim> from = dense(in[0].shape());
  for (int axis = 0; axis < in[0].rank(); ++axis) {
    const Dim& size = in[0].dim(axis);
    if (size != shape[shape.size() - in[0].rank() + axis]) from.strides[axis] = from.strides[axis] * less(1, size);
  }
  from.strides.insert(from.strides.begin(), shape.size() - in[0].rank(), 0);
  return view(b, in[0], shape, std::move(from));
}

Value Broadcast::simplify(Builder&, const Values& in, const Type& out) { return in[0].type() == out ? in[0] : Value(); }

Type Pad::infer(Builder& b, const Values& in) const {
  Shape shape = in[0].shape();
  expect(before.size() == shape.size() && after.size() == shape.size(), "the padding {}, {} does not suit {}", before,
         after, in[0].type());
  expect(in[1].rank() == 0, "the padding value must be a scalar, got {}", in[1].type());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    for (const Dim& amount : {before[axis], after[axis]}) b.require_at_least(amount, 0, "the padding is negative");
    shape[axis] = before[axis] + shape[axis] + after[axis];
  }
  return joined(in, std::move(shape));
}

Value Pad::lower(Builder& b, const Values& in) const {
  Copy copy{infer(b, in).shape, {}};
  Values inputs;
  // Each axis in turn gives up a slab at both ends of the box, until the input's place is left.
  Shape box = copy.shape;
  Access<Dim> to = dense(box);
  for (size_t axis = 0; axis < box.size(); ++axis) {
    const Dim& size = in[0].shape()[axis];
    for (const auto& [start, amount] : {std::pair(Dim(0), before[axis]), std::pair(before[axis] + size, after[axis])}) {
      if (amount == 0) continue;
      box[axis] = amount;
      copy.regions.push_back({box, {0, Shape(box.size(), 0)}, {to.offset + start * to.strides[axis], to.strides}});
      inputs.push_back(in[1]);
    }
    box[axis] = size;
    to.offset = to.offset + before[axis] * to.strides[axis];
  }
  copy.regions.push_back({box, dense(box), to});
  inputs.push_back(in[0]);
  return b.add(copy, inputs);
}

Value Pad::simplify(Builder&, const Values& in, const Type&) const {
  return before == Shape(before.size(), 0) && after == before ? in[0] : Value();
}

Value reshape(Value x, Shape shape) { return x.builder().add(Reshape{std::move(shape)}, {x}); }

Value reshape_with_rest(Value x, Shape shape) {
  // Sizes that make up the input leave no rest, even if their signs cannot be proved.
  const Dim count = product(x.shape());
  if (!count.is_constant() && product(shape) == count) return reshape(x, std::move(shape));
  Shape is_rest;
  Dim known = 1;
  Dim rests = 0;
  for (const Dim& size : shape) {
    is_rest.push_back(less(size, 0));
    x.builder().require_at_least(size, -1, "a size is negative");
    known = known * max(size, is_rest.back());
    rests = rests + is_rest.back();
  }
  if (rests == 0) return reshape(x, std::move(shape));
  x.builder().require_at_least(1, rests, fmt::format("only one size of {} may be -1", shape));
  const Dim rest = floor_div(count, rests == 1 && known != 0 ? known : max(known, 1));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    // As a maximum, an open size stays one factor when the sizes are multiplied out.
    shape[axis] = is_rest[axis] == 0 ? shape[axis] : is_rest[axis] == 1 ? rest : max(shape[axis], is_rest[axis] * rest);
  }
  return reshape(x, std::move(shape));
}

Value flatten(Value x, int begin, int end) {
  Shape shape(x.shape().begin(), x.shape().begin() + begin);
  shape.push_back(product(std::span(x.shape()).subspan(begin, end - begin)));
  shape.insert(shape.end(), x.shape().begin() + end, x.shape().end());
  return reshape(x, std::move(shape));
}

Value squeeze(Value x, const Sizes& axes) {
  const std::vector<bool> dropped = mark_axes(axes, x.rank());
  Shape shape;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!dropped[axis]) {
      shape.push_back(x.dim(axis));
    } else if (x.dim(axis) != 1) {
      x.builder().require_equal(x.dim(axis), 1, fmt::format("cannot squeeze axis {} of {}", axis, x.type()));
    }
  }
  return reshape(x, std::move(shape));
}

Value SqueezeOnes::lower(Builder&, const Values& in) const { return squeeze(in[0], axes); }

Value unsqueeze(Value x, const Sizes& axes) {
  Shape shape;
  auto next = x.shape().begin();
  for (const bool added : mark_axes(axes, x.rank() + static_cast<int>(axes.size())))
    shape.push_back(added ? 1 : *next++);
  return reshape(x, std::move(shape));
}

Value with_rank(Value x, int rank) {
  expect(x.rank() <= rank, "expected a rank of at most {}, got {}", rank, x.type());
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - x.rank(), 1);
  return reshape(x, std::move(shape));
}

Value transpose(Value x, Axes permutation) { return x.builder().add(Transpose{std::move(permutation)}, {x}); }

Value move_axis(Value x, int64_t from, int64_t to) {
  Axes permutation = axis_range(0, x.rank());
  permutation.erase(permutation.begin() + normalize_axis(from, x.rank()));
  permutation.insert(permutation.begin() + normalize_axis(to, x.rank()), normalize_axis(from, x.rank()));
  return transpose(x, std::move(permutation));
}

Value transpose_matrices(Value x) { return move_axis(x, -1, -2); }

Value narrow(Value x, int64_t axis, const Dim& start, const Dim& count) {
  const int place = normalize_axis(axis, x.rank());
  for (const Dim& margin : {start, count, x.dim(place) - start - count}) {
    x.builder().require_at_least(margin, 0, "a range lies outside its axis");
  }
  Slice op = whole(x);
  op.starts[place] = start;
  op.sizes[place] = count;
  return x.builder().add(op, {x});
}

Value slice(Value x, int64_t axis, const Dim& start, const Dim& stop, const Dim& step) {
  const int place = normalize_axis(axis, x.rank());
  const Dim& size = x.dim(place);
  const Dim stride = clamp(step, -Dim::kLimit, Dim::kLimit);
  const Dim backward = less(stride, 0);
  x.builder().require_at_least(max(stride, -stride), 1, "a slice's step is zero");
  const auto resolve = [&](const Dim& end) {
    if (end.lowest() >= Dim::kLimit) return size - backward;
    if (end.highest() <= -Dim::kLimit) return -backward;
    return clamp(end + less(end, 0) * size, -backward, size - backward);
  };
  Slice op = whole(x);
  op.starts[place] = resolve(start);
  op.sizes[place] = max(ceil_div(resolve(stop) - op.starts[place], stride), 0);
  op.steps[place] = op.sizes[place].highest() <= 1 || stride.highest() >= Dim::kLimit || stride.lowest() <= -Dim::kLimit
                        ? select(less(1, op.sizes[place]), stride, 1)  // A huge step would overflow the strides.
                        : stride;
  return x.builder().add(op, {x});
}

Value reverse(Value x, int64_t axis) {
  const int place = normalize_axis(axis, x.rank());
  Slice op = whole(x);
  op.starts[place] = x.dim(place) - 1;
  op.steps[place] = -1;
  return x.builder().add(op, {x});
}

Values split(Value x, int64_t axis, const Shape& sizes) {
  Dim start = 0;
  for (const Dim& size : sizes) start = start + size;
  x.builder().require_equal(start, x.dim(axis),
                            fmt::format("cannot split axis {} of {} into {}", axis, x.type(), sizes));
  start = 0;
  Values parts;
  for (const Dim& size : sizes) parts.push_back(narrow(x, axis, std::exchange(start, start + size), size));
  return parts;
}

Values split_evenly(Value x, int64_t axis, int64_t parts) {
  expect(parts > 0 && parts <= 1 << 20, "cannot split into {} parts", parts);
  return split(x, axis, Shape(parts, floor_div(x.dim(axis), parts)));
}

Value concat(const Values& parts, int64_t axis) {
  expect(!parts.empty(), "there is nothing to join");
  return parts[0].builder().add(Concat{normalize_axis(axis, parts[0].rank())}, parts);
}

Value stack(const Values& parts, int64_t axis) {
  Values slabs;
  for (const Value part : parts) slabs.push_back(unsqueeze(part, {axis}));
  return concat(slabs, axis);
}

Value broadcast_to(Value x, Shape shape) { return x.builder().add(Broadcast{std::move(shape)}, {x}); }

Value full(Builder& b, DType dtype, Shape shape, double value) {
  return broadcast_to(b.scalar(dtype, value), std::move(shape));
}

Value tile(Value x, const Shape& repeats) {
  expect(std::ssize(repeats) == x.rank(), "the repeats {} do not suit {}", repeats, x.type());
  Shape spaced;
  Shape repeated;
  Shape merged;
  for (int axis = 0; axis < x.rank(); ++axis) {
    merged.push_back(repeats[axis] * x.dim(axis));
    const bool needs_own_axis = repeats[axis] != 1 && x.dim(axis) != 1;
    if (needs_own_axis) {
      spaced.emplace_back(1);
      repeated.push_back(repeats[axis]);
    }
    spaced.push_back(x.dim(axis));
    repeated.push_back(needs_own_axis ? x.dim(axis) : merged.back());
  }
  return reshape(broadcast_to(reshape(x, spaced), repeated), merged);
}

Value pad(Value x, const Shape& before, const Shape& after, Value value) {
  expect(std::ssize(before) == x.rank() && std::ssize(after) == x.rank(), "the padding {}, {} does not suit {}", before,
         after, x.type());
  Pad grow{before, after};
  for (Shape* amounts : {&grow.before, &grow.after}) {
    for (Dim& amount : *amounts) amount = max(amount, 0);
  }
  const Shape shape = x.shape();
  x = x.builder().add(grow, {x, value ? reshape(value, {}) : zero_like(x)});
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis].lowest() >= 0 && after[axis].lowest() >= 0) continue;
    x = narrow(x, axis, grow.before[axis] - before[axis], before[axis] + shape[axis] + after[axis]);
  }
  return x;
}

}  // namespace ferrule
