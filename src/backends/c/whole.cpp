// The primitives whose results are not made one element at a time.
#include "backends/c/function.h"
#include "backends/c/scalar.h"
#include "core/text.h"
#include "ops/bitcast.h"
#include "ops/control_flow.h"
#include "ops/copy.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/sort.h"

namespace ferrule::c {
namespace {

using Names = std::vector<std::string>;

int64_t bytes_of(Value value) { return product(sizes_of(value)) * static_cast<int64_t>(size_of(value.dtype())); }

/// A tensor as three axes: those before one of its own, that one, and those after it.
Sizes around(Value value, int axis) {
  const Sizes shape = sizes_of(value);
  return {product(std::span(shape).first(axis)), shape[axis], product(std::span(shape).subspan(axis + 1))};
}

std::string at(const std::string& pointer, const Sizes& shape, const Names& index) {
  return fmt::format("{}[{}]", pointer, offset_of(index, dense_strides(shape)));
}

class Whole {
 public:
  Whole(Function& function, Node& node) : function_(function), node_(node), code_{node.describe()} {
    for (const Value input : node.inputs) in_.push_back(code_.read(function.dense(input)));
    for (const Value output : node.outputs()) out_.push_back(function.result(code_, output));
  }

  void write() {
    const Op& op = node_.op;
    if (const auto* regions = op.as<Copy>()) {
      write(*regions);
    } else if (const auto* scatter = op.as<Scatter>()) {
      write(*scatter);
    } else if (const auto* cumulate = op.as<Cumulate>(); cumulate != nullptr && !cumulate->logarithm) {
      write(*cumulate);
    } else if (const auto* sort = op.as<Sort>()) {
      write(*sort);
    } else if (const auto* loop = op.as<Loop>()) {
      write(*loop);
    } else if (op.as<If>()) {
      write_branches();
    } else {
      expect(op.as<Bitcast>() != nullptr, "generated C has no {}", op->name);
      copy(out_[0], in_[0], node_.inputs[0]);
    }
    function_.add(std::move(code_));
  }

 private:
  void copy(const std::string& to, const std::string& from, Value like) {
    code_.line("memmove({}, {}, {});", to, from, bytes_of(like));
  }

  void write(const Copy& op) {
    for (size_t i = 0; i < op.regions.size(); ++i) {
      const auto& [sizes, from, to] = op.regions[i];
      copy_box(code_, out_[0], {to.offset.value(), to_sizes(sizes), to_sizes(to.strides)}, in_[i],
               {from.offset.value(), to_sizes(sizes), to_sizes(from.strides)});
    }
  }

  void write(const Scatter& op) {
    const Sizes shape = around(node_.inputs[0], op.axis);
    const Sizes updates = {shape[0], product(sizes_of(node_.inputs[1])), shape[2]};
    copy(out_[0], in_[0], node_.inputs[0]);
    const Names index = {code_.loop(updates[0]), code_.loop(updates[1]), code_.loop(updates[2])};
    const std::string row = fmt::format("fr_index({}[{}], {})", in_[1], index[1], shape[1]);
    const std::string target = at(out_[0], shape, {index[0], row, index[2]});
    const std::string update = at(in_[2], updates, index);
    code_.line("{} = {};", target,
               op.reduction ? next_total(*op.reduction, node_.type().dtype, target, update) : update);
  }

  void write(const Cumulate& op) {
    const Sizes shape = around(node_.inputs[0], op.axis);
    const DType dtype = node_.type().dtype;
    Names index = {code_.loop(shape[0]), "", code_.loop(shape[2])};
    const std::string total = code_.define(dtype, first_total(op.kind, dtype), false);
    index[1] = code_.loop(shape[1]);
    code_.line("{} = {} = {};", at(out_[0], shape, index), total,
               next_total(op.kind, dtype, total, at(in_[0], shape, index)));
  }

  /// Inserts each element among the best so far, which needs no memory but the results.
  void write(const Sort& op) {
    const Sizes shape = around(node_.inputs[0], op.axis);
    const Sizes kept = around({&node_}, op.axis);
    const DType dtype = node_.type().dtype;
    const Names index = {code_.loop(shape[0]), code_.loop(shape[1]), code_.loop(shape[2])};
    const std::string next = code_.define(dtype, at(in_[0], shape, index));
    const std::string place = code_.define(DType::i32, fmt::format("fr_min({}, {})", index[1], kept[1]), false);
    const auto slot = [&](int output, const std::string& row) {
      return at(out_[output], kept, {index[0], row, index[2]});
    };
    const std::string before = fmt::format("({} - 1)", place);
    const std::string larger = op.descending ? next : slot(0, before);
    const std::string smaller = op.descending ? slot(0, before) : next;
    code_.line("for (; {0} > 0 && ({1} > {2}{3}); --{0}) {{", place, larger, smaller,
               is_float(dtype) ? fmt::format(" || (isnan({}) && !isnan({}))", larger, smaller) : "");
    const auto store = [&](const std::string& value, const std::string& position) {
      code_.line("if ({} < {}) {} = {}, {} = {};", place, kept[1], slot(0, place), value, slot(1, place), position);
    };
    store(slot(0, before), slot(1, before));
    code_.line("}}");
    store(next, index[1]);
  }

  /// The statement that runs a body on its parameters and captures.
  std::string call(const Body& body, Names arguments, const Names& results) {
    const Routine routine = write_function(function_.unit, *body.graph);
    const auto captures = std::span(in_).subspan(body.first_capture, body.captures);
    arguments.insert(arguments.begin(), function_.scratch(code_, DType::u8, routine.arena_bytes));
    arguments.insert(arguments.end(), captures.begin(), captures.end());
    arguments.insert(arguments.end(), results.begin(), results.end());
    return fmt::format("{}({});", routine.name, join(arguments));
  }

  void write_branches() {
    const std::string yes = call(node_.bodies[0], {}, out_);
    code_.line("if (*{}) {{\n{}\n}} else {{\n{}\n}}", in_[0], yes, call(node_.bodies[1], {}, out_));
  }

  /// The results hold the carried values. A trip makes the next ones in scratch memory.
  void write(const Loop& op) {
    const Values outputs = node_.outputs();
    Names parameters = {"&trip"};
    Names results = {"&goes_on"};
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Sizes shape = sizes_of(outputs[i]);
      if (i < op.carried) {
        copy(out_[i], in_[i + 2], outputs[i]);
        parameters.push_back(out_[i]);
        results.push_back(function_.scratch(code_, outputs[i].dtype(), product(shape)));
      } else {
        results.push_back(fmt::format("{} + trip * {}", out_[i], dense_strides(shape)[0]));
      }
    }
    code_.line("bool goes_on = *{};", in_[1]);
    code_.line("for (int64_t trip = 0; trip < *{} && goes_on; ++trip) {{", in_[0]);
    code_.line("{}", call(node_.bodies[0], parameters, results));
    for (size_t i = 0; i < op.carried; ++i) copy(out_[i], results[i + 1], outputs[i]);
    code_.line("}}");
  }

  Function& function_;
  Node& node_;
  Code code_;
  Names in_;
  Names out_;
};

}  // namespace

void add_whole(Function& function, Node& node) { Whole(function, node).write(); }

}  // namespace ferrule::c
