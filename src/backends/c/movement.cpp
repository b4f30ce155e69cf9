// The elements of the operators that only move them.
#include "ops/movement.h"

#include "backends/c/nest.h"
#include "core/text.h"
#include "ops/gather.h"

namespace ferrule::c {

std::string Nest::gathered(Value value, const Index& index) {
  const int axis = value.as<Gather>()->axis;
  const Value x = value.operand(0);
  const auto first = index.begin() + axis;
  const auto last = first + value.operand(1).rank();
  const std::string chosen = element(value.operand(1), {first, last});
  function_.name_constant(x, "table");
  Index source(index.begin(), first);
  source.push_back({code_.define(DType::i32, call("fr_index", {chosen, code_.size(x.dim(axis))}))});
  source.insert(source.end(), last, index.end());
  return element(x, source);
}

std::string Nest::padded(Value value, const Index& index) {
  const Pad& op = *value.as<Pad>();
  const Value x = value.operand(0);
  std::string result = code_.define(value.dtype(), element(value.operand(1), {}), false);
  Index source;
  Names conditions;
  for (int axis = 0; axis < x.rank(); ++axis) {
    source.push_back(moved(index[axis], 1, -op.before[axis]));
    if (op.before[axis] != 0) conditions.push_back(source[axis].text + " >= 0");
    if (op.after[axis] != 0) conditions.push_back(fmt::format("{} < {}", source[axis].text, code_.size(x.dim(axis))));
  }
  code_.line("if ({}) {{", conditions.empty() ? "true" : join(conditions, " && "));
  code_.line("{} = {};\n}}", result, element(x, source));
  return result;
}

std::string Nest::concatenated(Value value, const Index& index) {
  const int axis = value.as<Concat>()->axis;
  const Values& parts = value.node->inputs;
  std::string result = code_.define(value.dtype(), "0", false);
  Index source = index;
  Dim start = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    source[axis] = moved(index[axis], 1, -start);
    start = start + parts[i].dim(axis);
    if (i + 1 == parts.size()) {
      code_.line("{}{{", i == 0 ? "" : "} else ");
    } else {
      code_.line("{}if ({} < {}) {{", i == 0 ? "" : "} else ", index[axis].text, code_.size(start));
    }
    code_.line("{} = {};", result, element(parts[i], source));
  }
  code_.line("}}");
  return result;
}

std::string Nest::sliced(Value value, const Index& index) {
  const Slice& op = *value.as<Slice>();
  Index source;
  for (int axis = 0; axis < value.rank(); ++axis) source.push_back(moved(index[axis], op.steps[axis], op.starts[axis]));
  return element(value.operand(0), source);
}

}  // namespace ferrule::c
