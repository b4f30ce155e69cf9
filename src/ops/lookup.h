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
  Sizes table = {};  ///< The place of each number from 0 on, if the keys are small integers.

  Type infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
};

Value lookup(Value x, const Tensor& keys);

/// Counts, in each row of an int64 matrix, the runs of tokens that lie up to `most_skipped` others apart.
struct CountNgrams {
  static constexpr std::string_view name = "count_ngrams";
  int64_t tokens;  ///< Those from 0 up to this are in the vocabulary.
  int64_t width;
  int64_t most_skipped;
  std::map<Sizes, int64_t> columns = {};  ///< The column of the float32 result for each run.
  /// The same as a trie. The runs' prefixes are numbered, the empty one being 0, and prefix·tokens + token leads to a
  /// longer one.
  std::unordered_map<int64_t, int64_t> prefixes = {};
  Sizes firsts = {};                                        ///< The prefix that each token is by itself, or 0.
  std::vector<bool> may_lead = std::vector<bool>(1 << 16);  ///< By the low bits of such a key, to spare most searches.
  Sizes ends = {-1};                                        ///< The column of each prefix that is a whole run.

  void add(std::span<const int64_t> run, int64_t column);

  Type infer(Builder&, const Values& in) const;
  void eval(Eval& e) const;
};

}  // namespace ferrule
