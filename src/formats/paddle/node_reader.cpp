#include "formats/paddle/node_reader.h"

#include <algorithm>
#include <array>

#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/elementwise.h"
#include "ops/movement.h"

namespace ferrule::paddle {
namespace {

/// Attributes that choose kernels and devices, steer training, or are notes that Paddle's tools leave.
bool is_bookkeeping(std::string_view name) {
  // clang-format off
  constexpr auto kNames = std::to_array<std::string_view>({
      "use_cudnn", "use_mkldnn", "use_onednn", "use_quantizer", "use_addto", "mkldnn_data_type", "onednn_data_type",
      "exhaustive_search", "workspace_size_MB", "force_cpu", "force_fp32_output", "place", "place_type", "inplace",
      "x_data_format", "y_data_format", "fuse_alpha", "fuse_beta", "fuse_brelu_threshold", "scale_x", "scale_y",
      "scale_out", "is_test", "stop_gradient", "persistable", "struct_name", "origin_id", "infer_flags", "in_dtype",
      "with_quant_attr", "skip_quant", "quantization_type", "activation_bits", "weight_bits", "bit_length"});
  // clang-format on
  const bool is_calibration = name == "out_threshold" || name.ends_with("0_threshold") || name.starts_with("Scale_");
  return is_calibration || name.starts_with("op_") || std::ranges::find(kNames, name) != kNames.end();
}

}  // namespace

NodeReader::NodeReader(Builder& b, const Program& program, const Operation& op, std::vector<Argument> arguments)
    : Attributes(op.attributes), b(b), program(program), op(op), arguments_(std::move(arguments)) {}

Values NodeReader::list(std::string_view slot) {
  const auto found = std::ranges::find(arguments_, slot, &Argument::slot);
  if (found == arguments_.end()) return {};
  found->read = true;
  return found->values;
}

Value NodeReader::optional(std::string_view slot) {
  const Values values = list(slot);
  expect(values.size() <= 1, "the input \"{}\" must be one tensor", slot);
  return values.empty() ? Value() : values[0];
}

Value NodeReader::input(std::string_view slot) {
  const Value value = optional(slot);
  expect(static_cast<bool>(value), "the input \"{}\" is missing", slot);
  return value;
}

Values NodeReader::overriding(std::string_view name, Slots slots) {
  Values found = list(name);
  for (const std::string_view slot : slots) {
    Values values = list(slot);
    if (found.empty()) found = std::move(values);
  }
  if (!found.empty()) dismiss({name});
  return found;
}

Shape NodeReader::sizes(std::string_view name, Slots slots, const std::optional<Sizes>& fallback) {
  const Values tensors = overriding(name, slots);
  if (tensors.empty()) return to_shape(fallback ? integers(name, *fallback) : integers(name));
  Shape all;
  for (const Value tensor : tensors) {
    const Shape part = b.read_sizes(is_float(tensor.dtype()) ? cast(tensor, DType::i64) : tensor);
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

Dim NodeReader::size(std::string_view name, Slots slots, std::optional<int64_t> fallback) {
  const Shape all = sizes(name, slots, fallback ? std::optional(Sizes{*fallback}) : std::nullopt);
  expect(all.size() == 1, "\"{}\" must be one number, got {}", name, all);
  return all[0];
}

Sizes NodeReader::axes(std::string_view name, Slots slots, const std::optional<Sizes>& fallback) {
  const Values tensors = overriding(name, slots);
  if (tensors.empty()) return fallback ? integers(name, *fallback) : integers(name);
  Sizes all;
  for (const Value tensor : tensors) {
    const Sizes part = widen<int64_t>(evaluate(tensor));
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

int64_t NodeReader::axis(std::string_view name, int64_t fallback, Slots slots) {
  const Sizes all = axes(name, slots, Sizes{fallback});
  expect(all.size() == 1, "\"{}\" must be one number, got {}", name, all);
  return all[0];
}

Value NodeReader::scalar(std::string_view name, DType dtype, double fallback, Slots slots) {
  const Values tensors = overriding(name, slots);
  if (!tensors.empty()) return cast(reshape(tensors[0], {}), dtype);
  return has(name) ? literal(name, dtype, {}) : b.scalar(dtype, fallback);
}

Value NodeReader::literal(std::string_view name, DType dtype, const Sizes& shape) {
  const auto constant = [&](const auto& elements) {
    expect(std::ssize(elements) == product(shape), "{} values do not fill the shape {}", elements.size(), shape);
    return b.constant(make_tensor(dtype, shape, elements));
  };
  const bool is_whole = std::holds_alternative<int64_t>(content(name)) || std::holds_alternative<Sizes>(content(name));
  return is_whole ? constant(integers(name)) : constant(numbers(name));
}

DType NodeReader::dtype(std::string_view name, DType fallback) {
  if (!has(name)) return fallback;
  const bool is_named = std::holds_alternative<std::string>(content(name));
  if (is_named ? text(name).starts_with("Undefined") : integer(name) < 0) return fallback;
  const std::optional<DType> type = is_named ? dtype_named(text(name)) : dtype_of_code(integer(name));
  expect(type && is_numeric(*type), "the element type {} is not supported",
         is_named ? text(name) : std::to_string(integer(name)));
  return *type;
}

bool NodeReader::channels_last() { return text(either("data_layout", "data_format"), "NCHW").ends_with('C'); }

const Names& NodeReader::variables(std::string_view slot) const {
  static const Names none;
  const auto found = std::ranges::find(op.outputs, slot, &Slot::name);
  return found == op.outputs.end() ? none : found->variables;
}

bool NodeReader::wants(std::string_view slot) const {
  return !std::ranges::all_of(variables(slot), &std::string::empty);
}

int64_t NodeReader::count(std::string_view slot) const { return std::ssize(variables(slot)); }

const Declaration* NodeReader::declared(std::string_view slot) const {
  if (!wants(slot)) return nullptr;
  const auto found = program.declarations.find(variables(slot)[0]);
  return found == program.declarations.end() ? nullptr : &found->second;
}

void NodeReader::set(std::string_view slot, const Values& values) {
  if (!wants(slot)) return;
  const Names& names = variables(slot);
  expect(names.size() == values.size(), "the output \"{}\" has {} tensors where there are {}", slot, names.size(),
         values.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (!names[i].empty()) results_[names[i]] = values[i];
  }
}

std::map<std::string, Value> NodeReader::finish() {
  dismiss_if(is_bookkeeping);
  expect_all_read();
  for (const Argument& argument : arguments_) {
    expect(argument.read || argument.values.empty(), "the input \"{}\" is not supported", argument.slot);
  }
  for (const Slot& slot : op.outputs) {
    for (const std::string& name : slot.variables) {
      expect(name.empty() || results_.contains(name), "the output \"{}\" is not supported", slot.name);
    }
  }
  return std::move(results_);
}

}  // namespace ferrule::paddle
