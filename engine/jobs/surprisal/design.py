"""The design of a study: which columns of its table hold the texts, their contexts and their groups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from tokenwalk.engine.inputs.delimited import NUMBER
from tokenwalk.engine.inputs.layout import WHOLE_LINES, are_sentences, folded
from tokenwalk.engine.inputs.table import InputTable, Row, quoted_names
from tokenwalk.models.errors import InputError, Option

TEXT_NAMES = frozenset({"text", "sentence", "stimulus", "stimuli", "word"})
_SAMPLE = 100  # rows


class TextColumn(NamedTuple):
    name: str
    after: str | None  # the column of its context
    label: str  # its name, with its context's if it is scored after several


@dataclass(frozen=True)
class Design:
    columns: Sequence[TextColumn]
    group: Sequence[str] = ()
    order: str | None = None

    def key(self, row: Row) -> tuple[str, ...] | None:
        """Return the cells that name a row's group, or None if it lacks one of them or there are no groups."""
        key = tuple("" if (cell := row.cells.get(name)) is None else str(cell).strip() for name in self.group)
        return key if key and all(key) else None


def design_of(
    table: InputTable, columns: Sequence[str], afters: Sequence[str], group: Sequence[str], order: str | None
) -> Design:
    """Find each named column in the table. One context serves all columns, and several pair with them in order."""
    if (first := next(table.rows(), None)) is None:
        raise InputError("the table has no rows")
    if first.fault and not table.columns:
        raise InputError(f"the table has no usable rows: {first.place} {first.fault}")
    if order is not None and not group:
        raise InputError(Option("order_column"), " orders the rows of a group, so it needs ", Option("group"))
    if len(afters) > 1 and len(afters) != len(columns):
        counts = f", not {len(afters)} for {len(columns)}; a column may be named twice"
        raise InputError("give one ", Option("after_column"), ", or one for each ", Option("column"), counts)
    afters = [table.find(name, Option("after_column")) for name in afters]
    group = [table.find(name, Option("group")) for name in group]
    order = None if order is None else table.find(order, Option("order_column"))
    names = [table.find(name, Option("column")) for name in columns] or [_only_texts(table, [*afters, *group, order])]
    contexts: Sequence[str | None] = afters if len(afters) > 1 else [afters[0] if afters else None] * len(names)
    pairs = list(dict.fromkeys(zip(names, contexts, strict=True)))
    uses = Counter(name for name, _ in pairs)
    texts = [TextColumn(name, after, f"{name} after {after}" if uses[name] > 1 else name) for name, after in pairs]
    return Design(texts, group, order)


def _only_texts(table: InputTable, taken: Sequence[str | None]) -> str:
    """Return the one column that holds sentences or has a text's usual name; or else the one that is not numbers."""
    sample = list(islice(table.rows(), _SAMPLE))
    texts = {
        name: [cell for row in sample if isinstance(cell := row.cells.get(name), str) and cell.strip()]
        for name in table.columns
        if name not in taken
    }
    likely = [name for name, cells in texts.items() if folded(name) in TEXT_NAMES or are_sentences(cells)]
    likely = likely or [name for name, cells in texts.items() if not all(map(NUMBER.fullmatch, cells))]
    if len(likely) != 1:
        names = quoted_names(likely or table.columns)
        raise InputError(
            "name the texts with ", Option("column"), f": {names}" + ("" if table.headed else f"; or, {WHOLE_LINES}")
        )
    if table.headed and (are_sentences(likely) or (len(texts) == 1 and " " in likely[0])):
        raise InputError(
            f"the table seems to have no header, as its first row is {quoted_names(table.columns)}; add one, or give ",
            Option("column"),
            " its number",
        )
    return likely[0]
