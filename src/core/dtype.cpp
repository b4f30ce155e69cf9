#include "core/dtype.h"

#include <array>
#include <cmath>
#include <limits>

#include "core/minifloat.h"
#include "ferrule/tensor.h"

namespace ferrule {
namespace {

struct Traits {
  std::string_view name;
  int bits;
};

constexpr auto kTraits = std::to_array<Traits>({
    {"float32", 32},
    {"float64", 64},
    {"float16", 16},
    {"bfloat16", 16},
    {"float8_e4m3fn", 8},
    {"float8_e4m3fnuz", 8},
    {"float8_e5m2", 8},
    {"float8_e5m2fnuz", 8},
    {"float8_e8m0fnu", 8},
    {"float6_e2m3fn", 6},
    {"float6_e3m2fn", 6},
    {"float4_e2m1fn", 4},
    {"int64", 64},
    {"int32", 32},
    {"int16", 16},
    {"int8", 8},
    {"int4", 4},
    {"int2", 2},
    {"uint64", 64},
    {"uint32", 32},
    {"uint16", 16},
    {"uint8", 8},
    {"uint4", 4},
    {"uint2", 2},
    {"bool", 1},
    {"string", 8 * sizeof(std::string)},
    {"sequence", 8 * sizeof(Tensor)},
    {"optional", 8 * sizeof(Tensor)},
});
static_assert(kTraits.size() == static_cast<size_t>(DType::optional) + 1);

}  // namespace

std::string_view name_of(DType type) { return kTraits[static_cast<size_t>(type)].name; }
int bits_of(DType type) { return kTraits[static_cast<size_t>(type)].bits; }
size_t size_of(DType type) { return (bits_of(type) + 7) / 8; }

double highest_of(DType type) {
  if (type == DType::f64) return std::numeric_limits<double>::max();
  if (type == DType::f32) return std::numeric_limits<float>::max();
  if (is_float(type)) return Minifloat::of(type).highest();
  return std::ldexp(1.0, bits_of(type) - (is_signed_integer(type) ? 1 : 0)) - 1;
}

double lowest_of(DType type) {
  if (type == DType::f8e8m0) return Minifloat::of(type).decode(0);
  if (is_float(type)) return -highest_of(type);
  return is_signed_integer(type) ? -highest_of(type) - 1 : 0;
}

std::optional<DType> dtype_named(std::string_view name) {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (kTraits[i].name == name) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace ferrule
