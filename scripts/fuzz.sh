#!/usr/bin/env bash
# Fuzzes the parsers, and the loading and running of what they accept, under AddressSanitizer and UBSan.
#
#   scripts/fuzz.sh                       a short run of each target, from a fixed seed
#   scripts/fuzz.sh SECONDS [TARGET...]   a run of that length for each target, on from what earlier runs found
#
# FERRULE_SEEDS names the folder of seeds, to which the Python tests add their models while it is set. Small models from
# FERRULE_MODELS are added too. The corpus, logs and findings stay in build/fuzz; see docs/testing.md.
set -euo pipefail

seconds=${1:-}
[[ $seconds =~ ^[0-9]*$ ]] || { echo "usage: $0 [SECONDS [TARGET...]]" >&2 && exit 2; }
targets=("${@:2}")
((${#targets[@]})) || targets=(onnx tflite circle tensorflow paddle prototxt caffemodel npy request)
[[ -z ${FERRULE_MODELS:-} ]] || FERRULE_MODELS=$(realpath -e "$FERRULE_MODELS")
[[ -z ${FERRULE_SEEDS:-} ]] || FERRULE_SEEDS=$(realpath -m "$FERRULE_SEEDS")
source "$(dirname "$0")/setup.sh"
cd "$root"
seeds=${FERRULE_SEEDS:-$root/build/fuzz/seeds}

pip_install numpy onnx
configure_fuzz
ninja -C build/fuzz fuzzer >&2
PYTHONPATH=tests/python python tests/fuzz/seeds.py "$seeds" examples ${FERRULE_MODELS:+"$FERRULE_MODELS"}

printf '%s\n' "${targets[@]}" |
  xargs -P "$(nproc)" -I {} tests/fuzz/run_target.sh build/fuzz/tests/fuzz/fuzzer "$seeds" build/fuzz {} "$seconds"
