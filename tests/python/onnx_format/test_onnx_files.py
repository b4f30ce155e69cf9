"""How files store their graphs and tensors, and what happens when they are damaged."""

import contextlib

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx_text import BACKENDS, assert_gives, assert_matches_onnxruntime, floats, is_built_once, load, parse

import ferrule

STORABLE = [
    name for name, _ in TensorProto.DataType.items() if name not in ("UNDEFINED", "STRING") and "COMPLEX" not in name
]
SUM = "(float[4] x) => (float[] y) { y = Add(x, w) }"


def holding(tensor):
    model = parse("() => (float[] y) { y = Identity(w) }", opset=21)
    model.graph.initializer.append(tensor)
    return model


def refused(model, message):
    with pytest.raises(ferrule.Error, match=message):
        load(model)


@pytest.mark.parametrize("name", STORABLE)
@pytest.mark.parametrize("raw", [True, False])
def test_every_element_type_is_read(name, raw):
    code = TensorProto.DataType.Value(name)
    dtype = helper.tensor_dtype_to_np_dtype(code)
    is_signed = not name.startswith(("UINT", "BOOL", "FLOAT8E8"))
    values = np.array([1, 1, -2, 1, -1, -2, 1] if is_signed else [1, 2, 2, 1, 1, 2, 1]).astype(dtype)
    tensor = numpy_helper.from_array(values, "w") if raw else helper.make_tensor("w", code, [7], values)
    result = load(holding(tensor)).run({})["y"]
    assert result.dtype == dtype
    np.testing.assert_array_equal(result.astype(np.float64), values.astype(np.float64))


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_initializer_is_made_dense(indices):
    model = parse("(float[2,3] x) => (float[] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.array([5, 7], np.float32), "w")
    model.graph.sparse_initializer.append(
        helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    )
    assert_gives(model, ([np.ones((2, 3))], [[[1, 6, 1], [1, 1, 8]]]))
    model.graph.sparse_initializer[0].dims[1] = 2
    refused(model, "out of range")


def test_an_initializer_that_is_an_input_is_a_default_from_ir_version_4_on():
    model = parse("(float[4] x, float[4] w) => (float[] y) { y = Add(x, w) }", opset=8, w=floats(4))
    assert_matches_onnxruntime(model, {"x": floats(4)}, {"x": floats(4), "w": -floats(4)}, {"x": floats(4)})
    model.ir_version = 3
    assert [[info.name for info in infos] for infos in (load(model).inputs, load(model).optional_inputs)] == [["x"], []]


@pytest.mark.parametrize("open_size", [{"dim_param": "?"}, {"dim_param": "None"}, {"dim_value": -1}, {}])
def test_sizes_with_no_real_name_are_separate(open_size):
    model = parse("(float[1,1] x) => (float[] y) { y = Transpose(x) }")
    for size in model.graph.input[0].type.tensor_type.shape.dim:
        size.CopyFrom(onnx.TensorShapeProto.Dimension(**open_size))
    assert_gives(model, ([[[1, 2]]], [[[1], [2]]]))


def test_a_computed_zero_in_a_shape_copies_the_inputs_size():
    model = parse("""(float[A,B] x, float[N] like, int64[2] given) => (float[] y, float[] z) <int64[1] rest = {-1}> {
        size = Shape(like)
        shape = Concat<axis = 0>(size, rest)
        y = Reshape(x, shape)
        z = Reshape(x, given) }""")
    assert is_built_once(load(model))
    calls = [{"x": floats(2, 6), "like": floats(size), "given": np.array([-1, size])} for size in (3, 0, 4)]
    assert_matches_onnxruntime(model, *calls)


def test_a_long_chain_loads_in_any_order():
    count = 100_000
    model = parse("(float[2] v0) => (float[] y) { }")
    model.graph.node.extend(helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in reversed(range(count)))
    model.graph.output[0].name = f"v{count}"
    assert_gives(model, ([[1, 2]], [[1, 2]]))


CHAIN = """(float[N,2] x, float[2] other) => (float[] y) {
    hidden = Relu(x)
    twice = Add(hidden, hidden)
    odd = local.Strange(twice)
    y = local.Stranger(odd, other) }"""


def test_all_unsupported_operators_are_listed_at_once():
    refused(parse(CHAIN), "local.Strange, local.Stranger")


def test_only_what_lies_between_the_selected_tensors_is_imported():
    model = load(parse(CHAIN), inputs=["hidden"], outputs=["twice"])
    assert [(info.name, info.shape[1]) for info in model.inputs] == [("hidden", 2)]
    assert model.run({"hidden": np.array([[-1, 2]], np.float32)})["twice"].tolist() == [[-2, 4]]
    with pytest.raises(ferrule.Error, match='no tensor "missing"'):
        load(parse(CHAIN), outputs=["missing"])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Relu<gain = 2.0>(x)", r'node "y" \(Relu\): the attribute "gain" is not supported'),
        ("y = Relu(x, x)", "input 1 is not supported"),
        ("y = Add(x)", "input 1 is missing"),
        ("z, y = Relu(x)", "output 1 is not supported"),
        ('y = LeakyRelu<alpha = "high">(x)', 'the attribute "alpha" should be a number, but is a text'),
        ("y = Relu(nothing)", 'the tensor "nothing" is not defined'),
        ("y = Relu(x)  y = Neg(x)", 'the tensor "y" is written twice'),
        ("a = Add(x, y)  y = Neg(a)", "cycle"),
        ("y = Cast<to = 14>(x)", "complex"),
        ("shape = Constant<value_ints = [4611686018427387904, 4]>()  y = Expand(x, shape)", "overflow|too large"),
    ],
)
def test_a_bad_node_is_named(nodes, message):
    refused(parse(f"(float[4] x) => (float[] y) {{ {nodes} }}"), message)


def function(name, body):
    return f'<domain: "local", opset_import: ["" : 17, "local" : 1]> {name} (x) => (y) {{ {body} }}\n'


def test_functions_may_not_recurse_nest_endlessly_or_explode():
    main = "(float[4] x) => (float[] y) { y = local.f0(x) }\n"
    refused(parse(main + function("f0", "y = local.f1(x)") + function("f1", "y = local.f0(x)")), "calls itself")
    deep = [function(f"f{i}", f"y = local.f{i + 1}(x)") for i in range(5000)]
    refused(parse(main + "".join(deep)), "nested more than")
    doubling = [function(f"f{i}", f"h = local.f{i + 1}(x)  y = local.f{i + 1}(h)") for i in range(80)]
    refused(parse(main + "".join(doubling) + function("f80", "y = Neg(x)")), "expand to more than")


def test_loops_that_are_each_built_twice_may_not_nest_deeply():
    body = "q30 = Neg(x)"
    for i in reversed(range(30)):
        body = f"""q{i} = Loop(n, , x) <body = b (int64 i{i}, bool c{i}, float[] p{i}) => (bool c{i}, float[] r{i}) {{
            {body}
            r{i} = Concat<axis = 0>(p{i}, q{i + 1}) }}>"""
    refused(parse(f"(int64 n, float[1] x) => (float[] q0) {{ {body} }}"), "too many nodes")


@pytest.mark.parametrize("dims", [[2**40], [2**62, 2**62], [-4], [5], [1] * 40 + [4]])
@pytest.mark.parametrize("code", [TensorProto.FLOAT, TensorProto.INT4, TensorProto.INT64, TensorProto.STRING])
def test_declared_sizes_must_match_the_data(dims, code):
    tensor = helper.make_tensor("w", code, [4], [b"a"] * 4 if code == TensorProto.STRING else [1, 2, 3, 4])
    tensor.dims[:] = dims
    refused(holding(tensor), "stored|overflow|too large|negative|rank")


def test_a_file_that_is_cut_anywhere_is_refused():
    content = parse(SUM, w=floats(4)).SerializeToString()
    last_needed = content.index(b"com.microsoft") - 4  # The later opsets are unused, so the file is whole without them.
    for length in range(last_needed):
        with pytest.raises(ferrule.Error):
            ferrule.load(content[:length])


def test_a_damaged_file_never_crashes():
    text = """(float[1,2,4,4] x, int64 n) => (float[] y) <int64[2] shape = {0,-1}, int64[1] one = {1}> {
        c = Conv<pads = [1,1,1,1], group = 2>(x, w)
        p = MaxPool<kernel_shape = [2,2], strides = [2,2]>(c)
        flat = Reshape(p, shape)
        y = Loop(one, , flat) <body = trip (int64 i, bool a, float[] u) => (bool a, float[] v) {
            left, right = Split<axis = 1>(u)
            v = Concat<axis = 1>(right, left) }> }"""
    content = parse(text, w=floats(2, 1, 3, 3)).SerializeToString()
    random = np.random.default_rng(0)
    survivors = 0
    for place in range(len(content)):
        for byte in (0, 255, content[place] + 1 & 255, random.integers(256)):
            with contextlib.suppress(ferrule.Error):
                model = ferrule.load(content[:place] + bytes([byte]) + content[place + 1 :], max_memory=1 << 26)
                model.run({"x": floats(1, 2, 4, 4), "n": np.array(1)})
                survivors += 1
    assert survivors > 0


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_index_out_of_range_leaves_the_model_usable(backend):
    model = load(parse("(int64[1] i) => (float[] y) { y = Gather(w, i) }", w=floats(4)), backend=backend)
    with pytest.raises(ferrule.Error, match=r'node "y" \(Gather\).*index 4 is out of range'):
        model.run({"i": np.array([4])})
    assert model.run({"i": np.array([-1])})["y"] == floats(4)[-1:]


def with_external_weights(folder, dims=(4,), text=SUM, **entries):
    """Saves a model whose weights are described by the entries, and returns its path."""
    model = parse(text)
    tensor = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=dims)
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in entries.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def assert_adds_the_weights(model):
    np.testing.assert_array_equal(model.run({"x": np.zeros(4, np.float32)})["y"], floats(4))


def test_external_data_is_found_beside_the_model_or_given(tmp_path, monkeypatch):
    path = with_external_weights(tmp_path, location="data/w.bin", offset=3)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w.bin").write_bytes(b"abc" + floats(4).tobytes() + b"more")
    assert_adds_the_weights(ferrule.load(path))
    assert_adds_the_weights(ferrule.load(path.read_bytes(), weights=tmp_path / "data/w.bin"))
    monkeypatch.chdir(tmp_path)
    assert_adds_the_weights(ferrule.load("model.onnx"))
    with pytest.raises(ferrule.Error, match="given as bytes"):
        ferrule.load(path.read_bytes())


def test_a_download_cache_may_link_both_files_into_one_folder(tmp_path):
    blob = with_external_weights(tmp_path / "blobs", location="w.bin")
    (tmp_path / "blobs/0123").write_bytes(floats(4).tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to(blob)
    (tmp_path / "snapshot/w.bin").symlink_to("../blobs/0123")
    assert_adds_the_weights(ferrule.load(tmp_path / "snapshot/model.onnx"))


@pytest.mark.parametrize("location", ["../secret", "{root}/secret", "link", "up/secret", "../model-2/secret", "twin"])
def test_external_data_may_not_leave_the_folder(tmp_path, location):
    path = with_external_weights(tmp_path / "model", location=location.format(root=tmp_path))
    (tmp_path / "model-2").mkdir()
    for secret in ("secret", "model-2/secret"):
        (tmp_path / secret).write_bytes(bytes(16))
    for link, target in {"link": "../secret", "up": "..", "twin": "../model-2/secret"}.items():
        (tmp_path / "model" / link).symlink_to(target)
    with pytest.raises(ferrule.Error, match="leaves the model's folder"):
        ferrule.load(path)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "gone.bin"}, 'tensor "w": external data "gone.bin": cannot open the file'),
        ({"location": "."}, "expected a file"),
        ({"offset": 1}, "too few"),
        ({"offset": 2**64 - 8}, "too few"),
        ({"offset": -1}, "no offset or length"),
        ({"length": "16 bytes"}, "no offset or length"),
        ({"length": 8}, "takes 16 bytes, but 8 are stored"),
    ],
)
def test_bad_external_data_is_named(tmp_path, entries, message):
    (tmp_path / "w.bin").write_bytes(bytes(16))
    with pytest.raises(ferrule.Error, match=message):
        ferrule.load(with_external_weights(tmp_path, **{"location": "w.bin", **entries}))


def test_weights_over_4_gb_are_not_read_until_needed(tmp_path):
    rows = 2**28 + 2
    with (tmp_path / "w.bin").open("wb") as file:  # A hole, but for the last row.
        file.seek((rows - 1) * 16)
        file.write(floats(4).tobytes())
    text = "(int64 i) => (float[] y) { y = Gather(w, i) }"
    model = ferrule.load(with_external_weights(tmp_path, (rows, 4), text, location="w.bin"), max_memory=1 << 26)
    np.testing.assert_array_equal(model.run({"i": np.array(rows - 1)})["y"], floats(4))


@pytest.mark.parametrize(("mode", "right"), [("up", [1, 2, 2, 4]), ("down", [1, 1, 1, 2]), ("nearest", [1, 1, 2, 4])])
def test_casts_to_powers_of_two_round_as_told(mode, right):
    text = f'(float[4] x) => (float8e8m0[] y) {{ y = Cast<to = 24, round_mode = "{mode}">(x) }}'
    result = load(parse(text, opset=24)).run({"x": np.array([1, 1.25, 1.5, 3], np.float32)})["y"]
    np.testing.assert_array_equal(result, np.array(right, ml_dtypes.float8_e8m0fnu))


def test_stft_takes_a_real_signal_without_its_last_axis():
    model = parse("(float[N,T] x) => (float[] y) <int64 step = {4}> { y = STFT(x, step, window) }", window=floats(8))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    assert_matches_onnxruntime(model, {"x": floats(2, 30)})
