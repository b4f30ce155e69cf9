#include "ops/lookup.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/elements.h"
#include "ops/progress.h"

namespace ferrule {
namespace {

/// Calls `visit` with a text for each element, such that texts are equal where the elements are.
void for_each_spelling(const Tensor& tensor, const std::function<void(const std::string&)>& visit) {
  if (tensor.dtype() == DType::string) return void(std::ranges::for_each(tensor.elements<std::string>(), visit));
  std::string text(sizeof(double) + 1, 0);
  visit_wide(tensor.dtype(), [&]<class T>(T) {
    for (T value : widen<T>(tensor)) {
      value = std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value + 0;
      std::memcpy(text.data(), &value, sizeof value);
      text.back() = value > 0 ? '+' : '-';  // The bits alone do not tell a large uint64 from a negative int64.
      visit(text);
    }
  });
}

}  // namespace

Type Lookup::infer(Builder&, const Values& in) const {
  const DType dtype = in[0].dtype();
  expect(dtype == keys.dtype() || (is_integer(dtype) && is_integer(keys.dtype())), "cannot look {} up among keys of {}",
         in[0].type(), keys.dtype());
  return in[0].type().with(DType::i64);
}

void Lookup::eval(Eval& e) const {
  int64_t* out = e.output().elements<int64_t>().data();
  if (!table.empty()) {
    for (const uint64_t number : widen<uint64_t>(e.input(0)))
      *out++ = table[std::min<uint64_t>(number, table.size() - 1)];
    return;
  }
  for_each_spelling(e.input(0), [&](const std::string& text) {
    const auto found = places.find(text);
    *out++ = found == places.end() ? keys.size() : found->second;
  });
}

Value lookup(Value x, const Tensor& keys) {
  Lookup op = {keys, {}};
  int64_t place = 0;
  const std::vector<uint64_t> numbers = is_integer(keys.dtype()) ? widen<uint64_t>(keys) : std::vector<uint64_t>();
  if (!numbers.empty() && std::ranges::max(numbers) < 8 * numbers.size() + 1024) {
    op.table.assign(std::ranges::max(numbers) + 2, keys.size());
    for (const uint64_t number : numbers) op.table[number] = place++;
  } else {
    for_each_spelling(keys, [&](const std::string& text) { op.places[text] = place++; });
  }
  return x.builder().add(std::move(op), {x});
}

void CountNgrams::add(std::span<const int64_t> run, int64_t column) {
  expect(column >= 0 && column < width, "the index {} is not valid", column);
  columns[Sizes(run.begin(), run.end())] = column;
  int64_t prefix = 0;
  for (const int64_t token : run) {
    const int64_t key = checked_add(checked_mul(prefix, tokens), token);
    prefix = prefixes.try_emplace(key, ends.size()).first->second;
    may_lead[static_cast<uint16_t>(key)] = true;
    firsts.resize(tokens);
    if (key < tokens) firsts.at(key) = prefix;
    if (prefix == std::ssize(ends)) ends.push_back(-1);
  }
  ends[prefix] = column;
}

Type CountNgrams::infer(Builder&, const Values& in) const {
  expect(in[0].dtype() == DType::i64 && in[0].rank() == 2, "expected a matrix of tokens, got {}", in[0].type());
  return {DType::f32, {in[0].dim(0), width}};
}

void CountNgrams::eval(Eval& e) const {
  const Sizes text = widen<int64_t>(e.input(0));
  const int64_t length = e.input(0).shape()[1];
  const std::span counts = e.output().elements<float>();
  std::ranges::fill(counts, 0);
  Progress progress(e);
  for (int64_t row = 0, start = 0; start < std::ssize(text); ++row) {
    for (const int64_t end = start + length; start < end; ++start) {
      progress.add(16 * (std::min(most_skipped, length) + 1));
      for (int64_t step = 1; step - 1 <= most_skipped && (step == 1 || start + step < end); ++step) {
        for (int64_t at = start, prefix = 0; at < end && text[at] >= 0 && text[at] < tokens; at += step) {
          const int64_t key = prefix * tokens + text[at];
          if (!may_lead[static_cast<uint16_t>(key)]) break;
          const auto longer = prefix == 0 ? prefixes.end() : prefixes.find(key);
          prefix = prefix == 0 ? firsts[key] : longer != prefixes.end() ? longer->second : 0;
          if (prefix == 0) break;
          if (ends[prefix] >= 0 && (step == 1 || at > start)) ++counts[row * width + ends[prefix]];
        }
      }
    }
  }
}

}  // namespace ferrule
