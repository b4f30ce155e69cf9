"""An embedder's build with parts left out. The build folder is as deep as the presets' own, so ccache serves it."""

import re
import subprocess
from pathlib import Path

import pytest
from example_files import MAKERS

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/embedded"
FILES = {
    "ONNX": "model.onnx",
    "TFLITE": "model.tflite",
    "CAFFE": "deploy.prototxt",
    "TENSORFLOW": "frozen.pb",
    "PADDLE": "model.pdmodel",
}


def build(*left_out):
    """Builds tests/install/embedder, and returns the dependencies that were looked for."""
    options = [f"-DFERRULE_{part}={part not in left_out}" for part in [*FILES, "TASKS", "SERVER", "COMMAND"]]
    forget = ["-UFERRULE_*_INCLUDE", "-U*httplib*"]
    source = Path(__file__).with_name("embedder")
    subprocess.run(["cmake", "-S", source, "-B", BUILD, "-G", "Ninja", *forget, *options], check=True)
    subprocess.run(["cmake", "--build", BUILD], check=True)
    return set(re.findall(r"^(?:FERRULE_)?([a-z0-9]+)_INCLUDE", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))


def run(program, *arguments):
    return subprocess.run([BUILD / program, *arguments], capture_output=True, text=True)


def assert_opens_all_but(left_out, folder):
    for part, name in FILES.items():
        MAKERS[name](folder / name)
        result = run("embedder", folder / name)
        assert result.returncode == (part in left_out), result.stderr
        if part in left_out:
            assert re.search(rf"this build of Ferrule leaves out formats \(.*FERRULE_{part}=OFF", result.stderr)


@pytest.mark.parametrize("part", FILES)
def test_one_format_is_left_out(part, tmp_path):
    build(part, "COMMAND")
    assert_opens_all_but([part], tmp_path)


def test_a_library_for_onnx_needs_four_dependencies(tmp_path):
    others = FILES.keys() - {"ONNX"}
    assert build(*others, "COMMAND") == {"fmt", "highway", "protozero", "xxhash"}
    assert_opens_all_but(others, tmp_path)


@pytest.mark.parametrize(
    ("left_out", "command", "dependency"), [(["TASKS"], "predict", "yaml"), (["SERVER", "TFLITE"], "serve", "httplib")]
)
def test_a_command_is_left_out(left_out, command, dependency):
    assert {"yaml", "httplib"} - build(*left_out) == {dependency}
    model = ROOT / "examples/digits.onnx"
    assert run("ferrule/ferrule", "verify", model).returncode == 0
    result = run("ferrule/ferrule", command, model, "--threads", "1")
    assert result.returncode == 1
    assert result.stderr == f"ferrule: this build of Ferrule leaves out `{command}` (FERRULE_{left_out[0]}=OFF)\n"
