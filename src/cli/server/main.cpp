#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "cli/common/options.h"
#include "cli/common/report.h"
#include "serve/http.h"
#include "serve/service.h"

namespace ferrule::cli {
namespace {

int stop_pipe[2];

/// Returns a descriptor that becomes readable at SIGTERM or SIGINT. A second SIGINT ends the process at once.
int catch_stop_signals() {
  if (pipe2(stop_pipe, O_CLOEXEC | O_NONBLOCK) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
  struct sigaction action = {};
  action.sa_handler = [](int) {
    const int saved = errno;
    [[maybe_unused]] const ssize_t written = write(stop_pipe[1], "", 1);
    errno = saved;
  };
  action.sa_flags = SA_RESTART;
  sigaction(SIGTERM, &action, nullptr);
  action.sa_flags |= SA_RESETHAND;
  sigaction(SIGINT, &action, nullptr);
  return stop_pipe[0];
}

/// The name and path in `NAME=PATH`. A bare path is named after its file or folder.
std::pair<std::string, std::string> parse_model(const std::string& argument) {
  std::error_code missing;
  const size_t equals = argument.find('=');
  if (equals != std::string::npos && !std::filesystem::exists(argument, missing)) {
    return {argument.substr(0, equals), argument.substr(equals + 1)};
  }
  std::filesystem::path path = std::filesystem::absolute(argument, missing).lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  return {std::filesystem::is_directory(path, missing) ? path.filename() : path.stem(), argument};
}

void expect_between(std::string_view option, double given, double least, double most) {
  if (given >= least && given <= most) return;
  throw UsageError(fmt::format("{}: expected a number from {} to {}, got {}", option, least, most, given));
}

class Serve final : public Command {
 public:
  Serve() : Command("serve", kServeSummary) {
    add({{"MODEL", &models_, "", "Each model's file or folder, or NAME=PATH", true},
         {"--host", &host_, "ADDRESS", "Default: 127.0.0.1. Any but loopback needs a token"},
         {"--port", &port_, "N", "Default: 8000. 0 takes a free one"},
         {"--token-file", &token_file_, "FILE", "The token that clients must bear. Default: $FERRULE_TOKEN"},
         {"--max-batch", &settings_.max_batch, "ROWS", "Of a shared run. Default: 8. 1 turns batching off"},
         {"--max-queue", &settings_.max_queue, "N", "Requests that may wait for each model. Default: 128"},
         {"--max-body", &max_body_, "SIZE", "Of one request. Default: 64M"},
         {"--max-connections", &limits_.max_connections, "N", "Default: 256"},
         {"--timeout", &limits_.timeout, "SECONDS", "To send a request, take a response or idle. Default: 30"}});
    const Parameters reading = shared_.reading();
    add({reading.begin() + 1, reading.end()});  // All but its one MODEL.
    add(shared_.running());
  }

  int run() override {
    expect_between("--port", port_, 0, 65535);
    expect_between("--max-batch", settings_.max_batch, 1, 1024);
    expect_between("--max-queue", settings_.max_queue, 1, 100'000);
    expect_between("--max-connections", limits_.max_connections, 1, serve::Limits::kMostConnections);
    expect_between("--timeout", limits_.timeout, 0.001, 86400);
    if (!max_body_.empty()) limits_.max_body = parse_bytes("--max-body", max_body_);
    shared_.model = models_[0];
    const Options options = shared_.options();
    const std::map<std::string, std::string> paths = named_paths(options);
    settings_.token = read_token();

    serve::Listener listener = serve::bind_listener(host_, port_);
    if (!listener.is_loopback && settings_.token.empty()) {
      throw UsageError(
          fmt::format("{} is not loopback, so it needs a token: give --token-file or FERRULE_TOKEN", host_));
    }
    serve::Service service(settings_);
    for (const auto& [name, path] : paths) {
      const serve::Batching& batching = service.add(name, path, options);
      note(batching.obstacle() ? fmt::format("model \"{}\" is not batched: {}", name, *batching.obstacle())
                               : fmt::format("model \"{}\" is batched, up to {} rows", name, batching.most_rows()));
    }
    const int stop = catch_stop_signals();
    if (listen(listener.socket.get(), SOMAXCONN) != 0)
      fail("cannot listen on {}: {}", listener.url, std::strerror(errno));
    print(shared_.json ? fmt::format(R"({{"url":"{}"}})", listener.url) : "Serving on " + listener.url);
    std::fflush(stdout);
    serve::serve_http(std::move(listener.socket), service, limits_, stop);
    return 0;
  }

 private:
  std::map<std::string, std::string> named_paths(const Options& options) const {
    const bool is_specific = !options.weights.empty() || !options.shapes.empty() || !options.inputs.empty() ||
                             !options.outputs.empty() || !options.signature.empty();
    if (is_specific && models_.size() > 1) {
      throw UsageError("--weights, --shape, --from, --output and --signature are for serving one model");
    }
    std::map<std::string, std::string> paths;
    for (const std::string& argument : models_) {
      const auto [name, path] = parse_model(argument);
      if (name.empty() || path.empty() || name.find_first_of("/\r\n") != std::string::npos) {
        throw UsageError(
            fmt::format("expected PATH or NAME=PATH, with no slash or line end in NAME, got {}", argument));
      }
      if (!paths.emplace(name, path).second) {
        throw UsageError(fmt::format("two models are named \"{}\"; name each as NAME=PATH", name));
      }
    }
    return paths;
  }

  /// The token, or nothing if none was given. It is never an argument, which other users of the machine could read.
  std::string read_token() const {
    const char* variable = std::getenv("FERRULE_TOKEN");
    std::string token = variable != nullptr ? variable : "";
    if (token_file_.empty() && variable == nullptr) return token;
    if (!token_file_.empty()) {
      std::ifstream file(token_file_);
      if (!file) fail("cannot read {}: {}", token_file_, std::strerror(errno));
      std::getline(file, token);
    }
    if (token.starts_with("\xef\xbb\xbf")) token.erase(0, 3);
    token.erase(token.find_last_not_of(" \t\r\n") + 1);
    const auto is_allowed = [](char letter) { return letter > ' ' && letter <= '~' && letter != '%'; };
    if (token.empty() || !std::ranges::all_of(token, is_allowed)) {
      throw UsageError("the token must be printable ASCII, not empty, and without spaces or %");
    }
    return token;
  }

  SharedOptions shared_;
  std::vector<std::string> models_;
  std::string host_ = "127.0.0.1";
  int port_ = 8000;
  std::string token_file_;
  std::string max_body_;
  serve::Service::Settings settings_;
  serve::Limits limits_;
};

}  // namespace
}  // namespace ferrule::cli

/// `ferrule serve` starts this program with its own arguments.
int main(int count, char** arguments) {
  using namespace ferrule::cli;
  const std::unique_ptr<Command> commands[] = {std::make_unique<Serve>()};
  return dispatch(commands, count, arguments);
}
