#include <algorithm>
#include <array>
#include <cmath>

#include "core/elements.h"
#include "formats/onnx_writer/network.h"
#include "ir/interpreter.h"
#include "ops/conv_transpose.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/resize.h"
#include "ops/roi.h"
#include "ops/whole.h"

namespace ferrule::onnx_writer {
namespace {

Value write_conv_transpose(const NodeWriter& w, const ConvTranspose& op) {
  if (const Value wide = w.widened(kFloats)) return wide;
  Window window = op.window;
  if (!is_constant(window.before) || !is_constant(window.after)) return {};
  Sizes extra;
  for (int i = 0; i < window.rank(); ++i) {
    extra.push_back(std::max<int64_t>(-window.after[i].value(), 0));
    window.after[i] = window.after[i] + extra[i];
    if (window.before[i].value() < 0 || extra[i] >= window.strides[i]) return {};
  }
  AttributeList attributes = *window_attributes(window, w[0]);
  if (std::ranges::max(extra) > 0) attributes.emplace_back("output_padding", extra);
  if (op.groups != 1) attributes.emplace_back("group", op.groups);
  return w.emit("ConvTranspose", w.node.inputs, std::move(attributes));
}

Value write_extend(const NodeWriter& w, const Extend& op) {
  if (op.border == Border::symmetric || (op.border == Border::wrap && w.opset < 19)) return {};
  for (int axis = 0; op.border != Border::edge && axis < w[0].rank(); ++axis) {  // Runtimes fold only once.
    const Dim most = max(op.before[axis], op.after[axis]);
    if (most != 0 && (most - w[0].dim(axis)).lowest() >= 0) return {};
  }
  if (const Value wide = w.widened(kWideNumbers | kBytes | DTypes{DType::string})) return wide;
  Shape amounts = op.before;
  amounts.insert(amounts.end(), op.after.begin(), op.after.end());
  constexpr std::array kModes = {"edge", "reflect", "", "wrap"};
  return w.emit("Pad", {w[0], w.b.sizes(amounts)}, {{"mode", kModes[static_cast<size_t>(op.border)]}});
}

/// ONNX divides by the scale. Whether that picks the same nearest pixels along an axis, as far as can be told now.
bool picks_same_pixels(Builder& b, Resize op, int axis, const Dim& length) {
  if (op.divides_by_scale || !length.is_constant() || !op.shape[axis].is_constant()) return true;
  op.shape = {op.shape[axis]};
  if (!op.scales.empty()) op.scales = {op.scales[axis]};
  const Sizes ours = widen<int64_t>(evaluate(resize(iota(b, length), op)));
  op.divides_by_scale = true;
  return ours == widen<int64_t>(evaluate(resize(iota(b, length), op)));
}

/// Whether runtimes interpolate along these axes.
bool is_usual(const Resize& op, const Axes& axes, int rank) {
  if (op.filter.kind == Filter::Kind::nearest || axes.empty() || rank == 2 || (rank == 4 && axes[0] >= 2)) return true;
  if (op.filter.kind == Filter::Kind::cubic) return false;
  return rank == 3 || (rank == 5 && axes[0] >= 2) || (rank == 4 && axes[0] >= 1 && axes.back() <= 2);
}

std::optional<AttributeList> resize_attributes(const NodeWriter& w, Resize op) {
  using enum Resize::Coordinates;
  const bool is_nearest = op.filter.kind == Filter::Kind::nearest;
  if (op.coordinates == half_pixel_for_nearest) {
    if (!is_nearest || op.filter.rounding != Filter::Rounding::floor) return std::nullopt;
    std::tie(op.coordinates, op.filter.rounding) = std::pair(half_pixel, Filter::Rounding::half_up);
  }
  if (is_nearest ? op.filter.rounding == Filter::Rounding::half_even : op.antialias && w.opset < 18)
    return std::nullopt;
  if (op.coordinates == half_pixel_symmetric && w.opset < 19) return std::nullopt;
  constexpr std::array kModes = {"nearest", "linear", "cubic"};
  constexpr std::array kRoundings = {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"};
  constexpr std::array kCoordinates = {"asymmetric",         "half_pixel", "half_pixel_symmetric",
                                       "pytorch_half_pixel", "",           "align_corners"};
  AttributeList attributes = {{"mode", kModes[static_cast<size_t>(op.filter.kind)]},
                              {"coordinate_transformation_mode", kCoordinates[static_cast<size_t>(op.coordinates)]}};
  if (is_nearest) attributes.emplace_back("nearest_mode", kRoundings[static_cast<size_t>(op.filter.rounding)]);
  if (!is_nearest && op.antialias) attributes.emplace_back("antialias", 1);
  if (op.filter.kind == Filter::Kind::cubic) attributes.emplace_back("cubic_coeff_a", op.filter.cubic_a);
  if (op.exclude_outside && (op.filter.kind == Filter::Kind::cubic || (!is_nearest && op.antialias))) {
    attributes.emplace_back("exclude_outside", 1);
  }
  return attributes;
}

Value write_resize(const NodeWriter& w, const Resize& op) {
  const Value x = w[0];
  const bool is_nearest = op.filter.kind == Filter::Kind::nearest;
  const std::optional<AttributeList> attributes = resize_attributes(w, op);
  if (!attributes ||
      !(DTypes{DType::f16, DType::f32}.has(x.dtype()) || (is_nearest && (kBytes | DTypes{DType::i32}).has(x.dtype()))))
    return {};
  Axes axes;
  std::vector<double> scales;
  bool sizes_serve = true;
  bool scales_serve = true;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto& [in, out] = std::tie(x.dim(axis), op.shape[axis]);
    const Dim ratio = floor_div(out, max(in, 1).is_constant() ? max(in, 1) : in);
    const double whole = ratio.is_constant() && ratio * in == out ? static_cast<double>(ratio.value()) : 0;
    const double given = op.scales.empty() ? 0 : op.scales[axis];
    const double scale = scales.emplace_back(given != 0 ? given : whole);
    if (scale != 1 || in != out) axes.push_back(axis);
    if (is_nearest && in != out && !picks_same_pixels(w.b, op, axis, in)) return {};
    const bool is_fixed = in.is_constant() && out.is_constant();
    sizes_serve &= scale == whole || given == 0 ||
                   (is_fixed && static_cast<float>(out.lowest() / in.lowest()) == static_cast<float>(given));
    // Shape inference multiplies in double precision, and runtimes in single.
    scales_serve &= scale > 0 && scaled_size(in, w.b.scalar(DType::f32, scale)) == out &&
                    (!is_fixed || std::floor(in.lowest() * static_cast<float>(scale)) == out.lowest());
  }
  if (!is_usual(op, axes, x.rank()) || !(scales_serve || sizes_serve)) return {};
  const Value none = w.opset < 13 ? w.b.constant(Tensor(DType::f32, {0})) : Value();
  if (!scales_serve) return w.emit("Resize", {x, none, none, w.b.sizes(op.shape)}, *attributes);
  return w.emit("Resize", {x, none, w.b.constant(make_tensor(DType::f32, {x.rank()}, scales))}, *attributes);
}

Value write_roi_pool(const NodeWriter& w, const RoiPool& op) {
  if (const Value wide = w.widened(kFloats)) return wide;
  const Value corners = cast(w[1], w[0].dtype());
  if (op.kind == RoiPool::Kind::max) {
    const Value regions = concat({unsqueeze(cast(w[2], corners.dtype()), {1}), corners}, 1);
    return w.emit("MaxRoiPool", {w[0], regions},
                  {{"pooled_shape", Sizes{op.rows, op.columns}}, {"spatial_scale", op.scale}});
  }
  AttributeList attributes = {{"mode", op.kind == RoiPool::Kind::align_mean ? "avg" : "max"},
                              {"output_height", op.rows},
                              {"output_width", op.columns},
                              {"sampling_ratio", std::max<int64_t>(op.samples, 0)},
                              {"spatial_scale", op.scale}};
  expect(!op.half_pixel || w.opset >= 16, "RoiAlign cannot put pixel centres at halves");
  if (w.opset >= 16)
    attributes.emplace_back("coordinate_transformation_mode", op.half_pixel ? "half_pixel" : "output_half_pixel");
  return w.emit("RoiAlign", {w[0], corners, as_int64(w[2])}, std::move(attributes));
}

Value write_grid_sample(const NodeWriter& w, const GridSample& op) {
  const bool is_new = w.opset >= 20;
  if (!w.has("GridSample") || w[0].dtype() != DType::f32 || w[1].dtype() != DType::f32) return {};
  if (w[0].rank() != 4 && !(is_new && w[0].rank() == 5 && op.filter.kind == Filter::Kind::linear)) return {};
  if (op.filter.kind == Filter::Kind::nearest ? op.filter.rounding != Filter::Rounding::half_even
                                              : op.filter.cubic_a != -0.75)
    return {};
  if (op.border && op.border != Border::edge && op.border != (op.align_corners ? Border::reflect : Border::symmetric))
    return {};
  const std::array modes = {"nearest", is_new ? "linear" : "bilinear", is_new ? "cubic" : "bicubic"};
  const char* padding = !op.border ? "zeros" : op.border == Border::edge ? "border" : "reflection";
  return w.emit("GridSample", w.node.inputs,
                {{"mode", modes[static_cast<size_t>(op.filter.kind)]},
                 {"padding_mode", padding},
                 {"align_corners", op.align_corners}});
}

constexpr Row kRows[] = {
    row<GridSample, write_grid_sample>(), row<ConvTranspose, write_conv_transpose>(),
    row<Extend, write_extend>(),          row<Resize, write_resize>(),
    row<RoiPool, write_roi_pool>(),
};

}  // namespace

std::span<const Row> picture_rows() { return kRows; }

}  // namespace ferrule::onnx_writer
