/* Transforms, determinants and random numbers. */
#include "scalar.c"

/* The Fourier transform of `length` complex numbers, times `scale`. `roots` has the powers of the root of unity. Each
 * pass joins the transforms of interleaved parts by one prime factor of the length, in Stockham's order, and the passes
 * write to the result and to `spare` in turn. */
static inline void fr_fourier_T(fr_T* result, fr_T* spare, const fr_T* x, const fr_T* roots, int length, fr_T scale) {
  for (int done = 1, factor = 2; done < length; done *= factor) {
    while (length / done % factor != 0) ++factor;
    const int parts = length / done / factor;
    fr_T* const next = x == result ? spare : result;
    for (int bin = 0; bin < done * factor; ++bin) {
      for (int part = 0; part < parts; ++part) {
        const fr_T* term = x + 2 * (bin % done * parts * factor + part);
        fr_T real = term[0], imaginary = term[1];
        for (int i = 1, turn = 0; i < factor; ++i) {
          term += 2 * parts;
          turn += bin * parts;
          if (turn >= length) turn -= length;
          real += term[0] * roots[2 * turn] - term[1] * roots[2 * turn + 1];
          imaginary += term[0] * roots[2 * turn + 1] + term[1] * roots[2 * turn];
        }
        next[2 * (bin * parts + part)] = real;
        next[2 * (bin * parts + part) + 1] = imaginary;
      }
    }
    x = next;
  }
  for (int i = 0; i < 2 * length; ++i) result[i] = x[i] * scale;
}

/* Gaussian elimination with partial pivoting, on a copy of the matrix. */
static inline fr_T fr_determinant_T(fr_T* copy, const fr_T* matrix, int size) {
  fr_T result = 1;
  for (int i = 0; i < size * size; ++i) copy[i] = matrix[i];
  for (int k = 0; k < size; ++k) {
    fr_T *const row = copy + k * size, *pivot = row, largest = 0;
    for (fr_T* other = row; other < copy + size * size; other += size) {
      const fr_T magnitude = other[k] < 0 ? -other[k] : other[k];
      if (fr_precedes_T(largest, magnitude)) pivot = other, largest = magnitude;
    }
    if (largest == 0) return 0;
    for (int j = k; j < size; ++j) {
      const fr_T moved = row[j];
      row[j] = pivot[j];
      pivot[j] = moved;
    }
    result *= pivot == row ? row[k] : -row[k];
    for (fr_T* other = row + size; other < copy + size * size; other += size) {
      const fr_T factor = other[k] / row[k];
      for (int j = k + 1; j < size; ++j) other[j] -= factor * row[j];
    }
  }
  return result;
}

/* The next number in [0, 1) from a SplitMix64 generator. It has no more digits than the type holds. */
static inline fr_T fr_random_T(uint64_t* counter) {
  const int digits = sizeof(fr_T) == 4 ? 24 : 53;
  uint64_t z = ++*counter * 0x9E3779B97F4A7C15u;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9u;
  z = (z ^ z >> 27) * 0x94D049BB133111EBu;
  return (fr_T)((z ^ z >> 31) >> (64 - digits)) / (fr_T)((uint64_t)1 << digits);
}
