"""The protocol, as NVIDIA's client speaks it, and what a malformed request gets."""

import gzip
import json
import socket

import numpy as np
import pytest
import tritonclient.http as triton
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from running_server import RELU, Server, request_bytes, response_on, save, tensor
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

TYPES = {"float": "f4", "double": "f8", "float16": "f2", "bool": "?", "string": "O"} | {
    name: name for sign in ("int", "uint") for name in (f"{sign}{bits}" for bits in (8, 16, 32, 64))
}
ODD_NAME = 'a "b" \\ {ü}'
X = tensor("x", np.array([[-1, 2, 3]], "f"))


@pytest.fixture(scope="module")
def server(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    graphs = {name: f"({name}[n, m] x) => ({name}[n, m] y) {{ y = Identity(x) }}" for name in TYPES}
    graphs["two"] = """(float[n] a, float[n] b, float scale) => (float[n] sum, float[n] product) <float scale = {1}>
        { plain = Add(a, b)  sum = Mul(plain, scale)  product = Mul(a, b) }"""
    paths = [save(folder / f"{name}.onnx", graph) for name, graph in (graphs | {"relu": RELU}).items()]
    with Server(program, *paths, f"{ODD_NAME}={paths[-1]}", "--max-body=1M") as running:
        yield running


def triton_input(name, array, binary=True):
    return triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array, binary)


def test_health_and_metadata(server):
    client = server.client()
    assert server.url.startswith("http://127.0.0.1:")
    assert client.is_server_live() and client.is_server_ready() and client.is_model_ready("relu", "1")
    assert not client.is_model_ready("relu", "2") and not client.is_model_ready("other")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("relu")
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 3]}]
    assert metadata["outputs"] == [{"name": "y", "datatype": "FP32", "shape": [-1, 3]}]
    assert client.get_model_config("string")["input"] == [{"name": "x", "data_type": "TYPE_STRING", "dims": [-1, -1]}]
    assert {model["name"] for model in client.get_model_repository_index()} == {*TYPES, "two", "relu", ODD_NAME}
    with pytest.raises(InferenceServerException, match='no model "other"'):
        client.get_model_metadata("other")


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("name", TYPES)
def test_every_datatype_comes_back_unchanged(server, name, binary):
    dtype = np.dtype(TYPES[name])
    if dtype.kind == "f":
        values = [np.finfo(dtype).min, np.finfo(dtype).smallest_subnormal, 0.1, -0.0]
    elif dtype.kind == "O":
        values = [b"", b'"\n\0', "日本".encode(), b"\xff" if binary else b"x"]
    else:
        values = [0, 1, 1, 0] if name == "bool" else [np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1]
    for x in np.array(values, dtype).reshape(2, 2), np.zeros((0, 2), dtype):
        result = server.client().infer(
            name, [triton_input("x", x, binary)], outputs=[triton.InferRequestedOutput("y", binary)]
        )
        y = result.as_numpy("y")
        assert (y.shape, result.get_output("y")["datatype"]) == (x.shape, np_to_triton_dtype(dtype))
        if name == "string":
            assert [text if binary else text.encode() for text in y.flat] == list(x.flat)
        else:
            assert y.tobytes() == x.tobytes()


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_inputs_and_outputs_in_any_order_and_form(server, compression):
    a, b = np.array([1, 2], "f"), np.array([3, 4], "f")
    inputs = [triton_input("b", b), triton_input("scale", np.array(10, "f"), False), triton_input("a", a)]
    outputs = [triton.InferRequestedOutput("product", False), triton.InferRequestedOutput("sum")]
    options = {"request_compression_algorithm": compression, "response_compression_algorithm": compression}
    result = server.client().infer("two", inputs, "1", outputs, request_id='"7"', **options)
    assert result.get_response()["id"] == '"7"'
    assert (result.as_numpy("sum").tolist(), result.as_numpy("product").tolist()) == ([40, 60], [3, 8])
    assert server.client().infer("two", inputs[::2], **options).as_numpy("sum").tolist() == [4, 6]


def test_numbers_that_json_lacks_are_strings(server):
    data = ["NaN", "Infinity", "-Infinity"]
    assert server.ask(request_bytes("float", {"inputs": [X | {"data": data}]}))[1]["outputs"][0]["data"] == data


def test_chunks_forms_and_pipelining(server):
    body = json.dumps({"inputs": [X]}).encode()
    chunked = b"POST /v2/models/relu/infer HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n"
    form = "Content-Type: multipart/form-data\r\nRange: bytes=0-1\r\nExpect: 100-continue\r\nConnection: close\r\n"
    connection = server.send(chunked % (len(body), body) + request_bytes("relu", body, form))
    assert connection.makefile("rb").read().count(b'"data":[0.0,2.0,3.0]') == 2


def test_a_name_stays_text_in_answers_and_metrics(server):
    result = server.client().infer(ODD_NAME, [triton_input("x", np.ones((1, 3), "f"))])
    assert result.get_response()["model_name"] == ODD_NAME
    assert server.metric("ferrule_requests_total", model=ODD_NAME, code="200") == 1
    assert server.metric("ferrule_request_duration_seconds_bucket", model=ODD_NAME, le="+Inf") == 1
    assert server.ask(request_bytes("unknown", {}))[0] == 404
    assert server.metric("ferrule_requests_total", model="unknown") == 0


def changed(model="relu", **members):
    return request_bytes(model, {"inputs": [{k: v for k, v in (X | members).items() if v is not None}]})


def with_binary(data, size, model="relu", **members):
    header = changed(data=None, parameters={"binary_data_size": size}, **members).partition(b"\r\n\r\n")[2]
    return request_bytes(model, header + data, f"Inference-Header-Content-Length: {len(header)}\r\n")


POST = b"POST /v2/models/relu/infer HTTP/1.1\r\n"
BAD_REQUESTS = [
    (request_bytes("relu", b""), 400, "not JSON"),
    (request_bytes("relu", b'{"inputs": \xff'), 400, "not JSON"),
    (request_bytes("relu", []), 400, "expected an object"),
    (request_bytes("relu", b"[" * 100_000), 400, "nested more than 64"),
    (request_bytes("relu", b'{"inputs": [{"data": ' + b"[" * 100_000), 400, "nested more than 64"),
    (request_bytes("relu", {"other": [0] * 100_000}), 400, "more than 100000 values"),
    (request_bytes("relu", b'{"id": "a", "id": "b"}'), 400, "appears twice"),
    (request_bytes("relu", {"inputs": []}), 400, 'input "x" is missing'),
    (request_bytes("relu", {"inputs": [X, X]}), 400, "given twice"),
    (request_bytes("relu", {"inputs": [X], "id": 1}), 400, "must be of type string"),
    (request_bytes("relu", {"inputs": [X], "outputs": [{"name": "z"}]}), 400, 'no output "z"; the model has "y"'),
    (request_bytes("relu", {"inputs": [X], "parameters": {"sequence_id": 4}}), 400, "not supported"),
    (changed(name="z"), 400, 'no input "z"'),
    (changed(datatype="FP64"), 400, "expected the datatype FP32"),
    (changed(shape=[3, 1], data=[1, 2, 3]), 400, "expected float32[n,3], got float32[3,1]"),
    (changed(shape=[-1, 3]), 400, "each size"),
    (changed(shape=[1] * 33), 400, "more than 32 axes"),
    (changed(shape=[2**30, 3]), 400, "but the data has 3"),
    (changed(shape=[2**30] * 3), 400, 'input "x"'),
    (changed(data=[[1], [2], [3]]), 400, "nested as"),
    (changed(data=[[1, 2], [3]]), 400, "differ in length"),
    (changed(data=[1, 2, [3]]), 400, "differ in length"),
    (changed(data=[1, None, 3]), 400, "element 1"),
    (changed(data=[1, 2, 1e39]), 400, "element 2"),
    (changed("uint8", datatype="UINT8", data=[1, 256, 3]), 400, "element 1"),
    (changed("uint64", datatype="UINT64", data=[-1, 2, 3]), 400, "element 0"),
    (changed("int64", datatype="INT64", data=[2**63, 2, 3]), 400, "element 0"),
    (changed("int32", datatype="INT32", data=[1, 2.5, 3]), 400, "element 1"),
    (with_binary(bytes(8), 8), 400, "takes 12 bytes"),
    (with_binary(bytes(8), 12), 400, "8 are left"),
    (with_binary(bytes(13), 12), 400, "belong to no input"),
    (with_binary(bytes(12), -12), 400, "binary_data_size"),
    (with_binary(b"\xff" * 12, 12, "string", datatype="BYTES"), 400, "8 are left"),
    (with_binary(b"\1\0\0\0\xff", 5, "string", datatype="BYTES", shape=[1, 1]), 400, "not UTF-8"),
    (request_bytes("relu", {}, "Inference-Header-Content-Length: 3\r\n"), 400, "the body has 2 bytes"),
    (request_bytes("relu", {}, "Content-Length: 1\r\n"), 400, "given twice"),
    (request_bytes("relu", {}, "Transfer-Encoding: chunked\r\n"), 400, "without Content-Length"),
    (request_bytes("relu", {}, "Content-Encoding: gzip\r\n"), 400, "malformed"),
    (request_bytes("relu", {}, "Content-Encoding: zstd\r\n"), 415, "gzip or deflate"),
    (POST + b"Content-Length: -1\r\n\r\n", 400, "a count of bytes"),
    (POST + b"Content-Length: 99999999999\r\n\r\n", 413, "limit of 1048576"),
    (request_bytes("relu", bytes(8 << 20)), 413, "limit of 1048576"),
    (request_bytes("relu", gzip.compress(bytes(8 << 20)), "Content-Encoding: gzip\r\n"), 413, "limit of 1048576"),
    (POST + b"A: b\r\n" * 9000, 431, "limit of 16384"),
    (b"GET /" + b"a" * 9000 + b" HTTP/1.1\r\n\r\n", 414, "too long"),
    (b"GET /" + b"a" * 90_000, 431, "limit of 16384"),
    (request_bytes("a" * 8000, {}), 404, "no model"),
    (request_bytes("a%0Ab", {}), 404, "no model"),
    (b"hello\r\n\r\n", 400, "not valid HTTP"),
    (b"GET /v2/models/relu/infer HTTP/1.1\r\n\r\n", 405, "takes POST"),
    (b"GET /other HTTP/1.1\r\n\r\n", 404, "nothing at"),
]


@pytest.mark.parametrize(("data", "status", "cause"), BAD_REQUESTS, ids=[row[2] for row in BAD_REQUESTS])
def test_a_bad_request_is_told_the_cause(server, data, status, cause):
    answer = server.ask(data)
    assert (answer[0], cause in answer[1]["error"], ".onnx" in answer[1]["error"]) == (status, True, False), answer
    assert server.ask(changed())[0] == 200


@pytest.mark.parametrize("cut", [5, 50, -1])
def test_a_request_that_ends_early_gets_400(server, cut):
    connection = server.send(changed()[:cut])
    connection.shutdown(socket.SHUT_WR)
    assert response_on(connection)[0] == 400


def test_an_unread_body_is_not_taken_for_a_request(server):
    connection = server.send(request_bytes("unknown", changed()))
    assert response_on(connection)[0] == 404
    assert connection.recv(1) == b""


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["x", "y", "FP32"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from([*X, "nesting", "binary_data_size"]), inner),
    max_leaves=8,
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.sampled_from([*X, "parameters", "inputs", "outputs", "id", "nesting"]), JSON)
def test_any_json_gets_an_answer_or_a_400(server, key, value):
    status, answer = server.ask(request_bytes("relu", {"inputs": [X | {key: value}]} | {key: value}))
    assert (status, "error" in answer) in [(200, False), (400, True)]
