"""Checks that the rows of each group are one text, whole and in its order, before any is scored."""

import math
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice, pairwise
from typing import NamedTuple, NoReturn

from tokenwalk.engine.inputs.table import InputTable, Row, cell_text
from tokenwalk.engine.jobs.surprisal.design import Design
from tokenwalk.models.errors import InputError, Option

# Names of columns, without case or punctuation.
_POSITION = re.compile(r"(word|token|serial|w)?(position|pos|index|idx|order)|(word|w)(number|num|nr|no|n)|zone|iaid")
_REGION = re.compile(r"(region|roi|segment|chunk)(position|pos|index|idx|number|num|nr|no|id)?")
_CONDITION = re.compile(r"(cond|condition|subj|subject|participant)(id|name)?")
_SECOND_GROUP = ("add the column that tells the texts apart as a further ", Option("group"))
Key = tuple[str, ...]


class _Survey(NamedTuple):
    rows: dict[Key, list[int]]  # each group's rows, by number
    numbers: dict[str, dict[Key, Sequence[float]]]  # for each column of numbers, each group's
    resumed: Row | None  # the first row that returns to a group after another's
    readable: bool  # every row has a group; one that has none leaves a gap, and is reported in its own place


def position_of(row: Row, column: str) -> float | None:
    try:
        number = float(cell_text(row.cells.get(column)) or "")
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def check_groups(table: InputTable, design: Design) -> None:
    """Refuse a table in which a group would join texts that do not belong together, or words in a wrong order."""
    if design.order is not None:
        _check_order_column(table, design, design.order)
    elif design.group:
        survey = _survey(table, design)
        positions = [name for name, groups in survey.numbers.items() if _is_position(name, list(groups.values()))]
        # A story's count of words settles it, though another column counts within each sentence.
        for name in [name for name in positions if _counts_each_group(survey.numbers[name].values())] or positions:
            _check_positions(table, survey, name)
        if not positions:
            _check_conditions(table, design)
        if survey.resumed and not positions:
            raise InputError(
                f"{survey.resumed.place} returns to a group from further up; if it starts another text, ",
                *_SECOND_GROUP,
                ", or else name the words' positions with ",
                Option("order_column"),
            )


def lone_row(table: InputTable, design: Design) -> Row | None:
    """Return the first row that is a group by itself, as after a slip in its key."""
    sizes = Counter(map(design.key, table.rows())) if design.group else Counter()
    lone = {key for key, size in sizes.items() if key and size == 1}
    return next(row for row in table.rows() if design.key(row) in lone) if lone else None


def _check_order_column(table: InputTable, design: Design, column: str) -> None:
    seen: dict[Key, set[float]] = defaultdict(set)
    for row in table.rows():
        key, position = design.key(row), position_of(row, column)
        if row.fault or key is None or position is None:
            cause = row.fault or (f'has no number in "{column}"' if key else "names no group")
            raise InputError(Option("order_column"), f" cannot place {row.place}, which {cause}")
        if position in seen[key]:
            raise InputError(f'{row.place} repeats "{column}" {position:g} within its group; ', *_SECOND_GROUP)
        seen[key].add(position)


def _survey(table: InputTable, design: Design) -> _Survey:
    taken = {*design.group, *(column.name for column in design.columns)}
    numbers: dict[str, dict[Key, array[float]]] = {name: {} for name in table.columns if name not in taken}
    rows: dict[Key, list[int]] = {}
    resumed = previous = None
    readable = True
    for number, row in enumerate(table.rows()):
        if row.fault or (key := design.key(row)) is None:
            readable = False
            continue
        if key != previous and key in rows:
            resumed = resumed or row
        previous = key
        rows.setdefault(key, []).append(number)
        for name in list(numbers):
            if (position := position_of(row, name)) is None and not _POSITION.fullmatch(_bare(name)):
                del numbers[name]
            else:
                numbers[name].setdefault(key, array("d")).append(math.nan if position is None else position)
    return _Survey(rows, {name: dict(groups) for name, groups in numbers.items()}, resumed, readable)


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _is_position(name: str, groups: Sequence[Sequence[float]]) -> bool:
    """Whether a column numbers the words: by its name, or because in every group it counts up from 0 or 1."""
    if not any(len({value for value in values if not math.isnan(value)}) > 1 for values in groups):
        return False
    if _POSITION.fullmatch(_bare(name)) or _REGION.fullmatch(_bare(name)):
        return True
    for values in groups:
        found, times = zip(*sorted(Counter(values).items()), strict=True)
        counts_up = found[0] in (0, 1) and all(later == earlier + 1 for earlier, later in pairwise(found))
        if not counts_up or len(set(times[:3])) > 1 or list(times) != sorted(times, reverse=True):
            return False
    return any(len(set(values)) > 2 for values in groups)


def _counts_each_group(groups: Iterable[Sequence[float]]) -> bool:
    """Whether there are several groups, and each is counted in steps of 1 from the same start."""
    runs = list(groups)
    return len(runs) > 1 and all(value == runs[0][0] + at for values in runs for at, value in enumerate(values))


def _check_positions(table: InputTable, survey: _Survey, name: str) -> None:
    groups, regions = survey.numbers[name], bool(_REGION.fullmatch(_bare(name)))
    steps = Counter(later - earlier for values in groups.values() for earlier, later in pairwise(values))
    consecutive = survey.readable and not regions and 2 * steps[1] >= steps.total()
    even = all(len(set(Counter(values).values())) == 1 for values in groups.values())  # else regions of several rows
    for key, values in groups.items():
        known = [pair for pair in zip(survey.rows[key], values, strict=True) if not math.isnan(pair[1])]
        for (_, earlier), (number, later) in pairwise(known):
            if later < earlier or (later == earlier and (even or not regions)):
                if len(set(values)) < len(values):
                    advice = ("so a group holds several texts; ", *_SECOND_GROUP, ", or name another ")
                    _refuse(table, number, name, earlier, later, *advice, Option("order_column"))
                _refuse(
                    table,
                    number,
                    name,
                    earlier,
                    later,
                    "so the rows are out of order; give it as ",
                    Option("order_column"),
                )
    if consecutive:
        _check_gaps(table, survey, name)


def _check_gaps(table: InputTable, survey: _Survey, name: str) -> None:
    """Refuse a group that skips a position, or that starts later than most groups do."""
    groups = survey.numbers[name]
    start, count = Counter(values[0] for values in groups.values()).most_common(1)[0]
    advice = ("so a word is missing; put its row back or, if none is, give the column as ", Option("order_column"))
    for key, values in groups.items():
        if 2 * count > len(groups) and values[0] > start:
            place = _place(table, survey.rows[key][0])
            raise InputError(f'at {place}, a group starts with "{name}" {values[0]:g}, not {start:g}, ', *advice)
        for (_, earlier), (number, later) in pairwise(zip(survey.rows[key], values, strict=True)):
            if later > earlier + 1:
                _refuse(table, number, name, earlier, later, *advice)


def _place(table: InputTable, number: int) -> str:
    return next(islice(table.rows(), number, None)).place


def _refuse(table: InputTable, number: int, name: str, earlier: float, later: float, *advice: str) -> NoReturn:
    place = _place(table, number)
    raise InputError(f'at {place}, "{name}" goes from {earlier:g} to {later:g} within a group, ', *advice)


def _check_conditions(table: InputTable, design: Design) -> None:
    """Refuse a group whose condition or subject changes just where a sentence ends or its first words recur."""
    names = [name for name in table.columns if _CONDITION.fullmatch(_bare(name)) and name not in design.group]
    openings: dict[Key | None, str] = {}
    last, last_text = None, ""
    for row in table.rows() if names else ():
        key, text = design.key(row), (cell_text(row.cells.get(design.columns[0].name)) or "").strip()
        if key and last and key == design.key(last) and (text == openings[key] or last_text.endswith(tuple(".?!"))):
            for name in names:
                if row.cells.get(name) not in (last.cells.get(name), None, ""):
                    cause = f'at {row.place}, "{name}" changes within a group, so it holds several texts; '
                    raise InputError(cause, *_SECOND_GROUP, ", or name an ", Option("order_column"))
        openings.setdefault(key, text)
        last, last_text = row, text
