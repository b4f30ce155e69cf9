"""Single operators, with the attributes and overriding tensors that importers get wrong."""

import numpy as np
from paddle_judge import Fixed, JudgedAsLegacy, Op, Retired, boxes, floats, ints, real, whole

X = real(2, 3, 4)
PICTURE = real(2, 4, 7, 6)
VOLUME = real(1, 2, 4, 5, 6)
TRUTHS = real(2, 3, 4) > 0
SPECIAL = floats(np.nan, np.inf, -np.inf, 0, 1)


def each(kinds, **arguments):
    return [Op(kind, **arguments) for kind in kinds.split()]


def positive(*shape):
    return real(*shape, low=0.5, high=3)


ELEMENTWISE = [
    *each("abs asinh atan ceil cos cosh erf exp expm1 floor sigmoid sign sin sinh square tan tanh trunc", X=X),
    *each("acos asin atanh", X=X / 2),
    *each("acosh log log10 log1p log2 reciprocal rsqrt sqrt", X=X + 3),
    *each("isfinite_v2 isinf_v2 isnan_v2", X=SPECIAL),
    *each("logsigmoid mish relu relu6 selu silu softplus softsign swish tanh_shrink hard_swish gelu", X=X * 5),
    *each("assign share_data", X=X),
    Op("memcpy", X=X, dst_place_type=0),
    Op("logit", X=X / 2, eps=0.1),
    *each("bitwise_not logical_not", X=TRUTHS),
    Op("round", X=floats(0.5, 1.5, 2.5, -0.5, -1.5, 1.2, -2.7)),
    *each("bitwise_and bitwise_or bitwise_xor", X=whole(2, 3, low=-9, high=9), Y=whole(3, high=9)),
    *each("logical_and logical_or logical_xor", X=TRUTHS, Y=real(4) > 0),
    *each("equal not_equal less_than less_equal greater_than greater_equal", X=whole(4, 5), Y=whole(5)),
    Op("equal", X=floats(0, 1e-9, 1e-7, np.inf, np.nan), Y=floats(0, 0, 0, np.inf, np.nan)),
    *[
        Op(f"elementwise_{kind}", X=positive(2, 3, 4), Y=y, axis=axis, pir=axis == -1)
        for kind in ["add", "sub", "mul", "div", "max", "min", "pow", "mod"]
        for y, axis in [(real(4), -1), (positive(3), 1)]
    ],
    Op("elementwise_sub", X=real(2), Y=X, axis=0, pir=False),
    *each("elementwise_floordiv elementwise_mod elementwise_div", X=ints(7, -7, 7, -7), Y=ints(2, 2, -2, -2)),
    Op("atan2", X1=X, X2=real(2, 3, 4)),
    Op("cast", X=X * 3, in_dtype=5, out_dtype=2),
    Op("cast", X=whole(5), in_dtype=3, out_dtype=0),
    Op("clip", X=X, min=-0.5, max=1.0),
    Op("clip", X=X, Min=floats(0.25), min=-9.0, max=1.0),
    Op("clip", X=whole(6, high=9), Max=Fixed(ints(5, dtype="int64")), min=2.0, max=0.0),
    Op("dropout", X=X, dropout_prob=0.25, is_test=True),
    Op("dropout", X=X, dropout_prob=0.25, is_test=True, dropout_implementation="upscale_in_train"),
    Op("increment", X=ints(4), step=2.0),
    Op("lerp", X=X, Y=real(3, 4), Weight=floats(0.25)),
    Op("pow", X=X + 2, factor=1.5),
    Op("scale", X=X, scale=2.0, bias=0.5),
    Op("scale", X=whole(4), scale=3.0, bias=2.0, bias_after_scale=False),
    Op("scale", X=X, ScaleTensor=floats(0.5), scale=9.0),
    Op("sum", X=[X, X * 2, real(2, 3, 4)]),
    Op("where", Condition=TRUTHS, X=X, Y=real(2, 3, 4)),
    Op("brelu", X=X, t_min=-1.0, t_max=0.5),
    *each("celu elu leaky_relu", X=X, alpha=0.3),
    *each("hard_shrink thresholded_relu", X=X, threshold=0.7),
    Op("gelu", X=X, approximate=True),
    Op("hard_sigmoid", X=X * 3),
    Op("hard_sigmoid", X=X * 3, slope=1 / 6, offset=0.4),
    Op("prelu", X=PICTURE, Alpha=real(1), mode="all"),
    Op("prelu", X=PICTURE, Alpha=real(4), mode="channel"),
    Op("prelu", X=PICTURE, Alpha=real(6), mode="channel", data_format="NHWC"),
    Op("prelu", X=PICTURE, Alpha=real(1, 4, 7, 6), mode="element"),
    Op("softplus", X=X, beta=2.0, threshold=1.0),
    Op("softshrink", X=X, **{"lambda": 0.7}),
    Op("stanh", X=X, scale_a=0.5, scale_b=2.0),
]

CREATION = [
    Op("fill_any_like", X=X, value=2.0, dtype=3),
    Retired("fill_zeros_like", Op("fill_any_like", X=X, value=0.0), X=X),
    Op("fill_constant", ShapeTensor=ints(2, 3), value=1.5),
    Op("fill_constant", ShapeTensorList=[ints(2), Fixed(ints(3))], str_value="-inf", pir=False),
    Op("fill_constant", ShapeTensor=ints(2), dtype=3, value=1e12, str_value="1000000000001", pir=False),
    Op("fill_constant", ValueTensor=floats(4), shape=[2, 2]),
    Op("fill_constant_batch_size_like", Input=X, shape=[5, -1], value=3.0, input_dim_idx=1, output_dim_idx=1),
    Op("empty", ShapeTensor=ints(2, 0), dtype=5),
    Op("gaussian_random", ShapeTensor=ints(2, 3), mean=4.0, std=1e-7),
    Op("uniform_random", ShapeTensor=ints(2, 3), min=4.0, max=4.00001),
    Op("linspace", Start=floats(1), Stop=floats(-2), Num=ints(7), dtype=5),
    Op("linspace", Start=floats(1), Stop=floats(9), Num=ints(1), dtype=5),
    Op("range", Start=floats(1), End=floats(4), Step=floats(0.75)),
    Op("range", Start=ints(9), End=ints(-2), Step=ints(-3)),
    *each("shape size", Input=X),
]

MOVEMENT = [
    Op("channel_shuffle", X=PICTURE, groups=3, data_format="NHWC"),
    Op("shuffle_channel", X=real(1, 6, 2, 2), group=2),
    Op("concat", X=[X, real(2, 1, 4)], axis=-2),
    Op("concat", X=[X, X], AxisTensor=ints(2), axis=0),
    Op("expand", X=X, expand_times=[1, 2, 3], pir=False),
    Op("expand_as_v2", X=real(3, 1), target_shape=[2, 3, 4]),
    Op("expand_v2", X=real(3, 1), shape=[2, -1, 4]),
    Op("expand_v2", X=real(3, 1), Shape=ints(-1, 5)),
    Op("flatten2", X=PICTURE, axis=2, pir=False),
    Op("flatten_contiguous_range", X=PICTURE, start_axis=1, stop_axis=-2),
    Op("flip", X=X, axis=[0, -1]),
    Op("reverse", X=X, axis=[1], pir=False),
    Op("crop_tensor", X=X, offsets=[0, 1, 1], shape=[2, -1, 2]),
    Retired("flatten", Op("flatten2", X=X, axis=2), X=X, axis=2),
    Retired("squeeze", Op("squeeze2", X=X[:1], axes=[0]), X=X[:1], axes=[0]),
    Retired("unsqueeze", Op("unsqueeze2", X=X, axes=[1]), X=X, axes=[1]),
    Op("meshgrid", "Out*2", X=[real(2), real(3)]),
    Op("pad", X=X, paddings=[0, 1, 2, 0, 1, 3], pad_value=1.5),
    Retired(
        "pad2d",
        Op("pad", X=PICTURE, paddings=[0, 0, 0, 0, 1, 2, 3, 0]),
        X=PICTURE,
        paddings=[1, 2, 3, 0],
        mode="constant",
    ),
    *[
        Op("pad3d", X=VOLUME, paddings=[1, 2, 0, 3, 1, 0], mode=mode, value=0.5, data_format=layout)
        for mode in ["constant", "reflect", "replicate", "circular"]
        for layout in ["NCDHW", "NDHWC"]
    ],
    Op("pad3d", X=VOLUME, Paddings=ints(1, 0, 0, 2, 0, 1), paddings=[0] * 6),
    *each("partial_concat partial_sum", X=[real(2, 5), real(2, 5)], start_index=1, length=3),
    Op("pixel_shuffle", X=real(1, 8, 2, 3), upscale_factor=2),
    Op("pixel_shuffle", X=real(1, 2, 3, 8), upscale_factor=2, data_format="NHWC"),
    Op("pixel_unshuffle", X=real(1, 2, 4, 6), downscale_factor=2),
    Op("pixel_unshuffle", X=real(1, 4, 6, 2), downscale_factor=2, data_format="NHWC"),
    Op("reshape", X=X, shape=[0, -1], pir=False),
    Op("reshape2", X=X, shape=[0, 2, -1]),
    Op("reshape2", X=X, Shape=ints(0, -1, 2), shape=[24]),
    Op("reshape2", X=X, ShapeTensor=[ints(4), Fixed(ints(-1))], shape=[-1, -1]),
    Op("roll", X=X, shifts=[5]),
    Op("roll", X=X, ShiftsTensor=ints(-1, 6, dtype="int64"), axis=[1, -1]),
    Op("split", "Out*2", X=X, num=2, axis=2),
    Op("split", "Out*3", X=X, sections=[1, -1, 1], axis=2),
    Op("split", "Out*2", X=X, SectionsTensorList=[ints(-1), ints(1)], sections=[-1, -1], axis=1),
    Op("squeeze2", X=real(1, 3, 1, 2), axes=[]),
    Op("squeeze2", X=real(1, 3, 1, 2), axes=[-2]),
    Op("stack", "Y", X=[X, X * 2], axis=-1),
    Op("temporal_shift", X=real(6, 9, 2, 2), seg_num=3),
    Op("temporal_shift", X=real(4, 2, 2, 8), seg_num=2, shift_ratio=0.125, data_format="NHWC"),
    Op("tile", X=X, repeat_times=[2, 1]),
    Op("tile", X=real(2), RepeatTimes=ints(2, 3)),
    Op("transpose", X=X, axis=[2, 0, 1], pir=False),
    Op("transpose2", X=X, axis=[1, -1, 0]),
    Op("unbind", "Out*3", X=X, axis=1),
    Op("unsqueeze2", X=X, axes=[0, 0, -1, 3]),
    Op("unsqueeze2", X=X, AxesTensor=Fixed(ints(1)), axes=[]),
    Op("unstack", "Y*4", X=X, axis=-1, num=4),
]

ROWS = ints(2, 0, 2, dtype="int64")
INDEX = [
    Op("kthvalue", "Out Indices", X=X, k=2, axis=1, keepdim=False),
    *[Op("sequence_mask", "Y", X=whole(2, 3, high=6), maxlen=longest, out_dtype=5) for longest in [-1, 4]],
    *each("arg_max arg_min", X=X, axis=1),
    Op("arg_max", X=X, axis=0, flatten=True, dtype=2),
    Op("arg_min", X=X, axis=-1, keepdims=True),
    Op("argsort", "Out Indices", X=X, axis=1, descending=True),
    Op("gather", X=X, Index=ROWS, axis=1),
    Op("gather", X=X, Index=ROWS[:, None], Axis=Fixed(ints(2))),
    Op("gather_nd", X=X, Index=whole(5, 2, high=2)),
    Op("index_add", X=X, Index=ROWS, AddValue=real(2, 3, 4), axis=1),
    Retired("one_hot", Op("one_hot_v2", X=ROWS, depth=4), X=ROWS[:, None], depth=4),
    Op("index_put", "out", x=X, indices=[TRUTHS[:, :, 0]], value=real(4)),
    Op("index_sample", X=real(3, 4), Index=whole(3, 2)),
    Op("index_select", X=X, Index=ROWS, dim=-1),
    Op("lookup_table", W=real(3, 4), Ids=ROWS[:, None], padding_idx=0),
    Op("lookup_table_v2", W=real(3, 4), Ids=whole(2, 5), padding_idx=1),
    Op("masked_select", "Y", X=X, Mask=TRUTHS),
    Op("one_hot_v2", X=whole(2, 3), depth=4),
    Op("one_hot_v2", X=whole(3), depth_tensor=ints(5)),
    *[
        Op("put_along_axis", "Result", Input=X, Index=whole(2, 3, 2), Value=real(2, 3, 2), Axis=2, Reduce=reduction)
        for reduction in ["add", "multiply", "amax"]
    ],
    Op("repeat_interleave", X=X, Repeats=2, dim=1),
    Op("repeat_interleave", X=X, RepeatsTensor=ints(2, 0, 1), dim=1),
    Op("scatter", X=real(4, 2), Ids=ints(3, 0), Updates=real(2, 2)),
    Op("scatter", X=real(4, 2), Ids=ROWS, Updates=real(3, 2), overwrite=False),
    Op("scatter_nd_add", X=X, Index=whole(5, 2, high=2), Updates=real(5, 4)),
    Op("set_value", Input=X, ValueTensor=real(2, 1), axes=[1, 2], starts=[1, 0], ends=[2, 4], steps=[1, 2],
       decrease_axes=[1], pir=False),
    Op("slice", Input=X, axes=[0, 2], starts=[-1, 1], ends=[2**31 - 1, -1], infer_flags=[1, 1], decrease_axis=[0]),
    Op("slice", Input=X, StartsTensor=ints(1), EndsTensorList=[ints(9)], axes=[2], infer_flags=[-1]),
    Op("strided_slice", Input=X, axes=[1, 2], starts=[0, -1], ends=[3, -9], strides=[2, -2], infer_flags=[1, 1]),
    Op("take_along_axis", "Result", Input=X, Index=whole(2, 5, 4), Axis=1),
    Op("top_k", "Out Indices", X=X, k=2, pir=False),
    Op("top_k_v2", "Out Indices", X=X, K=ints(2), axis=1, largest=False),
    Op("tril_triu", X=X, diagonal=-1, lower=True),
    Op("tril_triu", X=X, diagonal=1, lower=False),
    *[
        Op("unique", "Out Indices Index Counts", X=whole(6, 2, high=2), axis=axis, dtype=3, is_sorted=True,
           return_index=True, return_inverse=True, return_counts=True)
        for axis in [[], [0]]
    ],
    Op("where_index", Condition=TRUTHS),
]  # fmt: skip

MATH = [
    Op("determinant", Input=real(2, 3, 3)),
    Op("addmm", Input=real(1, 4), X=real(2, 3), Y=real(3, 4), Alpha=0.5, Beta=2.0),
    Op("bmm", X=X, Y=real(2, 4, 5)),
    Op("cumprod", X=X, dim=1),
    Op("cumsum", X=X, axis=1, exclusive=True, reverse=True),
    Op("cumsum", X=whole(2, 3), flatten=True),
    *[Op("dist", X=X, Y=real(4), p=p) for p in [0.0, 2.0, 3.0, np.inf, -np.inf]],
    Op("dot", X=real(2, 3), Y=real(2, 3)),
    Op("fc", Input=X, W=real(12, 5), Bias=real(5), activation_type="relu", pir=False),
    Op("frobenius_norm", X=X, dim=[1, 2], keep_dim=False),
    *[Op("p_norm", X=X, porder=p, axis=1, keepdim=p == 1) for p in [0.0, 1.0, 2.0, 2.5, np.inf]],
    Op("p_norm", X=X, asvector=True),
    Op("logsumexp", X=X * 60, axis=[0, 2]),
    Op("matmul", X=X, Y=real(5, 3), transpose_X=True, transpose_Y=True, alpha=0.5),
    *[Op("matmul", X=real(*x), Y=real(*y), pir=False) for x, y in [((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((4,), (4,))]],
    Op("matmul_v2", X=real(2, 1, 4, 3), Y=real(3, 5, 4), trans_x=True, trans_y=True),
    Op("matmul_v2", X=real(4), Y=real(4), trans_x=True),
    Op("matmul_v2", X=real(2, 3, dtype="float64"), Y=real(3, dtype="float64"), trans_y=True),
    Op("mean", X=X),
    Op("mul", X=PICTURE, Y=real(7, 6, 5), x_num_col_dims=2, y_num_col_dims=2),
    Op("mv", X=real(3, 4), Vec=real(4)),
    Op("norm", X=X, axis=1),
    *each("reduce_all reduce_any", X=TRUTHS, dim=[0]),
    *each("reduce_max reduce_amax reduce_min reduce_amin reduce_mean reduce_prod reduce_sum", X=X, dim=[0, -1]),
    Op("reduce_mean", X=X, dim=[1], reduce_all=True, keep_dim=True),
    Op("reduce_sum", X=whole(2, 3, dtype="int32"), dim=[]),
    Op("reduce_sum", X=TRUTHS, dim=[1], in_dtype=0, out_dtype=3),
]


def statistics(channels):
    return {"Scale": real(channels), "Bias": real(channels), "Mean": real(channels), "Variance": positive(channels)}


def sync_batch_norm():
    same = {"X": PICTURE, **statistics(4), "is_test": True}
    return Retired("sync_batch_norm", Op("batch_norm", "Y", **same), "Y", **same)


def data_norm():
    x, size, total, squares = real(3, 4), positive(4), real(4), positive(4)
    same = {"Scale": np.ones(4, "f"), "Bias": np.zeros(4, "f"), "Mean": total / size, "Variance": squares / size}
    equivalent = Op("batch_norm", "Y", X=x, **same, epsilon=0.0, is_test=True)
    return Retired("data_norm", equivalent, "Y", X=x, BatchSize=size, BatchSum=total, BatchSquareSum=squares)


def rnn(mode, gates, layers, directions, **more):
    widths = [3] * directions + [5 * directions] * (layers - 1) * directions
    matrices = [real(gates * 5, inner) / 2 for width in widths for inner in (width, 5)]
    states = [real(layers * directions, 2, 5) for _ in range(2 if mode == "LSTM" else 1)]
    return Op("rnn", f"Out State*{len(states)}", pir=False, Input=real(4, 2, 3), PreState=states,
              WeightList=[Fixed(x) for x in matrices + [real(gates * 5) for _ in matrices]], mode=mode,
              num_layers=layers, is_bidirec=directions == 2, input_size=3, hidden_size=5,
              is_test=True, **more)  # fmt: skip


LAYERS = [
    Op("affine_channel", X=PICTURE, Scale=real(4), Bias=real(4), data_layout="NCHW"),
    Op("batch_norm", "Y", X=PICTURE, **statistics(4), is_test=True, epsilon=1e-3),
    Op("batch_norm", "Y", X=PICTURE, **statistics(6), is_test=True, data_layout="NHWC"),
    Op("batch_norm", "Y", X=PICTURE, **statistics(4), is_test=False),
    data_norm(),
    sync_batch_norm(),
    Op("group_norm", "Y", X=PICTURE, Scale=real(4), Bias=real(4), groups=2),
    Op("group_norm", "Y", X=PICTURE, groups=3, data_layout="NHWC"),
    Op("instance_norm", "Y", X=PICTURE, Scale=real(4), Bias=real(4)),
    Op("layer_norm", "Y", X=X, Scale=real(12), Bias=real(12), begin_norm_axis=1),
    Op("layer_norm", "Y", X=X, begin_norm_axis=2, epsilon=1e-3),
    *each("softmax log_softmax", X=X, axis=1),
    Op("lrn", X=PICTURE, n=3, k=1.5, alpha=0.1, beta=0.6, data_format="NCHW"),
    Op("maxout", X=PICTURE, groups=2),
    Op("softmax_with_cross_entropy", "Softmax Loss", Logits=X, Label=whole(2, 1, 4), axis=1, ignore_index=1),
    Op("softmax_with_cross_entropy", "Softmax Loss", Logits=X, Label=positive(2, 3, 4), soft_label=True),
    rnn("LSTM", 4, 2, 2),
    rnn("LSTM", 4, 1, 2, SequenceLength=ints(2, 4)),
    rnn("GRU", 3, 2, 1),
    rnn("GRU", 3, 2, 2, SequenceLength=ints(4, 1)),
    rnn("RNN_TANH", 1, 1, 2),
    rnn("RNN_RELU", 1, 2, 1),
]


def pools(kind, x, **attributes):
    return [Op(kind, X=x, pooling_type=method, **attributes) for method in ["max", "avg"]]


def resizes(method, x, **size):
    return [
        Op(f"{method}_interp_v2", X=x, interp_method=method, align_corners=corners, align_mode=mode, **size)
        for corners, mode in [(True, 1), (False, 0), (False, 1)]
    ]


def first_resize(method, **size):
    return Op(f"{method}_interp", X=PICTURE, interp_method=method, align_corners=False, align_mode=0, **size, pir=False)


WINDOWS = [
    *[Op("unpool", X=real(2, 2, 1, 2), Indices=np.array([[[[0, 7]], [[5, 2]]]] * 2, "int32"), ksize=[2, 2],
         strides=[2, 2], paddings=[0, 0], unpooling_type="max", output_size=size) for size in [[2, 4], [3, 5]]],
    Op("conv2d", "Output", Input=PICTURE, Filter=real(6, 2, 3, 2), groups=2, strides=[2, 1], paddings=[1, 0, 2, 1],
       dilations=[1, 2]),
    Op("conv2d", "Output", Input=PICTURE, Filter=real(3, 6, 2, 3), padding_algorithm="SAME", strides=[1, 2],
       dilations=[2, 2], data_format="NHWC"),
    Op("conv3d", "Output", Input=VOLUME, Filter=real(3, 2, 2, 3, 1), paddings=[1, 0, 1]),
    Op("depthwise_conv2d", "Output", Input=PICTURE, Filter=real(8, 1, 3, 3), groups=4, paddings=[1, 1],
       padding_algorithm="VALID"),
    Op("conv2d_transpose", "Output", Input=PICTURE, Filter=real(4, 3, 3, 2), groups=2, strides=[2, 3],
       paddings=[1, 0, 0, 1], output_padding=[1, 2], dilations=[2, 1]),
    Op("conv2d_transpose", "Output", Input=PICTURE, Filter=real(4, 3, 3, 3), strides=[2, 2], paddings=[1, 1],
       output_size=[14, 11]),
    Op("conv2d_transpose", "Output", Input=PICTURE, Filter=real(6, 3, 3, 4), strides=[2, 2], padding_algorithm="SAME",
       data_format="NHWC"),
    Op("conv3d_transpose", "Output", Input=VOLUME, Filter=real(2, 3, 2, 2, 3), strides=[2, 1, 2]),
    Op("depthwise_conv2d_transpose", "Output", Input=PICTURE, Filter=real(4, 1, 2, 2), groups=4, strides=[2, 2]),
    Op("deformable_conv", "Output", Input=PICTURE, Offset=real(2, 16, 4, 7), Mask=positive(2, 8, 4, 7),
       Filter=real(6, 2, 2, 2), groups=2, deformable_groups=2, strides=[2, 1], paddings=[1, 1], im2col_step=1),
    *pools("pool2d", PICTURE, ksize=[3, 2], strides=[2, 2], paddings=[1, 0, 0, 1]),
    *pools("pool2d", PICTURE, ksize=[2, 3], strides=[2, 2], paddings=[0, 1], ceil_mode=True, exclusive=False),
    *pools("pool2d", PICTURE, ksize=[2, 2], strides=[3, 2], padding_algorithm="SAME", data_format="NHWC"),
    *pools("pool2d", PICTURE, ksize=[2, 2], paddings=[1, 1], global_pooling=True),
    Op("pool2d", X=PICTURE, pooling_type="avg", ksize=[3, 4], adaptive=True),
    Op("pool2d", X=real(1, 1, 1, 5), pooling_type="max", ksize=[1, 2], strides=[1, 2], paddings=[0, 1], ceil_mode=True),
    *pools("pool3d", VOLUME, ksize=[2, 3, 2], strides=[2, 2, 1], paddings=[0, 1, 1]),
    Op("pool3d", X=VOLUME, pooling_type="avg", ksize=[2, 2, 3], adaptive=True),
    Op("max_pool2d_with_index", "Out Mask", X=PICTURE, ksize=[3, 2], strides=[2, 2], paddings=[1, 0]),
    Op("max_pool2d_with_index", X=PICTURE, ksize=[3, 4], adaptive=True),
    Op("max_pool3d_with_index", "Out Mask", X=VOLUME, ksize=[2, 2, 2], strides=[2, 2, 2]),
    Op("fold", "Y", X=real(2, 8, 12), output_sizes=[4, 5], kernel_sizes=[2, 2], strides=[1, 1], paddings=[0] * 4,
       dilations=[1, 1]),
    Op("unfold", "Y", X=PICTURE, kernel_sizes=[2, 3], strides=[2, 1], paddings=[1, 0, 0, 2], dilations=[2, 1]),
    *[case for method in ["nearest", "bilinear", "bicubic"] for size in
      [{"out_h": 11, "out_w": 4}, {"scale": [1.5, 0.7]}, {"out_h": 1, "out_w": 12}]
      for case in resizes(method, PICTURE, **size)],
    *resizes("linear", X, out_w=7),
    *resizes("trilinear", VOLUME, scale=[2.0, 0.5, 1.5]),
    *resizes("bilinear", PICTURE, OutSize=ints(5, 9), data_layout="NHWC"),
    *resizes("nearest", PICTURE, SizeTensor=[ints(14), Fixed(ints(5))]),
    *resizes("bilinear", PICTURE, Scale=floats(1.5)),
    first_resize("bilinear", scale=1.5),
    first_resize("nearest", out_h=10, out_w=9),
    *[Op("grid_sampler", "Output", X=PICTURE, Grid=real(2, 3, 5, 2), mode=mode, padding_mode=border,
         align_corners=corners)
      for mode in ["bilinear", "nearest"] for border in ["zeros", "border", "reflection"] for corners in [True, False]],
    Op("affine_grid", "Output", Theta=real(2, 2, 3), output_shape=[2, 1, 3, 4], align_corners=False),
]  # fmt: skip

CLASSES = {"BBoxes": boxes(2, 30), "Scores": real(2, 3, 30, low=0, high=1), "score_threshold": 0.3, "keep_top_k": 12}
REGIONS = {"X": PICTURE, "ROIs": boxes(4, side=7), "RoisNum": ints(1, 3), "pooled_height": 2, "pooled_width": 3}
YOLO = {"ImgSize": ints([90, 120], [64, 64]), "anchors": [10, 13, 30, 16], "class_num": 3, "conf_thresh": 0.3}
PRIORS = {"Input": PICTURE, "Image": real(2, 3, 28, 30), "min_sizes": [4.0, 8.0], "variances": [0.1, 0.1, 0.2, 0.2]}
PROPOSALS = {"Scores": real(2, 3, 4, 5), "BboxDeltas": real(2, 12, 4, 5), "ImShape": floats([30, 40], [25, 25]),
             "Anchors": boxes(4, 5, 3), "Variances": positive(4, 5, 3, 4) / 4, "pre_nms_topN": 40, "post_nms_topN": 15,
             "nms_thresh": 0.5, "eta": 1.0}  # fmt: skip
DETECTION = [
    Op("box_coder", "OutputBox", PriorBox=boxes(3), PriorBoxVar=positive(3, 4), TargetBox=boxes(2),
       box_normalized=False),
    Op("box_coder", "OutputBox", PriorBox=boxes(3), PriorBoxVar=positive(3, 4), TargetBox=real(2, 3, 4) / 2,
       code_type="decode_center_size"),
    Op("box_coder", "OutputBox", PriorBox=boxes(2), variance=[0.1, 0.1, 0.2, 0.2], TargetBox=X, axis=1,
       code_type="decode_center_size", box_normalized=False),
    Op("distribute_fpn_proposals", "MultiFpnRois*3 MultiLevelRoIsNum*3 RestoreIndex", FpnRois=boxes(12, side=90),
       RoisNum=ints(5, 7), min_level=2, max_level=4, refer_level=3, refer_scale=32),
    *[Op("generate_proposals_v2", "RpnRois RpnRoiProbs RpnRoisNum", **PROPOSALS, min_size=size, pixel_offset=offset)
      for size, offset in [(3.0, True), (3.0, False), (26.0, False)]],
    Op("matrix_nms", "Out Index RoisNum", **CLASSES, nms_top_k=-1, post_threshold=0.2, background_label=-1),
    Op("matrix_nms", "Out Index RoisNum", **CLASSES, nms_top_k=8, use_gaussian=True, normalized=False),
    Op("multiclass_nms3", "Out Index NmsRoisNum", **CLASSES, nms_top_k=8, background_label=-1),
    Op("multiclass_nms3", "Out Index NmsRoisNum", **CLASSES, nms_top_k=-1, normalized=False),
    Op("multiclass_nms3", "Out NmsRoisNum", **CLASSES, nms_top_k=-1, nms_threshold=0.7, nms_eta=0.8),
    Op("multiclass_nms3", "Out Index NmsRoisNum", **CLASSES | {"score_threshold": 2.0}, nms_top_k=5),
    *[Op("multiclass_nms3", "Out Index NmsRoisNum", BBoxes=boxes(9, 3), Scores=real(9, 3), RoisNum=ints(4, 5),
         score_threshold=0.0, nms_top_k=-1, keep_top_k=most, background_label=-1) for most in [4, 99]],
    Op("multiclass_nms", **CLASSES, nms_top_k=8, pir=False),
    Op("multiclass_nms", **CLASSES | {"score_threshold": 2.0}, nms_top_k=8, pir=False),
    Retired("multiclass_nms2", Op("multiclass_nms3", "Out Index", **CLASSES, nms_top_k=8), "Out Index", **CLASSES,
            nms_top_k=8),
    Op("nms", "KeepBoxesIdxs", Boxes=boxes(20), iou_threshold=0.3),
    Op("prior_box", "Boxes Variances", **PRIORS, max_sizes=[9.0, 12.0], aspect_ratios=[2.0, 1.0, 3.0]),
    Op("prior_box", "Boxes Variances", **PRIORS, max_sizes=[9.0, 12.0], aspect_ratios=[2.0], flip=False, clip=False,
       step_w=4.0, step_h=3.0, offset=0.25, min_max_aspect_ratios_order=True),
    Op("roi_align", **REGIONS, spatial_scale=0.5, sampling_ratio=2),
    Op("roi_align", **REGIONS, aligned=True),
    Op("roi_pool", **REGIONS, spatial_scale=0.5),
    Op("yolo_box", "Boxes Scores", X=real(2, 16, 3, 4), **YOLO),
    Op("yolo_box", "Boxes Scores", X=real(2, 18, 3, 3), **YOLO, iou_aware=True, iou_aware_factor=0.4, scale_x_y=1.05,
       clip_bbox=False),
]  # fmt: skip

LEVELS = whole(2, 3, 4, low=-127, high=128, dtype="float32")
HISTORY = {"InAccum": Fixed(floats(1)), "InState": Fixed(floats(1))}
ONE_SCALE = {**HISTORY, "Scale": Fixed(floats(1.5)), "ZeroPoint": Fixed(floats(0)), "quant_axis": -1}
SCALES = {**HISTORY, "Scale": Fixed(positive(3)), "ZeroPoint": Fixed(floats(0, 0, 0)), "quant_axis": 1}
TIES = floats(0.5, 1.5, 2.5, -0.5, -2.5, -200, 200)
QUANTIZED = [
    *[Op("quantize_linear", "Y", X=X, **scale) for scale in [ONE_SCALE, SCALES]],
    *[Op("quantize_linear", "Y", X=TIES, **ONE_SCALE | {"Scale": floats(127)}, round_type=rule) for rule in [0, 1]],
    Op("quantize_linear", "Y", X=X, **ONE_SCALE, bit_length=4, qmin=-8, qmax=7),
    Op("quantize_linear", "Y", X=X, **ONE_SCALE, only_observer=True),
    *[JudgedAsLegacy("dequantize_linear", "Y", X=LEVELS, **scale) for scale in [ONE_SCALE, SCALES]],
    *each("fake_quantize_abs_max fake_quantize_dequantize_abs_max", out="Out OutScale", X=X, bit_length=6),
    Op("fake_channel_wise_quantize_dequantize_abs_max", "Out OutScale", X=real(3, 4), quant_axis=1),
    Retired("fake_channel_wise_quantize_abs_max", Op("quantize_linear", "Y", X=X, round_type=1,
            **SCALES | {"Scale": abs(X).max((0, 2))}), X=X, quant_axis=1),
    *each("fake_quantize_moving_average_abs_max fake_quantize_dequantize_moving_average_abs_max "
          "fake_quantize_range_abs_max", X=X, InScale=Fixed(floats(1.5)), is_test=True),
    Op("fake_dequantize_max_abs", X=LEVELS, Scale=floats(1.5), max_range=127.0),
    Op("fake_channel_wise_dequantize_max_abs", X=LEVELS, Scales=[positive(2)]),
    Op("fake_channel_wise_dequantize_max_abs", X=LEVELS, Scales=[positive(3), positive(1)], quant_bits=[8, 4]),
    Op("moving_average_abs_max_scale", X=X, **HISTORY, is_test=True),
]  # fmt: skip

CASES = ELEMENTWISE + CREATION + MOVEMENT + INDEX + MATH + LAYERS + WINDOWS + DETECTION + QUANTIZED
