#include "ops/reduce.h"

#include <algorithm>
#include <array>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/combine.h"
#include "ops/movement.h"

namespace ferrule {

using Kind = Reduce::Kind;

Type Reduce::infer(Builder&, const Values& in) const {
  expect(is_numeric(in[0].dtype()), "cannot reduce {}", in[0].type());
  Type type = in[0].type();
  for (const int axis : axes) type.shape[axis] = 1;
  return type;
}

void Reduce::eval(Eval& e) const {
  const Tensor& in = e.input(0);
  const Tensor& out = e.output();
  visit_wide(in.dtype(), [&]<class T>(T) {
    const std::vector<T> values = widen<T>(in);
    std::vector<T> totals(out.size(), identity<T>(kind, in.dtype()));
    const T* next = values.data();
    for_each_offset(in.shape(), broadcast_strides(out.shape(), out.rank()),
                    [&](int64_t at) { totals[at] = combine(kind, totals[at], *next++); });
    if (kind == Kind::mean && (in.size() > 0 || std::floating_point<T>)) {
      const int64_t count = in.size() / std::max<int64_t>(out.size(), 1);
      for (T& total : totals) total /= static_cast<T>(count);
    }
    narrow(totals, out);
  });
}

Value Reduce::simplify(Builder& b, const Values& in, const Type& out) const {
  if (std::ranges::all_of(axes, [&](int axis) { return in[0].dim(axis) == 1; })) return in[0];
  const std::optional<Shape> elements = known_elements(in[0]);
  if (!elements || elements->empty() || product(out.shape) != 1 || kind == Kind::mean) return {};
  if (out.dtype == DType::boolean && kind == Kind::sum) return {};
  Dim total = elements->front();
  for (const Dim& x : std::span(*elements).subspan(1)) {
    if (kind == Kind::sum) total = total + x;
    if (kind == Kind::product) total = total * x;
    if (kind == Kind::min) total = min(total, x);
    if (kind == Kind::max) total = max(total, x);
  }
  return b.sizes({total}, to_sizes(out.shape), out.dtype);
}

std::string Reduce::attributes() const {
  constexpr std::array kNames = {"sum", "mean", "product", "min", "max"};
  return fmt::format("{}, {}", kNames[static_cast<size_t>(kind)], axes);
}

Value reduce(Kind kind, Value x, const Sizes& axes, bool keep_dims) {
  Reduce op{kind, {}};
  for (const int64_t axis : axes) op.axes.push_back(normalize_axis(axis, x.rank()));
  std::ranges::sort(op.axes);
  op.axes.erase(std::unique(op.axes.begin(), op.axes.end()), op.axes.end());
  const Value reduced = x.builder().add(op, {x});
  return keep_dims ? reduced : squeeze(reduced, Sizes(op.axes.begin(), op.axes.end()));
}

Sizes axes_from(Value x, int64_t first) {
  const Axes axes = axis_range(first == x.rank() ? x.rank() : normalize_axis(first, x.rank()), x.rank());
  return {axes.begin(), axes.end()};
}

}  // namespace ferrule
