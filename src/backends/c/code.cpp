#include <algorithm>

#include "backends/c/function.h"
#include "core/text.h"

namespace ferrule::c {
namespace {

std::string pointer(std::vector<Code::Parameter>& parameters, const Place& place, bool is_written) {
  const auto index = std::ranges::find(parameters, place.buffer, &Code::Parameter::buffer) - parameters.begin();
  if (index == std::ssize(parameters)) parameters.push_back({place.buffer, place.dtype, is_written});
  return fmt::format("p{}", index);
}

}  // namespace

std::string Code::read(const Place& place, int64_t line, Sweep sweep) {
  step.reads.push_back({place.buffer, line * static_cast<int64_t>(size_of(place.dtype)), sweep});
  return pointer(parameters, place, false);
}

std::string Code::write(const Place& place) {
  step.writes.push_back(place.buffer);
  return pointer(parameters, place, true);
}

std::string Code::loop(const std::string& begin, const std::string& end) {
  std::string name = fmt::format("i{}", open_loops++);
  line("for (int {0} = {1}; {0} < {2}; ++{0}) {{", name, begin, end);
  return name;
}

void Code::close(int depth) {
  for (; open_loops > depth; --open_loops) line("}}");
}

std::string Code::define(DType dtype, const std::string& value, bool is_constant) {
  std::string name = fmt::format("t{}", variables++);
  line("{}{} {} = {};", is_constant ? "const " : "", type_name(dtype), name, value);
  return name;
}

std::string offset_of(const std::vector<std::string>& index, const Sizes& strides, int64_t start) {
  std::vector<std::string> terms;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (index[axis] == "0" || strides[axis] == 0) continue;
    terms.push_back(strides[axis] == 1 ? index[axis] : fmt::format("{} * {}", index[axis], strides[axis]));
  }
  if (terms.empty()) return std::to_string(start);
  return join(terms, " + ") + (start == 0 ? "" : fmt::format(" {} {}", start < 0 ? '-' : '+', std::abs(start)));
}

void copy_box(Code& code, const std::string& to, const plan::Layout& target, const std::string& from,
              const plan::Layout& source) {
  const int depth = code.open_loops;
  std::vector<std::string> index;
  for (const int64_t size : source.sizes) index.push_back(code.loop(size));
  code.line("{}[{}] = {}[{}];", to, offset_of(index, target.strides, target.offset), from,
            offset_of(index, source.strides, source.offset));
  code.close(depth);
}

}  // namespace ferrule::c
