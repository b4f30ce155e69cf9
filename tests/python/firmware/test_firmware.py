"""Generated C gives the engine's answers: on this machine under AddressSanitizer, and on an emulated Cortex-M4."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from conftest import assert_close
from onnx import helper, numpy_helper

import ferrule

EXAMPLES = Path(__file__).parents[3] / "examples"
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
needs_board = pytest.mark.skipif(
    not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")), reason="no compiler or no QEMU for Arm"
)


def on_host(source, frames):
    folder = source.parent
    (folder / "board.c").write_text("void measure(void (*function)(void)) { function(); }\n")
    (folder / "input.bin").write_bytes(frames.tobytes())
    files = [EXAMPLES / "cortex-m4/main.c", "board.c", source]
    subprocess.run(["cc", *STRICT, "-fsanitize=address", "-I.", *files, "-lm"], cwd=folder, check=True)
    subprocess.run(["./a.out"], cwd=folder, check=True, env={"ASAN_OPTIONS": "detect_leaks=0"})
    return (folder / "output.bin").read_bytes()


def on_board(source, frames):
    frames.tofile(source.with_name("frames"))
    command = [EXAMPLES / "cortex-m4/run", source, "frames", "results"]
    done = subprocess.run(command, cwd=source.parent, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    assert len(re.findall(r"[1-9]\d* instructions", done.stdout)) == len(frames)
    return source.with_name("results").read_bytes()


targets = pytest.mark.parametrize("run", [on_host, pytest.param(on_board, marks=needs_board)])


def check(path, run, folder, shape=None):
    """Runs three frames in a row, with any open size set to 1 unless a shape is given."""
    (spec,) = ferrule.load(path).inputs
    shape = shape or [size if isinstance(size, int) else 1 for size in spec.shape]
    options = {"shapes": {spec.name: shape}, "outputs": [ferrule.load(path).outputs[0].name]}
    if len(ferrule.load(path).outputs) == 1:
        del options["outputs"]
    model = ferrule.load(path, threads=1, **options)
    random = np.random.default_rng(0)
    if np.issubdtype(spec.dtype, np.integer):
        limits = np.iinfo(spec.dtype)
        frames = random.integers(limits.min, limits.max, (3, *shape), spec.dtype, endpoint=True)
    else:
        frames = random.random((3, *shape), np.float32)
    state = model.new_state()
    expected = np.stack([model.run({spec.name: frame}, state=state)[model.outputs[0].name] for frame in frames])
    ferrule.convert(path, folder / "net.c", **options)
    assert_close(np.frombuffer(run(folder / "net.c", frames), expected.dtype).reshape(expected.shape), expected)


def save(folder, nodes, shape, dtype=onnx.TensorProto.FLOAT, name="x", **constants):
    graph = helper.make_graph(
        nodes,
        "net",
        [helper.make_tensor_value_info(name, dtype, shape)],
        [helper.make_empty_tensor_value_info("y")],
        [numpy_helper.from_array(np.asarray(value), key) for key, value in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), folder / "model.onnx")
    return folder / "model.onnx"


INTEGER_MODELS = [
    "tflite/mlperf_kws/kws_ref_model.tflite",
    "tflite/mlperf_resnet8/pretrainedResnet_quant.tflite",
    "tflite/mlperf_vww/vww_96_int8.tflite",
    "tflite/micro_speech/micro_speech_quantized.tflite",
    "tflite/person_detect/person_detect.tflite",
    "tflite/mnist_lstm/trained_lstm_int8.tflite",
]


@targets
@pytest.mark.parametrize("name", INTEGER_MODELS)
def test_integer_models_agree_bit_for_bit_without_floats(models, tmp_path, name, run):
    check(models / name, run, tmp_path)
    assert not re.search(r"\b(float|double)\b", (tmp_path / "net.c").read_text())


@targets
@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("tflite/mnist_lstm/trained_lstm.tflite", None),
        ("tflite/mlperf_resnet8/pretrainedResnet.tflite", None),
        ("onnx/mnist_8/model.onnx", None),
        ("circle/test_onnx/test_onnx.circle", None),
        ("caffe/mtcnn_pnet/det1.prototxt", None),
        ("paddle/mtcnn_pnet", [1, 3, 24, 24]),
        ("tensorflow/espcn_x2", [1, 12, 12, 1]),
    ],
)
def test_a_model_of_each_format(models, tmp_path, name, shape, run):
    check(models / name, run, tmp_path, shape)


@targets
def test_the_example(tmp_path, run):
    check(EXAMPLES / "digits.onnx", run, tmp_path, [1, 1, 32, 40])


@targets
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(("shape", "groups", "highest"), [((5, 7, 3, 3), 1, 256), ((7, 1, 3, 3), 7, 128)])
def test_integer_convolution_of_odd_sizes(tmp_path, run, dtype, shape, groups, highest):
    weights = np.random.default_rng(1).integers(0, highest, shape).astype(dtype)
    node = helper.make_node("ConvInteger", ["x", "w", "zero", "zero"], ["y"], pads=[1, 2, 1, 0], group=groups)
    element = helper.np_dtype_to_tensor_dtype(weights.dtype)
    check(save(tmp_path, [node], [1, 7, 6, 9], element, w=weights, zero=dtype(19)), run, tmp_path)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_a_function_of_bytes_becomes_a_table(tmp_path, dtype):
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "step", "zero"], ["real"]),
        helper.make_node("Tanh", ["real"], ["curved"]),
        helper.make_node("QuantizeLinear", ["curved", "step", "zero"], ["y"]),
    ]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    check(save(tmp_path, nodes, [9, 99], element, step=np.float32(0.01), zero=dtype(70)), on_host, tmp_path)
    assert "float" not in (tmp_path / "net.c").read_text()


def test_a_bias_goes_along_the_channels(tmp_path):
    weights, bias = np.float32([1, 2, 3]).reshape(3, 1, 1, 1), np.float32([10, 20, 30])
    model = save(tmp_path, [helper.make_node("Conv", ["x", "w", "b"], ["y"])], [2, 1, 1, 1], w=weights, b=bias)
    ferrule.convert(model, tmp_path / "net.c")
    results = np.frombuffer(on_host(tmp_path / "net.c", np.float32([1, 2])), np.float32)
    assert results.tolist() == [11, 22, 33, 12, 24, 36]


def test_odd_names_stay_text_and_two_models_link(tmp_path, command):
    name = "*/ oops /* ??/\n#error é\\"
    model = save(tmp_path, [helper.make_node("Tanh", [name], ["y"], name)], [2, 3], name=name)
    sources = [tmp_path / "first.c", tmp_path / '2 "*.c']
    for source in sources:
        command("convert", model, "-o", source)
    shutil.copy(sources[1].with_suffix(".h"), tmp_path / "second.h")
    (tmp_path / "main.c").write_text(
        '#include "first.h"\n#include "second.h"\n'
        "int main(void) { uint64_t arena[FIRST_ARENA_BYTES]; float x[6] = {9}, y[6], z[6];\n"
        "first_run(arena, x, y); net2____run(arena, y, z); return !(z[0] > 0.76f && z[0] < 0.77f); }\n"
    )
    subprocess.run(["cc", *STRICT, "main.c", *sources, "-lm"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


def test_strips_keep_the_arena_below_one_layer_and_a_limit_names_the_peak(tmp_path, command):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["wide"], "widen", pads=[1] * 4),
        helper.make_node("MaxPool", ["wide"], ["y"], "shrink", kernel_shape=[4, 4], strides=[4, 4]),
    ]
    model = save(tmp_path, nodes, [1, 1, 64, 64], w=np.linspace(-1, 1, 144, dtype=np.float32).reshape(16, 1, 3, 3))
    check(model, on_host, tmp_path)
    needs = json.loads(command("convert", model, "-o", tmp_path / "fits.c", "--json").stdout)
    assert needs["arena"] < 64 * 64 * 16 * 4 / 6
    assert needs["ram"] == needs["arena"] + 64 * 64 * 4 + 16 * 16 * 16 * 4
    command("convert", model, "-o", tmp_path / "fits.c", "--max-ram", needs["ram"])
    refusal = command("convert", model, "-o", tmp_path / "big.c", "--max-ram", needs["ram"] - 1, status=1).stderr
    assert "widen" in refusal
    assert not list(tmp_path.glob("big*"))


@pytest.mark.parametrize(
    ("operator", "attributes", "shape", "complaint"),
    [
        ("Relu", {}, ["batch", 3], "--shape"),
        ("NonZero", {}, [3], "culprit.*depends on data"),
        ("Cast", {"to": onnx.TensorProto.STRING}, [3], "culprit.*string"),
        ("Det", {}, [3, 3], "culprit.*determinant"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, operator, attributes, shape, complaint):
    model = save(tmp_path, [helper.make_node(operator, ["x"], ["y"], "culprit", **attributes)], shape)
    with pytest.raises(ferrule.Error, match=complaint):
        ferrule.convert(model, tmp_path / "net.c")
    assert not list(tmp_path.glob("net*"))
