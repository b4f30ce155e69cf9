#include "formats/open.h"

#include <algorithm>
#include <filesystem>

#include "core/text.h"
#include "formats/caffe/caffe.h"
#include "formats/foreign.h"
#include "formats/onnx/onnx.h"
#include "formats/paddle/paddle.h"
#include "formats/tensorflow/tensorflow.h"
#include "formats/tflite/tflite.h"

namespace ferrule {
namespace {

namespace fs = std::filesystem;

struct Importer {
  std::string_view option;  ///< Of CMake.
  const Format* format;     ///< Null if the option is off.
};

/// In the order in which they are tried: those with the surest signature come first.
constexpr Importer kImporters[] = {
    {"FERRULE_TFLITE", FERRULE_TFLITE ? &tflite::kFormat : nullptr},
    {"FERRULE_PADDLE", FERRULE_PADDLE ? &paddle::kFormat : nullptr},
    {"FERRULE_CAFFE", FERRULE_CAFFE ? &caffe::kFormat : nullptr},
    {"FERRULE_TENSORFLOW", FERRULE_TENSORFLOW ? &tensorflow::kFormat : nullptr},
    {"FERRULE_ONNX", FERRULE_ONNX ? &onnx::kFormat : nullptr},
};

std::vector<Format> formats() {
  std::vector<Format> built;
  for (const Importer& importer : kImporters) {
    if (importer.format != nullptr) built.push_back(*importer.format);
  }
  return built;
}

/// Ends the message about a file that no importer knows. It is empty in a full build.
std::string note_on_left_out_formats() {
  std::vector<std::string> options;
  for (const Importer& importer : kImporters) {
    if (importer.format == nullptr) options.push_back(fmt::format("{}=OFF", importer.option));
  }
  return options.empty() ? "" : fmt::format("; this build of Ferrule leaves out formats ({})", join(options));
}

std::optional<Format> format_of(std::string_view content) {
  for (const Format& format : formats()) {
    if (format.recognizes(content)) return format;
  }
  return std::nullopt;
}

/// How strongly a file's name suggests a graph. Raw weights can look like anything, and a .caffemodel repeats its
/// graph.
int likelihood(const fs::path& file) {
  const std::string name = lowercase(file.filename().string());
  for (const char* ending : {".onnx", ".tflite", ".circle", ".pdmodel", "__model__", ".json", ".prototxt", ".pb"}) {
    if (name.ends_with(ending)) return 2;
  }
  return name.ends_with(".caffemodel") ? 1 : 0;
}

}  // namespace

std::string find_model_file(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(path, error)) return path;
  const fs::directory_iterator entries(path, error);
  expect(!error, "cannot read the folder: {}", error.message());
  std::map<int, std::vector<std::string>> models;
  std::map<int, std::string, std::greater<>> complaints;
  for (const fs::directory_entry& entry : entries) {
    if (!entry.is_regular_file(error)) continue;
    const std::string name = entry.path().filename();
    try {
      const Bytes bytes = Bytes::map(entry.path());
      refuse_foreign(bytes.view, name);
      if (format_of(bytes.view)) models[likelihood(name)].push_back(name);
    } catch (const Error& complaint) {
      complaints[likelihood(name)] = fmt::format(" ({}: {})", name, complaint.what());
    }
  }
  expect(!models.empty(), "the folder holds no model{}{}", complaints.empty() ? "" : complaints.begin()->second,
         note_on_left_out_formats());
  std::vector<std::string>& best = models.rbegin()->second;
  std::ranges::sort(best);
  expect(best.size() == 1, "the folder holds several models, so name one: {}", join(best));
  return fs::path(path) / best[0];
}

std::unique_ptr<ModelFile> open_model(const Origin& origin) {
  const std::string_view content = origin.bytes.view;
  refuse_foreign(content, origin.path);
  if (const std::optional<Format> format = format_of(content)) return format->open(origin);
  std::vector<std::string> names;
  for (const Format& format : formats()) names.emplace_back(format.name);
  fail("expected a model ({}), got a file that starts with \"{}\"{}", join(names), printable(content.substr(0, 16)),
       note_on_left_out_formats());
}

}  // namespace ferrule
