#include "pictures/jpeg.h"

#include <cstdio>
#include <cstdlib>
#include <memory>

// These need <cstdio> first, and the second needs the first.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "core/check.h"

namespace ferrule {
namespace {

constexpr int kMostScans = 500;  // Each takes a few bytes of the file and a pass over the picture.

/// The exception passes through the library's frames, which own nothing, as its usual `longjmp` would.
[[noreturn]] void refuse(j_common_ptr coder) {
  char cause[JMSG_LENGTH_MAX];
  coder->err->format_message(coder, cause);
  fail("{} ({})", coder->is_decompressor ? "the picture is damaged or cut short" : "cannot encode the picture", cause);
}

/// The library only warns of damage, and makes up the pixels. Some warnings, though, are of harmless oddities.
void judge_message(j_common_ptr decoder, int level) {
  const auto& state = *reinterpret_cast<j_decompress_ptr>(decoder);
  const int code = decoder->err->msg_code;
  // With one scan of Huffman codes, another warning follows if more than the end marker is missing.
  const bool is_one_scan = !state.progressive_mode && !state.arith_code && state.comps_in_scan == state.num_components;
  const bool is_harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_ADOBE_XFORM || code == JWRN_JFIF_MAJOR ||
                           code == JWRN_NOT_SEQUENTIAL || (code == JWRN_JPEG_EOF && is_one_scan);
  if (level < 0 && !is_harmless) refuse(decoder);
}

void count_scans(j_common_ptr decoder) {
  expect(reinterpret_cast<j_decompress_ptr>(decoder)->input_scan_number <= kMostScans,
         "the picture is over the limit of {} scans", kMostScans);
}

/// Files hold each ink inverted.
void inks_to_light(const std::vector<uint8_t>& inks, uint8_t* pixels) {
  for (size_t i = 0; i < inks.size(); i += 4) {
    for (size_t c = 0; c < 3; ++c) *pixels++ = (inks[i + c] * inks[i + 3] + 127) / 255;
  }
}

}  // namespace

Picture decode_jpeg(std::string_view content) {
  jpeg_error_mgr errors;
  jpeg_progress_mgr progress = {.progress_monitor = count_scans};
  jpeg_decompress_struct decoder = {.err = jpeg_std_error(&errors)};
  errors.error_exit = refuse;
  errors.emit_message = judge_message;
  jpeg_create_decompress(&decoder);
  const std::unique_ptr<jpeg_decompress_struct, decltype(&jpeg_destroy_decompress)> cleanup(&decoder,
                                                                                            jpeg_destroy_decompress);
  decoder.progress = &progress;
  jpeg_mem_src(&decoder, reinterpret_cast<const uint8_t*>(content.data()), content.size());
  jpeg_read_header(&decoder, TRUE);
  Picture picture({decoder.image_width, decoder.image_height});
  const bool has_inks = decoder.out_color_space == JCS_CMYK;
  if (!has_inks) decoder.out_color_space = JCS_RGB;
  jpeg_start_decompress(&decoder);
  std::vector<uint8_t> inks(has_inks ? 4 * picture.width : 0);
  for (int64_t y = 0; y < picture.height; ++y) {
    uint8_t* row = has_inks ? inks.data() : picture.at(0, y);
    jpeg_read_scanlines(&decoder, &row, 1);
    inks_to_light(inks, picture.at(0, y));
  }
  return picture;
}

std::string encode_jpeg(const Picture& picture) {
  constexpr int kQuality = 92;
  expect(std::max(picture.width, picture.height) <= JPEG_MAX_DIMENSION, "a JPEG has at most {} pixels a side",
         JPEG_MAX_DIMENSION);
  jpeg_error_mgr errors;
  jpeg_compress_struct encoder = {.err = jpeg_std_error(&errors)};
  errors.error_exit = refuse;
  jpeg_create_compress(&encoder);
  const std::unique_ptr<jpeg_compress_struct, decltype(&jpeg_destroy_compress)> cleanup(&encoder,
                                                                                        jpeg_destroy_compress);
  encoder.image_width = picture.width;
  encoder.image_height = picture.height;
  encoder.input_components = 3;
  encoder.in_color_space = JCS_RGB;
  jpeg_set_defaults(&encoder);
  jpeg_set_quality(&encoder, kQuality, TRUE);
  encoder.comp_info[0].h_samp_factor = encoder.comp_info[0].v_samp_factor = 1;
  uint8_t* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&encoder, &bytes, &size);
  jpeg_start_compress(&encoder, TRUE);
  for (int64_t y = 0; y < picture.height; ++y) {
    auto* row = const_cast<uint8_t*>(picture.at(0, y));
    jpeg_write_scanlines(&encoder, &row, 1);
  }
  jpeg_finish_compress(&encoder);
  const std::unique_ptr<uint8_t, decltype(&std::free)> content(bytes, std::free);
  return {reinterpret_cast<const char*>(content.get()), size};
}

}  // namespace ferrule
