"""The columns that a run does not use. They are named, and one that looks misspelt is refused."""

import re
from collections.abc import Collection, Iterator, Sequence

from tokenwalk.engine.cases import expectations
from tokenwalk.engine.cases.cells import column_name, is_empty
from tokenwalk.engine.cases.suite import IDS, Suite
from tokenwalk.engine.cases.template import CaseTemplate
from tokenwalk.engine.inputs.requests import NUMBER_KEYS, STOP_KEYS, is_request_key, spellings
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.inputs.table import quoted_names
from tokenwalk.models.errors import InputError

_CONVERSATION_KEYS = ("system", "tools", "tool_choice", "response_format", "logit_bias", "continue_final_message")
_WRAPPERS = ("body", "vars")  # their keys are columns, and are judged as such
_BATCH_KEYS = ("method", "url")
_SHORT = 5  # letters. Another letter in so short a name makes another word, as in "batch" or "step".
# Ordinary names of columns that are one slip away from a check or a setting.
_ORDINARY = frozenset(("math", "idea", "ideas", "deal", "top", "see", "tool", "stops", "asset", "topic", "top_n"))


def report_unused(suite: Suite, used: Collection[str], template: CaseTemplate, warn: Warn) -> None:
    """`used` are the columns that some case of the run has read."""
    unused = _unused(suite, used)
    known = list(_known_names(template))
    for name, column in unused.items():
        if likely := likely_name(name, known):
            raise InputError(
                f"{suite.name}: the column {quoted_names([column])} is not read, and looks like a misspelt "
                f'"{likely}". Correct its name; or if it is something else, give it a name that is less alike'
            )
    if unused and not template.reads_any_column:
        which = "column" if len(unused) == 1 else "columns"
        warn(f"{suite.name}: this run does not use the {which} {quoted_names(list(unused.values()))}")


def likely_name(name: str, known: Sequence[str]) -> str | None:
    """The check or setting that a column was probably meant to be. None if it is one itself, or is like none."""
    if name in _ORDINARY or is_request_key(name) or expectations.is_check_column(name):
        return None
    if "expected" in known and (_letters(name).startswith("expected") or name.endswith("_expected")):
        return "expected"
    letters = _letters(re.sub(r"_\d+$", "", name))  # a table's reader numbers a repeated column
    same = (each for each in known if _letters(each) == letters)
    return next(same, None) or next((each for each in known if _is_slip(letters, _letters(each))), None)


def _unused(suite: Suite, used: Collection[str]) -> dict[str, str]:
    """Each column that holds something and was not read, with its name as the table spells it."""
    unused: dict[str, str] = {}
    for entry in suite.entries:
        quiet = (*IDS, *_WRAPPERS, *(_BATCH_KEYS if "body" in entry.cells else ()))
        for name in entry.cells.keys():  # noqa: SIM118
            if name not in used and name not in quiet and name not in unused:
                own = (
                    column for column, cell in entry.row.items() if column_name(column) == name and not is_empty(cell)
                )
                unused[name] = next(own, name)
    return unused


def _known_names(template: CaseTemplate) -> Iterator[str]:
    if template.reads_checks:
        yield from expectations.COLUMNS
    yield from (key for key in (*NUMBER_KEYS, *STOP_KEYS) if spellings(key)[0] in template.settings)
    yield from _CONVERSATION_KEYS


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def _is_slip(typed: str, meant: str) -> bool:
    """Whether `typed` is a plural of `meant`, or is one slip of the hand away from it; two, for a long name."""
    if len(meant) <= _SHORT:
        plurals = (meant + "s", meant + "es")
        doubled = (meant[: at + 1] + meant[at:] for at in range(len(meant)))
        is_shortened = len(typed) == len(meant) - 1 and _distance(typed, meant) == 1
        is_swapped = sorted(typed) == sorted(meant) and _distance(typed, meant) == 1
        return typed in (*plurals, *doubled) or is_shortened or is_swapped
    most = 1 if len(meant) < 10 else 2
    return typed == meant + "es" or (abs(len(typed) - len(meant)) <= most and _distance(typed, meant) <= most)


def _distance(a: str, b: str) -> int:
    """How many letters must be added, dropped, changed, or swapped with their neighbour."""
    table = [[i + j if 0 in (i, j) else 0 for j in range(len(b) + 1)] for i in range(len(a) + 1)]
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            table[i][j] = min(table[i - 1][j] + 1, table[i][j - 1] + 1, table[i - 1][j - 1] + (a[i - 1] != b[j - 1]))
            if i > 1 and j > 1 and (a[i - 1], a[i - 2]) == (b[j - 2], b[j - 1]):
                table[i][j] = min(table[i][j], table[i - 2][j - 2] + 1)
    return table[-1][-1]
