#include "formats/caffe/net.h"

#include <algorithm>

#include "core/text.h"
#include "formats/sizes.h"

namespace ferrule::caffe {
namespace {

const Row* find_row(const std::function<bool(const Row&)>& matches) {
  for (const auto rows : {detection_rows, elementwise_rows, movement_rows, network_rows, recurrent_rows}) {
    const auto found = std::ranges::find_if(rows(), matches);
    if (found != rows().end()) return &*found;
  }
  return nullptr;
}

/// The older generation writes INNER_PRODUCT for "InnerProduct".
std::string plain_type(std::string_view type) {
  std::string plain = lowercase(type);
  std::erase(plain, '_');
  return plain;
}

bool is_among(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

bool is_test_phase(const TextField& message) {
  return !message.has("phase") || is_among(message["phase"].text, {"TEST", "1"});
}

/// Whether a layer belongs to the test phase, at the level and in the stages that the file itself states.
bool is_included(const TextField& layer, const TextField& state) {
  const int64_t level = state.has("level") ? state.integers("level").back() : 0;
  const std::vector<std::string> stages = state.texts("stage");
  const auto is_staged = [&](const std::string& stage) { return std::ranges::count(stages, stage) > 0; };
  const auto matches = [&](const TextField* rule) {
    return is_test_phase(*rule) && (!rule->has("min_level") || level >= rule->integers("min_level").back()) &&
           (!rule->has("max_level") || level <= rule->integers("max_level").back()) &&
           std::ranges::all_of(rule->texts("stage"), is_staged) &&
           std::ranges::none_of(rule->texts("not_stage"), is_staged);
  };
  return layer.has("include") ? std::ranges::any_of(layer.all("include"), matches)
                              : std::ranges::none_of(layer.all("exclude"), matches);
}

size_t add_blob(Net& net, Blob blob) {
  net.newest[blob.name] = net.blobs.size();
  net.blobs.push_back(std::move(blob));
  return net.blobs.size() - 1;
}

/// Caffe has no open sizes, so a size of 0 or less, which other programs write, is taken for one.
Shape declared_shape(const std::string& name, Sizes sizes) {
  std::ranges::replace(sizes, 0, -1);
  return open_shape(name + ".", sizes);
}

/// There is one shape for each name, one for all, or none.
void declare_inputs(Net& net, const std::vector<std::string>& names, const std::vector<const TextField*>& shapes,
                    const Sizes& old_sizes = {}) {
  expect(shapes.size() <= 1 || shapes.size() == names.size(), "{} inputs have {} shapes", names.size(), shapes.size());
  expect(old_sizes.empty() || old_sizes.size() == 4 * names.size(), "each input needs four input_dim, got {} for {}",
         old_sizes.size(), names.size());
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    Blob blob = {names[i], true, true};
    if (!shapes.empty()) blob.shape = declared_shape(names[i], shapes[shapes.size() == 1 ? 0 : i]->integers("dim"));
    if (!old_sizes.empty())
      blob.shape = declared_shape(names[i], {old_sizes.begin() + 4 * i, old_sizes.begin() + 4 * i + 4});
    add_blob(net, std::move(blob));
  }
}

/// The tops become inputs. The first is a batch of pictures, of which the layer may tell some sizes.
void add_data_layer(Net& net, const TextField& layer, const std::string& type) {
  const size_t first = net.blobs.size();
  for (const std::string& top : layer.texts("top")) add_blob(net, {top, true});
  if (first == net.blobs.size() || type == "hdf5data") return;
  const TextField& transform = layer["transform_param"];
  const auto size = [&](const std::string& name) {
    for (const auto& [message, field] :
         {std::pair<const TextField*, std::string>(&transform, name == "channels" ? "" : "crop_size"),
          {&transform["resize_param"], name},
          {&layer["image_data_param"], "new_" + name},
          {&layer["memory_data_param"], name}}) {
      if (message->has(field) && message->integers(field).back() > 0) return Dim(message->integers(field).back());
    }
    return Dim::symbol(name);
  };
  net.blobs[first].shape = {Dim::symbol("batch"), size("channels"), size("height"), size("width")};
  for (const char* field : {"scale", "mean_value", "mean_file"}) {
    if (transform.has(field))
      net.metadata[fmt::format("{}.{}", net.blobs[first].name, field)] = join(transform.texts(field));
  }
}

void add_layer(Net& net, TextField text, const std::string& type) {
  Layer layer{std::move(text), find_row([&](const Row& row) { return plain_type(row.type) == type; })};
  for (const std::string& bottom : layer.text.texts("bottom")) {
    const auto found = net.newest.find(bottom);
    expect(found != net.newest.end(), "the bottom \"{}\" is neither an input nor the top of an earlier layer", bottom);
    layer.bottoms.push_back(found->second);
    net.blobs[found->second].is_read = true;
  }
  for (const std::string& top : layer.text.texts("top")) layer.tops.push_back(add_blob(net, {top}));
  net.layers.push_back(std::move(layer));
}

/// The activation that is part of a loss. Its top has the name that deploy graphs give it, if that is free.
void add_activation_of_loss(Net& net, const TextField& loss, const std::string& type,
                            const std::vector<const TextField*>& all) {
  const auto writes_prob = [](const TextField* layer) { return std::ranges::count(layer->texts("top"), "prob") > 0; };
  const bool is_taken = net.newest.contains("prob") || std::ranges::any_of(all, writes_prob);
  const std::vector<std::string> bottoms = loss.texts("bottom");
  expect(!bottoms.empty(), "a loss needs a bottom");
  TextField layer = {
      .fields = {
          loss["name"], {"type", type}, {"bottom", bottoms[0]}, {"top", is_taken ? bottoms[0] + "/prob" : "prob"}}};
  if (loss.has("softmax_param")) layer.fields.push_back(loss["softmax_param"]);
  add_layer(net, std::move(layer), plain_type(type));
}

void deploy(Net& net, const TextField& layer, const std::vector<const TextField*>& all) {
  expect(!layer.has("layer"), "this is Caffe's oldest format, of 2013; rewrite it with Caffe's upgrade_net_proto_text");
  const std::string type = plain_type(layer["type"].text);
  expect(!type.empty(), "the layer has no type");
  if (type == "input" || (type == "dummydata" && layer["dummy_data_param"].has("shape"))) {
    declare_inputs(net, layer.texts("top"), layer[type == "input" ? "input_param" : "dummy_data_param"].all("shape"));
  } else if (type.ends_with("data")) {
    add_data_layer(net, layer, type);
  } else if (is_among(type, {"softmaxwithloss", "softmaxloss", "sigmoidcrossentropyloss"})) {
    add_activation_of_loss(net, layer, type.starts_with("softmax") ? "Softmax" : "Sigmoid", all);
  } else if (type == "silence") {
    for (const std::string& bottom : layer.texts("bottom")) {
      if (net.newest.contains(bottom)) net.blobs[net.newest[bottom]].is_read = true;
    }
  } else if (!type.ends_with("loss") && !is_among(type, {"accuracy", "detectionevaluate", "hdf5output"})) {
    add_layer(net, layer, type);
  }
}

}  // namespace

Net::Net(const TextField& text) {
  for (const TextField& field : text.fields) {
    expect(is_among(field.name, {"name", "layer", "layers", "input", "input_shape", "input_dim", "state",
                                 "force_backward", "debug_info"}),
           "a network has no field \"{}\"", field.name);
  }
  expect(!text.has("layer") || !text.has("layers"), "the file mixes \"layer\" with the older \"layers\"");
  if (text.has("name")) metadata["name"] = text["name"].text;
  declare_inputs(*this, text.texts("input"), text.all("input_shape"), text.integers("input_dim"));
  const std::vector<const TextField*> all = text.all(text.has("layer") ? "layer" : "layers");
  const TextField& state = text["state"];
  for (const TextField* layer : all) {
    with_context([&] { return fmt::format("layer \"{}\"", (*layer)["name"].text); },
                 [&] {
                   // A file that is only for training has no data layer in the test phase.
                   const bool is_data = plain_type((*layer)["type"].text).ends_with("data");
                   if (is_included(*layer, state) || (is_data && !newest.contains((*layer)["top"].text)))
                     deploy(*this, *layer, all);
                 });
  }
}

void expect_known_fields(const Layer& layer) {
  for (const TextField& field : layer.text.fields) {
    const auto is_its_message = [&](const Row& row) { return field.name == fmt::format("{}_param", row.parameters); };
    expect(is_among(field.name, {"name", "type", "bottom", "top", "blobs", "include", "exclude", "phase", "param",
                                 "blobs_lr", "weight_decay", "blob_share_mode", "loss_weight", "loss_param",
                                 "propagate_down", "transform_param"}) ||
               find_row(is_its_message) != nullptr,
           "the field \"{}\" is not supported", field.name);
  }
}

std::vector<std::string> layer_types() {
  std::vector<std::string> types;
  find_row([&](const Row& row) {
    types.emplace_back(row.type);
    return false;
  });
  return types;
}

}  // namespace ferrule::caffe
