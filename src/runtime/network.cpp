#include "runtime/network.h"

#include <algorithm>

#include "core/text.h"
#include "formats/file_log.h"
#include "formats/open.h"
#include "formats/sizes.h"

namespace ferrule {
namespace {

Dimension describe(const Dim& dim) {
  if (!dim.is_constant()) return {-1, to_string(dim)};
  return {dim.value(), dim.value() < 0 ? "?" : ""};
}

TensorInfo describe(std::string name, std::optional<DType> dtype, const std::optional<Shape>& shape, const Type* item) {
  TensorInfo info{std::move(name), dtype};
  if (shape) {
    info.shape.emplace();
    for (const Dim& dim : *shape) info.shape->push_back(describe(dim));
  }
  if (item != nullptr) {
    const auto item_shape = shape ? std::optional(item->shape) : std::nullopt;
    info.item = std::make_shared<const TensorInfo>(describe({}, item->dtype, item_shape, item->item.get()));
  }
  return info;
}

}  // namespace

Network::Network(const std::string& path, const Options& options) : Network(Origin{.path = path}, options) {}

Network::Network(Origin origin, const Options& options) : budget_(std::make_shared<MemoryBudget>(options.max_memory)) {
  if (!origin.path.empty()) label_ = origin.path;
  guarded([&] { open(std::move(origin), options); });
}

Network::Network(std::unique_ptr<ModelFile> file, const Options& options)
    : budget_(std::make_shared<MemoryBudget>(options.max_memory)), file_(std::move(file)) {
  list_parameters();
}

void Network::open(Origin origin, const Options& options) {
  origin_ = std::move(origin);
  *file_bytes_ += origin_.bytes.view.size() + (origin_.weights ? origin_.weights->view.size() : 0);
  if (!origin_.path.empty()) {
    label_ = origin_.path = find_model_file(origin_.path);
    origin_.bytes = map_model_file(origin_.path);
  }
  if (!options.weights.empty()) {
    origin_.weights = with_context([&] { return fmt::format("weights {}", options.weights); },
                                   [&] { return map_model_file(options.weights); });
  }
  origin_.selection = {options.inputs, options.outputs, options.signature};
  file_ = open_model(origin_);
  list_parameters();
  for (const auto& [name, sizes] : options.shapes) override_shape(name, sizes);
}

void Network::list_parameters() {
  for (const bool required : {true, false}) {
    for (size_t i = 0; i < file_->inputs.size(); ++i) {
      if (!file_->inputs[i].fallback != required) continue;
      input_indices_.emplace(file_->inputs[i].name, parameters_.size());
      parameters_.push_back(file_->inputs[i]);
      places_.push_back(i);
    }
    if (required) required_inputs_ = parameters_.size();
  }
  for (const auto& [name, initial] : file_->state) {
    places_.push_back(parameters_.size());
    parameters_.push_back({name, initial.dtype(), to_shape(initial.shape())});
  }
}

void Network::override_shape(const std::string& name, const Sizes& sizes) {
  parameters_[input_index(name)].shape = open_shape(name + ".", sizes);
  expect(std::ranges::all_of(sizes, [](int64_t size) { return size >= -1; }),
         "the shape {} for input \"{}\" has a negative size; only -1 leaves a size open", sizes, name);
}

size_t Network::input_index(std::string_view name) const {
  if (const auto found = input_indices_.find(name); found != input_indices_.end()) return found->second;
  std::vector<std::string> names;
  for (const InputSpec& input : inputs().first(required_inputs_)) names.push_back('"' + input.name + '"');
  fail("there is no input \"{}\"; the model takes {}", name, names.empty() ? "none" : join(names));
}

void Network::expect_supported() const {
  const std::vector<std::string>& lacking = file_->unsupported;
  expect(lacking.empty(), "unsupported {} operator{}: {}", file_->format, lacking.size() > 1 ? "s" : "", join(lacking));
}

std::optional<Graph> Network::build() const {
  expect_supported();
  std::vector<Argument> arguments;
  for (const InputSpec& input : parameters_) {
    if (!input.fallback && (!input.shape || (is_container(input.dtype) && !input.item))) return std::nullopt;
    arguments.push_back({{input.dtype, input.shape.value_or(Shape()), input.item}, input.fallback});
  }
  try {
    return build(arguments);
  } catch (const NeedsInputs&) {
    return std::nullopt;
  }
}

Graph Network::build(const std::vector<Argument>& arguments) const {
  expect_supported();
  Builder b;
  Values values(parameters_.size());
  for (size_t i = 0; i < parameters_.size(); ++i) {
    const auto& [type, value] = arguments[i];
    values[places_[i]] = value ? b.constant(value) : b.input(parameters_[i].name, type);
  }
  std::vector<std::string> names;
  for (const OutputSpec& output : file_->outputs) names.push_back(output.name);
  for (const StateSpec& state : file_->state) names.push_back(state.name + ".next");
  return b.finish(file_->build(b, values), std::move(names));
}

TensorInfo describe(const InputSpec& input) { return describe(input.name, input.dtype, input.shape, input.item.get()); }

TensorInfo describe(const OutputSpec& output, const Type* inferred) {
  if (inferred == nullptr) return describe(output.name, output.dtype, output.shape, nullptr);
  // The file's name for an open size says more than its formula.
  Shape shape = inferred->shape;
  for (size_t axis = 0; output.shape && output.shape->size() == shape.size() && axis < shape.size(); ++axis) {
    const Dim& declared = (*output.shape)[axis];
    if (!shape[axis].is_constant() && !declared.is_constant()) shape[axis] = declared;
  }
  return describe(output.name, inferred->dtype, shape, inferred->item.get());
}

std::string to_string(const TensorInfo& info) {
  const std::string dtype(info.dtype ? name_of(*info.dtype) : "unknown");
  if (info.dtype && is_container(*info.dtype)) return info.item ? dtype + " of " + to_string(*info.item) : dtype;
  if (!info.shape) return dtype + "[...]";
  std::vector<std::string> sizes;
  for (const auto& [size, name] : *info.shape) sizes.push_back(size < 0 ? name : std::to_string(size));
  return fmt::format("{}[{}]", dtype, join(sizes, ","));
}

}  // namespace ferrule
