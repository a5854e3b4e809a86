"""An object that lives in a process of its own, since llama.cpp aborts on some faults and writes to the terminal."""

import mmap
import os
import pickle
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from io import BufferedRWPair
from pathlib import Path
from typing import Any

from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.model import Stop, Stopped

_REPORT_EVERY = 0.1  # seconds
_BUFFER = 1 << 20  # bytes, so that a step's logits cross at once
_LOG_TAIL = 2000  # bytes


class Process:
    """Holds an instance of the class `module:name`, made from a function that tells it to stop and from `arguments`.

    The process starts at `start` or at the first call, and again at the call after it has died.
    """

    def __init__(self, model: str, factory: str, *arguments: object) -> None:
        self._model, self._factory, self._arguments = model, factory, arguments
        self._child: _Child | None = None
        self._lock = threading.Lock()

    def start(self) -> "_Child":
        if self._child is None or self._child.process.poll() is not None:  # a forked process finds it gone too
            self._child = _Child(self._factory, self._arguments)
        return self._child

    def call(
        self, method: str, *arguments: object, stop: Stop | None = None, waiting: Callable[[], None] | None = None
    ) -> Any:
        """Return what the method returns, or raise its error. `waiting` is called again and again meanwhile."""
        with self._lock:
            child = self.start()
            child.flag[0] = 0
            with (stop or Stop()).calling(child.interrupt):
                try:
                    result, error = child.ask((method, arguments), waiting)
                except (EOFError, ConnectionError, pickle.UnpicklingError):
                    self._child = None
                    raise TokenwalkError(f"llama.cpp crashed on {self._model}: {child.cause_of_death()}") from None
                except BaseException:  # such as Ctrl+C. Its answer must not be taken for the next call's.
                    self._child = None
                    child.close()
                    raise
        if error:
            raise error
        return result


class _Child:
    def __init__(self, factory: str, arguments: tuple[object, ...]) -> None:
        ours, theirs = socket.socketpair()
        theirs.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _BUFFER)
        with ExitStack() as owned, theirs, tempfile.TemporaryFile() as flag:
            flag.truncate(1)
            self.flag = mmap.mmap(flag.fileno(), 1)
            self._socket = owned.enter_context(ours)
            self._stream = ours.makefile("rwb")
            self._log = owned.enter_context(tempfile.TemporaryFile())
            _send(self._stream, arguments)
            files = (theirs.fileno(), flag.fileno())
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, factory, *map(str, files)],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                pass_fds=files,
                env=os.environ | {"GGML_NO_BACKTRACE": "1", "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,  # out of reach of Ctrl+C
            )
            self.close = weakref.finalize(self, _end, self.process, self._stream, owned.pop_all())

    def interrupt(self) -> None:
        self.flag[0] = 1

    def ask(self, request: object, waiting: Callable[[], None] | None) -> Any:
        _send(self._stream, request)
        while waiting and not select.select([self._socket], [], [], _REPORT_EVERY)[0]:
            waiting()
        return pickle.load(self._stream)

    def cause_of_death(self) -> str:
        status = self.process.wait()
        self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_TAIL))
        lines = self._log.read().decode(errors="replace").strip().splitlines()
        self.close()
        if status == -signal.SIGKILL:
            return "its process was killed, as happens when memory runs out"
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return f"{printable(lines[-1])} ({how})" if lines else str(how)


def printable(line: str) -> str:
    """Return a line of llama.cpp's log as part of a message. It can quote the file."""
    return "".join(character if character.isprintable() else " " for character in line.strip())[:300]


def _end(process: subprocess.Popen[bytes], stream: BufferedRWPair, owned: ExitStack) -> None:
    process.kill()
    process.wait()
    with owned, suppress(OSError):
        stream.close()


def _send(stream: BufferedRWPair, message: object) -> None:
    pickle.dump(message, stream, protocol=5)  # which writes an array from its own memory
    stream.flush()


def _serve(factory: str, connection: int, flag_file: int) -> None:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # when memory runs out, Linux ends this process and not the app
        Path("/proc/self/oom_score_adj").write_text("1000")
    stream, flag, parent = socket.socket(fileno=connection).makefile("rwb"), mmap.mmap(flag_file, 1), os.getppid()
    kind, instance = pkgutil.resolve_name(factory), None

    def is_stopped() -> bool:
        return bool(flag[0]) or os.getppid() != parent

    setup = pickle.load(stream)
    with suppress(TokenwalkError):  # the first call tries again, and reports it
        instance = kind(is_stopped, *setup)
    while stream.peek(1):
        method, arguments = pickle.load(stream)
        try:
            instance = instance or kind(is_stopped, *setup)
            _send(stream, (getattr(instance, method)(*arguments), None))
        except (TokenwalkError, Stopped) as error:
            _send(stream, (None, error))


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
