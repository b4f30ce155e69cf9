#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace ferrule {

/// No picture, read or prepared, may have more pixels.
constexpr int64_t kMostPixels = int64_t{1} << 26;

struct Extent {
  int64_t width = 0;
  int64_t height = 0;
};

struct Point {
  double x = 0;
  double y = 0;
};

/// Rows of red, green and blue bytes, from the top.
struct Picture : Extent {
  std::vector<uint8_t> pixels;

  Picture() = default;
  /// A black picture. Fails if it would be empty or over the limit.
  explicit Picture(Extent extent);

  uint8_t* at(int64_t x, int64_t y) { return &pixels[3 * (y * width + x)]; }
  const uint8_t* at(int64_t x, int64_t y) const { return &pixels[3 * (y * width + x)]; }
};

/// Fails unless a picture of this size has pixels, and no more than the limit.
void expect_within_limit(Extent extent);

/// Whether a file's extension is that of a picture that can be read.
bool is_picture_name(std::string_view path);

/// Decodes PNG, JPEG or BMP, and turns it upright as its EXIF tag says. Alpha and the low byte of 16 bits are dropped.
Picture decode_picture(std::string_view content);

/// Applies an EXIF orientation, from 1 to 8: 3 is a half turn, and 8 a quarter turn to the left.
Picture orient(Picture picture, int orientation);

/// Writes the format that the path's extension names.
void write_picture(const std::string& path, const Picture& picture);

}  // namespace ferrule
