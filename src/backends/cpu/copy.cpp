#include <algorithm>
#include <array>

#include "backends/cpu/kernels.h"

namespace ferrule::cpu {
namespace {

using Axis = simd::Repeat;
using AxisStore = std::array<Axis, 64>;  // No tensor has more axes that are longer than 1.

/// The axes of a copy in the order for `simd::copy`: at least two, with strides in bytes. A few adjacent elements
/// may become one of a greater width.
std::span<Axis> arrange(AxisStore& store, int64_t& width, std::span<const int64_t> sizes, std::span<const int64_t> from,
                        std::span<const int64_t> to) {
  size_t count = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis] != 1) store[count++] = {sizes[axis], from[axis] * width, to[axis] * width};
  }
  // Write in order, and merge the axes that then follow on from each other on both sides.
  const std::span sorted = std::span(store).first(std::exchange(count, 0));
  std::ranges::sort(sorted, std::greater(), &Axis::to);
  for (const Axis axis : sorted) {
    const bool follows =
        count > 0 && store[count - 1].from == axis.from * axis.count && store[count - 1].to == axis.to * axis.count;
    const int64_t outer = follows ? store[--count].count : 1;
    store[count++] = {outer * axis.count, axis.from, axis.to};
  }
  if (count > 1 && store[count - 1].from == width && store[count - 1].to == width &&
      simd::is_element_width(width * store[count - 1].count)) {
    width *= store[--count].count;
  }
  if (count == 0) store[count++] = {1, width, width};
  if (count == 1) store[count++] = std::exchange(store[0], Axis{1, 0, 0});
  // The last but one is the axis that is adjacent in the source, if the last is not.
  const std::span axes = std::span(store).first(count);
  const auto adjacent = std::ranges::find(axes, width, &Axis::from);
  if (axes.back().from != width && adjacent != axes.end()) std::rotate(adjacent, adjacent + 1, axes.end() - 1);
  return axes;
}

class CopyTask final : public Task {
 public:
  CopyTask(const View& from, const View& to) : width_(static_cast<int64_t>(size_of(from.dtype))) {
    AxisStore store;
    const std::span axes = arrange(store, width_, from.shape, from.strides, to.strides);
    axes_.assign(axes.begin(), axes.end());
    // Threads cut the outermost axis that is long enough to share evenly.
    cut_ = std::ranges::max_element(axes, {}, [](const Axis& axis) { return std::min<int64_t>(axis.count, 24); }) -
           axes.begin();
    name = "copy";
    // It takes in the axes before it, so that each thread writes one stretch, but leaves the last two to be transposed.
    outer_ = std::min(cut_, axes.size() - 2);
    rows = axes[cut_].count;
    for (const Axis& axis : axes.first(outer_)) rows *= axis.count;
    cycles = pass_cycles(std::max(from.size(), from.bytes() / kFloat));
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    if (range.size() == rows) return simd::copy(width_, axes_, frame.operands[0], frame.operands[1]);
    AxisStore axes;
    std::ranges::copy(axes_, axes.begin());
    for_each_item(range, axes_[cut_].count, [&](int64_t item, Range part) {
      const std::byte* from = frame.operands[0] + part.begin * axes[cut_].from;
      std::byte* to = frame.operands[1] + part.begin * axes[cut_].to;
      for (size_t i = outer_; i-- > 0; item /= axes_[i].count) {
        from += item % axes_[i].count * axes[i].from;
        to += item % axes_[i].count * axes[i].to;
      }
      axes[cut_].count = part.size();
      simd::copy(width_, std::span(axes).first(axes_.size()).subspan(outer_), from, to);
    });
  }

 private:
  int64_t width_;
  std::vector<Axis> axes_;
  size_t cut_;
  size_t outer_;
};

}  // namespace

std::unique_ptr<Task> copy_task(const View& from, const View& to) { return std::make_unique<CopyTask>(from, to); }

void copy_box(size_t width, std::span<const int64_t> sizes, const void* from, std::span<const int64_t> from_strides,
              void* to, std::span<const int64_t> to_strides) {
  if (std::ranges::any_of(sizes, [](int64_t size) { return size <= 0; })) return;
  AxisStore store;
  auto bytes = static_cast<int64_t>(width);
  const std::span axes = arrange(store, bytes, sizes, from_strides, to_strides);
  simd::copy(bytes, axes, static_cast<const std::byte*>(from), static_cast<std::byte*>(to));
}

Sizes broadcast_strides(const View& view, size_t rank) {
  Sizes strides(rank);
  for (size_t i = 1; i <= view.shape.size(); ++i)
    strides[rank - i] = view.shape.end()[-i] == 1 ? 0 : view.strides.end()[-i];
  return strides;
}

}  // namespace ferrule::cpu
