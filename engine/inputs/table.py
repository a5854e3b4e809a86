"""A user's table, from any of the forms that one is kept in. Its cells stay as they are."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from numbers import Real
from pathlib import PurePath
from typing import Any, NamedTuple

from tokenwalk.engine.inputs import records
from tokenwalk.engine.inputs.files import Warn, decode, unix_lines
from tokenwalk.engine.inputs.layout import WHOLE_LINES, folded, has_numbered_lines, is_delimited, layout_of
from tokenwalk.models.errors import InputError

MOST_COLUMNS = 10_000
TEXT = "text"  # the column of bare texts
_DELIMITED = (".csv", ".tsv", ".tab")
_JSON_LINES = (".jsonl", ".ndjson")
_YAML = (".yaml", ".yml")
_ROW_LISTS = ("tests", "cases", "examples")  # the keys under which a file of one object keeps its rows
# How YAML is known on stdin or under another ending: a line that opens its rows, or a first row.
_LOOKS_LIKE_YAML = re.compile(
    rf"^({'|'.join(_ROW_LISTS)}): *\n(\s*#.*\n)*\s*- |\A(\s*(#.*|---)\n)*- +(id|prompt|input|messages|vars):\s", re.M
)
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .ods start, and .xls


class Row(NamedTuple):
    place: str  # such as "line 7"
    cells: Mapping[str, Any]
    fault: str = ""  # why its cells cannot be relied on; a clause that follows the place


@dataclass(frozen=True)
class InputTable:
    columns: Sequence[str]
    rows: Callable[[], Iterator[Row]]  # the filled ones, parsed afresh on each call
    headed: bool = True  # false if the file gave its columns no names
    outer: Mapping[str, Any] = field(default_factory=dict)  # in a file of one object, its keys beside the rows

    def find(self, name: str, option: str) -> str:
        """Return the column that `option` calls `name`: in any letter case or, without a header, by its number."""
        sought = f"column_{name}" if name.isdecimal() and not self.headed else name
        found = [sought] if sought in self.columns else [each for each in self.columns if folded(each) == folded(name)]
        if len(found) > 1:
            raise InputError(option, f' "{name:.40}" could be any of {quoted_names(found)}')
        if not found and not self.headed:
            count = len(self.columns)
            raise InputError(option, f' "{name:.40}": the table has no header, so give a number from 1 to {count}')
        if not found:
            columns = quoted_names(self.columns)
            raise InputError(option, f' "{name:.40}" is not in the table, whose columns are {columns}')
        return found[0]


def quoted_names(names: Sequence[str]) -> str:
    shown = [f'"{name:.40}"' for name in names[:20]]
    return ", ".join([*shown, "…"] if len(names) > 20 else shown)


def read_table(
    data: bytes,
    name: str,
    wanted: Collection[str],
    warn: Warn,
    *,
    usual: Collection[str] = (),
    encoding: str | None = None,
    strict: bool = False,
) -> InputTable:
    """Read a file as JSON, as YAML, as a delimited table, or else as one text a line.

    `wanted` are columns that it must have, and with any, a file of any ending is a table. `usual` are names, in lower
    case, of which one is enough to mark a row as the header. Without a header, the columns are `column_1` and so on.
    If `strict`, JSON's NaN is kept as a cell, and a key that an object repeats is refused.
    """
    if data.startswith(_WORKBOOKS):
        raise InputError(f"{name} is a workbook or an archive; save the sheet as CSV, and give that")
    text, ending = unix_lines(decode(data, name, warn, encoding)), PurePath(name).suffix.lower()
    try:
        if records.is_json_list(text):
            return table_of(lambda: records.json_items(text, strict=strict))
        if ending in _YAML or (ending not in _DELIMITED and _LOOKS_LIKE_YAML.search(text[:10_000])):
            return _yaml(text)
        if records.is_json(text) or ending in (*_JSON_LINES, ".json"):
            return _json_object(text, ending, usual, strict=strict) or _json_lines(text, strict=strict)
        if wanted or looks_like_table(text, name, usual):
            return _delimited(text, name, wanted, usual, warn)
        if has_numbered_lines(text):
            raise InputError(f"its lines are numbered; put a tab after each number to make a table, or {WHOLE_LINES}")
    except InputError as error:
        raise InputError(f"{name}: ", *error.args) from None
    return InputTable([TEXT], lambda: (Row(f"line {at}", {TEXT: line}) for at, line in records.filled_lines(text)))


def looks_like_table(text: str, name: str, usual: Collection[str] = ()) -> bool:
    return PurePath(name).suffix.lower() in (*_DELIMITED, *_JSON_LINES) or is_delimited(text, usual)


def cell_text(cell: object) -> str | None:
    """Return a cell as text: a number as it is spelled, and "" for null. Return None for a list or another value."""
    if cell is None or isinstance(cell, str):
        return cell or ""
    return str(cell) if isinstance(cell, Real) and not isinstance(cell, bool) else None


def table_in(source: object, name: str) -> InputTable:
    """Make a table of a data frame, or of a list of texts or dicts."""
    if hasattr(source, "columns") and hasattr(source, "to_dict"):  # a data frame, which would iterate over its names
        source = source.to_dict("records")
    if isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
        raise InputError(name, f" must be a list, not {source!r:.40}")
    items = [_without_nan(item) if isinstance(item, Mapping) else item for item in source]
    return table_of(lambda: items)


def _without_nan(item: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: None if isinstance(cell, float) and math.isnan(cell) else cell for key, cell in item.items()}


def table_of(items: Callable[[], Iterable[object]]) -> InputTable:
    """Make a table of texts, or of mappings of columns to cells."""
    return _surveyed(lambda: (_row(f"item {number}", item) for number, item in enumerate(items(), 1)))


def _row(place: str, item: object) -> Row:
    if isinstance(item, Mapping):
        return Row(place, {str(key): cell for key, cell in item.items()})
    return Row(place, {TEXT: item}) if isinstance(item, str) else Row(place, {}, "is neither an object nor a string")


def _yaml(text: str) -> InputTable:
    """A list of rows, an object that holds one, or a document for each row."""
    from tokenwalk.engine.inputs.yaml_files import yaml_documents  # slow to import, and most runs read no YAML

    match yaml_documents(text):
        case [list() as rows]:
            return table_of(lambda: rows)
        case [dict() as document] if document.keys() & {*_ROW_LISTS, "prompts"}:
            return _nested({str(key): value for key, value in document.items()})
        case [str()]:
            raise InputError('it is one text, and no list of rows; start each row with "- "')
        case documents:
            return table_of(lambda: documents)


def _json_object(text: str, ending: str, usual: Collection[str], *, strict: bool) -> InputTable | None:
    """The table of a file that is one object with its rows inside. None if each line is a row."""
    first, *others = (line for _, line in islice(records.filled_lines(text), 2)) if text.strip() else [""]
    is_indented = not first.rstrip().endswith("}") and bool(others) and not others[0].lstrip().startswith("{")
    if is_indented and ending not in _JSON_LINES:
        document = records.json_document(text, strict=strict)
        if not isinstance(document, dict):
            raise InputError("it must be a list of objects, or one object a line")
        return _nested(document)
    if others or not any(f'"{key}"' in first for key in _ROW_LISTS):
        return None
    with suppress(InputError):  # as a row, it will be refused by its line
        document = records.json_line(first, strict=strict)
        lists = [document.get(key) for key in _ROW_LISTS] if isinstance(document, dict) else []
        has_rows = any(isinstance(rows, list) and rows and isinstance(rows[0], dict) for rows in lists)
        # One row may have a column of such a name, as a prompt may have examples.
        if has_rows and (
            ending == ".json" or len(document) == 1 or (ending not in _JSON_LINES and document.keys().isdisjoint(usual))
        ):
            return _nested(document)
    return None


def _nested(document: Mapping[str, Any]) -> InputTable:
    keys = [key for key in _ROW_LISTS if key in document]
    if len(keys) > 1:
        raise InputError(f"it has both {keys[0]} and {keys[1]}, and either could be its rows; keep one")
    if not keys:
        raise InputError(
            f"it is one object over several lines, without rows under {', '.join(_ROW_LISTS)}; "
            "give a list of objects, or one object a line"
        )
    rows = document[keys[0]]
    if not isinstance(rows, list) or any(isinstance(row, str) and row.startswith("file://") for row in rows):
        raise InputError(f"its {keys[0]} must be a list of rows, since no other file is read, not {rows!r:.40}")
    return replace(table_of(lambda: rows), outer={key: value for key, value in document.items() if key != keys[0]})


def _json_lines(text: str, *, strict: bool) -> InputTable:
    def rows() -> Iterator[Row]:
        for number, line in records.filled_lines(text):
            try:
                yield _row(f"line {number}", records.json_line(line, strict=strict))
            except InputError as error:
                yield Row(f"line {number}", {}, str(error))

    if text[:1000].split(None, 1)[:1] == ["{"] and next(rows()).fault:
        raise InputError("it starts an object over several lines; give a list of objects, or one object a line")
    return _surveyed(rows)


def _surveyed(rows: Callable[[], Iterator[Row]]) -> InputTable:
    """Make a table whose columns are those of all its rows."""
    columns: dict[str, None] = {}
    for row in rows():
        columns |= dict.fromkeys(row.cells)
        _check_width(len(columns))
    return InputTable(list(columns), rows)


def _check_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(f"the table is over the limit of {MOST_COLUMNS:,} columns")


def _delimited(text: str, name: str, wanted: Collection[str], usual: Collection[str], warn: Warn) -> InputTable:
    layout = layout_of(text, wanted, usual, csv=name.lower().endswith(".csv"))
    _check_width(len(layout.header))
    columns = _column_names(layout.header, wanted)
    for doubt in layout.doubts:
        warn(f"{name}: {doubt}")
    repeated = layout.header[layout.row_names :] if layout.headed and len(columns) > 1 else None  # in joined files

    def rows() -> Iterator[Row]:
        for line, cells in layout.dialect.rows(text):
            if line >= layout.line + layout.headed and cells != repeated:
                fault = ""
                if len(cells) > len(columns):
                    fault = f"has {len(cells)} cells under {len(columns)} names; quote a text that holds the separator"
                padded = cells + [""] * (len(columns) - len(cells))
                yield Row(f"line {line}", dict(zip(columns, padded, strict=False)), fault)

    for _ in rows():  # a stray quotation mark is refused before any row is used
        pass
    return InputTable(columns, rows, layout.headed)


def _column_names(header: Sequence[str], wanted: Collection[str]) -> list[str]:
    """Give each column a name of its own."""
    columns, seen = [], Counter[str]()
    for number, cell in enumerate(header, 1):
        column = cell.strip() or f"column_{number}"
        while seen[column]:
            if folded(column) in map(folded, wanted):
                raise InputError(f"two columns are named {json.dumps(column, ensure_ascii=False)}; rename one")
            seen[column] += 1
            column = f"{column}_{seen[column]}"
        seen[column] += 1
        columns.append(column)
    return columns
