#pragma once

#include "formats/onnx/node_reader.h"

namespace ferrule::onnx {

/// How one operator is translated, from one opset on until a later row takes over.
struct Row {
  std::string_view name;  ///< With its domain in front unless that is the standard one: "com.microsoft.Gelu".
  int since;
  Value (*one)(NodeReader&) = nullptr;
  Values (*many)(NodeReader&) = nullptr;

  constexpr Row(std::string_view name, int since, Value (*translate)(NodeReader&))
      : name(name), since(since), one(translate) {}
  constexpr Row(std::string_view name, int since, Values (*translate)(NodeReader&))
      : name(name), since(since), many(translate) {}

  Values translate(NodeReader& n) const { return one != nullptr ? Values{one(n)} : many(n); }
};

/// Each file rows_FAMILY.cpp defines `Rows FAMILY_rows()`, and table.cpp lists those functions.
using Rows = std::span<const Row>;

/// All rows, sorted by name and then by opset.
std::span<const Row* const> all_rows();

/// The row for an operator in an opset of its domain, or null.
const Row* find_row(std::string_view name, int64_t opset);

}  // namespace ferrule::onnx
