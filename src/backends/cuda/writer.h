#pragma once

#include <map>

#include "ops/reduce.h"
#include "plan/kernel.h"

namespace ferrule::cuda {

/// An operand on the card.
struct Array : plan::View {
  std::byte* address;  ///< Of element 0.
  bool is_constant = false;

  /// How many elements lie from the first to the last.
  int64_t span() const;
  /// Whether each run of `count` elements along the last axis can move as one.
  bool has_packs_of(int64_t count) const;
  /// The same elements under a shape that they broadcast to.
  Array broadcast_to(const Sizes& whole) const;
};
using Arrays = std::vector<Array>;

/// A generated kernel with its arguments. Two more follow them: the `Status`, and the number of the step.
struct Launch {
  std::string text;  ///< With KERNEL in place of its name.
  std::vector<int64_t> arguments;
  int64_t blocks;
  int threads;
};

using Index = std::vector<std::string>;

/// One kernel in CUDA C++, as it is being written. It builds on the files in kernels/.
class Writer {
 public:
  static constexpr int kThreads = 128;

  /// In an open kernel sizes are arguments, so that it serves other shapes too. One that watches reports any float16
  /// that it loads and that is not finite.
  Writer(bool is_open, bool watches) : is_open_(is_open), watches_(watches) {}

  template <class... Args>
  void line(fmt::format_string<Args...> format, Args&&... arguments) {
    body_ += fmt::vformat(format, fmt::make_format_args(arguments...)) + '\n';
  }

  // These give expressions.
  std::string name() { return fmt::format("v{}", names_++); }
  std::string argument(int64_t value);
  std::string size(int64_t value);
  std::string pointer(const Array& array);
  /// The address of an element. The index may leave out the last axes.
  std::string address(const Array& array, const Index& index);

  /// Splits a row-major place into its coordinates. The last of them counts in steps of `width`.
  Index unravel(const std::string& place, const Sizes& sizes, int64_t width = 1);
  /// Gives each thread `width` neighbours along the last axis of a shape, and returns the index of the first.
  Index spread(const Sizes& shape, int64_t width = 1);
  void set_grid(int64_t blocks, int threads);

  /// Loads neighbours along the last axis, and returns the one that the variable `j` counts to.
  std::string load(const Array& array, const Index& index, int64_t width);
  /// Writes a loop with `j` over the neighbours, around some statements.
  void for_each_neighbor(int64_t width, const std::string& statements);
  /// The same, and stores what `result` comes to for each.
  void store(const Array& array, const Index& index, int64_t width, const std::string& statements,
             const std::string& result);

  /// Adds the statements that compute a value of a formula to `statements`, and returns its name. `leaf` gives the
  /// expression for an input or a reduction.
  std::string compute(Value value, const std::function<std::string(Value)>& leaf, std::string& statements);

  bool watches() const { return watches_; }
  Launch finish();

 private:
  void note(int64_t magnitude);

  bool is_open_;
  bool watches_;
  bool needs_long_indices_ = false;
  int names_ = 0;
  std::string body_;
  std::vector<std::string> parameter_types_;  ///< Empty for a size.
  std::map<std::pair<const std::byte*, DType>, std::string> pointers_;
  Launch launch_ = {};
};

/// The name of an element type in a kernel.
std::string_view type_name(DType dtype);

/// The first element of a tensor, in its wide type.
std::string literal(const Tensor& tensor);

/// A reduction of no elements in the wide type, and the function that takes one more in.
std::string first_total(Reduce::Kind kind, DType dtype);
std::string_view next_total(Reduce::Kind kind);

/// How many neighbours along an axis of this size a thread should take.
int64_t width_for(int64_t size, std::span<const Array> operands);

}  // namespace ferrule::cuda
