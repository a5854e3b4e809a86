"""The choices in a server's response, each as the text that a check judges and as steps with their logprobs."""

import json
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tokenwalk.engine.storage.formats.replies import read_response
from tokenwalk.engine.storage.formats.steps import Step, Token, choice_steps
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.chat import END_THINK, THINK
from tokenwalk.models.text.labelled import words

_CUT = ("length", "max_tokens", "model_length")
_BROKEN = ("content_filter", "error", "abort", "insufficient_system_resource")


class _Function(Struct):
    name: str = ""
    arguments: Any = None


class _Call(Struct):
    function: _Function


class _Part(Struct):
    text: str = ""


class _Message(Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None
    thinking: str | None = None
    tool_calls: list[_Call] | None = None
    function_call: _Function | None = None


class _Choice(Struct):
    message: _Message | None = None
    text: str | None = None
    finish_reason: str | None = None
    logprobs: Any = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Response(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    # Ollama's own routes give one choice, in these:
    message: _Message | None = None
    response: str | None = None
    done: bool | None = None
    done_reason: str | None = None
    logprobs: Any = None
    prompt_eval_count: int | None = None
    eval_count: int | None = None

    def __post_init__(self) -> None:
        if self.done is not None:
            content = {"content": self.logprobs} if self.logprobs else None
            self.choices = [_Choice(self.message, self.response, self.done_reason if self.done else "abort", content)]
            self.usage = _Usage(self.prompt_eval_count, self.eval_count)
        self.choices = [each for each in self.choices or [] if each.message or each.text is not None]


class Drawn(NamedTuple):
    text: str
    finish: str  # "stop" or "length", or else the server's word for what broke it off
    steps: list[Step]
    has_logprobs: bool


def drawn_in(response: Response, warn: Callable[[str], None], *, from_ollama: bool, prefill: str) -> Iterator[Drawn]:
    """`prefill` is a start of the reply that the server repeats."""
    for choice in response.choices or []:
        reason = (choice.finish_reason or "stop").lower()
        finish = "length" if reason in _CUT else reason if reason in _BROKEN else "stop"
        message = choice.message or _Message(choice.text)
        given = message.content or message.refusal or ""
        content = (given if isinstance(given, str) else "".join(part.text for part in given)).removeprefix(prefill)
        functions = [call.function for call in message.tool_calls or []] or list(filter(None, [message.function_call]))
        calls = ("\n" if content and functions else "") + "\n".join(map(_tool_call, functions))
        calls = calls if finish == "stop" else calls.removesuffix("}\n</tool_call>")
        thoughts = _thoughts(message, is_closed=bool(content or calls) or finish == "stop")
        steps = _steps(choice, content, warn, from_ollama=from_ollama)
        spelled = b"".join(step.token.piece for step in steps).decode(errors="replace")
        # Some servers give logprobs for all that the model wrote, and others only for the content.
        before = "" if thoughts.removeprefix(THINK).removesuffix(END_THINK).strip() in spelled else thoughts
        after = "" if steps and all(each.name in spelled.removeprefix(content) for each in functions) else calls
        whole = [*_unscored(before), *(steps or _unscored(content)), *_unscored(after)]
        yield Drawn(thoughts + content + calls, finish, whole, bool(steps))


def _tool_call(function: _Function) -> str:
    """Write the call as models do. Arguments that are no JSON stay as they are, so that a JSON check fails."""
    arguments = function.arguments or {}
    written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    call = f'{{"name": {json.dumps(function.name, ensure_ascii=False)}, "arguments": {written}}}'
    escaped = call.replace("</tool_call>", r"<\/tool_call>")
    return f"<tool_call>\n{escaped}\n</tool_call>"


def _thoughts(message: _Message, *, is_closed: bool) -> str:
    text = message.reasoning_content or message.thinking or message.reasoning
    return f"{THINK}{text}{END_THINK if is_closed else ''}" if text and isinstance(text, str) else ""


def _steps(choice: _Choice, content: str, warn: Callable[[str], None], *, from_ollama: bool) -> list[Step]:
    """Read the logprobs as an import does. A reply whose logprobs cannot be read still counts."""
    if not choice.logprobs:
        return []
    text = {"text": content} if choice.message is None else {"message": {"content": content}}
    try:
        response = read_response(msgspec.json.encode({"choices": [text | {"logprobs": choice.logprobs}]}).decode())
        read = response.choices[0] if response else None
        if read and all(each.token in (other.token for other in each.top_logprobs or []) for each in read.entries):
            read.keyed = True  # llama-cpp-python adds the drawn token to the end of its list, whatever its rank
        doubts: list[str] = []
        steps = choice_steps(read, doubts.append, from_ollama=from_ollama) if read and read.entries else []
    except InputError:
        warn("the server's logprobs cannot be read, so its replies have no figures")
        return []
    if doubts:
        warn("the tokens that came with some replies do not spell their text, which has no figures from there on")
    return [part for step in steps for part in ([step] if step.known else _unscored(step.token.piece))]


def _unscored(text: str | bytes) -> list[Step]:
    return [Step(Token(word), {}) for word in words(text if isinstance(text, bytes) else text.encode())]
