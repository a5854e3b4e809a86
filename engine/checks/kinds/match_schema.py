"""The check that the reply is JSON that fits a schema."""

import json
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from tokenwalk.engine.checks.kinds import match_json
from tokenwalk.engine.checks.reply import Reply
from tokenwalk.engine.checks.rule import PASSED, Fill, Rule, Verdict, failed
from tokenwalk.engine.inputs.schemas import bare_schema
from tokenwalk.engine.inputs.sources import Warn, read_schema
from tokenwalk.models.errors import Option


class MatchSchema(Rule):
    kind, title, placeholder = "match-schema", "the schema", "FILE"
    help = "a walk must be JSON that fits this schema"

    def judge(self, reply: Reply) -> Verdict:
        fits, answer = _schema(self.text), reply.opening + reply.text
        if not (as_json := match_json.MatchJson("").judge(reply)).passes:
            return as_json
        is_fit = all(fits(json.loads(text)) for text in reply.calls or [answer])
        return PASSED if is_fit else failed("does not fit the schema", answer)

    def may_run_away(self, reply: Reply) -> bool:
        return True

    @classmethod
    def read(cls, value: object, name: Option, folder: Path, warn: Warn) -> str:
        is_path = isinstance(value, str) and not value.lstrip().startswith("{")
        return read_schema(folder / Path(str(value)).expanduser() if is_path else value, warn)

    @classmethod
    def filled(cls, text: str, fill: Fill) -> str:
        return fill(text, lambda cell: json.dumps(cell, ensure_ascii=False)[1:-1])

    @classmethod
    def typed(cls, text: str) -> str:
        return "@" + " ".join(text.split()).replace(" && ", r" \u0026& ")  # the app puts && between checks


@lru_cache(maxsize=4)
def _schema(source: str) -> Callable[[Any], bool]:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        schema = bare_schema(json.loads(source, parse_constant=match_json.refuse))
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
