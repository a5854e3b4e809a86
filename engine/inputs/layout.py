"""Finding the table in a file as people save it: its separator, its quoting and its header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

from tokenwalk.engine.inputs.delimited import NUMBER, CsvDialect
from tokenwalk.engine.inputs.records import filled_lines, lines
from tokenwalk.models.errors import InputError

WHOLE_LINES = 'to read each line whole, add a first line "text" and name that column'
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\0"  # no text holds it
_SAMPLE = 100  # rows
# Separators as prose does not write them: with no space after.
_TIGHT = [re.compile(mark) for mark in (r"""(?<=[!-~]),(?!["'”’]?(\s|$))""", r";\S", r"\|\S", r"\S\t")]
_NUMBER_IN_PROSE = re.compile(r"(?<![\d,])\d++(,\d++)++(?=[\s.%])")
_R_CELL = r'(?:"(?:\\.|[^"\\])*+"|-?\d[\d.e+-]*+|NA|TRUE|FALSE)'
_R_ROW = re.compile(rf'(?=.*"){_R_CELL}(?: {_R_CELL})++')
_WRAPPED = re.compile(r'"[^"]*"')
Sample = list[tuple[int, list[str]]]  # rows, each with its line


@dataclass(frozen=True)
class TableLayout:
    dialect: CsvDialect
    header: list[str]  # a name for each column; "" where it has none
    line: int  # of the table's first row, which is the header if it is `headed`
    headed: bool = True
    row_names: bool = False  # the file's header lacks a cell for the first column, as R writes it
    titled: bool = False  # something stands above the table
    doubts: tuple[str, ...] = ()  # the choices that the file left open


def folded(name: str) -> str:
    """Return the form in which two spellings of a column's name are equal."""
    return " ".join(name.split()).casefold()


def are_sentences(cells: Sequence[str]) -> bool:
    """Whether most cells have three words, or end as a sentence does."""
    return _most([len(cell.split(None, 2)) > 2 or _ends_sentence(cell) for cell in cells])


def is_delimited(text: str, usual: Collection[str]) -> bool:
    """Whether a text's first lines are rows of cells, not prose. `usual` are names that mark a header."""
    start = _first_lines(text)
    plain = [_NUMBER_IN_PROSE.sub("0", line.strip()) for line in start]
    needed = 1 if len(start) > 1 else 2
    if _is_from_r(text) or any(_most([len(mark.findall(line)) >= needed for line in plain]) for mark in _TIGHT):
        return True
    headers = [_names(line.split(mark)) for line in start[:1] for mark in ",;"]
    return len(start) > 1 and any(len(names) > 1 and not names.isdisjoint(usual) for names in headers)


def has_numbered_lines(text: str) -> bool:
    """Whether the lines start with 1, 2, 3 and so on, perhaps below a header."""
    numbers = [
        match and int(match[1]) for match in map(re.compile(r"\s*\(?(\d{1,3})[.):]? ").match, _first_lines(text))
    ]
    return any(len(run) > 2 and run == list(range(1, len(run) + 1)) for run in (numbers, numbers[1:]))


def layout_of(text: str, wanted: Collection[str], usual: Collection[str], *, csv: bool) -> TableLayout:
    """Find the layout under which the text is most like a table with the `wanted` columns, by name or number."""
    names = {folded(name) for name in wanted if not name.isdecimal()}
    separators = " " if _is_from_r(text) else _SEPARATORS
    _, layout = max((_fit(text, separator, names, usual) for separator in separators), key=lambda fit: fit[0])
    first = next(islice(lines(text), layout.line - 1, None), "")
    separator = layout.dialect.separator
    if separator not in first and not layout.row_names:  # with one column, a comma is part of its text
        separator = _NO_SEPARATOR
    spaced = _is_spaced(first, separator)
    dialect, doubts = _quoting(text, CsvDialect(separator, spaced=spaced), first, csv=csv)
    rows = [cells for _, cells in islice((row for row in dialect.rows(text) if row[0] >= layout.line), _SAMPLE)]
    if not rows:
        return layout
    headed = layout.row_names or _is_header(rows, wanted, usual)
    if not headed and spaced and not any(map(NUMBER.fullmatch, rows[0])):
        raise InputError(f'it has no header, and "{separator}" may part cells or be prose; add one or, {WHOLE_LINES}')
    if layout.titled:
        what = "header" if headed else "first row"
        doubts.append(f"the {what} is taken to be line {layout.line}, and what is above it is left out")
    if not headed:
        doubts.append(f"line {layout.line} is taken to be a row, not a header, so the columns go by number")
    header = [""] * layout.row_names + rows[0] if headed else [""] * _usual_width(rows)
    return TableLayout(dialect, header, layout.line, headed, layout.row_names, layout.titled, tuple(doubts))


def _is_spaced(line: str, separator: str) -> bool:
    """Whether a space follows each separator of the line."""
    return separator != "\t" and line.count(separator) == line.count(separator + " ") > 0


def _most(answers: Sequence[bool]) -> bool:
    return 2 * sum(answers) > len(answers)


def _ends_sentence(cell: str) -> bool:
    return cell.rstrip("\"”' \n").endswith(tuple(".?!。？！"))


def _names(cells: Sequence[str]) -> set[str]:
    return {folded(cell).strip('"') for cell in cells}


def _first_lines(text: str) -> list[str]:
    return [line for _, line in islice(filled_lines(text[:10_000]), 20)]


def _is_from_r(text: str) -> bool:
    """Whether it is as R's `write.table` leaves it: quoted cells with one space between them."""
    start = _first_lines(text)
    return _most([bool(_R_ROW.fullmatch(line)) for line in start[1:]]) and start[0].startswith('"')


def _usual_width(rows: Sequence[list[str]]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def _fit(text: str, separator: str, wanted: set[str], usual: Collection[str]) -> tuple[tuple[float, ...], TableLayout]:
    """Return how well a separator suits the text, and the layout under it."""
    sample: Sample = []
    first = next(lines(text), "")
    dialect = CsvDialect(separator, spaced=_is_spaced(first, separator))
    escaped = '\\"' in text and not _parses(text, dialect)
    with suppress(InputError):
        sample.extend(islice(replace(dialect, escaped=escaped).rows(text, strict=False), _SAMPLE))
    sample = [row for row in sample if row[1][0].strip().lower() not in ("sep=", f"sep={separator}", "sep=;")]
    if not sample:
        return (), TableLayout(dialect, [], 1)
    width = _usual_width([cells for _, cells in sample])

    def named(cells: list[str]) -> bool:
        return wanted <= _names(cells) if wanted else not _names(cells).isdisjoint(usual)

    def wide(cells: list[str]) -> bool:
        return len(cells) >= width > 1 and sum(bool(cell.strip()) for cell in cells) > 1

    def evident(cells: list[str]) -> bool:  # pandas and R leave the first column without a name
        return named(cells) or (not wanted and wide(cells) and all(map(str.strip, cells[1:])))

    at = next((at for test in (evident, wide) for at, (_, cells) in enumerate(sample) if test(cells)), 0)
    # A short first row is a title only if a header follows it.
    short = at == 1 and not named(sample[1][1]) and not _is_header([cells for _, cells in sample[1:]], (), ())
    row_names = _has_row_names(text, separator, sample[0 if short else at :])
    at = 0 if short and row_names else at
    line, header = sample[at]
    regular = sum(len(cells) == len(header) + row_names > 1 for _, cells in sample[at:])
    layout = TableLayout(dialect, header, line, row_names=row_names, titled=at > 0)
    return (named(header), regular, len(header)), layout


def _has_row_names(text: str, separator: str, sample: Sample) -> bool:
    """Whether each row has a name of its own before the cells that the header names."""
    (_, header), *rows = sample
    if not rows or max(len(cells) for _, cells in rows) != len(header) + 1:
        return False
    longer = _most([len(cells) > len(header) for _, cells in rows])
    unique = len({cells[0] for _, cells in rows}) == len(rows)
    # Unless it is quoted, a comma too many may as well be part of a text.
    quoted = next(islice(lines(text), rows[0][0] - 1, None)).startswith('"')
    return longer and unique and (quoted or separator == "\t")


def _is_header(rows: Sequence[list[str]], wanted: Collection[str], usual: Collection[str]) -> bool:
    """Whether the first row names the columns, and is not one more row like those below it."""
    first, *others = rows
    names = _names(first)
    if any(folded(name) in names for name in (*wanted, *usual) if not name.isdecimal()):
        return True
    for index, cell in enumerate(first):
        below = [cells[index] for cells in others if index < len(cells) and cells != first] or [cell]
        if NUMBER.fullmatch(cell) and _most([bool(NUMBER.fullmatch(each)) for each in below]):
            return False
        if " " in cell.strip() and _ends_sentence(cell) and are_sentences(below):
            return False
    return not wanted or not all(map(str.isdecimal, wanted)) or names >= set(wanted)


def _parses(text: str, dialect: CsvDialect) -> bool:
    """Whether every quotation mark is in its place. One that swallows whole rows of a TSV is not."""
    try:
        cells = (cell for _, row in dialect.rows(text) for cell in row)
        return not any(dialect.separator == "\t" and "\n" in cell and "\t" in cell for cell in cells)
    except InputError:
        return False


def _quoting(text: str, dialect: CsvDialect, first: str, *, csv: bool) -> tuple[CsvDialect, list[str]]:
    """Decide whether quotation marks wrap cells or belong to them, as in the many TSVs written without quoting."""
    optional = dialect.separator in ("\t", _NO_SEPARATOR)
    if '"' not in text or not (optional or '\\"' in text):
        return dialect, []
    bare, escaped = replace(dialect, quoted=False), replace(dialect, escaped=True)
    if not _parses(text, dialect):
        if '\\"' in text and _parses(text, escaped):
            return escaped, []
        return bare if optional else dialect, []
    heads = first.rstrip("\n").split(dialect.separator)
    if not optional or all(_WRAPPED.fullmatch(cell) or NUMBER.fullmatch(cell) or not cell for cell in heads):
        return dialect, []
    line, commas, inner = 0, True, False
    for number, cells in bare.rows(text):
        for cell in cells:
            if _WRAPPED.fullmatch(cell):
                line, commas = line or number, commas and ("," in cell or ";" in cell)
            elif cell.startswith('"'):  # it doubles a mark or runs over its line, so its writer quotes
                return dialect, []
            else:
                inner = inner or '"' in cell
    if inner or not line:
        return bare, []
    if commas:  # Excel quotes such a cell, even in a TSV
        doubt = f"the quotation marks around a cell in line {line} are ambiguous, and are dropped"
        return dialect, [] if csv else [f'{doubt}; to keep them, write """ for each']
    return bare, [f"the quotation marks around a cell in line {line} are ambiguous, and are kept as part of its text"]
