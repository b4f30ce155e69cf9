#pragma once

#include "ops/window.h"

namespace ferrule {

/// Takes the input, weights [inputs, outputs / groups, kernel...] in either layout, and perhaps a bias [outputs]. The
/// window's padding is cropped from the full result, of (size - 1)·stride + extent elements. A negative amount, as for
/// "output padding", adds elements that hold only the bias.
struct ConvTranspose {
  static constexpr std::string_view name = "conv_transpose";
  Window window;
  int64_t groups = 1;

  Type infer(Builder& b, const Values& in) const;
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node);
  std::string attributes() const { return fmt::format("{} groups {}", to_string(window), groups); }
};

/// The bias may be no value.
Value conv_transpose(Value x, Value weights, Value bias, Window window, int64_t groups = 1);

enum class Cropping : uint8_t {
  at_end,      ///< The window's padding in front stays as it is.
  odd_at_end,  ///< Both ends lose the same, as for "SAME" padding.
  odd_in_front,
};

/// Sets the padding that gives a transposed convolution of `x` these spatial sizes. Any shortfall is made up at the
/// end.
void crop_to(Window& window, Value x, const Shape& sizes, Cropping cropping);

}  // namespace ferrule
