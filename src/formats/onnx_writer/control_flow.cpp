#include "ops/control_flow.h"

#include <algorithm>

#include "formats/onnx_writer/node_writer.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/sequence.h"

namespace ferrule::onnx_writer {
namespace {

Values with_bodies(const NodeWriter& w, OnnxNode op, Values inputs) {
  for (const Result& result : w.node.results) {
    const DType dtype = op.results.emplace_back(result.type).dtype;
    expect(!is_container(dtype) || result.type.rank() == 1, "a loop cannot stack one {} on another", dtype);
    expect(w.opset >= (dtype == DType::optional   ? 16
                       : dtype == DType::sequence ? 13
                                                  : 1),
           "a subgraph cannot give a {}", dtype);
  }
  return w.b.copy(Node{op, {}, w.node.results}, std::move(inputs), w.node.bodies);
}

Values write_if(const NodeWriter& w, const If&) {
  return with_bodies(w, {.type = "If", .graphs = {"then_branch", "else_branch"}}, w.node.inputs);
}

Values write_loop(const NodeWriter& w, const Loop& op) {
  Values inputs = w.node.inputs;
  for (size_t i = 0; i < op.carried; ++i) {  // An empty container learns its type only in the body.
    const Type& type = op.results[i];
    if (Value& initial = inputs[i + 2]; type.item && !initial.type().item)
      initial = pack(w.b, {}, type.dtype, type.item);
  }
  return with_bodies(w, {.type = "Loop", .graphs = {"body"}}, std::move(inputs));
}

/// A sequence of another length.
Type longer(Value sequence, const Dim& change) { return sequence.type().with(Shape{sequence.dim(0) + change}); }

/// ONNX stacks only tensors. So the sequences of one item that `make_items` scans are collected in a carried sequence.
Values collect_items(const NodeWriter& w, const Loop& op) {
  const Body& old = w.node.bodies[0];
  const Value scanned = old.graph->outputs.back();
  if (op.carried != 0 || op.results.size() != 1 || scanned.as<Pack>() == nullptr || scanned.dim(0) != 1) return {};
  Builder b;
  ValueMap<Value> mapped(*old.graph);
  Value so_far;
  for (const Value input : old.graph->inputs) {
    mapped[input] = b.input(name_of(input), input.type());
    if (!so_far) so_far = b.input({}, op.results[0].with(Shape{Dim::symbol()}));
  }
  for (const auto& node : old.graph->nodes) {
    if (node->op.as<Input>()) continue;
    b.sources = node->sources;
    const Values copies = b.copy(*node, std::as_const(mapped)[node->inputs], node->bodies);
    for (const Value result : node->outputs()) mapped[result] = copies[result.index];
  }
  const Value next = b.add(OnnxNode{"SequenceInsert", {longer(so_far, 1)}}, {so_far, mapped[scanned.operand(0)]});
  const Body body = {std::make_shared<const Graph>(b.finish({mapped[old.graph->outputs[0]], next})),
                     old.first_capture + 1, old.captures};
  Values inputs = w.node.inputs;
  inputs.insert(inputs.begin() + 2, pack(w.b, {}, DType::sequence, op.results[0].item));
  expect(w.opset >= 13, "a subgraph cannot give a sequence");
  return w.b.copy(Node{OnnxNode{.type = "Loop", .results = op.results, .graphs = {"body"}}, {}, w.node.results}, inputs,
                  {body});
}

/// A sequence of ONNX has no shape to change.
Value reshape_sequence(const NodeWriter& w, const Reshape& op) {
  return w[0].dtype() == DType::sequence && op.shape.size() == 1 ? w.emit({}, {w[0]}) : Value();
}

Value write_pack(const NodeWriter& w, const Pack& op) {
  const bool is_sequence = op.container == DType::sequence;
  if (!w.node.inputs.empty()) return w.emit(is_sequence ? "SequenceConstruct" : "Optional", w.node.inputs);
  const Type item = op.item ? *op.item : Type{DType::f32, {}};
  return is_sequence ? w.emit("SequenceEmpty", {}, {{"dtype", type_code(item.dtype)}})
                     : w.emit("Optional", {}, {{"type", item}});
}

Value write_constant(const NodeWriter& w, const Constant& op) {
  Values items;
  for (const Tensor& item : op.tensor.elements<Tensor>()) items.push_back(w.b.constant(item));
  return pack(w.b, items, op.tensor.dtype());
}

Value write_unpack(const NodeWriter& w, const Unpack&) {
  return w[0].dtype() == DType::sequence ? w.emit("SequenceAt", w.node.inputs) : w.emit("OptionalGetElement", {w[0]});
}

Value write_join(const NodeWriter& w, const JoinItems& op) {
  const auto joined = [&] {
    return Values{w.emit("ConcatFromSequence", {w[0]}, {{"axis", op.axis}, {"new_axis", op.is_new_axis}})};
  };
  if (w[0].dim(0).lowest() > 0) return joined()[0];
  // ONNX Runtime cannot join an empty sequence.
  Shape none = op.result.shape;
  std::ranges::replace_if(none, [&](const Dim& size) { return std::ranges::count(op.symbols, size) > 0; }, 0);
  none[op.axis] = 0;
  const auto nothing = [&] { return Values{broadcast_to(w.b.constant(Tensor(op.result.dtype, {})), none)}; };
  return w.emit({}, branch(is_less(0, w.b.size(w[0].dim(0))), joined, nothing));
}

/// `start`, followed by the items of `source` at the positions `position(0)`, `position(1)` and so on.
Value append_items(const NodeWriter& w, Value start, Value source, const Dim& count,
                   const std::function<Value(Value)>& position) {
  expect(source.dtype() == DType::sequence && source.rank() == 1 && w.node.type().item, "cannot rearrange {}",
         source.type());
  const Type item = {w.node.type().item->dtype, {}};  // Nothing looks at its shape.
  const Value all = loop(w.b, w.b.size(count), {}, {start}, [&](Value number, const Values& carried) {
    const Value next = w.emit_as(item, "SequenceAt", {source, position(number)});
    return Trip{{w.emit_as(carried[0].type(), "SequenceInsert", {carried[0], next})}};
  })[0];
  return w.emit_as(longer(start, count), {}, {all});
}

Value no_items(const NodeWriter& w) { return pack(w.b, {}, DType::sequence, w.node.type().item); }

/// What `insert_item`, `replace_item` and `erase_item` build: a head, perhaps a new item, and perhaps a tail.
Value splice(const NodeWriter& w, const Concat&) {
  std::span parts = w.node.inputs;
  const auto* head = parts[0].as<Slice>();
  if (w[0].dtype() != DType::sequence || head == nullptr || head->starts != Shape{0} || head->steps != Shape{1})
    return {};
  Value sequence = parts[0].operand(0);
  const Dim& place = head->sizes[0];
  parts = parts.subspan(1);
  const Value added = parts[0].as<Pack>() && parts[0].dim(0) == 1 ? parts[0].operand(0) : Value();
  parts = parts.subspan(added ? 1 : 0);
  const Dim removed = sequence.dim(0) + (added ? 1 : 0) - w.node.type().shape[0];
  if (!sequence.type().item || (removed != 0 && removed != 1) || parts.size() > 1) return {};
  if (!parts.empty() && parts[0] != narrow(sequence, 0, place + removed, parts[0].dim(0))) return {};
  if (removed == 1) sequence = w.emit_as(longer(sequence, -1), "SequenceErase", {sequence, w.b.size(place)});
  return added ? w.emit("SequenceInsert", {sequence, added, w.b.size(place)}) : sequence;
}

/// An idiom, so that it still sees which parts are lists of single items.
Value join_sequences(const NodeWriter& w, const Concat&) {
  if (!is_container(w[0].dtype())) return {};
  Value all = w[0].dim(0) == 0 ? no_items(w) : w[0];
  for (const Value part : std::span(w.node.inputs).subspan(1)) {
    if (part.as<Pack>() == nullptr) {
      all = append_items(w, all, part, part.dim(0), std::identity());
      continue;
    }
    for (const Value item : part.node->inputs) all = w.emit_as(longer(all, 1), "SequenceInsert", {all, item});
  }
  return w.emit({}, {all});
}

Value slice_sequence(const NodeWriter& w, const Slice& op) {
  if (!is_container(w[0].dtype())) return {};
  return append_items(w, no_items(w), w[0], op.sizes[0],
                      [&](Value i) { return i * w.b.size(op.steps[0]) + w.b.size(op.starts[0]); });
}

Value gather_sequence(const NodeWriter& w, const Gather&) {
  if (!is_container(w[0].dtype()) || w[1].rank() != 1) return {};
  return append_items(w, no_items(w), w[0], w[1].dim(0), [&](Value i) { return gather(as_int64(w[1]), i, 0); });
}

Value repeat_sequence(const NodeWriter& w, const Broadcast& op) {
  if (!is_container(w[0].dtype()) || op.shape.size() != 1 || w[0].shape() != Shape{1}) return {};
  return append_items(w, no_items(w), w[0], op.shape[0], [&](Value) { return w.b.size(0); });
}

constexpr Row kRows[] = {
    idiom<Loop, collect_items>(),
    idiom<Concat, splice>(),
    row<Reshape, reshape_sequence>(),
    idiom<Concat, join_sequences>(),
    row<If, write_if>(),
    row<Loop, write_loop>(),
    row<Pack, write_pack>(),
    row<Constant, write_constant>(),
    row<Unpack, write_unpack>(),
    row<JoinItems, write_join>(),
    row<Slice, slice_sequence>(),
    row<Gather, gather_sequence>(),
    row<Broadcast, repeat_sequence>(),
};

}  // namespace

std::span<const Row> control_flow_rows() { return kRows; }

}  // namespace ferrule::onnx_writer
