"""A result as tables and sentences, which the command prints and the app shows."""

from collections.abc import Generator, Sequence
from typing import NamedTuple, Self

from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.text.numbers import chance, show
from tokenwalk.engine.text.tokens import label, running
from tokenwalk.models.text.vocabulary import Ids

_BAR = 20  # characters
_QUOTED = 100  # characters of a reply


class Quoted(str):
    """A text of the user's or the model's."""


class Chance(NamedTuple):
    """A probability, to be written in this notation, or else in the one that the user has chosen."""

    logprob: float | None
    notation: str | None = None


class Bar(NamedTuple):
    share: float


Cell = str | int | bytes | Chance | Bar | None  # bytes are a token, and None is unknown


class Line(NamedTuple):
    """A row of a table."""

    cells: Sequence[Cell]
    logprob: float | None = None  # that colours it
    passes: bool | None = None  # or the verdict that does
    tokens: Ids | None = None  # the continuation that it stands for
    sampler: Sampler | None = None  # or the settings
    stream: int | None = None  # that drew it
    case: str | None = None  # the id of the case that it stands for


class Table(NamedTuple):
    heads: Sequence[str]  # one that starts with ">" is aligned right
    lines: Sequence[Line]
    most: int | None = None  # lines that a command prints


class Aside(str):
    """A remark that is no part of the result, so a command prints it on stderr."""


class Resumable(Aside):
    """The remark that a run's walks are kept in this file. A command adds the line that goes on from it."""

    path: str
    has_written: bool  # a file that going on would replace

    def __new__(cls, path: str, *, has_written: bool) -> Self:
        remark = super().__new__(cls, f"the walks so far are kept in {path}")
        remark.path, remark.has_written = path, has_written
        return remark


class Activity(str):
    """A line of progress that has news of the work, which changes while the work stays the same."""

    work: str
    news: str

    def __new__(cls, work: str, news: str) -> Self:
        line = super().__new__(cls, f"{work}; {news}")
        line.work, line.news = work, news
        return line


class Raw(str):
    """Output to be written exactly as it is."""


Section = Table | str | list[Cell]  # a list is one sentence
Output = Generator[Section, None, None]


def spell(cell: Cell, *, notation: str | None = None, ascii_only: bool = False) -> str:
    """The cell as text that is safe on a terminal. The app gives its `notation`, and gets the screen's spelling."""
    match cell:
        case None:
            return "?"
        case int():
            return f"{cell:,}"
        case bytes():
            return label(cell, ascii_only=ascii_only)
        case Chance(logprob, own):
            return show(logprob, own or "percent") if notation is None else chance(logprob, own or notation)
        case Bar(share):
            return ("#" * round(share * _BAR)).ljust(_BAR, ".")
        case Quoted():
            return '"' + running(cell, ascii_only=ascii_only).replace("\n", "\\n") + '"'
    return running(cell)


def shortened(text: str, most: int = _QUOTED) -> Quoted:
    return Quoted(text if len(text) <= most else text[: most - 1] + "…")
