"""Builds small graphs with TensorFlow, and holds Ferrule to what TensorFlow makes of them."""

import functools
import os

import numpy as np
from conftest import EXACT, assert_close

import ferrule


@functools.cache
def tensorflow():
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # Its kernels take channels-first layouts on a CPU.
    import tensorflow

    return tensorflow


class Lazy:
    """Stands for a part of TensorFlow, which is imported only when a test runs."""

    def __init__(self, find):
        self._find = find

    def __getattr__(self, name):
        return getattr(self._find(), name)


tf = Lazy(tensorflow)
v1 = Lazy(lambda: tensorflow().compat.v1)
raw = Lazy(lambda: tensorflow().raw_ops)


def floats(*shape, low=-2.0, high=2.0):
    """Numbers that depend only on the arguments."""
    return np.asarray(np.random.default_rng([7, *shape, int(abs(low) * 100)]).uniform(low, high, shape), np.float32)


def ints(values):
    return np.array(values, np.int32)


def build(function, arrays, open_sizes=False):
    """The GraphDef of a function of the placeholders x0, x1..., whose results are y0, y1..."""
    with tf.Graph().as_default() as graph:
        inputs = [
            v1.placeholder(tf.as_dtype(array.dtype), [None] * array.ndim if open_sizes else array.shape, f"x{i}")
            for i, array in enumerate(arrays)
        ]
        results = tf.nest.flatten(function(*inputs))
        for i, result in enumerate(results):
            tf.identity(result, f"y{i}")
    return graph.as_graph_def(), [f"y{i}" for i in range(len(results))]


def operators_in(graph_def):
    functions = [function.node_def for function in graph_def.library.function]
    return {node.op for nodes in [graph_def.node, *functions] for node in nodes}


def judge(graph_def, feeds, outputs):
    """TensorFlow's results, by name."""

    def tensor(name):
        return name if ":" in name else f"{name}:0"

    config = v1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        tf.import_graph_def(graph_def, name="")
        return session.run({name: tensor(name) for name in outputs}, {tensor(k): v for k, v in feeds.items()})


def check_graph(graph_def, outputs, runs, bound=EXACT, source=None, **options):
    """Loads a graph once for each back end, and runs it on each set of feeds."""
    expected = [judge(graph_def, feeds, outputs) for feeds in runs]
    for backend in ["reference", "tuned"]:
        model = ferrule.load(
            source or graph_def.SerializeToString(), outputs=outputs, backend=backend, threads=1, **options
        )
        for feeds, results in zip(runs, expected, strict=True):
            actual = model.run({spec.name: feeds[spec.name] for spec in model.inputs})
            for name in outputs:
                assert_close(actual[name], results[name], bound, f"{name} on {backend}")
    return model


def named(arrays):
    return {f"x{i}": array for i, array in enumerate(arrays)}


def check(function, *runs, open_sizes=True, bound=EXACT):
    """Checks a function on each list of arrays."""
    graph_def, outputs = build(function, runs[0], open_sizes)
    return check_graph(graph_def, outputs, [named(arrays) for arrays in runs], bound)


def freeze(function, *specs, lower=True):
    """The frozen GraphDef of a TensorFlow 2 function, with the names of its inputs and outputs."""
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    frozen = convert_variables_to_constants_v2(tf.function(function).get_concrete_function(*specs), lower)
    return frozen.graph.as_graph_def(), [x.op.name for x in frozen.inputs], [y.op.name for y in frozen.outputs]
