#pragma once

#include "pictures/picture.h"

namespace ferrule {

/// Decodes a JPEG file to the pixels that Pillow gives, as they are stored. Fails if any of them is lost.
Picture decode_jpeg(std::string_view content);

/// The content of a JPEG file of high quality, with colour at full resolution.
std::string encode_jpeg(const Picture& picture);

}  // namespace ferrule
