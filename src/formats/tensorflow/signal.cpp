#include "ops/signal.h"

#include "formats/tensorflow/complex.h"
#include "formats/tensorflow/table.h"
#include "ops/audio.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

// The audio front end and Fourier transforms.
namespace ferrule::tensorflow {
namespace {

Value part(NodeReader& n, int i) { return complex_part(n.input(0), i); }

Results make_complex(NodeReader& n) {
  const Shape shape = broadcast_shapes(n.b, n.input(0).shape(), n.input(1).shape());
  return stack({broadcast_to(n.input(0), shape), broadcast_to(n.input(1), shape)}, -1);
}

Results transform(NodeReader& n, bool inverse) { return dft(n.input(0), -2, n.input(0).dim(-2), inverse, false); }

constexpr Row kRows[] = {
    {"AudioSpectrogram",
     [](NodeReader& n) -> Results {
       return spectrogram(n.input(0), n.integer("window_size"), n.integer("stride"), n.flag("magnitude_squared"));
     }},
    {"DecodeWav",
     [](NodeReader& n) -> Results {
       return decode_wav(n.input(0), n.integer("desired_samples", -1), n.integer("desired_channels", -1));
     },
     "audio sample_rate"},
    {"Mfcc",
     [](NodeReader& n) -> Results {
       return mfcc(n.input(0), n.input(1),
                   {n.number("lower_frequency_limit", 20), n.number("upper_frequency_limit", 4000),
                    n.integer("filterbank_channel_count", 40), n.integer("dct_coefficient_count", 13)});
     }},

    {"FFT", [](NodeReader& n) { return transform(n, false); }},
    {"IFFT", [](NodeReader& n) { return transform(n, true); }},
    {"IRFFT", [](NodeReader& n) -> Results { return squeeze(dft(n.input(0), -2, n.size(1), true, true), {-1}); }},
    {"RFFT", [](NodeReader& n) -> Results { return dft(unsqueeze(n.input(0), {-1}), -2, n.size(1), false, true); }},

    {"Angle", [](NodeReader& n) -> Results { return binary(Binary::Kind::atan2, part(n, 1), part(n, 0)); }},
    {"Complex", make_complex},
    {"ComplexAbs", [](NodeReader& n) -> Results { return sqrt(part(n, 0) * part(n, 0) + part(n, 1) * part(n, 1)); }},
    {"Conj", [](NodeReader& n) -> Results { return stack({part(n, 0), -part(n, 1)}, -1); }},
    {"Imag", [](NodeReader& n) -> Results { return part(n, 1); }},
    {"Real", [](NodeReader& n) -> Results { return part(n, 0); }},
};

}  // namespace

Rows signal_rows() { return kRows; }

}  // namespace ferrule::tensorflow
