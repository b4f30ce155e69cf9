"""Large graphs fit under caps on memory and processor time that grow only linearly with the number of nodes.

FERRULE_NODES=100000 tests the size that the docs promise, which takes some minutes.
"""

import json
import os

import onnx
import pytest
from capped import GIB, caps
from large_graphs import GRAPHS

NODES = int(os.environ.get("FERRULE_NODES", 15_000))
MOST_TENSORFLOW_INPUTS = 4096
LIMITS = caps(memory=GIB // 4 + 20_000 * NODES, seconds=NODES // 1500)


@pytest.mark.parametrize("name", [name for name in GRAPHS if not name.startswith("onnx")])
def test_importing(command, tmp_path, name):
    count = MOST_TENSORFLOW_INPUTS if name == "tensorflow-ports" else NODES
    (tmp_path / "model").write_bytes(GRAPHS[name](count))
    report = json.loads(command("inspect", tmp_path / "model", "--json", **LIMITS).stdout)
    assert sum(report["operators"].values()) >= count


@pytest.mark.parametrize("name", [name for name in GRAPHS if name.startswith("onnx")])
def test_the_steps_that_all_formats_share(command, tmp_path, name):
    model, converted = tmp_path / "model.onnx", tmp_path / "converted.onnx"
    model.write_bytes(GRAPHS[name](NODES))
    command("bench", model, "--runs=1", "--threads=1", **LIMITS)
    command("convert", model, "-o", converted, **LIMITS)
    assert len(onnx.load(converted).graph.output) == len(onnx.load(model).graph.output)


@pytest.mark.parametrize("name", ["onnx-chain", "onnx-moves", "onnx-constant_chain"])
def test_no_step_recurses_along_a_chain(command, tmp_path, name):
    model = tmp_path / "model.onnx"
    model.write_bytes(GRAPHS[name](4000))
    shapes = {"onnx-chain": ["--shape=x=2"], "onnx-moves": ["--shape=v0=3x2"]}.get(name, [])
    small_stack = caps(stack=256 << 10)
    command("bench", model, "--runs=1", **small_stack)
    for out in ("out.onnx", "out.c"):
        command("convert", model, *shapes, "-o", tmp_path / out, **small_stack)
