#include "formats/tensorflow/dataflow.h"

#include <algorithm>
#include <set>
#include <unordered_set>

namespace ferrule::tensorflow {
namespace {

constexpr int kMaxDepth = 32;
constexpr int64_t kMostSides = 32;

std::string_view frame_of(const NodeDef& enter) { return enter.attribute("frame_name").text(kText); }

}  // namespace

Dataflow::Dataflow(Function function, const std::function<bool(const NodeDef&)>& constant_flag)
    : function_(std::move(function)), constant_flag_(constant_flag), places_(function_.nodes.size()) {
  sort(find_loops());
}

/// Returns what each node comes after. A loop's variables do not wait for their next values, which breaks the cycle,
/// and its Exit nodes wait for the whole of it.
std::vector<std::vector<int>> Dataflow::find_loops() {
  const std::vector<NodeDef>& nodes = function_.nodes;
  const auto is = [&](Endpoint tensor, std::string_view op) {
    return nodes[tensor.node].op == op && !nodes[tensor.node].inputs.empty();
  };
  std::vector<std::vector<int>> waits(nodes.size());
  std::map<int, int> loop_of_merge;
  for (int id = 0; id < std::ssize(nodes); ++id) {
    Endpoints inputs = nodes[id].inputs;
    waits[id] = nodes[id].controls;
    for (const Endpoint input : inputs) places_[id].reads.push_back(input.node);
    if (nodes[id].op == "Merge" && inputs.size() == 2) {
      if (is(inputs[0], "NextIteration")) std::swap(inputs[0], inputs[1]);
      if (is(inputs[0], "Enter") && is(inputs[1], "NextIteration")) {
        const NodeDef& enter = nodes[inputs[0].node];
        const auto [loop, is_new] = loop_named_.emplace(frame_of(enter), loops_.size());
        if (is_new) loops_.emplace_back();
        loops_[loop->second].variables.push_back({id, enter.inputs[0], nodes[inputs[1].node].inputs[0]});
        loop_of_merge[id] = loop->second;
        places_[id].is_variable = true;
        inputs.pop_back();
      }
    }
    for (const Endpoint input : inputs) waits[id].push_back(input.node);
  }
  for (int id = 0; id < std::ssize(nodes); ++id) {
    if (!is({id}, "Exit")) continue;
    const NodeDef& gate = nodes[nodes[id].inputs[0].node];
    const auto head = loop_of_merge.find(function_.origin(nodes[id].inputs[0]).node);
    if (head == loop_of_merge.end() || gate.op != "Switch" || gate.inputs.size() != 2) continue;
    Loop& loop = loops_[places_[id].loop = head->second];
    if (loop.exits.empty()) {
      loop.condition = gate.inputs[1];
      for (const Loop::Variable& each : loop.variables) waits[id].insert(waits[id].end(), {each.merge, each.next.node});
    } else {
      waits[id].push_back(loop.exits[0].first);
    }
    loop.exits.emplace_back(id, head->first);
    places_[id].reads.push_back(loop.condition->node);
  }
  return waits;
}

/// A Merge is put off until nothing else can run. All the Merge nodes of one conditional are then ready together, so
/// that its branches are built once, and those of a later conditional on the same selector are not.
void Dataflow::sort(std::vector<std::vector<int>> waits) {
  const int count = static_cast<int>(waits.size());
  std::vector<std::vector<int>> readers(count);
  std::vector<size_t> missing(count);
  std::set<int> ready;
  for (int id = 0; id < count; ++id) {
    for (const int source : waits[id]) readers[source].push_back(id);
    missing[id] = waits[id].size();
    if (missing[id] == 0) ready.insert(id);
  }
  int position = 0;
  const auto append = [&](int id) {
    places_[id].position = position++;
    for (const int reader : readers[id]) {
      if (--missing[reader] == 0) ready.insert(reader);
    }
  };
  std::map<std::vector<int>, int> open;  // Choices that may still get more Merge nodes, by their regions.
  std::map<int, int> queue;              // The same, by their first Merge in the file.
  while (!ready.empty() || !queue.empty()) {
    if (ready.empty()) {
      const Choice& choice = choices_[queue.extract(queue.begin()).mapped()];
      open.erase(choice.regions);
      std::ranges::for_each(choice.merges, append);
      continue;
    }
    const int id = ready.extract(ready.begin()).value();
    place(id);
    if (places_[id].choice < 0) {
      append(id);
    } else if (const auto [same, is_new] = open.emplace(choices_.back().regions, places_[id].choice); is_new) {
      queue.emplace(id, same->second);
    } else {
      choices_.pop_back();
      choices_[places_[id].choice = same->second].merges.push_back(id);
    }
  }
  const auto stuck = std::ranges::find(places_, -1, &Place::position);
  if (stuck != places_.end()) fail("node \"{}\" depends on a cycle", function_.nodes[stuck - places_.begin()].name);
}

void Dataflow::place(int id) {
  const NodeDef& node = function_.nodes[id];
  int& home = places_[id].region;
  if (places_[id].is_variable) {
    home = region(node.inputs[function_.nodes[node.inputs[0].node].op == "Enter" ? 0 : 1]);
    return;
  }
  if (node.op == "Merge") return place_merge(id);
  for (const Endpoint input : node.inputs) home = innermost(home, region(input));
  for (const int control : node.controls) home = innermost(home, region(control));
  if (home < kTop) return;

  if (node.op == "Switch" || node.op == "_SwitchN") {
    place_switch(id);
  } else if (node.op == "Enter") {
    const auto named = loop_named_.find(frame_of(node));
    int* frame = named == loop_named_.end() ? nullptr : &loops_[named->second].region;
    if (frame != nullptr && *frame == kDead) *frame = nested({.parent = home, .side = named->second});
    home = frame != nullptr && innermost(home, regions_[*frame].parent) == regions_[*frame].parent ? *frame : kTangled;
  } else if (node.op == "Exit") {
    home = loop(id) != nullptr && loop(id)->region == home ? regions_[home].parent : kTangled;
  }
}

void Dataflow::place_switch(int id) {
  const NodeDef& node = function_.nodes[id];
  Place& place = places_[id];
  const int64_t sides = node.op == "Switch" ? 2 : node.attribute("num_outs").integer(kInteger);
  expect(node.inputs.size() == 2 && sides > 0 && sides <= kMostSides,
         "node \"{}\" must have two inputs and at most {} outputs", node.name, kMostSides);
  place.reads.pop_back();  // The selector is read by the Merge or the Exit.
  const Endpoint selector = function_.origin(node.inputs[1]);
  if (function_.nodes[selector.node].op == "LoopCond") return;

  const std::optional<bool> flag = constant(selector);
  int taken = flag ? static_cast<int>(*flag) : -1;
  for (int outer = place.region; outer != kTop; outer = regions_[outer].parent) {
    if (regions_[outer].selector == selector) taken = regions_[outer].side;
  }
  for (int side = 0; side < sides; ++side) {
    const Region branch = {place.region, 0, selector, side, static_cast<int>(sides)};
    place.sides.push_back(taken < 0 ? nested(branch) : taken == side ? place.region : kDead);
  }
}

void Dataflow::place_merge(int id) {
  Place& place = places_[id];
  std::vector<int> live;
  place.reads.clear();
  for (const Endpoint input : function_.nodes[id].inputs) {
    if (region(input) == kDead) continue;
    live.push_back(region(input));
    place.reads.push_back(input.node);
  }
  place.region = live.empty() ? kDead : live.size() == 1 ? live[0] : kTangled;
  if (live.size() < 2 || std::ranges::min(live) <= kTop) return;

  std::ranges::sort(live, {}, [&](int branch) { return regions_[branch].side; });
  const Region& first = regions_[live[0]];
  for (int side = 0; side < std::ssize(live); ++side) {
    const Region& branch = regions_[live[side]];
    if (branch.parent != first.parent || branch.selector != first.selector) return;
    if (branch.side != side || branch.sides != std::ssize(live)) return;
  }
  place.region = first.parent;
  place.reads.push_back(first.selector.node);
  place.choice = static_cast<int>(choices_.size());
  choices_.push_back({first.selector, live, {id}});
}

int Dataflow::region(Endpoint tensor) const {
  const Place& place = places_[tensor.node];
  return tensor.output < std::ssize(place.sides) ? place.sides[tensor.output] : place.region;
}

int Dataflow::innermost(int first, int second) const {
  if (first == kDead || second == kDead) return kDead;
  if (first == kTangled || second == kTangled) return kTangled;
  if (regions_[first].depth < regions_[second].depth) std::swap(first, second);
  int outer = first;
  while (regions_[outer].depth > regions_[second].depth) outer = regions_[outer].parent;
  return outer == second ? first : kTangled;
}

int Dataflow::nested(const Region& region) {
  const auto [entry, is_new] =
      region_ids_.emplace(std::tuple(region.parent, region.selector, region.side), regions_.size());
  if (is_new) {
    const int depth = regions_[region.parent].depth + 1;
    expect(depth <= kMaxDepth, "branches and loops are nested more than {} deep", kMaxDepth);
    regions_.emplace_back(region).depth = depth;
  }
  return entry->second;
}

std::optional<bool> Dataflow::constant(Endpoint flag) const {
  bool negated = false;
  for (int step = 0; step < kMaxDepth; ++step) {
    const NodeDef& node = function_.nodes[function_.origin(flag).node];
    if (node.op == "Const" && node.attribute("dtype").integer(kType) == kBooleanType)
      return constant_flag_(node) != negated;
    if (node.inputs.size() != 1 || (node.op != "LogicalNot" && node.op != "Squeeze")) break;
    negated ^= node.op == "LogicalNot";
    flag = node.inputs[0];
  }
  return std::nullopt;
}

int Dataflow::merged_input(int merge, int from) const {
  const Endpoints& inputs = function_.nodes[merge].inputs;
  const auto matches = [&](Endpoint input) { return from == kDead ? region(input) != kDead : region(input) == from; };
  return static_cast<int>(std::ranges::find_if(inputs, matches) - inputs.begin());
}

std::vector<int> Dataflow::needed(const Endpoints& tensors, int region) const {
  std::vector<int> found;
  std::unordered_set<int> seen;
  const auto visit = [&](int id) {
    const Place& place = places_[id];
    const std::string& name = function_.nodes[id].name;
    expect(place.region != kTangled, "node \"{}\" is in control flow that is not made of nested branches and loops",
           name);
    expect(place.region != kDead, "node \"{}\" is on a branch that is never taken", name);
    const bool is_given =
        regions_[place.region].depth < regions_[region].depth || (place.is_variable && place.region == region);
    if (!is_given && seen.insert(id).second) found.push_back(id);
  };
  for (const Endpoint tensor : tensors) {
    visit(tensor.node);
    expect(region != kTop || this->region(tensor) == kTop, "\"{}\" exists only inside a branch or a loop",
           function_.name_of(tensor));
  }
  for (size_t i = 0; i < found.size(); ++i) std::ranges::for_each(places_[found[i]].reads, visit);
  std::ranges::sort(found, {}, [&](int id) { return places_[id].position; });
  return found;
}

bool Dataflow::is_among(int node, const std::vector<int>& needed) const {
  return std::ranges::binary_search(needed, places_[node].position, {}, [&](int id) { return places_[id].position; });
}

}  // namespace ferrule::tensorflow
