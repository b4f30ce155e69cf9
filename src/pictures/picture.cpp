#include "pictures/picture.h"

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#include <stb_image.h>
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_WRITE_NO_STDIO
#include <stb_image_write.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "core/check.h"
#include "core/output_file.h"
#include "core/text.h"
#include "pictures/jpeg.h"

namespace ferrule {
namespace {

constexpr std::string_view kPngSignature = "\x89PNG";
constexpr std::string_view kJpegSignature = "\xff\xd8";

/// An unsigned number in a file, or 0 past its end.
size_t number_at(std::string_view bytes, size_t offset, size_t width, bool is_big_endian = true) {
  if (offset + width > bytes.size()) return 0;
  size_t value = 0;
  for (size_t i = 0; i < width; ++i)
    value = value << 8 | static_cast<uint8_t>(bytes[offset + (is_big_endian ? i : width - 1 - i)]);
  return value;
}

/// The TIFF structure in a PNG's eXIf chunk or a JPEG's APP1 segment.
std::string_view find_exif(std::string_view file) {
  if (file.starts_with(kPngSignature)) {
    for (size_t at = 8; at + 8 <= file.size(); at += 12 + number_at(file, at, 4)) {
      if (file.substr(at + 4, 4) == "eXIf") return file.substr(at + 8, number_at(file, at, 4));
    }
  } else if (file.starts_with(kJpegSignature)) {
    constexpr size_t kStartOfScan = 0xffda;
    for (size_t at = 2; at + 10 <= file.size() && number_at(file, at, 2) != kStartOfScan;
         at += 2 + number_at(file, at + 2, 2)) {
      if (number_at(file, at, 2) == 0xffe1 && file.substr(at + 4, 4) == "Exif") return file.substr(at + 10);
    }
  }
  return {};
}

int orientation_of(std::string_view exif) {
  const auto number = [&](size_t at, size_t width) { return number_at(exif, at, width, exif.starts_with("MM")); };
  constexpr size_t kOrientationTag = 0x112;
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == kOrientationTag) return static_cast<int>(number(entry + 8, 2));
  }
  return 1;
}

/// The decoder would make the missing rows of a BMP black.
bool is_short_bmp(std::string_view file, Extent extent) {
  if (!file.starts_with("BM")) return false;
  const size_t bits = number_at(file, number_at(file, 14, 4, false) == 12 ? 24 : 28, 2, false);
  return file.size() < number_at(file, 10, 4, false) + (extent.width * bits + 31) / 32 * 4 * extent.height;
}

Picture decode_png_or_bmp(std::string_view content) {
  // The decoder does not report the size of a PNG that is past its own limit.
  if (content.starts_with(kPngSignature) && content.size() >= 24 && content.substr(12, 4) == "IHDR") {
    expect_within_limit(
        {static_cast<int64_t>(number_at(content, 16, 4)), static_cast<int64_t>(number_at(content, 20, 4))});
  }
  const auto* data = reinterpret_cast<const stbi_uc*>(content.data());
  const auto size = static_cast<int>(std::min<size_t>(content.size(), INT32_MAX));
  int width = 0;
  int height = 0;
  const bool is_known = stbi_info_from_memory(data, size, &width, &height, nullptr) != 0;
  expect(is_known, "this is not a PNG, JPEG or BMP picture");
  const Extent extent{width, std::abs(int64_t{height})};  // A BMP that starts at the top has a negative height.
  expect_within_limit(extent);
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> pixels(
      stbi_load_from_memory(data, size, &width, &height, nullptr, 3), stbi_image_free);
  expect(pixels != nullptr && !is_short_bmp(content, extent), "the picture is damaged or cut short");
  Picture picture({width, height});
  std::copy_n(pixels.get(), picture.pixels.size(), picture.pixels.data());
  return picture;
}

}  // namespace

void expect_within_limit(Extent extent) {
  expect(extent.width > 0 && extent.height > 0, "a picture of {}x{} is empty", extent.width, extent.height);
  expect(extent.width <= kMostPixels / extent.height, "a picture of {}x{} is over the limit of {} pixels", extent.width,
         extent.height, kMostPixels);
}

Picture::Picture(Extent extent) : Extent(extent) {
  expect_within_limit(extent);
  pixels.resize(3 * width * height);
}

bool is_picture_name(std::string_view path) {
  const std::string name = lowercase(path);
  return name.ends_with(".png") || name.ends_with(".jpg") || name.ends_with(".jpeg") || name.ends_with(".bmp");
}

Picture decode_picture(std::string_view content) {
  return orient(content.starts_with(kJpegSignature) ? decode_jpeg(content) : decode_png_or_bmp(content),
                orientation_of(find_exif(content)));
}

Picture orient(Picture picture, int orientation) {
  if (orientation < 2 || orientation > 8) return picture;
  const bool transposes = orientation >= 5;
  const bool flips_x = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool flips_y = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Picture upright(transposes ? Extent{picture.height, picture.width} : Extent{picture.width, picture.height});
  // Within a band of columns, both pictures' rows stay in the cache.
  constexpr int64_t kBand = 64;
  const int64_t step = (flips_x ? -3 : 3) * (transposes ? upright.width : 1);
  for (int64_t left = 0; left < picture.width; left += kBand) {
    const int64_t count = std::min(kBand, picture.width - left);
    const int64_t to_x = flips_x ? picture.width - 1 - left : left;
    for (int64_t y = 0; y < picture.height; ++y) {
      const int64_t to_y = flips_y ? picture.height - 1 - y : y;
      const uint8_t* from = picture.at(left, y);
      uint8_t* to = transposes ? upright.at(to_y, to_x) : upright.at(to_x, to_y);
      for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * step, from + 3 * i, 3);
    }
  }
  return upright;
}

void write_picture(const std::string& path, const Picture& picture) {
  expect(is_picture_name(path), "{}: expected a name that ends in .png, .jpg or .bmp", path);
  const std::string name = lowercase(path);
  const bool is_png = name.ends_with(".png");
  if (!is_png && !name.ends_with(".bmp"))
    return write_file(path, {with_context([&] { return path; }, [&] { return encode_jpeg(picture); })});
  std::string content;
  const auto append = [](void* to, void* data, int size) {
    static_cast<std::string*>(to)->append(static_cast<const char*>(data), size);
  };
  const auto width = static_cast<int>(picture.width);
  const auto height = static_cast<int>(picture.height);
  const uint8_t* pixels = picture.pixels.data();
  const int status = is_png ? stbi_write_png_to_func(append, &content, width, height, 3, pixels, 0)
                            : stbi_write_bmp_to_func(append, &content, width, height, 3, pixels);
  expect(status != 0, "{}: cannot encode the picture", path);
  write_file(path, {content});
}

}  // namespace ferrule
