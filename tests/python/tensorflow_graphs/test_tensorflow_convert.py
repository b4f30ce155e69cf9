"""Graphs written out as ONNX give TensorFlow's answers in ONNX Runtime, with no more nodes than tf2onnx writes."""

import contextlib

import numpy as np
import onnx
import onnxruntime
import pytest
from conftest import assert_close
from tensorflow_cases import CASES
from tensorflow_judge import build, check_graph, floats, judge, named, tf
from test_tensorflow_control_flow import FORMS, FUNCTIONS, ROWS, control_flow_v1, graph_of
from test_tensorflow_models import REAL, keras_model, real_model

import ferrule

pytestmark = pytest.mark.judges


def count_nodes(graph):
    bodies = [attribute.g for node in graph.node for attribute in node.attribute if attribute.HasField("g")]
    return len(graph.node) + sum(map(count_nodes, bodies))


def check_converted(path, graph_def, outputs, runs, source=None, **options):
    """Returns the number of nodes."""
    ferrule.convert(source or graph_def.SerializeToString(), path / "model.onnx", outputs=outputs, **options)
    converted = onnx.load(path / "model.onnx")
    onnx.checker.check_model(converted, full_check=True)
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(converted.SerializeToString(), settings)
    for feeds in runs:
        expected = judge(graph_def, feeds, outputs)
        given = {spec.name: np.asarray(feeds[spec.name]) for spec in session.get_inputs()}
        for name, actual in zip(outputs, session.run(outputs, given), strict=True):
            assert_close(actual, expected[name], name=name)
    return count_nodes(converted.graph)


def nodes_of_tf2onnx(graph_def, feeds, outputs):
    import tf2onnx

    for node in graph_def.node:  # It would take the empty shape of an old file for a scalar's.
        if node.op == "Placeholder" and not node.attr["shape"].shape.dim:
            node.attr["shape"].shape.CopyFrom(tf.TensorShape([None] * feeds[node.name].ndim).as_proto())
    inputs, outputs = ([f"{name}:0" for name in names] for names in [feeds, outputs])
    theirs, _ = tf2onnx.convert.from_graph_def(graph_def, input_names=inputs, output_names=outputs, opset=17)
    return count_nodes(theirs.graph)


# What ONNX cannot express, with the reason that is given.
REFUSED = {
    "Bitcast": "the bits of float32",
    "DecodeWav": "no operator for decode_wav",
    "NonMaxSuppressionV5-1": "no soft non-maximum suppression",
    "reduce-by-given-axes": "depend on the values of its inputs",
}


def refusal(name):
    reason = REFUSED.get(name) or REFUSED.get(name.split("-")[0])
    return pytest.raises(ferrule.Error, match=reason) if reason else contextlib.nullcontext()


@pytest.mark.parametrize("name", CASES)
def test_operator(name, tmp_path):
    function, arrays = CASES[name]
    with refusal(name):
        check_converted(tmp_path, *build(function, arrays), [named(arrays)])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("function", FUNCTIONS)
def test_control_flow(function, form, tmp_path):
    check_converted(tmp_path, *graph_of(function, form), [named(arrays) for arrays in ROWS])


@pytest.mark.parametrize("name", REAL)
def test_real_model(models, name, tmp_path):
    path, graph_def, runs = real_model(models, name)
    outputs, options = REAL[name][1], {}
    if name == "kws_ds_cnn_s":  # ONNX cannot decode a WAV file.
        runs = [{"decoded_sample_data": floats(16000, 1) / 4, "decoded_sample_data:1": np.int32(16000)}]
        options = {"inputs": list(runs[0])}
    ours = check_converted(tmp_path, graph_def, outputs, runs[:2], path, **options)
    if name not in ["kws_ds_cnn_s", "mtcnn", "opencv_face_detector_uint8"]:  # tf2onnx cannot convert these.
        assert ours <= nodes_of_tf2onnx(graph_def, runs[0], outputs)


@pytest.mark.parametrize("name", ["recurrent", "cells", "masked", "temporal", "transformer", "upsampling"])
def test_keras_network(name, tmp_path):
    graph_def, outputs, runs = keras_model(name, False)
    ours = check_converted(tmp_path, graph_def, outputs, runs)
    assert ours <= nodes_of_tf2onnx(graph_def, runs[0], outputs)


W, U, BIAS = floats(4, 3), floats(3, 3), floats(3)
CELLS = {
    "plain": lambda x, h: tf.tanh(tf.concat([h, x], 1) @ np.concatenate([U, W]) + BIAS),
    "with_a_residual": lambda x, h: tf.tanh(x @ W + h @ U + h),
    "with_a_bias_for_each_item": lambda x, h: tf.tanh(x @ W + h @ U + floats(2, 3)),
    "with_a_scaled_state": lambda x, h: tf.tanh(x @ W + (h * 2) @ U),
    "with_a_scaled_output": lambda x, h: tf.tanh(x @ W + h @ U) * 2,
}


@pytest.mark.parametrize("name", CELLS)
def test_only_a_true_cell_becomes_a_recurrent_node(name, tmp_path):
    arrays = [floats(5, 2, 4), floats(2, 3)]
    graph_def, outputs = build(lambda x, first: tf.scan(lambda h, step: CELLS[name](step, h), x, first), arrays)
    check_converted(tmp_path, graph_def, outputs, [named(arrays)])
    nodes = [node.op_type for node in onnx.load(tmp_path / "model.onnx").graph.node]
    assert ("RNN" in nodes) == (name == "plain")


def old_lstm_cell(x, state):
    i, j, f, o = tf.split(tf.concat([x, state[0]], 1) @ floats(7, 12) + floats(12), 4, 1)
    cell = state[1] * tf.sigmoid(f + 1) + tf.sigmoid(i) * tf.tanh(j)
    return [tf.tanh(cell) * tf.sigmoid(o), cell]


def old_gru_cell(x, state):
    r, u = tf.split(tf.sigmoid(tf.concat([x, state[0]], 1) @ floats(7, 6) + floats(6)), 2, 1)
    return [u * state[0] + (1 - u) * tf.tanh(tf.concat([x, r * state[0]], 1) @ floats(7, 3) + BIAS)]


@pytest.mark.parametrize(("cell", "states", "node"), [(old_lstm_cell, 2, "LSTM"), (old_gru_cell, 1, "GRU")])
def test_the_cells_of_tensorflow_1(cell, states, node, tmp_path):
    def layer(x, *first):
        steps = tf.shape(x)[0]
        inputs = tf.TensorArray(tf.float32, steps).unstack(x)

        def body(i, outputs, state):
            state = cell(inputs.read(i), state)
            return i + 1, outputs.write(i, state[0]), state

        start = (0, tf.TensorArray(tf.float32, steps), list(first))
        _, outputs, last = tf.while_loop(lambda i, *_: i < steps, body, start)
        return [outputs.stack(), *last]

    arrays = [floats(5, 2, 4), floats(2, 3), floats(2, 3, low=-1)][: 1 + states]
    with control_flow_v1():
        graph_def, outputs = build(layer, arrays)
    check_graph(graph_def, outputs, [named(arrays)])
    check_converted(tmp_path, graph_def, outputs, [named(arrays)])
    assert node in [each.op_type for each in onnx.load(tmp_path / "model.onnx").graph.node]
