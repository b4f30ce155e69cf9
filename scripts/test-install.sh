#!/usr/bin/env bash
# Makes the packages and installs them as users do, and builds Ferrule with parts left out.
#
#   scripts/test-install.sh [PYTEST_OPTION...]
#
# After scripts/test.sh, ccache has nearly all that these builds compile. The install from git is of the last commit.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
cd "$root"

pip_install -r tests/requirements.txt -r scripts/requirements-lint.txt
python -c 'import ferrule' 2>/dev/null || build
scripts/package.sh
python -m pytest -q tests/install "$@"
