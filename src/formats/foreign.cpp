#include "formats/foreign.h"

#include <algorithm>

#include "core/check.h"
#include "core/text.h"

namespace ferrule {
namespace {

using namespace std::string_view_literals;

constexpr const char* kPicture = "a picture; the model comes first, and its inputs after it";
constexpr const char* kArchive = "a compressed archive; unpack it, and name the model inside";
constexpr const char* kWebPage = "a web page; download the raw model file instead";
constexpr const char* kPyTorch = "a PyTorch file; load it in PyTorch and save it with torch.onnx.export";
constexpr const char* kCheckpoint =
    "part of a TensorFlow training checkpoint; restore it in TensorFlow and save a frozen graph or a .tflite file";

struct Signature {
  size_t offset;
  std::string_view bytes;
  const char* verdict;
};

constexpr Signature kSignatures[] = {
    {0, "version https://git-lfs", "a Git LFS pointer; fetch the real file with `git lfs pull`"},
    {0, "\x89HDF\r\n", "a Keras or other HDF5 file; load it in Keras and export it as ONNX or TFLite"},
    {0, "\x93NUMPY", "a NumPy array; the model comes first, and its inputs after it"},
    {0, "\x89PNG", kPicture},
    {0, "\xff\xd8\xff", kPicture},
    {0, "GIF8", kPicture},
    {8, "WEBPVP8", kPicture},
    {0, "\x1f\x8b\x08", kArchive},
    {0, "\xfd\x37zXZ", kArchive},
    {0, "7z\xbc\xaf", kArchive},
    {257, "ustar\0"sv, kArchive},
    {257, "ustar  \0"sv, kArchive},
    {0, "GGUF", "a GGUF file, which has weights but no graph; export the original model as ONNX"},
    {4, "ORTM", "in ONNX Runtime's private format; use the .onnx file that it was made from"},
    {4, "\0\0\0\0{\""sv, "a safetensors file, which has weights but no graph; export the model as ONNX"},
    {0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46", kPyTorch},
    {0, "model_checkpoint_path", kCheckpoint},
    {0, "<!DOCTYPE", kWebPage},
    {0, "<!doctype", kWebPage},
    {0, "<html", kWebPage},
};

bool mentions(std::string_view text, std::string_view word) { return text.find(word) != std::string_view::npos; }

/// Tells a zip archive by the names in its directory, which lies at its end.
const char* zip_verdict(std::string_view content) {
  const std::string_view names = content.substr(content.size() - std::min<size_t>(content.size(), 1 << 20));
  if (mentions(names, "data.pkl") || mentions(names, "archive_format")) return kPyTorch;
  if (mentions(names, "model.weights.h5")) return "a Keras file; load it in Keras and export it as ONNX or TFLite";
  if (mentions(names, ".npy")) return "a set of NumPy arrays; the model comes first, and its inputs after it";
  return "a zip archive; unpack it, and name the model inside";
}

/// A SavedModel is its schema version, 1, and then a meta graph, whose first field is a message.
bool is_saved_model(std::string_view content) {
  if (!content.starts_with("\x08\x01\x12")) return false;
  size_t at = 3;
  while (at < content.size() && (content[at] & 0x80) != 0) ++at;
  return at + 1 < content.size() && content[at + 1] == '\x0a';
}

/// A GraphDef in protobuf's text form starts with a node, after any comments.
bool is_text_graph(std::string_view content) {
  const auto skip_blanks = [&] {
    content.remove_prefix(std::min(content.find_first_not_of(" \t\r\n"), content.size()));
  };
  for (skip_blanks(); content.starts_with('#'); skip_blanks()) {
    content.remove_prefix(std::min(content.find('\n'), content.size()));
  }
  return content.starts_with("node {") || content.starts_with("node{") || content.starts_with("node: {");
}

const char* verdict_on(std::string_view content, std::string_view name) {
  for (const auto& [offset, bytes, verdict] : kSignatures) {
    if (content.size() > offset && content.substr(offset).starts_with(bytes)) return verdict;
  }
  if (content.starts_with("PK\x03\x04")) return zip_verdict(content);
  if (content.size() > 2 && content[0] == '\x80' && content[1] >= 2 && content[1] <= 5 && content.back() == '.') {
    return "a Python pickle, such as a training checkpoint; load it in its framework and export it for inference";
  }
  if (is_saved_model(content)) {
    return "a TensorFlow SavedModel; freeze it with convert_variables_to_constants_v2, or convert it to .tflite";
  }
  if (is_text_graph(content)) {
    return "a TensorFlow graph in text form; name the binary .pb file, or write one with as_text=False";
  }
  constexpr std::string_view kIndexTrailer = "\x57\xfb\x80\x8b\x24\x75\x47\xdb";
  if (content.ends_with(kIndexTrailer) || name.ends_with(".meta") || mentions(name, ".data-0000")) return kCheckpoint;
  if (name.ends_with(".prototxt") && mentions(content, "base_lr")) {
    return "a Caffe solver; name the .prototxt of its network";
  }
  if (name.ends_with(".solverstate")) return "the state of a Caffe solver; use the .caffemodel that was saved with it";
  if (name.ends_with(".pdiparams")) return "the weights of a Paddle model; name its .pdmodel or .json file";
  if (name.ends_with(".onnx.data") || name.ends_with(".onnx_data")) {
    return "the weights of an ONNX model; name its .onnx file";
  }
  return nullptr;
}

}  // namespace

void refuse_foreign(std::string_view content, std::string_view path) {
  expect(!content.empty(), "the file is empty; copy or download it again");
  const char* verdict = verdict_on(content, lowercase(path.substr(path.rfind('/') + 1)));
  if (verdict != nullptr) fail("expected a model, but this is {}", verdict);
}

}  // namespace ferrule
