#include "ops/strings.h"

#include "formats/onnx_writer/node_writer.h"
#include "ops/movement.h"
#include "ops/regex.h"

namespace ferrule::onnx_writer {
namespace {

Value write_conversion(const NodeWriter& w, const ConvertText& op) {
  return w.emit("Cast", {w[0]}, {{"to", type_code(op.to)}});
}

Value write_append(const NodeWriter& w, const AppendStrings&) { return w.emit("StringConcat", w.node.inputs); }

Values write_split(const NodeWriter& w, const SplitStrings& op) {
  AttributeList attributes = {{"delimiter", op.delimiter}};
  if (op.most_splits >= 0) attributes.emplace_back("maxsplit", op.most_splits);
  return w.emit_all({w.node.type(0), w.node.type(1)}, "StringSplit", {w[0]}, std::move(attributes));
}

Value write_case(const NodeWriter& w, const ChangeCase& op) {
  const Value list = flatten(w[0], 0, w[0].rank());
  return reshape(w.emit_as(list.type(), "StringNormalizer", {list},
                           {{"case_change_action", op.to_upper ? "UPPER" : "LOWER"}, {"locale", "C.UTF-8"}}),
                 w[0].shape());
}

Value write_match(const NodeWriter& w, const MatchRegex& op) {
  return w.emit("RegexFullMatch", {w[0]}, {{"pattern", op.pattern}});
}

constexpr Row kRows[] = {
    row<ConvertText, write_conversion>(), row<AppendStrings, write_append>(), row<SplitStrings, write_split>(),
    row<ChangeCase, write_case>(),        row<MatchRegex, write_match>(),
};

}  // namespace

std::span<const Row> string_rows() { return kRows; }

}  // namespace ferrule::onnx_writer
