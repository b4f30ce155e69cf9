"""Integer operators against TFLite Micro, and operators with quantised weights against LiteRT."""

import numpy as np
import pytest
from tflite_files import RANDOM, Graph, Op, Tensor, const, floats, integers, result, table, weights, write
from tflite_judges import check, run_ferrule, run_litert, run_micro

pytestmark = pytest.mark.judges

I8, U8, I16 = np.int8, np.uint8, np.int16
STRIDES = {"strideH": 2, "strideW": 3}


def parameters(dtype, reach):
    """A random scale and zero point, under which the type spans about ±reach."""
    info = np.iinfo(dtype)
    zero = 0 if dtype == I16 else (info.min + info.max) // 2 + RANDOM.integers(-30, 30)
    return {"scale": 2 * reach * RANDOM.uniform(0.8, 1.2) / (info.max - info.min), "zero": zero}


def fed(dtype, *shape, reach=3, **given):
    info = np.iinfo(dtype)
    return Tensor(integers(*shape, low=info.min, high=info.max, dtype=dtype), **parameters(dtype, reach) | given)


def made(dtype, reach=3):
    return [result(dtype, **parameters(dtype, reach))]


def filter_and_bias(x, shape, axis=0, per_channel=True, bias_type=None):
    legacy = x.array.dtype == U8
    scale = RANDOM.uniform(0.002, 0.004, shape[axis] if per_channel and not legacy else 1)
    values = integers(*shape, low=0, high=255, dtype=U8) if legacy else integers(*shape, low=-127, high=127, dtype=I8)
    bias_type = bias_type or (np.int64 if x.array.dtype == I16 else np.int32)
    bias = const(integers(shape[axis], low=-9000, high=9000, dtype=bias_type), scale=scale * x.scale)
    return [const(values, scale=scale, zero=121 * legacy, axis=axis), bias]


def exact(dtype):
    for padding in (0, 1):
        more = {"padding": padding, "fusedActivationFunction": 3 * padding, **STRIDES}
        x = fed(dtype, 2, 19, 21, 4)
        yield Op("CONV_2D", [x, *filter_and_bias(x, (6, 3, 2, 4))], made(dtype, 8), "Conv2D", dilationWFactor=2, **more)
        inputs = [x, *filter_and_bias(x, (1, 3, 3, 8), 3)]
        yield Op("DEPTHWISE_CONV_2D", inputs, made(dtype, 8), "DepthwiseConv2D", depthMultiplier=2, **more)
        for kind in "AVERAGE_POOL_2D", "MAX_POOL_2D":
            yield Op(kind, [x], None, "Pool2D", filterHeight=3, filterWidth=4, **more)
        x = fed(dtype, 1, 4, 5, 3)
        filters, bias = filter_and_bias(x, (5, 3, 4, 3))
        shape = [1, 8 + padding, 15 + padding, 5]
        yield Op("TRANSPOSE_CONV", [shape, filters, x, bias], made(dtype), "TransposeConv", **more)
    for kind in "ADD", "SUB", "MUL":
        inputs = [fed(dtype, 40, 50), fed(dtype, 50, reach=1)]
        yield Op(kind, inputs, made(dtype, 4), kind.title(), fusedActivationFunction=int(kind == "ADD"))
    if dtype == U8:
        x = fed(dtype, 30, 20)
        yield Op("FULLY_CONNECTED", [x, *filter_and_bias(x, (40, 20))], made(dtype, 8), "FullyConnected")
        return
    x = fed(dtype, 60, 20)
    image = fed(dtype, 1, 20, 20, 4)
    for per_channel in (False, True):
        yield Op(
            "FULLY_CONNECTED", [x, *filter_and_bias(x, (40, 20), 0, per_channel)], made(dtype, 8), "FullyConnected"
        )
    yield Op("FULLY_CONNECTED", [x, filter_and_bias(x, (40, 20), 0, False)[0], None], made(dtype, 8), "FullyConnected")
    for bias in filter_and_bias(image, (9, 3, 3, 4), bias_type=np.int32), filter_and_bias(image, (9, 3, 3, 4))[:1]:
        yield Op("CONV_2D", [image, *bias], made(dtype, 8), "Conv2D", **STRIDES)
    yield Op(
        "BATCH_MATMUL", [fed(dtype, 2, 30, 4), fed(dtype, 2, 30, 4)], made(dtype, 20), "BatchMatMul", adjointRhs=True
    )
    yield Op("QUANTIZE", [x], made(I8))
    yield Op("QUANTIZE", [x], made(I16))
    yield Op("QUANTIZE", [floats(500) * 2], made(dtype))
    yield Op("DEQUANTIZE", [x], [np.float32])
    yield Op("PAD", [x, [[1, 2], [3, 0]]])
    yield Op("RELU6", [fed(dtype, 500, reach=9)])


def everything_16():
    return Tensor(np.arange(-(2**15), 2**15).astype(I16), **parameters(I16, 12))


def curves_16():
    for kind in "LOGISTIC", "TANH":
        yield Op(kind, [everything_16()], [result(I16, scale=2**-15)])
        yield Op(kind, [Tensor(everything_16().array, scale=2**-12)], [result(I16, scale=2**-15)])


def within_one_step(dtype):
    x = fed(dtype, 2, 9, 10, 12)
    lowest, middle, unit = (0, 0, 2**-15) if dtype == I16 else (np.iinfo(dtype).min, 128 * (dtype == U8), 1 / 256)
    yield Op("SOFTMAX", [x], [result(dtype, scale=unit, zero=lowest)], "Softmax", beta=1.0)
    yield Op("MEAN", [x, [1, 2]], made(dtype, 1), "Reducer")
    yield Op("SUM", [x, [3]], made(dtype, 20), "Reducer")
    yield Op("REDUCE_MAX", [x, [3]], None, "Reducer")
    yield Op("RELU", [x], made(dtype))
    yield Op("LEAKY_RELU", [x], made(dtype), "LeakyRelu", alpha=0.2)
    yield Op("RESIZE_NEAREST_NEIGHBOR", [x, [13, 7]], None, "ResizeNearestNeighbor")
    yield Op("MAXIMUM", [x, fed(dtype, 12, scale=x.scale, zero=x.zero)])
    if dtype == I16:
        return
    yield Op("LOGISTIC", [x], [result(dtype, scale=unit, zero=lowest)])
    yield Op("TANH", [x], [result(dtype, scale=1 / 128, zero=middle)])
    yield Op("LOG_SOFTMAX", [x], [result(dtype, scale=1 / 16, zero=lowest + 255)])
    yield Op("L2_NORMALIZATION", [x], [result(dtype, scale=1 / 128, zero=middle)], "L2Norm")
    yield Op("HARD_SWISH", [x], made(dtype))
    yield Op("PRELU", [x, fed(dtype, 12, reach=1)], made(dtype))
    yield Op("RESIZE_BILINEAR", [x, [13, 7]], None, "ResizeBilinear", halfPixelCenters=True)
    yield Op("SPACE_TO_BATCH_ND", [x, [2, 2], [[1, 0], [1, 1]]])
    if dtype == U8:
        yield Op("CONCATENATION", [x, fed(dtype, 2, 9, 10, 3)], made(dtype), "Concatenation", axis=3)
        return
    yield Op("SQUARED_DIFFERENCE", [x, fed(dtype, 12)], made(dtype, 30))
    yield Op("ABS", [x], made(dtype))
    yield Op("EXP", [x], made(dtype, 20))
    yield Op("GELU", [x], made(dtype), "Gelu")
    yield Op("RSQRT", [Tensor(integers(300, low=-120, high=127, dtype=I8), scale=0.02, zero=-128)], made(dtype))


def name(op):
    return f"{op.kind}-{op.outputs[0].array.dtype}"


@pytest.mark.parametrize("op", [*exact(I8), *exact(I16), *curves_16()], ids=name)
def test_agrees_with_micro_bit_for_bit(op):
    check(op, judge=run_micro)


@pytest.mark.parametrize("op", list(exact(U8)), ids=name)
def test_legacy_uint8(op):
    """TFLite Micro has no uint8, and LiteRT's fully connected rounds once."""
    check(op, steps=int(op.kind == "FULLY_CONNECTED"))


@pytest.mark.parametrize("op", [*within_one_step(I8), *within_one_step(U8), *within_one_step(I16)], ids=name)
def test_agrees_with_litert_within_one_step(op):
    check(op, steps=1)


def test_mean_of_normalised_numbers():
    half = integers(50, 16, low=-100, high=100, dtype=I8)
    x = Tensor(np.hstack([half, -half[:, ::-1]]) + I8(14), scale=0.035, zero=14)
    check(Op("MEAN", [x, [1]], [result(I8, scale=1e-9, zero=1)], "Reducer"))


def test_int16_softmax_of_a_masked_input():
    """A mask of -1e38 leaves the scale that large."""
    x = np.array([[0, -32767, 0, -32767]], I16)
    content = write(Graph([Op("SOFTMAX", [Tensor(x, scale=1e34)], [result(I16, scale=2**-15)], "Softmax", beta=1.0)]))
    np.testing.assert_allclose(run_ferrule(content, [[x]])[0][0], [[2**14, 0, 2**14, 0]], atol=1)


def small_weights(*shape, axis=0):
    return const(
        integers(*shape, low=-127, high=127, dtype=I8), scale=RANDOM.uniform(0.01, 0.02, shape[axis]), axis=axis
    )


def on_grid(*shape):
    """Floats that LiteRT's quantisation of a row changes nothing in: it multiplies integers, and Ferrule floats."""
    x = integers(*shape, low=-127, high=127).astype(np.float32)
    x[..., :2] = -127, 127
    return x


def nibbles(values):
    flat = values.astype(U8).ravel() & 15
    return (flat[::2] | flat[1::2] << 4).tobytes()


def with_quantized_weights():
    narrow = integers(6, 8, low=-7, high=7, dtype=I8)
    packed = const(narrow, scale=RANDOM.uniform(0.1, 0.2, 6), stored=nibbles(narrow), fields={"type": 17})
    yield Op("FULLY_CONNECTED", [on_grid(3, 8), small_weights(6, 8), weights(6)], None, "FullyConnected")
    yield Op("FULLY_CONNECTED", [on_grid(3, 8), packed, weights(6)], None, "FullyConnected")
    old = const(small_weights(6, 8).array.view(U8), scale=0.1)
    yield Op("FULLY_CONNECTED", [on_grid(3, 8), old, weights(6)], None, "FullyConnected")
    yield Op("BATCH_MATMUL", [on_grid(2, 3, 8), const(small_weights(8, 6).array, scale=0.1)], None, "BatchMatMul")
    for table_of_rows in small_weights(6, 8), packed, old:
        yield Op("EMBEDDING_LOOKUP", [np.array([4, 0, 4], np.int32), table_of_rows], [np.float32])
    yield Op("DEQUANTIZE", [small_weights(3, 4, axis=1)], [np.float32])


@pytest.mark.parametrize("op", list(with_quantized_weights()), ids=name)
def test_quantized_weights(op):
    check(op)


def test_dynamic_range_convolutions():
    """LiteRT rounds the input to 8 bits, which Ferrule does not."""
    x = floats(1, 7, 8, 4)
    check(Op("CONV_2D", [x, small_weights(6, 3, 3, 4), weights(6)], None, "Conv2D", **STRIDES), bound=0.01)
    inputs = [x, small_weights(1, 3, 3, 4, axis=3), weights(4)]
    check(Op("DEPTHWISE_CONV_2D", inputs, None, "DepthwiseConv2D", depthMultiplier=1, **STRIDES), bound=0.01)


def test_weights_quantized_by_blocks():
    narrow = integers(4, 64, low=-7, high=7, dtype=I8)
    scales = const(floats(4, 2, low=0.1).astype(np.float16))
    details = table("BlockwiseQuantization", scales=3, zeroPoints=-1, blockSize=32)
    fields = {"type": 17, "quantization": table("QuantizationParameters", detailsType=2, details=details)}
    inputs = [np.array([3, 0, 1], np.int32), const(narrow, stored=nibbles(narrow), fields=fields)]
    graph = Graph([Op("EMBEDDING_LOOKUP", inputs, [np.float32])])
    graph.tensors.append(scales)
    check(graph, judge=run_litert)
