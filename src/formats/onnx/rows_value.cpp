#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "formats/onnx/table.h"
#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/strings.h"

// Constants, shapes and casts.
namespace ferrule::onnx {
namespace {

Tensor constant_tensor(NodeReader& n) {
  if (n.has("value_float")) return make_tensor(DType::f32, {}, n.numbers("value_float"));
  if (n.has("value_int")) return make_tensor(DType::i64, {}, n.integers("value_int"));
  if (n.has("value_string")) return n.list("value_string").reshaped({});
  for (const char* name : {"value_floats", "value_ints", "value_strings"}) {
    if (n.has(name)) return n.list(name);
  }
  return n.tensor(n.has("sparse_value") ? "sparse_value" : "value");
}

Value constant_of_shape(NodeReader& n) {
  const Shape shape = n.sizes(0);
  for (const Dim& size : shape) n.b.require_at_least(size, 0, "a size is negative");
  return broadcast_to(n.has("value") ? n.b.constant(n.tensor("value").reshaped({})) : n.b.scalar(DType::f32, 0), shape);
}

Value shape_row(NodeReader& n) {
  const Shape& shape = n.input(0).shape();
  const int64_t rank = std::ssize(shape);
  const auto place = [&](int64_t end) { return std::clamp<int64_t>(end < 0 ? end + rank : end, 0, rank); };
  const int64_t start = place(n.integer("start", 0));
  const int64_t end = std::max(start, place(n.integer("end", rank)));
  return n.b.sizes(Shape(shape.begin() + start, shape.begin() + end));
}

/// Rounds up (0), down (1) or to nearest (2).
Value to_power_of_two(Value x, int rounding, bool saturates) {
  const Value within = clamp(abs(x), 0x1p-127, 0x1p127);
  Value y = cast(cast(within, DType::f8e8m0), DType::f64);
  if (rounding == 0) y = where(is_less(y, within), y * 2, y);
  if (rounding == 1) y = where(is_less(within, y), y / 2, y);
  return cast(saturates ? y : where(is_equal(within, abs(x)), y, NAN), DType::f8e8m0);
}

Value cast_to(NodeReader& n, DType to) {
  Value x = n.input(0);
  const bool saturates = n.flag("saturate", true) && is_float(to) && bits_of(to) == 8;
  const int rounding = n.choice("round_mode", {"up", "down", "nearest"});
  if (x.dtype() == to) return x;
  if (to == DType::f8e8m0) return to_power_of_two(convert(x, DType::f64), rounding, saturates);
  if (saturates) x = clamp(convert(x, DType::f64), lowest_of(to), highest_of(to));
  if (is_float(x.dtype()) && is_integer(to) && bits_of(to) < 8) {
    // The standard leaves a number out of range undefined; its reference gives 0.
    x = where(is_less(lowest_of(to) - 1, promoted(x)) & is_less(promoted(x), highest_of(to) + 1), x, 0);
  }
  return convert(x, to);
}

constexpr Row kRows[] = {
    {"Cast", 6, [](NodeReader& n) { return cast_to(n, n.dtype("to")); }},
    {"CastLike", 15, [](NodeReader& n) { return cast_to(n, n.input(1).dtype()); }},
    {"Constant", 1, [](NodeReader& n) { return n.b.constant(constant_tensor(n)); }},
    {"ConstantOfShape", 9, constant_of_shape},
    {"Identity", 1, [](NodeReader& n) { return n.input(0); }},
    {"Shape", 1, shape_row},
    {"Size", 1, [](NodeReader& n) { return n.b.size(product(n.input(0).shape())); }},
};

}  // namespace

Rows value_rows() { return kRows; }

}  // namespace ferrule::onnx
