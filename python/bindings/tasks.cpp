#include "tasks.h"

#include <nanobind/stl/string.h>

#include "opening.h"
#include "tasks/task.h"

namespace ferrule::python {
namespace {

using tasks::Finding;

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release unlocked;
  return work();
}

/// From a path, the bytes of a file, or an array.
Picture to_picture(nb::handle value) {
  if (nb::isinstance<nb::bytes>(value)) {
    const auto bytes = nb::borrow<nb::bytes>(value);
    const std::string_view content(bytes.c_str(), bytes.size());
    return without_gil([&] { return decode_picture(content); });
  }
  if (!nb::hasattr(value, "shape")) {
    const std::string path = to_path(value);
    return without_gil([&] {
      return with_context([&] { return std::string_view(path); },
                          [&] { return decode_picture(Bytes::map(path).view); });
    });
  }
  std::vector<nb::object> keep;
  const Tensor array = to_tensor(value, {.name = "picture"}, keep);
  const int64_t channels = array.rank() == 3 ? array.shape()[2] : array.rank() == 2 ? 1 : 0;
  expect(array.dtype() == DType::u8 && channels >= 1 && channels <= 4,
         "expected a picture of uint8 as [height,width] or [height,width,channels], got {}{}", name_of(array.dtype()),
         array.shape());
  Picture picture({array.shape()[1], array.shape()[0]});
  const uint8_t* from = array.elements<uint8_t>().data();
  for (size_t i = 0; i < picture.pixels.size(); i += 3, from += channels) {
    for (int c = 0; c < 3; ++c) picture.pixels[i + c] = from[channels < 3 ? 0 : c];
  }
  return picture;
}

nb::object to_array(const Picture& picture) {
  return to_python(Tensor::borrow(DType::u8, {picture.height, picture.width, 3}, picture.pixels.data()).clone());
}

nb::tuple to_tuple(const Finding& finding) {
  nb::list points;
  for (const Point point : finding.points) points.append(nb::make_tuple(point.x, point.y));
  nb::object box = nb::none();
  if (const auto& edges = finding.box) box = nb::make_tuple(edges->left, edges->top, edges->right, edges->bottom);
  return nb::make_tuple(to_python(finding.label), finding.score,
                        finding.index < 0 ? nb::none() : nb::cast(finding.index), box, nb::tuple(points));
}

struct PythonTask {
  std::unique_ptr<tasks::Task> task;

  PythonTask(const std::string& name, nb::handle model, const nb::dict& values, const nb::list& labels,
             nb::handle weights, nb::handle shapes, nb::handle outputs, int threads, const std::string& precision) {
    tasks::Settings settings;
    for (const auto [key, value] : values) settings.values[to_text(key)] = to_text(value);
    for (const nb::handle label : labels) settings.labels.push_back(to_text(label));
    Options options = reading_options(shapes, nb::none(), outputs, nb::none(), nb::none());
    if (!weights.is_none()) options.weights = to_path(weights);
    options.threads = threads;
    options.precision = precision;
    const std::string path = to_path(model);
    task = without_gil([&] { return tasks::open_task(name, path, settings, options); });
  }

  nb::object prepare(nb::handle source) const {
    const Picture picture = to_picture(source);
    return to_python(without_gil([&] { return task->prepare(picture); }));
  }

  nb::tuple predict(nb::handle source, nb::handle out) const {
    const Picture picture = to_picture(source);
    const std::string path = out.is_none() ? "" : to_path(out);
    const tasks::Prediction prediction = without_gil([&] {
      tasks::Prediction result = task->predict(picture);
      if (!path.empty()) write_picture(path, tasks::draw(picture, result));
      return result;
    });
    nb::list findings;
    for (const Finding& finding : prediction.findings) findings.append(to_tuple(finding));
    return nb::make_tuple(findings, prediction.mask ? to_python(prediction.mask) : nb::none());
  }
};

}  // namespace

void bind_tasks(nb::module_& module) {
  using namespace nb::literals;
  using nb::handle;
  nb::class_<PythonTask>(module, "_Task")
      .def(nb::init<const std::string&, handle, const nb::dict&, const nb::list&, handle, handle, handle, int,
                    const std::string&>(),
           "name"_a, "model"_a, "settings"_a, "labels"_a, "weights"_a.none(), "shapes"_a.none(), "outputs"_a.none(),
           "threads"_a, "precision"_a)
      .def("prepare", &PythonTask::prepare)
      .def("predict", &PythonTask::predict, "picture"_a, "out"_a.none());
  module.def("_read_picture", [](handle source) { return to_array(to_picture(source)); });
}

}  // namespace ferrule::python
