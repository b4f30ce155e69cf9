"""Each operator on floats and plain integers, against LiteRT's reference kernels."""

import struct
from functools import partial

import numpy as np
import pytest
from tflite_files import Graph, Op, Tensor, const, floats, integers, result, weights, write
from tflite_judges import check, run_ferrule, run_litert

pytestmark = pytest.mark.judges

F32, I32, I64 = np.float32, np.int32, np.int64
RELU, RELU_N1_TO_1, RELU6 = 1, 2, 3
STRIDES = {"strideH": 2, "strideW": 3}
STRIDES_3D = {"strideD": 2, "strideH": 1, "strideW": 3}


def positive(*shape):
    return floats(*shape, low=0.1)


def flags(*shape):
    return floats(*shape) > 0


def boxes(count):
    return np.hstack([floats(count, 2, low=0, high=0.5), floats(count, 2, low=0.4, high=1)])


def math():
    for kind in [
        "ABS",
        "CEIL",
        "COS",
        "ELU",
        "EXP",
        "FLOOR",
        "HARD_SWISH",
        "LOGISTIC",
        "LOG_SOFTMAX",
        "NEG",
        "ROUND",
        "SIGN",
        "SIN",
        "SQUARE",
        "TANH",
    ]:
        yield Op(kind, [floats(3, 5) * 3])
    for kind in ["RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "ZEROS_LIKE"]:
        yield Op(kind, [floats(3, 5) * 4])
    for kind in ["LOG", "RSQRT", "SQRT"]:
        yield Op(kind, [positive(7)])
    for kind in ["ADD", "SUB", "MUL", "DIV"]:
        yield Op(kind, [floats(2, 1, 4), floats(3, 1)], None, kind.title(), fusedActivationFunction=RELU_N1_TO_1)
    for kind in ["ADD", "SUB", "MUL", "DIV", "FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE"]:
        yield Op(kind, [integers(4, 3), np.array([4, -3, 2], I32)], None, kind.title() if len(kind) == 3 else None)
    for kind in ["FLOOR_DIV", "FLOOR_MOD", "MAXIMUM", "MINIMUM", "PRELU", "SQUARED_DIFFERENCE"]:
        yield Op(kind, [floats(2, 4, 3), floats(1, 3)])
    for kind in ["EQUAL", "NOT_EQUAL", "GREATER", "GREATER_EQUAL", "LESS", "LESS_EQUAL"]:
        yield Op(kind, [integers(9, 3, low=0, high=2), integers(3, low=0, high=2)], [bool])
    for kind in ["SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"]:
        yield Op(kind, [floats(2, 3, 4), [-1, 0, 2]], None, "Reducer", keepDims=kind == "MEAN")
    yield Op("MEAN", [integers(3, 4), 1], None, "Reducer")
    yield Op("REDUCE_ALL", [flags(9, 2), 1], None, "Reducer")
    yield Op("REDUCE_ANY", [flags(9, 2), 1], None, "Reducer")
    yield Op("EQUAL", [np.array(["a", "b"]), const(np.array(["a", "c"]))], [bool])
    yield Op("LOGICAL_AND", [flags(4, 3), flags(3)])
    yield Op("LOGICAL_OR", [flags(4, 3), flags(3)])
    yield Op("LOGICAL_NOT", [flags(5)])
    yield Op("POW", [positive(2, 3), floats(3)])
    yield Op("ATAN2", [floats(9), floats(9)])
    yield Op("ADD_N", [floats(4), floats(4), floats(4)])
    yield Op("BITWISE_XOR", [integers(5), integers(5)])
    yield Op("RIGHT_SHIFT", [integers(9), integers(9, low=0, high=3)])
    yield Op("BITCAST", [floats(3)], [np.uint8])
    yield Op("BITCAST", [integers(3, 2, dtype=np.int16)], [np.uint32])
    for dtype in (I32, bool, np.float16, np.float64):
        yield Op("CAST", [floats(9)], [dtype])
    yield Op("BUCKETIZE", [integers(20)], [I32], "Bucketize", boundaries=[-3.0, 0.0, 4.5])
    yield Op("CUMSUM", [floats(3, 4), -1], None, "Cumsum", exclusive=True)
    yield Op("CUMSUM", [floats(3, 4), 0], None, "Cumsum", reverse=True)
    yield Op("FAKE_QUANT", [floats(50)], None, "FakeQuant", min=-1.1, max=1.5, numBits=5)
    yield Op("GELU", [floats(9)], None, "Gelu")
    yield Op("GELU", [floats(9)], None, "Gelu", approximate=True)
    yield Op("LEAKY_RELU", [floats(9)], None, "LeakyRelu", alpha=0.3)
    yield Op("DEQUANTIZE", [const(floats(5).astype(np.float16))], [F32])


def layers():
    for padding in (0, 1):
        more = {"padding": padding, "fusedActivationFunction": RELU6 * padding, **STRIDES}
        x = floats(2, 9, 11, 4)
        yield Op("CONV_2D", [x, weights(6, 3, 2, 4), weights(6)], None, "Conv2D", dilationWFactor=2, **more)
        yield Op("CONV_2D", [x, weights(6, 2, 3, 2), weights(6)], None, "Conv2D", **more)
        inputs = [x, weights(1, 2, 3, 8), weights(8)]
        yield Op("DEPTHWISE_CONV_2D", inputs, None, "DepthwiseConv2D", depthMultiplier=2, dilationHFactor=3, **more)
        for kind in ["AVERAGE_POOL_2D", "MAX_POOL_2D", "L2_POOL_2D"]:
            yield Op(kind, [x], None, "Pool2D", filterHeight=3, filterWidth=4, **more)
        for shape, kernel in ([2, 7, 11, 5], (3, 4)), ([2, 8, 12, 5], (2, 2)):
            x = floats(
                2, *(-((padding * (k - 1) - n) // s) for n, k, s in zip(shape[1:3], kernel, (2, 3), strict=True)), 3
            )
            yield Op("TRANSPOSE_CONV", [shape, weights(5, *kernel, 3), x, weights(5)], [F32], "TransposeConv", **more)
        inputs = [floats(1, 5, 6, 7, 2), weights(2, 2, 3, 2, 3), weights(3)]
        yield Op("CONV_3D", inputs, None, "Conv3D", padding=padding, dilationHFactor=2, **STRIDES_3D)
        inputs = [[1, 4, 3 + padding, 6, 3], weights(2, 2, 3, 3, 2), floats(1, 2, 3, 2, 2), weights(3)]
        yield Op("CONV_3D_TRANSPOSE", inputs, [F32], "Conv3D", padding=padding, **STRIDES_3D)
    for keep in (False, True):
        yield Op(
            "FULLY_CONNECTED", [floats(2, 3, 4), weights(5, 4), weights(5)], None, "FullyConnected", keepNumDims=keep
        )
    yield Op(
        "FULLY_CONNECTED", [floats(2, 3, 4), floats(5, 12), None], None, "FullyConnected", fusedActivationFunction=RELU
    )
    yield Op("BATCH_MATMUL", [floats(2, 1, 4, 3), floats(3, 4, 5)], None, "BatchMatMul", adjointLhs=True)
    yield Op("BATCH_MATMUL", [floats(2, 3, 4), weights(5, 4)], None, "BatchMatMul", adjointRhs=True)
    for kind in "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR":
        for mode in {}, {"alignCorners": True}, {"halfPixelCenters": True}:
            yield Op(kind, [floats(1, 5, 6, 2), [9, 4]], None, kind.title().replace("_", ""), **mode)
    yield Op("L2_NORMALIZATION", [floats(3, 5)], None, "L2Norm")
    yield Op("SOFTMAX", [floats(3, 5)], None, "Softmax", beta=0.7)
    yield Op("DILATE", [floats(3, 4), [2, 3], const(7, F32)])


def movement():
    x = floats(2, 4, 6, 8)
    yield Op("BATCH_TO_SPACE_ND", [floats(12, 2, 3, 2), [2, 3], [[1, 0], [2, 1]]])
    yield Op("SPACE_TO_BATCH_ND", [x, [2, 3], [[1, 1], [2, 1]]])
    yield Op("SPACE_TO_BATCH_ND", [floats(2, 5, 3), [3], [[0, 1]]])
    yield Op("BROADCAST_ARGS", [np.array([3, 1], I32), np.array([2, 1, 4], I32)])
    yield Op("BROADCAST_TO", [floats(3, 1), np.array([2, 3, 4], I32)])
    yield Op("CONCATENATION", [floats(2, 3), floats(2, 1)], None, "Concatenation", axis=-1)
    yield Op("DEPTH_TO_SPACE", [x], None, "DepthToSpace", blockSize=2)
    yield Op("SPACE_TO_DEPTH", [x], None, "SpaceToDepth", blockSize=2)
    yield Op("EXPAND_DIMS", [floats(2, 3), -2])
    yield Op("FILL", [np.array([2, 3], I32), floats()], [F32])
    for mode in (0, 1):
        yield Op("MIRROR_PAD", [floats(3, 4), [[2, 1], [0, 3]]], None, "MirrorPad", mode=mode)
    yield Op("PACK", [floats(2, 3), floats(2, 3)], None, "Pack", valuesCount=2, axis=-1)
    yield Op("UNPACK", [floats(2, 3)], [F32] * 3, "Unpack", num=3, axis=1)
    yield Op("PAD", [floats(3, 4), np.array([[2, 1], [0, 3]], I32)])
    yield Op("PADV2", [floats(3, 4), [[2, 1], [0, 3]], floats(1)])
    yield Op("RANGE", [np.array(9, I32), 2, -3])
    yield Op("RANGE", [const(0.5, F32), np.array(3, F32), const(0.75, F32)])
    yield Op("RANK", [x], [I32])
    yield Op("SHAPE", [x], [I64], "Shape", outType=4)
    yield Op("RESHAPE", [x, np.array([3, -1], I32)])
    yield Op("RESHAPE", [x], None, "Reshape", newShape=[-1, 12])
    yield Op("RESHAPE", [floats(1, 1)], None, "Reshape", newShape=[0])
    yield Op("REVERSE_V2", [x, [1, 2]])
    yield Op("SLICE", [x, np.array([1, 0, 2, 3], I32), [1, -1, 2, -1]])
    yield Op("SPLIT", [-2, x], [F32] * 3, "Split", numSplits=3)
    yield Op("SPLIT_V", [x, [1, -1, 2], 2], [F32] * 3, "SplitV", numSplits=3)
    yield Op("SQUEEZE", [floats(1, 3, 1)], None, "Squeeze")
    yield Op("SQUEEZE", [floats(1, 3, 1)], None, "Squeeze", squeezeDims=[-1])
    bounds = [x, [1, -1, 0, 2], [2, 0, 5, 7], [1, -2, 2, 3]]
    for masks in {}, {"beginMask": 8, "endMask": 2, "shrinkAxisMask": 1}, {"ellipsisMask": 2, "newAxisMask": 4}:
        yield Op("STRIDED_SLICE", bounds, None, "StridedSlice", **masks)
    yield Op("STRIDED_SLICE", [floats(9), [2], [4], [1]], None, "StridedSlice", offset=True)
    yield Op("TILE", [floats(2, 3), [2, 3]])
    yield Op("TRANSPOSE", [x, [3, 0, -2, 1]])


def indexing():
    x = floats(3, 4, 5)
    yield Op("ARG_MAX", [integers(9, 5, high=-7), -1], [I32], "ArgMax", outputType=2)
    yield Op("ARG_MIN", [x, 1], [I64], "ArgMin", outputType=4)
    yield Op("DYNAMIC_UPDATE_SLICE", [x, floats(3, 2, 2), np.array([1, 1, 9], I32)])
    yield Op("EMBEDDING_LOOKUP", [integers(6, low=0, high=2), const(x)], [F32])
    yield Op("GATHER", [x, integers(2, 3, low=0, high=3)], None, "Gather", axis=-2)
    yield Op("GATHER", [x, integers(3, 2, low=0, high=4)], None, "Gather", axis=2, batchDims=1)
    yield Op("GATHER", [const(np.array(["one", "", "three"])), np.array([2, 1, 0], I32)], None, "Gather")
    yield Op("GATHER_ND", [x, integers(6, 2, low=0, high=2)])
    yield Op("MATRIX_DIAG", [floats(2, 3)])
    yield Op("MATRIX_SET_DIAG", [x, floats(3, 4)])
    yield Op("ONE_HOT", [integers(2, 4, low=-1, high=4), 4, const(5, F32), const(-1, F32)], [F32], "OneHot", axis=1)
    yield Op("REVERSE_SEQUENCE", [x, np.array([5, 0, 2], I32)], None, "ReverseSequence", seqDim=2)
    yield Op("SCATTER_ND", [integers(6, 1, low=0, high=3), floats(6, 2), [4, 2]], [F32])
    yield Op("SEGMENT_SUM", [floats(5, 2), np.array([0, 0, 1, 2, 2], I32)])
    for kind in ["MAX", "MIN", "PROD", "SUM"]:
        yield Op("UNSORTED_SEGMENT_" + kind, [floats(5, 2), np.array([3, 0, -1, 3, 1], I32), 4])
    yield Op("SELECT", [np.array([True, False, True]), x, floats(3, 4, 5)], [F32])
    yield Op("SELECT_V2", [flags(5), floats(4, 1), x], [F32])
    yield Op("SPARSE_TO_DENSE", [np.array([[0, 1], [2, 0]], I32), [3, 2], floats(2), floats()], [F32], "SparseToDense")
    yield Op("SPARSE_TO_DENSE", [np.array([1, 3], I32), [5], floats(), floats()], [F32], "SparseToDense")
    yield Op("TOPK_V2", [integers(3, 12), 5], [I32, I32])
    yield Op("UNIQUE", [integers(20)], [I32, I32], "Unique")
    yield Op("WHERE", [flags(3, 4)], [I64])
    scalars = [const(value, F32) for value in (0.4, 0.2, 0.5)]
    yield Op("NON_MAX_SUPPRESSION_V4", [boxes(30), positive(30), 25, *scalars[:2]], [I32, I32])
    yield Op("NON_MAX_SUPPRESSION_V5", [boxes(30), positive(30), 25, *scalars], [I32, F32, I32])


@pytest.mark.parametrize("op", [*math(), *layers(), *movement(), *indexing()], ids=lambda op: op.kind)
def test_operator(op):
    check(op)


def test_local_response_normalization():
    """LiteRT's reference kernel leaves out the last neighbour, unlike its usual one and TensorFlow."""
    options = {"radius": 2, "bias": 1.5, "alpha": 0.3, "beta": 0.75}
    op = Op("LOCAL_RESPONSE_NORMALIZATION", [floats(1, 2, 2, 7)], None, "LocalResponseNormalization", **options)
    check(op, judge=partial(run_litert, kernels="AUTO"))


@pytest.mark.parametrize("kind", ["REAL", "IMAG", "COMPLEX_ABS"])
@pytest.mark.parametrize("lengths", [[1, 8], [4, 4]])
def test_spectrum(kind, lengths):
    spectrum = Op("RFFT2D", [floats(2, 3, 6), lengths], [np.complex64])
    moved = Op("RESHAPE", [*spectrum.outputs, [2, -1]])
    check(Graph([spectrum, moved, Op(kind, moved.outputs, [F32])]))


@pytest.mark.parametrize(("regular", "per_box"), [(False, 1), (False, 2), (True, 1)])
def test_detection_postprocess(regular, per_box):
    anchors = const(floats(40, 4, low=0.2, high=0.6))
    options = {"max_detections": 6, "max_classes_per_detection": per_box, "detections_per_class": 2, "num_classes": 3}
    options |= {"use_regular_nms": regular, "nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    options |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    check(Op("TFLite_Detection_PostProcess", [floats(1, 40, 4), positive(1, 40, 4), anchors], [F32] * 4, **options))


@pytest.mark.parametrize(("padding", "kernel", "sizes"), [(1, 4, (8, 10)), (1, 3, (8, 10)), (2, 3, (9, 11))])
def test_mediapipe_transposed_convolution(padding, kernel, sizes):
    inputs = [floats(1, 4, 5, 3), weights(2, kernel, kernel, 3), weights(2)]
    op = Op("Convolution2DTransposeBias", inputs, [result(shape=(1, *sizes, 2))], struct.pack("3i", padding, 2, 2))
    check(op, judge=partial(run_litert, kernels="AUTO"))


@pytest.mark.parametrize(
    "op",
    [
        Op("RANDOM_UNIFORM", [[50, 100]], [F32], "Random", seed=1),
        Op("RANDOM_STANDARD_NORMAL", [[50, 100]], [F32], "Random", seed2=1),
        Op("MULTINOMIAL", [Tensor(np.log([[0.2, 0.1, 0.7]], dtype=F32)), 5000], [I64], "Random", seed=1),
    ],
    ids=lambda op: op.kind,
)
def test_random_numbers_have_the_same_distribution(op):
    graph = Graph([op])
    calls = [[x.array for x in graph.inputs]]
    [[ours]], [[theirs]] = run_ferrule(write(graph), calls), run_litert(write(graph), calls)
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    np.testing.assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], atol=0.06)
