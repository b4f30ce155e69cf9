#include <ferrule/model.h>

#include <cassert>

int main(int, char** arguments) {
  const ferrule::Model model = ferrule::Model::load(arguments[1], {.threads = 1});
  assert(model.inputs()[0].name == "x" && model.inputs()[0].shape->at(0).name == "n");

  const float values[] = {-1, 2};
  const ferrule::Tensor x = ferrule::Tensor::borrow(ferrule::DType::f32, {2}, values);
  const ferrule::Tensor y = model.run({{"x", x}}).at("y");
  assert(y.elements<float>()[0] == 0 && y.elements<float>()[1] == 2);

  try {
    model.run({{"z", x}});
  } catch (const ferrule::Error& error) {
    return std::string(error.what()).ends_with("there is no input \"z\"; the model takes \"x\"") ? 0 : 1;
  }
  return 1;
}
