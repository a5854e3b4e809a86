"""The folder of saved trees: their names, and who may write to each."""

import itertools
import os
import re
import sqlite3
import time
import unicodedata
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote, unquote

from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.text.turns import turns_of
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, TokenwalkError, reason

if TYPE_CHECKING:
    from filelock import BaseFileLock

_SUFFIX, DELETED = ".sqlite", ".deleted"
_LONGEST_NAME = 200  # bytes; a file name has 255


class TreeListing(NamedTuple):
    name: str
    model: str
    nodes: int
    updated: str  # ISO 8601, UTC
    fault: str | None = None  # why it cannot be opened


def name_for(tree: Tree) -> str:
    """A name from the tree's opening words, or in a conversation from the user's."""
    opening = tree.spell(node for node in tree.line.nodes[:24] if node.token not in tree.ends)
    prompt = tree.spell(
        node for node in tree.line.nodes[:24] if node.token not in tree.ends and node.origin == "prompt"
    )
    asked = next((turn.text for turn in turns_of(tree.vocabulary, tree.line.ids) if turn.role == "user"), "")
    words = re.findall(r"\w+", (asked[:200] or (prompt or opening).decode(errors="ignore")).lower())
    return "-".join(words[:5])[:40].strip("-") or "tree"


def local_time(updated: str) -> str:
    try:
        return datetime.fromisoformat(updated).astimezone().strftime("%Y-%m-%d %H:%M")
    except ValueError:
        return updated


def check_name(name: str) -> str:
    if not name.strip() or name != name.strip():
        raise InputError("a tree's name cannot be empty, or start or end with a space")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InputError(f"a tree's name cannot hold control characters or broken text: {name!r:.60}")
    if len(_stem(name).encode()) > _LONGEST_NAME:
        raise InputError(f"the name {name:.30}… is too long for a tree")
    return name


def _stem(name: str) -> str:
    """The name with whatever a file system could misread written as %XX."""
    return re.sub(r'[%/\\:*?"<>|]|^\.', lambda match: quote(match[0], safe="").replace(".", "%2E"), name)


def _name_of(path: Path) -> str:
    return unquote(path.name.removesuffix(_SUFFIX))


def data_folder() -> Path:
    from platformdirs import user_data_dir

    return Path(os.environ.get("TOKENWALK_DATA_DIR") or user_data_dir("tokenwalk")).expanduser()


class Library:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or data_folder() / "trees"
        self.clipboard = self.folder.parent / "clipboard.txt"
        self._shut_out_others()

    def create(self) -> None:
        """Make the folder, if need be, so that only the user can read it."""
        self.folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.folder.mkdir(0o700, exist_ok=True)
        self._shut_out_others()

    def _shut_out_others(self) -> None:
        """Take away others' access. A data folder that also holds other files, such as a home, is left as it is."""
        ours, data = [self.folder, self.clipboard, self.folder.parent / "runs"], self.folder.parent
        with suppress(OSError):
            if (held := set(data.iterdir())) and held <= set(ours):
                ours.append(data)
        for path in ours:
            with suppress(OSError):  # it is not there yet, or its file system has no permissions
                if (mode := path.stat().st_mode) & 0o077:
                    path.chmod(mode & ~0o077)

    def path(self, name: str) -> Path:
        usual, as_is = self.folder / (_stem(name) + _SUFFIX), self.folder / (name + _SUFFIX)
        copied_in = as_is != usual and _name_of(as_is) == name and os.path.exists(as_is) and not os.path.exists(usual)
        return as_is if copied_in else usual

    def __contains__(self, name: str) -> bool:
        return os.path.exists(self.path(check_name(name)))

    def existing(self, name: str) -> Path:
        if name not in self:
            raise InputError(f"there is no tree named {name!r}; `tokenwalk trees` lists them")
        return self.path(name)

    def listings(self) -> list[TreeListing]:
        """Newest first."""
        paths = self.folder.glob(f"*{_SUFFIX}") if os.path.isdir(self.folder) else ()
        return sorted(map(_listing, paths), key=lambda listing: listing.updated, reverse=True)

    def lock(self, name: str) -> "BaseFileLock | None":
        """The right to write this tree until the lock is released or the process ends; None if another has it."""
        from filelock import FileLock, Timeout

        self.create()
        (self.folder / ".locks").mkdir(exist_ok=True)
        lock = FileLock(self.folder / ".locks" / _stem(name), thread_local=False)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            return None
        return lock

    def claim(self, name: str) -> tuple[str, "BaseFileLock"]:
        """The first of name, name-2, name-3… that is free, and its lock."""
        for number in itertools.count(1):
            attempt = name if number == 1 else f"{name}-{number}"
            while len(_stem(attempt).encode()) > _LONGEST_NAME:
                name = name[:-1]
                attempt = f"{name}-{number}"
            if not self.path(attempt).exists() and (lock := self.lock(attempt)):
                if not self.path(attempt).exists():
                    return attempt, lock
                lock.release()
        raise AssertionError

    def rename(self, old: str, new: str) -> None:
        if new != old:
            with changing(old), self.alone(old):
                self.move(old, new).release()

    def move(self, old: str, new: str) -> "BaseFileLock":
        """Rename a tree whose lock the caller holds, and return the lock of its new name."""
        with changing(old), ExitStack() as on_failure:
            lock = self.lock(check_name(new))
            if lock:
                on_failure.callback(lock.release)
            if lock is None or new in self:
                raise InputError(f"there is a tree named {new!r} already")
            if sqlite.journal_of(self.path(old)).exists():
                sqlite.read_header(self.path(old))  # finishes an interrupted save, whose journal bears the old name
            sqlite.journal_of(self.path(new)).unlink(missing_ok=True)  # or it would be played into this tree
            self.existing(old).rename(self.path(new))
            on_failure.pop_all()
            return lock

    def delete(self, name: str) -> None:
        """The file only gets another name, from which `recovery` brings it back."""
        path = self.existing(name)
        with changing(name), self.alone(name):
            with suppress(TokenwalkError):
                sqlite.read_header(path)  # finishes an interrupted save
            path.rename(path.with_suffix(f".{time.time_ns()}{DELETED}"))
            sqlite.journal_of(path).unlink(missing_ok=True)

    @contextmanager
    def alone(self, name: str) -> Iterator[None]:
        lock = self.lock(name)
        if lock is None:
            raise TokenwalkError(f"{name} is open in another tokenwalk")
        try:
            yield
        finally:
            lock.release()


@contextmanager
def changing(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise TokenwalkError(f"cannot change {name}: {reason(error)}") from None


def _listing(path: Path) -> TreeListing:
    name = _name_of(path)
    try:
        header = sqlite.read_header(path)
        return TreeListing(name, header.model.name, header.size, header.updated)
    except TokenwalkError as error:
        modified = datetime.fromtimestamp(os.path.getmtime(path) if os.path.exists(path) else 0, UTC)
        return TreeListing(name, "", 0, modified.isoformat(timespec="microseconds"), str(error))
