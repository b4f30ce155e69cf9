#include <algorithm>

#include "formats/paddle/node_reader.h"
#include "ops/elementwise.h"
#include "ops/gather.h"
#include "ops/nonzero.h"
#include "ops/range.h"
#include "ops/rearrange.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sequence.h"
#include "ops/sort.h"

namespace ferrule::paddle {
namespace {

/// What a subscript takes of one axis.
struct Subscript {
  int axis;
  Dim start;
  Dim stop;
  Dim step;
  bool is_index;  ///< A plain index, whose axis is dropped.

  Value of(Value x, int along) const {
    return is_index ? narrow(x, along, start + less(start, 0) * x.dim(along), 1) : slice(x, along, start, stop, step);
  }
};

/// Paddle spells an open end as the largest or least int32.
Dim bound(const Dim& end) {
  return end.lowest() >= INT32_MAX ? Dim::kLimit : end.highest() <= -INT32_MAX ? -Dim::kLimit : end;
}

std::vector<Subscript> subscripts(NodeReader& n, Value x, const Sizes& dropped) {
  const Sizes axes = n.integers("axes");
  const Shape starts = n.sizes("starts", {"StartsTensor", "StartsTensorList"});
  const Shape stops = n.sizes("ends", {"EndsTensor", "EndsTensorList"});
  const Shape steps = n.sizes(n.either("strides", "steps"), {"StridesTensor", "StridesTensorList", "StepsTensorList"},
                              Sizes(axes.size(), 1));
  expect(starts.size() == axes.size() && stops.size() == axes.size() && steps.size() == axes.size(),
         "the slice {}:{}:{} does not suit the axes {}", starts, stops, steps, axes);
  expect(std::ssize(axes) <= x.rank(), "{} axes are too many for {}", axes.size(), x.type());
  std::vector<Subscript> all;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = normalize_axis(axes[i], x.rank());
    const auto is_this = [&](int64_t other) { return normalize_axis(other, x.rank()) == axis; };
    all.push_back({axis, bound(starts[i]), bound(stops[i]), steps[i], std::ranges::any_of(dropped, is_this)});
  }
  return all;
}

Value slice_row(NodeReader& n) {
  Value x = n.input("Input");
  const Sizes dropped = n.integers("decrease_axis", {});
  for (Subscript& subscript : subscripts(n, x, dropped)) {
    // Before Paddle 3, `x[::-1]` was written with a stop of -1.
    const bool is_old = !n.program.is_pir && n.program.version < 3'000'000;
    if (is_old && subscript.stop == -1 && subscript.step.highest() < 0) subscript.stop = -Dim::kLimit;
    x = subscript.of(x, subscript.axis);
  }
  return is_container(x.dtype()) && !dropped.empty() ? item_at(x, n.b.size(0)) : squeeze(x, dropped);
}

/// `x` with `part` in the place that the subscripts name.
Value replace(Value x, std::span<const Subscript> subscripts, Value part) {
  if (subscripts.empty()) return part;
  const Subscript& first = subscripts[0];
  part = replace(first.of(x, first.axis), subscripts.subspan(1), part);
  if (part.shape() == x.shape() && first.step == 1) return part;
  return scatter(x, first.of(iota(x.builder(), x.dim(first.axis)), 0), part, first.axis);
}

Value set_value(NodeReader& n) {
  const Value x = n.input("Input");
  const Sizes dropped = n.integers("decrease_axes", {});
  const std::vector<Subscript> all = subscripts(n, x, dropped);
  Value old = x;
  for (const Subscript& subscript : all) old = subscript.of(old, subscript.axis);

  // The value broadcasts to the shape that the subscripts would read, with `None` axes and without the indexed ones.
  Shape seen;
  const Sizes added = n.integers("none_axes", {});
  for (int axis = 0, next = 0; axis <= x.rank(); ++axis) {
    for (; next < std::ssize(added) && (added[next] <= axis || axis == x.rank()); ++next) seen.emplace_back(1);
    if (axis < x.rank() && std::ranges::count(dropped, axis) == 0) seen.push_back(old.dim(axis));
  }
  Value value = n.optional("ValueTensor");
  n.dismiss({"dtype", "shape"});
  n.dismiss_if([](std::string_view name) { return name.ends_with("values"); });
  value = value ? cast(value, x.dtype()) : listed_values(n, x.dtype());
  if (value.rank() > std::ssize(seen)) seen.insert(seen.begin(), value.rank() - seen.size(), 1);
  return replace(x, all, reshape(broadcast_to(value, seen), old.shape()));
}

/// Indices of the shape [count, 1] stand for a vector.
Value as_list(Value indices) { return indices.rank() == 2 ? squeeze(indices, {1}) : indices; }

Value embedding(NodeReader& n) {
  n.dismiss({"sparse", "is_sparse", "is_distributed", "remote_prefetch", "entry_config", "entry", "table_class",
             "table_names", "trainer_id", "slot", "grad_inplace", "epmap", "height_sections"});
  const Value ids = n.op.type == "lookup_table" ? squeeze(n.input("Ids"), {-1}) : n.input("Ids");
  const Value rows = gather(n.input("W"), ids, 0);
  const int64_t padding = n.integer("padding_idx", -1);
  return padding == -1 ? rows : where(unsqueeze(is_equal(ids, static_cast<double>(padding)), {-1}), 0, rows);
}

/// Where it does not overwrite, a row becomes the sum of its updates.
Value scatter_row(NodeReader& n) {
  const Value ids = as_list(n.input("Ids"));
  Value updates = n.input("Updates");
  if (ids.rank() == 1) updates = narrow(updates, 0, 0, ids.dim(0));
  if (n.flag("overwrite", true)) return scatter(n.input(), ids, updates, 0);
  const Value cleared = scatter(n.input(), ids, full(n.b, updates.dtype(), updates.shape(), 0), 0);
  return scatter(cleared, ids, updates, 0, Reduce::Kind::sum);
}

Value put_along_axis(NodeReader& n) {
  using enum Reduce::Kind;
  const Reduction reductions[] = {{}, sum, product, product, max, min};
  const Reduction reduction =
      reductions[n.choice(n.either("Reduce", "reduce"), {"assign", "add", "mul", "multiply", "amax", "amin"})];
  expect(n.flag(n.either("Include_self", "include_self"), true) || !reduction, "include_self=False is not supported");
  return scatter_elements(n.input("Input"), n.input("Index"), broadcast_to(n.input("Value"), n.input("Index").shape()),
                          n.integer(n.either("Axis", "axis")), reduction);
}

/// `x[indices] = value`, where a mask stands for the coordinates of its true elements.
Value index_put(NodeReader& n) {
  const Value x = n.input("x");
  Values columns;
  for (const Value index : n.list("indices")) {
    if (index.dtype() != DType::boolean) {
      columns.push_back(unsqueeze(cast(index, DType::i64), {-1}));
    } else {
      std::ranges::copy(split_evenly(nonzero(index), 1, index.rank()), std::back_inserter(columns));
    }
  }
  Shape shape;
  for (const Value column : columns) shape = broadcast_shapes(n.b, shape, column.shape());
  for (Value& column : columns) column = broadcast_to(column, shape);
  const Value coordinates = concat(columns, -1);
  const Value updates = broadcast_to(n.input("value"), gather_nd(x, coordinates).shape());
  return scatter_nd(x, coordinates, updates, n.flag("accumulate") ? Reduction(Reduce::Kind::sum) : Reduction());
}

Value masked_select(NodeReader& n) {
  const Shape shape = broadcast_shapes(n.b, n.input().shape(), n.input("Mask").shape());
  const auto flat = [&](Value x) { return reshape(broadcast_to(x, shape), {product(shape)}); };
  return compress(flat(n.input()), flat(n.input("Mask")), 0);
}

Value one_hot_row(NodeReader& n) {
  n.dismiss({"allow_out_of_range"});
  const DType dtype = n.dtype("dtype", DType::f32);
  const Value x = n.op.type == "one_hot" && !n.program.is_pir ? squeeze(n.input(), {-1}) : n.input();
  return one_hot(x, n.size("depth", {"depth_tensor"}), -1, n.b.scalar(dtype, 1), n.b.scalar(dtype, 0));
}

Value repeat_interleave(NodeReader& n) {
  n.dismiss({"output_size"});
  const Value x = n.input();
  const int axis = normalize_axis(n.integer(n.either("dim", "axis"), 0), x.rank());
  const std::string_view name = n.either("Repeats", "repeats");
  if (const Value counts = n.optional("RepeatsTensor")) {
    n.dismiss({name});
    const Value each = broadcast_to(counts, {x.dim(axis)});
    return gather(x, owners(each, max(n.b.read_sizes(sum(each, {0}))[0], 0)), axis);
  }
  return repeat_each(x, axis, n.integer(name));
}

Value triangle_row(NodeReader& n) {
  return triangle(n.input(), !n.flag("lower", n.op.type == "tril"), n.integer("diagonal", 0));
}

Value emit(NodeReader& n, const Sorted& sorted) {
  n.set("Indices", sorted.indices);
  return sorted.values;
}

Value top_k_row(NodeReader& n) {
  n.dismiss({"sorted"});
  return emit(n, top_k(n.input(), n.integer("axis", -1), n.size("k", {"K"}, 1), n.flag("largest", true)));
}

Value kth_value(NodeReader& n) {
  const int64_t axis = n.integer("axis", -1);
  const int64_t k = n.integer("k");
  const auto last = [&](Value x) {
    x = narrow(x, axis, Dim(k) - 1, 1);
    return n.flag("keepdim") ? x : squeeze(x, {axis});
  };
  const Sorted least = top_k(n.input(), axis, k, false);
  return emit(n, {last(least.values), last(least.indices)});
}

/// With no length, or a negative one, the mask is as long as the longest sequence.
Value sequence_mask(NodeReader& n) {
  const Value lengths = cast(n.input(), DType::i64);
  Dim longest = n.size("maxlen", {"MaxLenTensor"}, -1);
  if (longest.lowest() < 0) longest = select(less(longest, 0), max(rows_reached(lengths) - 1, 0), longest);
  return cast(is_less(iota(n.b, max(longest, 0)), unsqueeze(lengths, {-1})), n.dtype("out_dtype", DType::i64));
}

Value argsort(NodeReader& n) {
  n.dismiss({"stable"});
  return emit(n, sort(n.input(), n.integer("axis", -1), n.flag("descending")));
}

template <bool largest>
Value arg_row(NodeReader& n) {
  const Value x = n.input();
  const int64_t axis = n.axis("axis", -1);
  const bool keep_dims = n.flag("keepdims");
  const DType dtype = n.dtype("dtype", DType::i64);
  if (!n.flag("flatten") && x.rank() > 0) return cast(arg_reduce(x, axis, largest, keep_dims), dtype);
  const Value index = arg_reduce(flatten(x, 0, x.rank()), 0, largest, false);
  return cast(with_rank(index, keep_dims ? x.rank() : 0), dtype);
}

Value unique_row(NodeReader& n) {
  n.dismiss({"return_index", "return_inverse", "return_counts"});
  const Sizes axis = n.integers("axis", {});
  const Value x = axis.empty() ? flatten(n.input(), 0, n.input().rank()) : n.input();
  const Values results = unique(x, axis.empty() ? 0 : axis[0], n.flag("is_sorted", n.program.is_pir));
  const DType dtype = n.dtype("dtype", DType::i64);
  n.set("Indices", cast(results[1], dtype));
  n.set("Index", cast(results[2], dtype));
  n.set("Counts", cast(results[3], dtype));
  return results[0];
}

constexpr Row kRows[] = {
    {"arg_max", "argmax", "X axis > Out", arg_row<true>},
    {"arg_min", "argmin", "X axis > Out", arg_row<false>},
    {"argsort", kSame, "X > Out Indices", argsort},
    {"gather", kSame, "X Index axis > Out",
     [](NodeReader& n) { return gather(n.input(), as_list(n.input("Index")), n.axis("axis", 0, {"Axis"})); }},
    {"gather_nd", kSame, "X Index > Out", [](NodeReader& n) { return gather_nd(n.input(), n.input("Index")); }},
    {"index_add", kSame, "X Index AddValue > Out",
     [](NodeReader& n) {
       return scatter(n.input(), n.input("Index"), n.input("AddValue"), n.integer("axis", 0), Reduce::Kind::sum);
     }},
    {"index_put", kSame, "x indices value > out", index_put},
    {"index_sample", kSame, "X Index > Out",
     [](NodeReader& n) { return gather_elements(n.input(), n.input("Index"), 1); }},
    {"index_select", kSame, "X Index > Out",
     [](NodeReader& n) { return gather(n.input(), as_list(n.input("Index")), n.integer(n.either("dim", "axis"), 0)); }},
    {"kthvalue", kSame, "X > Out Indices", kth_value},
    {"sequence_mask", kSame, "X maxlen > Y", sequence_mask},
    {"lookup_table", "", "W Ids > Out", embedding},
    {"lookup_table_v2", "embedding", "Ids W > Out", embedding},
    {"masked_select", kSame, "X Mask > Y", masked_select},
    {"one_hot one_hot_v2", "one_hot", "X depth > Out", one_hot_row},
    {"put_along_axis", kSame, "Input Index Value > Result", put_along_axis},
    {"repeat_interleave", "repeat_interleave repeat_interleave_with_tensor_index", "X RepeatsTensor > Out",
     repeat_interleave},
    {"scatter", kSame, "X Ids Updates > Out", scatter_row},
    {"scatter_nd_add", kSame, "X Index Updates > Out",
     [](NodeReader& n) { return scatter_nd(n.input(), n.input("Index"), n.input("Updates"), Reduce::Kind::sum); }},
    {"set_value", kSame, "Input starts ends strides > Out", set_value},
    {"", "set_value_with_tensor", "Input ValueTensor starts ends strides > Out", set_value},
    {"slice strided_slice", kSame, "Input starts ends strides > Out", slice_row},
    {"take_along_axis", kSame, "Input Index > Result",
     [](NodeReader& n) {
       return gather_elements(n.input("Input"), n.input("Index"), n.integer(n.either("Axis", "axis")));
     }},
    {"top_k top_k_v2", "topk", "X k > Out Indices", top_k_row},
    {"tril_triu", "tril triu", "X > Out", triangle_row},
    {"unique", kSame, "X > Out Indices Index Counts", unique_row},
    {"where_index", "nonzero", "Condition > Out", [](NodeReader& n) { return nonzero(n.input("Condition")); }},
};

}  // namespace

Value owners(Value counts, const Dim& total) {
  // A 1 is added where each item ends, so a running sum counts the items that are over.
  Builder& b = counts.builder();
  const Value ends = cumulate(Reduce::Kind::sum, cast(counts, DType::i64), 0);
  const Value marks =
      scatter(full(b, DType::i64, {total + 1}, 0), ends, full(b, DType::i64, ends.shape(), 1), 0, Reduce::Kind::sum);
  return cumulate(Reduce::Kind::sum, narrow(marks, 0, 0, total), 0);
}

std::span<const Row> index_rows() { return kRows; }

}  // namespace ferrule::paddle
