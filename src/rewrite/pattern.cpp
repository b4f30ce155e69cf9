#include "rewrite/pattern.h"

#include <algorithm>
#include <cmath>

#include "ir/rewriter.h"

namespace ferrule {

struct Pattern::Form {
  Test test;  ///< None for alternatives.
  std::vector<Pattern> parts;
  bool commutes;
};

Pattern::Pattern(Test test, std::vector<Pattern> operands, bool commutes)
    : form_(std::make_shared<const Form>(Form{std::move(test), std::move(operands), commutes})) {}

Pattern::Pattern(double number)
    : Pattern(
          [number, tolerance = number == std::floor(number) ? 0 : 1e-6 * std::abs(number)](Value value) {
            const std::optional<double> found = scalar_of(value);
            return found && std::abs(*found - number) <= tolerance;
          },
          {}) {}

Pattern Pattern::any_of(std::vector<Pattern> forms) { return {nullptr, std::move(forms)}; }

bool Match::find(const Pattern& pattern, Value value, const std::function<bool(const Match&)>& accept) {
  if (pattern.form_->test && !pattern.form_->test(value)) return false;  // Nearly every attempt ends here.
  Match match;
  return match.bind(pattern, value, [&] { return match.is_self_contained(value) && accept(match); });
}

Value Match::operator[](const Pattern& part) const {
  const auto found = std::ranges::find(bound_, part.form_.get(), &decltype(bound_)::value_type::first);
  return found != bound_.end() ? found->second : Value();
}

double Match::number(const Pattern& part, double if_absent) const {
  return (*this)[part] ? scalar_of((*this)[part]).value_or(if_absent) : if_absent;
}

bool Match::bind(const Pattern& pattern, Value value, const Next& next) {
  if (const Value earlier = (*this)[pattern]) return earlier == value && next();
  const Pattern::Form& form = *pattern.form_;
  if (form.test && (!form.test(value) || value.node->inputs.size() < form.parts.size())) return false;
  bound_.emplace_back(&form, value);
  const bool found =
      form.test
          ? bind_operands(form, value, 0, false, next) || (form.commutes && bind_operands(form, value, 0, true, next))
          : std::ranges::any_of(form.parts, [&](const Pattern& alternative) { return bind(alternative, value, next); });
  bound_.pop_back();
  return found;
}

bool Match::bind_operands(const Pattern::Form& form, Value value, size_t first, bool swapped, const Next& next) {
  if (first == form.parts.size()) return next();
  return bind(form.parts[first], value.operand(swapped ? 1 - first : first),
              [&] { return bind_operands(form, value, first + 1, swapped, next); });
}

bool Match::is_self_contained(Value root) const {
  Values inner;
  for (const auto& [form, value] : bound_) {
    if (form->test && !form->parts.empty() && std::ranges::count(inner, value) == 0) inner.push_back(value);
  }
  return std::ranges::all_of(inner, [&](Value value) {
    int64_t reads = 0;
    for (const Value reader : inner) reads += std::ranges::count(reader.node->inputs, value);
    return value == root || result_of(value).readers <= reads;
  });
}

namespace patterns {

Pattern any_constant() {
  return {[](Value value) { return value.node->is_constant; }, {}};
}

Pattern any_scalar() {
  return {[](Value value) { return scalar_of(value).has_value(); }, {}};
}

Pattern apply(Unary::Kind kind, const Pattern& x) {
  return made_by<Unary>({x}, [kind](const Unary& op) { return op.kind == kind; });
}

Pattern apply(Binary::Kind kind, const Pattern& x, const Pattern& y) {
  using enum Binary::Kind;
  return {[kind](Value value) { return value.as<Binary>() != nullptr && value.as<Binary>()->kind == kind; },
          {x, y},
          kind == add || kind == mul || kind == min || kind == max};
}

Pattern scaled(const Pattern& x, double factor) { return (x * factor) | (x / (1 / factor)); }

Pattern product(const Pattern& a, const Pattern& b, const Pattern& c) {
  return Pattern::any_of({a * b * c, a * c * b, b * c * a});
}

}  // namespace patterns

Pattern operator+(const Pattern& x, const Pattern& y) { return patterns::apply(Binary::Kind::add, x, y); }
Pattern operator-(const Pattern& x, const Pattern& y) { return patterns::apply(Binary::Kind::sub, x, y); }
Pattern operator*(const Pattern& x, const Pattern& y) { return patterns::apply(Binary::Kind::mul, x, y); }
Pattern operator/(const Pattern& x, const Pattern& y) { return patterns::apply(Binary::Kind::div, x, y); }

Rules join(std::initializer_list<Rules> families) {
  Rules all;
  for (const Rules& family : families) all.insert(all.end(), family.begin(), family.end());
  return all;
}

Values apply_first(const Rules& rules, Node& node) {
  if (node.results.size() != 1 || node.is_constant) return {};
  Value replacement;
  for (const Rule& rule : rules) {
    const bool applies = Match::find(rule.pattern, {&node}, [&](const Match& match) {
      replacement = rule.replace(match);
      return replacement && replacement.type() == node.type();
    });
    if (applies) return {replacement};
  }
  return {};
}

Graph apply_rules(const Graph& graph, const Rules& rules) {
  return rewrite(graph, [&](Builder&, Node& node) { return apply_first(rules, node); });
}

}  // namespace ferrule
