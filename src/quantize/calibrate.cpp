#include "quantize/calibrate.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/backend.h"
#include "core/elements.h"
#include "core/thread_pool.h"
#include "ir/interpreter.h"
#include "quantize/spread.h"

namespace ferrule {
namespace {

Tensors run(const Executable& program, const Tensors& inputs) {
  Context context;
  Tensors outputs;
  program.run(inputs, outputs, context);
  return outputs;
}

Tensor as_float32(const Tensor& tensor) {
  const bool is_aligned = reinterpret_cast<uintptr_t>(tensor.data()) % alignof(float) == 0;  // A constant may not be.
  return tensor.dtype() == DType::f32 && is_aligned ? tensor
                                                    : make_tensor(DType::f32, tensor.shape(), widen<double>(tensor));
}

/// A quantised network, and how far its outputs have been from the right ones.
class Trial {
 public:
  explicit Trial(std::unique_ptr<Executable> program) : program_(std::move(program)) {}

  /// An output whose shape differs counts as wholly wrong.
  void add(const Tensors& inputs, const Tensors& expected) {
    const Tensors outputs = run(*program_, inputs);
    totals_.resize(expected.size());
    for (size_t i = 0; i < expected.size(); ++i) {
      if (!is_float(expected[i].dtype())) continue;
      const Tensor right_floats = as_float32(expected[i]);
      const Tensor got_floats = as_float32(outputs[i]);
      const std::span<const float> right = right_floats.elements<float>();
      const std::span<const float> got = got_floats.elements<float>();
      const bool is_comparable = outputs[i].shape() == expected[i].shape();
      auto [error, size] = totals_[i];
      for (size_t k = 0; k < right.size(); ++k) {
        if (!std::isfinite(right[k])) continue;
        const double miss = double{is_comparable ? got[k] : 0} - right[k];
        error += std::isfinite(miss) ? miss * miss : HUGE_VAL;
        size += double{right[k]} * right[k];
      }
      totals_[i] = {error, size};
    }
  }

  /// The relative L2 error of the worst output.
  double error() const {
    double worst = 0;
    for (const auto& [error, size] : totals_) worst = std::max(worst, error > 0 ? std::sqrt(error / size) : 0);
    return worst;
  }

 private:
  std::unique_ptr<Executable> program_;
  std::vector<std::pair<double, double>> totals_;
};

class Calibrator {
 public:
  Calibrator(const Graph& graph, const Samples& samples, int threads)
      : graph_(graph), samples_(samples), backend_(threads) {}

  /// Returns the error that is left.
  double calibrate(Scheme& scheme) {
    const Values tensors = scheme.measured();
    const std::vector<Spread> spreads = observe(scheme, tensors);
    for (size_t i = 0; i < tensors.size(); ++i) scheme.range_of(tensors[i]) = spreads[i].best();
    round_weights(scheme);
    // In some networks the rare, large values are the ones that matter.
    std::vector<Scheme> choices(2, scheme);
    for (size_t i = 0; i < tensors.size(); ++i) choices[1].range_of(tensors[i]) = spreads[i].whole();
    correct_biases(choices);

    Trial trials[] = {trial_of(choices[0]), trial_of(choices[1])};
    measure(trials, 0, Samples::kFewFiles);
    const size_t better = trials[1].error() < trials[0].error() ? 1 : 0;
    measure({&trials[better], 1}, Samples::kFewFiles, SIZE_MAX);
    std::tie(scheme.layers, scheme.ranges) = std::tie(choices[better].layers, choices[better].ranges);
    return trials[better].error();
  }

  /// Searches for the fewest of the worst layers to leave in float, and returns the error that is left.
  double spare_worst_layers(Scheme& scheme, double max_error) {
    std::vector<Layer*> order;
    for (Layer& layer : scheme.layers) order.push_back(&layer);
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
      Trial trial = trial_of(scheme);
      measure({&trial, 1}, 0, SIZE_MAX);
      trial.error() <= max_error ? void(std::tie(enough, error) = std::tuple(count, trial.error()))
                                 : void(too_few = count);
    }
    spare(enough);
    return error;
  }

 private:
  /// The float network's first answers are kept while they fit in this much. The rest are computed again.
  static constexpr size_t kMostKeptBytes = 32 << 20;

  std::vector<Spread> observe(const Scheme& scheme, const Values& tensors) {
    const auto program = backend_.compile(scheme.exposing(tensors));
    std::vector<Spread> spreads(tensors.size());
    ThreadPool pool(backend_.threads());
    samples_.for_each("finding ranges", 0, SIZE_MAX, [&](const Tensors& inputs) {
      const Tensors outputs = run(*program, inputs);
      const std::span seen = std::span(outputs).last(tensors.size());
      pool.for_each(static_cast<int>(seen.size()), [&](int i, int) { spreads[i].add(seen[i].elements<float>()); });
      for (size_t i = 0; i < seen.size(); ++i)
        with_context([&] { return tensors[i].node->describe(); }, [&] { spreads[i].expect_finite(); });
      keep(std::span(outputs).first(graph_.outputs.size()));
    });
    return spreads;
  }

  void keep(std::span<const Tensor> outputs) {
    constexpr size_t kTensorBytes = 512;
    const auto is_scored = [](const Tensor& output) { return is_float(output.dtype()); };
    for (const Tensor& output : outputs) answer_bytes_ += kTensorBytes + (is_scored(output) ? output.bytes() : 0);
    if (answer_bytes_ > kMostKeptBytes) return;
    Tensors& kept = answers_.emplace_back();
    for (const Tensor& output : outputs) kept.push_back(is_scored(output) ? output.clone() : Tensor(DType::u8, {0}));
  }

  static void round_weights(Scheme& scheme) {
    for (Layer& layer : scheme.layers) {
      // A bias is an int32 in units of the two scales, so a channel that is nearly all bias needs a coarser scale.
      const Values& in = layer.result.node->inputs;
      std::vector<double> floors = in.size() > 2 ? widen<double>(evaluate(in[2])) : std::vector<double>();
      for (double& floor : floors) floor = std::abs(floor) / scheme.range_of(in[0]).scales[0] / (1 << 29);
      layer.weights = quantize_weights(in[1], layer.weight_axis(), DType::i8, 0, floors);
    }
  }

  /// Measures each layer's own error, and the part of it that a bias can cancel.
  void correct_biases(std::span<Scheme> schemes) {
    const auto program = backend_.compile(Scheme::probing(schemes));
    std::vector<std::vector<double>> totals;
    double count = 0;
    samples_.for_each("correcting biases", 0, Samples::kFewFiles, [&](const Tensors& inputs) {
      const Tensors outputs = run(*program, inputs);
      totals.resize(outputs.size());
      for (size_t i = 0; i < outputs.size(); ++i) {
        totals[i].resize(outputs[i].size());
        std::ranges::transform(totals[i], outputs[i].elements<float>(), totals[i].begin(), std::plus());
      }
      ++count;
    });
    auto next = totals.begin();
    for (size_t i = 0; i < schemes[0].layers.size(); ++i) {
      const double size = next++->front();
      for (Scheme& scheme : schemes) {
        Layer& layer = scheme.layers[i];
        // A mean of nothing is NaN, and then there is nothing to correct.
        for (const double total : *next++) layer.correction.push_back(std::isfinite(total) ? -total / count : 0);
        const double squares = next++->front();
        layer.error = squares > 0 ? std::sqrt(squares / size) : 0;
      }
    }
  }

  Trial trial_of(const Scheme& scheme) { return Trial(backend_.compile(scheme.quantized())); }

  /// Runs trials on some files, starting from the first or from where the last call ended.
  void measure(std::span<Trial> trials, size_t first_file, size_t last_file) {
    if (first_file == 0) next_answer_ = 0;
    samples_.for_each("measuring the error", first_file, last_file, [&](const Tensors& inputs) {
      const bool is_kept = next_answer_ < answers_.size();
      if (!is_kept && !original_) original_ = backend_.compile(graph_);
      const Tensors expected = is_kept ? answers_[next_answer_++] : run(*original_, inputs);
      for (Trial& trial : trials) trial.add(inputs, expected);
    });
  }

  const Graph& graph_;
  const Samples& samples_;
  cpu::Backend backend_;
  std::unique_ptr<Executable> original_;
  std::vector<Tensors> answers_;
  size_t answer_bytes_ = 0;
  size_t next_answer_ = 0;
};

}  // namespace

double calibrate(const Graph& graph, Scheme& scheme, const Samples& samples, const QuantizeOptions& options) {
  Calibrator calibrator(graph, samples, options.threads);
  const double error = calibrator.calibrate(scheme);
  return options.max_error && error > *options.max_error ? calibrator.spare_worst_layers(scheme, *options.max_error)
                                                         : error;
}

}  // namespace ferrule
