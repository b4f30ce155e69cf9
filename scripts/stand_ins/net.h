/* Stands in for the header that `ferrule convert` generates, so that clang-tidy can read the Cortex-M4 example. */
#pragma once

#include <stdint.h>

#define NET_ARENA_BYTES 4
#define NET_INPUT0_BYTES 4
#define NET_OUTPUT0_BYTES 4

void net_run(void* arena, const float* input0, float* output0);
