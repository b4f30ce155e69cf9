#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/reduce.h"
#include "rewrite/rules.h"

namespace ferrule {
namespace {

Value bias_of(Value convolution) { return convolution.node->inputs.size() > 2 ? convolution.operand(2) : Value(); }

/// A per-channel constant for the result of a convolution, transposed or not, as a vector.
Value channel_vector(Value constant, Value convolution) {
  if (!are_plain_weights(convolution.operand(1))) return {};
  const Window& window =
      convolution.as<Conv>() ? convolution.as<Conv>()->window : convolution.as<ConvTranspose>()->window;
  return as_vector_along(constant, convolution, window.channel_axis());
}

Value scaled_weights(Value convolution, Value scale) {
  const Value weights = convolution.operand(1);
  const auto* transposed = convolution.as<ConvTranspose>();
  if (transposed == nullptr) return weights * along(scale, weights, 0);
  const Shape grouped = {transposed->groups, floor_div(weights.dim(0), transposed->groups), weights.dim(1),
                         product(transposed->window.kernel)};
  return reshape(reshape(weights, grouped) * reshape(scale, {grouped[0], 1, grouped[2], 1}), weights.shape());
}

Value with_parameters(Value convolution, Value weights, Value bias) {
  const Value x = convolution.operand(0);
  return x.builder().add(convolution.node->op, bias ? Values{x, weights, bias} : Values{x, weights});
}

Value absorb_padding(Value convolution, Value padded) {
  Conv op = *convolution.as<Conv>();
  const Pad& pad = *padded.as<Pad>();
  for (const int axis : {0, op.window.channel_axis()}) {
    if (pad.before[axis] != 0 || pad.after[axis] != 0) return {};
  }
  for (int i = 0; i < op.window.rank(); ++i) {
    op.window.before[i] = op.window.before[i] + pad.before[op.window.spatial_axis(i)];
    op.window.after[i] = op.window.after[i] + pad.after[op.window.spatial_axis(i)];
  }
  return conv(padded.operand(0), convolution.operand(1), bias_of(convolution), op.window, op.groups);
}

Value global_pool_as_reduction(Value pooled) {
  const Pool& op = *pooled.as<Pool>();
  const Value x = pooled.operand(0);
  Sizes axes;
  for (int i = 0; i < op.window.rank(); ++i) {
    axes.push_back(op.window.spatial_axis(i));
    if (x.dim(axes[i]) != op.window.kernel[i] || op.window.before[i] != 0 || op.window.dilations[i] != 1) return {};
  }
  if (!is_float(x.dtype())) return {};
  using enum Reduce::Kind;
  return reduce(op.kind == Pool::Kind::max ? max : op.kind == Pool::Kind::sum ? sum : mean, x, axes);
}

}  // namespace

Rules convolution_rules() {
  using namespace patterns;
  const Pattern weights = any_constant();
  const Pattern convolution = made_by<Conv>({Pattern(), weights}) | made_by<ConvTranspose>({Pattern(), weights});
  const Pattern c = any_constant();
  const Pattern padded = made_by<Pad>({Pattern(), 0});
  const Pattern of_padded = made_by<Conv>({padded});
  const Pattern pooled = made_by<Pool>({});

  return {
      {"pad-into-conv", of_padded, [=](const Match& m) { return absorb_padding(m[of_padded], m[padded]); }},
      {"scale-into-conv", convolution * c,
       [=](const Match& m) {
         const Value scale = channel_vector(m[c], m[convolution]);
         if (!scale) return scale;
         const Value bias = bias_of(m[convolution]);
         return with_parameters(m[convolution], scaled_weights(m[convolution], scale), bias ? bias * scale : bias);
       }},
      {"offset-into-conv", convolution + c,
       [=](const Match& m) {
         const Value offset = channel_vector(m[c], m[convolution]);
         if (!offset) return offset;
         const Value bias = bias_of(m[convolution]);
         return with_parameters(m[convolution], m[weights], bias ? bias + offset : offset);
       }},
      {"global-pool-to-reduce", pooled, [=](const Match& m) { return global_pool_as_reduction(m[pooled]); }},
  };
}

}  // namespace ferrule
