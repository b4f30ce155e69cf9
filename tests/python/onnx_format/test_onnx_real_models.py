"""Trained models, and single layers as their exporters wrote them."""

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import assert_close, with_exact_sigmoids
from onnx_text import BACKENDS, assert_same_results, floats, session
from PIL import Image

import ferrule

# Each model, the range of its pixels, and the batches, heights and widths to give it.
IMAGE_MODELS = {
    "mnist_8": ((0, 255), [(1, 28, 28)]),
    "mnist_external_data": ((0, 1), [(1, 28, 28)]),
    "picodet_xs_416": ((-2, 2), [(1, 416, 416)]),
    "ppocr_v2_cls": ((-1, 1), [(1, 48, 192), (3, 48, 100)]),
    "super_resolution_10": ((0, 1), [(1, 224, 224)]),
    "ultraface_rfb_320": ((-1, 1), [(1, 240, 320)]),
    "yunet_n_320": ((0, 255), [(1, 320, 320)]),
    "yunet_s_dynamic": ((0, 255), [(1, 160, 128), (2, 64, 96)]),
}


def stored_tensors(folder, kind):
    return [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(folder.glob(f"{kind}_*.pb"))]


@pytest.mark.parametrize("backend", BACKENDS)
def test_pytorchs_layers_give_their_stored_outputs(models, backend):
    folders = sorted(models.glob("onnx/ops_pytorch/*/test_data_set_0"))
    assert folders
    for folder in folders:
        model = ferrule.load(folder.parent, backend=backend)
        feeds = {info.name: x for info, x in zip(model.inputs, stored_tensors(folder, "input"), strict=True)}
        assert_close(list(model.run(feeds).values()), stored_tensors(folder, "output"), name=folder.parent.name)


@pytest.mark.parametrize("backend", BACKENDS)
def test_quantized_graphs_match_onnxruntime(models, backend):
    paths = sorted(models.glob("onnx/ops_quantized/*/model.onnx"))
    assert paths
    for path in paths:
        model, stored = ferrule.load(path, backend=backend), np.load(path.with_name("io.npz"))
        assert_same_results(model, session(path), {info.name: stored[info.name] for info in model.inputs})


@pytest.mark.parametrize("name", IMAGE_MODELS)
@pytest.mark.parametrize("optimized", [False, True], ids=["as published", "as ONNX Runtime saves it"])
def test_image_models_match_onnxruntime(models, name, optimized, tmp_path):
    (path,) = (models / "onnx" / name).glob("*.onnx")
    theirs = session(with_exact_sigmoids(path))
    if optimized:
        whole = onnx.load(path).SerializeToString()
        path = tmp_path / "optimized.onnx"
        session(whole, onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED, save_to=path)
    ours = ferrule.load(path, threads=1)
    (image,) = ours.inputs
    (low, high), sizes = IMAGE_MODELS[name]
    for batch, height, width in sizes:
        picture = Image.open(models / "pictures/face/astronaut.png").convert("RGB").resize((width, height))
        planes = np.asarray(picture, np.float32).transpose(2, 0, 1)[: image.shape[1]] / 255 * (high - low) + low
        assert_same_results(ours, theirs, {image.name: np.stack([planes] * batch)})


def test_silero_follows_a_stream_like_onnxruntime(models):
    (path,) = models.glob("onnx/silero_vad_16k/*.onnx")
    ours, theirs = ferrule.load(path, threads=1), session(path)
    for batch in (1, 3):
        state = np.zeros((2, batch, 128), np.float32)
        for chunk in floats(4, batch, 576) / 4:
            feeds = {"input": chunk, "state": state, "sr": np.array(16000)}
            assert_same_results(ours, theirs, feeds)
            state = ours.run(feeds)["stateN"]
