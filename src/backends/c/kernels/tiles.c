/* Convolutions and matrix products with constant weights. The inputs of two neighbouring results are packed side by
 * side into a column, which is multiplied by the weights of two output channels at a time. */
#include "dots.c"

/* Packs `count` bytes of a line from `start` on, less their zero point, with zeros for what lies outside the line.
 * Bytes 0 to 3 go to places 0, 4, 1 and 5 of each eight. `flip` is 0x80 for unsigned bytes, and `zero` is signed. */
static inline void fr_pack_bytes(int16_t* column, const void* line, int length, int start, int count, int flip,
                                 int zero) {
  const uint8_t* bytes = (const uint8_t*)line;
  const int end = start + count;
  while (start < end) {
#ifdef FR_DSP
    const int last = end - 1 < length - 4 ? end - 1 : length - 4;
    if (start >= 0 && start <= last) {
      do {
        const uint32_t word = fr_load(bytes + start) ^ (uint32_t)flip * 0x01010101u;
        const uint32_t even = fr_even_bytes(word, -zero), odd = fr_odd_bytes(word, -zero);
        memcpy(column, &even, 4);
        memcpy(column + 4, &odd, 4);
        column += 8;
        start += 4;
      } while (start <= last);
      continue;
    }
#endif
    column[0] = column[1] = column[4] = column[5] = 0;
    for (int at = start < 0 ? 0 : start; at < start + 4 && at < length; ++at) {
      column[(at - start) % 2 * 4 + (at - start) / 2] = (int16_t)((int8_t)(bytes[at] ^ flip) - zero);
    }
    column += 8;
    start += 4;
  }
}

/* Gives two sums for each channel. A word of the weights has four signed bytes of one channel, the first lowest, and
 * the words of two channels alternate. */
static inline void fr_multiply_bytes(int32_t* sums, const int16_t* column, const uint32_t* weights, int channels,
                                     int depth) {
  for (const int32_t* end = sums + 2 * channels; sums < end; sums += 4) {
    const int16_t* x = column;
    int32_t s0 = 0, s1 = 0, s2 = 0, s3 = 0;
    int left = depth / 4;
#ifdef FR_DSP
    uint32_t w0, w1, x0, x1, pair;
#define FR_FOUR_DEEP                     \
  "ldrd %[w0], %[w1], [%[w]], #8\n"      \
  "ldrd %[x0], %[x1], [%[x]], #8\n"      \
  "sxtb16 %[pair], %[w0]\n"              \
  "smlad %[s0], %[pair], %[x0], %[s0]\n" \
  "smlad %[s1], %[pair], %[x1], %[s1]\n" \
  "sxtb16 %[pair], %[w1]\n"              \
  "smlad %[s2], %[pair], %[x0], %[s2]\n" \
  "smlad %[s3], %[pair], %[x1], %[s3]\n" \
  "ldrd %[x0], %[x1], [%[x]], #8\n"      \
  "sxtb16 %[pair], %[w0], ror #8\n"      \
  "smlad %[s0], %[pair], %[x0], %[s0]\n" \
  "smlad %[s1], %[pair], %[x1], %[s1]\n" \
  "sxtb16 %[pair], %[w1], ror #8\n"      \
  "smlad %[s2], %[pair], %[x0], %[s2]\n" \
  "smlad %[s3], %[pair], %[x1], %[s3]\n"
    __asm__("tst %[left], #1\nbne 2f\n1:" FR_FOUR_DEEP "2:" FR_FOUR_DEEP "subs %[left], %[left], #2\nbgt 1b"
            : [s0] "+r"(s0), [s1] "+r"(s1), [s2] "+r"(s2), [s3] "+r"(s3), [w] "+r"(weights), [x] "+r"(x),
              [left] "+r"(left), [w0] "=&r"(w0), [w1] "=&r"(w1), [x0] "=&r"(x0), [x1] "=&r"(x1), [pair] "=&r"(pair)
            :
            : "cc", "memory");
#else
    for (; left > 0; --left, x += 8, weights += 2) {
      for (int i = 0; i < 4; ++i) {
        const int32_t w0 = (int8_t)(weights[0] >> 8 * i), w1 = (int8_t)(weights[1] >> 8 * i);
        const int32_t x0 = x[i % 2 * 4 + i / 2], x1 = x[i % 2 * 4 + i / 2 + 2];
        s0 += w0 * x0;
        s1 += w0 * x1;
        s2 += w1 * x0;
        s3 += w1 * x1;
      }
    }
#endif
    sums[0] = s0;
    sums[1] = s1;
    sums[2] = s2;
    sums[3] = s3;
  }
}

/* Packs `count` 16-bit integers of a line from `start` on, with zeros for what lies outside the line. Elements 0 to 3
 * go to places 0, 4, 1 and 5 of each eight. */
static inline void fr_pack_shorts(int16_t* column, const int16_t* line, int length, int start, int count) {
  for (const int end = start + count; start < end; start += 4, column += 8) {
    if (start >= 0 && start + 4 <= length) {
      column[0] = line[start], column[4] = line[start + 1], column[1] = line[start + 2], column[5] = line[start + 3];
      continue;
    }
    column[0] = column[1] = column[4] = column[5] = 0;
    for (int at = start < 0 ? 0 : start; at < start + 4 && at < length; ++at) {
      column[(at - start) % 2 * 4 + (at - start) / 2] = line[at];
    }
  }
}

/* Gives two long sums for each channel, from stretches that are too short to overflow 32 bits. */
static inline void fr_multiply_shorts(int64_t* sums, const int16_t* column, const uint32_t* weights, int channels,
                                      int depth) {
  enum { kStretch = 508 };
  for (const int64_t* end = sums + 2 * channels; sums < end; sums += 4, weights += depth / 2) {
    for (int start = 0; start < depth; start += kStretch) {
      int32_t parts[4];
      fr_multiply_bytes(parts, column + 2 * start, weights + start / 2, 2, fr_min(depth - start, kStretch));
      for (int i = 0; i < 4; ++i) sums[i] = (start == 0 ? 0 : sums[i]) + parts[i];
    }
  }
}

/* Packs `count` floats of a line from `start` on into every other place, with zeros for what lies outside the line. */
static inline void fr_pack_floats(float* column, const float* line, int length, int start, int count) {
  for (int at = start; at < start + count; ++at, column += 2) *column = at >= 0 && at < length ? line[at] : 0;
}

/* Gives two sums for each channel. The weights of two channels alternate. */
static inline void fr_multiply_floats(float* sums, const float* column, const float* weights, int channels, int depth) {
  for (const float* end = sums + 2 * channels; sums < end; sums += 4) {
    float s0 = 0, s1 = 0, s2 = 0, s3 = 0;
    for (const float* x = column; x < column + 2 * depth; x += 2, weights += 2) {
      s0 += weights[0] * x[0];
      s1 += weights[0] * x[1];
      s2 += weights[1] * x[0];
      s3 += weights[1] * x[1];
    }
    sums[0] = s0;
    sums[1] = s1;
    sums[2] = s2;
    sums[3] = s3;
  }
}
