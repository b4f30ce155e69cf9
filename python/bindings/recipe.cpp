#include "recipe.h"

namespace ferrule::python {
namespace {

nb::object frozen(nb::handle source) {
  return PyObject_CheckBuffer(source.ptr()) && !nb::isinstance<nb::str>(source) ? nb::object(nb::bytes(source))
                                                                                : nb::borrow(source);
}

nb::list to_list(const std::vector<std::string>& names) {
  nb::list list;
  for (const std::string& name : names) list.append(to_python(name));
  return list;
}

/// The keywords of `ferrule.load` that give these options.
nb::dict to_keywords(const Options& options) {
  nb::dict shapes;
  for (const auto& [name, sizes] : options.shapes) {
    nb::list shape;
    for (const int64_t size : sizes) shape.append(size);
    shapes[to_python(name)] = shape;
  }
  nb::dict keywords;
  keywords["threads"] = options.threads;
  keywords["precision"] = to_python(options.precision);
  keywords["device"] = to_python(options.device);
  keywords["backend"] = to_python(options.backend);
  keywords["shapes"] = shapes;
  keywords["inputs"] = to_list(options.inputs);
  keywords["outputs"] = to_list(options.outputs);
  keywords["signature"] = to_python(options.signature);
  keywords["max_memory"] = options.max_memory;
  return keywords;
}

}  // namespace

Recipe::Recipe(nb::handle given_model, nb::handle given_weights, Options chosen)
    : model(frozen(given_model)), weights(frozen(given_weights)), options(std::move(chosen)) {}

nb::object Recipe::reduce() const {
  nb::dict contents;
  for (const auto& [path, bytes] : files) contents[to_python(path)] = nb::bytes(bytes.view.data(), bytes.view.size());
  return nb::module_::import_("ferrule._pickling").attr("reduce")(model, weights, contents, to_keywords(options));
}

}  // namespace ferrule::python
