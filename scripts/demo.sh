#!/usr/bin/env bash
# Installs what is missing, builds Ferrule into .venv, and reads the digits in a picture.
#
#   scripts/demo.sh [PICTURE]
set -euo pipefail
source "$(dirname "$0")/setup.sh"

pip_install pillow
build FERRULE_TESTS=OFF
python "$root/examples/read_digits.py" "$@"
