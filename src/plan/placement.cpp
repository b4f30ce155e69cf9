// Decides where each value lies. A copy usually vanishes here: into the strides that its consumers read with, or into
// those that its producers write with.
#include <numeric>
#include <unordered_map>

#include "core/memory.h"
#include "ir/builtins.h"
#include "ops/copy.h"
#include "plan/layout.h"
#include "plan/plan.h"
#include "plan/reference_task.h"

namespace ferrule::plan {
namespace {

struct Place {
  size_t buffer;
  Layout layout;

  bool operator==(const Place&) const = default;
};

/// An entry for each value that a segment makes or reads. A table for the whole graph would make planning quadratic.
template <class T>
class SegmentMap {
 public:
  SegmentMap(const Graph& graph, const Segment& segment) : first_node_(segment.nodes.front()->id) {
    size_t count = 0;
    for (size_t id = first_node_; id <= segment.nodes.back()->id; ++id) {
      first_.push_back(std::exchange(count, count + graph.nodes[id]->results.size()));
    }
    own_.resize(count);
  }

  T& operator[](Value value) {
    const size_t id = value.node->id;
    return id >= first_node_ ? own_[first_[id - first_node_] + value.index] : earlier_[&result_of(value)];
  }

 private:
  size_t first_node_;
  std::vector<size_t> first_;
  std::vector<T> own_;
  std::unordered_map<const Result*, T> earlier_;
};

/// Whether composing has cut the long lines of a selection into a few scattered elements each, as when a picture is
/// turned channels first after a shuffle of its pixels. Two copies that move whole vectors are then quicker than one.
/// Where the axis before them is adjacent, as in a shuffle of channels, one copy can interleave vectors.
bool is_crumbled(const Layout& composed, const Layout& selection) {
  const Layout fine = composed.coalesced();
  const Layout whole = selection.coalesced();
  return fine.sizes.size() > 2 && fine.sizes.back() <= 8 && fine.strides.back() >= 8 && fine.strides.end()[-2] != 1 &&
         !whole.sizes.empty() && whole.sizes.back() >= 16 * fine.sizes.back();
}

class Placer {
 public:
  Placer(Plan& plan, const Graph& graph, const Segment& segment, const Analysis& analysis, const Target& target,
         Bindings& sizes)
      : plan_(plan), analysis_(analysis), target_(target), sizes_(sizes), values_(graph, segment) {}

  /// Called for each node from last to first: tells its inputs where it would like them written.
  void announce(Node& node) {
    for (Value output = {&node}; output.index < std::ssize(node.results); ++output.index) {
      if (const std::optional<size_t> slot = analysis_.slots[output]) {
        plan_.products.push_back({*slot, output.dtype(), shape(output)});
        values_[output].wish = values_[output].home = new_place(output, slot);
      }
    }
    const Value output = {&node};
    if (node.op.as<Reshape>()) {
      if (!values_[node.inputs[0]].wish) values_[node.inputs[0]].wish = values_[output].wish;
      return;
    }
    const auto* copy = node.op.as<Copy>();
    if (copy == nullptr || count(output) == 0) return;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Value input = node.inputs[i];
      // A lone region can be read through strides at no cost, so it is no reason to disturb other readers.
      if (values_[input].wish || (node.inputs.size() == 1 && result_of(input).readers > 1)) continue;
      const auto [from, to] = layouts(copy->regions[i]);
      if (std::optional<Layout> layout = destination_of(from, to, count(input))) {
        const Place& whole = assembly_place(output);
        layout->offset += whole.layout.offset;
        values_[input].wish = {whole.buffer, std::move(*layout)};
      }
    }
  }

  /// Called for each node from first to last: adds its steps.
  void place(Node& node) {
    node_ = &node;
    const Values outputs = node.outputs();
    if (node.op.as<Reshape>()) {
      values_[outputs[0]].place = place_of(node.inputs[0]);
    } else if (const auto* copy = node.op.as<Copy>()) {
      values_[outputs[0]].place = count(outputs[0]) > 0 ? place_copy(node, *copy) : new_place(outputs[0]);
    } else {
      place_kernel(node, outputs);
    }
    for (const Value output : outputs) {
      if (const std::optional<Place>& home = values_[output].home) move_to(output, *home);
    }
  }

 private:
  struct State {
    std::optional<Place> home;  ///< Where it must end up.
    std::optional<Place> wish;  ///< Where its producer should write it, if that can.
    std::optional<Place> place;
  };

  const Sizes& shape(Value value) {
    const size_t index = analysis_.shape_index[value];
    const auto [entry, is_new] = shapes_.try_emplace(index);
    return is_new ? entry->second = sizes_(analysis_.shapes[index]) : entry->second;
  }
  int64_t count(Value value) { return product(shape(value)); }

  Place new_place(Value value, std::optional<size_t> slot = std::nullopt) {
    const int64_t bytes = checked_mul(count(value), static_cast<int64_t>(size_of(value.dtype())));
    const bool is_made = !value.node->is_constant && value.as<Input>() == nullptr;
    if (is_made) MemoryBudget::expect_within(static_cast<double>(bytes));  // Before a task makes tables to match.
    plan_.buffers.push_back({bytes, slot});
    return {plan_.buffers.size() - 1, Layout::dense(count(value))};
  }

  const Place& place_of(Value value) {
    std::optional<Place>& place = values_[value].place;
    return place ? *place : place.emplace(new_place(value, analysis_.slots[value]));
  }

  /// The dense place in which a copy's regions come together.
  const Place& assembly_place(Value output) {
    std::optional<Place>& wish = values_[output].wish;
    return wish && wish->layout.is_dense() ? *wish : wish.emplace(new_place(output));
  }

  std::pair<Layout, Layout> layouts(const Region& region) {
    const Sizes sizes = sizes_(region.sizes);
    return {{sizes_(region.from.offset), sizes, sizes_(region.from.strides)},
            {sizes_(region.to.offset), sizes, sizes_(region.to.strides)}};
  }

  static void add_operand(Step& step, const Place& place, View view) {
    step.operands.push_back({place.buffer, place.layout.offset * static_cast<int64_t>(size_of(view.dtype))});
    step.bytes += view.bytes();
    // An empty view may have more columns than bytes could count.
    step.row_bytes = std::min(view.columns(), view.size()) * static_cast<int64_t>(size_of(view.dtype));
    step.views.push_back(std::move(view));
  }

  /// Adds a step that copies, unless the elements are there already. The sizes of `from` refine those of `to`.
  void add_copy(DType dtype, const Place& from, const Place& to) {
    if (product(from.layout.sizes) == 0) return;
    if (from.buffer == to.buffer && from.layout.coalesced() == to.layout.coalesced()) return;
    const Sizes& sizes = from.layout.is_dense() ? to.layout.sizes : from.layout.sizes;
    Step step{node_, nullptr, {}, {}, 1, true};
    for (const Place* side : {&from, &to}) add_operand(step, *side, {dtype, sizes, *strides_for(side->layout, sizes)});
    step.task = target_.copy(step.views[0], step.views[1]);
    plan_.steps.push_back(std::move(step));
  }

  /// Later readers find the value in its new, dense place.
  const Place& move_to(Value value, const Place& dense) {
    add_copy(value.dtype(), place_of(value), dense);
    return values_[value].place.emplace(dense);
  }

  /// The place of the elements that a region reads.
  Place select(Value input, const Layout& from) {
    std::optional<Layout> layout = compose(place_of(input).layout, from);
    if (layout && (place_of(input).layout.is_dense() || !is_crumbled(*layout, from)))
      return {place_of(input).buffer, std::move(*layout)};
    move_to(input, new_place(input));
    return select(input, from);
  }

  Place place_copy(Node& node, const Copy& copy) {
    const Value output = {&node};
    if (copy.regions.size() == 1) {
      const auto [from, to] = layouts(copy.regions[0]);
      if (to.is_dense()) return select(node.inputs[0], from);
    }
    const Place whole = assembly_place(output);
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      auto [from, to] = layouts(copy.regions[i]);
      if (product(from.sizes) == 0) continue;
      to.offset += whole.layout.offset;
      Place source = select(node.inputs[i], from);
      if (!source.layout.is_dense() && !strides_for(to, source.layout.sizes)) {
        if (auto strides = strides_for(source.layout, to.sizes)) {
          source.layout = {source.layout.offset, to.sizes, std::move(*strides)};
        } else {
          move_to(node.inputs[i], new_place(node.inputs[i]));
          source = select(node.inputs[i], from);
        }
      }
      add_copy(output.dtype(), source, {whole.buffer, to});
    }
    return whole;
  }

  /// Adds the value as the step's next operand, if the kernel can use it in that place.
  bool try_operand(Step& step, const Kernel* kernel, Value value, const Place& place) {
    const bool is_dense = place.layout.is_dense() || count(value) == 0;
    std::optional<Sizes> strides = is_dense ? dense_strides(shape(value)) : strides_for(place.layout, shape(value));
    if (!strides) return false;
    View view{value.dtype(), shape(value), std::move(*strides)};
    if (!is_dense && (kernel == nullptr || !kernel->accepts(step.operands.size(), view))) return false;
    add_operand(step, place, std::move(view));
    return true;
  }

  void place_kernel(Node& node, const Values& outputs) {
    const Kernel* tuned = analysis_.kernels[node.id].get();
    bool has_work = false;
    bool has_empty = false;
    for (const Value output : outputs) (count(output) > 0 ? has_work : has_empty) = true;
    for (const Value input : node.inputs) has_empty |= count(input) == 0;
    const Kernel* kernel = !has_empty && tuned != nullptr && tuned->suits(node, sizes_) ? tuned : nullptr;

    Step step{&node, nullptr, {}, {}, 0};
    step.operands.reserve(node.inputs.size() + outputs.size());
    step.views.reserve(step.operands.capacity());
    for (size_t i = 0; i < node.inputs.size() && has_work; ++i) {
      const Value input = node.inputs[i];
      if (tuned != nullptr && !tuned->reads(i)) continue;
      if (!try_operand(step, kernel, input, place_of(input))) {
        try_operand(step, kernel, input, move_to(input, new_place(input)));
      }
    }
    step.inputs = step.operands.size();
    for (const Value output : outputs) {
      State& state = values_[output];
      if (state.wish && try_operand(step, kernel, output, *state.wish)) {
        state.place = state.wish;
      } else {
        try_operand(step, kernel, output, state.place.emplace(new_place(output)));
      }
    }
    if (!has_work) return;
    step.task = kernel != nullptr ? kernel->bind(step.views, sizes_) : reference_task(node, tuned, step.views);
    plan_.steps.push_back(std::move(step));
  }

  Plan& plan_;
  const Analysis& analysis_;
  const Target& target_;
  Bindings& sizes_;
  SegmentMap<State> values_;
  std::unordered_map<size_t, Sizes> shapes_;
  const Node* node_ = nullptr;
};

}  // namespace

Analysis::Analysis(const Graph& graph) : slots(graph), kernels(graph.nodes.size()), shape_index(graph) {
  const auto hash = [](const Shape& shape) {
    return std::accumulate(shape.begin(), shape.end(), size_t{0},
                           [](size_t sum, const Dim& dim) { return sum * 1000003 + dim.hash(); });
  };
  std::unordered_map<Shape, size_t, decltype(hash)> known;
  for (const auto& node : graph.nodes) {
    for (const Value value : node->outputs()) {
      shape_index[value] = known.try_emplace(value.shape(), shapes.size()).first->second;
      if (known.size() > shapes.size()) shapes.push_back(value.shape());
    }
  }
}

void place_steps(Plan& plan, const Graph& graph, const Segment& segment, const Analysis& analysis, const Target& target,
                 Bindings& sizes) {
  plan.steps.reserve(segment.nodes.size());
  plan.buffers.reserve(segment.nodes.size() + 2);
  Placer placer(plan, graph, segment, analysis, target, sizes);
  const auto visit = [&](Node* node, void (Placer::*pass)(Node&)) {
    if (!node->results.empty()) with_context([&] { return node->describe(); }, [&] { (placer.*pass)(*node); });
  };
  for (size_t i = segment.nodes.size(); i-- > 0;) visit(segment.nodes[i], &Placer::announce);
  for (Node* node : segment.nodes) visit(node, &Placer::place);
}

}  // namespace ferrule::plan
