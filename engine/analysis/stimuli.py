"""The texts of a study's table: which columns hold them, and which rows make one."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from tokenwalk.engine.text.delimited import NUMBER, TEXT_NAMES, folded
from tokenwalk.engine.text.table import Row, Table
from tokenwalk.models.errors import InputError, Option

_BATCH_ROWS, _BATCH_CHARACTERS = 256, 50_000
_SAMPLE = 100  # rows
# What a word processor or a paste puts in unseen: curly quotes, odd spaces, marks of no width, and accents typed apart.
_LOOKALIKE = re.compile("[\u2018\u2019\u201c\u201d\u00a0\u00ad\u2000-\u200b\u202f\ufeff\u0300-\u036f]")


class Part(NamedTuple):
    """What one row gives to a text."""

    number: int  # the row's, among the filled ones
    row: Row
    text: str


class Stimulus(NamedTuple):
    column: str
    parts: list[Part]
    after: str = ""
    error: str = ""

    @property
    def text(self) -> str:
        return " ".join(part.text for part in self.parts)


@dataclass(frozen=True)
class Design:
    columns: Sequence[str]
    after: str | None
    group: Sequence[str]

    def key(self, row: Row) -> tuple[str, ...]:
        return tuple("" if (cell := row.cells.get(name)) is None else str(cell).strip() for name in self.group)


def design_of(table: Table, columns: Sequence[str], after: str | None, group: Sequence[str]) -> Design:
    """With each name as the table spells it."""
    after = None if after is None else _find(table, after, Option("after_column"))
    group = [_find(table, name, Option("group")) for name in group]
    columns = list(dict.fromkeys(_find(table, name, Option("column")) for name in columns))
    return Design(columns or [_only_texts(table, [after, *group])], after, group)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{name:.40}"' for name in names[:20]) + ", …" * (len(names) > 20)


def _find(table: Table, name: str, option: Option) -> str:
    found = [name] if name in table.columns else [each for each in table.columns if folded(each) == folded(name)]
    if len(found) > 1:
        raise InputError(option, f' "{name:.40}" could be any of {_listed(found)}')
    if not found:
        raise InputError(option, f' "{name:.40}" is not in the table, whose columns are {_listed(table.columns)}')
    return found[0]


def _only_texts(table: Table, taken: Sequence[str | None]) -> str:
    """The one column that holds sentences or has a text's usual name; or else the one that is not numbers."""
    sample = list(islice(table.rows(), _SAMPLE))
    texts = {
        name: [cell for row in sample if isinstance(cell := row.cells.get(name), str) and cell.strip()]
        for name in table.columns
        if name not in taken
    }
    likely = [name for name, cells in texts.items() if folded(name) in TEXT_NAMES or _are_sentences(cells)]
    likely = likely or [name for name, cells in texts.items() if not all(map(NUMBER.fullmatch, cells))]
    if len(likely) != 1:
        raise InputError("name the texts with ", Option("column"), f": {_listed(likely or table.columns)}")
    if _are_sentences(likely) or any(map(NUMBER.fullmatch, table.columns)) or (len(texts) == 1 and " " in likely[0]):
        raise InputError(
            f"the table seems to have no header, as its first row is {_listed(table.columns)}; add one, or give ",
            Option("column"),
        )
    return likely[0]


def _are_sentences(cells: Sequence[str]) -> bool:
    ended = (len(cell.split(None, 2)) > 2 or cell.rstrip().endswith(tuple(".?!。？！")) for cell in cells)
    return 2 * sum(ended) > len(cells)


def doubts(table: Table, design: Design) -> list[tuple[str, ...]]:
    """Where the table may not be read as it was meant: the parts of a message for the first case of each kind."""
    found: dict[str, tuple[str, ...]] = {}
    groups: dict[tuple[str, ...], str] = {}  # the place of its only row, or nothing once it has two
    for row in table.rows():
        for name in filter(None, (*design.columns, design.after)):
            if not isinstance(cell := row.cells.get(name), str):
                continue
            if cell != cell.strip() != "":
                found.setdefault("", (f"blanks around a text are dropped before it is scored, first in {row.place}",))
            for character in _LOOKALIKE.findall(cell.strip()):
                what = f"U+{ord(character):04X}, {unicodedata.name(character).lower()}"
                note = f"{row.place} is the first to hold {what}; it is scored as written, not as its plain form"
                found.setdefault(unicodedata.category(character)[0], (note,))
        if design.group and all(key := design.key(row)):
            if key in groups and key != next(reversed(groups)):
                note = f"{row.place} continues a group from further up; if it starts another text, add a second "
                found.setdefault("group", (note, Option("group")))
            groups[key] = "" if key in groups else row.place
    if (lone := next(filter(None, groups.values()), None)) is not None:
        found["lone"] = (f"{lone} is a text by itself, since no other row agrees with it in ", Option("group"))
    return list(found.values())


def batches(table: Table, design: Design) -> Iterator[list[Stimulus]]:
    """The texts of one run of rows after another. No group lies in two runs."""
    ends = {design.key(row): number for number, row in enumerate(table.rows())} if design.group else {}
    needed = size = 0
    run: list[tuple[int, Row]] = []
    for number, row in enumerate(table.rows()):
        run.append((number, row))
        size += size_of(row, design)
        needed = max(needed, ends[key] if all(key := design.key(row)) and key else number)
        if number >= needed and (len(run) >= _BATCH_ROWS or size >= _BATCH_CHARACTERS):
            yield _stimuli(run, design)
            run, size = [], 0
    if run:
        yield _stimuli(run, design)


def size_of(row: Row, design: Design) -> int:
    """A measure of the work that it takes."""
    return sum(len(cell) if isinstance(cell := row.cells.get(name), str) else 0 for name in design.columns) + 1


def _stimuli(run: list[tuple[int, Row]], design: Design) -> list[Stimulus]:
    found: dict[object, Stimulus] = {}
    for number, row in run:
        for column in design.columns:
            if fault := _fault(row, column, design):
                found[column, number] = Stimulus(column, [Part(number, row, "")], error=f"{row.place}{fault}")
                continue
            after = (row.cells.get(design.after) or "").strip() if design.after else ""
            stimulus = found.setdefault((column, design.key(row) or number), Stimulus(column, [], after))
            stimulus.parts.append(Part(number, row, row.cells[column].strip()))
    return list(found.values())


def _fault(row: Row, column: str, design: Design) -> str:
    if row.fault:
        return f" {row.fault}"
    for name in filter(None, (column, design.after)):
        if not isinstance(cell := row.cells.get(name), str | None):
            return f': "{name}" must be a string, not {cell!r:.40}'
    needed = {column: (row.cells.get(column) or "").strip()} | dict(zip(design.group, design.key(row), strict=True))
    return next((f': "{name}" is empty' for name, cell in needed.items() if not cell), "")
