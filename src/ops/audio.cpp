#include "ops/audio.h"

#include <bit>
#include <cmath>
#include <numbers>

#include "ir/eval.h"
#include "ops/activation.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/signal.h"

namespace ferrule {
namespace {

/// The little-endian number in some bytes of a WAV file.
uint32_t number_at(std::string_view bytes, size_t at, size_t width) {
  expect(at + width <= bytes.size(), "the WAV file is cut short");
  uint32_t number = 0;
  for (size_t i = width; i-- > 0;) number = number << 8 | static_cast<uint8_t>(bytes[at + i]);
  return number;
}

std::string_view chunk_of(std::string_view file, std::string_view id) {
  constexpr size_t kHeader = 8;
  expect(file.size() >= 12 && file.starts_with("RIFF") && file.substr(8, 4) == "WAVE", "the audio is not a WAV file");
  for (size_t at = 12; at < file.size();) {
    const size_t size = number_at(file, at + 4, 4);
    expect(size <= file.size() - at - kHeader, "the WAV file is cut short");
    if (file.substr(at, 4) == id) return file.substr(at + kHeader, size);
    at += kHeader + size + size % 2;
  }
  fail("the WAV file has no \"{}\" chunk", id);
}

int64_t padded_length(Value frames) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(frames.dim(2).value())); }

Value hann_window(Value frames) {
  return cast(cosine_window(frames.builder(), frames.dim(2), true, {0.5, 0.5}), frames.dtype());
}

/// The filters [bins, bands]. Only their places need float64, which keeps the work per run small.
Value mel_filters(const Dim& bins, Value sample_rate, const MfccOptions& options) {
  Builder& b = sample_rate.builder();
  // The mel scale is a multiple of this logarithm, and the factor cancels.
  const double low = std::log1p(options.low_hertz / 700);
  const double spacing = (std::log1p(options.high_hertz / 700) - low) / static_cast<double>(options.bands + 1);
  const Value bin = iota(b, bins, DType::f64);
  const Value hertz_per_bin = 0.5 * cast(reshape(sample_rate, {}), DType::f64) / size_like(bin, bins - 1);
  const Value is_used = is_less_equal(floor(1.5 + options.low_hertz / hertz_per_bin), bin) &
                        is_less_equal(bin, options.high_hertz / hertz_per_bin);
  const Value band = (log(1 + bin * hertz_per_bin / 700) - low) / spacing - 1;
  const Value place = unsqueeze(cast(where(is_used, band, -1), DType::f32), {1});
  return relu(1 - abs(place - iota(b, options.bands, DType::f32)));
}

}  // namespace

Types DecodeWav::infer(Builder&, const Values& in) const {
  expect(in[0].type() == Type{DType::string, {}}, "expected the content of a WAV file as one string, got {}",
         in[0].type());
  return {{DType::f32, {samples, channels}}, {DType::i32, {}}};
}

Shape DecodeWav::defines() const {
  Shape symbols = {samples, channels};
  std::erase_if(symbols, [](const Dim& size) { return size.is_constant(); });
  return symbols;
}

void DecodeWav::eval(Eval& e) const {
  constexpr uint32_t kPcm = 1;
  constexpr uint32_t kExtensible = 0xfffe;
  const std::string_view file = e.input(0).elements<std::string>()[0];
  const std::string_view format = chunk_of(file, "fmt ");
  const uint32_t encoding = number_at(format, number_at(format, 0, 2) == kExtensible ? 24 : 0, 2);
  const int64_t stored_channels = number_at(format, 2, 2);
  expect(encoding == kPcm && number_at(format, 14, 2) == 16 && stored_channels > 0,
         "the WAV file must hold 16-bit PCM, but has {} bits in format {}", number_at(format, 14, 2), encoding);
  const std::string_view data = chunk_of(file, "data");
  const int64_t stored_samples = std::ssize(data) / 2 / stored_channels;
  if (!samples.is_constant()) e.define(samples, stored_samples);
  if (!channels.is_constant()) e.define(channels, stored_channels);

  const int64_t width = e(channels);
  for (int64_t i = 0; float& level : e.output(0).elements<float>()) {
    const int64_t at = i / width * stored_channels + std::min(i % width, stored_channels - 1);
    level = i++ / width < stored_samples ? static_cast<int16_t>(number_at(data, 2 * at, 2)) / 32768.0F : 0;
  }
  e.output(1).elements<int32_t>()[0] = static_cast<int32_t>(number_at(format, 4, 4));
}

Values decode_wav(Value content, int64_t samples, int64_t channels) {
  const auto size = [](int64_t count, const char* name) { return count == -1 ? Dim::symbol(name) : Dim(count); };
  return content.builder().add_node(DecodeWav{size(samples, "samples"), size(channels, "channels")}, {content});
}

Type HannSpectra::infer(Builder&, const Values& in) {
  expect_float(in[0]);
  return in[0].type().with({in[0].dim(0), in[0].dim(1), padded_length(in[0]) + 2});
}

Value HannSpectra::by_transform(Value frames) {
  const Value spectra = dft(unsqueeze(frames * hann_window(frames), {-1}), 2, padded_length(frames), false, true);
  return flatten(transpose_matrices(spectra), 2, 4);
}

Value HannSpectra::lower(Builder& b, const Values& in) {
  constexpr int64_t kLongestByProduct = 1024;  // Up to here one matrix product is quicker than the fast transform.
  const Value frames = in[0];
  const int64_t length = padded_length(frames);
  if (length > kLongestByProduct) return by_transform(frames);
  const Value turn = iota(b, length, DType::f64) * (2 * std::numbers::pi / static_cast<double>(length));
  const Value phases = (unsqueeze(iota(b, frames.dim(2)), {1}) * iota(b, length / 2 + 1)) & b.size(length - 1);
  const auto wave = [&](Unary::Kind kind) { return gather(cast(unary(kind, turn), frames.dtype()), phases, 0); };
  const Value waves = concat({wave(Unary::Kind::cos), -wave(Unary::Kind::sin)}, 1);
  return matmul(frames, waves * unsqueeze(hann_window(frames), {1}));
}

Value spectrogram(Value audio, int64_t window_size, int64_t stride, bool squared) {
  Builder& b = audio.builder();
  expect(audio.rank() == 2, "expected audio [samples, channels], got {}", audio.type());
  expect(window_size >= 2 && window_size <= INT32_MAX && stride >= 1, "a window of {} with a stride of {} is not valid",
         window_size, stride);
  const Dim count = max(floor_div(audio.dim(0) - window_size, stride) + 1, 0);
  const Value places = unsqueeze(iota(b, count) * b.size(stride), {1}) + iota(b, window_size);
  const Value spectra = b.add(HannSpectra{}, {gather(transpose_matrices(audio), places, 1)});
  const Values parts = split_evenly(spectra * spectra, -1, 2);
  const Value power = parts[0] + parts[1];
  return squared ? power : sqrt(power);
}

Value mfcc(Value power, Value sample_rate, const MfccOptions& options) {
  constexpr double kFloor = 1e-12;
  Builder& b = power.builder();
  const auto [low_hertz, high_hertz, bands, coefficients] = options;
  expect(low_hertz >= 0 && low_hertz < high_hertz, "the range from {} to {} Hz is not valid", low_hertz, high_hertz);
  expect(coefficients >= 1 && coefficients <= bands && bands <= INT32_MAX, "cannot take {} coefficients of {} bands",
         coefficients, bands);
  b.require_at_least(power.dim(-1), 2, "the spectrum has too few bins");
  const Value energies = matmul(sqrt(power), mel_filters(power.dim(-1), sample_rate, options));
  const Value angles = unsqueeze(iota(b, bands, DType::f64) + 0.5, {1}) * iota(b, coefficients, DType::f64);
  const auto count = static_cast<double>(bands);
  const Value cosines = unary(Unary::Kind::cos, angles * (std::numbers::pi / count)) * std::sqrt(2 / count);
  return matmul(log(maximum(energies, kFloor)), cast(cosines, DType::f32));
}

}  // namespace ferrule
