#include <cmath>

#include "formats/tflite/table.h"
#include "ops/attention.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/scatter.h"

// The layers that circle has and TFLite lacks.
namespace ferrule::tflite {
namespace {

constexpr size_t kKeyCache = 8;
constexpr size_t kValueCache = 9;

/// With three axes, the channels come before the positions.
Value instance_normalization(Reader& n) {
  const Value x = n.real(0);
  const auto by_channel = [&](size_t i) {
    return broadcast_to(flatten(n.real(i), 0, n.real(i).rank()), {x.dim(x.rank() == 3 ? 1 : -1)});
  };
  return activated(instance_norm(x, x.rank() == 3 ? 1 : -1, by_channel(1), by_channel(2), n.number(0)), n.code(1));
}

/// In GPT-NeoX's layout, element i pairs with element i + half.
Value rotated(Value x, Value sines, Value cosines) {
  const Values halves = split_evenly(x, -1, 2);
  return x * cosines + concat({-halves[1], halves[0]}, -1) * sines;
}

Value rope(Reader& n) {
  expect(n.integer(0) == 0, "only GPT-NeoX's layout is supported");
  return rotated(n.real(0), n.real(1), n.real(2));
}

/// One token of Llama's attention. Takes the token; the weights of its queries, keys, values and output; cosines and
/// sines; a mask; the caches [1, length, heads, depth] of the keys and of the values; and the token's place in them.
/// Gives the caches too, which its runtime changes where they lie.
Values attention_row(Reader& n) {
  constexpr int64_t kBlock = 32;  // The runtime looks at whole blocks of the cache, up to one place past the token.
  expect(n.input(kKeyCache).rank() == 4, "expected a cache of 4 axes, got {}", n.input(kKeyCache).type());
  const Shape cache = n.input(kKeyCache).shape();
  const Shape token = {1, cache[2], cache[3]};
  const auto project = [&](Value x, size_t weights) { return matmul(x, n.real_weights(weights, {1, 0}, x.dtype())); };
  require_shape(n.input(0), {1, 1, product(token)}, "the token");
  const auto heads = [&](size_t weights) { return reshape(project(n.input(0), weights), token); };
  const auto turned = [&](Value x) {
    return rotated(x, reshape(n.input(6), {cache[3]}), reshape(n.input(5), {cache[3]}));
  };
  const Dim place = n.size(10);
  n.b.require_at_least(place, 0, "the token's place is negative");
  const Dim seen = min(ceil_div(max(place, 0) + 2, kBlock) * kBlock, cache[1]);
  Values results = {Value()};
  Values by_head;
  for (const size_t i : {kKeyCache, kValueCache}) {
    const Value next = scatter(n.input(i), reshape(n.input(10), {}), i == kKeyCache ? turned(heads(2)) : heads(3), 1);
    if (n.info(i).is_variable) {
      n.frame.variables.values[state_name(n.frame.index, n.info(i))] = next;
    } else {
      expect(n.frame.given.contains(n.op.inputs[i]), "the cache \"{}\" is neither an input nor a variable",
             n.info(i).name);
      results.push_back(next);
    }
    by_head.push_back(transpose(narrow(next, 1, 0, seen), {0, 2, 1, 3}));
  }
  const Value mask = narrow(flatten(n.input(7), 0, n.input(7).rank()), 0, 0, seen);
  const Value mixed = attention(unsqueeze(turned(heads(1)), {2}), by_head[0], by_head[1], mask,
                                {1 / std::sqrt(static_cast<double>(cache[3].value()))});
  results[0] = project(reshape(mixed, n.input(0).shape()), 4);
  return results;
}

constexpr Row kRows[] = {
    {"ATTENTION", 247, attention_row},
    {"INSTANCE_NORM", 254, instance_normalization},
    {"RMS_NORM", 250,
     [](Reader& n) { return layer_norm(n.real(0), -1, n.real(1), n.optional_real(2), {n.number(0), false}); }},
    {"ROPE", 249, rope},
};

}  // namespace

Rows circle_rows() { return kRows; }

}  // namespace ferrule::tflite
