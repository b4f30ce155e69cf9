"""Small models for the tests of tasks."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def constant_model(path, shape=(1, 3, 32, 32), metadata=None, dtype=np.float32, **outputs):
    """Writes a model that takes a picture and always gives `outputs`."""
    outputs = {name: np.asarray(value) for name, value in (outputs or {"y": [[0.25, 0.75]]}).items()}
    outputs = {name: value.astype(np.float32) if value.dtype == float else value for name, value in outputs.items()}

    def port(name, dtype, shape):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)

    nodes = [helper.make_node("Constant", [], [name], value=numpy_helper.from_array(v)) for name, v in outputs.items()]
    ports = [port(name, value.dtype, value.shape) for name, value in outputs.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "g", [port("x", dtype, shape)], ports), opset_imports=[helper.make_opsetid("", 17)]
    )
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path
