#!/usr/bin/env bash
# Builds the CPU back end's tests for 64-bit Arm, and runs them under emulation with and without the dot product.
#
#   scripts/test-arm.sh [OPTION...]
#
# The options go to the test program, such as --gtest_filter.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

configure_arm
cmake --build build/arm --target test_backends_cpu
printf '%s\n' cortex-a53 neoverse-n1 | xargs -P 2 -I PROCESSOR \
  qemu-aarch64 -L /usr/aarch64-linux-gnu -cpu PROCESSOR build/arm/tests/test_backends_cpu --gtest_brief=1 "$@"
