"""Runs a generator in a process of its own, one step at a time."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

STEP_LIMIT_SECONDS = 300


class Failure(Exception):
    """An engine refused a model, crashed, hung or gave a wrong answer."""


def _serve(connection: Connection, cores: int, environment: dict[str, str]) -> None:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Some engines print, and standard output is the report.
    job, arguments = connection.recv()
    try:
        for result in job(*arguments):
            connection.send(result)
            connection.recv()
        connection.send(None)
    except Exception as error:
        connection.send(Failure(" ".join(str(error).split()) or repr(error)))


class Worker:
    """A process that is held to `cores` cores, and frozen between steps so that its spinning threads slow no other."""

    def __init__(self, cores: int, environment: dict[str, str], job: Callable[..., Iterator[Any]], *arguments: Any):
        context = multiprocessing.get_context("spawn")
        self._connection, other_end = context.Pipe()
        self._process = context.Process(target=_serve, args=(other_end, cores, environment))
        self._process.start()
        other_end.close()
        self._request: object = (job, arguments)

    def __iter__(self) -> Iterator[Any]:
        """Yields what the job yields. The job runs only while the caller waits for it."""
        return iter(self._step, None)

    def _step(self) -> Any:
        self._signal(signal.SIGCONT)
        try:
            self._connection.send(self._request)
            self._request = None
            if not self._connection.poll(STEP_LIMIT_SECONDS):
                raise Failure(f"no answer in {STEP_LIMIT_SECONDS} s")
            result = self._connection.recv()
        except (EOFError, ConnectionError):
            raise Failure("crashed") from None
        if isinstance(result, Failure):
            raise result
        self._signal(signal.SIGSTOP)
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _signal(self, number: signal.Signals) -> None:
        if self._process.is_alive() and self._process.pid:
            os.kill(self._process.pid, number)
