"""From a model's name to a running model, downloading and exporting whatever the cache lacks."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

from tokenwalk.models.errors import InputError
from tokenwalk.models.families.architecture import Architecture, read_architecture
from tokenwalk.models.files.cache import Entry, Facts
from tokenwalk.models.files.source import DEFAULT, PINNED, Folder, Hub, Source, canonical, is_url, read_json
from tokenwalk.models.model import Identity, Model, Progress, silent
from tokenwalk.models.text.tokenizer import prepare_vocabulary, read_vocabulary
from tokenwalk.models.text.vocabulary import Vocabulary

PRECISIONS = ("fp32", "int8")


@dataclass(frozen=True)
class Choice:
    """Which model to run, and how."""

    name: str = DEFAULT
    precision: str = "fp32"
    threads: int | None = None
    named: bool = True  # false if a saved file chose it, not the user: a server then gets no key

    @classmethod
    def of(cls, model: Identity, threads: int | None) -> "Choice":
        """The model that a saved tree was made with."""
        return cls(model.name, model.precision if model.precision in PRECISIONS else "fp32", threads, named=False)

    @property
    def key(self) -> str | None:
        return (os.environ.get("TOKENWALK_API_KEY") or None) if self.named else None


def check_precision(name: str, precision: str | None) -> None:
    """For a precision that the user asked for along with this model."""
    if is_url(name) and precision == "int8":
        raise InputError("--precision applies to local models; a server has its own")


def load_vocabulary(choice: Choice, progress: Progress = silent) -> Vocabulary:
    if is_url(choice.name):
        return load_model(choice, progress).vocabulary
    return _Files(choice.name, progress).vocabulary()


def load_model(choice: Choice, progress: Progress = silent) -> Model:
    if is_url(choice.name):
        from tokenwalk.models.servers.llama_cpp import connect

        return connect(canonical(choice.name), choice.key, progress)
    files = _Files(choice.name, progress)
    facts = files.export(choice.precision)
    progress(f"Loading {files.name}", 0, 0)
    from tokenwalk.models.onnx.runtime import LocalModel, usable_cores

    return LocalModel(
        Identity(files.name, files.revision, choice.precision),
        files.vocabulary(),
        files.shape,
        files.entry.folder / choice.precision / "model.onnx",
        (files.entry.folder / "fp32" / "weights.bin", facts["embedding_offset"]),
        choice.threads or usable_cores(),
    )


def fetch(choice: Choice, progress: Progress = silent) -> None:
    """Put everything in the cache that a later start needs."""
    _Files(choice.name, progress).export(choice.precision)


class _Files:
    """A model's cache entry. Making one reads the config, so a model that cannot run is refused before its weights."""

    def __init__(self, name: str, progress: Progress) -> None:
        self.name = name = canonical(name)
        self.entry = Entry(name)
        self._progress = progress
        self._folder = Folder(name) if os.path.isabs(name) else None
        wanted = self._folder.revision if self._folder else PINNED.get(name, (name, None))[1]
        facts = self.entry.ensure("vocabulary", wanted, self._build_vocabulary, progress)
        self.revision: str = facts["revision"]
        self.shape = Architecture(**facts["architecture"])

    def vocabulary(self) -> Vocabulary:
        return read_vocabulary(self.entry.folder / "vocabulary")

    def export(self, precision: str) -> Facts:
        def build_fp32(folder: Path) -> Facts:
            from tokenwalk.models.onnx.export import export

            return export(self._source(self.revision), self.shape, folder, self._progress)

        def build_int8(folder: Path) -> Facts:
            from tokenwalk.models.onnx.int8 import quantize

            label = f"Quantising {self.name} to int8"
            quantize(self.entry.folder / "fp32", folder, facts, label, self._progress)
            return {"revision": self.revision}

        facts = self.entry.ensure("fp32", self.revision, build_fp32, self._progress)
        if precision == "int8":
            self.entry.ensure("int8", self.revision, build_int8, self._progress)
        return facts

    def _source(self, revision: str | None) -> Source:
        return self._folder or Hub(self.name, revision, self.entry.downloads, self._progress)

    def _build_vocabulary(self, folder: Path) -> Facts:
        source = self._source(None)
        shape = read_architecture(read_json(source, "config.json"), self.name)
        prepare_vocabulary(source, shape.vocabulary, folder)
        return {"revision": source.revision, "architecture": asdict(shape)}
