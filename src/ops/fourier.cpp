// The fast Fourier transform.
#include <bit>
#include <complex>
#include <numbers>

#include "core/elements.h"
#include "core/memory.h"
#include "ir/eval.h"
#include "ops/signal.h"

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
      : size_(radices_of(length) ? length : std::bit_ceil(2 * length - 1)), radices_(*radices_of(size_)) {
    const size_t signals = size_ == length ? 3 : 5;  // With the caller's.
    MemoryBudget::add_scratch(static_cast<double>(signals * size_ * sizeof(Complex)));
    roots_.resize(size_);
    spare_.resize(size_);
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

}  // namespace

void Fourier::eval(Eval& e) const {
  std::vector<double> parts = widen<double>(e.input(0));
  if (parts.empty()) return narrow(parts, e.output());
  const size_t length = e.input(0).shape()[e.input(0).rank() - 2];
  Transform transform(length);
  Signal x(length);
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

}  // namespace ferrule
