"""The C kernels by themselves: they compile cleanly, and agree with plain arithmetic here and on a Cortex-M4."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
KERNELS = ROOT / "src/backends/c/kernels"
CHECKS = Path(__file__).parent / "checks"
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-Wno-unused-function"]


@pytest.mark.parametrize("compiler", ["cc", "clang", "arm-none-eabi-gcc -mcpu=cortex-m4"])
def test_each_file_compiles_without_warnings(compiler):
    if not shutil.which(compiler.split()[0]):
        pytest.skip(f"no {compiler}")
    subprocess.run([*compiler.split(), *STRICT, "-fsyntax-only", *KERNELS.glob("*.c")], check=True)


@pytest.mark.parametrize("name", ["soft.c", "products.c"])
def test_on_this_machine(tmp_path, name):
    checked = ["-O1", "-ffp-contract=off", "-fsanitize=undefined", "-fno-sanitize-recover"]
    subprocess.run(["cc", *STRICT, *checked, "-I", KERNELS, CHECKS / name, "-lm"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


@pytest.mark.skipif(not shutil.which("qemu-system-arm"), reason="no QEMU for Arm")
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_dsp_instructions(tmp_path, level):
    board = ROOT / "examples/cortex-m4"
    bare = ["-mcpu=cortex-m4", "-nostartfiles", "--specs=rdimon.specs", "-Wl,--gc-sections", "-T", board / "board.ld"]
    sources = [board / "board.c", CHECKS / "products.c"]
    subprocess.run(["arm-none-eabi-gcc", level, *bare, "-I", KERNELS, *sources], cwd=tmp_path, check=True)
    machine = ["-machine", "mps2-an386", "-display", "none", "-nic", "user,restrict=on", "-semihosting"]
    subprocess.run(["qemu-system-arm", *machine, "-kernel", tmp_path / "a.out"], check=True, timeout=60)
