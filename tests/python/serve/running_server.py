"""A real `ferrule serve` on a port of its own choice, and small models for it."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import time

import numpy as np
import tritonclient.http as triton
from onnx_syntax import parse
from prometheus_client.parser import text_string_to_metric_families
from tritonclient.utils import np_to_triton_dtype

PATIENCE = 120  # Seconds. Only a broken server makes a test wait this long.

RELU = "(float[n, 3] x) => (float[n, 3] y) { y = Relu(x) }"


def save(path, graph):
    path.write_bytes(parse(graph).SerializeToString())
    return path


def tensor(name, array):
    array = np.asarray(array)
    data = np.atleast_1d(array).tolist()
    return {"name": name, "datatype": np_to_triton_dtype(array.dtype), "shape": array.shape, "data": data}


def request_bytes(model, body, headers=""):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    return f"POST /v2/models/{model}/infer HTTP/1.1\r\nContent-Length: {len(body)}\r\n{headers}\r\n".encode() + body


def response_on(connection):
    """The status and the JSON of the next response on a socket."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.loads(response.read())


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


class Server(contextlib.ExitStack):
    def __init__(self, program, *arguments, token=None):
        super().__init__()
        environment = {name: value for name, value in os.environ.items() if name != "FERRULE_TOKEN"}
        self.process = self.enter_context(
            subprocess.Popen(
                [program, "serve", "--port=0", "--json", *map(str, arguments)],
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                env=environment | ({"FERRULE_TOKEN": token} if token else {}),
            )
        )
        self.callback(self.process.kill)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.url = json.loads(line)["url"]
        self.port = int(self.url.rpartition(":")[2])

    def client(self):
        address = f"127.0.0.1:{self.port}"
        return triton.InferenceServerClient(address, connection_timeout=PATIENCE, network_timeout=PATIENCE)

    def send(self, data=b""):
        """Opens a connection and sends bytes, without waiting for an answer."""
        connection = self.enter_context(socket.create_connection(("127.0.0.1", self.port), PATIENCE))
        connection.sendall(data)
        return connection

    def ask(self, data):
        with self.send(data) as connection:
            return response_on(connection)

    def get(self, path, headers=""):
        return self.ask(f"GET {path} HTTP/1.1\r\n{headers}\r\n".encode())

    def metric(self, name, **labels):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            connection.request("GET", "/metrics")
            families = text_string_to_metric_families(connection.getresponse().read().decode())
        samples = [sample for family in families for sample in family.samples]
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())
