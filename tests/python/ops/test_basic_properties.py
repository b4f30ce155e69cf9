"""The operators that nearly every model has, against ONNX Runtime, with fixed, open and empty sizes."""

import numpy as np
from one_node import holds, ints

INT64 = np.iinfo(np.int64)


def broadcastable(case, shape):
    return [case.pick(size, 1) for size in shape[case.integer(0, len(shape)) :]]


def window(case, rank):
    """Attributes of a sliding window, and input sizes that it fits."""
    kernel = case.integers(rank, 1, 3)
    auto_pad = case.pick("NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    dilations = case.integers(rank, 1, 2 if auto_pad == "NOTSET" else 1)
    attributes = {"kernel_shape": kernel, "strides": case.integers(rank, 1, 3), "dilations": dilations}
    if auto_pad == "NOTSET":
        attributes["pads"] = [case.integer(0, k - 1) for k in kernel * 2]
    else:
        attributes["auto_pad"] = auto_pad
    if auto_pad.startswith("SAME"):  # With a stride beyond the kernel, both judges pad by a negative amount.
        attributes["strides"] = np.minimum(attributes["strides"], kernel).tolist()
    return attributes, [(k - 1) * d + case.integer(1, 6) for k, d in zip(kernel, dilations, strict=True)]


@holds(80)
def test_conv(case):
    attributes, sizes = window(case, case.integer(1, 3))
    groups, inputs, outputs = case.integers(3, 1, 3)
    weights = case.floats(groups * outputs, inputs, *attributes["kernel_shape"])
    bias = case.floats(groups * outputs) if case.flag() else None
    x = case.floats(case.pick(1, 2, 0), groups * inputs, *sizes)
    case.check("Conv", [x], [weights, bias], group=groups, **attributes)


@holds(120)
def test_pools(case):
    attributes, sizes = window(case, case.integer(1, 3))
    if "pads" in attributes:
        attributes["ceil_mode"] = case.flag()
    op, extra = case.pick(
        ("MaxPool", {}),
        ("MaxPool", {"outputs": 2}),
        ("MaxPool", {"outputs": 2, "storage_order": 1}),
        ("AveragePool", {}),
        ("AveragePool", {"count_include_pad": 1}),
        ("LpPool", {}),
        ("LpPool", {"p": 3}),
    )
    case.check(op, [case.floats(case.pick(1, 2), case.integer(1, 3), *sizes)], opset=22, **attributes, **extra)


@holds(100)
def test_conv_transpose(case):
    rank = case.integer(1, 3)
    attributes, _ = window(case, rank)
    groups, inputs, outputs = case.integers(3, 1, 2)
    weights = case.floats(groups * inputs, outputs, *attributes["kernel_shape"])
    attributes["output_padding"] = [case.integer(0, stride - 1) for stride in attributes["strides"]]
    x = case.floats(case.integer(1, 2), groups * inputs, *case.integers(rank, 3, 5))
    bias = case.floats(groups * outputs) if case.flag() else None
    case.check("ConvTranspose", [x], [weights, bias], group=groups, **attributes)


@holds(120)
def test_slice(case):
    shape = case.shape(least=0)
    axes = case.axes(len(shape))
    steps = [case.pick(1, 1, 2, 3, -1, -2, INT64.max) for _ in axes]
    starts = [case.pick(case.integer(-7, 7), INT64.max, INT64.min) for _ in axes]
    # Unlike the standard, ONNX Runtime takes the largest integer for the far end of a backward slice too.
    ends = [case.pick(case.integer(-7, 7), INT64.max if step > 0 else 2**40, INT64.min) for step in steps]
    case.check("Slice", [case.floats(*shape)], [ints(*values) for values in (starts, ends, axes, steps)])


@holds(100)
def test_pad(case):
    mode = case.pick("constant", "edge", "reflect", "wrap")
    shape = case.shape(least=0 if mode == "constant" else 3)
    axes = case.axes(len(shape))
    most = 1 if mode == "reflect" else 6
    pads = [case.integer(-1 if shape[axis] > 3 else 0, most) for axis in axes * 2]
    value = case.floats() if case.flag() else None
    case.check("Pad", [case.floats(*shape)], [ints(*pads), value, ints(*axes)], mode=mode)


@holds(120)
def test_reduce(case):
    op = case.pick("Sum", "Prod", "Min", "Max", "Mean", "L1", "L2", "SumSquare", "LogSumExp")
    shape = case.shape(0, least=1 if op == "Mean" else 0)
    axes = ints(*case.axes(len(shape), least=0))
    case.check(f"Reduce{op}", [case.floats(*shape)], [axes], keepdims=case.flag(), noop_with_empty_axes=case.flag())


@holds(80)
def test_matmul(case):
    batch = case.shape(0, 2, 0, 3)
    rows, depth, columns = (case.pick(1, 2, 7, 17, 0) for _ in range(3))
    left = case.pick([*broadcastable(case, batch), rows, depth], [depth])
    right = case.pick([*broadcastable(case, batch), depth, columns], [depth])
    case.check("MatMul", [case.floats(*left)], [case.floats(*right)])


@holds(100)
def test_broadcasting(case):
    shape = case.shape(0, least=0)
    dtype = case.pick(np.float32, np.float64, np.int32, np.int64)
    x, y = (case.whole(broadcastable(case, shape), 1, 9, dtype) * dtype(case.pick(1, -1)) for _ in range(2))
    op = case.pick("Add", "Sub", "Mul", "Div", "Min", "Max", "Less", "Equal", "Where", "Expand")
    if op == "Expand":
        case.check(op, [np.asarray(x)], [ints(*y.shape)])
    else:
        condition = [case.whole(broadcastable(case, shape), 0, 1, bool)] if op == "Where" else []
        case.check(op, [*condition, np.asarray(x), np.asarray(y)])


@holds(80)
def test_reshape(case):
    shape = case.shape(least=0)
    allowzero = case.flag()
    cut = case.integer(0, len(shape))
    target = [*(case.pick(0, size) if not allowzero else size for size in shape[:cut]), int(np.prod(shape[cut:]))]
    if 0 not in shape and case.flag():
        target[case.axis(len(target))] = -1
    case.check("Reshape", [case.floats(*shape)], [ints(*target)], allowzero=allowzero)


@holds(60)
def test_transpose_tile_and_concat(case):
    shape = case.shape(least=0, most=4)
    x = case.floats(*shape)
    case.check("Transpose", [x], perm=case.random.permutation(len(shape)).tolist())
    case.check("Tile", [x], [case.whole(len(shape), 0, 2)])
    axis = case.axis(len(shape))
    shape[axis] = case.integer(0, 3)
    case.check("Concat", [x, case.floats(*shape), x], axis=axis)
