/* The DSP instructions of a Cortex-M, which work on the two halves of a word. */
#include "scalar.c"

#if defined(__ARM_FEATURE_DSP) && defined(__ARMEL__) && defined(__thumb2__) && defined(__GNUC__)
#define FR_DSP static inline __attribute__((always_inline))
#endif

#ifdef FR_DSP
FR_DSP uint32_t fr_load(const void* unaligned) {
  uint32_t word;
  memcpy(&word, unaligned, 4);
  return word;
}
#endif

#ifdef FR_DSP
/* The signed bytes 0 and 2 of a word, plus an offset. */
FR_DSP uint32_t fr_even_bytes(uint32_t word, int offset) {
  __asm__("sxtab16 %0, %1, %2" : "=r"(word) : "r"((uint16_t)offset * 0x10001u), "r"(word));
  return word;
}
#endif

#ifdef FR_DSP
/* The signed bytes 1 and 3 of a word, plus an offset. */
FR_DSP uint32_t fr_odd_bytes(uint32_t word, int offset) {
  __asm__("sxtab16 %0, %1, %2, ror #8" : "=r"(word) : "r"((uint16_t)offset * 0x10001u), "r"(word));
  return word;
}
#endif

#ifdef FR_DSP
/* Adds the products of both halves to one sum. */
FR_DSP uint32_t fr_add_pair(uint32_t sum, uint32_t x, uint32_t y) {
  __asm__("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(x), "r"(y));
  return sum;
}
#endif

#ifdef FR_DSP
/* Adds the products of both halves to one long sum. */
FR_DSP int64_t fr_add_long_pair(int64_t sum, uint32_t x, uint32_t y) {
  __asm__("smlald %Q0, %R0, %1, %2" : "+r"(sum) : "r"(x), "r"(y));
  return sum;
}
#endif

#ifdef FR_DSP
/* Adds the product of the lower halves to sums[0], and that of the upper ones to sums[2]. */
FR_DSP void fr_add_apart(int32_t* sums, uint32_t x, uint32_t y) {
  __asm__("smlabb %0, %2, %3, %0\nsmlatt %1, %2, %3, %1" : "+&r"(sums[0]), "+r"(sums[2]) : "r"(x), "r"(y));
}
#endif

#ifdef FR_DSP
/* Four 16-bit integers as two words: elements 0 and 2, and elements 1 and 3. */
FR_DSP void fr_load_shorts(uint32_t* even, uint32_t* odd, const int16_t* x) {
  const uint32_t first = fr_load(x), second = fr_load(x + 2);
  __asm__("pkhbt %0, %1, %2, lsl #16" : "=r"(*even) : "r"(first), "r"(second));
  __asm__("pkhtb %0, %1, %2, asr #16" : "=r"(*odd) : "r"(second), "r"(first));
}
#endif
