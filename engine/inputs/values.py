"""Checking the values that a caller gives, and naming the place of a bad one."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tokenwalk.engine.inputs.files import LONGEST_TEXT, MB
from tokenwalk.models.errors import InputError


def text_of(value: object, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(name, f" must be a string, not {value!r:.40}")
    if len(value) > LONGEST_TEXT:
        raise InputError(name, f" is over the limit of {LONGEST_TEXT // MB} MB")
    return value


def listed(value: object, name: str) -> list[Any]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise InputError(name, f" must be a list, not {value!r:.40}")
    return list(value)


def several(value: object) -> list[Any]:
    """The values of an option that takes one or a list."""
    return list(value) if isinstance(value, list | tuple) else [value]


@contextmanager
def naming(origin: str) -> Iterator[None]:
    """Put the row's place before an error about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{origin}: " if origin else "", *error.args) from None
