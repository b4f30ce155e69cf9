#!/usr/bin/env bash
# Runs the tests of the thread pool, the runtime, the kernels and the server under ThreadSanitizer.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

apt_install clang-19 libclang-rt-19-dev llvm-19 libgmock-dev libgtest-dev librapidcheck-dev
pip_install --requirement=tests/requirements.txt
cmake --preset tsan
cmake --build build/tsan --target ferrule_cli test_core test_runtime test_backends_cpu

# A server that is killed has no exit status, so the reports go to files.
reports=$root/build/tsan/reports
rm -rf "$reports" && mkdir "$reports"
# Debian's cpp-httplib is not instrumented, so the guards of its static variables go unseen. This skips its own calls to
# the C library, and nothing that it calls back.
echo called_from_lib:libcpp-httplib.so >build/tsan/suppressions
export TSAN_OPTIONS="log_path=$reports/report suppressions=$root/build/tsan/suppressions"

status=0
ctest --test-dir build/tsan --tests-regex '^(core|runtime|backends/cpu)$' --output-on-failure --no-tests=error || status=1
FERRULE_PROGRAM=$root/build/tsan/ferrule python -m pytest -q tests/python/serve || status=1
if cat "$reports"/* 2>/dev/null; then status=1; fi
exit $status
