#include "serve/service.h"

#include "core/clock.h"
#include "core/text.h"
#include "serve/protocol.h"
#include "serve/refusal.h"

namespace ferrule::serve {
namespace {

constexpr const char* kJsonLength = "Inference-Header-Content-Length";

Response error_response(int status, std::string_view cause) {
  Response response = {status, error_body(cause)};
  if (status == 401) response.headers["WWW-Authenticate"] = "Bearer";
  if (status == 503) response.headers["Retry-After"] = "1";
  return response;
}

/// Answers with `work` if the request has the route's method.
template <class Work>
Response on(const std::string& method, const Request& request, const Work& work) {
  if (request.method == method || (request.method == "HEAD" && method == "GET")) return work();
  Response response = error_response(405, fmt::format("{} takes {}", in_quotes(request.path), method));
  response.headers["Allow"] = method;
  return response;
}

Response get(const Request& request, const std::string& json) {
  return on("GET", request, [&] { return Response{200, json}; });
}

[[noreturn]] void no_route(const Request& request) {
  throw Refusal(404, "there is nothing at " + in_quotes(request.path));
}

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_segment(std::string_view& path) {
  const std::string_view segment = path.substr(0, path.find('/'));
  path.remove_prefix(segment.size());
  return segment;
}

/// Its time does not tell how much of a guess was right.
bool equals_secret(std::string_view guess, std::string_view secret) {
  size_t difference = guess.size() ^ secret.size();
  for (size_t i = 0; i < guess.size(); ++i) difference |= static_cast<uint8_t>(guess[i] ^ secret[i % secret.size()]);
  return difference == 0;
}

}  // namespace

Service::Served::Served(const std::string& path, const Options& options, const Settings& settings)
    : session(Network(path, options), options),
      batching(session, options, settings.max_batch),
      scheduler(session, batching, settings.max_queue) {}

const Batching& Service::add(const std::string& name, const std::string& path, const Options& options) {
  const Served& model = models_.try_emplace(name, path, options, settings_).first->second;
  model.session.network().guarded([&] { expect_servable(name, model.session); });
  return model.batching;
}

Response Service::answer(Request& request) {
  const double start = now();
  std::string inferred;
  Response response;
  try {
    response = route(request, inferred);
  } catch (const Refusal& refusal) {
    response = error_response(refusal.status, refusal.what());
  } catch (const Error& error) {
    response = error_response(400, error.what());
  } catch (const std::bad_alloc&) {
    response = error_response(503, "out of memory");
  } catch (const std::exception& error) {
    response = error_response(500, error.what());
  }
  metrics_.record(inferred, response.status, now() - start);
  return response;
}

Response Service::reject(int status, std::string_view cause) {
  metrics_.record("", status, 0);
  return error_response(status, cause);
}

void Service::authorize(const Request& request) const {
  if (settings_.token.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string given = request.header("Authorization").value_or("");
  if (!lowercase(given).starts_with(kScheme)) throw Refusal(401, "send the token as \"Authorization: Bearer TOKEN\"");
  if (!equals_secret(given.substr(kScheme.size()), settings_.token)) throw Refusal(401, "the token is wrong");
}

/// Sets `inferred` to the name of the model that is asked to run, if any.
Response Service::route(Request& request, std::string& inferred) {
  std::string_view path = request.path;
  if (path.ends_with('/')) path.remove_suffix(1);
  if (path == "/v2/health/live") return get(request, R"({"live":true})");
  if (path == "/v2/health/ready") return get(request, R"({"ready":true})");
  authorize(request);
  if (consume(path, "/v2/models/")) return route_model(request, path, inferred);
  if (path == "/v2") return get(request, server_metadata());
  if (path == "/v2/repository/index") {
    std::vector<std::string> names;
    for (const auto& [name, model] : models_) names.push_back(name);
    return on("POST", request, [&] { return Response{200, repository_index(names)}; });
  }
  if (path != "/metrics") no_route(request);
  std::map<std::string, Scheduler::Counts> counts;
  for (const auto& [name, model] : models_) counts[name] = model.scheduler.counts();
  return on("GET", request,
            [&] { return Response{200, metrics_.text(counts), "text/plain; version=0.0.4; charset=utf-8"}; });
}

Response Service::route_model(Request& request, std::string_view path, std::string& inferred) {
  const std::string name(take_segment(path));
  const auto found = models_.find(name);
  if (found == models_.end()) throw Refusal(404, "there is no model " + in_quotes(name));
  Served& model = found->second;
  if (consume(path, "/versions/") && take_segment(path) != kModelVersion) {
    throw Refusal(404, fmt::format("model {} has only version {}", in_quotes(name), kModelVersion));
  }
  if (path.empty()) return get(request, model_metadata(name, model.session));
  if (path == "/config") return get(request, model_config(name, model.session));
  if (path == "/ready") return get(request, R"({"ready":true})");
  if (path != "/infer") no_route(request);
  inferred = name;
  return on("POST", request, [&] { return infer(request, name, model); });
}

Response Service::infer(Request& request, const std::string& name, Served& model) {
  model.scheduler.expect_room();  // Before the body is received.
  const std::string_view body = request.body();
  const uint64_t json_bytes = request.count_header(kJsonLength).value_or(body.size());
  expect(json_bytes <= body.size(), "{} is {}, but the body has {} bytes", kJsonLength, json_bytes, body.size());
  InferRequest call = read_request(model.session, body.substr(0, json_bytes), body.substr(json_bytes));
  Tensors outputs;
  try {
    outputs = model.scheduler.run(std::move(call.inputs));
  } catch (const Error& error) {
    std::string_view cause = error.what();
    consume(cause, model.session.network().label() + ": ");  // The file's path is not the client's business.
    fail("{}", cause);
  }
  InferResponse result = write_response(name, model.session, call, outputs);
  if (!result.json_bytes) return {200, std::move(result.body)};
  return {200, std::move(result.body), "application/octet-stream", {{kJsonLength, std::to_string(*result.json_bytes)}}};
}

}  // namespace ferrule::serve
