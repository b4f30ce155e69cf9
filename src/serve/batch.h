#pragma once

#include <map>
#include <mutex>

#include "runtime/session.h"
#include "serve/rows.h"

namespace ferrule::serve {

/// Decides which requests to a model may share a run. Any number of threads may ask at once.
class Batching {
 public:
  Batching(const Session& session, const Options& options, int most_rows);

  /// Why the model's requests run one by one, or nothing if they share runs. Open sizes are taken at a sample value.
  const std::optional<std::string>& obstacle() const { return obstacle_; }
  int most_rows() const { return most_rows_; }

  /// The rows of a request that may share a run with others of its row shapes, or 0 if it must run alone.
  int64_t rows_of(const Tensors& inputs);

 private:
  const Session& session_;
  int most_rows_;
  std::optional<std::string> obstacle_;
  std::optional<RowAnalysis> analysis_;
  std::mutex mutex_;
  std::map<std::vector<Sizes>, bool> verdicts_;
};

/// The shapes that one row of each tensor has. Absent tensors are left out.
std::vector<Sizes> row_shapes(const Tensors& tensors);

/// Joins tensors of one type and row shape along their first axis.
Tensor join_rows(const Tensors& parts);

/// A copy of `count` out of `total` equal shares of the first axis, from share `first` on.
Tensor take_rows(const Tensor& whole, int64_t first, int64_t count, int64_t total);

}  // namespace ferrule::serve
