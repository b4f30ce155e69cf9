"""Quantised layers, written as ONNX, load in ONNX Runtime with its usual optimisations and agree within a step."""

import numpy as np
import onnx
import onnxruntime
import pytest
from tflite_files import Graph, Op, Tensor, const, integers, result, write
from tflite_judges import assert_agree, run_ferrule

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


def converted(op, folder):
    """The types of the nodes, once the file has agreed with the original."""
    graph = Graph([op])
    content = write(graph)
    ferrule.convert(content, folder / "layer.onnx")
    session = onnxruntime.InferenceSession(folder / "layer.onnx")
    x = graph.inputs[0].array
    assert_agree([session.run(None, {"t0": x})], run_ferrule(content, [[x]]), steps=1)
    return [node.op_type for node in onnx.load(folder / "layer.onnx").graph.node]


@pytest.mark.parametrize(("padding", "size"), [(0, [10, 18]), (0, [9, 17]), (1, [11, 19]), (1, [12, 21])])
def test_int8_transposed_convolution(padding, size, tmp_path):
    x = Tensor(integers(1, 5, 6, 4, low=-128, high=127, dtype=np.int8), scale=0.02, zero=-3)
    filters = const(integers(3, 3, 4, 4, low=-63, high=63, dtype=np.int8), scale=[0.01, 0.02, 0.015])
    inputs = [[1, *size, 3], filters, x, const(integers(3) * 99, scale=1)]
    outputs = [result(np.int8, scale=0.05, zero=9)]
    op = Op("TRANSPOSE_CONV", inputs, outputs, "TransposeConv", padding=padding, strideH=2, strideW=3)
    assert "ConvTranspose" in converted(op, tmp_path)


@pytest.mark.parametrize(("scale", "zero"), [(0.02, 125), (0.007, 0)])
def test_another_quantisation_of_bytes(scale, zero, tmp_path):
    x = Tensor(np.arange(-128, 128).astype(np.int8), scale=0.02, zero=-3)
    op = Op("QUANTIZE", [x], [result(np.uint8, scale=scale, zero=zero)])
    assert converted(op, tmp_path) == ["DequantizeLinear", "QuantizeLinear"]
