// Quantised layers must give the reference's integers exactly, whichever method runs them.
#include "backends/cpu/backend.h"
#include "backends/cpu/simd/processor.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/quantized.h"
#include "ops/resize.h"
#include "support/tensors.h"

namespace ferrule::testing {
namespace {

/// Holds a graph to the reference, and returns the kernels that ran it.
std::vector<std::string> check(const Tensors& inputs, const std::function<Value(const Values&)>& build,
                               int threads = 1) {
  const Graph graph = graph_for(inputs, [&](const Values& in) { return Values{build(in)}; });
  cpu::Backend backend(threads);
  std::vector<StepTime> profile;
  Context context{.profile = &profile};
  Tensors outputs;
  backend.compile(graph)->run(inputs, outputs, context);
  EXPECT_TRUE(is_close(outputs[0], interpret(graph, inputs)[0], 0)) << to_string(graph);
  std::vector<std::string> kernels;
  kernels.reserve(profile.size());
  for (const StepTime& step : profile) kernels.push_back(step.kernel);
  return kernels;
}

class Draw {
 public:
  explicit Draw(uint32_t seed) : random_(seed), type(one_in(2) ? DType::u8 : DType::i8) {}

  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  int64_t one_of(const Sizes& list) { return list[random_() % list.size()]; }
  bool one_in(int64_t n) { return between(1, n) == 1; }
  int64_t byte() { return between(0, 255) - (type == DType::i8 ? 128 : 0); }
  Tensor bytes(const Sizes& shape) const { return uniform(shape, lowest_of(type), highest_of(type) + 1, type); }
  float scale() { return std::exp2(static_cast<float>(between(-64, 64)) / (one_in(3) ? 32.0F : 33.0F)); }

  Window window(int rank) {
    Window w = Window::of({}, one_in(2));
    const bool is_usual = one_in(2);
    for (int i = 0; i < rank; ++i) {
      w.kernel.push_back(is_usual ? 3 : between(1, 6));
      w.strides.push_back(is_usual ? one_of({1, 1, 1, 2}) : between(1, 3));
      w.dilations.push_back(is_usual ? 1 : one_of({1, 1, 2, 3}));
      w.before.emplace_back(between(0, 2));
      w.after.emplace_back(between(0, 2));
    }
    return w;
  }

  Tensor picture(const Window& w, int64_t channels) {
    Sizes shape = {between(1, 2)};
    for (int i = 0; i < w.rank(); ++i) shape.push_back(w.extent(i) + between(0, w.rank() < 3 ? 24 : 3));
    shape.insert(shape.begin() + w.channel_axis(), channels);
    return bytes(shape);
  }

  QuantizedResult result(float scale) {
    const int64_t zero_point = byte();
    const Rounding rounding = one_in(2) ? Rounding::fixed_point : Rounding::float_product;
    return {type,
            {{scale}, {zero_point}},
            rounding,
            one_in(2) ? zero_point : INT32_MIN,
            one_in(3) ? zero_point + 60 : INT32_MAX};
  }

 private:
  std::mt19937 random_;

 public:
  const DType type;
};

TEST(Bytes, RandomConvolutionsAreExact) {
  for (uint32_t seed = 0; seed < 250; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Draw draw(seed);
    const Window window = draw.window(static_cast<int>(draw.one_of({1, 2, 2, 2, 2, 3})));
    const bool is_depthwise = draw.one_in(3);
    const int64_t groups = is_depthwise ? draw.one_of({2, 4, 8, 8, 16, 19, 70}) : draw.one_of({1, 1, 1, 3});
    const int64_t inputs = is_depthwise ? 1 : draw.one_of({1, 2, 3, 8, 13, window.rank() == 2 ? 64 : 4});
    const int64_t outputs =
        groups * (is_depthwise ? draw.one_of({1, 1, 2}) : draw.one_of({1, 4, 8, 17, 40 / groups, 66 / groups}));
    Sizes shape = window.kernel;
    shape.insert(shape.begin(), {outputs, inputs});
    Quantization weights{{}, {draw.one_in(3) ? draw.byte() : draw.type == DType::u8 ? 128 : 0}};
    while (std::ssize(weights.scales) < outputs) weights.scales.push_back(draw.scale());
    const auto depth = static_cast<float>(inputs * product(window.kernel));
    const QuantizedConv op{
        {window, groups}, {{1}, {draw.byte()}}, weights, draw.result(draw.one_in(8) ? 4.5F : 100 * std::sqrt(depth))};
    check(
        {draw.picture(window, inputs * groups)},
        [&](const Values& in) {
          Builder& b = in[0].builder();
          return b.add(op,
                       {in[0], b.constant(draw.bytes(shape)), b.constant(uniform({outputs}, -9000, 9000, DType::i32))});
        },
        static_cast<int>(draw.between(1, 3)));
  }
}

TEST(Bytes, SixteenBitInputsRunAsTwoLayersOfBytes) {
  const QuantizedResult result{DType::i16, {{900}, {0}}, Rounding::fixed_point};
  const auto operands = [](Value x, const Sizes& shape, int64_t outputs) {
    Builder& b = x.builder();
    return Values{x, b.constant(uniform(shape, -128, 128, DType::i8)),
                  b.constant(uniform({outputs}, -1e7, 1e7, DType::i64))};
  };
  const Tensors inputs = {uniform({2, 24, 9, 24}, -32768, 32768, DType::i16)};
  for (const bool channels_last : {false, true}) {
    const QuantizedConv op{{{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, channels_last}, 1}, {}, {}, result};
    EXPECT_THAT(
        check(inputs, [&](const Values& in) { return in[0].builder().add(op, operands(in[0], {20, 24, 3, 3}, 20)); }),
        ::testing::Contains("conv int8").Times(2));
  }
  EXPECT_THAT(check(inputs,
                    [&](const Values& in) {
                      return in[0].builder().add(QuantizedMatMul{{}, {}, result}, operands(in[0], {24, 7}, 7));
                    }),
              ::testing::Contains("matmul int8").Times(2));
}

TEST(Bytes, RandomMaxPoolsAreExact) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Draw draw(seed);
    const Window window = draw.window(static_cast<int>(draw.between(1, 2)));
    check(
        {draw.picture(window, draw.one_of({3, 4, 24, 64, 132}))},
        [&](const Values& in) { return pool(in[0], {Pool::Kind::max, window}); }, 2);
  }
}

TEST(Bytes, SumsAndProductsAreExactForEveryPair) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Draw draw(seed);
    // The second side is whole, or a row for each item.
    const bool is_row = draw.one_in(2);
    Tensors pairs = {Tensor(draw.type, {2, 256, 131}), Tensor(draw.type, {2, is_row ? 1 : 256, 131})};
    for (int i = 0; i < pairs[0].size(); ++i) pairs[0].data()[i] = static_cast<std::byte>(i / 131);
    for (int i = 0; i < pairs[1].size(); ++i)
      pairs[1].data()[i] = static_cast<std::byte>(i % 131 + (2 * i < pairs[1].size() ? 0 : 128));
    if (draw.one_in(2)) std::swap(pairs[0], pairs[1]);
    const bool adds = draw.one_in(2);
    const QuantizedBinary op{adds ? Binary::Kind::add : Binary::Kind::mul,
                             {{draw.scale()}, {draw.byte()}},
                             {{draw.scale()}, {draw.byte()}},
                             draw.result(draw.scale() * (adds ? 1.0F : 100.0F))};
    EXPECT_THAT(check(
                    pairs, [&](const Values& in) { return in[0].builder().add(op, in); }, 3),
                ::testing::Contains(adds ? "add int8" : "multiply int8"));
  }
}

TEST(Bytes, AFunctionOfOneByteIsOneTable) {
  for (const DType type : {DType::u8, DType::i8}) {
    const Tensors inputs = {uniform({7, 999}, lowest_of(type), highest_of(type) + 1, type)};
    const auto swish = [&](const Values& in) {
      const Quantization own{{0.05F}, {9}};
      const Quantization unit{{1.0F / 256}, {static_cast<int64_t>(lowest_of(type))}};
      const Value gate = quantize(sigmoid(dequantize(in[0], own)), type, unit);
      const QuantizedBinary times{Binary::Kind::mul, own, unit, {type, {{0.03F}, {2}}, Rounding::fixed_point}};
      return in[0].builder().add(times, {in[0], gate});
    };
    EXPECT_THAT(check(inputs, swish), ::testing::ElementsAre("lookup"));
  }
}

TEST(Bytes, ResizingAndJoiningBetweenRoundingsMoveNoFloats) {
  const auto kernels = check({uniform({1, 4, 3, 5}, 0, 256, DType::u8), uniform({1, 6, 6, 10}, 0, 256, DType::u8)},
                             [](const Values& in) {
                               const Value small = dequantize(in[0], {{0.1F}, {3}});
                               const Value large = small.builder().add(Resize{{1, 4, 6, 10}}, {small});
                               const Value other = narrow(dequantize(in[1], {{0.07F}, {130}}), 1, 2, 3);
                               return move_axis(quantize(concat({large, other}, 1), DType::u8, {{0.1F}, {3}}), 1, 3);
                             });
  EXPECT_THAT(kernels, ::testing::Contains("lookup").Times(1));
  EXPECT_THAT(kernels, ::testing::Not(::testing::Contains("elementwise")));
}

TEST(Bytes, SumsThatAreRoundedApartFromTheirLayerHaveAKernel) {
  for (const std::vector<double>& factors : {std::vector{1.5}, {0.25, 0.01, 3e6}}) {
    const Requantize op{Rounding::float_product, factors, -2, DType::i8, -5, -100, 127};
    EXPECT_THAT(
        check({uniform({4, 3, 50}, -900, 900, DType::i32)}, [&](const Values& in) { return requantize(in[0], op); }),
        ::testing::ElementsAre("elementwise"));
  }
}

TEST(Bytes, ATableIsNotMadeOfWhatVariesByPlaceOrCouldFail) {
  const Tensors inputs = {uniform({5, 3}, 0, 4, DType::u8)};
  const auto by_column = [](const Values& in) {
    return in[0] + in[0].builder().constant(tensor({3}, {1, 2, 3}, DType::u8));
  };
  EXPECT_THAT(check(inputs, by_column), ::testing::Not(::testing::Contains("lookup")));
  const auto short_table = [](const Values& in) {
    return gather(in[0].builder().constant(tensor({4}, {9, 8, 7, 6}, DType::u8)), cast(in[0], DType::i64), 0);
  };
  EXPECT_THAT(check(inputs, short_table), ::testing::Not(::testing::Contains("lookup")));
}

/// The sums of a 3x3 convolution whose weights all have one value, over bytes that are 0 or 255.
std::vector<std::string> convolve_extremes(int64_t channels, double weight, double share_of_zeros) {
  const Tensor x = run({uniform({1, 20, 20, channels}, 0, 1)}, [&](const Values& in) {
    const Value pixel = broadcast_to(narrow(in[0], 3, 0, 1), in[0].shape());
    return cast(cast(is_less(scalar_like(pixel, share_of_zeros), pixel), DType::f32) * 255, DType::u8);
  });
  return check({x}, [&](const Values& in) {
    Builder& b = in[0].builder();
    const Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}, true};
    const Sizes shape = {64, channels, 3, 3};
    const Tensor weights = tensor(shape, std::vector<double>(product(shape), std::max(weight, 0.0)), DType::u8);
    return b.add(IntegerConv{{window, 1}},
                 {in[0], b.constant(weights), scalar_like(in[0], 3), scalar_like(in[0], std::max(-weight, 0.0))});
  });
}

TEST(Bytes, WinogradIsUsedJustAsFarAsItIsExact) {
  const char* within = cpu::simd::processor().gains_from_int16() ? "winograd int8" : "conv int8";
  for (const double share_of_zeros : {-1.0, 0.5, 1.0}) {
    EXPECT_THAT(convolve_extremes(128, 227, share_of_zeros), ::testing::Contains(within));
    EXPECT_THAT(convolve_extremes(128, -227, share_of_zeros), ::testing::Contains(within));
    EXPECT_THAT(convolve_extremes(64, 228, share_of_zeros), ::testing::Contains("conv int8"));
    EXPECT_THAT(convolve_extremes(192, -152, share_of_zeros), ::testing::Contains("conv int8"));
  }
}

}  // namespace
}  // namespace ferrule::testing
