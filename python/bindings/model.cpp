#include "model.h"

#include <unistd.h>

#include <ctime>

#include "card_arrays.h"
#include "opening.h"
#include "recipe.h"
#include "runtime/session.h"

namespace ferrule::python {
namespace {

using namespace nb::literals;

/// Lets Python handle signals during a run, at a cost that a short run does not notice.
class Interruptions {
 public:
  explicit Interruptions(nb::handle callback) : callback_(callback) {}

  void poll() {
    timespec time = {};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    const int64_t now = time.tv_sec * 1'000'000'000 + time.tv_nsec;
    if (due_ == 0) due_ = now + kInterval;
    if (now < due_) return;
    due_ = now + kInterval;
    // Only the main thread gets signals, and waiting for the GIL would slow the others.
    if (callback_.is_none() && gettid() != getpid()) return;
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!callback_.is_none()) callback_();
  }

 private:
  static constexpr int64_t kInterval = 100'000'000;
  nb::handle callback_;
  int64_t due_ = 0;
};

nb::list to_list(const std::vector<TensorInfo>& infos) {
  nb::list list;
  for (const TensorInfo& info : infos) list.append(nb::cast(info, nb::rv_policy::copy));
  return list;
}

/// A session, with its names as Python strings so that a call does no work on text.
class PythonModel {
 public:
  PythonModel(std::unique_ptr<const Session> loaded, Recipe recipe)
      : session_(std::move(loaded)), recipe_(std::move(recipe)) {
    for (const auto* group : {&session_->inputs(), &session_->optional_inputs()}) {
      for (const TensorInfo& input : *group) inputs_.emplace_back(key(input.name), &input);
    }
    for (const TensorInfo& output : session_->outputs()) output_keys_.push_back(key(output.name));
  }

  const Session& session() const { return *session_; }
  const Recipe& recipe() const { return recipe_; }

  nb::dict run(nb::handle feeds, nb::handle out, State* state, nb::handle poll) const {
    std::vector<nb::object> keep;
    std::vector<nb::object> buffers;
    Tensors inputs;
    Tensors outputs;
    bool uses_card = false;
    session_->network().guarded([&] {
      inputs = read_feeds(as_dict(feeds, "inputs"), keep, uses_card);
      expect(!uses_card || out.is_none(), "out= cannot be used with inputs on the GPU");
      if (!out.is_none()) outputs = read_buffers(as_dict(out, "output buffers"), buffers);
    });
    {
      Interruptions interruptions(poll);
      const nb::gil_scoped_release unlocked;
      const auto work = [&] { session_->run(inputs, outputs, {state, [&] { interruptions.poll(); }}); };
      uses_card ? session_->gpu()->keep_on_card(output_keys_.size(), work) : work();
    }
    nb::dict results;
    for (size_t i = 0; i < outputs.size(); ++i) {
      results[output_keys_[i]] = !buffers.empty() && buffers[i] ? buffers[i]
                                 : uses_card                    ? to_card_array(std::move(outputs[i]), *session_->gpu())
                                                                : to_python(std::move(outputs[i]));
    }
    return results;
  }

 private:
  static nb::object key(const std::string& name) {
    PyObject* text = to_python(name).release().ptr();
    PyUnicode_InternInPlace(&text);
    return nb::steal(text);
  }

  static nb::dict as_dict(nb::handle mapping, std::string_view what) {
    if (PyDict_Check(mapping.ptr())) return nb::borrow<nb::dict>(mapping);
    expect(nb::hasattr(mapping, "keys"), "expected a dict of {} by name, got {}", what,
           Py_TYPE(mapping.ptr())->tp_name);
    return nb::borrow<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(mapping));
  }

  Tensors read_feeds(const nb::dict& feeds, std::vector<nb::object>& keep, bool& uses_card) const {
    Tensors tensors;
    tensors.reserve(inputs_.size());
    keep.reserve(inputs_.size());
    size_t found = 0;
    for (const auto& [name, info] : inputs_) {
      const nb::object value = nb::borrow(PyDict_GetItem(feeds.ptr(), name.ptr()));
      found += value ? 1 : 0;
      tensors.push_back(value ? read_feed(value, *info, keep, uses_card) : Tensor());
    }
    if (found != feeds.size()) {
      for (const nb::handle name : feeds.keys()) session_->network().input_index(to_text(nb::str(name)));
    }
    return tensors;
  }

  Tensor read_feed(nb::handle value, const TensorInfo& info, std::vector<nb::object>& keep, bool& uses_card) const {
    try {
      if (session_->gpu() == nullptr || !is_on_card(value)) return to_tensor(value, info, keep);
      uses_card = true;
      return to_card_tensor(value, keep);
    } catch (const Error& error) {
      fail("input \"{}\": {}", info.name, error.what());
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_Exception)) throw;
      fail("input \"{}\": expected {}: {}", info.name, to_string(info), nb::str(error.value()).c_str());
    }
  }

  Tensors read_buffers(const nb::dict& out, std::vector<nb::object>& buffers) const {
    Tensors tensors(output_keys_.size());
    buffers.resize(output_keys_.size());
    for (const auto [name, array] : out) {
      size_t i = 0;
      while (i < output_keys_.size() && !output_keys_[i].equal(name)) ++i;
      if (i == output_keys_.size()) fail("there is no output {}", nb::repr(name).c_str());
      buffers[i] = nb::borrow(array);
      tensors[i] =
          with_context([&] { return fmt::format("the buffer for output \"{}\"", session_->outputs()[i].name); },
                       [&] { return to_buffer(buffers[i]); });
    }
    return tensors;
  }

  std::unique_ptr<const Session> session_;
  Recipe recipe_;
  std::vector<std::pair<nb::object, const TensorInfo*>> inputs_;
  std::vector<nb::object> output_keys_;
};

PythonModel* load(nb::handle model, nb::handle weights, nb::handle threads, nb::handle precision, nb::handle device,
                  nb::handle backend, nb::handle shapes, nb::handle inputs, nb::handle outputs, nb::handle signature,
                  nb::handle max_memory) {
  Options options = reading_options(shapes, inputs, outputs, signature, max_memory);
  options.threads = to_count<int>(threads, "threads");
  options.precision = to_text(precision);
  options.device = to_text(device);
  options.backend = to_text(backend);
  Recipe recipe(model, weights, options);
  const FileLogScope logging(recipe.files);
  Network network = open_network(recipe.model, recipe.weights, options);
  std::unique_ptr<const Session> session;
  {
    const nb::gil_scoped_release unlocked;
    session = std::make_unique<const Session>(std::move(network), options);
  }
  return new PythonModel(std::move(session), std::move(recipe));
}

nb::object shape_of(const TensorInfo& info) {
  if (!info.shape) return nb::none();
  nb::list sizes;
  for (const auto& [size, name] : *info.shape) sizes.append(size < 0 ? nb::object(to_python(name)) : nb::int_(size));
  return nb::tuple(sizes);
}

void bind_tensor_info(nb::module_& module) {
  nb::class_<TensorInfo>(module, "TensorInfo", "An input or output of a model.")
      .def_prop_ro("name", [](const TensorInfo& info) { return to_python(info.name); })
      .def_prop_ro("dtype", [](const TensorInfo& info) { return info.dtype ? to_python(*info.dtype) : nb::none(); })
      .def_prop_ro("shape", shape_of)
      .def_prop_ro("item", [](const TensorInfo& info) { return info.item.get(); })
      .def("__repr__", [](const TensorInfo& info) { return to_python(info.name + ": " + to_string(info)); });
}

nb::dict metadata_of(const PythonModel& model) {
  nb::dict metadata;
  for (const auto& [key, value] : model.session().network().file().metadata)
    metadata[to_python(key)] = to_python(value);
  return metadata;
}

nb::set custom_keys_of(const PythonModel& model) {
  nb::set keys;
  for (const std::string& key : model.session().network().file().custom_keys) keys.add(to_python(key));
  return keys;
}

}  // namespace

void bind_model(nb::module_& module) {
  bind_tensor_info(module);
  const nb::class_<State> state(module, "State", "One stream of a stateful model, from `Model.new_state`.");
  using Self = const PythonModel&;
  nb::class_<PythonModel>(module, "Model", "A network that is ready to run, from `ferrule.load`.")
      .def_prop_ro("inputs", [](Self self) { return to_list(self.session().inputs()); })
      .def_prop_ro("optional_inputs", [](Self self) { return to_list(self.session().optional_inputs()); })
      .def_prop_ro("outputs", [](Self self) { return to_list(self.session().outputs()); })
      .def_prop_ro("format", [](Self self) { return to_python(self.session().network().file().format); })
      .def_prop_ro("threads", [](Self self) { return self.session().threads(); })
      .def_prop_ro("metadata", metadata_of)
      .def_prop_ro("_custom_keys", custom_keys_of)
      .def("__reduce__", [](Self self) { return self.recipe().reduce(); })
      .def(
          "new_state", [](Self self) { return self.session().new_state(); }, "Starts a stream of a stateful model.")
      .def("run", &PythonModel::run, "feeds"_a.none(), "out"_a = nb::none(), "state"_a = nb::none(),
           "poll"_a = nb::none(), "Runs the model on arrays by input name, and returns arrays by output name.");
  module.def("load", load, "path_or_bytes"_a.none(), "weights"_a = nb::none(), "threads"_a = nb::none(),
             "precision"_a = "exact", "device"_a = "cpu", nb::kw_only(), "backend"_a = "tuned", "shapes"_a = nb::none(),
             "inputs"_a = nb::none(), "outputs"_a = nb::none(), "signature"_a = nb::none(), "max_memory"_a = nb::none(),
             "Opens a model file or folder, or the content of a file. The format is told from the content.");
}

}  // namespace ferrule::python
