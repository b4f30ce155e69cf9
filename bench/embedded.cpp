// For `bench/run commands`. Takes MODEL INPUT THREADS CALLS and four sizes, and prints the last answer's bytes.
#include <ferrule/model.h>

#include <fstream>
#include <iostream>

int main(int count, char** words) try {
  if (count != 9) return 2;
  const ferrule::Model model = ferrule::Model::load(words[1], {.threads = std::stoi(words[3])});
  const ferrule::Tensor input(ferrule::DType::f32,
                              {std::stol(words[5]), std::stol(words[6]), std::stol(words[7]), std::stol(words[8])});
  std::ifstream(words[2], std::ios::binary)
      .read(reinterpret_cast<char*>(input.data()), static_cast<std::streamsize>(input.bytes()));
  ferrule::Tensor output;
  for (int calls = std::stoi(words[4]); calls > 0; --calls) output = model.run({{"x", input}}).begin()->second;
  std::cout.write(reinterpret_cast<const char*>(output.data()), static_cast<std::streamsize>(output.bytes()));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
