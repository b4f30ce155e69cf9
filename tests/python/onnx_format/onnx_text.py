"""Models in ONNX's text syntax, run on both back ends and on ONNX Runtime."""

import numpy as np
import onnx
import onnx_syntax
import onnxruntime
from conftest import EXACT, assert_close

import ferrule

BACKENDS = ("reference", "tuned")

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)


def parse(text, opset=17, **initializers):
    return onnx_syntax.parse(text, opset, **initializers)


def load(model, **options):
    return ferrule.load(model.SerializeToString(), threads=1, **options)


def session(source, level=onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, save_to=""):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(save_to)
    return onnxruntime.InferenceSession(source, options)


def assert_same_results(ours, theirs, feeds, bound=EXACT):
    results = ours.run(feeds)
    for output, expected in zip(theirs.get_outputs(), theirs.run(None, feeds), strict=True):
        assert_close(results[output.name], expected, bound, output.name)


def assert_matches_onnxruntime(model, *calls):
    """Each back end loads the model once, and makes all the calls."""
    theirs = session(model.SerializeToString())
    for backend in BACKENDS:
        ours = load(model, backend=backend)
        for feeds in calls:
            assert_same_results(ours, theirs, feeds)


def assert_gives(model, *calls):
    """A call is the inputs in order, and the outputs that are right; lists get the types that the model declares."""
    for backend in BACKENDS:
        ours = load(model, backend=backend)
        for inputs, outputs in calls:
            results = ours.run(
                {info.name: np.array(x, info.dtype) for info, x in zip(ours.inputs, inputs, strict=True)}
            )
            for declared, expected in zip(model.graph.output, outputs, strict=True):
                dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
                assert_close(results[declared.name], np.array(expected, dtype), 1e-6, f"{declared.name} on {backend}")


def is_built_once(model):
    """Whether a loaded model has one graph for all calls. Only then can it tell the types of undeclared outputs."""
    return all(output.shape is not None or output.item is not None for output in model.outputs)


def floats(*shape):
    return np.asarray(np.random.default_rng([*shape, 1]).standard_normal(shape), np.float32)
