"""What commands print: results on stdout, and progress and warnings on stderr."""

import io
import json
import os
import shlex
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TextIO

from tokenwalk.engine.results.report import Activity, Aside, Cell, Raw, Section, Table, spell
from tokenwalk.engine.text.numbers import BY_PROBABILITY, Pace
from tokenwalk.engine.text.tokens import running
from tokenwalk.models.errors import TokenwalkError, TokenwalkWarning, flag, spelled
from tokenwalk.tui.terminal.capabilities import ascii_only

_BUCKET_COLOURS = ("34", "36", "39", "33", "35")


def prepare_streams() -> None:
    progress.restart()
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None:  # closed by the caller
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
        elif isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def shell_word(word: str) -> str:
    """The word quoted for a shell, in characters that this terminal can show."""
    if word.isprintable() and (word.isascii() or not ascii_only()):
        return shlex.quote(word)
    data = word.encode(sys.getfilesystemencoding(), "backslashreplace")
    return "$'" + "".join(chr(byte) if bytes([byte]).isalnum() else f"\\x{byte:02x}" for byte in data) + "'"


def report(message: str | TokenwalkError | Warning) -> None:
    message = message if isinstance(message, str) else spelled(message, flag)
    progress.clear()
    _write_aside(f"tokenwalk: {running(message)}\n")


def _write_aside(text: str) -> None:
    """Write to stderr. The work and its status do not depend on anybody reading that."""
    try:
        print(text, end="", file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Send all further output of a broken stream nowhere. Python flushes it as it exits, and would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Progress:
    """One line that is rewritten on a terminal; elsewhere a line every few seconds. Quick work shows nothing."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self._what, self._due, self._showing = "", 0.0, False
        self._pace = Pace()

    def __call__(self, what: str, done: int, total: int, *, once: bool = False) -> None:
        now, terminal = time.monotonic(), sys.stderr.isatty()
        work, news = (what.work, f"; {what.news}") if isinstance(what, Activity) else (what, "")
        if work != self._what:
            self._what, self._due, self._pace = work, now if once else now + 1, Pace()
        if now < self._due:
            return
        self._due = now + (0.1 if terminal else 5)
        line = running(f"{work}: {done / total:.0%}{self._pace.left(done, total)}{news}" if total else what)
        _write_aside(f"\r{line}\x1b[K" if terminal else f"{line}\n")
        self._showing = terminal

    def clear(self) -> None:
        if self._showing:
            _write_aside("\r\x1b[K")
            self._showing = False


progress = _Progress()


def print_line(text: str) -> None:
    progress.clear()
    print(running(text))


def write_text(text: str) -> None:
    """Exactly as it is into a pipe or a file; to a terminal, with anything that could act on it spelled out."""
    progress.clear()
    if sys.stdout.isatty():
        sys.stdout.write("\t".join(running(part, ascii_only=ascii_only()) for part in text.split("\t")))
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()


def print_section(section: Section) -> None:
    """Print one part of a job's output."""
    if isinstance(section, Table):
        lines = section.lines[: section.most]
        print_table(section.heads, (line.cells for line in lines), (line.logprob for line in lines))
        if len(lines) < len(section.lines):
            print_line(f"and {len(section.lines) - len(lines):,} more, which --json lists")
    elif isinstance(section, Aside):
        report(section)
    elif isinstance(section, Raw):
        write_text(section)
    else:
        print_line(
            section if isinstance(section, str) else "".join(spell(cell, ascii_only=ascii_only()) for cell in section)
        )


def print_table(heads: Sequence[str], rows: Iterable[Sequence[Cell]], logprobs: Iterable[float | None] = ()) -> None:
    """A head that starts with ">" is aligned right. On a terminal, `logprobs` colour the rows."""
    from tokenwalk.tui.terminal.columns import aligned, widths_of

    progress.clear()
    cells = [
        [head.lstrip(">") for head in heads],
        *([spell(cell, ascii_only=ascii_only()) for cell in row] for row in rows),
    ]
    widths = widths_of(cells, 60)
    colours = iter(["1", *("39" if lp is None else _BUCKET_COLOURS[BY_PROBABILITY.of(-lp)] for lp in logprobs)])
    coloured = _wants_colour(sys.stdout)
    for row in cells:
        line = aligned(row, heads, widths)
        print(f"\x1b[{next(colours, '39')}m{line}\x1b[0m" if coloured else line)


def _wants_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def print_json(result: dict[str, Any]) -> None:
    progress.clear()
    print(json.dumps(result, allow_nan=False))


@contextmanager
def reporting_warnings() -> Iterator[None]:
    """The library's warnings become lines on stderr, each once, whatever filters the user's Python has."""
    with warnings.catch_warnings(action="always", category=TokenwalkWarning):
        usual, said = warnings.showwarning, set[str]()

        def show(message: Warning | str, *place: Any) -> None:
            if not isinstance(message, TokenwalkWarning):
                usual(message, *place)
            elif str(message) not in said:
                said.add(str(message))
                report(message)

        warnings.showwarning = show  # type: ignore[assignment]
        yield
