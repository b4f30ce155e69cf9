#include "backends/c/nest.h"

#include <algorithm>

#include "backends/c/soft.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/quantized.h"
#include "ops/range.h"
#include "ops/sort.h"

namespace ferrule::c {

Nest::Nest(Function& function, Value root)
    : function_(function),
      root_(root),
      shape_(function.shape_of(root)),
      code_(*(function.fusion.product_in(root) ? function.fusion.product_in(root) : root).node, function.symbols) {}

Index Nest::open(size_t axes) {
  const size_t row_axis = std::ranges::find_if(shape_, [](const Dim& size) { return size != 1; }) - shape_.begin();
  if (row_axis < axes && row_axis + 1 < shape_.size() && is_constant(shape_) && shape_[row_axis].value() <= kMostRows)
    code_.step.rows = std::max<int64_t>(shape_[row_axis].value(), 1);
  Index index;
  for (size_t axis = 0; axis < axes; ++axis) {
    const bool is_row = code_.step.rows > 1 && axis == row_axis;
    index.push_back(is_row ? Coordinate{"row", Sweep()} : Coordinate{code_.loop(shape_[axis])});
  }
  return index;
}

void Nest::store(const Index& index, const std::string& element) {
  const std::string out = function_.result(code_, root_);
  Shape strides = dense_strides(shape_);
  Names terms;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    const bool is_row = index[axis].sweep.has_value();
    terms.push_back(is_row ? code_.row_offset(out, "row", std::exchange(strides[axis], 1).value()) : index[axis].text);
  }
  code_.line("{}[{}] = {};", out, code_.offset(terms, strides), element);
  function_.add(std::move(code_));
}

void Nest::write() {
  const Value result = function_.fusion.product_in(root_);
  const std::optional<Product> product = result ? Product::of(result) : std::nullopt;
  Index index = open(shape_.size() - (!product ? 0 : product->method == Product::Method::tiles ? 2 : 1));
  if (product) open_product(*product, index);
  store(index, computed_.contains(root_.node->id) ? computed_[root_.node->id] : compute(root_, index));
}

void Nest::write_copy(const Place& from) {
  code_.stem = "copy";
  if (is_constant(shape_) && !plan::strides_for(from.layout, to_sizes(shape_))) shape_ = to_shape(from.layout.sizes);
  const Index index = open(shape_.size());
  store(index, at(from, shape_, index));
}

std::string Nest::at(const Place& place, const Shape& shape, const Index& index) {
  const bool is_fixed = is_constant(shape);
  const std::optional<Sizes> own = is_fixed ? plan::strides_for(place.layout, to_sizes(shape)) : std::nullopt;
  Shape strides = own ? to_shape(*own) : dense_strides(shape);
  int64_t start = place.layout.offset;
  Names terms;
  std::string pointer;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Coordinate& coordinate = index[index.size() - shape.size() + axis];
    terms.push_back(shape[axis] == 1            ? "0"
                    : shape[axis].is_constant() ? coordinate.text
                                                : call("fr_within", {coordinate.text, code_.size(shape[axis])}));
    if (!coordinate.sweep || !is_fixed || shape[axis] == 1 || product(std::span(shape).first(axis)) != 1) continue;
    // The step reads by rows if each lies within one stride.
    const int64_t line = strides[axis].value();
    if (line <= 0) continue;
    int64_t low = start % line;
    int64_t high = low;
    for (size_t inner = axis + 1; inner < shape.size(); ++inner)
      (strides[inner].value() < 0 ? low : high) += (strides[inner] * (shape[inner] - 1)).value();
    if (low < 0 || high >= line) continue;
    const Coordinate row = moved(coordinate, 1, start / line);
    pointer = code_.read(place, line, *row.sweep);
    terms.back() = code_.row_offset(pointer, row.text, line);
    strides[axis] = 1;
    start %= line;
  }
  if (pointer.empty()) pointer = code_.read(place);
  return fmt::format("{}[{}]", pointer, code_.offset(terms, strides, start));
}

Coordinate Nest::moved(const Coordinate& place, const Dim& stride, const Dim& start, const std::string& term,
                       int64_t term_stride) {
  const std::string text = code_.offset({place.text, term}, {stride, term_stride}, start);
  Coordinate found = {text == place.text || text.find_first_of(" -") == std::string::npos ? text : "(" + text + ")"};
  if (place.sweep && stride.is_constant() && stride.value() > 0 && start.is_constant()) {
    const auto [step, first, count] = *place.sweep;
    found.sweep = {step * stride.value(), (first * stride + start).value(), ((count - 1) * stride).value() + 1};
  }
  return found;
}

std::string Nest::element(Value value, const Index& index) {
  if (const Tensor* tensor = constant_of(value); tensor != nullptr && tensor->size() == 1)
    return code_.define(value.dtype(), literal(*tensor));
  if (function_.capacity_of(value) == 0) return code_.define(value.dtype(), "0");
  if (const auto centered = as_centered(value))
    return code_.define(value.dtype(), element(centered->integers, index) + plus(-centered->zero_point));
  if (is_widened(value)) return compute(value, {index.end() - value.rank(), index.end()});
  if (function_.fusion.is_inlined(value)) {
    if (!computed_.contains(value.node->id)) computed_.emplace(value.node->id, compute(value, index));
    return computed_[value.node->id];
  }
  const Shape shape = function_.shape_of(value);
  Place place = function_.place(value);
  if (is_constant(shape) && !plan::strides_for(place.layout, to_sizes(shape))) place = function_.dense(value);
  return code_.define(value.dtype(), at(place, shape, index));
}

std::string Nest::compute(Value value, const Index& index) {
  const Op& op = plain(value.node->op);
  if (op.as<Requantize>()) return requantized(value, index);
  if (op.as<Quantize>()) return quantized(value, index);
  if (op.as<QuantizedBinary>()) return quantized_sum(value, index);
  if (op.as<Gather>()) return gathered(value, index);
  if (op.as<Pad>()) return padded(value, index);
  if (op.as<Concat>()) return concatenated(value, index);
  if (op.as<Slice>()) return sliced(value, index);
  if (op.as<Reduce>()) return reduced(value, index);
  if (op.as<ArgReduce>()) return best_index(value, index);
  if (op.as<Pool>()) return pooled(value, index);
  if (op.as<Conv>() || op.as<MatMul>()) return summed(value, index);
  return elementwise(value, index);
}

std::string Nest::elementwise(Value value, const Index& index) {
  const Node& node = *value.node;
  const Op& op = plain(node.op);
  const DType dtype = value.dtype();
  const Number from = number_of(node.inputs[0], node);
  Names in;
  for (const Value input : node.inputs) in.push_back(element(input, index));
  if (op.as<Unary>()) return code_.define(dtype, expression(*op.as<Unary>(), from, in[0]));
  if (op.as<Cast>()) return code_.define(dtype, converted(from, number_of(value, node), in[0]));
  if (op.as<Select>()) return code_.define(dtype, fmt::format("{} ? {} : {}", in[0], in[1], in[2]));
  if (op.as<Iota>()) {
    const std::string steps = code_.define(dtype, index[0].text);
    in[1] = code_.define(dtype, expression({Binary::Kind::mul}, from, steps, in[1]));
    return code_.define(dtype, expression({Binary::Kind::add}, from, in[0], in[1]));
  }
  if (in[0] == in[1]) in[1] = code_.define(from.dtype, in[1]);  // Compilers warn of a comparison with itself.
  return code_.define(dtype, expression(*op.as<Binary>(), from, in[0], in[1]));
}

}  // namespace ferrule::c
