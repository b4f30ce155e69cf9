"""Whole networks against Paddle Inference: trained ones, and Paddle's stock architectures with drawn weights."""

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import assert_close
from paddle_judge import predict, real, save, static_program
from PIL import Image

import ferrule

pytestmark = pytest.mark.judges

TRAINED = {
    "mtcnn_pnet/PNet.pdmodel": ("face", [(3, 12, 12), (1, 120, 160), (2, 31, 12)]),
    "mtcnn_rnet/RNet.pdmodel": ("face", [(1, 24, 24), (5, 24, 24)]),
    "pir_ppocr_v6_tiny_det/inference.json": ("text", [(1, 192, 384), (2, 64, 96)]),
    "ppocr_v2_cls/inference.pdmodel": ("text", [(1, 32, 100), (3, 48, 192)]),
    "ppocr_v2_rec_en/inference.pdmodel": ("text", [(1, 32, 100), (2, 32, 320)]),
    "ppocr_v3_det_en/inference.pdmodel": ("text", [(1, 192, 384), (2, 160, 288)]),
}


# What Paddle2ONNX 1.2.11 writes with its optimiser on, less Constant nodes.
PADDLE2ONNX_NODES = {
    "mtcnn_pnet/PNet.pdmodel": 13,
    "mtcnn_rnet/RNet.pdmodel": 20,
    "ppocr_v2_cls/inference.pdmodel": 170,
    "ppocr_v2_rec_en/inference.pdmodel": 225,
    "ppocr_v3_det_en/inference.pdmodel": 220,
}


def pictures(models, subject, count, height, width):
    picture = Image.open(next((models / "pictures" / subject).iterdir())).convert("RGB").resize((width, height))
    planes = np.asarray(picture, "float32").transpose(2, 0, 1) / 127.5 - 1
    return np.stack([np.roll(planes, 5 * i, -1) for i in range(count)])


def assert_same(results, expected):
    assert list(results) == list(expected)
    for name in expected:
        assert_close(results[name], expected[name], name=name)


@pytest.mark.parametrize("name", TRAINED)
def test_trained_model(models, name):
    path = models / "paddle" / name
    subject, sizes = TRAINED[name]
    model = ferrule.load(path.parent, shapes={"x": [-1, 3, -1, -1]}, threads=1)
    for size in sizes:
        feeds = {"x": pictures(models, subject, *size)}
        assert_same(model.run(feeds), predict(path, feeds))


STOCK = ["mobilenet_v3_small", "resnet18", "squeezenet1_1"]


@pytest.mark.parametrize("form", ["legacy", "pir"])
@pytest.mark.parametrize("name", STOCK)
def test_stock_network(tmp_path, name, form):
    import paddle

    with static_program(legacy=form == "legacy"):
        paddle.seed(0)
        network = getattr(paddle.vision.models, name)(num_classes=10)
        network.eval()
        x = paddle.static.data("x", [-1, 3, -1, -1])
        path = save(tmp_path / name, [x], [network(x)], legacy=form == "legacy")
    model = ferrule.load(path, threads=1)
    assert model.inputs[0].shape == ("x.0", 3, "x.2", "x.3")
    for shape in [(1, 3, 64, 64), (2, 3, 70, 97)]:
        feeds = {"x": real(*shape)}
        assert_same(model.run(feeds), predict(path, feeds))


@pytest.mark.parametrize("name", TRAINED)
def test_trained_model_converts(models, tmp_path, name):
    subject, sizes = TRAINED[name]
    path = models / "paddle" / name
    ferrule.convert(path, tmp_path / "model.onnx", shapes={"x": [-1, 3, -1, -1]} if "det" in name else None)
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    names = [output.name for output in session.get_outputs()]
    for size in sizes[:1] if "ppocr_v2" in name else sizes:
        feeds = {"x": pictures(models, subject, *size)}
        assert_same(dict(zip(names, session.run(names, feeds), strict=True)), predict(path, feeds))


@pytest.mark.parametrize("name", PADDLE2ONNX_NODES)
def test_no_more_nodes_than_paddle2onnx(models, tmp_path, name):
    # Paddle2ONNX's file of the first MTCNN stage is right only for 12 x 12 pixels.
    shapes = {"x": [-1, 3, 12, 12]} if "pnet" in name else None
    ferrule.convert(models / "paddle" / name, tmp_path / "model.onnx", shapes=shapes)
    assert len(onnx.load(tmp_path / "model.onnx").graph.node) <= PADDLE2ONNX_NODES[name]


def test_outputs_of_open_rank_share_their_shape_arithmetic(models, tmp_path):
    ferrule.convert(models / "paddle/mtcnn_pnet", tmp_path / "model.onnx")
    assert len(onnx.load(tmp_path / "model.onnx").graph.node) == PADDLE2ONNX_NODES["mtcnn_pnet/PNet.pdmodel"] + 5


def test_traced_recurrent_layer(tmp_path):
    """Its dropout state is a parameter that the weights file leaves out."""
    import paddle

    paddle.disable_static()
    layer = paddle.nn.LSTM(4, 5)
    layer.eval()
    paddle.jit.save(layer, str(tmp_path / "lstm"), [paddle.static.InputSpec([None, None, 4], name="x")])
    feeds = {"x": real(2, 3, 4)}
    assert_same(ferrule.load(tmp_path).run(feeds), predict(tmp_path / "lstm.json", feeds))
