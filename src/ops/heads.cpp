#include "ops/heads.h"

#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/range.h"

namespace ferrule {
namespace {

void expect_heads(Value x) { expect(x.rank() == 4, "expected [batch, heads, positions, depth], got {}", x.type()); }

/// Splits the heads into [groups, heads of a group].
Value grouped(Value x, const Dim& groups) {
  if (x.dim(1) == 1) return unsqueeze(x, {1});
  const Dim members = floor_div(x.dim(1), groups);
  x.builder().require_equal(members * groups, x.dim(1), "the query heads are no multiple of the key heads");
  return reshape(x, {x.dim(0), groups, members, x.dim(2), x.dim(3)});
}

}  // namespace

Value with_heads(Value x, const Dim& heads) {
  expect(x.rank() == 3, "expected [batch, positions, heads * depth], got {}", x.type());
  x.builder().require_at_least(heads, 1, "there must be a head");
  return reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)});
}

Value split_heads(Value x, const Dim& heads) { return transpose(with_heads(x, heads), {0, 2, 1, 3}); }
Value merge_heads(Value x) { return flatten(transpose(x, {0, 2, 1, 3}), 2, 4); }

Value attend(Value queries, Value keys, Value values, Value bias, const Attention& op) {
  for (const Value x : {queries, keys, values}) expect_heads(x);
  const Dim& groups = keys.dim(1);
  if (groups == queries.dim(1) || groups == 1) return attention(queries, keys, values, bias, op);
  if (bias) bias = grouped(with_rank(bias, 4), groups);
  return flatten(attention(grouped(queries, groups), unsqueeze(keys, {2}), unsqueeze(values, {2}), bias, op), 1, 3);
}

Value matmul_heads(Value x, Value y) {
  for (const Value operand : {x, y}) expect_heads(operand);
  if (y.dim(1) == x.dim(1) || y.dim(1) == 1) return matmul(x, y);
  return flatten(matmul(grouped(x, y.dim(1)), unsqueeze(y, {2})), 1, 3);
}

Value visible_keys(Value first, const Dim& queries, const Dim& keys, int64_t before, int64_t after) {
  Builder& b = first.builder();
  const Value query = first + unsqueeze(iota(b, queries), {1});
  const Value key = iota(b, keys);
  const auto reach = [&](int64_t bound) { return b.size(std::min(bound, Dim::kLimit)); };
  const Value not_early = before < 0 ? Value() : is_less_equal(query - reach(before), key);
  if (after < 0) return not_early;
  const Value not_late = is_less_equal(key, after == 0 ? query : query + reach(after));
  return not_early ? not_early & not_late : not_late;
}

Value rotate_pairs(Value x, Value cosines, Value sines, bool interleaved) {
  const Dim& pairs = cosines.dim(-1);
  const Value turning = narrow(x, -1, 0, 2 * pairs);
  const Value first = interleaved ? slice(turning, -1, 0, INT64_MAX, 2) : narrow(x, -1, 0, pairs);
  const Value second = interleaved ? slice(turning, -1, 1, INT64_MAX, 2) : narrow(x, -1, pairs, pairs);
  Values parts = {first * cosines - second * sines, first * sines + second * cosines};
  if (interleaved) parts = {reshape(stack(parts, -1), turning.shape())};
  if (const Dim rest = x.dim(-1) - 2 * pairs; rest != 0) parts.push_back(narrow(x, -1, 2 * pairs, rest));
  return concat(parts, -1);
}

}  // namespace ferrule
