#pragma once

#include "backends/c/function.h"
#include "ops/pool.h"
#include "ops/quantize.h"
#include "ops/reduce.h"

namespace ferrule::c {

/// A C expression for a place along one axis.
struct Coordinate {
  std::string text;
  std::optional<Sweep> sweep = std::nullopt;  ///< The values that it takes, if they follow the step's row.
};
using Index = std::vector<Coordinate>;

/// One step: loops over the elements of a value, around the statements that compute one of them.
class Nest {
 public:
  Nest(Function& function, Value root) : function_(function), root_(root), code_{root.node->describe()} {}
  void write();

 private:
  /// A product that the tile kernels can make: its input, and its weights in their order.
  struct Tiling {
    Value input;
    Tensor weights;
    int64_t channels;  ///< Of the weights, which may have more than the result.
    int64_t run;       ///< How many adjacent inputs are packed at once.
    int64_t depth;
    int64_t zero_point = 0;
    int64_t weight_offset = 0;  ///< Taken off the weights to make them fit. A last channel of ones puts it back.
  };

  // These give the name of a variable that holds one element. An index broadcasts to the value.
  std::string element(Value value, const Index& index);
  std::string compute(Value value, const Index& index);
  std::string requantized(Value value, const Index& index);
  std::string gathered(Value value, const Index& index);
  std::string reduced(Value value, const Index& index);
  std::string best_index(Value value, const Index& index);
  std::string pooled(Value value, const Index& index);
  std::string summed(Value value, const Index& index);

  /// An element in memory.
  std::string at(const Place& place, const Sizes& shape, const Index& index);
  /// Where a window's tap falls along one spatial axis.
  static Coordinate tap(const Window& window, int axis, const Coordinate& output, const std::string& number);
  /// Opens loops over the taps that fall on `x`, and returns their index in it. `taps` gets their numbers.
  Index open_window(const Window& window, Value x, Index index, Index& taps);

  static std::optional<Tiling> tiling_of(Value product);
  /// Opens the loops over the last two axes, adds them to the index, and defines the product's element.
  void open_tiles(Value product, const Tiling& tiling, Index& index);

  /// The weights as bytes [taps..., channels], if the product is a convolution that the depthwise kernel can make.
  static Tensor depthwise_weights(Value product);
  /// The same as `open_tiles` for that kernel, over the last axis.
  void open_channels(Value product, const Tensor& weights, Index& index);
  void define_product(Value product, const std::string& sum, const Index& index);

  Function& function_;
  Value root_;
  Code code_;
  std::map<size_t, std::string> computed_;  ///< By node.
};

}  // namespace ferrule::c
