#pragma once

#include "backends/c/function.h"
#include "backends/c/scalar.h"
#include "ops/window.h"

namespace ferrule::c {

/// A C expression for a place along one axis.
struct Coordinate {
  std::string text;
  std::optional<Sweep> sweep = std::nullopt;  ///< The values that it takes, if they follow the step's row.
};
using Index = std::vector<Coordinate>;

/// A convolution or a matrix product with constant weights, as a kernel takes it.
struct Product {
  /// Two places and two channels at a time; one place and two channels; or all channels, a tap at a time.
  enum class Method : uint8_t { tiles, dots, taps };

  Method method;
  Value result;
  Value input;  ///< Floats, or integers of 8 or 16 bits.
  int64_t zero_point;
  std::vector<double> weights;  ///< [outputs, taps..., inputs], less the offset.
  int64_t weight_offset;        ///< It makes integer weights fit a signed byte.

  /// None if no kernel suits it.
  static std::optional<Product> of(Value result);
};

/// One step: loops over the elements of a value, around the statements that compute one of them.
class Nest {
 public:
  Nest(Function& function, Value root);

  /// Adds the step that computes the value, with all that is inlined into it.
  void write();
  /// Adds the step that makes the value row-major.
  void write_copy(const Place& from);

 private:
  /// Opens the loops over the first axes of the value.
  Index open(size_t axes);
  void store(const Index& index, const std::string& element);

  // These give the name of a variable that holds one element. An index broadcasts to the value.
  std::string element(Value value, const Index& index);
  std::string compute(Value value, const Index& index);
  std::string elementwise(Value value, const Index& index);
  // In movement.cpp.
  std::string gathered(Value value, const Index& index);
  std::string padded(Value value, const Index& index);
  std::string concatenated(Value value, const Index& index);
  std::string sliced(Value value, const Index& index);
  // In reductions.cpp.
  std::string reduced(Value value, const Index& index);
  std::string best_index(Value value, const Index& index);
  std::string pooled(Value value, const Index& index);
  std::string summed(Value value, const Index& index);
  // In rescale.cpp.
  std::string requantized(Value value, const Index& index);
  std::string quantized(Value value, const Index& index);
  std::string quantized_sum(Value value, const Index& index);

  /// An element in memory.
  std::string at(const Place& place, const Shape& shape, const Index& index);
  /// A coordinate times a stride, plus a start and perhaps another term.
  Coordinate moved(const Coordinate& place, const Dim& stride, const Dim& start, const std::string& term = "0",
                   int64_t term_stride = 1);
  /// Where a window's tap falls along one spatial axis.
  Coordinate tap(const Window& window, int axis, const Coordinate& output, const std::string& number);
  /// How many taps of a window lie before `end`.
  std::string taps_before(const Window& window, int axis, const Coordinate& output, const Dim& end);
  /// Opens loops over the taps that fall on `x`, and returns their index in it. `taps` gets their numbers.
  Index open_window(const Window& window, Value x, Index index, Index& taps);

  // In products.cpp. They open the loops over the last axes, add them to the index, and return the sum of an element.
  std::string open_tiles(const Product& product, Index& index);
  std::string open_dots(const Product& product, Index& index);
  std::string open_taps(const Product& product, Index& index);
  void pack_column(const Product& product, const std::string& target, const std::string& place, Index line);
  void open_product(const Product& product, Index& index);

  Function& function_;
  Value root_;
  Shape shape_;
  Code code_;
  std::map<size_t, std::string> computed_;  ///< By node.
};

}  // namespace ferrule::c
