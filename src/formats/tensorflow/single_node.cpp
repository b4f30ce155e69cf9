#include "formats/tensorflow/single_node.h"

#include "formats/tensorflow/table.h"
#include "formats/tensorflow/translator.h"

namespace ferrule::tensorflow {

bool has_operator(std::string_view op) { return find_row(op) != nullptr; }

Values translate_single_node(Builder& b, const Bytes& file, std::string_view op, std::string_view node_def,
                             Values inputs) {
  const Functions none;
  return Translator(b, file, none).translate({.op = op, .message = Message(node_def)}, std::move(inputs));
}

}  // namespace ferrule::tensorflow
