"""Trials whose operator, type, shape and settings are drawn at random, so that no kernel was tuned to them."""

import math
import random
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

import numpy as np
from onnx import helper

from bench.arrays import NUMBERS, WIDTHS
from bench.case import Shape
from bench.trial import Drawn, Fed, Trial, weights

MOST_PRODUCTS = 2e8
"""A layer with more multiply-adds is drawn again."""


class Dice(random.Random):
    def size(self, low: float, high: float) -> int:
        """Each doubling is as likely as the next."""
        return round(math.exp(self.uniform(math.log(low), math.log(high))))

    def shape(self, least_rank: int = 1, most_rank: int = 4, elements: int | None = None) -> Shape:
        shares = [self.random() ** 2 for _ in range(self.randint(least_rank, most_rank))]
        elements = elements or self.size(2e4, 1e6)
        return tuple(round(elements ** (share / sum(shares))) for share in shares)

    def usually(self, usual: Any, *others: Any) -> Any:
        return usual if self.random() < 0.6 else self.choice(others)

    def real(self) -> str:
        return str(self.usually("float32", "float32", "float16", "float64"))

    def number(self) -> str:
        return str(self.usually("float32", *NUMBERS))

    def axis(self, shape: Shape) -> int:
        return self.randrange(len(shape))

    def narrowed(self, shape: Shape) -> Shape:
        """A shape that broadcasts to this one."""
        return tuple(self.usually(size, 1) for size in shape)[self.usually(0, self.axis(shape)) :]

    def picture(self, axes: int, channels: int, elements: int | None = None) -> Shape:
        batch = self.usually(1, 1, 2, 5, 16)
        side = max((elements or self.size(2e4, 6e5)) / batch / channels, 7**axes) ** (1 / axes)
        return batch, channels, *(round(side * self.uniform(1, 1.3)) for _ in range(axes))

    def channels(self) -> int:
        return int(self.usually(self.size(1, 48) * 8, 1, 3, self.size(2, 300)))


def _with(shape: Shape, axis: int, size: int) -> Shape:
    return *shape[:axis], size, *shape[axis + 1 :]


def elementwise(d: Dice) -> Trial:
    shape, dtype = d.shape(), d.number()
    operator = d.choice(["Add", "Sub", "Mul", "Div", "Max", "Min", "Less", "Equal", "Where", "Pow", "PRelu"])
    operands = [Drawn(d.usually(shape, d.narrowed(shape)), dtype, 1, 4), Drawn(d.narrowed(shape), dtype, 1, 4)]
    if operator == "PRelu":  # Only its slope may broadcast.
        operands[0] = Drawn(shape, dtype)
    return Trial(operator, *([Drawn(d.narrowed(shape), "bool")] if operator == "Where" else []), *operands)


def reduction(d: Dice) -> Trial:
    shape, dtype = d.shape(), d.number()
    axes = sorted(d.sample(range(len(shape)), d.usually(1, d.randint(1, len(shape)))))
    kind = d.choice(["Sum", "Mean", "Max", "Min", "Sum", "Mean", "Max", "L2", "SumSquare", "LogSumExp"])
    if kind == "LogSumExp":  # ONNX Runtime rounds each term to an integer type.
        dtype = "float32"
    return Trial("Reduce" + kind, Drawn(shape, dtype, 0, 0.1 if "float" in dtype else 9), axes, bound=2e-3)


def along_an_axis(d: Dice) -> Trial:
    shape = d.shape()
    axis = d.axis(shape)
    match d.choice(["Softmax", "Softmax", "LogSoftmax", "ArgMax", "CumSum", "TopK", "LpNormalization"]):
        case "ArgMax":
            return Trial("ArgMax", Drawn(shape, d.number()), axis=axis, select_last_index=d.usually(0, 0, 1))
        case "CumSum":
            flags: dict[str, Any] = {"reverse": d.usually(0, 1), "exclusive": d.usually(0, 1)}
            return Trial(
                "CumSum", Drawn(shape, d.choice(["float32", "float64", "int64"]), 0, 9), np.array(axis), **flags
            )
        case "TopK":
            most = d.size(1, min(shape[axis], 1000))
            return Trial("TopK", Drawn(shape, d.number()), [most], axis=axis, largest=d.usually(1, 0), outputs=2)
        case operator:
            return Trial(operator, Drawn(shape, d.real()), axis=axis, bound=2e-3)


def norm(d: Dice) -> Trial:
    operator = d.choice(["Layer", "RMS", "Batch", "Instance", "Group"]) + "Normalization"
    dtype, groups = d.real(), d.size(1, 32)
    if operator.startswith(("Layer", "RMS")):
        shape = d.size(1, 3000), d.size(4, 1000)
    else:
        shape = d.picture(d.usually(2, 1, 3), groups * d.size(1, 16))  # type: ignore[assignment]
    factors = [Drawn((shape[1],), dtype, 0.5, 1.5, True)] * {"R": 1, "B": 4}.get(operator[0], 2)
    settings: dict[str, Any] = {"num_groups": groups} if operator[0] == "G" else {}
    return Trial(operator, Drawn(shape, dtype), *factors, opset=23 if operator[0] == "R" else 21, **settings)


def movement(d: Dice) -> Trial:
    shape, dtype = d.shape(2, 5), d.usually("float32", *WIDTHS)
    x, axis, rank = Drawn(shape, dtype), d.axis(shape), len(shape)
    match d.choice(["Transpose", "Transpose", "Slice", "Concat", "Split", "Pad", "Tile", "Expand", "Trilu"]):
        case "Transpose":
            return Trial("Transpose", x, perm=d.sample(range(rank), rank))
        case "Slice":
            steps = [d.usually(1, 1, 1, 2, 3, -1) for _ in shape]
            starts = [-1 if step < 0 else d.usually(0, size // 4) for size, step in zip(shape, steps, strict=True)]
            return Trial("Slice", x, starts, [step * 10**6 for step in steps], range(rank), steps)
        case "Concat":
            parts = [Drawn(_with(shape, axis, d.size(1, shape[axis])), dtype) for _ in range(d.randint(1, 4))]
            return Trial("Concat", x, *parts, axis=axis)
        case "Split":
            pieces = d.randint(2, 5)
            whole = Drawn(_with(shape, axis, -(-shape[axis] // pieces) * pieces), dtype)
            return Trial("Split", whole, axis=axis, num_outputs=pieces, outputs=pieces)
        case "Pad":
            pads = [d.usually(0, min(d.size(1, 8), size - 1)) for size in shape * 2]
            return Trial("Pad", x, pads, mode=d.usually("constant", "reflect", "edge"))
        case "Tile":
            return Trial("Tile", Drawn(d.shape(rank, rank, d.size(1e3, 5e4)), dtype), [d.size(1, 4) for _ in shape])
        case "Expand":
            return Trial("Expand", Drawn(d.narrowed(shape), dtype), shape)
        case _:
            return Trial("Trilu", x, upper=d.randrange(2))


def indexing(d: Dice) -> Trial:
    shape, dtype = d.shape(), d.usually("float32", *WIDTHS)
    x, axis = Drawn(shape, dtype), d.axis(shape)
    size = shape[axis]
    some = d.size(max(size / 30, 1), size)
    distinct = np.array(d.sample(range(size), some))
    settings: dict[str, Any] = {"reduction": d.usually("none", "add", "max")}
    match d.choice(["Gather", "Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND", "Compress"]):
        case "Gather":
            return Trial("Gather", x, Drawn((some,), "int64", 0, size, d.random() < 0.5), axis=axis)
        case "GatherElements":
            return Trial("GatherElements", x, Drawn(_with(shape, axis, some), "int64", 0, size), axis=axis)
        case "GatherND":
            leading = shape[: axis + 1]
            return Trial("GatherND", x, Drawn((d.size(1, math.prod(leading)), axis + 1), "int64", 0, min(leading)))
        case "ScatterElements":
            updates = Drawn(_with(shape, axis, some), dtype)
            places = distinct.reshape(_with((1,) * len(shape), axis, some)) + np.zeros(updates.shape, np.int64)
            return Trial("ScatterElements", x, Fed(places), updates, axis=axis, **settings)
        case "ScatterND":
            return Trial(
                "ScatterND",
                Drawn(shape[axis:], dtype),
                Fed(distinct[:, None]),
                Drawn((some, *shape[axis + 1 :]), dtype),
                **settings,
            )
        case _:
            return Trial("Compress", x, Drawn((size,), "bool"), axis=axis)


def convolution(d: Dice) -> Trial:
    axes, inputs, outputs = d.usually(2, 2, 1, 3), d.channels(), d.channels()
    groups = d.usually(1, inputs, inputs, math.gcd(inputs, outputs, 2 ** d.randint(1, 5)))
    outputs = inputs * d.usually(1, 1, 2) if groups == inputs > 1 else outputs
    size, stride = d.usually(3, 1, 1, 2, 4, 5, 7), d.usually(1, 2)
    dilation = 1 if stride > 1 else d.usually(1, 1, 2, 4)
    x, kernel = Drawn(d.picture(axes, inputs)), (size,) * axes
    if math.prod(x.shape) * math.prod(kernel) * outputs / groups > MOST_PRODUCTS:
        return convolution(d)
    window: dict[str, Any] = {"strides": [stride] * axes, "pads": [(size - 1) // 2 * dilation] * 2 * axes}
    window |= {"dilations": [dilation] * axes, "group": groups}
    if d.random() < 0.2:
        return Trial("ConvTranspose", x, weights(inputs, outputs // groups, *kernel), **window)
    if d.random() < 0.8:
        return Trial("Conv", x, weights(outputs, inputs // groups, *kernel), weights(outputs), **window)
    codes, filters = Drawn(x.shape, "uint8"), Drawn((outputs, inputs // groups, *kernel), "int8", -60, 60, True)
    scale, zero = np.array(0.01, np.float32), np.array(9, np.uint8)
    return Trial(
        "QLinearConv", codes, scale, zero, filters, scale, np.array(0, np.int8), 20 * scale, zero, slack=1, **window
    )


def pooling(d: Dice) -> Trial:
    axes, size = d.usually(2, 2, 1, 3), d.usually(d.randint(2, 3), 4, 5, 7)
    x = Drawn(d.picture(axes, d.channels()), d.usually("float32", "float32", "float16"))
    window: dict[str, Any] = {"kernel_shape": [size] * axes, "strides": [d.choice([1, 2, size])] * axes}
    operator = d.choice(["MaxPool", "MaxPool", "AveragePool", "AveragePool", "GlobalAveragePool"])
    return Trial(
        operator, x, **({} if "Global" in operator else window | {"pads": [d.randint(0, size // 2)] * 2 * axes})
    )


def product(d: Dice) -> Trial:
    batch = d.usually((), (d.size(2, 2000),))
    rows, depth, columns = (d.size(1, 200 if batch else 3000) for _ in range(3))
    if not 2e4 < math.prod(batch) * rows * depth * columns < MOST_PRODUCTS:
        return product(d)
    dtype, is_constant = d.real(), not batch and d.random() < 0.6
    if is_constant and d.random() < 0.3:
        codes = Drawn((rows, depth), "uint8"), Drawn((depth, columns), "int8", -60, 60, True)
        return Trial("MatMulInteger", *codes, np.array(9, np.uint8))
    operator = "MatMul" if batch else d.choice(["MatMul", "Gemm"])
    flags: dict[str, Any] = {"transB": d.randrange(2)} if operator == "Gemm" else {}
    right = (*d.usually(batch, ()), *((columns, depth) if flags.get("transB") else (depth, columns)))
    operands = Drawn((*batch, rows, depth), dtype), Drawn(right, dtype, constant=is_constant)
    return Trial(operator, *operands, title=operator + " by a constant" * is_constant, **flags)


def attention(d: Dice) -> Trial:
    batch, heads, keys, width = d.usually(1, 2, 8), d.size(1, 16), d.size(8, 600), d.size(2, 16) * 8
    queries = d.usually(keys, 1, d.size(1, keys))
    if batch * heads * queries * keys * width > MOST_PRODUCTS:
        return attention(d)
    operands = [Drawn((batch, heads, length, width)) for length in (queries, keys, keys)]
    return Trial("Attention", *operands, is_causal=d.usually(0, 1), opset=23)


def resampling(d: Dice) -> Trial:
    shape, mode = d.picture(2, d.channels(), d.size(1e4, 2e5)), d.choice(["nearest", "linear", "linear", "cubic"])
    factor = d.usually(2, d.uniform(0.3, 1), d.uniform(1, 3))
    sides = [round(side * factor) for side in shape[2:]]
    if d.random() < 0.3:
        return Trial("GridSample", Drawn(shape), Drawn((shape[0], *sides, 2), low=-1.1, high=1.1), mode=mode)
    return Trial("Resize", Drawn(shape), None, None, [*shape[:2], *sides], mode=mode)


def recurrence(d: Dice) -> Trial:
    operator, gates = d.choice([("LSTM", 4), ("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    steps, batch, inputs, width = d.size(1, 100), d.usually(1, d.size(2, 32)), d.size(1, 300), d.size(4, 300)
    sides = d.usually(1, 2)
    matrices = [Drawn((sides, gates * width, n), low=-(n**-0.5), high=n**-0.5, constant=True) for n in (inputs, width)]
    direction = "bidirectional" if sides == 2 else "forward"
    return Trial(operator, Drawn((steps, batch, inputs)), *matrices, hidden_size=width, direction=direction)


def conversion(d: Dice) -> Trial:
    shape, dtype = d.shape(), d.choice(["uint8", "int8"])
    axis = d.axis(shape)
    each = d.usually((), (shape[axis],))
    scale, zero = Drawn(each, "float32", 0.01, 0.03, True), Drawn(each, dtype, 0, 9, True)
    match d.choice(["QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "Cast"]):
        case "QuantizeLinear":
            return Trial("QuantizeLinear", Drawn(shape), scale, zero, axis=axis, slack=1)
        case "DequantizeLinear":
            return Trial("DequantizeLinear", Drawn(shape, dtype), scale, zero, axis=axis)
        case "DynamicQuantizeLinear":
            return Trial("DynamicQuantizeLinear", Drawn(shape), outputs=3, slack=1)
        case _:
            source, target = d.sample(NUMBERS, 2)
            code = helper.np_dtype_to_tensor_dtype(np.dtype(target))
            return Trial("Cast", Drawn(shape, source, 0, 100), title=f"Cast to {target}", to=code)


FAMILIES: list[Callable[[Dice], Trial]] = [
    *(elementwise, conversion, reduction, along_an_axis, norm, movement, indexing),
    *(convolution, pooling, product, attention, resampling, recurrence),
]


def trials(family: Callable[[Dice], Trial], seed: int) -> Iterator[Trial]:
    """Draws without end. The same seed gives the same trials."""
    dice = Dice(f"{family.__name__} {seed}")
    return (family(dice) for _ in count())
