#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/tensor.h"

namespace ferrule {

/// How to open and run a model. The defaults suit most.
struct Options {
  std::string weights;  ///< A separate weights file (Caffe, Paddle), if it does not lie beside the model.
  int threads = 0;      ///< 0 stands for the cores that the process may use.
  std::string precision = "exact";
  std::string device = "cpu";
  std::string backend = "tuned";        ///< Or "reference": the plain scalar code that judges the tuned kernels.
  std::map<std::string, Sizes> shapes;  ///< Input shapes in place of the file's. A size of -1 is left open.
  std::vector<std::string> inputs;      ///< Any tensors, in place of the file's inputs.
  std::vector<std::string> outputs;     ///< Any tensors, in place of the file's outputs.
  std::string signature;                ///< Which entry point, for a file that has several.
  size_t max_memory = 0;                ///< Bytes of weights, working memory and live outputs. 0 scales with the model.
};

/// One size of an input or output.
struct Dimension {
  int64_t size = -1;  ///< -1 if it is open.
  std::string name;   ///< Of an open size.
};

/// An input or output of a model. What cannot be known before a run is left empty.
struct TensorInfo {
  std::string name;
  std::optional<DType> dtype;
  std::optional<std::vector<Dimension>> shape;
  std::shared_ptr<const TensorInfo> item;  ///< What a sequence or an optional holds.
};

/// One stream of a stateful model: what it carries from call to call. It serves one call at a time, and
/// its copies are the same stream.
class State {
 private:
  friend class Session;
  struct Stream;
  std::shared_ptr<Stream> stream_;
};

/// What may differ from one call to the next.
struct RunOptions {
  /// The stream to continue. Without one, a stateful model starts afresh. A call that fails leaves it as it was.
  State* state = nullptr;
  /// Called now and then on the caller's thread. It stops the run by throwing.
  std::function<void()> poll;
};

class Session;

/// A network that is ready to run. Copies share it, and any number of threads may run it at once.
class FERRULE_API Model {
 public:
  /// Opens a model file or folder. The format is told from the content.
  static Model load(const std::string& path, const Options& options = {});
  /// Opens a copy of a model in memory.
  static Model from_bytes(std::string_view content, const Options& options = {});

  const std::vector<TensorInfo>& inputs() const;
  /// Inputs for which the file has a value, which a call may override.
  const std::vector<TensorInfo>& optional_inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  /// What the file says about itself.
  const std::map<std::string, std::string>& metadata() const;

  State new_state() const;

  /// Runs on named inputs. The outputs share their elements with nothing.
  std::map<std::string, Tensor> run(const std::map<std::string, Tensor>& inputs, const RunOptions& options = {}) const;

  /// Runs on tensors in the order of `inputs()`, which those of `optional_inputs()` may follow. `outputs` is empty or
  /// has a place for each output: a tensor that is there already is filled, and the rest are allocated.
  void run(std::span<const Tensor> inputs, Tensors& outputs, const RunOptions& options = {}) const;

 private:
  explicit Model(std::shared_ptr<const Session> session) : session_(std::move(session)) {}

  std::shared_ptr<const Session> session_;
};

/// The library's version, such as "0.1.0".
FERRULE_API std::string_view version();

}  // namespace ferrule
