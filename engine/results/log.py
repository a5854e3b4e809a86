"""A log's list as a table and as JSON, for the command and the app alike."""

import json
import math
from collections.abc import Iterator, Sequence

from tokenwalk.engine.results.report import Cell, Chance
from tokenwalk.engine.storage.formats.logs import Log, Logged
from tokenwalk.engine.text.numbers import counted, first_few
from tokenwalk.engine.text.tokens import token_text

HEADS = (">line", ">lowest", "token", "reply")
_NAMED = 5  # lines with one cause


def summary(log: Log) -> str:
    skipped = sum(map(len, log.skipped.values()))
    partial = sum(each.logprob is None for each in log.responses)
    parts = [f"{counted(len(log.responses), 'response')}, least confident first"]
    parts += [f"{partial:,} partly scored"] if partial else []
    parts += [f"{counted(skipped, 'bad line')} skipped"] if skipped else []
    return "; ".join(parts)


def bad_lines(cause: str, lines: Sequence[int]) -> str:
    return f"{'line' if len(lines) == 1 else 'lines'} {first_few(lines, _NAMED)}: {cause}"


def cells(response: Logged, room: int) -> list[Cell]:
    """Return a response's row, with `room` characters of its reply around the least likely token."""
    text = response.text.decode(errors="replace")
    at = len(response.text[: response.start].decode(errors="ignore"))
    start = max(min(at - room // 2, len(text) - room), 0)
    excerpt = text[start : start + room].replace("\n", "\\n")
    excerpt = ("..." if start else "") + excerpt + ("..." if start + room < len(text) else "")
    return [str(response.line), Chance(_known(response.lowest_logprob)), response.lowest, excerpt]


def json_pieces(log: Log) -> Iterator[str]:
    """Yield the list's JSON in pieces, so that no second copy of the list is held."""
    yield '{"responses": ['
    for index, each in enumerate(log.responses):
        lowest = {"text": token_text(each.lowest), "logprob": _known(each.lowest_logprob)}
        row = {"line": each.line, "text": each.text.decode(errors="replace"), "logprob": each.logprob, "lowest": lowest}
        yield (", " if index else "") + json.dumps(row)
    yield '], "skipped": ['
    for index, (cause, lines) in enumerate(log.skipped.items()):
        yield (", " if index else "") + json.dumps({"error": cause, "lines": list(lines)})
    yield "]}\n"


def _known(logprob: float) -> float | None:
    return None if logprob == -math.inf else logprob
