#include "backends/cpu/passes.h"

#include <numeric>

namespace ferrule::cpu {
namespace {

using Slots = std::vector<size_t>;
using Slot = std::optional<size_t>;

/// The next type up that holds every value of a type.
std::optional<DType> wider(DType type) {
  if (type == DType::boolean) return DType::u8;
  if (type == DType::f16 || type == DType::bf16) return DType::f32;
  if (!is_integer(type) || bits_of(type) == 64 || type == DType::i32) return std::nullopt;
  return bits_of(type) < 32 ? DType::i32 : DType::i64;
}

const simd::Loop* loop_of(const Op& op, const std::vector<DType>& types) {
  if (const auto* unary = op.as<Unary>()) {
    const simd::Loop* loop = simd::unary_loop(unary->kind, types[0]);
    return loop ? loop : simd::function_loop(unary->kind, types[0]);
  }
  if (const auto* binary = op.as<Binary>()) {
    return binary->kind == Binary::Kind::pow ? simd::power_loop(types[0]) : simd::binary_loop(binary->kind, types[0]);
  }
  if (op.as<Select>()) return simd::select_loop(types[1]);
  if (types.size() < 3 || types[1] != DType::f32) return nullptr;
  if (const auto* to = op.as<Quantize>(); to != nullptr && types[0] == DType::f32 && to->granularity.block == 0)
    return simd::quantize_loop(to->to, to->ties_away);
  if (const auto* to = op.as<Dequantize>(); to != nullptr && to->to == DType::f32 && to->granularity.block == 0)
    return simd::dequantize_loop(types[0]);
  return nullptr;
}

bool is_on_floats(const Chain::Link& link, Binary::Kind kind) {
  return link.op.as<Binary>() && link.op.as<Binary>()->kind == kind && link.result == DType::f32;
}

class Assembler {
 public:
  explicit Assembler(const Values& inputs) {
    for (const Value input : inputs) types_.push_back(input.dtype());
  }

  Slot add(const Op& op, Slots operands, DType result) {
    if (op.as<Cast>()) return convert(operands[0], result);
    std::vector<DType> types;
    for (const size_t operand : operands) types.push_back(types_[operand]);
    if (auto operation = operation_of(op, types[0]))
      return convert(emit(std::move(*operation), types[0], operands), result);
    if (const auto* loop = loop_of(op, types)) return emit(loop, result, operands);

    const std::optional<DType> wide = wider(types[0]);
    const auto* binary = op.as<Binary>();
    if (!wide || is_float(*wide) || (binary == nullptr && op.as<Unary>() == nullptr)) return std::nullopt;
    for (size_t& operand : operands) {
      const Slot widened = convert(operand, *wide);
      if (!widened) return std::nullopt;
      operand = *widened;
    }
    return convert(add(op, operands, binary != nullptr && binary->is_comparison() ? result : *wide), result);
  }

  size_t emit(decltype(Pass::code) code, DType result, const Slots& operands) {
    passes_.push_back({std::move(code), result, operands});
    types_.push_back(result);
    return types_.size() - 1;
  }

  std::vector<Pass> take_passes() { return std::move(passes_); }

 private:
  /// Where there is no direct loop, it goes by way of types that round or wrap nothing that the last would not.
  Slot convert(Slot value, DType to) {
    if (!value || types_[*value] == to) return value;
    const DType from = types_[*value];
    if (const auto* loop = simd::cast_loop(from, to)) return emit(loop, to, {*value});
    const auto through = [&](DType middle) {
      return from == middle ? std::nullopt : convert(convert(value, middle), to);
    };
    const bool to_half = to == DType::f16 || to == DType::bf16;
    if (to_half && from == DType::f64) return convert(emit(simd::round_to_odd_loop(), DType::f32, {*value}), to);
    // An integer that float32 would round is infinite in float16.
    if (to_half && (to == DType::f16 || bits_of(from) <= 16)) return through(DType::f32);
    if (to_half && from == DType::i32) return through(DType::f64);
    if (is_integer(to) && bits_of(to) == 16 && !is_float(from) && from != DType::u32) return through(DType::i32);
    const std::optional<DType> wide = wider(from);
    return wide && *wide != to ? through(*wide) : std::nullopt;
  }

  std::vector<DType> types_;  ///< By slot.
  std::vector<Pass> passes_;
};

}  // namespace

std::vector<Pass> passes_of(std::span<const Chain::Link> links, const Values& inputs) {
  Assembler assembler(inputs);
  Slots slots(inputs.size());
  std::iota(slots.begin(), slots.end(), 0);
  std::vector<int> readers(inputs.size() + links.size());
  for (const Chain::Link& link : links) {
    for (const size_t operand : link.operands) ++readers[operand];
  }
  for (size_t i = 0; i < links.size(); ++i) {
    Slots operands;
    for (const size_t operand : links[i].operands) operands.push_back(slots[operand]);
    const size_t own = slots.size();
    if (is_on_floats(links[i], Binary::Kind::mul) && readers[own] == 1 &&
        is_on_floats(links[i + 1], Binary::Kind::add) && std::ranges::count(links[i + 1].operands, own) == 1) {
      const Slots& terms = links[++i].operands;
      operands.push_back(slots[terms[terms[0] == own ? 1 : 0]]);
      slots.resize(own + 2, assembler.emit(simd::MultiplyAdd{}, DType::f32, operands));
      continue;
    }
    const Slot result = assembler.add(links[i].op, std::move(operands), links[i].result);
    if (!result) return {};
    slots.push_back(*result);
  }
  return assembler.take_passes();
}

}  // namespace ferrule::cpu
