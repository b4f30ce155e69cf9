"""`precision="fast"` keeps its promise on trained models and real pictures."""

import numpy as np
import pytest
from conftest import assert_close
from PIL import Image

import ferrule

# The model, what is taken from each pixel, and what it is then divided by.
MODELS = [
    ("onnx/ultraface_rfb_320/version-RFB-320.onnx", 127, 128),
    ("onnx/yunet_n_320/yunet_n_320_320.onnx", 0, 1),
    ("onnx/yunet_s_dynamic/yunet_s_dynamic.onnx", 0, 1),
    ("onnx/super_resolution_10/model.onnx", 0, 255),
    ("onnx/picodet_xs_416/picodet_xs_416_coco_lcnet_sim.onnx", 115, 58),
    ("onnx/ppocr_v2_cls/ch_ppocr_mobile_v2.0_cls_infer.onnx", 127.5, 127.5),
    ("paddle/ppocr_v3_det_en", 115, 58),
    ("paddle/pir_ppocr_v6_tiny_det", 115, 58),
    ("tflite/mediapipe_face_detection/face_detection_short_range.tflite", 127.5, 127.5),
    ("tflite/mediapipe_face_landmark/face_landmark.tflite", 0, 255),
    ("tflite/mediapipe_hand_landmark_lite/hand_landmark_lite.tflite", 0, 255),
    ("tflite/mlperf_vww/vww_96_float.tflite", 0, 255),
    ("tflite/mlperf_resnet8/pretrainedResnet.tflite", 0, 1),
    ("tensorflow/mobilenet_v1_0.25_128_features/mnet.pb", 127.5, 127.5),
    ("caffe/mtcnn_onet", 127.5, 128),
]

# On other pictures this one finds nothing, and the error is relative to outputs that are nearly zero.
SUBJECTS = {"tflite/mediapipe_hand_landmark_lite/hand_landmark_lite.tflite": "person"}


@pytest.mark.parametrize(("path", "mean", "std"), MODELS)
def test_error_on_real_pictures(models, path, mean, std):
    exact, fast = (ferrule.load(models / path, precision=precision) for precision in ("exact", "fast"))
    port = exact.inputs[0]
    shape = [size if isinstance(size, int) else 320 for size in port.shape]
    is_channels_last = shape[3] in (1, 3)
    height, width, channels = shape[1:] if is_channels_last else (*shape[2:], shape[1])
    for picture in sorted(models.glob(f"pictures/{SUBJECTS.get(path, '*')}/*")):
        pixels = np.asarray(Image.open(picture).convert("RGB").resize((width, height)), np.float32)
        x = (pixels[None, :, :, :channels] - mean) / std
        feeds = {port.name: x if is_channels_last else x.transpose(0, 3, 1, 2)}
        expected = exact.run(feeds)
        for name, output in fast.run(feeds).items():
            assert_close(output, expected[name], 2e-3, f"{name} for {picture.name}")
