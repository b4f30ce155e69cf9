// Products whose right side is not a constant: batched matmul, and attention.
#include "ops/matmul.h"

#include <algorithm>

#include "backends/cpu/kernels.h"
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

  Matrix at(const float* data, int64_t item, int64_t first_row = 0) const {
    Matrix matrix = first_;
    matrix.data = data + offset_at(item, sizes_, strides_) + first_row * first_.row_stride;
    return matrix;
  }

 private:
  Sizes sizes_;
  Sizes strides_;
  Matrix first_;
};

/// A matrix to multiply by, packed into scratch if it will meet enough rows for that to pay.
class RightSide {
 public:
  static int64_t scratch_floats(const Matrix& b) { return checked_mul(b.rows, round_up(b.columns, 16)); }

  RightSide(const Matrix& b, int64_t rows_to_meet, float* scratch) : b_(b) {
    if (b.column_stride == 1 && b.row_stride > 0 && b.columns % simd::geometry().lanes == 0 && rows_to_meet <= 12)
      return;
    is_dotted_ = b.row_stride == 1 && (rows_to_meet <= 2 || b.columns <= 2);
    if (is_dotted_) return;
    pack_panels(b, scratch);
    b_.data = scratch;
    b_.row_stride = 0;
  }

  void multiply(const Matrix& a, float* c, int64_t c_pitch, int64_t rows) const {
    for (int64_t row = 0; row < rows && is_dotted_; ++row) {
      simd::dot_rows(a.data + row * a.row_stride, b_.data, b_.column_stride, b_.columns, b_.rows, c + row * c_pitch);
    }
    if (is_dotted_) return;
    const simd::Run run{0, b_.rows};
    simd::multiply({a.data,
                    a.row_stride,
                    nullptr,
                    {&run, 1},
                    b_.data,
                    b_.row_stride,
                    {c, c_pitch, rows, b_.columns},
                    {},
                    cache_bytes()},
                   {0, b_.columns});
  }

 private:
  Matrix b_;
  bool is_dotted_ = false;
};

bool has_adjacent_columns(const View& view) { return view.columns() == 1 || view.strides.back() == 1; }

class MatMulTask final : public Task {
 public:
  static bool accepts(size_t operand, const View& view) { return operand == 1 || has_adjacent_columns(view); }

  MatMulTask(const MatMul& /*op*/, std::span<const View> operands)
      : a_(operands[0], operands[2]), b_(operands[1], operands[2]), c_(operands[2], operands[2]) {
    name = "batched matmul";
    rows = operands[2].rows();
    columns = operands[2].columns();
    column_grain = simd::geometry().panel;
    const int64_t depth = b_.form().rows;
    columns_at_once_ = std::min(columns, round_up(cache_bytes() / 2 / (depth * kFloat) + 1, column_grain));
    scratch_bytes = RightSide::scratch_floats({nullptr, depth, 0, columns_at_once_, 0}) * kFloat;
    weight_bytes = rows == c_.form().rows ? operands[1].bytes() : 0;
    cycles = multiply_cycles(static_cast<double>(operands[2].size()) * static_cast<double>(depth)) +
             pass_cycles(operands[1].size());
  }

  void run(const Frame& frame, Range range, Range wanted) const override {
    for_each_item(range, c_.form().rows, [&](int64_t item, Range part) {
      const Matrix c = c_.at(frame.at(2), item, part.begin);
      for (int64_t first = wanted.begin; first < wanted.end; first += columns_at_once_) {
        Matrix b = b_.at(frame.at(1), item);
        b.data += first * b.column_stride;
        b.columns = std::min(columns_at_once_, wanted.end - first);
        RightSide(b, part.size(), reinterpret_cast<float*>(frame.scratch))
            .multiply(a_.at(frame.at(0), item, part.begin), const_cast<float*>(c.data) + first, c.row_stride,
                      part.size());
      }
    });
  }

 private:
  Batch a_;
  Batch b_;
  Batch c_;
  int64_t columns_at_once_;
};

/// A few queries at a time go through both products, so that their scores never leave the cache.
class AttentionTask final : public Task {
 public:
  static bool accepts(size_t operand, const View& view) {
    return operand == 1 || operand == 2 || has_adjacent_columns(view);
  }

  AttentionTask(const Attention& op, std::span<const View> operands)
      : q_(operands[0], operands.back()),
        k_(operands[1], operands.back()),
        v_(operands[2], operands.back()),
        out_(operands.back(), operands.back()),
        options_{static_cast<float>(op.scale), {}, false, op.zero_nan_rows} {
    if (operands.size() > 4) bias_.emplace(operands[3], operands.back());
    name = "attention";
    rows = operands.back().rows();
    const int64_t keys = k_.form().rows;
    score_pitch_ = round_up(keys, 16) | 16;  // An odd number of cache lines spreads the rows over the sets.
    values_at_ = RightSide::scratch_floats(k_.form().transposed());
    scores_at_ = values_at_ + RightSide::scratch_floats(v_.form());
    scratch_bytes = (scores_at_ + kQueriesAtOnce * score_pitch_) * kFloat;
    const auto depth = static_cast<double>(q_.form().columns + v_.form().columns);
    cycles = multiply_cycles(static_cast<double>(rows * keys) * (depth + 32)) + pass_cycles(operands[1].size());
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    auto* scratch = reinterpret_cast<float*>(frame.scratch);
    for_each_item(range, out_.form().rows, [&](int64_t head, Range queries) {
      const RightSide keys(k_.at(frame.at(1), head).transposed(), queries.size(), scratch);
      const RightSide values(v_.at(frame.at(2), head), queries.size(), scratch + values_at_);
      const int64_t step = round_up(ceil_div(queries.size(), ceil_div(queries.size(), kQueriesAtOnce)), 6);
      for (int64_t first = queries.begin; first < queries.end; first += step) {
        const simd::Block scores{scratch + scores_at_, score_pitch_, std::min(step, queries.end - first),
                                 k_.form().rows};
        keys.multiply(q_.at(frame.at(0), head, first), scores.data, scores.pitch, scores.rows);
        simd::Softmaxing options = options_;
        if (bias_) {
          const Matrix bias = bias_->at(frame.at(3), head, first);
          options.bias = {bias.data, bias.row_stride, bias.column_stride == 0};
        }
        simd::softmax({scores.data, scores.pitch}, scores, options);
        const Matrix out = out_.at(frame.at(frame.operands.size() - 1), head, first);
        values.multiply({scores.data, scores.rows, scores.pitch, scores.columns, 1}, const_cast<float*>(out.data),
                        out.row_stride, scores.rows);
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
  simd::Softmaxing options_;
  int64_t score_pitch_;
  int64_t values_at_;
  int64_t scores_at_;
};

}  // namespace

std::unique_ptr<Kernel> matmul_kernel(const Node& node) { return plain_kernel<MatMul, MatMulTask>(node); }
std::unique_ptr<Kernel> attention_kernel(const Node& node) { return plain_kernel<Attention, AttentionTask>(node); }

}  // namespace ferrule::cpu
