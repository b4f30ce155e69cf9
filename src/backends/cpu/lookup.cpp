// A function from one byte to another has only 256 values, so however long its formula is, it runs as a table.
#include <algorithm>
#include <ranges>

#include "backends/cpu/fusion.h"
#include "backends/cpu/kernels.h"
#include "backends/cpu/simd/bytes.h"
#include "ir/interpreter.h"
#include "ops/movement.h"
#include "ops/quantized.h"
#include "rewrite/tabulate.h"

namespace ferrule::cpu {
namespace {

bool is_byte(Value value) { return value.dtype() == DType::u8 || value.dtype() == DType::i8; }
bool is_number(Value value) { return value.node->is_constant && product(value.shape()) == 1; }

/// Whether a value is a function of each element of its operands, and the same one everywhere.
bool is_uniform(Value value) {
  const Values& in = value.node->inputs;
  if (const auto* requantize = value.as<Requantize>()) return requantize->factors.size() == 1;
  if (value.as<Quantize>() || value.as<Dequantize>()) return std::all_of(in.begin() + 1, in.end(), is_number);
  if (value.as<Gather>()) return in[0].node->is_constant && in[0].rank() == 1;
  return value.as<Unary>() || value.as<Binary>() || value.as<Select>() || value.as<Cast>() || value.as<Activation>() ||
         value.as<QuantizedBinary>() || value.as<Lookup>();
}

/// The operands that vary from element to element.
Values arguments(Value value) {
  Values varying(value.node->inputs.begin() + (value.as<Gather>() ? 1 : 0), value.node->inputs.end());
  std::erase_if(varying, is_number);
  return varying;
}

/// The earliest bytes of which alone a value is a function, or no value. It looks at no more than `budget` nodes.
Value find_source(Value value, int& budget) {
  if (value.node->is_constant) return {};
  Value source;
  for (const Value argument : --budget > 0 && is_uniform(value) ? arguments(value) : Values()) {
    const Value own = find_source(argument, budget);
    if (!own || (source && own != source) || own.shape() != value.shape()) return is_byte(value) ? value : Value();
    source = own;
  }
  return source || !is_byte(value) ? source : value;
}

Value tabulate(Value result) {
  int budget = 64;
  const Value source = find_source(result, budget);
  if (!source || source == result) return {};
  Lookup op{result.dtype(), {}};
  try {
    std::copy_n(evaluate(for_every_byte(result, source)).data(), 256, op.table.begin());
  } catch (const Error&) {
    return {};  // Such as an index out of range, which the bytes of a real call may never reach.
  }
  const bool is_idle =
      source.dtype() == op.to && std::ranges::equal(op.table, std::views::iota(0, 256), {},
                                                    [](std::byte entry) { return std::to_integer<int>(entry); });
  return is_idle ? source : result.builder().add(op, {source});
}

class LookupTask final : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& view) { return view.pitch().has_value(); }

  LookupTask(const Lookup& op, std::span<const View> operands)
      : op_(op), in_pitch_(*operands[0].pitch()), out_pitch_(*operands[1].pitch()), width_(operands[0].columns()) {
    name = "lookup";
    rows = operands[0].rows();
    makes_rows = true;
    streamed_input = overwritable_input = 0;
    cycles = pass_cycles(operands[0].size()) / 4;
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    const int64_t together = in_pitch_ == width_ && out_pitch_ == width_ ? range.size() : 1;
    for (int64_t row = range.begin; row < range.end; row += together) {
      simd::look_up(op_.table, frame.operands[0] + row * in_pitch_, together * width_,
                    frame.operands[1] + row * out_pitch_);
    }
  }

 private:
  const Lookup& op_;
  int64_t in_pitch_;
  int64_t out_pitch_;
  int64_t width_;
};

}  // namespace

Value Lookup::lower(Builder& b, const Values& in) const {
  const Tensor entries(to, {256});
  std::ranges::copy(table, entries.data());
  return gather(b.constant(entries), cast(cast(in[0], DType::u8), DType::i64), 0);
}

Rules lookup_rules() {
  const Pattern bytes([](Value value) { return is_byte(value) && !value.as<Lookup>(); }, {});
  const Pattern moved([](Value value) { return value.as<Slice>() || value.as<Reshape>(); }, {});
  const Pattern looked_up = patterns::made_by<Lookup>({moved});
  const Pattern turned = patterns::made_by<Transpose>({looked_up});
  return {
      // The moves then become one copy.
      {"look-up-after-moving", turned,
       [=](const Match& m) {
         Builder& b = m[moved].builder();
         return b.add(m[looked_up].node->op, {b.add(m[turned].node->op, {m[moved]})});
       }},
      {"tabulate-bytes", bytes, [=](const Match& m) { return tabulate(m[bytes]); }},
  };
}

std::unique_ptr<Kernel> lookup_kernel(const Node& node) { return plain_kernel<Lookup, LookupTask, true>(node); }

}  // namespace ferrule::cpu
