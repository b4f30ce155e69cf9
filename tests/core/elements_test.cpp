#include "core/elements.h"

#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "support/tensors.h"

namespace ferrule::testing {
namespace {

double round_trip(DType dtype, double value) { return widen<double>(tensor({}, {value}, dtype))[0]; }

/// The value of every bit pattern of a type of 16 bits or fewer.
std::vector<double> all_values(DType dtype) {
  const Tensor codes(dtype, {int64_t{1} << bits_of(dtype)});
  for (int64_t code = 0; code < codes.size(); ++code) {
    std::memcpy(codes.data() + code * size_of(dtype), &code, size_of(dtype));
  }
  return widen<double>(codes);
}

class NarrowFloat : public ::testing::TestWithParam<DType> {};

TEST_P(NarrowFloat, KeepsEveryValueThatItHas) {
  const std::vector<double> values = all_values(GetParam());
  const std::vector<double> again = widen<double>(tensor({std::ssize(values)}, values, GetParam()));
  for (size_t i = 0; i < values.size(); ++i) {
    ASSERT_TRUE(std::isnan(values[i]) ? std::isnan(again[i])
                                      : again[i] == values[i] && std::signbit(again[i]) == std::signbit(values[i]))
        << "code " << i;
  }
}

TEST_P(NarrowFloat, RoundsToNearestWithTiesToEven) {
  std::vector<double> rising = all_values(GetParam());
  rising.resize(std::ranges::find(rising, highest_of(GetParam())) - rising.begin() + 1);
  ASSERT_TRUE(std::ranges::is_sorted(rising));
  EXPECT_TRUE(rc::check([&] {
    const size_t code = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, rising.size() - 1));
    const double sign = *rc::gen::element(1, -1);
    const double middle = (rising[code] + rising[code + 1]) / 2;
    RC_ASSERT(round_trip(GetParam(), sign * std::nextafter(middle, 0)) == sign * rising[code]);
    RC_ASSERT(round_trip(GetParam(), sign * std::nextafter(middle, HUGE_VAL)) == sign * rising[code + 1]);
    RC_ASSERT(round_trip(GetParam(), sign * middle) == sign * rising[code + code % 2]);
  }));
}

INSTANTIATE_TEST_SUITE_P(, NarrowFloat,
                         ::testing::Values(DType::f16, DType::bf16, DType::f8e4m3fn, DType::f8e4m3fnuz, DType::f8e5m2,
                                           DType::f8e5m2fnuz, DType::f6e2m3, DType::f6e3m2, DType::f4e2m1),
                         [](const auto& info) { return std::string(name_of(info.param)); });

TEST(NarrowFloats, HaveTheirPublishedRanges) {
  EXPECT_EQ(highest_of(DType::f16), 65504);
  EXPECT_EQ(highest_of(DType::bf16), 0x1.FEp127);
  EXPECT_EQ(highest_of(DType::f8e4m3fn), 448);
  EXPECT_EQ(highest_of(DType::f8e4m3fnuz), 240);
  EXPECT_EQ(highest_of(DType::f8e5m2), 57344);
  EXPECT_EQ(highest_of(DType::f4e2m1), 6);
  EXPECT_EQ(all_values(DType::f16)[1], 0x1p-24);
  EXPECT_EQ(all_values(DType::f8e8m0)[0], 0x1p-127);
  EXPECT_EQ(round_trip(DType::f16, 65520), HUGE_VAL);
  EXPECT_TRUE(std::isnan(round_trip(DType::f8e4m3fn, 1000)));
}

TEST(Narrow, WrapsIntegers) {
  EXPECT_TRUE(rc::check([](int64_t value) {
    using enum DType;
    for (const DType dtype : {i32, i16, i8, i4, i2, u32, u16, u8, u4, u2}) {
      const int64_t stored = widen<int64_t>(make_tensor<int64_t>(dtype, {}, {value}))[0];
      RC_ASSERT(stored >= lowest_of(dtype) && stored <= highest_of(dtype));
      RC_ASSERT((static_cast<uint64_t>(value) - stored) % (uint64_t{1} << bits_of(dtype)) == 0U);
    }
    RC_ASSERT(widen<int64_t>(make_tensor<int64_t>(i64, {}, {value}))[0] == value);
    RC_ASSERT(widen<int64_t>(make_tensor<int64_t>(boolean, {}, {value}))[0] == (value != 0 ? 1 : 0));
  }));
}

TEST(Narrow, TruncatesFloatsOnTheWayToIntegers) {
  EXPECT_TRUE(rc::check([](int32_t sixteenths) {
    RC_ASSERT(round_trip(DType::i32, sixteenths / 16.0) == std::trunc(sixteenths / 16.0));
  }));
  EXPECT_EQ(round_trip(DType::i32, NAN), 0);
  EXPECT_EQ(round_trip(DType::u64, 0x1p63), 0x1p63);
}

TEST(Widen, BroadcastsAndReadsUnalignedElements) {
  const Tensor column = tensor({2, 1}, {1.5, -2});
  std::vector<std::byte> shifted(column.bytes() + 1);
  std::memcpy(shifted.data() + 1, column.data(), column.bytes());
  EXPECT_THAT(widen<double>(Tensor::borrow(DType::f32, {2, 1}, shifted.data() + 1), {2, 2}),
              ::testing::ElementsAre(1.5, 1.5, -2, -2));
}

}  // namespace

}  // namespace ferrule::testing
