#include "pictures/prepare.h"

#include <algorithm>
#include <cmath>

#include "core/check.h"
#include "core/elements.h"

namespace ferrule {
namespace {

constexpr int64_t kLevels = 257;  // Of a byte, and then the border's.

double ratio(int64_t a, int64_t b) { return static_cast<double>(a) / static_cast<double>(b); }

/// For each channel, the element that each level becomes.
Tensor level_table(const Preparation& how) {
  for (const auto* numbers : {&how.mean, &how.deviation}) {
    expect(numbers->size() == 1 || std::ssize(*numbers) == how.channels, "expected one mean and one std, or {} of each",
           how.channels);
  }
  std::vector<double> values;
  for (int64_t c = 0; c < how.channels; ++c) {
    const double deviation = how.deviation[c % how.deviation.size()];
    expect(deviation != 0, "std must not be 0");
    for (int level = 0; level < kLevels; ++level) {
      double value = ((level < 256 ? level : how.fill) - how.mean[c % how.mean.size()]) / deviation;
      if (!is_float(how.dtype)) value = std::nearbyint(value / how.scale) + how.zero_point;
      if (how.dtype == DType::u8) value = std::clamp(value, 0.0, 255.0);
      if (how.dtype == DType::i8) value = std::clamp(value, -128.0, 127.0);
      if (how.dtype == DType::i16) value = std::clamp(value, -32768.0, 32767.0);
      values.push_back(value);
    }
  }
  return make_tensor(how.dtype, {how.channels, kLevels}, values);
}

/// With Pillow's weights.
Picture to_grey(Picture picture) {
  for (size_t i = 0; i < picture.pixels.size(); i += 3) {
    uint8_t* pixel = &picture.pixels[i];
    pixel[0] = pixel[1] = pixel[2] = (pixel[0] * 19595 + pixel[1] * 38470 + pixel[2] * 7471 + 0x8000) >> 16;
  }
  return picture;
}

/// `Element` is any type of the tensor's width.
template <class Element>
void paint(const Preparation& how, const Picture& picture, const Placement& at, const Tensor& tensor) {
  const Tensor table = level_table(how);
  const Element* levels = table.elements<Element>().data();
  Element* elements = tensor.elements<Element>().data();
  const int64_t area = at.input.width * at.input.height;
  const int64_t pixel_step = how.channels_last ? how.channels : 1;
  const int64_t channel_step = how.channels_last ? 1 : area;
  const auto visible = [](int64_t size, int64_t offset, int64_t room) {
    return ResampledAxis{size, std::max<int64_t>(0, -offset), std::min(size, room - offset)};
  };
  const ResampledAxis columns = visible(at.resized.width, at.left, at.input.width);
  const ResampledAxis rows = visible(at.resized.height, at.top, at.input.height);
  const int64_t width = columns.last - columns.first;
  for (int64_t c = 0; c < how.channels && width * (rows.last - rows.first) < area; ++c) {
    for (int64_t i = 0; i < area; ++i) elements[c * channel_step + i * pixel_step] = levels[c * kLevels + 256];
  }
  resample(picture, columns, rows, how.filter, [&](int64_t y, const uint8_t* pixels) {
    for (int64_t c = 0; c < how.channels; ++c) {
      Element* to =
          elements + c * channel_step + ((y + at.top) * at.input.width + at.left + columns.first) * pixel_step;
      const uint8_t* from = pixels + (how.is_bgr ? 2 - c : c);
      for (int64_t x = 0; x < width; ++x) to[x * pixel_step] = levels[c * kLevels + from[3 * x]];
    }
  });
}

}  // namespace

Point Placement::to_source(Point point) const {
  const auto along = [](double place, int64_t offset, int64_t from, int64_t to) {
    return std::fmin(std::fmax((place - static_cast<double>(offset)) * ratio(to, from), 0.0), static_cast<double>(to));
  };
  return {along(point.x, left, resized.width, source.width), along(point.y, top, resized.height, source.height)};
}

Extent Preparation::adopt(const Sizes& shape) {
  const auto holds_channels = [&](int axis) { return shape[axis] == 1 || shape[axis] == 3; };
  expect(shape.size() == 4 && (holds_channels(1) || holds_channels(3)),
         "a picture needs an input of four axes, with 1 or 3 channels on the second or the last, not {}", shape);
  channels_last = shape[1] != 3 && (shape[3] == 3 || shape[1] != 1);
  channels = shape[channels_last ? 3 : 1];
  return channels_last ? Extent{shape[2], shape[1]} : Extent{shape[3], shape[2]};
}

Placement Preparation::place(Extent source, Extent input) const {
  const bool pads = fit == Fit::letterbox || fit == Fit::corner;
  const auto before_crop = [&](int64_t size) { return pads ? size : std::llround(static_cast<double>(size) / kept); };
  const Extent target{before_crop(input.width), before_crop(input.height)};
  Placement at{source, target, input};
  if (fit != Fit::stretch) {
    // One side meets the target, and the other follows in proportion.
    const bool is_wider = source.width * target.height > source.height * target.width;
    const bool width_leads = is_wider == pads;
    const double other = width_leads ? ratio(source.height * target.width, source.width)
                                     : ratio(source.width * target.height, source.height);
    const bool rounds = fit == Fit::letterbox || (fit == Fit::crop && rounding == CropRounding::paddle);
    (width_leads ? at.resized.height : at.resized.width) =
        std::max<int64_t>(1, rounds ? std::llrint(other) : static_cast<int64_t>(other));
  }
  if (fit == Fit::corner) return at;
  const auto centre = [&](int64_t room) -> int64_t {
    return !pads && rounding == CropRounding::torchvision ? std::llrint(ratio(room, 2)) : room / 2;
  };
  at.left = centre(input.width - at.resized.width);
  at.top = centre(input.height - at.resized.height);
  return at;
}

Tensor Preparation::apply(const Picture& picture, const Placement& placement) const {
  expect_within_limit(placement.input);
  expect(is_float(dtype) || is_integer(dtype), "a picture cannot be an input of {}", name_of(dtype));
  const auto [width, height] = placement.input;
  Tensor tensor(dtype, channels_last ? Sizes{1, height, width, channels} : Sizes{1, channels, height, width});
  const size_t bytes = size_of(dtype);
  const auto run = bytes == 1   ? paint<uint8_t>
                   : bytes == 2 ? paint<uint16_t>
                   : bytes == 4 ? paint<uint32_t>
                                : paint<uint64_t>;
  channels == 1 ? run(*this, to_grey(picture), placement, tensor) : run(*this, picture, placement, tensor);
  return tensor;
}

}  // namespace ferrule
