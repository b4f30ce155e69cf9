#include "formats/tflite/frame.h"

#include <algorithm>

#include "formats/model_file.h"
#include "formats/tflite/constant.h"
#include "formats/tflite/table.h"

namespace ferrule::tflite {
namespace {

/// Gives a row's result the type that the file declares: floats are quantised, and indices get their width.
Value as_declared(Value value, const TensorInfo& info) {
  const DType dtype = info.dtype();
  if (is_float(value.dtype()) && is_integer(dtype) && info.quantization) {
    return quantize(value, dtype, *info.quantization, true);
  }
  expect(value.dtype() == dtype || (value.dtype() == DType::i64 && is_integer(dtype)),
         "the result is {}, but the file declares {}", value.dtype(), dtype);
  return cast(value, dtype);
}

bool is_stored(const TensorInfo& info) {
  return !info.data.empty() || info.sparsity || std::ranges::count(info.shape, 0) > 0;
}

}  // namespace

std::string state_name(int64_t subgraph, const TensorInfo& info) {
  return subgraph == 0 ? info.name : fmt::format("subgraph_{}/{}", subgraph, info.name);
}

Frame::Frame(Builder& b, const File& file, int64_t index, Variables& variables)
    : b(b),
      file(file),
      index(index),
      graph(file.subgraph(index)),
      variables(variables),
      values_(graph.tensors.size()) {}

Value Frame::get(int64_t tensor, int part) {
  const TensorInfo& info = graph.tensors[tensor];
  if (info.storage != Storage::complex64) part = 0;
  Value& value = values_[tensor][part];
  if (value) return value;
  if (const auto state = variables.values.find(state_name(index, info));
      info.is_variable && state != variables.values.end()) {
    return state->second;
  }
  expect(is_stored(info), "the tensor \"{}\" is not an input, has no data, and no earlier operator makes it",
         info.name);
  value = info.data.empty() && !info.sparsity ? b.constant(Tensor(info.dtype(), info.shape))
                                              : stored_constant(b, file, info, part);
  Builder::name(value, info.name);
  return value;
}

void Frame::set(int64_t tensor, Value value, int part) {
  values_[tensor][part] = value;
  if (graph.tensors[tensor].storage != Storage::complex64) Builder::name(value, graph.tensors[tensor].name);
}

void Frame::translate(const Operator& op) {
  const Row& row = *find_row(op);
  const auto is_complex = [&](int64_t tensor) {
    return tensor >= 0 && graph.tensors[tensor].storage == Storage::complex64;
  };
  const bool makes_complex = std::ranges::any_of(op.outputs, is_complex);
  translate_node(b, {op.outputs.empty() ? op.kind : graph.tensors[op.outputs[0]].name, op.kind}, [&] {
    expect(row.takes_complex || !(makes_complex || std::ranges::any_of(op.inputs, is_complex)),
           "complex numbers are not supported here");
    for (int part = 0; part < (makes_complex ? 2 : 1); ++part) {
      // A constant that a row first read inside a loop would belong to the loop's body, and be gone with it.
      for (const int64_t tensor : op.inputs) {
        if (tensor >= 0 && is_stored(graph.tensors[tensor])) get(tensor, part);
      }
      Reader reader(*this, op, row.options_tag, part);
      const Values results = row(reader);
      reader.expect_all_read();
      if (op.kind == "RFFT2D" && op.outputs.size() == 1) {  // It makes both parts at once.
        for (const int each : {0, 1}) set(op.outputs[0], results[each], each);
        return;
      }
      expect(results.size() == op.outputs.size(), "expected {} outputs, got {}", results.size(), op.outputs.size());
      for (size_t i = 0; i < results.size(); ++i) {
        const int64_t tensor = op.outputs[i];
        if (given.contains(tensor)) continue;
        set(tensor, as_declared(results[i], graph.tensors[tensor]), part);
      }
    }
  });
}

void Frame::translate(const Cone& cone) {
  const Sources caller = b.sources;
  cone_ = &cone;
  for (const Operator* op : cone.operators) translate(*op);
  cone_ = nullptr;
  b.sources = caller;
}

Values Frame::call(const Values& arguments, const Sizes& wanted) {
  expect(arguments.size() == graph.inputs.size(), "subgraph {} takes {} inputs, got {}", index, graph.inputs.size(),
         arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) set(graph.inputs[i], arguments[i]);
  translate(Cone(file, graph, wanted));
  Values results;
  for (const int64_t tensor : wanted) results.push_back(get(tensor));
  return results;
}

}  // namespace ferrule::tflite
