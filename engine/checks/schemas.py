"""Where JSON breaks a schema, even before it is finished."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from tokenwalk.engine.checks.fields import MISSING, WRONG, Fault, Place
from tokenwalk.engine.checks.json_prefix import Open, OpenArray, OpenNumber, OpenObject, OpenString, refuse_constant
from tokenwalk.engine.checks.patterns import is_found
from tokenwalk.engine.inputs.schemas import bare_schema
from tokenwalk.engine.inputs.values import several

_TYPES = {OpenObject: {"object"}, OpenArray: {"array"}, OpenString: {"string"}, OpenNumber: {"number", "integer"}}
_ARTICLES = {"object": "an ", "array": "an ", "integer": "an ", "null": ""}
_NOT_ALLOWED = "is not allowed"
_COMPLAINTS = {
    "minimum": "is too small",
    "exclusiveMinimum": "is too small",
    "maximum": "is too large",
    "exclusiveMaximum": "is too large",
    "minLength": "is too short",
    "maxLength": "is too long",
    "minItems": "has too few items",
    "maxItems": "has too many items",
    "minProperties": "has too few fields",
    "maxProperties": "has too many fields",
    "uniqueItems": "repeats an item",
    "pattern": "does not match its pattern",
    None: _NOT_ALLOWED,  # the schema `false`
}


class JsonSchema:
    """Raises ValueError for a schema that cannot be used."""

    def __init__(self, source: str) -> None:
        from jsonschema import Draft202012Validator, SchemaError, validators
        from referencing import Registry

        try:
            schema = bare_schema(json.loads(source, parse_constant=refuse_constant))
            draft: Any = Draft202012Validator
            if isinstance(schema, dict):
                draft = validators.validator_for(schema, draft)
            draft.check_schema(schema)
        except json.JSONDecodeError as error:
            raise ValueError(f"it is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
        except SchemaError as error:
            raise ValueError(f"at {error.json_path}, {error.message}") from None
        if isinstance(schema, dict) and schema and not schema.keys() & {*draft.VALIDATORS, "$schema"}:
            raise ValueError('it has no keyword such as "type" or "required", so anything would pass')
        self._root, self._keywords = schema, draft.VALIDATORS.keys()
        self._validator = draft(schema, registry=Registry())  # an empty registry fetches nothing
        self._known: dict[tuple[int, str], list[Fault]] = {}  # sibling walks share most of their finished values
        # A part of the schema can be applied on its own only if it means the same there as in the whole.
        inner = (
            json.dumps({k: v for k, v in schema.items() if k not in ("$id", "$schema")})
            if isinstance(schema, dict)
            else ""
        )
        self._has_parts = "extends" not in self._keywords and not re.search(
            r'"\$(id|schema|dynamicRef|recursiveRef)"|"id": "', inner
        )
        self.faults(None)

    def faults(self, value: Any) -> list[Fault]:
        """The faults that no more text can mend."""
        if isinstance(value, Open) and not self._has_parts:
            return []
        return list(self._faults(self._root, value, ()))

    def _faults(self, schema: Any, value: Any, place: Place) -> Iterator[Fault]:
        if not isinstance(value, Open):
            yield from (fault._replace(place=place + fault.place) for fault in self._finished(schema, value))
        elif schema is False:
            yield Fault(place, _NOT_ALLOWED)
        elif isinstance(schema, dict) and type(value) is not Open:
            if "$ref" in schema:
                yield from self._faults(self._target(schema["$ref"]), value, place)
                if "unevaluatedItems" not in self._keywords:
                    return  # the older drafts ignore the keywords beside a reference
            yield from self._unfinished({k: v for k, v in schema.items() if k in self._keywords}, value, place)

    def _target(self, reference: str) -> Any:
        """What a plain pointer into this schema names. Any other is taken to allow everything, until the value ends."""
        if not re.fullmatch(r"#(/[\w$.-]+)*", reference):
            return True
        target = self._root
        for key in reference.split("/")[1:]:
            target = target.get(key, True) if isinstance(target, dict) else True
        return target

    def _finished(self, schema: Any, value: Any) -> list[Fault]:
        from referencing.exceptions import Unresolvable

        key = id(schema), repr(value)
        if key not in self._known:
            if len(self._known) > 4096:
                self._known.clear()
            validator = self._validator if schema is self._root else self._validator.evolve(schema=schema)
            try:
                self._known[key] = [fault for error in validator.iter_errors(value) for fault in _faults_of(error)]
            except Unresolvable as error:
                raise ValueError(f"it refers to {error.ref:.100}, which is not in it, and nothing is fetched") from None
        return self._known[key]

    def _unfinished(self, schema: dict[str, Any], value: Open, place: Place) -> Iterator[Fault]:
        if "type" in schema and _TYPES[type(value)].isdisjoint(several(schema["type"])):
            yield Fault(place, _is_not(schema["type"]))
        for keyword in schema.keys() & {"const", "enum"}:
            allowed = schema["enum"] if keyword == "enum" else [schema["const"]]
            if not any(_may_become(value, each) for each in allowed):
                yield Fault(place, WRONG)
        for part in schema.get("allOf", ()):
            yield from self._faults(part, value, place)
        for keyword in schema.keys() & {"anyOf", "oneOf"}:
            if all(list(self._faults(part, value, place)) for part in schema[keyword]):
                yield Fault(place, WRONG)
        if isinstance(value, OpenString):
            yield from _string_faults(schema, value.start, place)
        elif isinstance(value, OpenArray):
            yield from self._array_faults(schema, value.items, place)
        elif isinstance(value, OpenObject):
            yield from self._object_faults(schema, value, place)

    def _array_faults(self, schema: dict[str, Any], items: list[Any], place: Place) -> Iterator[Fault]:
        if len(items) > schema.get("maxItems", len(items)):
            yield Fault(place, _COMPLAINTS["maxItems"])
        first, others = schema.get("prefixItems", []), schema.get("items", True)
        if isinstance(others, list):  # the older drafts' form
            first, others = others, schema.get("additionalItems", True)
        for index, item in enumerate(items):
            yield from self._faults(first[index] if index < len(first) else others, item, (*place, index))

    def _object_faults(self, schema: dict[str, Any], value: OpenObject, place: Place) -> Iterator[Fault]:
        named = schema.get("properties", {})
        others = True if "patternProperties" in schema else schema.get("additionalProperties", True)
        for key, field in value.fields.items():
            yield from self._faults(named.get(key, others), field, (*place, key))
        if len(value.fields) + (value.key is not None) > schema.get("maxProperties", float("inf")):
            yield Fault(place, _COMPLAINTS["maxProperties"])
        unused = named.keys() - value.fields.keys()
        if others is False and value.key is not None and not any(key.startswith(value.key) for key in unused):
            yield Fault(place, f"has a field that {_NOT_ALLOWED}")


@lru_cache(maxsize=64)
def schema_of(source: str) -> JsonSchema:
    return JsonSchema(source)


def _string_faults(schema: dict[str, Any], start: str, place: Place) -> Iterator[Fault]:
    if len(start) > schema.get("maxLength", len(start)):
        yield Fault(place, _COMPLAINTS["maxLength"])
    if "pattern" in schema and is_found(schema["pattern"], start) is False:
        yield Fault(place, _COMPLAINTS["pattern"])


def _may_become(value: Open, wanted: Any) -> bool:
    if isinstance(value, OpenString):
        return isinstance(wanted, str) and wanted.startswith(value.start)
    return isinstance(wanted, {OpenObject: dict, OpenArray: list}.get(type(value), int | float))


def _is_not(types: str | list[str]) -> str:
    return "is not " + " or ".join(f"{_ARTICLES.get(str(name), 'a ')}{name}" for name in several(types))


def _faults_of(error: Any) -> list[Fault]:
    """One of jsonschema's errors, as a fault for each field that it is about."""
    place, keyword, rule = tuple(error.absolute_path), error.validator, error.validator_value
    if keyword == "required" and isinstance(rule, list):
        return [Fault((*place, key), MISSING) for key in rule if key not in error.instance]
    if keyword == "additionalProperties" and "patternProperties" not in error.schema:
        named = error.schema.get("properties", {})
        return [Fault((*place, key), _NOT_ALLOWED) for key in error.instance if key not in named]
    if keyword == "type":
        return [Fault(place, _is_not(rule))]
    if keyword == "const" or (keyword == "enum" and len(rule) == 1):
        return [Fault(place, WRONG, rule if keyword == "const" else rule[0])]
    return [Fault(place, _COMPLAINTS.get(keyword, WRONG))]
