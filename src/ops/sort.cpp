#include "ops/sort.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>
#include <unordered_set>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/ordering.h"
#include "ops/range.h"

namespace ferrule {
namespace {

using Keys = std::vector<uint64_t>;
constexpr uint64_t kSign = uint64_t{1} << 63;

Keys string_keys(std::span<const std::string> strings) {
  std::map<std::string_view, uint64_t> ranks;
  for (const std::string& text : strings) ranks[text];
  uint64_t next = 0;
  for (auto& entry : ranks) entry.second = next++;
  Keys keys;
  for (const std::string& text : strings) keys.push_back(ranks[text]);
  return keys;
}

/// Unsigned numbers that are ordered as the elements are, so that one piece of code sorts every type.
Keys keys_of(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) return string_keys(tensor.elements<const std::string>());
  if (!is_float(tensor.dtype())) {
    Keys keys = widen<uint64_t>(tensor);
    const uint64_t flip = is_signed_integer(tensor.dtype()) ? kSign : 0;
    for (uint64_t& key : keys) key ^= flip;
    return keys;
  }
  Keys keys(tensor.size());
  std::ranges::transform(widen<double>(tensor), keys.begin(), key_of<double>);
  return keys;
}

/// Searches [outer, length, inner] elements, which may be unaligned, along the middle axis.
template <class T>
void find_best(const void* elements, int64_t length, int64_t inner, bool largest, std::span<int64_t> indices) {
  for (int64_t lane = 0; lane < std::ssize(indices); ++lane) {
    const auto* next =
        static_cast<const std::byte*>(elements) + (lane + lane / inner * inner * (length - 1)) * sizeof(T);
    T best{};
    int64_t index = 0;
    for (int64_t i = 0; i < length && !std::isnan(best); ++i, next += inner * sizeof(T)) {
      T x;
      std::memcpy(&x, next, sizeof x);
      if (i > 0 && (largest ? x <= best : x >= best)) continue;
      best = x;
      index = i;
    }
    indices[lane] = index;
  }
}

}  // namespace

Types Sort::infer(Builder& b, const Values& in) const {
  expect(is_numeric(in[0].dtype()), "cannot sort {}", in[0].type());
  b.require_at_least(count, 0, "the number of elements to take is negative");
  b.require_at_least(in[0].dim(axis), count, "the axis has fewer elements than are to be taken");
  Type type = in[0].type();
  type.shape[axis] = count;
  return {type, type.with(DType::i64)};
}

void Sort::eval(Eval& e) const {
  const Tensor& in = e.input(0);
  const Tensor& values = e.output(0);
  const std::span indices = e.output(1).elements<int64_t>();
  if (indices.empty()) return;
  const int64_t length = in.shape()[axis];
  const int64_t taken = values.shape()[axis];
  const int64_t inner = product(std::span(in.shape()).subspan(axis + 1));
  // The usual types are read where they lie.
  const DType dtype = length <= UINT32_MAX ? in.dtype() : DType::u64;
  Keys keys = size_of(dtype) < 4 || dtype == DType::u32 || dtype == DType::u64 ? keys_of(in) : Keys();
  for (uint64_t& key : keys) key ^= kSign;
  find_order(dtype, keys.empty() ? in.data() : reinterpret_cast<const std::byte*>(keys.data()), length, taken, inner,
             descending, indices);
  const auto width = static_cast<int64_t>(size_of(in.dtype()));
  for (int64_t first = 0, to = 0; first < in.size(); first += length * inner) {
    for (int64_t i = 0; i < taken; ++i) {
      for (int64_t lane = 0; lane < inner; ++lane, ++to) {
        const std::byte* from = in.data() + (first + indices[to] * inner + lane) * width;
        width == 4 ? std::memcpy(values.data() + to * 4, from, 4)
                   : std::memcpy(values.data() + to * width, from, width);
      }
    }
  }
}

Type ArgReduce::infer(Builder& b, const Values& in) const {
  expect(is_numeric(in[0].dtype()), "cannot compare the elements of {}", in[0].type());
  b.require_at_least(in[0].dim(axis), 1, "an empty axis has no largest or least element");
  Type type = in[0].type().with(DType::i64);
  type.shape[axis] = 1;
  return type;
}

void ArgReduce::eval(Eval& e) const {
  const Tensor& in = e.input(0);
  const std::span indices = e.output().elements<int64_t>();
  const int64_t length = in.shape()[axis];
  const int64_t inner = product(std::span(in.shape()).subspan(axis + 1));
  // Segmentation ends with this over a large float32 tensor, which is worth reading where it lies.
  if (in.dtype() == DType::f32) return find_best<float>(in.data(), length, inner, largest, indices);
  visit_wide(in.dtype(), [&]<class T>(T) { find_best<T>(widen<T>(in).data(), length, inner, largest, indices); });
}

Types Unique::infer(Builder&, const Values& in) const {
  expect(!is_container(in[0].dtype()) && in[0].rank() == 2, "cannot compare the rows of {}", in[0].type());
  return {{DType::i64, {groups}}, {DType::i64, {in[0].dim(0)}}, {DType::i64, {groups}}};
}

void Unique::eval(Eval& e) const {
  const Keys keys = keys_of(e.input(0));
  const int64_t width = e.input(0).shape()[1];
  const std::span group_of = e.output(1).elements<int64_t>();
  const auto row_at = [&](int64_t row) { return std::span(keys).subspan(row * width, width); };
  const auto hash = [&](int64_t row) {
    return std::hash<std::string_view>()({reinterpret_cast<const char*>(row_at(row).data()), row_at(row).size_bytes()});
  };
  const auto is_same = [&](int64_t a, int64_t b) { return std::ranges::equal(row_at(a), row_at(b)); };
  std::unordered_set<int64_t, decltype(hash), decltype(is_same)> seen(0, hash, is_same);
  Sizes firsts;
  for (int64_t row = 0; row < std::ssize(group_of); ++row) {
    const auto [first, is_new] = seen.insert(row);
    group_of[row] = is_new ? std::ssize(firsts) : group_of[*first];
    if (is_new) firsts.push_back(row);
  }
  Sizes order = firsts;
  if (sorted)
    std::ranges::sort(order,
                      [&](int64_t a, int64_t b) { return std::ranges::lexicographical_compare(row_at(a), row_at(b)); });
  Sizes renumbered(firsts.size());
  for (int64_t rank = 0; rank < std::ssize(order); ++rank) renumbered[group_of[order[rank]]] = rank;

  e.define(groups, std::ssize(firsts));
  const std::span counts = e.output(2).elements<int64_t>();
  std::ranges::fill(counts, 0);
  for (int64_t& group : group_of) ++counts[group = renumbered[group]];
  std::ranges::copy(order, e.output(0).elements<int64_t>().begin());
}

Sorted top_k(Value x, int64_t axis, const Dim& count, bool largest) {
  const Values results = x.builder().add_node(Sort{normalize_axis(axis, x.rank()), count, largest}, {x});
  return {results[0], results[1]};
}

Value arg_reduce(Value x, int64_t axis, bool largest, bool keep_dims, bool last) {
  Value index = x.builder().add(ArgReduce{normalize_axis(axis, x.rank()), largest}, {last ? reverse(x, axis) : x});
  if (last) index = size_like(index, x.dim(axis) - 1) - index;
  return keep_dims ? index : squeeze(index, {axis});
}

Values unique(Value x, int64_t axis, bool sorted) {
  Values results = x.builder().add_node(Unique{Dim::symbol(), sorted}, {flatten(move_axis(x, axis, 0), 1, x.rank())});
  results.insert(results.begin(), gather(x, results[0], axis));
  return results;
}

}  // namespace ferrule
