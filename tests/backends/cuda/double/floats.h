#pragma once

#include <cstdlib>
#include <numeric>
#include <string_view>
#include <vector>

#include "double.h"

namespace ferrule::testing {

/// An array of floats or halves on the card.
struct Floats {
  const void* address;
  bool is_half;

  void require_count(int64_t count) const { require_on_card(address, count * (is_half ? 2 : 4)); }
  float operator[](int64_t i) const {
    return is_half ? machine().half_to_float(static_cast<const uint16_t*>(address)[i])
                   : static_cast<const float*>(address)[i];
  }
  void set(int64_t i, float x) const {
    void* place = const_cast<void*>(address);
    is_half ? void(static_cast<uint16_t*>(place)[i] = machine().float_to_half(x))
            : void(static_cast<float*>(place)[i] = x);
  }
  std::vector<float> first(int64_t count) const {
    require_count(count);
    std::vector<float> numbers(count);
    for (int64_t i = 0; i < count; ++i) numbers[i] = (*this)[i];
    return numbers;
  }
};

inline float dot(const float* x, const float* y, int64_t count) { return std::transform_reduce(x, x + count, y, 0.0F); }

/// FERRULE_DOUBLE_QUIRK makes the libraries do what their documentation allows: `refuses` every layer, or `drops-nan`
/// in a ReLU.
inline bool has_quirk(std::string_view quirk) {
  const char* chosen = std::getenv("FERRULE_DOUBLE_QUIRK");
  return chosen != nullptr && chosen == quirk;
}

inline float rectified(float x, bool drops_nan) { return x < 0 || (drops_nan && !(x > 0)) ? 0 : x; }

}  // namespace ferrule::testing
