#include "ops/ggml.h"

#include <algorithm>

#include "core/elements.h"
#include "ops/bitcast.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/range.h"

namespace ferrule {
namespace {

constexpr int64_t kBlock = 32;

/// A block is a header that starts with a scale, then any fifth bits, then the elements' codes.
struct Layout {
  std::string_view name;
  int64_t header;
  int bits;
  bool has_minimum = false;  ///< It follows the scale. Without one, narrow codes count from their middle.
};

constexpr Layout kLayouts[] = {{"q4_0", 2, 4}, {"q4_1", 4, 4, true}, {"q5_0", 2, 5},   {"q5_1", 4, 5, true},
                               {"q8_0", 2, 8}, {"q8_1", 4, 8},       {"iq4_nl", 2, 4}, {"mxfp4", 1, 4}};

Value shifted(Value bytes, Operand bits) { return binary(Binary::Kind::shift_right, bytes, bits); }

Value half_at(Value blocks, int64_t at) {
  return cast(bitcast(unsqueeze(narrow(blocks, 1, at, 2), {1}), DType::f16), DType::f32);
}

/// The low halves of the bytes are the first sixteen codes.
Value codes_of(Value blocks, const Layout& layout) {
  const Value low = narrow(blocks, 1, blocks.dim(1) - kBlock / 2, kBlock / 2);
  const Value codes = concat({low & 15, shifted(low, 4)}, 1);
  if (layout.bits == 4) return codes;
  const Value high = unsqueeze(narrow(blocks, 1, layout.header, 4), {2});
  return codes + flatten(shifted(high, iota(blocks.builder(), 8, DType::u8)) & 1, 1, 3) * 16;
}

Value look_up(Value codes, const std::vector<double>& levels) {
  return gather(codes.builder().constant(make_tensor(DType::f32, {16}, levels)), codes, 0);
}

Value decode(Value blocks, const Layout& layout) {
  if (layout.bits == 8)
    return cast(cast(narrow(blocks, 1, layout.header, kBlock), DType::i8), DType::f32) * half_at(blocks, 0);
  const Value codes = codes_of(blocks, layout);
  if (layout.name == "mxfp4") {
    return look_up(codes, {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}) *
           power(2, cast(narrow(blocks, 1, 0, 1), DType::f32) - 128);
  }
  if (layout.name == "iq4_nl") {
    return look_up(codes, {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}) *
           half_at(blocks, 0);
  }
  if (layout.has_minimum) return cast(codes, DType::f32) * half_at(blocks, 0) + half_at(blocks, 2);
  return (cast(codes, DType::f32) - (1 << (layout.bits - 1))) * half_at(blocks, 0);
}

}  // namespace

Value decode_ggml(Value bytes, std::string_view layout, const Shape& shape) {
  if (product(shape) == 0) return reshape(cast(bytes, DType::f32), shape);  // Alike in every layout.
  const Layout* found = std::ranges::find(kLayouts, layout, &Layout::name);
  expect(found != std::end(kLayouts), "the layout \"{}\" is not supported", layout);
  expect(bytes.dtype() == DType::u8 && !shape.empty() && floor_div(shape.back(), kBlock) * kBlock == shape.back(),
         "{} cannot hold blocks of the shape {}", bytes.type(), shape);
  const Shape blocks = {floor_div(product(shape), kBlock), found->header + found->bits * kBlock / 8};
  return reshape(decode(reshape(bytes, blocks), *found), shape);
}

}  // namespace ferrule
