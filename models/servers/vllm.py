"""A model behind vLLM, which takes ids, answers a batch at once, and scores a whole text in one request."""

import os
import re
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from msgspec import Meta, Struct

from tokenwalk.models.errors import InputError, Option, TokenwalkError
from tokenwalk.models.files.checkpoint import Checkpoint, vocabulary_of
from tokenwalk.models.files.source import PINNED
from tokenwalk.models.model import Capabilities, Identity, Prediction, ProgressCallback, Query, Stop
from tokenwalk.models.servers import remote
from tokenwalk.models.servers.dialect import Body, Dialect, SteppedClass
from tokenwalk.models.servers.remote import Listed, Token
from tokenwalk.models.servers.transport import Transport
from tokenwalk.models.text.chat import Chat
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

MOST_AT_ONCE = 32  # texts in a request
MOST_LOGPROBS = 250_000  # in a reply, which keeps it under the transport's limit
_PATH = "/v1/completions"
_PROBE = "It's 12345 o’clock,\n\n\tand  the lighthouse keeper’s Café (日本語, 🙂) isn't open."

_Named = Annotated[str, Meta(pattern=r"^token_id:[0-9]{1,9}$")]


class _Ranked(Struct, gc=False):
    logprob: Annotated[float, Meta(le=0)]
    rank: Annotated[int, Meta(ge=1)]


_Scores = list[dict[Token, _Ranked] | None]  # for each token of a text: it and the likeliest in its place


class _Logprobs(Struct):
    top_logprobs: Annotated[list[dict[_Named, float]], Meta(min_length=1)]


class _Choice(Struct):
    index: int
    logprobs: _Logprobs
    prompt_logprobs: _Scores | None = None


class _Completion(Struct):
    choices: list[_Choice]


class _Tokens(Struct):
    tokens: list[Token]


class VllmDialect(Dialect):
    name, project = "vLLM", "vllm"
    lists_all_models = True

    def recognises(self, transport: Transport, models: Sequence[Listed]) -> bool:
        return any(model.owned_by == "vllm" for model in models)

    def stepped_class(self) -> SteppedClass:
        return Vllm

    def continuing(self, request: Body) -> Body | None:
        """A request that has keys of its own goes as it was written."""
        if request.keys() <= {"messages"}:
            return request | {"continue_final_message": True, "add_generation_prompt": False}
        return super().continuing(request)


class Vllm:
    def __init__(self, transport: Transport, listed: Listed, tokenizer: str | None, progress: ProgressCallback) -> None:
        self._transport, self._served = transport, listed.id
        base = listed
        if listed.parent:  # an adapter has the vocabulary and the context of the model under it
            base = remote.choose(transport.url, transport.ask("/v1/models", remote.ModelList).data or [], listed.parent)
        if base.max_model_len is None:
            raise transport.malformed("/v1/models", "it has no max_model_len")
        files = tokenizer or _hub_id(transport.url, base.root or "")
        self.vocabulary = self._checked_vocabulary(files, progress)
        if self.vocabulary.chat_template:  # the server may have been started with another template than the model's
            self.vocabulary = replace(self.vocabulary, chat_template=self._write_chat)
        self._size = self._top = len(self.vocabulary)
        self._scored: dict[Ids, _Scores] = {}  # the texts last read, of which the engine takes a few rows at a time
        try:
            (first,) = self._next([(self.vocabulary.start,)])
        except TokenwalkError as error:  # only the refusal tells how many logprobs the server allows
            if not (cap := re.search(r"greater than max allowed: ([0-9]{1,9})", str(error))):
                raise
            if not (top := int(cap[1])):
                raise TokenwalkError(f"{transport.url} gives no logprobs: raise its --max-logprobs") from None
            self._top = top
            (first,) = self._next([(self.vocabulary.start,)])
        self.context = remote.even(base.max_model_len - 2)  # the scored token and the generated one need places
        self.can = Capabilities(
            top=self._top if self._top < self._size else None,
            costly=True,
            raw_logits=False,
            default_sampler=Checkpoint(files, progress).default_sampler() if self.vocabulary.chat_template else None,
            server=VllmDialect.name,
            served=listed.id,
        )
        self.room = remote.ROOM
        self.batch = max(1, min(MOST_AT_ONCE, MOST_LOGPROBS // self._top))
        revision = remote.revision(listed.root, self.vocabulary.digest, self.context, remote.likeliest(first))
        self.identity = Identity(transport.url, revision, "server", served=listed.id, tokenizer=tokenizer)

    def predict(self, queries: Sequence[Query], stop: Stop) -> list[Prediction]:
        return remote.in_lanes(self._answer, [queries] if queries else [], 1, stop)

    def _answer(self, queries: Sequence[Query], abandoned: threading.Event) -> list[Prediction]:
        # The whole vocabulary at every place of a text would not fit in a reply, so that goes place by place.
        if self.can.partial and all(query.ahead for query in queries):
            return self._read(queries, abandoned)
        texts = [ids for query in queries for ids in remote.prefixes(query)]
        batches = (texts[first : first + self.batch] for first in range(0, len(texts), self.batch))
        return [prediction for batch in batches for prediction in self._next(batch, abandoned)]

    def _next(self, texts: Sequence[Ids], abandoned: threading.Event | None = None) -> list[Prediction]:
        predictions = []
        for choice in self._complete(texts, {"logprobs": self._top}, abandoned):
            # At a tie, the generated token can come on top of those that were asked for.
            named = sorted(choice.logprobs.top_logprobs[0].items(), key=lambda pair: -pair[1])[: self._top]
            top = {int(name.removeprefix("token_id:")): logprob for name, logprob in named}
            predictions.append(self._prediction(top, self._top))
        return predictions

    def _read(self, queries: Sequence[Query], abandoned: threading.Event) -> list[Prediction]:
        texts, last = [query.ids + query.ahead for query in queries], self._scored
        scored = {text: last[text] for text in texts if text in last}
        if missing := [text for text in dict.fromkeys(texts) if text not in scored]:
            count = max(1, min(self._top, MOST_LOGPROBS // sum(map(len, missing)) - 1))
            choices = self._complete(missing, {"logprobs": 1, "prompt_logprobs": count}, abandoned)
            scored |= {text: choice.prompt_logprobs or [] for text, choice in zip(missing, choices, strict=True)}
        predictions = [
            self._place(text, scored[text], index)
            for query, text in zip(queries, texts, strict=True)
            for index in range(len(query.ids) - query.rows + 1, len(query.ids) + 1)
        ]
        self._scored = scored
        return predictions

    def _place(self, text: Ids, scores: _Scores, index: int) -> Prediction:
        """The likeliest tokens at one place of a text, and the true figures of the text's own token."""
        token, listed = text[index], scores[index] if index < len(scores) else None
        if not listed or token not in listed:
            raise self._transport.malformed(_PATH, "it lacks the logprobs of the prompt")
        own = listed[token]
        within = own.rank <= min(len(listed), self._top)
        top = {other: each.logprob for other, each in listed.items() if other != token or within}
        prediction = self._prediction(top, len(top))
        if token in top or own.logprob <= remote.ZERO:
            return prediction
        return replace(prediction, placed={token: (own.logprob, own.rank)})

    def _prediction(self, top: dict[int, float], count: int) -> Prediction:
        remote.check_top(self._transport, _PATH, list(top.values()), max(count, 1), self._size)
        return remote.prediction(self._transport, _PATH, top, self._size)

    def _complete(
        self, texts: Sequence[Ids], wanted: dict[str, Any], abandoned: threading.Event | None
    ) -> list[_Choice]:
        request = {
            "model": self._served,
            "prompt": texts,
            "max_tokens": 1,
            # Neutral, for a server that gives logprobs from after its sampler.
            "temperature": 0,
            "repetition_penalty": 1,
            "return_tokens_as_token_ids": True,  # keyed by text, parts of characters would collide
        }
        choices = self._transport.ask(_PATH, _Completion, request | wanted, slow=True, abandoned=abandoned).choices
        choices.sort(key=lambda choice: choice.index)
        if [choice.index for choice in choices] != list(range(len(texts))):
            raise self._transport.malformed(_PATH, "it has not one choice for each prompt")
        return choices

    def _write_chat(self, chat: Chat) -> str:
        """Return the text of the ids that the server makes of a conversation."""
        extras = {"tools": chat.tools, "chat_template_kwargs": chat.variables}
        request = {
            "model": self._served,
            "messages": remote.openai_messages(chat.messages),
            "add_generation_prompt": chat.add_generation_prompt,
        } | {key: value for key, value in extras.items() if value}
        ids, vocabulary = self._transport.ask("/tokenize", _Tokens, request).tokens, self.vocabulary
        if max(ids, default=0) >= self._size:
            raise self._transport.malformed("/tokenize", "it has an id beyond the vocabulary")
        specials, pieces = set(vocabulary.specials.values()), [vocabulary.pieces[token] for token in ids]
        # SentencePiece puts a space before a text, and may put one after each special token.
        opened = [piece.removeprefix(b" ") for piece in pieces[:1]] + pieces[1:]
        reopened = opened[:1] + [
            piece.removeprefix(b" ") if before in specials else piece
            for before, piece in zip(ids, pieces[1:], strict=False)
        ]
        for spelling in (pieces, opened, reopened):
            text = b"".join(spelling).decode(errors="replace")
            if list(vocabulary.encoder(text, special=True, opening=True)) == ids:
                return text
        raise TokenwalkError(f"{self._transport.url} writes this conversation as ids that no text gives")

    def _checked_vocabulary(self, name: str, progress: ProgressCallback) -> Vocabulary:
        try:
            vocabulary = vocabulary_of(name, progress)
        except InputError as error:
            raise InputError("vLLM gives no vocabulary, so it needs ", Option("tokenizer"), ": ", *error.args) from None
        # Related models differ in their last tokens, which are the special ones.
        text = _PROBE + "".join(vocabulary.specials)
        request = {"model": self._served, "prompt": text, "add_special_tokens": False}
        if self._transport.ask("/tokenize", _Tokens, request).tokens != list(
            vocabulary.encoder(text, special=True, opening=True)
        ):
            raise InputError(
                f"{self._transport.url} does not tokenise as {name} does: give ",
                Option("tokenizer"),
                " the Hub id or folder of the model that it serves",
            )
        return vocabulary


def _hub_id(url: str, root: str) -> str:
    """What a server names is looked up on the Hub or nowhere: never on this machine's disk."""
    if root in PINNED or (re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", root) and not os.path.lexists(root)):
        return root
    raise InputError(
        f"{url} loaded its model from the path {root!r:.80}, and gives no vocabulary: give ",
        Option("tokenizer"),
        " the model's Hub id, or a folder with its tokenizer",
    )
