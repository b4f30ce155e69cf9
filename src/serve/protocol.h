#pragma once

#include "runtime/session.h"

// The messages of the Open Inference Protocol, with its extension for binary tensors.
namespace ferrule::serve {

/// The one version that each model has.
constexpr std::string_view kModelVersion = "1";

struct InferRequest {
  struct Output {
    size_t index;
    bool is_binary;
  };
  std::optional<std::string> id;
  Tensors inputs;  ///< In the order that the session takes.
  std::vector<Output> outputs;
};

/// JSON, and the binary tensors that follow it.
struct InferResponse {
  std::string body;
  std::optional<size_t> json_bytes;  ///< Set if any output is binary.
};

/// Fails if the name is not text, or if an input or output has a type that the protocol lacks.
void expect_servable(const std::string& name, const Session& session);

/// Reads a request. It fails with the cause on a malformed one, and allocates no more than the data that came needs.
InferRequest read_request(const Session& session, std::string_view json, std::string_view binary);

InferResponse write_response(const std::string& name, const Session& session, const InferRequest& request,
                             const Tensors& outputs);

std::string server_metadata();
std::string model_metadata(const std::string& name, const Session& session);
/// Triton's model configuration, which its example clients read.
std::string model_config(const std::string& name, const Session& session);
std::string repository_index(const std::vector<std::string>& names);
std::string error_body(std::string_view cause);

}  // namespace ferrule::serve
