#include "formats/tensorflow/control_flow.h"

#include <algorithm>

#include "formats/tensorflow/table.h"
#include "formats/tensorflow/translator.h"
#include "formats/while_loop.h"
#include "ops/control_flow.h"
#include "ops/elementwise.h"

namespace ferrule::tensorflow {
namespace {

Values choose_from(int first, Value selector, int sides, const std::function<Values(int)>& build) {
  if (first == sides - 1) return build(first);
  return branch(
      is_equal(selector, first), [&] { return build(first); },
      [&] { return choose_from(first + 1, selector, sides, build); });
}

Results call_one_of(NodeReader& n, Value selector, const Attributes::Texts& functions) {
  expect(!functions.empty(), "there is no branch");
  n.dismiss({"output_shapes"});
  const Values arguments(n.inputs.begin() + 1, n.inputs.end());
  return choose(selector, static_cast<int>(functions.size()),
                [&](int side) { return n.translator.call(functions[side], arguments); });
}

Results call_while(NodeReader& n) {
  n.dismiss({"output_shapes", "parallel_iterations"});
  const auto [condition, body] = std::pair(n.text("cond"), n.text("body"));
  const Function& function = n.translator.function(body).function();
  std::vector<bool> is_fixed(n.inputs.size());
  for (size_t i = 0; i < std::min({is_fixed.size(), function.results.size(), function.parameters.size()}); ++i) {
    is_fixed[i] = function.origin(function.results[i]) == Endpoint{function.parameters[i]};
  }
  return while_loop(
      n.inputs, is_fixed, [&](const Values& state) { return n.translator.call(condition, state); },
      [&](const Values& state) { return n.translator.call(body, state); });
}

Results pass_on(NodeReader& n) {
  n.dismiss({"frame_name", "is_constant", "parallel_iterations"});
  return n.input(0);
}

constexpr Row kRows[] = {
    {"Case StatelessCase", [](NodeReader& n) { return call_one_of(n, n.input(0, 0), n.texts("branches")); }},
    {"If StatelessIf",
     [](NodeReader& n) { return call_one_of(n, to_bool(n.input(0)), {n.text("else_branch"), n.text("then_branch")}); }},
    {"PartitionedCall StatefulPartitionedCall",
     [](NodeReader& n) -> Results {
       n.dismiss({"config", "config_proto", "executor_type"});
       return n.translator.call(n.text("f"), n.inputs);
     }},
    {"While StatelessWhile", call_while},

    // These have their meaning together, in `Dataflow`. Within a region they pass their input on.
    {"Enter Exit LoopCond NextIteration _SwitchN", pass_on},
    {"Merge", pass_on, "output value_index"},
    {"Switch", pass_on, "output_false output_true"},
    // These have no outputs, so nothing needs them.
    {"Assert NoOp", [](NodeReader&) -> Results { fail("the node has no outputs"); }},
};

}  // namespace

Values choose(Value selector, int sides, const std::function<Values(int)>& build) {
  if (selector.dtype() != DType::boolean) return choose_from(0, selector, sides, build);
  expect(sides == 2, "a boolean cannot choose among {} branches", sides);
  return branch(selector, [&] { return build(1); }, [&] { return build(0); });
}

Rows control_flow_rows() { return kRows; }

}  // namespace ferrule::tensorflow
