"""`ferrule predict`, on real models and pictures, and on folders."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from task_models import constant_model, noise

import ferrule

ROOT = Path(__file__).parents[3]


@pytest.fixture
def from_readme(command, models, tmp_path):
    """Runs the README's command for a task, with its files taken from the folder of models."""
    files = {
        "mobilenet.tflite": "tflite/mobilenet_v1_0.25_128_uint8/mobilenet_v1_0.25_128_quant.tflite",
        "imagenet_labels.txt": "tflite/mobilenet_v1_0.25_128_uint8/imagenet_labels.txt",
        "cat.png": "pictures/animal/chelsea.png",
        "yunet.onnx": "onnx/yunet_n_320/yunet_n_320_320.onnx",
        "astronaut.png": "pictures/face/astronaut.png",
        "ppocr_det": "paddle/pir_ppocr_v6_tiny_det",
        "ppocr_rec": "paddle/ppocr_v2_rec_en",
        "page.png": "pictures/text/page.png",
    }
    for name, path in files.items():
        (tmp_path / name).symlink_to(models.resolve() / path)

    def run(task):
        line = re.search(rf"^ferrule (predict {task} .*)", (ROOT / "README.md").read_text(), re.MULTILINE)[1]
        result = command(*shlex.split(line, comments=True), "--json", cwd=tmp_path)
        return json.loads(result.stdout)["pictures"][0]["findings"]

    return run


def assert_boxes_the_face(boxes):
    assert len(boxes) == 1
    np.testing.assert_allclose(boxes[0], [178, 62, 271, 179], atol=12)


def test_the_readme_names_the_cat(from_readme):
    assert "cat" in from_readme("classify")[0]["label"]


def test_the_readme_boxes_the_face(from_readme, tmp_path):
    findings = from_readme("detect")
    assert_boxes_the_face([finding["box"] for finding in findings])
    left, _, _, bottom = map(int, findings[0]["box"])
    drawn, picture = (np.array(Image.open(tmp_path / name).convert("RGB")) for name in ("face.png", "astronaut.png"))
    assert tuple(drawn[bottom - 9, left]) == (64, 224, 96)
    np.testing.assert_array_equal(drawn[bottom + 2 :], picture[bottom + 2 :])


def test_the_readme_reads_the_page(from_readme):
    lines = [finding["label"] for finding in from_readme("ocr")]
    assert lines[0].replace("-", " ") == "Region based segmentation"
    assert lines[1] == "Let us first determine markers of the coins and the"


@pytest.mark.parametrize(
    ("model", "preset"),
    [
        ("onnx/yunet_s_dynamic", "yunet"),
        ("onnx/ultraface_rfb_320", "ultraface"),
        ("caffe/ultraface_rfb_320", "ultraface-caffe"),
    ],
)
def test_other_face_detectors(models, model, preset):
    findings = ferrule.Task("detect", models / model, preset=preset)(models / "pictures/face/astronaut.png").findings
    assert_boxes_the_face([finding.box for finding in findings])


def test_offsets_are_not_taken_for_corners(models):
    with pytest.raises(ferrule.Error, match="not corners"):
        ferrule.Task("detect", models / "caffe/ultraface_rfb_320", preset="ultraface")(noise(9, 9))


def test_ssd_and_picodet_agree_on_the_street(models):
    ssd = ferrule.Task("detect", models / "tflite/ssd_mobilenet_v1_uint8")
    picodet = ferrule.Task("detect", models / "onnx/picodet_xs_416", preset="picodet", threshold=0.4)
    ours, theirs = (task(models / "pictures/street/fish-bike.jpg").findings for task in (ssd, picodet))
    for person_or_bicycle in (0, 1):
        best = next(f.box for f in ours if f.index == person_or_bicycle)
        assert any(np.allclose(f.box, best, rtol=0, atol=15) for f in theirs if f.index == person_or_bicycle)


def test_an_int8_input_is_quantised(models):
    files = ("vww_96_float.tflite", "vww_96_int8.tflite")
    tasks = [ferrule.Task("classify", models / "tflite/mlperf_vww" / file, preset="unit") for file in files]
    exact, quantised = (task(models / "pictures/face/astronaut.png").findings[0] for task in tasks)
    assert (quantised.index, quantised.score) == (1, pytest.approx(exact.score, abs=0.05))


def test_the_turner_rights_a_line_that_is_upside_down(models):
    folder = models / "paddle"
    parts = {"reader": folder / "ppocr_v2_rec_en", "labels": folder / "ppocr_v2_rec_en/EN_dict.txt"}
    task = ferrule.Task("ocr", folder / "ppocr_v3_det_en", preset="ppocr", turner=folder / "ppocr_v2_cls", **parts)
    page = ferrule.tasks.read_picture(models / "pictures/text/page.png")
    assert any(line.label.startswith("histogram") for line in task(page[::-1, ::-1]).findings)
    assert task(np.full((40, 40), 255, np.uint8)).findings == []


@pytest.fixture
def classify(command, tmp_path):
    model = constant_model(tmp_path / "m.onnx", metadata={"ferrule.preset": "unit", "ferrule.labels": '007\n"b"'})
    (tmp_path / "in").mkdir()
    for name in ("a.png", "c.JPG"):
        Image.fromarray(noise(30, 90)).save(tmp_path / "in" / name)
    return lambda *arguments, **options: command("predict", "classify", model, *arguments, cwd=tmp_path, **options)


def test_a_table(classify):
    assert classify("in/a.png").stdout.split() == ["score", "label", "0.750", '"b"', "0.250", "007"]


def test_each_format_holds_the_same_drawing(classify, tmp_path):
    for name in ("out.png", "out.bmp", "out.jpeg"):
        classify("in/a.png", "-o", name)
    png, bmp, jpeg = (Image.open(tmp_path / name) for name in ("out.png", "out.bmp", "out.jpeg"))
    np.testing.assert_array_equal(bmp, png)
    png.save(tmp_path / "pillow.jpg", quality=92, subsampling=0)
    np.testing.assert_array_equal(jpeg, Image.open(tmp_path / "pillow.jpg"))


def test_a_drawing_too_wide_for_jpeg_is_refused(classify, tmp_path):
    Image.new("RGB", (70000, 2)).save(tmp_path / "wide.png")
    assert "out.jpg: a JPEG has at most 65500" in classify("wide.png", "-o", "out.jpg", status=1).stderr


def test_a_bad_picture_does_not_stop_a_folder(classify, tmp_path):
    for name in ("b.png", "notes.txt", "._a.png"):
        (tmp_path / "in" / name).write_text("no picture")
    result = classify("in", "--json", "-o", "out", status=1)
    first, bad, last = json.loads(result.stdout)["pictures"]
    assert [finding["label"] for finding in first["findings"]] == ['"b"', "007"]
    assert bad == {"picture": "in/b.png", "error": "this is not a PNG, JPEG or BMP picture"}
    assert (last["width"], last["height"]) == (90, 30)
    assert "in/b.png: this is not" in result.stderr
    assert "3/3" in result.stderr
    assert [Image.open(path).format for path in sorted((tmp_path / "out").iterdir())] == ["PNG", "JPEG"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("in/a.png -o in/a.png", "would overwrite"),
        ("in -o in", "would overwrite"),
        ("in/a.png in/c.JPG -o x.png", "a folder for several pictures"),
        ("in/a.png in/a.png -o out", "two pictures would be drawn"),
        ("in --size 16", "the model takes 32x32"),
        ("in --top many", "top: expected"),
    ],
)
def test_wrong_calls(classify, arguments, complaint):
    assert complaint in classify(*arguments.split(), status=2).stderr
