#include "formats/caffe/caffe.h"

#include <algorithm>

#include "formats/caffe/net.h"
#include "formats/file_log.h"

namespace ferrule::caffe {
namespace {

class CaffeFile final : public ModelFile {
 public:
  explicit CaffeFile(const Origin& origin) : net_(parse_text(origin.bytes.view)), weights_(origin) {
    format = "Caffe";
    metadata = net_.metadata;
    select(origin.selection);
    for (const size_t blob : input_blobs_) inputs.push_back({net_.blobs[blob].name, DType::f32, input_shape(blob)});
    for (const size_t blob : output_blobs_) outputs.push_back({net_.blobs[blob].name, DType::f32});
    for (const Layer& layer : net_.layers) {
      const std::string type(layer.row != nullptr ? layer.row->type : layer.text["type"].text);
      if (operators[type]++ == 0 && layer.row == nullptr) unsupported.push_back(type);
    }
  }

  Values build(Builder& b, const Values& arguments) const override {
    Values values(net_.blobs.size());
    for (size_t i = 0; i < arguments.size(); ++i) values[input_blobs_[i]] = arguments[i];
    for (const Layer& layer : net_.layers) {
      const Values tops = translate_node(b, {layer.text["name"].text, std::string(layer.row->type)},
                                         [&] { return translate(b, layer, values); });
      for (size_t i = 0; i < tops.size(); ++i) {
        const size_t blob = layer.tops[i];
        if (!values[blob]) values[blob] = tops[i];
        if (net_.newest.at(net_.blobs[blob].name) == blob) Builder::name(tops[i], net_.blobs[blob].name);
      }
    }
    return pick(values, output_blobs_);
  }

 private:
  static Values pick(const Values& values, const std::vector<size_t>& blobs) {
    Values picked;
    for (const size_t blob : blobs) picked.push_back(values[blob]);
    return picked;
  }

  Values translate(Builder& b, const Layer& layer, const Values& values) const {
    expect_known_fields(layer);
    LayerReader reader(b, layer.text, layer.row->parameters, pick(values, layer.bottoms), weights_);
    const Values tops = layer.row->translate(reader);
    reader.finish();
    expect(tops.size() == layer.tops.size(), "expected {} tops, got {}", tops.size(), layer.tops.size());
    return tops;
  }

  size_t find_blob(const std::string& name) const {
    const auto found = net_.newest.find(name);
    expect(found != net_.newest.end(), "there is no blob \"{}\"", name);
    return found->second;
  }

  /// Chooses the inputs and outputs, and drops the layers that do not lie between them.
  void select(const Selection& selection) {
    expect(selection.signature.empty(), "a Caffe model has no signatures");
    for (const std::string& name : selection.outputs) output_blobs_.push_back(find_blob(name));
    for (size_t i = 0; selection.outputs.empty() && i < net_.blobs.size(); ++i) {
      const Blob& blob = net_.blobs[i];
      if (!blob.is_read && !blob.is_input && find_blob(blob.name) == i) output_blobs_.push_back(i);
    }
    expect(!output_blobs_.empty(), "no layer of the test phase gives an output");
    std::vector<bool> is_needed(net_.blobs.size());
    std::vector<bool> is_given(net_.blobs.size());
    for (const size_t blob : output_blobs_) is_needed[blob] = true;
    for (const std::string& name : selection.inputs) is_given[input_blobs_.emplace_back(find_blob(name))] = true;
    std::vector<Layer> kept;
    for (; !net_.layers.empty(); net_.layers.pop_back()) {
      Layer& layer = net_.layers.back();
      if (std::ranges::none_of(layer.tops, [&](size_t top) { return is_needed[top] && !is_given[top]; })) continue;
      for (const size_t bottom : layer.bottoms) is_needed[bottom] = true;
      kept.push_back(std::move(layer));
    }
    std::ranges::reverse(kept);
    net_.layers = std::move(kept);
    const bool is_whole = selection.inputs.empty() && selection.outputs.empty();
    for (size_t i = 0; i < net_.blobs.size(); ++i) {
      if (net_.blobs[i].is_input && !is_given[i] && (is_needed[i] || (is_whole && net_.blobs[i].is_declared)))
        input_blobs_.push_back(i);
    }
  }

  /// A data layer does not say how many channels its pictures have, but the weights of a convolution on them do.
  std::optional<Shape> input_shape(size_t blob) const {
    std::optional<Shape> shape = net_.blobs[blob].shape;
    if (!shape || net_.blobs[blob].is_declared || (*shape)[1].is_constant()) return shape;
    for (const Layer& layer : net_.layers) {
      const std::string& name = layer.text["name"].text;
      if (layer.row == nullptr || layer.row->type != "Convolution" || layer.bottoms != std::vector{blob} ||
          !weights_.has(name))
        continue;
      const Sizes& sizes = weights_.of(name)[0].shape();
      const Sizes groups = layer.text["convolution_param"].integers("group");
      if (sizes.size() == 4 && groups <= Sizes{1}) (*shape)[1] = sizes[1];
    }
    return shape;
  }

  Net net_;
  Weights weights_;
  std::vector<size_t> input_blobs_;
  std::vector<size_t> output_blobs_;
};

bool is_prototxt(std::string_view content) {
  constexpr std::string_view kFields[] = {"name",        "layer",     "layers", "input",
                                          "input_shape", "input_dim", "state",  "force_backward"};
  return std::ranges::count(kFields, first_field_name(content)) > 0 && content.find("layer") != std::string_view::npos;
}

bool recognizes(std::string_view content) { return is_prototxt(content) || is_caffemodel(content); }

std::unique_ptr<ModelFile> open(const Origin& origin) {
  if (is_prototxt(origin.bytes.view)) return std::make_unique<CaffeFile>(origin);
  Origin graph = origin;
  graph.weights = origin.weights.value_or(origin.bytes);
  try {
    expect(!origin.path.empty(), "it was given as bytes");
    graph.path = find_partner(origin.path, ".prototxt");
  } catch (const Error& error) {
    fail(
        "these are the weights of a Caffe model, and {}; name its .prototxt, and this file with --weights, or weights= "
        "in Python",
        error.what());
  }
  return with_context([&] { return graph.path; },
                      [&] {
                        graph.bytes = map_model_file(graph.path);
                        return std::make_unique<CaffeFile>(graph);
                      });
}

}  // namespace

const Format kFormat = {"Caffe", recognizes, open};

}  // namespace ferrule::caffe
