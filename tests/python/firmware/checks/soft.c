/* The soft floats against the processor's, on special numbers, on any bits, and on pairs of like size. */
#include <stdio.h>

#include <soft.c>

static int failures;

static float real(uint32_t bits) {
  float x;
  memcpy(&x, &bits, 4);
  return x;
}

static void agree(const char* name, uint32_t x, uint32_t y, uint32_t ours, float theirs, uint32_t steps) {
  uint32_t bits;
  memcpy(&bits, &theirs, 4);
  if (isnan(theirs) ? isnan(real(ours)) : ours - bits + steps <= 2 * steps) return;
  if (++failures < 20) printf("%s(%a, %a) is %a, not %a\n", name, real(x), real(y), real(ours), theirs);
}

static void check(uint32_t x, uint32_t y) {
  const float a = real(x), b = real(y);
  const int64_t whole = (int64_t)((uint64_t)x << 32 | y) >> y % 64;
  agree("add", x, y, fr_soft_add(x, y), a + b, 0);
  agree("sub", x, y, fr_soft_sub(x, y), a - b, 0);
  agree("mul", x, y, fr_soft_mul(x, y), a * b, 0);
  agree("div", x, y, fr_soft_div(x, y), a / b, 0);
  agree("max", x, y, fr_soft_max(x, y), a > b || isnan(a) ? a : b, 0);
  agree("min", x, y, fr_soft_min(x, y), a < b || isnan(a) ? a : b, 0);
  agree("equal", x, y, fr_soft_equal(x, y) * FR_ONE, a == b, 0);
  agree("less_equal", x, y, fr_soft_less_equal(x, y) * FR_ONE, a <= b, 0);
  agree("sqrt", x, 0, fr_soft_sqrt(x), sqrtf(a), 0);
  agree("round", x, 0, fr_soft_round(x), rintf(a), 0);
  agree("round away", x, 0, fr_soft_whole(x, kTiesAway), roundf(a), 0);
  agree("trunc", x, 0, fr_soft_trunc(x), truncf(a), 0);
  agree("from integer", x, y, fr_soft_from_integer(whole), (float)whole, 0);
  agree("exp", x, 0, fr_soft_exp(x), (float)exp(a), 1);
  agree("tanh", x, 0, fr_soft_tanh(x), (float)tanh(a), 4);
}

int main(void) {
  const uint32_t special[] = {0,      1,          0x7fffff,   0x800000,    0x3f000000,
                              FR_ONE, 0x4b000000, 0x7f7fffff, FR_INFINITY, FR_NAN};
  for (uint32_t i = 0; i < 400; ++i) check(special[i % 10] | i / 100 % 2 << 31, special[i / 10 % 10] | i / 200 << 31);
  uint64_t state = 1;
  for (int i = 0; i < 200000; ++i) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    const uint32_t x = (uint32_t)(state >> 32), y = (uint32_t)(state * 0x9E3779B97F4A7C15u >> 32);
    check(x, y);
    check(x & 0xfffff800, (x ^ (y & 0x83ffffff)) & 0xfffff800);
  }
  return failures != 0;
}
