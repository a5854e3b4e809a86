"""What all kinds of server share: the list of models, requests that can be abandoned, and logprobs as a prediction."""

from __future__ import annotations

import hashlib
import json
import math
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from queue import SimpleQueue
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import numpy as np
from msgspec import Meta, Struct

from tokenwalk.models.errors import InputError, Option, TokenwalkError
from tokenwalk.models.model import Prediction, Query, Stop, Stopped
from tokenwalk.models.text.chat import Message
from tokenwalk.models.text.vocabulary import Ids

if TYPE_CHECKING:  # its HTTP client is slow to import
    from tokenwalk.models.servers.transport import Transport

LARGEST_VOCABULARY = 1 << 21
ROOM = 896  # a server's cache is its own business; this only bounds how many walks go out together
ZERO = -9999  # servers write the log of 0 as this, or lower
_MOST_LISTED = 20  # names in a message

Token = Annotated[int, Meta(ge=0, lt=LARGEST_VOCABULARY)]
Context = Annotated[int, Meta(ge=4, lt=1 << 31)]
Job = TypeVar("Job")
Result = TypeVar("Result")


class Listed(Struct):
    """An entry of /v1/models, which every kind of server has."""

    id: str
    owned_by: str | None = None
    aliases: list[str] = []
    meta: Any = None  # llama-server's
    status: Any = None  # a llama-server router's
    root: str | None = None  # vLLM's: where the weights came from
    parent: str | None = None  # vLLM's: the model under an adapter
    max_model_len: Context | None = None


class ModelList(Struct):
    data: list[Listed] | None


def choose(url: str, models: Sequence[Listed], served: str | None) -> Listed:
    """Return the model that was asked for, or the only one."""
    if not models:
        raise TokenwalkError(f"{url} has no model")
    if served is None and len(models) == 1:
        return models[0]
    for model in models:
        if served in (model.id, model.id.removesuffix(":latest"), *model.aliases):
            return model
    names = [f"{model.id!r:.80}" for model in models[:_MOST_LISTED]]
    if len(models) > _MOST_LISTED:
        names.append("…")
    fault = f"has {len(models)} models" if served is None else f"has no model {served!r:.80}"
    raise InputError(f"{url} {fault}. Give ", Option("served"), f" one of: {', '.join(names)}")


def function_of(call: Message) -> Message:
    """Return the part of a tool call that has its name and arguments."""
    inner = call.get("function")
    return inner if isinstance(inner, Mapping) else call


def openai_messages(messages: Sequence[Message]) -> list[Message]:
    """Return the turns as OpenAI's routes take them: a tool call has a type, an id, and its arguments as JSON text."""

    def call(given: Message, index: int) -> Message:
        function = function_of(given)
        arguments = function.get("arguments") or {}
        text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        written = {"name": function.get("name"), "arguments": text}
        return {"id": given.get("id") or f"call{index:05}", "type": "function", "function": written}

    return [
        {**turn, "tool_calls": [call(each, index) for index, each in enumerate(turn["tool_calls"])]}
        if turn.get("tool_calls")
        else turn
        for turn in messages
    ]


def even(tokens: int) -> int:
    """Return the longest context within so many tokens, given that the window moves by halves."""
    return tokens // 2 * 2


def prefixes(query: Query) -> Iterator[Ids]:
    """Yield the text before each row. In order, each adds one token to what a server has cached."""
    return (query.ids[:length] for length in range(len(query.ids) - query.rows + 1, len(query.ids) + 1))


def in_lanes(
    work: Callable[[Job, threading.Event], list[Result]], jobs: Sequence[Job], lanes: int, stop: Stop
) -> list[Result]:
    """Return the results of all jobs in order, from threads that are abandoned at a failure or a stop."""
    lanes = min(lanes, len(jobs))
    answers: list[list[Result]] = [[] for _ in jobs]
    outcomes: SimpleQueue[Exception | None] = SimpleQueue()
    abandoned = threading.Event()

    def run(lane: int) -> None:
        try:
            for index in range(lane, len(jobs), lanes):
                answers[index] = work(jobs[index], abandoned)
            outcomes.put(None)
        except Exception as error:
            outcomes.put(error)

    try:
        with stop.calling(lambda: outcomes.put(Stopped())):
            for lane in range(lanes):
                threading.Thread(target=run, args=(lane,), name="server request", daemon=True).start()
            for _ in range(lanes):
                if error := outcomes.get():
                    raise error
    finally:
        abandoned.set()
    return [result for answer in answers for result in answer]


def check_top(transport: Transport, path: str, logprobs: Sequence[float], count: int, size: int) -> None:
    """Raise an error unless these can be the logprobs of the `count` likeliest of `size` tokens."""
    if len(logprobs) != count:
        raise transport.malformed(path, f"it has {len(logprobs)} logprobs, not {count}")
    # The likeliest token has at least an even share.
    if not -math.log(size) - 0.01 <= max(logprobs) <= 0 or np.exp(logprobs).sum() > 1.01:
        raise transport.malformed(path, "its figures are no logprobs of a distribution")


def prediction(transport: Transport, path: str, top: Mapping[int, float], size: int) -> Prediction:
    """Make a prediction from the logprobs of the likeliest tokens, or of all."""
    if not all(0 <= token < size for token in top):
        raise transport.malformed(path, f"it has an id beyond the {size:,} of the vocabulary")
    logprobs = np.array(list(top.values()))
    logits = np.full(size, -np.inf, np.float32)
    logits[list(top)] = np.where(logprobs > ZERO, logprobs, -np.inf)
    return Prediction(logits, None if len(top) == size else max(0.0, 1 - float(np.exp(logprobs).sum())))


def revision(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


def likeliest(first: Prediction) -> list[int]:
    """Where there is no checksum of the weights, these tokens help to tell apart models of one name."""
    tokens: list[int] = np.argsort(-first.logits, kind="stable")[:5].tolist()
    return tokens
