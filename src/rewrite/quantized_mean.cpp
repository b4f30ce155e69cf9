#include "ops/movement.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/reduce.h"
#include "ops/resize.h"
#include "rewrite/rules.h"

namespace ferrule {
namespace {

/// Up to here a sum of bytes is exact in float32.
constexpr double kMostTerms = 65536;

Value mean_of_integers(Value result) {
  const Value real = result.operand(0);
  Values in = real.node->inputs;
  const std::optional<double> scale = scalar_of(in[1]);
  if (!scale || real.dtype() != DType::f32 || !is_integer(in[0].dtype()) || bits_of(in[0].dtype()) > 16) return {};
  Builder& b = real.builder();
  in[1] = full(b, in[1].dtype(), in[1].shape(), 1);
  const Value whole = b.add(real.node->op, in);
  if (result.as<Resize>()) return b.add(result.node->op, {whole}) * *scale;
  if (const auto* op = result.as<Reduce>()) {
    const Dim count = product(permute(real.shape(), op->axes));
    if (!count.is_constant() || count == 0 || count.highest() > kMostTerms) return {};
    return b.add(Reduce{Reduce::Kind::sum, op->axes}, {whole}) * (*scale / count.highest());
  }
  const Pool& op = *result.as<Pool>();
  const Pool add_up = {Pool::Kind::sum, op.window, op.overhang};
  Shape plane = real.shape();
  plane[0] = plane[op.window.channel_axis()] = 1;
  if (!is_constant(plane)) return {};
  const Value ones = full(b, DType::f64, plane, 1);
  return pool(whole, add_up) * cast(pool(ones, op) * *scale / maximum(pool(ones, add_up), 1), DType::f32);
}

}  // namespace

Rules quantized_mean_rules() {
  const auto is_mean = [](Value value) {
    const auto* pool = value.as<Pool>();
    if (pool != nullptr) return pool->kind == Pool::Kind::mean || pool->kind == Pool::Kind::padded_mean;
    const auto* resize = value.as<Resize>();
    if (resize != nullptr) return resize->filter.kind == Filter::Kind::linear;
    return value.as<Reduce>() && value.as<Reduce>()->kind == Reduce::Kind::mean;
  };
  const Pattern mean(is_mean, {patterns::made_by<Dequantize>({})});
  return {{"average-integers", mean, [=](const Match& m) { return mean_of_integers(m[mean]); }}};
}

}  // namespace ferrule
