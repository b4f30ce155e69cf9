#!/usr/bin/env bash
# Installs what is missing, builds Ferrule, and runs the C++ and Python tests.
#
#   scripts/test.sh [--judges]
#
# --judges adds the tests against PyTorch, TensorFlow, Paddle, LiteRT and OpenCV, which download several gigabytes.
# The tests on real models run when FERRULE_MODELS names their folder.
set -euo pipefail

case "$*" in
  "") requirements=(requirements.txt) selection=(-m "not judges") ;;
  --judges) requirements=(requirements.txt requirements-judges.txt) selection=() ;;
  *) echo "usage: $0 [--judges]" >&2 && exit 2 ;;
esac
[[ -z ${FERRULE_MODELS:-} ]] || FERRULE_MODELS=$(realpath -e "$FERRULE_MODELS")
source "$(dirname "$0")/setup.sh"
cd "$root"

apt_install curl iproute2 openssl libgmock-dev libgtest-dev librapidcheck-dev
install_cortex_m
pip_install "${requirements[@]/#/--requirement=tests/}"
build FERRULE_TESTS=ON FERRULE_CUDA=ON

status=0
ctest --test-dir "$FERRULE_BUILD" --parallel "$(nproc)" --output-on-failure --no-tests=error || status=1
python -m pytest -q "${selection[@]}" tests || status=1
exit $status
