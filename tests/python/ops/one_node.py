"""Runs a model of one ONNX node on Ferrule and on two judges, for the property tests in this folder."""

import warnings

import numpy as np
import onnx
import onnxruntime
from conftest import assert_close
from hypothesis import HealthCheck, given, note, reject, settings
from hypothesis import strategies as st
from onnx.reference import ReferenceEvaluator

import ferrule

BOUND = 2e-5

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)


class Case:
    """Draws the parts of one example."""

    def __init__(self, data):
        self.draw = data.draw
        self.random = np.random.default_rng(self.integer(0, 1000))

    def integer(self, low, high):
        return self.draw(st.integers(low, high))

    def integers(self, count, low, high):
        return [self.integer(low, high) for _ in range(count)]

    def pick(self, *options):
        return self.draw(st.sampled_from(options))

    def flag(self):
        return self.integer(0, 1)

    def shape(self, least_rank=1, most_rank=4, least=1, most=5):
        return self.integers(self.integer(least_rank, most_rank), least, most)

    def axis(self, rank):
        return self.integer(-rank, rank - 1)

    def axes(self, rank, least=1):
        chosen = self.draw(st.permutations(range(rank)))[: self.integer(least, rank)]
        return [axis - rank * self.flag() for axis in chosen]

    def floats(self, *shape):
        return np.asarray(self.random.standard_normal(shape), np.float32)

    def whole(self, shape, low, high, dtype=np.int64):
        """Random whole numbers, with both ends included."""
        return np.asarray(self.random.integers(low, high + 1, shape), dtype)

    def check(self, op, inputs, parameters=(), outputs=1, opset=21, **attributes):
        """The sizes of `inputs` are drawn fixed or open, and `parameters` constant or given with each call."""
        arrays = {f"in{i}": array for i, array in enumerate([*inputs, *parameters])}
        names = list(arrays)
        fed = [name for name in names[: len(inputs) if self.flag() else None] if arrays[name] is not None]
        opened = names[: len(inputs)] if self.flag() else []
        model = make_model(op, arrays, fed, opened, outputs, opset, attributes)
        feeds = {name: arrays[name] for name in fed}
        note(onnx.printer.to_text(model))
        for backend in ("reference", "tuned"):
            judge(model, feeds, backend)


def ints(*values):
    return np.array(values, np.int64)


def load(model, backend="tuned"):
    return ferrule.load(model.SerializeToString(), backend=backend, threads=1)


def make_model(op, arrays, fed, opened, outputs, opset, attributes):
    def describe(name):
        shape = [f"{name}_{axis}" if name in opened else size for axis, size in enumerate(arrays[name].shape)]
        return onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(arrays[name].dtype), shape)

    given_arrays = {name: array for name, array in arrays.items() if array is not None}
    results = [f"out{i}" for i in range(outputs)]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, [name if name in given_arrays else "" for name in arrays], results, **attributes)],
        op,
        [describe(name) for name in fed],
        [onnx.ValueInfoProto(name=name) for name in results],
        [onnx.numpy_helper.from_array(array, name) for name, array in given_arrays.items() if name not in fed],
    )
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)], ir_version=10)


def run_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def run_onnx_reference(model, feeds):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ReferenceEvaluator(model).run(None, feeds)


def assert_agree(actual, expected):
    """A lone sum may cancel to almost nothing, so an error that is small beside the inputs, about 1, also passes."""
    for ours, theirs in zip(actual, expected, strict=True):
        is_float = ours.dtype.kind == "f" and (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if not (is_float and np.allclose(ours, theirs, rtol=0, atol=BOUND / 4)):
            assert_close(ours, theirs, BOUND)


def judge(model, feeds, backend):
    """ONNX Runtime has the first word. Where it refuses or disagrees, the `onnx` package's reference settles it."""
    objection = None
    for peer in (run_onnxruntime, run_onnx_reference):
        try:
            expected = peer(model, feeds)
        except Exception:
            continue
        try:
            return assert_agree(load(model, backend).run(feeds).values(), expected)
        except AssertionError as error:
            objection = objection or error
    if objection is None:
        reject()
    raise objection


def holds(examples=40):
    """Makes a test of a function that draws and checks one `Case`."""

    def decorate(check):
        @settings(
            max_examples=examples,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=[HealthCheck.too_slow],
        )
        @given(st.data())
        def test(data):
            check(Case(data))

        return test

    return decorate
