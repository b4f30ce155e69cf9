#include "opening.h"

namespace ferrule::python {
namespace {

std::vector<std::string> to_names(nb::handle names) {
  if (nb::isinstance<nb::str>(names)) return {to_text(names)};
  std::vector<std::string> list;
  if (names.is_none()) return list;
  for (const nb::handle name : names) list.push_back(to_text(name));
  return list;
}

/// None, a name and -1 all leave a size open.
Sizes to_sizes(nb::handle shape) {
  expect(nb::isinstance<nb::iterable>(shape), "expected a shape of integers, got {}", nb::repr(shape).c_str());
  Sizes sizes;
  for (const nb::handle size : shape) {
    int64_t& value = sizes.emplace_back(-1);
    expect(size.is_none() || nb::isinstance<nb::str>(size) || nb::try_cast(size, value),
           "expected a shape of integers, got {}", nb::repr(shape).c_str());
  }
  return sizes;
}

/// `bytes` cannot change, so it is shared; any other buffer is copied.
Bytes to_bytes(nb::handle content) {
  const nb::bytes bytes(content);
  return {{bytes.c_str(), bytes.size()}, std::shared_ptr<PyObject>(bytes.inc_ref().ptr(), [](PyObject* held) {
            const nb::gil_scoped_acquire gil;
            Py_DECREF(held);
          })};
}

}  // namespace

std::string to_path(nb::handle path) {
  expect(nb::isinstance<nb::str>(path) || nb::hasattr(path, "__fspath__"), "expected a path or bytes, got {}",
         Py_TYPE(path.ptr())->tp_name);
  std::string text = to_text(nb::module_::import_("os").attr("fsencode")(path));
  expect(!text.empty() && text.find('\0') == std::string::npos, "expected a path, got {}", nb::repr(path).c_str());
  return text;
}

Options reading_options(nb::handle shapes, nb::handle inputs, nb::handle outputs, nb::handle signature,
                        nb::handle max_memory) {
  Options options{.inputs = to_names(inputs), .outputs = to_names(outputs)};
  options.max_memory = to_count<int64_t>(max_memory, "max_memory");
  if (!signature.is_none()) options.signature = to_text(signature);
  if (shapes.is_none()) return options;
  expect(nb::hasattr(shapes, "items"), "expected shapes by input name, got {}", nb::repr(shapes).c_str());
  for (const nb::handle item : shapes.attr("items")()) options.shapes[to_text(item[0])] = to_sizes(item[1]);
  return options;
}

Network open_network(nb::handle model, nb::handle weights, Options options) {
  Origin origin;
  if (PyObject_CheckBuffer(model.ptr()) && !nb::isinstance<nb::str>(model)) {
    origin.bytes = to_bytes(model);
  } else {
    origin.path = to_path(model);
  }
  if (PyObject_CheckBuffer(weights.ptr()) && !nb::isinstance<nb::str>(weights)) {
    origin.weights = to_bytes(weights);
  } else if (!weights.is_none()) {
    options.weights = to_path(weights);
  }
  const nb::gil_scoped_release unlocked;
  return {std::move(origin), options};
}

}  // namespace ferrule::python
