"""Tasks against OpenCV and RapidOCR."""

import json
from pathlib import Path

import numpy as np
import pytest
from task_models import constant_model, noise

import ferrule

pytestmark = pytest.mark.judges


@pytest.fixture(scope="module")
def cv2():
    return pytest.importorskip("cv2")


@pytest.mark.parametrize("name", ["linear", "cubic"])
def test_resizing_is_within_one_level_of_opencvs(cv2, tmp_path, name):
    model = constant_model(tmp_path / "m.onnx", (1, "h", "w", 3))
    for height, width, *size in [(64, 80, 40, 32), *np.random.default_rng(0).integers(1, 200, (30, 4)).tolist()]:
        pixels = noise(height, width)
        actual = ferrule.Task("classify", model, preset="pixels", size=size, filter=f"opencv-{name}").prepare(pixels)
        expected = cv2.resize(pixels, size, interpolation=getattr(cv2, f"INTER_{name.upper()}"))
        np.testing.assert_allclose(actual[0], expected, atol=1, rtol=0)


def test_a_letterbox(cv2, tmp_path):
    pixels = noise(101, 300)
    actual = ferrule.Task("detect", constant_model(tmp_path / "m.onnx", (1, 64, 64, 3)), preset="yolov8").prepare(
        pixels
    )
    expected = np.pad(cv2.resize(pixels, (64, 22)), ((21, 21), (0, 0), (0, 0)), constant_values=114)
    np.testing.assert_allclose(actual[0], expected / 255, atol=1e-6)


@pytest.mark.parametrize("size", [(40, 40), (50, 85), (91, 47)])
@pytest.mark.parametrize("processor", ["ViT", "ConvNext", "CLIP", "DeiT", "MobileNetV2"])
def test_hugging_faces_processors(tmp_path, processor, size):
    transformers = pytest.importorskip("transformers")
    name = f"{processor}ImageProcessor"
    judge = (getattr(transformers, f"{name}Pil", None) or getattr(transformers, name))()
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(judge.to_dict()))
    actual = ferrule.Task("classify", constant_model(tmp_path / "m.onnx", (1, 3, "h", "w"))).prepare(noise(*size))
    np.testing.assert_allclose(actual, judge(noise(*size), return_tensors="np")["pixel_values"], atol=1e-5)


def test_yunet_finds_what_opencv_finds(cv2, models):
    model, picture = models / "onnx/yunet_n_320/yunet_n_320_320.onnx", models / "pictures/face/astronaut.png"
    judge = cv2.FaceDetectorYN.create(str(model), "", (320, 320), 0.5)
    (expected,) = judge.detect(cv2.resize(cv2.imread(str(picture)), (320, 320)))[1]
    expected[2:4] += expected[:2]
    (face,) = ferrule.Task("detect", model, preset="yunet")(picture).findings
    np.testing.assert_allclose([*face.box, *np.ravel(face.points)], expected[:14] * 512 / 320, atol=0.05)
    assert face.score == pytest.approx(expected[14], abs=1e-3)


@pytest.mark.parametrize(("precision", "angle"), [("fast", 0), ("exact", 187)])
def test_ocr_reads_what_rapidocr_reads(cv2, models, precision, angle):
    rapidocr = pytest.importorskip("rapidocr")
    folder = Path(rapidocr.__file__).with_name("models")
    finder, turner, reader = (next(folder.glob(f"*_{stage}_*.onnx")) for stage in ("det", "cls", "rec"))
    page = cv2.imread(str(models / "pictures/text/page.png"))
    if angle:
        page = cv2.warpAffine(page, cv2.getRotationMatrix2D((200, 120), angle, 1), (440, 300), borderValue=(200,) * 3)
    expected = rapidocr.RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1})(page)
    options = {"turner": turner, "reader": reader, "precision": precision, "threads": 1}
    findings = ferrule.Task("ocr", finder, preset="rapidocr", **options)(page).findings
    np.testing.assert_allclose([finding.points for finding in findings], expected.boxes, atol=1)
    assert tuple(finding.label for finding in findings) == expected.txts
