// Group norms, in forms that pass over a large picture as few times as can be.
#include "backends/cpu/fusion.h"
#include "ops/rearrange.h"
#include "ops/reduce.h"
#include "ops/whole.h"

namespace ferrule::cpu {
namespace {

/// PyTorch exports a group norm as an instance norm of [batch, groups, all else].
Value norm_of_picture(Value x, Value norm) {
  const GroupNorm& op = *norm.as<GroupNorm>();
  if (x.rank() < 3 || norm.rank() != 3 || op.axis != 1 || norm.dim(0) != x.dim(0) || norm.dim(1) != op.groups)
    return {};
  const Dim width = floor_div(x.dim(1), op.groups);
  if (width * op.groups != x.dim(1) || norm.operand(1).rank() != 1 || norm.operand(2).rank() != 1) return {};
  return x.builder().add(op, {x, repeat_each(norm.operand(1), -1, width), repeat_each(norm.operand(2), -1, width)});
}

}  // namespace

Value lower_with_channels_last(const GroupNorm& op, const Values& in) {
  const Value x = in[0];
  const Dim width = floor_div(x.dim(-1), op.groups);
  const Axes axes = axis_range(1, x.rank() - 1);
  const auto group_mean = [&](Value y) {
    const Value by_channel = mean(y, Sizes(axes.begin(), axes.end()));
    const Value by_group = mean(reshape(by_channel, {x.dim(0), op.groups, width}), {2});
    return reshape(repeat_each(by_group, -1, width), by_channel.shape());
  };
  const Value center = group_mean(x);
  const Value distance = center - x;  // Unlike x - center below, so that neither has to be stored.
  return (x - center) * (in[1] / sqrt(group_mean(distance * distance) + op.epsilon)) + in[2];
}

Rules group_norm_rules() {
  using namespace patterns;
  const Pattern x;
  const Pattern norm = made_by<GroupNorm>({made_by<Reshape>({x})});
  return {
      {"find-group-norm", made_by<Reshape>({norm}), [=](const Match& m) { return norm_of_picture(m[x], m[norm]); }}};
}

}  // namespace ferrule::cpu
