#include <ferrule/model.h>

#include <cstdio>

int main(int, char** arguments) {
  try {
    return ferrule::Model::load(arguments[1]).inputs().empty() ? 2 : 0;
  } catch (const ferrule::Error& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
