#include "core/elements.h"
#include "formats/tensorflow/table.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/range.h"
#include "ops/sample.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sort.h"

// Operators that take or give indices.
namespace ferrule::tensorflow {
namespace {

using R = Reduce::Kind;

void expect_checked_indices(NodeReader& n) { n.choice("bad_indices_policy", {"", "DEFAULT", "ERROR"}); }

Results update(NodeReader& n, Reduction reduction, bool negates = false) {
  expect_checked_indices(n);
  return scatter_nd(n.input(0), n.input(1), negates ? -n.input(2) : n.input(2), reduction);
}

Results scatter_row(NodeReader& n) {
  expect_checked_indices(n);
  return scatter_into_zeros(n.shape(2), n.input(0), n.input(1));
}

/// The indices are a matrix of coordinates, or for a vector just the positions.
Results densify(NodeReader& n) {
  n.dismiss({"validate_indices"});
  const Value given = n.input(0);
  const Value indices = given.rank() == 2 ? given : reshape(given, {product(given.shape()), 1});
  return scatter_nd(broadcast_to(n.input(3, 0), n.shape(1)), indices, broadcast_to(n.input(2), {indices.dim(0)}));
}

template <R kind>
Results sorted_segments(NodeReader& n) {
  return reduce_segments(kind, n.input(0), n.input(1, 1), rows_reached(n.input(1)), kind == R::product ? 1 : 0);
}

Results unsorted_segments(NodeReader& n, R kind) {
  const DType dtype = n.input(0).dtype();
  const double empty = kind == R::max ? lowest_of(dtype) : kind == R::min ? highest_of(dtype) : kind == R::product;
  return reduce_segments(kind, n.input(0), n.input(1), n.size(2), empty);
}

Results partition(NodeReader& n) {
  constexpr int64_t kMostParts = 4096;
  const int64_t count = n.integer("num_partitions");
  const Value parts = n.input(1);
  expect(count <= kMostParts && parts.rank() <= n.input(0).rank(), "cannot part {} by {} in {}", n.input(0).type(),
         parts.type(), count);
  const Value items = flatten(n.input(0), 0, parts.rank());
  n.b.require_equal(items.dim(0), product(parts.shape()), "the partitions do not match the data");
  Values results;
  for (int part = 0; part < count; ++part) {
    results.push_back(compress(items, is_equal(flatten(parts, 0, parts.rank()), part), 0));
  }
  return results;
}

Results stitch(NodeReader& n) {
  const int count = static_cast<int>(n.inputs.size() / 2);
  Values indices;
  Values items;
  for (int i = 0; i < count; ++i) {
    const int rank = n.input(i).rank();
    expect(rank <= n.input(count + i).rank(), "the indices {} do not suit their data", n.input(i).type());
    indices.push_back(flatten(n.input(i), 0, rank));
    items.push_back(flatten(n.input(count + i), 0, rank));
  }
  const auto [rows, data] = std::pair(concat(indices, 0), concat(items, 0));
  Shape shape = data.shape();
  shape[0] = rows_reached(rows);
  return scatter(full(n.b, data.dtype(), shape, 0), rows, data, 0);
}

Results best(NodeReader& n, bool is_largest) {
  return cast(arg_reduce(n.input(0), n.known_scalar(1), is_largest, false), n.type("output_type", DType::i64));
}

Results top(NodeReader& n) {
  n.dismiss({"sorted"});  // Unsorted, any order is right.
  const auto [values, indices] = top_k(n.input(0), -1, n.size(1));
  return {values, cast(indices, n.type("index_type", DType::i32))};
}

Results distinct(NodeReader& n) {
  const Values groups = unique(n.input(0, 1), 0, false);
  const DType index_type = n.type("out_idx", DType::i32);
  return {groups[0], cast(groups[2], index_type), cast(groups[3], index_type)};
}

/// In y followed by x, an element that y lacks first appears after y.
Results difference(NodeReader& n) {
  const auto [x, y] = std::pair(n.input(0, 1), n.input(1, 1));
  const Values groups = unique(concat({y, x}, 0), 0, false);
  const Value first = gather(groups[1], narrow(groups[2], 0, y.dim(0), x.dim(0)), 0);
  const Value kept = nonzero_offsets(is_less_equal(n.b.size(y.dim(0)), first));
  return {gather(x, kept, 0), cast(kept, n.type("out_idx", DType::i32))};
}

Results unravel(NodeReader& n) {
  const Value offsets = n.input(0);
  const Value sizes = offsets.rank() == 0 ? n.input(1, 1) : unsqueeze(n.input(1, 1), {1});
  return binary(Binary::Kind::mod, offsets / cumulate(R::product, sizes, 0, {.exclusive = true, .reverse = true}),
                sizes);
}

/// Counts the numbers below a limit in each row, or adds up their weights if there are any.
Results count_bins(NodeReader& n, Value numbers) {
  const Dim bins = n.size(1);
  const Value given = n.input(2);
  const Value rows = cast(with_rank(numbers, 2), DType::i64);
  expect(rows.rank() == 2, "expected a vector or a matrix, got {}", numbers.type());
  const bool is_binary = n.flag("binary_output");
  const Value weights = is_binary || product(given.shape()).value() == 0 ? full(n.b, given.dtype(), rows.shape(), 1)
                                                                         : reshape(given, rows.shape());
  const Value ids = where(is_inside(rows, bins), rows + positions(rows, 0) * n.b.size(bins), -1);
  const Value sums = reduce_segments(R::sum, weights, ids, rows.dim(0) * bins);
  return reshape(is_binary ? minimum(sums, 1) : sums, numbers.rank() == 2 ? Shape{rows.dim(0), bins} : Shape{bins});
}

/// For each value, how many elements of its sorted row stand in this relation to it.
Results search_sorted(NodeReader& n, Binary::Kind relation) {
  const Value is_before = binary(relation, unsqueeze(n.input(0, 2), {1}), unsqueeze(n.input(1, 2), {2}));
  return reduce(R::sum, cast(is_before, n.type("out_type", DType::i32)), {2}, false);
}

constexpr Row kRows[] = {
    {"Gather",
     [](NodeReader& n) -> Results {
       n.dismiss({"validate_indices"});
       return gather(n.input(0), n.input(1), 0);
     }},
    {"GatherNd",
     [](NodeReader& n) -> Results {
       expect_checked_indices(n);
       return gather_nd(n.input(0), n.input(1));
     }},
    {"GatherV2",
     [](NodeReader& n) -> Results {
       return gather_batched(n.input(0), n.input(1), n.known_scalar(2), n.integer("batch_dims", 0));
     }},

    {"DynamicPartition", partition},
    {"DynamicStitch ParallelDynamicStitch", stitch},
    {"ScatterNd", scatter_row},
    {"SparseToDense", densify},
    {"TensorScatterAdd", [](NodeReader& n) { return update(n, R::sum); }},
    {"TensorScatterMax", [](NodeReader& n) { return update(n, R::max); }},
    {"TensorScatterMin", [](NodeReader& n) { return update(n, R::min); }},
    {"TensorScatterSub", [](NodeReader& n) { return update(n, R::sum, true); }},
    {"TensorScatterUpdate", [](NodeReader& n) { return update(n, {}); }},

    {"SegmentMax", sorted_segments<R::max>},
    {"SegmentMean", sorted_segments<R::mean>},
    {"SegmentMin", sorted_segments<R::min>},
    {"SegmentProd", sorted_segments<R::product>},
    {"SegmentSum", sorted_segments<R::sum>},
    {"UnsortedSegmentMax", [](NodeReader& n) { return unsorted_segments(n, R::max); }},
    {"UnsortedSegmentMin", [](NodeReader& n) { return unsorted_segments(n, R::min); }},
    {"UnsortedSegmentProd", [](NodeReader& n) { return unsorted_segments(n, R::product); }},
    {"UnsortedSegmentSum", [](NodeReader& n) { return unsorted_segments(n, R::sum); }},

    {"ArgMax", [](NodeReader& n) { return best(n, true); }},
    {"ArgMin", [](NodeReader& n) { return best(n, false); }},
    {"Bincount", [](NodeReader& n) { return count_bins(n, flatten(n.input(0), 0, n.input(0).rank())); }},
    {"DenseBincount", [](NodeReader& n) { return count_bins(n, n.input(0)); }},
    {"LowerBound", [](NodeReader& n) { return search_sorted(n, Binary::Kind::less); }},
    {"UpperBound", [](NodeReader& n) { return search_sorted(n, Binary::Kind::less_equal); }},
    {"Bucketize", [](NodeReader& n) -> Results { return bucketize(n.input(0), n.numbers("boundaries")); }},
    {"InvertPermutation",
     [](NodeReader& n) -> Results { return cast(sort(n.input(0, 1), 0).indices, n.input(0).dtype()); }},
    {"ListDiff", difference, "out idx"},
    {"TopKV2", top, "values indices"},
    {"Unique", distinct, "y idx"},
    {"UniqueWithCounts", distinct, "y idx count"},
    {"UnravelIndex", unravel},
    {"Where", [](NodeReader& n) -> Results { return nonzero(n.input(0)); }},
};

}  // namespace

Rows index_rows() { return kRows; }

}  // namespace ferrule::tensorflow
