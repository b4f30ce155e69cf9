// What all kernels share. Highway includes each kernel's file once for each instruction set, and this with it.
#if defined(FERRULE_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef FERRULE_SIMD_VECTOR_INL_H
#undef FERRULE_SIMD_VECTOR_INL_H
#else
#define FERRULE_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <cstring>

#include "backends/cpu/simd/kernels.h"
#include "backends/cpu/simd/processor.h"

#ifndef FERRULE_DISPATCH
/// Defines a function of kernels.h as a call of the best build of the function of that name.
#define FERRULE_DISPATCH(Result, name, parameters, arguments)                                    \
  Result name parameters {                                                                       \
    static constexpr Result(*kBuilds[])                                                          \
        parameters = {&HWY_STATIC_DISPATCH(name), HWY_CHOOSE_AVX2(name), HWY_CHOOSE_AVX3(name)}; \
    return kBuilds[static_cast<int>(processor().level)] arguments;                               \
  }
#define FERRULE_UNROLL _Pragma("GCC unroll 64")
#define FERRULE_LAMBDA __attribute__((always_inline)) HWY_ATTR
#endif

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Vec = hn::Vec<Floats>;

constexpr Floats kFloats;
constexpr Ints kInts;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
/// Six rows of this many vectors fill the registers, but for the weights and one broadcast input.
constexpr int kPanelVectors = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 2 : 4;
constexpr int64_t kPanel = kPanelVectors * kLanes;

/// x86 before AVX2 is rare, so it does without the larger unrolled code.
constexpr bool kIsRare = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX2;

using IntVec = hn::Vec<Ints>;

HWY_INLINE IntVec as_ints(Vec v) { return hn::BitCast(kInts, v); }
HWY_INLINE Vec as_lanes(IntVec v) { return hn::BitCast(kFloats, v); }
HWY_INLINE IntVec splat_int(int32_t value) { return hn::Set(kInts, value); }
HWY_INLINE Vec splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vec zero() { return hn::Zero(kFloats); }
HWY_INLINE Vec load(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void store(Vec v, float* to) { hn::StoreU(v, kFloats, to); }
HWY_INLINE float sum_of(Vec v) { return hn::GetLane(hn::SumOfLanes(kFloats, v)); }

/// The sums of neighbouring lanes: those of `first`, then those of `second`.
HWY_INLINE Vec add_pairs(Vec first, Vec second) {
  return hn::ConcatEven(kFloats, second, first) + hn::ConcatOdd(kFloats, second, first);
}

/// Stops the compiler from loading a value again for each use, and from fusing what made it with what uses it.
HWY_INLINE Vec in_register(Vec v) {
#if HWY_ARCH_X86
  asm("" : "+v"(v.raw));
#elif HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128 && HWY_ARCH_ARM_A64
  asm("" : "+w"(v.raw));
#endif
  return v;
}

// The first lanes of a vector, through a buffer. They are not inlined, to keep the library small.

template <class D>
HWY_NOINLINE hn::Vec<D> load_start(D d, const hn::TFromD<D>* from, int64_t count) {
  hn::TFromD<D> lanes[hn::MaxLanes(d)] = {};
  std::memcpy(lanes, from, count * sizeof *from);
  return hn::LoadU(d, lanes);
}

template <class D>
HWY_NOINLINE void store_start(hn::Vec<D> v, D d, hn::TFromD<D>* to, int64_t count) {
  hn::TFromD<D> lanes[hn::MaxLanes(d)];
  hn::StoreU(v, d, lanes);
  std::memcpy(to, lanes, count * sizeof *to);
}

/// Access to a whole vector.
struct Whole {
  static HWY_INLINE Vec load(const float* from) { return HWY_NAMESPACE::load(from); }
  static HWY_INLINE void store(Vec v, float* to) { HWY_NAMESPACE::store(v, to); }
  static HWY_INLINE Vec or_else(Vec v, Vec /*filler*/) { return v; }
};

/// Access to the first lanes only, which touches no memory beyond them.
class Part {
 public:
  HWY_INLINE explicit Part(int64_t count) : mask_(hn::FirstN(kFloats, count)), count_(count) {}

  HWY_INLINE Vec load(const float* from) const {
    if constexpr (kHasMasks) return hn::MaskedLoad(mask_, kFloats, from);
    return load_start(kFloats, from, count_);
  }

  HWY_INLINE void store(Vec v, float* to) const {
    if constexpr (kHasMasks) return hn::BlendedStore(v, mask_, kFloats, to);
    store_start(v, kFloats, to, count_);
  }

  HWY_INLINE Vec or_else(Vec v, Vec filler) const { return hn::IfThenElse(mask_, v, filler); }
  HWY_INLINE int64_t count() const { return count_; }

 private:
  static constexpr bool kHasMasks = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
  hn::Mask<Floats> mask_;
  int64_t count_;
};

/// Calls `visit(index, access)` for each vector of a range.
template <class Visit>
HWY_INLINE void for_each_vector(Range range, const Visit& visit) {
  int64_t i = range.begin;
  for (; i + kLanes <= range.end; i += kLanes) visit(i, Whole());
  if (i < range.end) visit(i, Part(range.end - i));
}

/// The larger or smaller of a bound and x, which keeps a NaN in x. On x86 the second operand wins if either is NaN.
HWY_INLINE Vec at_least(Vec bound, Vec x) {
#if HWY_ARCH_X86
  return hn::Max(bound, x);
#else
  return hn::IfThenElse(hn::Lt(x, bound), bound, x);
#endif
}

HWY_INLINE Vec at_most(Vec bound, Vec x) {
#if HWY_ARCH_X86
  return hn::Min(bound, x);
#else
  return hn::IfThenElse(hn::Gt(x, bound), bound, x);
#endif
}

HWY_INLINE Vec clamp(Vec x, Vec low, Vec high) { return at_most(high, at_least(low, x)); }

/// These keep a NaN in either operand.
HWY_INLINE Vec maximum(Vec x, Vec y) { return hn::IfThenElse(hn::IsNaN(x), x, at_least(x, y)); }
HWY_INLINE Vec minimum(Vec x, Vec y) { return hn::IfThenElse(hn::IsNaN(x), x, at_most(x, y)); }

bool apply(const Operation& operation, const Block& out, const Source* sources);

/// The last step of an epilogue, on sums that have just been stored.
HWY_INLINE void activate(const Epilogue& epilogue, const Block& block) {
  const Source source{block.data, block.pitch};
  if (epilogue.activation != nullptr) HWY_NAMESPACE::apply(*epilogue.activation, block, &source);
}

/// The part of a product that one block of one panel of B contributes.
struct Panel {
  const float* a;
  int64_t a_pitch;
  const int64_t* row_starts;
  std::span<const Run> runs;
  const float* b;
  int64_t b_pitch;
  Block c;
  Epilogue epilogue;  ///< Its activation is left to the caller.
  /// Memory to bring into the cache, spread over the work.
  const std::byte* ahead;
  int64_t ahead_bytes;
  Arithmetic arithmetic = Arithmetic::float32;
};

void multiply_panel(const Panel& panel);
void round_rows(const Source& in, int64_t rows, int64_t depth, float* out);

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
