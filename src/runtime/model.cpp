#include "ferrule/model.h"

#include "runtime/session.h"

namespace ferrule {

Model Model::load(const std::string& path, const Options& options) {
  return Model(std::make_shared<const Session>(Network(path, options), options));
}

Model Model::from_bytes(std::string_view content, const Options& options) {
  Network network(Origin{Bytes::own(std::string(content))}, options);
  return Model(std::make_shared<const Session>(std::move(network), options));
}

const std::vector<TensorInfo>& Model::inputs() const { return session_->inputs(); }
const std::vector<TensorInfo>& Model::optional_inputs() const { return session_->optional_inputs(); }
const std::vector<TensorInfo>& Model::outputs() const { return session_->outputs(); }
const std::map<std::string, std::string>& Model::metadata() const { return session_->network().file().metadata; }
State Model::new_state() const { return session_->new_state(); }

std::map<std::string, Tensor> Model::run(const std::map<std::string, Tensor>& inputs, const RunOptions& options) const {
  Tensors results;
  run(session_->arrange(inputs), results, options);
  std::map<std::string, Tensor> named;
  for (size_t i = 0; i < results.size(); ++i) named[outputs()[i].name] = std::move(results[i]);
  return named;
}

void Model::run(std::span<const Tensor> inputs, Tensors& outputs, const RunOptions& options) const {
  session_->run(inputs, outputs, options);
}

std::string_view version() { return FERRULE_VERSION; }

}  // namespace ferrule
