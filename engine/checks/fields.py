"""Comparing JSON with an expected object field by field, and naming the fields at fault."""

import json
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tokenwalk.engine.checks.calls import JsonPart
from tokenwalk.engine.checks.json_prefix import Open, OpenArray, OpenNumber, OpenObject, OpenString
from tokenwalk.engine.checks.rule import Verdict, excerpt, failed, shortened
from tokenwalk.engine.checks.words import folded

Place = tuple[str | int, ...]  # the keys and indices that lead to a value
WRONG, MISSING = "is wrong", "is missing"


class Fault(NamedTuple):
    place: Place
    what: str  # such as "is missing"
    wanted: Any = None  # the value that belongs there, if only one does


def differences(wanted: Any, given: Any, place: Place = ()) -> Iterator[Fault]:
    """The faults that no more text can mend. An object may have more fields than are wanted."""
    if type(given) is Open:
        return
    if isinstance(wanted, dict) and isinstance(given, dict | OpenObject):
        fields = given.fields if isinstance(given, OpenObject) else given
        for key, value in wanted.items():
            if key in fields:
                yield from differences(value, fields[key], (*place, key))
            elif isinstance(given, dict):
                yield Fault((*place, key), MISSING)
    elif isinstance(wanted, list) and isinstance(given, list | OpenArray):
        items = given.items if isinstance(given, OpenArray) else given
        if len(items) > len(wanted) or (isinstance(given, list) and len(items) < len(wanted)):
            yield Fault(place, "has too many items" if len(items) > len(wanted) else "has too few items")
        else:
            for index, (value, item) in enumerate(zip(wanted, items, strict=False)):
                yield from differences(value, item, (*place, index))
    elif not _may_equal(wanted, given):
        yield Fault(place, WRONG if place else "is not an object", wanted)


def _may_equal(wanted: Any, given: Any) -> bool:
    if isinstance(given, OpenNumber):
        return isinstance(wanted, int | float) and not isinstance(wanted, bool)
    if isinstance(wanted, str) and isinstance(given, OpenString):
        return _letters(wanted).startswith(_letters(given.start))
    if isinstance(wanted, str) and isinstance(given, str):
        return folded(wanted).strip() == folded(given).strip()
    return isinstance(wanted, bool) == isinstance(given, bool) and bool(wanted == given)


def _letters(text: str) -> str:
    """Without accents, which a later character can add or reorder."""
    if text.isascii():
        return folded(text).strip()
    return "".join(
        each for each in unicodedata.normalize("NFD", folded(text)) if not unicodedata.combining(each)
    ).strip()


def with_texts(call: JsonPart, faults: Iterable[Fault]) -> JsonPart:
    """The call with each argument at fault as a string, if its spelling does not say that it is anything else."""
    places = {fault.place[:2] for fault in faults}
    texts = {key: text for key, text in call.untyped.items() if ("arguments", key) in places}
    return call._replace(value=call.value | {"arguments": call.value["arguments"] | texts}) if texts else call


def unreadable(document: JsonPart) -> Verdict:
    return failed(document.fault, document.source, document.place)


def failure(document: JsonPart, faults: Sequence[Fault], *, is_call: bool) -> Verdict:
    """A reason for each fault, and the first field at fault as the model gave it."""
    if document.repeated is not None:
        faults = [*faults, Fault((document.repeated,), "is given twice")]
    name = _at(document.value, ("name",))
    if is_call and isinstance(name, str) and (wrong := [each for each in faults if each.place == ("name",)]):
        wanted = f", not {shortened(wrong[0].wanted)}" if isinstance(wrong[0].wanted, str) else ""
        return failed(f"called {shortened(name)}{wanted}", document.source, max(document.source.find(name), 0))
    reasons = dict.fromkeys(_reason(fault, is_call) for fault in faults)
    return Verdict(False, tuple(reasons), _shown(document, faults[0].place))


def _reason(fault: Fault, is_call: bool) -> str:
    place = fault.place[1:] if is_call and fault.place[:1] == ("arguments",) and fault.place[1:] else fault.place
    name = "".join("[]" if isinstance(step, int) else f".{step}" for step in place).removeprefix(".")
    return f"{shortened(name) or ('the call' if is_call else 'the JSON')} {fault.what}"


def _at(value: Any, place: Place) -> Any:
    """The value at a place, or an open one if there is none."""
    for step in place:
        if isinstance(value, OpenObject | OpenArray):
            value = value.fields if isinstance(value, OpenObject) else value.items
        try:
            value = value[step]
        except (LookupError, TypeError):
            return Open()
    return value


def _shown(document: JsonPart, place: Place) -> str:
    key = next((step for step in reversed(place) if isinstance(step, str)), None)
    value = _at(document.value, place)
    if key is not None and not isinstance(value, Open):
        return excerpt(json.dumps({key: value}, ensure_ascii=False)[1:-1])
    if isinstance(document.value, Open):
        return excerpt(document.source, len(document.source))
    around = _at(document.value, place[:-1])  # of a missing field
    return excerpt(document.source if isinstance(around, Open) else json.dumps(around, ensure_ascii=False))
