#pragma once

#include <stdexcept>

#define FERRULE_API __attribute__((visibility("default")))

namespace ferrule {

/// Every failure. The message names the file, the node and the cause, as far as each is known.
class FERRULE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ferrule
