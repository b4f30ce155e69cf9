"""The CUDA back end through Python and the command: on a GPU if FERRULE_TEST_GPU is set, and else on the double."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from conftest import assert_close
from onnx_syntax import parse

import ferrule

ON_GPU = bool(os.environ.get("FERRULE_TEST_GPU"))
BOUNDS = {"exact": 1e-4, "fast": 1e-2}
REAL_MODELS = {
    "onnx/mnist_8/model.onnx": {},
    "onnx/ppocr_v2_cls/ch_ppocr_mobile_v2.0_cls_infer.onnx": {"x": (1, 3, 48, 96)},
    "tflite/mlperf_resnet8/pretrainedResnet.tflite": {},
    "tflite/micro_speech/micro_speech_quantized.tflite": {},
    "tflite/mnist_lstm/trained_lstm.tflite": {},
    "circle/test_onnx/test_onnx.circle": {},
    "caffe/mtcnn_rnet/det2.prototxt": {},
    "tensorflow/fsrcnn_small_x3/FSRCNN-small_x3.pb": {"IteratorGetNext": (1, 24, 32, 1)},
    "paddle/mtcnn_pnet/PNet.pdmodel": {"x": (1, 3, 48, 64)},
}
NETWORKS = "resnet18 resnet50 mobilenet_v2 mobilenet_v3_small efficientnet_b0 shufflenet_v2 convnext_tiny vit_small"
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def card(program, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    if not ON_GPU:
        double = Path(os.environ.get("FERRULE_BUILD", program.parent), "cuda-double").resolve()
        if not double.is_dir():
            pytest.skip("the build has no CUDA plug-in")
        monkeypatch.setenv("FERRULE_CUDA_LIBRARIES", str(double))


def model_of(text):
    return parse(text).SerializeToString()


DOUBLING = model_of("(float[N, 3] x) => (float[N, 3] y) { y = Add(x, x) }")


def assert_matches_the_cpu(path, shapes, precision):
    cpu = ferrule.load(path, shapes=shapes or None, threads=1)
    random, feeds = np.random.default_rng(0), {}
    for port in cpu.inputs:
        shape = [size if isinstance(size, int) else 1 for size in port.shape]
        feeds[port.name] = (random.random(shape) * (1 if port.dtype.kind == "f" else 100)).astype(port.dtype)
        if "mask" in port.name:
            feeds[port.name] = np.ones(shape, port.dtype)
    answers = ferrule.load(path, shapes=shapes or None, device="cuda", precision=precision).run(feeds)
    for name, expected in cpu.run(feeds).items():
        assert_close(answers[name], expected, BOUNDS[precision], name)


@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("name", REAL_MODELS)
def test_a_real_model_of_each_format_matches_the_cpu(card, models, name, precision):
    assert_matches_the_cpu(models / name, REAL_MODELS[name], precision)


@pytest.mark.skipif(
    "FERRULE_NETWORKS" not in os.environ, reason="FERRULE_NETWORKS names no folder of exported networks"
)
@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("name", [*NETWORKS.split(), "minilm", "bert_base"])
def test_the_ten_networks_match_the_cpu_with_no_stand_in(card, command, name, precision):
    path = Path(os.environ["FERRULE_NETWORKS"], f"{name}.onnx")
    assert_matches_the_cpu(path, {}, precision)
    if ON_GPU:
        profile = command("bench", path, "--device", "cuda", "--precision", precision, "--runs", 1, "--profile").stdout
        assert [word for word in ("plain conv", "plain matmul", "(host)") if word in profile] == []


class Lender:
    """An array of another library, which notes the stream that it is asked to wait for."""

    def __init__(self, array):
        self.array, self.streams = array, []

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, stream=None):
        self.streams.append(stream)
        return self.array.__dlpack__()


class Disguised:
    """A NumPy array that passes for one on the GPU. The back end finds out where memory really lies."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


def test_arrays_stay_on_the_card(card):
    model = ferrule.load(DOUBLING, device="cuda")
    first = model.run({"x": Disguised(X)})["y"]
    assert (first.shape, first.dtype, first.__dlpack_device__()) == ((2, 3), np.float32, (2, 0))
    lender = Lender(first)
    second = model.run({"x": lender})["y"]
    assert lender.streams == [1]
    del model, first, lender
    # Strings are made on the host, and so show what the card holds.
    spelling = model_of("(float[2, 3] x) => (string[2, 3] y) { y = Cast <to = 8> (x) }")
    assert_close(ferrule.load(spelling, device="cuda").run({"x": second})["y"].astype(np.float32), 4 * X)


def test_an_input_on_the_card_may_decide_a_rank(card):
    text = "(float[2, 3] x, int64[1] axes) => (float y) { y = ReduceSum <keepdims = 0> (x, axes) }"
    model = ferrule.load(model_of(text.replace("float y", "float[N] y")), device="cuda")
    same = ferrule.load(model_of("(int64[1] x) => (int64[1] y) { y = Identity(x) }"), device="cuda")
    for axis in (0, 1, 0):
        axes = same.run({"x": Disguised(np.array([axis]))})["y"]
        assert model.run({"x": X, "axes": axes})["y"].shape == X.sum(axis).shape


def test_what_the_card_cannot_take_is_refused(card):
    model = ferrule.load(DOUBLING, device="cuda")
    with pytest.raises(ferrule.Error, match='input "x": an array on the GPU must be C-contiguous'):
        model.run({"x": Disguised(np.ones((3, 2), np.float32).T)})
    with pytest.raises(ferrule.Error, match="out= cannot be used"):
        model.run({"x": Disguised(X)}, out={"y": X.copy()})


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
def test_torch_tensors_keep_the_order_of_their_stream(card):
    import torch

    model = ferrule.load(DOUBLING, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.zeros(2, 3, device="cuda")
        for step in range(1, 4):
            torch.cuda._sleep(200_000_000)
            x += 1
            y = torch.from_dlpack(model.run({"x": x})["y"])
            assert y.is_cuda and y.tolist() == [[2 * step] * 3] * 2


def test_the_commands_take_the_device(card, command, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(model_of("(float[2, 3] x) => (int64[2, N] y) { s = Sin(x) y = NonZero(s) }"))
    assert command("verify", path, "--device", "cuda").stdout.splitlines()[-1].startswith("Passed")
    assert "nonzero (host)" in command("bench", path, "--device", "cuda", "--runs", 1, "--profile").stdout
    steps = json.loads(command("inspect", path, "--device", "cuda", "--json").stdout)["host_steps"]
    assert len(steps) == 1 and "NonZero" in steps[0]


def test_a_missing_plug_in_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("FERRULE_CUDA_PLUGIN", str(tmp_path / "none.so"))
    with pytest.raises(ferrule.Error, match='"cuda" is not available without its plug-in'):
        ferrule.load(DOUBLING, device="cuda")
