#pragma once

#include "serve/exchange.h"
#include "serve/socket.h"

namespace ferrule::serve {

struct Limits {
  /// cpp-httplib refuses descriptors from 1024 on.
  static constexpr int kMostConnections = 900;

  size_t max_body = size_t{64} << 20;
  int max_connections = 256;
  double timeout = 30;  ///< Seconds to send a whole request, to take a whole response, or to stay idle.
};

/// Answers HTTP on a socket that listens, with a thread for each connection, until the descriptor `stop` is readable.
/// It then closes the socket, finishes the requests that have begun to arrive, and returns.
void serve_http(Descriptor listener, Handler& handler, const Limits& limits, int stop);

}  // namespace ferrule::serve
