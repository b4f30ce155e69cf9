#pragma once

#include <cmath>
#include <optional>

#include "backends/cpu/simd/kernels.h"
#include "ops/gather.h"
#include "ops/window.h"

// The operators that only this back end has. Like any composite they have lowerings, by which they are tested.
namespace ferrule::cpu {

/// A product with constant weights, and what follows it on the same tile: a bias, perhaps a residual of the result's
/// shape, a clamp, and perhaps an activation. The inputs are x, weights [outputs, inputs / groups, kernel...], the
/// bias and the residual.
struct Linear {
  enum class Method : uint8_t {
    pointwise,  ///< Maps the last axis of x, as a matmul does. It has no use for the window.
    expanding,  ///< The same, with weights that stay quantised.
    direct,
    depthwise,
    winograd,
  };
  static constexpr std::string_view name = "linear";
  Type type;
  Method method = Method::pointwise;
  Window window = {};
  int64_t groups = 1;
  simd::Arithmetic arithmetic = simd::Arithmetic::float32;
  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  std::optional<Op> activation = std::nullopt;

  bool ends_in_sums() const { return low == -HUGE_VAL && high == HUGE_VAL && !activation; }

  Type infer(Builder&, const Values&) const { return type; }
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node);
  std::string attributes() const;
};

/// `Linear` for 8-bit integers. The inputs are x, int32 weights that span at most 256 values for each output, an int32
/// bias, and the zero point of x as an int32 scalar. The result is the int32 sums, unless they are requantised.
struct IntegerLinear {
  static constexpr std::string_view name = "integer_linear";
  Linear form;  ///< Its type, method, window and groups.
  std::optional<Requantize> requantize = std::nullopt;

  Type infer(Builder&, const Values&) const { return form.type.with(requantize ? requantize->to : DType::i32); }
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node) { return Linear::work(node); }
  std::string attributes() const { return form.attributes(); }
};

/// A function from bytes to bytes, as a table by their bits.
struct Lookup {
  static constexpr std::string_view name = "lookup";
  DType to;
  std::array<std::byte, 256> table;

  Type infer(Builder&, const Values& in) const { return in[0].type().with(to); }
  Value lower(Builder& b, const Values& in) const;
  static Dim work(const Node& node) { return product(node.type().shape); }
};

/// A sum or a mean of the squares of floats.
struct SquareSum {
  static constexpr std::string_view name = "square_sum";
  Reduce op;

  Type infer(Builder& b, const Values& in) const { return op.infer(b, in); }
  Value lower(Builder& b, const Values& in) const { return b.add(op, {in[0] * in[0]}); }
  static Dim work(const Node& node) { return 2 * Reduce::work(node); }
};

/// A chain of elementwise operators that runs as one pass over memory. The scales and zero points of its links are
/// shaped to broadcast.
struct Chain {
  struct Link {
    Op op;
    DType result;
    std::vector<size_t> operands;  ///< The node's inputs come first, then the result of each link.
  };
  static constexpr std::string_view name = "chain";
  static constexpr size_t kMostInputs = 12;
  static constexpr size_t kMostLinks = 16;
  Type type;
  std::vector<Link> links;

  Type infer(Builder&, const Values&) const { return type; }
  Value lower(Builder& b, const Values& in) const;
  Dim work(const Node&) const { return product(type.shape) * std::ssize(links); }
  std::string attributes() const;
};

/// What `simd::apply` takes for an elementwise operator whose first input has this type, if it has code for it.
std::optional<simd::Operation> operation_of(const Op& op, DType input = DType::f32);

}  // namespace ferrule::cpu
