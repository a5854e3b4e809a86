"""A regex or a JSON Schema as a grammar in llguidance's dialect of Lark, or an error in the user's terms."""

import json
import re
from functools import lru_cache

from tokenwalk.engine.inputs.schemas import bare_schema
from tokenwalk.engine.sampling.schema import JsonSchema, adapt, faulty_part
from tokenwalk.models.errors import InputError

# Where only one text can follow, llguidance would allow only its usual tokens, and so understate what is allowed.
_ANY_TOKENS = '%llguidance {"no_forcing": true}\n'
_LEADING_BLANKS = r"/[ \t\r\n]{1,8}/?"  # few, or a small model would write nothing else
# For a part of llguidance's message, what to say in its place.
_CAUSES = {
    "retrieving it failed": "a $ref points outside it, and nothing is ever fetched; copy that part into $defs",
    "oneOf constraints": "a value could fit two cases of this oneOf; write anyOf, or require a tag that parts them",
}


@lru_cache(maxsize=8)
def grammar(kind: str, source: str) -> str:
    """Return the grammar of a regex or a schema. One that cannot be used is refused, with the cause."""
    return _regex_grammar(source) if kind == "regex" else _schema_grammar(source)


def cause(message: str) -> str:
    """Return the part of llguidance's message that is about the user's text, not about the grammar around it."""
    if known := next((said for part, said in _CAUSES.items() if part in message.partition("\n")[0]), None):
        return known
    found = re.search(r"^error: (.*)", message, re.M) or re.search(r"(?:\(in regex\)|JSON schema): (.*)", message)
    words = found[1] if found else message.partition("\n")[0]
    return words.replace("Unimplemented keys:", "these keywords are not supported:")[:200]


def _regex_grammar(source: str) -> str:
    from llguidance import regex_to_lark

    if (len(source) - len(source.rstrip("\\"))) % 2:
        raise InputError("regex cannot be used: it ends with a lone backslash")
    text = f"{_ANY_TOKENS}start: /{regex_to_lark(source, '')}/"
    if fault := _fault(text):
        raise InputError(f"regex cannot be used: {fault}")
    return text


def _schema_grammar(source: str) -> str:
    try:
        schema = bare_schema(json.loads(source))
    except InputError as error:
        raise InputError(f"schema cannot be used: {error}") from None
    adapt(schema, _is_known_format)
    text = _json_grammar(schema)
    if fault := _fault(text):
        place = faulty_part(schema, lambda part: _fault(_json_grammar(part)) == fault)
        if "look-around" in fault or "backreference" in fault:
            fault += "; write that pattern without it, or remove the pattern"
        raise InputError(
            f"schema cannot be used: at {place:.200}, {fault}" if place else f"schema cannot be used: {fault}"
        )
    return text


def _json_grammar(schema: JsonSchema) -> str:
    options = schema.get("x-guidance", {})
    if not isinstance(options, dict):
        raise InputError(f"schema cannot be used: x-guidance must be an object, not {options!r:.40}")
    blanks = _LEADING_BLANKS if options.get("whitespace_flexible", True) else ""
    schema = schema | {"x-guidance": {"json_allow_general_unicode_escapes": True} | options}
    return f"{_ANY_TOKENS}start: {blanks} value\nvalue: %json {json.dumps(schema, ensure_ascii=False)}"


@lru_cache(maxsize=64)
def _is_known_format(name: str) -> bool:
    return not _fault(_json_grammar({"type": "string", "format": name}))


def _fault(text: str) -> str:
    from llguidance import LLMatcher

    failed, messages = LLMatcher.validate_grammar_with_warnings(text)
    return cause(messages[0]) if failed else ""
