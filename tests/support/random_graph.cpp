#include "support/random_graph.h"

#include <array>

#include "ops/activation.h"
#include "ops/conv.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "ops/softmax.h"
#include "support/cases.h"

namespace ferrule::testing {

RandomGraph::RandomGraph(uint32_t seed, bool is_large) : random_(seed), side_(is_large ? 70 : 9) {
  Builder b;
  Shape shape = {draw(1, 2), draw(1, 24), draw(side_ / 2, side_), draw(side_ / 2, side_)};
  if (seed % 2 == 1) std::tie(shape[0], shape[2]) = std::tuple(Dim::symbol("batch"), Dim::symbol("height"));
  values_ = {b.input("x", {DType::f32, shape})};
  Bindings largest;
  largest.bind(shape, {2, 0, side_, 0});
  for (int64_t nodes = is_large ? draw(3, 7) : draw(2, 16); nodes > 0;) {
    // Mostly a chain, with some branches.
    const Value x = draw(0, 3) > 0 ? values_.back() : values_[draw(0, std::ssize(values_) - 1)];
    const Value y = is_large && draw(0, 1) == 0 ? draw_window(x) : draw_node(x);
    if (!y || y.rank() == 0 || product(largest(y.shape())) > 100 * side_ * side_) continue;
    values_.push_back(y);
    --nodes;
  }
  Values outputs = {values_.back()};
  if (draw(0, 2) == 0) outputs.push_back(values_[draw(0, std::ssize(values_) - 1)]);
  graph_ = b.finish(outputs);
}

Tensor RandomGraph::draw_input() {
  const Shape& shape = graph_.inputs[0].shape();
  if (is_constant(shape)) return uniform(to_sizes(shape));
  return uniform({draw(1, 2), shape[1].value(), draw(1, side_), shape[3].value()});
}

/// An earlier value of the same shape, or a constant that broadcasts to it.
Value RandomGraph::draw_partner(Value x) {
  for (const Value other : values_) {
    if (other.shape() == x.shape() && draw(0, 1) == 0) return other;
  }
  Sizes shape;
  for (int axis = static_cast<int>(draw(0, x.rank())); axis < x.rank(); ++axis) {
    shape.push_back(x.dim(axis).is_constant() && draw(0, 1) == 0 ? x.dim(axis).value() : 1);
  }
  return x.builder().constant(uniform(shape, 0.5, 1.5));
}

Value RandomGraph::draw_window(Value x) {
  if (x.rank() < 3 || x.rank() > 5) return {};
  Window window = Window::of(Sizes(x.rank() - 2, draw(0, 1) * 2 + 1), draw(0, 4) == 0);
  const bool is_odd = draw(0, 2) == 0;
  for (int i = 0; i < window.rank(); ++i) {
    if (is_odd)
      std::tie(window.kernel[i], window.strides[i], window.dilations[i]) =
          std::tuple(draw(1, 5), draw(1, 3), draw(1, 2));
    window.before[i] = is_odd ? draw(0, window.extent(i) - 1) : window.extent(i) / 2;
    window.after[i] = window.extent(i) - 1 - window.before[i];
  }
  const Dim& channels = x.dim(window.channel_axis());
  if (draw(0, 4) == 0 || !channels.is_constant()) {
    window.dilations.assign(window.rank(), 1);
    window.pad_same(x);
    return pool(x, {static_cast<Pool::Kind>(draw(0, 2)), window});
  }
  const int64_t groups = draw(0, 2) == 0 ? channels.value() : channels.value() % 2 == 0 ? draw(1, 2) : 1;
  Sizes shape = {groups > 2 ? groups * draw(1, 2) : groups * draw(1, 35), channels.value() / groups};
  shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
  return conv(x, weights_for(x, shape), draw(0, 1) == 0 ? weights_for(x, {shape[0]}) : Value(), window, groups);
}

Value RandomGraph::draw_movement(Value x) {
  const int axis = draw_axis(x);
  const Dim& size = x.dim(axis);
  Shape shape = x.shape();
  switch (draw(0, 8)) {
    case 0: return move_axis(x, axis, draw_axis(x));
    case 1: return flatten(x, axis, static_cast<int>(draw(axis + 1, x.rank())));
    case 2: {
      const int64_t factor = draw(1, 3);
      if (floor_div(size, factor) * factor != size || x.rank() > 5) return {};
      shape[axis] = floor_div(size, factor);
      shape.insert(shape.begin() + axis + draw(0, 1), factor);
      return reshape(x, shape);
    }
    case 3:
      return draw(0, 1) == 0 ? slice(x, axis, floor_div(size, 2), size, draw(1, 2))
                             : slice(x, axis, -1, INT64_MIN, -draw(1, 3));
    case 4: return concat({x, broadcast_to(draw_partner(x), shape), relu(x)}, axis);
    case 5: return concat({broadcast_to(draw_partner(x), shape), x}, axis);
    case 6: {
      Shape before(x.rank());
      Shape after(x.rank());
      before[axis] = draw(0, 2);
      after[draw_axis(x)] = draw(0, 2);
      return pad(x, before, after, scalar_like(x, static_cast<double>(draw(0, 1))));
    }
    case 7: return gather(x, draw(0, 1) == 0 ? x.builder().size(-1) : x.builder().sizes({0, -1, 0}), axis);
    default:
      shape.assign(x.rank(), 1);
      shape[axis] = 2;
      return tile(x, shape);
  }
}

Value RandomGraph::draw_node(Value x) {
  using enum Binary::Kind;
  const bool has_row = x.dim(-1).is_constant() && x.rank() > 1;
  switch (draw(0, 13)) {
    case 0:
    case 1:
    case 2: return draw_window(x);
    case 3: return binary(std::array{add, sub, mul, max}[draw(0, 3)], x, draw_partner(x));
    case 4: return draw_partner(x) + x;
    case 5:
      return std::array{x * sigmoid(x), tanh(x), clamp(x, -0.5, 6), activate(x, {Activation::Kind::gelu})}[draw(0, 3)];
    case 6:
      return reduce(draw(0, 1) == 0 ? Reduce::Kind::mean : Reduce::Kind::max, x, {draw_axis(x), draw_axis(x)},
                    draw(0, 1) == 0);
    case 7: return draw(0, 1) == 0 ? softmax(x, draw_axis(x)) : layer_norm(x, -1, {}, scalar_like(x, 1), {0.1});
    case 8: return has_row ? matmul(x, transpose_matrices(weights_for(x, {draw(1, 70), x.dim(-1).value()}))) : Value();
    case 9: return has_row ? matmul(softmax(matmul(x, transpose_matrices(x)) * 0.1, -1), x) : Value();
    default: return draw_movement(x);
  }
}

}  // namespace ferrule::testing
