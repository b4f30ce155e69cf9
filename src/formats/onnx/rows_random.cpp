#include <bit>

#include "formats/onnx/table.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/random.h"

namespace ferrule::onnx {
namespace {

Seed seed(NodeReader& n) { return n.has("seed") ? Seed(std::bit_cast<uint64_t>(n.number("seed"))) : std::nullopt; }

Type given_type(NodeReader& n) { return {n.dtype("dtype", DType::f32), to_shape(n.integers("shape"))}; }
Type input_type(NodeReader& n) { return n.input(0).type().with(n.dtype("dtype", n.input(0).dtype())); }

Value uniform(NodeReader& n, const Type& type) {
  return random_uniform(n.b, type, n.number("low", 0), n.number("high", 1), seed(n));
}

Value normal(NodeReader& n, const Type& type) {
  return random_normal(n.b, type, n.number("mean", 0), n.number("scale", 1), seed(n));
}

Value multinomial_row(NodeReader& n) {
  return cast(multinomial(n.input(0), n.integer("sample_size", 1), seed(n)), n.dtype("dtype", DType::i32));
}

Values dropout(NodeReader& n) {
  const Value x = n.input(0);
  const Value ratio = n.optional(1);
  n.dismiss({"is_test", "ratio", "seed"});
  if (!n.has_input(2) || n.known_integer(2) == 0) {
    return {x, n.wants(1) ? full(n.b, n.opset < 10 ? x.dtype() : DType::boolean, x.shape(), 1) : Value()};
  }
  const Value share = 1 - (ratio ? cast(ratio, DType::f64) : n.b.scalar(DType::f64, 0.5));
  const Value kept = bernoulli(broadcast_to(share, x.shape()), seed(n));
  return {cast(where(kept, cast(x, DType::f64) / share, 0), x.dtype()), kept};
}

constexpr Row kRows[] = {
    {"Bernoulli", 15, [](NodeReader& n) { return cast(bernoulli(n.input(0), seed(n)), input_type(n).dtype); }},
    {"Dropout", 1, dropout},
    {"Multinomial", 7, multinomial_row},
    {"RandomNormal", 1, [](NodeReader& n) { return normal(n, given_type(n)); }},
    {"RandomNormalLike", 1, [](NodeReader& n) { return normal(n, input_type(n)); }},
    {"RandomUniform", 1, [](NodeReader& n) { return uniform(n, given_type(n)); }},
    {"RandomUniformLike", 1, [](NodeReader& n) { return uniform(n, input_type(n)); }},
};

}  // namespace

Rows random_rows() { return kRows; }

}  // namespace ferrule::onnx
