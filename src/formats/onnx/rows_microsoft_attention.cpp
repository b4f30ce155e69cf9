#include <cmath>

#include "formats/onnx/attention.h"
#include "formats/onnx/table.h"
#include "ops/gather.h"
#include "ops/heads.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/range.h"
#include "ops/scatter.h"

// The attention operators that ONNX Runtime's transformer optimiser and model builder write.
namespace ferrule::onnx {
namespace {

Value per_batch(Value vector) { return reshape(cast(vector, DType::i64), {product(vector.shape()), 1, 1, 1}); }

/// A mask has an element for each key, or for each query and key; or it lists where the keys of each item of the batch
/// end, and then perhaps where they start.
Value unmasked_keys(Value mask, const Dim& batch, const Dim& keys) {
  if (mask.rank() > 1) return is_less(0, unsqueeze(mask, mask.rank() == 2 ? Sizes{1, 2} : Sizes{1}));
  const Value key = iota(mask.builder(), keys);
  const Value before_end = is_less(key, per_batch(narrow(mask, 0, 0, batch)));
  if (mask.dim(0) == batch || equal(mask.dim(0), batch).value() != 0) return before_end;
  return before_end & is_less_equal(per_batch(split(mask, 0, {batch, batch})[1]), key);
}

/// The queries are the last of the positions that the keys have, `past` of which came from the cache.
Value masked_attention(NodeReader& n, const Values& operands, Value mask, Value bias, const Dim& past) {
  const Value queries = operands[0];
  const Dim& keys = operands[1].dim(2);
  const double hidden = n.number("mask_filter_value", -10000);
  if (mask) bias = plus(bias, bias_where(unmasked_keys(mask, queries.dim(0), keys), queries, hidden));
  if (n.flag("unidirectional")) {
    bias = plus(bias, bias_where(visible_keys(n.b.size(past), queries.dim(2), keys, -1, 0), queries, -HUGE_VAL));
  }
  return merge_heads(attend(queries, operands[1], operands[2], bias, {scale_of(n, queries)}));
}

Values attention_row(NodeReader& n) {
  return packed_attention(n, plus(matmul(n.input(0), n.input(1)), n.optional(2)), n.optional(3), n.optional(4),
                          n.optional(5));
}

Values multi_head_attention(NodeReader& n) {
  Values operands = {n.input(0), n.optional(1), n.optional(2)};
  for (const int first : {0, 1}) {  // The queries or the keys may come packed with what follows them.
    const Value packed = operands[first];
    if (!packed || packed.rank() != 5) continue;
    const Values parts = split_evenly(packed, 3, 3 - first);
    for (int i = first; i < 3; ++i) operands[i] = flatten(parts[i - first], 2, 5);
  }
  expect(operands[1] && operands[2], "the keys or the values are missing");
  const Dim hidden = operands[0].dim(-1);
  for (int i = 0; i < 3; ++i) {
    Value& x = operands[i];
    if (x.rank() == 4) continue;  // Keys and values from a cache have their bias already.
    if (n.has_input(3)) x = x + narrow(n.input(3), 0, hidden * i, x.dim(-1));
    x = split_heads(x, n.integer("num_heads"));
  }
  const Dim past = n.has_input(6) ? n.input(6).dim(2) : 0;
  if (n.has_input(6)) {
    for (const int i : {1, 2}) operands[i] = concat({n.input(5 + i), operands[i]}, 2);
  }
  return {masked_attention(n, operands, n.optional(4), n.optional(5), past), operands[1], operands[2]};
}

/// Turns `x` by the rows of two tables at positions [batch, positions], with the heads at the given axis.
Value rotate_at(Value x, Value positions, Value cosines, Value sines, int heads_axis, bool interleaved) {
  const auto angles = [&](Value table) { return unsqueeze(gather(table, positions, 0), {heads_axis}); };
  return rotate_pairs(x, angles(cosines), angles(sines), interleaved);
}

Value rotary_embedding(NodeReader& n) {
  const Value input = n.input(0);
  const bool is_packed = input.rank() == 3;
  n.expect_default("is_packed_batching", 0);
  expect(n.number("scale", 1) == 1, "a scale other than 1 is not supported");
  const int64_t turning = n.integer("rotary_embedding_dim", 0);
  const auto table = [&](int i) { return turning > 0 ? narrow(n.input(i), 1, 0, turning / 2) : n.input(i); };
  const int64_t heads = n.integer("num_heads", 0);
  const Value x =
      is_packed ? with_heads(input, heads > 0 ? heads : floor_div(input.dim(2), 2 * table(2).dim(1))) : input;
  Value positions = n.input(1);
  if (positions.rank() < 2) positions = reshape(positions, {1, 1}) + iota(n.b, input.dim(-2));
  return reshape(rotate_at(x, positions, table(2), table(3), is_packed ? 2 : 1, n.flag("interleaved")), input.shape());
}

/// A cache of `length` positions with the first `starts` [batch, 1, 1, 1] of the past, then the new ones, then zeros.
Value updated_cache(Value past, Value update, Value starts, const Dim& length) {
  Builder& b = update.builder();
  const Shape shape = {update.dim(0), update.dim(1), length, update.dim(3)};
  const Value kept =
      past ? pad(where(is_less(positions(past, 2), starts), past, 0), {0, 0, 0, 0}, {0, 0, length - past.dim(2), 0})
           : full(b, update.dtype(), shape, 0);
  const Value steps = gather(iota(b, length), starts + positions(update, 2), 0);  // Checks the range.
  const Value rows = (positions(update, 0) * b.size(shape[1]) + positions(update, 1)) * b.size(length) + steps;
  return reshape(scatter(flatten(kept, 0, 3), squeeze(rows, {3}), update, 0), shape);
}

/// The queries, keys and values of GroupQueryAttention, split into heads and normalised.
Values grouped_operands(NodeReader& n) {
  const Shape heads = {n.integer("num_heads"), n.integer("kv_num_heads"), n.integer("kv_num_heads")};
  Values operands;
  if (n.has_input(1)) {
    for (int i = 0; i < 3; ++i) operands.push_back(split_heads(n.input(i), heads[i]));
  } else {
    operands = split(split_heads(n.input(0), heads[0] + heads[1] + heads[2]), 1, heads);
  }
  for (const int i : {0, 1}) {
    const double epsilon = n.number(i == 0 ? "q_norm_epsilon" : "k_norm_epsilon", n.number("qk_norm_epsilon", 1e-6F));
    if (n.has_input(14 + i)) operands[i] = layer_norm(operands[i], -1, n.input(14 + i), {}, {epsilon, false});
  }
  return operands;
}

Values group_query_attention(NodeReader& n) {
  n.expect_default("qk_output", 0);
  n.expect_default("sliding_window_cache", 0);
  n.expect_default("causal", 1);
  for (const char* name : {"k_quant_type", "v_quant_type"}) n.choice(name, {"NONE"});
  n.dismiss({"kv_cache_bit_width"});
  Values operands = grouped_operands(n);
  const Dim count = operands[0].dim(2);
  const Dim total = max(n.size(6), 0);
  // A first prompt starts at 0, however it is padded; later positions end where `seqlens_k` says.
  const Value last = per_batch(n.input(5));
  const Value starts = (last - n.b.size(count - 1)) * n.b.size(1 - equal(count, total));
  if (n.flag("do_rotary")) {
    const Value places = n.has_input(9) ? n.input(9) : flatten(starts, 1, 4) + iota(n.b, count);
    for (const int i : {0, 1}) {
      operands[i] = rotate_at(operands[i], places, n.input(7), n.input(8), 1, n.flag("rotary_interleaved"));
    }
  }
  n.dismiss({"rotary_interleaved"});
  for (const int i : {7, 8, 9}) n.dismiss_input(i);

  Values results(3);
  for (const int i : {1, 2}) {
    const Value past = n.optional(2 + i);
    results[i] = updated_cache(past, operands[i], starts, past ? max(total, past.dim(2)) : total);
    operands[i] = narrow(results[i], 2, 0, total);
  }
  const int64_t window = n.integer("local_window_size", -1);
  const Value visible = visible_keys(starts, count, total, window > 0 ? window - 1 : -1, 0);
  const Value bias = plus(n.optional(10), bias_where(visible, operands[0], -HUGE_VAL));
  const double scale = scale_of(n, operands[0]);
  const double softcap = n.number("softcap", 0);
  const bool is_smooth = n.integer("smooth_softmax", -1) == 1;
  const Value sinks = n.has_input(11) ? n.input(11) : is_smooth ? scalar_like(operands[0], 0) : Value();
  results[0] =
      merge_heads(softcap > 0 || sinks
                      ? AttentionSteps::of(operands[0], operands[1], operands[2], bias, scale, softcap, sinks).output
                      : attend(operands[0], operands[1], operands[2], bias, {scale}));
  return results;
}

constexpr Row kRows[] = {
    {"com.microsoft.Attention", 1, attention_row},
    {"com.microsoft.GroupQueryAttention", 1, group_query_attention},
    {"com.microsoft.MultiHeadAttention", 1, multi_head_attention},
    {"com.microsoft.RotaryEmbedding", 1, rotary_embedding},
};

}  // namespace

Values packed_attention(NodeReader& n, Value projected, Value mask, Value past, Value bias) {
  n.expect_default("do_rotary", 0);
  n.expect_default("past_present_share_buffer", 0);
  n.dismiss({"rotary_embedding_dim"});
  const Sizes widths = n.integers("qkv_hidden_sizes", {});
  expect(widths.empty() || widths.size() == 3, "the qkv_hidden_sizes {} should be three", widths);
  Values operands = widths.empty() ? split_evenly(projected, -1, 3) : split(projected, -1, to_shape(widths));
  for (Value& x : operands) x = split_heads(x, n.integer("num_heads"));
  if (past) {
    for (const int i : {1, 2}) operands[i] = concat({squeeze(narrow(past, 0, i - 1, 1), {0}), operands[i]}, 2);
  }
  return {masked_attention(n, operands, mask, bias, past ? past.dim(3) : 0),
          n.wants(1) ? stack({operands[1], operands[2]}, 0) : Value()};
}

Rows microsoft_attention_rows() { return kRows; }

}  // namespace ferrule::onnx
