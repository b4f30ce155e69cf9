// Generates docs/operators.md from the importers' tables. A format joins the page with a line in `page`.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <map>

#include "core/bytes.h"
#include "core/text.h"
#include "formats/caffe/net.h"
#include "formats/onnx/table.h"
#include "formats/paddle/table.h"
#include "formats/tensorflow/table.h"
#include "formats/tflite/table.h"

namespace ferrule {
namespace {

using Names = std::vector<std::string>;

/// A table with a row for each first letter.
std::string section(std::string_view title, Names names) {
  std::ranges::sort(names, {}, lowercase);
  std::map<std::string, Names> by_letter;
  for (const std::string& name : names) by_letter[lowercase(name.substr(0, 1))].push_back('`' + name + '`');
  std::string text = fmt::format("\n## {}\n\n| | Operators: {} |\n|---|---|\n", title, names.size());
  for (const auto& [letter, group] : by_letter) text += fmt::format("| {} | {} |\n", letter, join(group));
  return text;
}

std::string onnx_sections() {
  std::map<std::string, Names> by_domain;
  for (const onnx::Row* row : onnx::all_rows()) {
    const size_t start = row->name.rfind('.') + 1;
    Names& names = by_domain[start == 0 ? "ONNX" : fmt::format("ONNX: {}", row->name.substr(0, start - 1))];
    if (names.empty() || names.back() != row->name.substr(start)) names.emplace_back(row->name.substr(start));
  }
  std::string text;
  for (const auto& [title, names] : by_domain) text += section(title, names);
  return text;
}

std::string page() {
  return "# Operators\n\n"
         "Ferrule reads these operators. `ferrule inspect MODEL` lists any others that a model holds.\n\n"
         "This page is generated from the importers' tables: `FERRULE_UPDATE_DOCS=1 build/dev/tests/test_formats`.\n" +
         onnx_sections() +                                             //
         section("TFLite and circle", tflite::operator_names()) +      //
         section("TensorFlow", tensorflow::operator_names()) +         //
         section("Paddle: .pdmodel", paddle::operator_names(false)) +  //
         section("Paddle: .json", paddle::operator_names(true)) +      //
         section("Caffe", caffe::layer_types());
}

TEST(OperatorsPage, IsCurrent) {
  const std::string path = FERRULE_DOCS "/operators.md";
  if (std::getenv("FERRULE_UPDATE_DOCS") != nullptr) std::ofstream(path) << page();
  EXPECT_EQ(Bytes::map(path).view, page()) << "Run this test with FERRULE_UPDATE_DOCS=1.";
}

TEST(OnnxTable, HasOneRowForAnOperatorAndOpset) {
  for (const onnx::Row* row : onnx::all_rows()) EXPECT_EQ(onnx::find_row(row->name, row->since), row) << row->name;
}

}  // namespace
}  // namespace ferrule
