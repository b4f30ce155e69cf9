#!/usr/bin/env bash
# Installs a build, moves it, and uses it as an outside project would: from C++ through CMake, and from C through
# pkg-config.
#
#   install_test.sh CMAKE BUILD_FOLDER COMPILER_FLAGS
set -euo pipefail
cmake=$1 build=$2 flags=$3
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

"$cmake" --install "$build" --component library --prefix "$work/first"
mv "$work/first" "$work/prefix"
library=$(find "$work/prefix" -name libferrule.so)
"$work/prefix/bin/ferrule" --version
"$work/prefix/bin/ferrule" serve --help

public='ferrule_[a-z_]+$|ferrule::(Model::|Tensor::|name_of|size_of|version)|.* for ferrule::Error$'
if nm --dynamic --defined-only --demangle "$library" | cut -d' ' -f3- | grep -Ev "^($public)"; then
  echo "the library exports these, which are not public" >&2
  exit 1
fi

# An ONNX model of one node, y = Relu(x), for a vector of floats whose size is named n.
printf '\x08\x08\x3a\x25\x0a\x0c\x0a\x01x\x12\x01y\x22\x04Relu\x5a\x10\x0a\x01x\x12\x0b\x0a\x09\x08\x01\x12\x05\x0a\x03\x12\x01n\x62\x03\x0a\x01y\x42\x02\x10\x11' \
  >"$work/relu.onnx"

"$cmake" -S "$here/consumer" -B "$work/consumer" -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix" -DCMAKE_CXX_FLAGS="$flags"
"$cmake" --build "$work/consumer"
"$work/consumer/consumer" "$work/relu.onnx"

export PKG_CONFIG_PATH=${library%/*}/pkgconfig LD_LIBRARY_PATH=${library%/*}
# shellcheck disable=SC2046,SC2086
cc -std=c99 -Wall -Wextra -Werror -pedantic $flags "$here/consumer/main.c" -o "$work/c" $(pkg-config --cflags --libs ferrule)
"$work/c" "$work/relu.onnx"
