#include "serve/socket.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "core/check.h"
#include "core/clock.h"

namespace ferrule::serve {
namespace {

void enable(int socket, int level, int option) {
  const int on = 1;
  setsockopt(socket, level, option, &on, sizeof on);
}

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

}  // namespace

Listener bind_listener(const std::string& host, int port) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &list);
  if (error != 0) fail("cannot find the host \"{}\": {}", host, gai_strerror(error));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(list, freeaddrinfo);
  const addrinfo* address = list;
  while (address != nullptr && address->ai_family != AF_INET) address = address->ai_next;
  if (address == nullptr) address = list;

  Descriptor socket(::socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  enable(socket.get(), SOL_SOCKET, SO_REUSEADDR);
  socklen_t length = address->ai_addrlen;
  if (bind(socket.get(), address->ai_addr, length) != 0 || getsockname(socket.get(), address->ai_addr, &length) != 0) {
    fail("cannot listen on {} port {}: {}", host, port, std::strerror(errno));
  }
  char number[NI_MAXHOST] = "";
  char service[NI_MAXSERV] = "";
  getnameinfo(address->ai_addr, length, number, sizeof number, service, sizeof service,
              NI_NUMERICHOST | NI_NUMERICSERV);
  const std::string bound = address->ai_family == AF_INET ? number : fmt::format("[{}]", number);
  return {std::move(socket), fmt::format("http://{}:{}", bound, service),
          bound.starts_with("127.") || bound == "[::1]"};
}

Socket::Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {
  enable(descriptor_.get(), IPPROTO_TCP, TCP_NODELAY);
}

void Socket::allow(double seconds) { deadline_ = now() + seconds; }

bool Socket::wait(short events, double deadline, int stop) const {
  pollfd watched[] = {{descriptor(), events}, {stop, POLLIN}};
  while (now() < deadline) {
    const double milliseconds = std::clamp(std::ceil((deadline - now()) * 1e3), 0.0, 1e6);
    if (poll(watched, 2, static_cast<int>(milliseconds)) > 0) return watched[0].revents != 0;
  }
  return false;
}

bool Socket::await_request(int stop) { return !unread_.empty() || wait(POLLIN, deadline_, stop); }

ssize_t Socket::receive(std::span<char> bytes) {
  while (now() < deadline_) {
    const ssize_t count = recv(descriptor(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count >= 0 || !should_retry()) return count;
    wait(POLLIN, deadline_);
  }
  has_timed_out_ = true;
  return -1;
}

ssize_t Socket::read(std::span<char> bytes) {
  if (unread_.empty()) {
    if (bytes.size() >= buffer_.size()) return receive(bytes);
    const ssize_t count = receive(buffer_);
    if (count <= 0) return count;
    unread_ = std::span(buffer_).first(count);
  }
  const size_t count = std::min(bytes.size(), unread_.size());
  std::copy_n(unread_.begin(), count, bytes.begin());
  unread_ = unread_.subspan(count);
  return static_cast<ssize_t>(count);
}

ssize_t Socket::write(std::span<const char> bytes) {
  for (std::span<const char> rest = bytes; !rest.empty();) {
    const ssize_t count = send(descriptor(), rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && !(should_retry() && wait(POLLOUT, deadline_))) return -1;
    if (count > 0) rest = rest.subspan(count);
  }
  return std::ssize(bytes);
}

void Socket::linger() {
  constexpr double kLongestPause = 2;
  shutdown(descriptor(), SHUT_WR);
  while (wait(POLLIN, std::min(deadline_, now() + kLongestPause)) && receive(buffer_) > 0) {
  }
}

}  // namespace ferrule::serve
