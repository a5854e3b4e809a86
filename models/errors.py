"""The failures that a user is told about, in words that name the cause."""

import re
from collections.abc import Callable


class Option(str):
    """The name of a setting inside a message, as a Python keyword. The command line spells it as a flag."""


class TokenwalkError(Exception):
    """Any failure that tokenwalk explains. Unless it is an `InputError`, the input is not at fault."""

    status = 1

    def __str__(self) -> str:
        return spelled(self, str)


class InputError(TokenwalkError):
    """The user's text, file or option cannot be used."""

    status = 2


class TokenwalkWarning(UserWarning):
    """The result stands, but may not be the one that was meant."""

    def __str__(self) -> str:
        return spelled(self, str)


def spelled(message: Exception, spell: Callable[[str], str]) -> str:
    """The message's parts joined, with each `Option` as `spell` writes it."""
    return "".join(spell(part) if isinstance(part, Option) else str(part) for part in message.args)


def flag(option: str) -> str:
    """The option as the command line spells it."""
    return "--" + option.replace("_", "-")


def reason(error: BaseException) -> str:
    """The cause of an error as a short phrase."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error).strip() or type(error).__name__


def with_line(error: Exception, source: str) -> str:
    """A TOML error, and the line that it is about."""
    line = re.search(r"at line (\d+)", str(error))
    quoted = source.split("\n")[int(line[1]) - 1] if line else source.rstrip().rpartition("\n")[2]
    return f"{error}: {quoted.strip():.80}"
