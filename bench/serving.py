"""Loads `ferrule serve` from many connections, and holds its throughput against the engine's own."""

import json
import math
import os
import re
import selectors
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from bench.case import Array, Case
from bench.engines import Engine, Ferrule
from bench.judge import relative_error
from bench.measure import Job, Result, Settings

CLIENTS = 32
TURN_SECONDS = 2.0


class Client:
    """One connection, which asks for one float32 output again and again. It is lean, since it shares the cores."""

    def __init__(self, port: int, feed: tuple[str, Array], expected: Array) -> None:
        name, array = feed
        tensor = {"name": name, "datatype": "FP32", "shape": array.shape}
        header = json.dumps(
            {
                "inputs": [tensor | {"parameters": {"binary_data_size": array.nbytes}}],
                "parameters": {"binary_data_output": True},
            }
        )
        self.request = (
            f"POST /v2/models/model/infer HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(header) + array.nbytes}"
            f"\r\nInference-Header-Content-Length: {len(header)}\r\n\r\n{header}"
        ).encode() + array.tobytes()
        self.expected = expected
        self.last_right = b""
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)

    def send(self) -> None:
        self.socket.sendall(self.request)

    def receive(self) -> bool:
        """Reads a response, and returns whether it holds the right answer."""
        data, end = b"", math.inf
        while len(data) < end:
            if not (part := self.socket.recv(65536)):
                raise ConnectionError("the server closed a connection")
            data += part
            if head := re.search(rb"\nContent-Length: (\d+).*?\r\n\r\n", data, re.DOTALL):
                end = head.end() + int(head[1])
        if not data.startswith(b"HTTP/1.1 200"):
            return False
        if data != self.last_right:
            answer = np.frombuffer(data[-self.expected.nbytes :], np.float32).reshape(self.expected.shape)
            if not relative_error([answer], [self.expected]) <= Engine.bound:
                return False
            self.last_right = data
        return True


def load(clients: list[Client], seconds: float) -> list[bool]:
    """Sends on each connection at once, and again on every answer for this long. Returns which answers were right."""
    deadline = time.perf_counter() + seconds
    answers = []
    with selectors.DefaultSelector() as selector:
        for client in clients:
            selector.register(client.socket, selectors.EVENT_READ, client)
            client.send()
        while selector.get_map():
            for key, _ in selector.select():
                answers.append(key.data.receive())
                if time.perf_counter() < deadline:
                    key.data.send()
                else:
                    selector.unregister(key.fileobj)
    return answers


def engine_rate(case: Case, threads: int, callers: int, seconds: float) -> float:
    """Returns the runs a second of some callers in this process, which share the threads."""
    import ferrule

    model = ferrule.load(case.path, threads=threads // callers)

    def call(_: int) -> float:
        model.run(case.feeds)
        start, runs = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            model.run(case.feeds)
            runs += 1
        return runs / elapsed

    with ThreadPoolExecutor(callers) as pool:
        return sum(pool.map(call, range(callers)))


def program() -> Path:
    """Returns the command that was built or installed with the Python package."""
    import ferrule

    built = Path(ferrule.__file__).parents[2] / "ferrule"
    return built if built.is_file() else Path(sys.executable).with_name("ferrule")


def start(model: Path, threads: int, stack: ExitStack, *options: str) -> tuple[int, int]:
    """Starts a server on a free port of the loopback address, and returns its process id and that port."""
    arguments = [str(program()), "serve", f"model={model}", "--port=0", f"--threads={threads}", "--timeout=3600"]
    arguments += options
    environment = {name: value for name, value in os.environ.items() if name != "FERRULE_TOKEN"}
    server = stack.enter_context(subprocess.Popen(arguments, stdout=subprocess.PIPE, env=environment))
    stack.callback(server.terminate)
    if server.stdout is None or not (line := server.stdout.readline()):
        raise ConnectionError("the server did not start")
    return server.pid, int(line.rpartition(b":")[2])


def _start_with_clients(case: Case, threads: int, stack: ExitStack) -> tuple[int, list[Client]]:
    """Returns a server's process id and its clients, each with an input of its own."""
    import ferrule

    process, port = start(case.path, threads, stack)
    model = ferrule.load(case.path, threads=1)
    ((name, array),) = case.feeds.items()
    clients = []
    for number in range(CLIENTS):
        own = np.roll(array, number)
        (expected,) = model.run({name: own}).values()
        clients.append(Client(port, (name, own), expected))
        stack.enter_context(clients[-1].socket)
    return process, clients


def _resident_mb(process: int) -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def _measure(case: Case, threads: int, settings: Settings) -> dict[str, float]:
    with ExitStack() as stack:
        process, clients = _start_with_clients(case, threads, stack)
        failed = load(clients, min(TURN_SECONDS, settings.seconds)).count(False)
        served, elapsed, memory = 0, 0.0, []
        own: dict[int, list[float]] = {callers: [] for callers in {1, threads}}
        while elapsed < settings.seconds:
            start = time.perf_counter()
            answers = load(clients, 0 if settings.rate else min(TURN_SECONDS, settings.seconds))
            if settings.rate:
                time.sleep(max(0, start + CLIENTS / settings.rate - time.perf_counter()))
            elapsed += time.perf_counter() - start
            served += answers.count(True)
            failed += answers.count(False)
            memory.append(_resident_mb(process))
            for callers, rates in () if settings.rate else own.items():
                if len(rates) < 10:  # A long run is for failures and memory, and needs no more turns of the engine.
                    rates.append(engine_rate(case, threads, callers, min(TURN_SECONDS, settings.seconds) / 2))
    quarter = math.ceil(len(memory) / 4)
    print("resident MB:", *(f"{size:.0f}" for size in memory[:: math.ceil(len(memory) / 20)]), file=sys.stderr)
    figures = {
        "requests_per_second": served / elapsed,
        "failed_requests": failed,
        "server_growth_mb": max(memory[-quarter:]) - max(memory[:quarter]),
    }
    if not settings.rate:
        figures["engine_percent"] = 100 * served / elapsed / max(float(np.mean(rates)) for rates in own.values())
    return figures


def compare(case: Case, threads: int, settings: Settings, _: Job) -> list[Result]:
    """Returns the server's figures. Any failed or wrong request makes it a failure."""
    try:
        figures = _measure(case, threads, settings)
    except OSError as error:
        return [Result(case.name, Ferrule.title, threads, failure=str(error))]
    failure = f"{figures['failed_requests']} requests failed" if figures["failed_requests"] else None
    return [Result(case.name, Ferrule.title, threads, figures, failure)]
