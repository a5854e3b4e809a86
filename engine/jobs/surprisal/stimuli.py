"""The texts of a study's table: which rows make one, and how they and their context are joined."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tokenwalk.engine.inputs.table import InputTable, Row, cell_text
from tokenwalk.engine.jobs.surprisal.design import Design, TextColumn
from tokenwalk.engine.jobs.surprisal.groups import position_of
from tokenwalk.engine.text.lookalikes import lookalike_note

_BATCH_ROWS, _BATCH_CHARACTERS = 256, 50_000
_CLOSING = re.compile(r"""([,.;:!?…%)\]}”’]++["']*+|['’](s|d|m|re|ve|ll)|n['’]t)[,.;:!?]*(\s|$)""")
_CLOSING_QUOTE = re.compile(r'"[,.;:!?)]*(\s|$)')
_INDENT = re.compile(r"(\t|  )\s*\S")
_OPENING = "([{“‘¿¡"
# Scripts without spaces: Thai, Lao, Burmese, Khmer, Japanese and Chinese, with their punctuation.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uff01-\uff65]")


class Part(NamedTuple):
    """What one row gives to a text."""

    number: int  # the row's, among the filled ones
    row: Row
    text: str = ""  # without the blanks around it
    gap: str = ""  # the blanks between it and the text or context before it
    note: str = ""  # what the cell holds that changes its figures
    error: str = ""  # why it cannot be scored; then no later part of its text can


class Stimulus(NamedTuple):
    column: TextColumn
    parts: list[Part]
    context: str = ""

    @property
    def text(self) -> str:
        """The text that is scored, with the blanks that join it to its context."""
        return "".join(part.gap + part.text for part in self.parts)


def batches(table: InputTable, design: Design) -> Iterator[list[Stimulus]]:
    """Yield the texts of one run of rows after another. No group lies in two runs."""
    ends = {design.key(row): number for number, row in enumerate(table.rows())} if design.group else {}
    needed = size = 0
    run: list[tuple[int, Row]] = []
    for number, row in enumerate(table.rows()):
        run.append((number, row))
        size += size_of(row, design)
        if design.group:  # a row of no known group stays with the next, whose text it may belong to
            key = design.key(row)
            needed = max(needed, number + 1 if key is None or row.fault else number, ends[key] if key else 0)
        if number >= needed and (len(run) >= _BATCH_ROWS or size >= _BATCH_CHARACTERS):
            yield _stimuli(run, design)
            run, size = [], 0
    if run:
        yield _stimuli(run, design)


def size_of(row: Row, design: Design) -> int:
    """Return a measure of the work that a row takes."""
    return sum(len(cell_text(row.cells.get(column.name)) or "") for column in design.columns) + 1


def _stimuli(run: list[tuple[int, Row]], design: Design) -> list[Stimulus]:
    sound = {design.key(row) for _, row in run if not row.fault}
    groups: dict[object, list[Part]] = {}
    stray = None  # a row of no known group
    for number, row in run:
        key, part = design.key(row), Part(number, row, error=f"{row.place} {row.fault}" if row.fault else "")
        if design.group and (key is None or key not in sound):
            names = " or ".join(f'"{name}"' for name in design.group)
            groups[number], stray = [part._replace(error=part.error or f"{row.place}: {names} is empty")], row
            continue
        if stray and not part.error:
            part = part._replace(error=f"{row.place} follows {stray.place}, which may be part of its text")
        groups.setdefault(key or number, []).append(part)
        stray = None
    if (order := design.order) is not None:
        for parts in groups.values():
            parts.sort(key=lambda part: position_of(part.row, order) or 0)
    return [_stimulus(column, parts) for parts in groups.values() for column in design.columns]


def _stimulus(column: TextColumn, rows: Sequence[Part]) -> Stimulus:
    """Join one column's cells in these rows, up to the first that cannot be read."""
    contexts = [cell_text(part.row.cells.get(column.after)) or "" for part in rows] if column.after else []
    written = next((context for context in contexts if context.strip()), "")
    context, before, blanks = written.strip(), written.strip(), written[len(written.rstrip()) :]
    quotes, hole, opened = context.count('"'), "", False
    context_note = f'"{column.after}" {note}' if (note := lookalike_note(context)) else ""
    parts: list[Part] = []
    for part in rows:
        place = part.row.place
        if error := hole and f"{place} follows {hole}, which could not be scored, in its text":
            parts.append(part._replace(error=error))
            continue
        if error := part.error or _fault(part.row, column, context):
            parts.append(part._replace(error=error))
            hole = place
            continue
        cell = cell_text(part.row.cells[column.name]) or ""
        text, gap = cell.strip(), ""
        if text:
            blanks += cell[: len(cell) - len(cell.lstrip())]
            gap = _gap(before, blanks, text, quotes) if before else ""
            if not opened:
                written, gap = _context(written, gap)
            before, blanks, quotes, opened = text, cell[len(cell.rstrip()) :], quotes + text.count('"'), True
        notes = [context_note, _note(part.row, column, gap)]
        parts.append(part._replace(text=text, gap=gap, note="; ".join(filter(None, notes))))
    if not opened and not hole:
        parts = [part._replace(error=f'{part.row.place}: "{column.name}" is empty', note="") for part in parts]
    return Stimulus(column, parts, written)


def _context(written: str, gap: str) -> tuple[str, str]:
    """Return the context and the text's gap. Across lines, the context keeps its indent and its last line ends."""
    if "\n" not in gap:
        return written.strip(), gap
    end = len(written.rstrip())
    kept = max(end, written.rfind("\n") + 1)
    return written[:kept], gap[kept - end :]


def _gap(before: str, blanks: str, text: str, quotes: int) -> str:
    """Return what goes between two cells, given the `blanks` that they have there and the `quotes` so far."""
    if "\n" in blanks:
        return blanks
    closes = _CLOSING.match(text) or (quotes % 2 and _CLOSING_QUOTE.match(text))
    opens = before[-1] in _OPENING or (quotes % 2 and before[-2:].strip() == '"')
    unspaced = not blanks and _UNSPACED.match(before[-1]) and _UNSPACED.match(text)
    return "" if closes or opens or unspaced else " "


def _note(row: Row, column: TextColumn, gap: str) -> str:
    if (cell := row.cells[column.name]) is None:  # pandas reads the words "NA" and "None" so
        return f'"{column.name}" is null, and is taken to be empty'
    notes = [lookalike_note(str(cell).strip())]
    if "\n" in gap:
        notes.append("follows a line end, which is kept")
    elif _INDENT.match(str(cell)) and not cell.startswith(gap + cell.strip()):
        notes.append("starts with an indent, which is dropped")
    return "; ".join(f'"{column.name}" {note}' for note in notes if note)


def _fault(row: Row, column: TextColumn, context: str) -> str:
    if column.name not in row.cells:
        return f'{row.place}: "{column.name}" is missing'
    for name in filter(None, (column.name, column.after)):
        if cell_text(row.cells.get(name)) is None:
            return f'{row.place}: "{name}" must be a text or a number, not {row.cells[name]!r:.40}'
    if column.after and (cell_text(row.cells.get(column.after)) or "").strip() not in ("", context):
        return f'{row.place}: "{column.after}" is not that of the earlier rows of its group'
    return ""
