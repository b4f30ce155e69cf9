#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/sizes.h"

namespace ferrule {

class Bindings;

/// Thrown where building a graph needs what only a call can tell, such as a rank that depends on a size or on an
/// input's values. The runtime then builds again for each call, with the shapes of all inputs and the values of these.
struct NeedsInputs {
  std::vector<std::string> values = {};
};

/// A size: an integer, or a polynomial over symbols and over quotients, minima and broadcasts of other sizes. It is
/// kept in a normal form, so `==` means "provably equal"; two sizes that differ may still agree at run time.
class Dim {
 public:
  Dim(int64_t value = 0) : constant_(value) {}  // NOLINT(google-explicit-constructor)

  /// A new unknown that is at least 0. The name is only for display: no two symbols are equal.
  static Dim symbol(std::string name = {});
  /// A new unknown of either sign.
  static Dim signed_symbol();
  /// No symbol's magnitude exceeds this.
  static constexpr int64_t kLimit = int64_t{1} << 52;

  bool is_constant() const { return !terms_; }
  bool is_symbol() const;
  /// The value of a constant; throws `NeedsInputs` for any other size.
  int64_t value() const;

  /// Bounds that hold for all values of the symbols.
  double lowest() const;
  double highest() const;

  size_t hash() const;

  /// The last step in computing the size, for code that writes formulas out. A constant addend or factor comes second.
  struct Step;
  Step last_step() const;

  friend bool operator==(const Dim& a, const Dim& b);
  friend Dim operator+(const Dim& a, const Dim& b);
  friend Dim operator*(const Dim& a, const Dim& b);
  friend Dim floor_div(const Dim& a, const Dim& b);
  friend Dim min(const Dim& a, const Dim& b);
  /// The size that `a` and `b` broadcast to, given that they do.
  friend Dim broadcast(const Dim& a, const Dim& b);
  friend std::string to_string(const Dim& dim);

 private:
  friend class Bindings;
  struct Atom;
  struct Term;
  struct Terms;

  Dim(int64_t constant, std::vector<Term> terms);
  static Dim of(Atom atom);
  std::span<const Term> terms() const;
  const Atom* as_atom() const;
  std::optional<Dim> divide_exactly(const Term& divisor) const;

  int64_t constant_;
  std::shared_ptr<const Terms> terms_;
};

struct Dim::Step {
  enum class Kind : uint8_t { leaf, floor_div, min, broadcast, add, mul } kind;  ///< A leaf is a constant or a symbol.
  Dim a, b;
};

Dim floor_div(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
inline Dim operator-(const Dim& a) { return a * -1; }
inline Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
inline Dim ceil_div(const Dim& a, const Dim& b) { return b.lowest() > 0 ? floor_div(a + b - 1, b) : -floor_div(-a, b); }
Dim max(const Dim& a, const Dim& b);
inline Dim clamp(const Dim& a, const Dim& low, const Dim& high) { return min(max(a, low), high); }

/// Conditions are sizes that are 0 or 1.
Dim less(const Dim& a, const Dim& b);
inline Dim equal(const Dim& a, const Dim& b) { return 1 - less(a, b) - less(b, a); }
inline Dim select(const Dim& condition, const Dim& yes, const Dim& no) {
  return condition * yes + (1 - condition) * no;
}

using Shape = std::vector<Dim>;

Dim product(std::span<const Dim> shape);
bool is_constant(const Shape& shape);
inline Shape to_shape(const Sizes& sizes) { return {sizes.begin(), sizes.end()}; }
/// The values of constant sizes; throws `NeedsInputs` if any is symbolic.
Sizes to_sizes(const Shape& shape);
std::string to_string(const Shape& shape);

/// The values that symbols have in one run.
class Bindings {
 public:
  using Symbols = std::vector<std::pair<const void*, int64_t>>;

  /// Gives a symbol its value, in place of any that it had.
  void bind(const Dim& symbol, int64_t value);
  /// Binds each size of `shape` that is a lone symbol.
  void bind(const Shape& shape, const Sizes& sizes);

  int64_t operator()(const Dim& dim) { return dim.is_constant() ? dim.constant_ : evaluate(dim); }
  Sizes operator()(const Shape& shape);

  /// Equal lists give every size the same value.
  const Symbols& symbols() const { return symbols_; }

 private:
  int64_t evaluate(const Dim& dim);
  int64_t evaluate(const std::shared_ptr<const Dim::Atom>& atom);

  Symbols symbols_;
  std::vector<std::pair<std::shared_ptr<const Dim::Atom>, int64_t>> derived_;
};

}  // namespace ferrule

template <>
struct fmt::formatter<ferrule::Dim> : ferrule::FormatAsString {};
template <>
struct fmt::formatter<ferrule::Shape> : ferrule::FormatAsString {};
