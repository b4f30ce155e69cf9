#include "runtime/convert.h"

#include <algorithm>

#include "core/elements.h"
#include "core/text.h"
#include "formats/onnx_writer/write.h"

namespace ferrule {
namespace {

/// Says what is missing for a graph that can only be built for a given call.
[[noreturn]] void ask_for_shapes(const Network& network) {
  std::vector<std::string> open;
  for (const InputSpec& input : network.inputs().first(network.required_inputs())) {
    if (!input.shape || !is_constant(*input.shape))
      open.push_back(fmt::format("\"{}\" is {}", input.name, to_string(describe(input))));
  }
  expect(!open.empty(),
         "cannot write this model as ONNX: the axes or ranks in its graph depend on the values of its inputs");
  fail(
      "the graph depends on the shapes of its inputs ({}); give them with --shape NAME=1x3x224x224, or shapes= in "
      "Python, where -1 leaves a size open",
      join(open));
}

}  // namespace

int convert_to_onnx(const Network& network, const std::string& path, int opset,
                    const std::function<Graph(const Graph&)>& transform) {
  return network.guarded([&] {
    std::optional<Graph> graph = network.build();
    if (!graph) ask_for_shapes(network);
    OnnxOptions options = {opset, network.file().metadata, network.file().outputs};
    for (const auto& [name, initial] : network.file().state) {  // A caller could not guess any start but zeros.
      if (!is_numeric(initial.dtype()) || !std::ranges::all_of(widen<double>(initial), std::logical_not())) {
        options.defaults[name] = initial;
      }
    }
    try {
      if (transform) graph = transform(*graph);
      return write_onnx(*graph, path, options);
    } catch (const NeedsInputs&) {
      ask_for_shapes(network);
    }
  });
}

}  // namespace ferrule
