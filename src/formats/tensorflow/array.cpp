#include "formats/tensorflow/constant.h"
#include "formats/tensorflow/table.h"
#include "formats/tensorflow/translator.h"
#include "ops/axis_lists.h"
#include "ops/border.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "ops/rearrange.h"

// Constants, shapes and data movement.
namespace ferrule::tensorflow {
namespace {

Results constant(NodeReader& n) {
  n.dismiss({"dtype"});
  return read_constant(n.b, n.translator.file(), n.get<Message>("value"));
}

Results pass_on(NodeReader& n) {
  n.dismiss({"dtype", "shape", "message", "first_n", "summarize", "use_locking", "validate_shape"});
  return n.input(0);
}

Results ensure_shape(NodeReader& n) {
  const PartialShape& wanted = n.get<PartialShape>("shape");
  if (!wanted) return n.input(0);
  Shape shape = n.input(0, static_cast<int>(wanted->size())).shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((*wanted)[axis] < 0) continue;
    n.b.require_equal(std::exchange(shape[axis], (*wanted)[axis]), (*wanted)[axis], "a size is not the one declared");
  }
  return reshape(n.input(0), shape);
}

Results shapes(NodeReader& n) {
  const DType dtype = n.type("out_type", DType::i32);
  Values results;
  for (const Value x : n.inputs) results.push_back(cast(n.b.sizes(x.shape()), dtype));
  return results;
}

Results filled_like(NodeReader& n, double value) { return full(n.b, n.input(0).dtype(), n.input(0).shape(), value); }

Results spaced_evenly(NodeReader& n) {
  const auto [start, stop, count] = std::tuple(n.input(0, 0), n.input(1, 0), n.size(2));
  n.b.require_at_least(count, 1, "the number of values is not positive");
  const Value index = iota(n.b, count, start.dtype());
  const Value last = size_like(start, max(count - 1, 1));
  return where(is_equal(index, last), stop, start + index * ((stop - start) / last));
}

Results drop_axes(NodeReader& n) {
  const Value x = n.input(0);
  const Sizes axes = n.integers("squeeze_dims", {});
  return axes.empty() ? squeeze_all(x) : squeeze(x, axes);
}

Results join_last(NodeReader& n) {
  const int64_t axis = n.known_scalar(-1);
  return concat({n.inputs.begin(), n.inputs.end() - 1}, axis);
}

Results join_first(NodeReader& n) {
  const int64_t axis = n.known_scalar(0);
  return concat({n.inputs.begin() + 1, n.inputs.end()}, axis);
}

Results split_by_sizes(NodeReader& n) {
  const int64_t axis = n.known_scalar(2);
  const Shape sizes = n.sizes(1);
  n.b.require_equal(std::ssize(sizes), n.integer("num_split"), "the sizes do not match num_split");
  return split_with_rest(n.input(0), axis, sizes);
}

Results strided(NodeReader& n) {
  const SliceMasks masks = {n.integer("begin_mask", 0), n.integer("end_mask", 0), n.integer("ellipsis_mask", 0),
                            n.integer("new_axis_mask", 0), n.integer("shrink_axis_mask", 0)};
  return strided_slice(n.input(0), n.sizes(1), n.sizes(2), n.sizes(3), masks);
}

Results pad_with_value(NodeReader& n) {
  const auto [before, after] = n.margins(1);
  return n.b.add(Pad{before, after}, {n.input(0), n.inputs.size() > 2 ? n.input(2) : scalar_like(n.input(0), 0)});
}

Results roll_row(NodeReader& n) {
  const Shape shifts = n.sizes(1);
  return roll_axes(n.input(0), n.known(2), shifts);
}

Blocks blocks_of(NodeReader& n) { return {Sizes(2, n.integer("block_size")), n.channels_last()}; }

Results band(NodeReader& n) {
  Value x = n.input(0);
  const auto [below, above] = std::pair(n.size(1), n.size(2));
  // A negative count keeps the whole triangle.
  if (below.highest() >= 0) x = triangle(x, true, -select(less(below, 0), x.dim(-2), below));
  return above.highest() >= 0 ? triangle(x, false, select(less(above, 0), x.dim(-1), above)) : x;
}

void expect_main_diagonal(NodeReader& n, int input) {
  n.dismiss({"align"});
  if (std::ssize(n.inputs) <= input) return;
  for (const int64_t diagonal : n.known(input)) expect(diagonal == 0, "only the main diagonal is supported");
}

Results make_diagonal(NodeReader& n) {
  expect_main_diagonal(n, 1);
  const Value x = n.input(0);
  const bool is_plain = n.inputs.size() == 1;
  for (const int input : {2, 3}) {
    if (is_plain || n.size(input) == -1) continue;
    n.b.require_equal(n.size(input), x.dim(-1), "only square matrices are supported");
  }
  return where(eye(n.b, DType::boolean, x.dim(-1), x.dim(-1)), unsqueeze(x, {-1}),
               is_plain ? scalar_like(x, 0) : n.input(4));
}

Results take_diagonal(NodeReader& n) {
  expect_main_diagonal(n, 1);
  const Value x = n.input(0);
  const Value offsets = iota(n.b, min(x.dim(-2), x.dim(-1))) * n.b.size(x.dim(-1) + 1);
  return gather(flatten(x, x.rank() - 2, x.rank()), offsets, -1);
}

Results replace_diagonal(NodeReader& n) {
  expect_main_diagonal(n, 2);
  return set_diagonal(n.input(0), n.input(1));
}

constexpr Row kRows[] = {
    {"Const HostConst", constant},
    {"Identity Assign CheckNumerics PlaceholderWithDefault PreventGradient Print Snapshot StopGradient", pass_on},
    {"IdentityN", [](NodeReader& n) -> Results { return n.inputs; }},
    {"EnsureShape", ensure_shape},
    {"Placeholder", [](NodeReader&) -> Results { fail("a placeholder cannot be inside a function"); }},

    {"BroadcastArgs",
     [](NodeReader& n) -> Results {
       return cast(n.b.sizes(broadcast_shapes(n.b, n.shape(0), n.shape(1))), n.input(0).dtype());
     }},
    {"Rank", [](NodeReader& n) -> Results { return n.b.scalar(DType::i32, n.input(0).rank()); }},
    {"Shape ShapeN", shapes},
    {"Size",
     [](NodeReader& n) -> Results {
       return cast(n.b.size(product(n.input(0).shape())), n.type("out_type", DType::i32));
     }},

    {"Fill",
     [](NodeReader& n) -> Results {
       n.dismiss({"index_type"});
       return broadcast_to(reshape(n.input(1), {}), n.shape(0));
     }},
    {"LinSpace", spaced_evenly},
    {"OneHot",
     [](NodeReader& n) -> Results {
       return one_hot(n.input(0), n.size(1), n.integer("axis", -1), n.input(2), n.input(3));
     }},
    {"OnesLike", [](NodeReader& n) { return filled_like(n, 1); }},
    {"Range", [](NodeReader& n) -> Results { return range(n.input(0), n.input(1), n.input(2)); }},
    {"ZerosLike", [](NodeReader& n) { return filled_like(n, 0); }},

    {"ExpandDims", [](NodeReader& n) -> Results { return unsqueeze(n.input(0), {n.known_scalar(1)}); }},
    {"Reshape", [](NodeReader& n) -> Results { return reshape_with_rest(n.input(0), n.sizes(1)); }},
    {"Squeeze", drop_axes},
    {"Transpose", [](NodeReader& n) -> Results { return transpose_axes(n.input(0), n.known(1)); }},

    {"BroadcastTo", [](NodeReader& n) -> Results { return broadcast_to(n.input(0), n.shape(1)); }},
    {"Concat", join_first},
    {"ConcatV2", join_last},
    {"Pack", [](NodeReader& n) -> Results { return stack(n.inputs, n.integer("axis", 0)); }},
    {"ParallelConcat",
     [](NodeReader& n) -> Results {
       n.dismiss({"shape"});
       return concat(n.inputs, 0);
     }},
    {"Tile", [](NodeReader& n) -> Results { return tile(n.input(0), n.shape(1)); }},

    {"Slice", [](NodeReader& n) -> Results { return slice_box(n.input(0), n.sizes(1), n.sizes(2)); }},
    {"Split",
     [](NodeReader& n) -> Results { return split_evenly(n.input(1), n.known_scalar(0), n.integer("num_split")); }},
    {"SplitV", split_by_sizes},
    {"StridedSlice", strided},
    {"Unpack", [](NodeReader& n) -> Results { return unstack(n.input(0), n.integer("axis", 0), n.integer("num")); }},

    {"MirrorPad", [](NodeReader& n) -> Results { return mirror_pad(n, n.input(0), 1); }},
    {"Pad PadV2", pad_with_value},
    {"ReverseSequence",
     [](NodeReader& n) -> Results {
       return reverse_sequences(n.input(0), n.input(1), n.integer("seq_dim"), n.integer("batch_dim", 0));
     }},
    {"ReverseV2", [](NodeReader& n) -> Results { return reverse_axes(n.input(0), n.known(1)); }},
    {"Roll", roll_row},

    {"DepthToSpace", [](NodeReader& n) -> Results { return depth_to_space(n.input(0, 4), blocks_of(n)); }},
    {"SpaceToDepth", [](NodeReader& n) -> Results { return space_to_depth(n.input(0, 4), blocks_of(n)); }},

    {"MatrixBandPart BatchMatrixBandPart", band},
    {"MatrixDiag MatrixDiagV3", make_diagonal},
    {"MatrixDiagPart MatrixDiagPartV3", take_diagonal},
    {"MatrixSetDiag MatrixSetDiagV3", replace_diagonal},
};

}  // namespace

Value mirror_pad(NodeReader& n, Value x, int input) {
  const auto [before, after] = n.margins(input);
  return extend(x, before, after,
                n.choice("mode", {"REFLECT", "SYMMETRIC"}) == 0 ? Border::reflect : Border::symmetric);
}

Rows array_rows() { return kRows; }

}  // namespace ferrule::tensorflow
