"""Whether a text passes a check. A pattern can run without end, so this is imported only by a `Confined` process."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

from tokenwalk.engine.text.messages import bare_schema


def passes(kind: str, source: str, text: str) -> bool:
    if kind == "match":
        return re.search(source, text) is not None
    if kind not in ("match-json", "match-schema"):
        raise ValueError(f"{kind:.40} is not a kind of check")
    fits = _schema(source) if kind == "match-schema" else lambda _: True
    try:
        value = json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError):
        return False
    return fits(value)


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


@lru_cache(maxsize=4)
def _schema(source: str) -> Callable[[Any], bool]:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        schema = bare_schema(json.loads(source, parse_constant=_refuse))
        kind = (
            validators.validator_for(schema, Draft202012Validator) if isinstance(schema, dict) else Draft202012Validator
        )
        kind.check_schema(schema)
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except SchemaError as error:
        raise ValueError(f"at {error.json_path}, {error.message}") from None
    if isinstance(schema, dict) and schema and not schema.keys() & {*kind.VALIDATORS, "$schema"}:
        raise ValueError('it has no keyword such as "type" or "required", so anything would pass')
    validator = kind(schema, registry=Registry())  # an empty registry fetches nothing

    def fits(value: Any) -> bool:
        try:
            return validator.is_valid(value)
        except Unresolvable as error:
            raise ValueError(f"it refers to {error.ref:.100}, which is not in it, and nothing is fetched") from None

    fits(None)
    return fits
