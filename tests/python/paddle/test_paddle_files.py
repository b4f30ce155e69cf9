"""Paddle files that are written here byte by byte: worked answers, the layouts of weights, and bad input."""

import json
import pickle

import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from wire_format import op, program, record

import ferrule


def run_one(kind, feeds, **attributes):
    content = program([op(kind, {name: name for name in feeds}, {"Out": "out"}, **attributes)], feeds)
    return ferrule.load(content).run(feeds)["out"]


@pytest.mark.parametrize(("kind", "attributes", "exponent"), [("matmul_v2", {}, -30), ("matmul", {"alpha": 0.5}, -31)])
def test_matmul_keeps_float64(kind, attributes, exponent):
    result = run_one(kind, {"X": np.array([[1 + 2.0**-30, 1]]), "Y": np.array([[1.0], [-1.0]])}, **attributes)
    assert (result.dtype, result.tolist()) == (np.float64, [[2.0**exponent]])


def test_matmul_by_a_vector():
    result = run_one("matmul_v2", {"X": np.float32([[1, 2, 3], [4, 5, 6]]), "Y": np.float32([1, 0, -2])})
    assert result.tolist() == [-5, -8]


@pytest.mark.parametrize(("method", "expected"), [("avg", [3, 6, 3]), ("max", [4, 9, 5])])
def test_adaptive_pool_with_uneven_windows(method, expected):
    result = run_one(
        "pool2d", {"X": np.float32([[[[2, 4, 9, 5, 1]]]])}, pooling_type=method, adaptive=True, ksize=[1, 3]
    )
    assert result.tolist() == [[[expected]]]


def test_paddle_2_reverses_with_a_stop_of_minus_one():
    result = run_one("strided_slice", {"Input": np.float32([1, 2, 3])}, axes=[0], starts=[2], ends=[-1], strides=[-1])
    assert result.tolist() == [3, 2, 1]


def test_old_operand_with_trailing_ones():
    feeds = {"X": np.zeros((1, 2, 1), "float32"), "Y": np.float32([1, 2]).reshape(1, 2)}
    assert run_one("elementwise_add", feeds, axis=0).tolist() == [[[1], [2]]]
    feeds = {"X": np.zeros((1, 1, 2, 1), "float32"), "Y": np.float32([1, 2]).reshape(2, 1, 1)}
    assert run_one("elementwise_add", feeds, axis=2).tolist() == [[[[1], [2]]]]


def test_old_scalars_are_vectors():
    feeds = {"x": np.float32([1, 2])}
    content = program([op("mean", {"X": "x"}, {"Out": "out"})], feeds, temporaries={"out": np.float32([0])})
    assert ferrule.load(content).run(feeds)["out"].tolist() == [1.5]


@pytest.mark.parametrize("stored", ["int8", "float32"])
def test_quantised_weights(stored):
    feeds = {"x": np.float32([[1, 2]])}
    parameters = {"s": np.float32([127, 254]), "w": np.array([[1, -2], [3, 127]], stored)}
    ops = [
        op("dequantize_linear", {"X": "w", "Scale": "s"}, {"Y": "real"}, quant_axis=1),
        op("matmul_v2", {"X": "x", "Y": "real"}, {"Out": "out"}),
    ]
    model = ferrule.load(program(ops, feeds, parameters), weights=b"".join(map(record, parameters.values())))
    assert model.run(feeds)["out"].tolist() == [[7, 504]]


FEEDS = {"x": np.float32([1, 2])}
PARAMETERS = {"w_2": np.float32([3, 4]), "w_10": np.float32([10, 20])}
SCALED = [
    op("elementwise_mul", {"X": "x", "Y": "w_2"}, {"Out": "product"}),
    op("elementwise_add", {"X": "product", "Y": "w_10"}, {"Out": "out"}),
]
MODEL = program(SCALED, FEEDS, PARAMETERS, {"product": FEEDS["x"], "out": FEEDS["x"]})
WEIGHTS = record(PARAMETERS["w_10"]) + record(PARAMETERS["w_2"])


def folder_of(path, files):
    for name, content in files.items():
        (path / name).write_bytes(content)
    return path


@pytest.mark.parametrize(
    "files",
    [
        {"net.pdmodel": MODEL, "net.pdiparams": WEIGHTS, "net.pdiparams.info": pickle.dumps({})},
        {"__model__": MODEL, "__params__": WEIGHTS},
        {"model": MODEL, "params": WEIGHTS},
        {"__model__": MODEL} | {name: record(array) for name, array in PARAMETERS.items()},
    ],
)
def test_layouts_of_weights(tmp_path, files):
    folder_of(tmp_path, files)
    for path in [tmp_path, tmp_path / next(iter(files))]:
        assert ferrule.load(path).run(FEEDS)["out"].tolist() == [13, 28]


def test_parts_of_a_model():
    head = ferrule.load(MODEL, weights=WEIGHTS, outputs=["product"])
    assert head.run(FEEDS)["product"].tolist() == [3, 8]
    tail = ferrule.load(MODEL, weights=WEIGHTS, inputs=["product"])
    assert tail.run({"product": np.float32([5, 6])})["out"].tolist() == [15, 26]
    with pytest.raises(ferrule.Error, match='no tensor "other"'):
        ferrule.load(MODEL, weights=WEIGHTS, outputs=["other"])


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({}, r"net\.pdiparams is missing: put it there, or name it with --weights"),
        ({"net.pdparams": pickle.dumps({})}, r"net\.pdparams: .*training checkpoint.*paddle\.jit\.save"),
        ({"net.pdiparams": b"version https://git-lfs.github.com/spec/v1\n"}, "Git LFS pointer"),
        ({"net.pdiparams": WEIGHTS[:-1]}, "cut short; copy or download it again"),
        ({"net.pdiparams": record(PARAMETERS["w_10"])}, 'ends before the parameter "w_2"; use the weights that'),
        ({"net.pdiparams": WEIGHTS * 2}, "bytes are left after the model's 2 parameters"),
        (
            {"net.pdiparams": record(np.float32([1, 2, 3]))},
            r'needs float32\[2\] for "w_10", but the file has float32\[3\]',
        ),
        ({"net.pdiparams": record(np.float32([1]))}, r'needs float32\[2\] for "w_10"'),
        ({"net.pdiparams": MODEL}, "not Paddle inference weights"),
        ({"net.pdmodel": MODEL[:-30], "net.pdiparams": WEIGHTS}, "cut short or damaged; copy or export it again"),
        ({"net.pdmodel": pickle.dumps({"w": 1})}, "training checkpoint"),
    ],
)
def test_bad_files(tmp_path, files, complaint):
    with pytest.raises(ferrule.Error, match=complaint):
        ferrule.load(folder_of(tmp_path, {"net.pdmodel": MODEL} | files) / "net.pdmodel")


def test_a_parameter_stays_in_its_folder(tmp_path):
    (tmp_path / "model").mkdir()
    content = program([op("assign", {"X": "../w"}, {"Out": "out"})], {}, {"../w": FEEDS["x"]})
    folder_of(tmp_path, {"w": record(FEEDS["x"]), "model/__model__": content})
    with pytest.raises(ferrule.Error, match="outside the model's folder"):
        ferrule.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("ops", "complaint"),
    [
        ([op("lstm", {"X": "x"}, {"Out": "y"}), op("fft", {"X": "y"}, {"Out": "out"})], "fft.*lstm|lstm.*fft"),
        ([op("relu", {"X": "x"}, {"Out": "out"}, fuse_relu=True)], r'"out" \(relu\).*"fuse_relu" is not supported'),
        ([op("relu", {"X": "x", "Y": "x"}, {"Out": "out"})], 'the input "Y" is not supported'),
        ([op("dropout", {"X": "x"}, {"Out": "y", "Mask": "out"})], 'the output "Mask" is not supported'),
        ([op("dropout", {"X": "x"}, {"Out": "out"}, is_test=False)], "exported in training mode"),
        ([op("relu", {"X": "y"}, {"Out": "out"})], '"y" is read before anything writes it'),
    ],
)
def test_refusals(ops, complaint):
    with pytest.raises(ferrule.Error, match=complaint):
        ferrule.load(program(ops, FEEDS)).run(FEEDS)


def pir_program():
    def node(kind, operands, result, **attributes):
        tensor = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [-1], "NCHW", [], 0]}
        listed = [{"N": name, "AT": {"#": "0.a_str", "D": value}} for name, value in attributes.items()]
        return {"#": kind, "A": listed, "I": [{"%": i} for i in operands], "O": [{"%": result, "TT": tensor}]}

    ops = [node("1.data", [], 1, name="x"), node("1.add", [1, 1], 2), node("1.fetch", [2], 3, name="out")]
    return {"base_code": {"magic": "pir", "version": 1}, "program": {"regions": [{"blocks": [{"ops": ops}]}]}}


def test_json_as_an_editor_saves_it():
    content = b"\xef\xbb\xbf" + json.dumps(pir_program(), indent=4).replace("\n", "\r\n").encode()
    assert ferrule.load(content).run(FEEDS)["out"].tolist() == [2, 4]
    with pytest.raises(ferrule.Error, match="cut short or damaged"):
        ferrule.load(content[:-9])


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.data(), st.sampled_from([(MODEL, WEIGHTS), (json.dumps(pir_program()).encode(), None)]))
def test_a_damaged_file_runs_or_is_refused(data, files):
    damaged = bytearray(files[0])
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert len(ferrule.load(bytes(damaged), weights=files[1], threads=1).run(FEEDS)) > 0
    except ferrule.Error as error:
        assert str(error)


def test_a_converted_roll_along_an_open_axis(tmp_path):
    content = program([op("roll", {"X": "x"}, {"Out": "out"}, shifts=[1], axis=[0])], FEEDS)
    ferrule.convert(content, tmp_path / "roll.onnx", shapes={"x": [-1]})
    session = onnxruntime.InferenceSession(tmp_path / "roll.onnx")
    assert session.run(None, {"x": np.float32([1, 2, 3])})[0].tolist() == [3, 1, 2]
