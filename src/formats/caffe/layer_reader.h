#pragma once

#include <span>

#include "formats/caffe/weights.h"

namespace ferrule::caffe {

/// What a row of the table sees of its layer.
class LayerReader {
 public:
  LayerReader(Builder& b, const TextField& layer, std::string_view parameters, Values bottoms, const Weights& weights);

  Builder& b;
  Attributes attributes;  ///< The fields of the layer's own `..._param` message.
  const Values bottoms;
  const size_t tops;

  Value input(size_t i = 0);
  /// All the bottoms, of which there is at least one.
  const Values& inputs();
  /// A bottom that must be [batch, channels, height, width].
  Value picture(size_t i = 0);

  /// An attribute that is an axis of the first bottom.
  int axis(std::string_view name, int64_t fallback);
  /// A `float` attribute, rounded as Caffe rounds it.
  double number(std::string_view name, std::optional<double> fallback = {});
  /// The place of an enum's value among `options`, which are numbered from `first` and start with the default unless
  /// `fallback` is given.
  int choice(std::string_view name, std::initializer_list<std::string_view> options, int first = 0,
             std::optional<std::string_view> fallback = {});

  /// Whether the layer has any stored weights.
  bool has_blobs() const { return !own_blobs_.empty() || weights_.has(name_); }
  /// The layer's next stored tensor, which must have this shape.
  Value blob(const Shape& shape);

  /// Fails if any attribute, bottom or stored tensor was left unread.
  void finish();

 private:
  const Tensors& blobs() const { return own_blobs_.empty() ? weights_.of(name_) : own_blobs_; }

  std::string name_;
  const Weights& weights_;
  Tensors own_blobs_;
  size_t blobs_read_ = 0;
  size_t bottoms_read_ = 0;
};

/// How one type of layer is translated.
struct Row {
  std::string_view type;
  std::string_view parameters;  ///< The name of its message, less "_param".
  Values (*translate)(LayerReader& n);
};

/// Adapts a function that gives one top.
template <Value (*translate)(LayerReader&)>
Values one(LayerReader& n) {
  return {translate(n)};
}

std::span<const Row> detection_rows();
std::span<const Row> elementwise_rows();
std::span<const Row> movement_rows();
std::span<const Row> network_rows();
std::span<const Row> recurrent_rows();

/// `x` times the transposed weights [outputs, inputs], which are the layer's next blob.
Value times_blob(LayerReader& n, Value x, int64_t outputs);

}  // namespace ferrule::caffe
