#!/bin/sh
# Builds the CPU back end's tests for 64-bit Arm, and runs them under emulation with and without the dot product.
# Arguments go to the test program. On Debian or Ubuntu: apt-get install g++-aarch64-linux-gnu qemu-user googletest
set -eu
cd "$(dirname "$0")/.."

# The tests use neither libzip nor libyaml, so they are only named.
cmake -S . -B build/arm -G Ninja -DFERRULE_TESTS=ON -DFERRULE_zip_LIBRARY=zip -DFERRULE_yaml_LIBRARY=yaml \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++
cmake --build build/arm --target test_backends_cpu
for processor in cortex-a53 max; do
  qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu "$processor" build/arm/tests/test_backends_cpu --gtest_brief=1 "$@"
done
