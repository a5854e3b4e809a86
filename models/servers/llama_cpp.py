"""A model behind llama.cpp's llama-server: everything that is sent to it and read from it."""

import hashlib
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from queue import SimpleQueue
from typing import Any

import numpy as np

from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.model import Capabilities, Identity, Model, Prediction, Progress, Query, Stop, Stopped
from tokenwalk.models.servers.transport import Transport
from tokenwalk.models.text.chat import Chat
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

TOP_N = 100
MOST_AT_ONCE = 8  # requests, however many slots the server has
PREDICT_SECONDS = 120.0  # a large model can take this long over a new prompt

_PIECES_AT_ONCE = 32_768
_LARGEST_VOCABULARY = 1 << 21
_CACHE_FULL = "Context size has been exceeded"  # the slots share one cache, and other requests fill it for now
_BRACKETED = re.compile(rb"<.+>|\[.+\]")
_FALLBACK_TURN = "<|im_start|>"  # for a model without a chat template, the server reports one that uses this
_ZERO = -1e30  # the server writes the log of 0 as the lowest float


def connect(url: str, key: str | None, progress: Progress) -> Model:
    transport = Transport(url, key, busy_phrases=(_CACHE_FULL,))
    progress(f"Connecting to {url}", 0, 0)
    props = transport.ask("/props")
    with _reading(transport, "/props"):
        room = _whole(props["default_generation_settings"]["n_ctx"])
        if room < 3:
            raise TokenwalkError(f"{url} has no model of its own: start llama-server with --model")
        slots = _whole(props["total_slots"], 1)
    models = transport.ask("/v1/models")
    with _reading(transport, "/v1/models"):
        facts = models["data"][0]["meta"]
        size = _whole(facts["n_vocab"], 1, _LARGEST_VOCABULARY)
        weights = (props.get("model_path"), facts["n_params"], facts["size"])
    vocabulary = _read_vocabulary(transport, props, size, progress)
    return ServerModel(transport, vocabulary, weights, room, slots)


class ServerModel:
    def __init__(self, transport: Transport, vocabulary: Vocabulary, weights: object, room: int, slots: int) -> None:
        """`weights` describes the model's file, and `room` is how many tokens one of the server's slots holds."""
        self._transport = transport
        self._room = room
        self._size = len(vocabulary)
        self.context = (room - 1) // 2 * 2  # the generated token needs a place, and the window moves by halves
        self.can = Capabilities(top=min(TOP_N, self._size), costly=True, raw_logits=False)
        self.room = 896
        self.batch = min(slots, MOST_AT_ONCE)
        with _reading(transport, "/tokenize"):
            self._letter = next(token for token, piece in enumerate(vocabulary.pieces) if piece.isalpha())

        # The server names its end tokens in one place only: as those that `ignore_eos` bans.
        reply = self._complete((vocabulary.start,), {"ignore_eos": True, "response_fields": []})
        with _reading(transport, "/completion"):
            self._served = reply["model"]
            biases = reply["generation_settings"]["logit_bias"]
            ends = {_whole(bias["token"], 0, self._size) for bias in biases if bias["bias"] is None}
        self.vocabulary = replace(vocabulary, other_ends=frozenset(ends - {vocabulary.end}))

        # There is no checksum of the weights; the likeliest tokens help to tell apart files of one name and size.
        likeliest = np.argsort(-self._prediction(reply).logits, kind="stable")[:5].tolist()
        revision = repr((weights, self.vocabulary.digest, self.context, likeliest))
        self.identity = Identity(transport.url, hashlib.sha256(revision.encode()).hexdigest()[:16], "server")

    def predict(self, queries: Sequence[Query], stop: Stop) -> list[Prediction]:
        if not queries:
            return []
        # The slots may share one cache of `room` tokens, and each keeps its own copy of a common prefix.
        fitting = self._room // (max(len(query.ids) for query in queries) + 1)
        lanes = max(1, min(self.batch, len(queries), fitting))
        answers: list[list[Prediction]] = [[] for _ in queries]
        outcomes: SimpleQueue[Exception | None] = SimpleQueue()
        abandoned = threading.Event()

        def work(lane: int) -> None:
            try:
                for index in range(lane, len(queries), lanes):
                    answers[index] = self._answer(queries[index], abandoned)
                outcomes.put(None)
            except Exception as error:
                outcomes.put(error)

        try:
            with stop.calling(lambda: outcomes.put(Stopped())):
                for lane in range(lanes):
                    threading.Thread(target=work, args=(lane,), name="server request", daemon=True).start()
                for _ in range(lanes):
                    if error := outcomes.get():
                        raise error
        finally:
            abandoned.set()
        return [prediction for answer in answers for prediction in answer]

    def _answer(self, query: Query, abandoned: threading.Event) -> list[Prediction]:
        """A request for each row, since a prompt gets no logprobs. In order, each adds one token to a cached prefix."""
        rows = []
        for length in range(len(query.ids) - query.rows + 1, len(query.ids) + 1):
            if abandoned.is_set():
                raise Stopped
            rows.append(self._prediction(self._complete(query.ids[:length], {}, abandoned)))
        return rows

    def _complete(self, ids: Ids, extra: Mapping[str, Any], abandoned: threading.Event | None = None) -> dict[str, Any]:
        request = {
            "prompt": ids,
            "n_predict": 1,
            "n_probs": self.can.top,
            "post_sampling_probs": False,
            "cache_prompt": True,
            # Logprobs come only with a generated token of whole characters, so make that a letter.
            # They are taken before the bias.
            "logit_bias": [[self._letter, 1e4]],
            "samplers": ["top_k"],
            "top_k": 1,
            "response_fields": ["completion_probabilities", "model"],
        }
        return self._transport.ask("/completion", {**request, **extra}, seconds=PREDICT_SECONDS, abandoned=abandoned)

    def _prediction(self, reply: Mapping[str, Any]) -> Prediction:
        with _reading(self._transport, "/completion"):
            if reply["model"] != self._served:
                raise TokenwalkError(f"{self._transport.url} now serves another model: load it again")
            entries = reply["completion_probabilities"][0]["top_logprobs"]
            top = {_whole(entry["id"], 0, self._size): float(entry["logprob"]) for entry in entries}
            logprobs = np.array(list(top.values()))
            if len(top) != self.can.top or not (logprobs <= 0).all():
                raise ValueError("not the logprobs that were asked for")
            seen = float(np.exp(logprobs).sum())
            if not 0 < seen < 1.01:
                raise ValueError("not a distribution")
        logits = np.full(self._size, -np.inf, np.float32)
        logits[list(top)] = np.where(logprobs > _ZERO, logprobs, -np.inf)
        return Prediction(logits, max(0.0, 1 - seen))


def _read_vocabulary(transport: Transport, props: Mapping[str, Any], size: int, progress: Progress) -> Vocabulary:
    pieces: list[bytes] = []
    while len(pieces) < size:
        progress(f"Reading the vocabulary of {transport.url}", len(pieces), size)
        pieces += _spell(transport, range(len(pieces), min(size, len(pieces) + _PIECES_AT_ONCE)))
    tokenizer = _Tokenizer(transport, pieces)
    with _reading(transport, "/props"):
        end = pieces.index(props["eos_token"].encode())
        template = props.get("chat_template") or ""
        chats = template and (_FALLBACK_TURN not in template or _FALLBACK_TURN.encode() in pieces)
    return Vocabulary(
        pieces=pieces,
        encoder=tokenizer,
        end=end,
        beginning=tokenizer.beginning,
        specials=tokenizer.specials(end),
        chat_template=tokenizer.write_chat if chats else None,
    )


def _spell(transport: Transport, ids: range) -> list[bytes]:
    """/tokenize passes ids through and gives their exact bytes, where /detokenize would replace half a character."""
    reply = transport.ask("/tokenize", {"content": list(ids), "with_pieces": True})
    with _reading(transport, "/tokenize"):
        if [token["id"] for token in reply["tokens"]] != list(ids):
            raise ValueError("not the ids that were sent")
        pieces = [token["piece"] for token in reply["tokens"]]
        spelled = [piece.encode() if isinstance(piece, str) else bytes(list(piece)) for piece in pieces]
    return [piece or b"<unused %d>" % token for token, piece in zip(ids, spelled, strict=True)]


class _Tokenizer:
    """The server's tokenizer, as an `Encoder`."""

    def __init__(self, transport: Transport, pieces: Sequence[bytes]) -> None:
        self._transport = transport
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
        extras = {"tools": chat.tools, "chat_template_kwargs": chat.variables}
        request = {"messages": chat.messages} | {key: value for key, value in extras.items() if value}
        reply = self._transport.ask("/apply-template", request)
        # The server leaves out a beginning-of-text token that it would add itself.
        opening = "" if self.beginning is None else self._pieces[self.beginning].decode(errors="replace")
        with _reading(self._transport, "/apply-template"):
            return opening + str(reply["prompt"].removeprefix(opening))

    def _ids(self, content: str | list[str], *, parse_special: bool = False, add_special: bool = False) -> list[int]:
        """The texts of a list are tokenised one by one."""
        request = {"content": content, "parse_special": parse_special, "add_special": add_special}
        reply = self._transport.ask("/tokenize", request)
        with _reading(self._transport, "/tokenize"):
            return [_whole(token, 0, len(self._pieces)) for token in reply["tokens"]]


@contextmanager
def _reading(transport: Transport, path: str) -> Iterator[None]:
    """Turns whatever a reply of the wrong shape raises into one message, which quotes none of it."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError, StopIteration):
        raise transport.malformed(path) from None


def _whole(value: object, low: int = 0, high: int = 1 << 31) -> int:
    if type(value) is not int or not low <= value < high:
        raise ValueError("not a whole number in range")
    return value
