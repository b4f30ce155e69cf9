#pragma once

#include "formats/model_file.h"

namespace ferrule::onnx {

/// Whether the content starts like a `ModelProto`.
bool recognizes(std::string_view content);

std::unique_ptr<ModelFile> open(const Origin& origin);

inline constexpr Format kFormat = {"ONNX", recognizes, open};

}  // namespace ferrule::onnx
