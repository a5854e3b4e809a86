"""CSV and TSV: reading the rows of a dialect, and writing rows that a spreadsheet opens safely."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from tokenwalk.engine.inputs.files import LONGEST_TEXT
from tokenwalk.engine.inputs.records import lines
from tokenwalk.models.errors import InputError

NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?%?\s*", re.IGNORECASE)
_FORMULA = re.compile(r"[=@\t\r]|\s*[-+=@]\s*\S")


@dataclass(frozen=True)
class CsvDialect:
    separator: str
    quoted: bool = True
    spaced: bool = False  # a space follows each separator
    escaped: bool = False  # a quotation mark in a cell has a backslash before it, as R writes it

    def rows(self, text: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """Yield the filled rows, each with the line that it starts on, and without empty cells at its end."""
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_TEXT))
        reader = csv.reader(
            (line.replace('\\"', '""') for line in lines(text)) if self.escaped else lines(text),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=self.spaced,
            strict=strict,
        )
        line = 1
        try:
            for cells in reader:
                while cells and not cells[-1].strip():
                    cells.pop()
                if cells:
                    yield line, cells
                line = reader.line_num + 1
        except csv.Error as error:
            advice = 'a cell that starts with " must end with one, and have each " inside it doubled'
            raise InputError(f"line {line}: {error if 'limit' in str(error) else advice}") from None


class Writer:
    """Turns rows into lines. Unless `raw`, text that a spreadsheet would run as a formula gets an apostrophe first."""

    def __init__(self, separator: str, *, raw: bool) -> None:
        self.guarded = 0  # cells
        self._raw = raw
        self._writer = csv.writer(self, delimiter=separator)

    def line(self, cells: Iterable[Any]) -> str:
        return str(self._writer.writerow(map(self._cell, cells)))

    def write(self, line: str) -> str:
        """Return the line to `csv.writer`, with LF for its CRLF. It must write CRLF in order to quote both."""
        return line.removesuffix("\r\n") + "\n"

    def _cell(self, value: Any) -> Any:
        if isinstance(value, float):
            return repr(value).replace("inf", "Inf")  # as both R and pandas read it
        if isinstance(value, list | dict | bool):
            return json.dumps(value, ensure_ascii=False)
        if isinstance(value, str) and not self._raw and _FORMULA.match(value) and not NUMBER.fullmatch(value):
            self.guarded += 1
            return "'" + value
        return value
