"""Conversations as people keep them for chat APIs: a list of messages, or a request body that holds one."""

import json
from collections.abc import Mapping
from typing import Any

from tokenwalk.models.errors import InputError
from tokenwalk.models.text.chat import Chat, Message

_ROLES = {role: role for role in ("system", "user", "assistant", "tool")} | {"developer": "system"}
_TEXT_PARTS = ("text", "input_text", "output_text")
_SETTINGS = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "presence_penalty",
    "frequency_penalty",
    "repetition_penalty",
    "logit_bias",
    "max_tokens",
    "max_completion_tokens",
    "stop",
    "response_format",
    "options",
)
_MEDIA = ("images", "audio", "function_call")


def parse_chat(text: str) -> Chat:
    try:
        return read_chat(json.loads(text))
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            raise InputError(f"it holds a second JSON value at line {error.lineno}; give one conversation") from None
        raise InputError(f"it is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise InputError("it is too deeply nested, or holds too long a number") from None


def read_chat(document: object) -> Chat:
    """An error names the place of what cannot be honoured."""
    body = _lower(document) if isinstance(document, Mapping) else {"messages": document}
    listed = body.get("messages")
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError('it must be a list of {"role", "content"}, or an object with such a list as its "messages"')
    messages = [_message(each, f"messages[{index}]") for index, each in enumerate(listed)]
    if body.get("system"):  # where Anthropic's requests keep it
        messages.insert(0, {"role": "system", "content": _content(body["system"], "system")})
    if messages[-1].get("tool_calls"):
        raise InputError(f"messages[{len(listed) - 1}] calls a tool, so it cannot be left open; add the tool's answer")
    tools, variables = body.get("tools") or None, body.get("chat_template_kwargs") or {}
    if not isinstance(tools, list | None) or not isinstance(variables, Mapping):
        raise InputError("tools must be a list, and chat_template_kwargs an object")
    try:
        json.dumps([messages, tools, variables], ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"it holds something that is not JSON text: {error}") from None
    return Chat(tuple(messages), tools, variables, tuple(key for key in _SETTINGS if body.get(key) is not None))


def bare_schema(form: Any) -> Any:
    """A JSON Schema, out of the wrappers that a request for structured output puts around it."""
    for wrapper in ("response_format", "json_schema", "schema"):
        if isinstance(form, dict) and isinstance(form.get(wrapper), dict):
            form = form[wrapper]
    if form == {"type": "json_object"}:  # the request for any JSON object
        return {"type": "object"}
    return form


def _lower(record: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(key).strip().lower(): value for key, value in record.items()}


def _message(record: object, place: str) -> Message:
    if not isinstance(record, Mapping):
        raise InputError(f'{place} must be an object with a "role" and a "content", not {record!r:.40}')
    message = {key: value for key, value in _lower(record).items() if value is not None}
    if (role := _ROLES.get(str(message.get("role")).strip().lower())) is None:
        raise InputError(f"{place}.role must be one of {', '.join(_ROLES)}, not {message.get('role')!r:.40}")
    if media := next((key for key in _MEDIA if message.get(key)), None):
        raise InputError(f"{place}.{media} cannot be honoured: only text and tool_calls can")
    if "content" not in message and not message.get("tool_calls"):
        raise InputError(f"{place}.content is missing")
    return message | {"role": role, "content": _content(message.get("content", ""), f"{place}.content")}


def _content(content: object, place: str) -> str:
    """Parts are joined by a line end, as vLLM and llama-server join them."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise InputError(f"{place} must be a text or a list of text parts, not {content!r:.40}")
    texts = []
    for index, part in enumerate(content):
        part = _lower(part) if isinstance(part, Mapping) else {"text": part}
        if part.get("type", "text") not in _TEXT_PARTS:
            raise InputError(f"{place}[{index}] is of the type {part['type']!r:.40}, but only text can be honoured")
        if not isinstance(part.get("text"), str):
            raise InputError(f"{place}[{index}].text must be a text, not {part.get('text')!r:.40}")
        texts.append(part["text"])
    return "\n".join(texts)
