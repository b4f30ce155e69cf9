#pragma once

#include <map>
#include <optional>
#include <string>

// What lies between HTTP and the service that answers it.
namespace ferrule::serve {

/// A request whose headers have come.
class Request {
 public:
  std::string method;
  std::string path;  ///< Decoded, and without the query.

  virtual std::optional<std::string> header(const char* name) const = 0;
  /// Receives the body, decompressed. It lives as long as the request. Call it once at most; it may throw a `Refusal`.
  virtual std::string_view body() = 0;

  /// A header that holds a count, if it is there. Throws a `Refusal` if it holds anything else.
  std::optional<uint64_t> count_header(const char* name) const;

 protected:
  ~Request() = default;
};

struct Response {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  std::map<std::string, std::string> headers;
};

/// Answers requests, from any number of threads at once.
class Handler {
 public:
  virtual Response answer(Request& request) = 0;
  /// The response to what cannot be read as a request.
  virtual Response reject(int status, std::string_view cause) = 0;

 protected:
  ~Handler() = default;
};

}  // namespace ferrule::serve
