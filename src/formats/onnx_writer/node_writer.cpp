#include "formats/onnx_writer/node_writer.h"

#include <algorithm>

#include "core/elements.h"
#include "ops/movement.h"

namespace ferrule::onnx_writer {
namespace {

// The operators that we write and that opset 11 lacks.
constexpr std::pair<std::string_view, int> kNewerOperators[] = {
    {"LessOrEqual", 12},
    {"GreaterOrEqual", 12},
    {"HardSwish", 14},
    {"Optional", 15},
    {"OptionalGetElement", 15},
    {"OptionalHasElement", 15},
    {"GridSample", 16},
    {"DFT", 17},
    {"LayerNormalization", 17},
    {"BitwiseAnd", 18},
    {"BitwiseNot", 18},
    {"BitwiseOr", 18},
    {"BitwiseXor", 18},
    {"Gelu", 20},
    {"RegexFullMatch", 20},
    {"StringConcat", 20},
    {"StringSplit", 20},
    {"RMSNormalization", 23},
    {"BitCast", 26},
    {"CumProd", 26},
};

/// Whether every value of the type `narrow` is one of the type `wide`.
bool holds(DType wide, DType narrow) {
  if (is_float(narrow)) return is_float(wide) && bits_of(narrow) <= bits_of(wide);
  const int digits = wide == DType::f32 ? 24 : wide == DType::f64 ? 53 : bits_of(wide);
  return is_numeric(narrow) && bits_of(narrow) < digits;
}

}  // namespace

bool NodeWriter::has(std::string_view type) const {
  return std::ranges::none_of(kNewerOperators,
                              [&](const auto& newer) { return newer.first == type && newer.second > opset; });
}

Values NodeWriter::emit_all(Types results, std::string_view type, const Values& inputs,
                            AttributeList attributes) const {
  expect(has(type), "there is no operator {}", type);
  OnnxNode op{type, std::move(results), std::move(attributes)};
  Values present;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i]) {
      present.push_back(inputs[i]);
    } else {
      op.gaps.push_back(i);
    }
  }
  return b.add_node(std::move(op), std::move(present));
}

Value NodeWriter::emit_as(const Type& result, std::string_view type, const Values& inputs,
                          AttributeList attributes) const {
  return emit_all({result}, type, inputs, std::move(attributes))[0];
}

Value NodeWriter::emit(std::string_view type, const Values& inputs, AttributeList attributes) const {
  return emit_as(node.type(), type, inputs, std::move(attributes));
}

Value NodeWriter::emit_with_axes(int since, std::string_view type, Value x, const Axes& axes,
                                 AttributeList attributes) const {
  if (opset >= since) return emit(type, {x, list(axes)}, std::move(attributes));
  attributes.emplace_back("axes", axes);
  return emit(type, {x}, std::move(attributes));
}

Value NodeWriter::widened(DTypes native, size_t data) const {
  const DType own = node.inputs[data].dtype();
  if (native.has(own)) return {};
  for (const DType wide : {DType::i32, DType::i64, DType::f32, DType::f64}) {
    if (!native.has(wide) || !holds(wide, own)) continue;
    Values inputs = node.inputs;
    for (Value& input : std::span(inputs).subspan(data)) input = input.dtype() == own ? cast(input, wide) : input;
    return cast(b.add(node.op, std::move(inputs)), node.type().dtype);
  }
  fail("there is no {} of {}", node.op->name, own);
}

Shape without(Shape shape, const Axes& axes) {
  for (size_t i = axes.size(); i-- > 0;) shape.erase(shape.begin() + axes[i]);
  return shape;
}

bool is_binary(Value value, Binary::Kind kind) {
  return sole<Binary>(value) != nullptr && value.as<Binary>()->kind == kind;
}

bool is_all_zeros(Value value) {
  while (value.as<Broadcast>() || value.as<Reshape>() || value.as<Slice>() || value.as<Transpose>())
    value = value.operand(0);
  const Tensor* tensor = constant_of(value);
  return tensor != nullptr && is_numeric(tensor->dtype()) &&
         std::ranges::all_of(widen<double>(*tensor), std::logical_not());
}

Value as_int64(Value x) { return cast(x, DType::i64); }

}  // namespace ferrule::onnx_writer
