#include "serve/protocol.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>

#include "core/elements.h"
#include "core/text.h"
#include "serve/json.h"
#include "serve/refusal.h"

namespace ferrule::serve {
namespace {

constexpr std::pair<std::string_view, DType> kDatatypes[] = {
    {"BOOL", DType::boolean}, {"UINT8", DType::u8},     {"UINT16", DType::u16}, {"UINT32", DType::u32},
    {"UINT64", DType::u64},   {"INT8", DType::i8},      {"INT16", DType::i16},  {"INT32", DType::i32},
    {"INT64", DType::i64},    {"FP16", DType::f16},     {"FP32", DType::f32},   {"FP64", DType::f64},
    {"BF16", DType::bf16},    {"BYTES", DType::string},
};

std::string_view datatype_of(DType dtype) {
  const auto* found = std::ranges::find(kDatatypes, dtype, &std::pair<std::string_view, DType>::second);
  expect(found != std::end(kDatatypes), "the protocol has no datatype for {}", dtype);
  return found->first;
}

std::string to_text(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

/// A string in JSON that has the very bytes of `text`.
std::string exact_string(const std::string& text) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    fail("{} is not UTF-8, so JSON cannot hold it", in_quotes(text));
  }
}

/// A member of an object, or null if it is absent or null.
const Json* member(const Json& object, const char* key, Json::value_t type) {
  const auto found = object.find(key);
  if (found == object.end() || found->is_null()) return nullptr;
  if (found->type() == type) return &*found;
  const char* expected = type == Json::value_t::number_unsigned ? "count" : Json(type).type_name();
  fail("\"{}\" must be of type {}, got {}", key, expected,
       found->is_primitive() ? in_quotes(to_text(*found)) : found->type_name());
}

const Json& required(const Json& object, const char* key, Json::value_t type) {
  expect(object.is_object(), "expected an object with \"{}\", got {}", key, object.type_name());
  const Json* found = member(object, key, type);
  expect(found != nullptr, "\"{}\" is missing", key);
  return *found;
}

const std::string& required_string(const Json& object, const char* key) {
  return required(object, key, Json::value_t::string).get_ref<const std::string&>();
}

/// One of an object's parameters, or null. Those that would change the meaning of an answer are refused, not ignored.
const Json* parameter(const Json& object, const char* key, Json::value_t type) {
  const Json* parameters = member(object, "parameters", Json::value_t::object);
  if (parameters == nullptr) return nullptr;
  for (const char* lacking : {"sequence_id", "shared_memory_region", "classification"}) {
    const auto found = parameters->find(lacking);
    expect(found == parameters->end() || *found == 0, "the parameter \"{}\" is not supported", lacking);
  }
  return member(*parameters, key, type);
}

bool flag(const Json& object, const char* key, bool otherwise) {
  const Json* found = parameter(object, key, Json::value_t::boolean);
  return found != nullptr ? found->get<bool>() : otherwise;
}

Sizes read_shape(const Json& input) {
  const Json& sizes = required(input, "shape", Json::value_t::array);
  expect(sizes.size() <= kMaxRank, "the shape has more than {} axes", kMaxRank);
  Sizes shape;
  for (const Json& size : sizes) {
    expect(size.is_number_unsigned() && size.get<uint64_t>() <= INT32_MAX, "each size must be an integer from 0 to {}",
           INT32_MAX);
    shape.push_back(size.get<int64_t>());
  }
  return shape;
}

/// The value of an element, if the type can hold it.
template <class T>
std::optional<T> read_element(const Json& element, DType dtype) {
  if constexpr (std::is_same_v<T, double>) {
    if (element.is_number()) return element.get<double>();
    if (element == "NaN") return NAN;
    if (element == "Infinity") return INFINITY;
    if (element == "-Infinity") return -INFINITY;
  } else if (element.is_boolean()) {
    if (dtype == DType::boolean) return element.get<bool>();
  } else if (element.is_number()) {
    const auto value = element.get<double>();
    // Past 2^53, a number with a point or an exponent has lost digits already.
    if (element.is_number_float() && (value != std::trunc(value) || std::abs(value) >= 0x1p53)) return std::nullopt;
    if (dtype == DType::i64 && element.is_number_unsigned() && element.get<uint64_t>() > INT64_MAX) return std::nullopt;
    if (value >= lowest_of(dtype) && (bits_of(dtype) == 64 || value <= highest_of(dtype))) return element.get<T>();
  }
  return std::nullopt;
}

Tensor from_json(DType dtype, const Sizes& shape, const Json& input) {
  const auto& data = required(input, "data", Json::value_t::array).get_ref<const Json::array_t&>();
  const auto nesting = required(input, "nesting", Json::value_t::array).get<Sizes>();
  expect(std::ssize(data) == product(shape), "the shape {} has {} elements, but the data has {}", shape, product(shape),
         data.size());
  expect(nesting.size() == 1 || nesting == shape || data.empty(), "the shape is {}, but the data is nested as {}",
         shape, nesting);
  const auto refuse = [&](size_t i) {
    fail("element {} is {}, which is not a value of {}", i, in_quotes(to_text(data[i])), datatype_of(dtype));
  };
  Tensor tensor(dtype, shape);
  if (dtype == DType::string) {
    for (size_t i = 0; i < data.size(); ++i) {
      if (!data[i].is_string()) refuse(i);
      data[i].get_to(tensor.elements<std::string>()[i]);
    }
    return tensor;
  }
  visit_wide(dtype, [&]<class T>(T) {
    std::vector<T> values(data.size());
    for (size_t i = 0; i < data.size(); ++i) {
      const std::optional<T> value = read_element<T>(data[i], dtype);
      if (!value) refuse(i);
      values[i] = *value;
    }
    narrow(values, tensor);
  });
  if (is_float(dtype)) {
    const std::vector<double> rounded = widen<double>(tensor);
    for (size_t i = 0; i < data.size(); ++i) {
      if (std::isinf(rounded[i]) && data[i].is_number()) refuse(i);
    }
  }
  return tensor;
}

/// Takes bytes off the front.
std::string_view take(std::string_view& bytes, uint64_t count) {
  expect(count <= bytes.size(), "expected {} more bytes of binary data, but {} are left", count, bytes.size());
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

Tensor from_binary(DType dtype, const Sizes& shape, std::string_view bytes) {
  const bool is_text = dtype == DType::string;  // Each string follows its length.
  const int64_t least = checked_mul(product(shape), static_cast<int64_t>(is_text ? sizeof(uint32_t) : size_of(dtype)));
  expect(is_text ? least <= std::ssize(bytes) : least == std::ssize(bytes),
         "{} of shape {} takes {}{} bytes, but binary_data_size is {}", datatype_of(dtype), shape,
         is_text ? "at least " : "", least, bytes.size());
  Tensor tensor(dtype, shape);
  if (is_text) {
    for (std::string& element : tensor.elements<std::string>()) {
      uint32_t length = 0;
      std::memcpy(&length, take(bytes, sizeof length).data(), sizeof length);
      element = take(bytes, length);
    }
    expect(bytes.empty(), "{} bytes are left after the last string", bytes.size());
  } else if (dtype == DType::boolean) {
    std::ranges::transform(bytes, tensor.elements<bool>().begin(), [](char byte) { return byte != 0; });
  } else {
    bytes.copy(tensor.elements<char>().data(), bytes.size());
  }
  return tensor;
}

Tensor read_input(const Json& input, DType dtype, std::string_view& binary) {
  const std::string& datatype = required_string(input, "datatype");
  expect(datatype == datatype_of(dtype), "expected the datatype {}, got {}", datatype_of(dtype), in_quotes(datatype));
  const Sizes shape = read_shape(input);
  const Json* size = parameter(input, "binary_data_size", Json::value_t::number_unsigned);
  if (size == nullptr) return from_json(dtype, shape, input);
  expect(!input.contains("data"), "it has both data and a binary_data_size");
  return from_binary(dtype, shape, take(binary, size->get<uint64_t>()));
}

std::vector<TensorInfo> all_inputs(const Session& session) {
  std::vector<TensorInfo> inputs = session.inputs();
  inputs.insert(inputs.end(), session.optional_inputs().begin(), session.optional_inputs().end());
  return inputs;
}

/// The place of the first tensor of a name.
template <class List>
size_t index_of(const List& tensors, const std::string& name, std::string_view kind) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].name == name) return i;
  }
  constexpr size_t kMostShown = 16;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(tensors.size(), kMostShown); ++i) names.push_back(in_quotes(tensors[i].name));
  fail("there is no {} {}; the model has {}", kind, in_quotes(name), join(names));
}

std::vector<InferRequest::Output> read_outputs(const Json& request, const std::vector<TensorInfo>& infos) {
  const bool is_binary = flag(request, "binary_data_output", false);
  std::vector<InferRequest::Output> outputs;
  const Json* asked = member(request, "outputs", Json::value_t::array);
  if (asked == nullptr || asked->empty()) {
    for (size_t i = 0; i < infos.size(); ++i) {
      if (index_of(infos, infos[i].name, "output") == i) outputs.push_back({i, is_binary});
    }
    return outputs;
  }
  for (const Json& output : *asked) {
    const size_t index = index_of(infos, required_string(output, "name"), "output");
    expect(std::ranges::count(outputs, index, &InferRequest::Output::index) == 0, "output {} is asked for twice",
           in_quotes(infos[index].name));
    outputs.push_back({index, flag(output, "binary_data", is_binary)});
  }
  return outputs;
}

void append_float(std::string& text, double value, DType dtype) {
  if (!std::isfinite(value)) {
    text += std::isnan(value) ? R"("NaN")" : value > 0 ? R"("Infinity")" : R"("-Infinity")";
    return;
  }
  char digits[32];
  const auto written = dtype == DType::f64 ? std::to_chars(digits, std::end(digits), value)
                                           : std::to_chars(digits, std::end(digits), static_cast<float>(value));
  const std::string_view number(digits, written.ptr);
  text += number;
  if (number.find_first_of(".e") == std::string_view::npos) text += ".0";
}

void append_json(std::string& text, const Tensor& tensor) {
  const auto append_all = [&](const auto& elements, const auto& append) {
    for (size_t i = 0; i < elements.size(); ++i) {
      if (i > 0) text += ',';
      append(elements[i]);
    }
  };
  const DType dtype = tensor.dtype();
  if (dtype == DType::string) {
    append_all(tensor.elements<std::string>(), [&](const std::string& value) { text += exact_string(value); });
  } else if (dtype == DType::boolean) {
    append_all(widen<int64_t>(tensor), [&](int64_t value) { text += value != 0 ? "true" : "false"; });
  } else if (is_float(dtype)) {
    append_all(widen<double>(tensor), [&](double value) { append_float(text, value, dtype); });
  } else if (dtype == DType::u64) {
    append_all(widen<uint64_t>(tensor), [&](uint64_t value) { text += std::to_string(value); });
  } else {
    append_all(widen<int64_t>(tensor), [&](int64_t value) { text += std::to_string(value); });
  }
}

void append_binary(std::string& bytes, const Tensor& tensor) {
  if (tensor.dtype() != DType::string) {
    bytes.append(tensor.elements<char>().data(), tensor.bytes());
    return;
  }
  for (const std::string& element : tensor.elements<std::string>()) {
    expect(element.size() <= UINT32_MAX, "a string is too long for the protocol");
    const auto length = static_cast<uint32_t>(element.size());
    bytes.append(reinterpret_cast<const char*>(&length), sizeof length).append(element);
  }
}

/// The protocol has no way to say that a rank is open, so that is one open size.
Sizes shape_of(const TensorInfo& info) {
  Sizes sizes;
  for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>(1))) sizes.push_back(dimension.size);
  return sizes;
}

Json describe_tensors(const std::vector<TensorInfo>& infos, bool is_config) {
  Json list = Json::array();
  for (const TensorInfo& info : infos) {
    const std::string datatype(info.dtype ? datatype_of(*info.dtype) : "INVALID");
    Json& entry = list.emplace_back();
    entry["name"] = info.name;
    entry[is_config ? "dims" : "shape"] = shape_of(info);
    if (is_config) {
      entry["data_type"] = "TYPE_" + (info.dtype == DType::string ? "STRING" : datatype);
    } else {
      entry["datatype"] = datatype;
    }
  }
  return list;
}

}  // namespace

void expect_servable(const std::string& name, const Session& session) {
  exact_string(name);
  for (const std::vector<TensorInfo>& infos : {all_inputs(session), session.outputs()}) {
    for (const TensorInfo& info : infos) {
      if (info.dtype) with_context([&] { return in_quotes(info.name); }, [&] { datatype_of(*info.dtype); });
    }
  }
}

InferRequest read_request(const Session& session, std::string_view json, std::string_view binary) {
  const Json message = parse_request(json);
  const std::span<const InputSpec> specs = session.network().inputs();
  InferRequest request = {.inputs = Tensors(specs.size())};
  for (const Json& input : required(message, "inputs", Json::value_t::array)) {
    const size_t index = index_of(specs, required_string(input, "name"), "input");
    const auto describe = [&] { return "input " + in_quotes(specs[index].name); };
    if (request.inputs[index]) fail("{} is given twice", describe());
    request.inputs[index] = with_context(describe, [&] { return read_input(input, specs[index].dtype, binary); });
  }
  expect(binary.empty(), "{} bytes of binary data belong to no input", binary.size());
  for (size_t i = 0; i < session.inputs().size(); ++i) {
    if (!request.inputs[i]) fail("input {} is missing", in_quotes(specs[i].name));
  }
  if (const Json* id = member(message, "id", Json::value_t::string)) request.id = id->get<std::string>();
  request.outputs = read_outputs(message, session.outputs());
  return request;
}

InferResponse write_response(const std::string& name, const Session& session, const InferRequest& request,
                             const Tensors& outputs) {
  std::string text = fmt::format(R"({{"model_name":{},"model_version":"{}",)", to_text(name), kModelVersion);
  if (request.id) text += fmt::format(R"("id":{},)", to_text(*request.id));
  text += R"("outputs":[)";
  std::string binary;
  for (const InferRequest::Output& output : request.outputs) {
    const Tensor& tensor = outputs[output.index];
    const std::string& output_name = session.outputs()[output.index].name;
    if (text.back() != '[') text += ',';
    with_context([&] { return "output " + in_quotes(output_name); },
                 [&] {
                   text += fmt::format(R"({{"name":{},"datatype":"{}","shape":{},)", to_text(output_name),
                                       datatype_of(tensor.dtype()), to_text(tensor.shape()));
                   if (output.is_binary) {
                     const size_t start = binary.size();
                     append_binary(binary, tensor);
                     text += fmt::format(R"("parameters":{{"binary_data_size":{}}}}})", binary.size() - start);
                   } else {
                     append_json(text += R"("data":[)", tensor);
                     text += "]}";
                   }
                 });
  }
  text += "]}";
  if (std::ranges::none_of(request.outputs, &InferRequest::Output::is_binary)) return {std::move(text)};
  return {text + binary, text.size()};
}

std::string server_metadata() {
  return fmt::format(R"({{"name":"ferrule","version":"{}","extensions":["binary_tensor_data","model_configuration"]}})",
                     version());
}

std::string model_metadata(const std::string& name, const Session& session) {
  return fmt::format(R"({{"name":{},"versions":["{}"],"platform":"ferrule","inputs":{},"outputs":{}}})", to_text(name),
                     kModelVersion, to_text(describe_tensors(session.inputs(), false)),
                     to_text(describe_tensors(session.outputs(), false)));
}

std::string model_config(const std::string& name, const Session& session) {
  // A max_batch_size of 0 says that the dims are whole shapes.
  return fmt::format(R"({{"name":{},"platform":"ferrule","max_batch_size":0,"input":{},"output":{}}})", to_text(name),
                     to_text(describe_tensors(session.inputs(), true)),
                     to_text(describe_tensors(session.outputs(), true)));
}

std::string repository_index(const std::vector<std::string>& names) {
  std::vector<std::string> entries;
  for (const std::string& name : names) {
    entries.push_back(fmt::format(R"({{"name":{},"version":"{}","state":"READY"}})", to_text(name), kModelVersion));
  }
  return '[' + join(entries, ",") + ']';
}

std::string error_body(std::string_view cause) { return fmt::format(R"({{"error":{}}})", to_text(cause)); }

}  // namespace ferrule::serve
