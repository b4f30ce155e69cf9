"""`ferrule.ort` against the module that it stands in for: each test runs on both."""

import queue
import threading

import numpy as np
import onnx
import onnxruntime
import pytest
from small_models import ENDLESS, LAYERS, content, parse

import ferrule.ort

X = np.array([[-1, 2, 3], [4, -5, 6]], np.float32)
Y = [[10, 34], [9, 34]]


@pytest.fixture(params=[onnxruntime, ferrule.ort], ids=["judge", "ferrule"])
def ort(request):
    return request.param


@pytest.fixture
def session(ort):
    return ort.InferenceSession(content(LAYERS), providers=["CPUExecutionProvider"])


def described(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


def test_describes_a_model(ort):
    model = parse("""(double[batch, ?] x, string s, seq(int64[2]) items, optional(bool[1]) maybe, double[1] b)
        => (double[batch, ?] y, string t, seq(int64[2]) same, bool has) <double[1] b = {1}>
        { y = Add(x, b)  t = Identity(s)  same = Identity(items)  has = OptionalHasElement(maybe) }""")
    model.producer_name, model.model_version, model.doc_string = "maker", 3, "about"
    onnx.helper.set_model_props(model, {"character": "a\nb", "opset": "mine"})
    session = ort.InferenceSession(model.SerializeToString())
    assert described(session.get_inputs()) == [
        ("x", "tensor(double)", ["batch", None]),
        ("s", "tensor(string)", []),
        ("items", "seq(tensor(int64))", []),
        ("maybe", "optional(tensor(bool))", [1]),
    ]
    assert described(session.get_outputs())[0] == ("y", "tensor(double)", ["batch", None])
    assert described(session.get_overridable_initializers()) == [("b", "tensor(double)", [1])]
    meta = session.get_modelmeta()
    assert (meta.producer_name, meta.version, meta.description, meta.graph_name) == ("maker", 3, "about", "main")
    assert meta.custom_metadata_map == {"character": "a\nb", "opset": "mine"}

    feeds = {"x": np.zeros((1, 1)), "s": np.array("é", object), "items": [np.array([1, 2])]}
    same, text, has = session.run(["same", "t", "has"], feeds)
    assert (same[0].tolist(), text.item(), has.item()) == ([1, 2], "é", False)


def test_runs_on_arrays_lists_and_values(ort, session):
    value = ort.OrtValue.ortvalue_from_numpy(X)
    for names, x in ((None, X), ([], X.tolist()), (["y"], value)):
        assert [y.tolist() for y in session.run(names, {"x": x})] == [Y]
    (y,) = session.run_with_ort_values(["y"], {"x": value})
    assert (y.numpy().tolist(), y.shape(), y.data_type(), y.element_type()) == (Y, [2, 2], "tensor(float)", 1)
    assert y.is_tensor() and y.device_name() == "cpu" and value.data_ptr() == X.ctypes.data


def test_raises_what_programs_catch(ort, session):
    errors = ort.capi.onnxruntime_pybind11_state
    with pytest.raises(ValueError, match="x"):
        session.run(None, {})
    for names, feeds in ((None, {"x": X.T}), (None, {"x": X, "z": X}), (["z"], {"x": X})):
        with pytest.raises(errors.InvalidArgument):
            session.run(names, feeds)
    with pytest.raises(errors.NoSuchFile):
        ort.InferenceSession("missing.onnx")


def test_takes_options_and_providers(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("n", 2)
    with pytest.warns(UserWarning, match="CUDAExecutionProvider"):
        session = ort.InferenceSession(
            content(LAYERS), options, ["CUDAExecutionProvider", ("CPUExecutionProvider", {})]
        )
    assert session.get_providers() == ["CPUExecutionProvider"] and ort.get_device() == "CPU"
    assert session.get_inputs()[0].shape == [2, 3]
    assert session.get_session_options().get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_binds_inputs_and_outputs(ort, session):
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert binding.copy_outputs_to_cpu()[0].tolist() == binding.get_outputs()[0].numpy().tolist() == Y

    x, y = ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32), np.zeros((2, 2), np.float32)
    binding.bind_input("x", "cpu", 0, np.float32, x.shape(), x.data_ptr())
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    x.update_inplace(X)
    session.run_with_iobinding(binding)
    assert y.tolist() == Y


def test_runs_in_the_background(ort):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(content(LAYERS), options)
    results = queue.Queue()
    session.run_async(["y"], {"x": X}, lambda outputs, tag, error: results.put((outputs[0].tolist(), tag, error)), 7)
    assert results.get(timeout=60) == (Y, 7, "")


def test_terminate_stops_a_run(ort):
    session = ort.InferenceSession(content(ENDLESS))
    options = ort.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail, match="terminate"):
        session.run(None, {"x": np.array(1, np.float32), "trips": np.array(2**62)}, options)
