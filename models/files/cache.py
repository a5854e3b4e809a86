"""The model cache. A part of a model appears whole or not at all, and is rebuilt if it was damaged since."""

import hashlib
import json
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from tokenwalk.models.errors import InputError, TokenwalkError, reason
from tokenwalk.models.model import ProgressCallback

LAYOUT = 1  # of a manifest
_MANIFEST = "manifest.json"
_ALWAYS_READ = 1 << 24  # bytes. Reading the weights on every start would be slow, so they are read only if touched.

Facts = dict[str, Any]


class Unreachable(TokenwalkError):
    """A model's files cannot be fetched. The first part of the message says why, and the rest what to do."""


def cache_folder() -> Path:
    from platformdirs import user_cache_dir

    return Path(os.environ.get("TOKENWALK_CACHE_DIR") or user_cache_dir("tokenwalk")).expanduser() / "models"


class CacheEntry:
    """One model's folder, which holds parts: `vocabulary`, `fp32`, `int8`, or a server's `tokenizer`."""

    def __init__(self, name: str) -> None:
        self.name = name
        readable = re.sub(r"[^\w.-]+", "-", name, flags=re.ASCII).strip("-.")[-60:]
        self.folder = cache_folder() / f"{readable}-{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}"
        self.downloads = self.folder / "downloads"

    def facts(self, part: str, revision: str | None) -> Facts | None:
        """What `build` returned for the part, if it is intact and (where one is given) of that revision."""
        folder = self.folder / part
        try:
            manifest = json.loads((folder / _MANIFEST).read_bytes())
            facts: Facts = manifest["facts"]
            if manifest["layout"] != LAYOUT or manifest["checksum"] != _checksum_of(facts):
                return None
            for name, (size, modified, checksum) in manifest["files"].items():
                status = (folder / name).stat()
                suspect = size <= _ALWAYS_READ or status.st_mtime_ns != modified
                if status.st_size != size or (suspect and _checksum(folder / name) != checksum):
                    return None
                if status.st_mtime_ns != modified:  # as in a copied cache, which is then read only this once
                    with suppress(OSError):
                        os.utime(folder / name, ns=(status.st_atime_ns, modified))
            return facts if revision in (None, facts["revision"]) else None
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            return None

    def ensure(self, part: str, wanted: Facts, build: Callable[[Path], Facts], progress: ProgressCallback) -> Facts:
        """The part's facts, calling `build` to fill a folder first unless they include those `wanted`."""

        def fitting() -> Facts | None:
            facts = self.facts(part, None)
            return facts if facts and wanted.items() <= facts.items() else None

        if facts := fitting():
            return facts
        draft = self.folder / f"{part}.draft"
        try:
            with self._locked(progress):
                if facts := fitting():
                    return facts
                shutil.rmtree(draft, ignore_errors=True)
                draft.mkdir(parents=True)
                try:
                    facts = build(draft) | {"name": self.name}
                    _seal(draft, facts)
                    shutil.rmtree(self.folder / part, ignore_errors=True)
                    draft.rename(self.folder / part)
                    shutil.rmtree(self.downloads, ignore_errors=True)
                except InputError:  # any other failure keeps the finished downloads for the next try
                    shutil.rmtree(self.downloads, ignore_errors=True)
                    raise
                except Unreachable as error:
                    if not (self.folder / part).exists():
                        raise
                    state = "out of date" if self.facts(part, None) else "damaged"
                    raise TokenwalkError(
                        f"the cached copy of {self.name} in {self.folder / part} is {state}, and tokenwalk ",
                        error.args[0],
                        "Connect and start again, which mends it.",
                    ) from None
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
                    with suppress(OSError):
                        self.folder.rmdir()  # only if nothing came of it
                return facts
        except OSError as error:
            raise unwritable(error) from None

    def size(self) -> int:
        total = 0
        for folder, _, names in os.walk(self.folder):
            for name in names:
                with suppress(OSError):  # another tokenwalk may be at work here
                    total += Path(folder, name).stat().st_size
        return total

    def remove(self, progress: ProgressCallback) -> None:
        try:
            with self._locked(progress), suppress(FileNotFoundError):
                shutil.rmtree(self.folder)
        except OSError as error:
            raise TokenwalkError(f"cannot remove {self.name} from the model cache ({reason(error)})") from None

    @contextmanager
    def _locked(self, progress: ProgressCallback) -> Iterator[None]:
        from filelock import FileLock, Timeout

        self.folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{self.folder}.lock")
        while not lock.is_locked:
            try:
                lock.acquire(timeout=0.1)
            except Timeout:  # reported again and again, since a report is where a wait can be stopped
                progress(f"Waiting for another tokenwalk that is preparing {self.name}", 0, 0, once=True)
        try:
            yield
        finally:
            if not self.folder.exists():
                with suppress(OSError):
                    os.remove(lock.lock_file)  # filelock tries again if the file that it has locked is gone
            lock.release()


def unwritable(error: OSError) -> TokenwalkError:
    return TokenwalkError(f"cannot write to the model cache ({reason(error)}). Make room, or set TOKENWALK_CACHE_DIR.")


def is_cached(name: str) -> bool:
    """Whether the weights of a model, by its canonical name, were exported here. It looks only in the cache."""
    return name in cached_names() and (CacheEntry(name).folder / "fp32" / _MANIFEST).is_file()


def cached_names() -> list[str]:
    names = []
    for manifest in sorted(cache_folder().glob(f"*/*/{_MANIFEST}")):
        with suppress(OSError, ValueError, KeyError, TypeError):
            names.append(str(json.loads(manifest.read_bytes())["facts"]["name"]))
    return list(dict.fromkeys(names))


def _seal(folder: Path, facts: Facts) -> None:
    files = {}
    for path in folder.iterdir():
        with path.open("rb+") as file:
            os.fsync(file.fileno())
        files[path.name] = (path.stat().st_size, path.stat().st_mtime_ns, _checksum(path))
    manifest = {"layout": LAYOUT, "facts": facts, "checksum": _checksum_of(facts), "files": files}
    (folder / _MANIFEST).write_text(json.dumps(manifest))


def _checksum_of(facts: Facts) -> int:
    return zlib.crc32(json.dumps(facts, sort_keys=True).encode())


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(1 << 22):
            checksum = zlib.crc32(block, checksum)
    return checksum
