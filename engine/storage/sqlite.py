"""One tree in one SQLite file. docs/formats.md describes the tables."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.storage.records import VERSION, Record, build_tree, read_sampler, typed
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, TokenwalkError, reason

APPLICATION_ID = 0x746B776B  # "tkwk"
_SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE header (id INTEGER PRIMARY KEY CHECK (id = 0), json TEXT NOT NULL);
CREATE TABLE tokens (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL);
CREATE TABLE samplers (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE nodes (
    id INTEGER PRIMARY KEY, parent INTEGER, token INTEGER, origin TEXT NOT NULL, sampler INTEGER,
    logprob REAL, rank INTEGER, entropy REAL,
    draws INTEGER NOT NULL, remembered INTEGER, folded INTEGER NOT NULL, bookmark TEXT
);
"""


@dataclass
class Changes:
    """What a save writes. It holds no live node, so another thread can write it."""

    header: dict[str, Any]
    nodes: dict[int, Record | None] = field(default_factory=dict)  # None removes the node
    tokens: dict[int, bytes] = field(default_factory=dict)
    samplers: dict[int, Sampler] = field(default_factory=dict)

    def absorb(self, later: "Changes") -> None:
        self.header = later.header
        self.nodes.update(later.nodes)
        self.tokens.update(later.tokens)
        self.samplers.update(later.samplers)


def create(path: Path, everything: Changes) -> str:
    """The file appears whole or not at all. The caller holds the tree's lock. Returns the save's time."""
    draft = path.with_suffix(".draft")
    try:
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as database:
            database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;" + _SCHEMA)
            updated = _write(database, everything)
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        journal_of(path).unlink(missing_ok=True)  # left by an earlier tree of this name, it would be played into ours
        draft.rename(path)
        return updated
    finally:
        draft.unlink(missing_ok=True)


def journal_of(path: Path) -> Path:
    return path.with_name(path.name + "-journal")


def update(path: Path, changes: Changes, last: str) -> str | None:
    """Save on top of the save made at `last`, and return the new time. None if that file is gone or replaced."""
    if not path.exists():
        return None
    with closing(_connect(path)) as database:
        try:
            if _header(database).get("updated", "") != last:
                return None
        except (sqlite3.Error, ValueError, TypeError, InputError) as error:
            if _is_damage(error):
                return None
            raise
        return _write(database, changes)


def read_header(path: Path) -> dict[str, Any]:
    with _reading(path) as database:
        return _header(database)


def read(path: Path) -> tuple[Tree, list[Sampler]]:
    """The tree, and the samplers as the file numbers them."""
    with _reading(path) as database:
        if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise ValueError(verdict.splitlines()[-1])
        pieces = dict(database.execute("SELECT id, CAST(bytes AS BLOB) FROM tokens"))
        forms = database.execute("SELECT json FROM samplers ORDER BY id")
        samplers = [read_sampler(json.loads(form), "samplers") for (form,) in forms]
        rows = database.execute(f"SELECT {', '.join(Record._fields)} FROM nodes ORDER BY id")
        return build_tree(_header(database), pieces, samplers, map(Record._make, rows)), samplers


def _connect(path: Path) -> sqlite3.Connection:
    # Even a reader opens for writing where it may, to roll back what a killed writer left half done.
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=10)


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(_connect(path)) as database:
            database.execute("BEGIN")  # one snapshot, even while another copy saves
            if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
                raise ValueError("it is not a tokenwalk tree")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version <= VERSION:
                yield database
                return
    except (sqlite3.Error, ValueError, TypeError, InputError) as error:
        fault = "is damaged" if _is_damage(error) else "cannot be read"
        raise TokenwalkError(f"{path} {fault} ({reason(error)}); it was left untouched") from None
    raise TokenwalkError(
        f"{path} was saved by a newer tokenwalk (format {version}; this one reads {VERSION}). "
        "Upgrade to open it; it was left untouched."
    )


def _is_damage(error: Exception) -> bool:
    """Whether the fault is in the file's content, not in the way to it."""
    passing = ("SQLITE_CANTOPEN", "SQLITE_BUSY", "SQLITE_PERM", "SQLITE_READONLY", "SQLITE_IOERR", "SQLITE_FULL")
    return not getattr(error, "sqlite_errorname", "").startswith(passing)


def _header(database: sqlite3.Connection) -> dict[str, Any]:
    (text,) = database.execute("SELECT json FROM header").fetchone()
    header: dict[str, Any] = typed(json.loads(text), dict, "the header")
    return header


def _write(database: sqlite3.Connection, changes: Changes) -> str:
    updated = datetime.now(UTC).isoformat(timespec="microseconds")
    header = changes.header | {"updated": updated}
    samplers = [(index, json.dumps(sampler.saved())) for index, sampler in changes.samplers.items()]
    with database:
        database.execute("REPLACE INTO header VALUES (0, ?)", (json.dumps(header),))
        database.executemany("REPLACE INTO tokens VALUES (?, ?)", changes.tokens.items())
        database.executemany("REPLACE INTO samplers VALUES (?, ?)", samplers)
        database.executemany("DELETE FROM nodes WHERE id = ?", [(id,) for id, r in changes.nodes.items() if r is None])
        database.executemany(
            f"REPLACE INTO nodes VALUES ({', '.join('?' * len(Record._fields))})", filter(None, changes.nodes.values())
        )
    return updated
