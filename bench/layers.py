"""The operator sweep's trials of layers, by family. They have the sizes that they have in real networks."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bench.case import Shape
from bench.trial import Drawn, Fed, Trial, weights


def _conv(picture: Shape, kernel: Shape, pad: int, operator: str = "Conv", **attributes: Any) -> Trial:
    return Trial(operator, Drawn(picture), weights(*kernel), pads=[pad] * 2 * len(kernel[2:]), **attributes)


def convolution() -> Iterator[Trial]:
    yield _conv((1, 128, 32, 32), (128, 64, 4, 4), 1, "ConvTranspose", strides=[2, 2])
    yield _conv((1, 256, 200), (256, 128, 16), 4, "ConvTranspose", strides=[8])
    yield _conv((1, 128, 33, 33), (128, 128, 3, 3), 6, dilations=[6, 6])
    yield _conv((1, 256, 28, 28), (256, 8, 3, 3), 1, group=32)
    yield _conv((1, 128, 2000), (128, 128, 7), 3)
    yield _conv((1, 32, 16, 28, 28), (64, 32, 3, 3, 3), 1)
    yield _conv((64, 128, 14, 14), (128, 128, 3, 3), 1)
    yield _conv((64, 192, 14, 14), (192, 1, 3, 3), 1, group=192)


def matmul() -> Iterator[Trial]:
    yield Trial("Gemm", Drawn((64, 2048)), weights(1000, 2048), transB=1)


def resize() -> Iterator[Trial]:
    for mode in ("nearest", "linear"):
        yield Trial("Resize", Drawn((1, 64, 80, 80)), None, np.array([1, 1, 2, 2], np.float32), mode=mode)


def recurrent() -> Iterator[Trial]:
    def layer(operator: str, gates: int, batch: int, **attributes: Any) -> Trial:
        matrix = Drawn((1, gates * 256, 256), low=-0.1, high=0.1, constant=True)
        bias = weights(1, 2 * gates * 256)
        return Trial(operator, Drawn((100, batch, 256)), matrix, matrix, bias, hidden_size=256, **attributes)

    yield layer("LSTM", 4, 1)
    yield layer("LSTM", 4, 16)
    yield layer("GRU", 3, 1, linear_before_reset=1)


def sort() -> Iterator[Trial]:
    yield Trial("TopK", Drawn((8, 50000)), [50], outputs=2)


def detection() -> Iterator[Trial]:
    random = np.random.default_rng(0)
    corners = random.random((1, 4000, 2), np.float32)
    boxes = np.concatenate([corners, corners + 0.2 * random.random(corners.shape, np.float32)], axis=2)
    limits = np.array([0.5], np.float32), np.array([0.3], np.float32)
    yield Trial("NonMaxSuppression", Fed(boxes), Drawn((1, 10, 4000), low=0, high=1), [100], *limits)


FAMILIES: list[Callable[[], Iterator[Trial]]] = [convolution, matmul, resize, recurrent, sort, detection]
