"""Reading text as people save it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from tokenwalk.models.errors import InputError, Option

MB = 1_000_000
LONGEST_TEXT = 10 * MB
_TIE = 0.9  # of the best guess's confidence, from which a second guess at an encoding is as good
Warn = Callable[[str], None]


def read_file(path: Path, limit: int | Callable[[bytes], int] = LONGEST_TEXT) -> bytes:
    """Return a file's bytes, or refuse it as over `limit`, which may be a function of its first bytes."""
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


@dataclass(frozen=True)
class Piped:
    """What came on stdin, in the place of a file."""

    data: bytes

    def __str__(self) -> str:
        return "stdin"


Source = str | os.PathLike[str] | Piped


def read_text(source: Source, warn: Warn, encoding: str | None = None, limit: int = LONGEST_TEXT) -> str:
    """Return the text of a file or of stdin."""
    data = source.data if isinstance(source, Piped) else read_file(Path(source).expanduser(), limit)
    if len(data) > limit:
        raise _too_large(str(source), limit)
    if not data:  # what a failed step leaves, and an empty prompt would still give figures
        warn(f"{source} is empty")
    return decode(data, str(source), warn, encoding)


def decode(data: bytes, name: str, warn: Warn, encoding: str | None = None) -> str:
    """Return the text of the file `name`. Without an `encoding` chardet finds one, and a guess is named to `warn`."""
    chosen = _detect(data, name) if encoding is None else encoding
    try:
        text = data.decode(chosen).removeprefix("\ufeff")
    except UnicodeError as error:
        cause = f"byte {error.start + 1:,} is not {chosen}" if isinstance(error, UnicodeDecodeError) else error
        raise InputError(f"{name} is not text, or is in another encoding: {cause}") from None
    except (LookupError, ValueError):
        raise InputError(Option("encoding"), f" must be one such as utf-8 or cp1251, not {chosen!r:.40}") from None
    if "\0" in text:
        raise InputError(f"{name} is not text, or is in another encoding: read as {chosen}, it holds null characters")
    if encoding is None and not data.isascii() and not chosen.lower().startswith("utf"):
        warn(f"{name} is not UTF-8, so it was read as {chosen}; if that guess is wrong, name its encoding or use UTF-8")
    return text


def _detect(data: bytes, name: str) -> str:
    """chardet's best guess. Refuse the file if another guess, which gives another text, is about as good."""
    import chardet  # slow to import, and most runs read no file

    era = chardet.EncodingEra.MODERN_WEB  # among all encodings, it misreads short files in Windows-1252
    best, *others = chardet.detect_all(
        data, ignore_threshold=True, encoding_era=era, max_bytes=len(data) + 1, prefer_superset=True
    )
    chosen = best["encoding"] or "utf-8"  # it names none for a text with terminal escapes
    for rival in (each["encoding"] for each in others if each["confidence"] >= _TIE * best["confidence"]):
        if rival and data.decode(rival, "replace") != data.decode(chosen, "replace"):
            advice = "save it as UTF-8, or give ", Option("encoding")
            raise InputError(f"{name} is not UTF-8, and is as likely to be {rival} as {chosen}; ", *advice)
    return chosen


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def as_prompt(text: str) -> str:
    """Drop the line ends that close a file: its writer did not mean them, and they would change every prediction."""
    return unix_lines(text).rstrip("\n")


def _too_large(name: str, limit: int) -> InputError:
    return InputError(f"{name} is over the limit of {limit // MB:,} MB")
