// Each elementwise operator and reduction on each type, element by element, on the values that go wrong most easily.
#include <cmath>

#include "backends/cpu/backend.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/quantize.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sort.h"
#include "support/tensors.h"

namespace ferrule::testing {
namespace {

using enum DType;
constexpr std::array kTypes = {f32, f64, f16, bf16, i64, i32, i16, i8, u64, u32, u16, u8, boolean};

/// The ends of each type's range and their neighbours, and the numbers that round one way once and another way twice.
Tensor edges(DType type) {
  if (is_float(type)) {
    std::vector<double> values = {std::nan("")};
    for (const double x : {0.0,
                           1e-42,
                           1e-7,
                           0.3,
                           0.5,
                           1.0,
                           1 + 0x1p-11 + 0x1p-40,
                           1 + 0x1p-8 + 0x1p-40,
                           1.5,
                           2.5,
                           7.0,
                           88.5,
                           200.0,
                           705.0,
                           65520.0,
                           0x1p31,
                           0x1p40,
                           0x1p52 + 1,
                           0x1p63,
                           3e38,
                           1e300,
                           HUGE_VAL})
      values.insert(values.end(), {x, -x});
    return make_tensor(type, {std::ssize(values)}, values);
  }
  std::vector<uint64_t> values = {3, 7, 33, 100, 65520, (1 << 24) + (1 << 16) + 1};
  for (const int bit : {0, 3, 5, 6, 7, 15, 31, 32, 53, 63}) {
    const uint64_t power = uint64_t{1} << bit;
    values.insert(values.end(), {power - 1, power, power + 1, 0 - power});
  }
  if (type != boolean) return make_tensor(type, {std::ssize(values)}, values);
  const Tensor bytes(boolean, {4});  // A caller may pass any byte for true.
  std::ranges::copy(std::array<uint8_t, 4>{0, 1, 2, 255}, bytes.elements<uint8_t>().begin());
  return bytes;
}

/// Enough usual values to fill whole blocks, so that no edge among them sends a loop down its slow path.
Tensor usual(DType type, double low = -9) { return uniform({333}, type >= u64 ? std::max(low, 0.0) : low, 9, type); }

Tensor run_tuned(const Tensors& inputs, const std::function<Value(const Values&)>& build) {
  static cpu::Backend backend(1);
  Context context;
  Tensors outputs;
  backend.compile(graph_for(inputs, [&](const Values& in) { return Values{build(in)}; }))
      ->run(inputs, outputs, context);
  return outputs[0];
}

/// Integers must be the same. So must floats and the signs of their zeros, unless some units of rounding are allowed.
void expect_same(const Tensors& inputs, const std::function<Value(const Values&)>& build, double units = 0) {
  const Tensor ours = run_tuned(inputs, build);
  const Tensor theirs = run(inputs, build);
  ASSERT_EQ(type_of(ours), type_of(theirs));
  if (!is_float(ours.dtype())) {
    EXPECT_EQ(widen<int64_t>(ours), widen<int64_t>(theirs));
    return;
  }
  const std::array<std::pair<double, double>, 4> kUnitAndLeast = {
      {{0x1p-23, 0x1p-126}, {0x1p-52, 0x1p-1022}, {0x1p-10, 0x1p-14}, {0x1p-7, 0x1p-126}}};
  const auto [unit, least] = kUnitAndLeast[static_cast<size_t>(ours.dtype())];
  const std::vector<double> got = widen<double>(ours);
  const std::vector<double> wanted = widen<double>(theirs);
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::isnan(got[i]) && std::isnan(wanted[i])) continue;
    const double allowed = std::isfinite(wanted[i]) ? units * std::max(unit * std::abs(wanted[i]), least) : 0;
    const bool is_near = got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= allowed;
    ASSERT_TRUE(is_near && std::signbit(got[i]) == std::signbit(wanted[i]))
        << fmt::format("element {} is {}, not {}", i, got[i], wanted[i]);
  }
}

TEST(Types, UnaryOperators) {
  using enum Unary::Kind;
  for (const DType type : kTypes) {
    for (auto kind = neg; kind <= (is_float(type) ? is_inf : trunc); kind = Unary::Kind(static_cast<int>(kind) + 1)) {
      if (kind == bit_not && is_float(type)) continue;
      SCOPED_TRACE(fmt::format("{} of {}", Unary{kind}.attributes(), type));
      const double units = kind < exp ? 0 : type == f16 || type == bf16 ? 1 : 16;
      for (const Tensor& x : {edges(type), usual(type), uniform({333}, is_float(type) ? -1 : 0, 1, type)})
        expect_same({x}, [kind](const Values& in) { return unary(kind, in[0]); }, units);
    }
  }
}

TEST(Types, BinaryOperators) {
  using enum Binary::Kind;
  for (const DType type : kTypes) {
    for (auto kind = add; kind <= less_equal; kind = Binary::Kind(static_cast<int>(kind) + 1)) {
      if (is_float(type) ? kind >= bit_and && kind <= shift_right : kind == atan2) continue;
      SCOPED_TRACE(fmt::format("{} of {}", Binary{kind}.attributes(), type));
      const bool divides = !is_float(type) && kind >= div && kind <= mod;
      const auto apply = [=](const Values& in) {
        return binary(kind, in[0], divides ? where(is_equal(in[1], 0), 1, in[1]) : in[1]);
      };
      const double units = kind == pow || kind == atan2 ? 1 : 0;
      expect_same({edges(type).reshaped({edges(type).size(), 1}), edges(type)}, apply, units);
      for (const double low : {-9.0, 0.01}) expect_same({usual(type, low), usual(type)}, apply, units);
    }
  }
}

TEST(Types, Casts) {
  for (const DType from : kTypes) {
    for (const DType to : kTypes) {
      SCOPED_TRACE(fmt::format("{} to {}", from, to));
      for (const Tensor& x : {edges(from), usual(from)})
        expect_same({x}, [to](const Values& in) { return cast(in[0], to); });
    }
  }
}

TEST(Types, Selection) {
  for (const DType type : kTypes) {
    expect_same({edges(boolean).reshaped({4, 1}), edges(type), uniform({}, 1, 9, type)},
                [](const Values& in) { return where(in[0], in[1], in[2]); });
  }
}

TEST(Types, Quantization) {
  for (const DType type : {u8, i8, u16, i16}) {
    for (const bool ties_away : {false, true}) {
      const Tensor x = edges(f32);
      const Tensors inputs = {x.reshaped({3, x.size() / 3, 1}), tensor({3}, {1, 0.5, 1e-30}),
                              tensor({3}, {0, 3, -2}, type)};
      expect_same(inputs, [=](const Values& in) { return quantize(in[0], in[1], in[2], {type, {0}, ties_away}); });
    }
    expect_same({edges(type), tensor({}, {0.3}), tensor({}, {-3}, type)},
                [](const Values& in) { return dequantize(in[0], in[1], in[2]); });
  }
}

TEST(Types, ReductionsOfEdges) {
  using enum Reduce::Kind;
  for (const DType type : kTypes) {
    const int64_t count = edges(type).size();
    for (const Sizes& shape : {Sizes{3, 70}, {70, 3}, {9, 300}}) {
      // Few lines have a NaN, and many have their largest element twice.
      const Tensor picks = uniform(shape, 0.9, static_cast<double>(count), i64);
      const Tensor x = run({edges(type), picks}, [](const Values& in) { return gather(in[0], in[1], 0); });
      for (const int axis : {0, 1}) {
        SCOPED_TRACE(fmt::format("axis {} of {}", axis, type_of(x)));
        for (const bool largest : {false, true}) {
          // Either of two zeros may win.
          expect_same({x}, [=](const Values& in) { return reduce(largest ? max : min, in[0], {axis}) + 0; });
          expect_same({x}, [=](const Values& in) { return arg_reduce(in[0], axis, largest, true); });
        }
        expect_same({x}, [=](const Values& in) { return cumulate(sum, in[0], axis); }, type == f16 || type == bf16);
        if (is_float(type)) continue;
        for (const auto kind : {sum, mean, max}) {
          expect_same({x.reshaped({3, x.size() / 3 / 10, 10})},
                      [=](const Values& in) { return reduce(kind, in[0], {0, 2}); });
        }
        for (const auto kind : {sum, mean})
          expect_same({x}, [=](const Values& in) { return reduce(kind, in[0], {axis}); });
      }
    }
  }
}

TEST(Types, BadOperandsAreRefused) {
  for (const DType type : {u8, i32, i64}) {
    const Tensor divisors = uniform({200}, 1, 9, type);
    std::fill_n(divisors.data() + 77 * size_of(type), size_of(type), std::byte{0});
    EXPECT_THAT([&] { run_tuned({divisors}, [](const Values& in) { return 5 / in[0]; }); },
                fails_with("divided by zero"));
  }
  for (const double index : {3.0, -4.0, -0x1p63}) {
    const Tensors inputs = {uniform({3, 5}), tensor({1, 2}, {index, 0}, i64), uniform({1, 2}), uniform({1})};
    const auto expect_refusal = [&](const std::function<Value(const Values&)>& build) {
      EXPECT_THAT([&] { run_tuned(inputs, build); }, fails_with("out of range for a size of 3"));
    };
    expect_refusal([](const Values& in) { return gather_elements(in[0], in[1], 0); });
    expect_refusal([](const Values& in) { return gather_nd(in[0], in[1]); });
    expect_refusal([](const Values& in) { return scatter_elements(in[0], in[1], in[2], 0); });
    expect_refusal([](const Values& in) { return scatter_nd(in[0], in[1], in[3]); });
  }
}

}  // namespace
}  // namespace ferrule::testing
