"""A lake in another process, which can race this one, run another DuckDB version, or be killed."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import duckdb


class Died(Exception):
    """The process ended without an answer. The argument is its exit status."""


class Child:
    """Holds what `create(...)` returns in a new process, and runs functions on it there.

    Functions travel by name, so they must be importable. DuckDB's errors come back as `duckdb.Error`.
    """

    def __init__(self, create: Callable[..., Any], *arguments: Any, env: dict[str, str] | None = None, **named: Any):
        env = dict(env or {})
        env["PYTHONPATH"] = os.pathsep.join([env.get("PYTHONPATH", ""), *sys.path]).strip(os.pathsep)
        command = [sys.executable, "-c", f"import {__name__} as child; child.serve()"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=os.environ | env)
        self.run(create, *arguments, **named)

    def start(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> None:
        assert self.process.stdin
        self.process.stdin.write(pickle.dumps((function, arguments, named)))
        self.process.stdin.flush()

    def result(self) -> Any:
        assert self.process.stdout
        try:
            value, error = pickle.load(self.process.stdout)
        except EOFError:
            raise Died(self.process.wait()) from None
        if error is not None:
            raise duckdb.Error(error)
        return value

    def run(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        self.start(function, *arguments, **named)
        return self.result()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Child:
        return self

    def __exit__(self, *_: object) -> None:
        with self.process:
            self.kill()


def serve() -> None:
    held: list[Any] = []
    with suppress(EOFError):
        while True:
            function, arguments, named = pickle.load(sys.stdin.buffer)
            value = None
            error = None
            try:
                value = function(*held, *arguments, **named)
            except duckdb.Error as raised:
                error = str(raised)
            if not held:
                held = [value]
                value = None
            sys.stdout.buffer.write(pickle.dumps((value, error)))
            sys.stdout.buffer.flush()
