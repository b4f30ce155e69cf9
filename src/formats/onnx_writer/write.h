#pragma once

#include <map>
#include <string>

#include "formats/model_file.h"

namespace ferrule {

constexpr int kOldestWrittenOpset = 11;
constexpr int kDefaultWrittenOpset = 17;
constexpr int kNewestWrittenOpset = 29;

struct OnnxOptions {
  /// With 0: the default or a later "opset" in the metadata, or else the lowest after that which can express the graph.
  int opset = 0;
  std::map<std::string, std::string> metadata = {};
  /// What the user's file says of the first outputs, for the names of their open sizes.
  std::vector<OutputSpec> outputs = {};
  /// Values for inputs that a caller may then leave out, by name.
  std::map<std::string, Tensor> defaults = {};
  /// In a model of more bytes than this, which protobuf could not read, the weights go into the file `path.data`.
  size_t most_bytes = INT32_MAX;
};

/// Simplifies a portable graph and saves it as ONNX, whole or not at all. Returns the opset. If the one asked for
/// cannot express the graph, the error names the lowest that can.
int write_onnx(const Graph& graph, const std::string& path, const OnnxOptions& options = {});

}  // namespace ferrule
