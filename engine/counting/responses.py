"""The choices in a server's response, each as the text that a check judges and as steps with their logprobs."""

import json
from enum import Enum, auto
from typing import Any, NamedTuple

from tokenwalk.engine.inputs.files import Warn
from tokenwalk.engine.storage.formats.replies import Call, RecordedChoice, Response, response_of
from tokenwalk.engine.storage.formats.steps import RecordedStep, RecordedToken, choice_steps
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.chat import END_THINK, THINK
from tokenwalk.models.text.labelled import words

# Servers' words for the two ordinary ways to finish. Any other word means that the reply is not the model's whole one.
_STOPS = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "tool_calls", "tool_use", "function_call")
_LENGTHS = ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded")
_UNREADABLE = "the server's logprobs cannot be read, so its replies have no figures"


class FinishReason(Enum):
    STOP = auto()
    LENGTH = auto()
    ERROR = auto()  # the server failed, so that asking again may help
    BROKEN_OFF = auto()  # for another reason of the server's, such as a filter


class Written(NamedTuple):
    """One reply, spelled as a model would write it."""

    text: str
    ending: FinishReason
    cause: str  # the server's words for an error, or for breaking the reply off
    has_answer: bool  # whether there is anything besides thoughts
    steps: list[RecordedStep]
    has_logprobs: bool


def decoded(document: dict[str, Any], warn: Warn) -> Response:
    """Read a response as an import does, or raise `InputError`. One whose logprobs cannot be read still counts."""
    try:
        return response_of([(1, document)], has_surrogates=False)
    except InputError:
        response = response_of([(1, _without_logprobs(document))], has_surrogates=False)
        warn(_UNREADABLE)
        return response


def _without_logprobs(document: dict[str, Any]) -> dict[str, Any]:
    rest = {key: value for key, value in document.items() if key != "logprobs"}
    if isinstance(choices := rest.get("choices"), list):
        rest["choices"] = [each | {"logprobs": None} if isinstance(each, dict) else each for each in choices]
    return rest


def written(choice: RecordedChoice, response: Response, warn: Warn, prefill: str) -> Written:
    """`prefill` is a start of the reply that the server repeats."""
    content, thought = "".join(choice.texts).removeprefix(prefill), "".join(choice.thoughts)
    ending, cause = _ending(choice, response, is_empty=not (content or choice.calls))
    calls = ("\n" if content and choice.calls else "") + "\n".join(map(_tool_call, choice.calls))
    calls = calls if ending is FinishReason.STOP else calls.removesuffix("}\n</tool_call>")
    is_closed = bool(content or calls) or ending is FinishReason.STOP
    thoughts = f"{THINK}{thought}{END_THINK if is_closed else ''}" if thought else ""
    steps = _steps(choice, content, warn, cuts_names=response.cuts_names)
    spelled = b"".join(step.token.piece for step in steps).decode(errors="replace")
    # Some servers give logprobs for all that the model wrote, and others only for the content.
    before = "" if thought.strip() in spelled else thoughts
    after = "" if steps and all((call.name or "") in spelled.removeprefix(content) for call in choice.calls) else calls
    whole = [*unscored(before), *(steps or unscored(content)), *unscored(after)]
    answer = content.partition(END_THINK)[2] if content.lstrip().startswith(THINK) else content
    has_answer = bool(choice.calls or answer.strip())
    return Written(thoughts + content + calls, ending, cause, has_answer, whole, bool(steps))


def _ending(choice: RecordedChoice, response: Response, *, is_empty: bool) -> tuple[FinishReason, str]:
    reason = (choice.finish or "").lower()
    if (error := choice.error or response.error) or reason == "error":
        return FinishReason.ERROR, error
    if not reason or reason in _STOPS:  # some gateways name no reason for a reply that simply ended
        is_lacking = choice.is_unfinished or (is_empty and not reason)
        return (FinishReason.ERROR, "it did not finish the reply") if is_lacking else (FinishReason.STOP, "")
    return (FinishReason.LENGTH, "") if reason in _LENGTHS else (FinishReason.BROKEN_OFF, choice.finish or "")


def _tool_call(call: Call) -> str:
    """Write the call as models do. Arguments that are no JSON stay as they are, so that a JSON check fails."""
    arguments = call.arguments or {}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    whole = f'{{"name": {json.dumps(call.name, ensure_ascii=False)}, "arguments": {text}}}'
    escaped = whole.replace("</tool_call>", r"<\/tool_call>")
    return f"<tool_call>\n{escaped}\n</tool_call>"


def _steps(choice: RecordedChoice, content: str, warn: Warn, *, cuts_names: bool) -> list[RecordedStep]:
    if not choice.entries:
        return []
    # llama-cpp-python adds the drawn token to the end of its list, whatever its rank.
    always_listed = all(each.token in (other.token for other in each.top_logprobs or []) for each in choice.entries)
    own = RecordedChoice(
        choice.option, choice.entries, [content], keyed=choice.keyed or always_listed, chat=choice.chat
    )
    doubts: list[str] = []
    try:
        steps = choice_steps(own, doubts.append, cuts_names=cuts_names)
    except InputError:
        warn(_UNREADABLE)
        return []
    if doubts:
        warn("the tokens that came with some replies do not spell their text, which has no figures from there on")
    return [part for step in steps for part in ([step] if step.known else unscored(step.token.piece))]


def unscored(text: str | bytes) -> list[RecordedStep]:
    """Return a text as steps of a word each, without logprobs."""
    return [RecordedStep(RecordedToken(word), {}) for word in words(text if isinstance(text, bytes) else text.encode())]
