"""What can be brought back: deleted trees, and copies of trees that could not be saved. And purging."""

import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote

from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.formats import files, native
from tokenwalk.engine.storage.library import DELETED, Library, changing
from tokenwalk.engine.storage.records import KEPT_DAYS
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.model import ProgressCallback, silent


class Copy(NamedTuple):
    name: str
    kind: Literal["rescued", "deleted"]
    path: Path
    time: str  # ISO 8601, UTC


def _shelters() -> Iterator[Path]:
    for folder in (Path.home, Path.cwd, tempfile.gettempdir):
        with suppress(OSError, RuntimeError):
            yield Path(folder())


def _prefix(library: Library) -> str:
    """It tells this library's rescue copies from another's."""
    return f"tokenwalk-{hashlib.sha256(os.fsencode(library.folder.absolute())).hexdigest()[:6]}-"


def rescue(library: Library, tree: Tree, name: str) -> Path | None:
    """Export it to the first that takes it of the home folder, the current one and the temporary one."""
    text = native.write(tree)
    for folder in _shelters():
        path = folder / f"{_prefix(library)}{library.path(name).stem}.{time.time_ns()}.json"
        try:
            files.write_file(path, text, private=True)
        except (TokenwalkError, FileExistsError):
            continue
        with suppress(OSError):  # so that it is found from any folder; a link takes no room that a full disk lacks
            (library.folder / path.name).symlink_to(path)
        return path
    return None


def copies(library: Library) -> list[Copy]:
    """Rescued ones first, and of each kind the latest first. Deleted trees whose time is up are removed."""
    rescued, deleted, prefix = set(), set(), _prefix(library)
    for folder in {library.folder, *_shelters()}:
        with suppress(OSError):
            for path in folder.glob(f"{prefix}*.*.json"):
                with suppress(OSError, ValueError, OverflowError):
                    if not hasattr(os, "getuid") or path.stat().st_uid == os.getuid():  # a folder may be shared
                        rescued.add(_copy("rescued", path.resolve(strict=True), prefix))
    for path in library.folder.glob(f"*.*{DELETED}") if os.path.isdir(library.folder) else ():
        with suppress(OSError, ValueError, OverflowError):
            copy = _copy("deleted", path, "")
            if time.time() - datetime.fromisoformat(copy.time).timestamp() < KEPT_DAYS * 86_400:
                deleted.add(copy)
            else:
                path.unlink()
    return [copy for kind in (rescued, deleted) for copy in sorted(kind, key=lambda copy: copy.time, reverse=True)]


def _copy(kind: Literal["rescued", "deleted"], path: Path, prefix: str) -> Copy:
    stem, _, nanoseconds = path.stem.removeprefix(prefix).rpartition(".")
    when = datetime.fromtimestamp(int(nanoseconds) / 1e9, UTC)
    return Copy(unquote(stem), kind, path, when.isoformat(timespec="microseconds"))


def restore(library: Library, copy: Copy, progress: ProgressCallback = silent) -> str:
    """Make it a saved tree again, beside any that has its name. Returns the name that it gets."""
    if copy.kind == "deleted":
        with changing(copy.name):
            name, lock = library.claim(copy.name)
            try:
                sqlite.journal_of(library.path(name)).unlink(missing_ok=True)
                copy.path.rename(library.path(name))
            finally:
                lock.release()
        return name
    tree = files.import_own(copy.path, progress)
    with suppress(TokenwalkError):  # a copy holds no trust, since anyone could have put it there, but its original does
        saved = sqlite.read_header(library.path(copy.name))
        same = (saved.model.name, saved.model.tokenizer) == (tree.model.name, tree.model.tokenizer)
        tree.trusted = saved.trusted and same
    name = Autosave(library, tree, copy.name).save_and_close()
    discard(library, copy)
    return name


def discard(library: Library, copy: Copy) -> None:
    with changing(copy.name):
        copy.path.unlink()
        (library.folder / copy.path.name).unlink(missing_ok=True)  # the link to a rescue copy


def purge(library: Library, name: str) -> int:
    """Remove the tree's pruned branches for good, and return how many nodes they had."""
    path = library.existing(name)
    with changing(name), library.alone(name):
        tree, _ = sqlite.read(path)
        tree.purge()
        gone = [id for id, node in tree.touched.items() if node is None]
        if gone:
            sqlite.erase(path, gone)
        return len(gone)
