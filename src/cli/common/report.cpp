#include "cli/common/report.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "core/check.h"

namespace ferrule::cli {
namespace {

/// Counts characters of UTF-8, not bytes.
size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

}  // namespace

void print(std::string_view line) {
  std::fwrite(line.data(), 1, line.size(), stdout);
  std::fputc('\n', stdout);
}

void note(std::string_view line) { std::fputs(fmt::format("ferrule: {}\n", line).c_str(), stderr); }

std::string to_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

Json json_number(double value) {
  if (std::isfinite(value)) return value;
  if (std::isnan(value)) return "NaN";
  return value > 0 ? "Infinity" : "-Infinity";
}

Json to_json(const TensorInfo& info) {
  Json json = {{"name", info.name}, {"dtype", nullptr}, {"shape", nullptr}};
  if (info.dtype) json["dtype"] = name_of(*info.dtype);
  if (info.shape) {
    json["shape"] = Json::array();
    for (const auto& [size, name] : *info.shape) json["shape"].push_back(size < 0 ? Json(name) : Json(size));
  }
  if (info.item) {
    json["item"] = to_json(*info.item);
    json["item"].erase("name");
  }
  return json;
}

void print_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment,
                 std::string_view indent) {
  std::vector<size_t> widths(alignment.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += (alignment[i] == 'r' ? padding + row[i] : row[i] + padding) + "  ";
    }
    print(line.erase(line.find_last_not_of(' ') + 1));
  }
}

std::string with_unit(double value, std::string_view unit) {
  constexpr std::string_view kPrefixes[] = {"n", "u", "m", "", "k", "M", "G", "T", "P"};
  size_t prefix = 3;
  for (; value >= 999.5 && prefix + 1 < std::size(kPrefixes); ++prefix) value /= 1000;
  for (; value > 0 && value < 0.9995 && prefix > 0; --prefix) value *= 1000;
  return fmt::format("{:.3g} {}{}", value, kPrefixes[prefix], unit);
}

}  // namespace ferrule::cli
