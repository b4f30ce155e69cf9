#include "formats/tflite/list_writes.h"

#include <algorithm>
#include <cstring>

namespace ferrule::tflite {
namespace {

class Finder {
 public:
  explicit Finder(const Subgraph& graph) : graph_(graph), makers_(graph.tensors.size()) {
    for (const Operator& op : graph.operators) {
      if (op.outputs.size() == 1) makers_[op.outputs[0]] = &op;
    }
  }

  /// The tensor, the index and the item, if `op` is concat(x[:i], item[None], x[i + 1:]).
  Sizes operands_of_write(const Operator& op) const {
    if (!is_plain(op, "CONCATENATION", 3) || op.options.scalar<int32_t>(0) != 0 || op.options.has(1)) return {};
    const Operator* head = maker(op.inputs[0], "SLICE", 3);
    const Operator* tail = maker(op.inputs[2], "SLICE", 3);
    if (head == nullptr || tail == nullptr || head->inputs[0] != tail->inputs[0]) return {};
    if (!is_all(head->inputs[1], 0) || !is_all(tail->inputs[2], -1)) return {};
    const int64_t index = leading_scalar(head->inputs[2], -1);
    const int64_t after = leading_scalar(tail->inputs[1], 0);
    const Operator* next = maker(after, "ADD", 2);
    const bool follows = next != nullptr && next->inputs[0] == index && is_all(next->inputs[1], 1);
    const TensorInfo& item = graph_.tensors[op.inputs[1]];
    const auto has_scale_of_item = [&](int64_t i) { return graph_.tensors[i].quantization == item.quantization; };
    if (!follows || item.signature.empty() || item.signature[0] != 1 || !has_scale_of_item(head->inputs[0]) ||
        !has_scale_of_item(op.outputs[0]))
      return {};
    return {head->inputs[0], index, op.inputs[1]};
  }

 private:
  static bool is_plain(const Operator& op, std::string_view kind, size_t inputs) {
    return op.kind == kind && !op.is_custom && op.outputs.size() == 1 && op.inputs.size() == inputs &&
           std::ranges::min(op.inputs) >= 0;
  }

  const Operator* maker(int64_t tensor, std::string_view kind, size_t inputs) const {
    const Operator* op = tensor >= 0 ? makers_[tensor] : nullptr;
    return op != nullptr && is_plain(*op, kind, inputs) ? op : nullptr;
  }

  /// Whether a tensor is a short int32 constant that holds nothing but one number.
  bool is_all(int64_t tensor, int32_t number) const {
    const TensorInfo& info = graph_.tensors[tensor];
    if (info.storage != Storage::int32 || info.sparsity || std::ssize(info.data) > 4 * kMaxRank) return false;
    for (size_t at = 0; at + 4 <= info.data.size(); at += 4) {
      if (std::memcmp(&info.data[at], &number, 4) != 0) return false;
    }
    return !info.data.empty();
  }

  /// The scalar i of a vector [i, rest, rest...], or -1.
  int64_t leading_scalar(int64_t vector, int32_t rest) const {
    const Operator* joined = maker(vector, "CONCATENATION", 2);
    if (joined != nullptr && !is_all(joined->inputs[1], rest)) return -1;
    const int64_t first = joined != nullptr ? joined->inputs[0] : vector;
    const Operator* op = maker(first, "RESHAPE", 2);
    if (op == nullptr) op = maker(first, "EXPAND_DIMS", 2);
    return op != nullptr && graph_.tensors[op->inputs[0]].shape.empty() ? op->inputs[0] : -1;
  }

  const Subgraph& graph_;
  std::vector<const Operator*> makers_;
};

}  // namespace

void restore_list_writes(Subgraph& graph) {
  const Finder finder(graph);
  for (Operator& op : graph.operators) {
    Sizes operands = finder.operands_of_write(op);
    if (!operands.empty())
      op = {.kind = "TensorListSetItem", .is_custom = true, .inputs = std::move(operands), .outputs = op.outputs};
  }
}

}  // namespace ferrule::tflite
