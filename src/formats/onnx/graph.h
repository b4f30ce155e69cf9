#pragma once

#include <map>
#include <span>
#include <tuple>
#include <unordered_map>

#include "formats/protobuf.h"
#include "ir/type.h"

// The structure of an ONNX file. All texts are views of the file's bytes.
namespace ferrule::onnx {

using Names = std::vector<std::string_view>;

struct GraphDef;

/// A `TypeProto`, as far as the file fills it in. For a sequence or an optional, the shape is not set.
struct TypeDef {
  /// A size is a number, a name, or neither.
  struct Size {
    int64_t value;
    std::string_view name;
  };

  std::optional<DType> dtype;
  std::optional<std::vector<Size>> shape;
  std::shared_ptr<const TypeDef> item;

  /// Fails for what Ferrule cannot hold: maps, opaque types and complex numbers.
  static TypeDef parse(const Message& type);

  /// This as what a sequence or an optional holds, with -1 for open sizes. Null if its rank is open.
  std::shared_ptr<const Type> as_item() const;
};

struct ValueDef {
  std::string_view name;
  Message type;
};

struct AttributeDef {
  std::string_view name;
  std::string_view reference;  ///< In a function: the call's attribute that this one stands for.
  Message message;
  std::shared_ptr<const GraphDef> graph;
};

struct NodeDef {
  std::string_view name;  ///< Or that of its first output, if it has none.
  std::string_view domain;
  std::string_view op_type;
  std::string_view overload;
  Names inputs;  ///< An empty name is an omitted optional.
  Names outputs;
  std::vector<AttributeDef> attributes;
  Names reads;  ///< The inputs that are given, and the outer values that subgraphs read.

  /// The operator's name, after its domain unless that is the standard one: "Conv", "com.microsoft.Gelu".
  std::string kind() const;
};

struct InitializerDef {
  Message tensor;
  bool is_sparse;
};

/// The part of a graph that some values need.
struct Schedule {
  std::vector<const NodeDef*> nodes;  ///< In an order in which they can run, which is the file's if that will do.
  Names reads;                        ///< What they read, or was asked for, that none of them writes; once each.
};

struct GraphDef {
  std::vector<ValueDef> inputs;
  std::vector<ValueDef> outputs;
  std::unordered_map<std::string_view, InitializerDef> initializers;
  std::vector<NodeDef> nodes;
  std::unordered_map<std::string_view, size_t> producers;

  /// These are set for subgraphs and functions.
  Schedule body;
  Names captures;  ///< What the body reads from outer graphs.

  /// Finds what `wanted` needs if `given` is known. Fails on a cycle.
  Schedule schedule(const Names& wanted, const Names& given) const;
};

/// The version of each domain's operators; the standard domain is "".
using Opsets = std::map<std::string_view, int64_t>;

struct FunctionDef {
  GraphDef graph;
  Opsets opsets;
  std::vector<AttributeDef> defaults;
};

struct ModelDef {
  explicit ModelDef(const Message& model);

  /// The local function that a node calls, or null.
  const FunctionDef* function_of(const NodeDef& node) const;

  /// The types that the file declares for values of the main graph, inner ones included.
  std::unordered_map<std::string_view, Message> declared_types() const;

  int64_t ir_version;
  std::map<std::string, std::string> metadata;
  std::vector<std::string> custom_keys;
  Opsets opsets;
  GraphDef graph;

 private:
  Message graph_message_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, FunctionDef> functions_;
};

Names names_of(std::span<const ValueDef> values);

}  // namespace ferrule::onnx
