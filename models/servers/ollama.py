"""A model behind Ollama, which takes only text and names its candidates only by their text."""

import codecs
import json
import math
import re
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct, field

from tokenwalk.models import defaults
from tokenwalk.models.errors import InputError, Option, TokenwalkError
from tokenwalk.models.files.cache import CacheEntry, Facts
from tokenwalk.models.files.checkpoint import vocabulary_of
from tokenwalk.models.files.source import Folder
from tokenwalk.models.files.tokenizer import VOCABULARY_VERSION, prepare_vocabulary, read_vocabulary
from tokenwalk.models.model import Capabilities, Identity, Prediction, ProgressCallback, Query, Stop
from tokenwalk.models.noise import noise_of
from tokenwalk.models.servers import gguf, remote
from tokenwalk.models.servers.dialect import Body, Dialect, SteppedClass
from tokenwalk.models.servers.ollama_requests import check_answerable, native_messages, native_request, think_level
from tokenwalk.models.servers.refusals import Busy, Refusal
from tokenwalk.models.servers.remote import Listed
from tokenwalk.models.servers.transport import Transport
from tokenwalk.models.text.chat import Chat
from tokenwalk.models.text.rendering import MARK as OPEN_MARK
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

TOP_N = 20  # the most that it gives
_PATH = "/api/generate"
_CUTS_NAMES_FROM = (0, 30)  # from this release it runs llama-server, and passes on that program's texts
_WORTH_ASKING = math.log(0.001)  # a candidate in doubt costs a request, if it is at least this likely

# These options replace a Modelfile's, so that the likeliest token is drawn.
_GREEDY = {
    "num_predict": 1,
    "temperature": 0,
    "stop": [],
    "repeat_penalty": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
}
# The candidates of a top-k become equally likely, and this seed's first number, 0.9998, draws the last of them.
_LAST_OF_TOP_K = {"temperature": 1000, "top_p": 1, "min_p": 0, "seed": 4284}

RETOKENISED = "Ollama reads this text as other tokens than these, so their figures are unknown; draws use its reading."
UNSPELLED = "Ollama's name for some candidates fits several tokens, so they count as unseen and are never drawn."
NO_TEXT = "Ollama takes only text, so nothing is known inside a character or before the first one."


class _Version(Struct):
    version: str


class _Tag(Struct):
    name: str
    digest: str
    remote_host: str = ""


class _Tags(Struct):
    models: list[_Tag]


class _Loaded(Struct):
    digest: str
    context_length: int = 0


class _Running(Struct):
    models: list[_Loaded]


class _Parameters(Struct, kw_only=True):
    parameters: str = ""  # a name and a value on each line

    def default_sampler(self) -> defaults.DefaultSampler:
        return defaults.of_ollama(dict(re.findall(r"^(\w+) +(\S+) *$", self.parameters, re.M)))


class _Details(Struct):
    quantization_level: str = ""


class _Shown(_Parameters):
    model_info: gguf.Metadata
    details: _Details = field(default_factory=_Details)
    template: str = ""
    modelfile: str = ""


class _Candidate(Struct):
    token: str
    logprob: float


class _Place(_Candidate):
    top_logprobs: list[_Candidate]


class _Generated(Struct):
    prompt_eval_count: int
    done_reason: str = ""
    logprobs: list[_Place] = []  # empty for end-of-text, a control token or part of a character

    @property
    def listed(self) -> list[_Candidate]:
        return sorted(self.logprobs[0].top_logprobs, key=lambda each: -each.logprob)


class _Debug(Struct):
    rendered_template: str


class _Rendered(Struct):
    debug: _Debug = field(name="_debug_info")


class OllamaDialect(Dialect):
    name, project = "Ollama", "ollama"
    lists_all_models = True
    takes_n = counts_logprobs_of_text = False
    length_keys = ("num_predict", "max_tokens", "max_completion_tokens")
    private_keys = ("options", "format", "think", "keep_alive", "num_predict", "num_ctx")

    def recognises(self, transport: Transport, models: Sequence[Listed]) -> bool:
        try:
            transport.ask("/api/version", _Version)
        except Busy:
            raise
        except Refusal:  # other APIs answer a route that they lack with any status
            return False
        return True

    def stepped_class(self) -> SteppedClass:
        return Ollama

    def default_sampler(self, transport: Transport, listed: Listed) -> defaults.DefaultSampler:
        return transport.ask("/api/show", _Parameters, {"model": listed.id}).default_sampler()

    def continuing(self, request: Body) -> Body:
        return request

    def check(self, chat: Chat) -> None:
        check_answerable(chat, is_open=chat.open)

    def addressed(self, body: Body, prefix: str) -> tuple[str, Body]:
        """Ollama's copy of OpenAI's route drops old turns in silence and ignores several keys, so its own is used."""
        return "/api/chat" if "messages" in body else _PATH, native_request(body)


def _cuts_names(transport: Transport) -> bool:
    """Whether this release cuts its candidates' names. A build from source has the version 0.0.0, and may."""
    release = tuple(map(int, re.findall(r"[0-9]{1,9}", transport.ask("/api/version", _Version).version)[:2]))
    return not (0, 0) < release < _CUTS_NAMES_FROM


def _cut_names(vocabulary: Vocabulary) -> frozenset[str]:
    """Return the names that several tokens share: "" for control tokens, and what precedes a token's cut character."""
    names = {""}
    for piece in vocabulary.pieces:
        name, used = codecs.utf_8_decode(piece, "replace", False)
        if used < len(piece) and "\ufffd" not in name:
            names.add(name)
    return frozenset(names)


class Ollama:
    def __init__(self, transport: Transport, listed: Listed, tokenizer: str | None, progress: ProgressCallback) -> None:
        self._transport, self._served = transport, listed.id
        tag = self._tag()
        if tag is None or tag.remote_host:
            raise InputError(f"{listed.id!r:.80} does not run on {transport.url} itself, so it gives no logprobs")
        self._digest = tag.digest
        progress(f"Reading the vocabulary of {transport.url}", 0, 0)
        shown = transport.ask("/api/show", _Shown, {"model": listed.id, "verbose": True}, slow=True)
        vocabulary = self._read_vocabulary(shown.model_info, tag, tokenizer, progress)
        self._size, self._spaced = len(vocabulary), shown.model_info.spaced
        self._top = min(TOP_N, self._size)
        self._specials = frozenset(vocabulary.specials.values())
        # Where a byte has a token of its own too, the later one is the ordinary token.
        self._by_piece = {piece: token for token, piece in enumerate(vocabulary.pieces)}
        self._doubtful = _cut_names(vocabulary) if _cuts_names(transport) else frozenset()

        progress(f"Waiting for {transport.url} to load its model", 0, 0)
        begins = self._generate_digit("a").prompt_eval_count > len(vocabulary.encoder("a", special=False, opening=True))
        self.vocabulary = self._with_chat(vocabulary, shown, begins)
        loaded = [each for each in transport.ask("/api/ps", _Running).models if each.digest == tag.digest]
        if not loaded or loaded[0].context_length < 4:
            raise TokenwalkError(f"{transport.url} does not keep its model loaded: raise its OLLAMA_KEEP_ALIVE")
        self.context = remote.even(loaded[0].context_length - 1)  # the generated token needs a place
        self.can = Capabilities(
            top=self._top,
            costly=True,
            raw_logits=False,
            noise=noise_of(shown.details.quantization_level),
            default_sampler=shown.default_sampler(),
            server=OllamaDialect.name,
            served=listed.id,
        )
        self.room = remote.ROOM
        self.batch = 1  # unless it is told otherwise, it works on one request at a time
        revision = remote.revision(tag.digest, vocabulary.digest, self.context)
        self.identity = Identity(transport.url, revision, "server", served=listed.id, tokenizer=tokenizer)

    def predict(self, queries: Sequence[Query], stop: Stop) -> list[Prediction]:
        return remote.in_lanes(self._answer, [queries] if queries else [], 1, stop)

    def _tag(self, abandoned: threading.Event | None = None) -> _Tag | None:
        tags = self._transport.ask("/api/tags", _Tags, abandoned=abandoned).models
        return next((tag for tag in tags if tag.name == self._served), None)

    def _answer(self, queries: Sequence[Query], abandoned: threading.Event) -> list[Prediction]:
        predictions = [self._after(ids, abandoned) for query in queries for ids in remote.prefixes(query)]
        if (tag := self._tag(abandoned)) is None or tag.digest != self._digest:
            raise TokenwalkError(f"{self._transport.url} now serves another model: load it again")
        return predictions

    def _after(self, ids: Ids, abandoned: threading.Event) -> Prediction:
        if not (text := self._text(ids)):
            return Prediction(np.full(self._size, -np.inf, np.float32), 1.0, caveat=NO_TEXT)
        greedy = self._generate(text, abandoned)
        reply = greedy if greedy.logprobs else self._generate_digit(text, abandoned)
        listed = reply.listed
        remote.check_top(self._transport, _PATH, [each.logprob for each in listed], self._top, self._size)
        settled = self._settle(text, listed, greedy, abandoned)
        placed: dict[int, tuple[float, int | None]] = {}
        for rank, each in enumerate(listed, 1):
            if "\ufffd" in each.token or (each.token in self._doubtful and rank not in settled):
                continue
            token = self._by_piece.get(each.token.encode()) if each.token else self._end_after(ids)
            if token is not None and token not in placed and each.logprob > remote.ZERO:
                placed[token] = (each.logprob, rank)
        top = {token: logprob for token, (logprob, _) in placed.items()}
        prediction = remote.prediction(self._transport, _PATH, top, self._size)
        # It reports only how many tokens it made of the text, so which they were is worked out here.
        if top and (reply.prompt_eval_count != len(ids) or not self._is_its_reading(text, ids)):
            return replace(prediction, borrowed=True, caveat=RETOKENISED)
        return prediction if len(top) == len(listed) else replace(prediction, placed=placed, caveat=UNSPELLED)

    def _settle(self, text: str, listed: list[_Candidate], greedy: _Generated, abandoned: threading.Event) -> set[int]:
        """Return the ranks of those candidates in doubt that are what they seem: their whole text, or else the end.

        Ollama is made to draw each. A whole token comes back with its logprob, the end stops the reply, and any other
        gives an empty reply.
        """
        settled: dict[str, int] = {}
        for rank, each in enumerate(listed, 1):
            if each.token not in self._doubtful or each.token in settled or each.logprob < _WORTH_ASKING:
                continue
            drawn = greedy if rank == 1 else self._generate(text, abandoned, _LAST_OF_TOP_K | {"top_k": rank})
            if drawn.logprobs:
                own = drawn.logprobs[0]
                if own.token != each.token or drawn.listed[rank - 1 : rank] != [_Candidate(own.token, own.logprob)]:
                    break  # it drew another candidate, so its sampler cannot be steered here
                settled[each.token] = rank
            elif drawn.done_reason == "stop" and not each.token:
                settled[each.token] = rank
        return set(settled.values())

    def _end_after(self, ids: Ids) -> int:
        """Ollama does not say which end token it drew. In a conversation, it is the one that closed the last turn."""
        return next((token for token in reversed(ids) if token in self.vocabulary.ends), self.vocabulary.end)

    def _text(self, ids: Ids) -> str:
        """The prompt that stands for these ids, less what Ollama adds itself. Empty if there is none."""
        pieces, opening = [], self._spaced
        for token in ids[ids[0] == self.vocabulary.beginning :]:
            piece = self.vocabulary.pieces[token]
            pieces.append(piece.removeprefix(b" ") if opening else piece)
            opening = self._spaced and token in self._specials
        stream = codecs.getincrementaldecoder("utf-8")("replace")
        text = stream.decode(b"".join(pieces))
        return "" if stream.getstate()[0] else text

    def _is_its_reading(self, text: str, ids: Ids) -> bool:
        try:
            return self.vocabulary.encode_opening(text, special=True) == ids
        except InputError:
            return False

    def _generate(
        self,
        text: str,
        abandoned: threading.Event | None = None,
        options: Mapping[str, Any] | None = None,
        **fields: Any,
    ) -> _Generated:
        request = {
            "model": self._served,
            "prompt": text,
            "raw": True,
            "stream": False,
            "truncate": False,
            "logprobs": True,
            "top_logprobs": self._top,
            "options": {**_GREEDY, **(options or {})},
        }
        return self._transport.ask(_PATH, _Generated, request | fields, slow=True, abandoned=abandoned)

    def _generate_digit(self, text: str, abandoned: threading.Event | None = None) -> _Generated:
        """Force a token that comes with logprobs. That takes a schema, which is slower."""
        reply = self._generate(text, abandoned, format={"const": 1})
        if not reply.logprobs:
            raise TokenwalkError(f"{self._transport.url} gives no logprobs for this model: it needs a newer Ollama")
        return reply

    def _write_chat(self, chat: Chat) -> str:
        check_answerable(chat, is_open=OPEN_MARK in (chat.messages[-1]["content"] or ""))
        request = {
            "model": self._served,
            "messages": native_messages(chat.messages),
            "tools": chat.tools,
            "think": think_level(chat.variables),
            "stream": False,
            "truncate": False,
            "_debug_render_only": True,
        }
        text = self._transport.ask("/api/chat", _Rendered, request, slow=True).debug.rendered_template
        beginning = self.vocabulary.beginning  # which it adds itself, after the template
        opening = "" if beginning is None else self.vocabulary.pieces[beginning].decode(errors="replace")
        return opening + text.removeprefix(opening)

    def _with_chat(self, vocabulary: Vocabulary, shown: _Shown, begins: bool) -> Vocabulary:
        """With the tokens that begin and end a text, and the template, as Ollama has them."""
        facts = shown.model_info
        stops = [vocabulary.specials.get(stop) for stop in re.findall(r'^stop +"(.*)"$', shown.parameters, re.M)]
        ends = {facts.eot_token_id, *facts.eos_token_ids, *stops} - {facts.eos_token_id}
        if max(facts.eos_token_id, facts.bos_token_id or 0) >= self._size:
            raise self._transport.malformed("/api/show", "it has an id beyond the vocabulary")
        chats = shown.template.strip() != "{{ .Prompt }}" or "\nRENDERER " in shown.modelfile
        return replace(
            vocabulary,
            end=facts.eos_token_id,
            other_ends=frozenset(token for token in ends if token is not None and token < self._size),
            beginning=facts.bos_token_id if begins else None,
            chat_template=self._write_chat if chats else None,
        )

    def _read_vocabulary(
        self, facts: gguf.Metadata, tag: _Tag, named: str | None, progress: ProgressCallback
    ) -> Vocabulary:
        if named:
            vocabulary = vocabulary_of(named, progress)
            if len(vocabulary) != len(facts.tokens) or any(
                facts.tokens[token] != name for name, token in vocabulary.specials.items()
            ):
                raise InputError(Option("tokenizer"), f": {named} has not the vocabulary of {tag.name!r:.80}")
            return vocabulary

        def build(folder: Path) -> Facts:
            if (description := gguf.describe(facts)) is None:
                raise InputError(
                    f"the model's kind of tokenizer ({facts.model!r:.20}, {facts.pre!r:.20}) is not built in: give ",
                    Option("tokenizer"),
                    " the model's Hub id, or a folder with its tokenizer",
                )
            (folder / "tokenizer.json").write_text(json.dumps(description))
            (folder / "config.json").write_text(json.dumps({"eos_token_id": facts.eos_token_id}))
            prepare_vocabulary(Folder(str(folder)), len(facts.tokens), folder)
            return wanted

        wanted = {"revision": remote.revision(tag.digest, gguf.SPLITS.get(facts.pre)), "version": VOCABULARY_VERSION}
        entry = CacheEntry(f"{tag.name} of Ollama")
        entry.ensure("tokenizer", wanted, build, progress)
        return read_vocabulary(entry.folder / "tokenizer")
