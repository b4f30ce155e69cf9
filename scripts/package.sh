#!/usr/bin/env bash
# Writes a source archive to dist/, and from it a self-contained wheel, which it then tries in an empty environment.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

pip_install auditwheel build patchelf
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# With a build folder as deep as the presets' own, ccache serves this build too.
export CXX=${CXX:-c++} CMAKE_CXX_COMPILER_LAUNCHER=ccache CCACHE_BASEDIR=$work
TMPDIR=$work python -m build --config-setting=build-dir=build/wheel --outdir built "$root"
auditwheel repair --wheel-dir repaired built/*.whl

python -m venv empty
empty/bin/pip install --quiet --disable-pip-version-check repaired/*.whl
empty/bin/ferrule verify "$root/examples/digits.onnx"
empty/bin/python -c 'import sys, ferrule; print(ferrule.load(sys.argv[1]).inputs)' "$root/examples/digits.onnx"

mkdir -p "$root/dist"
cp -v built/*.tar.gz repaired/*.whl "$root/dist"
