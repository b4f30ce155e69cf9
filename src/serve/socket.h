#pragma once

#include <unistd.h>

#include <array>
#include <span>
#include <string>
#include <utility>

namespace ferrule::serve {

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  ~Descriptor() { reset(); }

  int get() const { return number_; }
  void reset() {
    if (number_ >= 0) close(std::exchange(number_, -1));
  }

 private:
  int number_;
};

/// A socket that is bound, and refuses connections until `listen` is called on it.
struct Listener {
  Descriptor socket;
  std::string url;
  bool is_loopback;
};

/// Binds the first address of `host`, which is IPv4 if it has both kinds. Port 0 takes a free one.
Listener bind_listener(const std::string& host, int port);

/// A client's connection, on which nothing waits past a deadline.
class Socket {
 public:
  explicit Socket(Descriptor descriptor);

  int descriptor() const { return descriptor_.get(); }
  /// Sets the deadline, in seconds from now.
  void allow(double seconds);
  bool has_timed_out() const { return has_timed_out_; }

  /// Waits for the first byte of a request. Returns false at the deadline, or if `stop` is readable and no byte has
  /// come.
  bool await_request(int stop);

  /// Both return the bytes moved, or -1 on a failure or at the deadline. Reading gives 0 at the end of the stream.
  ssize_t read(std::span<char> bytes);
  ssize_t write(std::span<const char> bytes);

  /// Ends the output, and discards input while it keeps coming. Closing a socket with unread input resets it, and the
  /// client would lose the response.
  void linger();

 private:
  bool wait(short events, double deadline, int stop = -1) const;
  ssize_t receive(std::span<char> bytes);

  Descriptor descriptor_;
  double deadline_ = 0;
  bool has_timed_out_ = false;
  std::array<char, 16384> buffer_;
  std::span<char> unread_;
};

}  // namespace ferrule::serve
