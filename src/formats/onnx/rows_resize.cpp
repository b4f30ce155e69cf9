#include <algorithm>

#include "core/elements.h"
#include "formats/onnx/table.h"
#include "ops/range.h"
#include "ops/rearrange.h"
#include "ops/resize.h"

// The operators that change the sizes of a picture, or sample it.
namespace ferrule::onnx {
namespace {

/// The listed axes, or with no list all of them.
Axes chosen_axes(const std::optional<Sizes>& listed, Value x, size_t wanted) {
  Axes axes = listed ? Axes() : axis_range(0, x.rank());
  for (const int64_t axis : listed.value_or(Sizes())) {
    expect(std::ranges::count(axes, normalize_axis(axis, x.rank())) == 0, "the axes {} name one twice", *listed);
    axes.push_back(normalize_axis(axis, x.rank()));
  }
  expect(axes.size() == wanted, "there are {} values for the axes {}", wanted, axes);
  return axes;
}

std::optional<Sizes> axes_attribute(NodeReader& n) {
  return n.has("axes") ? std::optional(n.integers("axes")) : std::nullopt;
}

/// One element of a vector, as a scalar. Exporters compute vectors of which only some elements vary, so this looks a
/// few steps back for a constant.
Value element_of(Value vector, int64_t i, int steps = 4) {
  const auto operand = [&](size_t k) { return element_of(vector.operand(k), i, steps - 1); };
  if (product(vector.shape()) == 1) return reshape(vector, {});
  if (steps > 0 && vector.as<Cast>()) return cast(operand(0), vector.dtype());
  if (steps > 0 && vector.as<Binary>()) return binary(vector.as<Binary>()->kind, operand(0), operand(1));
  if (steps > 0 && vector.as<Concat>()) {
    for (const Value part : vector.node->inputs) {
      if (i < part.dim(0).value()) return element_of(part, i, steps - 1);
      i -= part.dim(0).value();
    }
  }
  return reshape(narrow(vector, 0, i, 1), {});
}

Values elements_of(Value vector) {
  expect(vector.rank() == 1 && vector.dim(0).value() <= 2 * kMaxRank, "expected a short list, got {}", vector.type());
  Values elements;
  for (int64_t i = 0; i < vector.dim(0).value(); ++i) elements.push_back(element_of(vector, i));
  return elements;
}

/// A resize, as it is put together from a node.
struct Resizing {
  Value x;
  Resize op = {.shape = x.shape(), .divides_by_scale = true};
  std::vector<ResizeAxis> run_time = std::vector<ResizeAxis>(x.rank());

  void set(int axis, const Dim& size, Value scale) {
    op.shape[axis] = size;
    op.scales.resize(x.rank());
    op.scales[axis] = scalar_of(scale).value_or(0);
    if (!scalar_of(scale)) run_time[axis].scale = scale;
  }

  Axes scale_by(Value scales, const std::optional<Sizes>& listed) {
    const Values factors = elements_of(scales);
    Axes axes = chosen_axes(listed, x, factors.size());
    for (size_t i = 0; i < axes.size(); ++i) set(axes[i], scaled_size(x.dim(axes[i]), factors[i]), factors[i]);
    return axes;
  }

  Axes fit(const Shape& sizes, const std::optional<Sizes>& listed, int policy) {
    enum Policy : uint8_t { kStretch, kNotLarger };
    Axes axes = chosen_axes(listed, x, sizes.size());
    for (size_t i = 0; i < axes.size(); ++i) op.shape[axes[i]] = sizes[i];
    if (policy == kStretch) return axes;
    const auto real = [&](const Dim& size) { return cast(x.builder().size(size), DType::f32); };
    Value scale;
    for (const int axis : axes) {
      const Value own = real(op.shape[axis]) / real(x.dim(axis));
      scale = !scale ? own : policy == kNotLarger ? minimum(scale, own) : maximum(scale, own);
    }
    for (const int axis : axes)
      set(axis, x.builder().read_sizes(cast(scale * real(x.dim(axis)) + 0.5, DType::i64))[0], scale);
    return axes;
  }

  Value finish(double outside = 0) const {
    const auto is_needed = [](const ResizeAxis& axis) { return axis.scale || axis.start || axis.ceils_when_shrinking; };
    return std::ranges::any_of(run_time, is_needed) ? resize(x, op, run_time, outside) : resize(x, op);
  }
};

/// Upsample, and Resize in opset 10. Their text leaves coordinates and rounding open, so these are ONNX Runtime's.
Value upsample(NodeReader& n) {
  Resizing resizing{n.input(0)};
  const bool is_nearest = n.choice("mode", {"nearest", "linear", "bilinear"}) == 0;
  resizing.op.filter.kind = is_nearest ? Filter::Kind::nearest : Filter::Kind::linear;
  const Value scales = n.opset >= 9 ? n.input(1)
                       : n.opset >= 7
                           ? n.b.constant(n.list("scales"))
                           : n.b.constant(make_tensor<double>(
                                 DType::f32, {4}, {1, 1, n.number("height_scale"), n.number("width_scale")}));
  for (const int axis : resizing.scale_by(scales, {})) {
    resizing.run_time[axis].ceils_when_shrinking = is_nearest && resizing.op.scales[axis] < 1;
  }
  return resizing.finish();
}

Value resize_row(NodeReader& n) {
  Resizing resizing{n.input(0)};
  Resize& op = resizing.op;
  // These lists follow the order of the enumerations.
  op.filter.kind = static_cast<Filter::Kind>(n.choice("mode", {"nearest", "linear", "cubic"}));
  op.filter.rounding = static_cast<Filter::Rounding>(
      n.choice("nearest_mode", {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"}, "round_prefer_floor"));
  const int coordinates = n.choice("coordinate_transformation_mode",
                                   {"asymmetric", "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                                    "tf_half_pixel_for_nn", "align_corners", "tf_crop_and_resize"},
                                   "half_pixel");
  const bool crops = coordinates > static_cast<int>(Resize::Coordinates::align_corners);
  op.coordinates = crops ? Resize::Coordinates::align_corners : static_cast<Resize::Coordinates>(coordinates);
  op.filter.cubic_a = n.number("cubic_coeff_a", -0.75);
  op.exclude_outside = n.flag("exclude_outside");
  op.antialias = n.flag("antialias");

  // An empty tensor also stands for an omitted input.
  const auto is_given = [&](size_t i) { return n.optional(i) && product(n.input(i).shape()) != 0; };
  const bool has_scales = is_given(2);
  const bool has_sizes = is_given(3);
  expect(has_scales || has_sizes, "there are neither scales nor sizes");
  const int policy = n.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const Axes axes = has_sizes ? resizing.fit(n.sizes(3), axes_attribute(n), policy)
                              : resizing.scale_by(n.input(2), axes_attribute(n));
  if (is_given(1) && crops) {
    const Values ends = elements_of(n.input(1));
    expect(ends.size() == 2 * axes.size(), "the region {} does not suit the axes {}", n.input(1).type(), axes);
    for (size_t i = 0; i < axes.size(); ++i) {
      ResizeAxis& axis = resizing.run_time[axes[i]];
      const bool is_whole = scalar_of(ends[i]) == 0 && scalar_of(ends[i + axes.size()]) == 1;
      if (is_whole && op.shape[axes[i]] == resizing.x.dim(axes[i])) continue;
      axis.start = ends[i];
      axis.end = ends[i + axes.size()];
    }
  }
  return resizing.finish(n.number("extrapolation_value", 0));
}

Value grid_sample_row(NodeReader& n) {
  constexpr Filter::Kind kKinds[] = {Filter::Kind::linear, Filter::Kind::nearest, Filter::Kind::cubic};
  const Filter::Kind kind = kKinds[n.opset < 20 ? n.choice("mode", {"bilinear", "nearest", "bicubic"})
                                                : n.choice("mode", {"linear", "nearest", "cubic"})];
  const bool align_corners = n.flag("align_corners");
  const std::optional<Border> borders[] = {std::nullopt, Border::edge,
                                           align_corners ? Border::reflect : Border::symmetric};
  return grid_sample(n.input(0), n.input(1), {kind, Filter::Rounding::half_even},
                     borders[n.choice("padding_mode", {"zeros", "border", "reflection"})], align_corners);
}

Value affine_grid_row(NodeReader& n) {
  const Shape shape = n.sizes(1);
  expect(shape.size() == 4 || shape.size() == 5, "the size {} has neither two spatial axes nor three", shape);
  return affine_grid(n.input(0), {shape.begin() + 2, shape.end()}, n.flag("align_corners"));
}

Value pad_row(NodeReader& n) {
  const Value x = n.input(0);
  const Shape amounts = n.opset < 11 ? to_shape(n.integers(n.opset < 2 ? "paddings" : "pads")) : n.sizes(1);
  expect(amounts.size() % 2 == 0, "the pads {} do not come in pairs", amounts);
  const Axes axes =
      chosen_axes(n.has_input(3) ? std::optional(n.known_integers(3)) : std::nullopt, x, amounts.size() / 2);
  Shape before(x.rank(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = amounts[i];
    after[axes[i]] = amounts[i + axes.size()];
  }
  const Value value = n.opset < 11 ? scalar_like(x, n.number("value", 0)) : n.optional(2);
  constexpr std::optional<Border> kBorders[] = {std::nullopt, Border::edge, Border::reflect, Border::wrap};
  if (const auto border = kBorders[n.choice("mode", {"constant", "edge", "reflect", "wrap"})])
    return extend(x, before, after, *border);
  return pad(x, before, after, value && product(value.shape()) != 0 ? value : Value());
}

Value center_crop_pad(NodeReader& n) {
  const Value x = n.input(0);
  const Shape sizes = n.sizes(1);
  Shape before(x.rank(), 0);
  Shape after = before;
  for (size_t i = 0; const int axis : chosen_axes(axes_attribute(n), x, sizes.size())) {
    const Dim growth = sizes[i++] - x.dim(axis);
    before[axis] = floor_div(growth + less(growth, 0), 2);  // The odd element comes or goes at the end.
    after[axis] = growth - before[axis];
  }
  return pad(x, before, after);
}

Blocks blocks(NodeReader& n) {
  return {Sizes(2, n.integer("blocksize")), false, n.choice("mode", {"DCR", "CRD"}) == 0 ? 1 : 0};
}

constexpr Row kRows[] = {
    {"AffineGrid", 20, affine_grid_row},
    {"CenterCropPad", 18, center_crop_pad},
    {"DepthToSpace", 1, [](NodeReader& n) { return depth_to_space(n.input(0), blocks(n)); }},
    {"GridSample", 16, grid_sample_row},
    {"Pad", 1, pad_row},
    {"Resize", 10, upsample},
    {"Resize", 11, resize_row},
    {"SpaceToDepth", 1, [](NodeReader& n) { return space_to_depth(n.input(0), blocks(n)); }},
    {"Upsample", 1, upsample},
};

}  // namespace

Rows resize_rows() { return kRows; }

}  // namespace ferrule::onnx
