#include "core/elements.h"
#include "formats/dense_list.h"
#include "formats/tflite/table.h"
#include "ops/gather.h"
#include "ops/nonzero.h"
#include "ops/range.h"
#include "ops/rearrange.h"
#include "ops/scatter.h"
#include "ops/sort.h"

namespace ferrule::tflite {
namespace {

using R = Reduce::Kind;

/// Takes the rows' numbers and the table. Of a quantised table, only those rows are dequantised.
Value embedding_lookup(Reader& n) {
  const Value ids = n.input(0);
  if (!n.is_quantized(1) || !is_float(n.output_info().dtype()))
    return gather(n.info(1).blocks ? n.real(1) : n.input(1), ids, 0);
  const Quantization quantization = n.quantization(1);
  quantization.validate(n.b, n.input(1).type());
  if (quantization.is_per_tensor() || quantization.axis != 0 || quantization.zero_points != Sizes{0}) {
    return quantization.is_per_tensor() ? dequantize(gather(n.signed_weights(1), ids, 0), quantization)
                                        : gather(n.real(1), ids, 0);
  }
  const std::vector<double> scales(quantization.scales.begin(), quantization.scales.end());
  const Value by_row = n.b.constant(make_tensor(DType::f32, {std::ssize(scales)}, scales));
  return dequantize(gather(n.signed_weights(1), ids, 0), gather(by_row, ids, 0), {});
}

Value gather_row(Reader& n) {
  const int64_t batch_axes = n.integer(1);
  return gather_batched(n.input(0), n.input(1), n.integer(0),
                        batch_axes < 0 ? batch_axes + n.input(1).rank() : batch_axes);
}

Value select_v2(Reader& n, Value condition) {
  const Value yes = n.rescaled(1);
  return where(condition, yes, n.rescaled(2));
}

/// A vector of conditions chooses along the first axis.
Value select_row(Reader& n) {
  Shape shape = n.input(0).shape();
  if (shape.size() == 1) shape.resize(std::max(n.input(1).rank(), 1), 1);
  return select_v2(n, reshape(n.input(0), shape));
}

Value arg_extremum(Reader& n, bool largest) {
  n.dismiss({0});  // The result's type.
  return arg_reduce(n.input(0), n.axis(1), largest, false);
}

Values topk_v2(Reader& n) {
  const Sorted best = top_k(n.input(0), -1, n.size(1));
  return {best.values, best.indices};
}

Values unique_row(Reader& n) {
  n.dismiss({0});  // The indices' type.
  const Values groups = unique(n.input(0), 0, false);
  return {groups[0], groups[2]};
}

Value scatter_nd_row(Reader& n) { return scatter_into_zeros(n.sizes(2), n.input(0), n.input(1)); }

/// Takes the indices, the shape, the values and the value of all other elements.
Value sparse_to_dense(Reader& n) {
  n.dismiss({0});  // Whether to check that the indices are in order.
  const Value indices = n.input(0).rank() < 2 ? reshape_with_rest(n.input(0), {-1, 1}) : n.input(0);
  const Value others = broadcast_to(reshape(n.input(3), {}), n.sizes(1));
  return scatter_nd(others, indices, broadcast_to(n.input(2), {indices.dim(0)}));
}

/// The starts are moved so that the update fits.
Value dynamic_update_slice(Reader& n) {
  const auto [x, update] = std::pair(n.input(0), n.input(1));
  Shape before = n.sizes(2);
  expect(update.rank() == x.rank() && std::ssize(before) == x.rank(), "cannot update {} with {}", x.type(),
         update.type());
  Shape after = before;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const Dim slack = x.dim(axis) - update.dim(axis);
    n.b.require_at_least(slack, 0, "the update is larger than its target");
    before[axis] = slack == 0 ? 0 : clamp(before[axis], 0, slack);
    after[axis] = slack - before[axis];
  }
  return where(pad(full(n.b, DType::boolean, update.shape(), 1), before, after), pad(update, before, after), x);
}

/// What `restore_list_writes` makes. Takes a tensor, an index, and a row that still has its first axis.
Value set_item(Reader& n) { return with_row(n.input(0), reshape(n.input(1), {}), squeeze(n.input(2), {0})); }

Value segment_sum(Reader& n) { return reduce_segments(R::sum, n.input(0), n.input(1), rows_reached(n.input(1))); }

Value unsorted_segments(Reader& n, R kind, double empty) {
  return reduce_segments(kind, n.input(0), n.input(1), n.size(2), empty);
}

/// The converter multiplies the sizes of an einsum's operands so, and they must stay formulas.
Value segment_product(Reader& n) {
  const std::optional<Shape> factors = n.input(0).rank() == 1 ? known_elements(n.input(0)) : std::nullopt;
  const std::optional<Shape> ids = known_elements(n.input(1));
  const std::optional<double> count = scalar_of(n.input(2));
  if (!factors || !ids || !is_constant(*ids) || n.input(1).shape() != n.input(0).shape() || !count || *count < 0 ||
      *count > kMostSizeValues)
    return unsorted_segments(n, R::product, 1);
  Shape products(static_cast<size_t>(*count), 1);
  for (size_t i = 0; i < ids->size(); ++i) {
    const int64_t id = (*ids)[i].value();
    expect(id < std::ssize(products), "there is no segment {}", id);
    if (id >= 0) products[id] = products[id] * (*factors)[i];
  }
  return n.b.sizes(products, {std::ssize(products)}, n.input(0).dtype());
}

Value matrix_diag(Reader& n) {
  Shape shape = n.input(0).shape();
  shape.push_back(n.input(0).dim(-1));
  return set_diagonal(broadcast_to(n.zero_point(0), shape), n.input(0));
}

constexpr Row kRows[] = {
    {"ARG_MAX", 40, [](Reader& n) { return arg_extremum(n, true); }},
    {"ARG_MIN", 57, [](Reader& n) { return arg_extremum(n, false); }},
    {"DYNAMIC_UPDATE_SLICE", 0, dynamic_update_slice},
    {"EMBEDDING_LOOKUP", 0, embedding_lookup},
    {"GATHER", 23, gather_row, kComplexToo},
    {"GATHER_ND", 0, [](Reader& n) { return gather_nd(n.input(0), n.input(1)); }},
    {"MATRIX_DIAG", 0, matrix_diag},
    {"MATRIX_SET_DIAG", 0, [](Reader& n) { return set_diagonal(n.input(0), n.rescaled(1)); }},
    {"ONE_HOT", 61, [](Reader& n) { return one_hot(n.input(0), n.size(1), n.integer(0), n.input(2), n.input(3)); }},
    {"REVERSE_SEQUENCE", 87,
     [](Reader& n) { return reverse_sequences(n.input(0), n.input(1), n.integer(0), n.integer(1)); }},
    {"SCATTER_ND", 0, scatter_nd_row},
    {"SEGMENT_SUM", 0, segment_sum},
    {"SELECT", 0, select_row},
    {"SELECT_V2", 0, [](Reader& n) { return select_v2(n, n.input(0)); }},
    {"SPARSE_TO_DENSE", 50, sparse_to_dense},
    {"TensorListSetItem", 0, set_item},
    {"TOPK_V2", 0, topk_v2},
    {"UNIQUE", 80, unique_row},
    {"UNSORTED_SEGMENT_MAX", 0, [](Reader& n) { return unsorted_segments(n, R::max, lowest_of(n.input(0).dtype())); }},
    {"UNSORTED_SEGMENT_MIN", 0, [](Reader& n) { return unsorted_segments(n, R::min, highest_of(n.input(0).dtype())); }},
    {"UNSORTED_SEGMENT_PROD", 0, segment_product},
    {"UNSORTED_SEGMENT_SUM", 0, [](Reader& n) { return unsorted_segments(n, R::sum, 0); }},
    {"WHERE", 0, [](Reader& n) { return nonzero(n.input(0)); }},
};

}  // namespace

Rows index_rows() { return kRows; }

}  // namespace ferrule::tflite
