#include <flatbuffers/flexbuffers.h>

#include "formats/tensorflow/single_node.h"
#include "formats/tflite/table.h"
#include "ops/rearrange.h"

// A Flex operator is one of TensorFlow's. Its options are a FlexBuffers vector of its name and its NodeDef.
namespace ferrule::tflite {
#if FERRULE_TENSORFLOW
namespace {

constexpr std::string_view kPrefix = "Flex";

std::string_view node_def(const Reader& n) {
  const std::vector<uint8_t> options = n.verified_custom_options();
  const flexbuffers::Reference entry = flexbuffers::GetRoot(options).AsVector()[1];
  expect(entry.IsString(), "the options are damaged");
  const flexbuffers::String text = entry.AsString();
  return n.op.custom_options.substr(reinterpret_cast<const uint8_t*>(text.c_str()) - options.data(), text.size());
}

Values flex(Reader& n) {
  Values inputs = n.inputs();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (n.info(i).storage == Storage::complex64) inputs[i] = stack({n.complex_part(i, 0), n.complex_part(i, 1)}, -1);
  }
  Values results = tensorflow::translate_single_node(n.b, n.frame.file.bytes, n.op.kind.substr(kPrefix.size()),
                                                     node_def(n), std::move(inputs));
  if (results.size() > n.op.outputs.size()) results.resize(n.op.outputs.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (n.output_info(i).storage == Storage::complex64) results[i] = unstack(results[i], -1, 2)[n.part];
  }
  return results;
}

constexpr Row kRow = {kPrefix, 0, flex, kComplexToo};

}  // namespace

const Row* find_flex_row(std::string_view kind) {
  return kind.starts_with(kPrefix) && tensorflow::has_operator(kind.substr(kPrefix.size())) ? &kRow : nullptr;
}
#else
const Row* find_flex_row(std::string_view) { return nullptr; }
#endif

}  // namespace ferrule::tflite
