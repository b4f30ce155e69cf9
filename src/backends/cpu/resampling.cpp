// Resizing, sampling and pooling of regions. Each lists the taps of its outputs, and `simd::mix` sums them.
#include "ops/resampling.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/layers.h"
#include "backends/cpu/simd/layers.h"
#include "backends/cpu/slices.h"
#include "ops/roi.h"

namespace ferrule::cpu {
namespace {

using simd::Tap;

constexpr auto kTapBytes = static_cast<int64_t>(sizeof(Tap));

/// `simd::mix`, or with `least` `simd::largest_tap`, for pixels whose channels are `stride` apart.
void mix_pixels(const float* in, int64_t stride, std::span<const Tap> taps, int64_t count, int64_t channels, float* out,
                std::optional<float> least = std::nullopt) {
  if (stride == 1 || channels == 1)
    return least ? simd::largest_tap(in, taps, *least, channels, out) : simd::mix(in, taps, count, channels, out);
  for (int64_t channel = 0; channel < channels; ++channel, in += stride, ++out) {
    if (least) {
      float largest = *least;
      for (const Tap& tap : taps) largest = std::max(largest, in[tap.offset] * tap.weight);
      *out = largest;
      continue;
    }
    float* to = out;
    for (size_t first = 0; first < taps.size(); first += count, to += channels) {
      float sum = 0;
      for (const Tap& tap : taps.subspan(first, count)) sum += in[tap.offset] * tap.weight;
      *to = sum;
    }
  }
}

/// Each row is one slice of the result. Along the last axis, where a slice is one number, some lines at a time are
/// turned so that vectors run across them.
class ResampleTask final : public Task {
 public:
  static bool accepts(size_t /*operand*/, const View& /*view*/) { return false; }

  ResampleTask(const Resample& op, std::span<const View> operands)
      : size_(operands[0].shape[op.axis]),
        slices_(operands[1].shape[0]),
        taps_(operands[1].shape[1]),
        slice_(product(std::span(operands[0].shape).subspan(op.axis + 1))) {
    name = "resample";
    rows = operands.back().size() / slice_;
    if (slice_ == 1 && rows >= 8 * slices_ && size_ <= 4 * slices_ * taps_) {
      turned_lines_ = std::min<int64_t>(size_ + slices_ <= 160 ? 64 : 16, rows / slices_);
      row_grain = slices_;
    }
    list_bytes_ = round_up(slices_ * taps_ * kTapBytes, 64);
    scratch_bytes = list_bytes_ + turned_lines_ * (size_ + slices_) * kFloat;
    cycles = (pass_cycles(operands.back().size()) + static_cast<double>(rows)) * static_cast<double>(taps_) / 2;
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    const std::span list(reinterpret_cast<Tap*>(frame.scratch), slices_ * taps_);
    const int64_t slice = std::max(slice_, turned_lines_);
    for (int64_t i = 0; i < std::ssize(list); ++i)
      list[i] = {checked_index(element<int64_t>(frame.operands[1], i), size_) * slice,
                 element<float>(frame.operands[2], i)};
    if (turned_lines_ > 0) return run_turned(frame, list, {range.begin / slices_, range.end / slices_});
    for_each_item(range, slices_, [&](int64_t outer, Range part) {
      simd::mix(frame.at(0) + outer * size_ * slice_, list.subspan(part.begin * taps_, part.size() * taps_), taps_,
                slice_, frame.at(3) + (outer * slices_ + part.begin) * slice_);
    });
  }

 private:
  void run_turned(const Frame& frame, std::span<const Tap> list, Range lines) const {
    auto* in = reinterpret_cast<float*>(frame.scratch + list_bytes_);
    float* out = in + turned_lines_ * size_;
    const std::array<int64_t, 2> turned = {1, turned_lines_};
    for (int64_t line = lines.begin; line < lines.end; line += turned_lines_) {
      const int64_t count = std::min(turned_lines_, lines.end - line);
      if (count < turned_lines_) std::fill_n(in, turned_lines_ * size_, 0.0F);
      copy_box(kFloat, std::array{count, size_}, frame.at(0) + line * size_, std::array{size_, int64_t{1}}, in, turned);
      simd::mix(in, list, taps_, turned_lines_, out);
      copy_box(kFloat, std::array{count, slices_}, out, turned, frame.at(3) + line * slices_,
               std::array{slices_, int64_t{1}});
    }
  }

  int64_t size_;
  int64_t slices_;
  int64_t taps_;
  int64_t slice_;
  int64_t turned_lines_ = 0;
  int64_t list_bytes_;
};

/// Each row is one point. The taps of some points at a time are multiplied out, one axis after another.
class SampleTask final : public Task {
 public:
  SampleTask(const Sample& op, std::span<const View> operands)
      : op_(op), shape_(operands[0].shape), strides_(operands[0].strides) {
    const int64_t each = op.filter.kind == Filter::Kind::nearest ? 1 : 2 * op.filter.radius();
    for (size_t axis = 2; axis < shape_.size(); ++axis) taps_ *= each;
    name = "sample";
    rows = operands[1].size();
    scratch_bytes = taps_ * (kPointsAtOnce * kTapBytes + static_cast<int64_t>(sizeof(simd::TapOfPoints)));
    cycles = (pass_cycles(operands.back().size()) + 4 * static_cast<double>(rows)) * static_cast<double>(taps_);
    if (strides_.back() != 1) cycles += 2 * static_cast<double>(operands.back().size() * taps_);
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    auto* list = reinterpret_cast<Tap*>(frame.scratch);
    auto* taps = reinterpret_cast<simd::TapOfPoints*>(list + kPointsAtOnce * taps_);
    std::array<float, kPointsAtOnce> coordinates = {};
    for (int64_t first = range.begin; first < range.end; first += kPointsAtOnce) {
      const int64_t points = std::min(kPointsAtOnce, range.end - first);
      taps->weights.fill(1);
      for (int64_t i = 0, pictures = shape_[0], stride = strides_[0]; i < kPointsAtOnce; ++i)
        taps->offsets[i] =
            position(element<int64_t>(frame.operands[1], first + std::min(i, points - 1)), pictures) * stride;
      for (int64_t axis = 1, made = 1; axis + 1 < std::ssize(shape_); ++axis) {
        std::memcpy(coordinates.data(), frame.operands[1 + axis] + first * kFloat, points * kFloat);
        made =
            simd::extend_taps({op_.filter, op_.border, shape_[axis], strides_[axis]}, coordinates.data(), made, taps);
      }
      for (int64_t tap = 0, each = taps_; tap < each; ++tap) {
        for (int64_t i = 0; i < points; ++i) list[i * each + tap] = {taps[tap].offsets[i], taps[tap].weights[i]};
      }
      mix_pixels(frame.at(0), strides_.back(), std::span(list, points * taps_), taps_, shape_.back(),
                 frame.at(frame.operands.size() - 1) + first * shape_.back());
    }
  }

 private:
  static constexpr int64_t kPointsAtOnce = simd::TapOfPoints::kPoints;

  const Sample& op_;
  Sizes shape_;
  Sizes strides_;
  int64_t taps_ = 1;
};

/// Each row is one region.
class RegionTask final : public Task {
 public:
  RegionTask(const RoiPool& op, std::span<const View> operands)
      : op_(op), shape_(operands[0].shape), strides_(operands[0].strides) {
    name = "regions";
    rows = operands[1].shape[0];
    cycles = 16 * pass_cycles(operands.back().size());
  }

  void run(const Frame& frame, Range range, Range /*columns*/) const override {
    const int64_t channels = shape_[3];
    float* out = frame.at(3) + range.begin * op_.rows * op_.columns * channels;
    std::vector<Tap> taps;
    for (int64_t region = range.begin; region < range.end; ++region) {
      const int64_t image = RoiPool::checked_image(element<int64_t>(frame.operands[2], region), shape_[0]);
      const float* picture = frame.at(0) + image * strides_[0];
      const auto corner = [&](int i) { return element<float>(frame.operands[1], 4 * region + i); };
      const std::vector<RoiPool::Cell> across = op_.cells(corner(0), corner(2), op_.columns, shape_[2]);
      for (const RoiPool::Cell& row : op_.cells(corner(1), corner(3), op_.rows, shape_[1])) {
        for (const RoiPool::Cell& column : across) {
          const bool takes_mean = op_.kind == RoiPool::Kind::align_mean;
          const double factor = takes_mean ? 1 / (row.points * column.points) : 1;
          taps.clear();
          for (const auto& [y, y_weight] : row.taps) {
            for (const auto& [x, x_weight] : column.taps)
              taps.push_back({y * strides_[1] + x * strides_[2], static_cast<float>(y_weight * x_weight * factor)});
          }
          const float least = taps.empty() || row.has_outside || column.has_outside ? 0 : -HUGE_VALF;
          mix_pixels(picture, strides_[3], taps, std::ssize(taps), channels, out,
                     takes_mean && !taps.empty() ? std::nullopt : std::optional(least));
          out += channels;
        }
      }
    }
  }

 private:
  const RoiPool& op_;
  Sizes shape_;
  Sizes strides_;
};

/// Where only a small part of a picture is read, it is read where it lies and not first turned channels last.
template <class Op, class T>
class PictureKernel final : public Kernel {
 public:
  PictureKernel(const Node& node, double taps)
      : op_(*node.op.as<Op>()),
        is_sparse_(3 * taps * product(node.type().shape).highest() < product(node.inputs[0].shape()).lowest()) {}

  bool accepts(size_t operand, const View& /*view*/) const override { return operand == 0 && is_sparse_; }

  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& /*sizes*/) const override {
    return std::make_unique<T>(op_, operands);
  }

 private:
  const Op& op_;
  bool is_sparse_;
};

}  // namespace

std::unique_ptr<Kernel> resampling_kernel(const Node& node) {
  if (node.results.empty() || node.type().dtype != DType::f32) return nullptr;
  if (const auto* op = node.op.as<RoiPool>(); op != nullptr && op->channels_last)
    return std::make_unique<PictureKernel<RoiPool, RegionTask>>(node, 16);
  if (const auto* op = node.op.as<Sample>()) {
    const double taps = std::pow(2 * op->filter.radius(), node.inputs[0].rank() - 2);
    return std::make_unique<PictureKernel<Sample, SampleTask>>(node, taps);
  }
  return plain_kernel<Resample, ResampleTask>(node);
}

}  // namespace ferrule::cpu
