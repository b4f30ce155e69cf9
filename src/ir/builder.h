#pragma once

#include <functional>

#include "ir/builtins.h"

namespace ferrule {

/// A finished body, with the outer values that it reads.
struct Closure {
  std::shared_ptr<const Graph> graph;
  Values captures;
};

/// The one door into a graph. Adding a node checks its inputs, infers its types, and folds small constants and shape
/// arithmetic, so a bad graph fails where it is made. `src/ops` has a function for each operator that calls `add`.
class Builder {
 public:
  Builder();
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  Value input(std::string name, Type type);
  Value constant(Tensor tensor);
  Value scalar(DType dtype, double value);

  /// An integer or boolean tensor of these elements, which may be symbolic.
  Value sizes(const Shape& elements, Sizes shape, DType dtype = DType::i64);
  /// The same as an int64 vector, and as an int64 scalar.
  Value sizes(const Shape& elements) { return sizes(elements, {std::ssize(elements)}); }
  Value size(const Dim& element) { return sizes({element}, {}); }

  /// The elements of an integer tensor as sizes. If they depend on data they are new symbols, read during the run.
  Shape read_sizes(Value value);

  /// Adds a node with one result.
  Value add(const Op& op, Values inputs) { return add_node(op, std::move(inputs)).at(0); }
  Values add_node(const Op& op, Values inputs, const std::vector<Closure>& bodies = {});

  /// Adds a node like one of another graph, on other inputs of the same types and with the given bodies.
  Values copy(const Node& node, Values inputs, std::vector<Body> bodies);

  /// Builds a body from its parameters. `build` may use any outer value, and the builder notes what it captured.
  Closure body(const Types& parameters, const std::function<Values(const Values&)>& build);

  /// Conditions on sizes. They fail now if they can never hold, and are checked in each run if they cannot be proved.
  void require_equal(const Dim& a, const Dim& b, std::string_view complaint);
  void require_at_least(const Dim& a, const Dim& b, std::string_view complaint);
  void require_equal_or_one(const Dim& a, const Dim& b, std::string_view complaint);

  /// Gives a value the name that it has in the user's file, unless it has one.
  static void name(Value value, std::string_view name);

  /// The nodes of the user's file that new nodes come from.
  Sources sources;

  /// The nodes so far in the graph or body that is being built.
  std::span<const std::unique_ptr<Node>> nodes() const;

  /// Ends the work. Nodes that no output needs are dropped.
  Graph finish(const Values& outputs, std::vector<std::string> output_names = {});

 private:
  struct Scope;

  Values place(const Op& op, Values inputs, Types types, std::vector<Body> bodies, bool keep_symbols);
  Values append(const Op& op, Values inputs, Types types, std::vector<Body> bodies = {});
  std::optional<Values> fold(const Op& op, const Values& inputs, const Types& types);
  Value localize(Value value);
  Graph close(Values outputs);

  std::vector<std::unique_ptr<Scope>> scopes_;
};

}  // namespace ferrule
