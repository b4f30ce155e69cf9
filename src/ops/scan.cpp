#include "ops/scan.h"

#include <algorithm>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/combine.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace ferrule {
namespace {

double log_add_exp(double a, double b) {
  return a == b ? a + std::log(2.0) : std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

}  // namespace

Type Cumulate::infer(Builder&, const Values& in) const {
  expect(is_numeric(in[0].dtype()) && kind != Reduce::Kind::mean, "cannot accumulate {}", in[0].type());
  if (logarithm) expect_float(in[0]);
  return in[0].type();
}

void Cumulate::eval(Eval& e) const {
  const Tensor& out = e.output();
  const int64_t inner = product(std::span(out.shape()).subspan(axis + 1));
  const int64_t block = out.shape()[axis] * inner;
  visit_wide(out.dtype(), [&]<class T>(T) {
    std::vector<T> x = widen<T>(e.input(0));
    for (int64_t start = 0; start < out.size(); start += block) {
      for (int64_t i = start + inner; i < start + block; ++i) {
        x[i] = logarithm ? static_cast<T>(log_add_exp(x[i - inner], x[i])) : combine(kind, x[i - inner], x[i]);
      }
    }
    narrow(x, out);
  });
}

Value Scan::lower(Builder& b, const Values& in) const {
  Value x = options.reverse ? reverse(in[0], op.axis) : in[0];
  if (options.exclusive) {
    const Shape after(x.rank(), 0);
    Shape before = after;
    before[op.axis] = min(x.dim(op.axis), 1);
    const Value nothing = reduce(op.logarithm ? Reduce::Kind::max : op.kind, b.constant(Tensor(x.dtype(), {0})), {0});
    x = pad(narrow(x, op.axis, 0, x.dim(op.axis) - before[op.axis]), before, after, nothing);
  }
  const Value totals = b.add(op, {x});
  return options.reverse ? reverse(totals, op.axis) : totals;
}

Value cumulate(Reduce::Kind kind, Value x, int64_t axis, const ScanOptions& options) {
  const Cumulate op = {kind, normalize_axis(axis, x.rank()), options.logarithm};
  const Scan scan = {op, {options.exclusive, options.reverse && x.dim(axis) != 1}};
  return x.builder().add(scan.options.exclusive || scan.options.reverse ? Op(scan) : op, {x});
}

}  // namespace ferrule
