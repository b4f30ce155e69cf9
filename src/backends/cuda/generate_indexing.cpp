// Kernels that count, look up, or walk along one axis.
#include "backends/cuda/generate.h"

namespace ferrule::cuda {
namespace {

Array reshaped(Array array, const Sizes& shape) {
  array.shape = shape;
  array.strides = dense_strides(shape);
  return array;
}

/// A dense operand as [before, along, after], where `like` has the axes before and after.
Array around(const Array& array, const Array& like, int axis, int64_t length) {
  const std::span shape = like.shape;
  return reshaped(array, {product(shape.first(axis)), length, product(shape.subspan(axis + 1))});
}

void define_place(Writer& writer, const Array& indices, const std::string& number, int64_t size) {
  const std::string index = writer.load(reshaped(indices, {indices.size()}), {number}, 1);
  writer.line("const Index place = checked_index({}, {}, status, step);", index, writer.size(size));
}

}  // namespace

void write_gather(Writer& writer, const Gather& op, const Arrays& operands) {
  const int64_t size = operands[0].shape[op.axis];
  const Array x = around(operands[0], operands[0], op.axis, size);
  const Array out = around(operands[2], operands[0], op.axis, operands[1].size());
  const int64_t width = width_for(out.shape[2], operands);
  const Index index = writer.spread(out.shape, width);
  define_place(writer, operands[1], index[1], size);
  writer.line("if (place < 0) return;");
  writer.store(out, index, width, "", writer.load(x, {index[0], "place", index[2]}, width));
}

/// Each thread takes all the updates of its line in their order, so the last wins and sums are repeatable.
void write_scatter(Writer& writer, const Scatter& op, const Arrays& operands) {
  const int64_t size = operands[0].shape[op.axis];
  const Array updates = around(operands[2], operands[0], op.axis, operands[1].size());
  const Array out = around(operands[3], operands[0], op.axis, size);
  const Index line = writer.spread({out.shape[0], out.shape[2]});
  writer.line("for (Index i = 0; i < {}; ++i) {{", writer.size(updates.shape[1]));
  define_place(writer, operands[1], "i", size);
  writer.line("if (place < 0) return;");
  const Index place = {line[0], "place", line[1]};
  std::string result = writer.load(updates, {line[0], "i", line[1]}, 1);
  if (op.reduction) result = fmt::format("{}({}, {})", next_total(*op.reduction), writer.load(out, place, 1), result);
  writer.store(out, place, 1, "", result);
  writer.line("}}");
}

void write_cumulate(Writer& writer, const Cumulate& op, const Arrays& operands) {
  const int64_t length = operands[0].shape[op.axis];
  const Array out = around(operands[1], operands[0], op.axis, length);
  const Index line = writer.spread({out.shape[0], out.shape[2]});
  // One long chain of float32 sums would drift.
  writer.line("Wide<{}> total = 0;", type_name(is_float(out.dtype) ? DType::f64 : out.dtype));
  writer.line("for (Index i = 0; i < {}; ++i) {{", writer.size(length));
  const Index place = {line[0], "i", line[1]};
  writer.line("const decltype(total) x = {};",
              writer.load(around(operands[0], operands[0], op.axis, length), place, 1));
  writer.line("total = i == 0 ? x : {}(total, x);", op.logarithm ? "op::log_add" : next_total(op.kind));
  writer.store(out, place, 1, "", "total");
  writer.line("}}");
}

void write_iota(Writer& writer, const Arrays& operands) {
  const Index index = writer.spread(operands[2].shape);
  const std::string start = writer.load(operands[0], {}, 1);
  const std::string step = writer.load(operands[1], {}, 1);
  writer.store(operands[2], index, 1, "",
               fmt::format("{0}({1}) + {0}({2}) * {0}({3})", is_float(operands[2].dtype) ? "double" : "uint64", start,
                           index[0], step));
}

void write_sizes(Writer& writer, const Sizes& elements, const Array& output) {
  writer.spread({1});
  for (size_t i = 0; i < elements.size(); ++i) {
    const std::string array = writer.pointer(output);
    writer.line("{}[{}] = to<{}>({});", array, i, type_name(output.dtype), writer.argument(elements[i]));
  }
}

}  // namespace ferrule::cuda
