"""Finding a graph's inputs and outputs, and files that are not what they should be."""

import contextlib
import copy
from random import Random

import numpy as np
import pytest
from tensorflow_cases import CASES
from tensorflow_judge import build, check_graph, floats, raw, tf, v1
from test_tensorflow_control_flow import FORMS, FUNCTIONS, graph_of

import ferrule

pytestmark = pytest.mark.judges

X = floats(2, 3)
INPUT = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'


def from_text(text):
    from google.protobuf import text_format

    return text_format.Parse(text, v1.GraphDef()).SerializeToString()


def constant(tensor):
    return f'node {{ name: "c" op: "Const" attr {{ key: "value" value {{ tensor {{ dtype: DT_FLOAT {tensor} }} }} }} }}'


def names(specs):
    return [spec.name for spec in specs]


def test_inputs_and_outputs_are_found_in_a_graph_that_was_never_pruned():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        v1.placeholder(tf.int32, name="labels")
        v1.train.Saver([v1.Variable(0, name="step")])
        v1.global_variables_initializer()
        v1.summary.scalar("mean", tf.reduce_mean(x))
        tf.math.top_k(x * v1.placeholder_with_default(2.0, [], "gain"), name="best")
    graph_def = graph.as_graph_def()
    graph_def.node.reverse()
    model = ferrule.load(graph_def.SerializeToString())
    assert (names(model.inputs), names(model.optional_inputs)) == (["x"], ["gain"])
    assert names(model.outputs) == ["best", "best:1"]
    np.testing.assert_array_equal(model.run({"x": X})["best"][:, 0], X.max(1) * 2)
    np.testing.assert_array_equal(model.run({"x": X, "gain": np.float32(-1)})["best"][:, 0], -X.min(1))


def test_an_input_with_no_shape_takes_any_rank():
    graph_def, outputs = build(lambda: tf.nn.softmax(v1.placeholder(tf.float32, name="x")), [])
    model = check_graph(graph_def, outputs, [{"x": X}, {"x": floats(2, 2, 5)}])
    assert model.inputs[0].shape is None


def test_unsupported_operators_are_listed_together_and_can_be_cut_off():
    graph_def, _ = build(lambda x: tf.math.digamma(tf.nn.relu(tf.math.lgamma(x, "before"), "middle")), [X])
    with pytest.raises(ferrule.Error, match="Digamma, Lgamma"):
        ferrule.load(graph_def.SerializeToString())
    check_graph(graph_def, ["middle", "before"], [{"before": X}], inputs=["before"])
    with pytest.raises(ferrule.Error, match='no tensor "after"'):
        ferrule.load(graph_def.SerializeToString(), outputs=["after"])


def test_a_huge_constant_takes_no_memory():
    huge = constant("tensor_shape { dim { size: 1000000 } dim { size: 1000000 } } float_val: [1, 2]")
    model = ferrule.load(from_text(huge + 'node { name: "y" op: "Shape" input: "c" }'), max_memory=1 << 20)
    assert model.run({})["y"].tolist() == [10**6, 10**6]
    with pytest.raises(ferrule.Error, match="memory"):
        ferrule.load(from_text(huge + 'node { name: "y" op: "Exp" input: "c" }'), max_memory=1 << 20).run({})


def test_what_tensorflow_saves_besides_frozen_graphs_is_named(tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [3], "x")
        y = x * v1.Variable([1.0, 2, 3], name="weights")
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "training/model"))
        v1.saved_model.simple_save(session, str(tmp_path / "saved"), {"x": x}, {"y": y})
    tf.io.write_graph(graph, str(tmp_path), "graph.pb", as_text=False)
    tf.io.write_graph(graph, str(tmp_path), "graph.pbtxt")
    (tmp_path / "comment.pb").write_bytes(b"# Edited.\r\n" + (tmp_path / "graph.pbtxt").read_bytes())
    complaints = {
        "saved": "SavedModel; freeze it",
        "saved/saved_model.pb": "SavedModel; freeze it",
        "training": "checkpoint; restore it",
        **{f"training/{path.name}": "checkpoint; restore it" for path in (tmp_path / "training").iterdir()},
        "graph.pb": 'not frozen.*"weights".*convert_variables_to_constants',
        "graph.pbtxt": "TensorFlow graph in text form.*binary",
        "comment.pb": "TensorFlow graph in text form.*binary",
    }
    for name, complaint in complaints.items():
        with pytest.raises(ferrule.Error, match=complaint):
            ferrule.load(tmp_path / name)


def rewire(graph_def, random):
    """Changes one input, operator or integer attribute, in the graph or in one of its functions."""
    nodes = random.choice([graph_def.node, *(function.node_def for function in graph_def.library.function)])
    if not nodes:
        return
    node, other = random.choice(nodes), random.choice(nodes)
    numbers = [value for _, value in sorted(node.attr.items()) if value.HasField("i")]
    change = random.randrange(5)
    if change == 0:
        node.op = other.op
    elif change == 1:
        del node.input[-1:]
    elif change == 2 and numbers:
        random.choice(numbers).i = random.choice([-1, 0, 3, 2**40])
    elif node.input and other.input:
        node.input[random.randrange(len(node.input))] = random.choice(other.input)


def test_a_rewired_graph_loads_or_is_refused():
    random = Random(0)
    graphs = [graph_of(function, form)[0] for function in FUNCTIONS for form in FORMS]
    graphs += [build(*case)[0] for case in CASES.values()]
    loaded = []
    for graph_def in graphs:
        for _ in range(len(graph_def.node) // 3):
            changed = copy.deepcopy(graph_def)
            for _ in range(random.randint(1, 3)):
                rewire(changed, random)
            with contextlib.suppress(ferrule.Error):
                loaded.append(ferrule.load(changed.SerializeToString(), threads=1, max_memory=1 << 26).format)
    assert set(loaded) == {"TensorFlow"}


def test_a_cut_file_says_so():
    content = build(lambda x: x @ floats(3, 50), [X])[0].SerializeToString()
    for size in [30, len(content) // 2, len(content) - 1]:
        with pytest.raises(ferrule.Error, match="cut short"):
            ferrule.load(content[:size])


CALL = 'op: "f" input: "x"'
RECURSIVE = f"""{INPUT} node {{ name: "y" {CALL} }} library {{ function {{
    signature {{ name: "f" input_arg {{ name: "x" }} output_arg {{ name: "z" }} }}
    node_def {{ name: "again" {CALL} }} ret {{ key: "z" value: "again:z:0" }} }} }}"""
COPY = 'node { name: "y" op: "Identity" input: "c" }'
BROKEN = {
    'reads "z", which is not in the graph': INPUT + 'node { name: "y" op: "Relu" input: "z" }',
    "two nodes are named": INPUT + INPUT,
    "cycle": INPUT + 'node { name: "a" op: "Relu" input: "a" } node { name: "y" op: "Relu" input: "a" }',
    "1 inputs are too few": INPUT + 'node { name: "y" op: "Add" input: "x" }',
    "does not give an output 3": INPUT + 'node { name: "y" op: "Relu" input: "x:3" }',
    "slope": INPUT + 'node { name: "y" op: "Relu" input: "x" attr { key: "slope" value { f: 1 } } }',
    "no output that could be found": INPUT,
    "too deeply": RECURSIVE,
    "but 3 are stored": constant('tensor_shape { dim { size: 2 } } tensor_content: "abc"') + COPY,
    "too many for the shape": constant("tensor_shape { dim { size: 1 } } float_val: [1, 2]") + COPY,
    "nested branches and loops": INPUT + 'node { name: "y" op: "Merge" input: ["x", "x"] }',
}


@pytest.mark.parametrize("complaint", BROKEN)
def test_broken_graph(complaint):
    with pytest.raises(ferrule.Error, match=complaint):
        model = ferrule.load(from_text(BROKEN[complaint]), outputs=["y"] if "Merge" in BROKEN[complaint] else None)
        model.run({spec.name: X for spec in model.inputs})


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.signal.rfft(x),
        lambda x: tf.signal.rfft(x)[..., :1] * 2,
        lambda x: tf.abs(tf.tanh(tf.signal.rfft(x))),
    ],
)
def test_complex_numbers_never_leak_as_pairs(function):
    with pytest.raises(ferrule.Error, match="complex"):
        ferrule.load(build(function, [X])[0].SerializeToString())


@pytest.mark.parametrize(
    ("content", "complaint"),
    [(b"ID3", "not a WAV file"), (b"RIFF\0\0\0\0WAVEfmt \xff\0\0\0", "cut short"), (b"RIFF\0\0\0\0WAVE", "no .fmt")],
)
def test_bad_audio(content, complaint):
    audio = np.array(content, object)
    model = ferrule.load(build(lambda x: raw.DecodeWav(contents=x).audio, [audio])[0].SerializeToString())
    with pytest.raises(ferrule.Error, match=complaint):
        model.run({"x0": audio})
