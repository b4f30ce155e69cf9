#include "formats/onnx/table.h"
#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/normalize.h"

// Experimental operators that left the standard at opset 10. Models converted from Core ML and Caffe2 still hold them.
namespace ferrule::onnx {
namespace {

Value affine(NodeReader& n) { return n.input(0) * n.number("alpha", 1) + n.number("beta", 0); }

Value scale_image(NodeReader& n) {
  const Value x = n.input(0);
  const Value scaled = x * n.number("scale", 1);
  return n.has("bias") ? scaled + along(cast(n.b.constant(n.list("bias")), x.dtype()), x, 1) : scaled;
}

Value crop(NodeReader& n) {
  Value x = n.input(0);
  const Sizes border = n.integers("border");  // Left, top, right, bottom.
  const Sizes size = n.integers("scale", {});
  expect(border.size() == 4 && (size.empty() || size.size() == 2), "the border or the scale is not valid");
  for (const int i : {0, 1}) {
    x = narrow(x, 2 + i, border[1 - i], size.empty() ? x.dim(2 + i) - border[1 - i] - border[3 - i] : size[i]);
  }
  return x;
}

Value parametric_softplus(NodeReader& n) {
  return activate(n.input(0) * n.number("beta"), {Activation::Kind::softplus}) * n.number("alpha");
}

constexpr Row kRows[] = {
    {"Affine", 1, affine},
    {"Crop", 1, crop},
    {"ImageScaler", 1, scale_image},
    {"ParametricSoftplus", 1, parametric_softplus},
    {"ScaledTanh", 1, [](NodeReader& n) { return tanh(n.input(0) * n.number("beta")) * n.number("alpha"); }},
};

}  // namespace

Rows withdrawn_rows() { return kRows; }

}  // namespace ferrule::onnx
