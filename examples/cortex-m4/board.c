/* Start-up code for the emulated board. Files and the console are the host's, through semihosting. */
#include "board.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

extern char data_start[], data_end[], data_image[], bss_start[], end[], stack_top[];
void initialise_monitor_handles(void);
int main(void);

void reset(void) {
  *(volatile uint32_t*)0xE000ED88 |= 0xFu << 20; /* Turns the floating-point unit on. */
  __asm__ volatile("dsb\nisb" ::: "memory");
  memcpy(data_start, data_image, (size_t)(data_end - data_start));
  memset(bss_start, 0, (size_t)(end - bss_start));
  initialise_monitor_handles();
  const int status = main();
  fflush(stdout);
  _exit(status);
}

static void fault(void) { _exit(99); }

__attribute__((section(".vectors"), used)) static const struct {
  char* stack;
  void (*handlers[3])(void);
} vectors = {stack_top, {reset, fault, fault}};

/* The timer counts down at 25 MHz, and QEMU is told to take a nanosecond for each instruction. */
void measure(void (*function)(void)) {
  enum { kInstructionsPerTick = 40, kWatchedWords = 1 << 18, kPaint = 0x5AC3A53C };
  volatile uint32_t* const timer = (volatile uint32_t*)0x40000000;
  volatile uint32_t* top;
  __asm__ volatile("mov %0, sp" : "=r"(top));
  volatile uint32_t* lowest = top - kWatchedWords;
  for (volatile uint32_t* word = lowest; word < top; ++word) *word = kPaint;
  timer[1] = timer[2] = UINT32_MAX;
  timer[0] = 1;
  function();
  const uint32_t ticks = UINT32_MAX - timer[1];
  while (lowest < top && *lowest == kPaint) ++lowest;
  printf("%.0f instructions, %d bytes of stack\n", (double)ticks * kInstructionsPerTick, (int)(top - lowest) * 4);
}
