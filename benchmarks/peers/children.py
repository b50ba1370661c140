"""Calling a function in a process of its own, where an abort or a hang costs nothing else."""

from __future__ import annotations

import multiprocessing
import os
import sys
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any, Callable, Iterator

Work = Callable[..., Iterator[Any]]


class ChildFailed(Exception):
    """The work raised an error, or its process ended or ran out of time."""


def describe(error: Exception) -> str:
    """Return an error's kind and text in a line."""
    return f"{type(error).__name__}: {' '.join(str(error).split()):.600}"


def _serve(pipe: Connection, work: Work, arguments: tuple) -> None:
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # Libraries log there, among our figures.
    try:
        for value in work(*arguments):
            pipe.send(("value", value))
        pipe.send(("end", None))
    except Exception as error:
        traceback.print_exc()
        pipe.send(("error", describe(error)))


def in_child(seconds: float, work: Work, *arguments: Any) -> Iterator[Any]:
    """Yield what ``work`` yields within the time. Its process ends when this generator does."""
    context, end = multiprocessing.get_context("spawn"), time.monotonic() + seconds
    ours, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(theirs, work, arguments))
    child.start()
    theirs.close()
    try:
        while ours.poll(max(0.0, end - time.monotonic())):
            kind, value = ours.recv()
            if kind == "end":
                return
            if kind == "error":
                raise ChildFailed(value)
            yield value
        raise ChildFailed(f"It did not end within {seconds:g} s.")
    except EOFError:
        child.join(5)
        raise ChildFailed(f"Its process ended with status {child.exitcode}.") from None
    finally:
        child.kill()
        child.join()
