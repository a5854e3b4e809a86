"""A model's files by its name, beside what the cache has made of them."""

import os
from pathlib import Path

from tokenwalk.models.defaults import GENERATION_CONFIG, DefaultSampler, of_generation_config
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.files.cache import CacheEntry, Facts
from tokenwalk.models.files.source import PINNED, Folder, Source, canonical, read_json
from tokenwalk.models.files.tokenizer import VOCABULARY_VERSION, prepare_vocabulary, read_vocabulary
from tokenwalk.models.model import ProgressCallback
from tokenwalk.models.text.vocabulary import Vocabulary


class Checkpoint:
    def __init__(self, name: str, progress: ProgressCallback) -> None:
        self.name = name = canonical(name)
        self.entry = CacheEntry(name)
        self.progress = progress
        folder = Folder(name) if os.path.isabs(name) else None
        self.revision = folder.revision if folder else PINNED.get(name, (name, None))[1]  # None is today's
        self._source: Source | TokenwalkError | None = folder

    def source(self) -> Source:
        """The files, which are looked up at most once."""
        if self._source is None:
            from tokenwalk.models.files.hub import Hub

            try:
                self._source = Hub(self.name, self.revision, self.entry.downloads, self.progress)
            except TokenwalkError as error:
                self._source = error
        if isinstance(self._source, TokenwalkError):
            raise self._source
        return self._source

    def default_sampler(self) -> DefaultSampler:
        """Return the settings in the model's generation_config.json, which is cached once it has been fetched."""

        def build(folder: Path) -> Facts:
            source = self.source()
            return {"revision": source.revision, "config": read_json(source, GENERATION_CONFIG)}

        wanted = {"revision": self.revision} if self.revision else {}
        try:
            return of_generation_config(self.entry.ensure("sampler", wanted, build, self.progress)["config"])
        except TokenwalkError:  # offline, with a cache that lacks it. The model itself can still run.
            return DefaultSampler(GENERATION_CONFIG, None)


def vocabulary_of(name: str, progress: ProgressCallback) -> Vocabulary:
    """The vocabulary of a model that runs elsewhere, whatever its family and size."""
    checkpoint = Checkpoint(name, progress)
    entry, revision = checkpoint.entry, checkpoint.revision

    def build(folder: Path) -> Facts:
        source = checkpoint.source()
        config = read_json(source, "config.json")
        size = (config["text_config"] if isinstance(config.get("text_config"), dict) else config).get("vocab_size")
        prepare_vocabulary(source, size, folder)
        return {"revision": source.revision} | wanted

    if (entry.facts("vocabulary", revision) or {}).get("version") == VOCABULARY_VERSION:
        return read_vocabulary(entry.folder / "vocabulary")
    wanted = {"version": VOCABULARY_VERSION} | ({"revision": revision} if revision else {})
    entry.ensure("tokenizer", wanted, build, progress)
    return read_vocabulary(entry.folder / "tokenizer")
