// Products with constant weights, on the kernels of kernels/tiles.c and kernels/dots.c.
#include <algorithm>

#include "backends/c/nest.h"
#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/conv.h"

namespace ferrule::c {
namespace {

using Method = Product::Method;

/// The packed inputs of a deeper product would take more memory than its speed is worth.
constexpr int64_t kMostDepth = 2400;
/// Tiles read all the rows of a matrix in one step. Past so many floats, a step takes a row.
constexpr int64_t kMostWholeFloats = 4096;
/// So many products of 16 bits and 9 fit in 32.
constexpr int64_t kMostTaps = 255;

bool is_real(const Product& product) { return is_float(product.input.dtype()); }
bool is_bytes(const Product& product) { return size_of(product.input.dtype()) == 1; }

std::string kernel(std::string_view stem, const Product& product) {
  return fmt::format("fr_{}_{}", stem, is_real(product) ? "floats" : is_bytes(product) ? "bytes" : "shorts");
}

DType sum_type(const Product& product) {
  return is_real(product) ? DType::f32 : is_bytes(product) ? DType::i32 : DType::i64;
}

/// Adds the arguments with which a kernel reads bytes of either kind as signed ones.
Names with_zero_point(Names arguments, const Product& product) {
  const int flip = product.input.dtype() == DType::u8 ? 128 : 0;
  if (is_bytes(product))
    arguments.insert(arguments.end(), {std::to_string(flip), std::to_string(product.zero_point - flip)});
  return arguments;
}

/// Adds the arguments that the kernels of dots.c end with.
Names with_offsets(Names arguments, const Product& product) {
  if (!is_real(product)) arguments.push_back(std::to_string(product.weight_offset));
  return with_zero_point(std::move(arguments), product);
}

/// How a column of tiles.c is made: of runs of adjacent inputs, each padded to whole words.
struct Runs {
  int64_t count;
  int64_t length;
  int64_t padded_length;

  Runs(Value result, bool is_real) {
    const auto* conv = result.as<Conv>();
    const bool joins_taps = conv != nullptr && conv->window.dilations.back() == 1;
    const int64_t width = joins_taps ? conv->window.kernel.back() : 1;
    count = conv != nullptr ? product(conv->window.kernel) / width : 1;
    length = width * result.operand(0).dim(-1).value();
    padded_length = round_up(length, is_real ? 1 : 4);
  }
  int64_t depth() const { return count * padded_length; }
};

/// Four weights of one channel as the bytes of a word, or one float as it is; and those of two channels in turn.
Tensor interleaved(const std::vector<double>& weights, int64_t depth, bool as_bytes) {
  const int64_t per_word = as_bytes ? 4 : 1;
  std::vector<double> words(weights.size() / per_word);
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const int64_t channel = i / depth;
    const int64_t k = i % depth;
    double& word = words[(channel / 2 * depth + k) / per_word * 2 + channel % 2];
    word += as_bytes ? (static_cast<uint32_t>(static_cast<int>(weights[i])) & 0xff) << k % 4 * 8 : weights[i];
  }
  return make_tensor(as_bytes ? DType::u32 : DType::f32, {std::ssize(words)}, words);
}

std::vector<double> transposed(const std::vector<double>& values, const Sizes& shape, const Axes& permutation) {
  std::vector<double> moved;
  moved.reserve(values.size());
  for_each_offset(permute(shape, permutation), permute(dense_strides(shape), permutation),
                  [&](int64_t offset) { moved.push_back(values[offset]); });
  return moved;
}

std::optional<Method> method_for(Value result, bool is_real) {
  const auto* conv = result.as<Conv>();
  const Value weights = result.operand(1);
  if (conv == nullptr && weights.rank() != 2) return std::nullopt;
  bool is_pointwise = true;
  if (conv != nullptr) {
    const Window& window = conv->window;
    if (!window.channels_last || window.rank() == 0) return std::nullopt;
    if (weights.dim(0) == conv->groups && weights.dim(1) == 1 && product(window.kernel) <= kMostTaps)
      return Method::taps;
    if (conv->groups != 1) return std::nullopt;
    is_pointwise =
        product(window.kernel) == 1 && window.before == Shape(window.rank(), 0) && window.after == window.before;
  }
  const bool is_deep = Runs(result, is_real).depth() > kMostDepth;
  const bool is_long = is_real && conv == nullptr && product(result.operand(0).shape()).value() > kMostWholeFloats;
  return is_pointwise && (is_deep || is_long || result.dim(-2) == 1) ? Method::dots : Method::tiles;
}

}  // namespace

std::optional<Product> Product::of(Value result) {
  const Value x = result.operand(0);
  const Value weights = result.operand(1);
  const std::optional<Centered> centered = as_centered(x);
  const bool is_real = result.dtype() == DType::f32;
  const DType narrow = centered ? centered->integers.dtype() : x.dtype();
  const bool is_narrow = centered && (size_of(narrow) == 1 ? result.dtype() == DType::i32
                                                           : narrow == DType::i16 && centered->zero_point == 0);
  if ((!is_real && !is_narrow) || !weights.node->is_constant || !is_constant(x.shape()) || product(x.shape()) == 0 ||
      !is_constant(result.shape()))
    return std::nullopt;
  const std::optional<Method> method = method_for(result, is_real);
  if (!method) return std::nullopt;

  Axes order = axis_range(0, weights.rank());
  std::rotate(order.begin() + (result.as<Conv>() ? 1 : 0), order.begin() + (result.as<Conv>() ? 2 : 1), order.end());
  std::vector<double> values = transposed(widen<double>(evaluate(weights)), to_sizes(weights.shape()), order);
  if (is_real) return Product{*method, result, x, 0, std::move(values), 0};
  const auto [low, high] = std::ranges::minmax(values);
  if (high - low > UINT8_MAX || low < -UINT8_MAX || high > UINT8_MAX) return std::nullopt;
  const double offset = low < INT8_MIN || high > INT8_MAX ? high - INT8_MAX : 0;
  for (double& value : values) value -= offset;
  return Product{
      *method, result, centered->integers, centered->zero_point, std::move(values), static_cast<int64_t>(offset)};
}

void Nest::pack_column(const Product& product, const std::string& target, const std::string& place, Index line) {
  const Shape& shape = product.input.shape();
  const Runs runs(product.result, is_real(product));
  const auto* conv = product.result.as<Conv>();
  line.insert(line.end(), {{conv != nullptr ? "0" : place}, {"0"}});
  std::string length = code_.size(shape.back());
  std::string start = "0";
  std::string run = "0";
  if (conv != nullptr) {
    const Window& window = conv->window;
    const int last = window.rank() - 1;
    length = code_.size(shape[last + 1] * shape.back());
    Sizes counts = window.kernel;
    if (window.dilations.back() == 1) counts.back() = 1;
    Names numbers;
    for (int axis = 0; axis < last; ++axis) {
      Coordinate& wanted = line[axis + 1] =
          tap(window, axis, line[axis + 1], numbers.emplace_back(code_.loop(counts[axis])));
      if (window.before[axis] == 0 && window.after[axis] == 0) continue;
      // A line in the padding is one of no length.
      const std::string nearest =
          code_.define(DType::i32, fmt::format("fr_clamp({}, 0, {})", wanted.text, shape[axis + 1] - 1));
      length = fmt::format("({} == {} ? {} : 0)", nearest, wanted.text, length);
      wanted.text = nearest;
    }
    start =
        code_.offset({tap(window, last, {place}, numbers.emplace_back(code_.loop(counts[last]))).text}, {shape.back()});
    run = code_.offset(numbers, dense_strides(to_shape(counts)));
  }
  const std::string source = "&" + at(function_.dense(product.input), shape, line);
  const std::string column = run == "0" ? target : fmt::format("{} + ({}) * {}", target, run, 2 * runs.padded_length);
  code_.line("{};",
             call(kernel("pack", product),
                  with_zero_point({column, source, length, start, std::to_string(runs.padded_length)}, product)));
}

std::string Nest::open_tiles(const Product& product, Index& index) {
  const Runs runs(product.result, is_real(product));
  const int64_t places = product.result.dim(-2).value();
  const int64_t outputs = product.result.dim(-1).value();
  // A last channel of ones gives the sum of the inputs, which puts the weights' offset back.
  const int64_t channels = round_up(outputs + (product.weight_offset != 0 ? 1 : 0), 2);
  std::vector<double> matrix(channels * runs.depth());
  for (int64_t run = 0; run < (outputs + (product.weight_offset != 0 ? 1 : 0)) * runs.count; ++run) {
    for (int64_t k = 0; k < runs.length; ++k)
      matrix[run * runs.padded_length + k] = run < outputs * runs.count ? product.weights[run * runs.length + k] : 1;
  }
  const std::string column =
      function_.scratch(code_, "column", is_real(product) ? DType::f32 : DType::i16, 2 * runs.depth());
  const std::string sums = function_.scratch(code_, "sums", sum_type(product), 2 * channels);

  const std::string pair = code_.loop("0", std::to_string(ceil_div(places, 2)));
  const int depth = code_.depth();
  const std::string half = code_.loop(2);
  const std::string wanted = fmt::format("2 * {} + {}", pair, half);
  pack_column(product, fmt::format("{} + {}", column, code_.offset({half}, {is_real(product) ? 1 : 2})),
              code_.define(DType::i32, places % 2 == 0 ? wanted : fmt::format("fr_min({}, {})", wanted, places - 1)),
              index);
  code_.close(depth);
  const std::string weights =
      code_.read(function_.constant("weights", interleaved(matrix, runs.depth(), !is_real(product))));
  code_.line("{}({}, {}, {}, {}, {});", kernel("multiply", product), sums, column, weights, channels, runs.depth());

  const std::string side = code_.loop("0", places % 2 == 0 ? "2" : fmt::format("fr_min(2, {} - 2 * {})", places, pair));
  index.push_back({fmt::format("(2 * {} + {})", pair, side)});
  index.push_back({code_.loop(outputs)});
  std::string sum = fmt::format("{}[{}]", sums, code_.offset({index.back().text, side}, {2, 1}));
  if (product.weight_offset == 0) return sum;
  return fmt::format("{} + {} * {}[{} + {}]", sum, product.weight_offset, sums, 2 * outputs, side);
}

std::string Nest::open_dots(const Product& product, Index& index) {
  const int64_t outputs = product.result.dim(-1).value();
  const int64_t depth = product.input.dim(-1).value();
  Index source = index;
  if (const auto* conv = product.result.as<Conv>()) {
    for (int i = 0; i < conv->window.rank(); ++i) source[i + 1] = tap(conv->window, i, index[i + 1], "0");
  }
  source.push_back({"0"});
  const std::string row = "&" + at(function_.dense(product.input), product.input.shape(), source);
  const std::string weights = code_.read(function_.constant(
      "weights", make_tensor(is_real(product) ? DType::f32 : DType::i8, {outputs, depth}, product.weights)));
  const std::string pair = code_.loop("0", std::to_string(ceil_div(outputs, 2)));
  const std::string count = outputs % 2 == 0 ? "2" : fmt::format("fr_min(2, {} - 2 * {})", outputs, pair);
  const std::string first = fmt::format("{} + {} * {}", weights, pair, 2 * depth);
  const std::string second =
      outputs % 2 == 0 ? fmt::format("{} + {}", first, depth) : fmt::format("{} + ({} - 1) * {}", first, count, depth);
  code_.line("{} sums[2];", type_name(sum_type(product)));
  code_.line("{};",
             call(kernel("dot", product), with_offsets({"sums", row, first, second, std::to_string(depth)}, product)));
  const std::string side = code_.loop("0", count);
  index.push_back({fmt::format("(2 * {} + {})", pair, side)});
  return fmt::format("sums[{}]", side);
}

std::string Nest::open_taps(const Product& product, Index& index) {
  const Window& window = product.result.as<Conv>()->window;
  const int64_t channels = product.result.dim(-1).value();
  Sizes shape = window.kernel;
  shape.push_back(channels);
  const Tensor weights = make_tensor(is_real(product) ? DType::f32 : DType::i8, shape,
                                     transposed(product.weights, {channels, ferrule::product(window.kernel)}, {1, 0}));
  const std::string sums = function_.scratch(code_, "sums", is_real(product) ? DType::f32 : DType::i32, channels);
  code_.line("memset({}, 0, {});", sums, channels * 4);
  const int depth = code_.depth();
  index.push_back({"0"});
  Index taps;
  const Index source = open_window(window, product.input, index, taps);
  taps.push_back({"0"});
  const std::string pixel = "&" + at(function_.dense(product.input), product.input.shape(), source);
  const std::string tap = "&" + at(function_.constant("weights", weights), to_shape(shape), taps);
  code_.line("{};", call(kernel("tap", product), with_offsets({sums, pixel, tap, std::to_string(channels)}, product)));
  code_.close(depth);
  index.back() = {code_.loop(channels)};
  return fmt::format("{}[{}]", sums, index.back().text);
}

void Nest::open_product(const Product& product, Index& index) {
  const Node& node = *product.result.node;
  const DType dtype = node.type().dtype;
  std::string total = code_.define(dtype, product.method == Method::tiles  ? open_tiles(product, index)
                                          : product.method == Method::dots ? open_dots(product, index)
                                                                           : open_taps(product, index));
  if (node.inputs.size() > 2) {
    function_.name_constant(node.inputs[2], "bias");
    total = code_.define(dtype, next_total(Reduce::Kind::sum, {dtype}, total, element(node.inputs[2], index)));
  }
  computed_[node.id] = total;
}

}  // namespace ferrule::c
