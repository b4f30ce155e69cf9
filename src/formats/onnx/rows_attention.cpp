#include <array>
#include <cmath>

#include "formats/onnx/attention.h"
#include "formats/onnx/table.h"
#include "ops/activation.h"
#include "ops/control_flow.h"
#include "ops/conv.h"
#include "ops/gather.h"
#include "ops/heads.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/range.h"
#include "ops/scatter.h"
#include "ops/softmax.h"

// The standard operators of language models.
namespace ferrule::onnx {
namespace {

constexpr int64_t kMostExperts = 4096;

/// All that hides or favours keys, as one addend of the scores, or no value.
Value attention_bias(NodeReader& n, Value queries, const Dim& keys, const Dim& past) {
  Value bias = n.optional(3);
  if (bias) {
    bias = bias.dtype() == DType::boolean ? bias_where(bias, queries, -HUGE_VAL) : cast(bias, queries.dtype());
    Shape missing(bias.rank(), 0);
    if (bias.rank() > 0) missing.back() = keys - bias.dim(-1);
    bias = n.b.add(Pad{Shape(bias.rank(), 0), missing}, {bias, scalar_like(bias, -HUGE_VAL)});
  }
  Value first = n.b.size(past);
  if (n.has_input(6)) {
    const Value lengths = reshape(n.input(6), {product(n.input(6).shape()), 1, 1, 1});
    bias = plus(bias, bias_where(is_less(iota(n.b, keys), lengths), queries, -HUGE_VAL));
    first = lengths - n.b.size(queries.dim(2));
  }
  const int64_t before = n.integer("left_window_size", -1);
  const int64_t right = n.integer("right_window_size", -1);
  const int64_t after = n.flag("is_causal") ? 0 : right;
  if (before < 0 && after < 0) return bias;
  return plus(bias, bias_where(visible_keys(first, queries.dim(2), keys, before, after), queries, -HUGE_VAL));
}

Values attention_row(NodeReader& n) {
  const bool is_packed = n.input(0).rank() == 3;
  const auto operand = [&](int i, const char* heads) {
    return is_packed ? split_heads(n.input(i), n.integer(heads)) : n.input(i);
  };
  const Value queries = operand(0, "q_num_heads");
  Value keys = operand(1, "kv_num_heads");
  Value values = operand(2, "kv_num_heads");
  n.dismiss({"q_num_heads", "kv_num_heads", "softmax_precision"});  // The softmax is never less exact than float32.
  const Dim past = n.has_input(4) ? n.input(4).dim(2) : 0;
  if (n.has_input(4)) {
    keys = concat({n.input(4), keys}, 2);
    values = concat({n.input(5), values}, 2);
  }
  const Value bias = attention_bias(n, queries, keys.dim(2), past);
  const double scale = scale_of(n, queries);
  const double softcap = n.number("softcap", 0);
  const int64_t stage = n.integer("qk_matmul_output_mode", 0);
  expect(stage >= 0 && stage <= 3, "the qk_matmul_output_mode {} is not known", stage);
  Values results = {Value(), keys, values};
  if (softcap > 0 || n.wants(3) || values.dtype() != queries.dtype()) {
    const AttentionSteps steps = AttentionSteps::of(queries, keys, values, bias, scale, softcap);
    results[0] = steps.output;
    results.push_back(
        cast(std::array{steps.scores, steps.capped, steps.biased, steps.weights}[stage], queries.dtype()));
  } else {
    results[0] = attend(queries, keys, values, bias, {scale, static_cast<bool>(bias)});
  }
  if (is_packed) results[0] = merge_heads(results[0]);
  return results;
}

Value flex_attention(NodeReader& n) {
  const DType precision = n.dtype("softmax_precision", n.input(0).dtype() == DType::f64 ? DType::f64 : DType::f32);
  const auto modified = [&](const char* name, Value x) {
    if (!n.has(name)) return x;
    const Values results = n.subgraph(name).build({x});
    expect(results.size() == 1, "{} should have one output, but has {}", name, results.size());
    return results[0];
  };
  const auto operand = [&](int i) { return cast(n.input(i), precision); };
  const Value scores = matmul_heads(operand(0), transpose_matrices(operand(1))) * scale_of(n, n.input(0));
  const Value weights = modified("prob_mod", softmax(modified("score_mod", scores), -1));
  return cast(matmul_heads(weights, operand(2)), n.input(0).dtype());
}

Value rotary_embedding(NodeReader& n) {
  const Value input = n.input(0);
  const bool is_packed = input.rank() == 3;
  const Value x = is_packed ? with_heads(input, n.integer("num_heads")) : input;
  n.dismiss({"num_heads"});
  const int64_t turning = n.integer("rotary_embedding_dim", 0);
  const auto angles = [&](int i) {
    const Value table = n.has_input(3) ? gather(n.input(i), n.input(3), 0) : n.input(i);
    return unsqueeze(narrow(table, 2, 0, floor_div(turning > 0 ? turning : x.dim(3), 2)), {is_packed ? 2 : 1});
  };
  return reshape(rotate_pairs(x, angles(1), angles(2), n.flag("interleaved")), input.shape());
}

Values causal_conv(NodeReader& n) {
  const Value x = n.input(0);
  Window window = Window::of({n.input(1).dim(2).value()});
  window.dilations = {n.integer("dilation", 1)};
  window.validate(x);
  const int64_t history = window.extent(0) - 1;
  const Value past = n.has_input(3) ? n.input(3) : full(n.b, x.dtype(), {x.dim(0), x.dim(1), history}, 0);
  n.b.require_equal(past.dim(2), history, "the past state does not suit the kernel");
  const Value all = concat({past, x}, 2);
  const Value bias = n.has_input(2) ? promoted(n.input(2)) : Value();
  Value y =
      x.dim(2) == 0 ? promoted(x) : conv(promoted(all), promoted(n.input(1)), bias, window, n.input(1).dim(0).value());
  if (n.choice("activation", {"none", "silu", "swish"}) != 0) y = activate(y, {Activation::Kind::swish, 1});
  n.dismiss_input(2);
  return {cast(y, x.dtype()), narrow(all, 2, x.dim(2), history)};
}

Values linear_attention(NodeReader& n) {
  n.dismiss({"chunk_size"});
  const int rule = n.choice("update_rule", {"linear", "gated", "delta", "gated_delta"}, "gated_delta");
  const bool is_gated = (rule & 1) != 0;
  const bool is_delta = (rule & 2) != 0;
  const int64_t key_heads = n.integer("kv_num_heads");
  const int64_t heads = n.integer("v_num_heads", 0) != 0 ? n.integer("v_num_heads") : key_heads;
  // Each operand becomes [positions, batch, heads, rows, columns]: a matrix for each head of the state.
  const auto by_position = [&](int i, const Dim& own_heads) {
    return move_axis(unsqueeze(with_heads(cast(n.input(i), DType::f32), own_heads), {3}), 1, 0);
  };
  const auto spread = [&](Value x) {
    const int64_t own = x.dim(2).value();
    if (own < heads) x = tile(x, {1, 1, 1, heads / own, 1});
    return reshape(x, {x.dim(0), x.dim(1), heads, std::max<int64_t>(own / heads, 1), x.dim(4)});
  };
  const Value values = by_position(2, heads);
  const Value keys = spread(by_position(1, key_heads));
  Values inputs = {spread(by_position(0, n.integer("q_num_heads"))), keys, values};
  if (is_gated) inputs.push_back(exp(transpose_matrices(by_position(4, heads))));
  if (is_delta) inputs.push_back(by_position(5, n.input(5).dim(-1)));
  const Value past =
      n.has_input(3) ? n.input(3) : full(n.b, n.input(0).dtype(), {keys.dim(1), heads, keys.dim(4), values.dim(4)}, 0);

  const Values results = loop_over(inputs, {cast(past, DType::f32)}, [&](const Values& at, const Values& carried) {
    Value state = is_gated ? carried[0] * at[3] : carried[0];
    const Value update = is_delta ? at.back() * (at[2] - matmul(at[1], state)) : at[2];
    state = reshape(state + transpose_matrices(at[1]) * update, past.shape());
    const Value output = flatten(matmul(at[0], state), 1, 4);
    return Trip{{state}, n.wants(2) ? Values{output, state} : Values{output}};
  });
  return {cast(move_axis(results[1], 0, 1) * scale_of(n, keys), n.input(0).dtype()), cast(results[0], past.dtype()),
          n.wants(2) ? cast(move_axis(results[2], 0, 1), past.dtype()) : Value()};
}

/// Each expert multiplies just the rows that chose it, so its weights are a constant that a back end packs once.
Value grouped_matmul(NodeReader& n) {
  const Value x = n.input(0);
  const Value weights = n.input(1);
  const Value choices = n.input(2);
  expect(x.rank() == 2 && weights.rank() == 3 && choices.rank() == 2, "cannot multiply {} by {} for the groups {}",
         x.type(), weights.type(), choices.type());
  n.b.require_equal(choices.dim(0), x.dim(0), "the group indices do not suit the input");
  const bool transposed = n.flag("transB");
  const int64_t experts = weights.dim(0).value();
  expect(experts <= kMostExperts, "there are more than {} groups", kMostExperts);
  const Shape shape = {x.dim(0), choices.dim(1), weights.dim(transposed ? 1 : 2)};
  Value y = full(n.b, promoted(x).dtype(), {shape[0] * shape[1], shape[2]}, 0);
  Values places;
  Values products;
  for (int64_t expert = 0; expert < experts; ++expert) {
    places.push_back(nonzero_offsets(is_equal(choices, static_cast<double>(expert))));
    const Value rows = gather(promoted(x), places.back() / n.b.size(max(shape[1], 1)), 0);
    const Value matrix = promoted(squeeze(narrow(weights, 0, expert, 1), {0}));
    products.push_back(matmul(rows, transposed ? transpose_matrices(matrix) : matrix));
  }
  if (experts > 0) y = scatter(y, concat(places, 0), concat(products, 0), 0);
  n.b.require_equal(experts > 0 ? concat(places, 0).dim(0) : 0, shape[0] * shape[1], "a group index is out of range");
  return cast(plus(reshape(y, shape), n.has_input(3) ? gather(promoted(n.input(3)), choices, 0) : Value()), x.dtype());
}

constexpr Row kRows[] = {
    {"Attention", 23, attention_row},          {"CausalConvWithState", 27, causal_conv},
    {"GroupedMatMul", 29, grouped_matmul},     {"LinearAttention", 27, linear_attention},
    {"RotaryEmbedding", 23, rotary_embedding}, {"ai.onnx.preview.FlexAttention", 1, flex_attention},
};

}  // namespace

Rows attention_rows() { return kRows; }

}  // namespace ferrule::onnx
