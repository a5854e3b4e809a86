"""A local model from its name, downloading and exporting whatever the cache lacks."""

import os
from dataclasses import asdict
from pathlib import Path

from tokenwalk.models.families.architecture import Architecture, read_architecture
from tokenwalk.models.files.cache import Entry, Facts
from tokenwalk.models.files.source import PINNED, Folder, Hub, Source, canonical, read_json
from tokenwalk.models.files.tokenizer import prepare_vocabulary, read_vocabulary
from tokenwalk.models.model import Identity, Model, Progress
from tokenwalk.models.text.vocabulary import Vocabulary


class LocalFiles:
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

    def run(self, precision: str, threads: int | None) -> Model:
        facts = self.export(precision)
        self._progress(f"Loading {self.name}", 0, 0)
        from tokenwalk.models.onnx.runtime import LocalModel, usable_cores

        return LocalModel(
            Identity(self.name, self.revision, precision),
            self.vocabulary(),
            self.shape,
            self.entry.folder / precision / "model.onnx",
            (self.entry.folder / "fp32" / "weights.bin", facts["embedding_offset"]),
            threads or usable_cores(),
        )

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
