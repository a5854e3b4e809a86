"""CSV and TSV: finding the table in a file as people save it, and writing one that a spreadsheet opens safely."""

import csv
import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from tokenwalk.engine.text.files import LONGEST_TEXT
from tokenwalk.engine.text.records import lines
from tokenwalk.models.errors import InputError

TEXT_NAMES = frozenset({"text", "sentence", "stimulus", "stimuli", "word"})
NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?%?\s*", re.IGNORECASE)
_FORMULA = re.compile(r"[=@\t\r]|\s*[-+=@]\s*\S")
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"  # no text holds it
_SAMPLE = 100  # rows


def folded(name: str) -> str:
    """Two names of a column are the same if this is."""
    return " ".join(name.split()).casefold()


@dataclass(frozen=True)
class Dialect:
    separator: str
    quoted: bool = True
    spaced: bool = False  # a space follows each separator

    def rows(self, text: str, *, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
        """The filled rows, each with the line that it starts on, and without empty cells at its end."""
        csv.field_size_limit(max(csv.field_size_limit(), LONGEST_TEXT))
        reader = csv.reader(
            lines(text),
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


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    header: list[str]
    line: int  # the header's
    titled: bool  # something stands above it


def layout_of(text: str, wanted: Collection[str]) -> Layout:
    """The separator under which the file is most like a table that has the `wanted` columns, and its header."""
    names = set(map(folded, wanted))
    _, layout = max((_fit(text, separator, names) for separator in _SEPARATORS), key=lambda fit: fit[0])
    dialect = layout.dialect
    first = next(islice(lines(text), layout.line - 1, None), "")
    if dialect.separator not in first:  # with one column, a comma is part of its text
        dialect = Dialect(_NO_SEPARATOR)
    if dialect.separator in ("\t", _NO_SEPARATOR) and _has_bare_quotes(text, dialect):
        dialect = replace(dialect, quoted=False)
    elif first.count(dialect.separator) == first.count(dialect.separator + " ") > 0:
        dialect = replace(dialect, spaced=True)
    header = next((cells for line, cells in dialect.rows(text) if line >= layout.line), [])
    return replace(layout, dialect=dialect, header=header)


def _fit(text: str, separator: str, wanted: set[str]) -> tuple[tuple[float, ...], Layout]:
    """How well a separator suits the file, and the layout under it."""
    sample: list[tuple[int, list[str]]] = []
    with suppress(InputError):
        sample.extend(islice(Dialect(separator).rows(text, strict=False), _SAMPLE))
    sample = [row for row in sample if row[1][0].strip().lower() not in ("sep=", f"sep={separator}", "sep=;")]
    if not sample:
        return (), Layout(Dialect(separator), [], 1, False)
    widths = Counter(len(cells) for _, cells in sample)
    usual = max(widths, key=lambda width: (widths[width], width))

    def named(cells: list[str]) -> bool:
        names = {folded(cell).strip('"') for cell in cells}
        return wanted <= names if wanted else bool(TEXT_NAMES & names)

    def wide(cells: list[str]) -> bool:
        return len(cells) >= usual > 1 and sum(bool(cell.strip()) for cell in cells) > 1

    def evident(cells: list[str]) -> bool:
        """pandas and R leave the first column without a name."""
        return named(cells) or (not wanted and wide(cells) and all(map(str.strip, cells[1:])))

    at = next((at for test in (evident, wide) for at, (_, cells) in enumerate(sample) if test(cells)), 0)
    line, header = sample[at]
    regular = sum(len(cells) == len(header) > 1 for _, cells in sample[at:])
    return (named(header), regular, len(header)), Layout(Dialect(separator), header, line, at > 0)


def _has_bare_quotes(text: str, dialect: Dialect) -> bool:
    """Many programs write TSV without quoting, so that a quotation mark there is part of its text."""
    try:
        return any("\n" in cell and "\t" in cell for _, cells in dialect.rows(text) for cell in cells)
    except InputError:
        return True


class Writer:
    """Rows as lines. Unless `raw`, text that a spreadsheet would run as a formula gets an apostrophe first."""

    def __init__(self, separator: str, *, raw: bool) -> None:
        self.guarded = 0  # cells
        self._raw = raw
        self._writer = csv.writer(self, delimiter=separator)

    def line(self, cells: Iterable[Any]) -> str:
        return str(self._writer.writerow(map(self._cell, cells)))

    def write(self, line: str) -> str:
        """For `csv.writer`, which quotes only the line ends that it writes itself, and hands this result back."""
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
