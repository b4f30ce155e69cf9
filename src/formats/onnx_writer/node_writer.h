#pragma once

#include <span>

#include "formats/onnx_writer/encode.h"
#include "ops/elementwise.h"

// A graph is translated by rewriting it until only ONNX nodes, constants and sizes are left. So a row may answer with
// ONNX nodes, with other operators of ours, or with both.
namespace ferrule::onnx_writer {

/// A node as it will stand in the file. One with no `type` is not written: its results are its inputs.
struct OnnxNode {
  static constexpr std::string_view name = "onnx";
  static constexpr bool is_random = true;  // It has no code to fold it with.
  std::string_view type;
  Types results = {};
  AttributeList list = {};
  std::vector<size_t> gaps = {};              ///< The places of omitted inputs.
  std::vector<std::string_view> graphs = {};  ///< The attribute that holds each body.
  Shape symbols = {};

  Types infer(Builder&, const Values&) const { return results; }
  static void eval(Eval&) { fail("an ONNX node cannot run"); }
  Shape defines() const { return symbols; }
  std::string attributes() const { return std::string(type); }
};

/// A set of element types.
class DTypes {
 public:
  constexpr DTypes(std::initializer_list<DType> types) {
    for (const DType type : types) bits_ |= 1U << static_cast<int>(type);
  }
  constexpr bool has(DType type) const { return (bits_ >> static_cast<int>(type) & 1) != 0; }
  constexpr DTypes operator|(DTypes other) const {
    other.bits_ |= bits_;
    return other;
  }

 private:
  uint32_t bits_ = 0;
};

constexpr DTypes kFloats = {DType::f16, DType::f32, DType::f64};
constexpr DTypes kWideIntegers = {DType::i32, DType::i64};
constexpr DTypes kWideNumbers = kFloats | kWideIntegers | DTypes{DType::u64};
constexpr DTypes kBytes = {DType::i8, DType::u8};
constexpr DTypes kIntegers = kWideIntegers | kBytes | DTypes{DType::i16, DType::u16, DType::u32, DType::u64};
/// What every operator that only moves elements takes.
constexpr DTypes kMovable = kFloats | kIntegers | DTypes{DType::bf16, DType::boolean, DType::string};

/// What a row sees of the node that it writes.
struct NodeWriter {
  Builder& b;
  const Node& node;
  int opset;

  Value operator[](size_t i) const { return node.inputs[i]; }

  /// Whether the opset has an ONNX operator.
  bool has(std::string_view type) const;

  /// Adds an ONNX node, or fails if the opset lacks it. An input that is no value is omitted.
  Values emit_all(Types results, std::string_view type, const Values& inputs, AttributeList attributes = {}) const;
  Value emit_as(const Type& result, std::string_view type, const Values& inputs, AttributeList attributes = {}) const;
  /// The same with the type of the node's own result.
  Value emit(std::string_view type, const Values& inputs, AttributeList attributes = {}) const;
  /// For operators whose axes were an attribute and became their second input in the opset `since`.
  Value emit_with_axes(int since, std::string_view type, Value x, const Axes& axes,
                       AttributeList attributes = {}) const;

  /// If input `data` has a type outside `native`: the same node in a native type that holds all its values, between
  /// casts. Otherwise no value.
  Value widened(DTypes native, size_t data = 0) const;

  /// An int64 vector.
  Value list(const Axes& values) const { return b.sizes(Shape(values.begin(), values.end())); }
};

/// Indices as ONNX wants them.
Value as_int64(Value x);

/// Whether a value is known to hold nothing but zeros.
bool is_all_zeros(Value value);

/// A shape less some axes, which are in rising order.
Shape without(Shape shape, const Axes& axes);

/// The operator that made a value, if it is a `T` that nothing else needs and that will not be folded.
template <class T>
const T* sole(Value value) {
  return result_of(value).readers == 1 && !value.node->is_constant ? value.as<T>() : nullptr;
}

/// Whether a value is such a `Binary` of one kind.
bool is_binary(Value value, Binary::Kind kind);

/// Writes one of our operators. With no values it passes the node on: to the next row, and at last to its lowering.
struct Row {
  std::string_view name;
  Values (*write)(const NodeWriter& w);
  /// Idioms are groups of our nodes that ONNX has one operator for. They are written first, so that their rows can
  /// look back from the last node and still find the others.
  bool is_idiom = false;
};

/// Makes a row of a function `Value or Values write(const NodeWriter&, const Op&)`.
template <class Op, auto write>
constexpr Row row() {
  return {Op::name, [](const NodeWriter& w) {
            const Values values{write(w, *w.node.op.as<Op>())};
            return values.empty() || values[0] ? values : Values();
          }};
}

template <class Op, auto write>
constexpr Row idiom() {
  return {Op::name, row<Op, write>().write, true};
}

std::span<const Row> control_flow_rows();
std::span<const Row> elementwise_rows();
std::span<const Row> idiom_rows();
std::span<const Row> indexing_rows();
std::span<const Row> movement_rows();
std::span<const Row> network_rows();
std::span<const Row> picture_rows();
std::span<const Row> quantized_rows();
std::span<const Row> recurrent_rows();
std::span<const Row> string_rows();
std::span<const Row> suppression_rows();

/// Replaces slices that together cut a tensor into parts by one Split.
Graph write_splits(const Graph& graph, int opset);

/// A rewrite that finds DepthToSpace and SpaceToDepth. It comes before the transposes in them are moved.
Values write_block_moves(Builder& b, Node& node);

/// Where a `SqueezeOnes` only gives an output, lets the sizes of each run decide which axes go.
Graph write_open_ranks(const Graph& graph);

/// A rewrite that spells quantised operators as dequantise, float operator, quantise.
Values spell_quantized(Builder& b, Node& node);

/// Transposes and reshapes on the integers' side of a quantisation. Runtimes expect an operator to read its
/// DequantizeLinear directly, and from opset 21 on ONNX Runtime fails on int8 where it does not.
Values move_integers(Builder& b, Node& node);

}  // namespace ferrule::onnx_writer
