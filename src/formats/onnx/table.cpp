#include "formats/onnx/table.h"

#include <algorithm>
#include <array>

namespace ferrule::onnx {

Rows activation_rows();
Rows attention_rows();
Rows bits_rows();
Rows control_rows();
Rows detection_rows();
Rows elementwise_rows();
Rows index_rows();
Rows layer_rows();
Rows loss_rows();
Rows math_rows();
Rows microsoft_attention_rows();
Rows microsoft_fused_rows();
Rows movement_rows();
Rows normalize_rows();
Rows quantized_rows();
Rows quantized_weights_rows();
Rows random_rows();
Rows recurrent_rows();
Rows reduce_rows();
Rows resize_rows();
Rows text_rows();
Rows training_rows();
Rows value_rows();
Rows window_rows();
Rows withdrawn_rows();

namespace {

// clang-format off
constexpr std::array kFamilies = {
    activation_rows,
    attention_rows,
    bits_rows,
    control_rows,
    detection_rows,
    elementwise_rows,
    index_rows,
    layer_rows,
    loss_rows,
    math_rows,
    microsoft_attention_rows,
    microsoft_fused_rows,
    movement_rows,
    normalize_rows,
    quantized_rows,
    quantized_weights_rows,
    random_rows,
    recurrent_rows,
    reduce_rows,
    resize_rows,
    text_rows,
    training_rows,
    value_rows,
    window_rows,
    withdrawn_rows,
};
// clang-format on

std::pair<std::string_view, int64_t> key_of(const Row* row) { return {row->name, row->since}; }

}  // namespace

std::span<const Row* const> all_rows() {
  static const std::vector<const Row*> sorted = [] {
    std::vector<const Row*> rows;
    for (const auto family : kFamilies) {
      for (const Row& row : family()) rows.push_back(&row);
    }
    std::ranges::sort(rows, {}, key_of);
    return rows;
  }();
  return sorted;
}

const Row* find_row(std::string_view name, int64_t opset) {
  const auto rows = all_rows();
  const auto later = std::ranges::upper_bound(rows, std::pair(name, opset), {}, key_of);
  return later != rows.begin() && later[-1]->name == name ? later[-1] : nullptr;
}

}  // namespace ferrule::onnx
