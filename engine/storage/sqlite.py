"""One tree in one SQLite file. docs/internals/formats.md describes the tables."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.storage import records
from tokenwalk.engine.storage.records import VERSION, Form, Header, Record, SceneRecord, decoded, misfit
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError, TokenwalkError, reason
from tokenwalk.models.model import ProgressCallback, silent

APPLICATION_ID = 0x746B776B  # "tkwk"

# Entry n takes a file from version n to n + 1. A new file goes through them all, so only ever append.
_MIGRATIONS = (
    (
        "CREATE TABLE header (id INTEGER PRIMARY KEY CHECK (id = 0), json TEXT NOT NULL)",
        "CREATE TABLE tokens (id INTEGER PRIMARY KEY, bytes BLOB NOT NULL)",
        "CREATE TABLE samplers (id INTEGER PRIMARY KEY, json TEXT NOT NULL)",
        """CREATE TABLE nodes (
            id INTEGER PRIMARY KEY, parent INTEGER, token INTEGER, origin TEXT NOT NULL, sampler INTEGER,
            logprob REAL, rank INTEGER, entropy REAL,
            draws INTEGER NOT NULL, remembered INTEGER, folded INTEGER NOT NULL, bookmark TEXT
        )""",
    ),
    ("CREATE TABLE source (id INTEGER PRIMARY KEY CHECK (id = 0), text TEXT)",),
    (),  # only the header changed, and `_header` migrates it
)
_COLUMNS = Record.__struct_fields__
_SCENE = _COLUMNS.index("scenes")
_BATCH = 500  # rows in a statement: after each, a thread must wait its turn for the interpreter
_READERS_WAIT, _WRITERS_WAIT = 10, 1  # seconds, for another program's lock; a waiting writer keeps readers out


@dataclass(kw_only=True)
class StoredHeader(Header):
    updated: str = ""
    trusted: bool = True


class _Row(Record, array_like=True):
    pass


@dataclass
class Changes:
    """What a save writes. It holds no live node, so another thread can write it."""

    header: StoredHeader
    nodes: dict[int, Record | None] = field(default_factory=dict)  # None removes the node
    tokens: dict[int, bytes] = field(default_factory=dict)
    samplers: dict[int, Sampler] = field(default_factory=dict)
    source: list[str | None] = field(default_factory=list)  # the model's, only if it has changed

    def absorb(self, later: "Changes") -> None:
        self.header, self.source = later.header, later.source or self.source
        self.nodes.update(later.nodes)
        self.tokens.update(later.tokens)
        self.samplers.update(later.samplers)


def header_of(tree: Tree) -> StoredHeader:
    return StoredHeader(**vars(records.header_of(tree)), trusted=tree.trusted)


def create(path: Path, everything: Changes) -> str:
    """The file appears whole or not at all. The caller holds the tree's lock. Returns the save's time."""
    draft = path.with_suffix(".draft")
    try:
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(
                f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA application_id = {APPLICATION_ID}"
            )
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
    with closing(_connect(path, _WRITERS_WAIT)) as database:
        try:
            if _header(database).updated != last:
                return None
        except (sqlite3.Error, ValueError, TypeError, InputError) as error:
            if _is_damage(error):
                return None
            raise
        return _write(database, changes)


def erase(path: Path, ids: list[int]) -> None:
    """Remove these nodes so that no trace of them stays in the file. The time of its last save is kept."""
    with closing(_connect(path, _READERS_WAIT)) as database:
        _write(database, Changes(_header(database), dict.fromkeys(ids)))
        database.executescript("DELETE FROM tokens WHERE id NOT IN (SELECT token FROM nodes WHERE id > 0); VACUUM")


def read_header(path: Path) -> StoredHeader:
    with _reading(path) as database:
        return _header(database)


def read(path: Path, progress: ProgressCallback = silent) -> tuple[Tree, list[Sampler]]:
    """The tree, and the samplers as the file numbers them."""
    with _reading(path) as file, closing(sqlite3.connect(":memory:")) as database:
        file.backup(database)  # to migrate without touching the file, and to let go of it soon
        file.rollback()
        if (verdict := database.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise ValueError(verdict.splitlines()[-1])
        _migrate(database)
        header = _header(database)
        (header.model.source,) = database.execute("SELECT CAST(text AS TEXT) FROM source").fetchone() or (None,)
        pieces = dict(database.execute("SELECT id, CAST(bytes AS BLOB) FROM tokens"))
        forms = database.execute("SELECT json FROM samplers ORDER BY id")
        samplers = [records.read_sampler(decoded(form, Form, "samplers"), "samplers") for (form,) in forms]
        rows = database.execute(f"SELECT {', '.join(_COLUMNS)} FROM nodes ORDER BY id")
        tree = records.build_tree(header, pieces, samplers, _records(rows), progress)
        tree.trusted = header.trusted
        return tree, samplers


def _records(cursor: sqlite3.Cursor) -> Iterator[Record]:
    while rows := cursor.fetchmany(_BATCH):
        try:
            yield from msgspec.convert(rows, list[_Row], strict=False)
        except msgspec.ValidationError:  # a scene, which is JSON in its column, or a fault to name
            yield from map(_record, rows)


def _record(row: tuple[Any, ...]) -> Record:
    place = f"nodes[id {row[0]}]"
    scenes = None if row[_SCENE] is None else decoded(row[_SCENE], list[SceneRecord], f"{place}.scenes")
    try:
        return msgspec.convert(dict(zip(_COLUMNS, row, strict=True), scenes=scenes), Record, strict=False)
    except msgspec.ValidationError as error:
        raise misfit(error, place) from None


def _migrate(database: sqlite3.Connection) -> None:
    """Bring the tables up to date, within the caller's transaction. A new optional field needs no migration."""
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) < VERSION:
        for statements in _MIGRATIONS[version:]:
            for statement in statements:
                database.execute(statement)
        database.execute(f"PRAGMA user_version = {VERSION}")
    present = {column[1] for column in database.execute("PRAGMA table_info(nodes)")}
    for name in _COLUMNS:
        if name not in present:
            (default,) = database.execute("SELECT quote(?)", [getattr(Record(0), name)]).fetchone()
            database.execute(f"ALTER TABLE nodes ADD COLUMN {name} DEFAULT {default}")


def _connect(path: Path, patience: float) -> sqlite3.Connection:
    # Even a reader opens for writing where it may, to roll back what a killed writer left half done.
    return sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=patience)


@contextmanager
def _reading(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(_connect(path, _READERS_WAIT)) as database:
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


def _header(database: sqlite3.Connection) -> StoredHeader:
    (text,) = database.execute("SELECT json FROM header").fetchone()
    header = decoded(text, StoredHeader, "header")
    decoded(text, records.Superseded, "header").migrate(header)
    return header


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _write(database: sqlite3.Connection, changes: Changes) -> str:
    """One transaction, which takes in the migration of an older file."""
    updated = changes.header.updated or datetime.now(UTC).isoformat(timespec="microseconds")
    samplers = [(index, _json(sampler.saved())) for index, sampler in changes.samplers.items()]
    gone = [id for id, record in changes.nodes.items() if record is None]
    kept = [record for id in sorted(changes.nodes) if (record := changes.nodes[id])]
    with database:
        database.execute("BEGIN IMMEDIATE")
        _migrate(database)
        database.execute("REPLACE INTO header VALUES (0, ?)", [_json(vars(changes.header) | {"updated": updated})])
        database.executemany("REPLACE INTO source VALUES (0, ?)", [(text,) for text in changes.source])
        database.executemany("REPLACE INTO tokens VALUES (?, ?)", changes.tokens.items())
        database.executemany("REPLACE INTO samplers VALUES (?, ?)", samplers)
        for start in range(0, len(gone), _BATCH):
            ids = gone[start : start + _BATCH]
            database.execute(f"DELETE FROM nodes WHERE id IN ({', '.join('?' * len(ids))})", ids)
        for start in range(0, len(kept), _BATCH):
            _put(database, kept[start : start + _BATCH])
    return updated


def _put(database: sqlite3.Connection, nodes: list[Record]) -> None:
    values: list[object] = []
    for record in nodes:
        values += msgspec.structs.astuple(record)
        if record.scenes:
            values[_SCENE - len(_COLUMNS)] = _json(record.scenes)
    rows = ", ".join([f"({', '.join('?' * len(_COLUMNS))})"] * len(nodes))
    database.execute(f"REPLACE INTO nodes ({', '.join(_COLUMNS)}) VALUES {rows}", values)
