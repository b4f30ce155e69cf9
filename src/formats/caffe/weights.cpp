#include "formats/caffe/weights.h"

#include <algorithm>
#include <filesystem>

#include "core/elements.h"
#include "core/text.h"
#include "formats/file_log.h"
#include "formats/foreign.h"
#include "formats/protobuf.h"

namespace ferrule::caffe {
namespace {

namespace fs = std::filesystem;

enum NetField : uint8_t { kName = 1, kOldLayers = 2, kLastPlainField = 8, kLayers = 100 };

template <class T>
Tensor make_blob(const Sizes& shape, const std::vector<T>& values) {
  expect(product(shape) == std::ssize(values), "a blob of the shape {} has {} numbers", shape, values.size());
  return make_tensor(DType::f32, shape, std::vector<double>(values.begin(), values.end()));
}

Tensor read_blob(const Bytes& bytes, const Message& blob) {
  const bool is_legacy = blob.has(1) || blob.has(2) || blob.has(3) || blob.has(4);
  const Sizes shape = is_legacy ? Sizes{blob.integer(1), blob.integer(2), blob.integer(3), blob.integer(4)}
                                : blob.message(7).integers(1);
  if (blob.has(8)) return make_blob(shape, blob.float64s(8));
  if (const auto payload = blob.packed(5)) return bytes.tensor(DType::f32, shape, *payload);
  return make_blob(shape, blob.float32s(5));
}

}  // namespace

bool is_caffemodel(std::string_view content) {
  for (const auto& [number, wire, varint, bytes] : Message::peek(content, 64)) {
    if (number == kLayers || number == kOldLayers) return wire == Message::Wire::bytes;
    // Other formats have a message in field 1, where this one has the network's name.
    const bool is_name =
        wire == Message::Wire::bytes && std::ranges::none_of(bytes, [](unsigned char c) { return c < ' '; });
    if (number == kName ? !is_name : number > kLastPlainField) break;
  }
  return false;
}

std::string find_partner(const std::string& path, std::string_view ending) {
  const fs::path folder = fs::path(path).parent_path();
  std::vector<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder.empty() ? "." : folder, error)) {
    const fs::path name = entry.path().filename();
    if (lowercase(name.extension().string()) != ending || name.string().starts_with("._")) continue;
    if (name.stem() == fs::path(path).stem()) return folder / name;
    names.push_back(name);
  }
  std::ranges::sort(names);
  expect(!names.empty(), "no {} file lies beside it", ending);
  expect(names.size() == 1, "several {} files lie beside it ({})", ending, join(names));
  return folder / names[0];
}

Weights::Weights(const Origin& origin) {
  if (origin.weights) {
    with_context([&] { return label_; }, [&] { read(*origin.weights); });
    return;
  }
  try {
    expect(!origin.path.empty(), "the graph was given as bytes");
    const std::string path = find_partner(origin.path, ".caffemodel");
    label_ = fs::path(path).filename();
    with_context([&] { return label_; }, [&] { read(map_model_file(path)); });
  } catch (const Error& error) {
    blobs_.clear();
    problem_ = error.what();
  }
}

void Weights::read(const Bytes& bytes) {
  refuse_foreign(bytes.view, {});
  expect(is_caffemodel(bytes.view), "this is no .caffemodel file: it starts with \"{}\"",
         printable(bytes.view.substr(0, 16)));
  const auto add = [&](const Message& layer, int name_field, int blob_field) {
    Tensors blobs;
    for (const Message& blob : layer.messages(blob_field)) blobs.push_back(read_blob(bytes, blob));
    if (!blobs.empty()) blobs_[std::string(layer.text(name_field))] = std::move(blobs);
  };
  with_context([] { return "it is damaged or cut short, so copy or download it again"; },
               [&] {
                 const Message net(bytes.view);
                 for (const Message& layer : net.messages(kLayers)) add(layer, 1, 7);
                 for (const Message& layer : net.messages(kOldLayers))
                   layer.has(1) ? add(layer.message(1), 1, 50) : add(layer, 4, 6);
               });
}

const Tensors& Weights::of(const std::string& layer) const {
  expect(problem_.empty(),
         "the layer needs weights, but {}; name the .caffemodel with --weights, or weights= in Python", problem_);
  expect(has(layer),
         "{} has no weights for a layer of this name; name the .caffemodel of this graph with --weights, or weights= "
         "in Python",
         label_);
  return blobs_.at(layer);
}

Tensor read_text_blob(const TextField& blob) {
  Sizes shape = blob["shape"].integers("dim");
  for (const char* axis : {"num", "channels", "height", "width"}) {
    if (blob.has(axis)) shape.push_back(blob.integers(axis)[0]);
  }
  return make_blob(shape, blob.numbers(blob.has("double_data") ? "double_data" : "data"));
}

}  // namespace ferrule::caffe
