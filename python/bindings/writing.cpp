#include "writing.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "firmware/convert.h"
#include "opening.h"
#include "quantize/quantize.h"
#include "runtime/convert.h"

namespace ferrule::python {
namespace {

using namespace nb::literals;

int64_t convert(nb::handle model, nb::handle out, nb::handle opset, nb::handle weights, nb::handle shapes,
                nb::handle inputs, nb::handle outputs, nb::handle signature, nb::handle max_memory) {
  int number = 0;
  expect(opset.is_none() || (nb::try_cast(opset, number) && number != 0), "expected an opset or None, got {}",
         nb::repr(opset).c_str());
  const std::string path = to_path(out);
  const Network network = open_network(model, weights, reading_options(shapes, inputs, outputs, signature, max_memory));
  const nb::gil_scoped_release unlocked;
  if (!names_c_file(path)) return convert_to_onnx(network, path, number);
  expect(number == 0, "C has no opset");
  return convert_to_c(network, path).ram();
}

/// None, a number, or a sequence of numbers.
std::vector<double> to_numbers(nb::handle value, std::string_view name) {
  std::vector<double> numbers;
  if (double number = 0; nb::try_cast(value, number)) return {number};
  expect(value.is_none() || nb::try_cast(value, numbers), "expected numbers for {}, got {}", name,
         nb::repr(value).c_str());
  return numbers;
}

nb::dict to_dict(const QuantizeReport& report) {
  nb::list layers;
  for (const LayerReport& layer : report.layers) {
    layers.append(nb::handle(&PyDict_Type)("name"_a = to_python(layer.name), "kind"_a = to_python(layer.kind),
                                           "error"_a = layer.error, "quantized"_a = layer.is_quantized));
  }
  return nb::borrow<nb::dict>(
      nb::handle(&PyDict_Type)("opset"_a = report.opset, "error"_a = report.error, "layers"_a = layers));
}

nb::dict quantize(nb::handle model, nb::handle out, nb::handle calibration, bool weights_only, int bits,
                  std::optional<double> max_error, nb::handle mean, nb::handle deviation, bool bgr,
                  std::optional<int> opset, std::optional<int> threads, nb::handle progress, nb::handle weights,
                  nb::handle shapes, nb::handle inputs, nb::handle outputs, nb::handle signature,
                  nb::handle max_memory) {
  const std::string folder = calibration.is_none() ? "" : to_path(calibration);
  expect(weights_only == folder.empty(), "expected either a calibration folder or weights_only=True");
  const auto tell = [&](std::string_view pass, size_t done, size_t total) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (!progress.is_none()) progress(to_python(pass), done, total);
  };
  const PictureScaling pictures{to_numbers(mean, "mean"), to_numbers(deviation, "std"), bgr};
  const QuantizeOptions options{folder, pictures, bits, max_error, opset.value_or(0), threads.value_or(0), tell};
  const std::string path = to_path(out);
  const Network network = open_network(model, weights, reading_options(shapes, inputs, outputs, signature, max_memory));
  return to_dict([&] {
    const nb::gil_scoped_release unlocked;
    return quantize_to_onnx(network, path, options);
  }());
}

}  // namespace

void bind_writing(nb::module_& module) {
  module.def("convert", convert, "path_or_bytes"_a.none(), "out"_a.none(), "opset"_a = nb::none(), nb::kw_only(),
             "weights"_a = nb::none(), "shapes"_a = nb::none(), "inputs"_a = nb::none(), "outputs"_a = nb::none(),
             "signature"_a = nb::none(), "max_memory"_a = nb::none(),
             "Writes a model out as simplified, standard ONNX, or as C.");
  module.def("quantize", quantize, "path_or_bytes"_a.none(), "out"_a.none(), "calibration"_a = nb::none(),
             nb::kw_only(), "weights_only"_a = false, "bits"_a = 8, "max_error"_a = nb::none(), "mean"_a = nb::none(),
             "std"_a = nb::none(), "bgr"_a = false, "opset"_a = nb::none(), "threads"_a = nb::none(),
             "progress"_a = nb::none(), "weights"_a = nb::none(), "shapes"_a = nb::none(), "inputs"_a = nb::none(),
             "outputs"_a = nb::none(), "signature"_a = nb::none(), "max_memory"_a = nb::none(),
             "Writes a model out as ONNX with 8-bit layers, and returns the error of each.");
}

}  // namespace ferrule::python
