// The primitives whose results are not made one element at a time. Most are a call of a kernel.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "backends/c/function.h"
#include "backends/c/scalar.h"
#include "core/elements.h"
#include "ir/interpreter.h"
#include "ops/bitcast.h"
#include "ops/copy.h"
#include "ops/detection.h"
#include "ops/determinant.h"
#include "ops/lookup.h"
#include "ops/movement.h"
#include "ops/nonzero.h"
#include "ops/random.h"
#include "ops/roi.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/signal.h"
#include "ops/sort.h"

namespace ferrule::c {
namespace {

std::string truth(bool value) { return value ? "true" : "false"; }

class Whole {
 public:
  Whole(Function& function, Node& node) : function_(function), node_(node), code_(node, function.symbols) {}

  void write() {
    const bool is_known =
        write_one_of<Copy, Bitcast, Scatter, Cumulate, Sort, Unique, NonZero, Lookup, CountNgrams>() ||
        write_one_of<Fourier, Determinant, Random, RoiPool, NonMaxSuppression, SizeValues, ReadSizes>();
    expect(is_known, "generated C has no {}", node_.op->name);
    function_.add(std::move(code_));
  }

 private:
  template <class... Ops>
  bool write_one_of() {
    return ((node_.op.as<Ops>() != nullptr && (write(*node_.op.as<Ops>()), true)) || ...);
  }

  std::string in(size_t i) { return code_.read(function_.dense(node_.inputs[i])); }
  /// Each result is asked for once, after any symbol in its shape is defined.
  std::string out(int i = 0) { return function_.result(code_, {&node_, i}); }
  const Shape& shape(size_t i) const { return node_.inputs[i].shape(); }
  DType dtype() const { return node_.inputs[0].dtype(); }
  std::string size(const Dim& size) { return code_.size(size); }
  double most(const Dim& size) const { return function_.symbols.range(size).high; }

  std::string at(const std::string& pointer, const Shape& shape, const Names& index) {
    return fmt::format("{}[{}]", pointer, code_.offset(index, dense_strides(shape)));
  }
  /// The kernels take booleans as bytes.
  std::string as_number(const std::string& pointer) const {
    return dtype() == DType::boolean ? "(void *)" + pointer : pointer;
  }
  std::string kernel(std::string_view stem, const Names& arguments) const {
    return call(kernel_name(stem, dtype()), arguments);
  }

  /// A shape as three axes: those before one of its own, that one, and those after it.
  static Shape around(const Shape& shape, int axis) {
    return {product(std::span(shape).first(axis)), shape[axis], product(std::span(shape).subspan(axis + 1))};
  }

  std::string copy_of_input() {
    std::string to = out();
    code_.line("memmove({}, {}, {});", to, in(0), size(product(shape(0)) * static_cast<int64_t>(size_of(dtype()))));
    return to;
  }

  void write(const Bitcast&) { copy_of_input(); }

  void write(const Copy& op) {
    const std::string to = out();
    for (size_t i = 0; i < op.regions.size(); ++i) {
      const auto& [sizes, source, target] = op.regions[i];
      Names index;
      for (const Dim& count : sizes) index.push_back(code_.loop(count));
      const std::string from = fmt::format("{}[{}]", in(i), code_.offset(index, source.strides, source.offset));
      code_.line("{}[{}] = {};", to, code_.offset(index, target.strides, target.offset), from);
      code_.close();
    }
  }

  void write(const Scatter& op) {
    const Shape whole = around(shape(0), op.axis);
    const Shape updates = {whole[0], product(shape(1)), whole[2]};
    const std::string to = copy_of_input();
    const Names index = {code_.loop(updates[0]), code_.loop(updates[1]), code_.loop(updates[2])};
    const std::string chosen = at(in(1), {updates[1]}, {index[1]});
    const std::string target = at(to, whole, {index[0], call("fr_index", {chosen, size(whole[1])}), index[2]});
    const std::string update = at(in(2), updates, index);
    code_.line("{} = {};", target, op.reduction ? next_total(*op.reduction, {dtype()}, target, update) : update);
  }

  void write(const Cumulate& op) {
    const Shape whole = around(shape(0), op.axis);
    Names index = {code_.loop(whole[0]), "", code_.loop(whole[2])};
    const std::string total =
        code_.define(dtype(), first_total(op.logarithm ? Reduce::Kind::max : op.kind, {dtype()}), false);
    index[1] = code_.loop(whole[1]);
    const std::string x = at(in(0), whole, index);
    code_.line("{} = {};", total,
               op.logarithm ? kernel("log_add", {total, x}) : next_total(op.kind, {dtype()}, total, x));
    code_.line("{} = {};", at(out(), whole, index), total);
  }

  void write(const Sort& op) {
    const Shape whole = around(shape(0), op.axis);
    const Shape kept = around(node_.type().shape, op.axis);
    const Names index = {code_.loop(whole[0]), "0", code_.loop(whole[2])};
    code_.line("{};", kernel("sort", {as_number("&" + at(out(0), kept, index)), "&" + at(out(1), kept, index),
                                      as_number("&" + at(in(0), whole, index)), size(whole[1]), size(kept[1]),
                                      size(whole[2]), truth(op.descending)}));
  }

  void write(const Unique& op) {
    const std::string groups = function_.variable(code_, node_, op.groups, {0, most(shape(0)[0])});
    code_.line("{} = {};", groups,
               kernel("unique", {out(0), out(1), out(2), as_number(in(0)), size(shape(0)[0]), size(shape(0)[1]),
                                 truth(op.sorted)}));
  }

  void write(const NonZero& op) {
    const std::string count = function_.variable(code_, node_, op.count, {0, most(shape(0)[0])});
    code_.line("{} = {};", count, call("fr_nonzero", {out(), in(0), size(shape(0)[0])}));
  }

  /// The reference code says what each key means, once it has the input's type.
  void write(const Lookup& op) {
    Builder b;
    const Value keys = sort(cast(b.constant(op.keys.reshaped({op.keys.size()})), dtype()), 0).values;
    const Tensor places = evaluate(concat({b.add(op, {keys}), b.sizes({op.keys.size()})}, 0));
    const std::string i = code_.loop(product(shape(0)));
    const std::string sorted = as_number(code_.read(function_.constant("keys", evaluate(keys))));
    const std::string found = kernel("search", {fmt::format("{}[{}]", in(0), i), sorted, size(op.keys.size())});
    const std::string table = code_.read(function_.constant("places", places));
    code_.line("{}[{}] = {}[{}];", out(), i, table, found);
  }

  void write(const CountNgrams& op) {
    Sizes runs;
    for (const auto& [run, column] : op.columns) {
      if (!run.empty()) runs.insert(runs.end(), {std::ssize(run), column});
      runs.insert(runs.end(), run.begin(), run.end());
    }
    runs.push_back(0);
    const Names index = {code_.loop(shape(0)[0]), "0"};
    code_.line("{};", call("fr_count_ngrams",
                           {"&" + at(out(), node_.type().shape, index), size(op.width),
                            "&" + at(in(0), shape(0), index), size(shape(0)[1]),
                            code_.read(function_.constant("runs", make_tensor(DType::i64, {std::ssize(runs)}, runs))),
                            size(std::clamp<int64_t>(op.most_skipped, 0, INT32_MAX - 1))}));
  }

  /// Each signal is a row of the step, so the frames of a spectrogram need never exist together.
  void write(const Fourier& op) {
    const Shape whole = function_.symbols.resolve(around(shape(0), node_.type().rank() - 2));
    const int64_t length = whole[1].value();
    std::vector<double> roots;
    for (int64_t i = 0; i < length; ++i) {
      const double angle =
          (op.inverse ? 2 : -2) * std::numbers::pi * static_cast<double>(i) / static_cast<double>(length);
      roots.insert(roots.end(), {std::cos(angle), std::sin(angle)});
    }
    if (whole[0].is_constant() && whole[0].value() <= kMostRows) code_.step.rows = whole[0].value();
    const std::string row = code_.step.rows > 1 ? "row" : code_.loop(whole[0]);
    const auto signal = [&](const std::string& pointer) {
      return fmt::format("&{}[{}]", pointer,
                         row == "row" ? code_.row_offset(pointer, row, 2 * length) : code_.offset({row}, {2 * length}));
    };
    const std::string x = code_.read(function_.dense(node_.inputs[0]), row == "row" ? 2 * length : 0);
    code_.line("{};",
               kernel("fourier", {signal(out()), function_.scratch(code_, "spare", dtype(), 2 * length), signal(x),
                                  code_.read(function_.constant("roots", make_tensor(dtype(), {2 * length}, roots))),
                                  size(length), literal(dtype(), op.inverse ? 1 / static_cast<double>(length) : 1)}));
  }

  void write(const Determinant&) {
    const Dim& side = shape(0).back();
    const std::string copy =
        function_.scratch(code_, "spare", dtype(), function_.symbols.capacity({dtype(), {side, side}}));
    const std::string i = code_.loop(product(node_.type().shape));
    const std::string matrix = fmt::format("&{}[{}]", in(0), code_.offset({i}, {side * side}));
    code_.line("{}[{}] = {};", out(), i, kernel("determinant", {copy, matrix, size(side)}));
  }

  void write(const Random& op) {
    const std::string counters = function_.counters(code_);
    const std::string i = code_.loop(product(op.type.shape));
    code_.line("{}[{}] = {}(&{}[{}]);", out(), i, kernel_name("random", op.type.dtype), counters,
               function_.unit.counter(op.state.get(), op.state->load()));
  }

  void write(const RoiPool& op) {
    const Shape& pictures = shape(0);
    const std::string region = code_.loop(shape(1)[0]);
    const std::string channel = code_.loop(pictures[1]);
    const std::string image = call("fr_index", {at(in(2), shape(2), {region}), size(pictures[0])});
    Names arguments = {"&" + at(out(), node_.type().shape, {region, channel, "0", "0"}),
                       size(op.rows),
                       size(op.columns),
                       "&" + at(in(0), pictures, {image, channel, "0", "0"}),
                       size(pictures[2]),
                       size(pictures[3]),
                       "&" + at(in(1), shape(1), {region, "0"}),
                       literal(DType::f32, op.scale)};
    if (op.kind != RoiPool::Kind::max) {
      arguments.insert(arguments.end(), {size(std::max<int64_t>(op.samples, 0)), truth(op.half_pixel),
                                         truth(op.kind == RoiPool::Kind::align_mean)});
    }
    code_.line("{};", kernel(op.kind == RoiPool::Kind::max ? "roi_max" : "roi_align", arguments));
  }

  void write(const NonMaxSuppression& op) {
    const Dim& images = shape(1)[0];
    const Dim& classes = shape(1)[1];
    const Dim& boxes = shape(1)[2];
    const Dim candidates = clamp(op.most_candidates, 0, boxes);
    const Dim per_class = clamp(op.most_per_class, 0, candidates);
    const Dim per_image = clamp(op.most_per_image, 0, per_class * classes);
    const auto number = [&](size_t i) { return fmt::format("{}[0]", in(i)); };
    code_.line("const {} how = {{", kernel_name("suppression", dtype()));
    code_.line(".boxes = {}, .classes = {}, .class_stride = {}, .background = {},", size(boxes), size(classes),
               size(4 * boxes * less(1, shape(0)[1])), std::clamp<int64_t>(op.background, -1, INT32_MAX));
    code_.line(".most_candidates = {}, .most_per_class = {}, .most_per_image = {},", size(candidates), size(per_class),
               size(per_image));
    code_.line(".keeps_threshold_score = {}, .by_score = {}, .eta = {}, .pixel_offset = {},",
               truth(op.keeps_threshold_score), truth(op.by_score), literal(DType::f32, op.eta),
               literal(DType::f32, op.pixel_offset));
    const Names limits = {number(2), number(3), number(4)};
    code_.line(".overlap_threshold = (float){}, .score_threshold = {}, .sigma = {},\n}};", limits[0], limits[1],
               limits[2]);
    // A candidate is a score and three int32, in words of 8 bytes.
    const auto words = std::llround(most(boxes) + most(per_class) + most(per_image)) * (dtype() == DType::f32 ? 2 : 3);
    const std::string count = function_.variable(code_, node_, op.count, {0, most(images) * most(per_image)});
    code_.line("{} = {};", count,
               kernel("detect",
                      {out(0), out(1), out(2), out(3), out(4), out(5),
                       function_.scratch(code_, "candidates", DType::u64, words), in(0), in(1), size(images), "&how"}));
  }

  void write(const SizeValues& op) {
    const std::string to = out();
    for (size_t i = 0; i < op.elements.size(); ++i)
      code_.line("{}[{}] = {};", to, i, converted({DType::i64}, {op.dtype}, size(op.elements[i])));
  }

  void write(const ReadSizes& op) {
    const auto limit = static_cast<double>(Dim::kLimit);
    const Range range = {std::max(lowest_of(dtype()), -limit), std::min(highest_of(dtype()), limit)};
    for (size_t i = 0; i < op.symbols.size(); ++i) {
      const std::string from = in(0);
      code_.line("{0} = fr_clamp64({1}[{2}], -{3}, {3});", function_.variable(code_, node_, op.symbols[i], range), from,
                 i, Dim::kLimit);
    }
  }

  Function& function_;
  Node& node_;
  Code code_;
};

}  // namespace

void add_whole(Function& function, Node& node) { Whole(function, node).write(); }

}  // namespace ferrule::c
