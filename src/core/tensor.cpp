#include "ferrule/tensor.h"

#include <string>
#include <utility>

#include "core/elements.h"
#include "core/memory.h"
#include "core/sizes.h"

namespace ferrule {
namespace {

template <class T>
std::shared_ptr<std::byte> construct(const std::shared_ptr<std::byte>& memory, int64_t count) {
  std::uninitialized_default_construct_n(reinterpret_cast<T*>(memory.get()), count);
  return {memory.get(), [memory, count](std::byte* data) { std::destroy_n(reinterpret_cast<T*>(data), count); }};
}

}  // namespace

Tensor::Tensor(DType dtype, Sizes shape) : dtype_(dtype), shape_(std::move(shape)), size_(product(shape_)) {
  data_ = allocate(checked_mul(size_, static_cast<int64_t>(size_of(dtype))));
  if (dtype == DType::string) data_ = construct<std::string>(data_, size_);
  if (is_container(dtype)) data_ = construct<Tensor>(data_, size_);
}

Tensor Tensor::borrow(DType dtype, Sizes shape, const void* data, const std::shared_ptr<const void>& owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.size_ = product(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = {owner, static_cast<std::byte*>(const_cast<void*>(data))};
  return tensor;
}

Tensor Tensor::reshaped(Sizes shape) const {
  expect(product(shape) == size_, "cannot reshape {} to {}", shape_, shape);
  return borrow(dtype_, std::move(shape), data(), data_);
}

Tensor Tensor::clone() const {
  Tensor copy(dtype_, shape_);
  copy_elements(*this, 0, copy, 0, size_);
  if (is_container(dtype_)) {
    for (Tensor& item : copy.elements<Tensor>()) item = item ? item.clone() : item;
  }
  return copy;
}

}  // namespace ferrule
