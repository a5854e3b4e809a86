"""Conversations and requests as Ollama's own routes take them. What Ollama would ignore is refused."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tokenwalk.models.errors import InputError
from tokenwalk.models.servers.dialect import Body
from tokenwalk.models.servers.remote import function_of
from tokenwalk.models.text.chat import Chat, Message
from tokenwalk.models.text.outgoing import is_text

_TOP_LEVEL = (
    *("model", "messages", "prompt", "tools", "format", "think", "keep_alive", "raw", "logprobs", "top_logprobs"),
    *("truncate", "shift"),
)
_RENAMED = {
    "max_tokens": "num_predict",
    "max_completion_tokens": "num_predict",
    "repetition_penalty": "repeat_penalty",
    "stop_sequences": "stop",
}
# Keys that are translated or that change no reply, and so are no options.
_NO_OPTIONS = (
    *("response_format", "reasoning", "reasoning_effort", "enable_thinking", "chat_template_kwargs", "tool_choice"),
    *("continue_final_message", "add_generation_prompt", "parallel_tool_calls", "user", "metadata", "store"),
)
# Keys by which other servers change a reply, and that Ollama has no way to honour.
_IGNORED = re.compile(
    r"logit_bias|functions|grammar|json_schema|structured_outputs|guided_.*|min_tokens|ignore_eos|stop_token_ids"
    r"|bad_words|allowed_token_ids|samplers|dry_multiplier|xtc_probability|dynatemp_range|no_repeat_ngram(_size)?"
)


def check_answerable(chat: Chat, *, is_open: bool) -> None:
    """Ollama leaves a last turn of the assistant's open, and answers any other."""
    if unknown := sorted(chat.variables.keys() - {"enable_thinking", "reasoning_effort"}):
        raise InputError(f"Ollama cannot give its template {unknown[0]!r:.40}; remove it")
    if chat.messages[-1]["role"] == "assistant" and not is_open:
        raise InputError("Ollama always continues a last turn of the assistant's, so it cannot close that turn")
    if not is_open and not chat.add_generation_prompt:
        raise InputError("Ollama always starts a new reply, so add_generation_prompt cannot be false")


def think_level(variables: Mapping[str, Any]) -> Any:
    """Return the value of Ollama's `think`, or None if the variables do not say."""
    effort = variables.get("reasoning_effort", variables.get("enable_thinking"))
    return False if effort == "none" else effort


def native_request(body: Body) -> Body:
    """Return a flat request with its settings under `options`. Ollama is told not to drop turns that do not fit."""
    for key, value in body.items():
        if (value and _IGNORED.fullmatch(key)) or (key == "tool_choice" and value not in (None, "auto")):
            raise InputError(f"{key} cannot be sent to Ollama, which would ignore it; remove it")
    options = {_RENAMED.get(key, key): value for key, value in body.items() if key not in (*_TOP_LEVEL, *_NO_OPTIONS)}
    if isinstance(options.get("stop"), str):
        options["stop"] = [options["stop"]]
    translated = {"format": _format(body.get("response_format")), "think": _think(body)}
    request = {"truncate": False} | {key: value for key, value in translated.items() if value is not None}
    request |= {key: value for key, value in body.items() if key in _TOP_LEVEL}
    own = {"messages": native_messages(body["messages"])} if "messages" in body else {"raw": True}
    return request | own | {"options": options, "stream": False}


def _format(response_format: object) -> object:
    match response_format:
        case {"type": "json_schema", "json_schema": {"schema": schema}} | {"type": "json_object", "schema": schema}:
            return schema
        case {"type": "json_object"}:
            return "json"
        case None | {"type": "text"}:
            return None
    raise InputError(f"response_format cannot be sent to Ollama as it is written: {response_format!r:.60}")


def _think(body: Body) -> Any:
    reasoning, for_template = body.get("reasoning"), body.get("chat_template_kwargs")
    effort = {"reasoning_effort": reasoning["effort"]} if isinstance(reasoning, dict) and "effort" in reasoning else {}
    return think_level(body | effort | (for_template if isinstance(for_template, dict) else {}))


def native_messages(messages: Sequence[Message]) -> list[Message]:
    """Return the turns with their content as one text, each call under `function`, and each answer with its tool."""
    names, turns = dict[str, Any](), list[Message]()
    for turn in messages:
        calls = [{**call, "function": _native_function(call)} for call in turn.get("tool_calls") or ()]
        names |= {str(call.get("id")): call["function"].get("name") for call in calls}
        named = {"tool_name": turn.get("name") or names.get(str(turn.get("tool_call_id")))}
        native = {**(named if turn["role"] == "tool" else {}), **turn, **_native_content(turn)}
        native |= {"tool_calls": calls} if calls else {}
        native |= {"role": "system"} if turn["role"] == "developer" else {}
        if thought := turn.get("reasoning_content") or turn.get("reasoning"):
            native.setdefault("thinking", thought)
        turns.append(native)
    return turns


def _native_function(call: Message) -> Message:
    """OpenAI has a call's arguments as a text of JSON, and Ollama as an object."""
    function = function_of(call)
    if not isinstance(written := function.get("arguments"), str):
        return function
    try:
        arguments = json.loads(written or "{}")
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise InputError(f"Ollama takes a tool call's arguments only as a JSON object, not {written!r:.40}")
    return {**function, "arguments": arguments}


def _native_content(turn: Message) -> Message:
    parts = turn.get("content")
    if not isinstance(parts, list):
        return {"content": parts or ""}
    texts = [str(part.get("text", "") if isinstance(part, Mapping) else part) for part in parts if is_text(part)]
    images = [_image(part) for part in parts if not is_text(part)]
    return {"content": "\n".join(texts)} | ({"images": images} if images else {})


def _image(part: Message) -> str:
    match part.get("image_url"):
        case str(url) | {"url": str(url)} if url.startswith("data:") and ";base64," in url:
            return url.partition(";base64,")[2]
    raise InputError(f"Ollama takes only text, and images as data: URLs, not this part of type {part['type']!r:.40}")
