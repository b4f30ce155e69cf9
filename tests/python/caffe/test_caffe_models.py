"""The real Caffe models, against OpenCV and against Caffe's own stored outputs."""

import re

import numpy as np
import pytest
from caffe_files import in_caffes_order, noise, run_opencv
from conftest import assert_close
from PIL import Image

import ferrule

STORED = [
    "convolution",
    "deconvolution",
    "inner_product",
    "lrn_channels",
    "lrn_spatial",
    "mvn",
    "pooling_ave",
    "pooling_max",
    "softmax",
]
NETWORKS = ["lenet", "mtcnn_pnet", "mtcnn_rnet", "mtcnn_onet", "ultraface_rfb_320", "wechat_qr_sr"]


def files(folder):
    return next(folder.glob("*.prototxt")), next(folder.glob("*.caffemodel"))


def writers(graph, names):
    """OpenCV knows a result by its layer, which is the last with that top."""
    layers = re.findall(r'name: "([^"]+)"[^{}]*?top: "([^"]+)"', graph.read_text().split("layer", 1)[1])
    by_top = {top: layer for layer, top in layers}
    return [by_top[name] for name in names]


def compare(model, graph, weights, x):
    feeds = {model.inputs[0].name: x}
    outputs = model.run(feeds)
    assert_close(list(outputs.values()), run_opencv(graph, weights, feeds, writers(graph, outputs)))


@pytest.mark.parametrize("name", STORED)
def test_layer_gives_what_caffe_stored(models, name):
    folder = models / "caffe/ops_opencv"
    own_input = folder / f"layer_{name}.input.npy"
    x = np.load(own_input if own_input.exists() else folder / "blob.npy")
    outputs = ferrule.load(folder / f"layer_{name}.prototxt").run({"input": x})
    assert_close(outputs["output"], np.load(folder / f"layer_{name}.npy"))


@pytest.mark.judges
@pytest.mark.parametrize("name", NETWORKS)
def test_network_agrees_with_opencv(models, name):
    model = ferrule.load(models / "caffe" / name)
    compare(model, *files(models / "caffe" / name), noise(*model.inputs[0].shape) * 0.5)


@pytest.mark.judges
def test_open_sizes_serve_any_picture(models):
    model = ferrule.load(models / "caffe/mtcnn_pnet", shapes={"data": [-1, 3, -1, -1]})
    for shape in [(1, 3, 12, 12), (2, 3, 31, 48), (1, 3, 40, 17)]:
        compare(model, *files(models / "caffe/mtcnn_pnet"), noise(*shape))


@pytest.mark.judges
@pytest.mark.parametrize("shapes", [None, {"data": [1, 1, -1, -1]}])
def test_detector_finds_the_qr_codes_that_opencv_finds(models, shapes):
    import cv2

    picture = Image.open(next((models / "pictures/animal").glob("*.png"))).convert("L").resize((384, 384))
    for text, corner, side in [("one", (20, 30), 150), ("two", (220, 210), 120)]:
        code = Image.fromarray(cv2.QRCodeEncoder.create().encode(text))
        picture.paste(code.resize((side, side), Image.Resampling.NEAREST), corner)
    feeds = {"data": np.asarray(picture, np.float32)[None, None] / 255}
    found = ferrule.load(models / "caffe/wechat_qr_detect", shapes=shapes).run(feeds)["detection_output"]
    [expected] = run_opencv(*files(models / "caffe/wechat_qr_detect"), feeds, ["detection_output"])
    assert found.shape[2] >= 2
    assert_close(found, in_caffes_order(expected))


@pytest.mark.judges
def test_training_graph_opens_as_its_deploy_form(models, tmp_path):
    graph, weights = files(models / "caffe/cifar10_m4")
    kept = [layer for layer in graph.read_text().split("layer {")[1:] if not re.search('"Data"|"Accuracy"|Loss', layer)]
    kept.append('name: "prob" type: "Softmax" bottom: "ip1" top: "prob" }')
    deploy = tmp_path / "deploy.prototxt"
    deploy.write_text("layer {".join(['input: "data" input_dim: [5, 3, 32, 32]\n', *kept]))
    model = ferrule.load(graph)
    assert [(spec.name, spec.shape) for spec in model.inputs] == [("data", ("batch", 3, "height", "width"))]
    compare(model, deploy, weights, noise(5, 3, 32, 32) * 40)
