#include "formats/onnx/table.h"
#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "ops/softmax.h"

namespace ferrule::onnx {
namespace {

using Kind = Reduce::Kind;

/// Reads which axes go, and applies a formula that keeps them with size 1.
Value reduction(NodeReader& n, Value (*formula)(Value, const Sizes&)) {
  const Value x = n.input(0);
  Sizes axes = n.attribute_or_input("axes", 1).value_or(Sizes());
  if (!n.flag("noop_with_empty_axes") && axes.empty()) axes = axes_from(x, 0);
  const Value reduced = cast(formula(x, axes), x.dtype());
  return n.flag("keepdims", true) ? reduced : reduce(Kind::sum, reduced, axes, false);
}

template <Kind kind>
Value plain(Value x, const Sizes& axes) {
  return reduce(kind, x, axes);
}

Value sum_of_magnitudes(Value x, const Sizes& axes) { return sum(abs(x), axes); }
Value sum_of_squares(Value x, const Sizes& axes) { return sum(promoted(x) * promoted(x), axes); }
Value length(Value x, const Sizes& axes) { return sqrt(sum_of_squares(as_float(x, DType::f64), axes)); }
Value log_sum(Value x, const Sizes& axes) { return log(sum(as_float(x, DType::f64), axes)); }

template <Value (*formula)(Value, const Sizes&)>
Value row(NodeReader& n) {
  return reduction(n, formula);
}

template <Kind kind>
Value global_pool(NodeReader& n) {
  return reduce(kind, n.input(0), axes_from(n.input(0), 2));
}

constexpr Row kRows[] = {
    {"GlobalAveragePool", 1, global_pool<Kind::mean>},
    {"GlobalMaxPool", 1, global_pool<Kind::max>},
    {"ReduceL1", 1, row<sum_of_magnitudes>},
    {"ReduceL2", 1, row<length>},
    {"ReduceLogSum", 1, row<log_sum>},
    {"ReduceLogSumExp", 1, row<log_sum_exp>},
    {"ReduceMax", 1, row<plain<Kind::max>>},
    {"ReduceMean", 1, row<plain<Kind::mean>>},
    {"ReduceMin", 1, row<plain<Kind::min>>},
    {"ReduceProd", 1, row<plain<Kind::product>>},
    {"ReduceSum", 1, row<plain<Kind::sum>>},
    {"ReduceSumSquare", 1, row<sum_of_squares>},
};

}  // namespace

Rows reduce_rows() { return kRows; }

}  // namespace ferrule::onnx
