#pragma once

#include "core/bytes.h"
#include "ir/builder.h"

// TensorFlow's operators outside a graph, as TFLite files hold them.
namespace ferrule::tensorflow {

bool has_operator(std::string_view op);

/// Adds a supported operator, with the attributes of a NodeDef message that lies in `file`. A complex tensor has a last
/// axis of 2. There may be more results than the operator has outputs.
Values translate_single_node(Builder& b, const Bytes& file, std::string_view op, std::string_view node_def,
                             Values inputs);

}  // namespace ferrule::tensorflow
