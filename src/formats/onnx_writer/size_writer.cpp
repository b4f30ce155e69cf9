#include "formats/onnx_writer/size_writer.h"

#include "core/elements.h"

namespace ferrule::onnx_writer {
namespace {

using Kind = Dim::Step::Kind;

int64_t constant_term(const Dim& size) {
  const Dim::Step step = size.last_step();
  return step.kind == Kind::add && step.b.is_constant() ? step.b.value() : 0;
}

bool is_negated(const Dim& size) {
  const Dim::Step step = size.last_step();
  return step.kind == Kind::mul && step.b.highest() < 0;
}

}  // namespace

void SizeWriter::observe(const std::string& name, const Type& type) {
  for (int axis = 0; axis < type.rank(); ++axis) {
    const Dim& size = type.shape[axis];
    if (size.is_constant() || find_exactly(size) != nullptr) continue;
    places_.insert_or_assign(size, Place{name, type, axis});
    places_.emplace(size - constant_term(size), Place{name, type, axis, constant_term(size)});
    if (constant_term(size) != 0) sums_.push_back(size);
  }
}

void SizeWriter::observe_elements(const std::string& name, const Type& type, const Shape& symbols) {
  for (int i = 0; i < std::ssize(symbols); ++i) places_.emplace(symbols[i], Place{name, type, i, 0, true});
}

const SizeWriter::Place* SizeWriter::find(const Dim& size) const {
  const auto found = places_.find(size);
  return found != places_.end() ? &found->second : outer_ != nullptr ? outer_->find(size) : nullptr;
}

const SizeWriter::Place* SizeWriter::find_exactly(const Dim& size) const {
  const Place* place = find(size);
  return place != nullptr && place->offset == 0 ? place : nullptr;
}

std::string SizeWriter::constant(const Sizes& values, bool as_scalar) {
  return statements_.constant(make_tensor(DType::i64, as_scalar ? Sizes() : Sizes{std::ssize(values)}, values));
}

std::string SizeWriter::add(std::string_view type, Names inputs, AttributeList attributes) {
  return statements_.add(type, std::move(inputs), std::move(attributes));
}

/// A vector of `count` adjacent entries, from the place on.
std::string SizeWriter::read(const Place& place, int count) {
  const DType dtype = place.type.dtype;
  std::string all = place.tensor;
  int64_t length = place.type.rank();
  if (place.in_elements || is_container(dtype)) {
    if (is_container(dtype)) all = add(dtype == DType::sequence ? "SequenceLength" : "OptionalHasElement", {all});
    if (dtype != DType::i64 && dtype != DType::sequence) all = add("Cast", {all}, {{"to", type_code(DType::i64)}});
    if (place.type.rank() != 1 || !place.in_elements) all = add("Reshape", {all, constant({-1})});
    if (dtype == DType::i64) {  // As `ReadSizes` does, so that "to the end" cannot overflow.
      all = statements_.module.opset >= 12
                ? add("Clip", {all, constant({-Dim::kLimit}, true), constant({Dim::kLimit}, true)})
                : minimum(minimum(all, constant({Dim::kLimit})), constant({-Dim::kLimit}), true);
    }
    if (place.in_elements) length = product(place.type.shape).value();
  } else if (count < length && statements_.module.opset >= 15) {
    return add("Shape", {all}, {{"start", place.index}, {"end", place.index + count}});
  } else {
    all = add("Shape", {all});
  }
  return count == length ? all : add("Slice", {all, constant({place.index}), constant({place.index + count})});
}

/// With `negated`, the maximum.
std::string SizeWriter::minimum(const std::string& a, const std::string& b, bool negated) {
  if (statements_.module.opset >= 12) return add(negated ? "Max" : "Min", {a, b});
  return add("Where", {add(negated ? "Greater" : "Less", {a, b}), a, b});
}

/// A product of sizes is multiplied out, and much shorter with its factors back.
std::optional<Dim> SizeWriter::known_factor(const Dim& size) const {
  constexpr size_t kMostTried = 16;
  if (size.last_step().kind != Kind::add) return std::nullopt;
  for (const Dim& known : std::span(sums_).last(std::min(sums_.size(), kMostTried))) {
    if (floor_div(size, known) * known == size) return known;
  }
  return outer_ != nullptr ? outer_->known_factor(size) : std::nullopt;
}

std::string SizeWriter::compute(const Dim& size) {
  if (const Place* place = find_exactly(size)) return read(*place, 1);
  if (const Place* place = find(size - constant_term(size))) {
    return add("Add", {read(*place, 1), constant({constant_term(size) - place->offset})});
  }
  if (const std::optional<Dim> factor = known_factor(size)) {
    const std::string first = single(*factor);
    return add("Mul", {first, single(floor_div(size, *factor))});
  }
  const auto [kind, a, b] = size.last_step();
  expect(kind != Kind::leaf, "no tensor has the size {}", size);
  if (kind == Kind::mul && b == -1 && a.last_step().kind == Kind::min && find(a) == nullptr) {
    const std::string first = single(-a.last_step().a);
    return minimum(first, single(-a.last_step().b), true);
  }
  if (kind == Kind::add && is_negated(a) != is_negated(b)) {
    const std::string first = single(is_negated(a) ? b : a);
    return add("Sub", {first, single(is_negated(a) ? -a : -b)});
  }
  const std::string x = single(a);
  const std::string y = single(b);
  if (kind == Kind::min) return minimum(x, y);
  if (kind == Kind::broadcast) return add("Where", {add("Equal", {x, constant({1})}), y, x});
  if (kind != Kind::floor_div) return add(kind == Kind::add ? "Add" : "Mul", {x, y});
  // ONNX Runtime turns 1 / y · z into z / y, even for integers.
  if (a == 1 && b.lowest() >= 0) return add("Div", {constant({2}), add("Add", {y, y})});
  return add("Div", {a.lowest() >= 0 && b.lowest() >= 0 ? x : add("Sub", {x, add("Mod", {x, y})}), y});
}

/// A vector of one element.
std::string SizeWriter::single(const Dim& size) {
  if (size.is_constant()) return constant({size.value()});
  if (!written_.contains(size)) written_.emplace(size, compute(size));
  return written_.at(size);
}

std::string SizeWriter::vector(const Shape& sizes) {
  Names parts;
  for (auto rest = std::span(sizes); !rest.empty();) {
    size_t count = 1;
    if (rest[0].is_constant()) {
      while (count < rest.size() && rest[count].is_constant()) ++count;
      parts.push_back(constant(to_sizes(Shape(rest.begin(), rest.begin() + std::ssize(rest.first(count))))));
    } else if (const Place* place = find_exactly(rest[0])) {
      if (!place->in_elements && place->type.shape == sizes)
        return read({place->tensor, place->type, 0}, place->type.rank());
      const auto follows = [&](size_t i) {
        const auto index = static_cast<int>(place->index + i);
        if (!place->in_elements) return index < place->type.rank() && place->type.shape[index] == rest[i];
        const Place* next = rest[i].is_symbol() ? find(rest[i]) : nullptr;
        return next != nullptr && next->in_elements && next->tensor == place->tensor && next->index == index;
      };
      while (count < rest.size() && follows(count)) ++count;
      parts.push_back(read(*place, static_cast<int>(count)));
    } else {
      parts.push_back(single(rest[0]));
    }
    rest = rest.subspan(count);
  }
  return parts.size() == 1 ? parts[0] : add("Concat", parts, {{"axis", 0}});
}

std::string SizeWriter::write(const SizeValues& sizes) {
  std::string name = vector(sizes.elements);
  if (sizes.shape.size() != 1)
    name = sizes.shape.empty() ? add("Squeeze", {name}) : add("Reshape", {name, constant(sizes.shape)});
  return sizes.dtype == DType::i64 ? name : add("Cast", {name}, {{"to", type_code(sizes.dtype)}});
}

}  // namespace ferrule::onnx_writer
