"""The operator sweep's trials of operators on plain arrays, by family: elementwise, reducing, moving and indexing."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from onnx import helper

from bench.case import Array, Shape
from bench.trial import Drawn, Fed, Trial, weights

FLOATS = ("float32", "float16", "float64")
INTEGERS = ("int32", "int64", "uint8", "int8")
NUMBERS = FLOATS + INTEGERS
WIDTHS = ("float32", "float16", "int64", "uint8")
"""A type of each size, for operators that only move elements."""

SMALL, MEDIUM, LARGE = (4, 61), (3, 67, 331), (1, 64, 112, 112)
SIZES = (SMALL, MEDIUM, LARGE)
BROADCASTS = [
    (MEDIUM, ()),
    ((2, 128, 768), (768,)),
    ((1, 96, 28, 28), (96, 1, 1)),
    ((224, 224, 3), (3,)),
    ((20000, 4), (20000, 1)),
    ((300, 1), (1, 257)),
    ((2, 12, 77, 77), (2, 1, 1, 77)),
    ((150, 1, 2), (1, 300, 2)),
]
REDUCTIONS = [
    (SMALL, [1]),
    (MEDIUM, [0, 1, 2]),
    ((256, 768), [1]),
    ((256, 768), [0]),
    ((30000, 3), [1]),
    ((30000, 3), [0]),
    ((2, 256, 14, 14), [2, 3]),
    ((1, 21, 129, 129), [1]),
    ((8, 32, 19, 19), [0, 2, 3]),
    ((1, 8400, 80), [2]),
    ((5000, 17, 2), [1]),
    ((1, 3, 1024, 1024), [0, 1, 2, 3]),
]


def _number(value: float, dtype: str = "float32") -> Array:
    return np.array(value, dtype)


def _onnx_type(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _indices(shape: Shape, count: int) -> Drawn:
    return Drawn(shape, "int64", 0, count)


def unary() -> Iterator[Trial]:
    for operator, dtype, shape in product(["Abs", "Neg", "Relu", "Sign"], NUMBERS, (SMALL, MEDIUM)):
        if dtype != "uint8" or operator in ("Abs", "Sign"):
            yield Trial(operator, Drawn(shape, dtype))
    for operator, dtype in product(["Floor", "Ceil", "Round", "Reciprocal", "Sqrt"], FLOATS):
        yield Trial(operator, Drawn(MEDIUM, dtype, 0.1, 9))
    for dtype, shape in product(NUMBERS, SIZES):
        yield Trial("Clip", Drawn(shape, dtype), _number(1, dtype), _number(6, dtype))


def functions() -> Iterator[Trial]:
    for operator, dtype, shape in product(["Exp", "Log", "Sigmoid", "Tanh", "Erf", "Sin", "Cos"], FLOATS, SIZES):
        yield Trial(operator, Drawn(shape, dtype, 0.01, 5))
    for operator in ["Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Atanh"]:
        yield Trial(operator, Drawn(MEDIUM, "float32", -0.9, 0.9))
    yield Trial("Acosh", Drawn(MEDIUM, "float32", 1, 9))
    for dtype, exponent in product(FLOATS, (2, 3, 0.5, 1.7)):
        yield Trial("Pow", Drawn(MEDIUM, dtype, 0.1, 4), _number(exponent, dtype))
    for dtype in ("float32", "int32", "int64"):
        yield Trial("Pow", Drawn(MEDIUM, dtype, 1, 9), Drawn(MEDIUM, dtype, 0, 4))


def activation() -> Iterator[Trial]:
    operators = ["LeakyRelu", "Elu", "Selu", "Celu", "HardSigmoid", "HardSwish", "Softplus", "Softsign", "Mish", "Gelu"]
    for operator in [*operators, "ThresholdedRelu", "Shrink"]:
        yield from (Trial(operator, Drawn(shape)) for shape in SIZES)
        if operator != "Celu":
            yield Trial(operator, Drawn(MEDIUM, "float16"))
    for dtype in FLOATS:
        yield Trial("Gelu", Drawn(MEDIUM, dtype), approximate="tanh")
        yield Trial("PRelu", Drawn((1, 64, 28, 28), dtype), weights(64, 1, 1, dtype=dtype))


def arithmetic() -> Iterator[Trial]:
    for dtype in NUMBERS:
        for operator, shape in [*product(["Add"], SIZES), *product(["Sub", "Mul", "Max", "Min"], [MEDIUM])]:
            yield Trial(operator, Drawn(shape, dtype), Drawn(shape, dtype))
        for divisor in (Drawn(MEDIUM, dtype, 1, 50), _number(7, dtype)):
            yield Trial("Div", Drawn(MEDIUM, dtype), divisor)
            yield Trial("Mod", Drawn(MEDIUM, dtype), divisor, fmod=int(dtype in FLOATS))
    for (first, second), dtype in product(BROADCASTS, WIDTHS):
        yield Trial("Mul", Drawn(first, dtype), Drawn(second, dtype))
    for operator in ("Sum", "Mean", "Max"):
        yield Trial(operator, *[Drawn(MEDIUM)] * 4)


def comparison() -> Iterator[Trial]:
    for operator, dtype in product(["Equal", "Less", "GreaterOrEqual"], NUMBERS):
        yield from (Trial(operator, Drawn(shape, dtype), Drawn(shape, dtype)) for shape in (SMALL, MEDIUM))
    for (first, second), dtype in product(BROADCASTS, ("float32", "int64")):
        yield Trial("Greater", Drawn(first, dtype), Drawn(second, dtype))
    for operator, dtype in product(["IsNaN", "IsInf"], FLOATS):
        yield Trial(operator, Drawn(MEDIUM, dtype))


def logic() -> Iterator[Trial]:
    for shape in SIZES:
        yield Trial("Not", Drawn(shape, "bool"))
        yield from (Trial(operator, Drawn(shape, "bool"), Drawn(shape, "bool")) for operator in ("And", "Or", "Xor"))
    yield Trial("And", Drawn((2, 1, 256, 256), "bool"), Drawn((2, 1, 1, 256), "bool"))
    for dtype in INTEGERS:
        yield Trial("BitwiseNot", Drawn(MEDIUM, dtype))
        yield from (Trial(f"Bitwise{name}", Drawn(MEDIUM, dtype), Drawn(MEDIUM, dtype)) for name in ("And", "Xor"))
    for dtype, direction in product(("uint8", "uint32", "uint64"), ("LEFT", "RIGHT")):
        yield Trial("BitShift", Drawn(MEDIUM, dtype), Drawn(MEDIUM, dtype, 0, 8), direction=direction)


def where() -> Iterator[Trial]:
    for dtype in NUMBERS:
        yield from (Trial("Where", Drawn(shape, "bool"), Drawn(shape, dtype), Drawn(shape, dtype)) for shape in SIZES)
        yield Trial("Where", Drawn((1, 1, 77, 77), "bool"), Drawn((2, 12, 77, 77), dtype), _number(0, dtype))
        yield Trial("Where", Drawn((5000, 1), "bool"), Drawn((5000, 4), dtype), Drawn((4,), dtype))


def cast() -> Iterator[Trial]:
    for source, target in product((*NUMBERS, "bool"), repeat=2):
        if source != target:
            values = Drawn(MEDIUM, source) if source == "bool" else Drawn(MEDIUM, source, 0, 100)
            yield Trial("Cast", values, title=f"Cast to {target}", to=_onnx_type(target))
    pairs = [("uint8", "float32"), ("int64", "float32"), ("float32", "float16"), ("int64", "bool")]
    for (source, target), shape in product(pairs, (SMALL, LARGE)):
        yield Trial("Cast", Drawn(shape, source), title=f"Cast to {target}", to=_onnx_type(target))


def quantize() -> Iterator[Trial]:
    for dtype in ("uint8", "int8"):
        for shape in SIZES:
            yield Trial("QuantizeLinear", Drawn(shape), _number(0.02), _number(3, dtype), slack=1)
            yield Trial("DequantizeLinear", Drawn(shape, dtype), _number(0.02), _number(3, dtype))
        for shape in ((1, 96, 28, 28), (700, 96)):
            scales, zeros = Drawn((96,), "float32", 0.01, 0.03, True), Drawn((96,), dtype, 0, 9, True)
            yield Trial("QuantizeLinear", Drawn(shape), scales, zeros, axis=1, slack=1)
            yield Trial("DequantizeLinear", Drawn(shape, dtype), scales, zeros, axis=1)
    yield Trial("DequantizeLinear", Drawn(MEDIUM, "int32"), _number(0.02))
    yield from (Trial("DynamicQuantizeLinear", Drawn(shape), outputs=3, slack=1) for shape in SIZES)


def chains() -> Iterator[Trial]:
    """Several operators as exporters leave them, where an engine may fuse."""
    nodes = "f = Cast<to=1>(x0) c = Sub(f, x1) s = Div(c, x2) y0 = Transpose<perm=[0,3,1,2]>(s)"
    yield Trial(nodes, Drawn((1, 224, 224, 3), "uint8"), weights(3), _number(58), title="normalise a picture")
    nodes = "s = Mul(x0, x1) c = Clip(s, x2, x1) b = Cast<to=2>(c) y0 = Transpose<perm=[0,2,3,1]>(b)"
    yield Trial(nodes, Drawn((1, 3, 256, 256)), _number(255), _number(0), title="write a picture")
    nodes = "f = Cast<to=1>(x0) n = Sub(x1, f) m = Mul(n, x2) y0 = Add(x3, m)"
    mask, scores = Drawn((2, 1, 1, 128), "int64", 0, 2), Drawn((2, 12, 128, 128))
    yield Trial(nodes, mask, _number(1), _number(-10000), scores, title="add a mask")
    for dtype in ("float32", "float16", "int64"):
        nodes = "g = Greater(x0, x1) l = Less(x0, x2) b = And(g, l) y0 = Where(b, x0, x1)"
        yield Trial(nodes, Drawn(MEDIUM, dtype), _number(0, dtype), _number(1, dtype), title="keep a band")
    for dtype in FLOATS:
        nodes = "s = Sigmoid(x0) a = Mul(x0, s) y0 = Mul(a, x1)"
        yield Trial(nodes, Drawn((64, 1408), dtype), Drawn((64, 1408), dtype), title="gate")
        nodes = "a, b = Split<axis=-1, num_outputs=2>(x0) n = Neg(b) r = Concat<axis=-1>(n, a) "
        nodes += "c = Mul(x0, x1) s = Mul(r, x2) y0 = Add(c, s)"
        yield Trial(nodes, Drawn((1, 8, 128, 64), dtype), *[Drawn((128, 64), dtype)] * 2, title="rotate halves")


def reduce() -> Iterator[Trial]:
    for (shape, axes), operator in product(REDUCTIONS, ["ReduceSum", "ReduceMean", "ReduceMax"]):
        yield Trial(operator, Drawn(shape, "float32", 0, 2), axes)
    others = ["ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp", "ReduceProd"]
    for shape, axes in REDUCTIONS[2:5]:
        yield from (Trial(operator, Drawn(shape, "float32", 0.9, 1.1), axes) for operator in others)
        for dtype in (*NUMBERS[1:], "bool"):
            yield Trial("ReduceMax", Drawn(shape, dtype), axes)
        for operator, dtype in product(["ReduceSum", "ReduceMean"], NUMBERS[1:5]):
            yield Trial(operator, Drawn(shape, dtype), axes)


def argmax() -> Iterator[Trial]:
    for shape, axes in [*REDUCTIONS, ((1, 50257), [1])]:
        if len(axes) == 1:
            yield from (Trial(operator, Drawn(shape), axis=axes[0]) for operator in ("ArgMax", "ArgMin"))
    for dtype, axis in product(NUMBERS[1:], (0, 1)):
        yield Trial("ArgMax", Drawn((256, 768), dtype), axis=axis)
    yield Trial("ArgMax", Drawn((256, 768)), axis=1, select_last_index=1)
    yield Trial("Hardmax", Drawn((256, 768)))


def cumsum() -> Iterator[Trial]:
    for (shape, axes), dtype in product(REDUCTIONS[:6], ("float32", "float64", "int32", "int64")):
        if len(axes) == 1:
            yield Trial("CumSum", Drawn(shape, dtype, 0, 9), _number(axes[0], "int64"))
    yield Trial("CumSum", Drawn((256, 768)), _number(0, "int64"), reverse=1)
    yield Trial("CumSum", Drawn((256, 768)), _number(1, "int64"), exclusive=1, reverse=1)


def softmax() -> Iterator[Trial]:
    shapes = [(SMALL, 1), ((1, 50257), 1), ((12, 128, 128), 2), ((30000, 2), 1), ((3000, 21), 1), ((256, 768), 0)]
    for operator in ("Softmax", "LogSoftmax"):
        for shape, axis in [*shapes, ((1, 21, 129, 129), 1), ((1, 4, 16, 8400), 2), ((10, 4099), 0)]:
            yield Trial(operator, Drawn(shape), axis=axis)
        yield from (Trial(operator, Drawn((12, 128, 128), dtype)) for dtype in FLOATS[1:])


def norms() -> Iterator[Trial]:
    def factors(count: int, size: int, dtype: str = "float32") -> list[Drawn]:
        return [Drawn((size,), dtype, 0.5, 1.5, True)] * count

    for shape, dtype in [
        *product([SMALL, (3136, 96), (9000, 7), (1, 4096)], FLOATS[:1]),
        *product([(128, 768)], FLOATS),
    ]:
        yield Trial("LayerNormalization", Drawn(shape, dtype), *factors(2, shape[1], dtype))
        yield Trial("RMSNormalization", Drawn(shape, dtype), *factors(1, shape[1], dtype), opset=23)
        yield from (Trial("LpNormalization", Drawn(shape, dtype), p=p) for p in (1, 2))
    pictures = [(1, 64, 56, 56), (4, 512, 7, 7), (1, 32, 1001)]
    for picture, dtype in [*product(pictures, FLOATS[:1]), (pictures[0], "float16")]:
        yield Trial("BatchNormalization", Drawn(picture, dtype), *factors(4, picture[1], dtype))
        yield Trial("InstanceNormalization", Drawn(picture, dtype), *factors(2, picture[1], dtype))
        yield Trial("GroupNormalization", Drawn(picture, dtype), *factors(2, picture[1], dtype), num_groups=8)
    yield Trial("MeanVarianceNormalization", Drawn((2, 64, 28, 28)))
    yield Trial("LRN", Drawn((1, 96, 27, 27)), size=5)


def _of_each_width(operator: str, shape: Shape, *constants: Any, **attributes: Any) -> Iterator[Trial]:
    return (Trial(operator, Drawn(shape, dtype), *constants, **attributes) for dtype in WIDTHS)


def transpose() -> Iterator[Trial]:
    for shape, order in [
        (SMALL, [1, 0]),
        ((1024, 1024), [1, 0]),
        ((331, 257), [1, 0]),
        ((1, 3, 224, 224), [0, 2, 3, 1]),
        ((1, 224, 224, 3), [0, 3, 1, 2]),
        ((1, 85, 40, 40), [0, 2, 3, 1]),
        ((2, 128, 12, 64), [0, 2, 1, 3]),
        ((2, 128, 12, 64), [0, 2, 3, 1]),
        ((1, 2, 58, 28, 28), [0, 2, 1, 3, 4]),
        ((9000, 3, 4), [0, 2, 1]),
        ((1, 100, 100, 10), [0, 3, 1, 2]),
        ((7, 5, 9, 11, 6, 3), [3, 1, 5, 0, 4, 2]),
    ]:
        yield from _of_each_width("Transpose", shape, perm=order)
    for mode, (shape, block) in product(("DCR", "CRD"), [((1, 64, 56, 56), 2), ((1, 27, 100, 100), 3)]):
        yield from _of_each_width("DepthToSpace", shape, blocksize=block, mode=mode)
    yield from _of_each_width("SpaceToDepth", (1, 16, 112, 112), blocksize=2)


def slicing() -> Iterator[Trial]:
    for shape, *bounds in [
        (SMALL, [1], [40], [1]),
        (LARGE, [16], [48], [1]),
        (LARGE, [1, 1], [-1, -1], [2, 3]),
        ((1, 3, 320, 320), [0, 1], [320, 320], [2, 3], [2, 2]),
        ((25200, 85), [0], [4], [1]),
        ((25200, 6), [4], [5], [1]),
        (MEDIUM, [-1], [-1000], [2], [-1]),
        ((224, 224, 3), [-1], [-1000], [2], [-1]),
    ]:
        yield from _of_each_width("Slice", tuple(shape), *bounds)
    for shape, axis, parts in [
        (SMALL, 0, 2),
        ((128, 2304), 1, 3),
        (LARGE, 1, 2),
        ((20000, 4), 1, 4),
        ((64, 999), 0, 64),
    ]:
        yield from _of_each_width("Split", shape, axis=axis, num_outputs=parts, outputs=parts)


def concat() -> Iterator[Trial]:
    parts = [(SMALL, 1, 2), ((1, 64, 56, 56), 1, 3), ((20000, 1), 1, 4), ((9000, 2), 1, 2), ((12, 40, 33), 2, 30)]
    for (shape, axis, count), dtype in product(parts, WIDTHS):
        yield Trial("Concat", *[Drawn(shape, dtype)] * count, title=f"Concat of {count}", axis=axis)
    for dtype in WIDTHS:
        yield Trial("Concat", Drawn((1, 12, 255, 64), dtype), Drawn((1, 12, 1, 64), dtype), axis=2)


def pad() -> Iterator[Trial]:
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield from _of_each_width("Pad", (1, 32, 56, 56), [0, 0, 1, 1] * 2, mode=mode)
        for shape, pads in [
            (SMALL, [1, 2]),
            ((1, 200, 200, 3), [0, 3, 3, 0]),
            ((1, 48000), [0, 200]),
            ((9000, 3), [0, 1]),
        ]:
            yield Trial("Pad", Drawn(shape), pads * 2, mode=mode)


def repeat() -> Iterator[Trial]:
    for shape, repeats in [(SMALL, [2, 3]), ((1, 128, 64), [12, 1, 1]), ((9000, 1), [1, 4]), ((33, 7, 5), [3, 4, 9])]:
        yield from _of_each_width("Tile", shape, repeats)
    for shape, target in [
        ((1, 61), [4, 61]),
        ((2, 1, 1, 256), [2, 1, 256, 256]),
        ((9000, 1), [9000, 4]),
        ((), [99, 999]),
    ]:
        yield from _of_each_width("Expand", shape, target)
    yield from _of_each_width("Expand", (4, 1, 128, 64), [4, 4, 128, 64])
    for dtype, count in product(("float32", "int32", "int64"), (100, 100000)):
        yield Trial("Range", _number(0, dtype), Fed(_number(count, dtype)), _number(1, dtype))
    yield from (Trial("ConstantOfShape", Fed(np.array(shape))) for shape in SIZES)
    yield from _of_each_width("Reshape", LARGE, [64, -1])


def gather() -> Iterator[Trial]:
    yield Trial("GatherElements", Drawn((256, 768)), Drawn((256, 300), "int32", 0, 768), axis=1)
    yield Trial("Gather", weights(30000, 384), _indices((8, 128), 30000))
    for dtype in WIDTHS:
        for shape, indices, axis in [
            (SMALL, (3,), 0),
            ((5000, 64), (2000,), 0),
            ((50000,), (30000,), 0),
            ((9000, 4), (5000,), 0),
            ((256, 768), (100,), 1),
            ((20000, 6), (), 1),
            ((224, 224, 3), (3,), 2),
        ]:
            yield Trial("Gather", Drawn(shape, dtype), _indices(indices, shape[axis]), axis=axis)
        for shape, indices, axis in [(SMALL, SMALL, 1), ((256, 768), (256, 300), 1), ((1, 8400, 4), (1, 3000, 4), 1)]:
            yield Trial("GatherElements", Drawn(shape, dtype), _indices(indices, shape[axis]), axis=axis)
        for shape, indices, batches in [
            ((200, 200), (20000, 2), 0),
            ((64, 64, 32), (3000, 2), 0),
            ((8, 500, 64), (8, 99, 1), 1),
        ]:
            yield Trial("GatherND", Drawn(shape, dtype), _indices(indices, shape[1]), batch_dims=batches)


def scatter() -> Iterator[Trial]:
    def distinct(count: int, size: int) -> Array:
        return np.random.default_rng(0).permutation(size)[:count]

    for dtype, reduction in [*product(WIDTHS, ["none"]), *product(("float32", "int64"), ("add", "max"))]:
        for shape, count in [(SMALL, 9), ((256, 768), 100)]:
            columns = np.tile(distinct(count, shape[1]), (shape[0], 1))
            operands = Drawn(shape, dtype), Fed(columns), Drawn(columns.shape, dtype)
            yield Trial("ScatterElements", *operands, axis=1, reduction=reduction)
        rows = Fed(distinct(1000, 3000)[:, None])
        yield Trial("ScatterND", Drawn((3000, 64), dtype), rows, Drawn((1000, 64), dtype), reduction=reduction)
        points = Fed(np.stack(np.divmod(distinct(20000, 90000), 300), 1))
        yield Trial("ScatterND", Drawn((300, 300), dtype), points, Drawn((20000,), dtype), reduction=reduction)
    edges = _indices((5000, 32), 1000)
    yield Trial("ScatterElements", Drawn((1000, 32)), edges, Drawn(edges.shape), reduction="add")


def selection() -> Iterator[Trial]:
    for shape, dtype in product((SMALL, (70000,), MEDIUM), ("bool", "float32", "int64")):
        yield Trial("NonZero", Drawn(shape, dtype, 0, 2))
    yield Trial("NonZero", Fed(np.random.default_rng(0).random((80, 8400)) < 0.001))
    for dtype in WIDTHS:
        yield Trial("Compress", Drawn((9000, 6), dtype), Drawn((9000,), "bool"), axis=0)
        yield Trial("Compress", Drawn((70000,), dtype), Drawn((70000,), "bool"))
    for shape, dtype, upper in product((SMALL, (512, 512), (500, 9, 9)), ("float32", "int64", "bool"), (0, 1)):
        yield Trial("Trilu", Drawn(shape, dtype), upper=upper)
    for (count, depth), dtype, axis in product([(16, 10), (512, 1000), (30000, 4)], ("float32", "int64"), (0, -1)):
        yield Trial("OneHot", _indices((count,), depth), [depth], np.array([0, 1], dtype), axis=axis)
    for shape, dtype in product([(200,), (30000,)], ("float32", "int64", "int8")):
        yield Trial("Unique", Drawn(shape, dtype), outputs=4)
    yield Trial("ReverseSequence", Drawn((100, 16, 128)), Drawn((16,), "int64", 1, 101))
    yield Trial("EyeLike", Drawn((300, 300)))


FAMILIES: list[Callable[[], Iterator[Trial]]] = [
    *(unary, functions, activation, arithmetic, comparison, logic, where, cast, quantize, chains),
    *(reduce, argmax, cumsum, softmax, norms),
    *(transpose, slicing, concat, pad, repeat, gather, scatter, selection),
]
