#pragma once

#include <memory>

#include "core/dtype.h"
#include "ir/dim.h"

namespace ferrule {

/// The type of a value. A sequence or an optional is a vector whose elements are tensors, so that the operators that
/// move elements also serve for it.
struct Type {
  DType dtype;
  Shape shape;
  /// What a sequence or an optional holds. A size that differs from item to item is -1.
  std::shared_ptr<const Type> item = nullptr;

  int rank() const { return static_cast<int>(shape.size()); }
  Type with(Shape other) const { return {dtype, std::move(other), item}; }
  Type with(DType other) const { return {other, shape}; }

  bool operator==(const Type& other) const {
    return dtype == other.dtype && shape == other.shape &&
           (item && other.item ? *item == *other.item : item == other.item);
  }
};

using Types = std::vector<Type>;

inline Type type_of(const Tensor& tensor) { return {tensor.dtype(), to_shape(tensor.shape())}; }

inline std::string to_string(const Type& type) {
  return fmt::format("{}{}{}", type.dtype, type.shape, type.item ? " of " + to_string(*type.item) : "");
}

}  // namespace ferrule

template <>
struct fmt::formatter<ferrule::Type> : ferrule::FormatAsString {};
