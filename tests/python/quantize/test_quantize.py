"""`ferrule quantize` writes files that ONNX Runtime runs, with less error than its own quantiser leaves."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from PIL import Image

import ferrule

SHAPE = (1, 3, 24, 24)


def error_of(path, original, feeds):
    """The worst output's relative L2 error over some inputs, as ONNX Runtime computes both files."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(str(file), options) for file in (path, original)]
    got, right = ([np.stack(output) for output in zip(*(s.run(None, f) for f in feeds), strict=True)] for s in sessions)
    return max(np.linalg.norm(a - b) / np.linalg.norm(b) for a, b in zip(got, right, strict=True))


def draw(seed, count):
    random = np.random.default_rng(seed)
    return [{"x": random.standard_normal(SHAPE).astype(np.float32)} for _ in range(count)]


@pytest.fixture
def network(tmp_path):
    """Convolutions with a residual, a pool and a dense head. The channels differ in scale, as trained ones do."""
    random = np.random.default_rng(1)
    shapes = {
        "w1": (32, 3, 3, 3),
        "w2": (32, 1, 3, 3),
        "w3": (32, 32, 1, 1),
        "w4": (4608, 40),
        "b1": (32,),
        "b4": (40,),
    }
    weights = {name: random.standard_normal(shape) / np.sqrt(np.prod(shape[1:])) for name, shape in shapes.items()}
    weights["w2"] *= random.uniform(0.2, 2, (32, 1, 1, 1))
    nodes = [
        helper.make_node("Conv", ["x", "w1", "b1"], ["c1"], "stem", pads=[1] * 4),
        helper.make_node("Relu", ["c1"], ["r1"]),
        helper.make_node("Conv", ["r1", "w2"], ["c2"], "depthwise", pads=[1] * 4, group=32),
        helper.make_node("Conv", ["c2", "w3"], ["c3"], "pointwise"),
        helper.make_node("Add", ["c3", "r1"], ["sum"]),
        helper.make_node("MaxPool", ["sum"], ["pooled"], kernel_shape=[2, 2], strides=[2, 2]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w4", "b4"], ["y"], "head"),
    ]
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, SHAPE)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, (1, 40))],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), tmp_path / "net.onnx"
    )
    return tmp_path / "net.onnx"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    for i, feeds in enumerate(draw(2, 8)):
        np.save(tmp_path / "data" / f"{i}.npy", feeds["x"])
    return tmp_path / "data"


def test_beats_onnx_runtimes_quantiser_and_runs_there(network, folder, tmp_path):
    report = ferrule.quantize(network, tmp_path / "ours.onnx", folder)
    onnx.checker.check_model(tmp_path / "ours.onnx", full_check=True)
    assert [layer["name"] for layer in report["layers"]] == ["stem", "depthwise", "pointwise", "head"]

    class Reader(quantization.CalibrationDataReader):
        samples = iter(draw(2, 8))

        def get_next(self):
            return next(self.samples, None)

    quantization.quantize_static(network, tmp_path / "theirs.onnx", Reader(), per_channel=True)
    ours, theirs = (error_of(tmp_path / name, network, draw(3, 16)) for name in ("ours.onnx", "theirs.onnx"))
    assert ours < theirs
    assert ours == pytest.approx(report["error"], rel=0.3)


def test_its_layers_run_in_integers(network, folder, tmp_path, command):
    command("quantize", network, "--calibration", folder, "-o", tmp_path / "q.onnx")
    profile = command("bench", tmp_path / "q.onnx", "--profile").stdout
    assert all(f"{kernel} int8" in profile for kernel in ("conv", "depthwise", "matmul", "add"))


def test_the_reported_error_covers_every_file_of_a_large_folder(network, tmp_path):
    samples = draw(5, 70)
    samples[1]["x"] *= 30  # The passes that read a share of the files skip this one.
    (many := tmp_path / "many").mkdir()
    for number, feeds in enumerate(samples):
        np.save(many / f"{number:02}.npy", feeds["x"])
    reported = ferrule.quantize(network, tmp_path / "q.onnx", many)["error"]
    assert reported == pytest.approx(error_of(tmp_path / "q.onnx", network, samples), rel=0.02)


def one_matmul(path, weights, rows=1, transposed=False):
    node = helper.make_node("Gemm", ["x", "w"], ["y"], transB=transposed)
    ports = [
        helper.make_tensor_value_info(n, TensorProto.FLOAT, (rows, size))
        for n, size in zip("xy", weights.shape, strict=True)
    ]
    stored = numpy_helper.from_array(np.ascontiguousarray(weights.T if transposed else weights, np.float32), "w")
    graph = helper.make_graph([node], "net", ports[:1], ports[1:], [stored])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return path


def input_range(path):
    """The scale and the zero point."""
    graph = onnx.load(path).graph
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    return next([float(constants[name]) for name in node.input[1:]] for node in graph.node if node.input[0] == "x")


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
@pytest.mark.parametrize("growth", [1 / 3, 1, 3])
@pytest.mark.parametrize("kind", ["laplace", "exponential"])
def test_a_range_has_the_least_error_however_the_samples_grow(tmp_path, kind, growth, unit):
    random = np.random.default_rng(6)
    arrays = [(getattr(random, kind)(size=(3001, 33)) * unit * growth**i).astype(np.float32) for i in range(6)]
    for number, array in enumerate(arrays):
        np.save(tmp_path / f"{number}.npy", array)
    ferrule.quantize(one_matmul(tmp_path / "m.onnx", np.eye(33), rows=3001), tmp_path / "q.onnx", tmp_path)
    values = np.ravel(arrays).astype(np.float64)

    def error(scale, zero):
        return np.linalg.norm(np.clip(np.rint(values / scale), -zero, 255 - zero) * scale - values)

    low, high = min(values.min(), 0), values.max()
    ranges = [((high - low) * share / 255, round(-low / (high - low) * 255)) for share in np.linspace(0.6, 1, 9)]
    assert error(*input_range(tmp_path / "q.onnx")) < 1.01 * min(error(*each) for each in ranges)


def test_the_reported_error_covers_answers_too_large_to_keep(tmp_path):
    random = np.random.default_rng(7)
    model = one_matmul(tmp_path / "m.onnx", random.standard_normal((8, 2048)), rows=1024)
    samples = [{"x": random.standard_normal((1024, 8), np.float32) * (1 + i)} for i in range(6)]
    for number, feeds in enumerate(samples):
        np.save(tmp_path / f"{number}.npy", feeds["x"])
    reported = ferrule.quantize(model, tmp_path / "q.onnx", tmp_path)["error"]
    assert reported == pytest.approx(error_of(tmp_path / "q.onnx", model, samples), rel=0.02)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("shape", [(1, 1), (33, 6), (70, 131)])
@pytest.mark.parametrize(("bits", "block"), [(8, 100), (4, 32)])
def test_weights_are_rounded_no_worse_than_over_their_whole_range(tmp_path, bits, block, shape, transposed):
    weights = np.random.default_rng(8).laplace(size=shape) * np.logspace(-6, 6, shape[1])
    model = one_matmul(tmp_path / "m.onnx", weights, shape[0], transposed)
    ferrule.quantize(model, tmp_path / "q.onnx", weights_only=True, bits=bits)
    rounded = ferrule.load(tmp_path / "q.onnx").run({"x": np.eye(shape[0], dtype=np.float32)})["y"]
    for start in range(0, shape[0], block):
        right, ours = weights[start : start + block], rounded[start : start + block]
        scales = np.abs(right).max(0) / (2 ** (bits - 1) - 1)
        plain = np.linalg.norm(np.rint(right / scales) - right / scales, axis=0)
        assert (np.linalg.norm((ours - right) / scales, axis=0) < plain + 1e-3).all()


@pytest.mark.parametrize("stray", [np.nan, np.inf, -np.inf])
def test_weights_that_are_not_finite_are_refused(tmp_path, stray):
    weights = np.ones((5, 7))
    weights[2, 6] = stray
    with pytest.raises(ferrule.Error, match="not all finite"):
        ferrule.quantize(one_matmul(tmp_path / "m.onnx", weights), tmp_path / "q.onnx", weights_only=True)


def test_leaves_the_worst_layers_in_float_to_meet_a_limit(network, folder, tmp_path, command):
    limit = ferrule.quantize(network, tmp_path / "q.onnx", folder)["error"] * 0.8
    arguments = ("--calibration", folder, "-o", tmp_path / "q.onnx", "--max-error", limit, "--json")
    report = json.loads(command("quantize", network, *arguments).stdout)
    kept, spared = ([layer["error"] for layer in report["layers"] if layer["quantized"] == q] for q in (True, False))
    assert min(spared) >= max(kept)
    assert error_of(tmp_path / "q.onnx", network, draw(2, 8)) <= limit * 1.02


@pytest.mark.parametrize(("bits", "bound", "share"), [(8, 0.02, 0.27), (4, 0.15, 0.18)])
def test_weights_only_needs_no_data(network, tmp_path, bits, bound, share):
    ferrule.quantize(network, tmp_path / "q.onnx", weights_only=True, bits=bits)
    assert (tmp_path / "q.onnx").stat().st_size < share * network.stat().st_size
    feeds = draw(3, 1)[0]
    ours, right = (ferrule.load(path).run(feeds)["y"] for path in (tmp_path / "q.onnx", network))
    assert 0 < np.linalg.norm(ours - right) < bound * np.linalg.norm(right)
    assert error_of(tmp_path / "q.onnx", network, [feeds]) < bound


def test_arrays_as_users_save_them_give_the_same_file(network, folder, tmp_path):
    ferrule.quantize(network, tmp_path / "clean.onnx", folder)
    arrays = [feeds["x"] for feeds in draw(2, 8)]
    other = tmp_path / "other data"
    other.mkdir()
    np.save(other / "0.npy", arrays[0][0].astype(np.float64))
    np.savez_compressed(other / "1.npz", arrays[1])
    with (other / "2.NPY").open("wb") as file:
        np.save(file, np.asfortranarray(np.concatenate(arrays[2:])))
    (other / "notes.txt").write_text("not a sample")
    (other / "._0.npy").write_text("left by a file manager")
    ferrule.quantize(network, tmp_path / "other.onnx", other)
    assert (tmp_path / "other.onnx").read_bytes() == (tmp_path / "clean.onnx").read_bytes()


def test_pictures_are_prepared_as_pillow_does(network, tmp_path):
    pixels = np.random.default_rng(4).integers(0, 256, (50, 70, 3), np.uint8)
    for name in ("pictures", "arrays"):
        (tmp_path / name).mkdir()
    Image.fromarray(pixels).save(tmp_path / "pictures" / "a.png")
    planes = [Image.fromarray(pixels[..., c]).resize((24, 24), Image.BILINEAR) for c in (2, 1, 0)]
    np.save(tmp_path / "arrays" / "a.npy", (np.stack(planes) - np.reshape([100, 120, 140], (3, 1, 1))) / 60)

    def input_scale(calibration, **options):
        ferrule.quantize(network, tmp_path / "q.onnx", tmp_path / calibration, **options)
        return input_range(tmp_path / "q.onnx")[0]

    assert input_scale("pictures", mean=[100, 120, 140], std=60, bgr=True) == pytest.approx(input_scale("arrays"), 1e-4)
    with pytest.raises(ferrule.Error, match=r"a\.png: say how the model's pictures are scaled"):
        input_scale("pictures")


@pytest.mark.parametrize(
    ("array", "complaint"),
    [
        (np.full(SHAPE, np.nan, np.float32), "has NaN or infinite values"),
        (np.zeros((0, 3, 24, 24), np.float32), "is empty"),
        (np.zeros((1, 3, 24, 25), np.float32), r"float32\[1,3,24,24\].*float32\[1,3,24,25\]"),
        (np.zeros(SHAPE, np.uint8), r"float32\[1,3,24,24\].*uint8"),
        (np.full(SHAPE, 3e38, np.float32), "the model computes"),
    ],
)
def test_bad_data_is_named_and_nothing_is_lost(network, folder, tmp_path, array, complaint):
    np.save(folder / "bad.npy", array)
    (tmp_path / "q.onnx").write_text("earlier")
    with pytest.raises(ferrule.Error, match=rf"bad\.npy: .*{complaint}"):
        ferrule.quantize(network, tmp_path / "q.onnx", folder)
    assert (tmp_path / "q.onnx").read_text() == "earlier"


def test_wrong_calls(network, tmp_path, command):
    out = ("-o", tmp_path / "q.onnx")
    assert "either --calibration" in command("quantize", network, *out, status=2).stderr
    assert "has no .npy" in command("quantize", network, *out, "--calibration", tmp_path, status=1).stderr
    assert "cannot read" in command("quantize", network, *out, "--calibration", tmp_path / "none", status=1).stderr


@pytest.mark.parametrize(
    ("model", "mean", "std"),
    [("onnx/ultraface_rfb_320/version-RFB-320.onnx", 127, 128), ("tflite/mlperf_vww/vww_96_float.tflite", 0, 255)],
)
def test_trained_models_of_any_format(models, tmp_path, model, mean, std):
    report = ferrule.quantize(models / model, tmp_path / "q.onnx", models / "pictures/face", mean=mean, std=std)
    assert all(layer["quantized"] for layer in report["layers"])
    assert report["error"] < 0.1
    onnxruntime.InferenceSession(str(tmp_path / "q.onnx"))
