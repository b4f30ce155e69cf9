#include "backends/c/affine.h"

#include <algorithm>
#include <cmath>

#include "backends/c/soft.h"
#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/elementwise.h"
#include "ops/quantize.h"

namespace ferrule::c {
namespace {

using Kind = Binary::Kind;

constexpr int64_t kMostEntries = 4096;

/// The floats that a constant has the bits of.
std::vector<double> reals(Value bits, const Sizes& shape) {
  const Tensor tensor = evaluate(bits);
  return widen<double>(Tensor::borrow(DType::f32, tensor.shape(), tensor.data()), shape);
}

/// Whether a value is a soft step with a constant, which only the next step needs.
bool is_link(Value x, const Fusion& fusion) {
  return x.as<Soft>() && plain(x.node->op).as<Binary>() && x.operand(1).node->is_constant &&
         x.operand(0).shape() == x.shape() && (is_widened(x) || (fusion.is_inlined(x) && result_of(x).readers == 1));
}

Kind kind_of(Value link) { return plain(link.node->op).as<Binary>()->kind; }

/// Narrows the range of the results by the clamps that a formula ends with, and returns what they take.
Value before_clamps(Value quantized, const Fusion& fusion, Affine& affine) {
  const auto scale = static_cast<float>(reals(quantized.operand(1), {})[0]);
  const bool ties_away = plain(quantized.node->op).as<Quantize>()->ties_away;
  Value x = quantized.operand(0);
  for (; is_link(x, fusion) && (kind_of(x) == Kind::min || kind_of(x) == Kind::max) && x.operand(1).rank() == 0;
       x = x.operand(0)) {
    const float steps = static_cast<float>(reals(x.operand(1), {})[0]) / scale;
    if (!(std::abs(steps) < 0x1p30F)) break;
    const int64_t bound =
        std::clamp<int64_t>(ties_away ? std::llround(steps) : std::llrint(steps), affine.low, affine.high);
    (kind_of(x) == Kind::min ? affine.high : affine.low) = bound;
  }
  return x;
}

}  // namespace

int64_t rounding_error(size_t roundings, double size) {
  return std::llround(static_cast<double>(roundings + 1) * (size + 2) * 0x1p8);
}

std::optional<Affine> Affine::of(Value quantized, const Fusion& fusion) {
  const Values& in = quantized.node->inputs;
  if (in[1].rank() != 0 || !(reals(in[1], {})[0] > 0)) return std::nullopt;
  const double zero_point = in.size() > 2 ? *scalar_of(in[2]) : 0;
  Affine affine = {};
  affine.low = std::llround(lowest_of(quantized.dtype()) - zero_point);
  affine.high = std::llround(highest_of(quantized.dtype()) - zero_point);
  Value x = before_clamps(quantized, fusion, affine);
  Values links;
  Sizes shape(x.rank(), 1);
  for (; is_link(x, fusion) && kind_of(x) <= Kind::div; x = x.operand(0)) {
    links.push_back(x);
    const Sizes own = to_sizes(x.operand(1).shape());
    std::transform(own.rbegin(), own.rend(), shape.rbegin(), shape.rbegin(), std::ranges::max);
  }
  const bool is_converted = x.as<Soft>() && plain(x.node->op).as<Cast>() && fusion.is_inlined(x) &&
                            (is_widened(x) || result_of(x).readers == 1) && x.operand(0).dtype() == DType::i32;
  if (!is_converted || product(shape) > kMostEntries) return std::nullopt;

  // From the last link back, the result is each link's operand times a factor, plus an offset.
  std::vector<double> factors(product(shape), 1 / reals(in[1], {})[0]);
  std::vector<double> offsets(factors.size());
  double farthest = 0;
  for (const Value link : links) {
    const std::vector<double> numbers = reals(link.operand(1), shape);
    for (size_t i = 0; i < factors.size(); ++i) {
      if (kind_of(link) <= Kind::sub)
        offsets[i] += factors[i] * (kind_of(link) == Kind::add ? numbers[i] : -numbers[i]);
      if (kind_of(link) > Kind::sub) factors[i] *= kind_of(link) == Kind::mul ? numbers[i] : 1 / numbers[i];
      // Within these no step overflows, or loses digits that count.
      if (!(std::abs(factors[i]) > 1e-20 && std::abs(factors[i]) < 1e20 && std::abs(offsets[i]) < 1e5))
        return std::nullopt;
      farthest = std::max(farthest, std::abs(offsets[i]));
    }
  }
  if (std::ranges::any_of(factors, [](double factor) { return std::abs(factor) > 0.49; })) return std::nullopt;
  for (double& factor : factors) factor = std::round(factor * 0x1p32);
  for (double& offset : offsets) offset = std::round((offset + 0.5) * 0x1p32);
  affine.integers = x.operand(0);
  affine.multipliers = make_tensor(DType::i32, shape, factors);
  affine.offsets = make_tensor(DType::i64, shape, offsets);
  affine.error = rounding_error(links.size() + 2, std::ldexp(1, bits_of(quantized.dtype())) + farthest);
  return affine.error < INT32_MAX / 8 ? std::optional(affine) : std::nullopt;
}

}  // namespace ferrule::c
