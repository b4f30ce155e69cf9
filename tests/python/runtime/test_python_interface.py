"""`ferrule.load` and `Model.run`."""

import gc
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
from small_models import ENDLESS, LAYERS, RELU, SEQUENCE, UNSUPPORTED, content, identity, save

import ferrule

X = np.array([[-1, 2, 3], [4, -5, 6]], np.float32)

NUMPY_TYPES = [
    "float16",
    "float32",
    "float64",
    "int8",
    "int16",
    "int32",
    "int64",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "bool",
]
ML_TYPES = [
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
    "float4_e2m1fn",
    "int4",
    "uint4",
    "int2",
    "uint2",
]


@pytest.fixture(params=["tuned", "reference"])
def load(request):
    return lambda graph, **options: ferrule.load(content(graph), backend=request.param, **options)


def test_describes_inputs_and_outputs(load):
    model = load(LAYERS)
    assert [(i.name, i.dtype, i.shape) for i in model.inputs] == [("x", np.float32, ("n", 3))]
    assert [(o.name, o.dtype, o.shape) for o in model.outputs] == [("y", np.float32, ("n", 2))]
    assert load(LAYERS, shapes={"x": (5, 3)}).outputs[0].shape == (5, 2)
    assert model.metadata["graph_name"] == "main"


def test_opens_paths_folders_and_buffers(tmp_path):
    path = save(tmp_path, RELU, "モデル.bin")
    (tmp_path / "labels.txt").write_text("cat\n")
    for source in (path, str(path), tmp_path, bytearray(content(RELU)), memoryview(content(RELU))):
        np.testing.assert_array_equal(ferrule.load(source).run({"x": X})["y"], np.maximum(X, 0))


@pytest.mark.parametrize("dtype", NUMPY_TYPES + [getattr(ml_dtypes, name) for name in ML_TYPES])
@pytest.mark.parametrize("shape", [(), (0, 2), (3,), (50, 50)])
def test_carries_every_element_type(dtype, shape):
    x = np.random.default_rng(0).integers(-2, 3, shape).astype(dtype)
    model = ferrule.load(identity(dtype))
    y = model.run({"x": x})["y"]
    assert (model.inputs[0].dtype, y.dtype, y.shape, y.tobytes()) == (x.dtype, x.dtype, x.shape, x.tobytes())


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        unaligned,
        np.ndarray.tolist,
        memoryview,
        lambda x: x.astype(">f4"),
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.broadcast_to(x, x.shape),
    ],
)
def test_takes_arrays_in_any_layout(load, form):
    np.testing.assert_array_equal(load(RELU).run({"x": form(X)})["y"], np.maximum(X, 0))


@pytest.mark.parametrize("dtype", [object, str, np.dtypes.StringDType()])
def test_carries_strings(dtype):
    words = [["", "naïve"], ["日本語", "a\0b"]]
    y = ferrule.load(identity(object)).run({"x": np.array(words, dtype)})["y"]
    assert (y.dtype, y.tolist()) == (object, words)


def test_carries_bytes_that_are_no_text():
    y = ferrule.load(identity(object)).run({"x": b"\xff\0"})["y"]
    assert y.item().encode(errors="surrogateescape") == b"\xff\0"


def test_carries_sequences_as_lists(load):
    model = load(SEQUENCE)
    for items in ([], [X[0], X[1, :2]]):
        y = model.run({"x": items, "last": X[1]})["y"]
        assert [item.tolist() for item in y] == [item.tolist() for item in [*items, X[1]]]
    with pytest.raises(ferrule.Error, match=r"expected sequence of float32.*got sequence\(float64\[3\]\)"):
        model.run({"x": [np.zeros(3)], "last": X[1]})


def test_carries_optionals_as_none(load):
    model = load("(optional(float[3]) x) => (optional(float[3]) y) { y = Identity(x) }")
    assert model.run({"x": None}) == model.run({}) == {"y": None}
    np.testing.assert_array_equal(model.run({"x": X[0]})["y"], X[0])


def test_an_initializer_can_be_overridden(load):
    model = load("(float[1] b, float[1] x) => (float[1] y) <float[1] b = {10}> { y = Add(x, b) }")
    assert ([i.name for i in model.inputs], [i.name for i in model.optional_inputs]) == (["x"], ["b"])
    assert [model.run(feeds)["y"][0] for feeds in ({"x": [1]}, {"x": [1], "b": [5]}, {"x": [2]})] == [11, 6, 12]


def test_a_shape_input_may_hold_zero_and_minus_one(load):
    model = load("(float[2, 3] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }")
    shapes = [model.run({"x": X, "shape": shape})["y"].shape for shape in ([3, 2], [0, 3], [-1, 1], [0, -1])]
    assert shapes == [(3, 2), (2, 3), (6, 1), (2, 3)]


def test_any_tensor_can_be_an_input_or_an_output(load):
    outputs = load(LAYERS, outputs=["biased", "y"]).run({"x": X})
    assert {name: y.tolist() for name, y in outputs.items()} == {
        "biased": [[10, 34], [9, 34]],
        "y": [[10, 34], [9, 34]],
    }
    assert load(LAYERS, inputs=["product"]).run({"product": [[1, 2]]})["y"].tolist() == [[0, 12]]


def test_outputs_share_memory_with_nothing(load):
    model = load("""(float[n] x) => (float[n] same, float[n] a, float[n] b, float[1000] fixed) <int64[1] size = {1000}>
        { same = Identity(x)  a = Neg(x)  b = Identity(a)  fixed = ConstantOfShape(size) }""")
    x = np.ones(1000, np.float32)
    first, second = model.run({"x": x}), model.run({"x": x})
    arrays = [x, *first.values(), *second.values()]
    del model
    gc.collect()
    for value, array in enumerate(arrays):
        array[:] = value
    assert [set(array) for array in arrays] == [{value} for value in range(len(arrays))]


def test_fills_buffers_even_if_they_overlap_an_input(load):
    model = load("(float[n, n] x) => (float[n, n] y, float[n, n] same) { y = MatMul(x, x)  same = Identity(x) }")
    original = np.random.default_rng(0).integers(0, 4, (40, 40)).astype(np.float32)
    for name in ("y", "same"):
        x = original.copy()
        for buffer in (np.empty_like(x), x):
            outputs = model.run({"x": x}, out={name: buffer})
            assert outputs[name] is buffer
            np.testing.assert_array_equal(outputs["y"], original @ original)
            np.testing.assert_array_equal(outputs["same"], original)
    with pytest.raises(ferrule.Error, match='outputs "y" and "same" overlap'):
        model.run({"x": original}, out={"y": x, "same": x})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (({"z": X},), 'there is no input "z"; the model takes "x"'),
        (({},), 'input "x": expected float32[n,3], got nothing'),
        (({"x": X.astype(float)},), 'input "x": expected float32[n,3], got float64[2,3]'),
        (({"x": X.T},), 'input "x": expected float32[n,3], got float32[3,2]'),
        (({"x": X[0]},), 'input "x": expected float32[n,3], got float32[3]'),
        (({"x": X.astype(complex)},), 'input "x": an array of complex128 cannot be used'),
        (({"x": "text"},), 'input "x": expected float32, got text'),
        (({"x": [[1], [2, 3]]},), 'input "x": expected float32[n,3]: '),
        (([X],), "expected a dict of inputs by name, got list"),
        (({"x": X}, {"z": X}), "there is no output 'z'"),
        (({"x": X}, {"y": X[:1].copy()}), 'output "y": expected float32[2,3], got float32[1,3]'),
        (({"x": X}, {"y": np.asfortranarray(X)}), "C-contiguous"),
        (({"x": X}, {"y": np.broadcast_to(X, X.shape)}), "writable"),
    ],
)
def test_a_wrong_call_says_what_was_expected(tmp_path, arguments, message):
    path = save(tmp_path, RELU)
    model = ferrule.load(path)
    with pytest.raises(ferrule.Error) as caught:
        model.run(*arguments)
    assert str(caught.value).startswith(f"{path}: ") and message in str(caught.value)
    assert model.run({"x": X})["y"].sum() == 15


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": "rough"}, 'got "rough"'),
        ({"device": "cuda", "backend": "reference"}, 'only on the device "cpu"'),
        ({"backend": "other"}, 'got "other"'),
        ({"threads": -1}, "positive integer for threads"),
        ({"shapes": {"z": [1]}}, 'no input "z"'),
        ({"shapes": {"x": 3}}, "expected a shape of integers"),
        ({"outputs": ["z"]}, '"z"'),
        ({"weights": "missing.bin"}, "missing.bin"),
    ],
)
def test_refuses_wrong_options(options, message):
    with pytest.raises(ferrule.Error, match=message):
        ferrule.load(content(RELU), **options)


def test_lists_all_unsupported_operators(load):
    with pytest.raises(ferrule.Error, match="unsupported ONNX operators: .*First.*Second"):
        load(UNSUPPORTED)


def test_a_failing_node_is_named(load):
    model = load("(float[n, 3] x, int64[1] i) => (float[1, 3] y) { y = Gather(x, i) }")
    with pytest.raises(ferrule.Error, match='node "make_y" .Gather.*7'):
        model.run({"x": X, "i": [7]})
    assert model.run({"x": X, "i": [1]})["y"].tolist() == [[4, -5, 6]]


@pytest.mark.parametrize(("limit", "size"), [(1 << 22, 1 << 22), (None, 1 << 50)])
def test_a_run_past_the_memory_limit_fails(load, limit, size):
    model = load("(float[1] x, int64[1] shape) => (float[n] y) { y = Expand(x, shape) }", max_memory=limit)
    with pytest.raises(ferrule.Error, match="memory limit"):
        model.run({"x": [1], "shape": [size]})
    assert model.run({"x": [1], "shape": [2]})["y"].tolist() == [1, 1]


def test_ctrl_c_stops_an_endless_loop(load):
    model = load(ENDLESS)
    # The timer's thread can only run if the GIL is released.
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.run({"x": 1.0, "trips": 2**62})
    assert model.run({"x": 1.0, "trips": 3})["y"] == -1


SQUARE = "(float[n, n] x) => (float[n, n] y) { square = MatMul(x, x)  y = Add(square, x) }"


def squares_rightly(model, size):
    x = np.random.default_rng(size).integers(0, 4, (size, size))
    return np.array_equal(model.run({"x": x.astype(np.float32)})["y"], x @ x + x)


def test_threads_share_a_model():
    model = ferrule.load(content(SQUARE), threads=2)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda size: squares_rightly(model, size), [*range(1, 200, 7)] * 3))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_model_works_on_both_sides_of_a_fork():
    model = ferrule.load(content(SQUARE), threads=2)
    assert squares_rightly(model, 256)
    child = os.fork()
    if child == 0:
        is_right = False
        try:
            signal.alarm(60)
            is_right = squares_rightly(model, 256)
            del model
        finally:
            os._exit(0 if is_right else 1)
    assert squares_rightly(model, 256)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize(
    "others", ["onnx, onnxruntime", pytest.param("torch, tensorflow, onnxruntime", marks=pytest.mark.judges)]
)
def test_lives_beside_other_engines(tmp_path, others):
    run = f"assert ferrule.load({str(save(tmp_path, RELU))!r}).run({{'x': [[1, -2, 3]]}})['y'].sum() == 4"
    for imports in (f"ferrule, {others}", f"{others}, ferrule"):
        subprocess.run([sys.executable, "-c", f"import {imports}; {run}"], check=True)
