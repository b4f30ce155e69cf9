// Branches and loops. Each body is a function of its own, whose arena is scratch memory of the step.
#include "backends/c/function.h"
#include "ops/control_flow.h"

namespace ferrule::c {
namespace {

class Control {
 public:
  Control(Function& function, Node& node) : function_(function), node_(node), code_(node, function.symbols) {
    if (const auto* loop = node.op.as<Loop>()) fix_carried_sizes(*loop);
    for (const Value input : node.inputs) in_.push_back(code_.read(function.dense(input)));
    for (const Value output : node.outputs()) {
      shapes_.push_back(function.shape_of(output));
      expect(is_constant(shapes_.back()), "the size of {} depends on the way that a run takes", output.type());
      out_.push_back(function.result(code_, output));
    }
  }

  void write() {
    if (const auto* loop = node_.op.as<Loop>()) {
      write(*loop);
    } else {
      code_.stem = "branch";
      code_.line("if (*{}) {{", in_[0]);
      run(node_.bodies[0], {}, out_, shapes_);
      code_.line("}} else {{");
      run(node_.bodies[1], {}, out_, shapes_);
      code_.line("}}");
    }
    function_.add(std::move(code_));
  }

 private:
  /// `prepare` has seen that they stay in the first trip, and each trip checks it.
  void fix_carried_sizes(const Loop& op) {
    const Graph& body = *node_.bodies[0].graph;
    for (size_t i = 0; i < op.carried; ++i) {
      const Sizes initial = to_sizes(function_.shape_of(node_.inputs[i + 2]));
      for (size_t axis = 0; axis < initial.size(); ++axis) {
        for (const Dim& size : {body.inputs[i + 1].shape()[axis], node_.type(i).shape[axis]}) {
          if (size.is_symbol()) function_.symbols.fix(size, initial[axis]);
        }
      }
    }
  }

  void run(const Body& body, Names arguments, const Names& results, const std::vector<Shape>& shapes) {
    const Routine routine = Function(function_.unit, *body.graph, function_.symbols.only_fixed()).write(shapes);
    const auto captures = std::span(in_).subspan(body.first_capture, body.captures);
    arguments.insert(arguments.begin(), function_.scratch(code_, "arena", DType::u8, routine.arena_bytes));
    arguments.insert(arguments.end(), captures.begin(), captures.end());
    arguments.insert(arguments.end(), results.begin(), results.end());
    if (routine.is_random) arguments.push_back(function_.counters(code_));
    routine.can_fail ? code_.require(call(routine.name, arguments)) : code_.line("{};", call(routine.name, arguments));
  }

  /// The results hold the carried values. A trip makes the next ones in scratch memory.
  void write(const Loop& op) {
    const Values outputs = node_.outputs();
    const auto copy = [&](size_t i, const std::string& from) {
      code_.line("memmove({}, {}, {});", out_[i], from,
                 function_.capacity_of(outputs[i]) * size_of(outputs[i].dtype()));
    };
    Names parameters = {"&trip"};
    Names results = {"&goes_on"};
    std::vector<Shape> shapes = {{}};
    for (size_t i = 0; i < outputs.size(); ++i) {
      shapes.emplace_back(shapes_[i].begin() + (i < op.carried ? 0 : 1), shapes_[i].end());
      if (i < op.carried) {
        copy(i, in_[i + 2]);
        parameters.push_back(out_[i]);
        results.push_back(function_.scratch(code_, "next", outputs[i].dtype(), function_.capacity_of(outputs[i])));
      } else {
        results.push_back(fmt::format("{} + trip * {}", out_[i], product(shapes.back())));
      }
    }
    code_.line("bool goes_on = *{};", in_[1]);
    code_.line("for (int64_t trip = 0; trip < *{} && goes_on; ++trip) {{", in_[0]);
    run(node_.bodies[0], parameters, results, shapes);
    for (size_t i = 0; i < op.carried; ++i) copy(i, results[i + 1]);
    code_.line("}}");
  }

  Function& function_;
  Node& node_;
  Code code_;
  Names in_;
  Names out_;
  std::vector<Shape> shapes_;
};

}  // namespace

void add_control(Function& function, Node& node) { Control(function, node).write(); }

}  // namespace ferrule::c
