"""Reading text as people save it."""

import codecs
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

from tokenwalk.models.errors import InputError

MB = 1_000_000
LONGEST_TEXT = 10 * MB
Warn = Callable[[str], None]


def read_file(path: Path, limit: int = LONGEST_TEXT) -> bytes:
    try:
        with path.open("rb") as file:
            if path.stat().st_size > limit:
                raise _too_large(str(path), limit)
            return read_stream(file, str(path), limit)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def read_stream(stream: BinaryIO, name: str, limit: int = LONGEST_TEXT) -> bytes:
    data = stream.read(limit + 1)
    if len(data) > limit:
        raise _too_large(name, limit)
    return data


def decode(data: bytes, name: str, warn: Warn) -> str:
    """UTF-8 with or without a byte order mark, UTF-16 with one, and otherwise Windows-1252."""
    marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    encodings = ["utf-16"] if marked else ["utf-8-sig"] if data.startswith(codecs.BOM_UTF8) else ["utf-8", "cp1252"]
    for encoding in encodings:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" in text:
            break
        if encoding == "cp1252":
            warn(f"{name} is not UTF-8, so it was read as Windows-1252")
        return text
    raise InputError(f"{name} is not text: it is binary, or in an encoding other than UTF-8, UTF-16 or Windows-1252")


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def as_prompt(text: str) -> str:
    """Editors end a file with a line end that its writer did not mean, and it would change every prediction."""
    return unix_lines(text).removesuffix("\n")


def _too_large(name: str, limit: int) -> InputError:
    return InputError(f"{name} is over the limit of {limit // MB} MB")
