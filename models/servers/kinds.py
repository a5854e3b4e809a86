"""From a URL to the kind of server that answers there, and to where its routes are."""

from typing import Any
from urllib.parse import urlsplit

import msgspec

from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.files.source import canonical
from tokenwalk.models.model import Backend, ProgressCallback
from tokenwalk.models.servers.api import Api, ServerModels
from tokenwalk.models.servers.dialect import Dialect
from tokenwalk.models.servers.llama_cpp import LlamaServerDialect
from tokenwalk.models.servers.ollama import OllamaDialect
from tokenwalk.models.servers.refusals import Busy, Refusal, Unfamiliar
from tokenwalk.models.servers.remote import Listed, ModelList, choose
from tokenwalk.models.servers.sglang import SglangDialect
from tokenwalk.models.servers.transport import Transport
from tokenwalk.models.servers.vllm import VllmDialect

# Ollama comes last, since recognising it takes a request.
DIALECTS: list[Dialect] = [SglangDialect(), LlamaServerDialect(), VllmDialect(), OllamaDialect()]

_V1 = "/v1"


def connect(
    url: str,
    key: str | None,
    progress: ProgressCallback,
    served: str | None = None,
    tokenizer: str | None = None,
    *,
    whole_replies: bool = False,
    requests_name_model: bool = False,
) -> Backend:
    """Return a model that is stepped if the server allows that, and otherwise one that draws whole replies.

    With `whole_replies`, any server draws them. A server that lists no models will do if `served` or the requests
    name one.
    """
    transport = Transport(canonical(url), key)
    progress(f"Connecting to {transport.url}", 0, 0)
    found = _find(transport, _prefixes(url))
    if not found.models and served is None and not requests_name_model:
        raise found.no_model(transport.url)
    if not whole_replies and (stepped := found.dialect.stepped_class()):
        return stepped(transport, choose(transport.url, found.models, served), tokenizer, progress)
    if tokenizer and not whole_replies:
        raise InputError(Option("tokenizer"), f" is not for {transport.url}, which only draws whole replies")
    return Api(transport, found, served, DIALECTS)


def _prefixes(url: str) -> tuple[str, ...]:
    """Return what may stand between the canonical URL and OpenAI's routes. OpenAI's own client takes the first."""
    return (_V1,) if url.rstrip("/").endswith(_V1) else ("", _V1)


def _find(transport: Transport, prefixes: tuple[str, ...]) -> ServerModels:
    """Look for the list of models. Where there is none, the first request for a reply finds the prefix."""
    is_bare_host = not urlsplit(transport.url).path  # as people give the address of a server of their own
    refusals: dict[str, Refusal] = {}
    fallback: ServerModels | None = None
    for prefix in reversed(prefixes) if is_bare_host else prefixes:
        try:
            models = _models(transport, prefix)
        except Busy:
            raise
        except Refusal as refusal:
            refusals[prefix] = refusal
            continue
        if prefix == _V1:
            dialect = next((each for each in DIALECTS if each.recognises(transport, models)), Dialect())
            return fallback if fallback and type(dialect) is Dialect else ServerModels(dialect, models, (prefix,))
        fallback = ServerModels(Dialect(), models, (prefix,))
        if not any(model.owned_by == LlamaServerDialect.owner for model in models):  # it answers with and without /v1
            break
    if fallback:
        return fallback
    # A server that refuses the list for a reason, such as a missing header, does have its routes there.
    likeliest_first = tuple(sorted(prefixes, key=lambda prefix: isinstance(refusals[prefix], Unfamiliar)))
    telling = next((each for each in refusals.values() if not isinstance(each, Unfamiliar)), None)
    return ServerModels(Dialect(), [], likeliest_first, telling or next(iter(refusals.values())))


def _models(transport: Transport, prefix: str) -> list[Listed]:
    path = f"{prefix}/models"
    listed: Any = transport.ask(path, object)
    is_bare = isinstance(listed, list) and bool(listed)  # as Together gives it
    try:
        return msgspec.convert({"data": listed} if is_bare else listed, ModelList).data or []
    except msgspec.ValidationError as error:
        raise transport.malformed(path, str(error)) from None
