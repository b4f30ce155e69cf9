#include <algorithm>
#include <charconv>

#include "formats/paddle/node_reader.h"
#include "ops/elementwise.h"
#include "ops/movement.h"
#include "ops/random.h"
#include "ops/range.h"

namespace ferrule::paddle {
namespace {

Shape shape_of(NodeReader& n) { return n.sizes("shape", {"ShapeTensor", "ShapeTensorList"}, Sizes()); }

template <class Number>
bool parse(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size();
}

/// The legacy form repeats the value as text, since the attribute is only a float32.
Value fill_value(NodeReader& n, DType dtype) {
  const Value value = n.scalar("value", dtype, 0, {"ValueTensor"});
  const std::string text = n.text("str_value", "");
  if (text.empty() || n.optional("ValueTensor")) return value;
  if (int64_t whole = 0; !is_float(dtype) && parse(text, whole)) return n.b.sizes({whole}, {}, dtype);
  double number = 0;
  expect(parse(text, number), "the value \"{}\" is not a number", text);
  return n.b.scalar(dtype, number);
}

Value fill_constant(NodeReader& n) {
  n.optional("Old");
  Shape shape = shape_of(n);
  const Declaration* declared = n.declared("Out");
  if (n.op.type == "full" && shape.empty() && declared != nullptr) {
    // What stands in for a variable that is not assigned yet has only the declaration of its later values.
    for (const int64_t size : declared->shape) shape.emplace_back(std::max<int64_t>(size, 0));
  }
  return broadcast_to(fill_value(n, n.dtype("dtype", DType::f32)), shape);
}

Value fill_like(NodeReader& n) {
  return broadcast_to(fill_value(n, n.dtype("dtype", n.input().dtype())), n.input().shape());
}

Value fill_batch_size_like(NodeReader& n) {
  Shape shape = shape_of(n);
  const int axis = normalize_axis(n.integer("output_dim_idx", 0), static_cast<int>(shape.size()));
  shape[axis] = n.input("Input").dim(n.integer("input_dim_idx", 0));
  return broadcast_to(fill_value(n, n.dtype("dtype", DType::f32)), shape);
}

Value assign_value(NodeReader& n) {
  n.optional("Old");
  return listed_values(n, n.dtype("dtype", DType::f32));
}

Value eye_row(NodeReader& n) {
  const Dim rows = n.size("num_rows");
  const Dim columns = n.size("num_columns", {}, -1);
  return eye(n.b, n.dtype("dtype", DType::f32), rows, select(less(columns, 0), rows, columns));
}

Value range_row(NodeReader& n) {
  const DType dtype = n.dtype("dtype", n.input("Start").dtype());
  const auto operand = [&](std::string_view slot) { return n.scalar(slot, dtype, 0); };
  return range(operand("Start"), operand("End"), operand("Step"));
}

/// The second half is counted back from the stop, so that it is met exactly.
Value linspace(NodeReader& n) {
  const DType dtype = n.dtype("dtype", DType::f32);
  const Value start = cast(n.scalar("Start", dtype, 0), DType::f64);
  const Value stop = cast(n.scalar("Stop", dtype, 0), DType::f64);
  const Dim count = n.size("Num");
  const Value i = iota(n.b, count, DType::f64);
  const Value step = (stop - start) / size_like(i, max(count - 1, 1));
  const Value in_front = is_less(i, size_like(i, max(floor_div(count, 2), 1)));
  return cast(where(in_front, start + step * i, stop - step * (size_like(i, count - 1) - i)), dtype);
}

Value shape_row(NodeReader& n) {
  const Value x = n.input("Input");
  return n.b.sizes(x.shape(), {x.rank()}, n.op.type == "shape64" ? DType::i64 : DType::i32);
}

Seed seed_of(NodeReader& n) { return n.integer("seed", 0) == 0 ? Seed() : Seed(n.integer("seed")); }

Value gaussian(NodeReader& n) {
  const Type type = {n.dtype("dtype", DType::f32), shape_of(n)};
  return random_normal(n.b, type, n.number("mean", 0), n.number("std", 1), seed_of(n));
}

Value uniform(NodeReader& n) {
  n.expect_default("diag_num", 0);
  n.dismiss({"diag_step", "diag_val"});
  const Type type = {n.dtype("dtype", DType::f32), shape_of(n)};
  const Value low = n.scalar("min", type.dtype, -1);
  return low + random_uniform(n.b, type, 0, 1, seed_of(n)) * (n.scalar("max", type.dtype, 1) - low);
}

constexpr Row kRows[] = {
    {"assign_value", kSame, "Old > Out", assign_value},
    {"empty", kSame, "shape > Out", fill_constant},
    {"eye", kSame, "num_rows num_columns > Out", eye_row},
    {"fill_any_like fill_zeros_like", "full_like empty_like", "X value > Out", fill_like},
    {"fill_constant", "full", "Old > Out", fill_constant},
    {"", "full_with_tensor", "value shape > Out", fill_constant},
    {"", "full_int_array", "> Out",
     [](NodeReader& n) { return n.literal("value", n.dtype("dtype", DType::i64), {std::ssize(n.numbers("value"))}); }},
    {"fill_constant_batch_size_like", "full_batch_size_like", "Input > Out", fill_batch_size_like},
    {"gaussian_random", "gaussian", "shape > Out", gaussian},
    {"linspace", kSame, "Start Stop Num > Out", linspace},
    {"range", "arange", "Start End Step > Out", range_row},
    {"shape", "shape shape64", "Input > Out", shape_row},
    {"size", "numel", "Input > Out", [](NodeReader& n) { return n.b.size(product(n.input("Input").shape())); }},
    {"uniform_random", "uniform", "shape min max > Out", uniform},
};

}  // namespace

Value listed_values(NodeReader& n, DType dtype) {
  std::string_view filled = "values";
  for (const std::string_view name :
       {"values", "bool_values", "fp16_values", "fp32_values", "fp64_values", "int32_values", "int64_values"}) {
    if (!n.numbers(name, {}).empty() || (!n.has(filled) && n.has(name))) filled = name;
  }
  return n.literal(filled, dtype, n.integers("shape"));
}

std::span<const Row> creation_rows() { return kRows; }

}  // namespace ferrule::paddle
