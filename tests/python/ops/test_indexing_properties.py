"""Indexing, sorting and counting against ONNX Runtime."""

import numpy as np
from one_node import holds, ints


def with_ties(case, shape):
    return case.whole(shape, -3, 3, case.pick(np.float32, np.int32))


def element_indices(case, shape, axis):
    sizes = [case.integer(1, size) for size in shape]
    sizes[axis] = case.integer(0, 6)
    return case.whole(sizes, -shape[axis], shape[axis] - 1)


def coordinates(case, leading, sizes):
    return np.stack([case.whole(leading, -size, size - 1) for size in sizes], -1)


@holds()
def test_gather_and_gather_elements(case):
    shape = case.shape()
    axis = case.axis(len(shape))
    case.check(
        case.pick("Gather", "GatherElements"), [case.floats(*shape), element_indices(case, shape, axis)], axis=axis
    )


@holds()
def test_gather_nd(case):
    shape = case.shape()
    batch = case.integer(0, len(shape) - 1)
    indices = coordinates(case, shape[:batch] + case.shape(0, 2), shape[batch : case.integer(batch + 1, len(shape))])
    case.check("GatherND", [case.floats(*shape), indices], batch_dims=batch)


@holds()
def test_scatter_elements(case):
    shape = case.shape()
    axis = case.axis(len(shape))
    indices = element_indices(case, shape, axis)
    reduction = case.pick("none", "add", "mul", "min", "max")
    case.check(
        "ScatterElements", [case.floats(*shape), indices, case.floats(*indices.shape)], axis=axis, reduction=reduction
    )


@holds()
def test_scatter_nd(case):
    shape, leading = case.shape(), case.shape(0, 2)
    depth = case.integer(1, len(shape))
    inputs = [case.floats(*shape), coordinates(case, leading, shape[:depth]), case.floats(*leading, *shape[depth:])]
    case.check("ScatterND", inputs, reduction=case.pick("none", "add", "mul", "min", "max"))


@holds()
def test_top_k_and_arg_reductions(case):
    shape = case.shape(most=7)
    x, axis = with_ties(case, shape), case.axis(len(shape))
    case.check("TopK", [x], [ints(case.integer(0, shape[axis]))], outputs=2, axis=axis, largest=case.flag())
    case.check(case.pick("ArgMin", "ArgMax"), [x], axis=axis, keepdims=case.flag(), select_last_index=case.flag())
    case.check("Hardmax", [x.astype(np.float32)], axis=axis, opset=case.pick(11, 13))


@holds()
def test_sizes_that_depend_on_data(case):
    shape = case.shape(least=0)
    x, axis = case.whole(shape, 0, 1, np.float32), case.axis(len(shape))
    case.check("NonZero", [x])
    case.check("Compress", [x, case.whole(case.integer(0, shape[axis]), 0, 1, bool)], axis=axis)
    if x.size > 0:
        case.check("Unique", [x], outputs=4, sorted=case.flag(), axis=case.pick(axis, None))


@holds()
def test_cumsum(case):
    shape = case.shape(least=0)
    axis = np.array(case.axis(len(shape)))
    case.check("CumSum", [with_ties(case, shape)], [axis], exclusive=case.flag(), reverse=case.flag())


@holds()
def test_range(case):
    dtype, unit = case.pick((np.int64, 1), (np.int32, 1), (np.float32, 1), (np.float32, 0.25), (np.float64, 0.1))
    numbers = [*case.integers(2, -9, 9), case.pick(1, 2, 3, -1, -4)]
    case.check("Range", [], [np.array(number * unit, dtype) for number in numbers])


@holds()
def test_one_hot_eye_and_triangles(case):
    shape = case.shape(2, least=0)
    x = case.floats(*shape)
    case.check("Trilu", [x], [np.array(case.integer(-6, 6))], upper=case.flag())
    case.check("EyeLike", [case.floats(*shape[:2])], k=case.integer(-3, 3))
    parameters = [np.array(case.integer(1, 4)), case.floats(2)]
    case.check("OneHot", [case.whole(shape, -5, 5)], parameters, axis=case.axis(len(shape) + 1))


@holds()
def test_reverse_sequence(case):
    shape, time = case.shape(2), case.flag()
    lengths = case.whole(shape[1 - time], 1, shape[time])
    case.check("ReverseSequence", [case.floats(*shape), lengths], time_axis=time, batch_axis=1 - time)


@holds(100)
def test_einsum(case):
    sizes = dict(zip("abcD", case.integers(4, 1, 4), strict=True))
    batch = case.shape(0, 2, 1, 3)
    terms = ["".join(case.pick(*sizes) for _ in range(case.integer(0, 3))) for _ in range(case.integer(1, 3))]
    operands = [
        case.floats(*(case.pick(1, size) for size in batch), *(sizes[label] for label in term)) for term in terms
    ]
    equation = ",".join(f"...{term}" for term in terms)
    if case.flag():
        equation += "->..." + "".join(label for label in "cDab" if label in equation and case.flag())
    case.check("Einsum", operands, equation=equation)


@holds()
def test_hardmax(case):
    shape = case.shape()
    case.check("Hardmax", [case.floats(*shape)], axis=case.axis(len(shape)))
