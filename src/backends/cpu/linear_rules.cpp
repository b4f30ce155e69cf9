#include <algorithm>

#include "backends/cpu/expanding_linear.h"
#include "backends/cpu/fusion.h"
#include "backends/cpu/simd/processor.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/normalize.h"
#include "ops/rearrange.h"
#include "rewrite/rules.h"

namespace ferrule::cpu {
namespace {

/// A formula may stand for more weights than any memory holds, whose estimates below would overflow.
bool is_packable(Value weights) {
  if (!weights.node->is_constant || weights.dtype() != DType::f32) return false;
  const Dim count = product(weights.shape());
  return count != 0 && count.highest() < 0x1p40;
}

/// Compares estimates in cycles for one picture, which is taken to be of a middling size if that is open.
bool winograd_wins(Value weights, Value result) {
  const auto size = [&](int axis) {
    return result.dim(axis).is_constant() ? std::min<int64_t>(result.dim(axis).value(), 256) : 28;
  };
  const int64_t lanes = simd::geometry().lanes;
  const int64_t tiles = std::max(ceil_div(size(1), 4) * ceil_div(size(2), 4), simd::geometry().panel / lanes);
  const int64_t in_vectors = ceil_div(weights.dim(1).value(), lanes);
  const int64_t out_vectors = ceil_div(weights.dim(0).value(), lanes);
  const int64_t pairs = weights.dim(1).value() * out_vectors;
  const int64_t winograd =
      tiles * (21 * pairs + 130 * (in_vectors + out_vectors)) + ceil_div(tiles, 64) * (50 * pairs + 3000);
  return 2 * winograd < size(1) * size(2) * 9 * pairs;
}

Linear::Method method_for(const Conv& op, Value weights, Value result, bool is_float) {
  using enum Linear::Method;
  const Window& window = op.window;
  if (op.groups > 1 && is_float && has_narrow_groups(op, weights)) return depthwise;
  if (op.groups > 1) return weights.dim(1) == 1 && window.rank() <= 2 ? depthwise : direct;
  if (window == Window::of(Sizes(window.rank(), 1), true)) return pointwise;
  const bool suits = window.kernel == Sizes{3, 3} && window.strides == Sizes{1, 1} && window.dilations == Sizes{1, 1};
  return is_float && suits && winograd_wins(weights, result) ? winograd : direct;
}

/// Very few outputs would leave most lanes of a tile idle. Short sums gain too little from int16 to pay for the
/// rounding, and are where it costs most accuracy, least so in a layer that widens.
void choose_arithmetic(Linear& op, Value weights, Precision precision) {
  constexpr int64_t kLeastDepth = 40;
  const int64_t inputs = weights.dim(1).value();
  const int64_t lanes = simd::geometry().lanes;
  const int64_t outputs = weights.dim(0).value() / op.groups;
  const int64_t taps = product(std::span(weights.shape()).subspan(2)).value();
  // In half cycles: a dot product loads five vectors for four multiply-adds, and then has its lanes to add up.
  if (op.method != Linear::Method::depthwise && outputs * (taps * ceil_div(inputs, lanes) * 3 / 2 + 10) <
                                                    taps * inputs / (op.method == Linear::Method::winograd ? 2 : 1)) {
    op.arithmetic = simd::Arithmetic::float32_dots;
    if (op.method == Linear::Method::winograd) op.method = Linear::Method::direct;
    return;
  }
  const bool is_deep = inputs >= kLeastDepth || (inputs >= 24 && outputs >= 4 * inputs);
  const bool is_worthwhile = is_deep && op.groups == 1 && outputs > lanes;
  if (precision != Precision::fast || !simd::processor().gains_from_int16() || !is_worthwhile) return;
  // A small head on pooled features takes no time, and its sums often cancel to far less than their terms.
  if (product(op.type.shape).lowest() <= static_cast<double>(outputs) && op.type.rank() == 2 &&
      inputs * outputs <= 1 << 16)
    return;
  op.arithmetic = simd::Arithmetic::int16;
  // Rounded weights are stored transformed, and with few tiles to share them their reading would take all the time.
  const bool has_few_tiles = op.type.rank() == 4 && (op.type.shape[1] * op.type.shape[2]).highest() < 100;
  if (op.method == Linear::Method::winograd && (inputs > simd::kRoundedRun || has_few_tiles))
    op.method = Linear::Method::direct;
}

Value to_linear(Value result, Precision precision) {
  const Values& in = result.node->inputs;
  std::optional<Product> product = as_product(result, in[0], true);
  if (!product) return {};
  if (product->op.method == Linear::Method::pointwise && can_stay_quantized(product->weights)) {
    product->op.method = Linear::Method::expanding;
  } else {
    choose_arithmetic(product->op, product->weights, precision);
  }
  const bool has_bias = in.size() > 2 && in[2].node->is_constant;
  const Value bias = has_bias ? in[2] : full(result.builder(), DType::f32, {product->weights.dim(0)}, 0);
  const Value sums = result.builder().add(product->op, {product->x, product->weights, bias});
  return in.size() > 2 && !has_bias ? sums + in[2] : sums;
}

/// A `Linear` node that is being extended, perhaps seen through a reshape.
class Extension {
 public:
  Extension(Value linear, Value seen)
      : op(*linear.as<Linear>()), in(linear.node->inputs), linear_(linear), seen_(seen) {}

  /// A constant as one number for each output channel, if it is one and no residual has been added yet.
  Value per_channel(Value constant) const {
    if (in.size() > 3 || seen_.rank() == 0 || seen_.dim(-1) != linear_.dim(-1)) return {};
    return as_vector_along(constant, seen_, seen_.rank() - 1);
  }

  Value build() const { return reshape(linear_.builder().add(op, in), seen_.shape()); }

  Linear op;
  Values in;

 private:
  Value linear_;
  Value seen_;
};

/// Of two products that are added, the later takes the other as its residual, and so stays next to what feeds it.
bool prefers_other(Value linear, Value other) {
  const auto* op = other.as<Linear>();
  return op != nullptr && other.node->id > linear.node->id && result_of(other).readers <= 1 && op->ends_in_sums() &&
         other.node->inputs.size() == 3 && op->method != Linear::Method::depthwise;
}

Value with_activation(Extension e, const Op& activation) {
  const auto* clamp = activation.as<Activation>();
  if (clamp != nullptr && clamp->kind == Activation::Kind::clamp) {
    std::tie(e.op.low, e.op.high) = std::tuple(clamp->alpha, clamp->beta);
  } else {
    e.op.activation = activation;
  }
  return e.build();
}

/// Applies an activation where a layer's sums are made, and then moves them as `moved` did, if nothing else reads them.
Value activate_before_moving(const Op& activation, Value moved, int most_moves = 8) {
  const auto* layer = moved.as<Linear>();
  if (result_of(moved).readers > 1) return {};
  if (layer != nullptr) return layer->ends_in_sums() ? with_activation({moved, moved}, activation) : Value();
  if (most_moves == 0 || (!moved.as<Reshape>() && !moved.as<Transpose>())) return {};
  const Value inner = activate_before_moving(activation, moved.operand(0), most_moves - 1);
  return inner ? moved.builder().add(moved.node->op, {inner}) : inner;
}

}  // namespace

bool has_narrow_groups(const Conv& op, Value weights) {
  const Window& window = op.window;
  const int64_t group = weights.dim(1).value();
  const int64_t lanes = simd::geometry().lanes;
  return lanes > 4 && group < lanes && lanes % group == 0 && weights.dim(0) == group * op.groups &&
         window.rank() <= 2 && window.kernel.back() == 3 && window.dilations.back() == 1 && window.strides.back() <= 2;
}

std::optional<Product> as_product(Value result, Value input, bool is_float) {
  const Value weights = result.operand(1);
  const auto* op = result.as<Conv>();
  if (op == nullptr) {
    if (product(weights.shape()) != weights.dim(-2) * weights.dim(-1)) return std::nullopt;
    return Product{Linear{result.type()}, with_rank(input, result.rank()),
                   transpose_matrices(reshape(weights, {weights.dim(-2), weights.dim(-1)}))};
  }
  Linear linear{result.type(), method_for(*op, weights, result, is_float), op->window, op->groups};
  if (linear.method == Linear::Method::depthwise && weights.dim(0) != op->groups * weights.dim(1)) {
    // Each input channel feeds several outputs, so it is repeated.
    input = repeat_each(input, -1, floor_div(weights.dim(0), op->groups));
    linear.groups = weights.dim(0).value();
  }
  return Product{std::move(linear), input, weights};
}

Rules linear_rules(Precision precision) {
  using namespace patterns;
  const Pattern weights(is_packable, {});
  const Pattern convolution = made_by<Conv>({Pattern(), weights});
  const Pattern multiplied = made_by<MatMul>({Pattern(), weights});
  const Pattern linear = made_by<Linear>({Pattern()}, [](const Linear& op) { return op.ends_in_sums(); });
  const Pattern sums = linear | made_by<Reshape>({linear});
  const Pattern c = any_constant();
  const Pattern residual;
  const auto is_activation = [](Value value) {
    return value.dtype() == DType::f32 && (value.as<Unary>() || value.as<Activation>()) && operation_of(value.node->op);
  };
  const Pattern activated(is_activation, {sums});
  const Pattern shuffled = made_by<Reshape>({made_by<Transpose>({})});
  const Pattern activated_late(is_activation, {shuffled});

  return {
      {"conv-to-linear", convolution, [=](const Match& m) { return to_linear(m[convolution], precision); }},
      {"matmul-to-linear", multiplied, [=](const Match& m) { return to_linear(m[multiplied], precision); }},
      {"scale-into-linear", sums * c,
       [=](const Match& m) {
         Extension e(m[linear], m[sums]);
         const Value scale = e.op.method != Linear::Method::expanding ? e.per_channel(m[c]) : Value();
         if (!scale) return scale;
         e.in = {e.in[0], e.in[1] * along(scale, e.in[1], 0), e.in[2] * scale};
         return e.build();
       }},
      {"bias-into-linear", sums + c,
       [=](const Match& m) {
         Extension e(m[linear], m[sums]);
         const Value bias = e.per_channel(m[c]);
         if (!bias) return bias;
         e.in[2] = e.in[2] + bias;
         return e.build();
       }},
      {"residual-into-linear", sums + residual,
       [=](const Match& m) {
         Extension e(m[linear], m[sums]);
         const bool suits =
             e.in.size() == 3 && e.op.method != Linear::Method::depthwise && m[residual].type() == m[sums].type();
         if (!suits || m[residual] == m[sums] || prefers_other(m[linear], m[residual])) return Value();
         e.in.push_back(reshape(m[residual], m[linear].shape()));
         return e.build();
       }},
      {"activation-before-shuffle", activated_late,
       [=](const Match& m) { return activate_before_moving(m[activated_late].node->op, m[shuffled]); }},
      {"activation-into-linear", activated,
       [=](const Match& m) { return with_activation({m[linear], m[sums]}, m[activated].node->op); }},
  };
}

}  // namespace ferrule::cpu
