#!/usr/bin/env bash
# Tests the CUDA back end on an NVIDIA GPU: see docs/cuda.md. A failed stage does not stop the others.
#
#   scripts/test-gpu.sh [STAGE...]   builds and runs. Stages: cases sanitizer models first-answer bench (default: all
#                                    but bench)
#   scripts/test-gpu.sh pack [BUILD] fills build/gpu-pack on any machine with the CUDA toolkit, from a new build or the
#                                    given one, and from FERRULE_MODELS
#
# Where build/gpu-pack exists nothing is built or downloaded, and `python3` must have NumPy, onnx, pytest and what
# bench/export.py imports. PYTHON names another interpreter; for `pack`, one of the GPU machine's version.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
binaries=$PWD/build/gpu-pack

build_for_gpu() {
  source scripts/setup.sh &&
    apt_install libgmock-dev libgtest-dev librapidcheck-dev &&
    pip_install nanobind numpy &&
    cmake --preset dev -B build/gpu -DFERRULE_CUDA=ON -DPython_EXECUTABLE="${PYTHON:-$PWD/.venv/bin/python}" &&
    cmake --build build/gpu --target ferrule_cli _ferrule test_backends_cuda
}

pack_models() {
  grep -oP '^    "\K\w+/[^/]+' tests/python/cuda/test_cuda.py |
    (cd "$FERRULE_MODELS" && xargs cp -rL --parents -t "$binaries/models")
}

# Takes along the libraries that the programs link, but for those that every Linux has.
pack() {
  rm -rf "$binaries" && mkdir -p "$binaries"/{models,python,system} &&
    cp "$1"/{ferrule,libferrule_cuda.so,test_backends_cuda} "$binaries" &&
    cp -rL "$1/python/ferrule" "$binaries/python" &&
    strip "$binaries"/{ferrule,libferrule_cuda.so,test_backends_cuda,python/ferrule/*.so} &&
    { [[ -z ${FERRULE_MODELS:-} ]] || pack_models; } &&
    ldd "$binaries"/{ferrule,test_backends_cuda,python/ferrule/_ferrule*.so} |
    awk '$2 == "=>" && $1 !~ /^lib(c|m|stdc\+\+|gcc_s|ssl|crypto|z)\.so/ { print $3 }' | sort -u |
    xargs -r cp -L -t "$binaries/system"
}

if [[ ${1:-} == pack ]]; then
  if [[ -n ${2:-} ]]; then pack "$2"; else build_for_gpu && pack build/gpu; fi
  exit
elif [[ -d $binaries ]]; then
  echo "Testing the binaries in $binaries"
  [[ -z $(ls "$binaries/models") ]] || export FERRULE_MODELS=$binaries/models
  export LD_LIBRARY_PATH=$binaries/system${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
else
  build_for_gpu && pip_install -r tests/requirements.txt -r bench/requirements.txt || exit
  binaries=$PWD/build/gpu
fi
python=${PYTHON:-python3}
export PYTHONPATH=$binaries/python:$PWD${PYTHONPATH:+:$PYTHONPATH} PYTHONUNBUFFERED=1 HF_HUB_DISABLE_TELEMETRY=1
export FERRULE_TEST_GPU=1 FERRULE_NETWORKS=${FERRULE_NETWORKS:-$PWD/build/networks}
networks=(resnet18 resnet50 mobilenet_v2 mobilenet_v3_small efficientnet_b0 shufflenet_v2 convnext_tiny vit_small minilm bert_base)

export_networks() {
  local name
  for name in "${networks[@]}"; do [[ -f $FERRULE_NETWORKS/$name.onnx ]] || echo "$name"; done |
    OMP_NUM_THREADS=1 xargs -r -n 1 -P "$(nproc)" "$python" -c '
import os, pathlib, sys
from bench import case, export
name = sys.argv[1]
case.cached(pathlib.Path(os.environ["FERRULE_NETWORKS"], name + ".onnx"), lambda path: export.network(path, name, 1, 224, 128))'
}

cases() {
  "$binaries/test_backends_cuda" --gtest_brief=1
}

sanitizer() {
  local sanitize=(compute-sanitizer --error-exitcode 1 --report-api-errors no)
  "${sanitize[@]}" --tool memcheck "$binaries/test_backends_cuda" --gtest_brief=1 &&
    "${sanitize[@]}" --tool racecheck --kernel-name 'regex=^kernel[0-9]' "$binaries/test_backends_cuda" --gtest_brief=1 \
      --gtest_filter='*Attention*:*Random*'
}

models() {
  [[ -n ${FERRULE_MODELS:-} ]] || echo "FERRULE_MODELS is not set, so the models of each format are left out"
  export_networks && "$python" -m pytest -q -p no:cacheprovider tests/python/cuda
}

first-answer() {
  local name cache failed=0
  export_networks || return
  for name in "${networks[@]}"; do
    cache=$(mktemp -d)
    echo "$name"
    XDG_CACHE_HOME=$cache "$binaries/ferrule" bench "$FERRULE_NETWORKS/$name.onnx" --device cuda --precision fast \
      --runs 20 | grep -E '^(latency|first answer)' || failed=1
    rm -rf "$cache"
  done
  return $failed
}

bench() {
  "$python" -m bench.gpu --cache "$FERRULE_NETWORKS"
}

summary="" status=0
(($#)) || set -- cases sanitizer models first-answer
for stage; do
  [[ $stage =~ ^(cases|sanitizer|models|first-answer|bench)$ ]] || { echo "there is no stage $stage" >&2 && exit 2; }
done
for stage; do
  start=$SECONDS result=passed
  echo "== $stage"
  "$stage" || result=FAILED status=1
  summary+=$(printf '%5d s  %s  %s' $((SECONDS - start)) "$result" "$stage")$'\n'
done
printf '%s' "$summary"
exit $status
