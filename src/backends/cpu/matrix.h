#pragma once

#include "backends/cpu/kernels.h"

// Gets matrices into the forms that `simd::multiply` reads.
namespace ferrule::cpu {

/// A matrix of floats with any strides.
struct Matrix {
  float* data;
  int64_t rows, row_stride;
  int64_t columns, column_stride;
  const float* end = nullptr;  ///< Of the memory around it that may be read, if that is known.

  Matrix transposed() const { return {data, columns, column_stride, rows, row_stride, end}; }
};

/// Adds the runs of `depth` adjacent floats, or of their rounded form, to a row's list.
void add_runs(std::vector<simd::Run>& runs, int64_t offset, int64_t depth, simd::Arithmetic arithmetic);

/// Rows of floats as the left side of a product. In int16 they are rounded a few at a time, while they are in cache.
class LeftSide {
 public:
  LeftSide(int64_t rows, int64_t depth, simd::Arithmetic arithmetic, int64_t right_bytes);

  int64_t scratch_floats() const;

  /// Completes the product with these rows, and computes some columns.
  void multiply(const simd::Source& a, simd::Product product, Range columns, float* scratch) const;

 private:
  int64_t depth_;
  simd::Arithmetic arithmetic_;
  int64_t rows_at_once_;
  std::vector<simd::Run> runs_;
};

/// Multiplies by a matrix that is not a constant, which is first packed if it will meet enough rows for that to pay.
class Multiplier {
 public:
  /// For right sides with the strides of `b`, and no more columns.
  Multiplier(int64_t rows, const Matrix& b, simd::Arithmetic arithmetic);

  int64_t scratch_floats() const { return packed_floats_ + spare_floats_; }

  void prepare(const Matrix& b, float* scratch) const;
  void multiply(const simd::Source& a, const Matrix& b, const simd::Block& c, float* scratch) const;

 private:
  enum class Form : uint8_t { rows_in_place, columns_in_place, packed, rounded };

  static Form choose_form(int64_t rows, const Matrix& b, simd::Arithmetic arithmetic);
  Form form_for(const Matrix& b) const;

  Form form_;
  bool prefers_rows_in_place_;
  LeftSide left_;
  int64_t packed_floats_ = 0;
  int64_t spare_floats_ = 0;
};

}  // namespace ferrule::cpu
