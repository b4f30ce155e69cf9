// Moves elements, which it knows only by their width.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "backends/cpu/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/copy.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/loop-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

constexpr int64_t kWord = sizeof(float);
constexpr int64_t kVectorBytes = kLanes * kWord;
/// So many columns of each row are copied in turn, so that rows that share cache lines find them still there.
constexpr int64_t kStretch = 256;

/// The last two axes of a copy.
struct Plane {
  int64_t width;
  Repeat rows;
  Repeat columns;
};
using PlaneCopier = void (*)(const Plane& plane, const std::byte* from, std::byte* to);

/// Calls `visit` with the start of each run of `step` in a length that has one at least. The last may overlap.
template <class Visit>
HWY_INLINE void for_each_overlapping(int64_t length, int64_t step, const Visit& visit) {
  for (int64_t i = 0; i < length; i += step) visit(std::min(i, length - step));
}

template <size_t kWidth>
void copy_one_by_one(const Plane& plane, const std::byte* from, std::byte* to) {
  const auto [width, rows, columns] = plane;
  for (int64_t first = 0; first < columns.count; first += kStretch) {
    for (int64_t row = 0; row < rows.count; ++row) {
      const std::byte* source = from + row * rows.from + first * columns.from;
      std::byte* target = to + row * rows.to + first * columns.to;
      for (int64_t n = std::min(kStretch, columns.count - first); n > 0;
           --n, source += columns.from, target += columns.to) {
        std::memcpy(target, source, kWidth);
      }
    }
  }
}

PlaneCopier one_by_one(int64_t width) {
  static constexpr std::array kByWidth = {copy_one_by_one<1>, copy_one_by_one<2>, copy_one_by_one<3>,
                                          copy_one_by_one<4>, copy_one_by_one<8>, copy_one_by_one<12>,
                                          copy_one_by_one<16>};
  return kByWidth[width <= 4 ? width - 1 : width / 4 + 2];
}

/// Copies fewer than twice `kSize` bytes, as two pieces that may overlap.
template <int64_t kSize = kVectorBytes / 2>
HWY_INLINE void copy_few(const std::byte* from, std::byte* to, int64_t bytes) {
  if constexpr (kSize > 1) {
    if (bytes < kSize) return copy_few<kSize / 2>(from, to, bytes);
  }
  std::memcpy(to, from, kSize);
  std::memcpy(to + bytes - kSize, from + bytes - kSize, kSize);
}

void copy_rows(const Plane& plane, const std::byte* from, std::byte* to) {
  const Repeat rows = plane.rows;
  const int64_t bytes = plane.columns.count * plane.width;
  for (int64_t row = 0; row < rows.count; ++row, from += rows.from, to += rows.to) {
    if (bytes < kVectorBytes) {
      copy_few(from, to, bytes);
    } else if (bytes > 32 * kVectorBytes) {
      std::memcpy(to, from, bytes);
    } else {
      for_each_overlapping(bytes, kVectorBytes,
                           [&](int64_t i) FERRULE_LAMBDA { std::memcpy(to + i, from + i, kVectorBytes); });
    }
  }
}

template <class T>
void fill_rows(const Plane& plane, const std::byte* from, std::byte* to) {
  constexpr hn::ScalableTag<T> kTag;
  const Repeat rows = plane.rows;
  const int64_t bytes = plane.columns.count * plane.width;
  for (int64_t row = 0; row < rows.count; ++row, from += rows.from, to += rows.to) {
    const auto copies = hn::Set(kTag, read<T>(from, 0));
    if (bytes < kVectorBytes) {
      HWY_ALIGN T buffer[hn::MaxLanes(kTag)];
      hn::Store(copies, kTag, buffer);
      copy_few(reinterpret_cast<const std::byte*>(buffer), to, bytes);
    } else {
      for (int64_t i = 0; i < bytes - kVectorBytes; i += kVectorBytes) hn::StoreU(copies, kTag, elements<T>(to + i));
      hn::StoreU(copies, kTag, elements<T>(to + bytes - kVectorBytes));
    }
  }
}

/// The vectors that are shuffled. Narrow elements keep to 128 bits, within which shuffles are cheap.
template <class T>
using Shuffled = std::conditional_t<sizeof(T) >= kWord, hn::ScalableTag<T>, hn::Full128<T>>;

/// Transposes a square of vectors, by perfect shuffles or their inverses.
template <class D, int kCount>
HWY_INLINE void transpose_vectors(D d, hn::Vec<D> (&v)[kCount]) {
  FERRULE_UNROLL
  for (int time = 1; time < kCount; time *= 2) {
    hn::Vec<D> next[kCount];
    FERRULE_UNROLL
    for (int i = 0; i < kCount / 2; ++i) {
      if constexpr (sizeof v[0] == 16) {
        next[2 * i] = hn::InterleaveLower(d, v[i], v[kCount / 2 + i]);
        next[2 * i + 1] = hn::InterleaveUpper(d, v[i], v[kCount / 2 + i]);
      } else {
        next[i] = hn::ConcatEven(d, v[2 * i + 1], v[2 * i]);
        next[kCount / 2 + i] = hn::ConcatOdd(d, v[2 * i + 1], v[2 * i]);
      }
    }
    FERRULE_UNROLL
    for (int i = 0; i < kCount; ++i) v[i] = next[i];
  }
}

template <class T>
bool has_square(const Plane& plane) {
  constexpr int64_t kSide = hn::MaxLanes(Shuffled<T>());
  return plane.rows.from == plane.width && plane.rows.count >= kSide && plane.columns.count >= kSide;
}

/// For a plane that has a whole square at least.
template <class T>
void transpose(const Plane& plane, const std::byte* from, std::byte* to) {
  constexpr Shuffled<T> kTag;
  constexpr int64_t kSide = hn::MaxLanes(kTag);
  // A band of columns at a time, so that the lines being read are few enough to be prefetched.
  constexpr int64_t kBand = 64;
  const Repeat rows = plane.rows;
  const Repeat columns = plane.columns;
  for (int64_t band = 0; band < columns.count; band += kBand) {
    for_each_overlapping(rows.count, kSide, [&](int64_t row) FERRULE_LAMBDA {
      for (int64_t column = band; column < std::min(band + kBand, columns.count); column += kSide) {
        const int64_t first = std::min(column, columns.count - kSide);
        const std::byte* source = from + row * sizeof(T) + first * columns.from;
        std::byte* target = to + row * rows.to + first * sizeof(T);
        hn::Vec<Shuffled<T>> v[kSide];
        FERRULE_UNROLL
        for (int i = 0; i < kSide; ++i, source += columns.from) v[i] = hn::LoadU(kTag, elements<T>(source));
        transpose_vectors(kTag, v);
        FERRULE_UNROLL
        for (int i = 0; i < kSide; ++i, target += rows.to) hn::StoreU(v[i], kTag, elements<T>(target));
      }
    });
  }
}

/// For a plane of words that is shorter or narrower than a square.
void transpose_part(const Plane& plane, const std::byte* from, std::byte* to) {
  const Repeat rows = plane.rows;
  const Repeat columns = plane.columns;
  const Part some_rows(std::min(rows.count, kLanes));
  const Part some_columns(std::min(columns.count, kLanes));
  for_each_overlapping(std::max(rows.count, kLanes), kLanes, [&](int64_t row) FERRULE_LAMBDA {
    for_each_overlapping(std::max(columns.count, kLanes), kLanes, [&](int64_t column) FERRULE_LAMBDA {
      const std::byte* source = from + row * kWord + column * columns.from;
      std::byte* target = to + row * rows.to + column * kWord;
      Vec v[kLanes];
      FERRULE_UNROLL
      for (int i = 0; i < kLanes; ++i, source += columns.from) {
        v[i] = i < columns.count ? some_rows.load(elements<float>(source)) : zero();
      }
      transpose_vectors(kFloats, v);
      FERRULE_UNROLL
      for (int i = 0; i < kLanes; ++i, target += rows.to) {
        if (i < rows.count) some_columns.store(v[i], elements<float>(target));
      }
    });
  });
}

/// For a plane of narrow elements with one side that is shorter than a square and one that is two squares long. Vectors
/// along the short side run over into the next lines, so the last few lines go one by one.
template <class T>
void transpose_strip(const Plane& plane, const std::byte* from, std::byte* to) {
  constexpr Shuffled<T> kTag;
  constexpr int64_t kSide = hn::MaxLanes(kTag);
  const auto [width, rows, columns] = plane;
  const bool is_wide = rows.count < kSide;
  Plane rest = plane;
  Repeat& along = is_wide ? rest.columns : rest.rows;
  const int64_t length = along.count - ceil_div(kSide, std::min(rows.count, columns.count));
  for (int64_t next = 0; next < length; next += kSide) {
    const std::byte* source = from + std::min(next, length - kSide) * along.from;
    std::byte* target = to + std::min(next, length - kSide) * along.to;
    hn::Vec<Shuffled<T>> v[kSide];
    FERRULE_UNROLL
    for (int i = 0; i < kSide; ++i) {
      v[i] = hn::LoadU(kTag, elements<T>(source));
      source += i + 1 < columns.count ? columns.from : 0;
    }
    transpose_vectors(kTag, v);
    FERRULE_UNROLL
    for (int i = 0; i < kSide; ++i, target += rows.to) {
      if (i < rows.count) hn::StoreU(v[i], kTag, elements<T>(target));
    }
  }
  along.count -= length;
  one_by_one(width)(rest, from + length * along.from, to + length * along.to);
}

/// A transpose to two, three or four adjacent columns.
template <class D, class T = hn::TFromD<D>>
void interleave(const Plane& plane, const std::byte* from, std::byte* to) {
  constexpr D kTag;
  const Repeat columns = plane.columns;
  for_each_overlapping(plane.rows.count, hn::MaxLanes(kTag), [&](int64_t row) FERRULE_LAMBDA {
    const auto column = [&](int i)
                            FERRULE_LAMBDA { return hn::LoadU(kTag, elements<T>(from + i * columns.from) + row); };
    T* target = elements<T>(to) + row * columns.count;
    if (columns.count == 2) hn::StoreInterleaved2(column(0), column(1), kTag, target);
    if (columns.count == 3) hn::StoreInterleaved3(column(0), column(1), column(2), kTag, target);
    if (columns.count == 4) hn::StoreInterleaved4(column(0), column(1), column(2), column(3), kTag, target);
  });
}

/// Takes every second, third or fourth element, for rows that are longer than a vector.
template <class T, int kEvery>
void pick(const Plane& plane, const std::byte* from, std::byte* to) {
  constexpr Shuffled<T> kTag;
  constexpr int64_t kStep = hn::MaxLanes(kTag);
  const Repeat rows = plane.rows;
  const int64_t last = plane.columns.count - 1;  // It goes alone, since a vector reads beyond its last element.
  for (int64_t first = 0; first < last; first += 4 * kStretch) {
    for (int64_t row = 0; row < rows.count; ++row) {
      const std::byte* source = from + row * rows.from;
      std::byte* target = to + row * rows.to;
      for (int64_t i = first; i < std::min(first + 4 * kStretch, last); i += kStep) {
        const int64_t column = std::min(i, last - kStep);
        const T* group = elements<T>(source) + column * kEvery;
        hn::Vec<Shuffled<T>> v[4];
        if (kEvery == 2) hn::LoadInterleaved2(kTag, group, v[0], v[1]);
        if (kEvery == 3) hn::LoadInterleaved3(kTag, group, v[0], v[1], v[2]);
        if (kEvery == 4) hn::LoadInterleaved4(kTag, group, v[0], v[1], v[2], v[3]);
        hn::StoreU(v[0], kTag, elements<T>(target) + column);
      }
      if (first + 4 * kStretch >= last) write(target, last, read<T>(source, last * kEvery));
    }
  }
}

/// The code that shuffles vectors for a plane whose columns are written in order, or null.
template <class T>
PlaneCopier shuffler(const Plane& plane) {
  constexpr int64_t kSide = hn::MaxLanes(Shuffled<T>());
  const auto& [width, rows, columns] = plane;
  if (columns.count > kSide) {
    if (columns.from == 2 * width) return pick<T, 2>;
    if (columns.from == 3 * width) return pick<T, 3>;
    if (columns.from == 4 * width) return pick<T, 4>;
  }
  if (rows.from != width) return nullptr;
  if (columns.count > 1 && columns.count <= 4 && rows.to == columns.count * width && rows.count * width >= 16)
    return rows.count >= kSide ? interleave<Shuffled<T>> : interleave<hn::Full128<T>>;
  if (has_square<T>(plane)) return transpose<T>;
  if constexpr (sizeof(T) < kWord) {
    const bool is_wide = rows.count > 4 && columns.count >= 2 * kSide && columns.from >= rows.count * width;
    const bool is_tall = columns.count > 4 && rows.count >= 2 * kSide && rows.to == columns.count * width;
    return is_wide || is_tall ? transpose_strip<T> : nullptr;
  }
  const bool fills_enough = std::min(rows.count, kLanes) * std::min(columns.count, kLanes) >= 3 * kLanes;
  return fills_enough ? transpose_part : nullptr;
}

/// The vectorised code for a plane, or null.
PlaneCopier vectorised(const Plane& plane) {
  if (plane.columns.to != plane.width) return nullptr;
  if (plane.columns.from == plane.width) return copy_rows;
  const bool fills = plane.columns.from == 0 && (plane.columns.count > 4 || plane.rows.from != plane.width ||
                                                 plane.rows.count * plane.width < 16 || plane.width == 8);
  switch (plane.width) {
    case 1: return fills ? fill_rows<uint8_t> : shuffler<uint8_t>(plane);
    case 2: return fills ? fill_rows<uint16_t> : shuffler<uint16_t>(plane);
    case 4: return fills ? fill_rows<uint32_t> : shuffler<float>(plane);
    case 8: return fills ? fill_rows<uint64_t> : has_square<uint64_t>(plane) ? transpose<uint64_t> : nullptr;
    default: return nullptr;
  }
}

/// Whether the first axis only repeats a block of adjacent elements, with no gaps between the blocks.
bool repeats_block(int64_t width, std::span<const Repeat> axes) {
  if (axes[0].from != 0 || (axes[0].count < 4 && axes[0].to < 1024)) return false;
  int64_t bytes = width;
  int64_t extent = width;
  for (const Repeat& axis : axes.subspan(1)) {
    if (axis.to < 0) return false;
    bytes *= axis.count;
    extent += (axis.count - 1) * axis.to;
  }
  return bytes == extent && bytes == axes[0].to;
}

/// Follows a block with copies of itself, doubling them while they fit in the first-level cache.
void replicate(std::byte* block, int64_t bytes, int64_t count) {
  const int64_t total = bytes * count;
  for (int64_t done = bytes; done < total;) {
    std::memcpy(block + done, block, std::min(bytes, total - done));
    done += bytes;
    if (done <= 8192) bytes = done;
  }
}

class Copier {
 public:
  Copier(int64_t width, std::span<const Repeat> axes)
      : plane_{width, axes[axes.size() - 2], axes.back()}, code_(vectorised(plane_)) {
    // A plane that is tiny is not worth a call, so the next axis takes the place of one of its own.
    const bool has_few_rows = axes.size() > 2 && plane_.rows.count < 8 && axes.end()[-3].count >= 16;
    is_tiny_ = has_few_rows && (code_ == copy_rows ? plane_.columns.count * width < kVectorBytes
                                                   : code_ == nullptr && plane_.columns.count < 8);
    if (code_ != nullptr) return;
    code_ = one_by_one(width);
    if (plane_.columns.count < 8 && plane_.rows.count > plane_.columns.count) std::swap(plane_.rows, plane_.columns);
  }

  void run(std::span<const Repeat> axes, const std::byte* from, std::byte* to) const {
    const Repeat outer = axes[0];
    if (axes.size() == 2) {
      if (code_ != copy_rows || outer.to >= kVectorBytes || outer.count < 16 || !repeats_block(plane_.width, axes))
        return code_(plane_, from, to);
      copy_few(from, to, outer.to);
      return replicate(to, outer.to, outer.count);
    }
    if (repeats_block(plane_.width, axes)) {
      run(axes.subspan(1), from, to);
      return replicate(to, outer.to, outer.count);
    }
    if (axes.size() == 3 && is_tiny_) return run_across_planes(outer, from, to);
    for (int64_t i = 0; i < outer.count; ++i, from += outer.from, to += outer.to) run(axes.subspan(1), from, to);
  }

 private:
  void run_across_planes(const Repeat& planes, const std::byte* from, std::byte* to) const {
    const auto& [width, rows, columns] = plane_;
    for (int64_t first = 0; first < planes.count; first += kStretch) {
      const Repeat some{std::min(kStretch, planes.count - first), planes.from, planes.to};
      const Plane across = code_ == copy_rows ? Plane{width, some, columns} : Plane{width, columns, some};
      for (int64_t row = 0; row < rows.count; ++row) {
        code_(across, from + first * planes.from + row * rows.from, to + first * planes.to + row * rows.to);
      }
    }
  }

  Plane plane_;
  PlaneCopier code_;
  bool is_tiny_ = false;
};

}  // namespace

void copy(int64_t width, std::span<const Repeat> axes, const std::byte* from, std::byte* to) {
  Copier(width, axes).run(axes, from, to);
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, copy, (int64_t width, std::span<const Repeat> axes, const std::byte* from, std::byte* to),
                 (width, axes, from, to))

}  // namespace ferrule::cpu::simd
#endif
