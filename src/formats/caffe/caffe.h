#pragma once

#include "formats/model_file.h"

namespace ferrule::caffe {

/// Whether the content starts like a .prototxt or a .caffemodel.
bool recognizes(std::string_view content);

/// Opens either file, and finds the other beside it.
std::unique_ptr<ModelFile> open(const Origin& origin);

inline constexpr Format kFormat = {"Caffe", recognizes, open};

}  // namespace ferrule::caffe
