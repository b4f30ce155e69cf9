"""Resampling, normalisation, recurrent layers, detection and spectra against ONNX Runtime."""

import numpy as np
import pytest
from one_node import holds, ints, load, make_model

COORDINATES = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric")


@holds(250)
def test_resize(case):
    x = case.floats(1, 2, *case.integers(2, 2, 9))
    attributes = {"mode": case.pick("nearest", "linear", "cubic"), "axes": [2, 3]}
    attributes["coordinate_transformation_mode"] = case.pick(*COORDINATES)
    if attributes["mode"] == "nearest":
        attributes["nearest_mode"] = case.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
    else:
        attributes["antialias"] = case.flag()
    if attributes["mode"] == "cubic":
        attributes |= {"exclude_outside": case.flag(), "cubic_coeff_a": case.pick(-0.75, -0.5)}
    if case.flag():
        parameters = [None, np.array([case.pick(2, 3, 1, 0.5, 1.5, 0.7, 2.6) for _ in range(2)], np.float32)]
    else:
        parameters = [None, None, ints(*case.integers(2, 3, 14))]
        attributes["keep_aspect_ratio_policy"] = case.pick("stretch", "stretch", "not_larger", "not_smaller")
    case.check("Resize", [x], parameters, **attributes)


def test_nearest_resize_keeps_a_tie_that_float32_would_lose():
    arrays = {"x": np.arange(7, dtype=np.float32), "roi": None, "scales": None, "sizes": ints(2)}
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "round_prefer_ceil"}
    model = load(make_model("Resize", arrays, ["x"], [], 1, 21, attributes))
    assert model.run({"x": arrays["x"]})["out0"].tolist() == [0, 4]


@holds()
def test_resize_of_a_region(case):
    region = np.array([0, 0, *case.random.uniform(-0.2, 0.5, 2), 1, 1, *case.random.uniform(0.5, 1.2, 2)], np.float32)
    parameters = [region, None, ints(1, 2, *case.integers(2, 1, 4))]
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    case.check("Resize", [case.floats(1, 2, 5, 6)], parameters, mode=case.pick("nearest", "linear"), **attributes)


@holds()
def test_old_resize(case):
    op, opset, scales = case.pick(("Upsample", 9, (1, 2, 3, 1.5)), ("Resize", 10, (2, 0.5, 0.6, 1.5)))
    factors = np.array([1, 1, case.pick(*scales), case.pick(*scales)], np.float32)
    x = case.floats(1, 2, *case.integers(2, 2, 7))
    case.check(op, [x], [factors], opset=opset, mode=case.pick("nearest", "linear"))


@holds(80)
def test_grid_sample(case):
    mode = case.pick("linear", "nearest", "cubic")
    rank = 2 if mode == "cubic" else case.integer(2, 3)
    inputs = [case.floats(2, 2, *case.integers(rank, 2, 5)), case.floats(2, *case.integers(rank, 1, 4), rank)]
    padding = case.pick("zeros", "border", "reflection")
    case.check("GridSample", inputs, mode=mode, padding_mode=padding, align_corners=case.flag())


@holds()
def test_blocks_and_center_crop(case):
    size = case.integer(1, 3)
    x = case.floats(case.integer(1, 2), 2 * size * size, *(size * case.integer(1, 2) for _ in range(2)))
    case.check("DepthToSpace", [x], blocksize=size, mode=case.pick("DCR", "CRD"))
    case.check("SpaceToDepth", [x], blocksize=size)
    case.check("CenterCropPad", [x], [ints(*case.integers(2, 1, 7))], axes=[-1, 1])


@holds()
def test_col2im_and_deformable_conv(case):
    kernel, strides, dilations = (case.integers(2, 1, 2) for _ in range(3))
    sizes, pads = case.integers(2, 3, 6), case.integers(4, 0, 1)
    places = [(sizes[i] + pads[i] + pads[i + 2] - (kernel[i] - 1) * dilations[i] - 1) // strides[i] + 1 for i in (0, 1)]
    window = {"strides": strides, "dilations": dilations, "pads": pads}
    taps = kernel[0] * kernel[1]
    case.check("Col2Im", [case.floats(2, 3 * taps, places[0] * places[1])], [ints(*sizes), ints(*kernel)], **window)
    groups, offset_groups = case.integers(2, 1, 2)
    parameters = [
        case.floats(6, 4 // groups, *kernel),
        case.floats(2, offset_groups * taps * 2, *places),
        case.floats(6),
        case.floats(2, offset_groups * taps, *places),
    ]
    case.check(
        "DeformConv", [case.floats(2, 4, *sizes)], parameters, group=groups, offset_group=offset_groups, **window
    )


@holds()
def test_normalizations(case):
    groups = case.integer(1, 3)
    x = case.floats(case.integer(1, 2), groups * case.integer(1, 3), *case.integers(2, 2, 4))
    factors = [case.floats(x.shape[1]) for _ in range(2)]
    case.check("InstanceNormalization", [x], factors, epsilon=0.01)
    case.check("GroupNormalization", [x], factors, num_groups=groups)
    case.check("LpNormalization", [x], axis=case.axis(4), p=case.integer(1, 2))
    case.check("LRN", [x], size=case.pick(1, 3, 5), alpha=0.5, bias=2.0)
    case.check("GlobalLpPool", [x], p=case.integer(1, 3))


@holds(150)
def test_recurrent(case):
    op, gates, functions = case.pick(("LSTM", 4, 3), ("GRU", 3, 2), ("RNN", 1, 1))
    direction = case.pick("forward", "reverse", "bidirectional")
    directions = 2 if direction == "bidirectional" else 1
    steps, batch, features, hidden = case.integers(4, 1, 4)

    def perhaps(*shape):
        return case.floats(directions, *shape) if case.flag() else None

    parameters = [
        case.floats(directions, gates * hidden, features) / 2,
        case.floats(directions, gates * hidden, hidden) / 2,
        perhaps(2 * gates * hidden),
        case.whole(batch, 0, steps, np.int32) if case.flag() else None,
        perhaps(batch, hidden),
    ]
    attributes = {"direction": direction, "hidden_size": hidden, "clip": case.pick(None, 0.7)}
    if op == "LSTM":
        parameters += [perhaps(batch, hidden), perhaps(3 * hidden)]
        attributes["input_forget"] = case.flag()
    if op == "GRU":
        attributes["linear_before_reset"] = case.flag()
    if case.flag():
        attributes["activations"] = [
            case.pick("Sigmoid", "Tanh", "Softsign", "Relu") for _ in range(functions * directions)
        ]
    case.check(op, [case.floats(steps, batch, features)], parameters, outputs=3 if op == "LSTM" else 2, **attributes)


@holds()
def test_gate_functions_with_parameters(case):
    names = [case.pick("HardSigmoid", "Affine", "ScaledTanh", "LeakyRelu", "Elu", "Tanh") for _ in range(3)]
    attributes = {"activations": names, "activation_alpha": [0.3, 0.6, 0.9], "activation_beta": [0.4, 0.1, 0.7]}
    case.check(
        "LSTM", [case.floats(2, 2, 3)], [case.floats(1, 8, 3), case.floats(1, 8, 2)], hidden_size=2, **attributes
    )


@holds(60)
def test_non_max_suppression(case):
    images, classes, count = case.integer(1, 2), case.integer(1, 3), case.integer(0, 20)
    boxes = case.whole((images, count, 4), 0, 5, np.float32)
    scores = case.whole((images, classes, count), 0, 8, np.float32) / 8
    thresholds = [np.array([case.pick(0, 0.25, 0.5)], np.float32) if case.flag() else None for _ in range(2)]
    case.check(
        "NonMaxSuppression",
        [boxes, scores],
        [ints(case.pick(3, 100, 2**63 - 1, 0)), *thresholds],
        center_point_box=case.flag(),
    )


@holds(60)
def test_region_pooling(case):
    x = case.floats(2, 2, *case.integers(2, 2, 8))
    starts = case.floats(3, 2) * 2 + 2
    corners = np.hstack([starts, starts + abs(case.floats(3, 2)) * 5])
    images, cells, scale = case.whole(3, 0, 1), case.integers(2, 1, 3), case.pick(1.0, 0.5)
    attributes = {
        "mode": case.pick("avg", "max"),
        "sampling_ratio": case.integer(0, 2),
        "coordinate_transformation_mode": case.pick("half_pixel", "output_half_pixel"),
    }
    case.check(
        "RoiAlign",
        [x, corners, images],
        output_height=cells[0],
        output_width=cells[1],
        spatial_scale=scale,
        **attributes,
    )
    regions = np.hstack([images[:, None].astype(np.float32), corners])
    case.check("MaxRoiPool", [x, regions], pooled_shape=cells, spatial_scale=scale)


@holds(60)
def test_spectra(case):
    inverse, onesided = case.flag(), case.flag()
    parts = 1 + inverse if onesided else case.integer(1, 2)
    length = np.array(case.integer(1, 40)) if case.flag() else None
    x = case.floats(2, case.integer(2, 33), 3, parts)
    case.check("DFT", [x], [length, np.array(case.pick(1, -2))], inverse=inverse, onesided=onesided)
    frame = case.integer(2, 12)
    parameters = [np.array(case.integer(1, 5)), case.floats(frame), np.array(frame)]
    case.check("STFT", [case.floats(2, case.integer(12, 30), 1)], parameters, onesided=onesided)


@holds(20)
def test_determinant(case):
    size = case.integer(1, 4)
    case.check("Det", [case.floats(*case.shape(0, 2), size, size)])


def draws(op, x, **attributes):
    """Two runs of a random operator."""
    model = load(make_model(op, {"x": x}, ["x"], ["x"], 1, 21, attributes))
    return [model.run({"x": x})["out0"] for _ in range(2)]


@pytest.mark.parametrize(
    ("op", "attributes", "mean", "deviation"),
    [
        ("RandomUniformLike", {"low": 1.0, "high": 4.0}, 2.5, 0.75**0.5),
        ("RandomNormalLike", {"mean": -1.0, "scale": 0.5}, -1, 0.5),
        ("Bernoulli", {}, 0.2, 0.4),
    ],
)
def test_random_numbers_have_their_moments_and_follow_their_seed(op, attributes, mean, deviation):
    x = np.full(40_000, 0.2, np.float32)
    first, second = draws(op, x, seed=3.0, **attributes)
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.02)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.02
    np.testing.assert_array_equal(draws(op, x, seed=3.0, **attributes)[0], first)
    assert not np.array_equal(draws(op, x, **attributes)[0], draws(op, x, **attributes)[0])


def test_multinomial_follows_its_logits():
    logits = np.array([[0, -np.inf, np.log(3)]], np.float32)
    classes = draws("Multinomial", logits, sample_size=20_000, seed=1.0)[0]
    assert np.bincount(classes[0]) / classes.size == pytest.approx([0.25, 0, 0.75], abs=0.01)
