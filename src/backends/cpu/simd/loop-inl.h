// Makes a `Loop` of a formula.
#if defined(FERRULE_SIMD_LOOP_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_LOOP_INL_H
#undef FERRULE_SIMD_LOOP_INL_H
#else
#define FERRULE_SIMD_LOOP_INL_H
#endif

#include <algorithm>
#include <utility>

#include "backends/cpu/simd/loops.h"
#include "backends/cpu/simd/vector-inl.h"

#ifndef FERRULE_INDEPENDENT
/// Marks a loop in which no turn reads what another writes, so that the compiler vectorises it without checking.
#ifdef __clang__
#define FERRULE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety) interleave(disable)")
#else
#define FERRULE_INDEPENDENT _Pragma("GCC ivdep")
#endif
#endif

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {

using Found = const Loop*;

template <auto kCode, uint8_t kCost, class Out, class... In>
constexpr Loop kLoop = {kCode, {sizeof(In)...}, sizeof(Out), kCost};

/// An element of a list that may be unaligned. A boolean may be any byte, and is read as 0 or 1.
template <class T>
HWY_INLINE auto read(const std::byte* list, int64_t i) {
  if constexpr (std::same_as<T, bool>) {
    return std::min<uint8_t>(read<uint8_t>(list, i), 1);
  } else {
    T value;
    std::memcpy(&value, list + i * sizeof value, sizeof value);
    return value;
  }
}

template <class T>
HWY_INLINE void write(std::byte* list, int64_t i, T value) {
  const std::conditional_t<std::same_as<T, bool>, uint8_t, T> stored = value;
  std::memcpy(list + i * sizeof stored, &stored, sizeof stored);
}

template <class Formula, class... In>
HWY_INLINE auto formula_at(const Loop::Inputs& in, int64_t i) {
  return [&]<size_t... kInput>(std::index_sequence<kInput...>)
             FERRULE_LAMBDA { return Formula()(read<In>(in[kInput], i)...); }(std::index_sequence_for<In...>());
}

template <class Formula, class... In>
void run_formula(const Loop::Inputs in, std::byte* out, int64_t count) {
  const uint64_t whole = count & -Loop::kBlock;  // So that the compiler writes no code for a tail.
  FERRULE_INDEPENDENT
  for (uint64_t i = 0; i < whole; ++i) write(out, i, formula_at<Formula, In...>(in, i));
}

/// The loop of a formula for one element. The compiler vectorises it, since Highway has few operations between lanes
/// of different widths.
template <class... In, class Formula>
Found each(Formula formula) {
  return &kLoop<run_formula<Formula, In...>, 1, decltype(formula(In()...)), In...>;
}

/// The same for a formula that calls a function of the C library.
template <class... In, class Formula>
Found each_by_call(Formula formula) {
  return &kLoop<run_formula<Formula, In...>, 100, decltype(formula(In()...)), In...>;
}

template <class Fits, class Quick, class Exact, class... In>
void run_guarded(const Loop::Inputs in, std::byte* out, int64_t count) {
  using Flags = hwy::UnsignedFromSize<std::max({sizeof(In)...})>;
  for (int64_t first = 0; first < count; first += Loop::kBlock) {
    Flags misfits = 0;
    for (int64_t i = 0; i < Loop::kBlock; ++i) misfits |= formula_at<Fits, In...>(in, first + i) ? 0 : ~Flags{0};
    if (misfits == 0) {
      FERRULE_INDEPENDENT
      for (int64_t i = 0; i < Loop::kBlock; ++i) write(out, first + i, formula_at<Quick, In...>(in, first + i));
    } else {
      for (int64_t i = 0; i < Loop::kBlock; ++i) write(out, first + i, formula_at<Exact, In...>(in, first + i));
    }
  }
}

/// The loop of an `exact` formula, for which a `quick` one stands in where a whole block `fits`.
template <uint8_t kCost, class... In, class Fits, class Quick, class Exact>
Found guarded(Fits /*fits*/, Quick /*quick*/, Exact exact) {
  return &kLoop<run_guarded<Fits, Quick, Exact, In...>, kCost, decltype(exact(In()...)), In...>;
}

template <class T>
HWY_INLINE const T* elements(const std::byte* bytes) {
  return reinterpret_cast<const T*>(bytes);
}

template <class T>
HWY_INLINE T* elements(std::byte* bytes) {
  return reinterpret_cast<T*>(bytes);
}

template <class Formula, class D, class Out, class... In>
void run_vectors(const Loop::Inputs in, std::byte* out, int64_t count) {
  for (int64_t i = 0; i < count; i += hn::MaxLanes(D())) {
    // These formulas are long, so the processor would not look far enough ahead by itself.
    __builtin_prefetch(in[0] + i * std::array{sizeof(In)...}[0] + 2048);
    [&]<size_t... kInput>(std::index_sequence<kInput...>) FERRULE_LAMBDA {
      const auto result = Formula()(hn::LoadU(hn::Rebind<In, D>(), elements<In>(in[kInput]) + i)...);
      hn::StoreU(result, hn::Rebind<Out, D>(), elements<Out>(out) + i);
    }(std::index_sequence_for<In...>());
  }
}

/// The loop of a formula for vectors that have as many lanes as `D`.
template <uint8_t kCost, class D, class Out, class... In, class Formula>
Found each_vector(Formula /*formula*/) {
  return &kLoop<run_vectors<Formula, D, Out, In...>, kCost, Out, In...>;
}

template <class Formula, class Out, class X, class Scale, class Zero>
void run_rows(const Source* sources, const Block& block) {
  constexpr hn::Rebind<X, Floats> kIn;
  constexpr hn::Rebind<Out, Floats> kOut;
  const auto [xs, scales, zeros, out] = std::tuple(sources[0], sources[1], sources[2], block);
  const auto bytes = [](const Source& source) { return reinterpret_cast<const std::byte*>(source.data); };
  for (int64_t row = 0; row < out.rows; ++row) {
    const X* x = elements<X>(bytes(xs)) + row * xs.pitch;
    Out* y = reinterpret_cast<Out*>(out.data) + row * out.pitch;
    const auto scale = hn::Set(hn::Rebind<Scale, Floats>(), read<Scale>(bytes(scales), row * scales.pitch));
    const auto zero_point = hn::Set(hn::Rebind<Zero, Floats>(), read<Zero>(bytes(zeros), row * zeros.pitch));
    const int64_t end = out.columns - kLanes;
    // The last vector may overlap the one before, so it is read first.
    const auto last = Formula()(end < 0 ? load_start(kIn, x, out.columns) : hn::LoadU(kIn, x + end), scale, zero_point);
    for (int64_t i = 0; i < end; i += kLanes) {
      __builtin_prefetch(x + i + 2048 / sizeof(X));
      hn::StoreU(Formula()(hn::LoadU(kIn, x + i), scale, zero_point), kOut, y + i);
    }
    end < 0 ? store_start(last, kOut, y, out.columns) : hn::StoreU(last, kOut, y + end);
  }
}

/// The loop of a formula for vectors of elements, scales and zero points.
template <uint8_t kCost, class Out, class X, class Scale, class Zero, class Formula>
Found each_scaled(Formula /*formula*/) {
  static constexpr Loop kScaled = [] {
    Loop loop = kLoop<run_vectors<Formula, Floats, Out, X, Scale, Zero>, kCost, Out, X, Scale, Zero>;
    if constexpr (sizeof(Zero) == 1 && !kIsRare) loop.on_rows = run_rows<Formula, Out, X, Scale, Zero>;
    return loop;
  }();
  return &kScaled;
}

using Doubles = hn::ScalableTag<double>;

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
