#pragma once

#include "ir/builder.h"

// TensorFlow's front end for speech: from a WAV file to mel-frequency cepstral coefficients.
namespace ferrule {

/// Takes the content of a 16-bit PCM WAV file as a string. Gives float32 [samples, channels] in [-1, 1), and the int32
/// sample rate. A fixed number of samples cuts or pads with zeros; channels that the file lacks repeat its last.
struct DecodeWav {
  static constexpr std::string_view name = "decode_wav";
  Dim samples;  ///< Each is a constant, or a symbol for what the file has.
  Dim channels;

  Types infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
  Shape defines() const;
};

/// A count of -1 stands for what the file has.
Values decode_wav(Value content, int64_t samples, int64_t channels);

/// The spectra of frames [channels, count, size] under a periodic Hann window, padded to a power of two. All the real
/// parts come before the imaginary ones.
struct HannSpectra {
  static constexpr std::string_view name = "hann_spectra";

  static Type infer(Builder&, const Values& in);
  static Value lower(Builder& b, const Values& in);
  /// The lowering that needs the fewest constants.
  static Value by_transform(Value frames);
};

/// The magnitudes [channels, frames, bins] of `audio`, [samples, channels], under a periodic Hann window that is padded
/// to a power of two.
Value spectrogram(Value audio, int64_t window_size, int64_t stride, bool squared);

struct MfccOptions {
  double low_hertz;
  double high_hertz;
  int64_t bands;
  int64_t coefficients;
};

/// Turns squared magnitudes [..., bins] into [..., coefficients]: the cosine transform of the logarithms of triangular
/// filters, which are evenly spaced in mels.
Value mfcc(Value power, Value sample_rate, const MfccOptions& options);

}  // namespace ferrule
