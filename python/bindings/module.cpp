#include "card_arrays.h"
#include "model.h"
#include "tasks.h"
#include "writing.h"

namespace ferrule::python {
namespace {

void bind_error(nb::module_& module) {
  PyObject* type =
      PyErr_NewExceptionWithDoc("ferrule.Error", "Every failure: the message names the file, the node and the cause.",
                                PyExc_RuntimeError, nullptr);
  module.attr("Error") = nb::handle(type);
  nb::register_exception_translator(
      [](const std::exception_ptr& thrown, void* error_type) {
        try {
          std::rethrow_exception(thrown);
        } catch (const Error& error) {
          const std::string_view text = error.what();  // It may quote any bytes of a damaged file.
          const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
          PyErr_SetObject(static_cast<PyObject*>(error_type), message.ptr());
        }
      },
      type);
}

}  // namespace
}  // namespace ferrule::python

NB_MODULE(_ferrule, module) {
  using namespace ferrule::python;
  import_numpy();
  nanobind::set_leak_warnings(false);  // A model that is still in use when Python exits is no fault.
  module.attr("__version__") = to_python(ferrule::version());
  bind_error(module);
  bind_card_array(module);
  bind_model(module);
  bind_writing(module);
  bind_tasks(module);
}
