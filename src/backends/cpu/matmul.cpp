// Products whose right side is not a constant: batched matmul, and attention.
#include "ops/matmul.h"

#include <algorithm>
#include <array>

#include "backends/cpu/matrix.h"
#include "ops/attention.h"

namespace ferrule::cpu {
namespace {

/// An operand as a list of matrices, broadcast over the result's leading axes.
class Batch {
 public:
  Batch(const View& view, const View& result)
      : sizes_(result.shape.begin(), result.shape.end() - 2), strides_(broadcast_strides(view, result.shape.size())) {
    const auto size = [&](size_t from_end) {
      return view.shape.size() < from_end ? 1 : view.shape[view.shape.size() - from_end];
    };
    first_ = {nullptr, size(2), strides_.end()[-2], size(1), strides_.back()};
  }

  const Matrix& form() const { return first_; }

  Matrix at(float* data, int64_t item, int64_t first_row = 0) const {
    Matrix matrix = first_;
    matrix.data = data + offset_at(item, sizes_, strides_) + first_row * first_.row_stride;
    return matrix;
  }

 private:
  Sizes sizes_;
  Sizes strides_;
  Matrix first_;
};

bool has_adjacent_columns(const View& view) { return view.columns() == 1 || view.strides.back() == 1; }

class MatMulTask final : public Task {
 public:
  static bool accepts(size_t operand, const View& view) { return operand == 1 || has_adjacent_columns(view); }

  MatMulTask(const MatMul& /*op*/, std::span<const View> operands, simd::Arithmetic arithmetic)
      : a_(operands[0], operands[2]),
        b_(operands[1], operands[2]),
        c_(operands[2], operands[2]),
        multiplier_(c_.form().rows, first_columns(b_.form()), arithmetic) {
    name = "batched matmul";
    rows = operands[2].rows();
    columns = operands[2].columns();
    column_grain = simd::geometry().panel;
    scratch_bytes = multiplier_.scratch_floats() * kFloat;
    weight_bytes = rows == c_.form().rows ? operands[1].bytes() : 0;
    cycles = multiply_cycles(static_cast<double>(operands[2].size()) * static_cast<double>(b_.form().rows)) +
             pass_cycles(operands[1].size());
  }

  void run(const Frame& frame, Range range, Range wanted) const override {
    auto* scratch = reinterpret_cast<float*>(frame.scratch);
    for_each_item(range, c_.form().rows, [&](int64_t item, Range part) {
      const Matrix a = a_.at(frame.at(0), item, part.begin);
      const Matrix c = c_.at(frame.at(2), item, part.begin);
      Matrix b = first_columns(b_.at(frame.at(1), item));
      b.data += wanted.begin * b.column_stride;
      for (int64_t first = wanted.begin; first < wanted.end;
           first += b.columns, b.data += b.columns * b.column_stride) {
        b.columns = std::min(b.columns, wanted.end - first);
        multiplier_.prepare(b, scratch);
        multiplier_.multiply({a.data, a.row_stride}, b, {c.data + first, c.row_stride, part.size(), b.columns},
                             scratch);
      }
    });
  }

 private:
  /// As many as are packed at once.
  static Matrix first_columns(Matrix b) {
    b.columns = std::min(b.columns, round_up(cache_bytes() / 2 / (b.rows * kFloat) + 1, simd::geometry().panel));
    return b;
  }

  Batch a_;
  Batch b_;
  Batch c_;
  Multiplier multiplier_;
};

/// A few queries at a time go through both products, so that their scores never leave the cache.
class AttentionTask final : public Task {
 public:
  static bool accepts(size_t operand, const View& view) {
    return operand == 1 || operand == 2 || has_adjacent_columns(view);
  }

  AttentionTask(const Attention& op, std::span<const View> operands, simd::Arithmetic arithmetic)
      : q_(operands[0], operands.back()),
        k_(operands[1], operands.back()),
        v_(operands[2], operands.back()),
        out_(operands.back(), operands.back()),
        by_keys_(out_.form().rows, k_.form().transposed(), arithmetic),
        by_values_(out_.form().rows, v_.form(), arithmetic),
        options_{static_cast<float>(op.scale), {}, false, op.zero_nan_rows} {
    if (operands.size() > 4) bias_.emplace(operands[3], operands.back());
    name = "attention";
    rows = operands.back().rows();
    const int64_t keys = k_.form().rows;
    score_pitch_ = round_up(keys, 16) | 16;  // An odd number of cache lines spreads the rows over the sets.
    scores_at_ = by_keys_.scratch_floats() + by_values_.scratch_floats();
    scratch_bytes = (scores_at_ + kQueriesAtOnce * score_pitch_) * kFloat;
    const auto depth = static_cast<double>(q_.form().columns + v_.form().columns);
    cycles = multiply_cycles(static_cast<double>(rows * keys) * (depth + 32)) + pass_cycles(operands[1].size());
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    auto* scratch = reinterpret_cast<float*>(frame.scratch);
    float* value_scratch = scratch + by_keys_.scratch_floats();
    for_each_item(range, out_.form().rows, [&](int64_t head, Range queries) {
      const Matrix keys = k_.at(frame.at(1), head).transposed();
      const Matrix values = v_.at(frame.at(2), head);
      by_keys_.prepare(keys, scratch);
      by_values_.prepare(values, value_scratch);
      const int64_t step = round_up(ceil_div(queries.size(), ceil_div(queries.size(), kQueriesAtOnce)), 6);
      for (int64_t first = queries.begin; first < queries.end; first += step) {
        const simd::Block scores{scratch + scores_at_, score_pitch_, std::min(step, queries.end - first),
                                 k_.form().rows};
        const Matrix q = q_.at(frame.at(0), head, first);
        by_keys_.multiply({q.data, q.row_stride}, keys, scores, scratch);
        std::array<float, kQueriesAtOnce> factors;  // NOLINT(cppcoreguidelines-pro-type-member-init)
        simd::Softmaxing options = options_;
        options.factors = factors.data();
        if (bias_) {
          const Matrix bias = bias_->at(frame.at(3), head, first);
          options.bias = {bias.data, bias.row_stride, bias.column_stride == 0};
        }
        simd::softmax({scores.data, scores.pitch}, scores, options);
        const Matrix out = out_.at(frame.at(frame.operands.size() - 1), head, first);
        const simd::Block mixed{out.data, out.row_stride, scores.rows, out.columns};
        by_values_.multiply({scores.data, scores.pitch}, values, mixed, value_scratch);
        const std::array operands = {simd::Source{mixed.data, mixed.pitch}, simd::Source{factors.data(), 1, true}};
        simd::apply(Binary{Binary::Kind::mul}, mixed, operands.data());
      }
    });
  }

 private:
  static constexpr int64_t kQueriesAtOnce = 48;

  Batch q_;
  Batch k_;
  Batch v_;
  Batch out_;
  std::optional<Batch> bias_;
  Multiplier by_keys_;
  Multiplier by_values_;
  simd::Softmaxing options_;
  int64_t score_pitch_;
  int64_t scores_at_;
};

bool holds_integers(Value value) {
  const auto* chain = value.as<Chain>();
  const auto* conversion = chain != nullptr ? std::get_if<simd::Conversion>(&chain->links.back().operation) : nullptr;
  return conversion != nullptr && is_integer(conversion->from);
}

}  // namespace

std::unique_ptr<Kernel> product_kernel(const Node& node, simd::Arithmetic arithmetic) {
  // A product of bytes that is made in floats must stay exact at any precision.
  if (std::ranges::any_of(node.inputs, holds_integers)) arithmetic = simd::Arithmetic::float32;
  return node.op.as<MatMul>() ? plain_kernel<MatMul, MatMulTask>(node, arithmetic)
                              : plain_kernel<Attention, AttentionTask>(node, arithmetic);
}

}  // namespace ferrule::cpu
