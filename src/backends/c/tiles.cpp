// Products with constant weights, on the kernels of kernels/products.c.
#include <algorithm>

#include "backends/c/nest.h"
#include "backends/c/scalar.h"
#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/conv.h"

namespace ferrule::c {
namespace {

/// The packed inputs of a deeper product would take more memory than its speed is worth.
constexpr int64_t kMostDepth = 2400;

/// Four weights of one channel as the bytes of a word, or one as it is; and those of two channels in turn.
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

/// The arguments with which a kernel reads bytes of either kind as signed ones.
std::string flip_and_zero(Value bytes, int64_t zero_point) {
  const int flip = bytes.dtype() == DType::u8 ? 128 : 0;
  return fmt::format("{}, {}", flip, zero_point - flip);
}

}  // namespace

std::optional<Nest::Tiling> Nest::tiling_of(Value product) {
  const auto* conv = product.as<Conv>();
  const Value weights = product.operand(1);
  const std::optional<Centered> centered = as_centered(product.operand(0));
  const bool is_bytes = product.dtype() == DType::i32 && centered && bits_of(centered->integers.dtype()) == 8;
  const bool suits = conv != nullptr ? conv->groups == 1 && conv->window.channels_last && conv->window.rank() > 0 &&
                                           conv->window.dilations.back() == 1
                                     : weights.rank() == 2;
  const Sizes shape = sizes_of(weights);
  if (!suits || !weights.node->is_constant || (!is_bytes && product.dtype() != DType::f32) || product.dim(-2) == 1 ||
      ferrule::product(product.operand(0).shape()) == 0)
    return std::nullopt;

  const int64_t outputs = product.dim(-1).value();
  const int64_t inputs = product.operand(0).dim(-1).value();
  const int64_t width = conv != nullptr ? shape.back() : 1;
  const int64_t taps = ferrule::product(shape) / outputs / inputs;
  Tiling tiling = {is_bytes ? centered->integers : product.operand(0)};
  tiling.run = round_up(width * inputs, is_bytes ? 4 : 1);
  tiling.depth = taps / width * tiling.run;
  if (tiling.depth > kMostDepth) return std::nullopt;

  const std::vector<double> values = widen<double>(evaluate(weights));
  if (is_bytes) {
    const auto [low, high] = std::ranges::minmax(values);
    if (high - low > UINT8_MAX) return std::nullopt;
    if (low < INT8_MIN || high > INT8_MAX) tiling.weight_offset = static_cast<int64_t>(high) - INT8_MAX;
    tiling.zero_point = centered->zero_point;
  }
  tiling.channels = round_up(outputs + (tiling.weight_offset != 0 ? 1 : 0), 2);
  std::vector<double> matrix(tiling.channels * tiling.depth);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t output = conv != nullptr ? i / taps / inputs : i % outputs;
    const int64_t input = conv != nullptr ? i / taps % inputs : i / outputs;
    const int64_t k = i % taps / width * tiling.run + i % width * inputs + input;
    matrix[output * tiling.depth + k] = values[i] - static_cast<double>(tiling.weight_offset);
    if (tiling.weight_offset != 0) matrix[outputs * tiling.depth + k] = 1;
  }
  tiling.weights = interleaved(matrix, tiling.depth, is_bytes);
  return tiling;
}

void Nest::open_tiles(Value product, const Tiling& tiling, Index& index) {
  const auto* conv = product.as<Conv>();
  const DType dtype = product.dtype();
  const bool is_bytes = dtype == DType::i32;
  const Sizes shape = sizes_of(tiling.input);
  const int64_t places = product.dim(-2).value();
  const int64_t outputs = product.dim(-1).value();
  const std::string column = function_.scratch(code_, is_bytes ? DType::i16 : dtype, 2 * tiling.depth);
  const std::string sums = function_.scratch(code_, dtype, 2 * tiling.channels);

  const std::string pair = code_.loop("0", std::to_string(ceil_div(places, 2)));
  const int depth = code_.open_loops;
  const std::string half = code_.loop(2);
  const std::string place = code_.define(DType::i32, fmt::format("fr_min(2 * {} + {}, {})", pair, half, places - 1));
  Index line = index;
  line.insert(line.end(), {{conv != nullptr ? "0" : place}, {"0"}});
  std::string length = std::to_string(shape.back());
  std::string start = "0";
  std::string target = fmt::format("{} + {} * {}", column, half, is_bytes ? 2 : 1);
  if (conv != nullptr) {
    const Window& window = conv->window;
    const int last = window.rank() - 1;
    length = std::to_string(shape[last + 1] * shape.back());
    start = fmt::format("{} * {}", tap(window, last, {place}, "0").text, shape.back());
    for (int axis = 0; axis < last; ++axis) {
      const std::string number = code_.loop(window.kernel[axis]);
      const int64_t lines = ferrule::product(std::span(window.kernel).first(last).subspan(axis + 1));
      target += fmt::format(" + {} * {}", number, 2 * lines * tiling.run);
      Coordinate& wanted = line[axis + 1] = tap(window, axis, index[axis + 1], number);
      // A line in the padding is one of no length.
      const std::string nearest =
          code_.define(DType::i32, fmt::format("fr_clamp({}, 0, {})", wanted.text, shape[axis + 1] - 1));
      length = fmt::format("({} == {} ? {} : 0)", nearest, wanted.text, length);
      wanted.text = nearest;
    }
  }
  const std::string source = at(function_.dense(tiling.input), shape, line);
  const std::string_view kind = is_bytes ? "bytes" : "floats";
  code_.line("fr_pack_{}({}, &{}, {}, {}, {}{});", kind, target, source, length, start, tiling.run,
             is_bytes ? ", " + flip_and_zero(tiling.input, tiling.zero_point) : "");
  code_.close(depth);
  code_.line("fr_multiply_{}({}, {}, {}, {}, {});", kind, sums, column, code_.read(function_.constant(tiling.weights)),
             tiling.channels, tiling.depth);

  const std::string side = code_.loop("0", places % 2 == 0 ? "2" : fmt::format("fr_min(2, {} - 2 * {})", places, pair));
  index.push_back({fmt::format("(2 * {} + {})", pair, side)});
  index.push_back({code_.loop(outputs)});
  std::string sum = fmt::format("{}[2 * {} + {}]", sums, index.back().text, side);
  if (tiling.weight_offset != 0)
    sum += fmt::format(" + {} * {}[{} + {}]", tiling.weight_offset, sums, 2 * outputs, side);
  define_product(product, sum, index);
}

Tensor Nest::depthwise_weights(Value product) {
  const auto* conv = product.as<Conv>();
  const Value weights = product.operand(1);
  const std::optional<Centered> centered = as_centered(product.operand(0));
  if (conv == nullptr || !conv->window.channels_last || product.dtype() != DType::i32 || !centered ||
      bits_of(centered->integers.dtype()) != 8 || !weights.node->is_constant || weights.dim(0) != conv->groups ||
      weights.dim(1) != 1 || ferrule::product(product.operand(0).shape()) == 0)
    return {};
  const Sizes values = widen<int64_t>(evaluate(weights));
  if (std::ranges::min(values) < INT8_MIN || std::ranges::max(values) > INT8_MAX) return {};
  Sizes shape = conv->window.kernel;
  const int64_t taps = ferrule::product(shape);
  shape.push_back(conv->groups);
  Sizes by_tap;
  for (const int64_t offset : offsets({taps, conv->groups}, {1, taps})) by_tap.push_back(values[offset]);
  return make_tensor(DType::i8, shape, by_tap);
}

void Nest::open_channels(Value product, const Tensor& weights, Index& index) {
  const auto [input, zero_point] = *as_centered(product.operand(0));
  const int64_t channels = weights.shape().back();
  const std::string sums = function_.scratch(code_, DType::i32, channels);
  code_.line("memset({}, 0, {});", sums, channels * sizeof(int32_t));
  const int depth = code_.open_loops;
  index.push_back({"0"});
  Index taps;
  const Index source = open_window(product.as<Conv>()->window, input, index, taps);
  taps.push_back({"0"});
  const std::string pixel = at(function_.dense(input), sizes_of(input), source);
  code_.line("fr_add_tap({}, &{}, &{}, {}, {});", sums, pixel, at(function_.constant(weights), weights.shape(), taps),
             channels, flip_and_zero(input, zero_point));
  code_.close(depth);
  index.back() = {code_.loop(channels)};
  define_product(product, fmt::format("{}[{}]", sums, index.back().text), index);
}

void Nest::define_product(Value product, const std::string& sum, const Index& index) {
  const DType dtype = product.dtype();
  std::string total = code_.define(dtype, sum);
  if (product.node->inputs.size() > 2)
    total = code_.define(dtype, next_total(Reduce::Kind::sum, dtype, total, element(product.operand(2), index)));
  computed_[product.node->id] = total;
}

}  // namespace ferrule::c
