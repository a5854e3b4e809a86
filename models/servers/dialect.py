"""How one kind of server departs from OpenAI's API. Each kind has a subclass in its own file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tokenwalk.models.defaults import DefaultSampler
from tokenwalk.models.model import Backend, ProgressCallback
from tokenwalk.models.servers.remote import Listed
from tokenwalk.models.text.chat import Chat

if TYPE_CHECKING:  # its HTTP client is slow to import
    from tokenwalk.models.servers.transport import Transport

Body = dict[str, Any]
# Its arguments are the server, the chosen model, the name of a tokenizer if one was given, and where progress goes.
SteppedClass = Callable[["Transport", Listed, str | None, ProgressCallback], Backend]


class Dialect:
    """This base class is OpenAI's API itself, and so stands for any server that is not recognised."""

    name = "an OpenAI-compatible API"
    project: str | None = None  # whose spelling of a sampler it takes, as in `tokenwalk sampler`; None is OpenAI's
    lists_all_models = False  # if so, a model that it does not list is refused before any request
    length_keys: tuple[str, ...] = ("max_tokens", "max_completion_tokens")  # that it reads, the usual one first
    private_keys: tuple[str, ...] = ()  # that mark a request as written for it, and that other servers ignore
    takes_n = True  # whether one request can ask for several replies
    counts_logprobs_of_text = True  # whether a plain text's `logprobs` is a number of candidates, and not a switch
    repeats_prefill = False  # whether a continued reply comes back with its start
    logprobs_follow_temperature = False  # if so, they are the model's own only at temperature 1

    def recognises(self, transport: Transport, models: Sequence[Listed]) -> bool:
        return False

    def stepped_class(self) -> SteppedClass | None:
        """Return the class that makes the server a model with each next token's logprobs, if it can be one."""
        return None

    def default_sampler(self, transport: Transport, listed: Listed) -> DefaultSampler | None:
        """Return the settings that it gives a request which has none, if it tells them."""
        return None

    def continuing(self, request: Body) -> Body | None:
        """Return the request in the form that makes it go on with a last turn of the assistant's, if there is one."""
        return request if request.get("continue_final_message") else None

    def check(self, chat: Chat) -> None:
        """Refuse a conversation that it would answer as if it were another."""

    def addressed(self, body: Body, prefix: str) -> tuple[str, Body]:
        """Return the path and the body to send, or refuse a key that it would ignore.

        `body` is flat, as OpenAI's are. `prefix` is what stands before OpenAI's routes on this server, such as "/v1".
        """
        return prefix + ("/chat/completions" if "messages" in body else "/completions"), body
