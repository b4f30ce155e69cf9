"""Small programs, written through Paddle's Python API."""

import numpy as np
from paddle_judge import Api, floats, ints, real, whole

X = real(2, 3, 4)
BOTH = ("legacy", "pir")


def counter(p, value=0):
    return p.tensor.fill_constant([1], "int64", value)


def is_positive(p, x):
    return p.less_than(p.tensor.fill_constant([1], "float32", 0), x)


def branches(p, x, test):
    """Nested, with two results, and with sizes that differ from side to side."""
    cond = p.static.nn.cond

    def yes():
        return cond(is_positive(p, test - 2), lambda: x * 3, lambda: x - 1), p.concat([x, x])

    return cond(is_positive(p, test), yes, lambda: (x + 5, x * 2))


def growing_loop(p, x, trips):
    def body(i, total, rows):
        total = p.static.nn.cond(p.less_than(i, counter(p, 2)), lambda: total * 2, lambda: total - x)
        return i + 1, total, p.concat([rows, total])

    return p.static.nn.while_loop(lambda i, *_: p.less_than(i, trips), body, [counter(p), x + 0.0, x + 1.0])


def nested_loops(p, x, trips):
    def outer(i, y):
        return i + 1, p.static.nn.while_loop(
            lambda j, _: p.less_than(j, i), lambda j, z: (j + 1, z + x), [counter(p), y]
        )[1]

    return p.static.nn.while_loop(lambda i, _: p.less_than(i, trips), outer, [counter(p), x * 2])


def array_loop(p, x, trips):
    array = p.tensor.array_write(x, counter(p))

    def body(i, array):
        p.tensor.array_write(p.tensor.array_read(array, i) * 2, i + 1, array)
        return i + 1, array

    array = p.static.nn.while_loop(lambda i, _: p.less_than(i, trips), body, [counter(p), array])[1]
    p.tensor.array_write(x - 7, counter(p), array)
    joined = [p.tensor.manipulation.tensor_array_to_tensor(array, 1, stacks)[0] for stacks in (False, True)]
    return [*joined, p.tensor.array_length(array)]


def late_variable(p, x, trips):
    """The tracer starts a variable that the loop assigns first with a number of another shape."""
    last = p.tensor.fill_constant([1], "float32", 0)
    i = counter(p)
    condition = p.less_than(i, trips)
    loop = p.static.nn.control_flow.While(condition)
    with loop.block():
        p.assign(x * p.cast(i, "float32"), last)
        p.increment(i)
        p.assign(p.less_than(i, trips), condition)
    return last


def negated_branches(p, x, test):
    return p.static.nn.cond(p.logical_not(is_positive(p, test)), lambda: x + 1, lambda: x * 2)


def popped(p, x):
    array = p.tensor.create_array("float32", [x, x * 2, x * 3])
    return [p._C_ops.array_pop(array, -2), p.concat(array)]


def assignments(p, x, row, mask):
    x = p.static.setitem(x + 0.0, (0, slice(1, None)), row)
    x = p.static.setitem(x, (slice(None), -1, slice(None, None, -2)), 4.0)
    x = p.static.setitem(x, (None, 1, None, 0), row * 2)
    return p.static.setitem(x, mask, -1.0)


def overwritten(p, x):
    y = x + 1.0
    p.assign(x * 3.0, y)
    return y * 2.0


def recurrent(kind, **options):
    return lambda p, x, lengths: getattr(p.nn, kind)(4, 5, **options)(x, sequence_length=lengths)


def encoder(p, x):
    layer = p.nn.TransformerEncoderLayer(4, 2, 8, activation="gelu")
    layer.eval()
    return layer(x)


CASES = [
    *[Api("branches", branches, X, floats(test), forms=BOTH) for test in [-1, 1, 3]],
    *[Api("growing_loop", growing_loop, X, ints(trips, dtype="int64"), forms=BOTH) for trips in [0, 4]],
    *[Api("negated_branches", negated_branches, X, floats(test), forms=BOTH) for test in [-1, 1]],
    Api("late_variable", late_variable, X, ints(3, dtype="int64"), forms=["legacy"]),
    Api("nested_loops", nested_loops, X, ints(4, dtype="int64"), forms=BOTH),
    *[Api("array_loop", array_loop, X, ints(trips, dtype="int64"), forms=BOTH) for trips in [0, 3]],
    Api("array_index", lambda p, x: p.tensor.create_array("float32", [x, x * 2])[1], X, forms=BOTH),
    Api("assign_out", lambda p, x: p._C_ops.assign_out_(x * 2, x + 1), X),
    Api("empty_like", lambda p, x: p._C_ops.empty_like(x[:0], p.base.core.DataType.FLOAT32, p.CPUPlace()), X),
    Api("linear_v2", lambda p, x, w, bias: p._C_ops.linear_v2(x, w, bias, True), X, real(5, 4), real(5)),
    Api("matmul_with_flatten", lambda p, x, y: p._C_ops.matmul_with_flatten(x, y, 1, 1), X, real(12, 2)),
    Api("popped", popped, X),
    Api("swiglu", lambda p, x: [p._C_ops.swiglu(x, None), p._C_ops.swiglu(x, x + 1)], X),
    Api("assignments", assignments, X, real(4), real(2, 3) > 0),
    Api("overwritten", overwritten, X, forms=BOTH),
    Api("subscripts", lambda p, x, i: [x[:, -1], x[..., ::-1], x[:, i], x[x > 0], x[:, i[0]]], X, whole(2)),
    Api("index_put", lambda p, x, i, y: p.index_put(x, (i % 2, i), y, accumulate=True), X, whole(5), real(5, 4)),
    Api("constants", lambda p, x: x + p.eye(3, 4) + p.assign(np.arange(4, dtype="f")), X, forms=BOTH),
    Api("creation", lambda p, x: [p.full(p.shape(x), 2.5), p.arange(p.shape(x)[2])], X),
    Api("einsum", lambda p, x, y: p.einsum("bij,kj->bki", x, y), X, real(5, 4), forms=BOTH),
    Api("expand_as", lambda p, x, y: p.expand_as(x, y) + y, real(3, 1), X),
    Api("linear", lambda p, x: p.nn.Linear(4, 5)(x), X),
    Api("masked_fill", lambda p, x: p.masked_fill(x, x > 0, -3.0), X),
    Api("round", lambda p, x: [p.round(x * 100, decimals=-1), p.round(x, decimals=2)], X),
    Api("split", lambda p, x: p.split(x, 2, axis=-1), X),
    Api("squeeze", lambda p, x: p.squeeze(x, [1, 2]), real(2, 1, 4)),
    Api("small_pool", lambda p, x: p.nn.functional.avg_pool2d(x, [3, 2], [3, 2]), real(1, 2, 2, 6), forms=BOTH),
    Api("lstm", recurrent("LSTM", num_layers=2, direction="bidirect"), X, ints(3, 2)),
    Api("gru", recurrent("GRU"), X, ints(1, 3)),
    Api("encoder", encoder, X),
]
