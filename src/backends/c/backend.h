#pragma once

#include "backends/c/unit.h"
#include "ir/graph.h"

// From a graph to C99.
namespace ferrule::c {

/// A graph as a static C function. It takes its arena as `uint8_t *`, a pointer for each input and each output, and
/// last the unit's counters if it draws random numbers.
struct Routine {
  struct Output {
    int64_t capacity;  ///< In elements.
    bool varies;       ///< Whether its pointer is followed by an `int32_t *` that gets its shape.
  };

  std::string name;
  int64_t arena_bytes = 0;
  std::vector<Output> outputs;
  bool can_fail = false;  ///< Whether it returns a `bool`, which is false if sizes from the data did not fit.
  bool is_random = false;
  Names peak;  ///< The layers that run when the arena is fullest.
};

/// Brings a portable graph to the operators and the layout that `write_function` wants.
Graph prepare(const Graph& graph);

/// Adds a prepared graph to a file. Fails, naming the node, on what cannot be static.
Routine write_function(Unit& unit, const Graph& graph);

/// A node of a prepared graph that needs floats, if there is one apart from those that lead from the inputs to the
/// first integers and from the last integers to the outputs.
const Node* first_float_layer(const Graph& graph);

}  // namespace ferrule::c
