#pragma once

#include "plan/kernel.h"

// A plan is what runs one segment of a graph on one set of shapes. It is made in three passes: `place_steps` decides
// where values lie and binds the kernels, `group_steps` forms strips and parts for threads, and `assign_memory` lays
// out the arena.
namespace ferrule::plan {

/// A run of nodes whose sizes are all known when it starts.
struct Segment {
  std::vector<Node*> nodes;
  /// The node after them that the planner cannot see through, if any: it defines sizes, has bodies or handles objects.
  Node* barrier = nullptr;
  Executables bodies;
};

/// What planning needs to know of a graph, whatever its shapes.
struct Analysis {
  explicit Analysis(const Graph& graph);

  /// For each value that is a tensor of its own, since it enters or leaves a segment: its place in a run's table.
  ValueMap<std::optional<size_t>> slots;
  std::vector<std::unique_ptr<Kernel>> kernels;  ///< By node.
  /// Many values have the same shape, which a plan then works out once.
  std::vector<Shape> shapes;
  ValueMap<size_t> shape_index;
};

/// A block of memory: a tensor in a slot, or else a part of the arena.
struct Buffer {
  int64_t bytes = 0;
  std::optional<size_t> slot = std::nullopt;
  int64_t offset = -1;  ///< In the arena; or in each thread's own part of it, for a strip.
  bool is_strip = false;
};

struct Operand {
  size_t buffer;
  int64_t offset;  ///< In bytes.
};

struct Step {
  const Node* node;
  std::unique_ptr<Task> task;
  std::vector<Operand> operands;
  std::vector<View> views;  ///< Of the operands, until the plan is finished.
  size_t inputs;            ///< How many of the operands.
  bool moves_only = false;
  int64_t bytes = 0;      ///< Of all operands.
  int64_t row_bytes = 0;  ///< Of the last.
};

/// One call of a task. In a group, each step but the last writes to a strip that holds its rows from `first_held` on.
struct Call {
  size_t step;
  Range rows;
  Range columns;
  int64_t first_held = 0;
  /// How many rows at the end of the strip are needed again, and how far they move to be at its start.
  int64_t kept = 0;
  int64_t dropped = 0;
};

/// Each step of a group widens the margin of rows that neighbouring threads both compute.
constexpr size_t kMostGroupedSteps = 4;

/// Neighbouring steps that run together, each feeding the next in strips. Most have just one step.
struct Group {
  size_t first;
  size_t last;
  std::vector<std::vector<Call>> parts;  ///< Independent of each other, for threads.
};

/// A tensor that the plan makes for a slot.
struct Product {
  size_t slot;
  DType dtype;
  Sizes shape;
};

struct Plan {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Group> groups;
  std::vector<Product> products;
  int threads = 1;
  /// The arena starts with one part for each thread, which holds a task's scratch and then the strips.
  int64_t thread_bytes = 0;
  int64_t arena_bytes = 0;
};

void place_steps(Plan& plan, const Graph& graph, const Segment& segment, const Analysis& analysis, const Target& target,
                 Bindings& sizes);
void group_steps(Plan& plan, const Target& target);
void assign_memory(Plan& plan);

/// Runs a plan whose products are in their slots.
void execute(const Plan& plan, std::span<const Tensor> slots, std::byte* arena, ThreadPool& pool, Context& context);

}  // namespace ferrule::plan
