#include <bit>

#include "formats/onnx/table.h"
#include "ops/bitcast.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/reduce.h"

// Packing codes into words. Groups of codes are numbers in some radix, and the numbers' bits are the words' digits.
namespace ferrule::onnx {
namespace {

/// The values of the places of a number, the lowest first.
Shape place_values(int64_t radix, int64_t count) {
  Shape values = {1};
  while (std::ssize(values) < count) values.push_back(values.back() * radix);
  return values;
}

/// Replaces each run of `count` digits along the last axis by their int64 number; missing digits are 0.
Value from_digits(Value x, int64_t radix, int64_t count) {
  Shape shape = x.shape();
  shape.back() = ceil_div(x.dim(-1), count);
  Shape missing(x.rank(), 0);
  missing.back() = shape.back() * count - x.dim(-1);
  shape.emplace_back(count);
  const Value digits = reshape(pad(cast(x, DType::i64), Shape(x.rank(), 0), missing), shape);
  return reduce(Reduce::Kind::sum, digits * x.builder().sizes(place_values(radix, count)), {-1}, false);
}

/// Replaces each number along the last axis by its `count` int64 digits.
Value to_digits(Value x, int64_t radix, int64_t count) {
  Builder& b = x.builder();
  const Value shifted = unsqueeze(cast(x, DType::i64), {-1}) / b.sizes(place_values(radix, count));
  return flatten(binary(Binary::Kind::rem, shifted, b.size(radix)), x.rank() - 1, x.rank() + 1);
}

struct Grouping {
  int64_t radix;
  int64_t size;
  int64_t bits = 0;  ///< Of a group's number.

  explicit Grouping(NodeReader& n)
      : radix(n.has("bits") ? 1 << std::clamp<int64_t>(n.integer("bits"), 0, 9) : n.integer("radix")),
        size(n.has("bits") ? 1 : n.integer("group_size")) {
    expect(radix >= 2 && radix <= 256 && size >= 1, "the codes' range or the groups' size is not valid");
    bits = static_cast<int64_t>(
        std::bit_width<uint64_t>(checked_mul(place_values(radix, size).back().value(), radix) - 1));
  }
};

Value pack_codes(NodeReader& n) {
  const Grouping groups(n);
  const int64_t axis = n.integer("axis", -1);
  const DType word = n.dtype("output_type", DType::u8);
  expect(word == DType::u8 || word == DType::u32, "cannot pack into {}", word);
  const Value numbers = from_digits(move_axis(n.input(0), axis, -1), groups.radix, groups.size);
  return move_axis(cast(from_digits(to_digits(numbers, 2, groups.bits), 2, bits_of(word)), word), -1, axis);
}

Value unpack_codes(NodeReader& n) {
  const Grouping groups(n);
  const int64_t axis = n.integer("axis", -1);
  const Value words = move_axis(n.input(0), axis, -1);
  expect(words.dtype() == DType::u8 || words.dtype() == DType::u32, "cannot unpack {}", words.type());
  const Dim count = n.size(1);
  const Value bits =
      narrow(to_digits(words, 2, bits_of(words.dtype())), -1, 0, ceil_div(count, groups.size) * groups.bits);
  const Value codes = to_digits(from_digits(bits, 2, groups.bits), groups.radix, groups.size);
  return move_axis(cast(narrow(codes, -1, 0, count), DType::u8), -1, axis);
}

Value bit_cast_row(NodeReader& n) {
  const DType to = n.dtype("to");
  expect(size_of(to) == size_of(n.input(0).dtype()), "{} and {} differ in width", n.input(0).dtype(), to);
  return bitcast(n.input(0), to);
}

constexpr Row kRows[] = {
    {"BitCast", 26, bit_cast_row},
    {"Pack", 29, pack_codes},
    {"Unpack", 29, unpack_codes},
};

}  // namespace

Rows bits_rows() { return kRows; }

}  // namespace ferrule::onnx
