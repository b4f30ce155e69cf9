"""The operator sweep's trials of layers, by family: products, windows, resampling, recurrences, search and text."""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from bench.case import Array, Shape
from bench.trial import Drawn, Fed, Trial, weights


def _floats(*values: float) -> Array:
    return np.array(values, np.float32)


def _conv(picture: Shape, kernel: Shape, stride: int = 1, dilation: int = 1, dtype: str = "float32") -> Trial:
    axes = len(kernel) - 2
    steps: dict[str, Any] = {name: [n] * axes for name, n in (("strides", stride), ("dilations", dilation)) if n > 1}
    pads = [size // 2 * dilation for size in kernel[2:]] * 2
    operands = Drawn(picture, dtype), weights(*kernel, dtype=dtype), weights(kernel[0], dtype=dtype)
    return Trial("Conv", *operands, pads=pads, group=picture[1] // kernel[1], **steps)


def convolution() -> Iterator[Trial]:
    for picture, kernel in [
        ((1, 4, 8, 8), (4, 4, 3, 3)),
        ((1, 1, 28, 28), (8, 1, 5, 5)),
        ((1, 1, 480, 640), (1, 1, 3, 3)),
        ((1, 3, 256, 256), (3, 3, 5, 5)),
        ((1, 3, 224, 224), (16, 3, 3, 3)),
        ((1, 64, 56, 56), (64, 64, 3, 3)),
        ((1, 37, 45, 61), (53, 37, 3, 3)),
        ((1, 512, 7, 7), (512, 512, 3, 3)),
        ((1, 32, 128, 128), (3, 32, 9, 9)),
        ((1, 128, 17, 17), (128, 128, 1, 7)),
        ((1, 64, 56, 56), (256, 64, 1, 1)),
        ((1, 24, 80, 80), (12, 24, 1, 1)),
        ((32, 512, 1, 1), (128, 512, 1, 1)),
        ((16, 128, 14, 14), (128, 128, 3, 3)),
        ((1, 128, 2000), (128, 128, 7)),
        ((8, 12, 301), (32, 12, 5)),
        ((1, 1, 16000), (1, 1, 101)),
        ((1, 32, 8, 28, 28), (64, 32, 3, 3, 3)),
        ((1, 1, 32, 32, 32), (8, 1, 3, 3, 3)),
    ]:
        yield _conv(picture, kernel)
    yield _conv((1, 3, 224, 224), (64, 3, 7, 7), stride=2)
    yield _conv((1, 128, 28, 28), (256, 128, 3, 3), stride=2)
    yield _conv((1, 256, 28, 28), (512, 256, 1, 1), stride=2)
    yield _conv((1, 1, 16000), (512, 1, 10), stride=5)
    yield _conv((1, 128, 33, 33), (128, 128, 3, 3), dilation=6)
    yield _conv((1, 64, 4000), (64, 64, 3), dilation=27)
    yield _conv((1, 64, 28, 28), (64, 64, 3, 3), dtype="float16")
    yield Trial("Conv", Drawn((1, 64, 28, 28)), Drawn((64, 64, 3, 3)), pads=[1] * 4)
    yield Trial("Conv", Drawn((1, 256, 31, 31)), Drawn((256, 1, 7, 7)), group=256)


def grouped() -> Iterator[Trial]:
    for picture, kernel in [
        ((1, 256, 28, 28), (256, 8, 3, 3)),
        ((1, 128, 56, 56), (128, 4, 3, 3)),
        ((1, 96, 27, 27), (256, 48, 5, 5)),
        ((1, 240, 28, 28), (60, 80, 1, 1)),
        ((1, 32, 112, 112), (32, 1, 3, 3)),
        ((16, 192, 14, 14), (192, 1, 3, 3)),
        ((1, 96, 56, 56), (96, 1, 7, 7)),
        ((1, 64, 32, 32), (64, 1, 31, 31)),
        ((1, 58, 29, 29), (116, 1, 3, 3)),
        ((1, 3, 256, 256), (3, 1, 11, 11)),
        ((1, 256, 500), (256, 1, 31)),
        ((1, 1536, 128), (1536, 1, 4)),
        ((1, 48, 8, 28, 28), (48, 1, 3, 3, 3)),
    ]:
        yield _conv(picture, kernel)
    yield _conv((1, 96, 112, 112), (96, 1, 3, 3), stride=2)
    yield _conv((1, 144, 28, 28), (144, 1, 3, 3))
    yield _conv((1, 320, 33, 33), (320, 1, 3, 3), dilation=12)


def transposed() -> Iterator[Trial]:
    for picture, kernel, stride, pad in [
        ((1, 4, 8, 8), (4, 4, 2, 2), 2, 0),
        ((1, 128, 32, 32), (128, 64, 4, 4), 2, 1),
        ((1, 64, 64, 64), (64, 32, 2, 2), 2, 0),
        ((1, 128, 33, 33), (128, 64, 3, 3), 2, 1),
        ((1, 64, 40, 40), (64, 64, 3, 3), 1, 1),
        ((1, 56, 64, 64), (56, 1, 9, 9), 3, 4),
        ((1, 64, 64, 64), (64, 3, 4, 4), 2, 1),
        ((1, 21, 32, 32), (21, 21, 16, 16), 8, 4),
        ((16, 100, 1, 1), (100, 256, 4, 4), 1, 0),
        ((1, 512, 4, 4), (512, 256, 5, 5), 2, 2),
        ((1, 256, 200), (256, 128, 16), 8, 4),
        ((1, 514, 100), (514, 1, 512), 128, 0),
        ((1, 32, 8, 16, 16), (32, 16, 2, 2, 2), 2, 0),
        ((1, 32, 8, 16, 16), (32, 16, 3, 3, 3), 2, 1),
    ]:
        axes = len(kernel) - 2
        yield Trial("ConvTranspose", Drawn(picture), weights(*kernel), strides=[stride] * axes, pads=[pad] * 2 * axes)
    yield Trial("ConvTranspose", Drawn((1, 64, 40, 40)), weights(64, 1, 4, 4), strides=[2, 2], pads=[1] * 4, group=64)
    for channels, side in ((4, 9), (64, 32)):
        offsets, mask = Drawn((1, 18, side, side)), Drawn((1, 9, side, side), low=0, high=1)
        x, filters = Drawn((1, channels, side, side)), weights(channels, channels, 3, 3)
        yield Trial("DeformConv", x, filters, offsets, None, mask, pads=[1] * 4, opset=22)
    for channels, side, block, stride in ((1, 8, 2, 1), (32, 56, 3, 1), (3, 224, 16, 16), (16, 64, 4, 2)):
        columns = Drawn((1, channels * block**2, ((side - block) // stride + 1) ** 2))
        yield Trial("Col2Im", columns, [side] * 2, [block] * 2, strides=[stride] * 2)


def pooling() -> Iterator[Trial]:
    for shape, size, stride, pad in [
        ((1, 4, 8, 8), 2, 2, 0),
        ((1, 64, 112, 112), 3, 2, 1),
        ((1, 64, 56, 56), 2, 2, 0),
        ((1, 256, 20, 20), 5, 1, 2),
        ((1, 128, 19, 19), 13, 1, 6),
        ((8, 37, 27, 31), 3, 1, 1),
        ((1, 3, 300, 300), 2, 2, 0),
        ((1, 1, 480, 640), 9, 1, 4),
        ((1, 64, 4000), 4, 4, 0),
        ((1, 32, 16, 28, 28), 2, 2, 0),
    ]:
        axes = len(shape) - 2
        window: dict[str, Any] = {"kernel_shape": [size] * axes, "strides": [stride] * axes, "pads": [pad] * 2 * axes}
        yield from (Trial(operator, Drawn(shape), **window) for operator in ("MaxPool", "AveragePool"))
        if size < 5:
            yield Trial("MaxPool", Drawn(shape), outputs=2, title="MaxPool with indices", **window)
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    for dtype in ("float16", "float64", "uint8"):
        yield Trial("MaxPool", Drawn((1, 32, 56, 56), dtype), **window)
    yield Trial("MaxPool", Drawn((1, 32, 56, 56)), dilations=[2, 2], ceil_mode=1, **window)
    yield Trial("LpPool", Drawn((1, 32, 56, 56)), **window)
    for operator, shape in product(("GlobalAveragePool", "GlobalMaxPool"), ((1, 2048, 7, 7), (4, 30, 57, 57))):
        yield Trial(operator, Drawn(shape))
    nodes = (
        "p, i = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x0) y0 = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(p, i)"
    )
    yield Trial(nodes, Drawn((1, 32, 56, 56)), title="pool and unpool")


def matmul() -> Iterator[Trial]:
    for left, right in [
        ((4, 4), (4, 4)),
        ((512, 512), (512, 512)),
        ((131, 257), (257, 67)),
        ((1, 2048), (2048, 1000)),
        ((5, 1024), (1024, 1001)),
        ((2048, 1024), (1024,)),
        ((100000,), (100000,)),
        ((30000, 3), (3, 3)),
        ((8, 20000), (20000, 8)),
        ((1000, 1), (1, 1000)),
        ((12, 128, 64), (12, 64, 128)),
        ((12, 1, 64), (12, 64, 301)),
        ((5000, 4, 4), (5000, 4, 4)),
        ((5000, 3, 3), (5000, 3, 1)),
        ((64, 7, 256), (256, 256)),
        ((64, 64), (32, 64, 49)),
    ]:
        yield Trial("MatMul", Drawn(left), Drawn(right))
        if len(right) == 2:
            yield Trial("MatMul", Drawn(left), weights(*right), title="MatMul by a constant")
    for dtype, (left, right) in product(
        ("float16", "float64", "int32", "int64"),
        [((4, 4), (4, 4)), ((256, 256), (256, 256)), ((1, 700), (700, 300)), ((16, 33, 65), (16, 65, 17))],
    ):
        yield Trial("MatMul", Drawn(left, dtype), Drawn(right, dtype))
    for rows, dtype in product((1, 64), ("float32", "float16", "float64")):
        matrix, bias = weights(1000, 1024, dtype=dtype), weights(1000, dtype=dtype)
        yield Trial("Gemm", Drawn((rows, 1024), dtype), matrix, bias, transB=1)
    yield Trial("Gemm", Drawn((300, 200)), Drawn((100, 300)), Drawn((200, 100)), transA=1, transB=1, alpha=0.5)
    yield Trial("Det", Drawn((2000, 3, 3)), bound=1e-3)


def einsum() -> Iterator[Trial]:
    products: list[tuple[Any, ...]] = [
        ("bhqd,bhkd->bhqk", (2, 8, 100, 64), (2, 8, 100, 64)),
        ("bqhd,bkhd->bhqk", (2, 100, 8, 64), (2, 100, 8, 64)),
        ("bqc,bchw->bqhw", (1, 100, 128), (1, 128, 48, 48)),
        ("bhwc,hkc->bhwk", (12, 14, 14, 64), (14, 14, 64)),
        ("nctv,vw->nctw", (2, 64, 50, 25), (25, 25)),
        ("bd,bd->b", (4000, 96), (4000, 96)),
        ("i,j->ij", (512,), (64,)),
        ("bii->b", (100, 32, 32)),
        ("bi,oij,bj->bo", (32, 64), (16, 64, 64), (32, 64)),
    ]
    for equation, *shapes in products:
        yield Trial("Einsum", *map(Drawn, shapes), equation=equation)


def attention() -> Iterator[Trial]:
    for queries, keys in [
        ((1, 2, 5, 8), (1, 2, 5, 8)),
        ((1, 12, 128, 64), (1, 12, 128, 64)),
        ((1, 4, 1024, 64), (1, 4, 1024, 64)),
        ((64, 3, 49, 32), (64, 3, 49, 32)),
        ((1, 8, 1024, 40), (1, 8, 77, 40)),
        ((1, 12, 1, 64), (1, 12, 777, 64)),
        ((1, 32, 1, 128), (1, 8, 512, 128)),
    ]:
        yield Trial("Attention", Drawn(queries), Drawn(keys), Drawn(keys), opset=23)
    heads = [Drawn((1, 8, 256, 64))] * 3
    yield Trial("Attention", *heads, is_causal=1, opset=23)
    yield Trial("Attention", *heads, Drawn((256, 256), "bool"), opset=23)
    yield Trial("Attention", *[Drawn((1, 8, 256, 64), "float16")] * 3, opset=23)
    yield Trial("Attention", *[Drawn((2, 100, 256))] * 3, q_num_heads=8, kv_num_heads=8, opset=23)
    yield Trial("RotaryEmbedding", heads[0], *[Drawn((1, 256, 32))] * 2, opset=23)


def resize() -> Iterator[Trial]:
    for mode, (shape, sizes) in product(
        ("nearest", "linear", "cubic"),
        [
            ((1, 2, 8, 8), [1, 2, 16, 16]),
            ((1, 64, 40, 40), [1, 64, 80, 80]),
            ((1, 21, 33, 33), [1, 21, 129, 129]),
            ((1, 256, 3, 3), [1, 256, 30, 30]),
            ((1, 3, 480, 640), [1, 3, 224, 224]),
            ((1, 480, 640, 3), [1, 224, 224, 3]),
            ((1, 40, 40, 64), [1, 80, 80, 64]),
        ],
    ):
        yield Trial("Resize", Drawn(shape), None, None, sizes, mode=mode)
        if mode != "nearest" and 480 in shape:
            yield Trial("Resize", Drawn(shape), None, None, sizes, mode=mode, antialias=1)
            yield Trial("Resize", Drawn(shape, "uint8"), None, None, sizes, mode=mode, antialias=1, slack=2)
        if mode != "cubic" and 3 in shape[1::2]:
            yield Trial("Resize", Drawn(shape, "uint8"), None, None, sizes, mode=mode, slack=1)
    for mode in ("nearest", "linear"):
        yield Trial("Resize", Drawn((1, 80, 500)), None, _floats(1, 1, 4), mode=mode)
        yield Trial("Resize", Drawn((1, 8, 16, 16, 16)), None, _floats(1, 1, 2, 2, 2), mode=mode)
        yield Trial("Resize", Drawn((1, 16, 40, 40), "float16"), None, _floats(1, 1, 2, 2), mode=mode)
        yield Trial("Resize", Drawn((1, 16, 40, 40)), None, Fed(_floats(1, 1, 1.5, 1.5)), mode=mode)


def _regions(count: int, side: int) -> Array:
    random = np.random.default_rng(0)
    corners = 0.7 * random.random((count, 2), np.float32)
    return np.asarray(side * np.hstack([corners, corners + 0.3 * random.random(corners.shape, np.float32)]))


def sampling() -> Iterator[Trial]:
    def grid(*shape: int) -> Drawn:
        return Drawn(shape, low=-1.1, high=1.1)

    for shape, points in [
        ((1, 2, 8, 8), (8, 8)),
        ((1, 3, 200, 200), (200, 200)),
        ((1, 64, 48, 48), (48, 48)),
        ((8, 32, 80, 80), (300, 4)),
        ((1000, 1, 24, 32), (9, 9)),
        ((1, 256, 90, 120), (1, 200)),
    ]:
        yield Trial("GridSample", Drawn(shape), grid(shape[0], *points, 2))
    for mode, padding in [("nearest", "zeros"), ("cubic", "zeros"), ("linear", "border"), ("linear", "reflection")]:
        yield Trial("GridSample", Drawn((1, 3, 99, 99)), grid(1, 99, 99, 2), mode=mode, padding_mode=padding)
    yield Trial("GridSample", Drawn((1, 4, 16, 32, 32)), grid(1, 16, 32, 32, 3))
    yield Trial("AffineGrid", Drawn((4, 2, 3)), [4, 3, 100, 100])
    for shape, count, cells in [
        ((1, 4, 16, 16), 2, 2),
        ((1, 256, 50, 50), 100, 7),
        ((1, 256, 100, 100), 10, 14),
        ((1, 128, 150, 150), 3, 7),
    ]:
        regions, images = _regions(count, shape[2]), np.zeros(count, np.int64)
        for mode, samples in (("avg", 2), ("avg", 0), ("max", 2)):
            size: dict[str, Any] = {"output_height": cells, "output_width": cells}
            yield Trial("RoiAlign", Drawn(shape), Fed(regions), images, mode=mode, sampling_ratio=samples, **size)
        yield Trial("MaxRoiPool", Drawn(shape), Fed(np.pad(regions, ((0, 0), (1, 0)))), pooled_shape=[cells] * 2)


def recurrent() -> Iterator[Trial]:
    def layer(operator: str, steps: int, batch: int, width: int, *more: Any, **attributes: Any) -> Trial:
        rows = {"LSTM": 4, "GRU": 3, "RNN": 1}[operator] * width
        sides = 2 if attributes.get("direction") == "bidirectional" else 1
        matrix = Drawn((sides, rows, width), low=-(width**-0.5), high=width**-0.5, constant=True)
        x, bias = Drawn((steps, batch, width)), weights(sides, 2 * rows)
        return Trial(operator, x, matrix, matrix, bias, *more, hidden_size=width, **attributes)

    for operator in ("LSTM", "GRU", "RNN"):
        for sizes in [(1, 1, 128), (200, 1, 8), (100, 1, 50), (100, 1, 256), (20, 1, 650), (50, 5, 96), (25, 64, 128)]:
            yield layer(operator, *sizes)
        yield layer(operator, 40, 3, 100, direction="bidirectional")
        yield layer(operator, 40, 4, 64, Fed(np.array([40, 31, 22, 13], np.int32)), direction="reverse")
    for sizes in [(100, 1, 32), (100, 1, 256), (50, 16, 128)]:
        yield layer("GRU", *sizes, linear_before_reset=1)
    yield layer("LSTM", 100, 1, 32, activations=["HardSigmoid", "Tanh", "Tanh"])


def control() -> Iterator[Trial]:
    def loop(title: str, body: str, *operands: Any, scans: bool = False) -> Trial:
        results, scanned = ("y0, y1", ", float[?,?] t") if scans else ("y0", "")
        signature = f"(int64 i, bool go, float[?,?] s) => (bool on, float[?,?] n{scanned})"
        nodes = f'{results} = Loop<body = b {signature} {{ on = Identity(go) {body} }}>(x0, "", x1)'
        return Trial(nodes, Fed(np.array(200)), *operands, outputs=1 + scans, title=title)

    for shape in ((1, 16), (64, 512)):
        yield loop("Loop that adds", "n = Add(s, x2)", Drawn(shape), Drawn(shape))
        yield loop("Loop that scans", "n = Add(s, x2) t = Neg(n)", Drawn(shape), Drawn(shape), scans=True)
    state, rows = Drawn((1, 64)), Drawn((200, 64))
    body = "r = Gather(x2, i) m = MatMul(s, x3) a = Add(m, r) n = Tanh(a)"
    yield loop("Loop of a cell", body, state, rows, weights(64, 64))
    body = "a = Unsqueeze(i, x3) e = Add(a, x4) r = Slice(x2, a, e, x3) n = Add(s, r)"
    yield loop("Loop that slices", body, state, rows, [0], [1])
    yield loop("Loop that grows", "n = Concat<axis=0>(s, x1)", state)
    body = "a = ArgMax<axis=1, keepdims=0>(s) b = Add(a, i) c = Mod(b, x3) n = Gather(x2, c)"
    yield loop("Loop that decodes", body, state, rows, [200])
    branches = (
        "then_branch = p () => (float[?,?] u) { u = Neg(s) }, else_branch = q () => (float[?,?] v) { v = Abs(s) }"
    )
    yield loop("Loop that branches", f"c = Less(i, x2) n = If<{branches}>(c)", state, np.array(100))
    yield Trial(f"s = Relu(x0) y0 = If<{branches}>(x1)", state, Drawn((), "bool"), title="If")
    nodes = "y0, y1 = Scan<num_scan_inputs=1, body = b (float[64] s, float[64] r) => (float[64] n, float[64] t) "
    yield Trial(nodes + "{ n = Add(s, r) t = Mul(n, r) }>(x0, x1)", Drawn((64,)), rows, outputs=2, title="Scan")


def sequence() -> Iterator[Trial]:
    for shape in ((8, 16), (1000, 64), (16, 20000)):
        split = "q = SplitToSequence(x0) "
        yield Trial(split + "y0 = ConcatFromSequence<axis=1>(q)", Drawn(shape), title="split and join")
        yield Trial(split + "y0 = SequenceAt(q, x1)", Drawn(shape), Fed(np.array(3)), title="split and pick")
        nodes = "m = SequenceMap<body = b (float[?,?] e) => (float[?,?] r) { r = Relu(e) }>(q) "
        yield Trial(split + nodes + "y0 = ConcatFromSequence<axis=0>(m)", Drawn(shape), title="SequenceMap")
    body = (
        "b (int64 i, bool go, seq(float) s) => (bool on, seq(float) n) { on = Identity(go) n = SequenceInsert(s, x1) }"
    )
    nodes = f'e = SequenceEmpty() q = Loop<body = {body}>(x0, "", e) y0 = ConcatFromSequence<axis=0>(q)'
    for count in (20, 500):
        yield Trial(nodes.replace("(float)", "(float[1,64])"), Fed(np.array(count)), Drawn((1, 64)), title="append")


def sort() -> Iterator[Trial]:
    for shape, count, axis in [
        ((1, 1000), 5, 1),
        ((8, 50000), 50, 1),
        ((8, 50000), 1, 1),
        ((1, 24000), 300, 1),
        ((1, 20000), 20000, 1),
        ((4096, 8), 2, 1),
        ((6000, 10), 1, 1),
        ((512, 512), 20, 1),
        ((200, 100), 100, 1),
        ((1, 21, 4000), 3, 1),
    ]:
        yield Trial("TopK", Drawn(shape), [count], axis=axis, outputs=2)
    for dtype in ("float16", "float64", "int32", "int64"):
        yield Trial("TopK", Drawn((8, 5000), dtype, -30000, 30000), [50], largest=0, outputs=2)
    for values in (Drawn((50,), "int64"), Drawn((50000,), "int64"), Drawn((20000,))):
        yield Trial("Unique", values, outputs=4)
    yield Trial("Unique", Drawn((2000, 3), "int64", 0, 9), axis=0, sorted=0, outputs=4)


def detection() -> Iterator[Trial]:
    for boxes, classes, most, least in [
        (20, 1, 10, 0),
        (4000, 10, 100, 0.3),
        (8400, 80, 100, 0.999),
        (3000, 1, 1000, 0),
        (25200, 1, 300, 0.9),
    ]:
        scores = Drawn((1, classes, boxes), low=0, high=1)
        yield Trial("NonMaxSuppression", Fed(_regions(boxes, 1)[None]), scores, [most], _floats(0.5), _floats(least))


def signal() -> Iterator[Trial]:
    for shape in [(1, 16, 2), (1, 4096, 2), (100, 512, 1), (100, 400, 1), (4, 1009, 2)]:
        yield Trial("DFT", Drawn(shape), onesided=int(shape[2] == 1), bound=2e-3)
    yield Trial("DFT", Drawn((100, 512, 2)), inverse=1)
    yield Trial("DFT", Drawn((1, 64, 64, 2)), None, np.array(1))
    for length, step in ((512, 128), (400, 160)):
        yield Trial("STFT", Drawn((1, 16000, 1)), np.array(step), weights(length), np.array(length), bound=2e-3)


def text() -> Iterator[Trial]:
    for count in (4, 2000):
        lines = Fed(np.array([f"Word{i % 97} of line {i}" for i in range(count)], object))
        yield Trial("StringConcat", lines, lines)
        yield Trial("StringSplit", lines, outputs=2)
        yield Trial("Equal", lines, lines)
        yield Trial("RegexFullMatch", lines, pattern=r"\w+[0-4] of .*\d")
        yield Trial("StringNormalizer", lines, case_change_action="LOWER", locale="C")
        grams: dict[str, Any] = {"ngram_counts": [0, 100], "ngram_indexes": range(200), "max_skip_count": 0}
        grams |= {"pool_int64s": [*range(100), *range(200)], "min_gram_length": 1, "max_gram_length": 2}
        yield Trial("TfIdfVectorizer", Drawn((count, 30), "int64", 0, 200), mode="TF", **grams)


FAMILIES: list[Callable[[], Iterator[Trial]]] = [
    *(convolution, grouped, transposed, pooling, matmul, einsum, attention, resize, sampling),
    *(recurrent, control, sequence, sort, detection, signal, text),
]
