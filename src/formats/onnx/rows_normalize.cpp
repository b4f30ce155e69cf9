#include "formats/onnx/table.h"
#include "ops/activation.h"
#include "ops/normalize.h"
#include "ops/rearrange.h"
#include "ops/reduce.h"

namespace ferrule::onnx {
namespace {

Value instance_normalization(NodeReader& n) {
  return instance_norm(n.input(0), 1, n.input(1), n.input(2), n.number("epsilon", 1e-5F));
}

Value group_normalization(NodeReader& n) {
  const Value x = n.input(0);
  const int64_t groups = n.integer("num_groups");
  n.dismiss({"stash_type"});  // Statistics are never kept in less than float32.
  // Before opset 21 the scale and the offset have an element for each group.
  const auto per_channel = [&](Value factor) {
    if (n.opset >= 21 || factor.shape() == Shape{x.dim(1)}) return factor;
    return repeat_each(reshape(factor, {groups}), 0, floor_div(x.dim(1), groups));
  };
  return group_norm(x, 1, groups, per_channel(n.input(1)), per_channel(n.input(2)), n.number("epsilon", 1e-5F));
}

Value lp_normalization(NodeReader& n) {
  const Value x = promoted(n.input(0));
  const Value norm = lp_norm(x, {n.integer("axis", -1)}, n.number("p", 2));
  return cast(x / where(is_equal(norm, 0), 1, norm), n.input(0).dtype());
}

Value mean_variance_normalization(NodeReader& n) {
  const Value x = promoted(n.input(0));
  Sizes axes = n.integers("axes", {0, 2, 3});
  if (axes.empty()) axes = axes_from(x, 0);
  const Value centered = x - mean(x, axes);
  return cast(centered / (sqrt(mean(centered * centered, axes)) + n.number("epsilon", 1e-9F)), n.input(0).dtype());
}

Value lrn(NodeReader& n) {
  const int64_t size = n.integer("size");
  return local_response_norm(n.input(0), 1, size, n.number("bias", 1),
                             n.number("alpha", 1e-4F) / static_cast<double>(size), n.number("beta", 0.75));
}

constexpr Row kRows[] = {
    {"GroupNormalization", 18, group_normalization},
    {"InstanceNormalization", 1, instance_normalization},
    {"LRN", 1, lrn},
    {"LpNormalization", 1, lp_normalization},
    {"MeanVarianceNormalization", 9, mean_variance_normalization},
};

}  // namespace

Rows normalize_rows() { return kRows; }

}  // namespace ferrule::onnx
