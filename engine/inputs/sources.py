"""Reading the prompts, conversations and schemas that options name."""

import json
import os
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tokenwalk.engine.inputs.files import Piped, Source, as_prompt, read_file, read_text
from tokenwalk.engine.inputs.messages import parse_json, read_request
from tokenwalk.engine.inputs.records import LARGEST_FILE
from tokenwalk.engine.inputs.table import InputTable, read_table, table_in
from tokenwalk.engine.inputs.values import listed, text_of
from tokenwalk.engine.limits import Range
from tokenwalk.engine.text.lookalikes import lookalike_note
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.chat import Chat
from tokenwalk.models.text.vocabulary import Ids

Schema = Source | Mapping[str, Any]

Warn = Callable[..., None]
_IDS = Range(-(10**12), 10**12, whole=True)  # the vocabulary names the real range


def is_source(value: object) -> bool:
    return isinstance(value, str | os.PathLike | Piped)


def read_prompt(source: Source, warn: Warn, encoding: str | None, *, verbatim: bool, special: bool) -> str:
    """The text of a file or of stdin, as a prompt."""
    if not is_source(source):
        raise InputError(Option("file"), f" must be a path, not {source!r:.40}")
    text = read_text(source, warn, encoding)
    if not verbatim and _is_conversation(text):
        ways = Option("messages"), " reads its turns, and ", Option("verbatim"), " takes it as one text"
        raise InputError(f"{source} holds a conversation; ", *ways)
    if special and not verbatim and text.endswith(("\n", "\r")):
        warn(f"the line ends that close {source} are dropped; if the template needs them, add ", Option("verbatim"))
    if note := lookalike_note(text):
        warn(f"{source} {note}")
    return text if verbatim else as_prompt(text)


def _is_conversation(text: str) -> bool:
    try:
        return text.lstrip()[:1] in ("[", "{") and bool(read_request(parse_json(text)))
    except InputError:
        return False


def read_conversation(messages: Any, warn: Warn, encoding: str | None, *, for_a_server: bool = False) -> Chat:
    """A conversation from its file, its list of turns or its request body.

    One that only a server can honour is refused, unless it may be `for_a_server`. Its `refusal` then says why.
    """
    name = str(messages) if is_source(messages) else Option("messages")
    text = read_text(messages, warn, encoding) if is_source(messages) else None
    try:
        chat = read_request(messages if text is None else parse_json(text))
        if chat.refusal and not for_a_server:
            raise InputError(chat.refusal)
    except InputError as error:
        raise InputError(name, ": ", *error.args) from None
    if text and (note := lookalike_note("".join(turn["content"] for turn in chat.messages))):
        warn(f"{name} {note}")
    return replace(chat, refusal=f"{name}: {chat.refusal}") if chat.refusal else chat


def read_schema(schema: Any, warn: Warn) -> str:
    """A JSON Schema as text, from itself, its text or its file."""
    if isinstance(schema, Mapping | bool):
        return json.dumps(schema, default=repr)
    if not is_source(schema):
        raise InputError(Option("match_schema"), f" must be a schema or a path, not {schema!r:.40}")
    return schema if isinstance(schema, str) and schema.lstrip().startswith("{") else read_text(schema, warn)


def read_pattern(pattern: object, name: Option) -> str:
    """A regular expression as text, with the flags of a compiled one."""
    if not isinstance(pattern, re.Pattern):
        return text_of(pattern, name)
    flags = "".join(letter for letter in "aimsx" if pattern.flags & getattr(re, letter.upper()))
    return (f"(?{flags})" if flags else "") + text_of(pattern.pattern, name)


def read_ids(ids: object) -> Ids:
    """Token ids from a list, or from a text such as "464,3290"."""
    if not isinstance(ids, str):
        return tuple(int(_IDS.check(id, Option("ids"))) for id in listed(ids, Option("ids")))
    words = [word for word in re.split(r"[\s,]+", ids.strip("[] \n")) if word]
    if wrong := [word for word in words if not re.fullmatch(r"-?[0-9]{1,12}", word)]:
        raise InputError(Option("ids"), f" must be whole numbers with commas between them, not {wrong[0]!r:.40}")
    return tuple(map(int, words))


def table_from(
    source: Any,
    name: str,
    wanted: Collection[str],
    usual: Collection[str],
    warn: Warn,
    encoding: str | None,
    *,
    strict: bool = False,
) -> InputTable:
    """A table from its file, a list or a data frame. It should have the `wanted` columns, and may have the `usual`."""
    if not is_source(source):
        return table_in(source, name)
    data = source.data if isinstance(source, Piped) else read_file(Path(source).expanduser(), LARGEST_FILE)
    return read_table(data, str(source), wanted, warn, usual=usual, encoding=encoding, strict=strict)
