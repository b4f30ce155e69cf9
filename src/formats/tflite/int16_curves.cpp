#include "formats/tflite/int16_curves.h"

#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "ops/activation.h"
#include "ops/gather.h"
#include "ops/quantize.h"
#include "ops/reduce.h"

namespace ferrule::tflite {
namespace {

constexpr int kEntries = 256;

Value look_up(const std::vector<double>& list, Value entry) {
  return gather(entry.builder().constant(make_tensor(entry.dtype(), {std::ssize(list)}, list)), entry, 0);
}

/// The logistic function at steps of 1/24 in units of 2^-16, raised by half of what a chord falls short by.
std::vector<double> table() {
  const auto exact = [](double step) { return 0x1p16 / (1 + std::exp(-step / 24)); };
  std::vector<double> entries(kEntries, UINT16_MAX);
  for (int i = 0; i + 1 < kEntries; ++i) {
    entries[i] = std::round(exact(i) + (exact(i) - (exact(i - 0.5) + exact(i + 0.5)) / 2) / 2);
  }
  return entries;
}

/// `x` as int32 in units of 1 / (3·2^12), by a multiplier of 15 bits.
Value in_table_units(Value x, double scale) {
  double multiplier = scale * 3 * 0x1p12;
  expect(multiplier > 0 && multiplier <= INT16_MAX, "the scale {} is out of range", scale);
  x = cast(x, DType::i32);
  if (multiplier == std::floor(multiplier)) return x * multiplier;
  double divisor = 1;
  while (multiplier * divisor <= INT16_MAX / 2.0 && divisor < 0x1p30) divisor *= 2;
  return binary(Binary::Kind::floor_div, x * std::floor(multiplier * divisor) + divisor / 2, divisor);
}

/// The table at a position that is not negative and has `parts` to an entry, times `parts`; `beyond` past its end.
Value interpolate(Value position, double parts, double beyond) {
  std::vector<double> starts = table();
  std::vector<double> slopes(kEntries);
  for (int i = 0; i < kEntries; ++i) {
    slopes[i] = i + 1 < kEntries ? starts[i + 1] - starts[i] : 0;
    starts[i] = i + 1 < kEntries ? starts[i] * parts : beyond;
  }
  const Value entry = minimum(position / parts, kEntries - 1);
  return look_up(starts, entry) + look_up(slopes, entry) * (position - entry * parts);
}

/// A function over [low, high] in units of 2^-15, at a position from 0 to 65535, by 512 chords that are each moved by
/// half of their error.
Value chords(float (*function)(float), float low, float high, Value position) {
  constexpr int kChords = 512;
  const float step = (high - low) / kChords;
  const auto at = [&](float chord) { return function(low + chord * step) * 0x1p15F; };
  std::vector<double> points;
  for (int i = 0; i <= kChords; ++i) {
    const auto chord = static_cast<float>(i);
    const float start = std::round(at(chord));
    const float error = i < kChords ? std::round((at(chord + 1) + start) / 2) - std::round(at(chord + 0.5F)) : 0;
    points.push_back(std::min<float>(start - std::round(error / 2), INT16_MAX));
  }
  position = clamp(position, 0, UINT16_MAX);
  const Value entry = position / 128;
  const Value start = look_up(points, entry);
  return start +
         binary(Binary::Kind::floor_div, (look_up(points, entry + 1) - start) * (position - entry * 128) + 64, 128);
}

}  // namespace

Value logistic_int16(Value x, double scale) {
  x = in_table_units(x, scale);
  const Value upper = interpolate(abs(x), 0x1p9, INT16_MAX * 0x1p10);
  return cast(where(is_less(x, 0), (0x1p25 + 0x1p9 - 1) - upper, upper + 0x1p9) / 0x1p10, DType::i16);
}

/// tanh(x) is 2·logistic(2x) - 1.
Value tanh_int16(Value x, double scale) {
  x = in_table_units(x, scale);
  const Value magnitude = (interpolate(abs(x), 0x1p8, UINT16_MAX * 0x1p8) - (0x1p23 - 0x1p7)) / 0x1p8;
  return cast(where(is_less(x, 0), -magnitude, magnitude), DType::i16);
}

/// Exponentials are cut off at -10. Their sum is written as 2^n·(1 + f), and a table gives 1 / (1 + f).
Value softmax_int16(Value x, double scale) {
  const double factor = std::min(scale / (10.0 / UINT16_MAX), 0x1p16);  // By then any lag is past the cut.
  x = cast(x, DType::i32);
  const Value lag = requantize(x - reduce(Reduce::Kind::max, x, {-1}), {Rounding::fixed_point, {factor}});
  const Value terms = chords([](float t) { return std::exp(t); }, -10, 0, cast(lag, DType::i64) + UINT16_MAX);
  const Value total = sum(terms, {-1});
  std::vector<double> powers;
  for (int n = 0; n < 31; ++n) powers.push_back(std::ldexp(1, n));
  const Value all = x.builder().constant(make_tensor(DType::i64, {std::ssize(powers)}, powers));
  const Value unit = reduce(Reduce::Kind::max, where(is_less_equal(all, total), all, 1), {-1});
  const auto in_units = [&](Value y) { return (y + unit / 2) / unit; };
  const Value inverse = chords([](float f) { return 1 / (1 + f); }, 0, 1, in_units(total * 0x1p16) - 0x1p16);
  return cast(minimum(in_units(terms * inverse), INT16_MAX), DType::i16);
}

}  // namespace ferrule::tflite
