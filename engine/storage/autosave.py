"""Keeps one tree saved as it changes. The writing is done on a thread of its own, so no key waits for a disk."""

import sqlite3
import threading
import time
from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any

from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.library import Library, check_name, name_for
from tokenwalk.engine.storage.records import STRIDE, record_of
from tokenwalk.engine.storage.sqlite import Changes, StoredHeader, header_of
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, TokenwalkError, reason
from tokenwalk.models.model import ProgressCallback, silent

if TYPE_CHECKING:
    from filelock import BaseFileLock

_GATHER = 0.1  # seconds between two saves, in which changes collect
_RETRY = 3.0  # seconds after a failed save


class Autosave:
    """Call `sync` on the tree's thread after changing it. A new tree gets its file with its first edit."""

    def __init__(self, library: Library, tree: Tree, name: str | None = None) -> None:
        self.library, self.tree = library, tree
        self.name = name and check_name(name)
        self.on_disk = False
        self.handovers = 0  # how often `sync` has found a change
        self.fault: str | None = None  # why the last save failed
        self.in_use: str | None = None  # the tree that this one is a copy of, because another tokenwalk has it open
        self.notify: Callable[[], None] = lambda: None  # from any thread: one of these changed, or `sync` is wanted
        self._lock: BaseFileLock | None = None
        self._header: StoredHeader | None = None  # the last one handed over; None if the file needs everything
        self._samplers: dict[Sampler, int] = {}
        self._tokens = 0
        self._source: str | None = None
        self._gathered: tuple[Changes, bool] | None = None  # not yet handed over, and whether it is the whole tree
        self._updated = ""  # the time of the file's last save, by which we know it for ours
        self._due = 0.0  # when the writing thread may next save
        self._pending: Changes | None = None
        self._whole = False  # whether `_pending` is the whole tree
        self._vanished = False
        self._changed = threading.Condition()  # guards the three fields above and `_thread`, never for long
        self._writing = threading.RLock()  # guards the file, its name and its lock
        self._thread: threading.Thread | None = None

    @classmethod
    def open(cls, library: Library, name: str, progress: ProgressCallback = silent) -> "Autosave":
        path, lock, fault = library.existing(name), None, None
        try:
            lock = library.lock(name)
        except OSError as error:
            fault = reason(error)
        try:
            updated = sqlite.read_header(path).updated
            tree, samplers = sqlite.read(path, progress)
        except BaseException:
            if lock:
                lock.release()
            raise
        autosave = cls(library, tree, name)
        autosave.fault = fault
        if lock:
            autosave.on_disk, autosave._lock, autosave._updated = True, lock, updated
            autosave._header, autosave._tokens = header_of(tree), len(tree.pieces)
            autosave._source = tree.model.source
            autosave._samplers = {sampler: index for index, sampler in enumerate(samplers)}
        elif not fault:
            autosave.in_use = name
        return autosave

    def sync(self, *, at_once: bool = False) -> bool:
        """Hand what has changed to the writing thread. False if it is so much that more calls must follow."""
        tree = self.tree
        if self._gathered is None and not self._start_gathering():
            return True
        assert self._gathered
        (changes, whole), known = self._gathered, len(self._samplers)
        for _ in range(len(tree.touched) if at_once else min(len(tree.touched), STRIDE)):
            id, node = tree.touched.popitem()
            changes.nodes[id] = record_of(node, self._samplers, tree.pruned.get(node)) if node else None
        changes.samplers |= {index: sampler for sampler, index in _newest(self._samplers, known)}
        if tree.touched:
            self.notify()
            return False
        changes.header, changes.tokens = header_of(tree), dict(_newest(tree.pieces, self._tokens))
        changes.source = [] if self._source == tree.model.source else [tree.model.source]
        self._header, self._tokens, self._source = changes.header, len(tree.pieces), tree.model.source
        tree.touched, self._gathered = {}, None
        self._hand_over(changes, whole)
        return True

    def write(self) -> None:
        """Save what has been handed over, or fail to: then `fault` says why. Any thread may call it."""
        with self._writing:
            self._write()

    def flush(self) -> None:
        for _ in range(2):  # the first try may find that the file has vanished
            self.sync(at_once=True)
            self.write()

    def close(self, *, flush: bool = True) -> None:
        if flush:
            self.flush()
        with self._changed:
            self._thread = self._pending = None
            self._changed.notify_all()
        with self._writing:
            if self._lock:
                self._lock.release()
                self._lock = None

    def save_and_close(self) -> str:
        """For a tree that has no file yet. Returns the name that it gets."""
        self.tree.edited = True
        self.close()
        if self.fault or not self.name:
            raise TokenwalkError(f"cannot save the tree in {self.library.folder}: {self.fault}")
        return self.name

    def rename(self, name: str) -> None:
        with self._writing:
            self._write()
            if not self.on_disk:
                if name in self.library:
                    raise InputError(f"there is a tree named {name!r} already")
                self.name, self.tree.edited = name, True
            elif name != self.name:
                assert self.name and self._lock
                old, self._lock = self._lock, self.library.move(self.name, name)
                self.name = name
                old.release()

    def _start_gathering(self) -> bool:
        """False if there is nothing to save."""
        tree = self.tree
        if self._header is None and not (tree.edited and tree.size):
            return False
        with self._changed:
            whole = self._header is None or self._vanished
        header = header_of(tree)
        if whole:
            self.name = self.name or name_for(tree)
            self._samplers, self._tokens, self._source = {}, 0, None
            tree.touched = {node.id: node for head in (tree.root, *tree.pruned) for node in head.subtree()}
        if tree.touched or (header, tree.model.source) != (self._header, self._source):
            self._gathered = (Changes(header), whole)
        return self._gathered is not None

    def _hand_over(self, changes: Changes, whole: bool) -> None:
        self.handovers += 1
        with self._changed:
            if whole:
                self._vanished = False
            if self._pending and not whole:
                self._pending.absorb(changes)
            else:
                self._pending, self._whole = changes, whole
            if self._thread is None:
                self._thread = threading.Thread(target=self._keep_writing, name="saver", daemon=True)
                self._thread.start()
            self._changed.notify_all()

    def _keep_writing(self) -> None:
        def closed() -> bool:
            return self._thread is not threading.current_thread()

        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending or closed())
                if self._changed.wait_for(closed, self._due - time.monotonic()):
                    return
            with self._writing:
                if time.monotonic() >= self._due:  # unless another thread has just written
                    self._write()

    def _write(self) -> None:
        with self._changed:
            changes, whole, self._pending, self._whole = self._pending, self._whole, None, False
        if changes is None:
            return
        assert self.name
        before = (self.name, self.on_disk, self.fault)
        try:
            if whole:
                if self._lock:
                    self._lock.release()
                self.name, self._lock = self.library.claim(self.name)
                self._updated = sqlite.create(self.library.path(self.name), changes)
            elif updated := sqlite.update(self.library.path(self.name), changes, self._updated):
                self._updated = updated
            else:
                with self._changed:
                    self._vanished = not self._whole  # the next `sync` writes it anew, unless one has meanwhile
            self.on_disk, self.fault = True, None
        except (OSError, sqlite3.Error, UnicodeError) as error:
            self.fault = reason(error)
            with self._changed:
                if not self._whole:
                    if self._pending:
                        changes.absorb(self._pending)
                    self._pending, self._whole = changes, whole
        self._due = time.monotonic() + (_RETRY if self.fault else _GATHER)
        if self._vanished or before != (self.name, self.on_disk, self.fault):
            self.notify()


def _newest(items: dict[Any, Any], known: int) -> list[Any]:
    """The entries after the first `known` of a dictionary that only grows."""
    return list(islice(reversed(items.items()), len(items) - known))


def save_new(library: Library, tree: Tree, name: str | None) -> str:
    """Save the tree under this name, which must be free, or under one from its opening words."""
    if name is not None and name in library:
        raise InputError(f"there is a tree named {name!r} already; choose another name")
    return Autosave(library, tree, name).save_and_close()
