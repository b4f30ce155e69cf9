#!/usr/bin/env bash
# Holds the stripped library to the size that the docs state.
#
#   size_test.sh STRIP LIBRARY
set -euo pipefail
most=4000000
stripped=$(mktemp)
trap 'rm "$stripped"' EXIT

"$1" -o "$stripped" "$2"
size=$(stat -c %s "$stripped")
echo "The stripped library has $size bytes, of at most $most"
((size <= most))
