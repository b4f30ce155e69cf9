#include "backends/cpu/matrix.h"

#include <algorithm>
#include <array>

namespace ferrule::cpu {

using simd::Arithmetic;

void add_runs(std::vector<simd::Run>& runs, int64_t offset, int64_t depth, Arithmetic arithmetic) {
  if (arithmetic != Arithmetic::int16) {
    if (runs.empty() || runs.back().offset + runs.back().length != offset) runs.push_back({offset, 0});
    runs.back().length += depth;
    return;
  }
  for (int64_t k = 0; k < depth; k += simd::kRoundedRun) {
    runs.push_back({offset + simd::rounded_length(k), simd::rounded_length(std::min(simd::kRoundedRun, depth - k))});
  }
}

LeftSide::LeftSide(int64_t rows, int64_t depth, Arithmetic arithmetic, int64_t right_bytes)
    : depth_(depth), arithmetic_(arithmetic) {
  // A right side that stays in cache can be read again for every few rows. A larger one should be read seldom.
  rows_at_once_ = std::min<int64_t>(rows, right_bytes <= cache_bytes() / 4 ? 48 : 288);
  add_runs(runs_, 0, depth, arithmetic);
}

int64_t LeftSide::scratch_floats() const {
  return arithmetic_ == Arithmetic::int16 ? round_up(rows_at_once_ * simd::rounded_length(depth_), 16) : 0;
}

void LeftSide::multiply(const simd::Source& a, simd::Product product, Range columns, float* scratch) const {
  product.runs = runs_;
  product.arithmetic = arithmetic_;
  if (arithmetic_ != Arithmetic::int16) {
    std::tie(product.a, product.a_pitch) = std::tuple(a.data, a.pitch);
    return simd::multiply(product, columns);
  }
  std::tie(product.a, product.a_pitch) = std::tuple(scratch, simd::rounded_length(depth_));
  const int64_t rows = product.c.rows;
  const int64_t step = std::min(round_up(ceil_div(rows, ceil_div(rows, rows_at_once_)), 6), rows_at_once_);
  for (int64_t row = 0; row < rows; row += step) {
    product.c.rows = std::min(step, rows - row);
    simd::round_rows({a.data + row * a.pitch, a.pitch}, product.c.rows, depth_, scratch);
    simd::multiply(product, columns);
    product.c.data += step * product.c.pitch;
    if (product.epilogue.addend != nullptr) product.epilogue.addend += step * product.epilogue.addend_pitch;
  }
}

namespace {

bool are_rows_best_in_place(int64_t rows, const Matrix& b) {
  return b.column_stride == 1 && b.row_stride > 0 && rows <= (b.row_stride <= simd::geometry().panel ? 36 : 12);
}

}  // namespace

Multiplier::Form Multiplier::choose_form(int64_t rows, const Matrix& b, Arithmetic arithmetic) {
  const int64_t lanes = simd::geometry().lanes;
  if (are_rows_best_in_place(rows, b) && b.columns % lanes == 0) return Form::rows_in_place;
  // Adding up the lanes of a dot product costs as much as some twenty steps of a tile.
  const bool suits_dots = (rows <= 4 && b.rows >= lanes / 2) || (b.columns <= 3 && b.rows >= 20 * b.columns);
  if (b.row_stride == 1 && (b.column_stride != 0 || b.columns == 1) && suits_dots) return Form::columns_in_place;
  const bool is_large = rows >= 64 && b.rows >= 48 && b.columns >= 3 * lanes;
  return arithmetic == Arithmetic::int16 && is_large ? Form::rounded : Form::packed;
}

// Rows that are not whole vectors long can be read in place too, wherever there is memory after the last.
Multiplier::Form Multiplier::form_for(const Matrix& b) const {
  const bool fits = prefers_rows_in_place_ && b.end != nullptr &&
                    b.end - b.data >= (b.rows - 1) * b.row_stride + round_up(b.columns, 16);
  return fits ? Form::rows_in_place : form_;
}

Multiplier::Multiplier(int64_t rows, const Matrix& b, Arithmetic arithmetic)
    : form_(choose_form(rows, b, arithmetic)),
      prefers_rows_in_place_(form_ == Form::packed && are_rows_best_in_place(rows, b)),
      left_(rows, b.rows,
            form_ == Form::rounded            ? Arithmetic::int16
            : form_ == Form::columns_in_place ? Arithmetic::float32_dots
                                              : Arithmetic::float32,
            b.rows * b.columns * kFloat / 2) {
  if (form_ < Form::packed) return;
  packed_floats_ = checked_mul(form_ == Form::rounded ? simd::rounded_length(b.rows) : b.rows, round_up(b.columns, 16));
  if (form_ == Form::rounded)
    spare_floats_ = std::max(left_.scratch_floats(), round_up(b.rows * simd::geometry().panel, 16));
}

void Multiplier::prepare(const Matrix& b, float* scratch) const {
  if (form_for(b) < Form::packed) return;
  const auto [lanes, panel] = simd::geometry();
  for (int64_t first = 0; first < b.columns; first += panel) {
    const int64_t columns = std::min(panel, b.columns - first);
    const int64_t width = round_up(columns, lanes);
    float* floats = form_ == Form::rounded ? scratch + packed_floats_ : scratch + first * b.rows;
    if (width != columns) std::fill_n(floats, b.rows * width, 0.0F);
    copy_box(kFloat, std::array{b.rows, columns}, b.data + first * b.column_stride,
             std::array{b.row_stride, b.column_stride}, floats, std::array{width, int64_t{1}});
    if (form_ == Form::rounded)
      simd::round_columns(floats, b.rows, width, false, scratch + first * simd::rounded_length(b.rows));
  }
}

void Multiplier::multiply(const simd::Source& a, const Matrix& b, const simd::Block& c, float* scratch) const {
  const Form form = form_for(b);
  const int64_t pitch = form == Form::rows_in_place      ? b.row_stride
                        : form == Form::columns_in_place ? b.column_stride
                                                         : 0;
  const simd::Product product{
      .b = form < Form::packed ? b.data : scratch, .b_pitch = pitch, .c = c, .b_is_cached = true};
  left_.multiply(a, product, {0, c.columns}, scratch + packed_floats_);
}

}  // namespace ferrule::cpu
