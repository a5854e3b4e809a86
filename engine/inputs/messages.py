"""Conversations as people keep them for chat APIs: a list of messages, or a request body that holds one."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tokenwalk.engine.inputs.requests import (
    NUMBER_KEYS,
    STOP_KEYS,
    Body,
    is_request_key,
    request_body,
    request_settings,
    unsupported,
)
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.chat import Chat, Message
from tokenwalk.models.text.outgoing import TEXT_PARTS, is_text

_ROLES = {role: role for role in ("system", "user", "assistant", "tool")} | {"developer": "system"}
_ENDINGS = ("continue_final_message", "add_generation_prompt")
_THOUGHTS = ("reasoning_content", "thinking", "reasoning")  # in llama-server's, Ollama's and vLLM's spelling
_MEDIA = ("images", "audio", "function_call")


def parse_chat(text: str) -> Chat:
    document = parse_json(text)
    try:
        return with_request(read_chat(document), document)
    except RecursionError:
        raise InputError("it is too deeply nested") from None


def parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            raise InputError(f"it holds a second JSON value at line {error.lineno}; give one conversation") from None
        raise InputError(f"it is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise InputError("it is too deeply nested, or holds too long a number") from None


def read_chat(document: object) -> Chat:
    """Read a list of turns or a request body. An error names the place of what cannot be honoured."""
    body: Body = request_body(document) if isinstance(document, Mapping) else {"messages": document}
    listed = body.get("messages")
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError('it must be a list of {"role", "content"}, or an object with such a list as its "messages"')
    messages = [_message(each, f"messages[{index}]") for index, each in enumerate(listed)]
    if body.get("system"):  # where Anthropic's requests keep it
        messages.insert(0, {"role": "system", "content": _content(body["system"], "system")})
    tools = body.get("tools") or None
    if not _objects(tools or []):
        raise InputError(f"tools must be a list of objects, not {tools!r:.40}")
    if body.get("add_special_tokens"):
        raise unsupported("add_special_tokens", body["add_special_tokens"])
    chat = Chat(tuple(messages), tools, _variables(body), request_settings(body), *_ending(body))
    if chat.open and messages[-1].get("tool_calls"):
        raise InputError(f"messages[{len(listed) - 1}] calls a tool, so it cannot be left open; add the tool's answer")
    try:
        json.dumps([messages, tools, chat.variables, chat.settings], ensure_ascii=False).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"it holds something that is not JSON text: {error}") from None
    return chat


def with_request(chat: Chat, document: Any) -> Chat:
    """Return the conversation with the request that it was read from, as a server is to get it."""
    request = _known_in_lower_case(document) if isinstance(document, Mapping) else {"messages": document}
    if isinstance(request.get("body"), Mapping):  # a batch's line
        request = _known_in_lower_case(request["body"])
    if isinstance(request.get("extra_body"), Mapping):  # the OpenAI client merges these keys
        request |= request.pop("extra_body")
    request.pop("system", None)  # it has become a turn
    turns = (_lower(turn) for turn in request_body(request)["messages"])
    request["messages"] = [turn | {"role": turn["role"].strip().lower()} for turn in turns]
    try:
        json.dumps(request, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"it holds something that is not JSON text: {error}") from None
    return replace(chat, request=request)


def read_request(document: object) -> Chat:
    """As `read_chat`, but a request that only a server can honour is read too, and says so in its `refusal`."""
    try:
        return with_request(read_chat(document), document)
    except InputError as error:
        with suppress(InputError):
            return replace(with_request(read_chat(readable_part(document)), document), refusal=str(error))
        raise error


def readable_part(document: object) -> Body:
    """Return a request's turns without their media, its tools, and those settings that need no more to be read."""
    body = request_body(document) if isinstance(document, Mapping) else {"messages": document}
    turns = body.get("messages")
    kept = {key: body[key] for key in ("system", "tools", *_ENDINGS, *STOP_KEYS, *NUMBER_KEYS) if key in body}
    return kept | {"messages": list(map(_without_media, turns)) if isinstance(turns, list | tuple) else turns}


def _without_media(record: object) -> object:
    if not isinstance(record, Mapping):
        return record
    turn = {key: value for key, value in _lower(record).items() if key not in _MEDIA}
    if isinstance(turn.get("content"), list):
        turn["content"] = list(filter(is_text, turn["content"]))
    return turn if len(turn) == len(record) or turn.get("content") else turn | {"content": ""}


def _known_in_lower_case(document: Mapping[Any, Any]) -> Body:
    names = {key: str(key).strip().lower() for key in document}
    return {name if name == "body" or is_request_key(name) else key: document[key] for key, name in names.items()}


def _variables(body: Body) -> dict[str, Any]:
    """Return what the request tells the template, under the names that templates read."""
    given = body.get("chat_template_kwargs", {})
    if not isinstance(given, Mapping):
        raise InputError(f"chat_template_kwargs must be an object, not {given!r:.40}")
    variables: dict[str, Any] = {key: body[key] for key in ("documents", "enable_thinking") if key in body}
    reasoning = body.get("reasoning")
    efforts = {
        "think": body.get("think"),
        "reasoning.effort": reasoning.get("effort") if isinstance(reasoning, Mapping) else None,
        "reasoning_effort": body.get("reasoning_effort"),
    }
    for key, effort in efforts.items():
        if not isinstance(effort, bool | str | None):
            raise InputError(f'{key} must be true, false or a level such as "low", not {effort!r:.40}')
        if effort is not None:
            variables["enable_thinking"] = effort not in (False, "none")
        if isinstance(effort, str) and effort != "none":
            variables["reasoning_effort"] = effort
    return variables | {key: value for key, value in given.items() if key not in _ENDINGS}


def _ending(body: Body) -> tuple[bool | None, bool]:
    """Return whether the last turn is continued, if the request says, and whether a new reply starts otherwise."""
    switches = {**body, **body.get("chat_template_kwargs", {})}
    for key in _ENDINGS:
        if not isinstance(switches.get(key), bool | None):
            raise InputError(f"{key} must be true or false, not {switches[key]!r:.40}")
    continued, new_reply = (switches.get(key) for key in _ENDINGS)
    if continued and new_reply:
        raise InputError("continue_final_message and add_generation_prompt cannot both be true")
    return (False if continued is None and new_reply is not None else continued), new_reply is not False


def _objects(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)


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
    if "content" not in message and not any(message.get(key) for key in ("tool_calls", *_THOUGHTS)):
        raise InputError(f"{place}.content is missing")
    if not _objects(message.get("tool_calls", [])):
        raise InputError(f"{place}.tool_calls must be a list of objects, not {message['tool_calls']!r:.40}")
    if thoughts := next((message[key] for key in _THOUGHTS if key in message), None):
        message |= {"thinking": thoughts, "reasoning_content": thoughts}  # templates read one or the other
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
        if part.get("type", "text") not in TEXT_PARTS:
            raise InputError(f"{place}[{index}] is of the type {part['type']!r:.40}, but only text can be honoured")
        if not isinstance(part.get("text"), str):
            raise InputError(f"{place}[{index}].text must be a text, not {part.get('text')!r:.40}")
        texts.append(part["text"])
    return "\n".join(texts)
