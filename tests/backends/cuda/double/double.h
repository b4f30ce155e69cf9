#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

#include "machine.h"

// A stand-in for NVIDIA's driver, NVRTC, cuBLASLt and cuDNN, written from their documentation. It runs on the host, and
// ends the process when it is misused. Work on the stream is put off until something waits for it.
namespace ferrule::testing {

void require(bool condition, const char* what);

/// Adds work to the stream, or to the graph that is being recorded.
void enqueue(const void* stream, std::function<void()> work);

/// Requires a range to lie within one allocation.
void require_on_card(const void* address, size_t bytes);

Machine& machine();

/// Runs each thread of a grid, one block after another.
void run_grid(unsigned blocks, unsigned threads, const std::function<void()>& kernel);

}  // namespace ferrule::testing
