#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "ops/elementwise.h"

namespace ferrule {

/// A formula to look for in a graph. Copies of a pattern are one variable: they must match the same value.
class Pattern {
 public:
  using Test = std::function<bool(Value)>;

  /// Any value.
  Pattern() : Pattern([](Value) { return true; }, {}) {}
  /// A scalar constant. A whole number must match exactly, and any other to the precision that files give it in.
  Pattern(double number);  // NOLINT(google-explicit-constructor)
  /// A value that passes a test, and whose node's first inputs match the operands, if `commutes` in either order.
  Pattern(Test test, std::vector<Pattern> operands, bool commutes = false);

  /// Whichever of the forms matches first.
  static Pattern any_of(std::vector<Pattern> forms);

 private:
  friend class Match;
  struct Form;
  std::shared_ptr<const Form> form_;
};

/// The values that a pattern's parts stand for.
class Match {
 public:
  /// Offers each way in which the pattern matches to `accept`, until that returns true. A match is offered only if
  /// nothing outside it reads its inner values, so that replacing it never repeats work.
  static bool find(const Pattern& pattern, Value value, const std::function<bool(const Match&)>& accept);

  /// No value if the part is in an alternative that was not taken.
  Value operator[](const Pattern& part) const;
  /// The number that a scalar part stands for.
  double number(const Pattern& part, double if_absent = 0) const;

 private:
  using Next = std::function<bool()>;

  bool bind(const Pattern& pattern, Value value, const Next& next);
  bool bind_operands(const Pattern::Form& form, Value value, size_t first, bool swapped, const Next& next);
  bool is_self_contained(Value root) const;

  std::vector<std::pair<const Pattern::Form*, Value>> bound_;
};

namespace patterns {

/// A value made by the operator `T`, for which `test` holds.
template <class T, class Test = bool (*)(const T&)>
Pattern made_by(std::vector<Pattern> operands, Test test = [](const T&) { return true; }) {
  return {[test](Value value) { return value.as<T>() != nullptr && test(*value.as<T>()); }, std::move(operands)};
}

Pattern any_constant();
Pattern any_scalar();
Pattern apply(Unary::Kind kind, const Pattern& x);
Pattern apply(Binary::Kind kind, const Pattern& x, const Pattern& y);
/// `x` times a number, however that is spelt.
Pattern scaled(const Pattern& x, double factor);
/// Three factors in any grouping.
Pattern product(const Pattern& a, const Pattern& b, const Pattern& c);

}  // namespace patterns

Pattern operator+(const Pattern& x, const Pattern& y);
Pattern operator-(const Pattern& x, const Pattern& y);
Pattern operator*(const Pattern& x, const Pattern& y);
Pattern operator/(const Pattern& x, const Pattern& y);
inline Pattern operator|(const Pattern& x, const Pattern& y) { return Pattern::any_of({x, y}); }

/// Replaces what a pattern matches by what `replace` builds, unless that returns no value.
struct Rule {
  std::string_view name;
  Pattern pattern;
  std::function<Value(const Match&)> replace;
};
using Rules = std::vector<Rule>;

Rules join(std::initializer_list<Rules> families);

/// Tries the rules on a node, as `rewrite` wants. A rule does not apply if it would change the node's type, as when a
/// constant in the pattern enlarges the result.
Values apply_first(const Rules& rules, Node& node);

/// Applies the rules throughout a graph.
Graph apply_rules(const Graph& graph, const Rules& rules);

}  // namespace ferrule
