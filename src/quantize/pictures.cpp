#include "pictures/prepare.h"
#include "quantize/samples.h"
#include "runtime/input_sizes.h"

namespace ferrule {

Tensor read_picture(std::string_view content, const InputSpec& input, const PictureScaling& scaling) {
  Preparation how{.is_bgr = scaling.is_bgr, .mean = scaling.mean, .deviation = scaling.deviation, .dtype = input.dtype};
  const Extent size =
      with_context([&] { return fmt::format("input \"{}\"", input.name); }, [&] { return how.adopt(sizes_of(input)); });
  expect(!scaling.mean.empty() && !scaling.deviation.empty(),
         "say how the model's pictures are scaled, as (pixel - mean) / std with pixels from 0 to 255: for ImageNet "
         "that is --mean 123.675,116.28,103.53 --std 58.395,57.12,57.375");
  const Picture picture = decode_picture(content);
  return how.apply(picture, how.place(picture, {size.width < 0 ? picture.width : size.width,
                                                size.height < 0 ? picture.height : size.height}));
}

}  // namespace ferrule
