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
from wire_format import op, program, record

import ferrule

EXAMPLES = Path(__file__).parents[3] / "examples"
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
needs_board = pytest.mark.skipif(
    not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")), reason="no compiler or no QEMU for Arm"
)


def macro(source, name):
    return float(re.search(rf"#define NET_{name} \(?([-+.e\d]+)", source.with_suffix(".h").read_text())[1])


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
    stacks = [int(stack) for stack in re.findall(r"[1-9]\d* instructions, (\d+) bytes", done.stdout)]
    assert len(stacks) == len(frames)
    assert max(stacks) <= macro(source, "STACK_BYTES")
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


@targets
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("shape", [(1, 37), (2, 2503)])
def test_a_dense_layer_of_few_rows(tmp_path, run, dtype, shape):
    weights = np.random.default_rng(1).integers(0, 256, (shape[1], 5)).astype(dtype)
    node = helper.make_node("MatMulInteger", ["x", "w", "zero", "zero"], ["y"])
    check(
        save(tmp_path, [node], shape, helper.np_dtype_to_tensor_dtype(weights.dtype), w=weights, zero=dtype(19)),
        run,
        tmp_path,
    )
    assert "fr_dot_bytes" in (tmp_path / "net.c").read_text()


@targets
def test_what_quantize_writes_needs_floats_only_at_its_ends(tmp_path, command, run):
    random = np.random.default_rng(2)
    shapes = {"w1": (6, 3, 3, 3), "w2": (6, 1, 3, 3), "w3": (9, 24), "b3": (9,), "w4": (9, 4)}
    nodes = [
        helper.make_node("Conv", ["x", "w1"], ["first"], dilations=[1, 2]),
        helper.make_node("HardSwish", ["first"], ["curved"]),
        helper.make_node("Conv", ["curved", "w2"], ["second"], group=6, pads=[1] * 4),
        helper.make_node("Add", ["first", "second"], ["total"]),
        helper.make_node("AveragePool", ["total"], ["pooled"], kernel_shape=[5, 4], strides=[5, 4]),
        helper.make_node("Flatten", ["pooled"], ["flat"]),
        helper.make_node("Gemm", ["flat", "w3", "b3"], ["dense"], transB=1),
        helper.make_node("Relu", ["dense"], ["hidden"]),
        helper.make_node("MatMul", ["hidden", "w4"], ["y"]),
    ]
    weights = {name: random.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples/x.npy", random.random((8, 3, 12, 12), np.float32))
    ferrule.quantize(save(tmp_path, nodes, [1, 3, 12, 12], **weights), tmp_path / "int8.onnx", tmp_path / "samples")
    check(tmp_path / "int8.onnx", run, tmp_path)
    assert (
        "only before the first integers" in command("convert", tmp_path / "int8.onnx", "-o", tmp_path / "net.c").stdout
    )
    assert len(re.findall(r"^FR_STEP .*\bfloat\b", (tmp_path / "net.c").read_text(), re.MULTILINE)) == 2


@targets
def test_quantised_layers_of_paddle(tmp_path, command, run):
    random = np.random.default_rng(3)
    parameters = {"b": random.normal(0, 0.3, 5), "s": [1.0], "s2": [3.0], "scales": random.uniform(0.2, 0.5, 5)}
    parameters = {name: np.float32(value) for name, value in parameters.items()}
    parameters["w"] = random.integers(-127, 128, (5, 3, 3, 3)).astype(np.float32)
    ops = [
        op("quantize_linear", {"X": "x", "Scale": "s"}, {"Y": "levels"}, quant_axis=-1),
        op("dequantize_linear", {"X": "levels", "Scale": "s"}, {"Y": "rounded"}, quant_axis=-1),
        op("dequantize_linear", {"X": "w", "Scale": "scales"}, {"Y": "filter"}, quant_axis=0),
        op("conv2d", {"Input": "rounded", "Filter": "filter"}, {"Output": "sums"}, strides=[1, 1], paddings=[1, 1]),
        op("elementwise_add", {"X": "sums", "Y": "b"}, {"Out": "biased"}, axis=1),
        op("relu", {"X": "biased"}, {"Out": "active"}),
        op("fake_quantize_dequantize_moving_average_abs_max", {"X": "active", "InScale": "s2"}, {"Out": "out"}),
    ]
    (tmp_path / "model.pdmodel").write_bytes(program(ops, {"x": np.zeros((1, 3, 8, 8), np.float32)}, parameters))
    (tmp_path / "model.pdiparams").write_bytes(b"".join(map(record, parameters.values())))
    check(tmp_path / "model.pdmodel", run, tmp_path)
    assert "only before the first" in command("convert", tmp_path / "model.pdmodel", "-o", tmp_path / "net.c").stdout
    assert "if (fr_estimate(" in (tmp_path / "net.c").read_text()


@pytest.mark.parametrize("operator", ["AveragePool", "GlobalAveragePool"])
def test_a_mean_of_bytes_breaks_ties_as_the_engine_does(tmp_path, operator):
    window = {"kernel_shape": [3, 4], "pads": [1] * 4} if operator == "AveragePool" else {}
    nodes = [
        helper.make_node("DequantizeLinear", ["x", "step", "zero"], ["real"]),
        helper.make_node(operator, ["real"], ["mean"], **window),
        helper.make_node("QuantizeLinear", ["mean", "step", "zero"], ["y"]),
    ]
    model = save(tmp_path, nodes, [1, 200, 3, 4], onnx.TensorProto.INT8, step=np.float32(0.013), zero=np.int8(-9))
    check(model, on_host, tmp_path)
    assert "float" not in (tmp_path / "net.c").read_text()
    assert [macro(tmp_path / "net.c", name) for name in ("INPUT0_SCALE", "OUTPUT0_ZERO_POINT")] == [0.013, -9]


def test_random_numbers_go_on_from_call_to_call(tmp_path):
    check(save(tmp_path, [helper.make_node("Bernoulli", ["x"], ["y"], seed=3.0)], [50]), on_host, tmp_path)


def test_a_size_from_the_data_that_does_not_fit_ends_the_run(tmp_path):
    nodes = [
        helper.make_node("Slice", ["table", "x", "end"], ["part"]),
        helper.make_node("Reshape", ["part", "sizes"], ["y"]),
    ]
    constants = {"table": np.arange(9, dtype=np.int32), "end": [5], "sizes": [1, 2]}
    ferrule.convert(save(tmp_path, nodes, [1], onnx.TensorProto.INT64, **constants), tmp_path / "net.c")
    (tmp_path / "main.c").write_text(
        '#include "net.h"\nint main(void) { uint64_t arena[NET_ARENA_BYTES / 8];\n'
        "int64_t x[] = {3, 4, -99}; int32_t y[2];\n"
        "return !net_run(arena, x, y) || y[1] != 4 || net_run(arena, x + 1, y) || net_run(arena, x + 2, y); }\n"
    )
    subprocess.run(["cc", *STRICT, "-fsanitize=address", "main.c", "net.c"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True, env={"ASAN_OPTIONS": "detect_leaks=0"})


@needs_board
@pytest.mark.parametrize(
    "options", ["-mcpu=cortex-m0 -O0", "-mcpu=cortex-m4 -O0", "-mcpu=cortex-m0 -Os", "-mcpu=cortex-m4 -O2"]
)
def test_a_compiler_gives_the_flash_and_stays_within_the_stack(models, tmp_path, command, options):
    arguments = [
        "convert",
        models / INTEGER_MODELS[0],
        "-o",
        tmp_path / "net.c",
        "--shape",
        "input_1=1x49x10x1",
        "--json",
    ]
    any_compiler = json.loads(command(*arguments).stdout)
    ours = json.loads(command(*arguments, "--cc", f"arm-none-eabi-gcc {options}").stdout)
    assert 100 < ours["stack"] <= any_compiler["stack"]
    link = ["arm-none-eabi-gcc", *options.split(), "-nostartfiles", "-Wl,--gc-sections,-e,net_run", "net.c"]
    subprocess.run(link, cwd=tmp_path, check=True)
    text, data = subprocess.check_output(["arm-none-eabi-size", tmp_path / "a.out"], text=True).split()[6:8]
    assert (any_compiler["flash"], ours["flash"]) == (None, int(text) + int(data))


def test_a_compiler_that_fails_is_named_and_nothing_is_written(tmp_path, command):
    model = save(tmp_path, [helper.make_node("Relu", ["x"], ["y"])], [3])
    assert '"false" could not' in command("convert", model, "-o", tmp_path / "net.c", "--cc", "false", status=1).stderr
    assert not list(tmp_path.glob("net*"))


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
    assert needs["ram"] == needs["arena"] + needs["stack"] + 64 * 64 * 4 + 16 * 16 * 16 * 4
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
        ("Unique", {}, [3], "culprit.*depends on data"),
        ("SequenceConstruct", {}, [3], "culprit.*sequence"),
    ],
)
def test_what_cannot_be_written_is_refused(tmp_path, operator, attributes, shape, complaint):
    model = save(tmp_path, [helper.make_node(operator, ["x"], ["y"], "culprit", **attributes)], shape)
    with pytest.raises(ferrule.Error, match=complaint):
        ferrule.convert(model, tmp_path / "net.c")
    assert not list(tmp_path.glob("net*"))
