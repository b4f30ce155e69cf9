#pragma once

#include "backends/cuda/card.h"
#include "backends/cuda/operators.h"
#include "backends/cuda/writer.h"

namespace ferrule::cuda {

/// One of NVIDIA's libraries, as something that runs layers of float32 or float16 with sums in float32.
class Products {
 public:
  virtual ~Products() = default;

  /// Returns what runs a layer on operands that are not empty, or nothing if the library has no way. When run, that
  /// returns whether the library took it.
  virtual std::function<bool()> prepare(const Layer& op, const Arrays& operands, Bindings& sizes) = 0;
};

/// For matmuls.
std::unique_ptr<Products> open_cublas(Card& card);

/// For convolutions over one or two axes of dense operands.
std::unique_ptr<Products> open_cudnn(Card& card);

/// Whether cuBLASLt can read a batch of matrices whose rows, or else whose columns, each lie together.
bool has_dense_rows(const plan::View& view);
bool has_dense_columns(const plan::View& view);

}  // namespace ferrule::cuda
