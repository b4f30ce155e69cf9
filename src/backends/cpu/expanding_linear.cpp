#include "backends/cpu/expanding_linear.h"

#include <algorithm>
#include <cstring>

#include "core/bytes.h"
#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/movement.h"

namespace ferrule::cpu {
namespace {

/// The packed form: the bias, then for each panel and each block of inputs a row of scales, a row of zero points, and
/// rows of words that hold the unsigned codes of neighbouring inputs, lowest first. The last block is filled up.
struct Form {
  Value dequantized;
  bool is_transposed;
  int64_t outputs;
  int64_t inputs;
  int64_t bits;
  int64_t block;

  int64_t blocks() const { return ceil_div(inputs, block); }
  int64_t block_rows() const { return 2 + block * bits / 32; }
  int64_t padded() const { return round_up(outputs, simd::geometry().lanes); }
  int64_t width(int64_t column) const { return std::min(simd::geometry().panel, padded() - column); }
  int64_t start(int64_t column, int64_t index) const {
    return padded() + (column * blocks() + index * width(column)) * block_rows();
  }
  int64_t bytes() const { return padded() * (1 + blocks() * block_rows()) * kFloat; }
};

std::optional<Form> form_of(Value weights) {
  if (weights.rank() != 2) return std::nullopt;
  Form form{weights, false, weights.dim(0).value(), weights.dim(1).value(), 0, 128};
  Value& found = form.dequantized;
  for (; found.as<Transpose>() || (found.as<Cast>() && is_float(found.operand(0).dtype())); found = found.operand(0)) {
    form.is_transposed ^= found.as<Transpose>() != nullptr;
  }
  const auto* op = found.as<Dequantize>();
  if (op == nullptr || !is_integer(found.operand(0).dtype()) || bits_of(found.operand(0).dtype()) > 8)
    return std::nullopt;
  form.bits = bits_of(found.operand(0).dtype()) <= 4 ? 4 : 8;
  const bool is_along_inputs = found.operand(1).rank() > 0 && op->granularity.axis == (form.is_transposed ? 0 : 1);
  if (op->granularity.block > 0) form.block = op->granularity.block;
  const bool suits = is_along_inputs == (op->granularity.block > 0) && form.block % 8 == 0 && form.block <= 1024;
  return suits ? std::optional(form) : std::nullopt;
}

/// Scales or zero points as [outputs, blocks].
std::vector<double> by_block(const Form& form, Value parameter) {
  const Tensor tensor = evaluate(parameter);
  const std::vector<double> values = widen<double>(tensor);
  const Sizes strides = tensor.rank() < 2    ? Sizes{tensor.rank(), 0}
                        : form.is_transposed ? Sizes{1, form.outputs}
                                             : Sizes{form.blocks(), 1};
  std::vector<double> spread;
  for_each_offset({form.outputs, form.blocks()}, strides, [&](int64_t at) { spread.push_back(values[at]); });
  return spread;
}

std::shared_ptr<const float> pack(const Form& form, const Tensor& bias, WeightStore& store) {
  const Values& in = form.dequantized.node->inputs;
  const auto [codes, layout] = locate(in[0]);
  Sizes strides = *strides_for(layout, to_sizes(in[0].shape()));
  if (form.is_transposed) std::swap(strides[0], strides[1]);
  const std::vector<double> scales = by_block(form, in[1]);
  const std::vector<double> zero_points = in.size() > 2 ? by_block(form, in[2]) : std::vector<double>(scales.size());
  const int mask = (1 << bits_of(codes.dtype())) - 1;
  const int sign = is_signed_integer(codes.dtype()) ? mask / 2 + 1 : 0;  // Flipping it adds as much.
  const std::span bytes = codes.elements<uint8_t>();
  const auto content = [&] {
    const Sizes sizes = {form.outputs, form.inputs, form.block, mask, sign, strides[0], strides[1]};
    return fingerprint(
        {bytes_of(sizes), bytes_of(scales), bytes_of(zero_points), bytes_of(bias.elements<float>()), bytes_of(bytes)});
  };
  auto packed = store.find_or_pack(form.bytes(), content, [&](float* data) {
    std::memcpy(data, bias.data(), bias.bytes());
    const int64_t panel = simd::geometry().panel;
    store.pool().for_each(static_cast<int>(ceil_div(form.outputs, panel)), [&](int part, int /*thread*/) {
      const int64_t first = part * panel;
      const int64_t width = form.width(first);
      for (int64_t index = 0; index < form.blocks(); ++index) {
        for (int64_t output = first; output < std::min(first + panel, form.outputs); ++output) {
          float* to = data + form.start(first, index) + output - first;
          to[0] = static_cast<float>(scales[output * form.blocks() + index]);
          to[width] = static_cast<float>(zero_points[output * form.blocks() + index] + sign);
          const uint8_t* from = &bytes[output * strides[0] + index * form.block * strides[1]];
          for (int64_t k = 0; k < std::min(form.block, form.inputs - index * form.block); ++k) {
            const auto code = static_cast<uint32_t>((from[k * strides[1]] ^ sign) & mask);
            reinterpret_cast<uint32_t*>(to)[(2 + k * form.bits / 32) * width] |= code << (k * form.bits % 32);
          }
        }
      }
    });
  });
  release(codes.data(), codes.bytes());
  return packed;
}

class ExpandingKernel final : public Kernel {
 public:
  ExpandingKernel(const Node& node, WeightStore& store)
      : form(*form_of(node.inputs[1])),
        data(pack(form, evaluate(node.inputs[2]), store)),
        ending(*node.op.as<Linear>()) {}

  bool reads(size_t input) const override { return input == 0 || input == 3; }
  bool accepts(size_t /*operand*/, const View& view) const override { return view.pitch().has_value(); }
  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& sizes) const override;

  Form form;
  std::shared_ptr<const float> data;
  Ending ending;
};

class ExpandingTask final : public RowTask {
 public:
  ExpandingTask(const ExpandingKernel& kernel, std::span<const View> operands)
      : RowTask(operands), kernel_(kernel), residual_pitch_(Ending::residual_pitch(operands)) {
    const Form& form = kernel.form;
    name = form.bits == 4 ? "matmul 4-bit weights" : "matmul 8-bit weights";
    columns = form.outputs;
    column_grain = simd::geometry().panel;
    weight_bytes = form.bytes();
    rows_to_hide_weights = kRowsAtOnce;
    // With few rows the expanded weights are read just once, so they should not leave the first-level cache.
    blocks_at_once_ = ceil_div(rows <= 6 ? 64 : 256, form.block);
    scratch_bytes = blocks_at_once_ * form.block * column_grain * kFloat;
    cycles = multiply_cycles(static_cast<double>((rows + 4) * form.inputs) * static_cast<double>(form.outputs));
  }

  void run(const Frame& frame, Range range, Range wanted) const override {
    const int64_t parts = ceil_div(range.size(), kRowsAtOnce);
    for (int64_t i = 0; i < parts; ++i) {
      const Range part = plan::share(range.size(), 1, i, parts);
      for (int64_t column = wanted.begin; column < wanted.end; column += column_grain) {
        run_panel(frame, {range.begin + part.begin, range.begin + part.end}, column);
      }
    }
  }

 private:
  static constexpr int64_t kRowsAtOnce = 256;

  void run_panel(const Frame& frame, Range range, int64_t column) const {
    const Form& form = kernel_.form;
    auto* floats = reinterpret_cast<float*>(frame.scratch);
    const simd::Source a = input(frame, range);
    simd::Block c = output(frame, range);
    c = {c.data + column, c.pitch, c.rows, std::min(column_grain, columns - column)};
    const simd::Epilogue whole =
        kernel_.ending.epilogue(frame, kernel_.data.get() + column, residual_pitch_, range.begin, column);
    for (int64_t index = 0; index < form.blocks(); index += blocks_at_once_) {
      const int64_t blocks = std::min(blocks_at_once_, form.blocks() - index);
      simd::expand(kernel_.data.get() + form.start(column, index), blocks, form.block, form.bits, form.width(column),
                   floats);
      const simd::Run run{index * form.block, std::min(blocks * form.block, form.inputs - index * form.block)};
      const simd::Epilogue epilogue = whole.of_block(c, index == 0, index + blocks == form.blocks());
      simd::multiply({a.data, a.pitch, nullptr, std::span(&run, 1), floats, form.width(column), c, epilogue},
                     {0, c.columns});
    }
  }

  const ExpandingKernel& kernel_;
  int64_t residual_pitch_;
  int64_t blocks_at_once_;
};

std::unique_ptr<Task> ExpandingKernel::bind(std::span<const View> operands, Bindings& /*sizes*/) const {
  return std::make_unique<ExpandingTask>(*this, operands);
}

}  // namespace

bool can_stay_quantized(Value weights) { return product(weights.shape()).value() >= 1 << 16 && form_of(weights); }

int64_t expanding_weight_bytes(const Node& linear) { return form_of(linear.inputs[1])->bytes(); }

std::unique_ptr<Kernel> expanding_kernel(const Node& linear, WeightStore& store) {
  return std::make_unique<ExpandingKernel>(linear, store);
}

}  // namespace ferrule::cpu
