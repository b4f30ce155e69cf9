#pragma once

#include "serve/exchange.h"
#include "serve/metrics.h"

namespace ferrule::serve {

/// The routes of the Open Inference Protocol, over some models.
class Service final : public Handler {
 public:
  struct Settings {
    std::string token;  ///< If not empty, all requests but those for the server's health must bear it.
    int max_batch = 8;
    int max_queue = 128;
  };

  explicit Service(Settings settings) : settings_(std::move(settings)) {}

  /// Loads a model, before any request comes. Returns how its requests will be batched.
  const Batching& add(const std::string& name, const std::string& path, const Options& options);

  Response answer(Request& request) override;
  Response reject(int status, std::string_view cause) override;

 private:
  struct Served {
    Served(const std::string& path, const Options& options, const Settings& settings);
    Session session;
    Batching batching;
    Scheduler scheduler;
  };

  void authorize(const Request& request) const;
  Response route(Request& request, std::string& inferred);
  Response route_model(Request& request, std::string_view path, std::string& inferred);
  static Response infer(Request& request, const std::string& name, Served& model);

  Settings settings_;
  std::map<std::string, Served, std::less<>> models_;
  Metrics metrics_;
};

}  // namespace ferrule::serve
