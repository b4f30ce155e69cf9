#pragma once

#include <optional>

#include "core/check.h"
#include "ferrule/dtype.h"

namespace ferrule {

constexpr bool is_float(DType type) { return type <= DType::f4e2m1; }
constexpr bool is_signed_integer(DType type) { return type >= DType::i64 && type <= DType::i2; }
constexpr bool is_integer(DType type) { return type >= DType::i64 && type <= DType::u2; }
/// Whether elements are plain bytes: floats, integers and booleans.
constexpr bool is_numeric(DType type) { return type <= DType::boolean; }
/// Whether each element is a whole tensor.
constexpr bool is_container(DType type) { return type >= DType::sequence; }

/// The bits that carry an element's value, which may be fewer than it takes in memory.
int bits_of(DType type);

/// The finite range of a numeric type.
double lowest_of(DType type);
double highest_of(DType type);

/// The inverse of `name_of`.
std::optional<DType> dtype_named(std::string_view name);

inline std::string_view to_string(DType type) { return name_of(type); }

}  // namespace ferrule

template <>
struct fmt::formatter<ferrule::DType> : ferrule::FormatAsString {};
