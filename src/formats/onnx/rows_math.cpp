#include "formats/onnx/table.h"
#include "ops/determinant.h"
#include "ops/einsum.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/signal.h"

// Linear algebra and spectra.
namespace ferrule::onnx {
namespace {

Value dft_row(NodeReader& n) {
  const Value x = n.input(0);
  const int64_t axis = n.opset < 20 ? n.integer("axis", 1) : n.has_input(2) ? n.known_integer(2) : -2;
  const bool inverse = n.flag("inverse");
  const bool onesided = n.flag("onesided");
  const Dim length = n.has_input(1) ? n.size(1) : inverse && onesided ? 2 * (x.dim(axis) - 1) : x.dim(axis);
  return dft(x, axis, length, inverse, onesided);
}

Value stft_row(NodeReader& n) {
  const Value window = n.optional(2);
  const Dim length = n.has_input(3) ? n.size(3) : window ? window.dim(0) : n.input(0).dim(1);
  const Value signal = n.input(0);  // PyTorch exports a real signal without its last axis.
  return stft(signal.rank() == 2 ? unsqueeze(signal, {2}) : signal, length, n.size(1), window,
              n.flag("onesided", true));
}

Value as_output_type(NodeReader& n, Value x) { return cast(x, n.dtype("output_datatype", DType::f32)); }

Value window_row(NodeReader& n, const std::vector<double>& terms) {
  return as_output_type(n, cosine_window(n.b, n.size(0), n.flag("periodic", true), terms));
}

Value mel_weight_matrix(NodeReader& n) {
  return as_output_type(n, mel_weights(n.size(0), n.size(1), n.input(2), n.input(3), n.input(4)));
}

constexpr Row kRows[] = {
    {"BlackmanWindow", 17, [](NodeReader& n) { return window_row(n, {0.42, 0.5, 0.08}); }},
    {"DFT", 17, dft_row},
    {"Det", 11, [](NodeReader& n) { return determinant(n.input(0)); }},
    {"Einsum", 12, [](NodeReader& n) { return einsum(n.text("equation"), n.inputs()); }},
    {"HammingWindow", 17, [](NodeReader& n) { return window_row(n, {25.0 / 46, 21.0 / 46}); }},
    {"HammingWindow", 29,
     [](NodeReader& n) { return window_row(n, {n.number("alpha", 0.54F), n.number("beta", 0.46F)}); }},
    {"HannWindow", 17, [](NodeReader& n) { return window_row(n, {0.5, 0.5}); }},
    {"MelWeightMatrix", 17, mel_weight_matrix},
    {"STFT", 17, stft_row},
};

}  // namespace

Rows math_rows() { return kRows; }

}  // namespace ferrule::onnx
