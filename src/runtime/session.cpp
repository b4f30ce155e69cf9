#include "runtime/session.h"

#include <algorithm>
#include <unordered_map>

#include "core/elements.h"
#include "runtime/arguments.h"

namespace ferrule {
namespace {

size_t total_bytes(std::span<const Tensor> tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) {
    if (!tensor) continue;
    bytes += is_container(tensor.dtype()) ? total_bytes(tensor.elements<const Tensor>()) : tensor.bytes();
  }
  return bytes;
}

}  // namespace

struct State::Stream {
  std::shared_ptr<MemoryBudget> model;  ///< Stands for the model, without keeping its weights alive.
  Tensors tensors;
  std::mutex in_use;
};

/// One run, which may try several programs.
struct Session::Call {
  std::span<const Tensor> arguments;  ///< A tensor or none for each parameter.
  const Tensors& buffers;
  const std::function<void()>& poll;
  std::vector<StepTime>* profile;
  const Program* program = nullptr;                         ///< The one that was tried last.
  std::shared_ptr<const Program> specialization = nullptr;  ///< Keeps it alive, should the cache drop it.
  bool is_interrupted = false;

  Tensors chosen_arguments() const {
    Tensors chosen;
    for (const size_t parameter : program->parameters) chosen.push_back(arguments[parameter]);
    return chosen;
  }

  Tensors run() {
    const bool takes_all = program->parameters.size() == arguments.size();
    const Tensors chosen = takes_all ? Tensors() : chosen_arguments();
    const std::span<const Tensor> inputs = takes_all ? arguments : chosen;
    Context context{.profile = profile};
    if (poll) {
      context.poll = [this] {
        is_interrupted = true;
        poll();
        is_interrupted = false;
      };
    }
    Tensors results = buffers.empty() ? Tensors() : writable_buffers(inputs);
    program->executable->run(inputs, results, context);
    return results;
  }

  /// The buffers that a program may write into directly: those of the right type that overlap no input.
  Tensors writable_buffers(std::span<const Tensor> inputs) const {
    Tensors writable(program->outputs.size());
    Bindings sizes;
    for (size_t i = 0; i < inputs.size(); ++i) sizes.bind(program->inputs[i].shape, inputs[i].shape());
    for (size_t i = 0; i < buffers.size(); ++i) {
      const Tensor& buffer = buffers[i];
      if (!buffer || buffer.dtype() != program->outputs[i].dtype || !is_numeric(buffer.dtype())) continue;
      if (std::ranges::any_of(inputs, [&](const Tensor& input) { return overlap(buffer, input); })) continue;
      try {
        if (sizes(program->outputs[i].shape) == buffer.shape()) writable[i] = buffer;
      } catch (const NeedsInputs&) {
        continue;  // The shape depends on data.
      }
    }
    return writable;
  }
};

Session::Session(Network network, const Options& options) : network_(std::move(network)) {
  programs_ = network_.guarded([&] { return std::make_unique<Programs>(network_, options); });
  for (const InputSpec& input : network_.inputs()) {
    (input.fallback ? optional_inputs_ : inputs_).push_back(describe(input));
  }
  const Program* general = programs_->general();
  for (const OutputSpec& output : network_.file().outputs) {
    outputs_.push_back(describe(output, general != nullptr ? &general->outputs[outputs_.size()] : nullptr));
  }
  if (general != nullptr) find_ties();
}

void Session::find_ties() {
  const auto hash = [](const Dim& dim) { return dim.hash(); };
  std::unordered_map<Dim, std::pair<size_t, size_t>, decltype(hash)> places;
  for (size_t input = 0; input < inputs_.size(); ++input) {
    const Shape& shape = *network_.inputs()[input].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].is_constant()) continue;
      const auto [first, is_new] = places.try_emplace(shape[axis], input, axis);
      if (!is_new) ties_.push_back({input, axis, first->second.first, first->second.second});
    }
  }
}

State Session::new_state() const {
  State state;
  state.stream_ = std::make_shared<State::Stream>();
  state.stream_->model = network_.budget();
  for (const StateSpec& spec : network_.file().state) state.stream_->tensors.push_back(spec.initial);
  return state;
}

Tensors Session::arrange(const std::map<std::string, Tensor>& inputs) const {
  Tensors arranged(network_.inputs().size());
  network_.guarded([&] {
    for (const auto& [name, tensor] : inputs) arranged[network_.input_index(name)] = tensor;
  });
  return arranged;
}

void Session::run(std::span<const Tensor> inputs, Tensors& outputs, const RunOptions& options,
                  std::vector<StepTime>* profile) const {
  const auto work = [&] {
    Tensors* state = nullptr;
    std::unique_lock<std::mutex> state_lock;
    if (options.state != nullptr) {
      State::Stream* stream = options.state->stream_.get();
      expect(stream != nullptr && stream->model == network_.budget(),
             "the state was not made by this model's new_state()");
      state_lock = std::unique_lock(stream->in_use, std::try_to_lock);
      expect(state_lock.owns_lock(), "the state is in use by another call; give each stream a state of its own");
      state = &stream->tensors;
    }
    const bool is_complete = inputs.size() == network_.parameters().size() && network_.file().state.empty() &&
                             std::ranges::all_of(inputs.first(inputs_.size()), &Tensor::operator bool);
    const Tensors completed = is_complete ? Tensors() : complete(inputs, state);
    if (!outputs.empty()) check_buffers(outputs);
    Call call = {is_complete ? inputs : completed, outputs, options.poll, profile};
    Tensors results = compute(call);
    deliver(results, outputs, state);
  };
  network_.guarded(work, total_bytes(inputs));
}

std::pair<Graph, Tensors> Session::graph_for(std::span<const Tensor> inputs) const {
  const auto work = [&] {
    const Tensors arguments = complete(inputs, nullptr);
    Call call = {arguments, {}, {}, nullptr};
    compute(call);
    return std::pair(programs_->graph_of(*call.program, arguments), call.chosen_arguments());
  };
  return network_.guarded(work, total_bytes(inputs));
}

/// The inputs with a place for each that was left out, and then the state.
Tensors Session::complete(std::span<const Tensor> inputs, const Tensors* state) const {
  expect(inputs.size() <= network_.inputs().size(), "expected {} inputs, got {}", inputs_.size(), inputs.size());
  Tensors arguments(inputs.begin(), inputs.end());
  arguments.resize(network_.inputs().size());
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (!arguments[i] && inputs_[i].dtype == DType::optional) arguments[i] = Tensor(DType::optional, {0});
  }
  const std::vector<StateSpec>& specs = network_.file().state;
  for (size_t i = 0; i < specs.size(); ++i) arguments.push_back(state != nullptr ? (*state)[i] : specs[i].initial);
  return arguments;
}

/// Fails on a wrong input. Returns whether the arguments are what the general program was built for.
bool Session::check(std::span<const Tensor> arguments) const {
  bool is_general = programs_->general() != nullptr;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const InputSpec& parameter = network_.parameters()[i];
    if (parameter.fallback && !arguments[i]) continue;
    const bool is_fit = fits(parameter, arguments[i]);
    if (!is_fit && i < network_.inputs().size()) refuse(parameter, arguments[i]);
    is_general = is_general && is_fit && !parameter.fallback;
  }
  return is_general && std::ranges::all_of(ties_, [&](const Tie& tie) {
           return arguments[tie.input].shape()[tie.axis] == arguments[tie.other_input].shape()[tie.other_axis];
         });
}

void Session::check_buffers(const Tensors& buffers) const {
  expect(buffers.size() == outputs_.size(), "expected places for {} outputs, got {}", outputs_.size(), buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    for (size_t j = 0; buffers[i] && j < i; ++j) {
      expect(!overlap(buffers[i], buffers[j]), R"(the buffers for outputs "{}" and "{}" overlap)", outputs_[j].name,
             outputs_[i].name);
    }
  }
}

Tensors Session::compute(Call& call) const {
  const bool is_general = check(call.arguments);
  try {
    return attempt(call, is_general ? Specialization::none : Specialization::shapes);
  } catch (const NeedsInputs&) {
    fail("a rank, an axis or a count depends on values that are only computed while running");
  }
}

/// Runs the best program of at least this level, and then a more specialised one if that may have been too optimistic.
Tensors Session::attempt(Call& call, Specialization level) const {
  call.specialization = level == Specialization::none ? programs_->find(call.arguments, level)
                                                      : programs_->specialize(call.arguments, level);
  call.program = call.specialization ? call.specialization.get() : programs_->general();
  const std::optional<Specialization> fallback = call.program->fallback;
  const size_t refusals = MemoryBudget::refusals();
  const size_t steps = call.profile != nullptr ? call.profile->size() : 0;
  std::exception_ptr failure;
  try {
    return call.run();
  } catch (const Error&) {
    if (!fallback || call.is_interrupted || MemoryBudget::refusals() != refusals) throw;
    failure = std::current_exception();
  } catch (const NeedsInputs&) {
    if (!fallback) throw;
  }
  if (call.profile != nullptr) call.profile->resize(steps);
  call.specialization = nullptr;
  try {
    return attempt(call, *fallback);
  } catch (const Error&) {
    // The call itself is wrong, and must not leave a second copy of the weights behind or be blamed on their size.
    programs_->forget(call.specialization);
    if (failure && MemoryBudget::refusals() != refusals) std::rethrow_exception(failure);
    throw;
  }
}

/// Hands the results over. No buffer or state changes here unless all of them can.
void Session::deliver(Tensors& results, Tensors& outputs, Tensors* state) const {
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor* buffer = i < outputs.size() && outputs[i] ? &outputs[i] : nullptr;
    if (buffer != nullptr && (buffer->dtype() != results[i].dtype() || buffer->shape() != results[i].shape())) {
      fail("the buffer for output \"{}\": expected {}, got {}", outputs_[i].name, type_of(results[i]),
           type_of(*buffer));
    }
    if (buffer == nullptr || buffer->data() != results[i].data()) make_exclusive(results[i]);
  }
  if (state != nullptr) state->assign(results.begin() + std::ssize(outputs_), results.end());
  results.resize(outputs_.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i]) continue;
    if (outputs[i].data() != results[i].data()) copy_elements(results[i], 0, outputs[i], 0, results[i].size());
    results[i] = std::move(outputs[i]);
  }
  outputs = std::move(results);
}

}  // namespace ferrule
