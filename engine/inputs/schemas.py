"""Finding the JSON Schema in what people keep: a bare schema, a request for structured output, or a tool."""

import json
from typing import Any

from tokenwalk.models.errors import InputError

# Where requests and tools keep a schema, or something that holds one. None is a keyword of JSON Schema but `format`,
# whose value there is a string.
_WRAPPERS = (
    "body",
    "extra_body",
    "response_format",
    "structured_outputs",
    "guided_json",
    "json_schema",
    "output_config",
    "output_format",
    "text",
    "format",
    "json",
    "schema",
    "function",
    "parameters",
    "input_schema",
    "inputSchema",
)
# The keywords that can rule a value out.
_ASSERTIONS = frozenset(
    """$ref $dynamicRef type enum const allOf anyOf oneOf not if properties patternProperties additionalProperties
    propertyNames required dependentRequired dependentSchemas dependencies minProperties maxProperties items prefixItems
    contains minItems maxItems uniqueItems unevaluatedItems unevaluatedProperties minLength maxLength pattern format
    minimum maximum exclusiveMinimum exclusiveMaximum multipleOf""".split()  # noqa: SIM905
)
_REQUEST_TYPES = ("json_schema", "json_object", "function", "text")


def bare_schema(form: Any) -> Any:
    """Return the schema inside any wrappers. An object that holds none is refused, since any JSON would fit it."""
    if not isinstance(form, dict) or not form:
        return form
    found = _find(form)
    if found is None:
        keys = ", ".join(map(str, form))
        raise InputError(f"it holds no JSON Schema, only the keys {keys:.80}; {{}} is the schema that allows any JSON")
    return found


def _find(form: dict[str, Any]) -> dict[str, Any] | None:
    if not form or _is_schema(form):
        return form
    for wrapper in _WRAPPERS:
        inner = form.get(wrapper)
        if isinstance(inner, str) and wrapper in ("guided_json", "json"):  # vLLM also takes the schema as a text
            inner = _parsed(inner, wrapper)
        if isinstance(inner, dict) and (inner or wrapper.endswith(("json", "schema"))):
            found = _find(inner)
            if found is not None:
                return found
    if form.get("type") == "json_object" or form.get("format") == "json" or form.get("json_object") is True:
        return {"type": "object"}
    match form.get("tools"):
        case [dict(tool)] if tool:
            return _find(tool)
        case [_, _, *_] as tools:
            raise InputError(f"it holds {len(tools)} tools; give the one whose arguments are meant")
    return None


def _is_schema(form: dict[str, Any]) -> bool:
    """A request has keys of the same names: a `type` such as "json_schema", and Ollama's `format`."""
    if form.get("type") in _REQUEST_TYPES or "messages" in form:
        return False
    names_a_format = isinstance(form.get("format"), str) and form["format"] not in ("", "json")
    return names_a_format or not _ASSERTIONS.isdisjoint(form.keys() - {"format"})


def _parsed(text: str, key: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise InputError(f"{key} is a text that is not JSON") from None
