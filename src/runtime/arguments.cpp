#include "runtime/arguments.h"

#include <algorithm>
#include <cstring>

#include "runtime/network.h"

namespace ferrule {
namespace {

bool fits(const Shape& shape, const Sizes& sizes) {
  if (shape.size() != sizes.size()) return false;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].is_constant()) continue;
    const int64_t size = shape[axis].value();
    if (size != sizes[axis] && size != -1) return false;
  }
  return true;
}

/// Without `shaped`, only the element types are declared.
bool items_fit(const Type* item, bool shaped, const Tensor& container) {
  if (container.rank() != 1 || (container.dtype() == DType::optional && container.size() > 1)) return false;
  return std::ranges::all_of(container.elements<Tensor>(), [&](const Tensor& tensor) {
    if (!tensor) return false;
    if (item != nullptr && (tensor.dtype() != item->dtype || (shaped && !fits(item->shape, tensor.shape())))) {
      return false;
    }
    return !is_container(tensor.dtype()) || items_fit(item != nullptr ? item->item.get() : nullptr, shaped, tensor);
  });
}

std::string describe(const Tensor& tensor) {
  if (!tensor) return "nothing";
  if (!is_container(tensor.dtype())) return to_string(type_of(tensor));
  constexpr int64_t kMostShown = 4;
  std::string items;
  for (int64_t i = 0; i < std::min(tensor.size(), kMostShown); ++i) {
    items += (i > 0 ? ", " : "") + describe(tensor.elements<Tensor>()[i]);
  }
  return fmt::format("{}({}{})", tensor.dtype(), items, tensor.size() > kMostShown ? ", ..." : "");
}

}  // namespace

bool fits(const InputSpec& input, const Tensor& tensor) {
  if (!tensor || tensor.dtype() != input.dtype || (input.shape && !fits(*input.shape, tensor.shape()))) return false;
  return !is_container(input.dtype) || items_fit(input.item.get(), input.shape.has_value(), tensor);
}

void refuse(const InputSpec& input, const Tensor& tensor) {
  fail("input \"{}\": expected {}, got {}", input.name, to_string(describe(input)), describe(tensor));
}

Type concrete_type(const Tensor& tensor, const std::shared_ptr<const Type>& declared) {
  Type type = type_of(tensor);
  if (!is_container(type.dtype)) return type;
  type.item = declared;
  if (tensor.size() == 0) return type;
  const std::span<const Tensor> items = tensor.elements<const Tensor>();
  Type item = concrete_type(items[0], declared ? declared->item : nullptr);
  for (const Tensor& other : items) {
    expect(other.dtype() == item.dtype && other.rank() == item.rank(),
           "the items of a sequence must have one type and rank, got {}", describe(tensor));
    for (int axis = 0; axis < item.rank(); ++axis) {
      if (item.shape[axis] != other.shape()[axis]) item.shape[axis] = -1;
    }
  }
  type.item = std::make_shared<const Type>(std::move(item));
  return type;
}

bool same_elements(const Tensor& a, const Tensor& b) {
  if (a.dtype() == DType::string) return std::ranges::equal(a.elements<std::string>(), b.elements<std::string>());
  return a.size() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

bool overlap(const Tensor& a, const Tensor& b) {
  if (a.size() <= 0 || b.size() <= 0) return false;
  if (is_container(b.dtype())) {
    return std::ranges::any_of(b.elements<Tensor>(), [&](const Tensor& item) { return overlap(a, item); });
  }
  return std::less()(a.data(), b.data() + b.bytes()) && std::less()(b.data(), a.data() + a.bytes());
}

void make_exclusive(Tensor& tensor) {
  if (tensor.owners() != 1) {
    tensor = tensor.clone();
  } else if (is_container(tensor.dtype())) {
    for (Tensor& item : tensor.elements<Tensor>()) {
      if (item) make_exclusive(item);
    }
  }
}

}  // namespace ferrule
