"""Each operator against TensorFlow: with fixed sizes, with open sizes, and inside a function."""

import re
from pathlib import Path

import numpy as np
import pytest
from conftest import assert_close
from tensorflow_cases import CASES, ROW, X
from tensorflow_judge import build, check, check_graph, floats, judge, named, operators_in, raw, tf, v1
from test_tensorflow_control_flow import FORMS, FUNCTIONS, graph_of, stateful_graph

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


def test_detection_postprocess_matches_litert():
    """TensorFlow has no kernel for it: the graph is only meant to be converted."""
    from ai_edge_litert.interpreter import Interpreter

    arrays = [floats(1, 40, 4), floats(1, 40, 4, low=0, high=1), floats(40, 4, low=0.1, high=0.9)]
    graph_def, _ = build(lambda *_: [], arrays)
    node = graph_def.node.add(name="y", op="TFLite_Detection_PostProcess", input=named(arrays))
    for key, count in {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 3}.items():
        node.attr[key].i = count
    for key in ["x_scale", "y_scale", "w_scale", "h_scale"]:
        node.attr[key].f = 5
    node.attr["nms_iou_threshold"].f = node.attr["nms_score_threshold"].f = 0.3
    node.attr["use_regular_nms"].b = False
    ours = ferrule.load(graph_def.SerializeToString()).run(named(arrays))

    shapes = [(name, array.shape) for name, array in named(arrays).items()]
    converter = v1.lite.TFLiteConverter(graph_def, None, None, shapes, list(ours))
    converter.allow_custom_ops = True
    litert = Interpreter(model_content=converter.convert())
    litert.allocate_tensors()
    for details, array in zip(litert.get_input_details(), arrays, strict=True):
        litert.set_tensor(details["index"], array)
    litert.invoke()
    assert_close(list(ours.values()), [litert.get_tensor(details["index"]) for details in litert.get_output_details()])


def test_every_operator_is_judged():
    page = (Path(__file__).parents[3] / "docs/operators.md").read_text()
    listed = set(re.findall(r"`(\w+)`", page.partition("## TensorFlow\n")[2].partition("##")[0]))
    graphs = [build(*case) for case in CASES.values()] + [stateful_graph()]
    graphs += [graph_of(function, form) for function in FUNCTIONS for form in FORMS]
    judged = {*RETIRED, *RANDOM, "TFLite_Detection_PostProcess"}.union(*(operators_in(graph) for graph, _ in graphs))
    assert len(listed) >= 165
    assert listed - judged == set()


def test_one_model_serves_every_size():
    def network(x):
        y = tf.nn.atrous_conv2d(tf.nn.conv2d(x, floats(3, 3, 2, 4), 2, "SAME"), floats(3, 3, 4, 2), 2, "SAME")
        return tf.image.resize(y, tf.shape(x)[1:3]) + x

    model = check(network, [floats(1, 9, 8, 2)], [floats(2, 6, 11, 2)], [floats(1, 1, 1, 2)])
    assert model.outputs[0].shape[:3] == model.inputs[0].shape[:3]
