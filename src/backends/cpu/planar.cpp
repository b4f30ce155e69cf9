// Pools and depthwise convolutions whose vectors run along the lines of a channels-first picture. That suits few
// channels, and a picture that would otherwise be turned for one cheap step.
#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/layers.h"
#include "backends/cpu/simd/layers.h"
#include "ops/conv.h"
#include "ops/pool.h"

namespace ferrule::cpu {
namespace {

/// Each row is one line of the result. The pixels that a tile of it reads are staged with their padding, and each line
/// sorted by its pixels' remainders modulo the stride, so that every tap reads adjacent ones.
class PlanarTask final : public Task {
 public:
  PlanarTask(const Op& op, std::span<const View> operands, Bindings& sizes)
      : pool_(op.as<Pool>()), channels_(operands[0].shape[1]) {
    const Window& window = pool_ != nullptr ? pool_->window : op.as<Conv>()->window;
    const std::vector<simd::Axis> axes = axes_of(window, operands[0], operands.back(), 2, sizes);
    x_ = axes.back();
    if (axes.size() > 1) y_ = axes[0];
    width_ = std::min<int64_t>(x_.output, 1024);
    phase_ = round_up(ceil_div(x_.span(width_), x_.stride), 16);
    pitch_ = phase_ * x_.stride;
    lines_ = ceil_div(y_.output, ceil_div(y_.output, std::max(kStagedFloats / (pitch_ * y_.stride), 2 * y_.kernel)));
    for (int64_t tap = 0; tap < y_.kernel * x_.kernel; ++tap) {
      const int64_t column = tap % x_.kernel * x_.dilation;
      offsets_.push_back(tap / x_.kernel * y_.dilation * pitch_ + column % x_.stride * phase_ + column / x_.stride);
    }
    if (pool_ != nullptr && (pool_->kind == Pool::Kind::mean || pool_->kind == Pool::Kind::padded_mean)) {
      add_factors(y_, axes.size() > 1 ? sizes(window.after[0]) : 0);
      add_factors(x_, sizes(window.after.back()));
    }
    name = pool_ != nullptr ? "pool of planes" : "depthwise of planes";
    rows = operands.back().rows();
    columns = x_.output;
    column_grain = width_;
    scratch_bytes = (y_.span(lines_) * pitch_ + std::ssize(offsets_) + 16) * kFloat;
    cycles = pass_cycles(operands[0].size()) +
             pass_cycles(operands.back().size()) * static_cast<double>(offsets_.size()) / 3;
  }

  void run(const Frame& frame, Range range, Range wanted) const override {
    auto* staged = reinterpret_cast<float*>(frame.scratch);
    float* weights = staged + y_.span(lines_) * pitch_;
    std::fill_n(weights, offsets_.size(), 1.0F);
    simd::Stencil stencil = {.in = {staged, pitch_ * y_.stride}, .offsets = offsets_};
    if (pool_ == nullptr || pool_->kind != Pool::Kind::max) stencil.weights = weights;
    std::array<Range, 2> filled = {Range(), Range{-1, -1}};
    for_each_item(range, y_.output, [&](int64_t plane, Range lines) {
      if (pool_ == nullptr) {  // A constant's elements may be unaligned.
        const size_t bytes = offsets_.size() * kFloat;
        std::memcpy(weights, frame.operands[1] + plane % channels_ * bytes, bytes);
        if (frame.operands.size() > 3)
          std::memcpy(&stencil.bias, frame.operands[2] + plane % channels_ * kFloat, kFloat);
      }
      for (int64_t column = wanted.begin; column < wanted.end; column += width_) {
        for (int64_t line = lines.begin; line < lines.end; line += lines_) {
          stencil.out = {frame.at(frame.operands.size() - 1) + (plane * y_.output + line) * x_.output + column,
                         x_.output, std::min(lines_, lines.end - line), std::min(width_, wanted.end - column)};
          if (!factors_.empty()) stencil.factors = {&factors_[line], &factors_[y_.output + column]};
          stage(frame.at(0) + plane * y_.input * x_.input, line, column, staged, filled);
          simd::apply_stencil(stencil);
        }
      }
    });
  }

 private:
  static constexpr int64_t kStagedFloats = 6 << 10;

  void add_factors(const simd::Axis& axis, int64_t after) {
    const bool counts_padding = pool_->kind == Pool::Kind::padded_mean;
    for (int64_t place = 0; place < axis.output; ++place) {
      const int64_t first = counts_padding ? axis.start(place) : std::max<int64_t>(axis.start(place), 0);
      const int64_t end = std::min(axis.start(place) + axis.kernel, axis.input + (counts_padding ? after : 0));
      factors_.push_back(1 / static_cast<float>(std::max<int64_t>(end - first, 1)));
    }
  }

  /// `filled` is the part of the staged lines and columns that is not padding.
  void stage(float* plane, int64_t line, int64_t column, float* staged, std::array<Range, 2>& filled) const {
    const auto inside = [](const simd::Axis& axis, int64_t place, int64_t count) {
      return Range{std::max<int64_t>(-axis.start(place), 0),
                   std::min(axis.span(count), axis.input - axis.start(place))};
    };
    const auto [down, across] = std::array{inside(y_, line, lines_), inside(x_, column, width_)};
    const float padding = pool_ != nullptr && pool_->kind == Pool::Kind::max ? -HUGE_VALF : 0;
    const auto pad = [&](int64_t first, int64_t end) {
      copy_box(kFloat, std::array{(end - first) * pitch_}, &padding, std::array{int64_t{0}}, staged + first * pitch_,
               std::array{int64_t{1}});
    };
    if (across != filled[1] || down.size() <= 0) {
      pad(0, y_.span(lines_));
    } else {
      pad(filled[0].begin, down.begin);
      pad(down.end, filled[0].end);
    }
    filled = {down, down.size() > 0 ? across : Range{-1, -1}};
    if (down.size() <= 0 || across.size() <= 0) return;
    float* first = plane + (y_.start(line) + down.begin) * x_.input + x_.start(column) + across.begin;
    const auto place_of = [&](int64_t i) {
      return staged + down.begin * pitch_ + i % x_.stride * phase_ + i / x_.stride;
    };
    if (x_.stride == 2) {
      return simd::deal_columns({first, x_.input, down.size(), across.size()}, place_of(across.begin),
                                place_of(across.begin + 1), pitch_);
    }
    for (int64_t i = 0; i < std::min(x_.stride, across.size()); ++i) {
      copy_box(kFloat, std::array{down.size(), ceil_div(across.size() - i, x_.stride)}, first + i,
               std::array{x_.input, x_.stride}, place_of(across.begin + i), std::array{pitch_, int64_t{1}});
    }
  }

  const Pool* pool_;
  int64_t channels_;
  simd::Axis y_;
  simd::Axis x_;
  int64_t lines_;  ///< Of a tile, like the width.
  int64_t width_;
  int64_t phase_;  ///< The staged pixels of one remainder.
  int64_t pitch_;
  Sizes offsets_;
  std::vector<float> factors_;  ///< Of a mean, for each line and then for each column.
};

class PlanarKernel final : public Kernel {
 public:
  explicit PlanarKernel(const Op& op) : op_(op) {}

  std::unique_ptr<Task> bind(std::span<const View> operands, Bindings& sizes) const override {
    return std::make_unique<PlanarTask>(op_, operands, sizes);
  }

 private:
  const Op& op_;
};

}  // namespace

std::unique_ptr<Kernel> planar_kernel(const Node& node) {
  const auto* planar = node.op.as<Planar>();
  return planar != nullptr ? std::make_unique<PlanarKernel>(planar->op) : nullptr;
}

}  // namespace ferrule::cpu
