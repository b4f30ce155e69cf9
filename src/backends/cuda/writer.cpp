#include "backends/cuda/writer.h"

#include <bit>
#include <numeric>

#include "core/elements.h"
#include "ops/combine.h"
#include "ops/elementwise.h"

namespace ferrule::cuda {
namespace {

constexpr int64_t kPackBytes = 16;

bool divides_integers(const Node& node) {
  const auto* op = node.op.as<Binary>();
  return op != nullptr && op->kind >= Binary::Kind::div && op->kind <= Binary::Kind::mod &&
         !is_float(node.type().dtype);
}

std::string expression(const Node& node, const std::vector<std::string>& in) {
  if (const auto* constant = node.op.as<Constant>()) return literal(constant->tensor);
  if (node.op.as<Cast>()) return in[0];
  if (node.op.as<Select>()) return fmt::format("{} ? {} : {}", in[0], in[1], in[2]);
  if (node.op.as<Binary>()) return fmt::format("op::{}({}, {})", node.op->attributes(), in[0], in[1]);
  const bool negates = node.op.as<Unary>()->kind == Unary::Kind::bit_not && node.type().dtype == DType::boolean;
  return negates ? "!" + in[0] : fmt::format("op::{}({})", node.op->attributes(), in[0]);
}

}  // namespace

int64_t Array::span() const {
  int64_t elements = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) elements += (shape[axis] - 1) * std::abs(strides[axis]);
  return elements;
}

bool Array::has_packs_of(int64_t count) const {
  const auto width = static_cast<int64_t>(size_of(dtype));
  auto places = reinterpret_cast<int64_t>(address);
  for (size_t axis = 0; axis + 1 < shape.size(); ++axis) places |= shape[axis] > 1 ? strides[axis] * width : 0;
  return count == 1 || (strides.back() == 1 && places % std::min(count * width, kPackBytes) == 0);
}

Array Array::broadcast_to(const Sizes& whole) const {
  Array wider = {{dtype, whole, Sizes(whole.size())}, address, is_constant};
  for (size_t i = 1; i <= shape.size(); ++i) {
    if (shape[shape.size() - i] != 1) wider.strides[whole.size() - i] = strides[shape.size() - i];
  }
  return wider;
}

/// The margin leaves room for sums of a few such numbers.
void Writer::note(int64_t magnitude) { needs_long_indices_ |= magnitude >= 1 << 28 || magnitude <= -(1 << 28); }

std::string Writer::argument(int64_t value) {
  note(value);
  parameter_types_.emplace_back();
  launch_.arguments.push_back(value);
  return fmt::format("a{}", launch_.arguments.size() - 1);
}

std::string Writer::size(int64_t value) {
  note(value);
  return is_open_ && value != 0 && value != 1 ? argument(value) : fmt::format("Index({})", value);
}

std::string Writer::pointer(const Array& array) {
  note(array.span());
  std::string& known = pointers_[{array.address, array.dtype}];
  if (!known.empty()) return known;
  parameter_types_.push_back(fmt::format("{}* __restrict__", type_name(array.dtype)));
  launch_.arguments.push_back(reinterpret_cast<int64_t>(array.address));
  return known = fmt::format("a{}", launch_.arguments.size() - 1);
}

std::string Writer::address(const Array& array, const Index& index) {
  std::string offset;
  for (size_t axis = 0; axis < index.size(); ++axis) {
    if (array.strides[axis] == 0 || array.shape[axis] == 1) continue;
    offset += fmt::format("{}{} * {}", offset.empty() ? "" : " + ", index[axis], size(array.strides[axis]));
  }
  return offset.empty() ? pointer(array) : fmt::format("{} + ({})", pointer(array), offset);
}

Index Writer::unravel(const std::string& place, const Sizes& sizes, int64_t width) {
  Index index(sizes.size());
  const std::string rest = name();
  line("Count {} = {};", rest, place);
  for (size_t axis = sizes.size(); axis-- > 0; width = 1) {
    index[axis] = name();
    if (axis == 0) {
      line("const Index {} = {} * {};", index[axis], rest, width);
    } else {
      line("const Index {0} = {1} % Count({2}) * {3}; {1} /= Count({2});", index[axis], rest,
           size(std::max<int64_t>(sizes[axis] / width, 1)), width);
    }
  }
  return index;
}

Index Writer::spread(const Sizes& shape, int64_t width) {
  const int64_t count = product(shape) / width;
  set_grid(ceil_div(count, kThreads), kThreads);
  line("const Index thread = Index(blockIdx.x) * {} + threadIdx.x;", kThreads);
  line("if (thread >= {}) return;", size(count));
  return unravel("thread", shape, width);
}

void Writer::set_grid(int64_t blocks, int threads) {
  expect(blocks <= INT32_MAX, "the tensor is too large for the GPU's grid");
  launch_.blocks = blocks;
  launch_.threads = threads;
}

std::string Writer::load(const Array& array, const Index& index, int64_t width) {
  const bool is_repeated = width == 1 || array.strides.back() == 0;
  const std::string pack = name();
  if (is_repeated) width = 1;
  const bool is_packed = array.has_packs_of(width);
  const std::string from = address(array, index);
  line("const auto {} = load<{}, {}>({}, {});", pack, width, is_packed, from,
       is_packed ? "1" : size(array.strides.back()));
  if (watches_ && array.dtype == DType::f16) line("watch.see({});", pack);
  return fmt::format("wide({}.at[{}])", pack, is_repeated ? "0" : "j");
}

void Writer::for_each_neighbor(int64_t width, const std::string& statements) {
  line("#pragma unroll\nfor (int j = 0; j < {}; ++j) {{\n{}}}", width, statements);
}

void Writer::store(const Array& array, const Index& index, int64_t width, const std::string& statements,
                   const std::string& result) {
  const std::string pack = name();
  const bool is_packed = array.has_packs_of(width);
  line("Pack<{}, {}> {};", type_name(array.dtype), width, pack);
  for_each_neighbor(width, fmt::format("{}{}.at[j] = to<{}>({});\n", statements, pack, type_name(array.dtype), result));
  const std::string to = address(array, index);
  line("store<{}, {}>({}, {}, {});", width, is_packed, to, is_packed ? "1" : size(array.strides.back()), pack);
}

std::string Writer::compute(Value value, const std::function<std::string(Value)>& leaf, std::string& statements) {
  std::map<const Node*, std::string> names;
  const std::function<std::string(Value)> visit = [&](Value x) {
    std::string& known = names[x.node];
    if (!known.empty()) return known;
    if (x.as<Input>() || x.as<Reduce>()) return known = leaf(x);
    std::vector<std::string> in;
    for (const Value input : x.node->inputs) in.push_back(visit(input));
    if (divides_integers(*x.node)) statements += fmt::format("if ({} == 0) report(status, step, 0, -1);\n", in[1]);
    known = name();
    const bool is_wide = x.dtype() == DType::f32 || x.dtype() == DType::i64;
    statements +=
        is_wide && !x.as<Cast>()
            ? fmt::format("const {} {} = {};\n", type_name(x.dtype()), known, expression(*x.node, in))
            : fmt::format("const auto {} = wide(to<{}>({}));\n", known, type_name(x.dtype()), expression(*x.node, in));
    return known;
  };
  return visit(value);
}

Launch Writer::finish() {
  const std::string index = needs_long_indices_ ? "int64" : "int32";
  launch_.text = fmt::format(R"(extern "C" __global__ void __launch_bounds__({}) KERNEL()", launch_.threads);
  for (size_t i = 0; i < parameter_types_.size(); ++i) {
    launch_.text += fmt::format("{} a{}, ", parameter_types_[i].empty() ? index : parameter_types_[i], i);
  }
  launch_.text += fmt::format("Status* status, int64 step) {{\nusing Index = {0};\nusing Count = u{0};\n", index);
  const bool uses_watch = body_.find("watch") != std::string::npos;
  launch_.text += fmt::format("{}{}{}}}\n", uses_watch ? "Watch watch;\n" : "", body_,
                              uses_watch && watches_ ? "watch.tell(status);\n" : "");
  return std::move(launch_);
}

std::string_view type_name(DType dtype) { return dtype == DType::boolean ? "boolean" : name_of(dtype); }

std::string literal(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (!is_float(dtype))
    return fmt::format("{}({}ULL)", dtype == DType::u64 ? "uint64" : "int64", widen<uint64_t>(tensor)[0]);
  const double number = widen<double>(tensor)[0];
  if (dtype == DType::f64) return fmt::format("__longlong_as_double({:#x}ULL)", std::bit_cast<uint64_t>(number));
  return fmt::format("__uint_as_float({:#x})", std::bit_cast<uint32_t>(static_cast<float>(number)));
}

std::string first_total(Reduce::Kind kind, DType dtype) {
  return visit_wide(dtype, [&]<class T>(T) { return literal(make_tensor<T>(dtype, {}, {identity<T>(kind, dtype)})); });
}

std::string_view next_total(Reduce::Kind kind) {
  using enum Reduce::Kind;
  return kind == product ? "op::mul" : kind == min ? "op::min" : kind == max ? "op::max" : "op::add";
}

int64_t width_for(int64_t size, std::span<const Array> operands) {
  const bool has_narrow = std::ranges::any_of(operands, [](const Array& array) { return size_of(array.dtype) <= 2; });
  return std::gcd(size, has_narrow ? 8 : 4);
}

}  // namespace ferrule::cuda
