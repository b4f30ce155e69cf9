#include "ops/einsum.h"

#include <algorithm>
#include <cctype>

#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/reduce.h"

namespace ferrule {
namespace {

/// A tensor with a label for each axis. The axes of an ellipsis have the codes from 1 up, counted from the right.
struct Labelled {
  Value value;
  std::string labels;

  const Dim& size(char label) const { return value.dim(static_cast<int64_t>(labels.find(label))); }

  Value arranged(const std::string& order) const {
    Axes permutation;
    for (const char label : order) permutation.push_back(static_cast<int>(labels.find(label)));
    return transpose(value, permutation);
  }
};

bool has(std::string_view labels, char label) { return labels.find(label) != std::string_view::npos; }

/// The labels that are, or are not, among the others.
std::string filtered(std::string labels, std::string_view others, bool among) {
  std::erase_if(labels, [&](char label) { return has(others, label) != among; });
  return labels;
}

int count_letters(std::string_view term) { return static_cast<int>(term.size() - std::ranges::count(term, '.')); }

std::string expand(std::string term, int ellipsis_axes) {
  const size_t ellipsis = term.find("...");
  if (ellipsis != std::string::npos) term.erase(ellipsis, 3);
  expect(std::ranges::all_of(term, [](unsigned char c) { return std::isalpha(c) != 0; }), "\"{}\" is not a term", term);
  for (int i = 1; i <= ellipsis_axes && ellipsis != std::string::npos; ++i)
    term.insert(ellipsis, 1, static_cast<char>(i));
  return term;
}

Labelled take_diagonals(Labelled x) {
  for (size_t first = 0; first < x.labels.size(); ++first) {
    for (size_t second = 0; (second = x.labels.find(x.labels[first], first + 1)) != std::string::npos;) {
      const auto axis = static_cast<int>(first);
      const Dim size = x.value.dim(axis);
      x.value.builder().require_equal(x.value.dim(static_cast<int64_t>(second)), size,
                                      "a repeated label has two sizes");
      const Value square = flatten(move_axis(x.value, static_cast<int64_t>(second), axis + 1), axis, axis + 2);
      x.value = gather(square, iota(square.builder(), size) * square.builder().size(size + 1), axis);
      x.labels.erase(second, 1);
    }
  }
  return x;
}

Labelled sum_all_but(const Labelled& x, const std::string& wanted) {
  Sizes axes;
  for (const char label : filtered(x.labels, wanted, false)) axes.push_back(static_cast<int64_t>(x.labels.find(label)));
  return {reduce(Reduce::Kind::sum, x.value, axes, false), filtered(x.labels, wanted, true)};
}

Labelled contract(Labelled x, Labelled y, const std::string& wanted) {
  x = sum_all_but(x, wanted + y.labels);
  y = sum_all_but(y, wanted + x.labels);
  const std::string shared = filtered(x.labels, y.labels, true);
  const std::string batch = filtered(shared, wanted, true);
  const std::string summed = filtered(shared, wanted, false);
  const std::string rows = filtered(x.labels, shared, false);
  const std::string columns = filtered(y.labels, shared, false);

  const auto as_matrices = [&](const Labelled& side, const std::string& first, const std::string& second) {
    const std::string order = batch + first + second;
    Shape shape;
    for (const char label : order) {
      const bool stretches = has(summed, label);
      shape.push_back(stretches ? broadcast_shapes(side.value.builder(), {x.size(label)}, {y.size(label)})[0]
                                : side.size(label));
    }
    const auto middle = static_cast<int>(batch.size() + first.size());
    const Value spread = broadcast_to(side.arranged(order), shape);
    return flatten(flatten(spread, middle, spread.rank()), static_cast<int>(batch.size()), middle);
  };
  const Value left = as_matrices(x, rows, summed);
  const Value right = as_matrices(y, summed, columns);
  const Value result = summed.empty() ? left * right : matmul(left, right);
  Shape shape(result.shape().begin(), result.shape().end() - 2);
  for (const char label : rows) shape.push_back(x.size(label));
  for (const char label : columns) shape.push_back(y.size(label));
  return {reshape(result, shape), batch + rows + columns};
}

/// With no "->", the result has the ellipsis and then the labels that occur once, in the order of their codes.
std::string implicit_result(const std::string& all, int ellipsis_axes) {
  std::string once = all;
  std::erase_if(once, [&](char label) { return label <= kMaxRank || std::ranges::count(all, label) > 1; });
  std::ranges::sort(once);
  return expand("..." + once, ellipsis_axes);
}

}  // namespace

Value einsum(std::string_view equation, const Values& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = std::min(text.find("->"), text.size());
  expect(std::count(text.begin(), text.begin() + static_cast<int64_t>(arrow), ',') + 1 == std::ssize(operands),
         "the equation \"{}\" does not have {} operands", equation, operands.size());
  std::vector<Labelled> terms;
  std::string all;
  int ellipsis_axes = 0;
  for (size_t start = 0; const Value operand : operands) {
    const size_t end = std::min(text.find(',', start), arrow);
    const std::string term = text.substr(start, end - start);
    start = end + 1;
    const int spare_axes = operand.rank() - count_letters(term);
    const std::string labels = expand(term, spare_axes);
    expect(std::ssize(labels) == operand.rank(), "the term \"{}\" does not suit {}", term, operand.type());
    ellipsis_axes = std::max(ellipsis_axes, spare_axes);
    all += labels;
    terms.push_back(take_diagonals({operand, labels}));
  }
  const std::string result =
      arrow < text.size() ? expand(text.substr(arrow + 2), ellipsis_axes) : implicit_result(all, ellipsis_axes);
  for (const char label : result) {
    expect(has(all, label) && std::ranges::count(result, label) == 1,
           "the result of \"{}\" has an unknown or repeated label", equation);
  }

  Labelled total = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    std::string wanted = result;
    for (size_t later = i + 1; later < terms.size(); ++later) wanted += terms[later].labels;
    total = contract(total, terms[i], wanted);
  }
  return sum_all_but(total, result).arranged(result);
}

}  // namespace ferrule
