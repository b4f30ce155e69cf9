#pragma once

#include <functional>
#include <optional>

#include "runtime/network.h"

namespace ferrule {

/// How a picture becomes an input: each channel, from 0 to 255, less its mean and over its deviation.
struct PictureScaling {
  std::vector<double> mean;  ///< One number, or one for each channel. Both lists are needed for pictures.
  std::vector<double> deviation;
  bool is_bgr = false;
};

struct QuantizeOptions {
  std::string calibration;  ///< A folder of arrays or pictures. With none, only the weights are quantised.
  PictureScaling pictures = {};
  int weight_bits = 8;  ///< Or 4, with no calibration.
  /// The relative L2 error that any output may have on the calibration data. The worst layers stay in float to meet it.
  std::optional<double> max_error = std::nullopt;
  int opset = 0;
  int threads = 0;
  /// Called after each sample of each pass over the data. It stops the work by throwing.
  std::function<void(std::string_view pass, size_t done, size_t total)> progress = {};
};

struct LayerReport {
  std::string name;
  std::string kind;
  /// The relative L2 error of its result, when its input is right; or of its weights, with no calibration.
  double error;
  bool is_quantized;
};

struct QuantizeReport {
  std::vector<LayerReport> layers;
  std::optional<double> error;  ///< Of the worst output, on the calibration data.
  int opset;
};

/// Saves a network as ONNX with QuantizeLinear and DequantizeLinear nodes, whole or not at all.
QuantizeReport quantize_to_onnx(const Network& network, const std::string& path, const QuantizeOptions& options);

}  // namespace ferrule
