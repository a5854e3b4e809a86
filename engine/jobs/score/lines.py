"""The lines of `score --jsonl`: each is a text, and perhaps the prompt that it follows."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tokenwalk.engine.cases.cells import column_name
from tokenwalk.engine.cases.row_prompts import BEFORE_TEXT, PROMPTS
from tokenwalk.engine.cases.rows import case_of_row
from tokenwalk.engine.cases.suite import SuiteRow, cells_of
from tokenwalk.engine.cases.template import CaseTemplate
from tokenwalk.engine.inputs import records
from tokenwalk.engine.inputs.files import LONGEST_TEXT, MB, Source, Warn, read_text, unix_lines
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.inputs.table import TEXT
from tokenwalk.engine.inputs.values import naming
from tokenwalk.models.errors import InputError


class Pair(NamedTuple):
    text: Prompt
    after: Prompt | None


def read_pairs(
    source: Source, frame: Prompt, warn: Warn, encoding: str | None
) -> tuple[int, Iterator[tuple[int, Pair | str]]]:
    """Return how many lines there are, and each one's number with its pair or an error message.

    `frame` has no text, and says how each is read.
    """
    text = unix_lines(read_text(source, warn, encoding, records.LARGEST_FILE))
    if records.is_json_list(text):
        warn("--jsonl takes one object a line, and this is a JSON list; `tokenwalk surprisal` reads one")
    template = CaseTemplate(frame, needs_prompt=False, job_columns=(TEXT,))

    def pairs() -> Iterator[tuple[int, Pair | str]]:
        for number, line in records.filled_lines(text):
            try:
                yield number, _pair(f"line {number}", line, template, warn)
            except InputError as error:
                yield number, str(error)

    return sum(1 for _ in records.filled_lines(text)), pairs()


def _pair(place: str, line: str, template: CaseTemplate, warn: Warn) -> Pair:
    try:
        row = records.json_line(line)
    except InputError as error:
        raise InputError(f"{place} {error}") from None
    written = {column_name(key): cell for key, cell in row.items()} if isinstance(row, dict) else {}
    if not isinstance(text := written.get(TEXT), str):
        raise InputError(f'{place} must be an object with a string as its "text"')
    with naming(place):
        cells = cells_of(row)
    frame = template.prompt
    prompt = case_of_row(SuiteRow("", place, cells, row), template, warn).prompt
    if len(text) + len(prompt.text) > LONGEST_TEXT:
        raise InputError(f"{place} is over the limit of {LONGEST_TEXT // MB} MB")
    if prompt.messages:
        return Pair(Prompt(text, special=frame.special), prompt)
    if prompt.text:
        return Pair(frame.of(text), prompt)
    blank = _empty_prompt(written)
    return Pair(frame.of(text), None if blank is None else frame.of(blank))


def _empty_prompt(row: Mapping[str, Any]) -> str | None:
    """A prompt that is empty, or only spaces. It still counts here: the text's first token is then scored too."""
    return next((row[name] for name in (*BEFORE_TEXT, *PROMPTS) if isinstance(row.get(name), str)), None)
