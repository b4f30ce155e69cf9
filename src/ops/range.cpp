#include "ops/range.h"

#include <cmath>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace ferrule {
namespace {

/// A scalar as a size, if it is an integer, or a float that is known to be whole.
std::optional<Dim> whole_number(Value x) {
  if (x.as<Cast>() && x.operand(0).as<SizeValues>() && is_float(x.dtype())) x = x.operand(0);
  if (is_integer(x.dtype())) return x.builder().read_sizes(x)[0];
  const std::optional<double> number = scalar_of(x);
  if (!number || *number != std::floor(*number) || std::abs(*number) > Dim::kLimit) return std::nullopt;
  return std::llround(*number);
}

Dim count_steps(Value start, Value limit, Value step) {
  Builder& b = start.builder();
  const std::optional<Dim> stride = whole_number(step);
  if (stride) b.require_at_least(max(*stride, -*stride), 1, "a range's step is zero");
  if (is_integer(start.dtype()) && !(known_elements(start) && known_elements(limit))) {
    // The ends may be too large for sizes where their distance is not.
    return ceil_div(*whole_number(cast(limit, DType::i64) - cast(start, DType::i64)), *stride);
  }
  const std::optional<Dim> first = whole_number(start);
  const std::optional<Dim> last = whole_number(limit);
  if (first && last && stride) return ceil_div(*last - *first, *stride);
  const DType wide = start.dtype() == DType::f64 ? DType::f64 : DType::f32;
  const Value steps = (cast(limit, wide) - cast(start, wide)) / cast(step, wide);
  return b.read_sizes(cast(unary(Unary::Kind::ceil, steps), DType::i64))[0];
}

/// How far right of the main diagonal each element of a matrix lies.
Value diagonals(Builder& b, const Dim& rows, const Dim& columns) {
  return iota(b, columns) - unsqueeze(iota(b, rows), {1});
}

}  // namespace

Type Iota::infer(Builder&, const Values& in) const {
  expect_same_dtype(in[0], in[1]);
  expect(is_numeric(in[0].dtype()) && in[0].rank() == 0 && in[1].rank() == 0, "cannot count from {} by {}",
         in[0].type(), in[1].type());
  return {in[0].dtype(), {count}};
}

void Iota::eval(Eval& e) {
  visit_wrapping(e.output().dtype(), [&]<class T>(T) {
    const T start = widen<T>(e.input(0))[0];
    const T step = widen<T>(e.input(1))[0];
    std::vector<T> values(e.output().size());
    for (size_t i = 0; i < values.size(); ++i) values[i] = start + static_cast<T>(i) * step;
    narrow(values, e.output());
  });
}

Value Iota::simplify(Builder& b, const Values& in, const Type& out) const {
  std::vector<Shape> known = known_operands(in, out);
  if (known.empty()) return {};
  for (int64_t i = 0; i < count.value(); ++i) known[0][i] = known[0][i] + i * known[1][i];
  return b.sizes(known[0], {count.value()}, out.dtype);
}

Value iota(Builder& b, const Dim& count, DType dtype) {
  return b.add(Iota{count}, {b.scalar(dtype, 0), b.scalar(dtype, 1)});
}

Value range(Value start, Value limit, Value step) {
  expect_same_dtype(start, limit);
  for (Value* scalar : {&start, &limit, &step}) *scalar = reshape(*scalar, {});
  expect_same_dtype(start, step);
  return start.builder().add(Iota{max(count_steps(start, limit, step), 0)}, {start, step});
}

Value positions(Value x, int64_t axis) {
  Shape shape(x.rank() - normalize_axis(axis, x.rank()), 1);
  shape[0] = x.dim(axis);
  return reshape(iota(x.builder(), shape[0]), shape);
}

Value one_hot(Value indices, const Dim& depth, int64_t axis, Value on, Value off) {
  indices.builder().require_at_least(depth, 0, "the depth is negative");
  const Value spaced = unsqueeze(cast(indices, DType::i64), {axis});
  Shape shape(spaced.rank(), 1);
  shape[normalize_axis(axis, spaced.rank())] = depth;
  return where(is_equal(spaced, reshape(iota(indices.builder(), depth), shape)), reshape(on, {}), reshape(off, {}));
}

Value eye(Builder& b, DType dtype, const Dim& rows, const Dim& columns, const Dim& diagonal) {
  return cast(is_equal(diagonals(b, rows, columns), b.size(diagonal)), dtype);
}

Value triangle(Value x, bool upper, const Dim& diagonal) {
  Builder& b = x.builder();
  const Value own = diagonals(b, x.dim(-2), x.dim(-1));
  return where(upper ? is_less_equal(b.size(diagonal), own) : is_less_equal(own, b.size(diagonal)), x, zero_like(x));
}

Value set_diagonal(Value x, Value diagonal) {
  Builder& b = x.builder();
  b.require_equal(diagonal.dim(-1), min(x.dim(-2), x.dim(-1)), "the diagonal does not suit the matrices");
  Shape after(diagonal.rank(), 0);
  after.back() = x.dim(-1) - diagonal.dim(-1);
  const Value row = pad(diagonal, Shape(diagonal.rank(), 0), after);
  return where(eye(b, DType::boolean, x.dim(-2), x.dim(-1)), unsqueeze(row, {-2}), x);
}

Value bucketize(Value x, const std::vector<double>& boundaries) {
  const Value edges = x.builder().constant(make_tensor(DType::f64, {std::ssize(boundaries)}, boundaries));
  const Value passed = ~is_less(unsqueeze(cast(x, DType::f64), {-1}), edges);
  return reduce(Reduce::Kind::sum, cast(passed, DType::i32), {-1}, false);
}

}  // namespace ferrule
