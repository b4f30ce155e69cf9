#!/usr/bin/env bash
# Writes a source archive to dist/, and from it a wheel that carries the libraries that it needs.
set -euo pipefail
source "$(dirname "$0")/setup.sh"

pip_install auditwheel build patchelf
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# With a build folder as deep as the presets' own, ccache serves this build too.
TMPDIR=$work CCACHE_BASEDIR=$work python -m build --config-setting=build-dir=build/wheel --outdir built "$root"
auditwheel repair --wheel-dir repaired built/*.whl

mkdir -p "$root/dist"
rm -f "$root"/dist/ferrule-*
cp -v built/*.tar.gz repaired/*.whl "$root/dist"
