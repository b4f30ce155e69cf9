// Reductions, norms and matrix products.
#include <algorithm>

#include "formats/paddle/node_reader.h"
#include "ops/activation.h"
#include "ops/determinant.h"
#include "ops/einsum.h"
#include "ops/elementwise.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/scan.h"
#include "ops/softmax.h"

namespace ferrule::paddle {
namespace {

using Kind = Reduce::Kind;

/// The axes that a reduction names. None stands for all.
Sizes reduced_axes(NodeReader& n) {
  const Sizes named = n.axes(n.has("dim") || !n.list("dim").empty() ? "dim" : "axis", {}, Sizes());
  const Value x = n.input();
  return n.flag("reduce_all") || n.flag("asvector") || named.empty() || x.rank() == 0 ? axes_from(x, 0) : named;
}

bool keeps_dims(NodeReader& n) { return n.flag(n.either("keep_dim", "keepdim")); }

/// For a result that has kept its reduced axes.
Value drop_axes(NodeReader& n, Value result, const Sizes& axes) {
  return keeps_dims(n) ? result : squeeze(result, axes);
}

template <Kind kind>
Value reduce_row(NodeReader& n) {
  // Which sums are widened to int64 has changed between versions, and each file declares what it meant.
  const Declaration* declared = kind == Kind::sum ? n.declared("Out") : nullptr;
  const DType dtype =
      n.dtype(n.either("out_dtype", "dtype"), declared != nullptr ? declared->dtype : n.input().dtype());
  return reduce(kind, cast(n.input(), dtype), reduced_axes(n), keeps_dims(n));
}

template <Kind kind>
Value reduce_truth(NodeReader& n) {
  n.dismiss({"out_dtype"});
  return reduce(kind, cast(n.input(), DType::boolean), reduced_axes(n), keeps_dims(n));
}

Value logsumexp(NodeReader& n) {
  const Sizes axes = reduced_axes(n);
  return drop_axes(n, log_sum_exp(n.input(), axes), axes);
}

Value p_norm(NodeReader& n) {
  n.dismiss({"epsilon", "asvector", "out_dtype"});
  const Sizes axes = reduced_axes(n);
  return drop_axes(n, lp_norm(n.input(), axes, n.number("porder", 2)), axes);
}

Value distance(NodeReader& n) {
  const Value difference = n.input("X") - n.input("Y");
  return reshape(lp_norm(difference, axes_from(difference, 0), n.number("p", 2)), {});
}

Value l2_normalize(NodeReader& n) {
  const Value norm = sqrt(sum(n.input() * n.input(), {n.integer("axis")}) + n.number("epsilon", 1e-10));
  n.set("Norm", norm);
  return n.input() / norm;
}

template <Kind kind>
Value cumulate_row(NodeReader& n) {
  const int64_t axis = n.axis(n.either("axis", "dim"), -1);
  const bool flattens = n.flag("flatten");
  const Value x = flattens || n.input().rank() == 0 ? flatten(n.input(), 0, n.input().rank()) : n.input();
  const Value totals = cumulate(kind, x, flattens ? 0 : axis, {n.flag("exclusive"), n.flag("reverse")});
  return flattens ? totals : reshape(totals, n.input().shape());
}

Value transposed_if(bool condition, Value x) { return condition && x.rank() > 1 ? transpose_matrices(x) : x; }

Value matmul_row(NodeReader& n) {
  return matmul(transposed_if(n.flag(n.either("trans_x", "transpose_x")), n.input("X")),
                transposed_if(n.flag(n.either("trans_y", "transpose_y")), n.input("Y")));
}

/// A vector becomes a matrix before the flags apply, and the added axis goes again if its size is still 1.
Value legacy_matmul(NodeReader& n) {
  n.expect_default("head_number", 1);
  const Value x = n.input("X");
  const Value y = n.input("Y");
  Value z = matmul(transposed_if(n.flag("transpose_X"), x.rank() == 1 ? unsqueeze(x, {0}) : x),
                   transposed_if(n.flag("transpose_Y"), y.rank() == 1 ? unsqueeze(y, {1}) : y));
  const bool drops_rows = x.rank() == 1 && z.dim(-2) == 1;
  const bool drops_columns = y.rank() == 1 && z.dim(-1) == 1;
  if (drops_rows) z = squeeze(z, {-2});
  if (drops_columns) z = squeeze(z, {-1});
  return n.number("alpha", 1) == 1 ? z : z * n.number("alpha");
}

Value flattened_product(NodeReader& n) {
  const Value x = n.input("X");
  const Value y = n.input("Y");
  const int x_split = normalize_axis(n.integer("x_num_col_dims", 1), x.rank());
  const int y_split = normalize_axis(n.integer("y_num_col_dims", 1), y.rank());
  Shape shape(x.shape().begin(), x.shape().begin() + x_split);
  shape.insert(shape.end(), y.shape().begin() + y_split, y.shape().end());
  return reshape(matmul(flatten(x, x_split, x.rank()), as_matrix(y, y_split)), shape);
}

Value linear(NodeReader& n) {
  return matmul(n.input(), transposed_if(n.flag("transpose_weight"), n.input("W"))) + n.input("Bias");
}

Value fully_connected(NodeReader& n) {
  n.expect_default("padding_weights", 0);
  expect(n.number("fused_output_scale", 1) == 1, "a fused scale is not supported");
  const Value x = n.input("Input");
  Value y = matmul(flatten(x, normalize_axis(n.integer("in_num_col_dims", 1), x.rank()), x.rank()), n.input("W"));
  if (const Value bias = n.optional("Bias")) y = y + along(bias, y, -1);
  return n.choice("activation_type", {"", "relu"}) == 1 ? relu(y) : y;
}

Value addmm(NodeReader& n) {
  return matmul(n.input("X"), n.input("Y")) * n.number(n.either("Alpha", "alpha"), 1) +
         n.input("Input") * n.number(n.either("Beta", "beta"), 1);
}

constexpr Row kRows[] = {
    {"addmm", kSame, "Input X Y > Out", addmm},
    {"cumprod", kSame, "X > Out", cumulate_row<Kind::product>},
    {"cumsum", kSame, "X axis > Out", cumulate_row<Kind::sum>},
    {"determinant", "det", "Input > Out", [](NodeReader& n) { return determinant(n.input("Input")); }},
    {"dist", kSame, "X Y > Out", distance},
    {"dot", kSame, "X Y > Out", [](NodeReader& n) { return reduce(Kind::sum, n.input() * n.input("Y"), {-1}, false); }},
    {"einsum", kSame, "Operands > Out InnerCache XShape",
     [](NodeReader& n) { return einsum(n.text("equation"), n.list("Operands")); }},
    {"fc", "", "Input W Bias > Out", fully_connected},
    {"frobenius_norm p_norm", kSame, "X axis > Out", p_norm},
    {"", "linear_v2", "X W Bias > Out", linear},
    {"logsumexp", kSame, "X > Out", logsumexp},
    {"matmul", "", "X Y > Out", legacy_matmul},
    {"matmul_v2 bmm", "matmul bmm", "X Y > Out", matmul_row},
    {"mul", "matmul_with_flatten", "X Y > Out", flattened_product},
    {"mv", kSame, "X Vec > Out", [](NodeReader& n) { return matmul(n.input(), n.input("Vec")); }},
    {"norm", kSame, "X > Out Norm", l2_normalize},
    {"reduce_all", "all", "X > Out", reduce_truth<Kind::min>},
    {"reduce_any", "any", "X > Out", reduce_truth<Kind::max>},
    {"reduce_max reduce_amax", "max amax", "X axis > Out", reduce_row<Kind::max>},
    {"reduce_mean mean", "mean mean_all", "X axis > Out", reduce_row<Kind::mean>},
    {"reduce_min reduce_amin", "min amin", "X axis > Out", reduce_row<Kind::min>},
    {"reduce_prod", "prod", "X axis > Out", reduce_row<Kind::product>},
    {"reduce_sum", "sum", "X axis > Out", reduce_row<Kind::sum>},
};

}  // namespace

std::span<const Row> math_rows() { return kRows; }

}  // namespace ferrule::paddle
