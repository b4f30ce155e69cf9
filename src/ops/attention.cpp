#include "ops/attention.h"

#include "ops/activation.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/softmax.h"

namespace ferrule {

Type Attention::infer(Builder& b, const Values& in) {
  expect_float(in[0]);
  Shape batch;
  for (const Value input : in) expect_same_dtype(in[0], input);
  for (const Value input : std::span(in).first(3)) {
    expect(input.rank() >= 2, "attention needs matrices, got {}", input.type());
    batch = broadcast_shapes(b, batch, Shape(input.shape().begin(), input.shape().end() - 2));
  }
  b.require_equal(in[0].dim(-1), in[1].dim(-1), "the queries and the keys differ in depth");
  b.require_equal(in[1].dim(-2), in[2].dim(-2), "the keys and the values differ in number");
  batch.insert(batch.end(), {in[0].dim(-2), in[1].dim(-2)});
  if (in.size() > 3) Broadcast{batch}.infer(b, {in[3]});
  batch.back() = in[2].dim(-1);
  return {in[0].dtype(), std::move(batch)};
}

Value Attention::lower(Builder& b, const Values& in) const {
  Value scores = matmul(promoted(in[0]), transpose_matrices(promoted(in[1]))) * scale;
  if (in.size() > 3) scores = scores + promoted(in[3]);
  Value weights = softmax(scores, -1);
  if (zero_nan_rows) weights = where(unary(Unary::Kind::is_nan, weights), 0, weights);
  return reshape(cast(matmul(weights, promoted(in[2])), in[0].dtype()), infer(b, in).shape);
}

Dim Attention::work(const Node& node) {
  const Shape& shape = node.type().shape;
  const Dim scores = product(std::span(shape).first(shape.size() - 1)) * node.inputs[1].dim(-2);
  return 2 * scores * (node.inputs[0].dim(-1) + shape.back());
}

Value attention(Value queries, Value keys, Value values, Value bias, const Attention& op) {
  return queries.builder().add(op, bias ? Values{queries, keys, values, bias} : Values{queries, keys, values});
}

}  // namespace ferrule
