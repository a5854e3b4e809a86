"""A user's table, from any of the forms that one is kept in. Its cells stay as they are."""

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import Any, NamedTuple

from tokenwalk.engine.text import records
from tokenwalk.engine.text.delimited import TEXT_NAMES, folded, layout_of
from tokenwalk.engine.text.files import Warn, decode, unix_lines
from tokenwalk.models.errors import InputError

MOST_COLUMNS = 10_000
TEXT = "text"  # the column of bare texts
_DELIMITED = (".csv", ".tsv", ".tab")
_JSON_LINES = (".jsonl", ".ndjson")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .ods start, and .xls


class Row(NamedTuple):
    place: str  # such as "line 7"
    cells: Mapping[str, Any]
    fault: str = ""  # why its cells cannot be relied on; it reads on from the place


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Callable[[], Iterator[Row]]  # the filled ones, parsed afresh on each call


def read_table(data: bytes, name: str, wanted: Collection[str], warn: Warn) -> Table:
    """`wanted` are columns that it should have. With any, a file of any ending is a table."""
    if data.startswith(_WORKBOOKS):
        raise InputError(f"{name} is a workbook or an archive; save the sheet as CSV, and give that")
    text, ending = unix_lines(decode(data, name, warn)), PurePath(name).suffix.lower()
    try:
        if records.is_json_list(text):
            return table_of(lambda: records.json_items(text))
        if records.is_json(text) or ending in (*_JSON_LINES, ".json"):
            return _json_lines(text)
        if wanted or ending in _DELIMITED:
            return _delimited(text, name, wanted, warn)
    except InputError as error:
        raise InputError(f"{name}: ", *error.args) from None
    if looks_like_table(text, name):
        warn(f"{name} looks like a table, but is read as one text a line; name its column to read it as one")
    return Table([TEXT], lambda: (Row(f"line {at}", {TEXT: line}) for at, line in records.filled_lines(text)))


def looks_like_table(text: str, name: str) -> bool:
    start = [line for _, line in islice(records.filled_lines(text[:10_000]), 3)]
    if PurePath(name).suffix.lower() in (*_DELIMITED, *_JSON_LINES) or (
        len(start) > 1 and all("\t" in line.strip() for line in start)
    ):
        return True
    names = [set(map(folded, line.replace('"', "").split(mark))) for line in start[:1] for mark in ",;"]
    return len(start) > 1 and any(len(cells) > 1 and cells & TEXT_NAMES for cells in names)


def table_of(items: Callable[[], Iterable[object]]) -> Table:
    """From texts, or from mappings of columns to cells."""
    return _surveyed(lambda: (_row(f"item {number}", item) for number, item in enumerate(items(), 1)))


def _row(place: str, item: object) -> Row:
    if isinstance(item, Mapping):
        return Row(place, {str(key): cell for key, cell in item.items()})
    return Row(place, {TEXT: item}) if isinstance(item, str) else Row(place, {}, "is neither an object nor a string")


def _json_lines(text: str) -> Table:
    def rows() -> Iterator[Row]:
        for number, line in records.filled_lines(text):
            try:
                yield _row(f"line {number}", records.json_line(line))
            except InputError as error:
                yield Row(f"line {number}", {}, str(error))

    if text[:1000].split(None, 1)[:1] == ["{"] and next(rows()).fault:
        raise InputError("it starts an object over several lines; give a list of objects, or one object a line")
    return _surveyed(rows)


def _surveyed(rows: Callable[[], Iterator[Row]]) -> Table:
    """Each row may bring columns of its own."""
    columns: dict[str, None] = {}
    for row in rows():
        columns |= dict.fromkeys(row.cells)
        _check_width(len(columns))
    return Table(list(columns), rows)


def _check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"the table is over the limit of {MOST_COLUMNS:,} columns")


def _delimited(text: str, name: str, wanted: Collection[str], warn: Warn) -> Table:
    layout = layout_of(text, wanted)
    _check_width(len(layout.header))
    columns, seen = [], Counter[str]()
    for number, cell in enumerate(layout.header, 1):
        column = cell.strip() or f"column_{number}"
        while seen[column]:
            if folded(column) in map(folded, wanted):
                raise InputError(f"two columns are named {json.dumps(column, ensure_ascii=False)}; rename one")
            seen[column] += 1
            column = f"{column}_{seen[column]}"
        seen[column] += 1
        columns.append(column)
    if layout.titled:
        warn(f"the header of {name} is taken to be line {layout.line}, and what is above it is left out")

    def rows() -> Iterator[Row]:
        for line, cells in layout.dialect.rows(text):
            if line > layout.line and not (cells == layout.header and len(cells) > 1):  # as where files were joined
                fault = f"has {len(cells)} cells under {len(columns)} names; quote a text that holds the separator"
                padded = cells + [""] * (len(columns) - len(cells))
                yield Row(f"line {line}", dict(zip(columns, padded, strict=False)), fault * (len(cells) > len(columns)))

    for _ in rows():  # a stray quotation mark is refused before any row is scored
        pass
    return Table(columns, rows)
