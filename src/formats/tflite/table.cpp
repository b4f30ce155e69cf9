#include "formats/tflite/table.h"

#include <algorithm>

namespace ferrule::tflite {
namespace {

const std::map<std::string_view, const Row*>& table() {
  static const auto rows = [] {
    std::map<std::string_view, const Row*> all;
    for (const Rows family : {circle_rows(), control_rows(), detection_rows(), index_rows(), layer_rows(), math_rows(),
                              movement_rows(), recurrent_rows()}) {
      for (const Row& row : family) all[row.kind] = &row;
    }
    return all;
  }();
  return rows;
}

/// Builtins are in capitals. A custom operator of such a name, as TFLite Micro has some, is not the builtin.
bool names_builtin(std::string_view kind) {
  return std::ranges::none_of(kind, [](char letter) { return letter >= 'a' && letter <= 'z'; });
}

}  // namespace

const Row* find_row(const Operator& op) {
  const auto found = table().find(op.kind);
  if (found == table().end()) return find_flex_row(op.kind);
  return op.is_custom == names_builtin(op.kind) ? nullptr : found->second;
}

std::string refusal_of(const Operator& op) {
  if (op.kind.starts_with("BCQ_")) return op.kind + " (the layout of its bits is not published; export without BCQ)";
  return op.kind == "RUN_MODEL" ? op.kind + " (it runs another file; open that one)" : op.kind;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : table()) names.emplace_back(entry.first);
  return names;
}

}  // namespace ferrule::tflite
