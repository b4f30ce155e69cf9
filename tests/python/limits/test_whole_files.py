"""What was at an output's path stays whole when writing fails, and any path and array layout will do."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from capped import GIB, caps
from conftest import assert_close
from large_graphs import onnx_model, onnx_node, onnx_tensor, onnx_value

import ferrule

WEIGHTS = np.random.default_rng(0).standard_normal((64, 2048), np.float32)
X = np.arange(3 * 64, dtype=np.float32).reshape(3, 64) / 64
OLD = {"out.onnx": b"old model", "out.c": b"old source", "out.h": b"old header", "out.npz": b"old arrays"}
NAMES = ["with spaces and 'quotes'", "модель 模型 نموذج 😀", "a=b,c;-d", "not UTF-8 \udce9"]


def write_inputs(folder):
    nodes, tensors = [onnx_node("MatMul", ["x", "w"], "y")], [onnx_tensor("w", WEIGHTS)]
    (folder / "model.onnx").write_bytes(onnx_model(nodes, [onnx_value("x", X.shape)], tensors, ["y"]))
    (folder / "data").mkdir()
    np.savez(folder / "data" / "x.npz", x=X)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def before(tmp_path, monkeypatch):
    """The content of the working folder, which holds old outputs."""
    monkeypatch.chdir(tmp_path)
    write_inputs(tmp_path)
    for name, content in OLD.items():
        (tmp_path / name).write_bytes(content)
    return contents(tmp_path)


@pytest.mark.parametrize(
    "arguments",
    [
        "convert model.onnx -o out.onnx",
        "convert model.onnx -o new.onnx",
        "convert model.onnx -o out.c",
        "quantize model.onnx --calibration data -o out.onnx",
        "run model.onnx -i data/x.npz -o out.npz",
    ],
)
def test_a_full_disk_changes_nothing(command, tmp_path, before, arguments):
    assert "cannot write" in command(*arguments.split(), status=1, **caps(file_bytes=20_000)).stderr
    assert contents(tmp_path) == before
    command(*arguments.split())
    assert len(contents(tmp_path)[arguments.split()[-1]]) > 20_000


@pytest.mark.parametrize(
    "call",
    [
        "convert('model.onnx', 'out.onnx')",
        "convert('model.onnx', 'out.c')",
        "quantize('model.onnx', 'out.onnx', calibration='data')",
    ],
)
def test_a_kill_changes_nothing(tmp_path, before, call):
    """The signal for a file over its limit, unlike one from outside, surely comes in the middle of writing."""
    script = f"import signal, ferrule; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); ferrule.{call}"
    environment = os.environ | {"PYTHONPATH": str(Path(ferrule.__path__[0]).parent)}
    killed = subprocess.run([sys.executable, "-Bc", script], env=environment, **caps(8 * GIB, file_bytes=20_000))
    assert killed.returncode == -signal.SIGXFSZ
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_any_path_and_any_layout(command, tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()
    write_inputs(folder)
    model, feed, out = folder / f"{name}.onnx", folder / f"{name}.npz", tmp_path / f"{name}.npy"
    x = np.asfortranarray(X.astype(">f4"))
    np.savez_compressed(feed, x=x)

    command("convert", folder, "-o", model, errors="replace")
    command("run", model, "-i", feed, "-o", out, "--json", errors="strict")
    assert_close(np.load(out), X @ WEIGHTS)
    assert_close(ferrule.load(model).run(dict(np.load(feed)))["y"], X @ WEIGHTS)

    ferrule.quantize(model, folder / "odd.onnx", calibration=folder)
    command("quantize", model, "--calibration", folder / "data", "-o", folder / "plain.onnx", errors="replace")
    assert (folder / "odd.onnx").read_bytes() == (folder / "plain.onnx").read_bytes()


def test_external_data_may_have_any_name(tmp_path):
    write_inputs(tmp_path)
    model = onnx.load(tmp_path / "model.onnx")
    onnx.save(model, tmp_path / "модель.onnx", save_as_external_data=True, location="веса 重み.bin")
    assert_close(ferrule.load(tmp_path / "модель.onnx").run({"x": X})["y"], X @ WEIGHTS)
