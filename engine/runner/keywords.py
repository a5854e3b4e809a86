"""Declaring an option once, for Python, the command line and the app, and checking the value that it is given."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, Literal, Self

from tokenwalk.engine.inputs.values import listed, text_of
from tokenwalk.engine.limits import Range
from tokenwalk.models.errors import InputError, Option


@dataclass(frozen=True)
class Flag:
    """How an option is shown and read. One whose default is False is a switch, and one whose default is () repeats."""

    default: Any
    help: str
    allowed: Range | tuple[str, ...] | None
    placeholder: str
    label: str  # its name in the app's form; without one it has no field there
    kind: Literal["text", "prompt", "file", "other"]  # "-" is stdin for a prompt or a file; the job checks "other"
    split: Callable[[str], list[str]]  # the values of one that repeats, from one line of the app's form

    @property
    def is_switch(self) -> bool:
        return self.default is False

    @property
    def repeats(self) -> bool:
        return isinstance(self.default, tuple)

    def parse(self, text: str, name: str) -> object:
        """The value of typed text."""
        return self.allowed.parse(text, name) if isinstance(self.allowed, Range) else text

    def checked(self, value: object, name: str) -> object:
        if value is None:
            return self.default
        if self.is_switch:
            return bool(value)
        if self.repeats and self.kind == "text":
            return tuple(text_of(each, name) for each in ([value] if isinstance(value, str) else listed(value, name)))
        if isinstance(self.allowed, Range):
            return self.allowed.check(value, name)
        if self.allowed and value not in self.allowed:
            raise InputError(name, f" must be one of {', '.join(self.allowed)}, not {value!r:.40}")
        return text_of(value, name) if self.kind in ("text", "prompt") else value


def _split(line: str) -> list[str]:
    """The texts between the line's bars. A backslash keeps a bar or a backslash, and with n makes a line end."""
    texts = re.findall(r"(?:\\.|[^|])+", line, re.S)
    return [re.sub(r"\\([n|\\])", lambda escape: "\n" if escape[1] == "n" else escape[1], text) for text in texts]


def one_line(texts: Iterable[str]) -> str:
    """The line of the app's form that gives these texts."""
    return "|".join(re.sub(r"[|\\]", r"\\\g<0>", text).replace("\n", "\\n") for text in texts)


def option(
    default: Any,
    help: str,
    allowed: Range | tuple[str, ...] | None = None,
    *,
    placeholder: str = "",
    label: str = "",
    kind: Literal["text", "prompt", "file", "other"] = "text",
    split: Callable[[str], list[str]] = _split,
) -> Any:
    """A dataclass field that is an option. One that is not keyword-only is an argument of the command."""
    placeholder = placeholder or ("N" if isinstance(allowed, Range) else "TEXT")
    return field(default=default, metadata={"flag": Flag(default, help, allowed, placeholder, label, kind, split)})


@dataclass(frozen=True)
class Options:
    """A set of options, each checked against its declaration."""

    @classmethod
    @cache
    def flags(cls) -> dict[str, Flag]:
        return {each.name: each.metadata["flag"] for each in fields(cls) if each.metadata}

    @classmethod
    def of(cls, *arguments: Any, **keywords: Any) -> Self:
        """As the constructor, but an unknown keyword is an `InputError`."""
        for name in keywords.keys() - {each.name for each in fields(cls)}:
            raise InputError(Option(name), " is not an option here")
        return cls(*arguments, **keywords)

    def __post_init__(self) -> None:
        for each in fields(self):
            if each.metadata:
                name = Option(each.name) if each.kw_only else f"the {each.name}"
                object.__setattr__(self, each.name, each.metadata["flag"].checked(getattr(self, each.name), name))
