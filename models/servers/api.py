"""A server that draws whole replies: any OpenAI-compatible API, or one of the others when it is asked to."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from tokenwalk.models.defaults import DefaultSampler
from tokenwalk.models.errors import Option, TokenwalkError
from tokenwalk.models.model import Backend, Capabilities, Identity, Prediction, Query, Stop
from tokenwalk.models.recording import Paths
from tokenwalk.models.servers import remote
from tokenwalk.models.servers.dialect import Body, Dialect
from tokenwalk.models.servers.refusals import Refusal, Unfamiliar
from tokenwalk.models.servers.remote import Listed
from tokenwalk.models.text.labelled import SIZE, Labelled, Pieces, labelled
from tokenwalk.models.text.vocabulary import Vocabulary

if TYPE_CHECKING:  # its HTTP client is slow to import
    from tokenwalk.models.servers.transport import Transport

REVISION = "replies"  # such a server tells nothing of its weights
TOP = 5  # candidates that the app asks for; every API that gives any allows so many
REPLY_SECONDS = 600.0  # a whole reply may wait in the server's queue behind the others
NO_SUCH_ROUTE = (404, 405)  # HTTP's statuses
_NOTHING_HERE = (
    "This server only draws whole replies: the key for walks asks for some. "
    "Candidates are known only along those that came with logprobs."
)


class NeedsTokens(TokenwalkError):
    """The job cannot run on such a server. It is no `InputError`, which a job may take for the fault of one row."""

    status = 2

    @classmethod
    def on(cls, model: Backend) -> "NeedsTokens":
        return cls(
            f"{model.identity.name} only draws whole replies, and this job needs the model's own tokens. "
            "It can run complete, odds, and why with a check; for the rest, give ",
            Option("model"),
            " a local model, llama-server, vLLM or Ollama",
        )


class ServerModels(NamedTuple):
    """What asking a server for its list of models has shown."""

    dialect: Dialect
    models: Sequence[Listed]
    prefixes: tuple[str, ...]  # what may stand before OpenAI's routes, the likeliest first
    refusal: Refusal | None = None  # why there is no list

    def no_model(self, url: str) -> TokenwalkError:
        """Return the error for a server that lists no model, when the user has named none either."""
        if self.refusal is None:
            return TokenwalkError(f"{url} has no model")
        doubt = ". It may be no model server: check the address and the port" * isinstance(self.refusal, Unfamiliar)
        advice = ". If it only keeps no list of models, name one with ", Option("served")
        return TokenwalkError(*self.refusal.args, doubt, *advice)


class Api:
    """As a `Backend` it knows only what its replies have told, which is of use to the app and to no other job."""

    vocabulary: Vocabulary
    context = room = 1 << 30
    batch = 64

    def __init__(
        self, transport: "Transport", found: ServerModels, served: str | None, dialects: Sequence[Dialect]
    ) -> None:
        """`dialects` are all that are known, so that a request which is written for another server can be told."""
        self.transport, self.dialect, self._found, self._dialects = transport, found.dialect, found, dialects
        self._prefixes = found.prefixes
        self._default_samplers: dict[str, DefaultSampler | None] = {}
        self._served = None if served is None else self._listed(served).id
        self.identity = Identity(
            transport.url, f"{REVISION} {self._served or ''}".strip(), "server", served=self._served
        )
        only = self._served or (found.models[0].id if len(found.models) == 1 else "")
        self.can = Capabilities(
            top=TOP,
            raw_logits=False,
            whole_replies=True,
            default_sampler=self.default_sampler(only) if only else None,
            server=self.dialect.name,
            served=only,
        )
        self.pieces, self.paths = Pieces(SIZE), Paths([])  # of the app's tree
        self.vocabulary = Labelled.of(self.pieces, self._encode, labelled)
        self.has_tree = False  # the app sets it

    def served(self, requested: object) -> str:
        """Return the model to ask: the one that the user chose, or else the request's own, or else the only one."""
        models = self._found.models
        if self._served:
            return self._served
        if isinstance(requested, str) and len(models) != 1:
            return self._listed(requested).id
        if not models:
            raise self._found.no_model(self.transport.url)
        if isinstance(requested, str) and models[0].id.endswith(f"/{requested}"):  # Gemini lists "models/NAME"
            return requested
        return remote.choose(self.transport.url, models, None).id

    def _listed(self, name: str) -> Listed:
        """A hosted API's list may be a catalogue, or lack the user's deployments, so a name is trusted there."""
        if self.dialect.lists_all_models:
            return remote.choose(self.transport.url, self._found.models, name)
        return Listed(name)

    def default_sampler(self, model: str) -> DefaultSampler | None:
        if model not in self._default_samplers:
            self._default_samplers[model] = None
            with suppress(Refusal):  # a proxy may pass only OpenAI's routes
                self._default_samplers[model] = self.dialect.default_sampler(self.transport, self._listed(model))
        return self._default_samplers[model]

    def written_for(self, request: Body) -> Dialect | None:
        """Return the other kind of server that a request is written for, if this one would ignore its keys."""
        others = (each for each in self._dialects if each is not self.dialect)
        return next((each for each in others if request.keys() & set(each.private_keys)), None)

    def ask(self, body: Body) -> Body:
        """Send one request for replies, and return the response. Any thread may call this."""
        first_refusal = None
        for prefix in self._prefixes:
            path, sent = self.dialect.addressed(body, prefix)
            try:
                response = self.transport.ask_once(path, Body, sent, REPLY_SECONDS)
            except Refusal as refusal:
                if refusal.code not in NO_SUCH_ROUTE:
                    raise
                first_refusal = first_refusal or refusal
            else:
                self._prefixes = (prefix,)
                return response
        assert first_refusal
        raise first_refusal

    def predict(self, queries: Sequence[Query], stop: Stop) -> list[Prediction]:
        self._refuse_a_job()
        return self.paths.predict(queries, stop, len(self.vocabulary), _NOTHING_HERE)

    def _encode(self, text: str, *, special: bool, opening: bool) -> list[int]:
        self._refuse_a_job()
        return self.pieces.encode(text, special=special)

    def _refuse_a_job(self) -> None:
        if self.has_tree:
            return
        if (refusal := self._found.refusal) and not isinstance(refusal, Unfamiliar):
            raise refusal  # with the right key, it may well be a server that can be stepped
        raise NeedsTokens.on(self)
