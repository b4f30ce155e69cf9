// Attention in half precision on the tensor cores, in one pass over the keys. A block of four warps takes 64 queries,
// and 64 keys at a time. The scores stay in registers, and the sums are scaled down whenever a row's maximum rises.

template <class T> struct Matrix {
  T* data;
  int64 pitch;
  int64 step;  // From one column to the next, which is 1 in all but the bias.
};

inline uint32 word_of(float16 low, float16 high) { return low.bits | uint32(high.bits) << 16; }
inline uint32 word_of(const Pack<float16, 2>& pair) { return word_of(pair.at[0], pair.at[1]); }
inline uint32 word_of(float low, float high) { return word_of(to<float16>(low), to<float16>(high)); }

// The four lanes that share a row.
template <class Combine> inline float across_row(float x, Combine combine) {
  return across_lanes<128, 4, 1>(x, combine);
}

template <int kDepth, int kWidth, bool kIsAligned, bool kHasBias, bool kZeroesNanRows, class Bias>
inline void attend(Matrix<float16> q, Matrix<float16> k, Matrix<float16> v, Matrix<Bias> bias, Matrix<float16> out,
                   int first_query, int queries, int keys, float scale, Watch& watch) {
  constexpr int kTile = 64;
  // The eight spare columns put the rows that a warp reads together into different banks.
  __shared__ Pack<float16, 8> key_tile[kTile][kDepth / 8 + 1];
  __shared__ Pack<float16, 2> value_tile[kWidth][kTile / 2 + 4];  // Transposed.
  const int thread = threadIdx.x;
  const int g = thread % 32 / 4;
  const int t = thread % 4;
  const int first_row = first_query + thread / 32 * 16 + g;
  const int rows[2] = {op::min(first_row, queries - 1), op::min(first_row + 8, queries - 1)};

  uint32 query[kDepth / 16][4];
#pragma unroll
  for (int d = 0; d < kDepth / 16; ++d) {
#pragma unroll
    for (int r = 0; r < 4; ++r) {
      query[d][r] = word_of(load<2, kIsAligned>(q.data + rows[r % 2] * q.pitch + 16 * d + 2 * t + 8 * (r / 2), 1));
    }
  }
  float sums[kWidth / 8][4] = {};
  float most[2] = {-infinity(), -infinity()};
  float totals[2] = {};

#pragma unroll 1
  for (int first_key = 0; first_key < keys; first_key += kTile) {
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kDepth / 16; ++i) {
      const int key = (128 * i + thread) / (kDepth / 8);
      const int part = (128 * i + thread) % (kDepth / 8);
      key_tile[key][part] = load<8, kIsAligned>(k.data + op::min(first_key + key, keys - 1) * k.pitch + 8 * part, 1);
    }
#pragma unroll
    for (int i = 0; i < kWidth / 16; ++i) {
      const int key = thread % kTile;
      const int part = 2 * i + thread / kTile;
      Pack<float16, 8> pack = {};
      if (first_key + key < keys) pack = load<8, kIsAligned>(v.data + (first_key + key) * v.pitch + 8 * part, 1);
#pragma unroll
      for (int j = 0; j < 8; ++j) value_tile[8 * part + j][key / 2].at[key % 2] = pack.at[j];
    }
    __syncthreads();

    float scores[kTile / 8][4] = {};
    float highest[2] = {most[0], most[1]};
#pragma unroll
    for (int n = 0; n < kTile / 8; ++n) {
      const auto* pairs = reinterpret_cast<const Pack<float16, 2>*>(key_tile[8 * n + g]) + t;
#pragma unroll
      for (int d = 0; d < kDepth / 16; ++d) {
        multiply_tiles(scores[n], query[d], word_of(pairs[8 * d]), word_of(pairs[8 * d + 4]));
      }
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        const int key = first_key + 8 * n + 2 * t + r % 2;
        watch.see(scores[n][r]);
        float score = key < keys ? scores[n][r] * scale : -infinity();
        if (kHasBias && key < keys) score += wide(bias.data[rows[r / 2] * bias.pitch + key * bias.step]);
        scores[n][r] = score;
        highest[r / 2] = ::fmaxf(highest[r / 2], score);
      }
    }

    float shifts[2];
#pragma unroll
    for (int h = 0; h < 2; ++h) {
      highest[h] = across_row(highest[h], [](float x, float y) { return ::fmaxf(x, y); });
      shifts[h] = highest[h] == -infinity() ? 0 : highest[h];  // All keys so far may be masked.
      const float factor = __expf(most[h] - shifts[h]);
      most[h] = highest[h];
      totals[h] *= factor;
#pragma unroll
      for (int n = 0; n < kWidth / 8; ++n) sums[n][2 * h] *= factor, sums[n][2 * h + 1] *= factor;
    }

    // Two neighbouring tiles of scores lie in the lanes just as the left operand of the next product must.
#pragma unroll
    for (int c = 0; c < kTile / 16; ++c) {
      uint32 weights[4];
#pragma unroll
      for (int r = 0; r < 4; ++r) {
        const float low = __expf(scores[2 * c + r / 2][2 * (r % 2)] - shifts[r % 2]);
        const float high = __expf(scores[2 * c + r / 2][2 * (r % 2) + 1] - shifts[r % 2]);
        totals[r % 2] += low + high;
        weights[r] = word_of(low, high);
      }
#pragma unroll
      for (int n = 0; n < kWidth / 8; ++n) {
        const Pack<float16, 2>* pairs = value_tile[8 * n + g] + 8 * c + t;
        multiply_tiles(sums[n], weights, word_of(pairs[0]), word_of(pairs[4]));
      }
    }
  }

#pragma unroll
  for (int h = 0; h < 2; ++h) {
    const float total = across_row(totals[h], [](float x, float y) { return x + y; });
    const bool is_zero = keys == 0 || (kZeroesNanRows && !(total > 0));
    const float factor = 1 / total;
#pragma unroll
    for (int n = 0; n < kWidth / 8; ++n) {
      const Pack<float16, 2> pair = {
          {to<float16>(is_zero ? 0 : sums[n][2 * h] * factor), to<float16>(is_zero ? 0 : sums[n][2 * h + 1] * factor)}};
      if (first_row + 8 * h < queries) store<2, kIsAligned>(out.data + rows[h] * out.pitch + 8 * n + 2 * t, 1, pair);
    }
  }
}
