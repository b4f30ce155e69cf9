#pragma once

#include <new>

#include "core/allowance.h"
#include "core/memory.h"
#include "ferrule/model.h"
#include "formats/model_file.h"

namespace ferrule {

/// What is known of one input or state when a graph is built.
struct Argument {
  Type type;
  Tensor value = {};  ///< If set, it is built in as a constant, and the graph has no input for it.
};

/// An opened model, from which portable graphs are built. It knows no back end.
class Network {
 public:
  /// Opens a file or folder, by those options that choose what to read: weights, shapes, inputs, outputs, signature.
  /// All work on it is held to `max_memory`.
  explicit Network(const std::string& path, const Options& options = {});
  /// The same for an origin with either its path or its bytes, and perhaps its weights.
  Network(Origin origin, const Options& options);
  /// A model that is parsed already.
  explicit Network(std::unique_ptr<ModelFile> file, const Options& options = {});

  const ModelFile& file() const { return *file_; }
  /// What messages call the model: its path.
  const std::string& label() const { return label_; }

  /// What a graph takes: the inputs that a call must give, those with a fallback, and then the state. Shapes are as
  /// the options set them.
  const std::vector<InputSpec>& parameters() const { return parameters_; }
  std::span<const InputSpec> inputs() const { return {parameters_.data(), file_->inputs.size()}; }
  size_t required_inputs() const { return required_inputs_; }

  /// The place of an input among the parameters. The error lists the inputs.
  size_t input_index(std::string_view name) const;

  /// Fails if the importer lacks any operators, naming them all.
  void expect_supported() const;

  /// The portable graph for the declared shapes, or none if it can only be built for a given call. Its inputs are the
  /// required inputs and then the state; its outputs are the model's and then the next state.
  std::optional<Graph> build() const;

  /// The portable graph for one argument for each parameter. May throw `NeedsInputs`.
  Graph build(const std::vector<Argument>& arguments) const;

  /// What pays for the model's memory.
  const std::shared_ptr<MemoryBudget>& budget() const { return budget_; }

  /// Runs `work` under the budget and an `Allowance`, and makes any failure in it an `Error` that names the model.
  template <class Work>
  decltype(auto) guarded(const Work& work, size_t input_bytes = 0) const {
    const MemoryBudget::Scope scope(budget_);
    Allowance allowance(*file_bytes_, input_bytes);
    try {
      return work();
    } catch (const Error& error) {
      fail("{}: {}", label_, error.what());
    } catch (const std::bad_alloc&) {
      fail("{}: out of memory", label_);
    } catch (const std::length_error&) {
      fail("{}: out of memory: a size is too large", label_);
    } catch (const std::logic_error& error) {
      fail("{}: the model is malformed ({})", label_, error.what());
    }
  }

 private:
  void open(Origin origin, const Options& options);
  void list_parameters();
  void override_shape(const std::string& name, const Sizes& sizes);

  std::string label_ = "model";
  std::shared_ptr<MemoryBudget> budget_;
  Origin origin_;
  std::unique_ptr<std::atomic<size_t>> file_bytes_ = std::make_unique<std::atomic<size_t>>();
  std::unique_ptr<ModelFile> file_;
  std::vector<InputSpec> parameters_;
  std::vector<size_t> places_;  ///< Of each parameter among the arguments of `ModelFile::build`.
  std::map<std::string, size_t, std::less<>> input_indices_;
  size_t required_inputs_ = 0;
};

/// An input as the public interface describes it.
TensorInfo describe(const InputSpec& input);

/// The same for an output, from what the file declares and, if a graph could be built, from its inferred type.
TensorInfo describe(const OutputSpec& output, const Type* inferred = nullptr);

/// Such as "float32[batch,3]".
std::string to_string(const TensorInfo& info);

}  // namespace ferrule
