"""A server that draws whole replies: any OpenAI-compatible API, or one of the others when it is asked to."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from tokenwalk.models.errors import InputError, Option, TokenwalkError
from tokenwalk.models.model import Capabilities, Identity, Model, Prediction, Query, Stop
from tokenwalk.models.recording import Paths
from tokenwalk.models.servers import remote
from tokenwalk.models.servers.remote import Listed
from tokenwalk.models.text.labelled import SIZE, Labelled, Pieces, labelled
from tokenwalk.models.text.vocabulary import Vocabulary

if TYPE_CHECKING:  # its HTTP client is slow to import
    from tokenwalk.models.servers.transport import Transport

REVISION = "replies"  # such a server tells nothing of its weights
TOP = 5  # candidates that the app asks for; every API that gives any allows so many
_NOTHING_HERE = (
    "This server only draws whole replies: the key for walks asks for some. "
    "Candidates are known only along those that came with logprobs."
)


class NeedsTokens(TokenwalkError):
    """The job cannot run on such a server. It is no `InputError`, which a job may take for the fault of one row."""

    status = 2

    @classmethod
    def on(cls, model: Model) -> "NeedsTokens":
        return cls(
            f"{model.identity.name} only draws whole replies, and this job needs the model's own tokens. "
            "It can run complete, odds, and why with a check; for the rest, give ",
            Option("model"),
            " a local model, llama-server, vLLM or Ollama",
        )


class Api:
    """As a `Model` it knows only what its replies have told, which is of use to the app and to no other job."""

    vocabulary: Vocabulary
    context = room = 1 << 30
    batch = 64
    can = Capabilities(top=TOP, raw_logits=False, whole_replies=True)

    def __init__(self, transport: "Transport", kind: str, models: Sequence[Listed], served: str | None) -> None:
        """`kind` is "llama-server", "vLLM", "Ollama", "SGLang", or empty for any other."""
        self.transport, self.kind, self._models = transport, kind, models
        self._served = None if served is None else remote.choose(transport.url, models, served).id
        self.identity = Identity(
            transport.url, f"{REVISION} {self._served or ''}".strip(), "server", served=self._served
        )
        self.pieces, self.paths = Pieces(SIZE), Paths([])  # of the app's tree
        self.vocabulary = Labelled.of(self.pieces, self._encode, labelled)
        self.has_tree = False  # the app sets it

    def served(self, requested: object) -> str:
        """Return the model to ask: the one that the user chose, or else the request's own, or else the only one."""
        if self._served is None and isinstance(requested, str):
            with suppress(InputError):
                return remote.choose(self.transport.url, self._models, requested).id
        named = requested if isinstance(requested, str) and len(self._models) > 1 else None
        return self._served or remote.choose(self.transport.url, self._models, named).id

    def predict(self, queries: Sequence[Query], stop: Stop) -> list[Prediction]:
        self._refuse_a_job()
        return self.paths.predict(queries, stop, len(self.vocabulary), _NOTHING_HERE)

    def _encode(self, text: str, *, special: bool, opening: bool) -> list[int]:
        self._refuse_a_job()
        return self.pieces.encode(text, special=special)

    def _refuse_a_job(self) -> None:
        if not self.has_tree:
            raise NeedsTokens.on(self)
