"""The checks that a row of a table of cases asks for."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tokenwalk.engine.cases.assertions import assertions_of, is_assertion_column
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.cells import nested_in
from tokenwalk.engine.cases.placeholders import Placeholders
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.checks.kinds import keywords, rule_of
from tokenwalk.engine.checks.kinds.expected import Expected, values_in
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.inputs.values import several
from tokenwalk.models.errors import InputError

_KINDS = {name: kind for name, kind in keywords().items() if rule_of(kind).in_tables}
_KINDS |= dict.fromkeys(("ideal", "target", "expected_output"), Expected.kind)  # other tools' names for it
COLUMNS = (*_KINDS, "__expected", "assert")
_YES, _NO = ("true", "yes", "y", "1", "x"), ("false", "no", "n", "0")
_MOST_LABELS = 200  # a table with more expected texts asks open questions, and does not classify


def is_check_column(column: str) -> bool:
    return _unnumbered(column) in _KINDS or is_assertion_column(column)


def _unnumbered(column: str) -> str:
    """A table's reader numbers the columns that share a name."""
    return re.sub(r"_\d+$", "", column)


def checks_of(row: Placeholders, folder: Path, warn: Warn, shared: Sequence[Check] = ()) -> tuple[Check, ...]:
    """The checks of a row whose prompt has been filled in, and then the `shared` ones. Paths start from `folder`."""
    # They are sorted, so that a table with its columns in another order has the same cases.
    own = sorted(_own_checks(row, folder, warn, has_shared=bool(shared)), key=lambda check: (check.kind, check.text))
    checks = (*own, *(each for check in shared for each in _filled(check, row, warn)))
    Judge(checks)  # refuses one that cannot be used
    return checks


def with_labels(cases: list[Case]) -> list[Case]:
    """The cases, each knowing the texts that the others expect, so that a failure can name the one given instead."""
    texts = dict.fromkeys(check.text for case in cases for check in case.checks if check.kind == Expected.kind)
    if not 1 < len(texts) <= _MOST_LABELS:
        return cases
    labels = tuple(value for text in texts for value in values_in(text) if isinstance(value, str))

    def knowing(check: Check) -> Check:
        return check.within(replace(check.context, labels=labels)) if check.kind == Expected.kind else check

    return [replace(case, checks=tuple(map(knowing, case.checks))) for case in cases]


def _filled(check: Check, row: Placeholders, warn: Warn) -> list[Check]:
    """A list that fills a whole check is read as in its column: as several patterns, or as values to choose from."""
    if check.kind == Expected.kind and isinstance(cell := row.whole_cell(check.text), list):
        return [Check.read(check.kind, cell, warn)]
    items = nested_in(row.whole_cell(check.text)) if check.kind.removeprefix("not-") == "match" else None
    if not (isinstance(items, list) and items):
        return [check.filled(row.fill_check)]
    return [replace(check, text="{{item}}").filled(Placeholders({"item": item}).fill_check) for item in items]


def _is_variable(column: str, row: Placeholders, in_prompt: set[str], has_other_checks: bool) -> bool:
    """Whether a column such as "target" is a part of the question, as the language of a translation is."""
    variables = row.cells.get("vars")
    is_given_as_one = column in in_prompt or (isinstance(variables, Mapping) and column in variables)
    return column in ("target", "ideal") and is_given_as_one and has_other_checks


def _own_checks(row: Placeholders, folder: Path, warn: Warn, *, has_shared: bool) -> Iterator[Check]:
    in_prompt, assertions = set(row.used), list(assertions_of(row))
    has_several = has_shared or sum(map(is_check_column, row.cells)) > 1
    yield from assertions
    for column, cell in row.cells.items():
        kind = _KINDS.get(_unnumbered(column))
        if kind is None or (assertions and column in row.used) or _is_variable(column, row, in_prompt, has_several):
            continue  # to promptfoo, every column that is used is a variable
        for value in _values(column, kind, cell):
            check = Check.read(kind, value, warn, folder)
            yield from (
                [_expected(column, check, row, in_prompt)] if kind == Expected.kind else _filled(check, row, warn)
            )


def _values(column: str, kind: str, cell: object) -> list[object]:
    """What the cell gives, as a keyword would: one value for each check."""
    rule = rule_of(kind)
    if not rule.placeholder:
        return [True] if _is_yes(column, cell) else []
    spelled = nested_in(cell)
    if not rule.repeats:
        return [spelled if _is_list_or_object(spelled) or not isinstance(cell, str) else cell]
    is_list = isinstance(spelled, list) and (_is_list_or_object(spelled) or not isinstance(cell, str))
    return list(map(_as_text, several(spelled if is_list else cell)))


def _is_list_or_object(spelled: object) -> bool:
    """A cell such as [1, 2] or [] stays text: it may be a pattern, or the answer itself."""
    if isinstance(spelled, list):
        return bool(spelled) and all(isinstance(each, str | Mapping) for each in spelled)
    return isinstance(spelled, Mapping)


def _as_text(cell: object) -> object:
    cell = int(cell) if isinstance(cell, float) and cell.is_integer() else cell  # as pandas holds a column with a gap
    return json.dumps(cell) if isinstance(cell, int | float) else cell


def _is_yes(column: str, cell: object) -> bool:
    if (word := str(_as_text(cell)).strip().lower()) not in (*_YES, *_NO):
        raise InputError(f"{column} must be true or false, not {cell!r:.40}")
    return word in _YES


def _expected(column: str, check: Check, row: Placeholders, in_prompt: set[str]) -> Check:
    if "choices" in row.cells.keys() - in_prompt and re.fullmatch("[A-Z]", check.text):
        raise InputError(f"its {column} is the letter of a choice that the model is not shown; `rank` scores those")
    with suppress(InputError):  # braces that name no column are part of the answer, as in LaTeX
        return check.filled(row.fill_check)
    return check
