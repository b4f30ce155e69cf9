#include "quantize/samples.h"

#include <algorithm>
#include <filesystem>

#include "core/elements.h"
#include "core/text.h"
#include "formats/npy/npy.h"
#include "pictures/picture.h"
#include "runtime/arguments.h"

namespace ferrule {
namespace {

std::string extension_of(const std::filesystem::path& path) { return lowercase(path.extension().string()); }

bool is_finite(const Tensor& array) {
  const auto all_finite = [](const auto& values) {
    int strays = 0;                                                // With no early exit, the loop is vectorised.
    for (const auto value : values) strays |= value - value != 0;  // NOLINT(misc-redundant-expression)
    return strays == 0;
  };
  return array.dtype() == DType::f32 ? all_finite(array.elements<float>()) : all_finite(widen<double>(array));
}

/// The samples in an array, in the input's own type.
Tensors as_samples(Tensor array, const InputSpec& input) {
  expect(array.size() > 0, "the array for \"{}\" is empty", input.name);
  if (is_float(array.dtype())) {
    expect(is_finite(array), "the array for \"{}\" has NaN or infinite values", input.name);
    if (is_float(input.dtype) && input.dtype != array.dtype())
      array = make_tensor(input.dtype, array.shape(), widen<double>(array));
  } else if (is_integer(array.dtype()) && (input.dtype == DType::i64 || input.dtype == DType::i32)) {
    array = make_tensor(input.dtype, array.shape(), widen<int64_t>(array));
  }
  if (fits(input, array)) return {array};

  Sizes shape = array.shape();
  const bool lacks_batch = input.shape && input.shape->size() == shape.size() + 1;
  const int64_t count = lacks_batch || shape.empty() ? 1 : shape[0];
  lacks_batch ? void(shape.insert(shape.begin(), 1)) : void(std::fill_n(shape.begin(), shape.empty() ? 0 : 1, 1));
  Tensors samples;
  for (int64_t i = 0; i < count; ++i) {
    const Tensor& sample = samples.emplace_back(array.dtype(), shape);
    if (!fits(input, sample)) refuse(input, array);
    copy_elements(array, i * sample.size(), sample, 0, sample.size());
  }
  return samples;
}

}  // namespace

Samples::Samples(const Network& network, const QuantizeOptions& options) : network_(network), options_(options) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(options.calibration, error)) {
    const std::string extension = extension_of(entry.path());
    const bool is_hidden = entry.path().filename().string().starts_with('.');
    if (!is_hidden && (extension == ".npy" || extension == ".npz" || is_picture_name(extension)))
      paths_.push_back(entry.path());
  }
  expect(!error, "{}: cannot read the calibration folder: {}", options.calibration, error.message());
  expect(!paths_.empty(), "{}: the calibration folder has no .npy, .npz, .png, .jpg or .bmp files",
         options.calibration);
  std::ranges::sort(paths_);
  for (size_t i = 0; i < kFewFiles && paths_.size() > kFewFiles; ++i)
    std::swap(paths_[i], paths_[i * paths_.size() / kFewFiles]);
}

std::vector<Tensors> Samples::read(const std::string& path) const {
  const Bytes file = Bytes::map(path);
  const std::span inputs = network_.inputs().first(network_.required_inputs());
  std::vector<npy::Array> arrays;
  if (npy::is_archive(file.view)) {
    arrays = npy::read_archive(file);
    if (arrays.size() == 1 && inputs.size() == 1) arrays[0].name = inputs[0].name;
  } else {
    expect(inputs.size() == 1, "the model has {} inputs, so each sample must be a .npz file with an array for each",
           inputs.size());
    arrays = {{inputs[0].name, is_picture_name(path) ? read_picture(file.view, inputs[0], options_.pictures)
                                                     : npy::read_array(file).tensor}};
  }
  std::vector<Tensors> samples;
  for (const InputSpec& input : inputs) {
    const auto array = std::ranges::find(arrays, input.name, &npy::Array::name);
    expect(array != arrays.end(), "there is no array for the input \"{}\"", input.name);
    const Tensors parts = as_samples(array->tensor, input);
    expect(samples.empty() || samples.size() == parts.size(), "the arrays hold different numbers of samples");
    samples.resize(parts.size());
    for (size_t i = 0; i < parts.size(); ++i) samples[i].push_back(parts[i]);
  }
  for (Tensors& sample : samples) {
    for (const StateSpec& state : network_.file().state) sample.push_back(state.initial);
  }
  return samples;
}

void Samples::for_each(std::string_view pass, size_t first, size_t last,
                       const std::function<void(const Tensors&)>& visit) const {
  last = std::min(last, paths_.size());
  for (size_t i = first; i < last; ++i) {
    const std::string& path = paths_[i];
    with_context([&] { return path; }, [&] { std::ranges::for_each(read(path), visit); });
    if (options_.progress) options_.progress(pass, i + 1, last);
  }
}

}  // namespace ferrule
