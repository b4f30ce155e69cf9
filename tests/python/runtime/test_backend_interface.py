"""The ways to call `ferrule.onnx_backend` that the conformance suite leaves out."""

import numpy as np
import onnx
from small_models import RELU, parse

from ferrule import onnx_backend

X = np.array([[-1, 2, 3]], np.float32)


def test_runs_a_model_on_any_form_of_inputs():
    for inputs in (X, [X], {"x": X}):
        outputs = onnx_backend.run_model(parse(RELU), inputs)
        assert outputs[0].tolist() == outputs["y"].tolist() == [[0, 2, 3]]
    assert onnx_backend.supports_device("CPU") and not onnx_backend.supports_device("CUDA:0")


def test_runs_one_node():
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert onnx_backend.run_node(node, [X, np.float32(2)])[0].tolist() == [[-1, 2, 2]]
