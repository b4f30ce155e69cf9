#include "tasks/stage.h"

#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "core/text.h"
#include "runtime/input_sizes.h"
#include "tasks/carried.h"

namespace ferrule::tasks {
namespace {

/// PaddleDetection's models take these beside the picture.
bool describes_picture(std::string_view input) { return input == "scale_factor" || input == "im_shape"; }

size_t find_picture_input(const Network& network) {
  std::vector<size_t> places;
  for (size_t i = 0; i < network.required_inputs(); ++i) {
    if (!describes_picture(network.inputs()[i].name)) places.push_back(i);
  }
  expect(places.size() == 1, "a task needs a model with one input, for the picture, but this has {}", places.size());
  expect(network.inputs()[places[0]].shape.has_value(), "the input has no shape: give it with --shape");
  return places[0];
}

}  // namespace

std::string to_string(const Outputs& outputs) {
  std::vector<std::string> names;
  for (const Output& output : outputs) names.push_back(fmt::format("{}{}", output.name, output.tensor.shape()));
  return join(names);
}

void sort_by_score(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, std::greater(), &Finding::score);
}

Stage::Stage(const std::string& path, const Settings& given, Options options, bool opens_size) {
  Network network(path, options);
  network.guarded([&] {
    picture_input_ = find_picture_input(network);
    const InputSpec& input = network.inputs()[picture_input_];
    fixed_ = declared = layout_.adopt(sizes_of(input));
    batch_ = std::max<int64_t>(1, sizes_of(input)[0]);
    layout_.dtype = input.dtype;
    settings = carried_settings(network, unknown_);
  });
  if (given.has("preset")) settings.override_with(Settings::preset(given.text("preset")));
  settings.override_with(given);

  const std::string name = network.inputs()[picture_input_].name;
  const bool reopens = opens_size && network.file().format == "Paddle" && !options.shapes.contains(name);
  if (reopens) {
    options.shapes[name] = {batch_, layout_.channels, -1, -1};
    fixed_ = {-1, -1};
  }
  session_ = std::make_unique<Session>(reopens ? Network(path, options) : std::move(network), options);
  if (given.has("size")) {
    const std::vector<double> sides = given.numbers("size");
    if (static_cast<double>(size().width) != sides.front() || static_cast<double>(size().height) != sides.back())
      throw SettingError(
          fmt::format("size: the model takes {}x{}; --shape overrides that", size().width, size().height));
  }
}

double Stage::quantization(const std::string& key, double fallback) const {
  const auto& metadata = session_->network().file().metadata;
  return metadata.contains(key) ? Settings{{{key, metadata.at(key)}}}.numbers(key)[0] : fallback;
}

Preparation Stage::preparation() const {
  Preparation how = layout_;
  how.fit = static_cast<Fit>(settings.choice("resize", {"stretch", "crop", "letterbox", "corner"}));
  how.kept = settings.number("crop", 1, 0.01, 1);
  how.rounding = static_cast<CropRounding>(settings.choice("rounding", {"torchvision", "transformers", "paddle"}));
  how.filter = static_cast<PictureFilter>(
      settings.choice("filter", {"bilinear", "bicubic", "lanczos", "opencv-linear", "opencv-cubic"}));
  how.fill = settings.number("fill", 0, 0, 255);
  how.is_bgr = settings.choice("channels", {"rgb", "bgr"}) == 1;
  if (settings.has("mean") && settings.has("std")) {
    how.mean = settings.numbers("mean");
    how.deviation = settings.numbers("std");
    const std::string& name = session_->inputs()[picture_input_].name;
    how.scale = quantization(name + ".scale", 1);
    how.zero_point = quantization(name + ".zero_point", 0);
  } else if (how.dtype != DType::u8 || settings.has("mean") || settings.has("std")) {
    throw SettingError(fmt::format(
        "{}: {}. Give --mean and --std, for (pixel - mean) / std with pixels from 0 to 255, or a --preset: {}",
        session_->network().label(),
        unknown_.empty() ? "the model does not say how to prepare a picture" : "cannot follow " + unknown_,
        preset_names()));
  }
  how.apply(Picture({1, 1}), {{1, 1}, {1, 1}, {1, 1}});  // A wrong setting fails here, not once for each picture.
  return how;
}

Extent Stage::size() const {
  if (fixed_.width >= 0 && fixed_.height >= 0) return fixed_;
  if (!settings.has("size")) {
    throw SettingError(
        fmt::format("{}: the model leaves the picture's size open: give --size", session_->network().label()));
  }
  const std::vector<double> sides = settings.numbers("size");
  const auto is_side = [](double side) { return side >= 1 && side <= kMostPixels && side == std::floor(side); };
  if (sides.size() > 2 || !std::ranges::all_of(sides, is_side))
    throw SettingError(fmt::format("size: expected WIDTHxHEIGHT, got \"{}\"", settings.text("size")));
  const Extent size{fixed_.width >= 0 ? fixed_.width : static_cast<int64_t>(sides.front()),
                    fixed_.height >= 0 ? fixed_.height : static_cast<int64_t>(sides.back())};
  expect_within_limit(size);
  return size;
}

Outputs Stage::run(const Tensor& input) const {
  Tensors inputs;
  for (const TensorInfo& info : session_->inputs()) {
    Tensor sample = input;
    if (describes_picture(info.name)) {  // As if the input were the picture, so that boxes come in its pixels.
      const std::vector<int64_t> sides(input.shape().begin() + 2, input.shape().end());
      sample = make_tensor(info.dtype.value_or(DType::f32), {1, 2}, info.name == "im_shape" ? sides : Sizes{1, 1});
    }
    // A model that fixes a larger batch gets the picture in each row.
    Sizes shape = sample.shape();
    shape[0] = batch_;
    inputs.push_back(batch_ == 1 ? sample : Tensor(sample.dtype(), shape));
    for (int64_t i = 0; batch_ > 1 && i < batch_; ++i)
      copy_elements(sample, 0, inputs.back(), i * sample.size(), sample.size());
  }
  Tensors tensors;
  session_->run(inputs, tensors);

  Outputs outputs;
  for (size_t i = 0; i < tensors.size(); ++i) {
    Output& output = outputs.emplace_back(Output{session_->outputs()[i].name, tensors[i]});
    Sizes shape = output.tensor.shape();
    if (batch_ > 1 && !shape.empty() && shape[0] == batch_) {
      shape[0] = 1;
      output.tensor = Tensor::borrow(tensors[i].dtype(), shape, tensors[i].data()).clone();
    }
    const DType dtype = output.tensor.dtype();
    if (dtype == DType::f32) continue;
    expect(!is_container(dtype) && dtype != DType::string, "the output \"{}\" does not hold numbers", output.name);
    const double scale = quantization(output.name + ".scale", 0);
    const double zero_point = quantization(output.name + ".zero_point", 0);
    std::vector<double> values = widen<double>(output.tensor);
    for (double& value : values) value = scale != 0 ? (value - zero_point) * scale : value;
    output.is_integer = !is_float(dtype) && scale == 0;
    output.tensor = make_tensor(DType::f32, shape, values);
  }
  expect(!outputs.empty(), "the model has no output");
  return outputs;
}

std::string Stage::label(int64_t index) const {
  if (settings.labels.empty()) return std::to_string(index);
  expect(index >= 0 && index < std::ssize(settings.labels), "the model gives the class {}, but there are {} labels",
         index, settings.labels.size());
  return settings.labels[index];
}

void Stage::expect_labels_for(int64_t classes) const {
  expect(settings.labels.empty() || std::ssize(settings.labels) == classes,
         "the model has {} classes, but there are {} labels", classes, settings.labels.size());
}

}  // namespace ferrule::tasks
