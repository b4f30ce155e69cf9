#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#include <stb_image.h>

#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/resize.h"
#include "quantize/samples.h"

namespace ferrule {
namespace {

constexpr int64_t kMostPixels = int64_t{1} << 26;

Tensor decode(std::string_view content, int channels) {
  const auto* data = reinterpret_cast<const stbi_uc*>(content.data());
  const auto size = static_cast<int>(std::min<size_t>(content.size(), INT32_MAX));
  int width = 0;
  int height = 0;
  const bool is_known = stbi_info_from_memory(data, size, &width, &height, nullptr) != 0;
  expect(is_known, "this is not a PNG, JPEG or BMP picture");
  expect(int64_t{width} * height <= kMostPixels, "a picture of {}x{} is over the limit of {} pixels", width, height,
         kMostPixels);
  const std::shared_ptr<stbi_uc> pixels(stbi_load_from_memory(data, size, &width, &height, nullptr, channels),
                                        stbi_image_free);
  expect(pixels != nullptr, "the picture is damaged or cut short");
  return Tensor::borrow(DType::u8, {1, height, width, channels}, pixels.get(), pixels);
}

}  // namespace

Tensor read_picture(std::string_view content, const InputSpec& input, const PictureScaling& scaling) {
  const auto holds_channels = [&](int axis) { return (*input.shape)[axis] == 1 || (*input.shape)[axis] == 3; };
  expect(input.shape && input.shape->size() == 4 && (holds_channels(1) || holds_channels(3)),
         "a picture needs an input of four axes, with 1 or 3 channels on the second or the last; \"{}\" is {}",
         input.name, to_string(describe(input)));
  expect(!scaling.mean.empty() && !scaling.deviation.empty(),
         "say how the model's pictures are scaled, as (pixel - mean) / std with pixels from 0 to 255: for ImageNet "
         "that is "
         "--mean 123.675,116.28,103.53 --std 58.395,57.12,57.375");
  const int channel_axis = holds_channels(1) ? 1 : 3;
  const int64_t channels = (*input.shape)[channel_axis].value();

  Builder b;
  const auto by_channel = [&](const std::vector<double>& numbers) {
    expect(numbers.size() == 1 || std::ssize(numbers) == channels, "expected one mean and one std, or {} of each",
           channels);
    return b.constant(make_tensor(DType::f32, {std::ssize(numbers)}, numbers));
  };
  Value x = cast(b.constant(decode(content, static_cast<int>(channels))), DType::f32);
  Resize stretch{.shape = x.shape(),
                 .filter = {Filter::Kind::linear},
                 .coordinates = Resize::Coordinates::half_pixel,
                 .antialias = true,
                 .exclude_outside = true};
  for (const int axis : {1, 2}) {
    const Dim& size = (*input.shape)[channel_axis == 1 ? axis + 1 : axis];
    if (size.is_constant()) stretch.shape[axis] = size;
  }
  x = resize(scaling.is_bgr ? reverse(x, 3) : x, stretch);
  return evaluate(
      cast(move_axis((x - by_channel(scaling.mean)) / by_channel(scaling.deviation), 3, channel_axis), input.dtype));
}

}  // namespace ferrule
