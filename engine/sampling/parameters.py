"""The kinds of setting that a stage can declare. A parameter's flag, control and saved form follow from its kind."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from tokenwalk.engine.inputs.files import read_file
from tokenwalk.engine.inputs.schemas import bare_schema
from tokenwalk.engine.limits import Range, plain
from tokenwalk.models.errors import InputError, reason

TOKEN_ID = Range(0, 2**31 - 1, whole=True)


@dataclass(frozen=True)
class Parameter(ABC):
    """A setting has three shapes: the text that is typed, the JSON form that is saved, and a hashable value."""

    name: str  # also its flag and its key in a saved form
    default: Any
    help: str

    placeholder: ClassVar[str]
    repeats: ClassVar[bool] = False  # whether a new form adds to the value, in place of replacing it

    @property
    @abstractmethod
    def wanted(self) -> str:
        """What to type, in words."""

    @abstractmethod
    def read(self, form: object, old: Any) -> Any:
        """The value that `old` becomes. An error starts with the parameter's name."""

    def parse(self, text: str) -> object:
        """From typed text to a form."""
        return text

    def form(self, value: Any) -> object:
        return value

    def typed(self, value: Any) -> list[str]:
        """The texts that give this value, one for each use of the flag."""
        return [value]

    def show(self, value: Any) -> str:
        text = " ".join(self.typed(value))
        return text if len(text) <= 40 else text[:39] + "…"


@dataclass(frozen=True)
class Number(Parameter):
    allowed: Range
    notches: tuple[float, ...]  # the values that - and + step through
    usual: float | None = None  # what the app starts it at
    switches: bool = False  # whether it can switch its stage on, as a stage's first parameter always does

    placeholder = "X"

    @property
    def wanted(self) -> str:
        return str(self.allowed)

    def read(self, form: object, old: float) -> float:
        return self.allowed.check(form, self.name)

    def parse(self, text: str) -> float:
        return self.allowed.parse(text, self.name)

    def typed(self, value: float) -> list[str]:
        return [plain(value)]


class Biases(Parameter):
    placeholder, repeats, wanted = "ID=VALUE", True, "ID=VALUE, such as 640=-5"
    allowed = Range(-100, 100)

    def read(self, form: object, old: tuple[tuple[int, float], ...]) -> tuple[tuple[int, float], ...]:
        if not isinstance(form, Mapping):
            raise InputError(f"{self.name} must be a table of token ids and values")
        biases = dict(old)
        for token, bias in form.items():
            biases[int(TOKEN_ID.parse(str(token), f"{self.name} id"))] = self.allowed.check(bias, self.name)
        return tuple(sorted(item for item in biases.items() if item[1]))

    def parse(self, text: str) -> object:
        token, equals, bias = text.partition("=")
        if not equals:
            raise InputError(f"{self.name} takes {self.wanted}, not {text!r:.40}")
        return {token: self.allowed.parse(bias, self.name)}

    def form(self, value: tuple[tuple[int, float], ...]) -> object:
        return {str(token): bias for token, bias in value}

    def typed(self, value: tuple[tuple[int, float], ...]) -> list[str]:
        return [f"{token}={plain(bias)}" for token, bias in value]

    def show(self, value: tuple[tuple[int, float], ...]) -> str:
        return f"on {len(value)}"


class Texts(Parameter):
    placeholder, repeats, wanted = "TEXT", True, "a text; its spaces and capitals count"

    def read(self, form: object, old: tuple[str, ...]) -> tuple[str, ...]:
        texts = [_text(each, self.name) for each in (form if isinstance(form, list | tuple) else [form])]
        if "" in texts:
            raise InputError(f"{self.name} must be text of at least one character")
        return tuple(sorted({*old, *texts}))

    def form(self, value: tuple[str, ...]) -> object:
        return list(value)

    def typed(self, value: tuple[str, ...]) -> list[str]:
        return list(value)

    def show(self, value: tuple[str, ...]) -> str:
        return super().show([f'"{text}"' for text in value])


class Pattern(Parameter):
    placeholder, wanted = "PATTERN", "a regular expression; a first word needs its leading space"

    def read(self, form: object, old: str) -> str:
        return _text(form, self.name)

    def show(self, value: str) -> str:
        return super().show(f"/{value}/")


class Schema(Parameter):
    """Only typed text can name a file. A form holds the schema itself, so a saved tree never has anything read."""

    placeholder, wanted = "FILE", "a JSON Schema, or the path of a file that holds one"

    def read(self, form: object, old: str) -> str:
        if form == "":
            return ""
        if not isinstance(form, dict):
            raise InputError(f"{self.name} must be a JSON Schema, which is an object, not {form!r:.40}")
        try:
            with suppress(InputError):  # it is refused once it is used, so that a tree which holds it still opens
                form = bare_schema(form)
            return _text(json.dumps(form, ensure_ascii=False, allow_nan=False), self.name)
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"{self.name} is not JSON: {reason(error)}") from None

    def parse(self, text: str) -> object:
        try:
            return text and json.loads(text if text.lstrip().startswith("{") else read_file(Path(text).expanduser()))
        except InputError as error:
            raise InputError(f"{self.name}: ", *error.args) from None
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{self.name} is not JSON: {reason(error)}") from None

    def form(self, value: str) -> object:
        return json.loads(value)


def _text(form: object, name: str) -> str:
    if not isinstance(form, str) or form != form.encode(errors="replace").decode():
        raise InputError(f"{name} must be text, not {form!r:.40}")
    return form


def steps(low: float, high: float, step: float) -> tuple[float, ...]:
    return tuple(round(low + index * step, 12) for index in range(round((high - low) / step) + 1))
