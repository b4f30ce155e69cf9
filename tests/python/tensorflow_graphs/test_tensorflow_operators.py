"""Each operator against TensorFlow: with fixed sizes, with open sizes, and inside a function."""

import numpy as np
import pytest
from tensorflow_cases import CASES, ROW, X
from tensorflow_judge import build, check, check_graph, floats, judge, named, raw, tf

import ferrule

pytestmark = pytest.mark.judges

# Operators that TensorFlow runs in old graphs, but no longer writes: their inputs and attributes.
RETIRED = {
    "BatchMatrixBandPart": ([X, np.int64(1), np.int64(0)], "T { type: DT_FLOAT }"),
    "BatchNormWithGlobalNormalization": (
        [X[None], ROW - 1, ROW, -ROW, ROW * 2],
        "T { type: DT_FLOAT }; variance_epsilon { f: 0.1 }; scale_after_normalization { b: true }",
    ),
    "HostConst": ([], "dtype { type: DT_INT32 }; value { tensor { dtype: DT_INT32 tensor_shape {} int_val: 3 } }"),
}
RANDOM = {
    "Multinomial": (lambda: raw.Multinomial(logits=[[0.0, 1.0, 2.0]], num_samples=20000, seed=1)),
    "RandomStandardNormal": (lambda: raw.RandomStandardNormal(shape=[100, 200], dtype="float32", seed=1)),
    "RandomUniform": (lambda: raw.RandomUniform(shape=[100, 200], dtype="float64", seed2=1)),
}


@pytest.mark.parametrize("open_sizes", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("name", CASES)
def test_operator(name, open_sizes):
    function, arrays = CASES[name]
    check(function, arrays, open_sizes=open_sizes)


def test_a_function_finds_the_outputs_of_its_nodes_by_name():
    for function, arrays in CASES.values():
        graph_def, _ = build(function, arrays)
        if any(":" in source for node in graph_def.node for source in node.input):
            check(tf.function(function, autograph=False), arrays, open_sizes=False)


@pytest.mark.parametrize("name", RETIRED)
def test_retired_operator(name):
    from google.protobuf import text_format

    arrays, attributes = RETIRED[name]
    graph_def, _ = build(lambda *_: [], [np.asarray(array) for array in arrays])
    graph_def.versions.producer = 0
    node = graph_def.node.add(name="y", op=name, input=named(arrays))
    for attribute in attributes.split("; "):
        key, value = attribute.split(" ", 1)
        text_format.Parse(value[1:-1], node.attr[key])
    check_graph(graph_def, ["y"], [named([np.asarray(array) for array in arrays])])


@pytest.mark.parametrize("name", RANDOM)
def test_random_numbers_have_tensorflows_distribution(name):
    graph_def, outputs = build(RANDOM[name], [])
    theirs = judge(graph_def, {}, outputs)["y0"]
    ours = ferrule.load(graph_def.SerializeToString()).run({})["y0"]
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    edges = np.quantile(theirs, [0.1, 0.3, 0.5, 0.7, 0.9])
    np.testing.assert_allclose([np.mean(ours <= e) for e in edges], [np.mean(theirs <= e) for e in edges], atol=0.02)


def test_one_model_serves_every_size():
    def network(x):
        y = tf.nn.atrous_conv2d(tf.nn.conv2d(x, floats(3, 3, 2, 4), 2, "SAME"), floats(3, 3, 4, 2), 2, "SAME")
        return tf.image.resize(y, tf.shape(x)[1:3]) + x

    model = check(network, [floats(1, 9, 8, 2)], [floats(2, 6, 11, 2)], [floats(1, 1, 1, 2)])
    assert model.outputs[0].shape[:3] == model.inputs[0].shape[:3]
