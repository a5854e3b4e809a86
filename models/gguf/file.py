"""A GGUF model from its name: finding or downloading its file, and starting llama.cpp on it."""

import hashlib
import os
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from tokenwalk.models.defaults import of_ollama
from tokenwalk.models.errors import InputError, TokenwalkError, reason
from tokenwalk.models.files.cache import CacheEntry, Facts
from tokenwalk.models.files.source import OLLAMA, USE_A_SERVER, canonical
from tokenwalk.models.gguf.process import Process
from tokenwalk.models.gguf.runtime import GgufModel
from tokenwalk.models.gguf.stores import DOWNLOADED, ollama_model, shards
from tokenwalk.models.gguf.vocabulary import read_vocabulary
from tokenwalk.models.model import Backend, Identity, ProgressCallback
from tokenwalk.models.onnx.machine import usable_cores, usable_memory
from tokenwalk.models.text.vocabulary import Vocabulary

BINDINGS = "llama-cpp-python==0.3.38"  # what the extra `gguf` installs
_BLOCK = 1 << 24  # bytes that are hashed between two reports


class GgufFile:
    def __init__(self, name: str, progress: ProgressCallback) -> None:
        self.name = name = canonical(name)
        if find_spec("llama_cpp") is None:
            raise TokenwalkError(f"a GGUF file needs tokenwalk's extra `gguf`. Install it with: {_install_command()}")
        self._entry, self._progress = CacheEntry(name), progress
        if name.startswith(OLLAMA):
            self._paths = [ollama_model(name).file]
        else:
            self._paths = list(map(Path, shards(name))) if os.path.isabs(name) else self._downloaded()
        self._stamps = _stamps(self._paths)
        for path in self._paths:
            _check_format(path)

    def vocabulary(self) -> Vocabulary:
        return read_vocabulary(self.name, str(self._paths[0]), self._report_loading)

    def vocabulary_digest(self) -> str:
        return self._remembered("tokens", lambda: self.vocabulary().digest)

    def run(self, threads: int | None) -> Backend:
        self._check_memory(sum(size for size, *_ in self._stamps))
        threads = threads or usable_cores()
        process = Process(
            self.name, "tokenwalk.models.gguf.weights:LlamaWeights", self.name, str(self._paths[0]), threads
        )
        process.start()  # so that it loads the weights while the vocabulary is read
        vocabulary = self.vocabulary()
        limits = process.call("limits", waiting=self._report_loading)
        self._remembered("tokens", lambda: vocabulary.digest)  # for a later `vocabulary_digest`
        identity = Identity(self.name, self.sha256(), limits.quantisation)
        model = GgufModel(identity, vocabulary, process, limits, threads, self._check_unchanged)
        if self.name.startswith(OLLAMA):
            model.can = replace(model.can, default_sampler=of_ollama(ollama_model(self.name).parameters))
        return model

    def _report_loading(self) -> None:
        self._progress(f"Loading {self.name}", 0, 0)

    def _check_unchanged(self) -> None:
        try:
            if _stamps(self._paths) == self._stamps:
                return
        except InputError:
            pass
        raise TokenwalkError(f"the file of {self.name} has changed since it was loaded: load it again")

    def _check_memory(self, size: int) -> None:
        memory = usable_memory()
        if size > memory and not Process(self.name, "tokenwalk.models.gguf.weights:Machine").call("has_gpu"):
            raise InputError(
                f"{self.name} needs {size / 1e9:,.1f} GB of memory, and there are {memory / 1e9:,.1f} GB here. ",
                *USE_A_SERVER,
            )

    def sha256(self) -> str:
        """Return the hash of the file, or of its shards in order. Ollama names a file by it."""
        if self.name.startswith(OLLAMA):
            return self._paths[0].name.removeprefix("sha256-")

        def read() -> str:
            digest, done, total = hashlib.sha256(), 0, sum(size for size, *_ in self._stamps)
            for path in self._paths:
                with path.open("rb") as file:
                    while block := file.read(_BLOCK):
                        digest.update(block)
                        done += len(block)
                        self._progress(f"Hashing {self.name}", done, total, once=True)
            return digest.hexdigest()

        return self._remembered("sha256", read)

    def _remembered(self, part: str, compute: Callable[[], str]) -> str:
        """Return a fact about the file, which is computed once for as long as the file stays as it is."""

        def build(folder: Path) -> Facts:
            value = compute()
            self._check_unchanged()
            return wanted | {"value": value}

        wanted = {"revision": repr(self._stamps)}
        return str(self._entry.ensure(part, wanted, build, self._progress)["value"])

    def _downloaded(self) -> list[Path]:
        owner, repository, first = self.name.split("/", 2)
        names = shards(first)

        def build(folder: Path) -> Facts:
            from tokenwalk.models.files.hub import Hub

            hub = Hub(f"{owner}/{repository}", None, self._entry.downloads, self._progress, main_file=names[0])
            if missing := [name for name in names if not hub.has(name)]:
                others = ", ".join(name for name in hub.sizes if name.lower().endswith(".gguf")) or "none"
                raise InputError(f"{hub.name} has no file {missing[0]}. Its GGUF files: {others:.600}")
            self._check_memory(sum(hub.sizes.get(name, 0) for name in names))
            for name in names:
                source = hub.file(name, needed=True)
                assert source
                try:
                    os.link(source.resolve(), folder / Path(name).name)
                except OSError:  # Hugging Face's own cache is on another disk
                    shutil.copyfile(source, folder / Path(name).name)
            return {"revision": hub.revision}

        self._entry.ensure(DOWNLOADED, {}, build, self._progress)
        return [self._entry.folder / DOWNLOADED / Path(name).name for name in names]


def _install_command() -> str:
    """Return a command that installs into this very environment, however tokenwalk itself was installed."""
    python = shlex.quote(sys.executable)
    return f"{python} -m pip install {BINDINGS}" if find_spec("pip") else f"uv pip install -p {python} {BINDINGS}"


def _stamps(paths: Sequence[Path]) -> list[tuple[int, int, int]]:
    """Return the size of each file, and what else changes when it is written or replaced."""
    try:
        return [(status.st_size, status.st_mtime_ns, status.st_ino) for status in map(os.stat, paths)]
    except OSError as error:
        raise InputError(f"cannot read {reason(error)}") from None


def _check_format(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"{path} is not a file")
    try:
        with path.open("rb") as file:
            start = file.read(32)
    except OSError as error:
        raise InputError(f"cannot read {reason(error)}") from None
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"{path} is only Git LFS's pointer to a GGUF file: run `git lfs pull` there")
    if not start.startswith(b"GGUF"):
        raise InputError(f"{path} is not a GGUF file: it " + (f"starts with {start[:16]!r}" if start else "is empty"))
