// The operators that normalise each row by a reduction of it.
#include <algorithm>
#include <numbers>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/rows.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/loop-inl.h"
#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

// Long sums are made of sums of this many terms, which keeps their rounding error small.
constexpr int64_t kTermsAtOnce = 256;

/// Folds `term(index, access)` over a row, in four independent chains. The result is still spread over the lanes.
template <class Term, class Combine>
HWY_INLINE Vec fold_row(int64_t count, Vec identity, const Term& term, const Combine& combine) {
  Vec total = identity;
  int64_t i = 0;
  while (i + 4 * kLanes <= count) {
    Vec chains[4] = {identity, identity, identity, identity};
    for (const int64_t end = std::min(count, i + 4 * kLanes * kTermsAtOnce); i + 4 * kLanes <= end; i += 4 * kLanes) {
      FERRULE_UNROLL
      for (int j = 0; j < 4; ++j) chains[j] = combine(chains[j], term(i + j * kLanes, Whole()));
    }
    total = combine(total, combine(combine(chains[0], chains[1]), combine(chains[2], chains[3])));
  }
  for_each_vector({i, count}, [&](int64_t j, auto at)
                                  FERRULE_LAMBDA { total = combine(total, at.or_else(term(j, at), identity)); });
  return total;
}

constexpr auto kAdd = [](Vec x, Vec y) FERRULE_LAMBDA { return x + y; };

template <class Term>
HWY_INLINE Vec sum_row(int64_t count, const Term& term) {
  return hn::SumOfLanes(kFloats, fold_row(count, zero(), term, kAdd));
}

/// The exponential of how far a score lies below the highest.
HWY_INLINE Vec exp_of_gap(Vec gap) { return exp2(gap * splat(std::numbers::log2e_v<float>)); }

/// The logarithm of a row's total. One that is nearly 1 has lost the small terms, so they are summed again by
/// themselves.
Vec log_of_total(const float* scores, int64_t count, Vec highest, Vec total) {
  if (!(hn::GetLane(total) < 1.01F)) return log(total);
  const Vec others = sum_row(count, [&](int64_t i, auto at) FERRULE_LAMBDA {
    const Vec score = at.load(scores + i);
    return hn::IfThenElseZero(score < highest, exp_of_gap(score - highest));
  });
  return splat(std::log1p(hn::GetLane(others)));
}

}  // namespace

void softmax(const Source& in, const Block& out, const Softmaxing& options) {
  // Each pass covers several rows, whose long chains of dependent steps can then overlap.
  constexpr int64_t kRowsAtOnce = 8;
  const int64_t count = out.columns;
  const Vec scale = splat(options.scale);
  const bool stores = options.bias.data != nullptr || options.logarithm;  // Otherwise a score is quicker made again.
  for (int64_t first = 0; first < out.rows; first += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, out.rows - first);
    Vec highest[kRowsAtOnce];
    Vec totals[kRowsAtOnce];
    for (int64_t r = 0; r < rows; ++r) {
      const float* x = in.data + (first + r) * in.pitch;
      const float* bias = options.bias.data != nullptr ? options.bias.data + (first + r) * options.bias.pitch : nullptr;
      float* y = out.data + (first + r) * out.pitch;
      const auto score = [&, stores, repeats = options.bias.repeats](int64_t i, auto at) FERRULE_LAMBDA {
        Vec value = at.load(x + i) * scale;
        if (bias != nullptr) value += repeats ? splat(*bias) : at.load(bias + i);
        if (stores) at.store(value, y + i);
        return value;
      };
      // A NaN may be lost here, but it comes back in the sum.
      highest[r] = hn::MaxOfLanes(kFloats, fold_row(count, splat(-HUGE_VALF), score,
                                                    [](Vec a, Vec b) FERRULE_LAMBDA { return hn::Max(a, b); }));
    }
    for (int64_t r = 0; r < rows; ++r) {
      float* y = out.data + (first + r) * out.pitch;
      totals[r] = sum_row(count, [y, x = stores ? y : in.data + (first + r) * in.pitch, by = stores ? splat(1) : scale,
                                  shift = highest[r], keeps = !options.logarithm](int64_t i, auto at) FERRULE_LAMBDA {
        const Vec power = exp_of_gap(in_register(at.load(x + i) * by) - shift);  // Unfused, so that no gap is above 0.
        if (keeps) at.store(power, y + i);
        return power;
      });
    }
    for (int64_t r = 0; r < rows; ++r) {
      float* y = out.data + (first + r) * out.pitch;
      if (options.zero_nan_rows && std::isnan(hn::GetLane(totals[r]))) {
        std::fill_n(y, count, 0.0F);
        if (options.factors != nullptr) options.factors[first + r] = 0;
      } else if (options.factors != nullptr) {
        options.factors[first + r] = 1 / hn::GetLane(totals[r]);
      } else if (options.logarithm) {
        const Vec excess = log_of_total(y, count, highest[r], totals[r]);
        for_each_vector({0, count}, [&](int64_t i, auto at)
                                        FERRULE_LAMBDA { at.store(at.load(y + i) - highest[r] - excess, y + i); });
      } else {
        const Vec factor = splat(1) / totals[r];
        for_each_vector({0, count},
                        [&](int64_t i, auto at) FERRULE_LAMBDA { at.store(at.load(y + i) * factor, y + i); });
      }
    }
  }
}

void layer_norm(const Source& in, const Block& out, const Normalizing& options) {
  const Normalizing how = options;
  constexpr int64_t kRowsAtOnce = 4;
  const int64_t count = out.columns;
  const Vec share = splat(1.0F / static_cast<float>(count));
  for (int64_t first = 0, runs = 0; first < out.rows; first += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, out.rows - first);
    const auto input = [&](int64_t r) { return in.data + (first + r) * in.pitch; };
    Vec means[kRowsAtOnce];
    Vec factors[kRowsAtOnce];
    for (int64_t r = 0; r < rows; ++r) {
      const auto element = [x = input(r)](int64_t i, auto at) FERRULE_LAMBDA { return at.load(x + i); };
      means[r] = how.centered ? sum_row(count, element) * share : zero();
    }
    for (int64_t r = 0; r < rows; ++r) {
      const Vec squares = sum_row(count, [x = input(r), mean = means[r]](int64_t i, auto at) FERRULE_LAMBDA {
        const Vec deviation = at.load(x + i) - mean;
        return deviation * deviation;
      });
      factors[r] = splat(1 / std::sqrt(hn::GetLane(squares * share) + how.epsilon));
    }
    for (int64_t r = 0; r < rows; ++r) {
      float* y = out.data + (first + r) * out.pitch;
      const auto write_some = [&, x = input(r), mean = means[r], factor = factors[r]](Range some,
                                                                                      auto parameter) FERRULE_LAMBDA {
        for_each_vector(some, [&](int64_t i, auto at) FERRULE_LAMBDA {
          at.store(hn::MulAdd((at.load(x + i) - mean) * factor, parameter(0, i, at), parameter(1, i, at)), y + i);
        });
      };
      if (how.run == 0) {
        write_some({0, count}, [&](int which, int64_t i, auto at) FERRULE_LAMBDA {
          return at.load(elements<float>(which == 0 ? how.scale : how.offset) + i);
        });
        continue;
      }
      for (int64_t i = 0; i < count; i += how.run, ++runs) {
        const Vec own[] = {splat(read<float>(how.scale, runs)), splat(read<float>(how.offset, runs))};
        write_some({i, i + how.run}, [&](int which, int64_t, auto) FERRULE_LAMBDA { return own[which]; });
      }
    }
  }
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, softmax, (const Source& in, const Block& out, const Softmaxing& options), (in, out, options))
FERRULE_DISPATCH(void, layer_norm, (const Source& in, const Block& out, const Normalizing& options), (in, out, options))

}  // namespace ferrule::cpu::simd
#endif
