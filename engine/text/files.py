"""Reading text as people save it."""

from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from tokenwalk.models.errors import InputError

MB = 1_000_000
LONGEST_TEXT = 10 * MB
Warn = Callable[[str], None]


def read_file(path: Path, limit: int | Callable[[bytes], int] = LONGEST_TEXT) -> bytes:
    """The limit may depend on how the file starts."""
    try:
        with path.open("rb") as file:
            limit = limit(file.peek()) if callable(limit) else limit
            if path.stat().st_size > limit:
                raise _too_large(str(path), limit)
            return read_stream(file, str(path), limit)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def read_stream(stream: BinaryIO, name: str, limit: int = LONGEST_TEXT) -> bytes:
    parts, room = [], limit + 1
    while room and (part := stream.read(min(room, 100 * MB))):  # a read reserves all that it asks for
        parts.append(part)
        room -= len(part)
        if stream.isatty():  # Ctrl+D ends only one read
            break
    if not room:
        raise _too_large(name, limit)
    return b"".join(parts)


def decode(data: bytes, name: str, warn: Warn) -> str:
    """UTF-8 with or without a byte order mark, UTF-16 with one, and otherwise Windows-1252."""
    from charset_normalizer import from_bytes

    matches = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100, preemptive_behaviour=False)
    match = min(matches, key=lambda match: match.encoding == "cp1252", default=None)  # `best` reads "€" as "â‚¬"
    if match is None or "\0" in str(match):
        raise InputError(
            f"{name} is not text: it is binary, or in an encoding other than UTF-8, UTF-16 or Windows-1252"
        )
    if match.encoding == "cp1252":
        warn(f"{name} is not UTF-8, so it was read as Windows-1252")
    return str(match)


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def as_prompt(text: str) -> str:
    """Editors end a file with a line end that its writer did not mean, and it would change every prediction."""
    return unix_lines(text).removesuffix("\n")


def _too_large(name: str, limit: int) -> InputError:
    return InputError(f"{name} is over the limit of {limit // MB:,} MB")
