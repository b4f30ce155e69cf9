#include "backends/c/sequence.h"

#include <algorithm>

#include "backends/c/order.h"
#include "core/elements.h"
#include "core/text.h"

namespace ferrule::c {
namespace {

// The search counts whole buffers, so with rows that overlap, the file's own order may still be the better one.
Schedule arrange(std::vector<Code>& codes, std::vector<Buffer>& buffers, bool keeps_order) {
  std::vector<Step> steps;
  for (const Code& code : codes) steps.push_back(code.step);
  std::vector<Buffer> other_buffers = buffers;
  const std::vector<size_t> order = keeps_order ? std::vector<size_t>() : leanest_order(steps, buffers);
  Schedule schedule = plan_memory(steps, buffers);
  if (std::ranges::is_sorted(order)) return schedule;

  std::vector<Code> other_codes;
  for (const size_t step : order) other_codes.push_back(codes[step]);
  std::ranges::transform(other_codes, steps.begin(), &Code::step);
  Schedule reordered = plan_memory(steps, other_buffers);
  if (reordered.arena_bytes >= schedule.arena_bytes) return schedule;
  codes = std::move(other_codes);
  buffers = std::move(other_buffers);
  return reordered;
}

/// The end of a long name tells more than its start.
std::string shortened(const std::string& label) {
  constexpr size_t kLongest = 110;
  return label.size() <= kLongest ? label : "node \"..." + label.substr(label.size() - kLongest + 9);
}

/// Defines a step's function, and returns the statement that calls it.
std::string call_of(Unit& unit, const Code& code, const std::vector<Buffer>& buffers) {
  Names parameters;
  Names arguments;
  for (const Code::Parameter& parameter : code.parameters) {
    const Buffer& buffer = buffers[parameter.buffer];
    parameters.push_back(
        fmt::format("{}{} *{}", parameter.is_written ? "" : "const ", type_name(parameter.dtype), parameter.name));
    arguments.push_back(buffer.address.empty() ? fmt::format("(void *)(arena + {})", buffer.offset) : buffer.address);
  }
  if (code.step.rows > 1) {
    parameters.emplace_back("int row");
    arguments.emplace_back("row");
  }
  const std::string name = unit.function(code.can_fail ? "FR_STEP bool" : "FR_STEP void", "step_" + code.stem,
                                         shortened(code.label), join(parameters), code.body(buffers));
  return code.can_fail ? fmt::format("if (!{}) return false;", call(name, arguments)) : call(name, arguments) + ";";
}

std::string run(Unit& unit, const Group& group, const std::vector<Code>& codes, const std::vector<Buffer>& buffers) {
  if (group.first == group.last) {
    const Code& code = codes[group.first];
    const std::string loop = fmt::format("for (int row = 0; row < {}; ++row) ", code.step.rows);
    return (code.step.rows > 1 ? loop : "") + call_of(unit, code, buffers) + "\n";
  }
  Sizes turns;
  for (const auto& [step, row] : group.calls)
    turns.insert(turns.end(), {static_cast<int64_t>(step - group.first), row});
  const std::string table = unit.constant("turns", narrowest(make_tensor(DType::i32, {std::ssize(turns)}, turns)));
  std::string text = fmt::format(
      "/* These take turns, and pass rows through rings. */\n"
      "for (int turn = 0; turn < {0}; turn += 2) {{\nconst int row = {1}[turn + 1];\nswitch ({1}[turn]) {{\n",
      turns.size(), table);
  for (size_t step = group.first; step <= group.last; ++step)
    text += fmt::format("case {}: {} break;\n", step - group.first, call_of(unit, codes[step], buffers));
  return text + "}\n}\n";
}

}  // namespace

std::string write_sequence(Unit& unit, std::vector<Code> codes, std::vector<Buffer> buffers, Routine& routine) {
  routine.can_fail = std::ranges::any_of(codes, &Code::can_fail);
  // A check guards the steps after it, though they do not read from it.
  const Schedule schedule = arrange(codes, buffers, routine.can_fail);
  expect(schedule.arena_bytes <= INT32_MAX, "the arena takes over 2 GiB, which is the limit of generated C");
  routine.arena_bytes = schedule.arena_bytes;
  std::string text;
  for (const Group& group : schedule.groups) text += run(unit, group, codes, buffers);
  if (!schedule.groups.empty()) {
    const Group& fullest = schedule.groups[schedule.fullest_group];
    for (size_t step = fullest.first; step <= fullest.last; ++step) {
      if (std::ranges::count(routine.peak, codes[step].label) == 0) routine.peak.push_back(codes[step].label);
    }
  }
  return text + (routine.can_fail ? "return true;\n" : "");
}

Tensor narrowest(const Tensor& tensor) {
  const DType own = tensor.dtype();
  if (!is_integer(own) || size_of(own) == 1 || own == DType::u64 || tensor.size() == 0) return tensor;
  const Sizes values = widen<int64_t>(tensor);
  const auto [low, high] = std::ranges::minmax(values);
  for (const DType dtype : {DType::i8, DType::u8, DType::i16, DType::u16, DType::i32}) {
    if (size_of(dtype) < size_of(own) && static_cast<double>(low) >= lowest_of(dtype) &&
        static_cast<double>(high) <= highest_of(dtype))
      return make_tensor(dtype, tensor.shape(), values);
  }
  return tensor;
}

}  // namespace ferrule::c
