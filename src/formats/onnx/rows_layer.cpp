#include "formats/onnx/layers.h"
#include "formats/onnx/table.h"
#include "ops/activation.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/patches.h"
#include "ops/range.h"
#include "ops/reduce.h"

namespace ferrule::onnx {
namespace {

Pool pool_of(NodeReader& n, Pool::Kind kind) {
  const Window window = n.window(n.input(0));
  return {kind, window, n.overhang(window, n.input(0))};
}

Value average_pool(NodeReader& n) {
  return pool(n.input(0), pool_of(n, n.flag("count_include_pad") ? Pool::Kind::padded_mean : Pool::Kind::mean));
}

Values max_pool(NodeReader& n) {
  const Value x = n.input(0);
  const Pool op = pool_of(n, Pool::Kind::max);
  const Value y = pool(x, op);
  const bool column_major = n.flag("storage_order");
  if (!n.wants(1)) return {y};
  const Shape strides = dense_strides(x.shape());
  const Value channel_starts = positions(x, 0) * n.b.size(strides[0]) + positions(x, 1) * n.b.size(strides[1]);
  return {y, channel_starts + max_pool_offsets(x, y, op, column_major)};
}

Values batch_normalization(NodeReader& n) {
  const Value input = n.input(0);
  // With `spatial` off, each element of an image has statistics of its own.
  const Value x = input.rank() == 1          ? unsqueeze(input, {1})
                  : !n.flag("spatial", true) ? flatten(input, 1, input.rank())
                                             : input;
  const double epsilon = n.number("epsilon", 1e-5F);
  const double momentum = n.number("momentum", 0.9F);
  const auto normalize = [&](Value average, Value variance) {
    return reshape(batch_norm(x, 1, n.input(1), n.input(2), average, variance, epsilon), input.shape());
  };
  n.dismiss({"is_test"});  // Exporters left it at 0 in models for inference.
  if (!(n.opset >= 14 ? n.flag("training_mode") : n.wants(1))) return {normalize(n.input(3), n.input(4))};

  Sizes axes = axes_from(x, 2);
  axes.push_back(0);
  const Value average = mean(promoted(x), axes);
  const Value deviation = promoted(x) - average;
  const Value variance = mean(deviation * deviation, axes);
  const auto running = [&](Value old, Value now) {
    return old * momentum + cast(reshape(now, old.shape()), old.dtype()) * (1 - momentum);
  };
  return {normalize(average, variance), running(n.input(3), average), running(n.input(4), variance)};
}

/// The outputs are the result, the mean if it is `centered`, and the reciprocal of the deviation.
Values layer_normalization(NodeReader& n, bool centered) {
  const Value x = n.input(0);
  const Value scale = n.input(1);
  const int64_t axis = n.integer("axis", -1);
  const LayerNorm op = {n.number("epsilon", 1e-5F), centered};
  const DType stash = n.dtype("stash_type", DType::f32);
  const Value offset = centered ? n.optional(2) : Value();
  Values results = {x.dtype() == scale.dtype() ? layer_norm(x, axis, scale, offset, op)
                                               : cast(layer_norm(x, axis, {}, {}, op), scale.dtype()) * scale};
  if (offset && x.dtype() != scale.dtype()) results[0] = results[0] + offset;
  if (n.output_count() == 1) return results;
  for (const Value statistic : statistics(x, axis, op)) results.push_back(cast(statistic, stash));
  if (!centered) results.erase(results.begin() + 1);
  return results;
}

constexpr Row kRows[] = {
    {"AveragePool", 1, average_pool},
    {"BatchNormalization", 1, batch_normalization},
    {"Conv", 1, convolution},
    {"Gemm", 1, gemm},
    // ONNX Runtime's optimiser writes this and the next in the standard domain of any opset.
    {"LayerNormalization", 1, [](NodeReader& n) { return layer_normalization(n, true); }},
    {"SimplifiedLayerNormalization", 1, [](NodeReader& n) { return layer_normalization(n, false); }},
    {"MatMul", 1, [](NodeReader& n) { return matmul(n.input(0), n.input(1)); }},
    {"MaxPool", 1, max_pool},
    {"RMSNormalization", 23, [](NodeReader& n) { return layer_normalization(n, false); }},
};

}  // namespace

Value convolution(NodeReader& n) {
  return conv(n.input(0), n.input(1), n.optional(2), n.window(n.input(0), n.input(1)), n.integer("group", 1));
}

Value gemm(NodeReader& n) {
  const auto operand = [&](int i, const char* transposed) {
    const Value x = n.input(i);
    expect(x.rank() == 2 || (i == 0 && n.opset >= 29), "expected a matrix, got {}", x.type());
    return n.flag(transposed) && x.rank() > 1 ? transpose_matrices(promoted(x)) : promoted(x);
  };
  const auto scaled = [](Value x, double factor) {
    return is_float(x.dtype()) || factor == 1 ? x * factor : cast(cast(x, DType::f64) * factor, x.dtype());
  };
  n.dismiss({"broadcast"});
  const Value first = operand(0, "transA");
  const Value product = scaled(matmul(first, operand(1, "transB")), n.number("alpha", 1));
  const Value addend = n.optional(2);
  const double beta = n.number("beta", 1);
  if (!addend || beta == 0) return cast(product, n.input(0).dtype());
  Broadcast{product.shape()}.infer(n.b, {addend});
  return cast(product + scaled(promoted(addend), beta), n.input(0).dtype());
}

std::array<Value, 2> statistics(Value x, int64_t first_axis, const LayerNorm& op) {
  const Sizes axes = axes_from(x, first_axis);
  const Value average = op.centered ? mean(promoted(x), axes) : scalar_like(promoted(x), 0);
  const Value deviation = promoted(x) - average;
  return {average, 1 / sqrt(mean(deviation * deviation, axes) + op.epsilon)};
}

Rows layer_rows() { return kRows; }

}  // namespace ferrule::onnx
