"""circle's own operators and types, against onert, or against the layers that they were fused from."""

import numpy as np
import pytest
from onnx.reference.ops.op_dequantize_packed import DequantizePacked
from tflite_files import Graph, Op, const, floats, integers, result, variable, weights, write
from tflite_judges import assert_agree, check, run_ferrule, run_litert, run_onert

import ferrule

pytestmark = pytest.mark.judges


def run(op):
    graph = Graph([op])
    return run_ferrule(write(graph, identifier=b"CIR0"), [[x.array for x in graph.inputs]])


@pytest.mark.parametrize(
    "op",
    [
        Op("RMS_NORM", [floats(1, 2, 3, 8), weights(8)], None, "RmsNorm", epsilon=0.1),
        Op("ROPE", [floats(1, 3, 1, 8), floats(1, 1, 1, 8), floats(1, 1, 1, 8)], None, "RoPE"),
    ],
    ids=lambda op: op.kind,
)
def test_against_onert(op):
    check(op, judge=run_onert, identifier=b"CIR0")


def test_custom_batch_matmul():
    x, y = floats(2, 4, 3), floats(2, 4, 5)
    assert_agree(run(Op("BatchMatMulV2", [x, y], T=0, adj_x=True, adj_y=False)), [[x.swapaxes(1, 2) @ y]])


@pytest.mark.parametrize(("shape", "axis"), [((2, 4, 5, 3), 3), ((2, 3, 7), 1)])
def test_instance_norm(shape, axis):
    import torch

    x, scale, offset = floats(*shape), floats(3), floats(3)
    tensors = [torch.tensor(array) for array in (np.moveaxis(x, axis, 1), scale, offset)]
    expected = torch.nn.functional.instance_norm(tensors[0], weight=tensors[1], bias=tensors[2], eps=0.1).relu()
    op = Op(
        "INSTANCE_NORM", [x, const(scale), const(offset)], None, "InstanceNorm", epsilon=0.1, fusedActivationFunction=1
    )
    assert_agree(run(op), [[np.moveaxis(expected.numpy(), 1, axis)]])


@pytest.mark.parametrize("sequences", [False, True])
def test_gru(sequences):
    """It is Keras's layer, with the gates in the same order."""
    import tensorflow as tf

    x, state, kernel, recurrent, biases = floats(5, 1, 3), floats(1, 4), floats(3, 12), floats(4, 12), floats(2, 12)
    layer = tf.keras.layers.GRU(4, return_sequences=True)
    layer.build((1, 5, 3))
    layer.set_weights([kernel, recurrent, biases])
    expected = np.asarray(layer(x.swapaxes(0, 1), initial_state=[tf.constant(state)])).swapaxes(0, 1)
    parameters = [const(array) for array in (recurrent.T, biases[1], kernel.T, biases[0], state)]
    op = Op("GRU", [x, *parameters], None, "GRU", returnSequences=sequences)
    assert_agree(run(op), [[expected if sequences else expected[-1:]]])


@pytest.mark.parametrize(
    ("code", "layout", "width"), [(-2, "q4_0", 18), (-3, "q4_1", 20), (-4, "q8_0", 34), (-5, "q8_1", 36)]
)
def test_ggml_weights(code, layout, width):
    blocks = integers(6, width, low=0, high=255, dtype=np.uint8)
    blocks[:, :4] = floats(6, 2).astype(np.float16).view(np.uint8)
    [expected] = DequantizePacked._run(None, blocks.ravel(), f"gguf:{layout}", [3, 64], 1)
    rows = const(expected, stored=blocks.tobytes(), fields={"type": code})
    assert_agree(run(Op("GATHER", [rows, np.array([2, 0], np.int32)], None, "Gather")), [[expected[[2, 0]]]])


@pytest.mark.parametrize("caches", ["inputs", "variables"])
def test_attention(caches):
    """Token by token, it gives what the Llama layer that it stands for gives for the whole text."""
    import torch

    tokens, heads, depth, length = 35, 2, 4, 64
    text, angles = floats(1, tokens, heads * depth), np.tile(floats(tokens, depth // 2), 2)
    matrices = [weights(heads * depth, heads * depth) for _ in range(4)]
    queries, keys, values = ((text @ w.array.T).reshape(1, tokens, heads, depth).swapaxes(1, 2) for w in matrices[:3])
    turned = [
        x * np.cos(angles) + np.concatenate([-x[..., 2:], x[..., :2]], -1) * np.sin(angles) for x in (queries, keys)
    ]
    mixed = torch.nn.functional.scaled_dot_product_attention(*map(torch.tensor, [*turned, values]), is_causal=True)
    expected = mixed.numpy().swapaxes(1, 2).reshape(text.shape) @ matrices[3].array.T

    def step(i):
        mask = np.where(np.arange(length) <= i, 0, -np.inf).astype(np.float32)
        return [text[:, i : i + 1], np.cos(angles[None, i : i + 1]), np.sin(angles[None, i : i + 1]), mask]

    shape = (1, length, heads, depth)
    kept = [np.zeros(shape, np.float32)] * 2 if caches == "inputs" else []
    operands = [step(0)[0], *matrices, *step(0)[1:], *(kept or [variable(shape), variable(shape)]), np.array([0])]
    model = ferrule.load(write(Graph([Op("ATTENTION", operands, None, "Attention")]), identifier=b"CIR0"))
    assert [port.name for port in model.outputs[1:]] == [f"{port.name}.next" for port in model.inputs[4:-1]]
    state = model.new_state()
    for i in range(tokens):
        feeds = dict(zip([port.name for port in model.inputs], [*step(i), *kept, np.array([i])], strict=True))
        output, *kept = model.run(feeds, state=state).values()
        assert_agree([[output]], [[expected[:, i : i + 1]]])


def test_call():
    """It gives what LiteRT gives for the subgraph alone."""
    inner = Graph([Op("SUB", [floats(3), floats(3)], [result(shape=[3])], "Sub")])
    calls = [[x.array for x in inner.inputs]]
    content = write(Graph([Op("CALL", calls[0], None, "Call", subgraph=1)]), inner, identifier=b"CIR0")
    assert_agree(run_ferrule(content, calls), run_litert(write(inner), calls))
