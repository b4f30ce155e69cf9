"""How graphs and weights are read, found and refused."""

import numpy as np
import pytest
from caffe_files import caffemodel, noise
from conftest import assert_close
from hypothesis import given, settings
from hypothesis import strategies as st

import ferrule

GRAPH = """name: "net"
input: "data"
input_shape { dim: 2 dim: 3 }
layer {
name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
inner_product_param { num_output: 4 bias_term: true }
}
layer { name: "relu" type: "ReLU" bottom: "fc" top: "fc" relu_param { negative_slope: 0.5 } }
"""
OLD_GRAPH = """input: "data" input_dim: 2 input_dim: 3 input_dim: 1 input_dim: 1
layers { name: "fc" type: INNER_PRODUCT bottom: "data" top: "fc" blobs_lr: 1 inner_product_param { num_output: 4 } }
layers { name: "relu" type: RELU bottom: "fc" top: "fc" relu_param { negative_slope: 0.5 } }
"""
X, W, B = noise(2, 3), noise(4, 3), noise(4)
WEIGHTS = caffemodel({"fc": [W, B], "unused": [B]})
SUMS = X @ W.T + B
EXPECTED = np.where(SUMS < 0, SUMS / 2, SUMS)


def check(model):
    assert_close(model.run({"data": X.reshape(model.inputs[0].shape)})["fc"], EXPECTED)


def save(folder, **contents):
    for name, content in contents.items():
        (folder / name.replace("_", ".")).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / "net.prototxt"


@pytest.mark.parametrize(
    "text",
    [
        GRAPH.replace("\n", "\r\n"),
        "# A comment\r" + GRAPH.replace("\n", " # } 'it\r"),
        "\ufeff" + GRAPH,
        "\ufeff\n# état\n" + GRAPH + "# No line end",
        GRAPH.replace('"', "'"),
        GRAPH.replace(" {", ": <").replace("}", ">"),
        GRAPH.replace("dim: 2 dim: 3", "dim : [0x2, 3];").replace("0.5", "5e-1f").replace("true", "True"),
        GRAPH.replace('name: "fc"', r"""name: "\146" '\x63',"""),
        GRAPH.replace("\n", "\t"),
    ],
)
def test_any_spelling_reads_the_same(text):
    check(ferrule.load(text.encode(), WEIGHTS))


@pytest.mark.parametrize("graph", [GRAPH, OLD_GRAPH])
@pytest.mark.parametrize("old_weights", [False, True])
def test_generations_mix(graph, old_weights):
    check(ferrule.load(graph.encode(), caffemodel({"fc": [W, B]}, old_weights)))


def test_blobs_may_stand_in_the_graph():
    blobs = "".join(f"blobs {{ shape {{ dim: {list(a.shape)} }} data: {a.ravel().tolist()} }}" for a in (W, B))
    check(ferrule.load(GRAPH.replace("inner_product_param", blobs + "inner_product_param").encode()))


def test_files_find_each_other(tmp_path):
    graph = save(tmp_path, net_prototxt=GRAPH, iter9000_CAFFEMODEL=WEIGHTS, solver_prototxt='net: "x" base_lr: 1')
    check(ferrule.load(graph))
    check(ferrule.load(tmp_path))
    save(tmp_path, other_caffemodel=caffemodel({"fc": [W * 2, B]}))
    with pytest.raises(ferrule.Error, match=r"several .caffemodel files .*iter9000.*other.*--weights"):
        ferrule.load(graph)
    check(ferrule.load(graph, tmp_path / "iter9000.CAFFEMODEL"))
    save(tmp_path, net_caffemodel=WEIGHTS)
    check(ferrule.load(graph))
    check(ferrule.load(tmp_path / "net.caffemodel"))


@pytest.mark.parametrize(
    ("weights", "complaint"),
    [
        (None, r'"fc".*no .caffemodel file lies beside it.*--weights'),
        (caffemodel({"other": [W]}), r'"fc".*net.caffemodel has no weights for a layer of this name.*--weights'),
        (caffemodel({"fc": [W.T, B]}), r'"fc".*shape \[4,3\], but net.caffemodel has \[3,4\].*another graph'),
        (caffemodel({"fc": [W]}), "more than the 1 blobs"),
        (caffemodel({"fc": [W, B, B]}), "takes 2 blobs, but net.caffemodel has 3"),
        (WEIGHTS[:40], "net.caffemodel: it is damaged or cut short"),
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (GRAPH, "no .caffemodel file: it starts with"),
    ],
)
def test_bad_weights_say_what_to_do(tmp_path, weights, complaint):
    graph = save(tmp_path, net_prototxt=GRAPH, **({} if weights is None else {"net_caffemodel": weights}))
    with pytest.raises(ferrule.Error, match=complaint):
        ferrule.load(graph)


def test_other_caffe_files_say_what_they_are(tmp_path):
    save(tmp_path, net_caffemodel=WEIGHTS)
    with pytest.raises(ferrule.Error, match=r"weights of a Caffe model.*name its .prototxt"):
        ferrule.load(tmp_path / "net.caffemodel")
    with pytest.raises(ferrule.Error, match="a Caffe solver"):
        ferrule.load(save(tmp_path, net_prototxt='net: "x" base_lr: 1'))


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("true }\n}", "true }", "line 8: expected .*the end of the file"),
        ('top: "fc"\n', 'top: "fc\n', "line 5: expected a closing quote"),
        ("num_output: 4", "num_output: four", '"num_output" should be an integer'),
        ("bias_term", "bias_sort", '"bias_sort" is not supported'),
        ("relu_param", "quantization_param", '"quantization_param" is not supported'),
        ('bottom: "fc"', 'bottom: "fx"', 'layer "relu": the bottom "fx" is neither'),
        ('bottom: "fc"', 'bottom: "fc" bottom: "data"', "expected 1 bottoms, got 2"),
        ('"ReLU"', '"Python"', "unsupported Caffe operator: Python"),
        ('type: "ReLU"', "a { " * 40, "nested more than"),
    ],
)
def test_bad_graphs_name_the_cause(old, new, complaint):
    with pytest.raises(ferrule.Error, match=complaint):
        ferrule.load(GRAPH.replace(old, new).encode(), WEIGHTS)


def test_only_the_test_phase_is_built():
    rules = [
        "include { phase: TRAIN }",
        "exclude { phase: TEST }",
        "include { min_level: 1 }",
        'include { stage: "a" }',
    ]
    dropped = "".join(f'layer {{ name: "fc" type: "Python" bottom: "fc" top: "fc" {rule} }}' for rule in rules)
    graph = GRAPH.replace('type: "ReLU"', 'type: "ReLU" include { phase: TRAIN } include { not_stage: "a" }')
    check(ferrule.load((graph + dropped).encode(), WEIGHTS))


def test_any_blob_can_be_an_input_or_an_output():
    graph = (GRAPH + 'layer { name: "abs" type: "AbsVal" bottom: "fc" top: "size" }').encode()
    check(ferrule.load(graph, WEIGHTS, outputs=["fc"]))
    assert_close(ferrule.load(graph, inputs=["fc"]).run({"fc": X})["size"], np.abs(X))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.booleans(),
    st.integers(0, 250),
    st.integers(0, 6),
    st.sampled_from([b"", b"-1", b"0", b"{", b"}", b'"', b"[", b"\xff", b"9" * 18]),
)
def test_damaged_files_load_or_raise(in_graph, start, length, patch):
    contents = [WEIGHTS, GRAPH.encode()]
    start %= len(contents[in_graph])
    contents[in_graph] = contents[in_graph][:start] + patch + contents[in_graph][start + length :]
    try:
        assert ferrule.load(contents[1], contents[0]).outputs
    except ferrule.Error as error:
        assert str(error).startswith("model: ")
