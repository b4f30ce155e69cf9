#include "ops/lookup.h"

#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "ir/eval.h"

namespace ferrule {
namespace {

/// Texts that are equal where the elements are.
std::vector<std::string> spellings(const Tensor& tensor) {
  const std::span strings = tensor.elements<std::string>();
  if (tensor.dtype() == DType::string) return {strings.begin(), strings.end()};
  std::vector<std::string> texts;
  visit_wide(tensor.dtype(), [&]<class T>(T) {
    for (const T value : widen<T>(tensor)) texts.push_back(std::isnan(value) ? "" : fmt::format("{}", value + 0));
  });
  return texts;
}

}  // namespace

Type Lookup::infer(Builder&, const Values& in) const {
  const DType dtype = in[0].dtype();
  expect(dtype == keys.dtype() || (is_integer(dtype) && is_integer(keys.dtype())), "cannot look {} up among keys of {}",
         in[0].type(), keys.dtype());
  return in[0].type().with(DType::i64);
}

void Lookup::eval(Eval& e) const {
  std::ranges::transform(spellings(e.input(0)), e.output().elements<int64_t>().begin(), [&](const std::string& text) {
    const auto found = places.find(text);
    return found == places.end() ? keys.size() : found->second;
  });
}

Value lookup(Value x, const Tensor& keys) {
  Lookup op = {keys, {}};
  int64_t place = 0;
  for (std::string& text : spellings(keys)) op.places[std::move(text)] = place++;
  return x.builder().add(std::move(op), {x});
}

Type CountNgrams::infer(Builder&, const Values& in) const {
  expect(in[0].dtype() == DType::i64 && in[0].rank() == 2, "expected a matrix of tokens, got {}", in[0].type());
  for (const auto& [run, column] : columns) expect(column >= 0 && column < width, "the index {} is not valid", column);
  return {DType::f32, {in[0].dim(0), width}};
}

void CountNgrams::eval(Eval& e) const {
  const Sizes tokens = widen<int64_t>(e.input(0));
  const int64_t length = e.input(0).shape()[1];
  const std::span counts = e.output().elements<float>();
  std::ranges::fill(counts, 0);
  for (int64_t start = 0; start < std::ssize(tokens); ++start) {
    if (e.context.poll) e.context.poll();
    const int64_t end = (start / length + 1) * length;
    for (int64_t step = 1; step - 1 <= most_skipped && (step == 1 || start + step < end); ++step) {
      Sizes run;
      for (int64_t at = start; at < end; at += step) {
        run.push_back(tokens[at]);
        const auto next = columns.lower_bound(run);
        if (next == columns.end() || std::ranges::mismatch(run, next->first).in1 != run.end()) break;
        if (next->first == run && (step == 1 || run.size() > 1)) ++counts[start / length * width + next->second];
      }
    }
  }
}

}  // namespace ferrule
