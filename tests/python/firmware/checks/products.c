/* The integer kernels for products against plain sums, for lengths on either side of their words and stretches. */
#include <tiles.c>

enum { kMost = 1100 };

static int16_t shorts[kMost + 1], column[2 * kMost];
static uint8_t bytes[kMost + 1];
static int8_t weights[2][kMost];
static uint32_t words[kMost / 2];
static int32_t taps[2][kMost];

static int differences(int depth, int offset, int zero) {
  const int padded = (depth + 3) / 4 * 4;
  int32_t short_sums[2], byte_tile[4];
  int64_t long_sums[2], long_tile[4];
  int count = 0;
  fr_dot_bytes(short_sums, bytes + 1, weights[0], weights[1], depth, offset, 0x80, zero - 128);
  fr_dot_shorts(long_sums, shorts + 1, weights[0], weights[1], depth, offset);
  for (int side = 0; side < 2; ++side) fr_pack_bytes(column + 2 * side, bytes + 1, depth, 0, padded, 0x80, zero - 128);
  fr_multiply_bytes(byte_tile, column, words, 2, padded);
  for (int side = 0; side < 2; ++side) fr_pack_shorts(column + 2 * side, shorts + 1, depth, 0, padded);
  fr_multiply_shorts(long_tile, column, words, 2, padded);
  memset(taps, 0, sizeof taps);
  fr_tap_bytes(taps[0], bytes + 1, weights[1], depth, offset, 0x80, zero - 128);
  fr_tap_shorts(taps[1], shorts + 1, weights[1], depth, offset);
  for (int channel = 0; channel < 2; ++channel) {
    int64_t of_bytes = 0, of_shorts = 0;
    for (int k = 0; k < depth; ++k) {
      const int weight = weights[channel][k] + offset, x = bytes[k + 1] - zero;
      of_bytes += x * weight;
      of_shorts += shorts[k + 1] * weight;
      count += channel == 1 && (taps[0][k] != x * weight || taps[1][k] != shorts[k + 1] * weight);
    }
    count += short_sums[channel] != of_bytes || long_sums[channel] != of_shorts;
    count += offset == 0 && (byte_tile[2 * channel + 1] != of_bytes || long_tile[2 * channel] != of_shorts);
  }
  return count;
}

int main(void) {
  uint32_t state = 1;
  int count = 0;
  for (int is_extreme = 0; is_extreme < 2; ++is_extreme) {
    memset(words, 0, sizeof words);
    for (int k = 0; k < kMost; ++k) {
      state = state * 1664525 + 1013904223;
      shorts[k + 1] = is_extreme ? INT16_MIN : (int16_t)(state >> 16);
      bytes[k + 1] = (uint8_t)(state >> 20);
      for (int channel = 0; channel < 2; ++channel) {
        weights[channel][k] = is_extreme ? INT8_MIN : (int8_t)(state >> (7 + 5 * channel));
        words[k / 4 * 2 + channel] |= (uint32_t)(uint8_t)weights[channel][k] << k % 4 * 8;
      }
    }
    for (int depth = 1; depth < kMost; depth += depth < 18 ? 1 : 49)
      count += differences(depth, 0, 3) + differences(depth, -90, 250);
  }
  return count != 0;
}
