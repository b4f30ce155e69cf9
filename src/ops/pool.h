#pragma once

#include "ops/window.h"

namespace ferrule {

/// Padding never wins a maximum.
struct Pool {
  enum class Kind : uint8_t {
    max,
    mean,         ///< Of the elements that fall on the input.
    padded_mean,  ///< Padding counts as zeros, but overhang does not count.
    sum,
  };
  static constexpr std::string_view name = "pool";
  Kind kind;
  Window window;
  /// How far the last window may reach past the padding, which is how output sizes round up. Empty for none.
  Shape overhang = {};

  Type infer(Builder& b, const Values& in) const;
  void eval(Eval& e) const;
  Dim work(const Node& node) const { return product(node.type().shape) * product(window.kernel); }
  std::string attributes() const;
};

/// The overhang that rounds output sizes up. With `must_touch_input`, as in ONNX and Caffe, there is no last window
/// that would start beyond the input.
Shape ceil_overhang(const Window& window, Value x, bool must_touch_input);

inline Value pool(Value x, Pool op) { return x.builder().add(std::move(op), {x}); }

}  // namespace ferrule
