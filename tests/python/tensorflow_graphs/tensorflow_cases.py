"""Small graphs for every operator but those of control flow. Each is a name, a function, and its arguments."""

import inspect
import io
import wave
from functools import partial

import numpy as np
from tensorflow_judge import floats, ints, raw, tf, v1

CASES = {}
words = str.split


def case(name, function, *arrays):
    assert name not in CASES
    CASES[name] = (function, [np.asarray(array) for array in arrays])


def op(name, *arrays, variant="", **attributes):
    """A case of one operator. Arrays are its first inputs; keywords are constant inputs and attributes."""

    def function(*inputs):
        operator = getattr(raw, name)
        names = [key for key in inspect.signature(operator).parameters if key not in attributes]
        results = operator(**dict(zip(names, inputs, strict=False)), **attributes)
        return list(results) if isinstance(results, tuple) else results

    number = sum(key.split("-")[0] == name for key in CASES)
    case(f"{name}-{variant or number}", function, *arrays)


X = floats(2, 3, 4)
ROW = floats(4, low=0.5)
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, -0.5, 0.5, 1.5, 2.5], np.float32)
NUMERATORS, DENOMINATORS = ints([7, -7, 7, -7, 0, 6]), ints([2, 2, -2, -2, 5, 3])
TRUTHS = np.array([[True, False], [True, True]])
PICTURE = floats(2, 7, 8, 4)
VOLUME = floats(1, 5, 6, 4, 2)

# Arithmetic.
for name in words(
    "Abs Asinh Atan Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor Inv LeakyRelu LogSoftmax Neg Reciprocal Relu Relu6 "
    "Selu Sigmoid Sign Sin Sinh Softmax Softplus Softsign Square Tan Tanh L2Loss"
):
    op(name, X * 4)
for name in ["Acos", "Asin", "Atanh", "Erfinv"]:
    op(name, X / 2)
for name in ["Acosh", "Log", "Log1p", "Rsqrt", "Sqrt"]:
    op(name, X + 3)
for name in ["IsFinite", "IsInf", "IsNan", "Rint", "Round"]:
    op(name, SPECIAL)
for name in ["Abs", "Invert", "Neg", "Relu", "Sign", "Square"]:
    op(name, NUMERATORS)
op("Erfinv", np.array([-1, 1, 0, 1e-6, 0.9999, 2], np.float32))
op("LeakyRelu", X, alpha=1.5)
op("LogicalNot", TRUTHS)
for name in words(
    "Add AddV2 Atan2 Div FloorDiv FloorMod Maximum Minimum Mod Mul RealDiv SquaredDifference Sub TruncateDiv "
    "TruncateMod"
):
    op(name, X, ROW)
for name in words(
    "BitwiseAnd BitwiseOr BitwiseXor Div Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual Mod NotEqual "
    "TruncateDiv TruncateMod"
):
    op(name, NUMERATORS, DENOMINATORS)
for name in ["DivNoNan", "MulNoNan", "Xdivy", "Xlogy"]:
    op(name, np.float32([0, 0, 2, 3]), np.float32([0, 4, 0, 5]))
for name in ["LeftShift", "RightShift"]:
    op(name, NUMERATORS, ints([1, 2, 40, -3, 0, 31]))
for name in ["LogicalAnd", "LogicalOr"]:
    op(name, TRUTHS, TRUTHS[0])
op("Add", np.uint8([240, 3]), np.uint8([30, 9]))
op("Pow", X + 3, ROW)
op("Pow", NUMERATORS, y=3)
op("ApproximateEqual", X, X * 1.1, tolerance=0.1)
op("ClipByValue", X, clip_value_min=-1.0, clip_value_max=0.5)
op("ClipByValue", X, X * 0 - 1, X / 2 + 1)
op("Select", TRUTHS[0], X, -X)
op("Select", X > 0, X, X * 2)
op("Select", np.array(False), X, X * 2)
op("SelectV2", ROW > 1, X, np.float32(9))
for dtype in ["int32", "bool", "float64", "float16", "int8"]:
    op("Cast", X * 3, DstT=dtype)
op("Bitcast", X, type="uint8")
case("AddN", lambda x, y: tf.add_n([x, y, x]), X, X * X)
case("AccumulateNV2", lambda x, y: raw.AccumulateNV2(inputs=[x, y, x], shape=X.shape), X, X * X)

for name in ["EuclideanNorm", "Max", "Mean", "Min", "Prod", "Sum"]:
    case(f"{name}-axes", lambda x, name=name: getattr(raw, name)(input=x, axis=[0, -1]), X)
    case(f"{name}-kept", lambda x, name=name: getattr(raw, name)(input=x, axis=1, keep_dims=True), X)
case("reduce-nothing", lambda x: tf.reduce_sum(x, []), X)
case("reduce-all-axes", lambda x: tf.reduce_mean(x), NUMERATORS - 2)
case("reduce-by-given-axes", lambda x, axes: tf.reduce_sum(x, axes), X, ints([1]))
case("All-Any", lambda x: [tf.reduce_all(x, 1), tf.reduce_any(~x, 0)], TRUTHS)
for name in ["Cumprod", "Cumsum", "CumulativeLogsumexp"]:
    op(name, X, axis=1)
op("Cumsum", X, axis=-1, exclusive=True, reverse=True)

op("MatMul", floats(3, 4), floats(4, 5))
op("MatMul", floats(4, 3), floats(5, 4), transpose_a=True, transpose_b=True)
op("BatchMatMul", X, X, adj_y=True)
op("BatchMatMulV2", floats(5, 1, 3, 2), X, adj_x=True)
op("BatchMatMulV3", np.int8(X * 50), np.int8(floats(4, 2) * 50), Tout="int32")
op("MatrixDeterminant", floats(2, 3, 3))
case("Einsum", lambda x, y: tf.einsum("bij,...j->bi...", x, y), X, floats(5, 4))

# Constants, shapes and movement.
for dtype in [
    "float32",
    "float64",
    "float16",
    "int8",
    "uint8",
    "int16",
    "uint16",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "bool",
]:
    values = np.array([1, 0, 100]).astype(dtype)
    case(
        f"Const-{dtype}", lambda v=values: [tf.constant(v), tf.constant(v[2]), v1.constant(v.tolist(), v.dtype, [2, 3])]
    )
case("Const-strings", lambda: tf.equal(v1.constant(["a", "b"], shape=[3]), "b"))
case("Const-long", lambda x: x + v1.constant([1.0, 2.0], shape=[50, 25, 4]), ROW)
for name in words("Identity PreventGradient Rank Shape Size Snapshot StopGradient OnesLike ZerosLike"):
    op(name, X)
op("CheckNumerics", X, message="finite")
op("EnsureShape", X, shape=[None, 3, 4])
op("PlaceholderWithDefault", X, shape=None)
op("Shape", X, out_type="int64")
op("BroadcastArgs", ints([2, 1, 3]), ints([4, 1]))
case("IdentityN-ShapeN", lambda x, y: tf.identity_n([x, y]) + tf.shape_n([x, y]), X, ROW)
case("Print", lambda x: v1.Print(x, [tf.strings.as_string(x)], first_n=0), X)
case("Assign", lambda x: v1.assign(v1.Variable(np.zeros_like(X), use_resource=False), x) * 2, X)
op("Fill", ints([2, 3]), np.float32(1.5))
op("LinSpace", np.float32(1), np.float32(4), ints(7))
op("LinSpace", np.float32(1), np.float32(4), num=1)
op("OneHot", ints([[0, 2], [-1, 5]]), depth=3, on_value=2.0, off_value=-1.0, axis=1)
op("Range", ints(9), ints(-2), ints(-3))
op("Range", np.float32(0), np.float32(1), np.float32(0.3))
case("ExpandDims", lambda x: tf.expand_dims(x, -2), X)
case("Squeeze", lambda x: [tf.squeeze(x), tf.squeeze(x, [-2])], floats(1, 3, 1, 2))
case("Reshape-by-shape", lambda x: tf.reshape(x, [tf.shape(x)[1], -1, 2]), X)
op("Reshape", X, ints([-1, 6]))
op("Reshape", floats(2, 0), shape=[0, 5])
op("Transpose", X, perm=[2, 0, 1])
op("BroadcastTo", ROW, ints([2, 3, 4]))
op("Tile", X, ints([2, 1, 3]))
case("Concat", lambda x, y: raw.Concat(concat_dim=1, values=[x, y]), X, X[:, :2])
case("ConcatV2", lambda x, y: tf.concat([x, y, x], -1), X, X[..., :0])
case("Pack-Unpack", lambda x: tf.stack(tf.unstack(x, 3, axis=1), -1), X)
case("ParallelConcat", lambda x: raw.ParallelConcat(values=[tf.reshape(x, [1, 4])] * 2, shape=[2, 4]), ROW)
op("Slice", X, ints([1, 0, 1]), ints([1, -1, 2]))
case("Split", lambda x: tf.split(x, 2, -1), X)
case("SplitV-rest", lambda x: tf.split(x, [1, -1, 2]), np.arange(1, 7, dtype=np.float32))
case("SplitV-empty-rest", lambda x: tf.split(x, [6, -1]), np.arange(1, 7, dtype=np.float32))
case("SplitV-given", lambda x, sizes: tf.split(x, sizes, 2, num=2), X, ints([-1, 1]))
case("StridedSlice", lambda x: [x[1], x[..., None, ::-2], x[:, -9:9, -1], x[None, 1:, ..., 3:0:-1], x[2:1]], X)
case("StridedSlice-given", lambda x, i: [x[i], x[:, i:], x[:, :, ::i]], X, ints(-2))
op("Pad", X, ints([[0, 1], [2, 0], [1, 1]]))
op("PadV2", X, paddings=[[0, 0], [2, 0], [1, 1]], constant_values=3.0)
for mode in ["REFLECT", "SYMMETRIC"]:
    op("MirrorPad", X, paddings=[[0, 1], [2, 0], [3, 1]], mode=mode)
op("ReverseSequence", X, ints([4, 2]), seq_dim=2)
op("ReverseV2", X, axis=[0, -1])
op("Roll", X, shift=[1, -5], axis=[1, 2])
op("DepthToSpace", floats(1, 2, 3, 8), block_size=2)
op("SpaceToDepth", floats(1, 4, 6, 2), block_size=2)
for lower, upper in [(0, -1), (-1, 1), (1, 0)]:
    op("MatrixBandPart", X, num_lower=lower, num_upper=upper)
op("MatrixBandPart", X, ints(-1), ints(0))
op("MatrixDiag", X)
op("MatrixDiagPart", X)
op("MatrixSetDiag", X, floats(2, 3))
case("diagonals", lambda x, d: [tf.linalg.diag(d), tf.linalg.diag_part(x), tf.linalg.set_diag(x, d)], X, floats(2, 3))

# Indices.
PAIRS = ints([[1, 2], [0, 0], [1, 2]])
op("Gather", X, PAIRS[:, 0])
op("GatherV2", X, PAIRS, axis=-1)
op("GatherV2", X, PAIRS[:2], axis=2, batch_dims=1)
op("GatherNd", X, PAIRS)
op("ScatterNd", PAIRS, floats(3, 4), shape=[2, 3, 4])
for name in ["Add", "Max", "Min", "Sub"]:
    op(f"TensorScatter{name}", X, PAIRS, floats(3, 4))
op("SparseToDense", PAIRS[1:], ints([2, 3]), ROW[:2], np.float32(-1))
op("SparseToDense", ints([1, 3]), output_shape=[5], sparse_values=7, default_value=0)
op("TensorScatterUpdate", X, PAIRS[:2], floats(2, 4))
for name in ["Max", "Mean", "Min", "Prod", "Sum"]:
    op(f"Segment{name}", floats(5, 2), ints([0, 0, 2, 3, 3]))
for name in ["Max", "Min", "Prod", "Sum"]:
    op(f"UnsortedSegment{name}", X, ints([[2, -1, 0], [2, 0, 0]]), num_segments=4)
op("DynamicPartition", X, ints([[2, 1, 0], [2, 0, 0]]), num_partitions=4)
for name in ["DynamicStitch", "ParallelDynamicStitch"]:
    case(name, lambda x, y, name=name: getattr(raw, name)(indices=[[2, 0], 1], data=[x, y]), floats(2, 4), ROW)
op("ArgMax", np.round(X), dimension=-1)
op("ArgMin", X, dimension=0, output_type="int32")
op("Bucketize", np.round(X), boundaries=[-1.0, 0.5, 1.0])
op("InvertPermutation", ints([2, 0, 3, 1]))
op("ListDiff", ints([5, 1, 5, 3, 2, 1]), ints([1, 2, 9]))
op("TopKV2", np.round(X), ints(2))
op("Unique", NUMERATORS)
op("UniqueWithCounts", np.round(X).ravel(), out_idx="int64")
op("UnravelIndex", ints([5, 23, 0]), ints([2, 3, 4]))
op("UnravelIndex", ints(7), ints([3, 4]))
case("Where", lambda x: [tf.where(x > 0), tf.boolean_mask(x, x[:, 0, 0] > 9)], X)

# Windows.
FILTER = floats(3, 2, 4, 6)
LISTED = {"padding": "EXPLICIT", "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0]}
for padding in [{"padding": "SAME"}, {"padding": "VALID"}, LISTED]:
    op("Conv2D", PICTURE, filter=FILTER, strides=[1, 2, 3, 1], **padding)
    op("Conv2D", PICTURE, filter=FILTER, strides=[1, 1, 1, 1], dilations=[1, 2, 3, 1], **padding)
    op("DepthwiseConv2dNative", PICTURE, filter=FILTER, strides=[1, 2, 2, 1], **padding)
    op("MaxPool", PICTURE, ksize=[1, 3, 2, 1], strides=[1, 2, 3, 1], **padding)
op("Conv2D", PICTURE, FILTER, strides=[1, 1, 1, 1], padding="SAME", variant="given_filter")
case("Conv2D-groups", lambda x: tf.nn.conv2d(tf.ensure_shape(x, PICTURE.shape), FILTER[:, :, :2], 1, "SAME"), PICTURE)
FIRST = {"data_format": "NCHW", "strides": [1, 1, 2, 1], "padding": "SAME"}
op("Conv2D", floats(1, 4, 5, 6), filter=FILTER, **FIRST)
op("MaxPool", floats(1, 4, 5, 6), ksize=[1, 1, 3, 2], **FIRST)
for padding, height, width in [("SAME", 4, 3), ("VALID", 3, 3)]:
    op(
        "Conv2DBackpropInput",
        floats(2, height, width, 6),
        input_sizes=PICTURE.shape,
        filter=FILTER,
        strides=[1, 2, 3, 1],
        padding=padding,
    )
    op(
        "DepthwiseConv2dNativeBackpropInput",
        floats(2, height, 4, 24),
        input_sizes=PICTURE.shape,
        filter=FILTER,
        strides=[1, 2, 2, 1],
        padding=padding,
    )
    window = {"strides": [1, 2, 1, 2, 1], "padding": padding}
    op("Conv3D", VOLUME, filter=floats(2, 3, 2, 2, 3), **window)
    op("AvgPool3D", VOLUME, ksize=[1, 2, 3, 3, 1], **window)
    op("MaxPool3D", VOLUME, ksize=[1, 2, 3, 3, 1], **window)
    window = {"strides": [1, 2, 3, 1], "padding": padding}
    op("AvgPool", PICTURE, ksize=[1, 3, 3, 1], **window)
    op("MaxPoolV2", PICTURE, ksize=[1, 3, 3, 1], **window)
    op("Dilation2D", PICTURE, filter=floats(2, 3, 4), rates=[1, 2, 1, 1], **window)
    op("ExtractImagePatches", PICTURE, ksizes=[1, 2, 3, 1], rates=[1, 2, 1, 1], **window)
op("Conv2DBackpropInput", ints([2, 8, 9, 4]), floats(2, 3, 3, 6), filter=FILTER, strides=[1, 2, 3, 1], padding="VALID")
op("Conv2DBackpropInput", floats(2, 4, 3, 6), input_sizes=PICTURE.shape, filter=FILTER, strides=[1, 2, 3, 1], **LISTED)
op(
    "Conv3DBackpropInputV2",
    VOLUME,
    input_sizes=[1, 10, 6, 7, 3],
    filter=floats(3, 2, 1, 3, 2),
    strides=[1, 2, 1, 2, 1],
    padding="SAME",
)
MIRRORED = {"paddings": [[0, 0], [1, 2], [2, 1], [0, 0]], "filter": FILTER, "strides": [1, 2, 1, 1], "padding": "VALID"}
# One picture: for a batch, these two kernels of TensorFlow disagree with its own unfused operators.
op("FusedPadConv2D", PICTURE[:1], mode="REFLECT", **MIRRORED)
op("FusedResizeAndPadConv2D", PICTURE[:1], size=[9, 5], mode="SYMMETRIC", resize_align_corners=True, **MIRRORED)
for batched in [False, True]:
    op(
        "MaxPoolWithArgmax",
        PICTURE,
        ksize=[1, 3, 2, 1],
        strides=[1, 2, 2, 1],
        padding="SAME",
        include_batch_in_index=batched,
    )
op("SpaceToBatchND", PICTURE, block_shape=[2, 3], paddings=[[1, 0], [0, 1]])
op("BatchToSpaceND", floats(6, 2, 3, 2), block_shape=[2, 3], crops=[[1, 0], [0, 2]])
for padding in ["SAME", "VALID"]:
    case(f"atrous-{padding}", lambda x, padding=padding: tf.nn.atrous_conv2d(x, FILTER, 3, padding), PICTURE)
case("atrous-depthwise", lambda x: tf.nn.depthwise_conv2d(x, FILTER, [1] * 4, "SAME", dilations=[2, 2]), PICTURE)
case(
    "pad-then-pool",
    lambda x: tf.nn.max_pool2d(tf.pad(x, [[0, 0], [0, 0], [1, 1], [0, 0]]), [1, 2], [1, 2], "VALID"),
    np.float32([-4, -2, -7, -5]).reshape(1, 1, 4, 1),
)


def batch_norm(x, name, **attributes):
    statistics = {"scale": ROW, "offset": -ROW, "mean": ROW - 1, "variance": ROW * 2}
    return list(getattr(raw, name)(x=x, **statistics, **attributes)[:3])


for name in ["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"]:
    case(name, partial(batch_norm, name=name, is_training=False, epsilon=0.1), PICTURE)
    case(f"{name}-training", partial(batch_norm, name=name), PICTURE)
case(
    "FusedBatchNorm-running",
    partial(batch_norm, name=name, exponential_avg_factor=0.1, data_format="NCHW"),
    floats(2, 4, 3, 5),
)
op("BiasAdd", PICTURE, ROW)
op("BiasAdd", floats(2, 4, 3), ROW, data_format="NCHW")
op("BiasAddV1", PICTURE, ROW)
op("LRN", PICTURE)
op("LRN", PICTURE, depth_radius=1, bias=2.0, alpha=0.3, beta=0.75)
CELL = [floats(2, 3), floats(2, 4), floats(2, 4) / 2, floats(7, 16), ROW, -ROW, ROW / 2, floats(16)]
LSTM_INPUTS = words("seq_len_max x cs_prev h_prev w wci wcf wco b")
op("LSTMBlockCell", *CELL)
op("LSTMBlockCell", *CELL, use_peephole=True, cell_clip=0.5, forget_bias=0.0)
for name in ["BlockLSTM", "BlockLSTMV2"]:
    op(name, floats(3, 2, 3), *CELL[1:], seq_len_max=3, use_peephole=True)
case(
    "BlockLSTM-short",
    lambda *inputs: raw.BlockLSTM(**dict(zip(LSTM_INPUTS, inputs, strict=True))).h,
    np.int64(2),
    floats(3, 2, 3),
    *CELL[1:],
)
op("CTCGreedyDecoder", floats(9, 2, 3), ints([9, 5]), merge_repeated=True)
op("CTCGreedyDecoder", floats(9, 2, 3), ints([0, 7]), blank_index=0)
op("GRUBlockCell", floats(2, 3), floats(2, 4), floats(7, 8), floats(7, 4), floats(8), ROW)

# Pictures.
for flags in [{}, {"align_corners": True}, {"half_pixel_centers": True}]:
    for name in ["ResizeBicubic", "ResizeBilinear", "ResizeNearestNeighbor"]:
        op(name, PICTURE, size=[13, 5], **flags)
        op(name, PICTURE, size=[14, 16], **flags)
        op(name, np.uint8(PICTURE * 60 + 128), ints([1, 11]), **flags)
op("ResizeArea", PICTURE, size=[3, 11])
op("ResizeArea", PICTURE, size=[3, 5], align_corners=True)
CROPS = np.float32([[0.1, 0.2, 0.9, 0.7], [0.8, -0.3, 0.1, 1.2], [0, 0, 1, 1]])
for method in ["bilinear", "nearest"]:
    op("CropAndResize", PICTURE, CROPS, ints([1, 0, 1]), crop_size=[4, 3], method=method, extrapolation_value=7.0)
BOXES, SCORES = floats(30, 4, low=-0.2, high=1.2), floats(30, low=0, high=1)
op("NonMaxSuppression", BOXES, SCORES, ints(20), iou_threshold=0.2)
op("NonMaxSuppressionV2", BOXES, SCORES - 1, max_output_size=5, iou_threshold=0.3)
op("NonMaxSuppressionV3", BOXES, SCORES, ints(20), np.float32(0.3), np.float32(0.5))
LIMITS = {"max_output_size": 25, "iou_threshold": 0.3, "score_threshold": 0.3}
for pads in [False, True]:
    op("NonMaxSuppressionV4", BOXES, SCORES, pad_to_max_output_size=pads, **LIMITS)
    op("NonMaxSuppressionV5", BOXES, SCORES, pad_to_max_output_size=pads, soft_nms_sigma=0.5 * pads, **LIMITS)
for classes in [1, 3]:
    op(
        "CombinedNonMaxSuppression",
        floats(2, 9, classes, 4, low=-0.2, high=1.2),
        floats(2, 9, 3, low=0, high=1),
        max_output_size_per_class=3,
        max_total_size=12 // classes,
        iou_threshold=0.2,
        score_threshold=0.4,
        pad_per_class=classes == 1,
        clip_boxes=classes == 1,
    )


# Quantisation.
def dequantize(x, dtype, **attributes):
    return raw.Dequantize(input=tf.bitcast(x, dtype), **{"min_range": -1.3, "max_range": 4.0, **attributes})


for mode in ["MIN_COMBINED", "MIN_FIRST", "SCALED"]:
    for dtype in ["uint8", "int8", "int16"]:
        case(
            f"Dequantize-{mode}-{dtype}",
            partial(dequantize, dtype=f"q{dtype}", mode=mode),
            np.arange(256).astype(dtype),
        )
case(
    "Dequantize-axis",
    partial(dequantize, dtype="qint8", mode="SCALED", min_range=-ROW, max_range=ROW / 2, axis=2, narrow_range=True),
    np.int8(X * 60),
)
case("Dequantize-flat", partial(dequantize, dtype="quint8", mode="MIN_FIRST", max_range=-1.3), np.uint8([0, 9]))
op("FakeQuantWithMinMaxArgs", X * 4)
op("FakeQuantWithMinMaxArgs", X, min=0.2, max=1.7, num_bits=4, narrow_range=True)
op("FakeQuantWithMinMaxVars", X, np.float32(-0.7), np.float32(1.1))
op("FakeQuantWithMinMaxVarsPerChannel", X, -ROW, ROW / 3, num_bits=5)
op("QuantizeAndDequantizeV2", X, input_min=0.0, input_max=0.0, num_bits=4)
op(
    "QuantizeAndDequantizeV4",
    X,
    input_min=-1.0,
    input_max=0.7,
    range_given=True,
    narrow_range=True,
    round_mode="HALF_UP",
)
op("QuantizeAndDequantizeV4", X, input_min=0.0, input_max=1.5, range_given=True, signed_input=False)


# Sound.
def wav(samples, rate=16000):
    """The content of a 16-bit WAV file of [samples, channels], as an array of one string."""
    content = io.BytesIO()
    with wave.open(content, "wb") as file:
        file.setparams((samples.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(np.int16(samples * 16000).tobytes())
    return np.array(content.getvalue(), object)


op("DecodeWav", wav(floats(50, 2)))
op("DecodeWav", wav(floats(50, 2), 8000), desired_channels=3, desired_samples=60)
op("DecodeWav", wav(floats(50, 2)), desired_channels=1, desired_samples=20)
op("AudioSpectrogram", floats(300, 2), window_size=50, stride=30)
op("AudioSpectrogram", floats(300, 1), window_size=64, stride=100, magnitude_squared=True)
op("AudioSpectrogram", floats(30, 1), window_size=64, stride=100, variant="short")
op("AudioSpectrogram", floats(2000, 1), window_size=1100, stride=400)
op("Mfcc", floats(2, 3, 257, low=0), ints(16000))
op(
    "Mfcc",
    floats(1, 3, 33, low=0),
    sample_rate=22050,
    lower_frequency_limit=300.0,
    upper_frequency_limit=9000.0,
    filterbank_channel_count=20,
    dct_coefficient_count=20,
)
case("stft", lambda x: tf.abs(tf.signal.stft(x, 40, 16)), floats(2, 100))
case("RFFT-IRFFT", lambda x: raw.IRFFT(input=tf.signal.rfft(x, [10]), fft_length=[7]), X)
case("FFT", lambda x, y: tf.math.angle(tf.signal.fft(tf.complex(x, y))), X, ROW)
case("IFFT", lambda x: [part(tf.signal.ifft(tf.complex(x, -x))) for part in [tf.math.real, tf.math.imag]], X)
case("RFFT-dct", lambda x: tf.signal.dct(tf.ensure_shape(x, [None, None, 4]), norm="ortho"), X)


def complex_arithmetic(x, y):
    z = tf.complex(x, y * x)
    moved = tf.concat([tf.transpose(z, [1, 0, 2])[1:], tf.exp(tf.transpose(z, [1, 0, 2]))], 0)
    result = tf.math.conj(moved) * tf.constant([1j, 2, 3 - 1j, -1], tf.complex64) / (tf.cast(y, tf.complex64) + 2j)
    return [tf.math.imag(result), tf.cast(tf.reduce_sum(result, -1), tf.float32), tf.shape(result)]


case("Conj", complex_arithmetic, X, ROW)
op("Xlog1py", np.array([0, 2], np.float32), np.array([-1, 3], np.float32))
for name in ["LowerBound", "UpperBound"]:
    op(name, ints([[1, 3, 3, 7], [0, 2, 4, 6]]), ints([[3, 0, 9], [4, 5, 6]]))
op("Bincount", ints([[1, 3, 3], [9, 0, 1]]), size=5, weights=floats(2, 3))
for binary in [False, True]:
    op("DenseBincount", ints([[1, 3, 3], [9, 0, 1]]), size=5, weights=floats(0), binary_output=binary)
for method in ["bilinear", "bicubic", "lanczos3", "lanczos5", "gaussian"]:
    case(f"ScaleAndTranslate-{method}", lambda x, m=method: tf.image.resize(x, [3, 13], m, antialias=True), PICTURE)
op("ScaleAndTranslate", PICTURE, size=[9, 5], scale=[1.5, 0.4], translation=[2.0, -0.7], antialias=False)
