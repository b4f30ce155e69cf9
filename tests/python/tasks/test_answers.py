"""What each task makes of a model's outputs, which are worked by hand here."""

import numpy as np
import pytest
from task_models import constant_model, noise

import ferrule

PICTURE = noise(64, 128)
SQUARE = (1, 3, 64, 64)


def detect(tmp_path, outputs, metadata=None, **options):
    task = ferrule.Task("detect", constant_model(tmp_path / "m.onnx", SQUARE, metadata, **outputs), **options)
    return [(f.label, round(f.score, 4), *(round(edge, 2) for edge in f.box)) for f in task(PICTURE).findings]


def test_logits_become_probabilities(tmp_path):
    model = constant_model(tmp_path / "m.onnx", y=np.log([[1, 6, 3]]))
    findings = ferrule.Task("classify", model, preset="unit", top=2)(PICTURE).findings
    assert [(f.label, f.index, round(f.score, 5)) for f in findings] == [("1", 1, 0.6), ("2", 2, 0.3)]
    with pytest.raises(ferrule.Error, match="3 classes, but there are 2 labels"):
        ferrule.Task("classify", model, preset="unit", labels=["a", "b"])(PICTURE)


@pytest.mark.parametrize("scale", [1, 1 / 64])
def test_yolo_v5_and_v8_undo_the_letterbox_and_suppress_within_a_class(tmp_path, scale):
    rows = np.zeros((84, 7))
    rows[:3] = [[32, 32, 20, 10, 0.9, 0, 1], [33, 32, 20, 10, 0.8, 0, 1], [33, 32, 20, 10, 1, 0.7, 0]]
    rows[:, :4] *= scale
    expected = [("b", 0.9, 44, 22, 84, 42), ("a", 0.7, 46, 22, 86, 42)]
    assert detect(tmp_path, {"y": rows[None]}, preset="yolov5", labels=["a", "b"]) == expected
    columns = np.hstack([rows[:, :4], rows[:, 4:5] * rows[:, 5:]]).T[None]
    metadata = {"author": "Ultralytics", "task": "detect", "imgsz": "[64, 64]", "names": "{0: 'a', 1: 'b'}"}
    assert detect(tmp_path, {"y": columns}, metadata) == expected


def test_yolox_with_and_without_its_decoding(tmp_path):
    rows = np.zeros((1, 64 + 16 + 4, 6))
    rows[0, 64 + 4 + 2] = [0.5, 0, np.log(2), 0, 0.9, 1]
    assert detect(tmp_path, {"y": rows}, preset="yolox") == [("0", 0.9, 48, 16, 112, 48)]
    rows[0, 70, :4], rows[0, 7, 0] = [40, 16, 32, 16], 60
    assert detect(tmp_path, {"y": rows}, preset="yolox") == [("0", 0.9, 48, 16, 112, 48)]


SSD = {"boxes": [[[0.25, 0.5, 0.75, 1], [0, 0, 1, 1]]], "classes": [[2.0, 1]], "scores": [[0.8, 0.7]], "count": [1.0]}


@pytest.mark.parametrize(
    ("head", "outputs"),
    [
        (None, SSD),
        (None, {name: SSD[name] for name in ("scores", "boxes", "count", "classes")}),
        (None, {"y": [[[[0, 2, 0.8, 0.5, 0.25, 1, 0.75], [0, -1, -1, -1, -1, -1, -1]]]]}),
        ("boxes", {"scores": [[[0.2, 0, 0.8]]], "boxes": [[[0.5, 0.25, 1, 0.75]]]}),
        ("picodet", {"y": [[2, 0.8, 32, 16, 64, 48]]}),
        ("picodet", {"a": [[[32.0, 16, 64, 48]]], "b": [[[0], [0], [0.8]]]}),
        ("yolov8", {"y": [[[32, 16, 64, 48, 0.8, 2]]]}),
    ],
)
def test_layouts_of_one_box(tmp_path, head, outputs):
    assert detect(tmp_path, outputs, preset="unit", head=head) == [("2", 0.8, 64, 16, 128, 48)]


@pytest.mark.parametrize("head", [None, "ssd", "yunet", "boxes", "ultraface", "picodet", "yolov5", "yolov8", "yolox"])
def test_a_head_refuses_outputs_of_another_kind(tmp_path, head):
    with pytest.raises(ferrule.Error, match=r"y\[1, ?2\]"):
        detect(tmp_path, {}, preset="unit", head=head)


@pytest.mark.parametrize("channels_last", [False, True])
def test_segment_interpolates_scores(tmp_path, channels_last):
    scores = np.random.default_rng(0).normal(size=(1, 5, 4, 8)).astype(np.float32)
    shape, y = ((1, 64, 64, 3), scores.transpose(0, 2, 3, 1)) if channels_last else (SQUARE, scores)
    result = ferrule.Task("segment", constant_model(tmp_path / "m.onnx", shape, y=y), preset="unit")(PICTURE)
    for axis, size in ((2, 64), (3, 128)):
        cells = np.arange(scores.shape[axis])
        places = (np.arange(size) + 0.5) / size * len(cells) - 0.5
        scores = np.apply_along_axis(lambda line, x=places, xp=cells: np.interp(x, xp, line), axis, scores)
    expected = scores[0].argmax(0)
    np.testing.assert_array_equal(result.mask, expected)
    assert {f.index: f.score for f in result.findings} == {c: (expected == c).mean() for c in np.unique(expected)}


@pytest.mark.parametrize("y", [[[[0, 1]]], [[[[0.0, 1]]]], [[[[-3.0, 3]]]]])
def test_segment_takes_classes_and_foreground_and_marks_what_a_crop_hides(tmp_path, y):
    task = ferrule.Task("segment", constant_model(tmp_path / "m.onnx", SQUARE, y=y), preset="unit", resize="crop")
    result = task(PICTURE, draw=tmp_path / "drawn.png")
    np.testing.assert_array_equal(result.mask, np.tile(np.repeat([-1, 0, 1, -1], 32), (64, 1)))
    assert [f.box for f in result.findings] == [(32, 0, 64, 64), (64, 0, 96, 64)]
    changed = (ferrule.tasks.read_picture(tmp_path / "drawn.png") != PICTURE).any(2)
    np.testing.assert_array_equal(changed[30:], result.mask[30:] >= 0)
