// The elements that each come from a loop over an axis or a window.
#include "backends/c/nest.h"
#include "backends/c/soft.h"
#include "ops/conv.h"
#include "ops/pool.h"
#include "ops/sort.h"

namespace ferrule::c {
namespace {

/// A longer sum of floats would lose too much to rounding.
constexpr int64_t kLongestFloatSum = 4096;

Number total_type(Reduce::Kind kind, Number number, double count) {
  if (is_float(number.dtype))
    return kind <= Reduce::Kind::product && count > kLongestFloatSum ? Number{DType::f64} : number;
  return kind == Reduce::Kind::mean && !number.is_soft && number.dtype != DType::u64 ? Number{DType::i64} : number;
}

}  // namespace

std::string Nest::reduced(Value value, const Index& index) {
  const auto& [kind, axes] = *plain(value.node->op).as<Reduce>();
  const Shape shape = function_.shape_of(value.operand(0));
  const Dim count = product(permute(shape, axes));
  const Number wide = total_type(kind, number_of(value, *value.node), function_.symbols.range(count).high);
  const std::string total = code_.define(wide.dtype, first_total(kind, wide), false);
  const int depth = code_.depth();
  Index source = index;
  for (const int axis : axes) source[axis] = {code_.loop(shape[axis])};
  code_.line("{} = {};", total, next_total(kind, wide, total, element(value.operand(0), source)));
  code_.close(depth);
  if (kind != Reduce::Kind::mean) return wide.dtype == value.dtype() ? total : code_.define(value.dtype(), total);
  return code_.define(value.dtype(), mean_of(wide, total, code_.size(count)));
}

std::string Nest::best_index(Value value, const Index& index) {
  const auto [axis, largest] = *value.as<ArgReduce>();
  const Value x = value.operand(0);
  Index source = index;
  source[axis] = {"0"};
  const std::string best = code_.define(x.dtype(), element(x, source), false);
  std::string place = code_.define(DType::i64, "0", false);
  source[axis] = {code_.loop("1", code_.size(x.dim(axis)))};
  const std::string next = element(x, source);
  const std::string or_nan = is_float(x.dtype()) ? fmt::format(" || (isnan({}) && !isnan({}))", next, best) : "";
  code_.line("if ({0} {1} {2}{3}) {2} = {0}, {4} = {5};", next, largest ? '>' : '<', best, or_nan, place,
             source[axis].text);
  code_.close(code_.depth() - 1);
  return place;
}

Coordinate Nest::tap(const Window& window, int axis, const Coordinate& output, const std::string& number) {
  Coordinate found = moved(output, window.strides[axis], -window.before[axis], number, window.dilations[axis]);
  if (found.sweep) found.sweep->count = window.extent(axis);
  return found;
}

std::string Nest::taps_before(const Window& window, int axis, const Coordinate& output, const Dim& end) {
  const std::string distance = code_.size(end + window.before[axis]);
  return fmt::format("fr_taps({} - {}, {}, {})", distance, code_.offset({output.text}, {window.strides[axis]}),
                     window.dilations[axis], window.kernel[axis]);
}

Index Nest::open_window(const Window& window, Value x, Index index, Index& taps) {
  for (int i = 0; i < window.rank(); ++i) {
    Coordinate& place = index[window.spatial_axis(i)];
    const Dim& size = x.dim(window.spatial_axis(i));
    taps.push_back({code_.loop(taps_before(window, i, place, 0), taps_before(window, i, place, size))});
    place = tap(window, i, place, taps.back().text);
  }
  return index;
}

std::string Nest::pooled(Value value, const Index& index) {
  const Pool& op = *plain(value.node->op).as<Pool>();
  const Value x = value.operand(0);
  const Reduce::Kind kind = op.kind == Pool::Kind::max   ? Reduce::Kind::max
                            : op.kind == Pool::Kind::sum ? Reduce::Kind::sum
                                                         : Reduce::Kind::mean;
  const Number number = number_of(x, *value.node);
  const Number wide = total_type(kind, number, static_cast<double>(product(op.window.kernel)));
  const std::string total = code_.define(wide.dtype, first_total(kind, wide), false);
  const int depth = code_.depth();
  Index taps;
  code_.line("{} = {};", total, next_total(kind, wide, total, element(x, open_window(op.window, x, index, taps))));
  code_.close(depth);
  const bool is_max = kind == Reduce::Kind::max;
  if (kind == Reduce::Kind::sum || (is_max && !wide.is_real())) return code_.define(x.dtype(), total);

  std::string count;
  for (int i = 0; i < op.window.rank(); ++i) {
    const Coordinate& place = index[op.window.spatial_axis(i)];
    const Dim& size = x.dim(op.window.spatial_axis(i));
    count += i == 0 ? "" : " * ";
    count += op.kind == Pool::Kind::padded_mean ? taps_before(op.window, i, place, size + op.window.after[i])
                                                : fmt::format("({} - {})", taps_before(op.window, i, place, size),
                                                              taps_before(op.window, i, place, 0));
  }
  count = code_.define(DType::i32, count.empty() ? "1" : count);
  const double of_nothing = is_max ? lowest_of(number.is_soft ? DType::f32 : x.dtype()) : 0;
  return code_.define(x.dtype(), fmt::format("{} == 0 ? {} : {}", count, literal(number, of_nothing),
                                             is_max ? total : mean_of(wide, total, count)));
}

std::string Nest::summed(Value value, const Index& index) {
  const Values& in = value.node->inputs;
  const DType dtype = value.dtype();
  const auto* conv = value.as<Conv>();
  const Coordinate& channel = conv != nullptr ? index[conv->window.channel_axis()] : index.back();
  function_.name_constant(in[1], "weights");
  std::string total = code_.define(dtype, in.size() > 2 ? element(in[2], {channel}) : "0", false);
  const int depth = code_.depth();
  Index left = index;
  Index right = index;
  if (conv != nullptr) {
    right = {channel, {}};
    left = open_window(conv->window, in[0], index, right);
    const Sizes filter = to_sizes(function_.shape_of(in[1]));
    right[1] = {code_.loop(filter[1])};
    const int64_t outputs = filter[0] / conv->groups;
    const std::string group = conv->groups == 1 ? "0"
                              : outputs == 1    ? channel.text
                                                : fmt::format("{} / {}", channel.text, outputs);
    left[conv->window.channel_axis()] = moved({group}, filter[1], 0, right[1].text);
  } else {
    left.back() = right[right.size() - 2] = {code_.loop(in[0].dim(-1))};
  }
  const std::string x = element(in[0], left);
  const std::string term = code_.define(dtype, expression({Binary::Kind::mul}, {dtype}, x, element(in[1], right)));
  code_.line("{} = {};", total, next_total(Reduce::Kind::sum, {dtype}, total, term));
  code_.close(depth);
  return total;
}

}  // namespace ferrule::c
