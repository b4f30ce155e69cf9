#include "cli/feeds.h"

#include <algorithm>
#include <filesystem>
#include <random>

#include "cli/common/options.h"
#include "cli/common/report.h"
#include "core/elements.h"
#include "formats/npy/npy.h"

namespace ferrule::cli {
namespace {

/// Splits NAME=FILE. Either part may hold an equals sign, and the name may be left out.
std::pair<std::string, std::string> split(const std::string& text, const Network& network) {
  for (size_t at = text.rfind('='); at != std::string::npos && at > 0; at = text.rfind('=', at - 1)) {
    const std::string name = text.substr(0, at);
    if (std::ranges::count(network.inputs(), name, &InputSpec::name) > 0) return {name, text.substr(at + 1)};
  }
  const size_t at = text.find('=');
  std::error_code missing;
  if (at == std::string::npos || std::filesystem::exists(text, missing)) return {"", text};
  return {text.substr(0, at), text.substr(at + 1)};
}

/// A NumPy array; or a WAV file as one string, for a model that decodes it.
npy::Array read_one(const Bytes& file) {
  if (!file.view.starts_with("RIFF")) return npy::read_array(file);
  const Tensor content(DType::string, {});
  content.elements<std::string>()[0] = file.view;
  return {{}, content};
}

/// The arrays of a file, named after the inputs that they are for.
std::vector<npy::Array> read_arrays(const std::string& name, const std::string& path, const Network& network) {
  const Bytes file = Bytes::map(path);
  std::vector arrays = npy::is_archive(file.view) ? npy::read_archive(file) : std::vector{read_one(file)};
  if (!name.empty()) {
    if (arrays.size() == 1) arrays[0].name = name;
    std::erase_if(arrays, [&](const npy::Array& array) { return array.name != name; });
    expect(!arrays.empty(), "the archive has no array \"{}\"", name);
  } else if (!npy::is_archive(file.view)) {
    if (network.required_inputs() != 1) {
      throw UsageError(
          fmt::format("the model has {} inputs, so name this one: -i NAME={}", network.required_inputs(), path));
    }
    arrays[0].name = network.inputs()[0].name;
  }
  return arrays;
}

/// A file cannot name the types of ml_dtypes, so those come as bare bytes or widened.
Tensor as_type(const npy::Array& array, DType dtype) {
  const Tensor& tensor = array.tensor;
  if (array.is_untyped) {
    expect(npy::stored_type(dtype) != dtype && size_of(dtype) == size_of(tensor.dtype()),
           "input \"{}\": expected {}, got an array of bare bytes", array.name, dtype);
    return Tensor::borrow(dtype, tensor.shape(), tensor.data(), std::make_shared<Tensor>(tensor));
  }
  if (tensor.dtype() == dtype || tensor.dtype() != npy::stored_type(dtype)) return tensor;
  return make_tensor(dtype, tensor.shape(), widen<double>(tensor));
}

/// The place of an array among a model's inputs. NAME.0, NAME.1 and so on are the items of a sequence.
std::pair<size_t, std::string> place_of(const std::string& name, const Network& network) {
  const size_t dot = name.rfind('.');
  if (dot == std::string::npos) return {network.input_index(name), ""};
  const auto owner = std::ranges::find(network.inputs(), name.substr(0, dot), &InputSpec::name);
  const bool is_item = owner != network.inputs().end() && is_container(owner->dtype) &&
                       std::ranges::count(network.inputs(), name, &InputSpec::name) == 0;
  if (is_item) return {owner - network.inputs().begin(), name.substr(dot + 1)};
  return {network.input_index(name), ""};
}

/// Puts the arrays for one input together, by their item numbers.
Tensor assemble(DType dtype, const Type* item, const std::map<std::string, npy::Array>& arrays) {
  if (!is_container(dtype) || (dtype == DType::sequence && arrays.contains(""))) return as_type(arrays.at(""), dtype);
  Tensor container(dtype, {dtype == DType::optional ? 1 : std::ssize(arrays)});
  if (dtype == DType::optional) {
    const DType guess = arrays.contains("") ? arrays.at("").tensor.dtype() : DType::sequence;
    container.elements<Tensor>()[0] =
        item ? assemble(item->dtype, item->item.get(), arrays) : assemble(guess, nullptr, arrays);
    return container;
  }
  for (size_t i = 0; i < arrays.size(); ++i) {
    const auto found = arrays.find(std::to_string(i));
    expect(found != arrays.end(), "the sequence with \"{}\" lacks item {}", arrays.begin()->second.name, i);
    container.elements<Tensor>()[i] = item ? as_type(found->second, item->dtype) : found->second.tensor;
  }
  return container;
}

/// Floats lie in [0, 1), and wide integers are 0 or 1: so they are valid as pixels, as token ids and as masks.
Tensor invent(DType dtype, const Sizes& shape, std::mt19937& random) {
  if (!is_numeric(dtype)) return {dtype, is_container(dtype) ? Sizes{0} : shape};
  Tensor tensor(dtype, shape);
  const bool is_quantized = is_integer(dtype) && bits_of(dtype) <= 16;
  const double range = is_float(dtype) ? 1 : is_quantized ? highest_of(dtype) - lowest_of(dtype) + 1 : 2;
  constexpr int64_t kBlock = 4096;
  for (int64_t start = 0; start < tensor.size(); start += kBlock) {
    std::vector<double> values(std::min(kBlock, tensor.size() - start));
    for (double& value : values) {
      value = static_cast<double>(random() >> 8) * 0x1p-24 * range;
      if (is_quantized) value = std::floor(value) + lowest_of(dtype);
    }
    if (!is_float(dtype) && !is_quantized && tensor.size() == 1) values[0] = 1;  // Often a count.
    narrow(values, Tensor::borrow(dtype, {std::ssize(values)}, tensor.data() + start * size_of(dtype)));
  }
  return tensor;
}

/// The open sizes that have one name in several inputs are the same in all. A first axis is 1, unless `--shape` or an
/// array says otherwise.
Bindings known_sizes(const Network& network, const Feeds& feeds) {
  Bindings sizes;
  for (const InputSpec& input : network.inputs()) {
    if (input.shape && !input.shape->empty()) sizes.bind(Shape{input.shape->front()}, {1});
  }
  for (const InputSpec& declared : network.file().inputs) {
    const std::optional<Shape>& shape = network.inputs()[network.input_index(declared.name)].shape;
    for (size_t axis = 0; declared.shape && declared.shape->size() == shape->size() && axis < shape->size(); ++axis) {
      if ((*shape)[axis].is_constant()) sizes.bind(Shape{(*declared.shape)[axis]}, {(*shape)[axis].value()});
    }
  }
  for (const InputSpec& input : network.inputs()) {
    const auto given = feeds.find(input.name);
    if (input.shape && given != feeds.end() && given->second.shape().size() == input.shape->size())
      sizes.bind(*input.shape, given->second.shape());
  }
  return sizes;
}

}  // namespace

Parameter FeedOptions::input() {
  return {"-i,--input", &files, "NAME=FILE.npy", "An input; or a .npz file of inputs. One sole input needs no NAME="};
}

Parameter FeedOptions::seeding() { return {"--seed", &seed, "N", "For the inputs that -i does not give. Default: 0"}; }

Feeds FeedOptions::read(const Network& network) const {
  std::map<size_t, std::map<std::string, npy::Array>> given;
  for (const std::string& text : files) {
    const auto named = split(text, network);
    for (npy::Array& array :
         with_context([&] { return named.second; }, [&] { return read_arrays(named.first, named.second, network); })) {
      const auto [input, item] = network.guarded([&] { return place_of(array.name, network); });
      if (given[input].contains(item)) throw UsageError(fmt::format("input \"{}\" is given twice", array.name));
      given[input][item] = std::move(array);
    }
  }
  Feeds feeds;
  for (const auto& entry : given) {
    const InputSpec& input = network.inputs()[entry.first];
    feeds[input.name] = network.guarded([&] { return assemble(input.dtype, input.item.get(), entry.second); });
  }
  return feeds;
}

Feeds FeedOptions::read_or_invent(const Network& network) const {
  constexpr int64_t kOpenSize = 64;
  Feeds feeds = read(network);
  const std::span<const InputSpec> inputs = network.inputs().first(network.required_inputs());
  Bindings sizes = known_sizes(network, feeds);
  std::vector<std::pair<const InputSpec*, Sizes>> missing;
  for (const InputSpec& input : inputs) {
    if (feeds.contains(input.name)) continue;
    expect(input.shape || is_container(input.dtype),
           "{}: the shape of input \"{}\" is open; give it with --shape or -i", network.label(), input.name);
    Sizes shape;
    for (const Dim& dim : input.shape.value_or(Shape())) {
      try {
        shape.push_back(sizes(dim));
      } catch (const NeedsInputs&) {
        sizes.bind(dim, shape.emplace_back(kOpenSize));
      }
    }
    if (input.shape && !is_constant(*input.shape)) {
      note(fmt::format("taking {} for input \"{}\", which is {}; --shape sets it", shape, input.name, *input.shape));
    }
    missing.emplace_back(&input, std::move(shape));
  }
  std::mt19937 random(seed);
  network.guarded([&] {
    for (const auto& [input, shape] : missing) feeds[input->name] = invent(input->dtype, shape, random);
  });
  return feeds;
}

void FeedOptions::expect_unread(const std::string& output, const Network& network) const {
  expect_distinct(output, network.label());
  for (const std::string& text : files) expect_distinct(output, split(text, network).second);
}

}  // namespace ferrule::cli
