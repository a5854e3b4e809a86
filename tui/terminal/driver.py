"""Textual's Linux driver, made fit for a bad link.

Writing never blocks the app, input means the same however a link cuts it up, a closed input ends the app, and it
sleeps when idle.
"""

import os
import re
import select
import signal
import termios
import threading
from collections import deque
from contextlib import suppress
from typing import Any

from textual.drivers.linux_driver import LinuxDriver

from tokenwalk.tui.terminal.capabilities import remote
from tokenwalk.tui.terminal.reader import Input, KeyReader

_LAST_WORDS = 0.3  # seconds to wait for a stalled link at exit: once for the last frames, once for the codes after them
_CHUNK = 512  # bytes a write: little enough to fit in a terminal that has just been emptied
_PLAIN_AGAIN = b"\x18\x1b[0m\x1b[?2026l"  # ends the code, the style and the frame that a cut may have left open

# Reports of mouse movement and focus would crowd a slow link. The kitty keyboard protocol and in-band resizing (with
# the mouse in pixels) would leave the user's own shell unusable when a link drops. Nothing here needs them.
_UNWANTED = re.compile(r"\x1b\[(\?1003h|\?1004h|>\d+u|<u|\?2048\$p)|\x1b\]22;\w+\x07")
# A text colour alone does not show on a blank. Fewer than 11 blanks are no longer than their codes.
_STYLED_OR_BLANK = re.compile(r"\x1b\[(?!0m|38;5;\d+m)[\d;]+m[^\x1b]*|( {11,})")
_NEWLINE_THEN_MOVE = re.compile(r"\n(?=\x1b\[\d+;\d+H)")
_RESET_THEN_STYLE = re.compile(r"\x1b\[0m\x1b\[([\d;]+m)")


def shortened(data: str) -> str:
    """The same picture in fewer bytes.

    A long run of plain blanks is erased and skipped. A newline before a move of the cursor is left out. A reset and
    the style that follows it become one code.
    """

    def codes(match: re.Match[str]) -> str:
        return f"\x1b[{len(match[1])}X\x1b[{len(match[1])}C" if match[1] else match[0]

    data = _NEWLINE_THEN_MOVE.sub("", _STYLED_OR_BLANK.sub(codes, data))
    return _RESET_THEN_STYLE.sub("\x1b[0;\\1", data)


class _Writer:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._queue: deque[bytearray] = deque()
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="screen", daemon=True).start()

    @property
    def behind(self) -> bool:
        return len(self._queue) > 8

    def write(self, data: bytes) -> None:
        with self._changed:
            self._queue.append(bytearray(data))
            self._changed.notify_all()

    def drain(self, seconds: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._queue, seconds)

    def discard(self) -> None:
        """Drop all that the terminal has not taken, here and in the system, to make room for what follows."""
        with self._changed:
            for data in self._queue:
                data.clear()
        with suppress(termios.error):
            termios.tcflush(self._descriptor, termios.TCOFLUSH)
        self.write(_PLAIN_AGAIN)

    def _run(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
            data = self._queue[0]
            with suppress(OSError):  # the terminal is gone, which the input side reports
                while data:
                    try:
                        del data[: os.write(self._descriptor, data[:_CHUNK])]
                    except BlockingIOError:
                        select.select([], [self._descriptor], [])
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
        if not _UNWANTED.fullmatch(data):
            self._screen.write(shortened(data).encode(errors="replace"))

    def start_application_mode(self) -> None:
        first = self.attrs_before
        super().start_application_mode()  # type: ignore[no-untyped-call]
        self.attrs_before = first or self.attrs_before  # an editor that was killed leaves its own modes behind

    def stop_application_mode(self) -> None:
        if not self._screen.drain(_LAST_WORDS):
            self._screen.discard()
        super().stop_application_mode()

    def close(self) -> None:
        super().close()
        self._screen.drain(_LAST_WORDS)

    def run_input_thread(self) -> None:
        reader = KeyReader(remote=remote())
        while not self.exit_event.is_set():
            ready, _, _ = select.select([self.fileno, self._waker.readable], [], [], reader.patience)
            if self._waker.readable in ready:
                os.read(self._waker.readable, 64)
                continue
            try:
                data = os.read(self.fileno, 1024) if ready else None
            except BlockingIOError:
                continue
            except OSError:
                data = b""
            if data == b"":
                os.kill(os.getpid(), signal.SIGHUP)
                return
            if messages := list(reader.feed(data) if data else reader.give_up()):
                self.process_message(batch := Input(messages))
                while not (batch.taken.wait(0.02) or self.exit_event.is_set()):
                    pass

    def _get_terminal_size(self) -> tuple[int, int]:
        """From the terminal itself: an exported COLUMNS or LINES would hide every resize."""
        with suppress(OSError):
            if all(size := os.get_terminal_size(1)):
                return size.columns, size.lines
        return super()._get_terminal_size()

    def _sigcont_application(self, *_: object) -> None:
        """A hang-up sends SIGCONT too, and taking the terminal twice would start a second reader that never ends."""
        if self._must_signal_resume:  # from SIGTSTP until the terminal is taken again
            super()._sigcont_application()
