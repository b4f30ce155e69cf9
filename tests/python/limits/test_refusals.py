"""Small files that ask for too much are refused by name, with default settings and far below the machine's memory."""

import io
import re
import zipfile

import numpy as np
import pytest
from capped import caps
from large_graphs import as_onnx, chain
from onnx_syntax import parse
from wire_format import message

import ferrule

MEMORY = "would pass the memory limit"
WORK = "operations to load"


def onnx_file(graph):
    return parse(graph).SerializeToString()


def of_x(constants, nodes):
    """A model from one number x to y."""
    return onnx_file(f"(float[1] x) => (y) <{constants}> {{ {nodes} }}")


def filled(shape, rest="y = Add(c, x)", kind="float"):
    """A model in which c is a constant of this shape."""
    fill = f"c = ConstantOfShape<value={kind}[1] {{1}}>(s)"
    return of_x(f"int64[{len(shape)}] s = {{{str(shape)[1:-1]}}}", f"{fill} {rest}")


def doubling(step, start, count=60):
    nodes = " ".join(f"v{i + 1} = {step.replace('v', f'v{i}')}" for i in range(count))
    return f"{start} {nodes} y = Identity(v{count})"


def nested_loops(depth):
    """Each body needs its trip's number as an axis, so it is unrolled."""
    body = "o = Identity(x)"
    for i in range(depth):
        head = f"b (int64 i{i}, bool c{i}, float[1] p{i}) => (bool d{i}, float[1] q{i})"
        inner = body.replace("o =", f"o{i} =")
        rest = f"z{i} = Mul(i{i}, none) u{i} = Unsqueeze(o{i}, z{i}) q{i} = Reshape(u{i}, one) d{i} = Identity(c{i})"
        body = f"o = Loop<body = {head} {{ {inner} {rest} }}>(trips, , x)"
    return of_x("int64 trips = {4000}, int64[1] none = {0}, int64[1] one = {1}", f"{body} y = Neg(o)")


def nested_messages(depth):
    """If nodes within If nodes."""
    graph = b""
    for _ in range(depth):
        graph = message((1, message((2, "y"), (4, "If"), (5, message((1, "then_branch"), (6, graph))))))
    return message((1, 8), (7, graph), (8, message((2, 17))))


def calls(depth, name="b"):
    functions = "".join(
        f'<domain: "local", opset_import: ["": 21, "local": 1]> '
        f"f{i} (a) => (c) {{ {name} = {inner}(a) c = {inner}({name}) }}"
        for i in range(depth)
        for inner in [f"local.f{i - 1}" if i else "Neg"]
    )
    return onnx_file(f"(float[1] x) => (y) {{ y = local.f{depth - 1}(x) }} {functions}")


ENDLESS = "b (int64 i, bool c, int64[1] p) => (bool d, int64[1] q) { d = Identity(c) q = Neg(p) }"
CAFFE_INPUT = 'input: "x" input_shape { dim: 1 dim: 1 dim: 1 dim: 1 }'
MODELS = {
    "constant": (filled([60_000, 50_000]), MEMORY),
    "constant over 64 bits": (filled([1 << 40, 1 << 40]), "overflows 64 bits"),
    "constant bytes": (filled([1_000_000_000], "y = ReduceMax(c)", "int8"), MEMORY),
    "rank": (filled([1] * 33), "rank 33 is over the limit of 32"),
    "product of constants": (filled([4000, 4000], "d = MatMul(c, c) y = Add(d, x)"), WORK),
    "expand": (of_x("int64[1] s = {2000000000}", "y = Expand(x, s)"), MEMORY),
    "tile": (of_x("int64[1] s = {2000000000}", "y = Tile(x, s)"), MEMORY),
    "pad": (of_x("int64[2] s = {0, 2000000000}", "y = Pad(x, s)"), MEMORY),
    "range": (of_x("float a = {1}, float b = {2e9}", "y = Range(a, b, a)"), MEMORY),
    "resize": (of_x("float[1] s = {2e9}", "y = Resize(x, , s)"), MEMORY),
    "pool": (
        onnx_file("(float[1,1,1] x) => (y) { y = MaxPool<kernel_shape = [1], pads = [0, 2000000000]>(x) }"),
        MEMORY,
    ),
    "random": (onnx_file("(float[1] x) => (y) { y = RandomNormal<shape = [500000000]>() }"), MEMORY),
    "arena": (onnx_file(f"(float[1] x) => (y) {{ {doubling('Concat<axis=0>(v, v)', 'v0 = Neg(x)', 31)} }}"), MEMORY),
    "strings": (
        of_x(f'string[1] a = {{"{"a" * 1000}"}}, int64[1] s = {{9000000}}', "y = Tile(a, s)"),
        MEMORY,
    ),
    "formula": (
        onnx_file(f"(float[n,m] x) => (y) {{ s = Shape(x) {doubling('Mul(v, v)', 'v0 = ReduceSum(s)')} }}"),
        "formula is too large|overflows",
    ),
    "endless constant": (
        of_x("int64[1] s = {0}", f"a = Loop<body = {ENDLESS}>(, , s) y = Unsqueeze(x, a)"),
        WORK,
    ),
    "unrolled loops": (nested_loops(4), "limit|more than|too"),
    "functions": (calls(50), "expand to more than"),
    "long names": (calls(17, "b" * 2000), WORK),
    "nested graphs": (nested_messages(3000), "nested"),
    "nested prototxt": (("layer { " * 100_000).encode(), "nest"),
    "nested JSON": (b'{"base_code": {"magic": "pir"}, "program": ' + b"[" * 500_000 + b"]" * 500_000 + b"}", "Paddle"),
    "Caffe tile": (
        f'{CAFFE_INPUT} layer {{ type: "Tile" bottom: "x" top: "y" tile_param {{ tiles: 2000000000 }} }}'.encode(),
        MEMORY,
    ),
    "input": (onnx_file("(float[2000000000] x) => (y) { y = Relu(x) }"), MEMORY),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_that_asks_for_too_much(command, tmp_path, name):
    content, complaint = MODELS[name]
    (tmp_path / "model").write_bytes(content)
    result = command("bench", tmp_path / "model", "--threads=1", status=1, **caps())
    assert re.search(complaint, result.stderr), result.stderr


def test_a_limit_of_the_users_replaces_the_default():
    content = of_x("int64[1] s = {600000000}", "e = Expand(x, s) y = Neg(e)")
    with pytest.raises(ferrule.Error, match="allow it with --max-memory"):
        ferrule.load(content).run({"x": np.float32([1])})
    with pytest.raises(ferrule.Error, match="memory limit of 2300000000$"):
        ferrule.load(content, max_memory=2_300_000_000).run({"x": np.float32([1])})


@pytest.mark.parametrize(
    ("size", "nodes"),
    [
        (1_500_000, "f = Cast<to = 2>(e) y = Add(f, f)"),  # Either operand alone fits once it is widened.
        (200_003, "f = Unsqueeze(e, ends) y = DFT(f)"),
        (100_000, "y = SplitToSequence(e)"),
    ],
)
def test_scratch_and_bookkeeping_count(size, nodes):
    content = of_x(f"int64[1] s = {{{size}}}, int64[2] ends = {{0, 2}}", f"e = Expand(x, s) {nodes}")
    with pytest.raises(ferrule.Error, match=MEMORY):
        ferrule.load(content, backend="reference", max_memory=20 << 20).run({"x": [1]})
    ferrule.load(content, backend="reference", max_memory=200 << 20).run({"x": [1]})


def test_the_limit_holds_while_writing(command, tmp_path):
    model, out = tmp_path / "model.onnx", tmp_path / "out.onnx"
    graph = "(float[1, 999] x) => (y) { t = Transpose(w) s = Sin(t) y = MatMul(x, s) }"
    model.write_bytes(parse(graph, w=np.eye(999, dtype="f")).SerializeToString())
    assert MEMORY in command("convert", model, "-o", out, "--threads=1", "--max-memory=1M", status=1).stderr
    with pytest.raises(ferrule.Error, match=MEMORY):
        ferrule.convert(model, out, max_memory=1 << 20)
    with pytest.raises(ferrule.Error, match=MEMORY):
        ferrule.quantize(model, out, weights_only=True, max_memory=1 << 20)
    ferrule.convert(model, out, max_memory=1 << 26)


def archive_bomb():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("x.npy", bytes(1000))
        archive.getinfo("x.npy").file_size = 2_000_000_000
    return content.getvalue()


def empty_array():
    content = io.BytesIO()
    np.lib.format.write_array_header_1_0(content, {"descr": "<f4", "fortran_order": True, "shape": (1 << 40,)})
    return content.getvalue()


@pytest.mark.parametrize(("make", "complaint"), [(archive_bomb, "times its size"), (empty_array, "but 0 are stored")])
def test_an_array_that_asks_for_too_much(command, tmp_path, make, complaint):
    (tmp_path / "model").write_bytes(as_onnx(*chain(1)))
    (tmp_path / "x").write_bytes(make())
    assert complaint in command("run", tmp_path / "model", "-i", tmp_path / "x", status=1, **caps()).stderr
