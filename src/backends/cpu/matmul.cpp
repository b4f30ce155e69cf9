// Products whose right side is not a constant: batched matmul, and attention.
#include "ops/matmul.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/matrix.h"
#include "backends/cpu/simd/layers.h"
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
    for (size_t axis = 0; axis < view.shape.size(); ++axis)
      extent_ += (view.shape[axis] - 1) * std::max<int64_t>(view.strides[axis], 0);
  }

  const Matrix& form() const { return first_; }

  Matrix at(float* data, int64_t item, int64_t first_row = 0) const {
    Matrix matrix = first_;
    matrix.data = data + offset(item, first_row);
    matrix.end = data + extent_;
    return matrix;
  }

  int64_t offset(int64_t item, int64_t first_row = 0) const {
    return offset_at(item, sizes_, strides_) + first_row * first_.row_stride;
  }

 private:
  Sizes sizes_;
  Sizes strides_;
  Matrix first_;
  int64_t extent_ = 1;
};

bool has_adjacent_columns(const View& view) { return view.columns() == 1 || view.strides.back() == 1; }

/// Counts idle lanes, memory and the start of each matrix, which are most of the time of a thin product.
double product_cycles(std::span<const View> operands) {
  const View& out = operands[2];
  const int64_t words = round_up(out.bytes() / out.rows() / kFloat, simd::geometry().lanes);
  const int64_t matrices = out.rows() / out.shape.end()[-2];
  return multiply_cycles(static_cast<double>(out.rows() * words) * static_cast<double>(operands[0].columns())) +
         pass_cycles((operands[0].bytes() + operands[1].bytes() + out.bytes()) / kFloat) +
         100 * static_cast<double>(matrices);
}

using Method = simd::PlainProduct::Method;

/// How so few rows meet a right side where it lies, if they are few enough and it lies well.
std::optional<Method> thin_method(int64_t rows, const Matrix& b, DType dtype) {
  const int64_t lanes = simd::geometry().lanes * kFloat / static_cast<int64_t>(size_of(dtype));
  // Short dot products of float32 have code that makes four at once.
  if (b.row_stride == 1 && b.rows >= (dtype == DType::f32 ? 128 : lanes) && (rows <= 4 || b.columns <= 2))
    return Method::dots;
  // Adding up short rows in memory would wait for each sum to be stored.
  const bool suits_tile =
      dtype == DType::f32 && (b.columns <= simd::geometry().panel || (b.columns % lanes == 0 && rows > 1));
  if (b.column_stride == 1 && b.columns >= lanes && rows <= 4 && !suits_tile) return Method::rows;
  return std::nullopt;
}

/// A `Multiplier` that leaves thin products to the code for them.
class HeadMultiplier {
 public:
  HeadMultiplier(int64_t rows, const Matrix& b, simd::Arithmetic arithmetic)
      : thin_(thin_method(rows, b, DType::f32)), multiplier_(rows, b, arithmetic) {}

  int64_t scratch_floats() const { return thin_ ? 0 : multiplier_.scratch_floats(); }

  void prepare(const Matrix& b, float* scratch) const {
    if (!thin_) multiplier_.prepare(b, scratch);
  }

  void multiply(const simd::Source& a, const Matrix& b, const simd::Block& c, float* scratch) const {
    if (!thin_) return multiplier_.multiply(a, b, c, scratch);
    simd::multiply_plainly({DType::f32, *thin_, c.rows, b.rows, c.columns, a.data, a.pitch, b.data, b.row_stride,
                            b.column_stride, c.data, c.pitch});
  }

 private:
  std::optional<Method> thin_;
  Multiplier multiplier_;
};

/// A matmul that is thin, or of another type than float32.
class PlainTask final : public Task {
 public:
  PlainTask(std::span<const View> operands, Method method)
      : a_(operands[0], operands[2]),
        b_(operands[1], operands[2]),
        c_(operands[2], operands[2]),
        dtype_(operands[2].dtype),
        width_(static_cast<int64_t>(size_of(dtype_))),
        panel_(simd::geometry().panel * kFloat / width_),
        method_(method),
        is_packed_(method == Method::tiles) {
    // A few columns would leave most of a tile idle, so they are packed one by one for dot products.
    if (is_packed_ && (is_float(dtype_) ? 16 : 4) * b_.form().columns <= panel_ && b_.form().rows >= 2 * panel_)
      method_ = Method::dots;
    name = "plain matmul";
    rows = operands[2].rows();
    columns = std::max<int64_t>(operands[2].columns() / (method == Method::rows ? panel_ : 1), 1);
    column_grain = is_packed_ ? panel_ : 1;
    scratch_bytes = is_packed_ ? b_.form().rows * panel_ * width_ : 0;
    weight_bytes = rows == c_.form().rows ? operands[1].bytes() : 0;
    cycles = product_cycles(operands);
  }

  void run(const Frame& frame, Range range, Range wanted) const override {
    const Matrix& b = b_.form();
    // Rows of B are cut into panels, of which the last takes in the rest so as to be at least a vector long.
    if (method_ == Method::rows)
      wanted = {wanted.begin * panel_, wanted.end == columns ? b.columns : wanted.end * panel_};
    const int64_t step = is_packed_ ? panel_ : wanted.size();
    const std::array given = {b.row_stride, b.column_stride};
    const auto strides = !is_packed_ ? given
                         : method_ == Method::tiles
                             ? std::array{std::min(panel_, round_up(b.columns, 64 / width_)), int64_t{1}}
                             : std::array{int64_t{1}, b.rows};
    bool is_clean = false;  // Idle lanes may hold any earlier number, but must not be slow to multiply.
    for_each_item(range, c_.form().rows, [&](int64_t item, Range part) {
      for (int64_t first = wanted.begin; first < wanted.end; first += step) {
        const int64_t count = std::min(step, wanted.end - first);
        const std::byte* right = frame.operands[1] + (b_.offset(item) + first * b.column_stride) * width_;
        if (method_ == Method::tiles && count < panel_ && !std::exchange(is_clean, true))
          std::memset(frame.scratch, 0, ((b.rows - 1) * strides[0] + panel_) * width_);
        if (is_packed_)
          copy_box(width_, std::array{b.rows, count}, std::exchange(right, frame.scratch), given, frame.scratch,
                   strides);
        simd::multiply_plainly(
            {dtype_, method_, part.size(), b.rows, count, frame.operands[0] + a_.offset(item, part.begin) * width_,
             a_.form().row_stride, right, strides[0], strides[1],
             frame.operands[2] + (c_.offset(item, part.begin) + first) * width_, c_.form().row_stride});
      }
    });
  }

 private:
  Batch a_;
  Batch b_;
  Batch c_;
  DType dtype_;
  int64_t width_;
  int64_t panel_;
  Method method_;
  bool is_packed_;
};

class MatMulTask final : public Task {
 public:
  MatMulTask(std::span<const View> operands, simd::Arithmetic arithmetic)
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
    cycles = product_cycles(operands);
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

class MatMulKernel final : public Kernel {
 public:
  explicit MatMulKernel(simd::Arithmetic arithmetic) : arithmetic_(arithmetic) {}

  bool accepts(size_t operand, const View& view) const override { return operand == 1 || has_adjacent_columns(view); }

  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& /*sizes*/) const override {
    const View& out = operands[2];
    const std::optional<Method> thin = thin_method(out.shape.end()[-2], Batch(operands[1], out).form(), out.dtype);
    if (thin || out.dtype != DType::f32) return std::make_unique<PlainTask>(operands, thin.value_or(Method::tiles));
    return std::make_unique<MatMulTask>(operands, arithmetic_);
  }

 private:
  simd::Arithmetic arithmetic_;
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
    cycles = multiply_cycles(static_cast<double>(rows * keys) * (depth + 32)) +
             pass_cycles(operands[1].size() + operands[2].size()) + 30 * static_cast<double>(rows);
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
  HeadMultiplier by_keys_;
  HeadMultiplier by_values_;
  simd::Softmaxing options_;
  int64_t score_pitch_;
  int64_t scores_at_;
};

bool holds_integers(Value value) {
  const auto* chain = value.as<Chain>();
  if (chain == nullptr || !chain->links.back().op.as<Cast>()) return false;
  const size_t source = chain->links.back().operands[0];
  const Values& inputs = value.node->inputs;
  return is_integer(source < inputs.size() ? inputs[source].dtype() : chain->links[source - inputs.size()].result);
}

}  // namespace

std::unique_ptr<Kernel> product_kernel(const Node& node, simd::Arithmetic arithmetic) {
  // A product of bytes that is made in floats must stay exact at any precision.
  if (std::ranges::any_of(node.inputs, holds_integers)) arithmetic = simd::Arithmetic::float32;
  if (!node.op.as<MatMul>()) return plain_kernel<Attention, AttentionTask>(node, arithmetic);
  return size_of(node.type().dtype) >= 4 ? std::make_unique<MatMulKernel>(arithmetic) : nullptr;
}

}  // namespace ferrule::cpu
