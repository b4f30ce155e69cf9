#pragma once

#include <span>

#include "formats/tensorflow/node_reader.h"

namespace ferrule::tensorflow {

/// How some operators are translated.
struct Row {
  std::string_view names;  ///< With spaces between them.
  Results (*translate)(NodeReader&);
  /// The names of the outputs, if there are several: that is how a function's body refers to them.
  std::string_view outputs = {};
};

using Rows = std::span<const Row>;

// The table, by family.
Rows array_rows();
Rows control_flow_rows();
Rows image_rows();
Rows index_rows();
Rows list_rows();
Rows math_rows();
Rows network_rows();
Rows quantize_rows();
Rows recurrent_rows();
Rows signal_rows();

/// Pads `x` by a node's "mode" and one of its inputs.
Value mirror_pad(NodeReader& n, Value x, int input);

/// The row of an operator, or null.
const Row* find_row(std::string_view op);

/// Every supported operator, in alphabetical order.
std::vector<std::string> operator_names();

}  // namespace ferrule::tensorflow
