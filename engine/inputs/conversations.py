"""Other tools' forms of a conversation, rewritten as a request for chat completions."""

import re
from collections.abc import Mapping
from typing import Any

from tokenwalk.models.errors import InputError

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "model": "assistant"}
_RESPONSES_PARTS = ("input_text", "output_text")

# A prefill stops in the middle of something. These tell it from a whole reply.
_OPEN_ENDING = re.compile(r"(?:[,:;=…(\[{“‘#–—-]|\.\.\.|:\*+|</?think>|(?:\A|\n)\s*(?:\d{1,2}\.|\*))\Z")
_LAST_WORD = re.compile(r"(?:\A|\s)([A-Za-z]+)\Z")
_WORDS_THAT_END_NO_REPLY = frozenset(
    """a an the i my your our their its is are was were be am has have will would of to in on at by for from with as
    than and or but if because that which called named once dear""".split()  # noqa: SIM905
)


def is_turns(value: object) -> bool:
    """Whether it is a list of objects of which the first names who speaks."""
    if not (isinstance(value, list | tuple) and value and all(isinstance(turn, Mapping) for turn in value)):
        return False
    keys = {str(key).strip().lower() for key in value[0]}
    return "role" in keys or {"from", "value"} <= keys


def as_chat_request(document: object) -> object:
    """Rewrite ShareGPT's turns, or a request for OpenAI's Responses API. Anything else is returned as it is."""
    if not isinstance(document, Mapping):
        return _chat_turns(document)
    if isinstance(document.get("body"), Mapping):  # a batch's line
        return {**document, "body": as_chat_request(document["body"])}
    body = dict(document)
    if "messages" not in body:
        if is_turns(body.get("conversations")):
            body["messages"] = body.pop("conversations")
        elif is_turns(body.get("input")) or ("input" in body and body.keys() & {"model", "instructions"}):
            body = from_responses(body)
    if "messages" in body:
        body["messages"] = _chat_turns(body["messages"])
    return body


def reads_as_finished(reply: str) -> bool:
    """Whether an assistant's turn may be a whole reply, as in training data. A prefill clearly breaks off."""
    text = reply.strip()
    if not text or text.count("```") % 2 or _OPEN_ENDING.search(text[-40:]):
        return False
    if text[0] in "{[" and text[-1] not in "}]" and text.count(text[0]) > text.count("}" if text[0] == "{" else "]"):
        return False  # JSON that is left open
    if text.endswith('"') and text.count('"') % 2:
        return False
    word = _LAST_WORD.search(text[-40:])
    is_letter = word is not None and word[1] == "A"  # of a choice
    return word is None or is_letter or word[1].lower() not in _WORDS_THAT_END_NO_REPLY


def _chat_turns(turns: object) -> object:
    return list(map(_chat_turn, turns)) if isinstance(turns, list | tuple) else turns


def _chat_turn(turn: object) -> object:
    if not isinstance(turn, Mapping):
        return turn
    if "role" not in turn and "from" in turn and "value" in turn:
        speaker = str(turn["from"]).strip().lower()
        return {"role": _SHAREGPT_ROLES.get(speaker, speaker), "content": turn["value"]}
    return turn


def from_responses(request: Mapping[str, Any]) -> dict[str, Any]:
    """A request for the Responses API, as one for chat completions."""
    body = dict(request)
    given, instructions = body.pop("input"), body.pop("instructions", None)
    items = given if isinstance(given, list | tuple) else [{"role": "user", "content": given}]
    if instructions and body.get("system"):
        raise InputError("it has both instructions and system; keep one")
    body["messages"] = list(map(_responses_turn, items))
    if instructions:
        body["system"] = instructions
    if "max_output_tokens" in body:
        body.setdefault("max_completion_tokens", body.pop("max_output_tokens"))
    if isinstance(body.get("tools"), list):
        body["tools"] = [_nested(tool, "function") for tool in body["tools"]]
    if "tool_choice" in body:
        body["tool_choice"] = _nested(body["tool_choice"], "function")
    if isinstance(text := body.get("text"), Mapping) and text.keys() == {"format"}:
        body["response_format"] = _nested(body.pop("text")["format"], "json_schema")
    if isinstance(reasoning := body.get("reasoning"), Mapping) and reasoning.keys() == {"effort"}:
        body["reasoning_effort"] = body.pop("reasoning")["effort"]
    return body


def _responses_turn(item: object) -> object:
    if not isinstance(item, Mapping):
        return item
    turn = {key: value for key, value in item.items() if (key, value) != ("type", "message")}
    if isinstance(turn.get("content"), list):
        turn["content"] = [
            {"type": "text", "text": part.get("text")}
            if isinstance(part, Mapping) and part.get("type") in _RESPONSES_PARTS
            else part
            for part in turn["content"]
        ]
    return turn


def _nested(value: object, kind: str) -> object:
    """The Responses API writes a tool's or a format's fields beside its type. Chat completions nest them under it."""
    if not isinstance(value, Mapping) or value.get("type") != kind or kind in value:
        return value
    return {"type": kind, kind: {key: field for key, field in value.items() if key != "type"}}
