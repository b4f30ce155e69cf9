#include "ops/determinant.h"

#include <algorithm>
#include <cmath>

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/elementwise.h"

namespace ferrule {
namespace {

/// Gaussian elimination with partial pivoting, in place.
double eliminate(double* matrix, int64_t n) {
  const auto row = [&](int64_t i) { return matrix + i * n; };
  double result = 1;
  for (int64_t k = 0; k < n; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < n; ++i) {
      if (std::abs(row(i)[k]) > std::abs(row(pivot)[k]) || std::isnan(row(i)[k])) pivot = i;
    }
    if (row(pivot)[k] == 0) return 0;
    if (pivot != k) std::swap_ranges(row(k), row(k + 1), row(pivot));
    result *= pivot != k ? -row(k)[k] : row(k)[k];
    for (int64_t i = k + 1; i < n; ++i) {
      const double factor = row(i)[k] / row(k)[k];
      for (int64_t j = k + 1; j < n; ++j) row(i)[j] -= factor * row(k)[j];
    }
  }
  return result;
}

}  // namespace

Type Determinant::infer(Builder& b, const Values& in) {
  expect_float(in[0]);
  b.require_equal(in[0].dim(-2), in[0].dim(-1), "the matrices are not square");
  return in[0].type().with(Shape(in[0].shape().begin(), in[0].shape().end() - 2));
}

void Determinant::eval(Eval& e) {
  const int64_t n = e.input(0).shape().back();
  std::vector<double> matrices = widen<double>(e.input(0));
  std::vector<double> results(e.output().size());
  for (int64_t i = 0; i < std::ssize(results); ++i) results[i] = eliminate(matrices.data() + i * n * n, n);
  narrow(results, e.output());
}

}  // namespace ferrule
