"""A local model from its name, downloading and exporting whatever the cache lacks."""

from dataclasses import asdict, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tokenwalk.models.defaults import DefaultSampler
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.families import family_of
from tokenwalk.models.families.config import Shape
from tokenwalk.models.files.cache import Facts
from tokenwalk.models.files.checkpoint import Checkpoint
from tokenwalk.models.files.source import USE_A_SERVER, read_json
from tokenwalk.models.files.tokenizer import VOCABULARY_VERSION, prepare_vocabulary, read_vocabulary
from tokenwalk.models.model import Backend, Identity, ProgressCallback
from tokenwalk.models.onnx.machine import usable_cores, usable_memory
from tokenwalk.models.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tokenwalk.models.families.family import Family

_BYTES = {"fp32": 4.0, "int8": 1.125}  # for each weight; int8 has a scale for every 32
# Raise this when every graph's inputs or outputs change. All exports are rebuilt, and saved trees keep their logprobs.
_INTERFACE = {"interface": 3}


class LocalFiles:
    """A model's cache entry. Making one reads the config, so a model that cannot run is refused before its weights."""

    def __init__(self, name: str, progress: ProgressCallback) -> None:
        self._checkpoint = checkpoint = Checkpoint(name, progress)
        self.name, self.entry, self._progress = checkpoint.name, checkpoint.entry, progress
        self._facts = self._vocabulary_facts()
        self.revision = checkpoint.revision = str(self._facts["revision"])
        self.shape = Shape(*(self._facts["architecture"][field.name] for field in fields(Shape)))

    def vocabulary(self) -> Vocabulary:
        return read_vocabulary(self.entry.folder / "vocabulary")

    def run(self, precision: str, threads: int | None) -> Backend:
        facts = self.export(precision)
        self._progress(f"Loading {self.name}", 0, 0)
        from tokenwalk.models.onnx.runtime import LocalModel

        model = LocalModel(
            Identity(self.name, _revision_of(facts), precision),
            self.vocabulary(),
            self.shape,
            self.entry.folder / precision / "model.onnx",
            (self.entry.folder / "fp32" / "weights.bin", facts["embedding_offset"]),
            threads or usable_cores(),
        )
        model.can = replace(model.can, default_sampler=self.default_sampler(model.vocabulary))
        return model

    def default_sampler(self, vocabulary: Vocabulary) -> DefaultSampler | None:
        """Only a conversation takes it, so it is not fetched for a model without a chat template."""
        return self._checkpoint.default_sampler() if vocabulary.chat_template else None

    def export(self, precision: str) -> Facts:
        def build_fp32(folder: Path) -> Facts:
            from tokenwalk.models.onnx.export import export

            source = self._checkpoint.source()
            config = self._family.config_type.read(self._facts["config"], self.name)
            return export(source, self._family, config, folder, self._progress) | _INTERFACE

        self._check_memory(precision)
        wanted = {"revision": self.revision, "version": self._family.version} | _INTERFACE
        facts = self.entry.ensure("fp32", wanted, build_fp32, self._progress)
        if precision == "int8":
            self._quantise(facts)
        return facts

    def _quantise(self, export: Facts) -> None:
        wanted = {"revision": _revision_of(export)} | _INTERFACE

        def build(folder: Path) -> Facts:
            from tokenwalk.models.onnx.int8 import quantize

            quantize(self.entry.folder / "fp32", folder, export, f"Quantising {self.name} to int8", self._progress)
            return wanted

        self.entry.ensure("int8", wanted, build, self._progress)

    @cached_property
    def _family(self) -> "type[Family[Any]]":
        return family_of(self._facts["architecture"]["family"], self.name)

    def _vocabulary_facts(self) -> Facts:
        def build(folder: Path) -> Facts:
            source = self._checkpoint.source()
            if not (options := read_json(source, "config.json", needed=True)):
                raise InputError(f"{self.name} has no config.json, so it does not run here. ", *USE_A_SERVER)
            shape = family_of(options.get("model_type"), self.name).config_type.read(options, self.name).shape()
            prepare_vocabulary(source, shape.vocabulary, folder)
            architecture = asdict(shape) | {"family": options["model_type"]}
            return {"revision": source.revision, "architecture": architecture, "config": options} | version

        checkpoint, version = self._checkpoint, {"version": VOCABULARY_VERSION}
        cached = self.entry.facts("vocabulary", checkpoint.revision)
        if cached and cached.get("version") == VOCABULARY_VERSION:
            return cached
        if checkpoint.revision is None:  # stay with the revision that is exported
            checkpoint.revision = (cached or self.entry.facts("fp32", None) or {}).get("revision")
        wanted = version | ({"revision": checkpoint.revision} if checkpoint.revision else {})
        return self.entry.ensure("vocabulary", wanted, build, self._progress)

    @property
    def weights(self) -> int:
        """How many are in memory. An untied embedding stays on disk."""
        shape = self.shape
        attention = 2 * (shape.heads + shape.kv_heads) * shape.head_size
        return shape.width * (shape.layers * (attention + self._family.mlp_matrices * shape.inner) + shape.vocabulary)

    def _check_memory(self, precision: str) -> None:
        weights, memory = self.weights, usable_memory()
        needed = {kind: weights * size for kind, size in _BYTES.items()}
        if needed[precision] > memory:
            in_int8 = (Option("precision"), f" int8 needs {needed['int8'] / 1e9:,.1f} GB.")
            raise InputError(
                f"{self.name} has {weights / 1e9:,.1f} billion weights, which need {needed[precision] / 1e9:,.1f} GB "
                f"of memory in {precision}, and there are {memory / 1e9:,.1f} GB here. ",
                *(in_int8 if needed["int8"] <= memory else USE_A_SERVER),
            )


def _revision_of(export: Facts) -> str:
    """Return the revision that trees record. It is marked where an earlier export gave other logprobs.

    Saved trees hold these strings, and the mark keeps a tree from mixing the logprobs of two exports.
    """
    edition = export["version"] + export["misread_before"]
    return str(export["revision"]) if edition == 1 else f"{export['revision']}+{edition}"
