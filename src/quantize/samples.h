#pragma once

#include "quantize/quantize.h"

namespace ferrule {

/// The calibration data in a folder: .npy files for a model with one input, .npz files with an array for each input, or
/// pictures. An array may lack the batch axis, or hold several samples along it. Files are read again for each pass.
class Samples {
 public:
  Samples(const Network& network, const QuantizeOptions& options);

  /// Means settle long before ranges do, so they are taken from no more files than this.
  static constexpr size_t kFewFiles = 32;

  /// Calls `visit` with the graph's inputs for each sample of the files from `first` up to `last`, or to the end. The
  /// first few files are spread evenly over the folder. An error names the file.
  void for_each(std::string_view pass, size_t first, size_t last,
                const std::function<void(const Tensors&)>& visit) const;

 private:
  std::vector<Tensors> read(const std::string& path) const;

  const Network& network_;
  const QuantizeOptions& options_;
  std::vector<std::string> paths_;
};

/// Decodes a picture and makes it one sample for an input of four axes.
Tensor read_picture(std::string_view content, const InputSpec& input, const PictureScaling& scaling);

}  // namespace ferrule
