#include "quantize/quantize.h"

#include "quantize/calibrate.h"
#include "rewrite/rules.h"
#include "runtime/convert.h"

namespace ferrule {
namespace {

constexpr int64_t kBlockOf4Bits = 32;

void round_weights_only(Scheme& scheme, const QuantizeOptions& options) {
  for (size_t i = 0; i < scheme.layers.size(); ++i) {
    Layer& layer = scheme.layers[i];
    const bool is_narrow = options.weight_bits == 4 && layer.weight_axis() == 1;
    layer.weights = quantize_weights(layer.result.operand(1), layer.weight_axis(), is_narrow ? DType::i4 : DType::i8,
                                     is_narrow ? kBlockOf4Bits : 0);
    layer.error = layer.weights.error;
    if (options.progress) options.progress("rounding weights", i + 1, scheme.layers.size());
  }
}

}  // namespace

QuantizeReport quantize_to_onnx(const Network& network, const std::string& path, const QuantizeOptions& options) {
  const bool has_data = !options.calibration.empty();
  expect(options.weight_bits == 8 || (options.weight_bits == 4 && !has_data),
         "weights have 8 bits, or 4 when there is no calibration data; got {}", options.weight_bits);
  expect(!options.max_error || has_data, "a limit on the error needs calibration data to measure it on");
  expect(!options.max_error || *options.max_error >= 0, "the limit on the error must be 0 or more");
  QuantizeReport report;
  report.opset = convert_to_onnx(network, path, options.opset, [&](const Graph& portable) {
    const Graph graph = simplify(portable);
    Scheme scheme(graph);
    expect(!scheme.layers.empty(),
           "there is nothing to quantise: no convolution or matmul has constant float32 weights");
    if (has_data) {
      report.error = calibrate(graph, scheme, Samples(network, options), options);
    } else {
      round_weights_only(scheme, options);
    }
    for (const Layer& layer : scheme.layers) {
      const Sources& sources = layer.result.node->sources;
      const Source source =
          sources.empty() ? Source{name_of(layer.result), std::string(layer.result.node->op->name)} : *sources[0];
      report.layers.push_back({source.name, source.kind, layer.error, layer.is_quantized});
    }
    return scheme.quantized();
  });
  return report;
}

}  // namespace ferrule
