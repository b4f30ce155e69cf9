#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "ferrule/dtype.h"

namespace ferrule {

using Sizes = std::vector<int64_t>;

/// A dense, row-major array. Copies share their elements, as copies of a pointer do.
class FERRULE_API Tensor {
 public:
  /// No tensor at all.
  Tensor() = default;

  /// Allocates a tensor. Numbers are left uninitialised.
  Tensor(DType dtype, Sizes shape);

  /// Wraps memory without copying it. The tensor keeps `owner` alive; with no owner, `data` must outlive it.
  static Tensor borrow(DType dtype, Sizes shape, const void* data, const std::shared_ptr<const void>& owner = {});

  explicit operator bool() const { return size_ >= 0; }
  DType dtype() const { return dtype_; }
  const Sizes& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  size_t bytes() const { return static_cast<size_t>(size_) * size_of(dtype_); }
  std::byte* data() const { return data_.get(); }

  /// The elements, as the C++ type that `dtype()` stands for.
  template <class T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(size_)};
  }

  /// How many tensors and other owners share the elements; 0 if they were borrowed with no owner.
  int64_t owners() const { return data_.use_count(); }

  /// The same elements under another shape of the same size.
  Tensor reshaped(Sizes shape) const;

  /// A copy with elements of its own.
  Tensor clone() const;

 private:
  DType dtype_ = DType::f32;
  Sizes shape_;
  int64_t size_ = -1;
  std::shared_ptr<std::byte> data_;
};

using Tensors = std::vector<Tensor>;

}  // namespace ferrule
