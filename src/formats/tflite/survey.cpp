#include "formats/tflite/survey.h"

#include <algorithm>

#include "formats/tflite/table.h"

namespace ferrule::tflite {
namespace {

constexpr int kDeepestCall = 32;
constexpr int64_t kMostUnfolded = 1 << 24;

}  // namespace

Sizes callees(const Operator& op) {
  const Row* row = find_row(op);
  if (row == nullptr) return {};
  const FlatTable options = op.options_tag == row->options_tag ? op.options : FlatTable();
  const auto at = [&](int slot) { return options.scalar<int32_t>(slot); };
  if (op.kind == "IF" || op.kind == "WHILE") return {at(0), at(1)};
  if (op.kind == "CALL" || op.kind == "CALL_ONCE") return {at(0)};
  if (op.kind == "STABLEHLO_COMPOSITE") return {at(1)};
  return {};
}

std::string variable_name(const Operator& op) {
  const std::string_view container = op.options.bytes(0);
  return fmt::format("{}{}{}", container, container.empty() ? "" : "/", op.options.bytes(1));
}

bool has_effects(const File& file, const Subgraph& graph, const Operator& op) {
  if (op.kind == "ASSIGN_VARIABLE" || op.kind == "HASHTABLE_IMPORT" || op.kind == "CALL_ONCE") return true;
  if (std::ranges::any_of(op.inputs, [&](int64_t i) { return i >= 0 && graph.tensors[i].is_variable; })) return true;
  return std::ranges::any_of(callees(op), [&](int64_t index) {
    const Subgraph& callee = file.subgraph(index);
    return std::ranges::any_of(callee.operators,
                               [&](const Operator& inner) { return has_effects(file, callee, inner); });
  });
}

Cone::Cone(const File& file, const Subgraph& graph, const Sizes& wanted, const std::set<int64_t>& given, bool is_cut)
    : tensors(wanted.begin(), wanted.end()) {
  const auto is_needed = [&](int64_t tensor) { return tensors.contains(tensor) && !given.contains(tensor); };
  for (size_t i = graph.operators.size(); i-- > 0;) {
    const Operator& op = graph.operators[i];
    const bool is_kept = is_cut ? op.kind == "CALL_ONCE" : has_effects(file, graph, op);
    if (!is_kept && std::ranges::none_of(op.outputs, is_needed)) continue;
    tensors.insert(op.inputs.begin(), op.inputs.end());
    operators.push_back(&op);
  }
  std::ranges::reverse(operators);
}

void Survey::add(const Operator& op) {
  size_ += visit(op, 0);
  expect(size_ <= kMostUnfolded, "the subgraphs unfold into more than {} operators and tensors", kMostUnfolded);
}

int64_t Survey::visit(const Operator& op, int depth) {
  expect(depth <= kDeepestCall, "subgraphs call themselves, or are nested more than {} deep", kDeepestCall);
  ++operators[op.kind];
  if (find_row(op) == nullptr) unsupported.insert(refusal_of(op));
  int64_t size = 1;
  for (const int64_t index : callees(op)) {
    if (op.kind == "CALL_ONCE") initializers.insert(index);
    if (!subgraphs.contains(index)) {
      int64_t inner_size = std::ssize(file_.subgraph(index).tensors);
      for (const Operator& inner : file_.subgraph(index).operators) inner_size += visit(inner, depth + 1);
      subgraphs[index] = inner_size;
    }
    size += (op.kind == "WHILE" ? 4 : 2) * subgraphs[index];  // A body is translated more than once.
  }
  return std::min(size, kMostUnfolded + 1);
}

}  // namespace ferrule::tflite
