"""A text's lines, its JSON Lines or its JSON list, one at a time, so that no second copy of it is held."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tokenwalk.engine.inputs.files import MB
from tokenwalk.models.errors import InputError

LARGEST_FILE = 100 * MB
_BLANKS = re.compile(r"\s*")
_LIST = re.compile(r'\s*\[\s*(\{\s*["}]|"(?:[^"\\\n]|\\.)*+"\s*[,\]]|\]\s*\Z)')
_OBJECT = re.compile(r'\s*\{\s*"')


class _Decimal(float):
    """A number whose `str` is its spelling in the file, so that 3.50 can be read as text."""

    __slots__ = ("literal",)
    literal: str

    def __str__(self) -> str:
        return self.literal


def spelled_number(literal: str) -> float:
    number = _Decimal(literal)
    number.literal = literal
    return number


def _finite(literal: str) -> float | None:
    """Parse a number, or return None for NaN, which pandas writes for an empty cell."""
    return number if math.isfinite(number := spelled_number(literal)) else None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"has the key {key!r:.40} twice in one object; keep one, or give it a list")
    return record


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
# It keeps NaN, and refuses a repeated key, of which JSON would keep only the last.
_STRICT = json.JSONDecoder(parse_float=spelled_number, object_pairs_hook=_without_repeats)


def lines(text: str) -> Iterator[str]:
    """Yield each line with its end."""
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def filled_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number and without its end."""
    number, at = 1, 0
    for line in re.finditer(r"(?m)^[^\S\n]*+\S.*", text):
        number, at = number + text.count("\n", at, line.start()), line.start()
        yield number, line[0]


def is_json_list(text: str) -> bool:
    """Whether it starts as a list of objects or of strings does."""
    return bool(_LIST.match(text))


def is_json(text: str) -> bool:
    return is_json_list(text) or bool(_OBJECT.match(text))


def json_line(line: str, *, strict: bool = False) -> Any:
    """Parse one line. An error's message is a clause that follows the line's number."""
    try:
        return (_STRICT if strict else _DECODER).decode(line)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"is not JSON: {getattr(error, 'msg', 'it is too large or too deep')}") from None


def json_document(text: str, *, strict: bool = False) -> Any:
    """Parse a whole text."""
    with _naming_faults():
        return (_STRICT if strict else _DECODER).decode(text)


def json_items(text: str, *, strict: bool = False) -> Iterator[Any]:
    """Yield the items of a text that `is_json_list`."""

    def skip(at: int) -> int:
        return _BLANKS.match(text, at).end()  # type: ignore[union-attr]

    at = skip(skip(0) + 1)
    with _naming_faults():
        while not text.startswith("]", at):
            item, at = (_STRICT if strict else _DECODER).raw_decode(text, at)
            yield item
            if not text.startswith((",", "]"), at := skip(at)):
                raise json.JSONDecodeError("Expecting ',' or ']'", text, at)
            at = skip(at + (text[at] == ","))
        if (at := skip(at + 1)) < len(text):
            raise json.JSONDecodeError("Extra data", text, at)


@contextmanager
def _naming_faults() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"it {error}") from None
    except json.JSONDecodeError as error:
        raise InputError(f"it is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise InputError("it is too deeply nested, or holds too long a number") from None
