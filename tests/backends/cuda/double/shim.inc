// Comes before the generated source, in place of all that CUDA C++ has built in.
#include "machine.h"

#define __global__
#define __launch_bounds__(threads)
#define __shared__ static
#define threadIdx (machine->thread)
#define blockIdx (machine->block)
#define __syncthreads machine->synchronize
#define __expf expf
#define __uint_as_float(x) __builtin_bit_cast(float, unsigned(x))
#define __float_as_uint(x) __builtin_bit_cast(unsigned, float(x))
#define __longlong_as_double(x) __builtin_bit_cast(double, (long long)(x))
#define half_to_float machine->half_to_float
#define float_to_half machine->float_to_half
#define multiply_tiles machine->multiply_tiles

extern "C" {
ferrule::testing::Machine* machine;

// Reading <math.h> would take longer than compiling most modules.
#define ONE(name) float name##f(float); double name(double);
#define TWO(name) float name##f(float, float); double name(double, double);
ONE(floor) ONE(ceil) ONE(rint) ONE(trunc) ONE(fabs) ONE(sqrt) ONE(erf) ONE(exp) ONE(expm1) ONE(log) ONE(log1p)
ONE(sin) ONE(cos) ONE(tan) ONE(asin) ONE(acos) ONE(atan) ONE(sinh) ONE(cosh) ONE(tanh) ONE(asinh) ONE(acosh) ONE(atanh)
TWO(fmod) TWO(pow) TWO(atan2) TWO(fmax)
float fmaf(float, float, float);
}

template <class T> T __shfl_xor_sync(unsigned, T x, int distance) {
  ferrule::testing::Machine::Parcel mine;
  __builtin_memcpy(&mine, &x, sizeof x);
  const unsigned other = threadIdx.x % 32 ^ distance;
  __builtin_memcpy(&x, machine->exchange(mine) + other, sizeof x);
  return x;
}

// Reads a parameter as the driver does: as many bytes as the kernel's own type has.
struct Argument {
  void* place;
  template <class T> operator T() const {
    T value;
    __builtin_memcpy(&value, place, sizeof value);
    return value;
  }
};
