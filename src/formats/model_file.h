#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "core/bytes.h"
#include "ir/builder.h"

// What every importer gives the runtime. A file is parsed once, and may be built many times: see `NeedsInputs`.
namespace ferrule {

/// An input as the file declares it.
struct InputSpec {
  std::string name;
  DType dtype;
  /// None if even the rank is open. An open size is a symbol, and sizes that the file names alike share one.
  std::optional<Shape> shape;
  std::shared_ptr<const Type> item = nullptr;  ///< For a sequence or an optional, where the file says.
  Tensor fallback = {};                        ///< If set, the caller may leave the input out.
};

/// An output as the file declares it, for display while the graph cannot be built yet.
struct OutputSpec {
  std::string name;
  std::optional<DType> dtype = std::nullopt;
  std::optional<Shape> shape = std::nullopt;
};

/// A tensor that a stateful model carries from one call to the next.
struct StateSpec {
  std::string name;
  Tensor initial;
};

/// Which part of a file the user wants. An empty list leaves the choice to the file.
struct Selection {
  std::vector<std::string> inputs;   ///< Any tensors: what lies before them is cut off.
  std::vector<std::string> outputs;  ///< Any tensors: what they do not need is not imported.
  std::string signature;
};

/// A model file with what belongs to it.
struct Origin {
  Bytes bytes;
  std::string path;              ///< Empty for a model that was given as bytes.
  std::optional<Bytes> weights;  ///< A separate weights file, if the user named one.
  Selection selection;
};

/// A parsed model.
class ModelFile {
 public:
  virtual ~ModelFile() = default;

  std::string format;  ///< Such as "ONNX".
  std::map<std::string, std::string> metadata;
  std::vector<std::string> custom_keys;  ///< Those of the metadata that the author chose, not the format.
  std::vector<InputSpec> inputs;
  std::vector<OutputSpec> outputs;
  std::vector<StateSpec> state;
  /// How many of the selected nodes there are of each operator, by the format's own name for it.
  std::map<std::string, int> operators;
  /// Those of the operators that the importer lacks. If there are any, `build` is never called.
  std::vector<std::string> unsupported;

  /// Adds the model to a builder. The arguments are one value for each input, then one for each state; any may be a
  /// constant. Returns one value for each output, then the next value of each state.
  virtual Values build(Builder& b, const Values& arguments) const = 0;
};

/// One format that Ferrule reads.
struct Format {
  std::string_view name;
  /// Whether the content looks like this format, even if it is cut short.
  bool (*recognizes)(std::string_view content);
  std::unique_ptr<ModelFile> (*open)(const Origin& origin);
};

/// Translates one node of a file: new nodes record it as their source, and an error names it.
template <class Translate>
decltype(auto) translate_node(Builder& b, Source source, const Translate& translate) {
  const Sources sources = {std::make_shared<const Source>(std::move(source))};
  b.sources = sources;
  return with_context([&] { return fmt::format("node \"{}\" ({})", sources[0]->name, sources[0]->kind); }, translate);
}

}  // namespace ferrule
