#include "formats/onnx/attention.h"
#include "formats/onnx/layers.h"
#include "formats/onnx/table.h"
#include "ops/activation.h"
#include "ops/conv.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/reduce.h"

// The other float operators that ONNX Runtime's optimisers fuse. They are taken apart, for back ends to fuse their way.
namespace ferrule::onnx {
namespace {

using enum Activation::Kind;

/// Applies the standard operator that the `activation` attribute names, with the parameters as its attributes.
Value fused_activation(NodeReader& n, Value x, const std::vector<std::pair<std::string_view, double>>& parameters) {
  const std::string name = n.text("activation", "");
  if (name.empty()) return x;
  const Row* row = find_row(name, name == "Clip" ? 6 : INT32_MAX);
  expect(row != nullptr && row->one != nullptr, "the activation \"{}\" is not supported", name);
  NodeReader inner(n.b, row->since, {x}, {});
  for (const auto& [parameter, value] : parameters) inner.add(parameter, value);
  const Value y = row->one(inner);
  inner.finish();
  return y;
}

Value activate_conv(NodeReader& n, Value y) {
  const Attributes::Numbers values = n.numbers("activation_params", {});
  const bool clips = n.text("activation", "") == "Clip";
  std::vector<std::pair<std::string_view, double>> parameters;
  if (!values.empty()) parameters.emplace_back(clips ? "min" : "alpha", values[0]);
  if (values.size() > 1) parameters.emplace_back(clips ? "max" : "beta", values[1]);
  return fused_activation(n, plus(y, n.optional(3)), parameters);
}

Value fused_gemm(NodeReader& n) {
  std::vector<std::pair<std::string_view, double>> parameters;
  for (const char* parameter : {"alpha", "beta", "gamma"}) {
    const std::string name = fmt::format("activation_{}", parameter);
    if (n.has(name)) parameters.emplace_back(parameter, n.number(name));
  }
  return fused_activation(n, gemm(n), parameters);
}

Value nhwc_conv(NodeReader& n) {
  const Value weights = move_axis(n.input(1), -1, 1);
  return conv(n.input(0), weights, n.optional(2), n.window(n.input(0), weights, true), n.integer("group", 1));
}

Value fused_matmul(NodeReader& n) {
  const auto operand = [&](int i, const char* transposed, const char* batch_transposed) {
    const Value x = n.flag(batch_transposed) ? move_axis(n.input(i), 0, -2) : n.input(i);
    return n.flag(transposed) && x.rank() > 1 ? transpose_matrices(x) : x;
  };
  const Value first = operand(0, "transA", "transBatchA");
  return matmul(first, operand(1, "transB", "transBatchB")) * n.number("alpha", 1);
}

Values skip_layer_norm(NodeReader& n, bool centered) {
  const Value total = plus(n.input(0), n.optional(centered ? 4 : 3)) + n.input(1);
  const LayerNorm op = {n.number("epsilon", 1e-12F), centered};
  const Value y = layer_norm(total, -1, n.input(2), centered ? n.optional(3) : Value(), op);
  if (!n.wants(1) && !n.wants(2)) return {y, {}, {}, total};
  const auto [average, inverse_deviation] = statistics(total, -1, op);
  return {y, broadcast_to(average, inverse_deviation.shape()), inverse_deviation, total};
}

Values embed_layer_norm(NodeReader& n) {
  const Value ids = n.input(0);
  Value total = gather(n.input(2), ids, 0) +
                (n.has_input(8) ? gather(n.input(3), n.input(8), 0) : narrow(n.input(3), 0, 0, ids.dim(1)));
  if (n.has_input(1)) total = total + gather(n.input(4), n.input(1), 0);
  n.dismiss({"mask_index_type"});
  const Value lengths = n.has_input(7)
                            ? reduce(Reduce::Kind::sum, cast(is_equal(n.input(7), 1), DType::i32), {1}, false)
                            : full(n.b, DType::i32, {ids.dim(0)}, 0);
  return {layer_norm(total, -1, n.input(5), n.input(6), {n.number("epsilon", 1e-12F)}), lengths, total};
}

Value normalize_groups(NodeReader& n, Value x) {
  const Value y = group_norm(x, n.flag("channels_last", true) ? -1 : 1, n.integer("groups"),
                             cast(n.input(1), x.dtype()), cast(n.input(2), x.dtype()), n.number("epsilon", 1e-5F));
  return n.flag("activation") ? activate(y, {swish, 1}) : y;
}

Value bias_split_gelu(NodeReader& n) {
  const Values halves = split_evenly(n.input(0) + n.input(1), -1, 2);
  return halves[0] * activate(halves[1], {gelu});
}

// clang-format off
constexpr Row kRows[] = {
    {"com.microsoft.BiasAdd", 1, [](NodeReader& n) { return n.input(0) + n.input(1) + n.input(2); }},
    {"com.microsoft.BiasGelu", 1, [](NodeReader& n) { return activate(n.input(0) + n.input(1), {gelu}); }},
    {"com.microsoft.BiasSplitGelu", 1, bias_split_gelu},
    {"com.microsoft.EmbedLayerNormalization", 1, embed_layer_norm},
    {"com.microsoft.FastGelu", 1, [](NodeReader& n) { return activate(plus(n.input(0), n.optional(1)), {gelu_tanh}); }},
    {"com.microsoft.FusedConv", 1, [](NodeReader& n) { return activate_conv(n, convolution(n)); }},
    {"com.microsoft.FusedGemm", 1, fused_gemm},
    {"com.microsoft.FusedMatMul", 1, fused_matmul},
    {"com.microsoft.Gelu", 1, [](NodeReader& n) { return activate(n.input(0), {gelu}); }},
    {"com.microsoft.GemmFastGelu", 1, [](NodeReader& n) {
       return activate(plus(matmul(n.input(0), n.input(1)), n.optional(2)), {gelu_tanh}); }},
    {"com.microsoft.GroupNorm", 1, [](NodeReader& n) { return normalize_groups(n, n.input(0)); }},
    {"com.microsoft.NhwcConv", 1, nhwc_conv},
    {"com.microsoft.QuickGelu", 1, [](NodeReader& n) {
       return activate(n.input(0), {swish, n.number("alpha", 1.702F)}); }},
    {"com.microsoft.SkipLayerNormalization", 1, [](NodeReader& n) { return skip_layer_norm(n, true); }},
    {"com.microsoft.SkipSimplifiedLayerNormalization", 1, [](NodeReader& n) { return skip_layer_norm(n, false); }},
    {"com.microsoft.TransposeMatMul", 1, fused_matmul},
};
// clang-format on

}  // namespace

Rows microsoft_fused_rows() { return kRows; }

}  // namespace ferrule::onnx
