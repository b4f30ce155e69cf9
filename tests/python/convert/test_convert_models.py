"""Every real model converts to a file that gives the same answers in ONNX Runtime."""

import os
from pathlib import Path

import numpy as np
import pytest
from conftest import assert_close
from converted import convert, operators, session
from PIL import Image

import ferrule

# The input shapes to test with, for the models whose open sizes do not suit the usual ones.
SHAPES = {
    "cifar10_m4": [(2, 3, 32, 32)],
    "espcn_x2": [(1, 20, 31, 1)],
    "fsrcnn_small_x3": [(1, 20, 31, 1)],
    "fsrcnn_x2": [(2, 20, 31, 1)],
    "mnist_softmax": [(3, 784)],
    "qtdnn_10x5_101_i32_biases": [(10, 10)],
    "opencv_face_detector_uint8": [(1, 300, 300, 3)],
}
USUAL_SHAPES = {4: (1, 3, 64, 96), 3: (96, 128, 3), 2: (1, 64), 1: (3,), 0: ()}
# Inputs that noise would not serve.
VALUES = {
    "factor": np.array(0.7, np.float32),
    "min_size": np.array(40, np.float32),
    "sr": np.array(16000),
    "thresholds": np.array([0.6, 0.7, 0.7], np.float32),
}
SSD_CUT = ["Squeeze", "convert_scores"]
OPTIONS = {
    "ssd_mobilenet_v1_uint8": {"outputs": SSD_CUT},  # One step of difference would reorder its boxes.
    "kws_ds_cnn_s": {"inputs": ["Mfcc"], "shapes": {"Mfcc": [1, 49, 10]}},  # ONNX cannot decode a WAV file.
    "silero_vad_16k": {"shapes": {"input": [1, 576], "state": [2, 1, 128]}},  # Its ranks depend on these sizes.
}
# What Paddle2ONNX 2.1.0 and tf2onnx 1.17.0 write for opset 17, not counting Constant nodes.
PEERS_NODES = {
    "paddle/pir_ppocr_v6_tiny_det/inference.json": 620,
    "paddle/ppocr_v2_cls/inference.pdmodel": 268,
    "tensorflow/mobilenet_v1_0.25_128_features/mnet.pb": 136,
    "tflite/hello_world/hello_world_float.tflite": 8,
    "tflite/hello_world/hello_world_int8.tflite": 20,
    "tflite/mediapipe_face_detection/face_detection_short_range.tflite": 95,
    "tflite/mediapipe_face_landmark/face_landmark.tflite": 99,
    "tflite/mediapipe_hand_landmark_lite/hand_landmark_lite.tflite": 99,
    "tflite/micro_speech/micro_speech_quantized.tflite": 16,
    "tflite/mlperf_kws/kws_ref_model.tflite": 68,
    "tflite/mlperf_kws/kws_ref_model_float32.tflite": 29,
    "tflite/mlperf_resnet8/pretrainedResnet.tflite": 25,
    "tflite/mlperf_resnet8/pretrainedResnet_quant.tflite": 75,
    "tflite/mlperf_vww/vww_96_float.tflite": 60,
    "tflite/mlperf_vww/vww_96_int8.tflite": 176,
    "tflite/mobilenet_v1_0.25_128_uint8/mobilenet_v1_0.25_128_quant.tflite": 176,
    "tflite/person_detect/person_detect.tflite": 176,
    "tflite/ssd_mobilenet_v1_uint8/ssd_mobilenet_v1.tflite": 329,
}


def model_files(root):
    endings = {".onnx", ".tflite", ".circle", ".bin", ".prototxt", ".pdmodel", ".json", ".pb"}
    files = [path for path in sorted(root.rglob("*")) if path.suffix in endings]
    files = [path for path in files if path.parent.name != "editor_test"]  # Its weights do not match their shape.
    return [path for path in files if path.suffix != ".pb" or "tensorflow" in path.relative_to(root).parts]


def invent(spec, usual, root):
    """A picture where the input looks like one, and else noise."""
    shape = [size if isinstance(size, int) else other for size, other in zip(spec.shape or usual, usual, strict=True)]
    dtype = np.dtype(spec.dtype)
    if len(shape) >= 3 and min(shape[-3], shape[-1]) <= 3 and shape[-2] >= 64:
        last = shape[-1] <= 3
        height, width, channels = shape[-3:] if last else [*shape[-2:], shape[-3]]
        picture = Image.open(next((root / "pictures/face").iterdir())).convert("RGB").resize((width, height))
        pixels = np.asarray(picture, int)[..., :channels]
        pixels = np.broadcast_to(pixels if last else pixels.transpose(2, 0, 1), shape)
        if dtype.kind == "f":
            return np.ascontiguousarray(pixels / 128 - 1 if len(shape) == 4 else pixels, dtype)
        return np.ascontiguousarray(pixels + np.iinfo(dtype).min, dtype)
    random = np.random.default_rng(0)
    if dtype.kind in "OU":
        return np.full(shape, "text", object)
    if dtype.kind == "f":
        return np.asarray(random.standard_normal(shape), dtype)
    is_quantized = dtype.kind in "iu" and dtype.itemsize <= 2
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if is_quantized else (0, 1)
    return np.asarray(random.integers(low, high + 1, shape), dtype)


def invent_feeds(model, folder, root):
    usual = SHAPES.get(folder) or [USUAL_SHAPES.get(len(spec.shape), spec.shape) for spec in model.inputs]
    pairs = zip(model.inputs, usual, strict=True)
    return {spec.name: VALUES.get(spec.name, invent(spec, shape, root)) for spec, shape in pairs}


def assert_same(actual, wanted, steps, folder):
    if steps and actual.dtype.kind in "iu":
        assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape)
        assert np.abs(actual.astype(int) - wanted).max() <= steps
    elif folder.startswith(("picodet", "yunet")) and 0 <= wanted.min() <= wanted.max() <= 1:
        # These end in sigmoids near 0, or their roots, and ONNX Runtime's are only good to about 1e-7 there.
        np.testing.assert_allclose(actual**2, wanted**2, rtol=1e-3, atol=1e-6)
    else:
        assert_close(actual, wanted)


def compare(path, result, root, **options):
    """Makes two calls, so that any state has been passed on."""
    model = ferrule.load(path, threads=1, **(options or OPTIONS.get(path.parent.name, {})))
    feeds = invent_feeds(model, path.parent.name, root)
    runner, stream = session(result), model.new_state()
    assert [value.name for value in result.graph.input][: len(feeds)] == list(feeds)
    state = {
        spec.name: np.zeros(spec.shape, spec.type[7:-1].replace("float", "float32"))
        for spec in runner.get_inputs()[len(feeds) :]
    }
    steps = sum(operators(result.graph).count(name) for name in ("QuantizeLinear", "Round"))
    for _ in range(2):
        outputs = dict(zip((value.name for value in result.graph.output), runner.run(None, feeds | state), strict=True))
        for name, wanted in model.run(feeds, state=stream).items():
            assert_same(outputs.pop(name), wanted, steps, path.parent.name)
        state = {name.removesuffix(".next"): value for name, value in outputs.items()}


ROOT = Path(os.environ.get("FERRULE_MODELS", ""))
FILES = model_files(ROOT) if "FERRULE_MODELS" in os.environ else []


@pytest.mark.parametrize("path", FILES, ids=lambda path: str(path.relative_to(ROOT)))
def test_model_gives_the_same_answers(path, tmp_path):
    compare(path, convert(path, tmp_path, **OPTIONS.get(path.parent.name, {})), ROOT)


@pytest.mark.parametrize("name", PEERS_NODES)
def test_model_has_no_more_nodes_than_its_usual_converter_writes(name, models, tmp_path):
    assert len(operators(convert(models / name, tmp_path).graph)) <= PEERS_NODES[name]


def test_a_detectors_head_picks_the_same_boxes(models, tmp_path):
    path = models / "tflite/ssd_mobilenet_v1_uint8/ssd_mobilenet_v1.tflite"
    options = {"inputs": SSD_CUT}
    compare(path, convert(path, tmp_path, **options), models, **options)


def test_what_onnx_lacks_is_refused_by_name(models, tmp_path):
    with pytest.raises(ferrule.Error, match=r"DecodeWav.*--from"):
        convert(models / "tensorflow/kws_ds_cnn_s", tmp_path)
    assert not list(tmp_path.iterdir())
