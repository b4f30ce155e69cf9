#include "quantize/quantize.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/backend.h"
#include "core/elements.h"
#include "ir/interpreter.h"
#include "quantize/samples.h"
#include "quantize/scheme.h"
#include "rewrite/rules.h"
#include "runtime/convert.h"

namespace ferrule {
namespace {

constexpr int64_t kBlockOf4Bits = 32;

Tensors run(const Executable& program, const Tensors& inputs) {
  Context context;
  Tensors outputs;
  program.run(inputs, outputs, context);
  return outputs;
}

/// Fills in a scheme from the calibration data.
class Calibrator {
 public:
  Calibrator(const Graph& graph, Scheme& scheme, const Samples& samples, int threads)
      : scheme_(scheme), samples_(samples), backend_(threads), original_(backend_.compile(graph)) {}

  /// Returns the error that is left.
  double calibrate(std::optional<double> max_error) {
    const Values tensors = scheme_.measured();
    const std::vector<Spread> spreads = observe(tensors);
    const auto choose = [&](Quantization (Spread::*range)() const) {
      for (size_t i = 0; i < tensors.size(); ++i) scheme_.range_of(tensors[i]) = (spreads[i].*range)();
    };
    choose(&Spread::best);
    round_weights();
    correct_biases();
    double error = measure(kEnoughFiles);
    // In some networks the rare, large values are the ones that matter.
    const Scheme clipped = scheme_;
    choose(&Spread::whole);
    correct_biases();
    if (const double other = measure(kEnoughFiles); other < error) {
      error = other;
    } else {
      std::tie(scheme_.layers, scheme_.ranges) = std::tie(clipped.layers, clipped.ranges);
    }
    if (samples_.files() > kEnoughFiles) error = measure();
    return max_error && error > *max_error ? spare_worst_layers(*max_error) : error;
  }

 private:
  /// Means settle long before ranges do, so biases and the choice between ranges come from no more than this.
  static constexpr size_t kEnoughFiles = 32;

  std::vector<Spread> observe(const Values& tensors) {
    const auto program = backend_.compile(scheme_.exposing(tensors));
    std::vector<Spread> spreads(tensors.size());
    for (const auto step : {&Spread::widen, &Spread::count}) {
      samples_.for_each(step == &Spread::widen ? "finding ranges" : "counting values", samples_.files(),
                        [&](const Tensors& inputs) {
                          const Tensors seen = run(*program, inputs);
                          for (size_t i = 0; i < seen.size(); ++i) {
                            with_context([&] { return tensors[i].node->describe(); },
                                         [&] { (spreads[i].*step)(seen[i].elements<float>()); });
                          }
                        });
    }
    return spreads;
  }

  void round_weights() {
    for (Layer& layer : scheme_.layers) {
      // A bias is an int32 in units of the two scales, so a channel that is nearly all bias needs a coarser scale.
      const Values& in = layer.result.node->inputs;
      std::vector<double> floors = in.size() > 2 ? widen<double>(evaluate(in[2])) : std::vector<double>();
      for (double& floor : floors) floor = std::abs(floor) / scheme_.range_of(in[0]).scales[0] / (1 << 29);
      layer.weights = quantize_weights(evaluate(in[1]), layer.weight_axis(), DType::i8, 0, floors);
    }
  }

  /// Measures each layer's own error, and the part of it that a bias can cancel.
  void correct_biases() {
    for (Layer& layer : scheme_.layers) layer.correction.clear();
    const auto program = backend_.compile(scheme_.probing());
    std::vector<std::vector<double>> totals(3 * scheme_.layers.size());
    double count = 0;
    samples_.for_each("correcting biases", kEnoughFiles, [&](const Tensors& inputs) {
      const Tensors outputs = run(*program, inputs);
      for (size_t i = 0; i < outputs.size(); ++i) {
        totals[i].resize(outputs[i].size());
        std::ranges::transform(totals[i], outputs[i].elements<float>(), totals[i].begin(), std::plus());
      }
      ++count;
    });
    for (size_t i = 0; i < scheme_.layers.size(); ++i) {
      Layer& layer = scheme_.layers[i];
      // A mean of nothing is NaN, and then there is nothing to correct.
      for (const double total : totals[3 * i]) layer.correction.push_back(std::isfinite(total) ? -total / count : 0);
      layer.error = totals[3 * i + 1][0] > 0 ? std::sqrt(totals[3 * i + 1][0] / totals[3 * i + 2][0]) : 0;
    }
  }

  /// The relative L2 error of the worst output. One whose shape differs counts as wholly wrong.
  double measure(size_t most_files = SIZE_MAX) {
    const auto program = backend_.compile(scheme_.quantized());
    std::vector<std::pair<double, double>> totals;
    samples_.for_each("measuring the error", most_files, [&](const Tensors& inputs) {
      const Tensors expected = run(*original_, inputs);
      const Tensors outputs = run(*program, inputs);
      totals.resize(expected.size());
      for (size_t i = 0; i < expected.size(); ++i) {
        if (!is_float(expected[i].dtype())) continue;
        const std::vector<double> right = widen<double>(expected[i]);
        const std::vector<double> got =
            outputs[i].shape() == expected[i].shape() ? widen<double>(outputs[i]) : std::vector<double>(right.size());
        for (size_t k = 0; k < right.size(); ++k) {
          if (!std::isfinite(right[k])) continue;
          totals[i].first += std::isfinite(got[k]) ? (got[k] - right[k]) * (got[k] - right[k]) : HUGE_VAL;
          totals[i].second += right[k] * right[k];
        }
      }
    });
    double worst = 0;
    for (const auto& [error, size] : totals) worst = std::max(worst, error > 0 ? std::sqrt(error / size) : 0);
    return worst;
  }

  /// Searches for the fewest of the worst layers to leave in float.
  double spare_worst_layers(double max_error) {
    std::vector<Layer*> order;
    for (Layer& layer : scheme_.layers) order.push_back(&layer);
    std::ranges::stable_sort(order, std::greater(), &Layer::error);
    const auto spare = [&](size_t count) {
      for (size_t i = 0; i < order.size(); ++i) order[i]->is_quantized = i >= count;
    };
    size_t too_few = 0;
    size_t enough = order.size();
    double error = 0;
    while (too_few + 1 < enough) {
      const size_t count = (too_few + enough) / 2;
      spare(count);
      const double measured = measure();
      measured <= max_error ? void(std::tie(enough, error) = std::tuple(count, measured)) : void(too_few = count);
    }
    spare(enough);
    return error;
  }

  Scheme& scheme_;
  const Samples& samples_;
  cpu::Backend backend_;
  std::unique_ptr<Executable> original_;
};

void round_weights_only(Scheme& scheme, const QuantizeOptions& options) {
  for (size_t i = 0; i < scheme.layers.size(); ++i) {
    Layer& layer = scheme.layers[i];
    const bool is_narrow = options.weight_bits == 4 && layer.weight_axis() == 1;
    layer.weights = quantize_weights(evaluate(layer.result.operand(1)), layer.weight_axis(),
                                     is_narrow ? DType::i4 : DType::i8, is_narrow ? kBlockOf4Bits : 0);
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
      const Samples samples(network, options);
      report.error = Calibrator(graph, scheme, samples, options.threads).calibrate(options.max_error);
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
