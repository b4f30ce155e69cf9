# Sourced by the other scripts: installs what is missing on Debian or Ubuntu, and builds Ferrule into .venv.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export FERRULE_BUILD=$root/build/python CCACHE_BASEDIR=$root
# With CMake's own choice of compiler and relative paths, ccache serves every preset and other clones too.
export CXX=${CXX:-c++} CMAKE_CXX_COMPILER_LAUNCHER=ccache
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}
# These packages report usage unless told not to.
export ORT_DISABLE_TELEMETRY=1 OPENVINO_TELEMETRY_OPTOUT=1 HF_HUB_DISABLE_TELEMETRY=1

# Installs those of the named Debian packages that are missing.
apt_install() {
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# The compiler and the emulator for examples/cortex-m4.
install_cortex_m() {
  apt_install gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm
}

# Each of these installs a compiler, and configures the preset that uses it.
configure_fuzz() {
  apt_install clang-19 libclang-rt-19-dev llvm-19 libgmock-dev libgtest-dev librapidcheck-dev &&
    cmake -S "$root" --preset fuzz >/dev/null
}

configure_arm() {
  apt_install g++-aarch64-linux-gnu googletest qemu-user && cmake -S "$root" --preset arm >/dev/null
}

pip_install() {
  "$root/.venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@" >&2
}

# Builds Ferrule and installs it into .venv. Each argument sets a CMake variable, as NAME=VALUE.
# The module, the command and the C++ tests share one build folder, so nothing is compiled twice.
build() {
  local requirements
  mapfile -t requirements < <(
    python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["build-system"]["requires"], sep="\n")' \
      <"$root/pyproject.toml"
  )
  pip_install "${requirements[@]}"
  echo "Building Ferrule, which takes some minutes the first time" >&2
  pip_install --no-build-isolation --config-settings=build-dir="$FERRULE_BUILD" \
    "${@/#/--config-settings=cmake.define.}" "$root"
}

apt_install ca-certificates ccache cmake g++ git lld-19 ninja-build pkg-config python3-dev python3-venv \
  libcli11-dev libflatbuffers-dev libfmt-dev libhwy-dev libprotozero-dev libstb-dev libxxhash-dev libyaml-dev \
  libcpp-httplib-dev libjpeg-dev libzip-dev nlohmann-json3-dev
[[ -x $root/.venv/bin/pip ]] || python3 -m venv "$root/.venv"
PATH=$root/.venv/bin:$PATH
