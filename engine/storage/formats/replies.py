"""The shapes in which servers give logprobs, whole or streamed, each read as the same list of choices."""

import json
import re
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from tokenwalk.engine.inputs.files import unix_lines
from tokenwalk.engine.storage.formats.gateways import request_beside_response
from tokenwalk.engine.storage.records import misfit
from tokenwalk.models.errors import InputError
from tokenwalk.models.servers.refusals import reason_in

_EVENTS = re.compile(r"^data:", re.M)
_NOT_DATA = re.compile(r"^data: *\[DONE\].*|^data:|^.+", re.M)
_BLANK = re.compile(r"\s*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ENVELOPES = ("response", "body", "kwargs", "data")  # a batch's line has the first two; LangChain saves with the others
_SEVERAL = (
    "it holds more than one response, but is no log, which is a file with one whole response on each line; "
    "`jq -c .` writes those from indented JSON, and `jq -c '.[]'` from a list"
)

_Logprob = Annotated[float, Meta(le=1e-3)]  # rounding can put a certain token just above 0


class RecordedCandidate(Struct, gc=False):
    token: str | None = None
    logprob: _Logprob | None = None
    bytes: list[Annotated[int, Meta(ge=0, le=255)]] | None = None
    id: int | None = None


class RecordedPlace(RecordedCandidate):
    """A token of the text, and the likeliest tokens in its place."""

    top_logprobs: list[RecordedCandidate] | None = None
    prob: float | None = None  # llama-server's, from after its sampler


class Call(Struct):
    """A call of a tool."""

    name: str | None = ""
    arguments: Any = None  # an object, or a text that should be JSON


@dataclass
class RecordedChoice:
    option: str  # what the request must hold for there to be logprobs
    entries: list[RecordedPlace] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    finish: str | None = None
    keyed: bool = False  # the lists are keyed by text, and hold the drawn token whatever its rank
    chat: bool = False  # it came by OpenAI's chat route, where vLLM puts the drawn token first whatever its rank
    whole: bool = False  # its shape is not that of a stream's chunk
    is_unfinished: bool = False  # its last part is no whole reply
    thoughts: list[str] = field(default_factory=list)  # that came apart from the text
    calls: list[Call] = field(default_factory=list)
    error: str = ""

    @property
    def text(self) -> bytes:
        return "".join(self.texts).encode()


@dataclass
class Response:
    model: str = ""
    choices: dict[int, RecordedChoice] = field(default_factory=dict)
    prompt: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    error: str = ""
    templated: bool = False  # whether a prompt went into the chat template, unless the request was raw
    cuts_names: bool = False  # its tokens have no ids, and their texts may be joined or lack part of a character
    request: dict[str, Any] | None = None  # that was recorded beside it

    def add(
        self, index: int, option: str, entries: list[RecordedPlace] | None, text: str | None, finish: str | None
    ) -> RecordedChoice:
        choice = self.choices.setdefault(index, RecordedChoice(option))
        if choice.finish and (entries or text):
            raise InputError(_SEVERAL)
        choice.entries += entries or []
        choice.texts.append(text or "")
        choice.finish = choice.finish or finish
        return choice


class _Logprobs(Struct):
    content: list[RecordedPlace] | None = None
    refusal: list[RecordedPlace] | None = None
    tokens: list[str] | None = None
    token_logprobs: list[_Logprob | None] | None = None
    top_logprobs: list[dict[str, _Logprob] | None] | None = None


class _Custom(Struct):
    name: str = ""
    input: Any = ""


class _ToolCall(Struct):
    function: Call | None = None
    custom: _Custom | None = None  # OpenAI's call of a tool that takes free text

    def call(self) -> Call:
        return Call(self.custom.name, {"input": self.custom.input}) if self.custom else self.function or Call()


class _ContentPart(Struct):
    text: str = ""
    thinking: "str | list[_ContentPart]" = ""  # Mistral's


class _Message(Struct):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    thinking: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: Call | None = None

    @property
    def text(self) -> str:
        return _joined(self.content or self.refusal or "")

    def add_parts_to(self, choice: RecordedChoice) -> None:
        """Give the choice the thoughts and the tool calls, which servers keep apart from the text."""
        in_parts = "".join(_joined(part.thinking) for part in self.content) if isinstance(self.content, list) else ""
        thought = self.reasoning_content or self.thinking or self.reasoning or in_parts
        choice.thoughts += [thought] if isinstance(thought, str) else []
        choice.calls += [each.call() for each in self.tool_calls or []] or filter(None, [self.function_call])


def _joined(content: str | list[_ContentPart]) -> str:
    return content if isinstance(content, str) else "".join(part.text for part in content)


class _Choice(Struct):
    index: int | None = None
    text: str | None = None
    message: _Message | None = None
    delta: _Message | None = None
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None
    error: Any = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(Struct):
    """OpenAI's chat and completions, and a chunk of either."""

    choices: list[_Choice] | None
    usage: _Usage | None = None
    system_fingerprint: str | None = None

    def add_to(self, response: Response) -> None:
        response.cuts_names |= self.system_fingerprint == "fp_ollama"
        if self.usage:
            response.prompt_tokens, response.completion_tokens = self.usage.prompt_tokens, self.usage.completion_tokens
        choices = self.choices or []
        is_numbered = len({each.index for each in choices}) == len(choices)  # some gateways give every choice index 0
        for place, each in enumerate(choices):
            given, message = each.logprobs or _Logprobs(), each.message or each.delta
            option = '"logprobs": true and "top_logprobs": 5' if message else '"logprobs": 5'
            entries = given.content or given.refusal or _keyed_entries(given)
            index = each.index or 0 if is_numbered else place
            choice = response.add(index, option, entries, message.text if message else each.text, each.finish_reason)
            choice.keyed |= bool(given.tokens)
            choice.chat |= bool(message)
            choice.whole |= bool(each.message and not each.delta)
            choice.error = choice.error or _error_in(each.error)
            choice.is_unfinished = each.message is None and each.text is None
            if message:
                message.add_parts_to(choice)


def _error_in(error: object) -> str:
    return reason_in(error) or str(error) if error else ""


def _keyed_entries(given: _Logprobs) -> list[RecordedPlace]:
    tokens, logprobs = given.tokens or [], given.token_logprobs or []
    tops = given.top_logprobs or [None] * len(tokens)
    if not len(tokens) == len(logprobs) == len(tops):
        raise InputError("its tokens, token_logprobs and top_logprobs differ in length")
    return [
        RecordedPlace(token, logprob, top_logprobs=[RecordedCandidate(*pair) for pair in (top or {}).items()])
        for token, logprob, top in zip(tokens, logprobs, tops, strict=True)
    ]


_INCLUDE = '"include": ["message.output_text.logprobs"] and "top_logprobs": 5'


class _Part(Struct):
    type: str
    text: str = ""
    logprobs: list[RecordedPlace] | None = None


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
    logprobs: list[RecordedPlace] | None = None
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
    completion_probabilities: list[RecordedPlace] | None = None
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
    thinking: str | None = None
    message: _Message | None = None
    logprobs: list[RecordedPlace] | None = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None

    def add_to(self, response: Response) -> None:
        message = self.message or _Message(self.response, thinking=self.thinking)
        response.templated = response.cuts_names = True
        response.prompt_tokens, response.completion_tokens = self.prompt_eval_count, self.eval_count
        finish = self.done_reason if self.done else None
        choice = response.add(0, '"logprobs": true and "top_logprobs": 5', self.logprobs, message.text, finish)
        choice.is_unfinished = not self.done
        message.add_parts_to(choice)


class _GeminiToken(Struct):
    token: str | None = None
    log_probability: _Logprob | None = None


class _GeminiList(Struct):
    candidates: list[_GeminiToken] | None = None


class _GeminiLogprobs(Struct):
    chosen_candidates: list[_GeminiToken] | None = None
    top_candidates: list[_GeminiList] | None = None

    def entries(self) -> list[RecordedPlace]:
        chosen = self.chosen_candidates or []
        lists = self.top_candidates or [_GeminiList()] * len(chosen)
        if len(lists) != len(chosen):
            raise InputError("its chosenCandidates and topCandidates differ in length")
        tops = ([RecordedCandidate(each.token, each.log_probability) for each in top.candidates or []] for top in lists)
        return [
            RecordedPlace(own.token, own.log_probability, top_logprobs=top)
            for own, top in zip(chosen, tops, strict=True)
        ]


class _GeminiPart(Struct):
    text: str | None = None
    thought: bool | None = None


class _GeminiContent(Struct):
    parts: list[_GeminiPart] | None = None


class _GeminiChoice(Struct):
    index: int | None = None
    content: _GeminiContent | None = None
    logprobs_result: _GeminiLogprobs | None = None
    finish_reason: str | None = None


class _Gemini(Struct):
    """Gemini's response or a chunk of it, with its keys in snake case."""

    candidates: list[_GeminiChoice] | None
    model_version: str | None = None

    def add_to(self, response: Response) -> None:
        response.model = self.model_version or response.model
        for each in self.candidates or []:
            parts = (each.content or _GeminiContent()).parts or []
            text = "".join(part.text or "" for part in parts if not part.thought)
            entries = (each.logprobs_result or _GeminiLogprobs()).entries()
            finish = each.finish_reason and each.finish_reason.lower()
            response.add(each.index or 0, '"responseLogprobs": true and "logprobs": 5', entries, text, finish)


class _Metadata(Struct):
    logprobs: _Logprobs | list[RecordedPlace] | None = None
    finish_reason: str | None = None
    done_reason: str | None = None  # from Ollama
    model_name: str | None = None


class _LangChain(Struct):
    """LangChain's message from a model, or a chunk of it."""

    response_metadata: _Metadata
    content: str | list[str | _Part] = ""
    type: str = "ai"

    def add_to(self, response: Response) -> None:
        if self.type not in ("ai", "AIMessageChunk"):
            return
        metadata = self.response_metadata
        given = metadata.logprobs or _Logprobs()
        entries = given if isinstance(given, list) else given.content or given.refusal or []
        blocks = [self.content] if isinstance(self.content, str) else self.content
        parts = [_Part("text", block) if isinstance(block, str) else block for block in blocks]
        text = "".join(part.text for part in parts if part.type == "text")
        entries = entries or [entry for part in parts for entry in part.logprobs or []]
        finish = metadata.finish_reason or metadata.done_reason or ("completed" if self.type == "ai" else None)
        response.model = metadata.model_name or response.model
        response.cuts_names |= bool(metadata.done_reason)
        response.add(0, '"logprobs": true and "top_logprobs": 5', entries, text, finish).chat = True


# Each shape, under a key that only it has.
_SHAPES: dict[str, type[_Completion | _Output | _Event | _LlamaServer | _Ollama | _Gemini | _LangChain]] = {
    "choices": _Completion,
    "output": _Output,
    "done": _Ollama,
    "completion_probabilities": _LlamaServer,
    "tokens_predicted": _LlamaServer,
    "sequence_number": _Event,
    "candidates": _Gemini,
    "response_metadata": _LangChain,
}
_KEYS = (*_SHAPES, "error")
_ANY_KEY = re.compile(rf'"({"|".join(_KEYS)})"\s*:')


def read_response(text: str) -> Response | None:
    """Return the response in a file's text, or None if it holds no server's response."""
    text = unix_lines(text)
    streamed = bool(_EVENTS.search(text))
    if not streamed and not has_response_key(text):
        return None
    chunks = _chunks(_NOT_DATA.sub("", text) if streamed else text)
    if not streamed and not any(is_response(each) for _, each in chunks[:1]):
        return None
    return response_of(chunks, has_surrogates=may_have_surrogates(text))


def is_response(chunk: dict[str, Any]) -> bool:
    """Whether a JSON object is a server's response, a chunk of one, or its error, or has one inside."""
    inner = _unwrapped(chunk)
    return "root" not in inner and bool(inner.keys() & _KEYS)


def has_response_key(text: str) -> bool:
    """Whether a text is worth parsing as a response."""
    return bool(_ANY_KEY.search(text))


def may_have_surrogates(text: str) -> bool:
    return bool(_SURROGATE.search(text))


def response_of(chunks: list[tuple[int, dict[str, Any]]], *, has_surrogates: bool) -> Response:
    """Return the response that these objects make up. Each comes with its line."""
    response = Response()
    for line, outer in chunks:
        chunk, response.request = _unwrapped(outer), response.request or recorded_request(outer)
        where = f", on line {line}" if len(chunks) > 1 else ""
        if has_surrogates:
            _check_characters(chunk, where)
        response.error = _error_in(chunk.get("error")) or response.error
        if isinstance(chunk.get("model"), str) and chunk["model"]:
            response.model = chunk["model"]
        if shape := next((shape for key, shape in _SHAPES.items() if key in chunk), None):
            try:
                msgspec.convert(snake_case(chunk) if shape is _Gemini else chunk, shape, strict=False).add_to(response)
            except msgspec.ValidationError as error:
                raise InputError(
                    f"its layout is not that of any response that can be read; {misfit(error)}{where}"
                ) from None
    return response


def recorded_request(chunk: dict[str, Any]) -> dict[str, Any] | None:
    """Return the request that a log keeps beside a response: under "request", or as the record's own keys."""
    request = chunk.get("request")
    if request is None and isinstance(chunk.get("response"), dict | list | str):
        request = request_beside_response(chunk)
    if isinstance(request, str):
        request = next((each for _, each in _chunks(request)), None)
    return request if isinstance(request, dict) else None


def _unwrapped(chunk: dict[str, Any]) -> dict[str, Any]:
    """Return the response inside a batch's line or a saved LangChain message. Any other chunk is returned as it is."""
    is_pair = "request" in chunk and isinstance(chunk.get("response"), dict)  # its other keys are the logger's own
    inner: dict[str, Any] = chunk["response"] if is_pair else chunk
    while not inner.keys() & _SHAPES.keys():
        key = next((key for key in _ENVELOPES if isinstance(inner.get(key), dict)), None)
        if key is None:
            return inner if inner.get("error") else chunk
        inner = inner[key]
    return inner


def _check_characters(chunk: dict[str, Any], where: str) -> None:
    try:
        json.dumps(chunk, ensure_ascii=False).encode()
    except UnicodeEncodeError as error:
        half = ord(error.object[error.start])
        raise InputError(f"it has \\u{half:x}, half of a surrogate pair, which is no character{where}") from None


def snake_case(value: Any) -> Any:
    """Return a JSON value with the keys of Gemini's SDK, where its REST API has camel case."""
    if isinstance(value, dict):
        return {re.sub("([A-Z])", r"_\1", key).lower(): snake_case(each) for key, each in value.items()}
    return [snake_case(each) for each in value] if isinstance(value, list) else value


def _chunks(text: str) -> list[tuple[int, dict[str, Any]]]:
    """Return the objects that follow one another or stand in a list, with their lines. A cut last one is left out."""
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
