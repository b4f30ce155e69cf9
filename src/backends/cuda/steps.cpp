#include "backends/cuda/steps.h"

#include <cmath>

#include "backends/cuda/generate.h"
#include "core/elements.h"

namespace ferrule::cuda {
namespace {

struct Placeholder final : plan::Task {
  void run(const plan::Frame&, plan::Range, plan::Range) const override { fail("a step of the GPU ran on the host"); }
};

class Placement final : public plan::Kernel {
 public:
  explicit Placement(const Node& node) : node_(node) {}

  bool accepts(size_t operand, const plan::View& view) const override {
    const Op& op = node_.op;
    if (op.as<Attention>()) return (operand == 3 && node_.inputs.size() > 3) || view.strides.back() == 1;
    const auto* layer = op.as<Layer>();
    if (layer == nullptr) return op.as<Fused>() || op.as<Pool>();
    if (layer->kind != Layer::Kind::matmul) return layer->kind == Layer::Kind::depthwise;
    return view.shape.size() > 1 && (has_dense_rows(view) || (operand < 2 && has_dense_columns(view)));
  }

  std::unique_ptr<plan::Task> bind(std::span<const plan::View>, Bindings&) const override {
    return std::make_unique<Placeholder>();
  }

 private:
  const Node& node_;
};

bool has_open_sizes(const Node& node) {
  return !is_constant(node.type().shape) ||
         !std::ranges::all_of(node.inputs, [](Value input) { return is_constant(input.shape()); });
}

Array as_bytes(const Array& array) { return {{DType::u8, {array.bytes()}, {1}}, array.address}; }

class StepChooser {
 public:
  StepChooser(std::vector<Step>& steps, const Node& node, const Arrays& operands, Resources& resources, Bindings& sizes,
              bool watches)
      : steps_(steps), node_(node), operands_(operands), resources_(resources), sizes_(sizes), watches_(watches) {}

  void add_copy(const Array& from, const Array& to) {
    generate("copy", [&](Writer& writer) { write_copy(writer, {from, to}); });
  }

  void add_node() {
    const Op& op = node_.op;
    if (const auto* layer = op.as<Layer>()) return add_layer(*layer);
    if (op.as<Bitcast>()) return add_copy(as_bytes(operands_[0]), as_bytes(operands_[1]));
    if (op.as<Scatter>()) add_copy(operands_[0], operands_.back());
    generate(op->name, [&](Writer& writer) {
      if (const auto* fused = op.as<Fused>()) write_formula(writer, *fused->formula, operands_);
      if (const auto* pool = op.as<Pool>()) write_pool(writer, *pool, operands_, sizes_);
      if (const auto* attention = op.as<Attention>()) write_attention(writer, *attention, operands_);
      if (const auto* gather = op.as<Gather>()) write_gather(writer, *gather, operands_);
      if (const auto* scatter = op.as<Scatter>()) write_scatter(writer, *scatter, operands_);
      if (const auto* cumulate = op.as<Cumulate>()) write_cumulate(writer, *cumulate, operands_);
      if (const auto* values = op.as<SizeValues>()) write_sizes(writer, sizes_(values->elements), operands_[0]);
      if (op.as<Iota>()) write_iota(writer, operands_);
    });
  }

 private:
  void generate(std::string_view name, const std::function<void(Writer&)>& write) {
    Writer writer(has_open_sizes(node_), watches_);
    write(writer);
    steps_.push_back({&node_, resources_.kernels().add(writer.finish(), std::ssize(steps_) + 1), name});
  }

  /// Tries the library with the activation and then without, before a kernel of our own.
  void add_layer(const Layer& op) {
    const Array& out = operands_.back();
    const bool suits_library = op.kind != Layer::Kind::depthwise &&
                               (out.dtype == DType::f32 || out.dtype == DType::f16) && operands_[0].size() > 0;
    const bool may_fuse = !op.activation || is_relu(*op.activation) || watches_;  // The library's GELU is not exact.
    if (suits_library && may_fuse && add_library_call(op)) return;
    Layer bare = op;
    bare.activation.reset();
    if (suits_library && op.activation && add_library_call(bare)) {
      return generate("activation", [&](Writer& writer) {
        write_formula(writer, formula_of(*op.activation, out.dtype), {out, out});
      });
    }
    constexpr std::array kNames = {"plain matmul", "plain conv", "depthwise"};
    generate(kNames.at(static_cast<size_t>(op.kind)),
             [&](Writer& writer) { write_layer(writer, op, operands_, sizes_); });
  }

  /// The call is tried out first. That loads its kernel before anything is recorded, and shows that it ignores what the
  /// output held, and that its activation keeps a NaN, which is how an overflow reaches a kernel that reports it.
  bool add_library_call(const Layer& op) {
    const std::function<bool()> call = resources_.products(op.kind).prepare(op, operands_, sizes_);
    if (!call || gives_nan(call, false) != false || (op.activation && gives_nan(call, true) != true)) return false;
    const Work work = [call] { expect(call(), "NVIDIA's library refused a layer that it had taken"); };
    steps_.push_back({&node_, work, op.kind == Layer::Kind::matmul ? "cuBLASLt" : "cuDNN"});
    return true;
  }

  /// Whether the first result is NaN for inputs that are all zeros, or all NaNs. No answer if the library refuses.
  std::optional<bool> gives_nan(const std::function<bool()>& call, bool from_nans) {
    constexpr uint8_t kNan = 0xff;
    Card& card = resources_.card();
    const Array& out = operands_.back();
    const auto fill = [&](const Array& array, uint8_t byte) {
      if (!array.is_constant) card.fill(array.address, byte, array.span() * size_of(array.dtype));
    };
    fill(out, kNan);  // First, since an input may lie between its rows.
    for (const Array& input : std::span(operands_).first(operands_.size() - 1)) fill(input, from_nans ? kNan : 0);
    if (!call()) return std::nullopt;
    return std::isnan(widen<double>(resources_.to_host(Tensor::borrow(out.dtype, {}, out.address)))[0]);
  }

  std::vector<Step>& steps_;
  const Node& node_;
  const Arrays& operands_;
  Resources& resources_;
  Bindings& sizes_;
  bool watches_;
};

}  // namespace

std::unique_ptr<plan::Kernel> Target::kernel_for(const Node& node) { return std::make_unique<Placement>(node); }

std::unique_ptr<plan::Task> Target::copy(const plan::View&, const plan::View&) const {
  return std::make_unique<Placeholder>();
}

void add_steps(std::vector<Step>& steps, const plan::Step& planned, const Arrays& operands, Resources& resources,
               Bindings& sizes, bool watches) {
  const Node& node = *planned.node;
  const size_t first = steps.size();
  StepChooser chooser(steps, node, operands, resources, sizes, watches);
  planned.moves_only ? chooser.add_copy(operands[0], operands[1]) : chooser.add_node();
  steps[first].bytes = planned.bytes;
  steps[first].does_the_work = !planned.moves_only;
}

}  // namespace ferrule::cuda
