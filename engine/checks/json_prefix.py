"""Reading JSON that may be unfinished. A value that more text can still change is an `Open` one."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

_SPACE = re.compile(r"[ \t\n\r]*")
_OPEN_STRING = re.compile(r'("(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+)(?:\\(?:u[0-9a-fA-F]{0,3})?)?')
_OPEN_NUMBER = re.compile(r"-|-?(?:0|[1-9][0-9]*)(?:\.|(?:\.[0-9]+)?(?:[eE][-+]?[0-9]*)?)")
_LITERALS = {"true": True, "false": False, "null": None}


@dataclass
class Open:
    """A value of which nothing is known yet."""


@dataclass
class OpenNumber(Open):
    """An exponent can still make it any size."""


@dataclass
class OpenString(Open):
    start: str


@dataclass
class OpenArray(Open):
    items: list[Any] = field(default_factory=list)  # the last may be open


@dataclass
class OpenObject(Open):
    fields: dict[str, Any] = field(default_factory=dict)  # the last may be open
    key: str | None = None  # the start of one more key, if one must follow


class Parsed(NamedTuple):
    value: Any
    end: int | None  # None if the text ran out first
    repeated: str | None = None  # a key that some object has twice


class NotJson(ValueError):
    def __init__(self, place: int) -> None:
        self.place = place


def parse_json(text: str, start: int = 0, *, ended: bool) -> Parsed:
    """The value that starts at this place, whatever follows it. Raises NotJson if no more text could make it one."""
    reader = _Reader(text, ended)
    try:
        value, end = reader.value(start)
    except RecursionError:
        return Parsed(Open(), None)
    return Parsed(value, end, reader.repeated)


def after_space(text: str, place: int) -> int:
    return _SPACE.match(text, place).end()  # type: ignore[union-attr]


def in_json_string(text: str) -> str:
    """The text as it is written between the quotation marks of a JSON string."""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def refuse_constant(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not JSON")


class _Reader:
    """Each method takes a place, and returns a value with its end, or with None if the text ran out."""

    def __init__(self, text: str, ended: bool) -> None:
        self.text, self.ended = text, ended
        self.repeated: str | None = None
        self._decoder = json.JSONDecoder(object_pairs_hook=self._fields, parse_constant=refuse_constant)

    def value(self, place: int) -> tuple[Any, int | None]:
        text, place = self.text, after_space(self.text, place)
        if place == len(text):
            return Open(), None
        if not self.ended and _OPEN_NUMBER.fullmatch(text, place):
            return OpenNumber(), None
        try:
            return self._decoder.raw_decode(text, place)
        except ValueError:
            pass
        if text[place] == "{":
            return self._object(place + 1)
        if text[place] == "[":
            return self._array(place + 1)
        if string := _OPEN_STRING.fullmatch(text, place):
            start = json.loads(string[1] + '"')
            return OpenString(start[:-1] if "\ud800" <= start[-1:] <= "\udbff" else start), None  # half of a pair
        for word, literal in _LITERALS.items():
            if word.startswith(text[place : place + 6]):
                return literal, None
        raise NotJson(place)

    def _fields(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for key, value in pairs:
            self._put(fields, key, value)
        return fields

    def _put(self, fields: dict[str, Any], key: str, value: Any) -> None:
        if key in fields:
            self.repeated = key
        fields.setdefault(key, value)

    def _array(self, place: int) -> tuple[OpenArray, None]:
        """For an array that is not whole, and so is either unfinished or wrong."""
        array = OpenArray()
        if after_space(self.text, place) == len(self.text):
            return array, None
        going_on: int | None = place
        while going_on is not None:
            item, end = self.value(going_on)
            array.items.append(item)
            going_on = self._after(",", end)
        return array, None

    def _object(self, place: int) -> tuple[OpenObject, None]:
        """For an object that is not whole."""
        found = OpenObject()
        if after_space(self.text, place) == len(self.text):
            return found, None
        going_on: int | None = place
        while going_on is not None:
            start = after_space(self.text, going_on)
            if not '"'.startswith(self.text[start : start + 1]):
                raise NotJson(start)
            key, end = self.value(start)
            if end is None:
                found.key = key.start if isinstance(key, OpenString) else ""
                break
            colon = self._after(":", end)
            value, end = (Open(), None) if colon is None else self.value(colon)
            self._put(found.fields, key, value)
            going_on = self._after(",", end)
        return found, None

    def _after(self, separator: str, place: int | None) -> int | None:
        if place is None or (place := after_space(self.text, place)) == len(self.text):
            return None
        if self.text[place] != separator:
            raise NotJson(place)
        return place + 1
