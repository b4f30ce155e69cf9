#include <algorithm>

#include "core/elements.h"
#include "formats/onnx/table.h"
#include "ir/interpreter.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/lookup.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/regex.h"
#include "ops/scatter.h"
#include "ops/strings.h"

// Strings, vocabularies, and the operators of ai.onnx.ml that prepare a network's inputs or name its outputs.
namespace ferrule::onnx {
namespace {

Value normalize_strings(NodeReader& n) {
  const Value x = n.input(0);
  expect(x.rank() == 1 || x.rank() == 2, "expected the shape [C] or [1, C], got {}", x.type());
  const std::string locale = n.text("locale", "");
  expect(!locale.starts_with("tr") && !locale.starts_with("az"), "the locale \"{}\" is not supported", locale);
  const bool ignores_case = !n.flag("is_case_sensitive");
  const auto comparable = [&](Value words) { return ignores_case ? change_case(words, false) : words; };
  Value words = reshape(x, {x.dim(-1)});
  if (!n.texts("stopwords", {}).empty()) {
    const Tensor stopwords = evaluate(comparable(n.b.constant(n.list("stopwords"))));
    words = compress(words, is_equal(lookup(comparable(words), stopwords), n.b.size(stopwords.size())), 0);
  }
  const int action = n.choice("case_change_action", {"NONE", "LOWER", "UPPER"});
  if (action != 0) words = change_case(words, action == 2);
  const Value filler = broadcast_to(n.b.constant(Tensor(DType::string, {})), {equal(words.dim(0), 0)});
  return with_rank(concat({words, filler}, 0), x.rank());
}

Values split_strings(NodeReader& n) {
  return n.b.add_node(SplitStrings{n.text("delimiter", ""), n.integer("maxsplit", -1)}, {n.input(0)});
}

Value vectorize(NodeReader& n) {
  const Value x = n.input(0);
  const Tensor pool = n.list(x.dtype() == DType::string ? "pool_strings" : "pool_int64s");
  const Sizes tokens = widen<int64_t>(evaluate(lookup(n.b.constant(pool), pool)));
  const Sizes columns = n.integers("ngram_indexes");
  expect(!columns.empty(), "there are no n-grams");
  CountNgrams op = {pool.size(), checked_add(std::ranges::max(columns), 1), n.integer("max_skip_count")};
  const int64_t shortest = n.integer("min_gram_length");
  const int64_t longest = n.integer("max_gram_length");
  Sizes starts = n.integers("ngram_counts");  // Where the runs of each length start in the pool.
  starts.push_back(pool.size());
  expect(starts[0] == 0 && std::ranges::is_sorted(starts), "the ngram_counts {} do not suit the pool", starts);
  size_t next = 0;
  for (int64_t length = 1; length < std::ssize(starts); ++length) {
    for (int64_t at = starts[length - 1]; at + length <= starts[length]; at += length, ++next) {
      expect(next < columns.size(), "there are more n-grams than ngram_indexes");
      if (length < shortest || length > longest) continue;
      op.add(std::span(tokens).subspan(at, length), columns[next]);
    }
  }
  Value counts = n.b.add(op, {with_rank(lookup(x, pool), 2)});
  const int mode = n.choice("mode", {"TF", "IDF", "TFIDF"});
  if (mode == 1) counts = minimum(counts, 1);
  const bool is_weighed = !n.numbers("weights", {}).empty() && mode != 0;
  if (is_weighed) {
    const Value ones = full(n.b, DType::f32, {op.width}, 1);
    counts = counts * scatter(ones, n.b.constant(n.list("ngram_indexes")), n.b.constant(n.list("weights")), 0);
  }
  return x.rank() == 1 ? squeeze(counts, {0}) : counts;
}

/// Maps the input through two list attributes. An element that is no key gives the default for the values' type.
Value map_elements(NodeReader& n, const Tensor& keys, const Tensor& values) {
  expect(keys.size() == values.size(), "there are {} keys and {} values", keys.size(), values.size());
  Tensor fallback(values.dtype(), {1});
  if (n.has("default_tensor")) {
    fallback = n.tensor("default_tensor").reshaped({1});
  } else if (values.dtype() == DType::string) {
    fallback.elements<std::string>()[0] = n.text("default_string", "_Unused");
  } else if (is_float(values.dtype())) {
    narrow<double>({n.number("default_float", -0.0)}, fallback);
  } else {
    narrow<int64_t>({n.integer("default_int64", -1)}, fallback);
  }
  n.dismiss({"default_string", "default_float", "default_int64"});
  return gather(concat({n.b.constant(values), n.b.constant(fallback)}, 0), lookup(n.input(0), keys), 0);
}

Value encode_labels(NodeReader& n) {
  const auto given = [&](const std::string& stem) {
    for (const char* type : {"_strings", "_int64s", "_floats"}) {
      if (n.has(stem + type)) return n.list(stem + type);
    }
    return n.tensor(stem + "_tensor");
  };
  return map_elements(n, given("keys"), given("values"));
}

Value map_categories(NodeReader& n) {
  const Tensor names = n.list("cats_strings");
  const Tensor numbers = n.list("cats_int64s");
  return n.input(0).dtype() == DType::string ? map_elements(n, names, numbers) : map_elements(n, numbers, names);
}

Value extract_features(NodeReader& n) {
  const Value features = gather(n.input(0), flatten(n.input(1), 0, n.input(1).rank()), -1);
  return with_rank(features, std::max(features.rank(), 2));
}

Value binarize(NodeReader& n) {
  return cast(is_less(n.number("threshold", 0), cast(n.input(0), DType::f64)), n.input(0).dtype());
}

Value rescale(NodeReader& n) {
  return (cast(n.input(0), DType::f32) - n.b.constant(n.list("offset"))) * n.b.constant(n.list("scale"));
}

constexpr Row kRows[] = {
    {"RegexFullMatch", 20, [](NodeReader& n) { return match_regex(n.input(0), n.text("pattern", "")); }},
    {"StringConcat", 20, [](NodeReader& n) { return append_strings(n.input(0), n.input(1)); }},
    {"StringNormalizer", 10, normalize_strings},
    {"StringSplit", 20, split_strings},
    {"TfIdfVectorizer", 9, vectorize},
    {"ai.onnx.ml.ArrayFeatureExtractor", 1, extract_features},
    {"ai.onnx.ml.Binarizer", 1, binarize},
    {"ai.onnx.ml.CategoryMapper", 1, map_categories},
    {"ai.onnx.ml.LabelEncoder", 2, encode_labels},
    {"ai.onnx.ml.Scaler", 1, rescale},
};

}  // namespace

Rows text_rows() { return kRows; }

}  // namespace ferrule::onnx
