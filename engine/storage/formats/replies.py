"""The shapes in which servers give logprobs, whole or streamed, each read as the same list of choices."""

import json
import re
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tokenwalk.engine.text.files import unix_lines
from tokenwalk.models.errors import InputError

_KEYS = ("choices", "output", "done", "completion_probabilities", "tokens_predicted", "sequence_number", "error")
_ANY_KEY = re.compile(rf'"({"|".join(_KEYS)})"\s*:')
_EVENTS = re.compile(r"^data:", re.M)
_NOT_DATA = re.compile(r"^data: *\[DONE\].*|^data:|^.+", re.M)
_BLANK = re.compile(r"\s*")

_Logprob = Annotated[float, Meta(le=1e-3)]  # rounding can put a certain token just above 0


class Candidate(Struct, gc=False):
    token: str | None = None
    logprob: _Logprob | None = None
    bytes: list[Annotated[int, Meta(ge=0, le=255)]] | None = None
    id: int | None = None


class Entry(Candidate):
    """A token of the text, and the likeliest tokens in its place."""

    top_logprobs: list[Candidate] | None = None
    prob: float | None = None  # llama-server's, from after its sampler


@dataclass
class Choice:
    option: str  # what the request must hold for there to be logprobs
    entries: list[Entry] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    finish: str | None = None
    keyed: bool = False  # the lists are keyed by text, and hold the drawn token whatever its rank


@dataclass
class Response:
    model: str = ""
    choices: dict[int, Choice] = field(default_factory=dict)
    prompt: str | None = None
    prompt_tokens: int | None = None
    error: str = ""
    templated: bool = False  # whether a prompt went into the chat template, unless the request was raw

    def add(self, index: int, option: str, entries: list[Entry] | None, text: str | None, finish: str | None) -> Choice:
        choice = self.choices.setdefault(index, Choice(option))
        if choice.finish and (entries or text):
            raise InputError("it holds more than one response, and they may answer different prompts; give one")
        choice.entries += entries or []
        choice.texts.append(text or "")
        choice.finish = choice.finish or finish
        return choice


class _Logprobs(Struct):
    content: list[Entry] | None = None
    refusal: list[Entry] | None = None
    tokens: list[str] | None = None
    token_logprobs: list[_Logprob | None] | None = None
    top_logprobs: list[dict[str, _Logprob] | None] | None = None


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    index: int = 0
    text: str | None = None
    message: _Message | None = None
    delta: _Message | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None


class _Completion(Struct):
    """OpenAI's chat and completions, and a chunk of either."""

    choices: list[_Choice]
    usage: _Usage | None = None

    def add_to(self, response: Response) -> None:
        response.prompt_tokens = self.usage.prompt_tokens if self.usage else response.prompt_tokens
        for each in self.choices:
            given, message = each.logprobs or _Logprobs(), each.message or each.delta
            option = '"logprobs": true and "top_logprobs": 5' if message else '"logprobs": 5'
            text = (message.content or message.refusal) if message else each.text
            entries = given.content or given.refusal or _keyed_entries(given)
            response.add(each.index, option, entries, text, each.finish_reason).keyed |= bool(given.tokens)


def _keyed_entries(given: _Logprobs) -> list[Entry]:
    tokens, logprobs = given.tokens or [], given.token_logprobs or []
    tops = given.top_logprobs or [None] * len(tokens)
    if not len(tokens) == len(logprobs) == len(tops):
        raise InputError("its tokens, token_logprobs and top_logprobs differ in length")
    return [
        Entry(token, logprob, top_logprobs=[Candidate(*pair) for pair in (top or {}).items()])
        for token, logprob, top in zip(tokens, logprobs, tops, strict=True)
    ]


_INCLUDE = '"include": ["message.output_text.logprobs"] and "top_logprobs": 5'


class _Part(Struct):
    type: str
    text: str = ""
    logprobs: list[Entry] | None = None


class _Item(Struct):
    content: list[_Part] | None = None


class _Output(Struct):
    """OpenAI's Responses."""

    output: list[_Item]
    model: str = ""
    status: str | None = None

    def add_to(self, response: Response) -> None:
        for part in (part for item in self.output for part in item.content or [] if part.type == "output_text"):
            response.add(0, _INCLUDE, part.logprobs, part.text, None)
        response.add(0, _INCLUDE, None, None, None if self.status == "in_progress" else self.status or "completed")


class _Event(Struct):
    """An event of a Responses stream."""

    type: str
    delta: Any = None
    logprobs: list[Entry] | None = None
    response: _Output | None = None

    def add_to(self, response: Response) -> None:
        if self.type == "response.output_text.delta":
            response.add(0, _INCLUDE, self.logprobs, str(self.delta or ""), None)
        elif self.response:
            whole = Response()
            self.response.add_to(whole)
            response.model = self.response.model
            if whole.choices[0].entries:  # the last event repeats the deltas, with the bytes that they lack
                response.choices = whole.choices
            elif self.type in ("response.completed", "response.incomplete"):
                response.add(0, _INCLUDE, None, None, "completed")


class _LlamaServer(Struct):
    content: str = ""
    index: int = 0
    completion_probabilities: list[Entry] | None = None
    stop: bool = True
    stop_type: str = "limit"
    prompt: Any = None

    def add_to(self, response: Response) -> None:
        entries = self.completion_probabilities
        if any(entry.prob is not None for entry in entries or []):
            raise InputError('its figures are from after the sampler: the request needs "post_sampling_probs": false')
        if isinstance(self.prompt, str):
            response.prompt = self.prompt
        finish = ("stop" if self.stop_type == "eos" else "length") if self.stop else None
        response.add(self.index, '"n_probs": 5', entries, self.content, finish)


class _Ollama(Struct):
    done: bool
    done_reason: str = "stop"
    response: str | None = None
    message: _Message | None = None
    logprobs: list[Entry] | None = None

    def add_to(self, response: Response) -> None:
        text = self.message.content if self.message else self.response
        response.templated = True
        finish = self.done_reason if self.done else None
        response.add(0, '"logprobs": true and "top_logprobs": 5', self.logprobs, text, finish)


_SHAPES: dict[str, type[_Completion | _Output | _Event | _LlamaServer | _Ollama]] = {
    "choices": _Completion,
    "output": _Output,
    "done": _Ollama,
    "completion_probabilities": _LlamaServer,
    "tokens_predicted": _LlamaServer,
    "sequence_number": _Event,
}


def read_response(text: str) -> Response | None:
    """None if the text is no server's response."""
    text = unix_lines(text)
    streamed = bool(_EVENTS.search(text))
    if not streamed and not _ANY_KEY.search(text):
        return None
    chunks = _chunks(_NOT_DATA.sub("", text) if streamed else text)
    if not streamed and not any("root" not in each and each.keys() & _KEYS for _, each in chunks[:1]):
        return None
    response = Response()
    for line, chunk in chunks:
        if error := chunk.get("error"):
            response.error = str(error.get("message", error) if isinstance(error, dict) else error)
        if isinstance(chunk.get("model"), str) and chunk["model"]:
            response.model = chunk["model"]
        if shape := next((shape for key, shape in _SHAPES.items() if key in chunk), None):
            try:
                msgspec.convert(chunk, shape, strict=False).add_to(response)
            except msgspec.ValidationError as error:
                raise InputError(f"{error}" + f", on line {line}" * (len(chunks) > 1)) from None
    return response


def _chunks(text: str) -> list[tuple[int, dict[str, Any]]]:
    """The objects that follow one another or stand in a list, each with its line. A cut last line is left out."""
    chunks: list[tuple[int, dict[str, Any]]] = []
    decode, start, end, line = json.JSONDecoder().raw_decode, 0, 0, 1
    while (blank := _BLANK.match(text, end)) and blank.end() < len(text):
        line, start = line + text.count("\n", start, blank.end()), blank.end()
        try:
            value, end = decode(text, start)
        except (ValueError, RecursionError):
            if chunks and "\n" in text[start:].rstrip():
                raise InputError(f"line {line} is not JSON") from None
            break
        chunks += [(line, each) for each in (value if isinstance(value, list) else [value]) if isinstance(each, dict)]
    return chunks
