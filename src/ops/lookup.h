#pragma once

#include <map>
#include <unordered_map>

#include "ir/builder.h"

// Finding elements, and runs of them, in a vocabulary.
namespace ferrule {

/// The int64 place of each element among some keys, or the number of keys if it is not one. Of equal keys the last
/// counts, and NaN equals NaN.
struct Lookup {
  static constexpr std::string_view name = "lookup";
  Tensor keys;
  std::unordered_map<std::string, int64_t> places;

  Type infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
};

Value lookup(Value x, const Tensor& keys);

/// Counts, in each row of an int64 matrix, the runs of tokens that lie up to `most_skipped` others apart.
struct CountNgrams {
  static constexpr std::string_view name = "count_ngrams";
  std::map<Sizes, int64_t> columns;  ///< The column of the float32 result for each run.
  int64_t width;
  int64_t most_skipped;

  Type infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
};

}  // namespace ferrule
