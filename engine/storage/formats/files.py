"""Exporting and importing: which format, and files that are never half written or silently replaced."""

import errno
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec

from tokenwalk.engine.inference.scoring import Score
from tokenwalk.engine.inputs.files import MB, Warn, decode, read_file
from tokenwalk.engine.storage.formats import native
from tokenwalk.engine.storage.formats.registry import FORMATS, LARGEST_IMPORT, LARGEST_OWN, ExportOptions, ImportOptions
from tokenwalk.engine.storage.records import uncollected
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, Option, TokenwalkError
from tokenwalk.models.load import Choice
from tokenwalk.models.model import ProgressCallback, silent
from tokenwalk.models.text.vocabulary import Vocabulary

SUFFIXES = {name: each.suffixes[0] for name, each in FORMATS.items() if each.write}
_OTHER_FORMATS = ".png .jpg .jpeg .gif .webp .bmp .tif .tiff .eps .pdf .doc .docx .odt .rtf .tex .md .csv .tsv "
_OTHER_FORMATS += ".xls .xlsx .pptx .xml .yaml .yml .toml .dot .zip .gz .sqlite"
_BAD_PATH = (errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG)


def format_of(path: str) -> str:
    """The format that a file's ending suggests."""
    endings = {suffix: name for name, each in FORMATS.items() for suffix in each.suffixes}
    if matching := [suffix for suffix in endings if path.lower().endswith(suffix)]:
        return endings[max(matching, key=len)]
    if (ending := Path(path).suffix.lower()) in _OTHER_FORMATS.split():
        advice = f"End the name with one of {', '.join(SUFFIXES.values())}, or give "
        raise InputError(f"a tree cannot be written as {ending}. {advice}", Option("format"))
    return "json"


def render(
    tree: Tree,
    name: str,
    format: str,
    scores: Sequence[Score] | None = None,
    progress: ProgressCallback = silent,
    pictures: Sequence[str | None] = (),
) -> str:
    """Return the tree as the text of a file in one of the formats of `SUFFIXES`."""
    write = FORMATS[format].write
    assert write
    return write(tree, ExportOptions(name, scores, pictures, progress))


def caveats(tree: Tree, format: str, text: str) -> list[str]:
    """What the user should know of an export that has this text."""
    found, limit = FORMATS[format].caveats(tree), FORMATS[format].largest
    if FORMATS[format].read and len(text) > limit:
        found.append(
            f"the file is over the {limit // MB:,} MB that can be imported; to move the tree, copy its own file"
        )
    return found


def write_file(path: Path, text: str | Iterable[str], *, replace: bool = False, private: bool = False) -> None:
    """Write the file whole or not at all. Raise `FileExistsError` if it exists, unless `replace` is set."""
    draft, pieces = None, (piece.encode() for piece in ([text] if isinstance(text, str) else text))
    try:
        if path.exists() and not path.is_file():  # a device or a pipe, which cannot be replaced
            with path.open("wb") as device:
                device.writelines(pieces)
            return
        if os.path.lexists(path) and not replace:
            raise FileExistsError(path)
        target = Path(os.path.realpath(path))
        # The pieces can take hours to come. Until then they go to a file with no name, which no kill can leave behind.
        with tempfile.TemporaryFile(dir=target.parent) as unnamed:
            unnamed.writelines(pieces)
            unnamed.seek(0)
            with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".tokenwalk-", delete=False) as file:
                draft = Path(file.name)
                shutil.copyfileobj(unnamed, file)
                file.flush()
                os.fsync(file.fileno())
        # This claims the name, and tells which permissions a file gets here.
        target.touch(0o600 if private else 0o666, exist_ok=replace)
        draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except FileExistsError:
        raise
    except (OSError, ValueError) as error:
        bad_path = not isinstance(error, OSError) or error.errno in _BAD_PATH
        kind = InputError if bad_path else TokenwalkError
        raise kind(f"cannot write {path}: {getattr(error, 'strerror', error)}") from None
    finally:
        if draft:
            draft.unlink(missing_ok=True)


@uncollected()
def import_tree(
    path: Path,
    choice: Choice,
    vocabulary: Callable[[], Vocabulary],
    warn: Warn,
    progress: ProgressCallback = silent,
    *,
    prompt: str | None = None,
    request: str | None = None,
    encoding: str | None = None,
) -> Tree:
    """Return the tree in a file of any format that can be read. A response may answer this prompt or request."""
    text = decode(read_file(path, _limit), str(path), warn, encoding)
    given, has_prompt = (
        ImportOptions(choice, vocabulary, warn, progress, prompt, request),
        (prompt, request) != (None, None),
    )
    readers = [each.read for each in FORMATS.values() if each.read and (each.takes_prompt or not has_prompt)]
    with _importing(path, text):
        tree = next(filter(None, (read(text, given) for read in readers)), None)
        if tree is None and has_prompt:
            raise InputError(Option("prompt"), " and ", Option("request"), " are for a recorded response")
        if tree is None or not tree.size:
            raise InputError("it holds no text")
    return tree


def import_own(path: Path, progress: ProgressCallback) -> Tree:
    """Return the tree in a file that `native.write` made."""
    text = read_file(path, LARGEST_OWN).decode(errors="replace")
    with _importing(path, text):
        return native.read(text, progress)


@contextmanager
def _importing(path: Path, text: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"cannot import {path}: ", *error.args) from None
    except msgspec.DecodeError as error:
        raise InputError(f"cannot import {path}: {_with_line(str(error), text)}") from None
    except RecursionError:
        raise InputError(f"cannot import {path}: a value is nested where none should be") from None


def _limit(start: bytes) -> int:
    return LARGEST_OWN if native.FORMAT.encode() in start else LARGEST_IMPORT


def _with_line(message: str, text: str) -> str:
    def line(offset: re.Match[str]) -> str:
        before = text.encode()[: int(offset[1])].decode(errors="ignore")
        lines, column = before.count("\n"), len(before) - before.rfind("\n")
        return f"line {lines + 1}, column {column}"

    return re.sub(r"byte (\d+)", line, message.replace("Input data was truncated", "it is cut short"))
