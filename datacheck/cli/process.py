"""The command's process: signals, and standard streams that may be closed or full."""

from __future__ import annotations

import json
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import NoReturn, TextIO

from datacheck.errors import RetryableError
from datacheck.text import printable

_SECONDS_TO_STOP = 7

_has_printed = threading.Event()  # standard output has its one document, or is getting it


class Interrupted(RetryableError):
    """A signal asked the run to end."""


def stop_on_signals() -> None:
    """The run unwinds and tidies up. If a silent store holds it, the process ends all the same."""
    stops = signal.SIGINT, signal.SIGTERM

    def interrupt(number: int, frame: object) -> None:
        for each in stops:  # A second signal must not cut the tidying short.
            signal.signal(each, signal.SIG_IGN)
        raise Interrupted(f"Interrupted by {signal.Signals(number).name}.")

    # Python runs a handler only between the main thread's calls, but it writes to this pipe at once.
    reading, writing = os.pipe()
    os.set_blocking(writing, False)

    def end_if_stuck() -> None:
        while (number := os.read(reading, 1)[0]) not in stops:
            pass
        time.sleep(_SECONDS_TO_STOP)
        name = signal.Signals(number).name
        message = (
            f"Interrupted by {name}, and did not stop in time. "
            "The next run will finish or undo what this one left."
        )
        log(message)
        print_error_as_json(message, RetryableError.exit_status)
        os._exit(RetryableError.exit_status)

    for number in stops:
        signal.signal(number, interrupt)
    signal.set_wakeup_fd(writing, warn_on_full_buffer=False)
    threading.Thread(target=end_if_stuck, name="datacheck-signals", daemon=True).start()


def fail(error: BaseException | str, status: int) -> NoReturn:
    message = " ".join([str(error), *getattr(error, "__notes__", ())])
    log(message)
    print_error_as_json(message, status)
    if isinstance(error, Interrupted):
        os._exit(status)  # An orderly exit would wait for every request in flight.
    sys.exit(status)


def print_error_as_json(message: str, status: int) -> None:
    """Only under --json. That is read from the raw arguments, as the error may be that they do not parse."""
    options = takewhile(lambda argument: argument != "--", sys.argv[1:])
    if "--json" not in options or _has_printed.is_set():
        return
    is_retryable = status == RetryableError.exit_status
    document = {"status": "error", "exit_status": status, "retryable": is_retryable, "error": message}
    with printing():
        print(json.dumps(document, indent=1))


class _LogHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log(record.getMessage())


@contextmanager
def as_a_command() -> Iterator[None]:
    """Meanwhile the library's warnings go to standard error, in the form of the command's other lines."""
    logger, handler = logging.getLogger("datacheck"), _LogHandler(logging.WARNING)
    _has_printed.clear()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def log(message: str) -> None:
    with _unless_broken(sys.stderr):
        for line in message.split("\n"):
            print(f"datacheck: {printable(line, 2000)}", file=sys.stderr)


def open_closed_streams() -> None:
    """Python leaves a stream as None if the process was started with it closed."""
    for name in "stdout", "stderr":
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open("w"))  # noqa: SIM115


@contextmanager
def printing(*, is_the_result: bool = False) -> Iterator[None]:
    """For what goes to standard output. A reader that stops early, such as `head`, is never an error.

    A full disk is one only where the text is the command's result, and not a verdict that the status has too.
    """
    _has_printed.set()
    try:
        with _unless_broken(sys.stdout) as failures:
            yield
    except Interrupted:
        raise
    except Exception:
        _has_printed.clear()  # The result could not be made, so the error takes its place.
        raise
    for error in failures:
        if not isinstance(error, BrokenPipeError):
            message = f"Cannot write to standard output: {error.strerror}."
            if is_the_result:
                raise RetryableError(message)
            log(message)


@contextmanager
def _unless_broken(stream: TextIO) -> Iterator[list[OSError]]:
    failures: list[OSError] = []
    try:
        yield failures
        stream.flush()
    except OSError as error:
        failures.append(error)
        # Python flushes once more as it exits, and would change the status if that failed.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
