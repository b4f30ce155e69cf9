"""Quantised layers, written as ONNX, load in ONNX Runtime with its usual optimisations and agree within a step."""

import numpy as np
import onnxruntime
import pytest
from tflite_files import Graph, Op, Tensor, assert_agree, const, integers, result, run_ferrule, write

import ferrule

onnxruntime.disable_telemetry_events()


@pytest.mark.parametrize("opset", [13, 21])
@pytest.mark.parametrize("kind", ["CONV_2D", "FULLY_CONNECTED"])
def test_int8_layer(kind, opset, tmp_path):
    x = Tensor(integers(2, 5, 6, 4, low=-128, high=127, dtype=np.int8), scale=0.02, zero=-3)
    shape, options = ((3, 2, 2, 4), "Conv2D") if kind == "CONV_2D" else ((3, 4), "FullyConnected")
    fields = {"strideH": 1, "strideW": 2} if kind == "CONV_2D" else {"keepNumDims": True}
    filters = const(integers(*shape, low=-63, high=63, dtype=np.int8), scale=[0.01, 0.02, 0.015])
    inputs = [x, filters, const(integers(3) * 99, scale=1)]
    content = write(Graph([Op(kind, inputs, [result(np.int8, scale=0.05, zero=9)], options, **fields)]))
    ferrule.convert(content, tmp_path / "layer.onnx", opset)
    converted = onnxruntime.InferenceSession(tmp_path / "layer.onnx").run(None, {"t0": x.array})
    assert_agree([converted], run_ferrule(content, [[x.array]]), steps=1)
