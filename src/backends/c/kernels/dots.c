/* The products in which each weight serves one input: of a single row with a matrix, and depthwise convolutions. A
 * weight is a signed byte plus `offset`. `flip` is 0x80 for an input of unsigned bytes, and `zero` is signed. */
#include "dsp.c"

/* The products of a row of bytes, less their zero point, with two rows of weights. */
static inline void fr_dot_bytes(int32_t* sums, const void* row, const int8_t* first, const int8_t* second, int depth,
                                int offset, int flip, int zero) {
  const uint8_t *x = (const uint8_t*)row, *const end = x + depth;
  uint32_t s0 = 0, s1 = 0;
#ifdef FR_DSP
  for (const uint8_t* const last = end - depth % 4; x != last; x += 4, first += 4, second += 4) {
    const uint32_t word = fr_load(x) ^ (uint32_t)flip * 0x01010101u, w0 = fr_load(first), w1 = fr_load(second);
    const uint32_t even = fr_even_bytes(word, -zero), odd = fr_odd_bytes(word, -zero);
    s0 = fr_add_pair(fr_add_pair(s0, even, fr_even_bytes(w0, offset)), odd, fr_odd_bytes(w0, offset));
    s1 = fr_add_pair(fr_add_pair(s1, even, fr_even_bytes(w1, offset)), odd, fr_odd_bytes(w1, offset));
  }
#endif
  while (x != end) {
    const int32_t centered = (int8_t)(*x++ ^ flip) - zero;
    s0 += (uint32_t)(centered * (*first++ + offset));
    s1 += (uint32_t)(centered * (*second++ + offset));
  }
  sums[0] = (int32_t)s0;
  sums[1] = (int32_t)s1;
}

/* The products of a row of 16-bit integers with two rows of weights. */
static inline void fr_dot_shorts(int64_t* sums, const int16_t* x, const int8_t* first, const int8_t* second, int depth,
                                 int offset) {
  const int16_t* const end = x + depth;
  int64_t s0 = 0, s1 = 0;
#ifdef FR_DSP
  for (const int16_t* const last = end - depth % 4; x != last; x += 4, first += 4, second += 4) {
    uint32_t even, odd, word = fr_load(first);
    fr_load_shorts(&even, &odd, x);
    s0 = fr_add_long_pair(fr_add_long_pair(s0, even, fr_even_bytes(word, offset)), odd, fr_odd_bytes(word, offset));
    word = fr_load(second);
    s1 = fr_add_long_pair(fr_add_long_pair(s1, even, fr_even_bytes(word, offset)), odd, fr_odd_bytes(word, offset));
  }
#endif
  for (; x != end; ++x) {
    s0 += *x * (*first++ + offset);
    s1 += *x * (*second++ + offset);
  }
  sums[0] = s0;
  sums[1] = s1;
}

/* The products of a row of floats with two rows of weights. */
static inline void fr_dot_floats(float* sums, const float* x, const float* first, const float* second, int depth) {
  float s0 = 0, s1 = 0;
  for (const float* const end = x + depth; x != end; ++x) {
    s0 += *x * *first++;
    s1 += *x * *second++;
  }
  sums[0] = s0;
  sums[1] = s1;
}

/* Adds one tap of a depthwise convolution of bytes to the sum of each channel. */
static inline void fr_tap_bytes(int32_t* sums, const void* pixel, const int8_t* weights, int channels, int offset,
                                int flip, int zero) {
  const uint8_t* x = (const uint8_t*)pixel;
  const int32_t* const end = sums + channels;
#ifdef FR_DSP
  for (const int32_t* const last = end - channels % 4; sums != last; sums += 4, x += 4, weights += 4) {
    const uint32_t word = fr_load(x) ^ (uint32_t)flip * 0x01010101u, w = fr_load(weights);
    fr_add_apart(sums, fr_even_bytes(word, -zero), fr_even_bytes(w, offset));
    fr_add_apart(sums + 1, fr_odd_bytes(word, -zero), fr_odd_bytes(w, offset));
  }
#endif
  while (sums != end) *sums++ += ((int8_t)(*x++ ^ flip) - zero) * (*weights++ + offset);
}

/* Adds one tap of a depthwise convolution of 16-bit integers to the sum of each channel. */
static inline void fr_tap_shorts(int32_t* sums, const int16_t* x, const int8_t* weights, int channels, int offset) {
  const int32_t* const end = sums + channels;
#ifdef FR_DSP
  for (const int32_t* const last = end - channels % 4; sums != last; sums += 4, x += 4, weights += 4) {
    const uint32_t w = fr_load(weights);
    uint32_t even, odd;
    fr_load_shorts(&even, &odd, x);
    fr_add_apart(sums, even, fr_even_bytes(w, offset));
    fr_add_apart(sums + 1, odd, fr_odd_bytes(w, offset));
  }
#endif
  while (sums != end) *sums++ += *x++ * (*weights++ + offset);
}

/* Adds one tap of a depthwise convolution of floats to the sum of each channel. */
static inline void fr_tap_floats(float* sums, const float* x, const float* weights, int channels) {
  for (const float* const end = sums + channels; sums != end; ++sums) *sums += *x++ * *weights++;
}
