#pragma once

#include <span>
#include <variant>

#include "formats/tflite/reader.h"

namespace ferrule::tflite {

/// How one operator is translated.
struct Row {
  std::string_view kind;
  int options_tag;  ///< 0 for an operator that has no options.
  std::variant<Value (*)(Reader&), Values (*)(Reader&)> translate;
  bool takes_complex = false;

  Values operator()(Reader& reader) const {
    return std::visit([&](auto function) { return Values{function(reader)}; }, translate);
  }
};

constexpr bool kComplexToo = true;

using Rows = std::span<const Row>;

// One file for each family.
Rows circle_rows();
Rows control_rows();
Rows detection_rows();
Rows index_rows();
Rows layer_rows();
Rows math_rows();
Rows movement_rows();
Rows recurrent_rows();

/// The row of "Flex" and the name of a supported TensorFlow operator, or null.
const Row* find_flex_row(std::string_view kind);

/// Null for an operator that is not supported.
const Row* find_row(const Operator& op);

/// The name of an operator that is not supported, with the reason if it never can be.
std::string refusal_of(const Operator& op);

/// The names of all supported operators.
std::vector<std::string> operator_names();

}  // namespace ferrule::tflite
