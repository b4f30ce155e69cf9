#pragma once

#include <atomic>
#include <optional>

#include "ir/builder.h"

namespace ferrule {

/// Float32 or float64 numbers, uniform in [0, 1). Each time that it runs it draws new ones, and a seed fixes the
/// sequence from when the model was loaded.
struct Random {
  static constexpr std::string_view name = "random";
  static constexpr bool is_random = true;
  Type type;
  /// The counter of a SplitMix64 generator. Each run reserves its own stretch, so that runs may overlap.
  std::shared_ptr<std::atomic<uint64_t>> state;

  Type infer(Builder&, const Values&) const { return type; }
  void eval(Eval& e) const;
};

/// With no seed, each load draws other numbers.
using Seed = std::optional<uint64_t>;

/// In [low, high).
Value random_uniform(Builder& b, const Type& type, double low, double high, Seed seed);
Value random_normal(Builder& b, const Type& type, double mean, double deviation, Seed seed);
/// Booleans that are true with these probabilities.
Value bernoulli(Value probabilities, Seed seed);
/// Draws int64 classes [batch, count] by the unnormalised log-probabilities [batch, classes].
Value multinomial(Value logits, const Dim& count, Seed seed);

}  // namespace ferrule
