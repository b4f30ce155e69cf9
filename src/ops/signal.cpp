#include "ops/signal.h"

#include <bit>
#include <complex>
#include <numbers>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/range.h"

namespace ferrule {
namespace {

using std::numbers::pi;
using Complex = std::complex<double>;
using Signal = std::vector<Complex>;

/// Unlike the operator, this spends no time on recovering infinities.
Complex times(Complex a, Complex b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Complex turn(size_t part, size_t whole) {
  return std::polar(1.0, -2 * pi * static_cast<double>(part) / static_cast<double>(whole));
}

/// Factors of a length that are small enough to be a pass each, or none if there is a larger one.
std::optional<std::vector<size_t>> radices_of(size_t length) {
  std::vector<size_t> radices;
  for (const size_t radix : {4, 2, 3, 5, 7, 11, 13}) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  return length == 1 ? std::optional(radices) : std::nullopt;
}

/// The forward transform of one length. One with small factors is done in Stockham's passes, which need no reordering,
/// and any other as a convolution with a chirp (Bluestein's method).
class Transform {
 public:
  explicit Transform(size_t length)
      : size_(radices_of(length) ? length : std::bit_ceil(2 * length - 1)),
        radices_(*radices_of(size_)),
        roots_(size_),
        spare_(size_) {
    constexpr size_t kFine = 32;  // Products of two roots are as good, and cost less than a sine each.
    for (size_t i = 0; i < size_; ++i)
      roots_[i] = i < kFine || i % kFine == 0 ? turn(i, size_) : times(roots_[i % kFine], roots_[i - i % kFine]);
    if (size_ == length) return;
    filter_.resize(size_);
    for (size_t i = 0; i < length; ++i) {
      chirp_.push_back(turn(i * i % (2 * length), 2 * length));
      filter_[i] = filter_[(size_ - i) % size_] = std::conj(chirp_[i]) / static_cast<double>(size_);
    }
    run_passes(filter_);
  }

  void operator()(Signal& x) {
    if (chirp_.empty()) return run_passes(x);
    for (size_t i = 0; i < x.size(); ++i) x[i] = times(x[i], chirp_[i]);
    x.resize(size_);
    run_passes(x);
    for (size_t i = 0; i < size_; ++i) x[i] = std::conj(times(x[i], filter_[i]));
    run_passes(x);
    x.resize(chirp_.size());
    for (size_t i = 0; i < x.size(); ++i) x[i] = times(std::conj(x[i]), chirp_[i]);
  }

 private:
  void run_passes(Signal& x) {
    size_t done = 1;
    for (const size_t radix : radices_) {
      const size_t gap = size_ / radix;
      for (size_t start = 0; start < gap; start += done) {
        for (size_t i = 0; i < done; ++i) butterfly(radix, &x[start + i], gap, &spare_[radix * start + i], done, start);
      }
      done *= radix;
      std::swap(x, spare_);
    }
  }

  /// Transforms `radix` elements, and turns result k by the root k·`angle`.
  void butterfly(size_t radix, const Complex* in, size_t gap, Complex* out, size_t out_gap, size_t angle) const {
    const auto put = [&](size_t k, Complex sum) { out[k * out_gap] = times(sum, roots_[k * angle]); };
    if (radix == 2) {
      out[0] = in[0] + in[gap];
      put(1, in[0] - in[gap]);
    } else if (radix == 4) {
      const auto [even, odd] = std::pair(in[0] + in[2 * gap], in[gap] + in[3 * gap]);
      const auto [near, far] = std::pair(in[0] - in[2 * gap], in[gap] - in[3 * gap]);
      const Complex turned = {far.imag(), -far.real()};
      out[0] = even + odd;
      put(1, near + turned);
      put(2, even - odd);
      put(3, near - turned);
    } else {
      for (size_t k = 0; k < radix; ++k) {
        Complex sum = in[0];
        for (size_t j = 1, power = k; j < radix; ++j, power = power + k < radix ? power + k : power + k - radix)
          sum += times(in[j * gap], roots_[power * gap]);
        put(k, sum);
      }
    }
  }

  size_t size_;
  std::vector<size_t> radices_;
  Signal roots_;
  Signal spare_;
  Signal chirp_;
  Signal filter_;
};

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

void Fourier::eval(Eval& e) const {
  std::vector<double> parts = widen<double>(e.input(0));
  if (parts.empty()) return narrow(parts, e.output());
  Signal x(e.input(0).shape()[e.input(0).rank() - 2]);
  Transform transform(x.size());
  const int real = inverse ? 1 : 0;  // Swapping the two parts before and after reverses the direction.
  const double factor = inverse ? 1 / static_cast<double>(x.size()) : 1;
  for (double* row = parts.data(); row < parts.data() + parts.size(); row += 2 * x.size()) {
    for (size_t i = 0; i < x.size(); ++i) x[i] = {row[2 * i + real], row[2 * i + 1 - real]};
    transform(x);
    for (size_t i = 0; i < x.size(); ++i) {
      row[2 * i + real] = x[i].real() * factor;
      row[2 * i + 1 - real] = x[i].imag() * factor;
    }
  }
  narrow(parts, e.output());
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
