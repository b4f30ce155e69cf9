// Kernels for sums of products, pools and attention.
#include "backends/cuda/generate.h"
#include "core/elements.h"

namespace ferrule::cuda {
namespace {

/// Applies an activation, if there is one, to a float.
std::string activated(Writer& writer, const std::optional<Op>& op, const std::string& x, std::string& statements) {
  if (!op) return x;
  const Graph formula = formula_of(*op, DType::f32);
  return writer.compute(formula.outputs[0], [&](Value) { return x; }, statements);
}

/// How many of a window's taps along one axis lie before a place of the input.
std::string taps_before(Writer& writer, const Window& window, int axis, int64_t place) {
  const std::string end = writer.size(place);
  const std::string gap = writer.size(window.dilations[axis]);
  return fmt::format("op::min(op::max({0} - start{1} + {2} - 1, Index(0)) / {2}, Index({3}))", end, axis, gap,
                     window.kernel[axis]);
}

void define_starts(Writer& writer, const Window& window, const Index& output, Bindings& sizes) {
  for (int i = 0; i < window.rank(); ++i) {
    const std::string stride = writer.size(window.strides[i]);
    writer.line("const Index start{} = {} * {} - {};", i, output[i + 1], stride, writer.size(sizes(window.before[i])));
  }
}

/// Writes loops over the taps that fall on `x`, around what `body` writes for their place in it and in the kernel.
void for_each_tap(Writer& writer, const Window& window, const Array& x, Index place,
                  const std::function<void(const Index& place, const Index& tap)>& body) {
  constexpr int64_t kMostUnrolled = 9;
  Index tap = place;
  const bool is_small = std::ranges::max(window.kernel) <= kMostUnrolled && product(window.kernel) <= kMostUnrolled;
  for (int i = 0; i < window.rank(); ++i) {
    tap[i + 1] = fmt::format("tap{}", i);
    place[i + 1] = fmt::format("place{}", i);
    if (is_small) {
      writer.line("#pragma unroll\nfor (Index {0} = 0; {0} < {1}; ++{0}) {{", tap[i + 1], window.kernel[i]);
    } else {
      writer.size(window.extent(i));
      const std::string first = taps_before(writer, window, i, 0);
      writer.line("#pragma unroll 1\nfor (Index {0} = {1}, end = {2}; {0} < end; ++{0}) {{", tap[i + 1], first,
                  taps_before(writer, window, i, x.shape[i + 1]));
    }
    writer.line("const Index place{0} = start{0} + tap{0} * {1};", i, writer.size(window.dilations[i]));
    if (is_small) writer.line("if (Count(place{}) >= Count({})) continue;", i, writer.size(x.shape[i + 1]));
  }
  body(place, tap);
  writer.line("{}", std::string(window.rank(), '}'));
}

void write_conv_sums(Writer& writer, const Layer& op, const Arrays& operands, const Index& output, int64_t width) {
  const Array& weights = operands[1];
  for_each_tap(writer, op.window, operands[0], output, [&](Index place, Index tap) {
    if (op.kind == Layer::Kind::conv) {
      const std::string depth = writer.size(weights.shape.back());
      writer.line("for (Index k = 0; k < {}; ++k) {{", depth);
      place.back() = fmt::format("({} / {} * {} + k)", output.back(), writer.size(weights.shape[0] / op.groups), depth);
      tap.front() = std::exchange(tap.back(), "k");
    }
    std::string statements;
    const std::string x = activated(writer, op.input_activation, writer.load(operands[0], place, width), statements);
    const std::string weight = writer.load(weights, tap, width);
    writer.for_each_neighbor(width,
                             fmt::format("{}sums[j] = op::multiply_add({}, {}, sums[j]);\n", statements, x, weight));
    if (op.kind == Layer::Kind::conv) writer.line("}}");
  });
}

}  // namespace

Arrays as_matrices(const Layer& op, Arrays operands) {
  for (Array& array : operands) {
    if (array.shape.size() != 2) continue;
    array.shape.insert(array.shape.begin(), 1);
    array.strides.insert(array.strides.begin(), 0);
  }
  if (op.is_transposed) {
    for (Sizes* list : {&operands[1].shape, &operands[1].strides}) std::swap((*list)[1], (*list)[2]);
  }
  return operands;
}

void write_layer(Writer& writer, const Layer& op, const Arrays& operands, Bindings& sizes) {
  const Arrays arrays = op.kind == Layer::Kind::matmul ? as_matrices(op, operands) : operands;
  const Array& out = arrays.back();
  const int64_t width = op.kind == Layer::Kind::depthwise ? width_for(out.shape.back(), arrays) : 1;
  const Index index = writer.spread(out.shape, width);
  writer.line("Wide<{}> sums[{}] = {{}};", type_name(out.dtype), width);
  if (op.kind == Layer::Kind::matmul) {
    writer.line("for (Index k = 0; k < {}; ++k) {{", writer.size(arrays[0].shape[2]));
    const std::string x = writer.load(arrays[0], {index[0], index[1], "k"}, 1);
    writer.line("sums[0] = op::multiply_add({}, {}, sums[0]);\n}}", x,
                writer.load(arrays[1], {index[0], "k", index[2]}, 1));
  } else {
    define_starts(writer, op.window, index, sizes);
    write_conv_sums(writer, op, arrays, index, width);
  }
  std::string statements;
  for (const Array& addend : std::span(arrays).subspan(2, arrays.size() - 3)) {
    statements +=
        fmt::format("sums[j] = op::add(sums[j], {});\n", writer.load(addend.broadcast_to(out.shape), index, width));
  }
  const std::string result = activated(writer, op.activation, "sums[j]", statements);
  writer.store(out, index, width, statements, result);
}

void write_pool(Writer& writer, const Pool& op, const Arrays& operands, Bindings& sizes) {
  const Array& x = operands[0];
  const Array& out = operands[1];
  const int64_t width = width_for(out.shape.back(), operands);
  const Reduce::Kind kind = op.kind == Pool::Kind::max ? Reduce::Kind::max : Reduce::Kind::sum;
  const Index index = writer.spread(out.shape, width);
  define_starts(writer, op.window, index, sizes);
  writer.line("Wide<{}> totals[{}];\nint64 count = 0;", type_name(out.dtype), width);
  writer.for_each_neighbor(width, fmt::format("totals[j] = {};\n", first_total(kind, out.dtype)));
  for_each_tap(writer, op.window, x, index, [&](const Index& place, const Index&) {
    const std::string element = writer.load(x, place, width);
    writer.for_each_neighbor(width, fmt::format("totals[j] = {}(totals[j], {});\n", next_total(kind), element));
    writer.line("++count;");
  });
  if (op.kind == Pool::Kind::padded_mean) {
    writer.line("count = 1;");
    for (int i = 0; i < op.window.rank(); ++i) {
      writer.line("count *= {};", taps_before(writer, op.window, i, x.shape[i + 1] + sizes(op.window.after[i])));
    }
  }
  std::string result = "totals[j]";
  if (op.kind == Pool::Kind::mean || op.kind == Pool::Kind::padded_mean) {
    result = fmt::format("op::div(totals[j], Wide<{}>(op::max(count, 1LL)))", type_name(out.dtype));
  } else if (op.kind == Pool::Kind::max && is_float(out.dtype) && !(writer.watches() && out.dtype == DType::f16)) {
    // A half that stands for a float32 stays infinite instead, since it cannot hold that type's lowest number.
    result =
        fmt::format("count == 0 ? {} : totals[j]", literal(make_tensor<double>(out.dtype, {}, {lowest_of(out.dtype)})));
  }
  writer.store(out, index, width, "", result);
}

void write_attention(Writer& writer, const Attention& op, const Arrays& operands) {
  constexpr int64_t kQueriesInBlock = 64;
  const Array& out = operands.back();
  const Sizes batch(out.shape.begin(), out.shape.end() - 2);
  const int64_t queries = out.shape[batch.size()];
  const int64_t keys = operands[1].shape[operands[1].shape.size() - 2];
  expect(std::max(queries, keys) < 1 << 30, "there are too many queries or keys for the GPU");
  Sizes grid = batch;
  grid.push_back(ceil_div(queries, kQueriesInBlock));
  writer.set_grid(product(grid), 128);
  Index index = writer.unravel("blockIdx.x", grid);
  const std::string tile = index.back();
  index.pop_back();

  const bool has_bias = operands.size() > 4;
  bool is_aligned = true;
  std::string matrices;
  for (const size_t i : {size_t{0}, size_t{1}, size_t{2}, size_t{3}, operands.size() - 1}) {
    const bool is_bias = has_bias && i == 3;
    Sizes shape = batch;
    shape.insert(shape.end(), {i == 1 || i == 2 ? keys : queries, is_bias ? keys : operands[i].shape.back()});
    const Array array = operands[i].broadcast_to(shape);
    is_aligned = is_aligned && (is_bias || array.has_packs_of(8));
    matrices += fmt::format("Matrix<{}>{{{}, ", type_name(array.dtype), writer.address(array, index));
    matrices += writer.size(array.strides[batch.size()]) + ", ";
    matrices += writer.size(array.strides.back()) + "}, ";
  }
  const std::string query_count = writer.size(queries);
  writer.line("attend<{}, {}, {}, {}, {}>({}{} * {}, {}, {}, {}, watch);", operands[0].shape.back(), out.shape.back(),
              is_aligned, has_bias, op.zero_nan_rows, matrices, tile, kQueriesInBlock, query_count, writer.size(keys),
              literal(make_tensor<double>(DType::f32, {}, {op.scale})));
}

}  // namespace ferrule::cuda
