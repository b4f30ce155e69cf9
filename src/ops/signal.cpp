#include "ops/signal.h"

#include <numbers>

#include "core/elements.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/range.h"

namespace ferrule {
namespace {

using std::numbers::pi;

/// Cuts the last two axes, or pads them with zeros, to [length, 2].
Value fit(Value x, const Dim& length) {
  Shape after(x.rank(), 0);
  after[x.rank() - 2] = length - x.dim(-2);
  after.back() = 2 - x.dim(-1);
  return pad(x, Shape(x.rank(), 0), after);
}

}  // namespace

Type Fourier::infer(Builder& b, const Values& in) {
  expect_float(in[0]);
  b.require_equal(in[0].dim(-1), 2, "a complex number has two parts");
  b.require_at_least(in[0].dim(-2), 1, "the transform's length is not positive");
  return in[0].type();
}

Value dft(Value x, int64_t axis, const Dim& length, bool inverse, bool onesided) {
  Builder& b = x.builder();
  const int place = normalize_axis(axis, x.rank());
  expect(place < x.rank() - 1, "the last axis holds the parts of a number, and cannot be transformed");
  b.require_equal_or_one(x.dim(-1), 2, "a signal's last axis must have one or two parts");
  b.require_at_least(length, 1, "the transform's length is not positive");
  const Dim bins = floor_div(length, 2) + 1;
  x = fit(move_axis(x, place, -2), inverse && onesided ? bins : length);
  if (inverse && onesided) {
    const Value conjugate = b.constant(make_tensor<double>(x.dtype(), {2}, {1, -1}));
    x = concat({x, reverse(narrow(x, -2, 1, length - bins), -2) * conjugate}, -2);
  }
  Shape shape = x.shape();
  shape[x.rank() - 2] = length;
  shape.back() = 2;
  x = b.add(Fourier{inverse}, {reshape(x, shape)});
  if (onesided) x = inverse ? narrow(x, -1, 0, 1) : narrow(x, -2, 0, bins);
  return move_axis(x, -2, place);
}

Value stft(Value signal, const Dim& frame_length, const Dim& step, Value window, bool onesided) {
  Builder& b = signal.builder();
  expect(signal.rank() == 3, "expected a signal [batch, time, parts], got {}", signal.type());
  b.require_at_least(min(step, frame_length), 1, "the frame's length or step is not positive");
  b.require_at_least(signal.dim(1), frame_length, "the signal is shorter than a frame");
  const Value starts = iota(b, floor_div(signal.dim(1) - frame_length, step) + 1) * b.size(step);
  Value frames = gather(signal, unsqueeze(starts, {1}) + iota(b, frame_length), 1);
  if (window) frames = frames * reshape(window, {frame_length, 1});
  return dft(frames, 2, frame_length, false, onesided);
}

Value cosine_window(Builder& b, const Dim& size, bool periodic, const std::vector<double>& terms) {
  b.require_at_least(size, 0, "the window's size is negative");
  const Value index = iota(b, size, DType::f64);
  const Value angle = index * (2 * pi) / size_like(index, periodic ? size : size - 1);
  Value total = b.scalar(DType::f64, terms[0]);
  for (size_t k = 1; k < terms.size(); ++k) {
    total = total + unary(Unary::Kind::cos, angle * static_cast<double>(k)) * (k % 2 == 0 ? terms[k] : -terms[k]);
  }
  return total;
}

Value mel_weights(const Dim& bands, const Dim& dft_length, Value sample_rate, Value low_hertz, Value high_hertz) {
  Builder& b = sample_rate.builder();
  b.require_at_least(min(bands, dft_length), 0, "the number of bands or the transform's length is negative");
  const auto scalar = [](Value x) { return cast(reshape(x, {}), DType::f64); };
  // The mel scale is a multiple of this logarithm, and the factor cancels.
  const Value low = log(1 + scalar(low_hertz) / 700);
  const Value high = log(1 + scalar(high_hertz) / 700);
  const Value hertz = 700 * (exp(low + iota(b, bands + 2, DType::f64) * (high - low) / size_like(low, bands + 2)) - 1);
  const Value corners = floor(hertz * size_like(low, dft_length + 1) / scalar(sample_rate));
  const auto corner = [&](int i) { return narrow(corners, 0, i, bands); };
  const Value bin = unsqueeze(iota(b, floor_div(dft_length, 2) + 1, DType::f64), {1});
  const Value rising = (bin - corner(0)) / maximum(corner(1) - corner(0), 1);
  const Value falling = (corner(2) - bin) / maximum(corner(2) - corner(1), 1);
  return where(is_equal(bin, corner(1)), 1, maximum(minimum(rising, falling), 0));
}

}  // namespace ferrule
