"""What all the Python tests share. They import helpers from here: `from conftest import assert_close`."""

import functools
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

EXACT = 1e-4


def pytest_configure(config):
    # A shell starts a background job with Ctrl-C ignored, and the tests that send it would then never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "judges: needs the packages in tests/requirements-judges.txt, or downloads")
    if folder := os.environ.get("FERRULE_SEEDS"):
        keep_seeds(Path(folder).resolve())


def keep_seeds(folder):
    """Makes each small model that a test loads a seed for the fuzzer."""
    import ferrule

    keep_model = runpy.run_path(Path(__file__).parents[1] / "fuzz" / "seeds.py")["keep_model"]
    load = ferrule.load

    @functools.wraps(load)
    def load_and_keep(source, *arguments, **options):
        model = load(source, *arguments, **options)
        if isinstance(source, bytes | str | Path):
            keep_model(folder, source if isinstance(source, bytes) else Path(source).resolve())
        return model

    ferrule.load = load_and_keep


@pytest.fixture(scope="session")
def models():
    """The folder of real models, which is not part of the repository."""
    folder = os.environ.get("FERRULE_MODELS")
    if not folder:
        pytest.skip("FERRULE_MODELS does not name a folder of real models")
    return Path(folder)


@pytest.fixture(scope="session")
def program():
    """The path of the real `ferrule` command. FERRULE_PROGRAM may name another build of it."""
    if other := os.environ.get("FERRULE_PROGRAM"):
        return Path(other)
    import ferrule

    built = Path(ferrule._ferrule.__file__).parents[2] / "ferrule"
    return built if built.is_file() else Path(sys.executable).with_name("ferrule")


@pytest.fixture(scope="session")
def command(program):
    """Runs the command, checks its exit status, and returns the finished process."""

    def run(*arguments, status=0, **options):
        result = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, **options)
        assert result.returncode == status, result.stderr + result.stdout
        return result

    return run


def assert_close(actual, expected, bound=EXACT, name=""):
    """Floats agree within a relative L2 error, with the same NaNs and infinities; all else agrees exactly."""
    if expected is None:
        assert actual is None, name
        return
    if isinstance(expected, list):
        assert len(actual) == len(expected), name
        for ours, theirs in zip(actual, expected, strict=True):
            assert_close(ours, theirs, bound, name)
        return
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if "float" not in expected.dtype.name:
        np.testing.assert_array_equal(actual, expected, err_msg=name)
        return
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(expected)
    np.testing.assert_array_equal(actual[~finite], expected[~finite], err_msg=name)
    error, norm = np.linalg.norm(actual[finite] - expected[finite]), np.linalg.norm(expected[finite])
    assert error <= bound * norm, f"{name}: an L2 error of {error:.3g} in {norm:.3g} is over the bound of {bound:g}"


def with_exact_sigmoids(path):
    """Returns an ONNX model with each Sigmoid spelled as 1 / (1 + exp(-x)).

    ONNX Runtime's own is off by about 1e-7, which is much of a detector's scores where it sees nothing.
    """
    model = onnx.load(path)
    nodes = [
        onnx.helper.make_node("Constant", [], ["sigmoid/one"], value=onnx.numpy_helper.from_array(np.ones((), "f")))
    ]
    for node in model.graph.node:
        if node.op_type != "Sigmoid":
            nodes.append(node)
            continue
        (x,), (y,) = node.input, node.output
        nodes += [
            onnx.helper.make_node("Neg", [x], [f"{y}/negated"]),
            onnx.helper.make_node("Exp", [f"{y}/negated"], [f"{y}/odds"]),
            onnx.helper.make_node("Add", [f"{y}/odds", "sigmoid/one"], [f"{y}/sum"]),
            onnx.helper.make_node("Reciprocal", [f"{y}/sum"], [y]),
        ]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model.SerializeToString()
