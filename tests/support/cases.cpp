#include "support/cases.h"

#include <cmath>
#include <numeric>

#include "ops/activation.h"
#include "ops/attention.h"
#include "ops/conv.h"
#include "ops/conv_transpose.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pool.h"
#include "ops/quantized.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "ops/resampling.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/softmax.h"
#include "ops/sort.h"

namespace ferrule::testing {
namespace {

using Kind = Activation::Kind;

struct Cases {
  std::vector<Case> list;

  void add(std::string name, Tensors inputs, const std::function<Value(const Values&)>& build,
           double tolerance = 1e-5) {
    for (const Tensor& input : inputs) name += " " + to_string(type_of(input));
    list.push_back(
        {std::move(name), std::move(inputs), [build](const Values& in) { return Values{build(in)}; }, tolerance});
  }
};

Value hard_swish(Value x) { return activate(x, {Kind::hard_swish, 1.0 / 6, 0.5}); }

void add_elementwise(Cases& cases) {
  const double nan = std::nan("");
  const Tensor specials = tensor({9}, {nan, HUGE_VAL, -HUGE_VAL, 0, -0.0, 200, -200, 0.5, -1.5});
  for (int kind = 0; kind <= static_cast<int>(Unary::Kind::is_inf); ++kind) {
    const auto apply = [kind](const Values& in) { return unary(static_cast<Unary::Kind>(kind), in[0]); };
    if (static_cast<Unary::Kind>(kind) == Unary::Kind::bit_not) continue;
    const std::string name = Unary{static_cast<Unary::Kind>(kind)}.attributes();
    for (const Tensor& x : {uniform({3, 37}, -6, 6), uniform({17}, -1e-3, 1e-3), uniform({20}, -30, -20), specials})
      cases.add(name, {x}, apply);
  }
  for (const Activation& op :
       {Activation{Kind::clamp, -1, 2}, Activation{Kind::leaky_relu, 0.1}, Activation{Kind::hard_sigmoid, 0.2, 0.5},
        Activation{Kind::hard_swish, 1.0 / 6, 0.5}, Activation{Kind::swish, 1.702}, Activation{Kind::gelu},
        Activation{Kind::gelu_tanh}, Activation{Kind::elu, 1.5}, Activation{Kind::softplus}}) {
    for (const Tensor& x :
         {uniform({3, 37}, -6, 6), uniform({17}, -1e-3, 1e-3), tensor({4}, {nan, HUGE_VAL, 200, -200})}) {
      cases.add(op.attributes(), {x}, [op](const Values& in) { return activate(in[0], op); });
    }
  }
  using enum Binary::Kind;
  for (const Binary::Kind kind : {add, sub, mul, div, min, max, equal, less, less_equal}) {
    const auto apply = [kind](const Values& in) { return binary(kind, in[0], in[1]); };
    cases.add(Binary{kind}.attributes(), {specials.reshaped({9, 1}), specials}, apply);
    for (const Sizes& other : {Sizes{}, Sizes{33}, Sizes{5, 1}, Sizes{2, 1, 33}, Sizes{3, 1, 1, 1}}) {
      cases.add(Binary{kind}.attributes(), {uniform({2, 5, 33}), uniform(other)}, apply);
    }
  }
  for (const Sizes& shape : {Sizes{1}, Sizes{5000}, Sizes{70, 3}, Sizes{3, 1500}, Sizes{700, 300}}) {
    cases.add("chain", {uniform(shape), uniform({shape.back()})}, [](const Values& in) {
      const Value shared = tanh(in[0] * in[1]);
      return where(is_less(shared, 0) & ~is_less(in[1], -0.5), shared * shared, exp(shared) - in[0]);
    });
  }
  for (const DType type :
       {DType::boolean, DType::u8, DType::i8, DType::i16, DType::i32, DType::i64, DType::f16, DType::bf16}) {
    cases.add("cast from", {uniform({5, 19}, 0, 100, type)},
              [](const Values& in) { return cast(in[0], DType::f32) * 0.3; });
    for (const Tensor& x : {uniform({5, 19}, -300, 300), specials}) {
      cases.add(fmt::format("cast to {}", type), {x}, [type](const Values& in) { return cast(in[0] * 2, type); });
    }
  }
}

void add_pictures(Cases& cases) {
  for (const int64_t groups : {1, 4, 20}) {
    cases.add("group norm", {uniform({2, 3, 9, 11}, 5, 7)}, [groups](const Values& in) {
      const Value x = convolve(in[0], 20, 3);
      const Value flat = reshape(x, {2, groups, 20 / groups * 99});
      const Value as_exported = instance_norm(flat, 1, weights_for(x, {groups}), weights_for(x, {groups}), 1e-5);
      return reshape(as_exported, x.shape()) +
             group_norm(x, 1, groups, weights_for(x, {20}), weights_for(x, {20}), 1e-3);
    });
  }
  for (const int axis : {0, 1, 2}) {
    for (const int64_t taps : {1, 2, 5}) {
      cases.add("resample", {uniform({5, 6, 19}), uniform({7, taps}, -5, 4, DType::i64), uniform({7, taps})},
                [axis](const Values& in) { return in[0].builder().add(Resample{axis}, in); });
    }
  }
}

void add_rows(Cases& cases) {
  for (const int64_t n : {1, 2, 15, 16, 17, 64, 197, 1025}) {
    cases.add("softmax", {uniform({11, n}, -90, 90)}, [](const Values& in) { return softmax(in[0], 1); });
    cases.add("log_softmax", {uniform({2, n, 5}, -90, 90)}, [](const Values& in) { return log_softmax(in[0], 1); });
    for (const bool centered : {true, false}) {
      cases.add("layer_norm", {uniform({7, n}, 1, 3), uniform({n}), uniform({n})},
                [centered](const Values& in) { return layer_norm(in[0], -1, in[1], in[2], {1e-5, centered}); });
    }
  }
  const Tensor odd = tensor({3, 2}, {1, std::nan(""), -HUGE_VAL, -HUGE_VAL, -HUGE_VAL, 2});
  cases.add("softmax", {odd}, [](const Values& in) { return softmax(in[0], 1); });
  using enum Reduce::Kind;
  for (const Reduce::Kind kind : {sum, mean, product, min, max}) {
    for (const Sizes& axes : {Sizes{0}, Sizes{1}, Sizes{2}, Sizes{0, 2}, Sizes{0, 1, 2}}) {
      cases.add(fmt::format("reduce {} {}", static_cast<int>(kind), axes), {uniform({3, 41, 70}, 0.99, 1.01)},
                [=](const Values& in) { return reduce(kind, in[0], axes); });
    }
    for (const int axis : {0, 1})
      cases.add("reduce", {odd}, [=](const Values& in) { return reduce(kind, in[0], {axis}); });
    cases.add("reduce nothing", {uniform({2, 0})}, [=](const Values& in) { return reduce(kind, in[0], {1}); });
  }
  for (const int axis : {0, 1}) {
    cases.add("long mean", {uniform(axis == 0 ? Sizes{300000, 2} : Sizes{2, 300000}, 1, 2)},
              [=](const Values& in) { return reduce(mean, in[0], {axis}); });
  }
}

void add_products(Cases& cases) {
  for (const int64_t kernel : {2, 4}) {
    cases.add("transposed convolutions", {uniform({2, 6, 5, 7})}, [kernel](const Values& in) {
      const Value y = relu(upsample(in[0], 9, 2, kernel) * weights_for(in[0], {18, 1, 1}) + 0.25);
      return sigmoid(upsample(y, 1, 1, kernel)) + upsample(y, 3);
    });
  }
  for (const Sizes& mkn : {Sizes{1, 1, 1},
                           {1, 300, 70},
                           {2, 33, 16},
                           {5, 7, 17},
                           {6, 64, 64},
                           {7, 16, 48},
                           {13, 1100, 65},
                           {49, 24, 150},
                           {200, 40, 1},
                           {310, 600, 130},
                           {3, 0, 4},
                           {0, 4, 4}}) {
    const auto [m, k, n] = std::tuple(mkn[0], mkn[1], mkn[2]);
    cases.add("dense layer", {uniform({m, k}), uniform({m, n})}, [k = k, n = n](const Values& in) {
      return activate(matmul(in[0], weights_for(in[0], {k, n})) + weights_for(in[0], {n}) + in[1], {Kind::gelu});
    });
    cases.add("transposed weights", {uniform({2, m, k})}, [k = k, n = n](const Values& in) {
      return relu(matmul(in[0], transpose_matrices(weights_for(in[0], {n, k}))) * weights_for(in[0], {n}));
    });
    cases.add("matmul", {uniform({2, 1, m, k}), uniform({3, k, n})},
              [](const Values& in) { return matmul(in[0], in[1]); });
    cases.add("matmul of transposes", {uniform({k, m}), uniform({n, k})},
              [](const Values& in) { return matmul(transpose_matrices(in[0]), transpose_matrices(in[1])); });
  }
  for (const Sizes& qkd : {Sizes{1, 1, 1}, {1, 37, 64}, {5, 5, 32}, {50, 70, 24}, {130, 129, 64}}) {
    const auto [queries, keys, depth] = std::tuple(qkd[0], qkd[1], qkd[2]);
    for (const Sizes& bias : {Sizes{2, 1, 1, keys}, Sizes{queries, keys}, Sizes{3, queries, 1}}) {
      cases.add(
          "attention",
          {uniform({2, queries, 3, depth}), uniform({2, keys, 3, depth}), uniform({2, keys, 1, depth}), uniform(bias)},
          [](const Values& in) {
            const auto heads = [](Value x) { return transpose(x, {0, 2, 1, 3}); };
            const Value scores = matmul(heads(in[0]), transpose(in[1], {0, 2, 3, 1})) / 3 + in[3];
            return flatten(heads(matmul(softmax(scores, -1), heads(in[2]))), 2, 4);
          });
    }
  }
  for (const bool zeroes : {false, true}) {
    cases.add("masked attention",
              {uniform({2, 4}), uniform({2, 4}), uniform({2, 3}), tensor({2, 2}, {-HUGE_VAL, -HUGE_VAL, 0, -HUGE_VAL})},
              [zeroes](const Values& in) { return attention(in[0], in[1], in[2], in[3], {0.5, zeroes}); });
  }
}

void add_windows(Cases& cases) {
  struct Layer {
    Sizes input;
    int64_t outputs, kernel, stride, groups;
  };
  for (const Layer& l : std::vector<Layer>{
           {{1, 3, 33, 35}, 32, 3, 2, 1},  {{2, 3, 20, 20}, 24, 7, 2, 1},     {{1, 1, 9, 9}, 5, 5, 1, 1},
           {{1, 20, 9, 9}, 40, 1, 1, 1},   {{2, 20, 9, 9}, 40, 1, 2, 1},      {{1, 16, 1, 1}, 16, 3, 1, 1},
           {{2, 40, 14, 13}, 70, 3, 1, 1}, {{1, 17, 37, 41}, 33, 3, 1, 1},    {{1, 130, 7, 7}, 130, 3, 1, 1},
           {{1, 80, 9, 9}, 20, 3, 2, 1},   {{1, 24, 8, 8}, 36, 3, 1, 4},      {{1, 6, 8, 8}, 12, 3, 1, 6},
           {{2, 19, 21, 7}, 19, 3, 1, 19}, {{1, 100, 5, 16}, 100, 3, 1, 100}, {{1, 32, 15, 15}, 32, 3, 2, 32},
           {{1, 8, 11, 11}, 8, 5, 1, 8},   {{1, 24, 11, 30}, 24, 5, 2, 24},   {{1, 16, 7, 3}, 16, 7, 1, 16},
           {{2, 44, 9, 16}, 44, 3, 1, 11}, {{1, 136, 15, 9}, 136, 3, 2, 17},  {{1, 6, 5, 5}, 6, 3, 1, 3},
           {{1, 16, 9, 9}, 16, 4, 3, 16}}) {
    const std::string name =
        fmt::format("conv to {} kernel {} stride {} groups {}", l.outputs, l.kernel, l.stride, l.groups);
    cases.add(name, {uniform(l.input)},
              [l](const Values& in) { return hard_swish(convolve(in[0], l.outputs, l.kernel, l.stride, l.groups)); });
    cases.add(name + " with a residual", {uniform(l.input)}, [l](const Values& in) {
      const auto layer = [&] { return convolve(in[0], l.outputs, l.kernel, l.stride, l.groups); };
      const Value first = relu(layer());
      return relu(layer() + first) * 2;
    });
  }
  constexpr int64_t kFar = INT32_MAX;  // Time and memory must not grow with padding that nothing reads.
  for (const Pool::Kind kind : {Pool::Kind::max, Pool::Kind::mean}) {
    cases.add("vast pool", {uniform({1, 3, 4, 5})}, [=](const Values& in) {
      return pool(in[0], {kind, {{kFar, kFar}, {1, 1}, {1, 1}, {kFar - 1, 0}, {0, kFar - 1}}});
    });
  }
  for (const int64_t groups : {1, 4}) {
    const auto sum_bytes = [=](const Values& in) {
      const Value weights = in[0].builder().constant(tensor({4, 4 / groups, 2}, std::vector<double>(32 / groups, 3)));
      return conv(cast(in[0], DType::i32) - 7, cast(weights, DType::i32), {}, {{2}, {1}, {kFar}, {kFar}, {0}}, groups);
    };
    cases.add("vast dilation", {uniform({1, 4, 9}, 0, 255, DType::u8)}, sum_bytes, 0);
  }
  const std::vector<std::pair<Sizes, Window>> windows = {
      {{2, 18, 50}, {{3}, {1}, {2}, {2}, {0}}},
      {{1, 18, 1, 40}, {{1, 5}, {1, 2}, {1, 1}, {0, 1}, {0, 3}}},
      {{1, 18, 12, 13}, {{3, 2}, {2, 1}, {2, 3}, {0, 4}, {3, 1}}},
      {{1, 18, 3, 3}, {{2, 2}, {1, 1}, {1, 1}, {3, 0}, {0, 3}}},
      {{1, 9, 11, 18}, {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}, true}},
      {{1, 18, 3, 4}, {{2, 2}, {1, 1}, {kFar, kFar}, {kFar, 0}, {0, kFar}}},
      {{1, 18, 3, 4}, {{2, 2}, {1, kFar}, {1, 1}, {0, 0}, {0, 0}}},
      {{1, 18, 3, 4}, {{2, 2}, {kFar, 1}, {1, 1}, {0, 0}, {0, 0}}},
      {{1, 18, 5}, {{3}, {kFar}, {1}, {kFar}, {kFar}}},
      {{2, 18, 5, 6, 7}, {{3, 2, 3}, {1, 2, 1}, {1, 1, 2}, {1, 0, 2}, {1, 1, 2}}},
  };
  for (const auto& [input, window] : windows) {
    for (const int64_t groups : {1, 2, 18}) {
      Sizes shape = {18, 18 / groups};
      shape.insert(shape.end(), window.kernel.begin(), window.kernel.end());
      const std::string name = fmt::format("conv {} groups {}", to_string(window), groups);
      cases.add(name, {uniform(input)},
                [=, w = window](const Values& in) { return conv(in[0], weights_for(in[0], shape), {}, w, groups); });
      cases.add(name, {uniform(input), uniform(shape), uniform({18})},
                [=, w = window](const Values& in) { return conv(in[0], in[1], in[2], w, groups); });
    }
    for (const Pool::Kind kind : {Pool::Kind::max, Pool::Kind::mean, Pool::Kind::padded_mean, Pool::Kind::sum}) {
      cases.add(Pool{kind, window}.attributes(), {uniform(input)},
                [kind, w = window](const Values& in) { return pool(in[0], {kind, w, ceil_overhang(w, in[0], true)}); });
    }
  }
}

void add_movement(Cases& cases) {
  for (const DType type : {DType::f32, DType::u8, DType::f16, DType::i64}) {
    for (const Sizes& shape : {Sizes{2, 3, 50}, {2, 50, 3}, {1, 2, 29}, {3, 17, 70}, {1, 130, 16}, {2, 9, 7}}) {
      const Tensor x = uniform(shape, 0, 100, type);
      cases.add("transpose", {x}, [](const Values& in) { return transpose_matrices(in[0]); });
      cases.add("chain of moves", {x}, [](const Values& in) {
        const Value turned = flatten(transpose(in[0], {2, 0, 1}), 0, 2);
        return tile(concat({slice(turned, 0, -1, 0, -2), pad(turned, {1, -1}, {0, 1}), turned}, 0), {1, 2});
      });
      cases.add("gather", {x, tensor({2, 2}, {1, -1, 0, 1}, DType::i32)},
                [](const Values& in) { return gather(gather(in[0], in[1], 2), in[1], 1); });
    }
  }
}

void add_shuffles(Cases& cases) {
  for (const DType type : {DType::f32, DType::u8, DType::i16, DType::i64}) {
    for (const int64_t few : {2, 3, 4, 5, 13}) {
      cases.add("short axes", {uniform({1030, few}, 0, 100, type)}, [few](const Values& in) {
        const Value planes = transpose_matrices(in[0]) + 1;
        const Value small = transpose_matrices(reshape(narrow(in[0], 0, 0, 999), {333, 3, few}));
        return concat({transpose_matrices(planes), reshape(small, {999, few})}, 0);
      });
    }
    cases.add("short rows", {uniform({300, 5}, 0, 100, type)}, [](const Values& in) { return tile(in[0], {2, 2}); });
    cases.add("repeats", {uniform({3, 1, 5}, 0, 100, type)}, [](const Values& in) {
      const Value filled = broadcast_to(unsqueeze(in[0], {-1}), {3, 1, 5, 77});
      return concat({flatten(tile(in[0], {5, 4, 19}), 0, 3), flatten(filled, 0, 4)}, 0);
    });
  }
}

void add_tiles(Cases& cases) {
  const std::vector<std::pair<Sizes, Sizes>> pairs = {
      {{700, 3}, {3}},           {{700, 4}, {700, 1}}, {{40, 1, 2}, {30, 2}}, {{90, 3, 2}, {3, 1}},
      {{2, 31, 77}, {2, 1, 77}}, {{3, 5000}, {3, 1}},  {{600, 1}, {1, 257}}};
  for (const auto& [first, second] : pairs) {
    for (const DType type : {DType::f32, DType::f64, DType::u8, DType::i64}) {
      const Tensors inputs = {uniform(first, 0, 9, type), uniform(second, 1, 9, type)};
      cases.add("broadcast", inputs, [](const Values& in) {
        const Value scaled = in[0] * in[1] + in[1];
        return concat({scaled / in[1], where(is_less(in[0], in[1]), in[1], 2)}, -1);
      });
    }
  }
  for (const int axis : {0, 1}) {
    cases.add("quantise along an axis", {uniform({21, 21}), uniform({21}, 0.01, 0.02), uniform({21}, 0, 9, DType::i8)},
              [axis](const Values& in) {
                const Value codes = quantize(in[0], in[1], in[2], {DType::i8, {axis}});
                return dequantize(codes, in[1], in[2], {DType::f32, {1 - axis}});
              });
  }
}

void add_axes(Cases& cases) {
  using enum Reduce::Kind;
  cases.add("mean of all", {uniform({1100, 999}, 1, 2)}, [](const Values& in) { return reduce(mean, in[0], {0, 1}); });
  for (const int axis : {0, 1}) {
    cases.add("softmax of columns", {uniform({9, 21, 37}, -90, 90)},
              [axis](const Values& in) { return softmax(in[0], axis) + log_softmax(in[0], axis); });
  }
  for (const DType type : {DType::f32, DType::f64, DType::i32, DType::i64, DType::u8}) {
    for (const Sizes& shape : {Sizes{300, 9, 3}, {2, 37, 530}, {1, 3, 1100}}) {
      for (const int axis : {0, 1, 2}) {
        const Tensor x = uniform(shape, 0, 100, type);
        cases.add("along an axis", {x}, [axis](const Values& in) {
          return cumulate(sum, in[0], axis) + reduce(mean, in[0], {axis}) + reduce(min, in[0], {axis, 0});
        });
        cases.add("arg_reduce", {x}, [axis](const Values& in) { return arg_reduce(in[0], axis, axis != 1, true); }, 0);
      }
    }
    cases.add("iota", {uniform({}, 0, 9, type), uniform({}, 1, 9, type)},
              [](const Values& in) { return in[0].builder().add(Iota{1001}, in); });
  }
}

void add_indexing(Cases& cases) {
  using enum Reduce::Kind;
  for (const auto& [type, index] :
       {std::pair(DType::f32, DType::i64), {DType::i64, DType::i32}, {DType::u8, DType::i64}}) {
    const Tensor x = uniform({9, 7, 70}, 0, 50, type);
    for (const int axis : {0, 1, 2}) {
      const Tensor indices = uniform({8, 6, 15}, -7, 7, index);
      cases.add(
          "gather_elements", {x, indices}, [axis](const Values& in) { return gather_elements(in[0], in[1], axis); }, 0);
      for (const Reduction how : {Reduction(), Reduction(sum), Reduction(max)}) {
        cases.add("scatter_elements", {x, indices, uniform(indices.shape(), 0, 50, type)},
                  [=](const Values& in) { return scatter_elements(in[0] + 1, in[1], in[2], axis, how); });
        Sizes updates = x.shape();
        updates[axis] = 11;
        cases.add("scatter", {x, uniform({11}, -7, 7, index), uniform(updates, 0, 50, type)},
                  [=](const Values& in) { return scatter(in[0], in[1], in[2], axis, how); });
      }
    }
    for (const int64_t count : {1, 2}) {
      const Tensor coordinates = uniform({9, 61, count}, -7, 7, index);
      for (const int64_t batch : {0, 1}) {
        cases.add(
            "gather_nd", {x, coordinates}, [batch](const Values& in) { return gather_nd(in[0], in[1], batch); }, 0);
      }
      const Tensor updates = uniform(count == 1 ? Sizes{9, 61, 7, 70} : Sizes{9, 61, 70}, 0, 50, type);
      cases.add(
          "scatter_nd", {x, coordinates, updates},
          [](const Values& in) { return scatter_nd(in[0], in[1], in[2], min); }, 0);
    }
  }
  for (const Reduction how : {Reduction(), Reduction(sum)}) {
    cases.add("scatter on threads", {uniform({900, 500}), uniform({300, 1}, 0, 900, DType::i64), uniform({300, 500})},
              [how](const Values& in) { return scatter_nd(in[0], in[1], in[2], how); });
  }
}

void add_narrow_types(Cases& cases) {
  const Tensor halves(DType::f16, {1 << 16});
  std::iota(halves.elements<uint16_t>().begin(), halves.elements<uint16_t>().end(), 0);
  cases.add("every half", {halves}, [](const Values& in) { return cast(in[0], DType::f32); }, 0);
  for (const DType type : {DType::f16, DType::bf16}) {
    for (const double factor : {1.0, 1 + 0x1p-11, 1 + 0x1p-8, 0.3, 1.7}) {
      cases.add(
          "rounding", {halves}, [=](const Values& in) { return cast(cast(in[0], DType::f32) * factor, type); }, 0);
    }
    cases.add(
        "half-precision layer", {uniform({9, 40}, -1, 1, type)},
        [type](const Values& in) {
          return softmax(matmul(in[0], cast(weights_for(in[0], {40, 20}), type)) * 3 + 1, -1);
        },
        4e-3);
  }
  for (const DType type : {DType::u8, DType::i8, DType::i16, DType::i32}) {
    const Tensors pair = {uniform({3, 21}, -100, 100, type), uniform({21}, -100, 100, type)};
    cases.add(
        "integers", pair,
        [](const Values& in) {
          const Value wide = cast(in[0], DType::i32) * 1000 - cast(in[1], DType::i32);
          return where(is_less(in[0], in[1]), maximum(in[0], in[1]) + in[0], cast(wide, in[0].dtype()));
        },
        0);
    cases.add(
        "integer pool", {uniform({1, 5, 7, 7}, -100, 100, type)},
        [](const Values& in) {
          const Window window{{2, 2}, {2, 2}, {1, 1}, {2, 0}, {0, 1}};
          return cast(pool(in[0], {Pool::Kind::max, window}), DType::i32) +
                 pool(cast(in[0], DType::i32), {Pool::Kind::sum, window});
        },
        0);
  }
}

void add_quantized(Cases& cases) {
  for (const Rounding rounding : {Rounding::float_product, Rounding::fixed_point}) {
    for (const DType type : {DType::u8, DType::i8}) {
      const auto bytes = [type](const Sizes& shape) {
        return uniform(shape, lowest_of(type), highest_of(type) + 1, type);
      };
      const Quantization input{{0.05F}, {type == DType::u8 ? 140 : -7}};
      // Unsigned weights have a zero point, as in older files, and signed ones a scale for each output.
      const auto weights = [type](int64_t outputs, int axis) {
        Quantization own{{0.01F}, {type == DType::u8 ? 121 : 0}, axis};
        while (type == DType::i8 && std::ssize(own.scales) < outputs) own.scales.push_back(own.scales.back() * 1.004F);
        return own;
      };
      const auto result = [=](int64_t depth) {
        return QuantizedResult{type, {{0.06F * std::sqrt(static_cast<float>(depth))}, {3}}, rounding, -20};
      };
      const auto operands = [=](Value x, const Sizes& shape, int64_t outputs) {
        return Values{x, x.builder().constant(bytes(shape)),
                      x.builder().constant(uniform({outputs}, -9000, 9000, DType::i32))};
      };
      for (const Sizes& l : {Sizes{3, 20, 3, 2, 1},
                             {30, 70, 1, 1, 1},
                             {64, 80, 3, 1, 1},
                             {18, 12, 3, 1, 2},
                             {21, 21, 3, 1, 21},
                             {150, 150, 3, 2, 150},
                             {8, 16, 5, 2, 8},
                             {64, 67, 3, 1, 1},
                             {1, 9, 5, 2, 1},
                             {64, 16, 1, 2, 1},
                             {400, 400, 3, 1, 400}}) {
        cases.add(
            fmt::format("quantized conv {}", l), {bytes({2, l[0], 19, l[0] == 64 ? 22 : 15})},
            [=](const Values& in) {
              const Window window{{l[2], l[2]}, {l[3], l[3]}, {1, 1}, Shape(2, l[2] / 2), Shape(2, l[2] / 2)};
              const QuantizedConv op{{window, l[4]}, input, weights(l[1], 0), result(l[0] / l[4] * l[2] * l[2])};
              return in[0].builder().add(op, operands(in[0], {l[1], l[0] / l[4], l[2], l[2]}, l[1]));
            },
            0);
      }
      cases.add(
          "integer depthwise conv", {bytes({1, 19, 9, 3}), bytes({})},
          [=](const Values& in) {
            Builder& b = in[0].builder();
            const Window window{{3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
            return b.add(IntegerConv{{window, 19}},
                         {in[0], b.constant(bytes({19, 1, 3, 3})), in[1], b.constant(bytes({19}))});
          },
          0);
      cases.add(
          "integer matmul of two inputs", {bytes({70, 64}), bytes({64, 50}), bytes({}), bytes({})},
          [](const Values& in) { return in[0].builder().add(IntegerMatMul{}, in); }, 0);
      for (const Sizes& mkn : {Sizes{1, 5, 3}, {200, 64, 100}, {7, 1001, 300}}) {
        cases.add(
            "quantized matmul", {bytes({mkn[0], mkn[1]})},
            [=](const Values& in) {
              return in[0].builder().add(QuantizedMatMul{input, weights(mkn[2], 1), result(mkn[1])},
                                         operands(in[0], {mkn[1], mkn[2]}, mkn[2]));
            },
            0);
        cases.add(
            "integer matmul", {bytes({mkn[0], mkn[1]}), bytes({})},
            [=](const Values& in) {
              Builder& b = in[0].builder();
              return b.add(IntegerMatMul{},
                           {in[0], b.constant(bytes({mkn[1], mkn[2]})), in[1], b.constant(bytes({mkn[2]}))});
            },
            0);
        // Integers and floats may round a tie apart.
        cases.add(
            "dequantized matmul", {bytes({mkn[0], mkn[1]})},
            [=](const Values& in) {
              const Value w = dequantize(in[0].builder().constant(bytes({mkn[2], mkn[1]})), weights(mkn[2], 0));
              return quantize(relu(matmul(dequantize(in[0], input), transpose_matrices(w))), type,
                              result(mkn[1]).quantization);
            },
            1e-3);
      }
      for (const Binary::Kind kind : {Binary::Kind::add, Binary::Kind::sub, Binary::Kind::mul}) {
        cases.add(
            "quantized binary", {bytes({40, 70}), bytes(kind == Binary::Kind::add ? Sizes{40, 70} : Sizes{70})},
            [=](const Values& in) {
              return in[0].builder().add(QuantizedBinary{kind, input, {{0.031F}, {5}}, result(2)}, in);
            },
            0);
      }
      cases.add(
          "dequantized sum", {bytes({2, 5, 9, 9}), bytes({2, 5, 9, 9})},
          [=](const Values& in) {
            const Value first = dequantize(in[0], input);
            return quantize(clamp(first + dequantize(in[1], {{0.031F}, {5}}), -1, 6), type, result(2).quantization);
          },
          0);
      cases.add(
          "quantize", {tensor({8}, {1, 3, 5, -1, -3, 400, -HUGE_VAL, std::nan("")})},
          [=](const Values& in) { return quantize(in[0], type, {{2}, {3}}, rounding == Rounding::fixed_point); }, 0);
    }
  }
}

void add_quantized_weights(Cases& cases) {
  for (const DType type : {DType::u4, DType::i4, DType::i2, DType::u8, DType::i8}) {
    for (const auto& [rows, block] : {std::pair(1, 32), {9, 0}, {300, 128}}) {
      cases.add(fmt::format("{} weights in blocks of {}", type, block), {uniform({rows, 300}), uniform({rows, 230})},
                [type, block = block](const Values& in) {
                  Builder& b = in[0].builder();
                  const auto codes = [&](const Sizes& shape) {
                    return b.constant(uniform(shape, lowest_of(type), highest_of(type) + 1, type));
                  };
                  const Sizes shape = block > 0 ? Sizes{ceil_div(300, block), 230} : Sizes{230};
                  const Value weights = dequantize(codes({300, 230}), b.constant(uniform(shape, 0.01, 0.02)),
                                                   codes(shape), {DType::f32, {block > 0 ? 0 : 1, block}});
                  return relu(matmul(in[0], weights) + weights_for(in[0], {230}) + in[1]);
                });
    }
  }
}

void add_blocks(Cases& cases) {
  cases.add("inverted residuals in strips", {uniform({2, 8, 61, 59})}, [](const Values& in) {
    const auto block = [](Value x, int64_t stride) {
      return convolve(clamp(convolve(clamp(convolve(x, 96, 1), 0, 6), 96, 3, stride, 96), 0, 6), 8, 1);
    };
    return block(block(in[0], 1) + in[0], 2);
  });
  cases.add("stem and bottleneck in strips", {uniform({1, 3, 150, 170})}, [](const Values& in) {
    const Value x = pool(relu(convolve(in[0], 32, 3)), {Pool::Kind::max, {{3, 3}, {2, 2}, {1, 1}, {1, 1}, {1, 1}}});
    return relu(convolve(relu(convolve(relu(convolve(x, 24, 1)), 24, 3)), 32, 1) + x);
  });
  cases.add("squeeze and excite", {uniform({2, 40, 50, 50})}, [](const Values& in) {
    const Value x = convolve(in[0], 40, 3, 1, 40);
    return convolve(x * sigmoid(convolve(relu(convolve(mean(x, {2, 3}), 8, 1)), 40, 1)), 16, 1);
  });
  cases.add("channel shuffle", {uniform({2, 116, 5, 6})}, [](const Values& in) {
    Value x = in[0];
    for (int block = 0; block < 3; ++block) {
      const Values halves = split_evenly(x, 1, 2);
      x = concat({halves[0], relu(convolve(convolve(halves[1], 58, 3, 1, 58), 58, 1))}, 1);
      x = reshape(transpose(reshape(x, {2, 2, 58, 5, 6}), {0, 2, 1, 3, 4}), x.shape());
    }
    return x;
  });
  cases.list.push_back({"outputs that share their source", {uniform({1, 4, 6, 6})}, [](const Values& in) {
                          const Value y = convolve(in[0], 4, 3);
                          return Values{y, flatten(y, 0, 4), concat({y, y, in[0]}, 1), in[0],
                                        y, relu(y),          weights_for(y, {3})};
                        }});
}

}  // namespace

Value weights_for(Value x, const Sizes& shape) {
  const double bound = 2 / std::sqrt(static_cast<double>(std::max<int64_t>(product(std::span(shape).subspan(1)), 4)));
  return x.builder().constant(uniform(shape, -bound, bound));
}

Value convolve(Value x, int64_t outputs, int64_t kernel, int64_t stride, int64_t groups) {
  const Window window{{kernel, kernel}, {stride, stride}, {1, 1}, Shape(2, kernel / 2), Shape(2, kernel / 2)};
  return conv(x, weights_for(x, {outputs, x.dim(1).value() / groups, kernel, kernel}), weights_for(x, {outputs}),
              window, groups);
}

Value upsample(Value x, int64_t outputs, int64_t groups, int64_t kernel) {
  const Window window{{kernel, kernel}, {2, 2}, {1, 1}, Shape(2, kernel / 2 - 1), Shape(2, kernel / 2 - 1)};
  return conv_transpose(x, weights_for(x, {x.dim(1).value(), outputs, kernel, kernel}),
                        weights_for(x, {outputs * groups}), window, groups);
}

const std::vector<Case>& all_cases() {
  static const std::vector<Case> list = [] {
    Cases cases;
    for (const auto add :
         {add_elementwise, add_pictures, add_rows, add_products, add_windows, add_movement, add_shuffles, add_tiles,
          add_axes, add_indexing, add_narrow_types, add_quantized, add_quantized_weights, add_blocks})
      add(cases);
    return cases.list;
  }();
  return list;
}

}  // namespace ferrule::testing
