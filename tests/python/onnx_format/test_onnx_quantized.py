"""Quantised ONNX operators against ONNX Runtime, with their parameters as constants and as inputs."""

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import assert_close
from onnx.reference import ReferenceEvaluator

import ferrule

onnxruntime.disable_telemetry_events()

RANDOM = np.random.default_rng(0)
I8, U8, F32 = np.int8, np.uint8, np.float32
STANDARD = {"QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger", "DynamicQuantizeLinear", "DequantizePacked"}


def floats(*shape, low=-1.0, high=1.0):
    return RANDOM.uniform(low, high, shape).astype(F32)


def whole(dtype, *shape, reach=None):
    low, high = (-reach, reach) if reach else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(RANDOM.integers(low, high, shape, dtype, endpoint=True))


def scaling(dtype, scale, *shape):
    zero = whole(I8, *shape, reach=20).astype(np.int32) + 128 * (dtype == U8)
    return [np.asarray(floats(*shape, low=0.8, high=1.2) * F32(scale)), np.asarray(zero, dtype)]


def scaled(dtype, *shape, scale=0.02):
    return [whole(dtype, *shape), *scaling(dtype, scale)]


def by_column(*shape, columns):
    """Weights of 7 bits, which ONNX Runtime's kernels for older processors cannot saturate on."""
    return [whole(I8, *shape, reach=63), scaling(I8, 0.01, columns)[0], np.zeros(columns, I8)]


def case(op, inputs, outputs=1, steps=0, bound=1e-5, **attributes):
    return pytest.param(op, inputs, outputs, steps, bound, attributes, id=op)


def static():
    bias = whole(np.int32, 6, reach=5000)
    convolution = [*scaled(U8, 2, 4, 9, 8), *by_column(6, 2, 3, 2, columns=6), *scaling(U8, 0.05), bias]
    yield case("QLinearConv", convolution, group=2, pads=[1, 0, 2, 1], strides=[2, 1])
    yield case("ConvInteger", [whole(U8, 1, 2, 7), whole(U8, 3, 2, 3), whole(U8), whole(U8)], pads=[1, 2])
    yield case("QLinearMatMul", [*scaled(U8, 2, 30, 9), *by_column(9, 6, columns=6), *scaling(U8, 0.05)])
    yield case("QLinearMatMul", [*scaled(U8, 9), *scaled(U8, 2, 9, 6), *scaling(U8, 0.2)])
    yield case("MatMulInteger", [whole(U8, 2, 3, 9), whole(U8, 9, 6), whole(U8), whole(U8, 6)])
    gemm = [*scaled(U8, 30, 9), *by_column(6, 9, columns=6), bias]
    yield case("QGemm", [*gemm, *scaling(U8, 0.05)], transB=1, alpha=0.5)
    yield case("QGemm", [*scaled(U8, 9, 30), *gemm[3:]], transA=1, transB=1)
    yield case("QuantizeLinear", [floats(3, 40), *scaling(I8, 0.01, 3)], axis=0)
    yield case("DequantizeLinear", [whole(np.int16, 3, 4), *scaling(np.int16, 0.01, 4)])
    for dtype in (I8, U8):
        x, y = scaled(dtype, 2, 3, 7, 8), scaling(dtype, 0.03)
        yield case("QLinearAdd", [*x, *scaled(dtype, 8), *y], steps=1)
        yield case("QLinearMul", [*x, *scaled(dtype, 7, 1), *y], steps=1)
        yield case("QLinearConcat", [*y, *x, whole(dtype, 2, 1, 7, 8), *y], axis=1)
        yield case("QLinearWhere", [floats(2, 3, 7, 8) > 0, *x, *scaled(dtype, 2, 3, 7, 8), *y])
        yield case("QLinearSigmoid", [*x, *scaling(dtype, 0.01)])
        yield case("QLinearLeakyRelu", [*x, *y], alpha=0.2)
        for opset in (11, 13):
            probabilities = [np.array(1 / 256, F32), np.array(np.iinfo(dtype).min, dtype)]
            yield case("QLinearSoftmax", [*x, *probabilities], steps=1, axis=2, opset=opset)
        for last in (0, 1):
            window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1], "count_include_pad": last}
            yield case("QLinearAveragePool", [*x, *y], steps=1, channels_last=last, **window)
            yield case("QLinearGlobalAveragePool", [*x, *scaling(dtype, 0.005)], steps=1, channels_last=last)


def dynamic():
    for x in floats(5, 40) - 0.3, floats(9) + 2, np.zeros(3, F32):
        yield case("DynamicQuantizeLinear", [x], outputs=3)
    weights, scales, zeros = by_column(9, 6, columns=6)
    yield case("DynamicQuantizeMatMul", [floats(2, 3, 9), weights, scales, zeros, floats(6)])
    x, scale, zero = scaled(U8, 2, 3, 9)
    yield case("MatMulIntegerToFloat", [x, weights, scale, scales, zero, zeros, floats(6)])
    weights, scales, zeros = by_column(9, 24, columns=24)
    mask = np.array([[1, 1, 0], [1, 1, 1]], np.int32)
    inputs = [x, weights, floats(24), scale, scales, mask, zero, zeros, floats(2, 2, 2, 0, 4)]
    yield case("QAttention", inputs, outputs=2, bound=1e-4, num_heads=2, unidirectional=1)
    # ONNX Runtime also rounds each step's inputs to 8 bits.
    inputs = [floats(4, 2, 5), whole(I8, 2, 5, 12, reach=63), whole(I8, 2, 3, 12, reach=63), floats(2, 24), *[None] * 4]
    inputs += [scaling(I8, 0.01, 2, 12)[0], np.zeros((2, 12), I8), scaling(I8, 0.01, 2)[0], np.zeros(2, I8)]
    yield case("DynamicQuantizeLSTM", inputs, outputs=3, bound=0.01, hidden_size=3, direction="bidirectional")
    for bits in (2, 4, 8):
        packed = [floats(2, 40), whole(U8, 5, 3, 2 * bits), floats(5, 3)]
        for zeros in [], [whole(U8, 5, -(-3 * bits // 8)), None, floats(5)]:
            yield case("MatMulNBits", packed + zeros, K=40, N=5, bits=bits, block_size=16)
    yield case("MatMulNBits", [floats(2, 32), whole(U8, 5, 2, 8), floats(10), floats(10)], K=32, N=5, block_size=16)
    for bits in (4, 8):
        table = [whole(U8, 7, 6 * bits), np.array([[6, 0], [-2, 6]]), floats(7, 3)]
        for zeros in [], [whole(U8, 7, -(-3 * bits // 8))]:
            yield case("GatherBlockQuantized", table + zeros, bits=bits, block_size=16)


def one_node(op, arrays, fed, outputs, attributes):
    names = [f"in{i}" if array is not None else "" for i, array in enumerate(arrays)]
    results = [f"out{i}" for i in range(outputs)]
    tensors = [onnx.numpy_helper.from_array(array, name) for name, array in zip(names, arrays, strict=True) if name]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, names, results, domain="" if op in STANDARD else "com.microsoft", **attributes)],
        op,
        [onnx.helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in tensors if t.name in fed],
        [onnx.ValueInfoProto(name=name) for name in results],
        [t for t in tensors if t.name not in fed],
    )
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("com.microsoft", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


@pytest.mark.parametrize(("op", "arrays", "outputs", "steps", "bound", "attributes"), [*static(), *dynamic()])
def test_operator(op, arrays, outputs, steps, bound, attributes):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    judge = onnxruntime.InferenceSession(one_node(op, arrays, {"in0"}, outputs, attributes), options)
    expected = judge.run(None, {"in0": arrays[0]})
    for count in (1, len(arrays)):
        feeds = {f"in{i}": array for i, array in enumerate(arrays[:count]) if array is not None}
        actual = ferrule.load(one_node(op, arrays, feeds, outputs, attributes), threads=1).run(feeds)
        for ours, theirs in zip(actual.values(), expected, strict=True):
            if steps:
                assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
                assert np.abs(ours.astype(np.int32) - theirs).max() <= steps
            else:
                assert_close(ours, theirs, bound)


@pytest.mark.parametrize(
    ("layout", "width"),
    [("q4_0", 18), ("q4_1", 20), ("q5_0", 22), ("q5_1", 24), ("q8_0", 34), ("q8_1", 36), ("iq4_nl", 18), ("mxfp4", 17)],
)
def test_packed_layouts(layout, width):
    """The judge is the `onnx` package's reference. The first four bytes are kept to finite scales."""
    blocks = whole(U8, 6, width)
    blocks[:, :4] &= 0xBF
    arrays, attributes = [blocks.ravel()], {"format": f"gguf:{layout}", "shape": [3, 64]}
    model = onnx.load_from_string(one_node("DequantizePacked", arrays, (), 1, attributes))
    model.opset_import[0].version = 29
    expected = ReferenceEvaluator(model).run(None, {})
    assert_close(list(ferrule.load(model.SerializeToString()).run({}).values()), expected, 1e-6)


def test_stored_outputs(models):
    folders = sorted(path for path in (models / "onnx/ops_quantized").iterdir() if path.is_dir())
    assert folders
    for folder in folders:
        stored = np.load(folder / "io.npz")
        [actual] = ferrule.load(folder / "model.onnx").run({"input": stored["input"]}).values()
        # The time-delay network's stored output has a frame more at each end, from padding that the model lacks.
        assert_close(actual, stored["output"][1:-1] if "tdnn" in folder.name else stored["output"], name=folder.name)
