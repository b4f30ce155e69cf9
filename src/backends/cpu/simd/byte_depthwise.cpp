// Depthwise convolution of bytes. Four lines of the input are interleaved, so that a word holds a column of one
// channel's window and one dot product instruction does that column.
#include <algorithm>

#include "backends/cpu/simd/bytes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/byte_depthwise.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/arithmetic-inl.h"
#include "backends/cpu/simd/bytes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {
namespace {

/// The scratch memory holds the interleaved lines for a block of outputs, and after them a line of padding.
struct Scratch {
  Scratch(const Axis& y, const Axis& x, int64_t channels) : quads(ceil_div(y.kernel, 4)) {
    constexpr int64_t kNearWords = 6 << 10;
    const int64_t most = std::max(kNearWords / (quads * x.stride * channels), x.span(1) / x.stride + 1);
    width = round_up(ceil_div(x.output, ceil_div(x.output, most)), 4);
    pitch = round_up(checked_mul(x.span(width), channels), kByteLanes) + kByteLanes;
    height = std::clamp<int64_t>(kNearWords / (quads * pitch), 1, y.output);
  }

  int64_t quads;  ///< The interleaved lines that each line of outputs reads.
  int64_t width;
  int64_t pitch;
  int64_t height;

  int64_t words() const { return checked_mul(height * quads, pitch); }
};

/// Writes whole vectors, and so somewhat more than it must.
HWY_INLINE void fill_words(ByteVec word, int64_t count, float* out) {
  for (int64_t i = 0; i < count; i += kLanes) store(hn::BitCast(kFloats, word), out + i);
}

/// Interleaves the four lines from the filter's row `first` on, for the outputs from (y, x) on.
HWY_NOINLINE void interleave_lines(const ByteSweep& b, int64_t y, int64_t first, Range outputs,
                                   const std::byte* padding, float* out) {
  const Sweep& s = b.sweep;
  const int64_t start = s.x.start(outputs.begin);
  const int64_t span = s.x.span(outputs.size());
  const int64_t left = std::clamp<int64_t>(-start, 0, span);
  const int64_t count = std::clamp<int64_t>(s.x.input - start - left, 0, span - left) * s.in_channels;
  std::array<const std::byte*, 4> lines = {};
  for (int i = 0; i < 4; ++i) {
    const int64_t line = s.y.start(y) + (first + i) * s.y.dilation;
    const bool is_inside = first + i < s.y.kernel && line >= 0 && line < s.y.input && count > 0;
    lines[i] = is_inside ? reinterpret_cast<const std::byte*>(s.in) + (line * s.x.input + start + left) * s.in_channels
                         : padding;
  }
  const ByteVec flip = splat_byte(b.flip);
  const ByteVec outside = splat_byte(b.padding ^ b.flip);
  const int64_t rest = (span - left) * s.in_channels - count;
  fill_words(outside, left * s.in_channels, out);
  out += left * s.in_channels;
  for (int64_t i = 0; i < count; i += kByteLanes) {
    const auto at = [&](int line)
                        FERRULE_LAMBDA { return hn::Xor(load_bytes(kBytes, lines[line] + i, count - i), flip); };
    const FourSums words = interleave({at(0), at(1), at(2), at(3)});
    FERRULE_UNROLL
    for (int k = 0; k < 4; ++k) store(as_lanes(words[k]), out + i + k * kLanes);
  }
  fill_words(outside, rest, out + count);
}

/// With a `kStride`, the filter has three columns of one word each, which stay in registers.
template <class Math, class Scaler, int kStride>
HWY_NOINLINE void sum_columns(const ByteSweep& b, const Scratch& at, int64_t terms, Range lines, Range pixels) {
  const Sweep& s = b.sweep;
  const Ending ending(b.completion);
  const int64_t channels = s.in_channels;
  const int64_t padded = round_up(channels, kLanes);
  const int64_t step = s.x.stride * channels;
  for (int64_t c = 0; c < channels; c += kLanes) {
    const auto scale = ending.scaler<Scaler>(c);
    const Vec offset = as_lanes(load_ints(b.completion.offsets + c));
    Vec held[3];
    FERRULE_UNROLL
    for (int k = 0; k < 3 && kStride > 0; ++k) held[k] = load(s.weights + k * padded + c);
    const float* line = reinterpret_cast<const float*>(s.scratch) + c;
    for (int64_t y = lines.begin; y < lines.end; ++y, line += at.quads * at.pitch) {
      const float* words = line;
      for (int64_t pixel = y * s.x.output + pixels.begin, left = pixels.size(); left > 0;
           left -= 4, pixel += 4, words += 4 * step) {
        Vec sums[4][1] = {{offset}, {offset}, {offset}, {offset}};
        if constexpr (kStride > 0) {
          FERRULE_UNROLL
          for (int i = 0; i < 3 * kStride + 3; ++i) {
            const Vec column = in_register(load(words + i * channels));
            FERRULE_UNROLL
            for (int o = 0; o < 4; ++o) {
              if (const int k = i - o * kStride; k >= 0 && k < 3)
                sums[o][0] = Math::add_product(column, held[k], sums[o][0]);
            }
          }
        } else {
          const float* weight = s.weights + c;
          for (int64_t term = 0; term < terms; ++term) {
            for (const float* quad = words; quad < words + at.quads * at.pitch; quad += at.pitch) {
              const float* column = quad;
              for (int64_t k = s.x.kernel; k > 0; --k, weight += padded, column += s.x.dilation * channels) {
                FERRULE_UNROLL
                for (int o = 0; o < 4; ++o)
                  sums[o][0] = Math::add_product(load(column + o * step), load(weight), sums[o][0]);
              }
            }
          }
        }
        FERRULE_UNROLL
        for (auto& sum : sums) sum[0] = as_lanes(scale(as_ints(sum[0])));
        ending.store<Scaler>(sums, pixel, left, {c, channels});
      }
    }
  }
}

}  // namespace

int64_t depthwise_bytes_scratch_bytes(const Axis& y, const Axis& x, int64_t channels) {
  const Scratch at(y, x, channels);
  return checked_mul(at.words(), 4) + at.pitch;
}

void depthwise_bytes(const ByteSweep& b, int64_t terms) {
  const Sweep& s = b.sweep;
  const Scratch at(s.y, s.x, s.in_channels);
  const auto sum = with_byte_arithmetic<Int8>([&]<class Math>(Math) {
    return with_scaler(b.completion.rescaling, [&]<class Scaler>() {
      if constexpr (!std::same_as<Scaler, NoScaler> && !kIsRare) {
        if (terms == 1 && at.quads == 1 && s.x.kernel == 3 && s.x.dilation == 1 && s.x.stride <= 2)
          return s.x.stride == 1 ? &sum_columns<Math, Scaler, 1> : &sum_columns<Math, Scaler, 2>;
      }
      return &sum_columns<Math, Scaler, 0>;
    });
  });
  std::byte* padding = s.scratch + at.words() * 4;
  std::fill_n(padding, at.pitch, b.padding);
  for (int64_t top = s.rows.begin; top < s.rows.end; top += at.height) {
    const Range lines{top, std::min(top + at.height, s.rows.end)};
    for (int64_t x = 0; x < s.x.output; x += at.width) {
      const Range pixels{x, std::min(x + at.width, s.x.output)};
      auto* words = reinterpret_cast<float*>(s.scratch);
      for (int64_t y = lines.begin; y < lines.end; ++y) {
        for (int64_t i = 0; i < at.quads; ++i, words += at.pitch) interleave_lines(b, y, 4 * i, pixels, padding, words);
      }
      sum(b, at, terms, lines, pixels);
    }
  }
}
}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, depthwise_bytes, (const ByteSweep& sweep, int64_t terms), (sweep, terms))
FERRULE_DISPATCH(int64_t, depthwise_bytes_scratch_bytes, (const Axis& y, const Axis& x, int64_t channels),
                 (y, x, channels))

}  // namespace ferrule::cpu::simd
#endif
