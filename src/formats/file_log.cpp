#include "formats/file_log.h"

namespace ferrule {
namespace {

thread_local FileLog* current_log = nullptr;

}  // namespace

FileLogScope::FileLogScope(FileLog& log) : outer_(std::exchange(current_log, &log)) {}

FileLogScope::~FileLogScope() { current_log = outer_; }

Bytes map_model_file(const std::string& path, const std::string& resolved) {
  Bytes content = Bytes::map(resolved.empty() ? path : resolved);
  if (current_log != nullptr) current_log->emplace_back(path, content);
  return content;
}

}  // namespace ferrule
