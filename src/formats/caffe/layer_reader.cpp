#include "formats/caffe/layer_reader.h"

#include <algorithm>

#include "ops/matmul.h"
#include "ops/movement.h"

namespace ferrule::caffe {

LayerReader::LayerReader(Builder& b, const TextField& layer, std::string_view parameters, Values bottoms,
                         const Weights& weights)
    : b(b),
      attributes(layer[fmt::format("{}_param", parameters)].attributes()),
      bottoms(std::move(bottoms)),
      tops(layer.all("top").size()),
      name_(layer["name"].text),
      weights_(weights) {
  for (const TextField* blob : layer.all("blobs")) own_blobs_.push_back(read_text_blob(*blob));
}

Value LayerReader::input(size_t i) {
  expect(i < bottoms.size(), "expected at least {} bottoms, got {}", i + 1, bottoms.size());
  bottoms_read_ = std::max(bottoms_read_, i + 1);
  return bottoms[i];
}

const Values& LayerReader::inputs() {
  input(std::max<size_t>(bottoms.size(), 1) - 1);
  return bottoms;
}

Value LayerReader::picture(size_t i) {
  const Value x = input(i);
  expect(x.rank() == 4, "expected [batch, channels, height, width], got {}", x.type());
  return x;
}

int LayerReader::axis(std::string_view name, int64_t fallback) {
  return normalize_axis(attributes.integer(name, fallback), input().rank());
}

double LayerReader::number(std::string_view name, std::optional<double> fallback) {
  return static_cast<float>(attributes.number(name, fallback));
}

int LayerReader::choice(std::string_view name, std::initializer_list<std::string_view> options, int first,
                        std::optional<std::string_view> fallback) {
  if (!attributes.has(name) || !std::holds_alternative<int64_t>(attributes.content(name)))
    return attributes.choice(name, options, fallback);
  const int64_t value = attributes.integer(name);
  expect(value >= first && value < first + std::ssize(options), "the value {} of the attribute \"{}\" is not supported",
         value, name);
  return static_cast<int>(value - first);
}

Value LayerReader::blob(const Shape& shape) {
  const Tensors& all = blobs();
  expect(blobs_read_ < all.size(),
         "the layer needs more than the {} blobs that {} has for it; are they the weights of another graph?",
         all.size(), weights_.label());
  const Tensor& stored = all[blobs_read_++];
  const std::string complaint = fmt::format(
      "the layer needs weights of the shape {}, but {} has {}; either they belong to another graph, or the input has "
      "the wrong shape",
      shape, weights_.label(), stored.shape());
  // Old files store every blob with four axes.
  Sizes sizes = stored.shape();
  if (shape.size() <= 1) std::erase(sizes, 1);
  while (sizes.size() > shape.size() && sizes[0] == 1) sizes.erase(sizes.begin());
  expect(sizes.size() <= shape.size(), "{}", complaint);
  sizes.insert(sizes.begin(), shape.size() - sizes.size(), 1);
  for (size_t axis = 0; axis < shape.size(); ++axis) b.require_equal(shape[axis], sizes[axis], complaint);
  return b.constant(stored.reshaped(sizes));
}

void LayerReader::finish() {
  attributes.dismiss({"engine"});
  attributes.dismiss_if([](std::string_view name) { return name.find("filler.") != std::string_view::npos; });
  attributes.expect_all_read();
  expect(bottoms_read_ == bottoms.size(), "expected {} bottoms, got {}", bottoms_read_, bottoms.size());
  if (blobs_read_ == 0) return;
  expect(blobs_read_ >= blobs().size(),
         "the layer takes {} blobs, but {} has {} for it; are they the weights of another graph?", blobs_read_,
         weights_.label(), blobs().size());
}

Value times_blob(LayerReader& n, Value x, int64_t outputs) {
  return matmul(x, transpose_matrices(n.blob({outputs, x.dim(-1)})));
}

}  // namespace ferrule::caffe
