"""Trained models give ONNX Runtime's answers, through Python and through the command."""

import numpy as np
import onnxruntime
import pytest
from conftest import assert_close, with_exact_sigmoids
from PIL import Image

import ferrule

# The shapes to run each model at. A picture's pixels lie between 0 and the last number.
PICTURE_MODELS = {
    "mnist_8": ([(1, 1, 28, 28)], 1),
    "mnist_external_data": ([(1, 1, 28, 28)], 1),
    "picodet_xs_416": ([(1, 3, 416, 416)], 1),
    "ppocr_v2_cls": ([(1, 3, 48, 192), (3, 3, 48, 100)], 1),
    "super_resolution_10": ([(1, 1, 224, 224)], 1),
    "ultraface_rfb_320": ([(1, 3, 240, 320)], 1),
    "yunet_n_320": ([(1, 3, 320, 320)], 255),
    "yunet_s_dynamic": ([(1, 3, 160, 224), (2, 3, 96, 64)], 255),
}


def pixels(models, shape):
    """The astronaut's picture, from 0 to 1, in a batch of this shape."""
    _, channels, height, width = shape
    picture = Image.open(models / "pictures/face/astronaut.png").convert("RGB").resize((width, height))
    return np.broadcast_to(np.float32(picture).transpose(2, 0, 1)[:channels] / 255, shape).copy()


@pytest.fixture
def checker(models, command, tmp_path):
    """For a model's folder, a function that checks one call and returns its outputs."""

    def open_model(name):
        folder = models / "onnx" / name
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        judge = onnxruntime.InferenceSession(with_exact_sigmoids(next(folder.glob("*.onnx"))), options)
        model = ferrule.load(folder)

        def check(*inputs):
            feeds = {info.name: array for info, array in zip(judge.get_inputs(), inputs, strict=True)}
            np.savez(tmp_path / "in.npz", **feeds)
            command("run", folder, "-i", tmp_path / "in.npz", "-o", tmp_path / "out.npz", "--threads", 1)
            expected = dict(zip((info.name for info in judge.get_outputs()), judge.run(None, feeds), strict=True))
            for outputs in (model.run(feeds), np.load(tmp_path / "out.npz")):
                assert list(outputs) == list(expected)
                for output, array in expected.items():
                    assert_close(outputs[output], array, name=output)
            return expected

        return check

    return open_model


@pytest.mark.parametrize("name", PICTURE_MODELS)
def test_picture_models(models, checker, name):
    check = checker(name)
    shapes, scale = PICTURE_MODELS[name]
    for shape in shapes:
        check(pixels(models, shape) * scale)


@pytest.mark.parametrize("batch", [1, 3])
def test_silero_over_a_stream(checker, batch):
    check = checker("silero_vad_16k")
    state = np.zeros((2, batch, 128), np.float32)
    for chunk in np.random.default_rng(0).normal(0, 0.2, (3, batch, 576)).astype(np.float32):
        state = check(chunk, state, np.array(16000))["stateN"]


def test_the_command_finds_the_face(models, command, tmp_path):
    np.save(tmp_path / "picture.npy", (pixels(models, (1, 3, 240, 320)) * 255 - 127) / 128)
    command("run", models / "onnx/ultraface_rfb_320", "-i", f"input={tmp_path}/picture.npy", "-o", tmp_path / "out.npz")
    outputs = np.load(tmp_path / "out.npz")
    scores = outputs["scores"][0, :, 1]
    left, top, right, bottom = outputs["boxes"][0, scores.argmax()]
    # In this picture the eyes, nose and mouth lie within these bounds, and the head within the outer ones.
    assert scores.max() > 0.99
    assert 0.29 < left < 0.39 and 0.49 < right < 0.59 and 0.05 < top < 0.19 and 0.30 < bottom < 0.40


def test_verify_passes_a_trained_model(models, command):
    assert "Passed" in command("verify", models / "onnx/yunet_s_dynamic").stdout
