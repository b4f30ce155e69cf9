"""One-operator ONNX models for the kinds of layer that the ten networks lack."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.case import Array, Feeds, Shape


@dataclass
class Layer:
    """An operator whose first operands are `inputs` and whose others are `constants` (None where left out)."""

    operator: str
    inputs: list[Array]
    constants: list[Array | None] = field(default_factory=list)
    attributes: dict[str, Any] = field(default_factory=dict)
    outputs: int = 1

    @property
    def feeds(self) -> Feeds:
        return {f"x{index}": array for index, array in enumerate(self.inputs)}

    def save(self, path: Path) -> None:
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in self.feeds.items()
        ]
        names = ["" if array is None else f"w{index}" for index, array in enumerate(self.constants)]
        constants = [numpy_helper.from_array(a, f"w{index}") for index, a in enumerate(self.constants) if a is not None]
        outputs = [f"y{index}" for index in range(self.outputs)]
        operands = [*names, *self.feeds] if self.operator == "Gather" else [*self.feeds, *names]
        node = helper.make_node(self.operator, operands, outputs, **self.attributes)
        graph = helper.make_graph(
            [node], path.stem, inputs, list(map(helper.make_empty_tensor_value_info, outputs)), constants
        )
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        onnx.save(onnx.shape_inference.infer_shapes(model, strict_mode=True), path)


def one_operator() -> Layer:
    """Returns a model with so little work that a call costs only its overhead."""
    return Layer("Relu", [np.linspace(-1, 1, 16, dtype=np.float32)])


def layers() -> dict[str, Layer]:
    """Returns layers with the sizes that they have in real networks."""
    random = np.random.default_rng(0)

    def normal(*shape: int) -> Array:
        return random.standard_normal(shape, np.float32)

    def weights(*shape: int) -> Array:
        return normal(*shape) / np.float32(np.prod(shape[1:]) ** 0.5)

    def conv(picture: Shape, kernel: Shape, pad: int, operator: str = "Conv", **attributes: Any) -> Layer:
        return Layer(
            operator, [normal(*picture)], [weights(*kernel)], {"pads": [pad] * 2 * len(kernel[2:]), **attributes}
        )

    def resize(mode: str) -> Layer:
        return Layer("Resize", [normal(1, 64, 80, 80)], [None, np.array([1, 1, 2, 2], np.float32)], {"mode": mode})

    def recurrent(operator: str, gates: int, batch: int, **attributes: Any) -> Layer:
        matrices = [weights(gates * 256, 256)[None] for _ in range(2)]
        bias = weights(1, 2 * gates * 256)
        return Layer(operator, [normal(100, batch, 256)], [*matrices, bias], {"hidden_size": 256, **attributes})

    corners = random.random((1, 4000, 2), np.float32)
    boxes = np.concatenate([corners, corners + 0.2 * random.random(corners.shape, np.float32)], axis=2)
    limits: list[Array | None] = [np.array([100]), np.array([0.5], np.float32), np.array([0.3], np.float32)]
    return {
        "conv_transposed": conv((1, 128, 32, 32), (128, 64, 4, 4), 1, "ConvTranspose", strides=[2, 2]),
        "conv_transposed_1d": conv((1, 256, 200), (256, 128, 16), 4, "ConvTranspose", strides=[8]),
        "conv_dilated": conv((1, 128, 33, 33), (128, 128, 3, 3), 6, dilations=[6, 6]),
        "conv_grouped": conv((1, 256, 28, 28), (256, 8, 3, 3), 1, group=32),
        "conv_1d": conv((1, 128, 2000), (128, 128, 7), 3),
        "conv_3d": conv((1, 32, 16, 28, 28), (64, 32, 3, 3, 3), 1),
        "conv_batch_64": conv((64, 128, 14, 14), (128, 128, 3, 3), 1),
        "depthwise_batch_64": conv((64, 192, 14, 14), (192, 1, 3, 3), 1, group=192),
        "gemm_batch_64": Layer("Gemm", [normal(64, 2048)], [weights(1000, 2048)], {"transB": 1}),
        "resize_nearest": resize("nearest"),
        "resize_linear": resize("linear"),
        "lstm": recurrent("LSTM", 4, 1),
        "lstm_batch_16": recurrent("LSTM", 4, 16),
        "gru": recurrent("GRU", 3, 1, linear_before_reset=1),
        "gather": Layer("Gather", [random.integers(30000, size=(8, 128))], [normal(30000, 384)]),
        "top_k": Layer("TopK", [normal(8, 50000)], [np.array([50])], outputs=2),
        "nms": Layer("NonMaxSuppression", [boxes, random.random((1, 10, 4000), np.float32)], limits),
    }
