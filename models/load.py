"""From a model's name to the back end that runs it."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.files.source import DEFAULT, OLLAMA, canonical, is_gguf, is_table, is_url
from tokenwalk.models.model import Backend, Identity, ProgressCallback, silent
from tokenwalk.models.onnx.local import LocalFiles
from tokenwalk.models.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from tokenwalk.models.gguf.file import GgufFile

PRECISIONS = ("fp32", "int8")


@dataclass(frozen=True)
class Choice:
    """Which model to run, and how."""

    name: str = DEFAULT
    precision: str = "fp32"
    threads: int | None = None
    named: bool = True  # whether a server gets the key: not if a saved file chose it, or the key is another host's
    served: str | None = None  # which of a server's models
    tokenizer: str | None = None  # the model whose vocabulary a server's has
    source: str | None = field(default=None, repr=False)  # see `Identity`
    whole_replies: bool = False  # have the server draw them, even if it could be stepped
    requests_name_model: bool = False  # a server then needs neither `served` nor a list of its models

    @classmethod
    def of(cls, model: Identity, threads: int | None) -> "Choice":
        """The model that a saved tree was made with."""
        precision = model.precision if model.precision in PRECISIONS or model.source else "fp32"
        return cls(model.name, precision, threads, False, model.served, model.tokenizer, model.source)

    def beside(self, name: str) -> "Choice":
        """Return these options for another model of the same run. The key stays with this model's host."""
        is_elsewhere = is_url(self.name) and is_url(name) and _host(name) != _host(self.name)
        return replace(self, name=name, named=self.named and not is_elsewhere)

    @property
    def key(self) -> str | None:
        return (os.environ.get("TOKENWALK_API_KEY") or None) if self.named else None


def _host(url: str) -> list[str]:
    """Return the scheme, and the host with its port."""
    return url.lower().split("/")[:3]


def check_precision(name: str, precision: str | None) -> None:
    """For a precision that the user asked for along with this model."""
    if is_table(name) and precision == "int8":
        raise InputError(Option("precision"), " does not apply to a table")
    if is_gguf(name) and precision == "int8":
        raise InputError(Option("precision"), " does not apply to a GGUF file, which has its own quantisation")
    if is_url(name) and precision == "int8":
        raise InputError(Option("precision"), " applies to local models; a server has its own")


def load_vocabulary(choice: Choice, progress: ProgressCallback = silent) -> Vocabulary:
    if choice.source is not None or is_table(choice.name) or is_url(choice.name):
        return load_model(choice, progress).vocabulary
    return (_gguf_file if is_gguf(choice.name) else LocalFiles)(choice.name, progress).vocabulary()


def vocabulary_digest(choice: Choice, progress: ProgressCallback = silent) -> str:
    """Return the digest that two models share if they have one vocabulary. No weights are loaded."""
    if choice.source is None and is_gguf(choice.name):
        return _gguf_file(choice.name, progress).vocabulary_digest()
    return load_vocabulary(choice, progress).digest


def load_model(choice: Choice, progress: ProgressCallback = silent) -> Backend:
    if choice.source is not None:  # a file can give such a model any name, so the name is never looked up
        from tokenwalk.models.recording import RECORDED, RecordedModel
        from tokenwalk.models.table import TableModel

        return (RecordedModel if choice.precision == RECORDED else TableModel)(choice.name, choice.source)
    if choice.tokenizer and is_gguf(choice.tokenizer):
        raise InputError(Option("tokenizer"), " takes a Hub id or a folder; give a GGUF file as ", Option("model"))
    if is_url(choice.name):
        from tokenwalk.models.servers.kinds import connect

        return connect(
            choice.name,
            choice.key,
            progress,
            choice.served,
            choice.tokenizer,
            whole_replies=choice.whole_replies,
            requests_name_model=choice.requests_name_model,
        )
    if choice.served or choice.tokenizer:
        raise InputError(Option("served" if choice.served else "tokenizer"), " applies to a model on a server")
    if is_table(choice.name):
        from tokenwalk.models.table import TableModel, read_table

        name = canonical(choice.name)
        return TableModel(name, read_table(name))
    if is_gguf(choice.name):
        return _gguf_file(choice.name, progress).run(choice.threads)
    return LocalFiles(choice.name, progress).run(choice.precision, choice.threads)


def template_caveat(choice: Choice) -> str:
    """Return a sentence on how the program that the model came from would write a chat otherwise, if it would."""
    if choice.source is None and choice.name.lower().startswith(OLLAMA):
        from tokenwalk.models.gguf.stores import ollama_model

        with suppress(InputError):  # loading it says what is wrong
            return ollama_model(canonical(choice.name)).caveat
    return ""


def fetch(choice: Choice, progress: ProgressCallback = silent) -> None:
    """Put everything in the cache that a later start needs."""
    if is_gguf(choice.name):
        check_precision(choice.name, choice.precision)
        _gguf_file(choice.name, progress).sha256()
    else:
        files = LocalFiles(choice.name, progress)
        files.export(choice.precision)
        files.default_sampler(files.vocabulary())


def _gguf_file(name: str, progress: ProgressCallback) -> "GgufFile":
    from tokenwalk.models.gguf.file import GgufFile

    return GgufFile(name, progress)
