"""A table of cases as it was read: its rows, each with an id and with its cells by their plain names."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from unicodedata import normalize

from tokenwalk.engine.cases import expectations, promptfoo
from tokenwalk.engine.cases.cells import column_name, is_empty, is_nan
from tokenwalk.engine.cases.placeholders import Placeholders
from tokenwalk.engine.cases.template import CaseTemplate
from tokenwalk.engine.inputs.files import Piped
from tokenwalk.engine.inputs.requests import BODY_ONLY_KEYS, NESTS, NUMBER_KEYS, is_request_key
from tokenwalk.engine.inputs.sources import Warn, is_source, table_from
from tokenwalk.engine.inputs.table import quoted_names
from tokenwalk.engine.inputs.values import naming
from tokenwalk.models.errors import InputError, Option

MOST_CASES = 10_000
IDS = ("id", "custom_id")
# One of these names is enough to mark a row as the header.
_USUAL = ("id", "messages", "prompt", "input", "instruction", "choices", "answer", "reply", "question")
_LINE_BREAK = re.compile(r"[\n\r\v\f\x1c-\x1e\x85\u2028\u2029]+")


class SuiteRow(NamedTuple):
    """One row of a suite."""

    id: str
    origin: str  # such as "cases.csv, line 7"
    cells: Mapping[str, Any]  # the filled ones, by their `column_name`
    row: Mapping[str, Any]  # all of them, under the table's own names
    columns: Collection[str] = ()  # of the whole table
    folder: Path = Path()  # where a path in a cell starts

    def placeholders(self) -> Placeholders:
        return Placeholders(self.cells, self.columns)


@dataclass(frozen=True)
class Suite:
    name: str
    entries: list[SuiteRow]
    prompts: object = None  # promptfoo's, which stand beside the rows

    def completed(self, template: CaseTemplate) -> CaseTemplate:
        """The template with the file's own prompt, unless the options give one."""
        if not self.prompts or template.texts():
            return template
        with naming(self.name):
            return replace(template, prompt=promptfoo.with_own_prompt(template.prompt, self.prompts))


def read_suite(source: object, warn: Warn, encoding: str | None = None) -> Suite:
    """Read a file, a list or a data frame. Refuse a row that cannot be read, or whose id is taken."""
    name = str(source) if is_source(source) else "the cases"
    table = table_from(source, Option("cases"), (), (*_USUAL, *expectations.COLUMNS), warn, encoding, strict=True)
    rows = list(islice(table.rows(), MOST_CASES + 1))
    if not rows:
        raise InputError(f"there is no case in {name}")
    if len(rows) > MOST_CASES:
        raise InputError(f"{name} must hold from 1 to {MOST_CASES:,} cases; split a larger file")
    with naming(name):
        default = promptfoo.default_test(table.outer)
    shared = {key: value for key, value in table.outer.items() if _is_check_or_setting(column_name(key))}
    if others := [key for key in table.outer if key not in (*shared, *promptfoo.SUITE_KEYS, "prompt")]:
        warn(f"{name}: beside its cases it has {quoted_names(others)}, which this run does not use")
    folder = Path(name).parent if is_source(source) and not isinstance(source, Piped) else Path()
    # A check beside the rows holds besides a row's own, so it gets the name of a second column of its kind.
    shared_cells = {
        f"{name}_0" if expectations.is_check_column(name) else name: cell for name, cell in cells_of(shared).items()
    }
    columns, entries = set(map(column_name, table.columns)), dict[str, SuiteRow]()
    for number, row in enumerate(rows, 1):
        origin = f"{name}, {row.place}"
        if row.fault:
            raise InputError(f"{origin} {row.fault}")
        with naming(origin):
            own = promptfoo.flattened(row.cells, default)
            cells = shared_cells | cells_of(own)
        id = _id_of(cells, number)
        if id in entries:
            raise InputError(f"{origin} has the id {id!r:.40}, as {entries[id].origin} has")
        columns |= cells.keys()
        entries[id] = SuiteRow(id, origin, cells, own, columns, folder)
    return Suite(name, list(entries.values()), table.outer.get("prompts", table.outer.get("prompt")))


def _is_check_or_setting(name: str) -> bool:
    """Such a key beside the rows serves every row. A row's own setting takes its place."""
    return expectations.is_check_column(name) or (is_request_key(name) and name not in BODY_ONLY_KEYS)


def cells_of(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row's filled cells by their names, with the keys of a batch line's `body` and of a request's `options`."""
    cells = _named(row)
    if isinstance(body := cells.get("body"), Mapping):
        cells |= _named(body)
    for nest in NESTS:
        if isinstance(keys := cells.get(nest), Mapping):
            cells |= {name: value for name, value in _named(keys).items() if is_request_key(name)}
    return cells


def _named(row: Mapping[Any, Any]) -> dict[str, Any]:
    cells, spelled = dict[str, Any](), dict[str, str]()
    for column, cell in row.items():
        name = column_name(str(column))
        if name in NUMBER_KEYS and is_nan(cell):
            raise InputError(f"{name} must be a number, not {cell}; to leave it unset, write null")
        if is_empty(cell):
            continue
        if name in cells:
            both = quoted_names([spelled[name], str(column)])
            raise InputError(f"its columns {both} have one name, since letter case and spacing do not count; keep one")
        cells[name], spelled[name] = cell, str(column)
    return cells


def _id_of(cells: Mapping[str, Any], number: int) -> str:
    """An id is printed in tables and messages, so it is made one line."""
    given = next((cells[name] for name in IDS if name in cells), number)
    return _LINE_BREAK.sub(" ", normalize("NFC", str(given)).strip())
