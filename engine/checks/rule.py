"""What a kind of check is. Its flag, keyword, column, saved form and typed form all follow from its class."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from tokenwalk.engine.checks.reply import Reply
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.inputs.values import text_of
from tokenwalk.models.errors import Option

EXCERPT = 60  # characters
Fill = Callable[[str, Callable[[str], str]], str]  # fills a template's placeholders, escaping each cell as it is told


class Verdict(NamedTuple):
    passes: bool | None  # None if more text could still change it
    reasons: tuple[str, ...] = ()  # of a failure: short, and the same for all failures of one kind
    excerpt: str = ""  # the part of the reply that matters for the first reason


PASSED, UNDECIDED = Verdict(True), Verdict(None)


def failed(reason: str, text: str, start: int = 0, end: int | None = None) -> Verdict:
    """A failure for which `text[start:end]` is to blame."""
    return Verdict(False, (reason,), excerpt(text, start, end))


def excerpt(text: str, start: int = 0, end: int | None = None) -> str:
    """A short piece of the text around `text[start:end]`, with an ellipsis where it is cut."""
    spare = max(EXCERPT - ((start if end is None else end) - start), 0)
    first = max(min(start - spare // 2, len(text) - EXCERPT), 0)
    before, after = text[:first].strip(), text[first + EXCERPT :].strip()
    return ("…" if before else "") + text[first : first + EXCERPT].strip() + ("…" if after else "")


def shortened(text: str, size: int = 40) -> str:
    """The text on one line, short enough for a reason."""
    line = " ".join(text.split())
    return line if len(line) <= size else line[: size - 1] + "…"


@dataclass(frozen=True)
class CheckContext:
    """What a check may know besides its own text. None of it is saved."""

    row: Mapping[str, Any] = field(default_factory=dict)  # the case's cells
    labels: tuple[str, ...] = ()  # the answers that the other cases of the table expect
    prompt: str = ""
    function: Callable[..., object] | None = None  # the user's, given by a flag or a keyword


@dataclass
class Rule(ABC):
    """A kind of check. An instance judges replies by one `text`, which is all of it that is saved."""

    kind: ClassVar[str]  # as it is saved. It also names the flag, the keyword and the column.
    title: ClassVar[str] = "the check"  # in an error
    help: ClassVar[str]
    opposite_help: ClassVar[str] = ""  # if it has one, the opposite check gets a flag and a column too
    placeholder: ClassVar[str] = "TEXT"  # of the flag's value. A kind without one is a switch.
    repeats: ClassVar[bool] = True  # whether a list of values is so many checks
    in_tables: ClassVar[bool] = True

    text: str
    context: CheckContext = field(default_factory=CheckContext)

    @abstractmethod
    def judge(self, reply: Reply) -> Verdict:
        """A reply that has not ended passes or fails only if every continuation would. Raises for a bad `text`."""

    def opposite_failure(self, reply: Reply) -> Verdict:
        """Why a reply that passes this check fails its opposite."""
        return failed(f"passes {shortened(self.typed(self.text))}", reply.text)

    def may_run_away(self, reply: Reply) -> bool:
        """Whether judging might take very long, so that it needs a process that can be stopped."""
        return False

    def validate(self) -> None:
        """Raise ValueError if the check cannot be used."""
        self.judge(Reply())

    @classmethod
    def read(cls, value: object, name: Option, folder: Path, warn: Warn) -> str:
        """The text to save for a value that a flag, keyword or cell gives. A path starts from `folder`."""
        return text_of(value, name)

    @classmethod
    def context_of(cls, value: object) -> CheckContext:
        """What cannot be saved of a flag's or a keyword's value."""
        return CheckContext()

    @classmethod
    def filled(cls, text: str, fill: Fill) -> str:
        """The text with a row's cells in its placeholders."""
        return fill(text, str)

    @classmethod
    def typed(cls, text: str) -> str:
        """The check as the app shows it."""
        return f"{cls.kind}: {text}" if cls.placeholder else cls.kind

    @classmethod
    def value_in(cls, typed: str) -> str | None:
        """The value that a user typed in the app, or None if that is another kind of check."""
        opening = cls.typed("")
        if not cls.placeholder:
            return "" if typed.strip().lower() == opening else None
        return typed.removeprefix(opening) if typed.startswith(opening) else None
