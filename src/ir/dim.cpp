#include "ir/dim.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <numeric>
#include <utility>

namespace ferrule {
namespace {

// These bound the work that a file can cause; real models stay far below them.
constexpr int kMaxDepth = 1000;
constexpr size_t kMaxTerms = 4096;
constexpr size_t kLongestText = 200;

size_t mix(size_t seed, size_t value) {
  seed = (seed ^ value) * 0x9E3779B97F4A7C15;
  return seed ^ seed >> 29;
}

/// Where an atom is or belongs, in a list of atoms and their values that is sorted by address.
template <class List>
auto place_of(List& list, const void* atom) {
  return std::ranges::lower_bound(list, atom, {},
                                  [](const auto& entry) -> const void* { return std::to_address(entry.first); });
}

struct Range {
  double low, high;

  Range operator*(Range other) const {
    const auto [least, most] = std::minmax({low * other.low, low * other.high, high * other.low, high * other.high});
    return {std::max(least, -1e150), std::min(most, 1e150)};  // Finite, so that a product with 0 is never NaN.
  }
};

}  // namespace

struct Dim::Atom {
  enum class Kind : uint8_t { symbol, floor_div, min, broadcast };  // In the order of `Step::Kind`.

  Kind kind;
  Dim a, b;  // A symbol's `a` is its serial number.
  Range range;
  std::string text = {};
  size_t hash = 0;
  int depth = 0;
  /// Atoms that were found equal come to share this, or else comparing formulas could double at each level.
  mutable int64_t identity = 0;

  static bool same(const std::shared_ptr<const Atom>& x, const std::shared_ptr<const Atom>& y) {
    if (x->hash != y->hash) return false;
    const std::atomic_ref first(x->identity);
    const std::atomic_ref second(y->identity);
    if (first == second) return true;
    if (x->kind != y->kind || x->a != y->a || x->b != y->b) return false;
    first = second = std::min(first.load(), second.load());
    return true;
  }
};

/// A coefficient times a product of atoms, which are sorted by hash.
struct Dim::Term {
  int64_t coefficient;
  std::vector<std::shared_ptr<const Atom>> atoms;

  size_t key() const {
    size_t key = 1;
    for (const auto& atom : atoms) key = mix(key, atom->hash);
    return key;
  }
  bool is_like(const Term& other) const { return std::ranges::equal(atoms, other.atoms, Atom::same); }
};

struct Dim::Terms {
  std::vector<Term> list;
  Range range = {0, 0};
  size_t hash = 0;
  int depth = 0;
};

Dim::Dim(int64_t constant, std::vector<Term> terms) : constant_(constant) {
  std::ranges::sort(terms, {}, &Term::key);
  Terms sum;
  for (Term& term : terms) {
    if (term.atoms.empty()) {
      constant_ = checked_add(constant_, term.coefficient);
    } else if (!sum.list.empty() && sum.list.back().is_like(term)) {
      sum.list.back().coefficient = checked_add(sum.list.back().coefficient, term.coefficient);
    } else {
      sum.list.push_back(std::move(term));
    }
  }
  std::erase_if(sum.list, [](const Term& term) { return term.coefficient == 0; });
  for (const Term& term : sum.list) {
    Range range = {static_cast<double>(term.coefficient), static_cast<double>(term.coefficient)};
    for (const auto& atom : term.atoms) {
      range = range * atom->range;
      sum.depth = std::max(sum.depth, atom->depth + static_cast<int>(term.atoms.size()));
    }
    sum.range = {sum.range.low + range.low, sum.range.high + range.high};
    sum.hash = mix(mix(sum.hash, term.key()), term.coefficient);
  }
  expect(sum.depth <= kMaxDepth && sum.list.size() <= kMaxTerms, "a size's formula is too large");
  if (!sum.list.empty()) terms_ = std::make_shared<const Terms>(std::move(sum));
}

Dim Dim::of(Atom atom) {
  if (atom.range.low == atom.range.high && std::abs(atom.range.low) < kLimit) return std::llround(atom.range.low);
  if (atom.kind != Atom::Kind::symbol) {
    if (atom.kind != Atom::Kind::floor_div && atom.a.hash() > atom.b.hash()) std::swap(atom.a, atom.b);
    constexpr std::array<std::string_view, 4> kNames = {"", "div", "min", "broadcast"};
    atom.text = fmt::format("{}({},{})", kNames[static_cast<size_t>(atom.kind)], atom.a, atom.b);
    if (atom.text.size() > kLongestText) atom.text = atom.text.substr(0, kLongestText / 2) + "...)";
  }
  static std::atomic<int64_t> made = 0;
  atom.identity = ++made;
  atom.hash = mix(mix(static_cast<size_t>(atom.kind), atom.a.hash()), atom.b.hash());
  for (const Dim* operand : {&atom.a, &atom.b}) {
    if (operand->terms_) atom.depth = std::max(atom.depth, operand->terms_->depth);
  }
  return {0, {Term{1, {std::make_shared<const Atom>(std::move(atom))}}}};
}

Dim Dim::symbol(std::string name) {
  static std::atomic<int64_t> serial = 0;
  return of({Atom::Kind::symbol, ++serial, 0, {0, kLimit}, name.empty() ? "?" : std::move(name)});
}

Dim Dim::signed_symbol() {
  Atom atom = *symbol().as_atom();
  atom.range.low = -atom.range.high;
  return of(std::move(atom));
}

std::span<const Dim::Term> Dim::terms() const { return terms_ ? terms_->list : std::span<const Term>(); }

const Dim::Atom* Dim::as_atom() const {
  const bool lone = constant_ == 0 && terms().size() == 1 && terms()[0].coefficient == 1;
  return lone && terms()[0].atoms.size() == 1 ? terms()[0].atoms[0].get() : nullptr;
}

bool Dim::is_symbol() const { return as_atom() != nullptr && as_atom()->kind == Atom::Kind::symbol; }

Dim::Step Dim::last_step() const {
  if (is_constant()) return {Step::Kind::leaf};
  if (constant_ != 0) return {Step::Kind::add, *this - constant_, constant_};
  if (const Atom* atom = as_atom()) return {static_cast<Step::Kind>(atom->kind), atom->a, atom->b};
  const Term& term = terms()[0];
  if (terms().size() > 1) {
    const Dim half(0, {terms().begin(), terms().begin() + std::ssize(terms()) / 2});
    return {Step::Kind::add, half, *this - half};
  }
  if (term.coefficient != 1) return {Step::Kind::mul, Dim(0, {{1, term.atoms}}), term.coefficient};
  return {Step::Kind::mul, Dim(0, {{1, {term.atoms[0]}}}), Dim(0, {{1, {term.atoms.begin() + 1, term.atoms.end()}}})};
}

int64_t Dim::value() const {
  if (!is_constant()) throw NeedsInputs{};
  return constant_;
}

double Dim::lowest() const { return static_cast<double>(constant_) + (terms_ ? terms_->range.low : 0); }
double Dim::highest() const { return static_cast<double>(constant_) + (terms_ ? terms_->range.high : 0); }
size_t Dim::hash() const { return mix(terms_ ? terms_->hash : 0, constant_); }

bool operator==(const Dim& a, const Dim& b) {
  if (a.constant_ != b.constant_) return false;
  return a.terms_ == b.terms_ || std::ranges::equal(a.terms(), b.terms(), [](const auto& x, const auto& y) {
           return x.coefficient == y.coefficient && x.is_like(y);
         });
}

Dim operator+(const Dim& a, const Dim& b) {
  Dim sum = a.is_constant() ? b : a;
  sum.constant_ = checked_add(a.constant_, b.constant_);
  if (a.is_constant() || b.is_constant()) return sum;
  std::vector<Dim::Term> terms = a.terms_->list;
  terms.insert(terms.end(), b.terms().begin(), b.terms().end());
  return {sum.constant_, std::move(terms)};
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return checked_mul(a.constant_, b.constant_);
  if (a == 1 || b == 0) return b;
  if (b == 1 || a == 0) return a;
  std::vector<Dim::Term> terms;
  for (const Dim::Term& y : b.terms()) terms.push_back({checked_mul(a.constant_, y.coefficient), y.atoms});
  for (const Dim::Term& x : a.terms()) {
    terms.push_back({checked_mul(x.coefficient, b.constant_), x.atoms});
    for (const Dim::Term& y : b.terms()) {
      Dim::Term& term = terms.emplace_back(Dim::Term{checked_mul(x.coefficient, y.coefficient), x.atoms});
      term.atoms.insert(term.atoms.end(), y.atoms.begin(), y.atoms.end());
      std::ranges::sort(term.atoms, {}, [](const auto& atom) { return atom->hash; });
    }
    expect(terms.size() <= kMaxTerms, "a size's formula is too large");
  }
  return {checked_mul(a.constant_, b.constant_), std::move(terms)};
}

/// The quotient, if the divisor's atoms are in every term; its coefficient is left for the caller.
std::optional<Dim> Dim::divide_exactly(const Term& divisor) const {
  if (constant_ != 0) return std::nullopt;
  std::vector<Term> quotient(terms().begin(), terms().end());
  for (Term& term : quotient) {
    for (const auto& atom : divisor.atoms) {
      const auto found = std::ranges::find_if(term.atoms, [&](const auto& own) { return Atom::same(own, atom); });
      if (found == term.atoms.end()) return std::nullopt;
      term.atoms.erase(found);
    }
  }
  return Dim(0, std::move(quotient));
}

Dim floor_div(const Dim& a, const Dim& b) {
  using Atom = Dim::Atom;
  if (!b.is_constant()) {
    if (b.constant_ == 0 && b.terms().size() == 1) {
      if (const auto quotient = a.divide_exactly(b.terms()[0])) return floor_div(*quotient, b.terms()[0].coefficient);
    } else if (a.terms().size() >= b.terms().size()) {
      // Try each term of `a` as the multiple of the first term of `b`.
      for (const Dim::Term& term : a.terms()) {
        const auto multiple = Dim(0, {term}).divide_exactly(b.terms()[0]);
        if (!multiple) continue;
        const Dim quotient = floor_div(*multiple, b.terms()[0].coefficient);
        if (quotient * b == a) return quotient;
      }
    }
    const double most = std::max(std::abs(a.lowest()), std::abs(a.highest()));
    return Dim::of({Atom::Kind::floor_div, a, b, {a.lowest() >= 0 && b.lowest() >= 0 ? 0 : -most, most}});
  }
  int64_t divisor = b.constant_;
  expect(divisor != 0, "a size is divided by zero");
  if (divisor < 0) return floor_div(-a, -b);

  // Whole multiples of the divisor come out, and what is left shares no factor with it.
  std::vector<Dim::Term> whole;
  std::vector<Dim::Term> rest;
  int64_t factor = divisor;
  for (const Dim::Term& term : a.terms()) {
    const bool divisible = term.coefficient % divisor == 0;
    (divisible ? whole : rest).push_back({divisible ? term.coefficient / divisor : term.coefficient, term.atoms});
    factor = std::gcd(factor, term.coefficient);
  }
  Dim quotient(floor_div(a.constant_, divisor), std::move(whole));
  if (rest.empty()) return quotient;
  for (Dim::Term& term : rest) term.coefficient /= factor;
  const int64_t remainder = (a.constant_ % divisor + divisor) % divisor / factor;
  const Dim numerator(0, std::move(rest));
  divisor /= factor;
  if (const Atom* inner = numerator.as_atom(); inner && inner->kind == Atom::Kind::floor_div && inner->b.lowest() > 0) {
    return quotient + floor_div(inner->a + inner->b * remainder, inner->b * divisor);
  }
  const Dim dividend = numerator + remainder;
  const auto divide = [&](double bound) { return std::floor(bound / static_cast<double>(divisor)); };
  return quotient +
         Dim::of({Atom::Kind::floor_div, dividend, divisor, {divide(dividend.lowest()), divide(dividend.highest())}});
}

Dim min(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::min(a.constant_, b.constant_);
  if (a.highest() <= b.lowest()) return a;
  if (b.highest() <= a.lowest()) return b;
  const Dim difference = a - b;
  if (difference.highest() <= 0) return a;
  if (difference.lowest() >= 0) return b;
  for (const auto& [outer, inner] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    const Dim::Atom* atom = outer->as_atom();
    if (atom && atom->kind == Dim::Atom::Kind::min && (atom->a == *inner || atom->b == *inner)) return *outer;
  }
  return Dim::of({Dim::Atom::Kind::min, a, b, {std::min(a.lowest(), b.lowest()), std::min(a.highest(), b.highest())}});
}

Dim max(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return std::max(a.value(), b.value());
  if (a.lowest() >= b.highest()) return a;  // Also keeps the lowest integer from being negated.
  return b.lowest() >= a.highest() ? b : -min(-a, -b);
}

Dim less(const Dim& a, const Dim& b) {
  if (a.is_constant() && b.is_constant()) return a.value() < b.value() ? 1 : 0;
  if (a.highest() < b.lowest()) return 1;
  return a.lowest() >= b.highest() ? 0 : clamp(b - a, 0, 1);
}

Dim broadcast(const Dim& a, const Dim& b) {
  if (a == b || b == 1) return a;
  if (a == 1 || b.is_constant()) return b;
  if (a.is_constant()) return a;
  for (const auto& [outer, inner] : {std::pair(&a, &b), std::pair(&b, &a)}) {
    const Dim::Atom* atom = outer->as_atom();
    if (atom && atom->kind == Dim::Atom::Kind::broadcast && (atom->a == *inner || atom->b == *inner)) return *outer;
  }
  return Dim::of({Dim::Atom::Kind::broadcast, a, b, {0, std::max(a.highest(), b.highest())}});
}

std::string to_string(const Dim& dim) {
  std::vector<std::string> terms;
  for (const Dim::Term& term : dim.terms()) {
    std::vector<std::string_view> factors;
    for (const auto& atom : term.atoms) factors.emplace_back(atom->text);
    std::ranges::sort(factors);  // The order by hash differs from one load to the next.
    std::string text = term.coefficient == 1    ? "+"
                       : term.coefficient == -1 ? "-"
                                                : fmt::format("{:+}*", term.coefficient);
    for (size_t i = 0; i < factors.size(); ++i) text += fmt::format("{}{}", i > 0 ? "*" : "", factors[i]);
    terms.push_back(std::move(text));
  }
  std::ranges::sort(terms);
  if (dim.constant_ != 0 || terms.empty()) terms.push_back(fmt::format("{:+}", dim.constant_));
  const std::string text = std::accumulate(terms.begin(), terms.end(), std::string());
  return text.substr(text[0] == '+' ? 1 : 0);
}

Dim product(std::span<const Dim> shape) {
  return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies());
}

bool is_constant(const Shape& shape) { return std::ranges::all_of(shape, &Dim::is_constant); }

Sizes to_sizes(const Shape& shape) {
  Sizes sizes(shape.size());
  std::ranges::transform(shape, sizes.begin(), &Dim::value);
  return sizes;
}

std::string to_string(const Shape& shape) {
  std::string text;
  for (const Dim& dim : shape) text += (text.empty() ? "" : ",") + to_string(dim);
  return "[" + text + "]";
}

void Bindings::bind(const Dim& symbol, int64_t value) {
  const Dim::Atom* atom = symbol.as_atom();
  expect(value >= atom->range.low && value <= Dim::kLimit, "the size {} is out of range", value);
  const auto found = place_of(symbols_, atom);
  if (found == symbols_.end() || found->first != atom) {
    symbols_.emplace(found, atom, value);
  } else if (std::exchange(found->second, value) != value) {
    derived_.clear();
  }
}

void Bindings::bind(const Shape& shape, const Sizes& sizes) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!shape[axis].is_constant() && shape[axis].is_symbol()) bind(shape[axis], sizes[axis]);
  }
}

Sizes Bindings::operator()(const Shape& shape) {
  Sizes sizes(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) sizes[axis] = (*this)(shape[axis]);
  return sizes;
}

int64_t Bindings::evaluate(const Dim& dim) {
  int64_t sum = dim.constant_;
  for (const Dim::Term& term : dim.terms()) {
    int64_t value = term.coefficient;
    for (const auto& atom : term.atoms) value = checked_mul(value, evaluate(atom));
    sum = checked_add(sum, value);
  }
  return sum;
}

int64_t Bindings::evaluate(const std::shared_ptr<const Dim::Atom>& atom) {
  using enum Dim::Atom::Kind;
  if (atom->kind == symbol) {
    const auto found = place_of(symbols_, atom.get());
    if (found == symbols_.end() || found->first != atom.get()) throw NeedsInputs{};
    return found->second;
  }
  // Atoms are shared between formulas, so without this list the work could double at each level.
  if (const auto found = place_of(derived_, atom.get()); found != derived_.end() && found->first == atom) {
    return found->second;
  }
  const int64_t a = (*this)(atom->a);
  const int64_t b = (*this)(atom->b);
  int64_t value = a == 1 ? b : a;
  if (atom->kind == min) value = std::min(a, b);
  if (atom->kind == floor_div) value = ferrule::floor_div(Dim(a), Dim(b)).value();
  derived_.emplace(place_of(derived_, atom.get()), atom, value);
  return value;
}

}  // namespace ferrule
