// How threads read and write memory, combine their totals and tell the host of trouble.

// Neighbouring elements, which move as one.
template <class T, int kCount> struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T at[kCount];
};

template <int kCount, bool kIsAligned, class T, class Index> inline Pack<T, kCount> load(const T* from, Index stride) {
  if constexpr (kIsAligned) {
    return *reinterpret_cast<const Pack<T, kCount>*>(from);
  } else {
    Pack<T, kCount> pack;
#pragma unroll
    for (int i = 0; i < kCount; ++i) pack.at[i] = from[i * stride];
    return pack;
  }
}

template <int kCount, bool kIsAligned, class T, class Index>
inline void store(T* to, Index stride, const Pack<T, kCount>& pack) {
  if constexpr (kIsAligned) {
    *reinterpret_cast<Pack<T, kCount>*>(to) = pack;
  } else {
#pragma unroll
    for (int i = 0; i < kCount; ++i) to[i * stride] = pack.at[i];
  }
}

// Gives each of a row's lanes the total of them all. They are `kGap` threads apart. The whole block must take part.
template <int kThreads, int kLanes, int kGap, class W, class Combine> inline W across_lanes(W total, Combine combine) {
  if constexpr (kLanes * kGap <= 32 || kLanes == 1) {
#pragma unroll
    for (int i = kLanes / 2; i > 0; i /= 2) total = combine(total, __shfl_xor_sync(0xffffffff, total, i * kGap));
    return total;
  } else {
    __shared__ W totals[kThreads];
    const int thread = threadIdx.x;
    const int lane = thread / kGap % kLanes;
    totals[thread] = total;
    __syncthreads();
    for (int i = kLanes / 2; i > 0; i /= 2) {
      if (lane < i) totals[thread] = combine(totals[thread], totals[thread + i * kGap]);
      __syncthreads();
    }
    total = totals[thread - lane * kGap];
    __syncthreads();
    return total;
  }
}

// It lies in the host's memory, and matches `Status` in card.h.
struct Status {
  int64 has_overflowed;
  int64 failed_step;
  int64 index;
  int64 size;
};

// An index that is out of range, or with a size of -1 a division by zero. The first step to fail is the one reported.
inline void report(volatile Status* status, int64 step, int64 index, int64 size) {
  if (status->failed_step != 0) return;
  status->index = index;
  status->size = size;
  status->failed_step = step;
}

// An index that may count from the end as one that counts from the start, or -1 if it is out of range.
inline int64 checked_index(int64 index, int64 size, Status* status, int64 step) {
  if (index >= -size && index < size) return index < 0 ? index + size : index;
  report(status, step, index, size);
  return -1;
}

// Looks out for infinities and NaNs, whose product with zero is NaN.
struct Watch {
  float poison = 0;

  void see(float x) { poison = ::fmaf(x, 0.0f, poison); }
  template <int kCount> void see(const Pack<float16, kCount>& pack) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) see(wide(pack.at[i]));
  }
  void tell(Status* status) const {
    if (poison != poison) status->has_overflowed = 1;
  }
};
