#include "ops/random.h"

#include <cmath>
#include <numbers>
#include <random>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/activation.h"
#include "ops/movement.h"
#include "ops/scan.h"
#include "ops/softmax.h"

namespace ferrule {
namespace {

uint64_t split_mix(uint64_t counter) {
  uint64_t z = (counter + 1) * 0x9E3779B97F4A7C15;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
  z = (z ^ z >> 27) * 0x94D049BB133111EB;
  return z ^ z >> 31;
}

Value unit_random(Builder& b, const Type& type, Seed seed) {
  expect(is_float(type.dtype), "cannot draw random numbers of the type {}", type.dtype);
  const uint64_t start = split_mix(seed ? *seed : std::random_device()());
  const DType drawn = type.dtype == DType::f64 ? DType::f64 : DType::f32;
  return b.add(Random{type.with(drawn), std::make_shared<std::atomic<uint64_t>>(start)}, {});
}

}  // namespace

void Random::eval(Eval& e) const {
  std::vector<double> values(e.output().size());
  const int digits = type.dtype == DType::f64 ? 53 : 24;  // No more than the type holds, so none rounds up to 1.
  const double unit = std::ldexp(1, -digits);
  uint64_t counter = state->fetch_add(values.size());
  for (double& value : values) value = static_cast<double>(split_mix(counter++) >> (64 - digits)) * unit;
  narrow(values, e.output());
}

Value random_uniform(Builder& b, const Type& type, double low, double high, Seed seed) {
  const Value x = cast(unit_random(b, type, seed) * (high - low) + low, type.dtype);
  return where(is_equal(x, high), low, x);  // Rounding may have reached the open end.
}

Value random_normal(Builder& b, const Type& type, double mean, double deviation, Seed seed) {
  // The Box-Muller transform.
  const Value radius = sqrt(-2 * log(1 - unit_random(b, type, seed)));
  const Value angle = unit_random(b, type, seed ? Seed(split_mix(*seed)) : seed) * (2 * std::numbers::pi);
  return cast(radius * unary(Unary::Kind::cos, angle) * deviation + mean, type.dtype);
}

Value bernoulli(Value probabilities, Seed seed) {
  return is_less(unit_random(probabilities.builder(), probabilities.type(), seed), promoted(probabilities));
}

Value multinomial(Value logits, const Dim& count, Seed seed) {
  expect(logits.rank() == 2, "expected a row of logits for each item, got {}", logits.type());
  const Value totals = unsqueeze(cumulate(Reduce::Kind::sum, softmax(promoted(logits), 1), 1), {1});
  const Value draws = unit_random(logits.builder(), {totals.dtype(), {logits.dim(0), count, 1}}, seed);
  const Value passed = is_less_equal(totals / narrow(totals, 2, logits.dim(1) - 1, 1), draws);
  return reduce(Reduce::Kind::sum, cast(passed, DType::i64), {2}, false);
}

}  // namespace ferrule
