#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/bytes.h"
#include "formats/tflite/flat_table.h"
#include "ops/quantize.h"

// The content of a TFLite or circle file, with every index checked.
namespace ferrule::tflite {

/// The file's numbers for the element types that are not simply a `DType`, or that are asked for by name.
enum class Storage : int8_t {
  ggml_q8_1 = -5,
  ggml_q8_0,
  ggml_q4_1,
  ggml_q4_0,
  int32 = 2,
  complex64 = 8,
  resource = 13,
  variant
};

struct TensorInfo {
  std::string name;  ///< Unique in its subgraph.
  Storage storage;
  Sizes shape;
  Sizes signature;  ///< The shape with -1 for each open size.
  bool has_rank;
  bool is_variable;  ///< The state of a recurrent operator.
  std::string_view data;
  FlatTable sparsity;
  std::optional<Quantization> quantization;
  FlatTable blocks;          ///< Quantisation by blocks, whose scales are another tensor.
  std::string_view refusal;  ///< What about the tensor is not supported, if anything.

  /// Of a complex tensor, that of its parts; a resource is held as its name. Fails if there is none.
  DType dtype() const;
};

struct Operator {
  std::string kind;  ///< The name of a builtin or a custom operator.
  bool is_custom;
  Sizes inputs;  ///< Tensors, or -1 for one that is left out.
  Sizes outputs;
  Sizes intermediates;
  int options_tag;  ///< The second union's tags count from `kSecondUnion`.
  FlatTable options;
  std::string_view custom_options;
};

constexpr int kSecondUnion = 256;

struct Subgraph {
  std::vector<TensorInfo> tensors;
  Sizes inputs;
  Sizes outputs;
  std::vector<Operator> operators;
  Sizes caches;  ///< The new contents of the inputs that the format's runtime changes where they lie.
};

/// A tensor under the name that users know it by.
struct Port {
  std::string name;
  int64_t tensor;
};

struct Signature {
  std::string key;
  int64_t subgraph = 0;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

struct File {
  explicit File(Bytes content);

  Bytes bytes;
  bool is_circle;
  std::vector<Subgraph> subgraphs;
  std::vector<Signature> signatures;
  std::map<std::string, std::string> metadata;

  const Subgraph& subgraph(int64_t index) const;
};

/// The name of a builtin operator's code.
std::string builtin_name(int code);

}  // namespace ferrule::tflite
