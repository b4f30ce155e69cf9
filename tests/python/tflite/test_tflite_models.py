"""Real files, against their stored outputs or the formats' runtimes."""

import re

import numpy as np
import pytest
from PIL import Image
from tflite_files import RANDOM, schema, table, write
from tflite_judges import assert_agree, run_ferrule, run_litert, run_micro, run_onert

import ferrule


def one_batch(port):
    return [1 if isinstance(size, str) else size for size in port.shape]


def random_calls(content, count=2):
    def array(port):
        shape = one_batch(port)
        if port.dtype.kind == "f":
            return RANDOM.uniform(0, 1, shape).astype(port.dtype)
        return RANDOM.integers(np.iinfo(port.dtype).min, np.iinfo(port.dtype).max, shape, port.dtype)

    return [[array(port) for port in ferrule.load(content).inputs] for _ in range(count)]


def picture(path, size, mode="RGB"):
    return np.asarray(Image.open(path).convert(mode).resize((size, size)))[None]


def test_stored_float_outputs(models):
    paths = sorted((models / "tflite/ops_glow").rglob("*.tflite"))
    assert paths
    for path in paths:
        model = ferrule.load(path)

        def stored(ports, suffix, path=path):
            files = (path.with_suffix(f".{suffix}{i}") for i in range(len(ports)))
            return [np.fromfile(f, p.dtype, offset=1).reshape(one_batch(p)) for f, p in zip(files, ports, strict=True)]

        assert_agree(run_ferrule(path, [stored(model.inputs, "inp")]), [stored(model.outputs, "out")])


def test_stored_int16_outputs(models):
    paths = sorted((models / "tflite/ops_seanet_int16").rglob("*.tflite"))
    assert paths
    for path in paths:
        model = ferrule.load(path)

        def stored(ports, part, path=path):
            files = sorted(path.parent.glob(f"{path.stem}_{part}*.csv"))
            numbers = (re.findall(r"-?\d+", file.read_text()) for file in files)
            return [np.array(n, p.dtype).reshape(p.shape) for n, p in zip(numbers, ports, strict=True)]

        inputs = stored(model.inputs, "input")
        assert_agree(run_ferrule(path, [inputs]), [stored(model.outputs, "golden")])


def test_person_detect_finds_the_person(models):
    folder = models / "tflite/person_detect"
    calls = [[picture(folder / name, 96, "L").view(np.int8)[..., None]] for name in ("person.bmp", "no_person.bmp")]
    assert [y.argmax() for [y] in run_ferrule(folder / "person_detect.tflite", calls)] == [1, 0]


@pytest.mark.judges
@pytest.mark.parametrize(
    "name",
    [
        "hello_world/hello_world_float",
        "mediapipe_face_detection/face_detection_short_range",
        "mediapipe_face_landmark/face_landmark",
        "mediapipe_hand_landmark_lite/hand_landmark_lite",
        "mlperf_resnet8/pretrainedResnet",
        "mlperf_vww/vww_96_float",
        "mnist_lstm/trained_lstm",
        "control_flow/call_once_mul",
        "control_flow/multi_subgraphs_while",
        "control_flow/nested_while",
    ],
)
def test_float_models(models, name):
    content = (models / f"tflite/{name}.tflite").read_bytes()
    calls = [[np.array(1, np.float32)]] if "nested" in name else []
    calls += random_calls(content)
    assert_agree(run_ferrule(content, calls), run_litert(content, calls))


@pytest.mark.judges
@pytest.mark.parametrize(
    "name",
    [
        "dtln/dtln_noise_suppression",
        "hello_world/hello_world_int8",
        "micro_speech/micro_speech_quantized",
        "mlperf_kws/kws_ref_model",
        "mlperf_resnet8/pretrainedResnet_quant",
        "mlperf_vww/vww_96_int8",
        "mnist_lstm/trained_lstm_int8",
        "person_detect/person_detect",
    ],
)
def test_integer_models(models, name):
    """All but the last layer's softmax or logistic is exact."""
    content = (models / f"tflite/{name}.tflite").read_bytes()
    calls = random_calls(content, 3)
    assert_agree(run_ferrule(content, calls), run_micro(content, calls), steps=1)


@pytest.mark.judges
def test_dynamic_range_model(models):
    """LiteRT rounds each layer's input to 8 bits, which Ferrule does not."""
    content = (models / "tflite/mlperf_kws/kws_ref_model_float32.tflite").read_bytes()
    calls = random_calls(content)
    assert_agree(run_ferrule(content, calls), run_litert(content, calls), bound=0.03)


@pytest.mark.judges
def test_legacy_classifier(models):
    content = (models / "tflite/mobilenet_v1_0.25_128_uint8/mobilenet_v1_0.25_128_quant.tflite").read_bytes()
    calls = [[picture(next((models / "pictures/animal").iterdir()), 128)]]
    assert_agree(run_ferrule(content, calls), run_litert(content, calls), steps=1)


@pytest.mark.judges
def test_legacy_detector(models):
    content = (models / "tflite/ssd_mobilenet_v1_uint8/ssd_mobilenet_v1.tflite").read_bytes()
    calls = [[picture(next((models / "pictures/street").iterdir()), 300)]]
    assert_agree(run_ferrule(content, calls), run_litert(content, calls))


def test_loop_that_passes_on_a_string(models):
    """It counts up to its first input. LiteRT cannot give the string back once the loop has made a trip."""
    path = models / "tflite/control_flow/while_op_with_forwarding_input.tflite"
    [outputs] = run_ferrule(path, [[np.array([5], np.int32), np.array(["text"])]])
    assert [y.tolist() for y in outputs] == [5, 6, ["text"]]


@pytest.mark.judges
@pytest.mark.parametrize("name", ["test_onnx", "test_onnx_edited"])
def test_circle_samples(models, name):
    """The second is the first as an editor saved it, which onert refuses."""
    content = (models / "circle/test_onnx/test_onnx.circle").read_bytes()
    calls = random_calls(content, 1)
    assert_agree(run_ferrule(models / "circle" / name, calls), run_onert(content, calls))


@pytest.mark.parametrize("name", ["while_000", "while_000_edited"])
def test_circle_loops(models, name):
    """They add 1 while the counter is 10. Their matrices do not fit each other, but no output needs them."""
    calls = [[np.array(start, np.int32), np.ones((2, 3), np.float32)] for start in (10, 5)]
    assert run_ferrule(models / "circle" / name, calls) == [[11], [5]]


@pytest.mark.judges
def test_the_circle_editors_sample_is_damaged(models):
    """Its first filter was edited from 16 channels to 1, and nothing around it. LiteRT runs the unedited file."""

    def litert(name):
        model = schema("Model").GetRootAs((models / "circle" / name).read_bytes())
        copy = table("Model").InitFromObj(model)
        for buffer in copy.buffers:
            buffer.data = buffer.data if np.size(buffer.data) else None
        content = write(edit=lambda empty: vars(empty).update(vars(copy), version=3))
        return run_litert(content, [[np.ones((1, 3, 224, 224), np.float32)]])

    assert litert("test_onnx/test_onnx.circle")[0][0].shape == (1, 3, 110, 110)
    with pytest.raises(RuntimeError, match="CONV_2D"):
        litert("editor_test/test.circle")
    with pytest.raises(ferrule.Error, match=r"float32\[1,3,3,3\] takes 108 bytes, but 1728 are stored"):
        ferrule.load(models / "circle/editor_test/test.circle")
