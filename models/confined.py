"""Running a function in a process of its own, since only a process can be held to a time and an amount of memory.

It is for programs that come from outside: chat templates, patterns and schemas.
"""

import atexit
import json
import os
import pkgutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

SECONDS = 2  # of processor time for each call, so that a busy machine does not count
_MEMORY = 1 << 30  # bytes
_SECRETS = ("TOKENWALK_API_KEY", "HF_TOKEN")  # variables that a program from outside is not given


class Failed(Exception):
    """The function raised, ran too long or grew too large. The message says which."""


class TimedOut(Failed):
    pass


class Confined:
    """The function `module:name`, with arguments and a result that JSON can hold. Its process starts when needed."""

    def __init__(self, function: str) -> None:
        self._function = function
        self._process: subprocess.Popen[str] | None = None
        self._lock = threading.Lock()
        atexit.register(self._end)

    def __call__(self, *arguments: object) -> Any:
        request, answer = json.dumps([SECONDS, arguments]), ""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, self._function],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    text=True,
                    env={name: value for name, value in os.environ.items() if name not in _SECRETS},
                    start_new_session=True,  # out of reach of Ctrl+C
                )
            process = self._process
            assert process.stdin and process.stdout
            try:
                with suppress(BrokenPipeError):
                    print(request, file=process.stdin, flush=True)
                answer = process.stdout.readline()
            finally:
                if not answer:  # otherwise a late answer would be taken for that of the next call
                    self._end()
        if not answer:
            if process.returncode == -signal.SIGPROF:
                raise TimedOut(f"it ran for over {SECONDS} s")
            raise Failed("the process that ran it has ended")
        result, fault = json.loads(answer)
        if fault:
            raise Failed(fault)
        return result

    def _end(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(BrokenPipeError), process:
                process.kill()


def _serve(name: str) -> None:
    import resource

    function = pkgutil.resolve_name(name)
    with suppress(ValueError):  # a tighter limit is in force
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY, _MEMORY))
    for request in sys.stdin:
        seconds, arguments = json.loads(request)
        signal.setitimer(signal.ITIMER_PROF, seconds)  # its signal ends the process
        try:
            answer = json.dumps([function(*arguments), None])
        except MemoryError:
            answer = json.dumps([None, "it grew too large"])
        except Exception as error:
            answer = json.dumps([None, (str(error).strip() or type(error).__name__)[:300]])
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(answer, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
