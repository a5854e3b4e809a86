"""A model behind llama.cpp's llama-server: everything that is sent to it and read from it."""

import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any
from urllib.parse import urlencode

import msgspec
from msgspec import Meta, Struct

from tokenwalk.models import defaults
from tokenwalk.models.errors import InputError, Option, TokenwalkError
from tokenwalk.models.model import Capabilities, Identity, Prediction, ProgressCallback, Query, Stop
from tokenwalk.models.noise import noise_of
from tokenwalk.models.servers import remote
from tokenwalk.models.servers.dialect import Body, Dialect, SteppedClass
from tokenwalk.models.servers.remote import Context, Listed, ModelList, Token
from tokenwalk.models.servers.transport import Reply, Transport
from tokenwalk.models.text.chat import Chat, Message
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

TOP_N = 100
MOST_AT_ONCE = 8  # requests, however many slots the server has

_PIECES_AT_ONCE = 32_768
_CACHE_FULL = "Context size has been exceeded"  # the slots share one cache, and other requests fill it for now
_END_BANNED = "EOG tokens cannot be banned"  # its refusal of a request that also has a grammar
_ANY_TEXT = "root ::= .*"
_BRACKETED = re.compile(rb"<.+>|\[.+\]")
_FALLBACK_TURN = "<|im_start|>"  # for a model without a chat template, the server reports one that uses this


class _Slot(Struct):
    n_ctx: Context
    params: dict[str, Any] = {}


class _Props(Struct):
    default_generation_settings: _Slot
    total_slots: Annotated[int, Meta(ge=1)]
    eos_token: str
    model_path: str | None = None
    chat_template: str | None = None
    model_ftype: str | None = None


class _Weights(Struct):
    n_vocab: Annotated[int, Meta(ge=1, le=remote.LARGEST_VOCABULARY)]
    n_params: int
    size: int


class _Tokens(Struct):
    tokens: list[Token]


class _Piece(Struct):
    id: int
    piece: str | list[Annotated[int, Meta(ge=0, le=255)]]


class _Pieces(Struct):
    tokens: list[_Piece]


class _Prompt(Struct):
    prompt: str


class _Candidate(Struct):
    id: Token
    logprob: float


class _Place(Struct):
    top_logprobs: list[_Candidate]


class _Completion(Struct):
    model: str
    completion_probabilities: Annotated[list[_Place], Meta(min_length=1)]


class _Bias(Struct):
    token: Token
    bias: float | None  # null bans it


class _Settings(Struct):
    logit_bias: list[_Bias]


class _Echo(Struct):
    generation_settings: _Settings


@dataclass(frozen=True)
class _Route:
    """The way to one model. A router needs its name in every request, and a plain server ignores it."""

    transport: Transport
    model: str

    def ask(self, path: str, shape: type[Reply], body: Mapping[str, Any], **how: Any) -> Reply:
        return self.transport.ask(path, shape, {"model": self.model, **body}, **how)


class LlamaServerDialect(Dialect):
    name = project = "llama-server"
    owner = "llamacpp"  # in its list of models
    lists_all_models = repeats_prefill = True

    def recognises(self, transport: Transport, models: Sequence[Listed]) -> bool:
        return any(model.owned_by == self.owner for model in models)

    def stepped_class(self) -> SteppedClass:
        return LlamaServer

    def default_sampler(self, transport: Transport, listed: Listed) -> defaults.DefaultSampler:
        return defaults.of_llama_server(_props(transport, listed).default_generation_settings.params)

    def continuing(self, request: Body) -> Body:
        return request


def _props(transport: Transport, listed: Listed) -> _Props:
    if listed.status is None:
        return transport.ask("/props", _Props)
    return transport.ask(f"/props?{urlencode({'model': listed.id})}", _Props, slow=True)  # a router loads the model


class LlamaServer:
    def __init__(self, transport: Transport, listed: Listed, tokenizer: str | None, progress: ProgressCallback) -> None:
        if tokenizer:
            raise InputError(Option("tokenizer"), " is not for llama-server, which gives its own vocabulary")
        transport.busy_phrases = (_CACHE_FULL,)
        self._transport, self._route = transport, _Route(transport, listed.id)
        routed = listed.status is not None
        props = _props(transport, listed)
        if routed:  # it has now loaded the model, and only then describes it
            listed = remote.choose(transport.url, transport.ask("/v1/models", ModelList).data or [], listed.id)
        try:
            weights = msgspec.convert(listed.meta, _Weights)
        except msgspec.ValidationError as error:
            raise transport.malformed("/v1/models", f"meta: {error}") from None
        vocabulary = _read_vocabulary(self._route, props, weights.n_vocab, progress)

        self._size = len(vocabulary)
        self._top = min(TOP_N, self._size)
        self._slot = props.default_generation_settings.n_ctx
        self._letter = next((token for token, piece in enumerate(vocabulary.pieces) if piece.isalpha()), vocabulary.end)
        self.context = remote.even(self._slot - 1)  # the generated token needs a place
        self.can = Capabilities(
            top=self._top if self._top < self._size else None,
            costly=True,
            raw_logits=False,
            noise=noise_of(props.model_ftype or (props.model_path or "").rpartition("/")[2]),
            default_sampler=defaults.of_llama_server(props.default_generation_settings.params),
            server=LlamaServerDialect.name,
            served=listed.id,
        )
        self.room = remote.ROOM
        self.batch = min(props.total_slots, MOST_AT_ONCE)

        request = self._request((vocabulary.start,))
        reply = self._route.ask("/completion", _Completion, request, slow=True)
        self._served = reply.model
        ends = frozenset(_ends(self._route, vocabulary, request))
        self.vocabulary = replace(vocabulary, other_ends=ends - {vocabulary.end})

        file = (props.model_path, weights.n_params, weights.size)
        revision = remote.revision(file, vocabulary.digest, self.context, remote.likeliest(self._prediction(reply)))
        self.identity = Identity(transport.url, revision, "server", served=listed.id if routed else None)

    def predict(self, queries: Sequence[Query], stop: Stop) -> list[Prediction]:
        # The slots may share one cache, and each keeps its own copy of a common prefix.
        fitting = self._slot // (max((len(query.ids) for query in queries), default=0) + 1)
        return remote.in_lanes(self._answer, queries, max(1, min(self.batch, fitting)), stop)

    def _answer(self, query: Query, abandoned: threading.Event) -> list[Prediction]:
        """A request for each row, since a prompt gets no logprobs."""
        return [
            self._prediction(
                self._route.ask("/completion", _Completion, self._request(ids), slow=True, abandoned=abandoned)
            )
            for ids in remote.prefixes(query)
        ]

    def _request(self, ids: Ids) -> dict[str, Any]:
        return {
            "prompt": ids,
            "n_predict": 1,
            "n_probs": self._top,
            "post_sampling_probs": False,
            "cache_prompt": True,
            # Logprobs come only with a generated token of whole characters, so make that a letter.
            # They are taken before the bias.
            "logit_bias": [[self._letter, 1e4]],
            "grammar": _ANY_TEXT,  # in place of the server's own, which could forbid that letter
            "samplers": ["top_k"],
            "top_k": 1,
            "response_fields": ["completion_probabilities", "model"],
        }

    def _prediction(self, reply: _Completion) -> Prediction:
        if reply.model != self._served:
            raise TokenwalkError(f"{self._transport.url} now serves another model: load it again")
        top = {each.id: each.logprob for each in reply.completion_probabilities[0].top_logprobs}
        remote.check_top(self._transport, "/completion", list(top.values()), self._top, self._size)
        return remote.prediction(self._transport, "/completion", top, self._size)


def _ends(route: _Route, vocabulary: Vocabulary, usual: Mapping[str, Any]) -> list[int]:
    """Return the tokens that end a text. The server names them in one place only: as those that `ignore_eos` bans."""

    def banned(fields: Mapping[str, Any]) -> list[int] | None:
        """Return the tokens that a request bans, or None if it is refused for banning an end under a grammar."""
        request = {**usual, "response_fields": ["generation_settings"], **fields}
        try:
            settings = route.ask("/completion", _Echo, request, slow=True).generation_settings
        except TokenwalkError as error:
            if _END_BANNED in str(error):
                return None
            raise
        return [each.token for each in settings.logit_bias if each.bias is None and each.token < len(vocabulary)]

    def among(tokens: list[int]) -> list[int]:
        if banned({"logit_bias": [*usual["logit_bias"], *([token, False] for token in tokens)]}) is not None:
            return []
        half = len(tokens) // 2
        return among(tokens[:half]) + among(tokens[half:]) if half else tokens

    for grammar in (_ANY_TEXT, ""):  # only older builds take a grammar with ignore_eos
        if (ends := banned({"ignore_eos": True, "grammar": grammar})) is not None:
            return ends
    # No request can lift a grammar that the server was started with. Then its refusals tell which tokens are ends.
    return among(sorted(vocabulary.specials.values()))


def _read_vocabulary(route: _Route, props: _Props, size: int, progress: ProgressCallback) -> Vocabulary:
    pieces: list[bytes] = []
    while len(pieces) < size:
        progress(f"Reading the vocabulary of {route.transport.url}", len(pieces), size)
        pieces += _spell(route, range(len(pieces), min(size, len(pieces) + _PIECES_AT_ONCE)))
    if props.eos_token.encode() not in pieces:
        raise route.transport.malformed("/props", "its end-of-text token is not in the vocabulary")
    tokenizer, end, template = _Tokenizer(route, pieces), pieces.index(props.eos_token.encode()), props.chat_template
    chats = template and (_FALLBACK_TURN not in template or _FALLBACK_TURN.encode() in pieces)
    return Vocabulary(
        pieces=pieces,
        encoder=tokenizer,
        end=end,
        beginning=tokenizer.beginning,
        specials=tokenizer.specials(end),
        chat_template=tokenizer.write_chat if chats else None,
    )


def _spell(route: _Route, ids: range) -> list[bytes]:
    """/tokenize passes ids through and gives their exact bytes, where /detokenize would replace half a character."""
    tokens = route.ask("/tokenize", _Pieces, {"content": list(ids), "with_pieces": True}).tokens
    if [token.id for token in tokens] != list(ids):
        raise route.transport.malformed("/tokenize", "they are not the ids that were sent")
    spelled = [token.piece.encode() if isinstance(token.piece, str) else bytes(token.piece) for token in tokens]
    return [piece or b"<unused %d>" % token for token, piece in zip(ids, spelled, strict=True)]


class _Tokenizer:
    """The server's tokenizer, as an `Encoder`."""

    def __init__(self, route: _Route, pieces: Sequence[bytes]) -> None:
        self._route = route
        self._pieces = pieces
        newline, opened = self._ids("\n"), self._ids("\n", add_special=True)
        self.beginning = opened[0] if opened and opened[:1] != newline[:1] else None
        self._spaced_newline = newline if b"".join(pieces[token] for token in newline) == b" \n" else None

    def __call__(self, text: str, *, special: bool, opening: bool) -> Sequence[int]:
        # SentencePiece puts a space before every text. In a continuation, a newline takes it and is dropped with it.
        if self._spaced_newline and not opening:
            ids = self._ids("\n" + text, parse_special=special)
            if ids[: len(self._spaced_newline)] == self._spaced_newline:
                return ids[len(self._spaced_newline) :]
        return self._ids(text, parse_special=special)

    def specials(self, end: int) -> dict[str, int]:
        """The server does not list them. They are the tokens that their own text gives only with `parse_special`."""
        names = {
            token: piece.decode(errors="replace")
            for token, piece in enumerate(self._pieces)
            if token in (end, self.beginning) or _BRACKETED.fullmatch(piece)
        }
        texts = list(names.values())
        parsed = set(self._ids(texts, parse_special=True)) - set(self._ids(texts))
        return {name: token for token, name in names.items() if token in parsed}

    def write_chat(self, chat: Chat) -> str:
        if chat.messages[-1]["role"] == "assistant":
            text = self._write_answered(chat)
        else:
            text = self._apply(chat, chat.messages, add_generation_prompt=chat.add_generation_prompt)
        # The server leaves out a beginning-of-text token that it would add itself.
        opening = "" if self.beginning is None else self._pieces[self.beginning].decode(errors="replace")
        return opening + text.removeprefix(opening)

    def _write_answered(self, chat: Chat) -> str:
        """Write out a conversation that ends in the assistant's turn, with that turn whole.

        The server always leaves such a last turn open, in a way of its own. So it is given one more, which is then cut
        off. A one-turn conversation shows what to cut, and how a new reply starts.
        """
        question, spare = {"role": "user", "content": "?"}, {"role": "assistant", "content": "…"}
        continued = {"continue_final_message": True, "add_generation_prompt": False}
        asked = self._apply(chat, [question], add_generation_prompt=False)
        spare_text = self._apply(chat, [question, spare], **continued).removeprefix(asked)
        text = self._apply(chat, [*chat.messages, spare], **continued)
        if not text.endswith(spare_text):
            raise InputError("llama-server cannot end a conversation with the assistant's turn under this template")
        new_reply = self._apply(chat, [question]).removeprefix(asked) if chat.add_generation_prompt else ""
        return text.removesuffix(spare_text) + new_reply

    def _apply(self, chat: Chat, messages: Sequence[Message], **switches: bool) -> str:
        extras = {"tools": chat.tools, "chat_template_kwargs": chat.variables}
        request: dict[str, Any] = {"messages": remote.openai_messages(messages), **switches}
        request |= {key: value for key, value in extras.items() if value}
        return self._route.ask("/apply-template", _Prompt, request).prompt

    def _ids(self, content: str | list[str], *, parse_special: bool = False, add_special: bool = False) -> list[int]:
        """The texts of a list are tokenised one by one."""
        request = {"content": content, "parse_special": parse_special, "add_special": add_special}
        ids = self._route.ask("/tokenize", _Tokens, request).tokens
        if max(ids, default=0) >= len(self._pieces):
            raise self._route.transport.malformed("/tokenize", "it has an id beyond the vocabulary")
        return ids
