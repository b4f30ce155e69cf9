#include "serve/http.h"

#include <httplib.h>
#include <poll.h>

#include <charconv>

#include "core/text.h"
#include "serve/refusal.h"

// cpp-httplib reads and writes the messages. The sockets are ours, since its own bound neither the whole time that a
// request takes nor the size of its headers, and it drops waiting connections when it stops.
namespace ferrule::serve {
namespace {

constexpr size_t kMostHeaderBytes = 16384;
constexpr size_t kBodiesHeld = 16;        ///< All bodies together may take as much memory as this many of the largest.
constexpr size_t kSpareConnections = 64;  ///< Past the limit, these are still told so.

/// What the connections share.
struct Shared {
  Handler& handler;
  const Limits& limits;
  int stop;
  std::atomic<size_t> body_bytes = 0;

  bool is_stopping() const {
    pollfd watched = {stop, POLLIN};
    return poll(&watched, 1, 0) > 0;
  }
};

/// A socket as the library sees it, with a cap on the bytes that it may read.
class CappedStream final : public httplib::Stream {
 public:
  explicit CappedStream(Socket& socket) : socket_(socket) {}

  size_t allowance = 0;

  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  void get_remote_ip_and_port(std::string&, int&) const override {}
  void get_local_ip_and_port(std::string&, int&) const override {}
  socket_t socket() const override { return socket_.descriptor(); }
  ssize_t write(const char* bytes, size_t size) override { return socket_.write({bytes, size}); }

  /// The cap and the deadline look like the end of the stream, which the library answers; a failure it would not.
  ssize_t read(char* bytes, size_t size) override {
    if (allowance == 0) return 0;
    const ssize_t count = socket_.read({bytes, std::min(size, allowance)});
    if (count <= 0) return 0;
    allowance -= count;
    return count;
  }

 private:
  Socket& socket_;
};

class HttpRequest final : public Request {
 public:
  /// `reader` is null if the method has no body.
  HttpRequest(const httplib::Request& message, const httplib::ContentReader* reader, CappedStream& stream,
              const Socket& socket, Shared& shared)
      : message_(message), reader_(reader), stream_(stream), socket_(socket), shared_(shared) {
    method = message.method;
    path = message.path;
  }
  ~HttpRequest() { shared_.body_bytes -= held_; }

  std::optional<std::string> header(const char* name) const override {
    if (message_.get_header_value_count(name) > 1) throw Refusal(400, fmt::format("{} is given twice", name));
    return message_.has_header(name) ? std::optional(message_.get_header_value(name)) : std::nullopt;
  }

  std::string_view body() override {
    const std::optional<uint64_t> length = count_header("Content-Length");
    const std::optional<std::string> framing = header("Transfer-Encoding");
    const std::string encoding = header("Content-Encoding").value_or("identity");
    if (framing && (length || lowercase(*framing) != "chunked")) {
      throw Refusal(400, "Transfer-Encoding must be chunked, and come without Content-Length");
    }
    if (encoding != "identity" && encoding != "gzip" && encoding != "deflate") {
      throw Refusal(415, "Content-Encoding must be gzip or deflate, got " + in_quotes(encoding));
    }
    if (reader_ == nullptr || (!length && !framing)) return {};
    if (length > shared_.limits.max_body) refuse_size();
    stream_.allowance = length.value_or(2 * shared_.limits.max_body + kMostHeaderBytes);  // Chunks have headers.
    const auto append = [&](const char* bytes, size_t size) {
      hold(size);
      body_.append(bytes, size);
      return true;
    };
    is_read_ = length && encoding == "identity" ? read_plain(*length) : (*reader_)(append);
    if (is_read_) return body_;
    if (socket_.has_timed_out()) {
      throw Refusal(408, fmt::format("the request did not arrive within {:g} seconds", shared_.limits.timeout));
    }
    throw Refusal(400, "the body ends early, or its chunks or its compression are malformed");
  }

  /// Whether the next byte on the connection starts another request.
  bool is_consumed() const {
    if (is_read_) return true;
    const size_t lengths = message_.get_header_value_count("Content-Length");
    return !message_.has_header("Transfer-Encoding") &&
           (lengths == 0 || (lengths == 1 && message_.get_header_value("Content-Length") == "0"));
  }

 private:
  [[noreturn]] void refuse_size() const {
    throw Refusal(413, fmt::format("the body is over the limit of {} bytes", shared_.limits.max_body));
  }

  void hold(size_t bytes) {
    held_ += bytes;
    const size_t total = shared_.body_bytes += bytes;
    if (held_ > shared_.limits.max_body) refuse_size();
    if (total / kBodiesHeld > shared_.limits.max_body) throw Refusal(503, "too many large requests are under way");
  }

  /// Reads straight into the body, which grows only as the bytes come.
  bool read_plain(size_t length) {
    constexpr size_t kStep = size_t{1} << 18;
    body_.reserve(length);
    for (size_t filled = 0; filled < length;) {
      if (filled == body_.size()) {
        hold(std::min(kStep, length - filled));
        body_.resize(held_);
      }
      const ssize_t count = stream_.read(&body_[filled], body_.size() - filled);
      if (count == 0) return false;
      filled += count;
    }
    return true;
  }

  const httplib::Request& message_;
  const httplib::ContentReader* reader_;
  CappedStream& stream_;
  const Socket& socket_;
  Shared& shared_;
  std::string body_;
  size_t held_ = 0;
  bool is_read_ = false;
};

class Connection final : httplib::Server {
 public:
  Connection(Descriptor descriptor, Shared& shared, bool is_surplus)
      : socket_(std::move(descriptor)), shared_(shared), is_surplus_(is_surplus) {
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST" && request.path.find_first_of("\r\n") == std::string::npos) {
        return HandlerResponse::Unhandled;  // Only a route is given the reader of the body.
      }
      answer(request, nullptr, response);
      return HandlerResponse::Handled;
    });
    Post(".*", [this](const httplib::Request& request, httplib::Response& response,
                      const httplib::ContentReader& reader) { answer(request, &reader, response); });
    set_error_handler(HandlerWithResponse([this](const httplib::Request&, httplib::Response& response) {
      if (!is_answered_) fill(response, reject_unreadable(response.status));
      return HandlerResponse::Handled;
    }));
    set_post_routing_handler([this](const httplib::Request&, httplib::Response& response) {
      is_last_ = is_last_ || shared_.is_stopping();
      response.headers.erase("Keep-Alive");
      response.headers.erase("Connection");
      response.set_header("Connection", is_last_ ? "close" : "keep-alive");
      socket_.allow(shared_.limits.timeout);
    });
  }

  void run() {
    while (!is_last_) {
      socket_.allow(is_surplus_ ? std::min(1.0, shared_.limits.timeout) : shared_.limits.timeout);
      if (!socket_.await_request(shared_.stop)) return;
      socket_.allow(shared_.limits.timeout);
      stream_.allowance = kMostHeaderBytes;
      is_answered_ = false;
      if (!process_request(stream_, false, is_last_, drop_unwanted_headers)) return;
    }
    socket_.linger();
  }

 private:
  /// The library would cut responses into ranges, compress them, and parse bodies as forms.
  static void drop_unwanted_headers(httplib::Request& request) {
    request.ranges.clear();
    request.headers.erase("Accept-Encoding");
    request.headers.erase("Content-Type");
  }

  Response reject_unreadable(int status) {
    is_last_ = true;
    if (socket_.has_timed_out()) return shared_.handler.reject(408, "the headers did not arrive in time");
    if (stream_.allowance == 0) {
      return shared_.handler.reject(431, fmt::format("the headers are over the limit of {} bytes", kMostHeaderBytes));
    }
    return shared_.handler.reject(status, status == 414 ? "the path is too long" : "the request is not valid HTTP/1.1");
  }

  void answer(const httplib::Request& message, const httplib::ContentReader* reader, httplib::Response& response) {
    HttpRequest request(message, reader, stream_, socket_, shared_);
    fill(response, is_surplus_ ? shared_.handler.reject(503, "the server has too many connections")
                               : shared_.handler.answer(request));
    is_last_ = is_last_ || is_surplus_ || !request.is_consumed();
  }

  void fill(httplib::Response& message, Response response) {
    is_answered_ = true;
    message.status = response.status;
    message.body = std::move(response.body);
    message.set_header("Content-Type", response.content_type);
    for (const auto& [name, value] : response.headers) message.set_header(name, value);
  }

  Socket socket_;
  CappedStream stream_{socket_};
  Shared& shared_;
  bool is_surplus_;
  bool is_answered_ = false;
  bool is_last_ = false;
};

/// The threads of the open connections. Its end waits for them.
class Connections {
 public:
  explicit Connections(Shared& shared) : shared_(shared) {}

  void start(Descriptor client) {
    threads_.remove_if([](const Thread& thread) { return thread.is_done.load(); });
    const auto limit = static_cast<size_t>(shared_.limits.max_connections);
    if (threads_.size() >= limit + kSpareConnections) return;
    const bool is_surplus = std::ranges::count(threads_, false, &Thread::is_surplus) >= shared_.limits.max_connections;
    Thread& thread = threads_.emplace_back();
    thread.is_surplus = is_surplus;
    try {
      thread.thread = std::jthread([this, &thread, client = std::move(client)]() mutable {
        try {
          Connection(std::move(client), shared_, thread.is_surplus).run();
        } catch (const std::exception& error) {
          std::fprintf(stderr, "ferrule: a connection failed: %s\n", error.what());
        }
        thread.is_done = true;
      });
    } catch (const std::system_error&) {
      threads_.pop_back();  // The system has no more threads, so this client is turned away.
    }
  }

 private:
  struct Thread {
    bool is_surplus = false;
    std::atomic<bool> is_done = false;
    std::jthread thread;
  };

  Shared& shared_;
  std::list<Thread> threads_;
};

}  // namespace

std::optional<uint64_t> Request::count_header(const char* name) const {
  const std::optional<std::string> text = header(name);
  if (!text) return std::nullopt;
  uint64_t count = 0;
  const char* end = text->data() + text->size();
  const auto [stop, error] = std::from_chars(text->data(), end, count);
  if (error != std::errc() || stop != end) {
    throw Refusal(400, fmt::format("{} must be a count of bytes, got {}", name, in_quotes(*text)));
  }
  return count;
}

void serve_http(Descriptor listener, Handler& handler, const Limits& limits, int stop) {
  Shared shared = {handler, limits, stop};
  Connections connections(shared);
  for (bool is_stopping = false; !is_stopping;) {
    pollfd watched[] = {{stop, POLLIN}, {listener.get(), POLLIN}};
    poll(watched, 2, -1);
    is_stopping = watched[0].revents != 0;
    // Even on the way out, since clients that the system has accepted may have sent their requests.
    for (int i = 0; i < SOMAXCONN; ++i) {
      Descriptor client(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
      if (client.get() < 0) {
        if (errno == EMFILE || errno == ENFILE) poll(watched, 1, 10);  // Until a connection has ended.
        break;
      }
      connections.start(std::move(client));
    }
  }
  listener.reset();
}

}  // namespace ferrule::serve
