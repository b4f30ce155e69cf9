#include "backends/c/symbols.h"

#include <algorithm>
#include <cmath>

namespace ferrule::c {
namespace {

using Kind = Dim::Step::Kind;

Range intersection(Range a, Range b) { return {std::max(a.low, b.low), std::min(a.high, b.high)}; }

Range hull(std::initializer_list<double> values) { return {std::min(values), std::max(values)}; }

Range combine(Kind kind, Range a, Range b) {
  switch (kind) {
    case Kind::add: return {a.low + b.low, a.high + b.high};
    case Kind::mul: return hull({a.low * b.low, a.low * b.high, a.high * b.low, a.high * b.high});
    case Kind::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Kind::broadcast: return hull({a.low, a.high, b.low, b.high});
    default: break;
  }
  if (b.low < 1) return hull({a.low, a.high, -a.low, -a.high});
  const Range quotients = hull({a.low / b.low, a.low / b.high, a.high / b.low, a.high / b.high});
  return {std::floor(quotients.low), std::floor(quotients.high)};
}

}  // namespace

const Symbols::Variable& Symbols::variable(const Dim& symbol) const {
  expect(variables_.contains(symbol), "a size outside this branch or loop depends on data");
  return variables_.at(symbol);
}

Symbols Symbols::only_fixed() const {
  Symbols inner;
  inner.fixed_ = fixed_;
  return inner;
}

Dim Symbols::substitute(const Dim& size, const std::function<Dim(const Dim&)>& value_of, ByDim<Dim>& done) const {
  if (size.is_constant()) return size;
  if (done.contains(size)) return done[size];
  const auto [kind, first, second] = size.last_step();
  if (kind == Kind::leaf) return fixed_.contains(size) ? Dim(fixed_.at(size)) : value_of(size);
  const Dim a = substitute(first, value_of, done);
  const Dim b = substitute(second, value_of, done);
  switch (kind) {
    case Kind::add: return done[size] = a + b;
    case Kind::mul: return done[size] = a * b;
    case Kind::min: return done[size] = min(a, b);
    case Kind::broadcast: return done[size] = broadcast(a, b);
    default: return done[size] = b == 0 ? b : floor_div(a, b);
  }
}

Dim Symbols::resolve(const Dim& size, std::optional<int64_t> others) const {
  if (fixed_.empty() && !others) return size;
  ByDim<Dim> done;
  const auto value_of = [&](const Dim& symbol) { return others ? Dim(*others) : symbol; };
  return substitute(size, value_of, done);
}

Shape Symbols::resolve(const Shape& shape) const {
  Shape resolved;
  for (const Dim& size : shape) resolved.push_back(resolve(size));
  return resolved;
}

std::vector<const Node*> Symbols::sources(const Dim& size) const {
  std::vector<const Node*> found;
  ByDim<Dim> done;
  const auto note = [&](const Dim& symbol) {
    found.push_back(variable(symbol).source);
    return symbol;
  };
  substitute(size, note, done);
  return found;
}

Range Symbols::resolved_range(const Dim& size) const {
  if (ranges_.contains(size)) return ranges_[size];
  Range found = {size.lowest(), size.highest()};
  if (limits_.contains(size)) found = intersection(found, limits_.at(size));
  if (const auto [kind, a, b] = size.last_step(); kind != Kind::leaf)
    found = intersection(found, combine(kind, resolved_range(a), resolved_range(b)));
  return ranges_[size] = found;
}

Range Symbols::range(const Dim& size) const { return resolved_range(resolve(size)); }

void Symbols::limit(const Dim& size, Range known) {
  const Dim resolved = resolve(size);
  if (resolved.is_constant()) return;
  limits_[resolved] = intersection(known, resolved_range(resolved));
  ranges_.clear();
}

int64_t Symbols::capacity(const Type& type) const {
  const Shape shape = resolve(type.shape);
  double count = 1;
  for (const Dim& size : shape) count *= std::max(range(size).high, 0.0);
  if (!is_constant(shape)) count = std::clamp(range(product(shape)).high, 0.0, count);
  if (count * static_cast<double>(size_of(type.dtype)) <= INT32_MAX) return static_cast<int64_t>(count);
  expect(is_constant(shape), "the size of {} depends on data, and has no bound", type);
  fail("{} takes over 2 GiB, which is the limit of generated C", type);
}

}  // namespace ferrule::c
