#include "backends/c/code.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "core/text.h"

namespace ferrule::c {
namespace {

std::string wrapped(const std::string& offset, const std::string& pointer) {
  return fmt::format("fr_wrap({}, {}_ring)", offset, pointer);
}

/// Drops the variables that nothing reads, as an index into a table of equal entries, and then marks the parameters.
std::string without_unused(const std::string& text, const std::vector<Code::Parameter>& parameters) {
  std::set<std::string_view> used;
  std::vector<std::string_view> lines = split(text, "\n");
  for (std::string_view& line : std::views::reverse(lines)) {
    const std::vector<std::string_view> names = identifiers(line);
    if (line.starts_with("const ") && line.ends_with(';') && !used.contains(names[2])) {
      line = {};
    } else {
      used.insert(names.begin(), names.end());
    }
  }
  std::string kept;
  for (const Code::Parameter& parameter : parameters) {
    if (!used.contains(parameter.name)) kept += fmt::format("(void){};\n", parameter.name);
  }
  for (const std::string_view line : lines) kept += line.empty() ? "" : fmt::format("{}\n", line);
  return kept;
}

}  // namespace

// A node also lists the earlier layers whose helpers it has merged with, so its own is the last.
Code::Code(const Node& node, const Symbols& symbols) : label(node.describe()), stem(node.op->name), symbols_(&symbols) {
  if (node.sources.empty()) return;
  const auto& [name, kind] = *node.sources.back();
  label = fmt::format("node \"{}\" ({})", name, kind);
  stem = as_identifier(lowercase(kind));
}

std::string Code::pointer(const Place& place, bool is_written) {
  const auto found = std::ranges::find(parameters, place.buffer, &Parameter::buffer);
  if (found != parameters.end()) return found->name;
  const std::string_view role = !place.role.empty() ? place.role : is_written ? "out" : "in";
  const auto others = std::ranges::count(parameters, role, &Parameter::role);
  const std::string name = others == 0 ? std::string(role) : fmt::format("{}{}", role, others + 1);
  parameters.push_back({place.buffer, place.dtype, is_written, role, name});
  return name;
}

std::string Code::read(const Place& place, int64_t line, Sweep sweep) {
  step.reads.push_back({place.buffer, line * static_cast<int64_t>(size_of(place.dtype)), sweep});
  return pointer(place, false);
}

std::string Code::write(const Place& place) {
  step.writes.push_back(place.buffer);
  return pointer(place, true);
}

std::string Code::row_offset(const std::string& pointer, const std::string& row, int64_t length) {
  const size_t parameter = std::ranges::find(parameters, pointer, &Parameter::name) - parameters.begin();
  row_offsets_.push_back({parameter, fmt::format("{} * {}", row, length)});
  return wrapped(row_offsets_.back().product, pointer);
}

std::string Code::size(const Dim& size) {
  const Dim resolved = symbols_->resolve(size);
  if (resolved.is_constant()) return literal(DType::i64, static_cast<double>(resolved.value()));
  const auto known = std::ranges::find(sizes_, resolved, &std::pair<Dim, std::string>::first);
  if (known != sizes_.end()) return known->second;
  using Kind = Dim::Step::Kind;
  const auto [kind, first, second] = resolved.last_step();
  if (kind == Kind::leaf) return read({symbols_->variable(resolved).buffer, DType::i64, {}, "size"}) + "[0]";
  const std::string a = this->size(first);
  const std::string b = this->size(second);
  const std::string value = kind == Kind::add         ? fmt::format("{} + {}", a, b)
                            : kind == Kind::mul       ? fmt::format("(int64_t)((uint64_t){} * (uint64_t){})", a, b)
                            : kind == Kind::min       ? call("fr_min64", {a, b})
                            : kind == Kind::floor_div ? call("fr_floor_div_int64", {a, b})
                                                      : fmt::format("{0} == 1 ? {1} : {0}", a, b);
  sizes_.emplace_back(resolved, fmt::format("n{}", sizes_.size()));
  preamble_ += fmt::format("const int64_t {} = {};\n", sizes_.back().second, value);
  return sizes_.back().second;
}

std::string Code::offset(const Names& index, const Shape& strides, const Dim& start) {
  Names terms;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] == "0" || strides[axis] == 0) continue;
    terms.push_back(strides[axis] == 1 ? index[axis] : fmt::format("{} * {}", index[axis], size(strides[axis])));
  }
  if (terms.empty()) return size(start);
  return join(terms, " + ") + (start.is_constant() ? plus(start.value()) : " + " + size(start));
}

std::string Code::loop(const std::string& begin, const std::string& end) {
  std::string name = fmt::format("i{}", open_loops_++);
  line("for (int {0} = {1}; {0} < {2}; ++{0}) {{", name, begin, end);
  return name;
}

std::string Code::loop(const Dim& count) { return count == 1 ? "0" : loop("0", size(count)); }

void Code::close(int depth) {
  for (; open_loops_ > depth; --open_loops_) line("}}");
}

std::string Code::define(DType dtype, const std::string& value, bool is_constant) {
  std::string name = fmt::format("t{}", variables_++);
  line("{}{} {} = {};", is_constant ? "const " : "", type_name(dtype), name, value);
  return name;
}

void Code::require(const std::string& condition) {
  can_fail = true;
  line("if (!({})) return false;", condition);
}

std::string Code::body(const std::vector<Buffer>& buffers) const {
  std::set<std::string> rings;
  std::string text = without_unused(preamble_ + text_, parameters) + (can_fail ? "return true;\n" : "");
  for (const auto& [number, product] : row_offsets_) {
    const Parameter& parameter = parameters[number];
    const auto ring = buffers[parameter.buffer].ring_bytes / static_cast<int64_t>(size_of(parameter.dtype));
    if (ring == 0) {
      text = replaced(std::move(text), wrapped(product, parameter.name), product);
    } else {
      rings.insert(fmt::format("{}_ring = {}", parameter.name, ring));
    }
  }
  return rings.empty() ? text : fmt::format("enum {{ {} }};\n{}", join({rings.begin(), rings.end()}), text);
}

}  // namespace ferrule::c
