"""promptfoo's assertions as checks. One that we cannot honour is refused by name."""

import csv
import json
import re
from collections.abc import Iterator, Mapping

from tokenwalk.engine.cases.cells import nested_in
from tokenwalk.engine.cases.placeholders import Placeholders
from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.inputs.table import cell_text
from tokenwalk.engine.inputs.values import several
from tokenwalk.models.errors import InputError

_PATTERNS = {"equals": r"\A\s*{}\s*\Z", "contains": "{}", "icontains": "(?i){}", "starts-with": r"\A\s*{}"}
_LISTS = ("contains-any", "contains-all", "icontains-any", "icontains-all")
_OUR_TYPES = (*_PATTERNS, *_LISTS, "regex", "is-json")
_HARMLESS_KEYS = ("type", "value", "metric", "description", "weight")  # any weight but 0 leaves the verdict as it is
# In a CSV file, a cell that starts with no type is a text to equal. promptfoo's types are words in lower case.
_OUR_TYPE = re.compile(rf"((?:not-)?(?:{'|'.join(_OUR_TYPES)}))\s*(?::(.*))?", re.I | re.S)
_OTHER_TYPE = re.compile(
    r"""(?!https?://) [a-z][a-z0-9-]* (\([\d.]*\))? \s*:.*     # with a value
    | [a-z][a-z-]{3,} \([\d.]+\)                              # with only a threshold
    | (not-)? ( (is|contains|context|model-graded|trace)-[a-z-]+ | answer-relevance | assert-set | bleu | classifier
      | conversation-relevance | cost | f-score | factuality | finish-reason | g-eval | gleu | guardrails | javascript
      | latency | levenshtein | llm-rubric | max-score | meteor | moderation | perplexity(-score)? | python | rouge-n
      | select-best | similar | tool-call-f1 | webhook )
    """,
    re.S | re.X,
)
_ONLY_OURS = f"the types here are {', '.join(_OUR_TYPES)}, and no code or file is ever run"


def is_assertion_column(column: str) -> bool:
    return column == "assert" or column.startswith("__expected")


def assertions_of(row: Placeholders) -> Iterator[Check]:
    """The checks of a row's `assert` list and `__expected` cells. As in promptfoo, a value may have placeholders."""
    columns = list(filter(is_assertion_column, row.cells))
    for column in columns:
        cell = row.cells[column]
        if column == "assert":
            assertions = [_from_mapping(each) for each in several(nested_in(cell))]
        else:
            assertions = [_from_text(column, _text(column, cell).strip())]
        for kind, value in assertions:
            yield from _checks(column, kind, value, row)
    for name in row.used if columns else ():
        if str(row.cells.get(name)).startswith("file://"):
            raise InputError(f"{name} names a file, which is never read; put its text in the cell")


def _from_text(column: str, cell: str) -> tuple[str, object]:
    typed = _OUR_TYPE.fullmatch(cell)
    kind, value = (typed[1].lower(), (typed[2] or "").strip()) if typed else ("equals", cell)
    if value.startswith("file://") or (not typed and _OTHER_TYPE.fullmatch(cell)):
        raise InputError(f'{column} is {cell!r:.40}, but {_ONLY_OURS}; if it is a text, write "equals:" before it')
    if typed and not value and not kind.endswith(("equals", "is-json")):
        raise InputError(f"{column} is {cell!r:.40}, which has no text to look for")
    return kind, value


def _from_mapping(assertion: object) -> tuple[str, object]:
    if not isinstance(assertion, Mapping) or not isinstance(kind := assertion.get("type"), str):
        raise InputError(f"each item of assert must have a type, and {assertion!r:.40} has none")
    if kind.removeprefix("not-") not in _OUR_TYPES:
        raise InputError(f"assert has the type {kind!r:.40}, but {_ONLY_OURS}")
    if key := next((key for key in assertion if key not in _HARMLESS_KEYS), None):
        raise InputError(f"assert's {kind} has {key!r:.40}, which cannot be honoured")
    if assertion.get("weight") == 0:
        raise InputError(f"assert's {kind} has a weight of 0, but a walk must pass every check here; remove it")
    value = assertion.get("value")
    if any(str(each).startswith("file://") for each in several(value)):
        raise InputError(f"assert's {kind} names a file, which is never read; put its text in the value")
    if value is None and not kind.endswith("is-json"):
        raise InputError(f"assert's {kind} has no value")
    return kind, value


def _checks(column: str, kind: str, value: object, row: Placeholders) -> list[Check]:
    opposite, kind = "not-" if kind.startswith("not-") else "", kind.removeprefix("not-")
    if kind == "is-json" and not value:
        return [Check(f"{opposite}match-json")]
    if kind == "is-json" or (kind == "equals" and isinstance(value, Mapping | list)):
        schema = value if kind == "is-json" else {"const": value}
        text = schema if isinstance(schema, str) else json.dumps(schema, default=str)
        return [Check(f"{opposite}match-schema", text).filled(row.fill_check)]
    if kind in _LISTS:
        patterns = _patterns_of_list(column, kind, value, row, as_one=bool(opposite))
    elif kind == "regex":
        patterns = [row.fill_check(_text(column, value), re.escape)]
    else:
        fill = row.fill if kind == "equals" else row.fill_check
        patterns = [_PATTERNS[kind].format(re.escape(fill(_text(column, value))))]
    if value == "" and kind != "equals":
        raise InputError(f"{column}'s {kind} has no text to look for")
    return [Check(f"{opposite}match", pattern) for pattern in patterns]


def _patterns_of_list(column: str, kind: str, value: object, row: Placeholders, *, as_one: bool) -> list[str]:
    """A list in one text has commas between its items, which may be quoted."""
    if isinstance(value, str) and isinstance(whole := nested_in(row.whole_cell(value)), list):
        texts = [_text(column, each) for each in whole]
    elif isinstance(value, list):
        texts = [row.fill_check(_text(column, each)) for each in value]
    else:
        line = row.fill_check(_text(column, value))
        texts = [each.strip() for items in csv.reader(line.splitlines(), skipinitialspace=True) for each in items]
    if not (patterns := [re.escape(text) for text in texts if text]):
        raise InputError(f"{column}'s {kind} has no text to look for")
    flags = "(?i)" if kind.startswith("i") else ""
    if kind.endswith("any"):
        return [flags + "|".join(patterns)]
    if as_one:
        return [flags + r"(?s)\A" + "".join(f"(?=.*{pattern})" for pattern in patterns)]
    return [flags + pattern for pattern in patterns]


def _text(column: str, value: object) -> str:
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, float) and value.is_integer():  # as pandas holds a column with a gap
        value = int(value)
    if (text := cell_text(value)) is None:
        raise InputError(f"{column} has {value!r:.40} where a text belongs")
    return text
