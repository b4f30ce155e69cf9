#pragma once

#include <map>
#include <mutex>

#include "formats/model_file.h"
#include "formats/protobuf.h"

namespace ferrule::onnx {

/// The element type that a `TensorProto.DataType` stands for; fails for the complex types and unknown codes.
DType dtype_of(int64_t code);

/// Reads the tensors of one model, each only once, so that all its builds share their weights.
class TensorStore {
 public:
  explicit TensorStore(Origin origin) : origin_(std::move(origin)) {}

  /// A `TensorProto` or a `SparseTensorProto`. Large tensors stay where they lie in the file, unread.
  Tensor read(const Message& tensor, bool is_sparse = false);

 private:
  Tensor dense(const Message& tensor);
  Tensor sparse(const Message& tensor);
  Tensor external(const Message& tensor, DType dtype, Sizes shape);
  const Bytes& file_at(const std::string& location);

  Origin origin_;
  std::mutex mutex_;
  std::map<const char*, Tensor> tensors_;  ///< By the address of their message.
  std::map<std::string, Bytes> files_;
};

}  // namespace ferrule::onnx
