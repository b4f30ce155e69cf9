#include "formats/paddle/table.h"

#include <algorithm>
#include <array>

namespace ferrule::paddle {
namespace {

using Words = std::vector<std::string_view>;
using Index = std::map<std::string_view, const Row*>;

Words words_of(std::string_view text) {
  Words words;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find(' ', start), text.size());
    if (end > start) words.push_back(text.substr(start, end - start));
  }
  return words;
}

Words inputs_of(const Row& row) { return words_of(row.slots.substr(0, row.slots.find('>'))); }
Words outputs_of(const Row& row) { return words_of(row.slots.substr(row.slots.find('>') + 1)); }

Index make_index(bool is_pir) {
  Index index;
  for (const auto family : {array_rows, creation_rows, detection_rows, elementwise_rows, index_rows, layer_rows,
                            math_rows, movement_rows, quantized_rows, window_rows}) {
    for (const Row& row : family()) {
      for (const std::string_view name : words_of(is_pir && row.pir != kSame ? row.pir : row.legacy)) {
        index[name] = &row;
      }
    }
  }
  return index;
}

const Index& index_of(bool is_pir) {
  static const std::array<Index, 2> indices = {make_index(false), make_index(true)};
  return indices[is_pir ? 1 : 0];
}

void name_in_order(std::vector<Slot>& slots, const Words& names) {
  for (size_t i = 0; i < slots.size(); ++i)
    slots[i].name = i < names.size() ? std::string(names[i]) : std::to_string(i);
}

}  // namespace

const Row* find_row(std::string_view type, bool is_pir) {
  const auto found = index_of(is_pir).find(type);
  return found == index_of(is_pir).end() ? nullptr : found->second;
}

Names operator_names(bool is_pir) {
  Names names = {is_pir ? "if" : "conditional_block", "while"};
  for (const auto& [name, row] : index_of(is_pir)) {
    if (is_pir || name != "create_array") names.emplace_back(name);  // Legacy arrays are only declared.
  }
  return names;
}

void name_slots(Operation& op, const Row& row) {
  name_in_order(op.inputs, inputs_of(row));
  name_in_order(op.outputs, outputs_of(row));
}

std::string_view first_output(const Row& row) { return outputs_of(row)[0]; }

}  // namespace ferrule::paddle
