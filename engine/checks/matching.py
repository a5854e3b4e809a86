"""Whether a reply passes its checks. A pattern can run without end, so only a `Confined` process imports this.

A reply that has not ended gets a verdict only if no further text could change it, and otherwise None.
"""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NoReturn

from tokenwalk.engine.inputs.schemas import bare_schema

_TOOL_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.S)
_LOOKS_AT_END = re.compile(r"\\[bBZz]|\$")
_CAN_TURN = re.compile(r"\(\?<?[!(>]|[*+?}]\+")  # more text can undo a match through these: negation, or no way back
_DENIAL = re.compile(r"(\(\?[is]+\))?(?:\^|\\A)\(\?!(.*)\)(?:\.\*)?")  # the usual way to write "without"
_JSON_STUB = re.compile(r"[\w.+\\-]{0,6}\s*")  # what may be the start of a literal, a number or an escape


def passes(kind: str, source: str, answer: str, ended: bool, tools: bool) -> bool | None:
    """Judge the answer by one check. `tools` says that a tool call may yet follow it."""
    if kind.startswith("not-"):
        verdict = passes(kind.removeprefix("not-"), source, answer, ended, tools)
        return None if verdict is None else not verdict
    if kind == "match":
        return re.search(source, answer) is not None if ended else _settled_match(source, answer)
    if kind not in ("match-json", "match-schema"):
        raise ValueError(f"{kind:.40} is not a kind of check")
    fits = _schema(source) if kind == "match-schema" else lambda _: True
    if ended:
        return all(_is_json(text, fits) for text in _TOOL_CALL.findall(answer) or [answer])
    return None if tools or "<" in answer or _may_become_json(answer) else False


def _settled_match(source: str, text: str) -> bool | None:
    import regex  # unlike `re`, it can tell whether a text is the start of a match

    if (denial := _DENIAL.fullmatch(source)) and _compiles(denial[2]):
        return passes("not-match", rf"{denial[1] or ''}\A(?:{denial[2]})", text, False, False)
    match, looks_at_end = re.search(source, text), _LOOKS_AT_END.search(source)
    if looks_at_end and re.search(r"\(\?[=!]", source):
        return None
    if match:
        at_end = match.end() >= len(text.removesuffix("\n"))
        return None if _CAN_TURN.search(source) or (looks_at_end and at_end) else True
    if len(_CAN_TURN.findall(source)) > source.count("(?!") or source.count("(?!") > 1:
        return None
    starts = (text, text[:-1]) if looks_at_end else (text,)
    return None if any(regex.search(source, start, partial=True) for start in starts) else False


def _compiles(source: str) -> bool:
    try:
        return bool(re.compile(source))
    except re.error:
        return False


def _is_json(text: str, fits: Callable[[Any], bool]) -> bool:
    try:
        value = json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError):
        return False
    return fits(value)


def _may_become_json(text: str) -> bool:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated") or bool(_JSON_STUB.fullmatch(text, error.pos))
    except (ValueError, RecursionError):
        return False
    return True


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
