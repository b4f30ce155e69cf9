"""A request gets the answer that it would get alone, whatever waits beside it."""

import numpy as np
import onnxruntime
import pytest
from conftest import assert_close
from running_server import Server, request_bytes, response_on, save, tensor, wait_until

CONSTANTS = """<int64[1] zero = {0}, int64[1] one = {1}, int64[1] minus = {-1}, int64[1] far = {-99}, int64 first = {0},
    int64[2] wide = {-1, 2}, int64[2] tall = {4, -1}, int64[2] flat = {-1, 4}, int64[4] image = {-1, 1, 2, 2},
    int64[4] sides = {0, 1, 0, 1}, int64[4] shift = {1, 0, -1, 0}, float[1, 1, 2, 2] filter = {1, 2, 3, 4},
    float[4, 1] weights = {1, 2, 3, 4}, float[4] gain = {1, 2, 3, 4}, float[4] twice = {1, 1, 2, 2}>"""

INDEPENDENT = {
    "dense": "h = MatMul(x, weights)  y = Softsign(h)",
    "softmax": "y = Softmax<axis=1>(x)",
    "norm": "y = LayerNormalization(x, gain)",
    "mean": "y = ReduceMean(x, one)",
    "two_rows_each": "y = Reshape(x, wide)",
    "transposed": "t = Transpose(x)  s = Softmax<axis=0>(t)  y = Transpose(s)",
    "conv": "i = Reshape(x, image)  r = Resize(i, , twice)  c = Conv(r, filter)  y = Flatten(c)",
    "columns": "r = Slice(x, minus, far, one, minus)  c = Concat<axis=1>(x, r)  y = Pad(c, sides)",
    "cumulated": "a = Squeeze(one)  y = CumSum(x, a)",
}
DEPENDENT = {
    "softmax_of_rows": "y = Softmax<axis=0>(x)",
    "centred": "m = ReduceMean(x, zero)  y = Sub(x, m)",
    "cumulated_rows": "y = CumSum(x, first)",
    "reversed": "y = Slice(x, minus, far, zero, minus)",
    "shifted": "y = Pad(x, shift)",
    "less_first": "f = Gather(x, first)  y = Sub(x, f)",
    "over_count": "s = Shape<end=1>(x)  n = Cast<to=1>(s)  y = Div(x, n)",
    "similarity": "t = Transpose(x)  g = MatMul(t, x)  y = MatMul(x, g)",
    "attention": "t = Transpose(x)  g = MatMul(x, t)  y = MatMul(g, x)",
    "scrambled": "r = Reshape(x, tall)  y = Transpose(r)",
    "unscrambled": "t = Transpose(x)  y = Reshape(t, flat)",
    "stacked": "y = Concat<axis=0>(x, x)",
    "rows_last": "y = Transpose(x)",
    "sorted_rows": "s = Shape<end=1>(x)  y, i = TopK<axis=0>(x, s)",
    "triangle": "y = Trilu(x)",
    "dynamic_scale": "q, s, z = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, z)",
}


def run_together(server, model, arrays):
    """Sends the requests so that they arrive at once, and returns the statuses and answers."""
    requests = [request_bytes(model, {"inputs": [tensor("x", array)]}) for array in arrays]
    connections = [server.send(request[:-1]) for request in requests]
    for connection, request in zip(connections, requests, strict=True):
        connection.sendall(request[-1:])
    answers = [response_on(connection) for connection in connections]
    for connection in connections:
        connection.close()
    return answers


def output_of(answer):
    return np.array(answer["outputs"][0]["data"], "f").reshape(answer["outputs"][0]["shape"])


@pytest.mark.parametrize("name", INDEPENDENT | DEPENDENT)
def test_only_independent_rows_are_batched(program, tmp_path, name):
    nodes = (INDEPENDENT | DEPENDENT)[name]
    path = save(tmp_path / "model.onnx", f"(float[n, 4] x) => (float[?, ?] y) {CONSTANTS} {{ {nodes} }}")
    judge = onnxruntime.InferenceSession(path)
    random = np.random.default_rng(0)
    arrays = [random.standard_normal((1 + number % 3, 4), "f") for number in range(16)]
    with Server(program, path, "--threads=1") as server:
        assert ("is batched" in server.process.stderr.readline()) == (name in INDEPENDENT)
        for x, (_, answer) in zip(arrays, run_together(server, "model", arrays), strict=True):
            assert_close(output_of(answer), judge.run(None, {"x": x})[0])
        assert name in INDEPENDENT or server.metric("ferrule_batched_requests_total") == 0


# A lookup that fails on an index past 3, and then enough work for requests to pile up behind it.
LOOKUP = """(int64[n, m] x) => (float[n, m] y)
    <float[4] table = {1, 2, 3, 4}, int64[1] last = {2}, int64[3] long = {1, 1, 300000}>
    { v = Gather(table, x)  u = Unsqueeze(v, last)  e = Expand(u, long)
      s = Sin(e)  y = ReduceMax<keepdims=0>(s, last) }"""


@pytest.mark.parametrize("threads", [1, 2])
def test_a_bad_request_never_fails_the_others(program, tmp_path, threads):
    arrays = [np.full((1 + i % 2, 1 + i % 3 // 2), 9 if i == 13 else i % 4) for i in range(24)]
    with Server(program, save(tmp_path / "model.onnx", LOOKUP), f"--threads={threads}") as server:

        def has_batched():
            for x, (status, answer) in zip(arrays, run_together(server, "model", arrays), strict=True):
                if x.max() == 9:
                    assert status == 400 and "Gather" in answer["error"]
                else:
                    assert_close(output_of(answer), np.sin(x + 1).astype("f"))
            return server.metric("ferrule_batched_requests_total") > 0

        wait_until(has_batched)


@pytest.mark.parametrize(
    ("graph", "option", "reason"),
    [
        ("(float[1, 3] x) => (float[1, 3] y) { y = Relu(x) }", "--threads=1", 'first size of input "x" is not open'),
        ("(float[n, n] x) => (float[n, n] y) { y = Relu(x) }", "--threads=1", "tied"),
        ("(float[n] x) => (float[n] y) { y = RandomNormalLike(x) }", "--threads=1", "RandomNormalLike"),
        ("(float[n] x) => (float[n] y) { y = Relu(x) }", "--precision=fast", "fast precision"),
        ("(float[n] x) => (float[n] y) { y = Relu(x) }", "--max-batch=1", "batching is off"),
    ],
)
def test_it_says_why_it_does_not_batch(program, tmp_path, graph, option, reason):
    with Server(program, save(tmp_path / "model.onnx", graph), option) as server:
        assert reason in server.process.stderr.readline()
