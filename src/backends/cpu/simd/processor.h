#pragma once

#include <cstdint>
#include <string_view>

namespace ferrule::cpu::simd {

/// What the kernels may use of this machine.
struct Processor {
  enum class Level : uint8_t { baseline, avx2, avx512 };

  std::string_view name;
  Level level;
  bool has_vnni;                ///< Integer dot products, at that level's width.
  int64_t cache_bytes;          ///< Of a core's second level.
  bool has_arm_dot = false;     ///< Arm's dot product of bytes.
  bool permutes_bytes = false;  ///< AVX-512's VBMI.

  /// With AVX-512 but no VNNI, pairs of int16 take two instructions on the ports that float32 uses, and gain nothing.
  bool gains_from_int16() const { return has_vnni || level == Level::avx2; }
};

/// The best that the machine has, or that the environment variable FERRULE_ISA allows.
Processor detect_processor();

inline const Processor& processor() {
  static const Processor detected = detect_processor();
  return detected;
}

}  // namespace ferrule::cpu::simd
