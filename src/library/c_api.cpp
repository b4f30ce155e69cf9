#include "ferrule/c_api.h"

#include <list>

#include "core/dtype.h"
#include "core/sizes.h"
#include "ferrule/model.h"

using namespace ferrule;

static_assert(FERRULE_F4E2M1 == static_cast<int>(DType::f4e2m1) &&
              FERRULE_OPTIONAL == static_cast<int>(DType::optional));

struct ferrule_tensor {
  Tensor tensor;
};

struct ferrule_state {
  State state;
};

struct ferrule_model {
  Model model;
  std::vector<ferrule_info> inputs;
  std::vector<ferrule_info> outputs;
  std::list<Sizes> shapes;  ///< What the infos point to.

  explicit ferrule_model(Model loaded) : model(std::move(loaded)) {
    for (const TensorInfo& input : model.inputs()) inputs.push_back(describe(input));
    for (const TensorInfo& input : model.optional_inputs()) inputs.push_back(describe(input));
    for (const TensorInfo& output : model.outputs()) outputs.push_back(describe(output));
  }

  ferrule_info describe(const TensorInfo& info) {
    Sizes& shape = shapes.emplace_back();
    for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>())) shape.push_back(dimension.size);
    return {info.name.c_str(), info.dtype ? static_cast<ferrule_dtype>(*info.dtype) : FERRULE_UNKNOWN,
            info.shape ? static_cast<int>(shape.size()) : -1, shape.data()};
  }
};

namespace {

thread_local std::string last_error;

/// No exception may reach C. After one, the result is zero or null.
template <class Work>
auto caught(const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::exception& error) {
    last_error = error.what();
    return {};
  }
}

template <class Work>
ferrule_status status_of(const Work& work) {
  return caught([&] { return work(), true; }) ? FERRULE_OK : FERRULE_FAILED;
}

template <class T>
T* required(T* pointer, std::string_view what) {
  expect(pointer != nullptr, "expected {}, got NULL", what);
  return pointer;
}

template <class T>
std::span<T> list_of(T* items, size_t count, std::string_view what) {
  return {count > 0 ? required(items, what) : items, count};
}

Sizes to_sizes(const int64_t* shape, int rank) {
  expect(rank >= 0 && rank <= kMaxRank, "expected a rank from 0 to {}, got {}", kMaxRank, rank);
  const std::span<const int64_t> sizes = list_of(shape, rank, "a shape");
  return {sizes.begin(), sizes.end()};
}

Options to_options(const ferrule_options* given) {
  if (given == nullptr) return {};
  Options options{.threads = given->threads, .max_memory = given->max_memory};
  if (given->weights != nullptr) options.weights = given->weights;
  if (given->precision != nullptr) options.precision = given->precision;
  if (given->device != nullptr) options.device = given->device;
  if (given->backend != nullptr) options.backend = given->backend;
  if (given->signature != nullptr) options.signature = given->signature;
  for (const ferrule_info& info : list_of(given->shapes, given->shape_count, "shapes")) {
    options.shapes[required(info.name, "a name")] = to_sizes(info.shape, info.rank);
  }
  for (const char* name : list_of(given->inputs, given->input_count, "names")) {
    options.inputs.emplace_back(required(name, "a name"));
  }
  for (const char* name : list_of(given->outputs, given->output_count, "names")) {
    options.outputs.emplace_back(required(name, "a name"));
  }
  return options;
}

const ferrule_info* info_at(const std::vector<ferrule_info>& infos, size_t index) {
  expect(index < infos.size(), "the index {} is out of range for {}", index, infos.size());
  return &infos[index];
}

/// An element of a tensor of strings or of tensors.
template <class T>
T& element(const ferrule_tensor* handle, int64_t index) {
  const Tensor& tensor = required(handle, "a tensor")->tensor;
  constexpr bool kIsText = std::is_same_v<T, std::string>;
  expect(kIsText ? tensor.dtype() == DType::string : is_container(tensor.dtype()), "expected {}, got a tensor of {}",
         kIsText ? "strings" : "a sequence or an optional", tensor.dtype());
  expect(index >= 0 && index < tensor.size(), "the index {} is out of range for {}", index, tensor.size());
  return tensor.elements<T>()[index];
}

Tensors unwrap(std::span<ferrule_tensor* const> handles) {
  Tensors tensors;
  tensors.reserve(handles.size());
  for (const ferrule_tensor* handle : handles) tensors.push_back(handle != nullptr ? handle->tensor : Tensor());
  return tensors;
}

}  // namespace

const char* ferrule_version() { return version().data(); }
const char* ferrule_last_error() { return last_error.c_str(); }

ferrule_model* ferrule_load(const char* path, const ferrule_options* options) {
  return caught([&] { return new ferrule_model(Model::load(required(path, "a path"), to_options(options))); });
}

ferrule_model* ferrule_load_bytes(const void* content, size_t size, const ferrule_options* options) {
  return caught([&] {
    const std::string_view bytes(static_cast<const char*>(required(content, "a model's content")), size);
    return new ferrule_model(Model::from_bytes(bytes, to_options(options)));
  });
}

void ferrule_model_free(ferrule_model* model) { delete model; }

size_t ferrule_input_count(const ferrule_model* model) { return model->model.inputs().size(); }
size_t ferrule_optional_input_count(const ferrule_model* model) { return model->model.optional_inputs().size(); }
size_t ferrule_output_count(const ferrule_model* model) { return model->outputs.size(); }

const ferrule_info* ferrule_input(const ferrule_model* model, size_t index) {
  return caught([&] { return info_at(required(model, "a model")->inputs, index); });
}

const ferrule_info* ferrule_output(const ferrule_model* model, size_t index) {
  return caught([&] { return info_at(required(model, "a model")->outputs, index); });
}

const char* ferrule_metadata(const ferrule_model* model, const char* key) {
  return caught([&] {
    const auto& metadata = required(model, "a model")->model.metadata();
    const auto found = metadata.find(required(key, "a key"));
    return found != metadata.end() ? found->second.c_str() : nullptr;
  });
}

ferrule_state* ferrule_state_new(const ferrule_model* model) {
  return caught([&] { return new ferrule_state{required(model, "a model")->model.new_state()}; });
}

void ferrule_state_free(ferrule_state* state) { delete state; }

ferrule_status ferrule_run(const ferrule_model* model, ferrule_tensor* const* inputs, size_t input_count,
                           ferrule_tensor** outputs, size_t output_count, ferrule_state* state) {
  return status_of([&] {
    expect(output_count == required(model, "a model")->outputs.size(), "expected places for {} outputs, got {}",
           model->outputs.size(), output_count);
    Tensors results = unwrap(list_of(outputs, output_count, "outputs"));
    model->model.run(unwrap(list_of(inputs, input_count, "inputs")), results, {state ? &state->state : nullptr});
    for (size_t i = 0; i < output_count; ++i) {
      if (outputs[i] == nullptr) outputs[i] = new ferrule_tensor{std::move(results[i])};
    }
  });
}

ferrule_tensor* ferrule_tensor_new(ferrule_dtype dtype, const int64_t* shape, int rank, const void* data) {
  return caught([&] {
    expect(dtype >= FERRULE_F32 && dtype <= FERRULE_OPTIONAL, "there is no element type {}", static_cast<int>(dtype));
    const auto type = static_cast<DType>(dtype);
    if (data == nullptr) return new ferrule_tensor{{type, to_sizes(shape, rank)}};
    expect(is_numeric(type), "only numbers can be used in place, not a {}", type);
    expect(reinterpret_cast<uintptr_t>(data) % size_of(type) == 0, "the data is not aligned for {}", type);
    return new ferrule_tensor{Tensor::borrow(type, to_sizes(shape, rank), data)};
  });
}

void ferrule_tensor_free(ferrule_tensor* tensor) { delete tensor; }

ferrule_dtype ferrule_tensor_dtype(const ferrule_tensor* tensor) {
  return static_cast<ferrule_dtype>(tensor->tensor.dtype());
}
int ferrule_tensor_rank(const ferrule_tensor* tensor) { return tensor->tensor.rank(); }
const int64_t* ferrule_tensor_shape(const ferrule_tensor* tensor) { return tensor->tensor.shape().data(); }
int64_t ferrule_tensor_size(const ferrule_tensor* tensor) { return tensor->tensor.size(); }

void* ferrule_tensor_data(const ferrule_tensor* tensor) {
  return caught([&] {
    expect(is_numeric(required(tensor, "a tensor")->tensor.dtype()), "expected numbers, got a {}",
           tensor->tensor.dtype());
    return tensor->tensor.data();
  });
}

const char* ferrule_tensor_string(const ferrule_tensor* tensor, int64_t index, size_t* size) {
  return caught([&] {
    const auto& text = element<std::string>(tensor, index);
    if (size != nullptr) *size = text.size();
    return text.c_str();
  });
}

ferrule_status ferrule_tensor_set_string(ferrule_tensor* tensor, int64_t index, const char* text, size_t size) {
  return status_of([&] { element<std::string>(tensor, index).assign(required(text, "text"), size); });
}

ferrule_tensor* ferrule_tensor_item(const ferrule_tensor* tensor, int64_t index) {
  return caught([&] { return new ferrule_tensor{element<Tensor>(tensor, index)}; });
}

ferrule_status ferrule_tensor_set_item(ferrule_tensor* tensor, int64_t index, const ferrule_tensor* item) {
  return status_of([&] { element<Tensor>(tensor, index) = required(item, "an item")->tensor; });
}
