#include "formats/tensorflow/table.h"

#include <ranges>

namespace ferrule::tensorflow {
namespace {

const std::map<std::string_view, const Row*>& table() {
  static const auto rows = [] {
    std::map<std::string_view, const Row*> by_name;
    for (const Rows family : {array_rows(), control_flow_rows(), image_rows(), index_rows(), list_rows(), math_rows(),
                              network_rows(), quantize_rows(), recurrent_rows(), signal_rows()}) {
      for (const Row& row : family) {
        for (const auto name : std::views::split(row.names, ' ')) by_name[{name.begin(), name.end()}] = &row;
      }
    }
    return by_name;
  }();
  return rows;
}

}  // namespace

const Row* find_row(std::string_view op) {
  const auto found = table().find(op);
  return found == table().end() ? nullptr : found->second;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& [name, row] : table()) names.emplace_back(name);
  return names;
}

}  // namespace ferrule::tensorflow
