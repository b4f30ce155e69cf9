/* Runs a network with one input and one output on each frame of input.bin, and writes the results to output.bin. */
#include <stdio.h>

#include "board.h"
#include "net.h"

#if defined(NET_INPUT1_BYTES) || defined(NET_OUTPUT1_BYTES) || defined(NET_OUTPUT0_RANK)
#error "This example takes one input, and one output of a fixed size, which --output can choose"
#endif

#define WORDS(bytes) (((bytes) + 7) / 8)

static uint64_t arena[WORDS(NET_ARENA_BYTES)];
static uint64_t input[WORDS(NET_INPUT0_BYTES)];
static uint64_t output[WORDS(NET_OUTPUT0_BYTES)];

#ifdef NET_STATE_BYTES
static uint64_t state[WORDS(NET_STATE_BYTES)];
static void start(void) { net_reset(state); }
static void infer(void) { net_run(arena, state, (const void*)input, (void*)output); }
#else
static void start(void) {}
static void infer(void) { net_run(arena, (const void*)input, (void*)output); }
#endif

int main(void) {
  FILE* frames = fopen("input.bin", "rb");
  FILE* results = fopen("output.bin", "wb");
  if (!frames || !results) return 1;
  start();
  size_t bytes;
  while ((bytes = fread(input, 1, NET_INPUT0_BYTES, frames)) == NET_INPUT0_BYTES) {
    measure(infer);
    fwrite(output, 1, NET_OUTPUT0_BYTES, results);
  }
  if (bytes != 0) fprintf(stderr, "the input must be whole frames of %d bytes\n", NET_INPUT0_BYTES);
  return fclose(results) != 0 || bytes != 0;
}
