#pragma once

#include "ir/eval.h"

// The CUDA back end as the engine sees it. All of it but this folder is in a plug-in, libferrule_cuda.so, which has a
// copy of its own of the graph's code and so must come from the same build.
namespace ferrule::cuda {

struct Settings {
  bool is_fast = false;
  size_t max_memory = 0;
};

/// The card and the weights of one model. It must outlive what it compiles, and runs one call at a time.
class Backend {
 public:
  virtual ~Backend() = default;

  /// With `share_weights`, equal weights lie on the card only once for all the graphs that are compiled so.
  virtual std::unique_ptr<Executable> compile(const Graph& graph, bool share_weights) = 0;

  virtual std::string card_name() const = 0;

  /// Within `work`, a run takes inputs that lie on the card, after all that is queued on CUDA's legacy default stream,
  /// and leaves those of its first `outputs` that are numbers there. They are complete when it returns.
  virtual void keep_on_card(size_t outputs, const std::function<void()>& work) = 0;

  /// The tensor itself, or a copy if it lies on the card.
  virtual Tensor to_host(const Tensor& tensor) = 0;
};

/// Loads the plug-in and opens the first card. The error says what is missing.
std::unique_ptr<Backend> open_backend(const Settings& settings);

/// The steps of a portable graph that the host would run. This needs the plug-in, but no card.
std::vector<std::string> host_steps(const Graph& graph, const Settings& settings);

}  // namespace ferrule::cuda
