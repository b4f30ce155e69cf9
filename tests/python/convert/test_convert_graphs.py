"""What the converted file looks like, on small graphs."""

import json

import numpy as np
import onnx
import pytest
from conftest import assert_close
from converted import convert, operators, session
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_syntax import parse

import ferrule


def check(text, folder, opset=None, sizes=(4, 6, 8)):
    """Converts, compares in ONNX Runtime with each open size set in turn, and returns the result."""
    source = parse(text)
    result = convert(source, folder, opset)
    random = np.random.default_rng(0)
    for size in sizes:
        feeds = {}
        for value in source.graph.input:
            shape = [dim.dim_value or size for dim in value.type.tensor_type.shape.dim]
            feeds[value.name] = np.asarray(random.standard_normal(shape), np.float32)
        assert_close(session(result).run(None, feeds), session(source).run(None, feeds))
    return result


def sizes_of(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(float[N,3] x) => (float[N,3] y) { y = Softmax(x) }", "Softmax"),
        ("(float[N,3] x) => (float[N,3] y) { y = Softsign(x) }", "Softsign"),
        ("(float[N,3] x) => (float[N,3] y) { y = Selu<alpha=2.0, gamma=3.0>(x) }", "Selu"),
        ("(float[N,3] x) => (float[N,3] y) { y = ThresholdedRelu<alpha=0.3>(x) }", "ThresholdedRelu"),
        ("(float[N,3] x) => (float[N,3] y) { y = Shrink<lambd=0.3, bias=0.1>(x) }", "Shrink"),
        ("(float[N,3] x) => (float[N,3] y) { y = Shrink(x) }", "Shrink"),
        ("(float[N,2,3] x, float[3] v) => (float[N,2] y) { y = MatMul(x, v) }", "MatMul"),
        ("(float[3] v, float[N,3,2] x) => (float[N,2] y) { y = MatMul(v, x) }", "MatMul"),
        ("(float[N] v, float[N] x) => (float y) { y = MatMul(v, x) }", "MatMul"),
        ("(float[N,3] x) => (float[N] y) <int64[1] a = {1}> { y = ReduceMax<keepdims=0>(x, a) }", "ReduceMax"),
        ("(float[N,3] x) => (int64[N] y) { y = ArgMax<axis=1, keepdims=0>(x) }", "ArgMax"),
        ("(float[N,3,H,H] x) => (float[N,3,1,1] y) { y = GlobalAveragePool(x) }", "GlobalAveragePool"),
        ("(float[N,5] x) => (float[N,2] a, float[N,3] b) <int64[2] s = {2,3}> { a, b = Split<axis=1>(x, s) }", "Split"),
        ("(float[N,8,H,H] x) => (float[N,2,A,A] y) { y = DepthToSpace<blocksize=2>(x) }", "DepthToSpace"),
        ("(float[N,2,H,H] x) => (float[N,8,A,A] y) { y = SpaceToDepth<blocksize=2>(x) }", "SpaceToDepth"),
        ("(float[N,3] x) => (float[A,3] y) <int64[2] r = {2,1}> { y = Tile(x, r) }", "Tile"),
        ("(float[1,N,3,3] x) => (float[1,N,3,3] y) { y = LRN<size=3>(x) }", "LRN"),
        ("(float[N,2] x) => (float[N,2] y) <float[2] s = {0.1,0.2}> { y = PRelu(x, s) }", "PRelu"),
        ("(float[N,2] x) => (int64[2,K] y) { r = Relu(x) y = NonZero(r) }", "Relu Cast NonZero"),
        (
            "(float[N,2,H] x) => (float[N,2,H] y) <float[2] s = {2,3}> { y = InstanceNormalization(x, s, s) }",
            "InstanceNormalization",
        ),
        (
            "(float[1,2,H,H] x) => (float[1,2,A,A] y)"
            ' { y = MaxPool<kernel_shape=[3,3], strides=[2,2], auto_pad="SAME_UPPER">(x) }',
            "MaxPool",
        ),
        (
            "(float[N,2] x) => (float[N,2] y) <float[2,2] w = {1,2,3,4}, float[2] b = {5,6}>"
            " { t = Transpose(w) p = MatMul(x, t) s = Add(b, p) y = Relu(s) }",
            "Gemm Relu",
        ),
        (
            "(float[N,2,3,3] x) => (float[N,2,3,3] y) <float[2,1,1,1] w = {2,3}, float[2] s = {4,5}>"
            " { c = Conv<group=2>(x, w) y = BatchNormalization(c, s, s, s, s) }",
            "Conv",
        ),
        (
            "(float[N,2,H,H] x) => (float[N,2,H,H] y)"
            " { a = Transpose<perm=[0,2,3,1]>(x) b = Tanh(a) y = Transpose<perm=[0,3,1,2]>(b) }",
            "Tanh",
        ),
        (
            "(float[1,3,N] x) => (float[1,N,3] y) <int64 one = {1}>"
            " { t = Transpose<perm=[0,2,1]>(x) a = CumSum(t, one) b = Add(t, a) c = CumSum(b, one) y = Add(b, c) }",
            "Transpose CumSum Add CumSum Add",
        ),
        (
            "(float[N,H,6] x) => (float[N,H,2,3] y) <int64[2] t = {2,3}>"
            " { s = Shape<end=2>(x) c = Concat<axis=0>(s, t) y = Reshape(x, c) }",
            "Reshape",
        ),
        (
            "(float[N,2] x) => (float[N,2] y) <int8[2,2] w = {1,2,3,4}, float s = {0.5}, int8 z = {1}>"
            " { d = DequantizeLinear(w, s, z) t = Transpose(d) y = MatMul(x, t) }",
            "DequantizeLinear MatMul",
        ),
    ],
)
@pytest.mark.parametrize("opset", [11, 21])
def test_operators_are_ordinary(text, expected, opset, tmp_path):
    assert operators(check(text, tmp_path, opset).graph) == expected.split()


def test_names_open_sizes_and_metadata_stay(tmp_path):
    source = parse(
        "(float[batch,3] x) => (float[batch,3] y, float[rows,3] z)"
        " { [first] h = Relu(x) y = Tanh(h) z = Concat<axis=0>(y, h) }"
    )
    onnx.helper.set_model_props(source, {"labels": 'é,"b"'})
    source.doc_string, source.model_version = "A test", 7
    result = convert(source, tmp_path)
    interface = [(value.name, sizes_of(value)) for value in [*result.graph.input, *result.graph.output]]
    assert interface == [("x", ["batch", 3]), ("y", ["batch", 3]), ("z", ["rows", 3])]
    assert (result.graph.node[0].name, result.graph.node[0].output) == ("first", ["h"])
    assert (result.doc_string, result.model_version, result.metadata_props) == ("A test", 7, source.metadata_props)


def test_outputs_may_be_inputs_constants_or_each_other(tmp_path):
    check(
        "(float[N] x) => (float[N] x, float[N] a, float[N] b, float[N] c, float k)"
        " { a = Identity(x) b = Neg(x) c = Identity(b) k = Constant<value_float=2.0>() }",
        tmp_path,
    )


def test_a_huge_broadcast_is_not_stored(tmp_path):
    text = "(float[1] x) => (float[1000,1000] y) <int64[2] s = {1000,1000}> { c = ConstantOfShape(s) y = Sub(c, x) }"
    assert check(text, tmp_path, sizes=[1]).ByteSize() < 1000


@settings(max_examples=150, derandomize=True, database=None, deadline=None)
@given(*[st.integers(-6, 6) | st.sampled_from([-(2**62), 2**62])] * 2, st.sampled_from([1, 2, 3, -1, -2]))
def test_a_slice_of_an_open_size_is_right_for_every_size(tmp_path_factory, start, end, step):
    folder = tmp_path_factory.getbasetemp()
    bounds = f"<int64[1] s = {{{start}}}, int64[1] e = {{{end}}}, int64[1] a = {{0}}, int64[1] t = {{{step}}}>"
    source = parse(f"(float[N] x) => (float[M] y) {bounds} {{ y = Slice(x, s, e, a, t) }}")
    model, runner = ferrule.load(source.SerializeToString()), session(convert(source, folder, 11))
    for size in range(9):
        feeds = {"x": np.arange(size, dtype=np.float32)}
        assert_close(runner.run(None, feeds), list(model.run(feeds).values()))


@pytest.mark.parametrize("opset", [11, 17])
def test_formulas_of_sizes_are_computed_in_the_run(opset, tmp_path):
    text = """(float[N,M] x) => (int64[2] y) <int64[2] k = {5,7}, int64[2] d = {3,-2}> {
        s = Shape(x) a = Sub(s, k) b = Mul(a, s) c = Div(b, d) m = Mod(a, d) e = Max(c, m) y = Min(e, s) }"""
    check(text, tmp_path, opset, sizes=range(1, 10))


SCATTER = """(float[2] x) => (float[2] y) <int64[1,1] i = {0}, float[1] u = {1}> {
    [top] y = ScatterND<reduction="max">(x, i, u) }"""


def test_the_lowest_opset_is_named_or_taken(tmp_path):
    with pytest.raises(ferrule.Error, match=r'node "top".* in opset 13; the lowest opset that can .* is 18$'):
        convert(parse(SCATTER), tmp_path, 13)
    assert check(SCATTER, tmp_path).opset_import[0].version == 21
    assert convert(parse(SCATTER, 16), tmp_path).opset_import[0].version == 18


@pytest.mark.parametrize("opset", range(11, onnx.defs.onnx_opset_version() + 1))
def test_every_opset_passes_the_checker(opset, tmp_path):
    text = "(float[N,3] x) => (float[N] y) <int64[1] a = {1}> { g = Gelu(x) y = ReduceMean<keepdims=0>(g, a) }"
    assert operators(convert(parse(text), tmp_path, opset).graph)[-1] == "ReduceMean"


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "out.onnx").write_text("old")
    for opset, complaint in [
        (13, "lowest opset"),
        (10, "from 11 to"),
        (0, "expected an opset"),
        ("new", "expected an opset"),
    ]:
        with pytest.raises(ferrule.Error, match=complaint):
            convert(parse(SCATTER), tmp_path, opset)
    with pytest.raises(ferrule.Error, match="No such file"):
        convert(parse(SCATTER), tmp_path / "missing")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.onnx", "old")]


def test_a_graph_that_needs_its_shapes_asks_for_them(tmp_path):
    source = parse("(float[N,3] x) => (float[3] y) { y = Squeeze(x) }")
    with pytest.raises(ferrule.Error, match=r'"x" is float32\[N,3\].*--shape'):
        convert(source, tmp_path)
    assert sizes_of(convert(source, tmp_path, shapes={"x": [1, 3]}).graph.output[0]) == [3]


def test_the_command(tmp_path, command):
    onnx.save(parse(SCATTER), tmp_path / "in.onnx")

    result = command("convert", "in.onnx", "-o", "out.onnx", "--json", cwd=tmp_path)
    assert json.loads(result.stdout) == {"out": "out.onnx", "opset": 21}
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)
    assert (
        "lowest opset" in command("convert", "in.onnx", "-o", "old.onnx", "--opset", 12, status=1, cwd=tmp_path).stderr
    )
    for wrong in [[], ["-o", "in.onnx"], ["-o", "out.txt"], ["-o", "old.onnx", "--opset", 9]]:
        command("convert", "in.onnx", *wrong, status=2, cwd=tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.onnx", "out.onnx"]


@pytest.mark.parametrize(("opset", "expected"), [(17, "Softplus Tanh Mul"), (18, "Mish")])
def test_mish(tmp_path, opset, expected):
    result = check("(float[N,3] x) => (float[N,3] y) { y = Mish(x) }", tmp_path, opset)
    assert operators(result.graph) == expected.split()


def test_a_scatter_of_sizes(tmp_path):
    check(
        "(float[N,M] x) => (int64[1] y) <int64[1] one = {1}, int64[2,1] i = {0,0}>"
        ' { s = Shape(x) y = ScatterND<reduction="mul">(one, i, s) }',
        tmp_path,
    )


def test_an_open_axis_split_into_a_sequence(tmp_path):
    check(
        "(float[N,3] x) => (float[3,N] y)"
        " { s = SplitToSequence<keepdims=0>(x) y = ConcatFromSequence<axis=1, new_axis=1>(s) }",
        tmp_path,
    )
