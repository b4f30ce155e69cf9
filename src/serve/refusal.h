#pragma once

#include "core/check.h"

namespace ferrule::serve {

/// A request that gets no result: its HTTP status, and the cause. Any other `Error` in a request is a 400.
class Refusal : public std::runtime_error {
 public:
  Refusal(int status, const std::string& cause) : std::runtime_error(cause), status(status) {}
  int status;
};

/// A client's text as a message quotes it: escaped, and cut short.
std::string in_quotes(std::string_view text);

}  // namespace ferrule::serve
