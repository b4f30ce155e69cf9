"""Starting, stopping, tokens and overload."""

import select
import shutil
import signal
import socket
import subprocess

import numpy as np
import pytest
from running_server import RELU, Server, request_bytes, response_on, save, tensor, wait_until

GOOD = {"inputs": [tensor("x", np.ones((1, 3), "f"))]}
COUNTER = """(int64 x) => (int64 y) <int64 zero = {0}, bool yes = {1}> { y = Loop(x, yes, zero) <body = step
    (int64 i, bool go, int64 sum) => (bool on, int64 next) { on = Identity(go)  next = Add(sum, i) }> }"""


def count_to(number):
    return request_bytes("counter", {"inputs": [tensor("x", number)]})


@pytest.fixture
def relu(tmp_path):
    return save(tmp_path / "relu.onnx", RELU)


@pytest.fixture
def counter(tmp_path):
    return save(tmp_path / "counter.onnx", COUNTER)


def test_a_full_queue_answers_503_at_once(program, counter, relu):
    with Server(program, counter, relu, "--threads=1", "--max-queue=2") as server:
        server.send(count_to(2**60))
        wait_until(lambda: server.metric("ferrule_active_runs") == 1)
        server.send(count_to(1))
        server.send(count_to(1))
        wait_until(lambda: server.metric("ferrule_queued_requests") == 2)
        for request in count_to(1), count_to(1)[:-5]:
            assert server.ask(request) == (503, {"error": "the queue is full, at 2"})
        assert server.ask(request_bytes("relu", GOOD))[0] == server.get("/v2/health/live")[0] == 200


def test_connections_past_the_limit_get_503(program, relu):
    with Server(program, relu, "--max-connections=1", "--timeout=600") as server:
        with server.send(request_bytes("relu", GOOD)) as first:
            assert response_on(first)[0] == 200

            def is_told():  # A surplus connection is dropped if it stays silent for a second.
                try:
                    return server.get("/v2") == (503, {"error": "the server has too many connections"})
                except ConnectionError:
                    return False

            wait_until(is_told)
        wait_until(lambda: not is_told())


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_finishes_accepted_requests(program, counter, stop):
    with Server(program, counter, "--threads=1", "--timeout=600") as server:
        idle = server.send()
        sent = [server.send(count_to(20_000)) for _ in range(6)]
        unfinished = server.send(count_to(20_000)[:-1])
        assert server.get("/v2")[0] == 200
        server.process.send_signal(stop)
        assert idle.recv(1) == b""

        def is_closed():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) != 0

        wait_until(is_closed)
        unfinished.sendall(b"}")
        for connection in [*sent, unfinished]:
            assert response_on(connection)[1]["outputs"][0]["data"] == [sum(range(20_000))]
            connection.close()
        assert server.process.wait() == 0


@pytest.mark.parametrize(
    "start", [b"POST /v2", b"POST /v2/models/relu/infer HTTP/1.1\r\nContent-Length: 999999\r\n\r\n"]
)
def test_a_client_that_trickles_times_out(program, relu, start):
    with Server(program, relu, "--timeout=1") as server:
        idle, slow = server.send(), server.send(start)
        while not select.select([slow], [], [], 0.1)[0]:
            slow.sendall(b"a")
        assert response_on(slow)[0] == 408
        assert idle.recv(1) == b""


def test_a_client_that_does_not_read_cannot_hold_up_a_stop(program, tmp_path):
    graph = "(int64[1] x) => (float[n] y) { y = ConstantOfShape(x) }"
    with Server(program, save(tmp_path / "large.onnx", graph), "--timeout=2") as server:
        body = {"inputs": [tensor("x", [2**24])], "parameters": {"binary_data_output": True}}
        assert server.send(request_bytes("large", body)).recv(12, socket.MSG_WAITALL) == b"HTTP/1.1 200"
        server.process.terminate()
        assert server.process.wait(120) == 0


@pytest.mark.parametrize("in_file", [True, False])
def test_all_but_health_needs_the_token(program, relu, tmp_path, in_file):
    (tmp_path / "token").write_bytes(b"s3+cret=\r\n")
    options = ["--token-file", tmp_path / "token"] if in_file else []
    with Server(program, relu, *options, token="other" if in_file else "s3+cret=") as server:
        assert server.get("/v2/health/ready")[0] == 200
        for path in "/v2", "/metrics", "/v2/models/relu", "/v2/models/unknown":
            assert server.get(path)[0] == 401
        for token, status in {"s3+cret=": 200, "s3+cret": 401, "s3+cret=s3+cret=": 401, "other": 401, "": 401}.items():
            assert server.ask(request_bytes("relu", GOOD, f"Authorization: Bearer {token}\r\n"))[0] == status


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--host=0.0.0.0"], "needs a token"),
        (["--token-file=/dev/null"], "not empty"),
        (["--max-queue=0"], "--max-queue"),
        (["--max-body=much"], "--max-body"),
        (["relu=other.onnx"], 'two models are named "relu"'),
        (["other.onnx", "--shape=x=1x3"], "for serving one model"),
    ],
)
def test_a_wrong_call_does_not_start(command, relu, arguments, cause):
    assert cause in command("serve", relu, "--port=0", *arguments, status=2, env={}, timeout=120).stderr


def test_what_cannot_be_served_does_not_start(command, program, relu, tmp_path):
    path = save(tmp_path / "list.onnx", "(float[n] x) => (seq(float[n]) y) { y = SequenceConstruct(x) }")
    assert "no datatype for sequence" in command("serve", path, "--port=0", status=1, timeout=120).stderr
    with Server(program, relu) as server:
        assert "cannot listen" in command("serve", relu, f"--port={server.port}", status=1, timeout=120).stderr


def test_the_server_is_found_beside_the_real_command(program, tmp_path):
    def ask_for_help(path):
        return subprocess.run([path, "serve", "--help"], capture_output=True, text=True)

    (link := tmp_path / "link").symlink_to(program)
    assert "Usage: ferrule serve" in ask_for_help(link).stdout
    alone = ask_for_help(shutil.copy(program, tmp_path))
    assert alone.returncode == 1
    assert f"cannot start {tmp_path}/ferrule-serve" in alone.stderr
