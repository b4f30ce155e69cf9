#include "formats/tflite/table.h"

#include <algorithm>

namespace ferrule::tflite {
namespace {

const std::map<std::string_view, const Row*>& table() {
  static const auto rows = [] {
    std::map<std::string_view, const Row*> all;
    for (const Rows family : {control_rows(), detection_rows(), index_rows(), layer_rows(), math_rows(),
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
  return found == table().end() || op.is_custom == names_builtin(op.kind) ? nullptr : found->second;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : table()) names.emplace_back(entry.first);
  return names;
}

}  // namespace ferrule::tflite
