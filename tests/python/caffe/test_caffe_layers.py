"""Each layer against OpenCV, or where OpenCV lacks it or departs from Caffe, against its formula in NumPy."""

from collections import namedtuple

import numpy as np
import onnxruntime
import pytest
from caffe_files import in_caffes_order, noise, one_layer, run_opencv
from conftest import assert_close

import ferrule

onnxruntime.disable_telemetry_events()

Case = namedtuple("Case", "kind parameters bottoms blobs tops formula", defaults=[(), 1, None])

X = noise(2, 4, 7, 6)
Y = noise(2, 4, 7, 6, seed=1)
C = noise(4)
POSITIVE = np.abs(X) + 0.5
PICTURE = noise(1, 3, 60, 90)


def conv(fields):
    return f"convolution_param {{ {fields} }}"


def pooling(fields, x=X, **more):
    return Case("Pooling", f"pooling_param {{ {fields} }}", [x], **more)


def floats(values):
    return np.array(values, np.float32)


def detections(fields, images=1, box_sets=1, classes=4, priors=40, best=1):
    corners = np.abs(noise(priors, 2)) * 0.2
    boxes = np.concatenate([corners, corners + 0.3], 1)
    both = np.stack([boxes, np.tile(floats([0.1, 0.1, 0.2, 0.2]), (priors, 1))]).reshape(1, 2, -1)
    scores = best / (1 + np.exp(noise(images, priors * classes)))
    text = f"detection_output_param {{ num_classes: {classes} confidence_threshold: 0.3 {fields} }}"
    return Case("DetectionOutput", text, [noise(images, priors * box_sets * 4) * 0.3, scores, both])


SSD = "share_location: true background_label_id: 0 nms_param { nms_threshold: 0.45 top_k: 20 }"
PRIORS = "min_size: 20 variance: [0.1, 0.1, 0.2, 0.2]"

BY_OPENCV = [
    Case("AbsVal", "", [X]),
    Case("BNLL", "", [X]),
    Case("BatchNorm", "batch_norm_param { eps: 0.01 }", [X], [C, np.abs(C) + 1, floats([3])]),
    Case("BatchNorm", "", [X], [C, np.abs(C), floats([0])]),
    Case("Concat", "", [X, Y, X]),
    Case("Concat", "concat_param { axis: -1 }", [X, Y]),
    Case("Convolution", conv("num_output: 5 kernel_size: 3 pad: 1 stride: 2"), [X], [noise(5, 4, 3, 3), noise(5)]),
    Case(
        "Convolution",
        conv("num_output: 6 kernel_h: 3 kernel_w: 1 pad_h: 2 pad_w: 0 group: 2 dilation: 2 bias_term: false"),
        [X],
        [noise(6, 2, 3, 1)],
    ),
    Case("Convolution", conv("num_output: 4 kernel_size: [2, 3] stride: [2, 1]"), [X], [noise(4, 4, 2, 3), C]),
    Case("ConvolutionDepthwise", conv("num_output: 4 kernel_size: 3 group: 4"), [X], [noise(4, 1, 3, 3), C]),
    Case("Crop", "crop_param { offset: 1 }", [X, noise(2, 1, 4, 3)]),
    Case("Crop", "crop_param { axis: 1 offset: [1, 2, 0] }", [X, noise(2, 2, 4, 3)]),
    Case("Deconvolution", conv("num_output: 4 kernel_size: 4 stride: 2 pad: 1 group: 2"), [X], [noise(4, 2, 4, 4), C]),
    Case("Dropout", "dropout_param { dropout_ratio: 0.3 }", [X]),
    Case("ELU", "elu_param { alpha: 0.5 }", [X]),
    Case("Eltwise", "eltwise_param { coeff: [2, -1, 0.5] }", [X, Y, POSITIVE]),
    Case("Eltwise", "eltwise_param { operation: PROD }", [X, Y]),
    Case("Eltwise", "eltwise_param { operation: MAX }", [X, Y, POSITIVE]),
    Case("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }", [X]),
    Case("Flatten", "flatten_param { axis: 1 end_axis: 2 }", [X]),
    Case("InnerProduct", "inner_product_param { num_output: 4 }", [X], [noise(4, 168), C]),
    Case("InnerProduct", "inner_product_param { num_output: 3 axis: 2 bias_term: false }", [X], [noise(3, 42)]),
    Case("Interp", "interp_param { height: 10 width: 13 }", [X]),
    Case("LRN", "lrn_param { local_size: 3 alpha: 0.5 beta: 0.6 }", [X]),
    Case("LRN", "lrn_param { local_size: 3 alpha: 1 beta: 0.75 norm_region: WITHIN_CHANNEL }", [X]),
    Case("MVN", "mvn_param { across_channels: true }", [X]),
    Case("MVN", "mvn_param { normalize_variance: false }", [X]),
    Case("Normalize", "norm_param { across_spatial: false channel_shared: false }", [X], [C]),
    Case("Normalize", "", [X], [floats([3])]),
    Case("PReLU", "", [X], [C]),
    Case("PReLU", "prelu_param { channel_shared: true }", [X], [floats([0.3])]),
    Case("Permute", "permute_param { order: [0, 2, 3, 1] }", [X]),
    pooling("kernel_size: 3 stride: 2"),
    pooling("kernel_size: 2 stride: 2 pad: 1"),
    pooling("pool: AVE kernel_size: 3 stride: 2"),
    pooling("pool: AVE kernel_size: 3 stride: 2 pad: 1"),
    pooling("pool: AVE kernel_size: 3 stride: 2 ceil_mode: false"),
    pooling("pool: AVE global_pooling: true"),
    pooling("pool: MAX global_pooling: true"),
    pooling("kernel_size: 2 stride: 2", tops=2),
    Case("Power", "power_param { power: 1.5 scale: 2 shift: 0.5 }", [POSITIVE]),
    Case(
        "PriorBox",
        f"prior_box_param {{ {PRIORS} max_size: 45 aspect_ratio: [2, 3] flip: true clip: true }}",
        [X[:1], PICTURE],
    ),
    Case(
        "PriorBox",
        f"prior_box_param {{ {PRIORS} aspect_ratio: 2 flip: false clip: false step: 8 offset: 0.25 }}",
        [X[:1], PICTURE],
    ),
    Case(
        "ROIPooling",
        "roi_pooling_param { pooled_h: 2 pooled_w: 3 spatial_scale: 0.5 }",
        [POSITIVE, floats([[0, 0, 2, 8, 10], [1, 2, 0, 10, 6]])],
    ),
    Case("ReLU", "", [X]),
    Case("ReLU", "relu_param { negative_slope: 0.1 }", [X]),
    Case("ReLU6", "", [X * 5]),
    Case("Reshape", "reshape_param { shape { dim: [0, -1, 3] } }", [X]),
    Case("Reshape", "reshape_param { shape { dim: [2, 2] } axis: 1 num_axes: 1 }", [X]),
    Case("Scale", "scale_param { bias_term: true }", [X], [C, noise(4, seed=1)]),
    Case("Scale", "scale_param { axis: 0 }", [X, noise(2, 4)]),
    Case("ShuffleChannel", "shuffle_channel_param { group: 2 }", [noise(2, 6, 3, 3)]),
    Case("Sigmoid", "", [X]),
    Case("Slice", "slice_param { axis: 2 slice_point: [2, 5] }", [X], tops=3),
    Case("Softmax", "", [X]),
    Case("Softmax", "softmax_param { axis: -1 }", [X]),
    Case("Split", "", [X], tops=2),
    Case("Swish", "", [X]),
    Case("TanH", "", [X]),
    detections(f"{SSD} code_type: CENTER_SIZE keep_top_k: 10"),
    detections(f"{SSD} code_type: CENTER_SIZE keep_top_k: 100 clip: true", images=2),
    detections(f"{SSD} code_type: CORNER keep_top_k: 10", images=2),
    detections(f"{SSD.replace('true', 'false')} code_type: CENTER_SIZE keep_top_k: 10", box_sets=4),
]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def lstm(x, continues, fixed, hidden, cell, weights, bias, fixed_weights, feedback):
    outputs = []
    for step, flags in zip(x, continues[..., None], strict=True):
        i, f, o, g = np.split(step @ weights.T + bias + fixed @ fixed_weights.T + (flags * hidden) @ feedback.T, 4, -1)
        cell = flags * sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
        hidden = sigmoid(o) * np.tanh(cell)
        outputs.append(hidden)
    return [np.concatenate(outputs), hidden, cell]


def rnn(x, continues, weights, bias, feedback, output_weights, output_bias):
    hidden, outputs = np.zeros((x.shape[1], len(bias)), np.float32), []
    for step, flags in zip(x, continues[..., None], strict=True):
        hidden = np.tanh(step @ weights.T + bias + (flags * hidden) @ feedback.T)
        outputs.append(np.tanh(hidden @ output_weights.T + output_bias))
    return np.stack(outputs)


def windows(x, size):
    return np.lib.stride_tricks.sliding_window_view(x, (size, size), (2, 3))


def pyramid(x):
    """Two levels on 7 by 6: the second has windows of 4 by 3, with one row of padding."""
    quarters = [
        x[:, :, rows, columns].max((2, 3)) for rows in (slice(3), slice(3, 7)) for columns in (slice(3), slice(3, 6))
    ]
    return np.concatenate([x.max((2, 3)), np.stack(quarters, -1).reshape(2, -1)], 1)


def by_formula(kind, parameters, bottoms, formula, blobs=(), tops=1):
    return Case(kind, parameters, bottoms, blobs, tops, formula)


CONTINUES = floats([[0, 1], [1, 1], [1, 0], [1, 1]])
TIES = floats([[1, 5, 2, 5], [7, 0, 3, 1]])

BY_FORMULA = [
    by_formula("ArgMax", "argmax_param { axis: 1 }", [X], lambda x: floats(x.argmax(1, keepdims=True))),
    by_formula("ArgMax", "argmax_param { axis: 1 top_k: 2 out_max_val: true }", [X], lambda x: -np.sort(-x, 1)[:, :2]),
    by_formula(
        "ArgMax",
        "argmax_param { top_k: 2 out_max_val: true }",
        [TIES],
        lambda x: floats([[[3, 1], [5, 5]], [[0, 2], [7, 3]]]),
    ),
    by_formula("Axpy", "", [noise(2, 4, 1, 1), X, Y], lambda a, x, y: a * x + y),
    by_formula(
        "BatchNorm",
        "batch_norm_param { use_global_stats: false }",
        [X],
        lambda x: (x - x.mean((0, 2, 3), keepdims=True)) / np.sqrt(x.var((0, 2, 3), keepdims=True) + 1e-5),
    ),
    by_formula("BatchReindex", "", [X, floats([1, 0, 1])], lambda x, _: x[[1, 0, 1]]),
    by_formula("Bias", "bias_param { axis: 1 num_axes: 2 }", [X], lambda x, b: x + b[..., None], [noise(4, 7)]),
    by_formula("Bias", "bias_param { axis: 2 }", [X, noise(7)], lambda x, b: x + b[:, None]),
    by_formula("Clip", "clip_param { min: -0.5 max: 1 }", [X], lambda x: x.clip(-0.5, 1)),
    by_formula(
        "Convolution",
        conv("num_output: 2 kernel_size: 1 bias_term: false"),
        [X, Y],
        lambda x, y, w: [np.einsum("nchw,oc->nohw", v, w[..., 0, 0]) for v in (x, y)],
        [noise(2, 4, 1, 1)],
        2,
    ),
    by_formula(
        "Deconvolution",
        conv('num_output: 1 kernel_size: 4 stride: 2 bias_term: false weight_filler { type: "bilinear" }'),
        [floats([[[[16]]]])],
        lambda _: floats([[np.outer([1, 3, 3, 1], [1, 3, 3, 1])]]),
    ),
    by_formula(
        "DepthwiseConvolution",
        conv("num_output: 4 kernel_size: 1 bias_term: false"),
        [X],
        lambda x, w: x * w[:, 0],
        [noise(4, 1, 1, 1)],
    ),
    by_formula("Dropout", "dropout_param { dropout_ratio: 0.25 scale_train: false }", [X], lambda x: x * 0.75),
    by_formula(
        "Embed",
        "embed_param { input_dim: 8 num_output: 4 }",
        [TIES],
        lambda x, w, b: w[x.astype(int)] + b,
        [noise(8, 4), C],
    ),
    by_formula("Filter", "", [X, Y, floats([[0], [2]])], lambda x, y, _: [x[1:], y[1:]], tops=2),
    by_formula(
        "Im2col", conv("kernel_size: 2"), [X], lambda x: windows(x, 2).transpose(0, 1, 4, 5, 2, 3).reshape(2, 16, 6, 5)
    ),
    by_formula(
        "InnerProduct",
        "inner_product_param { num_output: 3 transpose: true bias_term: false }",
        [X],
        lambda x, w: x.reshape(2, -1) @ w,
        [noise(168, 3)],
    ),
    by_formula(
        "Interp",
        "interp_param { shrink_factor: 2 pad_end: -1 }",
        [X],
        lambda x: x[:, :, [0, 2, 5], 0:5:2] + floats([[0], [0.5], [0]]) * (x[:, :, [3], 0:5:2] - x[:, :, [2], 0:5:2]),
    ),
    by_formula("LRN", "lrn_param { local_size: 1 alpha: 0.5 k: 2 }", [X], lambda x: x * (2 + 0.5 * x * x) ** -0.75),
    by_formula(
        "LSTM",
        "recurrent_param { num_output: 3 expose_hidden: true }",
        [noise(4, 2, 5), CONTINUES, noise(2, 6), noise(1, 2, 3), noise(1, 2, 3, seed=1)],
        lstm,
        [noise(12, 5), noise(12), noise(12, 6), noise(12, 3)],
        3,
    ),
    by_formula("Log", "log_param { base: 10 scale: 2 shift: 1 }", [POSITIVE], lambda x: np.log10(2 * x + 1)),
    by_formula("Parameter", "parameter_param { shape { dim: 4 } }", [], lambda w: w, [C]),
    by_formula("Permute", "permute_param { order: 2 }", [X], lambda x: x.transpose(2, 0, 1, 3)),
    pooling(
        "pool: STOCHASTIC kernel_size: 2",
        POSITIVE,
        formula=lambda x: windows(x * x, 2).sum((4, 5)) / windows(x, 2).sum((4, 5)),
    ),
    pooling(
        "pool: 0 kernel_size: 2 stride: 2 round_mode: FLOOR",
        formula=lambda x: windows(x, 2)[:, :, ::2, ::2].max((4, 5)),
    ),
    by_formula(
        "PriorBox",
        "prior_box_param { min_size: 30.9 }",
        [X[:1, :, :1, :1], PICTURE],
        lambda *_: floats([[[1 / 3, 0.25, 2 / 3, 0.75], [0.1] * 4]]),
    ),
    by_formula(
        "RNN",
        "recurrent_param { num_output: 3 }",
        [noise(4, 2, 5), CONTINUES],
        rnn,
        [noise(3, 5), noise(3), noise(3, 3), noise(3, 3, seed=1), noise(3, seed=1)],
    ),
    by_formula("Reduction", "", [POSITIVE], lambda x: x.sum()),
    by_formula(
        "Reduction", "reduction_param { operation: ASUM axis: 1 coeff: 2 }", [X], lambda x: 2 * np.abs(x).sum((1, 2, 3))
    ),
    by_formula("Reduction", "reduction_param { operation: SUMSQ axis: -1 }", [X], lambda x: (x * x).sum(-1)),
    by_formula("Reduction", "reduction_param { operation: MEAN axis: 2 }", [X], lambda x: x.mean((2, 3))),
    by_formula("SPP", "spp_param { pyramid_height: 2 }", [X], pyramid),
    by_formula("Scale", "scale_param { num_axes: 0 }", [X], lambda x, s: x * s, [floats(2)]),
    by_formula("Swish", "swish_param { beta: 2 }", [X], lambda x: x * sigmoid(2 * x)),
    by_formula("Threshold", "threshold_param { threshold: 2 }", [TIES], lambda x: floats(x > 2)),
    by_formula("Tile", "tile_param { axis: 2 tiles: 3 }", [X], lambda x: np.tile(x, (1, 1, 3, 1))),
    by_formula("Upsample", "upsample_param { scale: 3 }", [X], lambda x: x.repeat(3, 2).repeat(3, 3)),
    detections(SSD, images=2, best=0.2)._replace(formula=lambda *_: floats([[[[0] + [-1] * 6, [1] + [-1] * 6]]])),
    by_formula(
        "DetectionOutput",
        "detection_output_param { num_classes: 2 code_type: CORNER_SIZE variance_encoded_in_target: true }",
        [floats([[0.1, 0.2, 0.3, 0.4]]), floats([[0.3, 0.7]]), floats([[[0, 0, 0.5, 0.25], [9, 9, 9, 9]]])],
        lambda *_: floats([[[[0, 1, 0.7, 0.05, 0.05, 0.65, 0.35]]]]),
    ),
    # Slice points are positions, not sizes.
    by_formula(
        "Slice", "", [floats(range(1, 7)).reshape(1, 6, 1, 1)], lambda x: [x[:, :2], x[:, 2:4], x[:, 4:]], tops=3
    ),
    by_formula(
        "Slice",
        "slice_param { slice_point: 1 slice_point: 5 }",
        [floats(range(1, 7)).reshape(1, 6, 1, 1)],
        lambda x: [x[:, :1], x[:, 1:5], x[:, 5:]],
        tops=3,
    ),
    # Padding counts in the divisor, and the overhang beyond it does not.
    pooling(
        "pool: AVE kernel_h: 1 kernel_w: 3 stride_h: 1 stride_w: 2 pad_h: 0 pad_w: 1",
        floats([[[[3, 6, 9, 12]]]]),
        formula=lambda _: floats([[[[3, 9, 6]]]]),
    ),
]


def write(case, folder):
    feeds = {f"x{i}": np.ascontiguousarray(array) for i, array in enumerate(case.bottoms)}
    return one_layer(folder, case.kind, case.parameters, feeds, case.blobs, case.tops), feeds


def check(graph, feeds, expected):
    """Both back ends give what is expected, and so does the model as ONNX in ONNX Runtime."""
    names = [f"y{i}" for i in range(len(expected))]
    for backend in ("reference", "tuned"):
        outputs = ferrule.load(graph, backend=backend, threads=1).run(feeds)
        assert_close([outputs[name] for name in names], expected, name=backend)
    ferrule.convert(graph, graph.with_suffix(".onnx"))
    assert_close(onnxruntime.InferenceSession(graph.with_suffix(".onnx")).run(names, feeds), expected, name="ONNX")


@pytest.mark.judges
@pytest.mark.parametrize("case", BY_OPENCV, ids=lambda case: case.kind)
def test_layer_agrees_with_opencv(case, tmp_path):
    graph, feeds = write(case, tmp_path)
    expected = run_opencv(graph, graph.with_suffix(".caffemodel"), feeds)[: case.tops]
    if case.kind == "DetectionOutput":
        expected = [in_caffes_order(expected[0])]
    check(graph, feeds, expected)


@pytest.mark.parametrize("case", BY_FORMULA, ids=lambda case: case.kind)
def test_layer_agrees_with_its_formula(case, tmp_path):
    expected = case.formula(*case.bottoms, *case.blobs)
    check(*write(case, tmp_path), expected if isinstance(expected, list) else [expected])
