#pragma once

#include <atomic>
#include <cstddef>

namespace ferrule {

/// Keeps what one load or one call takes in proportion to what the user gave it, so that a tiny file cannot take the
/// machine. It holds for the thread while it lives. A `MemoryBudget` with a limit of its own replaces its cap on
/// memory.
class Allowance {
 public:
  /// What it costs to add a node to a graph or to step through one, in operations.
  static constexpr double kNodeCost = 2048;

  /// `file_bytes` grows by each file that the thread maps meanwhile.
  Allowance(std::atomic<size_t>& file_bytes, size_t input_bytes);
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance();

  /// The thread's innermost one, or null.
  static Allowance* current();

  /// In bytes of memory, and equally in operations.
  double size() const;

  /// Counts work that a caller cannot interrupt against the thread's allowance, if it has one. Fails once that is
  /// spent.
  static void spend(double operations);
  /// The same for a copy of a name or an attribute. Calls and unrolled loops repeat those, and no budget pays for them.
  static void spend_on_copy(size_t bytes);

  void add_file(size_t bytes) { file_bytes_ += bytes; }

  double held = 0;  ///< Bytes allocated and not freed.

 private:
  std::atomic<size_t>& file_bytes_;
  size_t input_bytes_;
  double spent_ = 0;
  Allowance* outer_;
};

}  // namespace ferrule
