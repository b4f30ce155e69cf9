#include "backends/c/nest.h"

#include <algorithm>

#include "backends/c/scalar.h"
#include "core/elements.h"
#include "ops/conv.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/sort.h"

namespace ferrule::c {
namespace {

/// Planning takes time with the square of this.
constexpr int64_t kMostRows = 256;
/// A longer sum of floats would lose too much to rounding.
constexpr int64_t kLongestFloatSum = 4096;

bool is_elementwise(const Op& op) {
  return op.as<Unary>() || op.as<Binary>() || op.as<Select>() || op.as<Cast>() || op.as<Requantize>();
}

DType total_type(Reduce::Kind kind, DType dtype, int64_t count) {
  if (is_float(dtype)) return kind <= Reduce::Kind::product && count > kLongestFloatSum ? DType::f64 : dtype;
  return kind == Reduce::Kind::mean ? DType::i64 : dtype;
}

/// How many taps of a window that starts at `start` lie before `end`.
std::string taps_before(const Window& window, int axis, const Coordinate& output, int64_t end) {
  return fmt::format("fr_taps({} - {} * {}, {}, {})", end + window.before[axis].value(), output.text,
                     window.strides[axis], window.dilations[axis], window.kernel[axis]);
}

}  // namespace

bool fits_nest(const Node& node) {
  const Op& op = node.op;
  return is_elementwise(op) || op.as<Gather>() || op.as<Reduce>() || op.as<ArgReduce>() || op.as<Pool>() ||
         op.as<Conv>() || op.as<MatMul>();
}

bool reads_in_place(const Node& node, size_t input) {
  return is_elementwise(node.op) || (node.op.as<Gather>() && input == 1 && node.inputs[0].rank() == 1);
}

void add_nest(Function& function, Value root) { Nest(function, root).write(); }

void Nest::write() {
  const Sizes shape = sizes_of(root_);
  const Value product = function_.product_in(root_);
  const std::optional<Tiling> tiling = product ? tiling_of(product) : std::nullopt;
  const Tensor depthwise = product && !tiling ? depthwise_weights(product) : Tensor();
  const size_t looped = shape.size() - (tiling ? 2 : depthwise ? 1 : 0);
  const size_t row_axis = std::ranges::find_if(shape, [](int64_t size) { return size > 1; }) - shape.begin();
  if (row_axis < looped && row_axis + 1 < shape.size() && shape[row_axis] <= kMostRows)
    code_.step.rows = shape[row_axis];

  Index index;
  for (size_t axis = 0; axis < looped; ++axis) {
    const bool is_row = code_.step.rows > 1 && axis == row_axis;
    index.push_back(is_row ? Coordinate{"row", Sweep()} : Coordinate{code_.loop(shape[axis])});
  }
  if (tiling) open_tiles(product, *tiling, index);
  if (depthwise) open_channels(product, depthwise, index);
  const std::string value = computed_.contains(root_.node->id) ? computed_[root_.node->id] : compute(root_, index);

  const std::string out = function_.result(code_, root_);
  const Sizes strides = dense_strides(shape);
  std::vector<std::string> terms;
  for (const Coordinate& coordinate : index) terms.push_back(coordinate.sweep ? "0" : coordinate.text);
  const std::string start =
      code_.step.rows > 1 ? fmt::format("fr_wrap(row * {}, {}_ring) + ", strides[row_axis], out) : "";
  code_.line("{}[{}{}] = {};", out, start, offset_of(terms, strides), value);
  function_.add(std::move(code_));
}

std::string Nest::at(const Place& place, const Sizes& shape, const Index& index) {
  const Sizes strides = plan::strides_for(place.layout, shape).value_or(dense_strides(shape));
  const bool is_dense = place.layout.offset == 0 && place.layout.is_dense();
  std::vector<std::string> terms;
  std::string pointer;
  std::string start;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Coordinate& coordinate = index[index.size() - shape.size() + axis];
    terms.push_back(shape[axis] == 1 ? "0" : coordinate.text);
    if (!coordinate.sweep || shape[axis] == 1 || !is_dense || product(std::span(shape).first(axis)) != 1) continue;
    pointer = code_.read(place, strides[axis], *coordinate.sweep);
    start = fmt::format("fr_wrap({} * {}, {}_ring) + ", std::exchange(terms.back(), "0"), strides[axis], pointer);
  }
  if (pointer.empty()) pointer = code_.read(place);
  return fmt::format("{}[{}{}]", pointer, start, offset_of(terms, strides, place.layout.offset));
}

std::string Nest::element(Value value, const Index& index) {
  if (const Tensor* tensor = constant_of(value); tensor != nullptr && tensor->size() == 1)
    return code_.define(value.dtype(), literal(*tensor));
  const Sizes shape = sizes_of(value);
  if (product(shape) == 0) return code_.define(value.dtype(), "0");
  if (const auto centered = as_centered(value)) {
    const std::string integer = element(centered->integers, index);
    return code_.define(value.dtype(), offset_of({integer}, {1}, -centered->zero_point));
  }
  if (function_.is_inlined(value)) {
    if (!computed_.contains(value.node->id)) computed_.emplace(value.node->id, compute(value, index));
    return computed_[value.node->id];
  }
  Place place = function_.place(value);
  if (!plan::strides_for(place.layout, shape)) place = function_.dense(value);
  return code_.define(value.dtype(), at(place, shape, index));
}

std::string Nest::compute(Value value, const Index& index) {
  if (value.as<Requantize>()) return requantized(value, index);
  if (value.as<Gather>()) return gathered(value, index);
  if (value.as<Reduce>()) return reduced(value, index);
  if (value.as<ArgReduce>()) return best_index(value, index);
  if (value.as<Pool>()) return pooled(value, index);
  if (value.as<Conv>() || value.as<MatMul>()) return summed(value, index);
  std::vector<std::string> in;
  for (const Value input : value.node->inputs) in.push_back(element(input, index));
  const DType from = value.operand(0).dtype();
  if (const auto* op = value.as<Unary>()) return code_.define(value.dtype(), expression(*op, from, in[0]));
  if (const auto* op = value.as<Cast>()) return code_.define(value.dtype(), expression(*op, from, in[0]));
  if (const auto* op = value.as<Binary>()) return code_.define(value.dtype(), expression(*op, from, in[0], in[1]));
  return code_.define(value.dtype(), fmt::format("{} ? {} : {}", in[0], in[1], in[2]));
}

std::string Nest::requantized(Value value, const Index& index) {
  const Requantize& op = *value.as<Requantize>();
  const std::string x = element(value.operand(0), index);
  const auto by_channel = [&](DType dtype, const std::vector<double>& numbers) {
    if (std::ranges::count(numbers, numbers[0]) == std::ssize(numbers)) return literal(dtype, numbers[0]);
    const Sizes shape = {std::ssize(numbers)};
    return at(function_.constant(make_tensor(dtype, shape, numbers)), shape,
              {index[normalize_axis(op.axis, value.rank())]});
  };
  const int64_t low = op.low - op.zero_point;
  const int64_t high = op.high - op.zero_point;
  const auto limited = [&](const std::string& scaled, bool is_short) {
    return code_.define(op.to, fmt::format("({})(fr_clamp{}({}, {}, {}) + {})", type_name(op.to), is_short ? "" : "64",
                                           scaled, low, high, op.zero_point));
  };
  if (op.rounding == Rounding::float_product)
    return limited(fmt::format("fr_scale_float((float){}, {})", x, by_channel(DType::f32, op.factors)), false);

  const bool is_long = value.operand(0).dtype() == DType::i64;
  std::vector<double> multipliers;
  std::vector<double> shifts;
  for (const double factor : op.factors) {
    const FixedPoint fixed = FixedPoint::of(factor);
    expect(fixed.exponent < (is_long ? 15 : 31), "the scales give the factor {}, too large for generated C", factor);
    multipliers.push_back(fixed.multiplier);
    shifts.push_back(-fixed.exponent);
  }
  const bool is_short = !is_long && std::ranges::min(shifts) >= 0 && low >= INT32_MIN && high <= INT32_MAX;
  const std::string multiplier = by_channel(DType::i32, multipliers);
  const std::string_view kernel = is_long ? "fr_scale_long" : is_short ? "fr_scale_down" : "fr_scale";
  return limited(fmt::format("{}({}, {}, {})", kernel, x, multiplier, by_channel(DType::i8, shifts)), is_short);
}

std::string Nest::gathered(Value value, const Index& index) {
  const int axis = value.as<Gather>()->axis;
  const auto first = index.begin() + axis;
  const auto last = first + value.operand(1).rank();
  const std::string chosen = element(value.operand(1), {first, last});
  Index source(index.begin(), first);
  source.push_back({fmt::format("fr_index({}, {})", chosen, value.operand(0).dim(axis))});
  source.insert(source.end(), last, index.end());
  if (value.operand(0).dim(axis) == 1 || product(value.operand(0).shape()) == 0 || scalar_of(value.operand(0)))
    code_.line("(void){};", chosen);
  return element(value.operand(0), source);
}

std::string Nest::reduced(Value value, const Index& index) {
  const auto& [kind, axes] = *value.as<Reduce>();
  const Sizes shape = sizes_of(value.operand(0));
  const int64_t count = product(shape) / product(sizes_of(value));
  const DType wide = total_type(kind, value.dtype(), count);
  const std::string total = code_.define(wide, first_total(kind, wide), false);
  const int depth = code_.open_loops;
  Index source = index;
  for (const int axis : axes) source[axis] = {code_.loop(shape[axis])};
  code_.line("{} = {};", total, next_total(kind, wide, total, element(value.operand(0), source)));
  code_.close(depth);
  if (kind != Reduce::Kind::mean) return wide == value.dtype() ? total : code_.define(value.dtype(), total);
  const std::string of_nothing = is_float(wide) ? "NAN" : "0";
  return code_.define(value.dtype(), count == 0 ? of_nothing : fmt::format("{} / {}", total, count));
}

std::string Nest::best_index(Value value, const Index& index) {
  const auto [axis, largest] = *value.as<ArgReduce>();
  const Value x = value.operand(0);
  Index source = index;
  source[axis] = {"0"};
  const std::string best = code_.define(x.dtype(), element(x, source), false);
  std::string place = code_.define(DType::i64, "0", false);
  source[axis] = {code_.loop("1", to_string(x.dim(axis)))};
  const std::string next = element(x, source);
  const std::string or_nan = is_float(x.dtype()) ? fmt::format(" || (isnan({}) && !isnan({}))", next, best) : "";
  code_.line("if ({0} {1} {2}{3}) {2} = {0}, {4} = {5};", next, largest ? '>' : '<', best, or_nan, place,
             source[axis].text);
  code_.close(code_.open_loops - 1);
  return place;
}

Coordinate Nest::tap(const Window& window, int axis, const Coordinate& output, const std::string& number) {
  const int64_t first = -window.before[axis].value();
  Coordinate found = {"(" + offset_of({output.text, number}, {window.strides[axis], window.dilations[axis]}, first) +
                      ")"};
  if (output.sweep) found.sweep = {window.strides[axis], first, window.extent(axis)};
  return found;
}

Index Nest::open_window(const Window& window, Value x, Index index, Index& taps) {
  for (int i = 0; i < window.rank(); ++i) {
    Coordinate& place = index[window.spatial_axis(i)];
    const int64_t size = x.dim(window.spatial_axis(i)).value();
    taps.push_back({code_.loop(taps_before(window, i, place, 0), taps_before(window, i, place, size))});
    place = tap(window, i, place, taps.back().text);
  }
  return index;
}

std::string Nest::pooled(Value value, const Index& index) {
  const Pool& op = *value.as<Pool>();
  const Value x = value.operand(0);
  const Reduce::Kind kind = op.kind == Pool::Kind::max   ? Reduce::Kind::max
                            : op.kind == Pool::Kind::sum ? Reduce::Kind::sum
                                                         : Reduce::Kind::mean;
  const DType wide = total_type(kind, x.dtype(), product(op.window.kernel));
  const std::string total = code_.define(wide, first_total(kind, wide), false);
  const int depth = code_.open_loops;
  Index taps;
  code_.line("{} = {};", total, next_total(kind, wide, total, element(x, open_window(op.window, x, index, taps))));
  code_.close(depth);
  if (kind == Reduce::Kind::sum || (kind == Reduce::Kind::max && !is_float(wide)))
    return code_.define(x.dtype(), total);

  std::string count = "1";
  for (int i = 0; i < op.window.rank(); ++i) {
    const Coordinate& place = index[op.window.spatial_axis(i)];
    const int64_t size = x.dim(op.window.spatial_axis(i)).value();
    count +=
        op.kind == Pool::Kind::padded_mean
            ? " * " + taps_before(op.window, i, place, size + op.window.after[i].value())
            : fmt::format(" * ({} - {})", taps_before(op.window, i, place, size), taps_before(op.window, i, place, 0));
  }
  count = code_.define(DType::i32, count);
  const bool is_max = kind == Reduce::Kind::max;
  return code_.define(
      x.dtype(), fmt::format("{} == 0 ? {} : {}{}", count, literal(x.dtype(), is_max ? lowest_of(x.dtype()) : 0), total,
                             is_max ? "" : " / " + count));
}

std::string Nest::summed(Value value, const Index& index) {
  const Values& in = value.node->inputs;
  const DType dtype = value.dtype();
  const auto* conv = value.as<Conv>();
  const Coordinate& channel = conv != nullptr ? index[conv->window.channel_axis()] : index.back();
  std::string total = code_.define(dtype, in.size() > 2 ? element(in[2], {channel}) : "0", false);
  const int depth = code_.open_loops;
  Index left = index;
  Index right = index;
  if (conv != nullptr) {
    right = {channel, {}};
    left = open_window(conv->window, in[0], index, right);
    const Sizes filter = sizes_of(in[1]);
    right[1] = {code_.loop(filter[1])};
    const int64_t outputs = filter[0] / conv->groups;
    const std::string group = conv->groups == 1 ? "0"
                              : outputs == 1    ? channel.text
                                                : fmt::format("{} / {}", channel.text, outputs);
    left[conv->window.channel_axis()] = {"(" + offset_of({group, right[1].text}, {filter[1], 1}) + ")"};
  } else {
    left.back() = right[right.size() - 2] = {code_.loop(in[0].dim(-1).value())};
  }
  const std::string x = element(in[0], left);
  const std::string term = code_.define(dtype, expression(Binary{Binary::Kind::mul}, dtype, x, element(in[1], right)));
  code_.line("{} = {};", total, next_total(Reduce::Kind::sum, dtype, total, term));
  code_.close(depth);
  return total;
}

}  // namespace ferrule::c
