"""The `tokenwalk` program: run one command, and turn any failure into a message and an exit status."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from types import FrameType

_SIGNALLED = 128  # a shell reports a program that a signal ended as this plus the signal's number
_ENDING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


class _Signalled(KeyboardInterrupt):
    """A signal has asked the program to end. It unwinds like Ctrl+C, so that unfinished files are removed."""

    def __init__(self, number: int) -> None:
        self.number = number


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:
        _catch_signals()
        gc.disable()  # until the command has been imported, since modules leave no garbage
    try:
        return _run(sys.argv[1:] if arguments is None else arguments)
    except _Signalled as ending:
        return _SIGNALLED + ending.number
    except KeyboardInterrupt:
        return _SIGNALLED + signal.SIGINT


def _catch_signals() -> None:
    """Handle the signals that end a program, except those that the caller ignores, as `nohup` does."""
    for name in _ENDING_SIGNALS:
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) in (signal.default_int_handler, signal.SIG_DFL):
            signal.signal(number, _interrupt)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Raise `_Signalled`, or exit at once inside an import, where a library may swallow or replace the exception."""
    while frame:
        if frame.f_globals.get("__name__") == "importlib._bootstrap":
            os._exit(_SIGNALLED + number)
        frame = frame.f_back
    raise _Signalled(number)


def _run(arguments: Sequence[str]) -> int:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would take cores from the model
    from tokenwalk.models.errors import TokenwalkError, reason
    from tokenwalk.tui.commands.output import discard, prepare_streams, report, reporting_warnings
    from tokenwalk.tui.commands.parser import parse

    prepare_streams()
    try:
        try:
            with reporting_warnings():
                options = parse(arguments)
                options.arguments = arguments
                if not gc.isenabled():
                    gc.freeze()
                    gc.enable()
                module, function = options.run.split(":")
                status: int | None = getattr(importlib.import_module(f"tokenwalk.tui.{module}"), function)(options)
            return status or 0
        except (Exception, KeyboardInterrupt):
            _flush_quietly()  # a failure of stdout must not take the place of this one
            raise
        finally:
            sys.stdout.flush()
    except BrokenPipeError:  # the reader has had enough, as `head` does
        discard(sys.stdout)
        return 0
    except TokenwalkError as error:
        report(error)
        return error.status
    except OSError as error:
        discard(sys.stdout)
        report(reason(error))
        return 1
    except Exception as error:
        if os.environ.get("TOKENWALK_DEBUG"):
            raise
        report(f"unexpected {type(error).__name__}: {reason(error)} (TOKENWALK_DEBUG=1 shows where)")
        return 1


def _flush_quietly() -> None:
    from tokenwalk.tui.commands.output import discard

    try:
        sys.stdout.flush()
    except OSError:
        discard(sys.stdout)
