// Pools and convolutions whose vectors run along the lines of a channels-first picture. That suits few channels, and a
// picture that would otherwise be turned for one cheap step.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "backends/cpu/layers.h"
#include "backends/cpu/simd/layers.h"
#include "ops/conv.h"
#include "ops/pool.h"

namespace ferrule::cpu {
namespace {

/// Each row is one line of all the results of a group. The pixels that a tile of it reads are staged with their
/// padding, one plane after another, and each line sorted by its pixels' remainders modulo the stride, so that every
/// tap reads adjacent ones.
class PlanarTask final : public Task {
 public:
  PlanarTask(const Op& op, std::span<const View> operands, Bindings& sizes)
      : pool_(op.as<Pool>()),
        groups_(pool_ != nullptr ? operands[0].shape[1] : op.as<Conv>()->groups),
        in_size_(operands[0].size()),
        inputs_(operands[0].shape[1] / groups_),
        outputs_(operands.back().shape[1] / groups_) {
    const Window& window = pool_ != nullptr ? pool_->window : op.as<Conv>()->window;
    std::vector<simd::Axis> axes = axes_of(window, operands[0], operands.back(), 2, sizes);
    axes.insert(axes.begin(), 3 - axes.size(), simd::Axis());
    std::tie(z_, y_, x_) = std::tie(axes[0], axes[1], axes[2]);
    const int64_t planes = inputs_ * z_.kernel;
    width_ = std::min(x_.output, std::clamp<int64_t>(round_up(kStagedFloats / (planes * y_.kernel), 64), 256, 1024));
    phase_ = round_up(ceil_div(x_.span(width_), x_.stride), 16);
    pitch_ = phase_ * x_.stride;
    lines_ = ceil_div(y_.output,
                      ceil_div(y_.output, std::max(kStagedFloats / (planes * pitch_ * y_.stride), 2 * y_.span(1))));
    plane_ = y_.span(lines_) * pitch_ | 16;  // An odd number of cache lines spreads the planes over the sets.
    for (const int64_t line : offsets({planes, y_.kernel}, {plane_, y_.dilation * pitch_})) {
      for (int64_t column = 0; column < x_.span(1); column += x_.dilation)
        offsets_.push_back(line + column % x_.stride * phase_ + column / x_.stride);
    }
    // Many planes of some sizes would crowd one set of the cache.
    if (const int64_t area = y_.input * x_.input; x_.stride == 1 && planes <= 8) {
      offsets_in_place_ = offsets({inputs_, z_.kernel, y_.kernel, x_.kernel},
                                  {z_.input * area, z_.dilation * area, y_.dilation * x_.input, x_.dilation});
    }
    if (pool_ != nullptr && pool_->kind != Pool::Kind::max) ones_.assign(offsets_.size(), 1);
    if (pool_ != nullptr && (pool_->kind == Pool::Kind::mean || pool_->kind == Pool::Kind::padded_mean)) {
      Sizes after = sizes(window.after);
      after.insert(after.begin(), 3 - after.size(), 0);
      column_factors_ = factors_along(x_, after[2]);
      for (const float outer : factors_along(z_, after[0])) {
        for (const float inner : factors_along(y_, after[1])) line_factors_.push_back(outer * inner);
      }
    }
    name = pool_ != nullptr ? "pool of planes" : "conv of planes";
    rows = operands.back().rows() / outputs_;
    columns = x_.output;
    column_grain = width_;
    filled_at_ = (planes * plane_ + 16) * kFloat;
    scratch_bytes = filled_at_ + planes * static_cast<int64_t>(sizeof(Filled));
    cycles = pass_cycles(operands[0].size()) +
             pass_cycles(operands.back().size()) * static_cast<double>(offsets_.size()) / 4;
  }

  void run(const Frame& frame, Range range, Range wanted) const override {
    std::ranges::fill(filled_parts(frame), Filled{Range(), Range{-1, -1}});
    const int64_t out_plane = y_.output * x_.output;
    simd::Stencil stencil = {.outputs = outputs_, .out_stride = z_.output * out_plane};
    stencil.weights = reinterpret_cast<const std::byte*>(ones_.empty() ? nullptr : ones_.data());
    for_each_item(range, y_.output, [&](int64_t item, Range lines) {
      const auto [group, layer] = std::div(item, z_.output);
      if (pool_ == nullptr) {
        const int64_t first_output = group % groups_ * outputs_;
        stencil.weights = frame.operands[1] + first_output * std::ssize(offsets_) * kFloat;
        if (frame.operands.size() > 3) stencil.biases = frame.operands[2] + first_output * kFloat;
      }
      float* out = frame.at(frame.operands.size() - 1) + group * outputs_ * stencil.out_stride + layer * out_plane;
      for (int64_t column = wanted.begin; column < wanted.end; column += width_) {
        for (int64_t line = lines.begin; line < lines.end; line += lines_) {
          stencil.out = {out + line * x_.output + column, x_.output, std::min(lines_, lines.end - line),
                         std::min(width_, wanted.end - column)};
          if (!line_factors_.empty())
            stencil.factors = {&line_factors_[layer * y_.output + line], &column_factors_[column]};
          fetch(frame, group, layer, line, column, stencil);
          simd::apply_stencil(stencil);
        }
      }
    });
  }

 private:
  static constexpr int64_t kStagedFloats = 6 << 10;

  /// The lines and columns of a staged plane that are not padding.
  using Filled = std::array<Range, 2>;

  std::vector<float> factors_along(const simd::Axis& axis, int64_t after) const {
    const bool counts_padding = pool_->kind == Pool::Kind::padded_mean;
    std::vector<float> factors;
    for (int64_t place = 0; place < axis.output; ++place) {
      const int64_t first = counts_padding ? axis.start(place) : std::max<int64_t>(axis.start(place), 0);
      const int64_t end = std::min(axis.start(place) + axis.kernel, axis.input + (counts_padding ? after : 0));
      factors.push_back(1 / static_cast<float>(std::max<int64_t>(end - first, 1)));
    }
    return factors;
  }

  std::span<Filled> filled_parts(const Frame& frame) const {
    return {reinterpret_cast<Filled*>(frame.scratch + filled_at_), static_cast<size_t>(inputs_ * z_.kernel)};
  }

  /// Gives a stencil the pixels for its tile, where they lie if it reads no padding and nothing beyond the input.
  void fetch(const Frame& frame, int64_t group, int64_t layer, int64_t line, int64_t column,
             simd::Stencil& stencil) const {
    const auto is_inside = [](const simd::Axis& axis, int64_t place, int64_t count) {
      return axis.start(place) >= 0 && axis.start(place) + axis.span(count) <= axis.input;
    };
    const auto plane_at = [&](int64_t channel, int64_t z) {
      return ((group * inputs_ + channel) * z_.input + z) * y_.input * x_.input;
    };
    if (!offsets_in_place_.empty() && is_inside(z_, layer, 1) && is_inside(y_, line, stencil.out.rows) &&
        is_inside(x_, column, stencil.out.columns)) {
      const int64_t first = plane_at(0, z_.start(layer)) + y_.start(line) * x_.input + x_.start(column);
      const int64_t pitch = y_.stride * x_.input;
      if (first + (stencil.out.rows - 1) * pitch + offsets_in_place_.back() + round_up(stencil.out.columns, 16) <=
          in_size_) {
        std::tie(stencil.in, stencil.offsets) =
            std::tuple(simd::Source{frame.at(0) + first, pitch}, std::span(offsets_in_place_));
        return;
      }
    }
    auto* staged = reinterpret_cast<float*>(frame.scratch);
    std::tie(stencil.in, stencil.offsets) = std::tuple(simd::Source{staged, pitch_ * y_.stride}, std::span(offsets_));
    for (int64_t channel = 0, i = 0; channel < inputs_; ++channel) {
      for (int64_t z = z_.start(layer); z < z_.start(layer) + z_.span(1); z += z_.dilation, ++i) {
        float* plane = z < 0 || z >= z_.input ? nullptr : frame.at(0) + plane_at(channel, z);
        stage(plane, line, column, staged + i * plane_, filled_parts(frame)[i]);
      }
    }
  }

  /// A plane that is null is all padding.
  void stage(float* plane, int64_t line, int64_t column, float* staged, Filled& filled) const {
    const auto inside = [](const simd::Axis& axis, int64_t place, int64_t count) {
      return Range{std::max<int64_t>(-axis.start(place), 0),
                   std::min(axis.span(count), axis.input - axis.start(place))};
    };
    const auto [down, across] =
        std::array{plane != nullptr ? inside(y_, line, lines_) : Range(), inside(x_, column, width_)};
    const float padding = pool_ != nullptr && pool_->kind == Pool::Kind::max ? -HUGE_VALF : 0;
    const auto pad = [&](int64_t first, int64_t end) {
      if (first < end)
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
  int64_t groups_;
  int64_t in_size_;
  int64_t inputs_;  ///< Of a group, like the outputs.
  int64_t outputs_;
  simd::Axis z_;
  simd::Axis y_;
  simd::Axis x_;
  int64_t lines_;  ///< Of a tile, like the width.
  int64_t width_;
  int64_t phase_;  ///< The staged pixels of one remainder.
  int64_t pitch_;
  int64_t plane_;
  int64_t filled_at_;
  Sizes offsets_;
  Sizes offsets_in_place_;
  std::vector<float> ones_;          ///< The weights of a sum or a mean.
  std::vector<float> line_factors_;  ///< Of a mean.
  std::vector<float> column_factors_;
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
