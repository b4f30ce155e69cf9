"""Each way to install the Python package works in an empty environment. scripts/package.sh has filled dist/."""

import importlib.util
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples/digits.onnx"

# The libraries that a wheel may carry, and their names in NOTICE.
CARRIED = {
    "brotlicommon": "Brotli",
    "brotlidec": "Brotli",
    "brotlienc": "Brotli",
    "bz2": "bzip2",
    "cpp-httplib": "cpp-httplib",
    "crypto": "OpenSSL",
    "jpeg": "libjpeg-turbo",
    "ssl": "OpenSSL",
    "yaml-0": "LibYAML",
    "zip": "libzip",
}


def run(*command, folder, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=folder, env=inherited | variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install(requirement, folder):
    """Returns the `bin` of a new environment. A build folder as deep as the presets' own lets ccache serve it."""
    run(sys.executable, "-m", "venv", "--without-pip", "empty", folder=folder)
    pip = [sys.executable, "-m", "pip", "--python", "empty/bin/python", "install"]
    pip.append("--config-settings=build-dir=build/wheel")
    run(*pip, requirement, folder=folder, TMPDIR=str(folder), CCACHE_BASEDIR=str(folder))
    return folder / "empty/bin"


def assert_reads_digits(programs):
    folder = programs.parent
    assert "Passed" in run(programs / "ferrule", "verify", DIGITS, folder=folder)
    assert "--port" in run(programs / "ferrule", "serve", "--help", folder=folder)
    run(sys.executable, "-m", "pip", "--python", programs / "python", "install", "pillow", folder=folder)
    assert "reads 3.14159265" in run(programs / "python", ROOT / "examples/read_digits.py", folder=folder)


@pytest.fixture(scope="module")
def wheel():
    (path,) = ROOT.glob("dist/*.whl")
    return path


@pytest.fixture(scope="module")
def programs(wheel, tmp_path_factory):
    return install(wheel, tmp_path_factory.mktemp("wheel"))


def test_the_wheel_runs_a_model(programs):
    assert_reads_digits(programs)


def test_the_source_archive_runs_a_model(tmp_path):
    (archive,) = ROOT.glob("dist/*.tar.gz")
    assert_reads_digits(install(archive, tmp_path))


def test_the_repository_runs_a_model(tmp_path):
    assert_reads_digits(install(f"git+{ROOT.as_uri()}", tmp_path))


def test_the_wheel_needs_only_what_every_system_has(programs):
    (site,) = programs.parent.glob("lib/python*/site-packages")
    for binary in [
        *site.glob("ferrule/*.so"),
        site / "ferrule.scripts/ferrule",
        site / "ferrule.scripts/ferrule-serve",
    ]:
        found = re.findall(r"lib([\w+-]+)\.so\S* => (.*)", run("ldd", binary, folder=site))
        assert (
            {"c"}
            <= {name for name, path in found if not path.startswith(str(site))}
            <= {"c", "m", "stdc++", "gcc_s", "z"}
        )


def test_the_wheel_has_the_licence_and_a_notice_for_each_library(wheel):
    with zipfile.ZipFile(wheel) as archive:
        files = {Path(name).name: name for name in archive.namelist()}
        assert "License-Expression: Apache-2.0" in archive.read(files["METADATA"]).decode()
        assert "Apache License" in archive.read(files["LICENSE"]).decode()
        notice = archive.read(files["NOTICE"]).decode()
    carried = re.findall(r"^lib(.+)-[0-9a-f]{8}\.", "\n".join(files), re.MULTILINE)
    assert carried
    for library in carried:
        assert re.search(rf"^{CARRIED[library]} +Copyright", notice, re.MULTILINE), library


def test_mypy_checks_a_program_by_the_stubs(programs):
    program = Path(__file__).with_name("typed_program.py")
    mypy = [sys.executable, "-m", "mypy", "--strict", "--config-file=", "--python-executable", programs / "python"]
    assert "Success" in run(*mypy, program, folder=programs.parent)


@pytest.mark.parametrize("order", ["ferrule torch tensorflow onnxruntime", "onnxruntime torch tensorflow ferrule"])
def test_the_wheel_shares_a_process_with_the_frameworks(programs, order):
    if not all(map(importlib.util.find_spec, ["torch", "tensorflow", "onnxruntime"])):
        pytest.skip("the frameworks are not installed: scripts/test.sh --judges installs them")
    (site,) = programs.parent.glob("lib/python*/site-packages")
    alone = programs.parent / order.split()[0]  # The wheel without its NumPy, which the frameworks may not accept.
    alone.mkdir()
    for name in ["ferrule", "ferrule.libs"]:
        (alone / name).symlink_to(site / name)
    program = Path(__file__).with_name("beside_frameworks.py")
    assert str(alone) in run(sys.executable, program, DIGITS, *order.split(), folder=site.parent, PYTHONPATH=str(alone))
