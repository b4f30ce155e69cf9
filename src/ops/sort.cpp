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

/// An unsigned number that is ordered as `x` is.
template <class T, class Key = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>
Key key_of(T x) {
  constexpr int kTop = 8 * sizeof(T) - 1;
  const auto bits = std::bit_cast<Key>(x + 0);  // The sum makes -0 into 0.
  const Key flip = std::floating_point<T> ? -(bits >> kTop) : 0;
  return std::isnan(x) ? ~Key{0} : bits ^ (flip | Key{1} << kTop);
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

/// A key above an index, so that of equal keys the first is the least.
template <class T>
using EntryFor = std::conditional_t<sizeof(T) == 4, uint64_t, __uint128_t>;

/// Puts the least `count` entries first, in order.
template <class Entry>
void order_least(std::vector<Entry>& entries, int64_t count) {
  constexpr int64_t kMostComparisons = 1024;
  const auto size = std::ssize(entries);
  if (count > kMostComparisons / size) {
    std::nth_element(entries.begin(), entries.begin() + count, entries.end());
    return std::sort(entries.begin(), entries.begin() + count);
  }
  for (int64_t i = 0; i < count; ++i) {  // This compares more than a sort does, but has no branch to mispredict.
    Entry least = entries[i];
    for (int64_t j = i + 1; j < size; ++j) {
      const Entry other = entries[j];
      entries[j] = other < least ? least : other;
      least = other < least ? other : least;
    }
    entries[i] = least;
  }
}

/// Finds the few elements of a long lane that may be among its first in sorted order. Both passes are in blocks that
/// the compiler makes vector code of.
template <class T>
class Sieve {
 public:
  using Entry = EntryFor<T>;
  using Key = decltype(key_of(T()));

  Sieve(int64_t length, int64_t count, bool descending)
      : length_(length),
        count_(count),
        turn_(descending               ? -1
              : std::floating_point<T> ? 1
                                       : 0) {
    const int64_t groups = round_up(std::max(2 * count, std::min<int64_t>(length / 32, 128)), kBlock);
    if (length >= 3 * groups) bests_.resize(groups);
  }

  /// Lists the candidates among adjacent elements, which may be unaligned.
  void sift(const std::byte* lane, std::vector<Entry>& entries) {
    const T bound = find_bound(lane);
    const Key flip = turn_ < 0 ? ~Key{0} : 0;
    entries.clear();
    for (int64_t first = 0; first < length_; first += kBlock) {
      if (first + kBlock <= length_ && !bests_.empty()) {
        int beyond = 0;
        for (int64_t i = 0; i < kBlock; ++i) beyond += turned(at(lane, first + i)) > bound;
        if (beyond == kBlock) continue;
      }
      for (int64_t i = first; i < std::min(first + kBlock, length_); ++i) {
        const T x = at(lane, i);
        if (turned(x) > bound) continue;
        entries.push_back(static_cast<Entry>(key_of(x) ^ flip) << 8 * sizeof(Key) | static_cast<Key>(i));
      }
    }
  }

 private:
  static constexpr int64_t kBlock = 16;
  static constexpr T kWorst =
      std::floating_point<T> ? std::numeric_limits<T>::infinity() : std::numeric_limits<T>::max();

  static T at(const std::byte* lane, int64_t i) {
    T x;
    std::memcpy(&x, lane + i * sizeof x, sizeof x);
    return x;
  }

  /// A number that is less for an element that comes earlier.
  T turned(T x) const {
    if constexpr (std::floating_point<T>) {
      return x * turn_;
    } else {
      return x ^ turn_;
    }
  }

  /// The best elements of as many groups as are to be taken are all within this bound.
  T find_bound(const std::byte* lane) {
    if (bests_.empty()) return kWorst;
    std::ranges::fill(bests_, kWorst);
    for (int64_t first = 0, group = 0; first + kBlock <= length_; first += kBlock) {
      T block[kBlock];
      for (int64_t i = 0; i < kBlock; ++i) block[i] = turned(at(lane, first + i));
      T* bests = bests_.data() + group;
      for (int64_t i = 0; i < kBlock; ++i) bests[i] = block[i] < bests[i] ? block[i] : bests[i];
      group = group + kBlock < std::ssize(bests_) ? group + kBlock : 0;
    }
    std::nth_element(bests_.begin(), bests_.begin() + count_ - 1, bests_.end());
    return bests_[count_ - 1];
  }

  int64_t length_;
  int64_t count_;
  T turn_;
  std::vector<T> bests_;
};

/// Fills in the indices [outer, count, inner] that sort elements [outer, length, inner].
template <class T>
void sort_lanes(const std::byte* elements, int64_t length, int64_t count, int64_t inner, bool descending,
                std::span<int64_t> indices) {
  Sieve<T> sieve(length, count, descending);
  std::vector<T> gathered(inner > 1 ? length : 0);
  std::vector<EntryFor<T>> entries;
  for (int64_t outer = 0; outer < std::ssize(indices) / count / inner; ++outer) {
    for (int64_t lane = 0; lane < inner; ++lane) {
      const std::byte* first = elements + (outer * length * inner + lane) * sizeof(T);
      for (int64_t i = 0; i < std::ssize(gathered); ++i)
        std::memcpy(&gathered[i], first + i * inner * sizeof(T), sizeof(T));
      sieve.sift(inner > 1 ? reinterpret_cast<const std::byte*>(gathered.data()) : first, entries);
      order_least(entries, count);
      for (int64_t i = 0; i < count; ++i)
        indices[(outer * count + i) * inner + lane] =
            static_cast<int64_t>(static_cast<typename Sieve<T>::Key>(entries[i]));
    }
  }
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
  const auto sort_as = dtype == DType::f32   ? &sort_lanes<float>
                       : dtype == DType::f64 ? &sort_lanes<double>
                       : dtype == DType::i32 ? &sort_lanes<int32_t>
                                             : &sort_lanes<int64_t>;
  Keys keys = size_of(dtype) < 4 || dtype == DType::u32 || dtype == DType::u64 ? keys_of(in) : Keys();
  for (uint64_t& key : keys) key ^= kSign;
  sort_as(keys.empty() ? in.data() : reinterpret_cast<const std::byte*>(keys.data()), length, taken, inner, descending,
          indices);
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
