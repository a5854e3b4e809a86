"""The option that gives a table of cases."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any
from unicodedata import normalize

from tokenwalk.engine.cases import expectations
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.placeholders import Blanks, column_name
from tokenwalk.engine.cases.rows import _USUAL, MOST_CASES, Entry, Suite, _cells_of, _prompt_of, _Template, _whole_text
from tokenwalk.engine.inputs.files import Piped, Source
from tokenwalk.engine.inputs.sources import Warn, is_source, table_from
from tokenwalk.engine.inputs.values import naming
from tokenwalk.engine.options.prompt import PromptOptions
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.text.lookalikes import lookalike_note
from tokenwalk.models.errors import InputError, Option


@dataclass(frozen=True, kw_only=True)
class CasesOptions(PromptOptions):
    cases: Source | Iterable[str | Mapping[str, Any]] | None = option(
        None,
        "a table of cases, as JSON Lines, JSON, CSV or TSV; {{name}} in a text takes a column",
        placeholder="FILE",
        kind="file",
    )

    def suite(self, warn: Warn) -> Suite:
        """Read the table, and refuse a row that cannot be read or whose id is taken."""
        name = str(self.cases) if is_source(self.cases) else "the cases"
        table = table_from(self.cases, Option("cases"), (), _USUAL, warn, self.encoding)
        rows, entries = list(islice(table.rows(), MOST_CASES + 1)), dict[str, Entry]()
        if not rows:
            raise InputError(f"there is no case in {name}")
        if len(rows) > MOST_CASES:
            raise InputError(f"{name} must hold from 1 to {MOST_CASES:,} cases; split a larger file")
        for number, row in enumerate(rows, 1):
            origin = f"{name}, {row.place}"
            if row.fault:
                raise InputError(f"{origin} {row.fault}")
            cells = _cells_of(row)
            id = normalize("NFC", str(cells.get("id", cells.get("custom_id", number))).strip())
            if id in entries:
                raise InputError(f"{origin} has the id {id!r:.40}, as {entries[id].origin} has")
            entries[id] = Entry(id, origin, cells)
        is_file = is_source(self.cases) and not isinstance(self.cases, Piped)
        columns = set(map(column_name, table.columns))
        return Suite(list(entries.values()), columns, Path(name).parent if is_file else Path())

    def cases_of(self, suite: Suite, text: str | None, seed: int, warn: Warn) -> list[Case]:
        """A case for each row, with these options applied. `text` and the conversation may have blanks to fill."""
        if self.ids is not None:
            raise InputError(Option("cases"), " goes without ", Option("ids"))
        text = text if self.file is None else self.file_prompt(self.file, warn)
        template = _Template(replace(self, system=None).blank_prompt(warn), text, self.system)
        shared, cases = self.checks(warn), []
        for entry in suite.entries:
            with naming(entry.origin):
                blanks = Blanks(entry.cells, suite.columns)
                prompt, request = _prompt_of(template, blanks)
                if prompt.messages and prompt.messages.refusal and not self.takes_server_requests:
                    raise InputError(prompt.messages.refusal)
                checks = expectations.checks_of(blanks, suite.folder, warn, shared) if hasattr(self, "match") else ()
                case = Case(prompt, Sampler(seed=seed), checks, id=entry.id, origin=entry.origin, row=entry.cells)
                cases.append(self.settled(case, request, warn, ()))
        noted = ((case.origin, lookalike_note(_whole_text(case.prompt))) for case in cases)
        if first := next((f"{origin} {note}" for origin, note in noted if note), None):
            warn(first)
        return cases
