"""The checks that a row of a table of cases asks for, in our own columns and in those of other tools."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from unicodedata import normalize

from tokenwalk.engine.cases.cells import list_in
from tokenwalk.engine.cases.placeholders import Placeholders
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.checks.kinds import keywords, rule_of
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.inputs.values import several
from tokenwalk.engine.text.spacing import UNSPACED
from tokenwalk.models.errors import InputError

_IDEALS = ("ideal", "target", "expected")
_KINDS = {name: kind for name, kind in keywords().items() if rule_of(kind).in_tables}
COLUMNS = (*_KINDS, *_IDEALS, "__expected")
_YES, _NO = ("true", "yes", "y", "1", "x"), ("false", "no", "n", "0")
_PATTERNS = {"equals": r"\A\s*{}\s*\Z", "contains": "{}", "icontains": "(?i){}", "starts-with": r"\A\s*{}"}
_OUR_TYPES = (*_PATTERNS, "regex", "is-json")
# promptfoo reads a cell that starts with no type as a text to equal. Its types are words in lower case.
_OUR_TYPE = re.compile(rf"(not-)?({'|'.join(_OUR_TYPES)})\s*(?::(.*))?", re.I | re.S)
_OTHER_TYPE = re.compile(
    r"""(?!https?://) [a-z][a-z0-9-]* (\([\d.]*\))? \s*:.*     # with a value
    | [a-z][a-z-]{3,} \([\d.]+\)                              # with only a threshold
    | (not-)? ((is|contains|context)-[a-z-]+ | answer-relevance | guardrails | moderation | perplexity(-score)?)
    """,
    re.S | re.X,
)


def is_check_column(column: str) -> bool:
    return _unnumbered(column) in COLUMNS or column.startswith("__expected")


def _unnumbered(column: str) -> str:
    """A table's reader numbers the columns that share a name."""
    return re.sub(r"_\d+$", "", column)


def checks_of(row: Placeholders, folder: Path, warn: Warn, shared: Sequence[Check] = ()) -> tuple[Check, ...]:
    """The checks of a row whose prompt has been filled in, and then the `shared` ones. Paths start from `folder`."""
    own = sorted(
        _own_checks(row, folder, warn), key=lambda check: (check.kind, check.text)
    )  # whatever the columns' order
    checks = (*own, *(check.for_row(row.row, row.fill_check) for check in shared))
    Judge(checks)  # refuses one that cannot be used
    return checks


def _own_checks(row: Placeholders, folder: Path, warn: Warn) -> Iterator[Check]:
    assertions = [_assertion(name, row) for name in row.cells if name.startswith("__expected")]
    yield from assertions
    if assertions and (name := next((n for n in row.used if str(row.cells.get(n)).startswith("file://")), None)):
        raise InputError(f"{name} names a file, which is never read; put its text in the cell")
    for column, cell in row.cells.items():
        name = _unnumbered(column)
        if assertions and name in row.used:
            continue  # to promptfoo, a column such as "target" is one more variable
        if name in _KINDS:
            kind = _KINDS[name]
            if rule_of(kind).placeholder or _is_yes(cell):
                yield from (Check.read(kind, _text(each), warn, folder) for each in several(cell))
        elif name in _IDEALS:
            ideals = _ideals(name, cell)
            if "choices" in row.cells.keys() - row.used and re.fullmatch("[A-Z]", ideals[0]):
                raise InputError(
                    f"its {name} is the letter of a choice that the model is not shown; `rank` scores those"
                )
            yield Check("match", "(?i)" + "|".join(map(_as_words, ideals)))


def _text(cell: object) -> object:
    cell = int(cell) if isinstance(cell, float) and cell.is_integer() else cell  # as pandas holds a column with a gap
    return json.dumps(cell) if isinstance(cell, int | float) else cell


def _is_yes(cell: object) -> bool:
    if (word := str(cell).strip().lower()) not in (*_YES, *_NO):
        raise InputError(f"match_json must be true or false, not {cell!r:.40}")
    return word in _YES


def _ideals(name: str, cell: object) -> list[str]:
    spelled = list_in(cell)
    is_texts = isinstance(spelled, list) and all(isinstance(each, str) for each in spelled)
    texts = list(map(_text, several(spelled if is_texts or not isinstance(cell, str) else cell)))
    if not texts or not all(isinstance(text, str) and text.strip() for text in texts):
        raise InputError(f"{name} must be a text or a list of texts, not {cell!r:.40}")
    return list(map(str, texts))


def _as_words(text: str) -> str:
    """A pattern that finds the text, but not as part of a longer word."""
    words = normalize("NFC", text).split()  # as models write accents
    start, end = (
        r"\b" if re.match(r"\w", edge) and not UNSPACED.match(edge) else "" for edge in (words[0][0], words[-1][-1])
    )
    start = r"(?:^|[^-\w]|\w-|[^\x00-\x7f])" if words[0][0].isdecimal() else start  # -5 is not 5
    return start + r"\s+".join(map(re.escape, words)) + end


def _assertion(name: str, row: Placeholders) -> Check:
    """One of promptfoo's. As there, its value may have blanks."""
    cell = str(_text(row.cells[name])).strip()
    typed = _OUR_TYPE.fullmatch(cell)
    opposite, kind, value = (part.strip() for part in typed.groups("")) if typed else ("", "equals", cell)
    opposite, kind = opposite.lower(), kind.lower()
    if value.startswith("file://") or (not typed and _OTHER_TYPE.fullmatch(cell)):
        raise InputError(
            f"{name} is {cell!r:.40}, but the types here are {', '.join(_OUR_TYPES)}, and no code or file is ever "
            'run; if it is a text, write "equals:" before it'
        )
    if kind == "is-json":
        return Check(f"{opposite}match-schema", value) if value else Check(f"{opposite}match-json")
    pattern = row.fill(value, re.escape) if kind == "regex" else re.escape(row.fill(value))
    if not pattern and kind != "equals":
        raise InputError(f"{name} is {cell!r:.40}, which has no text to look for")
    return Check(f"{opposite}match", _PATTERNS.get(kind, "{}").format(pattern))
