// The plug-in's entry.
#include "backends/cuda/passes.h"
#include "backends/cuda/program.h"
#include "core/memory.h"
#include "ir/rewriter.h"

namespace ferrule::cuda {
namespace {

class CardBackend final : public Backend {
 public:
  CardBackend(const Engine& engine, const Settings& settings)
      : engine_(engine), settings_(settings), budget_(std::make_shared<MemoryBudget>(settings.max_memory)) {
    resources_.card().is_budgeted = settings.max_memory > 0;
  }

  std::unique_ptr<Executable> compile(const Graph& graph, bool share_weights) override {
    return std::make_unique<Compiled>(*this, adopt(engine_, graph), share_weights);
  }

  std::string card_name() const override { return name_; }

  void keep_on_card(size_t outputs, const std::function<void()>& work) override {
    keeping = {this, outputs};
    const std::shared_ptr<void> end(nullptr, [](void*) { keeping = {}; });
    work();
  }

  Tensor to_host(const Tensor& tensor) override {
    const Turn turn(*this);
    return resources_.to_host(tensor);
  }

 private:
  /// A thread's use of the card.
  class Turn {
   public:
    explicit Turn(CardBackend& backend)
        : lock_(backend.mutex_), card_(backend.resources_.card()), scope_(card_), budget_(backend.budget_) {
      card_.end_exchange();
      if (keeping.backend == &backend) card_.begin_exchange();
    }

   private:
    std::scoped_lock<std::mutex> lock_;
    Card& card_;
    Card::Scope scope_;
    MemoryBudget::Scope budget_;
  };

  /// A call whose halves overflow is run again in float32, by a program that is made when that first happens.
  class Compiled final : public Executable {
   public:
    Compiled(CardBackend& backend, Graph graph, bool shares_weights)
        : backend_(backend), graph_(std::move(graph)), shares_weights_(shares_weights) {
      const Turn turn(backend);
      program_ = make(backend.settings_.is_fast && gains_from_halves(graph_));
    }

    void run(std::span<const Tensor> inputs, Tensors& outputs, Context& context) const override {
      const Turn turn(backend_);
      const size_t kept = keeping.backend == &backend_ ? keeping.outputs : 0;
      try {
        outputs = program_->run(inputs, kept, context);
      } catch (const Overflow&) {
        if (!exact_) exact_ = make(false);
        outputs = exact_->run(inputs, kept, context);
      }
    }

    size_t arena_bytes() const override { return backend_.resources_.arena_bytes(); }

   private:
    std::unique_ptr<Program> make(bool uses_halves) const {
      return std::make_unique<Program>(std::make_shared<const Graph>(optimize(graph_, uses_halves)),
                                       backend_.resources_, Program::Choices{uses_halves, shares_weights_});
    }

    CardBackend& backend_;
    Graph graph_;
    bool shares_weights_;
    std::unique_ptr<Program> program_;
    mutable std::unique_ptr<Program> exact_;
  };

  struct Keeping {
    const CardBackend* backend;
    size_t outputs;
  };
  static inline thread_local Keeping keeping = {};

  Engine engine_;
  Settings settings_;
  std::shared_ptr<MemoryBudget> budget_;
  std::mutex mutex_;
  Resources resources_;
  std::string name_ = resources_.card().name;
};

std::unique_ptr<Backend> open(const Engine& engine, const Settings& settings) {
  return std::make_unique<CardBackend>(engine, settings);
}

std::vector<std::string> list_host_steps(const Engine& engine, const Graph& graph, const Settings& settings) {
  const Graph own = adopt(engine, graph);
  std::vector<std::string> steps;
  all_nodes(optimize(own, settings.is_fast && gains_from_halves(own)), [&](const Node& node) {
    if (!node.is_constant && !node.op.as<Input>() && !runs_on_card(node)) {
      steps.push_back(fmt::format("{}, for {}", node.op->name, node.describe()));
    }
    return true;
  });
  return steps;
}

}  // namespace

extern "C" FERRULE_API const Entry ferrule_cuda_entry = {FERRULE_VERSION, open, list_host_steps};

}  // namespace ferrule::cuda
