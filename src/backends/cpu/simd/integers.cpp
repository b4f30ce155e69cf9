// The rescaling of int32, as a link of a chain.
#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/integers.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/integers-inl.h"
#include "backends/cpu/simd/map-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

template <Rounding kRounding>
bool rescale_by(const Rescaling& op, const Block& out, const Source* in) {
  const Rescaler<kRounding> rescaler(op, 0);
  return MAP1(as_lanes(rescaler(as_ints(x))));
}

}  // namespace

bool rescale(const Rescaling& op, const Block& out, const Source* sources) {
  return (op.rounding == Rounding::fixed_point ? rescale_by<Rounding::fixed_point>
                                               : rescale_by<Rounding::float_product>)(op, out, sources);
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
