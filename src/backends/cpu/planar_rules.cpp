// Finds the pools and convolutions that are quicker with vectors along the lines of a picture than across its channels.
#include <algorithm>

#include "backends/cpu/fusion.h"
#include "backends/cpu/layers.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace ferrule::cpu {
namespace {

/// The cycles that it takes to turn one element, from channels first to last or back.
constexpr double kTurn = 0.55;

bool is_pointwise(Window window) {
  std::ranges::fill(window.dilations, 1);
  return window == Window::of(Sizes(window.rank(), 1), window.channels_last);
}

/// Whether a picture lies channels first, whichever layout the graph is given.
bool lies_in_planes(Value x, const Window& window) {
  if (window.channels_last) {
    const auto* turn = x.as<Transpose>();
    if (turn == nullptr || turn->permutation.back() != 1 ||
        !std::is_sorted(turn->permutation.begin(), turn->permutation.end() - 1))
      return false;
    x = x.operand(0);
  }
  if (x.as<Cast>() || x.as<Reshape>()) x = x.operand(0);
  return x.as<Input>() || x.as<Planar>();
}

Value pool_of_planes(Value result) {
  Pool op = *result.as<Pool>();
  const Window given = op.window;
  Value x = result.operand(0);
  const double channels = x.dim(given.channel_axis()).highest();
  const double width = result.dim(given.spatial_axis(given.rank() - 1)).highest();
  if (!is_modest(given, op.overhang) || std::ranges::max(given.dilations) > 1) return {};
  // With many channels it is only to spare the turning, which costs more than a few taps do.
  const bool is_cheap = (std::ranges::max(given.kernel) <= 5 && given.strides.back() <= 2) ||
                        2 * channels <= static_cast<double>(simd::geometry().lanes);
  if (channels <= 4 ? width < 6
                    : !lies_in_planes(x, given) || !is_cheap || width * static_cast<double>(given.strides.back()) < 24)
    return {};

  op.window.channels_last = false;
  x = move_axis(x, given.channel_axis(), 1);
  // Long strides along a line are slow to stage, so the other axes shrink first.
  const bool splits = is_quicker_axis_by_axis(given) || (given.rank() > 1 && given.strides.back() > 2);
  for (int axis = 0; axis < (splits ? given.rank() : 1); ++axis)
    x = x.builder().add(Planar{splits ? along_one_axis(op, axis) : op}, {x});
  return move_axis(x, 1, given.channel_axis());
}

/// Compares estimates in cycles for each pixel of the result. Open sizes are taken to be large.
bool planes_win(Value result, bool is_wanted_in_planes) {
  const auto& [window, group_count] = *result.as<Conv>();
  const Value weights = result.operand(1);
  const auto lanes = static_cast<double>(simd::geometry().lanes);
  const auto groups = static_cast<double>(group_count);
  const double inputs = weights.dim(1).lowest();
  const double outputs = weights.dim(0).lowest() / groups;
  const auto taps = static_cast<double>(product(window.kernel));
  const auto strides = static_cast<double>(product(window.strides));
  const double staged = inputs * static_cast<double>(window.rank() == 3 ? window.kernel[0] : 1);
  if (staged > 128 && !is_pointwise(window)) return false;
  const auto size = [&](int axis) { return std::clamp(result.dim(window.spatial_axis(axis)).highest(), 1.0, 4096.0); };
  const auto vectors = [&](double count) { return std::ceil(count / lanes); };

  double width = size(window.rank() - 1);
  const double plane = width * (window.rank() > 1 ? size(window.rank() - 2) : 1);
  if (is_pointwise(window)) width = plane * (window.rank() == 3 ? size(0) : 1);
  const double products = outputs * (inputs * taps * (outputs > 2 ? 0.6 : 1.1) + 3) * vectors(width) / width;
  const double staging =
      is_pointwise(window) ? (inputs + outputs) * 0.15 + 200 / width
                           : staged * (strides * (window.strides.back() > 2 ? 1 : 0.2) + 300 / std::min(plane, 1500.0));
  double planar = groups * (products + staging);

  const double tiles = inputs * taps * std::max(vectors(outputs) / 2, 0.65) + taps / 4 + 3;
  const double dots = outputs * (taps * vectors(inputs) + 10);
  const bool has_winograd = window.kernel == Sizes{3, 3} && strides == 1 && groups == 1 && inputs >= lanes;
  double turned = groups * std::min(has_winograd ? tiles / 2 : tiles, dots);
  const bool is_depthwise = inputs == 1 && groups > (window.rank() == 3 ? 7 : 1);
  if (is_depthwise || (groups > 1 && has_narrow_groups(*result.as<Conv>(), weights))) {
    const double each = std::ranges::max(window.dilations) > 1 ? 1.4 : 0.7;
    turned = vectors(groups * outputs) * (inputs * taps * each + 2 + (window.rank() == 3 ? 10 * staged : 0));
    if (outputs > inputs) turned += 2 * groups * outputs * strides;  // Each input is repeated.
  }
  if (groups * inputs > 1)
    (lies_in_planes(result.operand(0), window) ? turned : planar) += kTurn * groups * inputs * strides;
  if (groups * outputs > 1) (is_wanted_in_planes ? turned : planar) += kTurn * groups * outputs;
  return planar < turned;
}

Value conv_of_planes(Value result, const Sources& wanted_in_planes) {
  const auto& [given, groups] = *result.as<Conv>();
  Values in = result.node->inputs;
  const auto is_wanted = [&](const auto& source) { return std::ranges::binary_search(wanted_in_planes, source); };
  if (!is_modest(given, {}) || !is_constant(in[1].shape()) || product(in[1].shape()) == 0 ||
      !planes_win(result, std::ranges::any_of(result.node->sources, is_wanted)))
    return {};
  Window window = given;
  window.channels_last = false;
  in[0] = move_axis(in[0], given.channel_axis(), 1);
  if (!is_pointwise(window))
    return move_axis(result.builder().add(Planar{Conv{window, groups}}, in), 1, given.channel_axis());

  // A plane is then one long line, and with many inputs the layer is a product of matrices.
  Shape shape = in[0].shape();
  shape[1] = in[1].dim(0);
  const Dim inputs = in[1].dim(1);
  in[0] = flatten(in[0], 2, in[0].rank());
  if (inputs.value() <= 8) {
    in[1] = flatten(in[1], 2, in[1].rank());
    return move_axis(reshape(result.builder().add(Planar{Conv{Window::of({1}), groups}}, in), shape), 1,
                     given.channel_axis());
  }
  const Value planes = reshape(in[0], {shape[0], groups, inputs, in[0].dim(2)});
  const Value sums = reshape(matmul(reshape(in[1], {groups, floor_div(shape[1], groups), inputs}), planes), shape);
  return move_axis(in.size() > 2 ? sums + along(in[2], sums, 1) : sums, 1, given.channel_axis());
}

/// The nodes of the user's file that are channels-first convolutions, and make an output of the graph, sorted.
Sources last_convolutions(const Graph& graph) {
  Sources sources;
  for (Value value : graph.outputs) {
    while (value.as<Cast>() || value.as<Unary>() || value.as<Activation>()) value = value.operand(0);
    const Window* window = value.as<Conv>()            ? &value.as<Conv>()->window
                           : value.as<ConvTranspose>() ? &value.as<ConvTranspose>()->window
                                                       : nullptr;
    if (window != nullptr && !window->channels_last)
      sources.insert(sources.end(), value.node->sources.begin(), value.node->sources.end());
  }
  std::ranges::sort(sources);
  return sources;
}

}  // namespace

Rules planar_rules(const Graph& graph) {
  using namespace patterns;
  const Pattern x([](Value value) { return value.dtype() == DType::f32 && !value.node->is_constant; }, {});
  const Pattern pooled = made_by<Pool>({x});
  const Pattern convolution = made_by<Conv>({x});
  return {
      {"pool-of-planes", pooled, [=](const Match& m) { return pool_of_planes(m[pooled]); }},
      {"conv-of-planes", convolution,
       [=, last = last_convolutions(graph)](const Match& m) { return conv_of_planes(m[convolution], last); }},
  };
}

}  // namespace ferrule::cpu
