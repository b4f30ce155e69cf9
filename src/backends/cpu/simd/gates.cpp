// The elementwise part of a recurrent cell's step, in one pass.
#include "backends/cpu/simd/layers.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/gates.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::simd::HWY_NAMESPACE {

void apply_gates(const Gating& g) {
  using Stage = Gating::Stage;
  const auto clipped = [](Vec x, float bound) FERRULE_LAMBDA { return clamp(x, splat(-bound), splat(bound)); };
  const auto gate = [&](Vec x) FERRULE_LAMBDA {
    x = clipped(x, g.clip);
    if (g.hard_slope == 0) return times_sigmoid(splat(1), x);
    return clamp(hn::MulAdd(x, splat(g.hard_slope), splat(g.hard_offset)), zero(), splat(1));
  };
  for (int64_t row = 0; row < g.sums.rows; ++row) {
    for_each_vector({0, g.sums.columns}, [&](int64_t i, auto at) FERRULE_LAMBDA {
      const int64_t unit = row * g.width + i;
      const auto recurred = [&](int which) FERRULE_LAMBDA {
        return load(g.sums.data + row * g.sums.pitch + which * g.sums.columns + i);
      };
      const auto projected = [&](int which) FERRULE_LAMBDA {
        return at.load(g.projected + row * g.projected_pitch + which * g.width + i);
      };
      const auto sum = [&](int which) FERRULE_LAMBDA { return recurred(which) + projected(which); };
      const auto factor = [&](int which) FERRULE_LAMBDA { return at.load(g.factors + which * g.width + i); };

      if (g.stage == Stage::lstm) {
        const auto opening = [&](int which, Vec cell) FERRULE_LAMBDA {
          return gate(g.factors != nullptr ? hn::MulAdd(factor(which), cell, sum(which)) : sum(which));
        };
        const Vec old = at.load(g.kept + unit);
        const Vec cell = clipped(opening(2, old) * old + opening(0, old) * tanh(clipped(sum(3), g.clip)), g.cell_clip);
        at.store(cell, g.kept + unit);
        return at.store(opening(1, cell) * tanh(cell), g.out + unit);
      }
      if (g.stage == Stage::relu) return at.store(at_least(zero(), clipped(sum(0), g.clip)), g.out + unit);
      Vec update = zero();
      Vec candidate = zero();
      if (g.stage == Stage::tanh) {
        candidate = sum(0);
      } else if (g.stage == Stage::gru_candidate) {
        update = at.load(g.out + unit);
        candidate = recurred(0) + projected(2);
      } else {
        update = gate(sum(0));
        const Vec reset = gate(sum(1));
        if (g.stage == Stage::gru_gates) {
          at.store(reset * at.load(g.hidden + unit), g.kept + unit);
          return at.store(update, g.out + unit);
        }
        candidate = hn::MulAdd(reset, recurred(2) + factor(2), projected(2));
      }
      Vec next = tanh(clipped(candidate, g.clip));
      if (g.stage != Stage::tanh) next = hn::MulAdd(update, at.load(g.hidden + unit) - next, next);
      at.store(next, g.out + unit);
    });
  }
}

}  // namespace ferrule::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu::simd {

FERRULE_DISPATCH(void, apply_gates, (const Gating& gating), (gating))

}  // namespace ferrule::cpu::simd
#endif
