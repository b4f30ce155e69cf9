#include "backends/c/unit.h"

#include <algorithm>
#include <cmath>

#include "core/elements.h"

namespace ferrule::c {
namespace {

constexpr std::string_view kKernels =
#include <c_kernels.inc>
    ;

std::vector<std::string_view> split(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    parts.push_back(text.substr(0, text.find(separator)));
    text.remove_prefix(std::min(text.size(), parts.back().size() + separator.size()));
  }
  return parts;
}

/// The paragraphs of the kernels that some code calls, directly or not.
std::string kernels_for(const std::string& code) {
  std::vector<std::string_view> paragraphs = split(kKernels, "\n\n");
  std::ranges::reverse(paragraphs);
  std::string chosen;
  for (const std::string_view paragraph : paragraphs) {
    const size_t start = paragraph.find("fr_");
    if (start == std::string::npos) continue;
    const std::string_view call = paragraph.substr(start, paragraph.find('(', start) + 1 - start);
    if (code.find(call) != std::string::npos || chosen.find(call) != std::string::npos)
      chosen.insert(0, fmt::format("{}\n\n", paragraph));
  }
  return chosen;
}

std::string indented(std::string_view body) {
  std::string text;
  size_t depth = 1;
  for (const std::string_view line : split(body, "\n")) {
    if (line.starts_with('}')) --depth;
    text += fmt::format("{}{}\n", std::string(2 * depth, ' '), line);
    if (line.ends_with('{')) ++depth;
  }
  return text;
}

std::string real_literal(DType dtype, double value) {
  if (std::isnan(value)) return "NAN";
  if (std::isinf(value)) return value > 0 ? "INFINITY" : "-INFINITY";
  std::string text = dtype == DType::f32 ? fmt::format("{}", static_cast<float>(value)) : fmt::format("{}", value);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  return dtype == DType::f32 ? text + "f" : text;
}

std::string integer_literal(int64_t value) { return value == INT64_MIN ? "INT64_MIN" : std::to_string(value); }

std::vector<std::string> literals(const Tensor& tensor) {
  std::vector<std::string> texts;
  if (is_float(tensor.dtype())) {
    for (const double value : widen<double>(tensor)) texts.push_back(real_literal(tensor.dtype(), value));
  } else {
    for (const int64_t value : widen<int64_t>(tensor)) texts.push_back(integer_literal(value));
  }
  return texts;
}

}  // namespace

std::string type_name(DType dtype) {
  if (dtype == DType::f32) return "float";
  if (dtype == DType::f64) return "double";
  if (dtype == DType::boolean) return "bool";
  expect(is_integer(dtype) && bits_of(dtype) >= 8 && dtype != DType::u64, "generated C has no tensors of {}", dtype);
  return fmt::format("{}_t", dtype);
}

std::string literal(const Tensor& tensor) { return literals(tensor).at(0); }

std::string literal(DType dtype, double value) { return literal(make_tensor<double>(dtype, {}, {value})); }

std::string comment(std::string_view text) {
  std::string safe(text);
  const auto is_risky = [](char c) { return c < ' ' || c > '~' || c == '*' || c == '?' || c == '\\'; };
  std::ranges::replace_if(safe, is_risky, '_');
  return fmt::format("/* {} */", safe);
}

std::string Unit::constant(const Tensor& tensor) {
  constexpr size_t kLineWidth = 100;
  const std::string type = type_name(tensor.dtype());
  std::string elements = tensor.size() == 0 ? "0" : "";
  size_t line_end = 0;
  for (const std::string& element : literals(tensor)) {
    if (elements.size() >= line_end) {
      elements += "\n ";
      line_end = elements.size() + kLineWidth;
    }
    elements.append(" ").append(element).append(",");
  }
  const auto [entry, is_new] = names_.try_emplace(type + elements, fmt::format("constant_{}", names_.size()));
  if (is_new) {
    constants_ += fmt::format("static const {} {}[] = {{{}\n}};\n\n", type, entry->second, elements);
    constant_bytes_ += static_cast<int64_t>(tensor.bytes());
  }
  return entry->second;
}

std::string Unit::function(std::string_view stem, std::string_view note, const std::string& parameters,
                           const std::string& body) {
  const std::string definition = fmt::format("({}) {{\n{}}}\n\n", parameters, indented(body));
  const auto [entry, is_new] = names_.try_emplace(definition, fmt::format("{}_{}", stem, names_.size()));
  if (is_new) {
    functions_ += fmt::format("{}\nstatic void {}{}", comment(note), entry->second, definition);
    statements_ += definition;
    uses_floats_ |= definition.find("float") != std::string::npos || definition.find("double") != std::string::npos;
  }
  return entry->second;
}

std::string Unit::text() const {
  return fmt::format(
      "#include <limits.h>\n{}#include <stdbool.h>\n#include <stdint.h>\n#include <string.h>\n\n"
      "#if INT_MAX < INT32_MAX\n#error \"This file needs an int of 32 bits\"\n#endif\n\n{}{}{}",
      uses_floats_ ? "#include <math.h>\n" : "", kernels_for(statements_), constants_, functions_);
}

}  // namespace ferrule::c
