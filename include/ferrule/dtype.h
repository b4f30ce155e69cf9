#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ferrule/error.h"

namespace ferrule {

/// The type of a tensor's elements. Types narrower than a byte take one byte each, in its low bits.
enum class DType : uint8_t {
  f32,
  f64,
  f16,
  bf16,
  f8e4m3fn,
  f8e4m3fnuz,
  f8e5m2,
  f8e5m2fnuz,
  f8e8m0,
  f6e2m3,
  f6e3m2,
  f4e2m1,
  i64,
  i32,
  i16,
  i8,
  i4,
  i2,
  u64,
  u32,
  u16,
  u8,
  u4,
  u2,
  boolean,
  string,    ///< Each element is a `std::string`.
  sequence,  ///< Each element is a `Tensor`: a sequence of n tensors has the shape [n].
  optional,  ///< Like a sequence, of no tensor or one.
};

/// The type's name as NumPy and ml_dtypes spell it, such as "float32".
FERRULE_API std::string_view name_of(DType type);

/// The bytes that one element takes in a tensor.
FERRULE_API size_t size_of(DType type);

}  // namespace ferrule
