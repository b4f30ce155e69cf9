#pragma once

#include "ir/builder.h"

// Spectra. A complex tensor has a last axis of size 2, and a real signal one of size 1.
namespace ferrule {

/// The discrete Fourier transform of [..., length, 2], in O(length · log length). The inverse divides by the length.
struct Fourier {
  static constexpr std::string_view name = "fourier";
  bool inverse = false;

  static Type infer(Builder& b, const Values& in);
  void eval(Eval& e) const;
};

/// Transforms one axis of a real or complex signal, which is first cut or padded with zeros to `length`. If `onesided`,
/// the spectrum has only its first length / 2 + 1 bins, and the inverse of such a spectrum is real.
Value dft(Value x, int64_t axis, const Dim& length, bool inverse, bool onesided);

/// The spectra [batch, frames, bins, 2] of the frames of a signal [batch, time, 1 or 2]. The window may be no value.
Value stft(Value signal, const Dim& frame_length, const Dim& step, Value window, bool onesided);

/// The float64 window Σ (-1)^k·terms[k]·cos(2πk·i / n), where n is the size if `periodic`, and else one less.
Value cosine_window(Builder& b, const Dim& size, bool periodic, const std::vector<double>& terms);

/// ONNX's float64 triangular filters [dft_length / 2 + 1, bands], whose corners are whole bins, evenly spaced in mels.
Value mel_weights(const Dim& bands, const Dim& dft_length, Value sample_rate, Value low_hertz, Value high_hertz);

}  // namespace ferrule
