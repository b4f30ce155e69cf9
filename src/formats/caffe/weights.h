#pragma once

#include "formats/caffe/text_format.h"
#include "formats/model_file.h"

namespace ferrule::caffe {

/// Whether the content starts like a .caffemodel.
bool is_caffemodel(std::string_view content);

/// The file with this ending that goes with the one at `path`: that of the same name, or else the only one in the
/// folder.
std::string find_partner(const std::string& path, std::string_view ending);

/// The blobs of a .caffemodel, by the name of their layer.
class Weights {
 public:
  /// Takes the weights that the user named, or those beside the graph. That there are none beside it is only an error
  /// once a layer needs them.
  explicit Weights(const Origin& origin);

  /// What messages call the file.
  const std::string& label() const { return label_; }

  bool has(const std::string& layer) const { return blobs_.contains(layer); }
  /// Fails if there are none.
  const Tensors& of(const std::string& layer) const;

 private:
  void read(const Bytes& bytes);

  std::string label_ = "the weights file";
  std::string problem_;
  std::map<std::string, Tensors> blobs_;
};

/// A blob that is written out in a .prototxt.
Tensor read_text_blob(const TextField& blob);

}  // namespace ferrule::caffe
