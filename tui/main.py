"""The `tokenwalk` program: run one command, and turn any failure into a message and an exit status."""

import importlib
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

_INTERRUPTED = 130  # as a shell reports Ctrl+C


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except KeyboardInterrupt:
        return _INTERRUPTED


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Within an import there is nothing to save, and a library may swallow the exception or turn it into another."""
    while frame:
        if frame.f_globals.get("__name__") == "importlib._bootstrap":
            os._exit(_INTERRUPTED)
        frame = frame.f_back
    raise KeyboardInterrupt


def _run(arguments: Sequence[str]) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would take cores from the model
    from tokenwalk.models.errors import TokenwalkError, reason
    from tokenwalk.tui.commands.output import prepare_streams, report, reporting_warnings
    from tokenwalk.tui.commands.parser import parse

    prepare_streams()
    try:
        try:
            with reporting_warnings():
                options = parse(arguments)
                module, function = options.run.split(":")
                status: int | None = getattr(importlib.import_module(f"tokenwalk.tui.{module}"), function)(options)
            return status or 0
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # the reader has had enough, as `head` does
        _discard_output()
        return 0
    except TokenwalkError as error:
        report(error)
        return error.status
    except OSError as error:
        _discard_output()
        report(reason(error))
        return 1
    except Exception as error:
        if os.environ.get("TOKENWALK_DEBUG"):
            raise
        report(f"unexpected {type(error).__name__}: {reason(error)} (TOKENWALK_DEBUG=1 shows where)")
        return 1


def _discard_output() -> None:
    """Python flushes once more as it exits, and would complain again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
