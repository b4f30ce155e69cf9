#include "formats/onnx/table.h"
#include "ops/conv_transpose.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/patches.h"
#include "ops/reduce.h"

// The operators with a sliding window, other than plain convolutions and pools.
namespace ferrule::onnx {
namespace {

Value conv_transpose_row(NodeReader& n) {
  const Value x = n.input(0);
  Window window = n.window(x, n.input(1));
  const Sizes extra = n.integers("output_padding", Sizes(window.rank(), 0));
  expect(std::ssize(extra) == window.rank(), "the output padding {} does not suit {}", extra, x.type());
  Shape sizes = to_shape(n.integers("output_shape", {}));
  if (std::ssize(sizes) == x.rank()) sizes.erase(sizes.begin(), sizes.begin() + 2);
  const std::string auto_pad = n.text("auto_pad", "");
  if (sizes.empty() && auto_pad.starts_with("SAME")) {
    for (int i = 0; i < window.rank(); ++i) sizes.push_back(x.dim(i + 2) * window.strides[i]);
  }
  if (!sizes.empty()) {
    for (size_t i = 0; i < std::min(sizes.size(), extra.size()); ++i) sizes[i] = sizes[i] - extra[i];
    crop_to(window, x, sizes, auto_pad == "SAME_UPPER" ? Cropping::odd_at_end : Cropping::odd_in_front);
  }
  for (int i = 0; i < window.rank(); ++i) window.after[i] = window.after[i] - extra[i];
  return conv_transpose(x, n.input(1), n.optional(2), window, n.integer("group", 1));
}

Value deform_conv(NodeReader& n) {
  return deformable_conv(n.input(0), n.input(1), n.optional(3), n.input(2), n.optional(4),
                         n.window(n.input(0), n.input(1)), n.integer("group", 1), n.integer("offset_group", 1));
}

Value col2im(NodeReader& n) {
  const Shape sizes = n.sizes(1);
  n.add("kernel_shape", n.known_integers(2));
  const Value picture = with_rank(full(n.b, DType::f32, sizes, 0), static_cast<int>(sizes.size()) + 2);
  return fold(n.input(0), sizes, n.window(picture));
}

Value max_unpool_row(NodeReader& n) {
  const Value x = n.input(0);
  const Window window = n.window(x);
  Shape shape = x.shape();
  for (int i = 0; i < window.rank(); ++i) {
    shape[i + 2] = (shape[i + 2] - 1) * window.strides[i] + window.extent(i) - window.before[i] - window.after[i];
  }
  return max_unpool(x, n.input(1), n.has_input(2) ? n.sizes(2) : shape);
}

Value lp_pool_row(NodeReader& n) {
  const Value x = n.input(0);
  const Window window = n.window(x);
  return lp_pool(x, n.number("p", 2), window, n.overhang(window, x));
}

constexpr Row kRows[] = {
    {"Col2Im", 18, col2im},
    {"ConvTranspose", 1, conv_transpose_row},
    {"DeformConv", 19, deform_conv},
    {"GlobalLpPool", 1, [](NodeReader& n) { return lp_norm(n.input(0), axes_from(n.input(0), 2), n.number("p", 2)); }},
    {"LpPool", 1, lp_pool_row},
    {"MaxUnpool", 9, max_unpool_row},
};

}  // namespace

Rows window_rows() { return kRows; }

}  // namespace ferrule::onnx
