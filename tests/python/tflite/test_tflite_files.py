"""Known traps, the container's features, and bad files. None of these needs a judge."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from tflite_files import Graph, Op, Tensor, const, floats, result, table, variable, weights, write
from tflite_judges import run_ferrule

import ferrule

F32, I8 = np.float32, np.int8
IDENTIFIERS = [b"TFL3", b"CIR0"]


def outputs_of(*graphs, **options):
    [outputs] = run_ferrule(write(*graphs, **options), [[x.array for x in graphs[0].inputs]])
    return [y.tolist() for y in outputs]


def layers():
    x = Tensor(floats(1, 4, 4, 2), fields={"shapeSignature": [-1, -1, 4, 2]})
    conv = Op("CONV_2D", [x, weights(3, 2, 2, 2), weights(3)], None, "Conv2D", strideH=1, strideW=1)
    narrow = Op("QUANTIZE", conv.outputs, [result(I8, scale=0.1, zero=3)])
    pool = Op("MAX_POOL_2D", narrow.outputs, None, "Pool2D", strideH=2, strideW=2, filterHeight=2, filterWidth=2)
    return Graph([conv, narrow, pool, Op("RESHAPE", [*pool.outputs, [-1, 3]])])


@pytest.mark.parametrize("identifier", IDENTIFIERS)
def test_split_v_takes_the_rest(identifier):
    def parts(sizes):
        op = Op("SPLIT_V", [np.arange(1, 7, dtype=F32), sizes, 0], [F32] * len(sizes), "SplitV", numSplits=len(sizes))
        return outputs_of(Graph([op]), identifier=identifier)

    assert parts([1, -1, 2]) == [[1], [2, 3, 4], [5, 6]]
    assert parts([6, -1]) == [[1, 2, 3, 4, 5, 6], []]


@pytest.mark.parametrize("backend", ["tuned", "reference"])
def test_int8_rounds_twice(backend):
    x = Tensor(np.array([3, 11, -12, 20], I8).reshape(1, 1, 4, 1), scale=1)
    inputs = [x, const(np.ones((1, 1, 1, 1), I8), scale=1), const([0], scale=1)]
    content = write(Graph([Op("CONV_2D", inputs, [result(I8, scale=8)], "Conv2D", strideH=1, strideW=1)]))
    assert run_ferrule(content, [[x.array]], backend=backend)[0][0].ravel().tolist() == [1, 2, -2, 3]


def test_ports_show_open_sizes_and_quantisation():
    model = ferrule.load(write(layers()))
    assert (model.format, model.inputs[0].shape) == ("TFLite", ("t0_0", "t0_1", 4, 2))
    name = model.outputs[0].name
    assert (model.metadata[f"{name}.scale"], model.metadata[f"{name}.zero_point"]) == ("0.1", "3")
    for batch, height in (1, 4), (3, 7):
        assert model.run({"t0": floats(batch, height, 4, 2)})[name].shape == (batch * -(-height // 2) * 2, 3)


def test_any_tensor_may_be_an_input_or_an_output():
    model = ferrule.load(write(layers()), inputs=["t3"], outputs=["t4"])
    assert model.run({"t3": np.array(1.0, F32)})["t4"] == 13
    with pytest.raises(ferrule.Error, match='there is no tensor "t99"'):
        ferrule.load(write(layers()), outputs=["t99"])


def test_an_archive_may_follow_the_model():
    content, calls = write(layers()), [[floats(1, 4, 4, 2)]]
    np.testing.assert_equal(run_ferrule(content + b"PK\3\4abc", calls), run_ferrule(content, calls))


def test_weights_may_lie_after_the_flatbuffer():
    def moved(model):
        model.buffers[1] = table("Buffer", offset=4096, size=8)

    content = write(Graph([Op("ADD", [floats(2), const([0, 0], F32)])]), edit=moved).ljust(4096, b"\0")
    assert run_ferrule(content + np.array([3, 4], F32).tobytes(), [[np.ones(2, F32)]])[0][0].tolist() == [4, 5]
    with pytest.raises(ferrule.Error, match="some of its weights are missing"):
        ferrule.load(content + b"1234")


def test_streams_have_their_own_state():
    inputs = [np.ones((1, 1), F32), const([[1]], F32), const([[1]], F32), const([0], F32), variable((1, 1))]
    model = ferrule.load(write(Graph([Op("RNN", inputs, None, "RNN")])))
    first, second = model.new_state(), model.new_state()
    counts = [model.run({"t0": inputs[0]}, state=state)["t5"].item() for state in (first, first, second, first)]
    assert counts == [1, 2, 1, 3]


def test_all_unsupported_operators_are_named():
    first = Op("FlexSvd", [floats(2)])
    second = Op("SKIP_GRAM", first.outputs)
    with pytest.raises(ferrule.Error, match=r"FlexSvd.*SKIP_GRAM"):
        ferrule.load(write(Graph([first, second])))


@pytest.mark.parametrize(
    ("kind", "reason"),
    [("BCQ_FULLY_CONNECTED", "not published"), ("BCQ_GATHER", "not published"), ("RUN_MODEL", "another file")],
)
def test_circle_operators_with_no_meaning_in_the_file(kind, reason):
    with pytest.raises(ferrule.Error, match=f"{kind} .*{reason}"):
        ferrule.load(write(Graph([Op(kind, [floats(2)])]), identifier=b"CIR0"))


@pytest.mark.parametrize("options", [b"\xff\xff\xff", flexbuffers.Dumps(["Erf"]), flexbuffers.Dumps({"a": 1})])
def test_damaged_flex_options(options):
    with pytest.raises(ferrule.Error, match="options are damaged"):
        ferrule.load(write(Graph([Op("FlexErf", [floats(2)], None, options)])))


@pytest.mark.parametrize(
    ("op", "complaint"),
    [
        (Op("ADD", [floats(2)]), r'node "t1" \(ADD\): input 1 is missing'),
        (Op("ADD", [floats(2), result()]), "no earlier operator makes it"),
        (Op("ADD", [floats(2), const([1, 2], F32, stored=b"1234")]), "takes 8 bytes, but 4 are stored"),
        (Op("ADD", [floats(2), floats(2)], None, "Add", fusedActivationFunction=5), "activation 5 is not supported"),
        (Op("ABS", [floats(2)], [np.int32]), "the file declares int32"),
        (Op("ABS", [Tensor(floats(2), fields={"type": 14})]), "is a list"),
        (Op("DEQUANTIZE", [np.zeros(2, I8)], [F32]), "has no scale"),
        (Op("DEQUANTIZE", [Tensor(np.zeros(2, I8), scale=[1, 2, 3])], [F32]), "does not match the channels"),
        (Op("DEQUANTIZE", [Tensor(np.zeros(2, I8), scale=1, zero=300)], [F32]), "does not fit int8"),
        (Op("GATHER", [const(np.array(["a"]), stored=b"\1\0\0\0" * 2 + b"\xff\0\0\0"), [0]]), "strings are damaged"),
        (Op("WHILE", [floats(2)], None, "While"), "subgraphs call themselves"),
        (Op("IF", [floats(2)], None, "If", thenSubgraphIndex=7), "no subgraph 7"),
        (Op("TFLite_Detection_PostProcess", [floats(2)], None, b"\x09\x24\x01"), "options are damaged"),
    ],
)
def test_refusals(op, complaint):
    with pytest.raises(ferrule.Error, match=complaint):
        ferrule.load(write(Graph([op])))


def test_a_cut_file_is_refused():
    content = write(layers())
    for size in range(8, len(content) - 4):
        with pytest.raises(ferrule.Error):
            ferrule.load(content[:size])


def test_a_changed_byte_never_crashes():
    content, refused = write(layers()), 0
    for place in range(len(content)):
        for byte in (0, 1, 0x7F, 0xFF):
            try:
                model = ferrule.load(content[:place] + bytes([byte]) + content[place + 1 :], max_memory=1 << 24)
                model.run({"t0": floats(1, 4, 4, 2)})
            except ferrule.Error:
                refused += 1
    assert 0 < refused < 4 * len(content)
