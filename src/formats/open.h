#pragma once

#include "formats/model_file.h"

namespace ferrule {

/// The graph file of a model: the path itself, or the one model in it if it is a folder.
std::string find_model_file(const std::string& path);

/// Parses a model, whose format is told from its content. Any other file gets an error that says what it is.
std::unique_ptr<ModelFile> open_model(const Origin& origin);

}  // namespace ferrule
