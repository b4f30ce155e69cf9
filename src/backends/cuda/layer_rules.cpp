#include <algorithm>

#include "backends/cuda/passes.h"
#include "rewrite/rules.h"

namespace ferrule::cuda {
namespace {

bool has_library_type(Value x) { return x.dtype() == DType::f32 || x.dtype() == DType::f16; }

Value as_rows(Value x) { return reshape(x, {product(std::span(x.shape()).first(x.rank() - 1)), x.dim(-1)}); }

/// Each vector along the last axis of `x` times one matrix.
Value dense_layer(Value x, Value weights, bool is_transposed, Value bias, const Shape& shape) {
  Values in = {as_rows(x), weights};
  if (bias) in.push_back(bias);
  const Layer op = {.kind = Layer::Kind::matmul,
                    .shape = {in[0].dim(0), shape.back()},
                    .is_transposed = is_transposed,
                    .has_bias = static_cast<bool>(bias)};
  return reshape(x.builder().add(op, in), shape);
}

Value matmul_as_layer(Value result) {
  const Value x = result.operand(0);
  const Value y = result.operand(1);
  if (y.rank() == 2) {
    const bool is_transposed = y.node->is_constant && y.as<Transpose>();  // The library does that for nothing.
    return dense_layer(x, is_transposed ? y.operand(0) : y, is_transposed, {}, result.shape());
  }
  const Shape batch(result.shape().begin(), result.shape().end() - 2);
  const auto stacked = [&](Value operand) {
    Shape shape = batch;
    shape.insert(shape.end(), {operand.dim(-2), operand.dim(-1)});
    return reshape(broadcast_to(operand, shape), {product(batch), operand.dim(-2), operand.dim(-1)});
  };
  const Layer op = {Layer::Kind::matmul, {product(batch), result.dim(-2), result.dim(-1)}};
  return reshape(x.builder().add(op, {stacked(x), stacked(y)}), result.shape());
}

/// The patches of a window that tiles its input, each as one vector, or no value.
Value patches_of(Value x, const Window& window) {
  Window tiling = Window::of(window.kernel, true);
  tiling.strides = window.kernel;
  if (window != tiling) return {};
  if (product(window.kernel) == 1) return x;
  if (window.rank() != 2) return {};
  const auto [height, width] = std::pair(window.kernel[0], window.kernel[1]);
  const auto [rows, columns] = std::pair(floor_div(x.dim(1), height), floor_div(x.dim(2), width));
  if (rows * height != x.dim(1) || columns * width != x.dim(2)) return {};
  const Value cut = reshape(x, {x.dim(0), rows, height, columns, width * x.dim(3)});
  return flatten(transpose(cut, {0, 1, 3, 2, 4}), 3, 5);
}

/// cuDNN pads both ends of an axis alike, so what differs is padded beforehand.
Value padded_evenly(Value x, Window& window) {
  const auto is_vast = [](const Dim& size) { return size.is_constant() && size.value() > 1024; };
  if (window.before == window.after || std::ranges::any_of(window.before, is_vast) ||
      std::ranges::any_of(window.after, is_vast)) {
    return x;
  }
  const auto take = [&](Shape& padding) {
    Shape amounts(x.rank(), 0);
    std::swap_ranges(padding.begin(), padding.end(), amounts.begin() + 1);
    return amounts;
  };
  return pad(x, take(window.before), take(window.after));
}

Value conv_as_layer(Value result) {
  const Conv& conv = *result.as<Conv>();
  if (!conv.window.channels_last) return {};
  Values in = result.node->inputs;
  Layer op = {Layer::Kind::conv, result.shape(), conv.window, conv.groups, false, in.size() > 2};
  if (conv.groups > 1 && in[1].dim(0) == conv.groups && in[1].dim(1) == 1) {
    op.kind = Layer::Kind::depthwise;
    in[1] = move_axis(in[1], 0, -1);
    return result.builder().add(op, in);
  }
  in[1] = move_axis(in[1], 1, -1);
  if (const Value patches = conv.groups == 1 ? patches_of(in[0], conv.window) : Value()) {
    return dense_layer(patches, flatten(in[1], 1, in[1].rank()), true, op.has_bias ? in[2] : Value(), result.shape());
  }
  if (has_library_type(result)) in[0] = padded_evenly(in[0], op.window);
  return result.builder().add(op, in);
}

/// A layer with a change to its operator and perhaps one more input, in the shape that it was seen in.
Value changed(Value layer, Value seen, const std::function<void(Layer&)>& change, Value input = {}) {
  Layer op = *layer.as<Layer>();
  Values in = layer.node->inputs;
  change(op);
  if (input) in.push_back(input);
  return reshape(layer.builder().add(op, in), seen.shape());
}

/// The libraries have no clamp but ReLU, and a depthwise layer can apply one as it reads.
Value with_input_clamp(Value depthwise, Value layer) {
  const Op& clamp = *layer.as<Layer>()->activation;
  if (!clamp.as<Activation>() || clamp.as<Activation>()->kind != Activation::Kind::clamp || is_relu(clamp)) return {};
  Layer op = *depthwise.as<Layer>();
  op.input_activation = clamp;
  Values in = depthwise.node->inputs;
  in[0] = changed(layer, in[0], [](Layer& bare) { bare.activation.reset(); });
  return layer.builder().add(op, in);
}

/// The plain dense layer whose result, rearranged, is `x` and goes nowhere else.
Value projection_behind(Value x) {
  if (result_of(x).readers > 1) return {};
  if (x.as<Reshape>() || x.as<Transpose>()) return projection_behind(x.operand(0));
  const auto* op = x.as<Layer>();
  return op != nullptr && x.rank() == 2 && !op->has_residual && !op->activation && x.operand(1).node->is_constant
             ? x
             : Value();
}

Value rearranged_like(Value x, Value source) {
  return x.as<Layer>() ? source : x.builder().add(x.node->op, {rearranged_like(x.operand(0), source)});
}

/// Makes the queries, keys and values in one product, which the attention kernel reads through strides.
Value with_one_projection(Value attention) {
  Values in = attention.node->inputs;
  Values weights;
  Values biases;
  const Value first = projection_behind(in[0]);
  for (const Value input : std::span(in).first(3)) {
    const Value layer = projection_behind(input);
    if (!layer || layer.operand(0) != first.operand(0)) return {};
    if (layer.as<Layer>()->is_transposed != first.as<Layer>()->is_transposed) return {};
    weights.push_back(layer.operand(1));
    biases.push_back(layer.as<Layer>()->has_bias ? layer.operand(2)
                                                 : full(layer.builder(), layer.dtype(), {layer.dim(1)}, 0));
  }
  const bool is_transposed = first.as<Layer>()->is_transposed;
  const Value bias = concat(biases, 0);
  const Value all = dense_layer(first.operand(0), concat(weights, is_transposed ? 0 : 1), is_transposed, bias,
                                {first.dim(0), bias.dim(0)});
  const Values parts = split(all, 1, {biases[0].dim(0), biases[1].dim(0), biases[2].dim(0)});
  for (size_t i = 0; i < parts.size(); ++i) in[i] = rearranged_like(in[i], parts[i]);
  return attention.builder().add(attention.node->op, in);
}

template <class T>
Pattern running() {
  return {[](Value x) { return x.as<T>() && !x.node->is_constant && has_kernel_types(*x.node); }, {}};
}

}  // namespace

Rules layer_rules() {
  using namespace patterns;
  const Pattern convolution = running<Conv>();
  const Pattern multiplied = running<MatMul>();
  const Pattern attention = running<Attention>();
  const Pattern layer = made_by<Layer>({Pattern(), any_constant()}, [](const Layer& op) { return !op.activation; });
  const Pattern sums = layer | made_by<Reshape>({layer});
  const Pattern c = any_constant();
  const Pattern residual;
  const Pattern activated([](Value x) { return has_library_type(x) && (x.as<Unary>() || x.as<Activation>()); }, {sums});
  const Pattern finished = made_by<Layer>({Pattern()}, [](const Layer& op) { return op.activation.has_value(); });
  const Pattern depthwise = made_by<Layer>({finished | made_by<Reshape>({finished})}, [](const Layer& op) {
    return op.kind == Layer::Kind::depthwise && !op.input_activation;
  });

  return {
      {"conv-to-layer", convolution, [=](const Match& m) { return conv_as_layer(m[convolution]); }},
      {"matmul-to-layer", multiplied, [=](const Match& m) { return matmul_as_layer(m[multiplied]); }},
      {"bias-into-layer", sums + c,
       [=](const Match& m) {
         const bool suits =
             m[layer].node->inputs.size() == 2 && m[sums].rank() > 0 && m[sums].dim(-1) == m[layer].dim(-1);
         const Value bias = suits ? as_vector_along(m[c], m[sums], m[sums].rank() - 1) : Value();
         return bias ? changed(m[layer], m[sums], [](Layer& op) { op.has_bias = true; }, bias) : bias;
       }},
      {"residual-into-layer", sums + residual,
       [=](const Match& m) {
         if (m[layer].as<Layer>()->has_residual || m[residual] == m[sums] || m[residual].type() != m[sums].type()) {
           return Value();
         }
         return changed(
             m[layer], m[sums], [](Layer& op) { op.has_residual = true; }, reshape(m[residual], m[layer].shape()));
       }},
      {"activation-into-layer", activated,
       [=](const Match& m) {
         if (m[activated].dtype() != m[layer].dtype()) return Value();
         return changed(m[layer], m[sums], [&](Layer& op) { op.activation = m[activated].node->op; });
       }},
      {"clamp-into-depthwise", depthwise, [=](const Match& m) { return with_input_clamp(m[depthwise], m[finished]); }},
      {"join-projections", attention, [=](const Match& m) { return with_one_projection(m[attention]); }},
  };
}

}  // namespace ferrule::cuda
