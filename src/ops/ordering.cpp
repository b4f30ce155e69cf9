#include "ops/ordering.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace ferrule {
namespace {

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
    // Looking at fewer elements for the bound lets more pass it, and one that does costs some sixty that do not.
    const auto spacing = static_cast<int64_t>(std::sqrt(static_cast<double>(length) / static_cast<double>(count)) / 8);
    sample_step_ = kBlock * std::max<int64_t>(std::min(spacing, length / (3 * groups)), 1);
  }

  /// Lists the candidates among adjacent elements, which may be unaligned.
  void sift(const std::byte* lane, std::vector<Entry>& entries) {
    const T widest = find_bound(lane);
    T bound = widest;
    const Key flip = turn_ < 0 ? ~Key{0} : 0;
    entries.clear();
    for (int64_t first = 0; first < length_; first += kBlock) {
      // Once there are enough, an integer that only ties with the bound comes too late.
      if (std::integral<T> && std::ssize(entries) >= count_ && widest > std::numeric_limits<T>::min())
        bound = widest - 1;
      if (first + kBlock <= length_ && !bests_.empty()) {
        Key beyond = 0;
        for (int64_t i = 0; i < kBlock; ++i) beyond += turned(at(lane, first + i)) > bound ? 1 : 0;
        if (beyond == kBlock) continue;
      }
      int64_t places[kBlock];
      int64_t found = 0;
      for (int64_t i = first; i < std::min(first + kBlock, length_); ++i) {  // A branch here would be mispredicted.
        places[found] = i;
        found += turned(at(lane, i)) > bound ? 0 : 1;
      }
      for (const int64_t i : std::span(places, found))
        entries.push_back(static_cast<Entry>(key_of(at(lane, i)) ^ flip) << 8 * sizeof(Key) | static_cast<Key>(i));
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
    for (int64_t first = 0, group = 0; first + kBlock <= length_; first += sample_step_) {
      T block[kBlock];
      for (int64_t i = 0; i < kBlock; ++i) block[i] = turned(at(lane, first + i));
      T* bests = bests_.data() + group;
      for (int64_t i = 0; i < kBlock; ++i) bests[i] = block[i] < bests[i] ? block[i] : bests[i];
      group = group + kBlock < std::ssize(bests_) ? group + kBlock : 0;
    }
    count_ <= 8 ? order_least(bests_, count_)
                : std::nth_element(bests_.begin(), bests_.begin() + count_ - 1, bests_.end());
    return bests_[count_ - 1];
  }

  int64_t length_;
  int64_t count_;
  int64_t sample_step_;
  T turn_;
  std::vector<T> bests_;
};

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

}  // namespace

void find_order(DType dtype, const std::byte* elements, int64_t length, int64_t count, int64_t inner, bool descending,
                std::span<int64_t> indices) {
  const auto sort_as = dtype == DType::f32   ? &sort_lanes<float>
                       : dtype == DType::f64 ? &sort_lanes<double>
                       : dtype == DType::i32 ? &sort_lanes<int32_t>
                                             : &sort_lanes<int64_t>;
  sort_as(elements, length, count, inner, descending, indices);
}

}  // namespace ferrule
