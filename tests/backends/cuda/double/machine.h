#pragma once

namespace ferrule::testing {

/// What a kernel that was compiled for the host sees of the GPU.
struct Machine {
  struct Place {
    unsigned x;
  };
  struct Parcel {
    unsigned words[8];
  };

  Place thread;
  Place block;
  /// Waits for all the threads of the block.
  void (*synchronize)();
  /// Waits for all the lanes of the warp, and returns what each has given.
  const Parcel* (*exchange)(const Parcel& mine);
  void (*multiply_tiles)(float* sums, const unsigned* a, unsigned b0, unsigned b1);
  float (*half_to_float)(unsigned short bits);
  unsigned short (*float_to_half)(float x);
};

}  // namespace ferrule::testing
