#!/usr/bin/env bash
# Checks the format, lint and types of the given files, or of the whole project.
#
#   scripts/lint.sh [FILE...]
#
# clang-tidy reads the compile commands in $FERRULE_BUILD (default: build/dev, from `cmake --preset dev`).
set -uo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

if (($#)); then
  files=$(realpath -e --relative-to="$root" -- "$@") || exit 2
else
  files=$(git -C "$root" ls-files --cached --others --exclude-standard) || exit 2
fi
cd "$root" || exit 2
PATH=$root/.venv/bin:$PATH
status=0

# Runs a command on the files whose path matches a pattern, if there are any.
check() {
  local pattern=$1
  shift
  { grep -E "$pattern" <<<"$files" || true; } | xargs -r -d '\n' "$@" || status=1
}

check '\.(c|cpp|cuh|h)$' clang-format-19 --dry-run --Werror
check '\.pyi?$' ruff check --quiet
check '\.pyi?$' ruff format --quiet --diff
check '^(bench|examples|python|scripts)/.*\.pyi?$' mypy --no-error-summary
check '\.(c|cpp|h)$' python3 scripts/tidy.py "${FERRULE_BUILD:-build/dev}"
exit $status
