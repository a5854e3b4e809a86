"""Reading a reply's JSON, and its tool calls as `{"name", "arguments"}` however they are spelled."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from tokenwalk.engine.checks.json_prefix import NotJson, Open, OpenArray, OpenObject, after_space, parse_json
from tokenwalk.engine.checks.spellings import CALLS, END_OF_PARAMETERS, GEMMA_QUOTE, PARAMETERS, CallSpelling

CALL_MARKS = tuple(dict.fromkeys(mark for spelling in CALLS for mark in spelling.marks))
_UNREADABLE = "a tool call that cannot be read"
_AFTER_JSON = "<[`"  # what the mark that closes a call, or opens the next, starts with


class JsonPart(NamedTuple):
    """A JSON value in a reply, or a tool call."""

    value: Any = Open()
    source: str = ""  # as the model wrote it
    closed: bool = False  # whether no more text can change or spoil it
    fault: str = ""  # why it cannot be read, whatever follows
    place: int = 0  # of that fault, in `source`
    repeated: str | None = None  # a key that it gives twice
    untyped: Mapping[str, str] = {}  # arguments that were read as JSON from between tags, but may be meant as this text


def json_in(text: str, start: int = 0, *, ended: bool, alone: bool) -> JsonPart:
    """The JSON value that starts here. If it must stand `alone`, nothing but space may follow it."""
    try:
        value, end, repeated = parse_json(text, start, ended=ended)
    except NotJson as error:
        return JsonPart(source=text, fault="not JSON", place=error.place)
    if end is None and ended:
        return JsonPart(source=text, fault="unfinished JSON" if text[start:].strip() else "not JSON", place=len(text))
    if alone and end is not None and after_space(text, end) < len(text):
        is_container = isinstance(value, dict | list)
        return JsonPart(source=text, fault="text after the JSON" if is_container else "not JSON", place=end)
    return JsonPart(value, text, ended or (end is not None and not alone), repeated=repeated)


def as_bare_call(document: JsonPart) -> JsonPart | None:
    """The JSON as a call, if it is or may become one as Llama writes them: a name and parameters, with no mark."""
    fields = document.value.fields if isinstance(document.value, OpenObject) else document.value
    if document.fault or not isinstance(fields, dict) or fields.keys() - {"type", "name", "parameters"}:
        return None
    if isinstance(document.value, dict) and not {"name", "parameters"} <= fields.keys():
        return None
    return document._replace(value=_renamed(document.value, {"parameters": "arguments"}))


def calls_start(text: str, *, anywhere: bool, ended: bool) -> int | None:
    """The place of the first mark of a call. Unless it may be `anywhere`, it must open the text."""
    start = len(text) - len(text.lstrip())
    if text.startswith(CALL_MARKS, start):
        return start
    if not anywhere or not _marks().search(text):
        return None
    if text.startswith(("{", "["), start):  # a mark inside one of its strings is no call
        with suppress(NotJson):
            start = parse_json(text, start, ended=ended).end or len(text)
    mark = _marks().search(text, start)
    return mark.start() if mark else None


def read_calls(text: str, *, ended: bool) -> Iterator[JsonPart]:
    """The calls in a text that starts with the mark of one. None follows one that is open or at fault."""
    place = 0
    while head := _heads().search(text, place):
        if "</tool_call>" in text[place : head.start()].partition("<tool_call>")[2]:
            break  # an earlier call has no head that we know
        spelling, name = _spelling_of(head)
        try:
            calls, end = _body(spelling, name, text, head.end(), ended)
        except NotJson as error:
            yield JsonPart(source=text, fault=_UNREADABLE, place=error.place)
            return
        if end is None and ended:
            yield JsonPart(source=text, fault="an unfinished tool call", place=len(text))
            return
        yield from (call._replace(source=text[head.start() : end], closed=end is not None) for call in calls)
        if end is None:
            return
        place = end
    if ended and (mark := _marks().search(text, place)):
        yield JsonPart(source=text, fault=_UNREADABLE, place=mark.start())


@cache
def _marks() -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, CALL_MARKS)))


@cache
def _heads() -> re.Pattern[str]:
    """Group `s3` is the head of the third spelling. The only other groups are the names within."""
    heads = (spelling.head.replace("NAME", r"([\w.-]{1,200})") for spelling in CALLS)
    return re.compile("|".join(f"(?P<s{index}>{head})" for index, head in enumerate(heads)))


def _spelling_of(head: re.Match[str]) -> tuple[CallSpelling, str]:
    name = [group for group in head.groups() if group is not None][-1]
    return CALLS[int(str(head.lastgroup)[1:])], name


def _body(spelling: CallSpelling, name: str, text: str, place: int, ended: bool) -> tuple[list[JsonPart], int | None]:
    """The calls after one head, and their end. That is None until it is certain."""
    place = after_space(text, place)
    if spelling.body == "gemma":
        return _gemma_call(name, text, place)
    if spelling.body == "arguments" and not text.startswith("{", place):
        return _tagged_call(name, text, place)
    calls: list[JsonPart] = []
    while True:
        value, end, repeated = parse_json(text, place, ended=ended)
        calls += [JsonPart(call, repeated=repeated) for call in _calls_of(spelling, name, value)]
        if end is None:
            return calls, None
        place = after_space(text, end)
        if not calls:
            raise NotJson(end)
        if place == len(text):
            return calls, end if ended else None
        if text[place] in _AFTER_JSON:
            return calls, end
        if spelling.body != "calls" or text[place] != "{":
            raise NotJson(place)


def _calls_of(spelling: CallSpelling, name: str, value: Any) -> list[Any]:
    if spelling.body == "arguments":
        return [_call(name, value)]
    items = value.items if isinstance(value, OpenArray) else value if isinstance(value, list) else [value]
    if spelling.body == "keyed":
        return [_keyed_call(item) for item in items]
    return [_renamed(item, spelling.keys) if spelling.keys else item for item in items]


def _call(name: str, arguments: Any) -> Any:
    call = {"name": name, "arguments": arguments}
    return OpenObject(call) if isinstance(arguments, Open) else call


def _keyed_call(item: Any) -> Any:
    if isinstance(item, Open):
        return Open()
    return _call(*next(iter(item.items()))) if isinstance(item, dict) and len(item) == 1 else item


def _renamed(call: Any, keys: Mapping[str, str]) -> Any:
    if isinstance(call, OpenObject):
        return OpenObject(_renamed(call.fields, keys))
    if not isinstance(call, dict):
        return call
    renamed: dict[str, Any] = {}
    for key, value in call.items():
        renamed.setdefault(keys.get(key, key), value)
    return renamed


def _tagged_call(name: str, text: str, place: int) -> tuple[list[JsonPart], int | None]:
    """A call whose arguments stand between tags."""
    arguments, untyped, repeated = dict[str, Any](), dict[str, str](), None
    while not text.startswith(END_OF_PARAMETERS, place):
        opening, closing = _parameter_at(text, place)
        if opening is None and place < len(text) and text[place] != "<":
            raise NotJson(place)
        if opening is None or (end := text.find(closing, opening.end())) < 0:
            certain = {key: value for key, value in arguments.items() if key not in untyped}
            return [JsonPart(_call(name, OpenObject(certain)), repeated=repeated)], None
        key, written = opening["key"], text[opening.end() : end]
        if written.startswith("\n") and written.endswith("\n"):
            written = written[1:-1]
        if key in arguments:
            repeated = key
        else:
            arguments[key] = written if opening.groupdict().get("text") else _typed(written)
            if arguments[key] != written:
                untyped[key] = written
        place = after_space(text, end + len(closing))
    return [JsonPart(_call(name, arguments), repeated=repeated, untyped=untyped)], place


def _parameter_at(text: str, place: int) -> tuple[re.Match[str] | None, str]:
    for pattern, closing in PARAMETERS:
        if opening := re.compile(pattern).match(text, place):
            return opening, closing
    return None, ""


def _typed(written: str) -> Any:
    """The value that a text spells as JSON or as Python, since templates write either; or else the text itself."""
    if not (document := json_in(written, ended=True, alone=True)).fault:
        return document.value
    if written in ("True", "False", "None") or written.startswith(("{", "[")):
        try:
            with warnings.catch_warnings(action="ignore"):  # of a backslash that escapes nothing
                return json.loads(json.dumps(ast.literal_eval(written), allow_nan=False))
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            pass
    return written


def _gemma_call(name: str, text: str, place: int) -> tuple[list[JsonPart], int | None]:
    """Gemma's arguments are JSON with bare keys, and with a token of its own for the quotation mark."""
    end = text.find("<tool_call|>", place)
    if end < 0:
        return [JsonPart(_call(name, OpenObject()))], None
    parts = text[place:end].split(GEMMA_QUOTE)  # every other one is a string
    quoted = (
        json.dumps(part) if index % 2 else re.sub(r'(?<=[{,])\s*([^\s{}\[\],:"]+)\s*:', r'"\1":', part)
        for index, part in enumerate(parts)
    )
    document = json_in("".join(quoted), ended=True, alone=True)
    if document.fault:
        raise NotJson(place)
    return [JsonPart(_call(name, document.value), repeated=document.repeated)], end
