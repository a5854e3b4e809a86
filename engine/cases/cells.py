"""The name of a column, and the value that a cell spells. A spreadsheet's cells are all text."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress

from tokenwalk.engine.inputs.requests import NUMBER_KEYS
from tokenwalk.models.errors import InputError

_TEXT_SETTINGS = ("stop", "system", "guided_regex")  # these stay text, whatever they look like
_DECIMAL = re.compile(r"[-+]?(\d*[.,]\d+|\d+\.)")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_COUNTS = re.compile(r"max_.*|seed|top_k|.*_predict|.*_n|.*_length")  # settings that are whole numbers


def column_name(column: str) -> str:
    """The name in lower case, with an underscore for each space or hyphen."""
    return re.sub(r"[\s-]+", "_", column.strip().lower())


def is_empty(cell: object) -> bool:
    """NaN is how pandas writes an empty cell."""
    return cell is None or is_nan(cell) or (isinstance(cell, str) and not cell.strip())


def is_nan(cell: object) -> bool:
    return isinstance(cell, float) and not math.isfinite(cell)


def list_in(cell: object) -> object:
    """The list that a cell spells, as JSON or as pandas writes one; or else the cell itself."""
    return _spelled(cell, "[")


def nested_in(cell: object) -> object:
    """The list or object that a cell spells; or else the cell itself."""
    return _spelled(cell, ("[", "{"))


def _spelled(cell: object, openers: str | tuple[str, ...]) -> object:
    import ast

    if not (isinstance(cell, str) and cell.lstrip().startswith(openers)):
        return cell.tolist() if hasattr(cell, "tolist") else cell
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            value = parse(cell.strip())
            return value if isinstance(value, list | Mapping) else cell
    return cell


def setting_in(name: str, cell: object) -> object:
    """The value of a request's key, from a cell that may spell it as text."""
    if not isinstance(cell, str) or (name in _TEXT_SETTINGS and not cell.startswith('["')):
        return cell
    text = cell.strip()
    if name in NUMBER_KEYS and _DECIMAL.fullmatch(text):
        if _COUNTS.fullmatch(name) and _THOUSANDS.fullmatch(text):
            raise InputError(f"{name} is {text!r}; write it without a separator")
        return float(text.replace(",", "."))
    with suppress(ValueError, RecursionError):
        return json.loads(text.lower() if text.lower() in ("true", "false") else text, parse_constant=str)
    return cell
