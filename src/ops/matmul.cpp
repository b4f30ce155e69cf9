#include "ops/matmul.h"

#include "core/elements.h"
#include "ir/eval.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/progress.h"

namespace ferrule {
namespace {

template <class Size>
std::vector<Size> batch_of(const std::vector<Size>& shape) {
  return {shape.begin(), shape.end() - 2};
}

}  // namespace

Type MatMul::infer(Builder& b, const Values& in) {
  const auto [x, y] = std::pair(in[0], in[1]);
  expect_same_dtype(x, y);
  expect(is_numeric(x.dtype()) && x.rank() >= 2 && y.rank() >= 2, "cannot multiply {} by {}", x.type(), y.type());
  if (x.dim(-1) != y.dim(-2)) {
    b.require_equal(x.dim(-1), y.dim(-2), fmt::format("inner dimensions differ: {} x {}", x.type(), y.type()));
  }
  Shape shape = broadcast_shapes(b, batch_of(x.shape()), batch_of(y.shape()));
  shape.insert(shape.end(), {x.dim(-2), y.dim(-1)});
  return {x.dtype(), std::move(shape)};
}

void MatMul::eval(Eval& e) {
  const Tensor& out = e.output();
  if (out.size() == 0) return;
  const Sizes batch = batch_of(out.shape());
  const int64_t rows = out.shape()[batch.size()];
  const int64_t columns = out.shape().back();
  const int64_t depth = e.input(0).shape().back();
  const auto matrices = [&](int i) {
    return offsets(batch, broadcast_strides(batch_of(e.input(i).shape()), batch.size()));
  };
  const Sizes x_matrices = matrices(0);
  const Sizes y_matrices = matrices(1);
  visit_wrapping(out.dtype(), [&]<class T>(T) {
    const std::vector<T> x = widen<T>(e.input(0));
    const std::vector<T> y = widen<T>(e.input(1));
    std::vector<T> sums(out.size());
    Progress progress(e);
    for (int64_t row = 0; row < out.size() / columns; ++row) {
      progress.add(depth * columns);
      const T* left = x.data() + (x_matrices[row / rows] * rows + row % rows) * depth;
      const T* right = y.data() + y_matrices[row / rows] * depth * columns;
      for (int64_t k = 0; k < depth; ++k) {
        for (int64_t j = 0; j < columns; ++j) sums[row * columns + j] += left[k] * right[k * columns + j];
      }
    }
    narrow(sums, out);
  });
}

Value matmul(Value x, Value y) {
  if (y.rank() == 1) return squeeze(matmul(x, unsqueeze(y, {1})), {-1});
  if (x.rank() == 1) return squeeze(matmul(unsqueeze(x, {0}), y), {-2});
  return x.builder().add(MatMul{}, {x, y});
}

}  // namespace ferrule
