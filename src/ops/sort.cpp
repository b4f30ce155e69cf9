#include "ops/sort.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <map>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/range.h"

namespace ferrule {
namespace {

using Keys = std::vector<uint64_t>;
constexpr uint64_t kSign = uint64_t{1} << 63;
constexpr uint64_t kNaN = ~uint64_t{0};

Keys string_keys(std::span<const std::string> strings) {
  std::map<std::string_view, uint64_t> ranks;
  for (const std::string& text : strings) ranks[text];
  uint64_t next = 0;
  for (auto& entry : ranks) entry.second = next++;
  Keys keys;
  for (const std::string& text : strings) keys.push_back(ranks[text]);
  return keys;
}

uint64_t key_of(double x) {
  const auto bits = std::bit_cast<uint64_t>(x + 0.0);  // The sum makes -0 into 0.
  return std::isnan(x) ? kNaN : bits ^ (static_cast<uint64_t>(static_cast<int64_t>(bits) >> 63) | kSign);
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
  std::ranges::transform(widen<double>(tensor), keys.begin(), key_of);
  return keys;
}

using Lane = std::vector<std::pair<uint64_t, int64_t>>;

/// Leaves the least `count` keys in order, with their indices. Most keys cost one comparison with the worst that is
/// kept.
template <class Key>
void find_least(Lane& lane, int64_t length, int64_t count, const Key& key) {
  const auto prune = [&] {
    std::nth_element(lane.begin(), lane.begin() + count - 1, lane.end());
    lane.resize(count);
    return lane.back().first;
  };
  lane.clear();
  uint64_t worst = kNaN;
  for (int64_t i = 0; i < length; ++i) {
    const uint64_t candidate = key(i);
    if (candidate > worst) continue;
    lane.emplace_back(candidate, i);
    if (std::ssize(lane) == 2 * count + 32) worst = prune();
  }
  prune();
  std::sort(lane.begin(), lane.end());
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
  const Keys keys = in.dtype() == DType::f32 ? Keys() : keys_of(in);  // A large float32 tensor is read where it lies.
  const int64_t length = in.shape()[axis];
  const int64_t taken = values.shape()[axis];
  const int64_t inner = product(std::span(in.shape()).subspan(axis + 1));
  const uint64_t flip = descending ? ~uint64_t{0} : 0;
  Lane lane;
  for (int64_t n = 0; n < in.size() / length; ++n) {
    const int64_t from = n / inner * length * inner + n % inner;
    const int64_t to = n / inner * taken * inner + n % inner;
    if (keys.empty()) {
      find_least(lane, length, taken, [first = in.data() + from * sizeof(float), inner, flip](int64_t i) {
        float x = 0;
        std::memcpy(&x, first + i * inner * sizeof x, sizeof x);
        return key_of(x) ^ flip;
      });
    } else {
      find_least(lane, length, taken, [&](int64_t i) { return keys[from + i * inner] ^ flip; });
    }
    for (int64_t i = 0; i < taken; ++i) {
      indices[to + i * inner] = lane[i].second;
      copy_elements(in, from + lane[i].second * inner, values, to + i * inner);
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
  std::map<Keys, int64_t> seen;
  Sizes firsts;
  for (int64_t row = 0; row < std::ssize(group_of); ++row) {
    const auto [entry, is_new] =
        seen.try_emplace(Keys(keys.begin() + row * width, keys.begin() + (row + 1) * width), firsts.size());
    if (is_new) firsts.push_back(row);
    group_of[row] = entry->second;
  }
  Sizes renumbered(firsts.size());
  int64_t rank = 0;
  for (const auto& entry : seen) renumbered[entry.second] = sorted ? rank++ : entry.second;

  e.define(groups, std::ssize(firsts));
  const std::span counts = e.output(2).elements<int64_t>();
  std::ranges::fill(counts, 0);
  for (int64_t& group : group_of) ++counts[group = renumbered[group]];
  const std::span first_rows = e.output(0).elements<int64_t>();
  for (size_t i = 0; i < firsts.size(); ++i) first_rows[renumbered[i]] = firsts[i];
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
