"""Textual's Linux driver, made fit for a bad link.

Writing never blocks the app, input that is not UTF-8 cannot crash it, a closed input ends it, and it sleeps when idle.
"""

import codecs
import os
import select
import signal
import threading
from collections import deque
from contextlib import suppress
from typing import Any

from textual._xterm_parser import XTermParser
from textual.drivers.linux_driver import LinuxDriver

_LAST_WORDS = 0.7  # seconds to wait at exit for a stalled link to take the codes that restore the terminal
_TICK, _TICKS = 0.025, 12  # after input, the parser is asked a few times whether an Esc stood alone


class _Writer:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._queue: deque[bytes] = deque()
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="screen", daemon=True).start()

    @property
    def behind(self) -> bool:
        return len(self._queue) > 8

    def write(self, data: bytes) -> None:
        with self._changed:
            self._queue.append(data)
            self._changed.notify_all()

    def drain(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._queue, seconds)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
            data = memoryview(self._queue[0])
            with suppress(OSError):  # the terminal is gone, which the input side reports
                while data:
                    select.select([], [self._descriptor], [])
                    with suppress(BlockingIOError):
                        data = data[os.write(self._descriptor, data) :]
            with self._changed:
                self._queue.popleft()
                self._changed.notify_all()


class _WakingEvent(threading.Event):
    """An event that `select` can wait for."""

    def __init__(self) -> None:
        super().__init__()
        self.readable, self._writable = os.pipe()

    def set(self) -> None:
        super().set()
        os.write(self._writable, b".")


class SturdyDriver(LinuxDriver):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.exit_event = self._waker = _WakingEvent()
        self._screen = _Writer(1)

    @property
    def behind(self) -> bool:
        """Whether the terminal has stopped taking what is written."""
        return self._screen.behind

    def write(self, data: str) -> None:
        # Reports of every mouse movement would crowd a slow link, and nothing here uses them.
        if data != "\x1b[?1003h":
            self._screen.write(data.encode(errors="replace"))

    def close(self) -> None:
        super().close()
        self._screen.drain(_LAST_WORDS)

    def run_input_thread(self) -> None:
        parser, characters, ticks = XTermParser(self._debug), codecs.getincrementaldecoder("utf-8")("replace"), 0
        while not self.exit_event.is_set():
            ready, _, _ = select.select([self.fileno, self._waker.readable], [], [], _TICK if ticks else None)
            ticks = max(ticks - 1, 0)
            if self._waker.readable in ready:
                os.read(self._waker.readable, 64)
            if self.fileno in ready:
                try:
                    data = os.read(self.fileno, 65536)
                except BlockingIOError:
                    continue
                except OSError:
                    data = b""
                if not data:
                    os.kill(os.getpid(), signal.SIGHUP)
                    return
                ticks = _TICKS
                if text := characters.decode(data):
                    for message in parser.feed(text):
                        self.process_message(message)
            for message in parser.tick():
                self.process_message(message)
