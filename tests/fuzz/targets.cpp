#include "targets.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <filesystem>

#include "core/elements.h"
#include "formats/npy/npy.h"
#include "runtime/convert.h"
#include "serve/service.h"

namespace ferrule::fuzz {
namespace {

constexpr size_t kMemory = 4 << 20;

/// A copy in a block of its own exact size, so that a read past its end is seen.
Bytes isolate(std::string_view content) {
  const auto copy = std::make_shared<std::vector<char>>(content.begin(), content.end());
  return {{copy->data(), copy->size()}, copy};
}

std::pair<std::string_view, std::optional<std::string_view>> divide(std::string_view input) {
  const size_t at = input.find(kDivider);
  if (at == std::string_view::npos) return {input, std::nullopt};
  return {input.substr(0, at), input.substr(at + kDivider.size())};
}

/// Small sizes and values, which `choices` picks.
Tensor make_input(const TensorInfo& info, size_t choices) {
  const DType dtype = info.dtype.value_or(DType::f32);
  Sizes shape;
  for (const Dimension& dimension : info.shape.value_or(std::vector<Dimension>(2))) {
    shape.push_back(dimension.size >= 0 ? dimension.size : std::array{1, 2, 3, 4, 8, 3, 2, 0}[choices % 8]);
  }
  if (is_container(dtype)) {
    Tensor items(dtype, {1});
    items.elements<Tensor>()[0] = make_input(info.item ? *info.item : TensorInfo(), choices);
    return items;
  }
  Tensor tensor(dtype, shape);
  if (dtype == DType::string) return tensor;
  constexpr double kOdd[] = {0, -1, 1, 2, 1e10, -1e30, NAN, INFINITY};
  std::vector<double> values(tensor.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = choices / 8 % 4 == 0 ? kOdd[(choices / 32 + i) % 8] : static_cast<double>((choices / 32 + i) % 3);
  }
  narrow(values, tensor);
  return tensor;
}

/// The graph's content picks the back end, the precision and the tensors, so a finding can be run again.
void run_model(std::string_view graph, std::optional<std::string_view> weights) {
  const size_t choices = std::hash<std::string_view>()(graph);
  const Options options = {.threads = 1,
                           .precision = choices % 5 == 1 ? "fast" : "exact",
                           .backend = choices % 5 == 0 ? "reference" : "tuned",
                           .max_memory = kMemory};
  const auto budget = std::make_shared<MemoryBudget>(kMemory);
  const MemoryBudget::Scope scope(budget);
  Origin origin = {isolate(graph)};
  if (weights) origin.weights = isolate(*weights);
  const Session session(Network(origin, options), options);

  Tensors inputs;
  for (const TensorInfo& info : session.inputs()) inputs.push_back(make_input(info, choices / 5));
  Tensors outputs;
  // A model may loop for ever, and its caller can then stop it.
  session.run(inputs, outputs, {.poll = [polls = 0]() mutable { expect(++polls < 2000, "stopped"); }});
  if (choices % 3 == 0) convert_to_onnx(session.network(), "/dev/null", 0);
}

void run_model(std::string_view input) { run_model(divide(input).first, divide(input).second); }

/// The weights come first, since that part is changed most.
void run_caffemodel(std::string_view input) { run_model(divide(input).second.value_or(""), divide(input).first); }

void read_arrays(std::string_view input) {
  const auto budget = std::make_shared<MemoryBudget>(kMemory);
  const MemoryBudget::Scope scope(budget);
  const Bytes file = isolate(input);
  for (const npy::Array& array :
       npy::is_archive(input) ? npy::read_archive(file) : std::vector{npy::read_array(file)}) {
    const std::string written = npy::write_array(array.tensor);
    if (npy::write_array(npy::read_array(isolate(written)).tensor) != written) std::abort();
  }
}

/// A line with the path, then the body.
class Message final : public serve::Request {
 public:
  explicit Message(std::string_view input) {
    method = "POST";
    path = input.substr(0, input.find('\n'));
    const auto [json, binary] = divide(input.substr(path.size()));
    if (binary) json_bytes_ = std::to_string(json.size());
    body_ = isolate(std::string(json).append(binary.value_or("")));
  }

  std::optional<std::string> header(const char*) const override { return json_bytes_; }
  std::string_view body() override { return body_.view; }

 private:
  std::optional<std::string> json_bytes_;
  Bytes body_;
};

/// FERRULE_FUZZ_SERVED names a folder of models.
void answer_request(std::string_view input) {
  static serve::Service& service = *[] {
    auto* made = new serve::Service({});
    for (const auto& entry : std::filesystem::directory_iterator(std::getenv("FERRULE_FUZZ_SERVED"))) {
      made->add(entry.path().stem(), entry.path(), {.threads = 1, .max_memory = kMemory});
    }
    return made;
  }();
  Message request(input);
  if (service.answer(request).status == 500) std::abort();
}

// Formats are told from the content, so the targets for models differ in their seeds and in how those are changed.
constexpr Target kTargets[] = {
    {"onnx", Encoding::protobuf, run_model},
    {"tflite", Encoding::flatbuffer, run_model},
    {"circle", Encoding::flatbuffer, run_model},
    {"tensorflow", Encoding::protobuf, run_model},
    {"paddle", Encoding::protobuf, run_model},
    {"prototxt", Encoding::text, run_model},
    {"caffemodel", Encoding::protobuf, run_caffemodel},
    {"npy", Encoding::text, read_arrays},
    {"request", Encoding::text, answer_request},
};

}  // namespace

const Target& find_target(std::string_view name) {
  const Target* found = std::ranges::find(kTargets, name, &Target::name);
  expect(found != std::end(kTargets), "FERRULE_FUZZ_TARGET must name a target, got \"{}\"", name);
  return *found;
}

}  // namespace ferrule::fuzz
