#pragma once

#include "formats/caffe/layer_reader.h"

namespace ferrule::caffe {

struct Layer {
  TextField text;
  const Row* row;  ///< Null if the type is not supported.
  std::vector<size_t> bottoms = {};
  std::vector<size_t> tops = {};
};

/// One version of a named tensor: a layer that works in place makes a new one.
struct Blob {
  std::string name;
  bool is_input = false;
  bool is_declared = false;  ///< As an input of the deploy form, rather than made by a data layer.
  bool is_read = false;
  std::optional<Shape> shape = std::nullopt;
};

/// The deploy form of a .prototxt: the layers of the test phase, with inputs in place of data layers, a Softmax or
/// Sigmoid in place of its loss, and no other losses or accuracies.
struct Net {
  explicit Net(const TextField& text);

  std::vector<Layer> layers;
  std::vector<Blob> blobs;
  std::map<std::string, size_t> newest;  ///< The last version of each name.
  std::map<std::string, std::string> metadata;
};

/// Fails if a layer has a field that neither its own row nor training explains.
void expect_known_fields(const Layer& layer);

/// Every supported type of layer.
std::vector<std::string> layer_types();

}  // namespace ferrule::caffe
