"""Conversations as people keep them for chat APIs: a list of messages, or a request body that holds one."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tokenwalk.engine.inputs.conversations import as_chat_request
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
from tokenwalk.models.text.outgoing import TEXT_PARTS

_ROLES = {role: role for role in ("system", "user", "assistant", "tool")} | {"developer": "system"}
_ENDINGS = ("continue_final_message", "add_generation_prompt")
_THOUGHTS = ("reasoning_content", "thinking", "reasoning")  # in llama-server's, Ollama's and vLLM's spelling
_MEDIA = ("images", "audio", "function_call")
_PLAIN_SETTINGS = {*STOP_KEYS, *NUMBER_KEYS}  # those that any model can honour


def parse_json(text: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg == "Extra data":
            raise InputError(f"it holds a second JSON value at line {error.lineno}; give one conversation") from None
        raise InputError(f"it is not JSON: {error.msg} at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise InputError("it is too deeply nested, or holds too long a number") from None


def read_request(document: object) -> Chat:
    """Read a list of turns or a request body, and keep the request as a server is to get it.

    What only a server can honour, such as an image, is left out of the turns and named in the result's `refusal`.
    """
    try:
        document = as_chat_request(document)
        chat = _read(document)
        request = _for_a_server(document)
        _check_is_json(request, allow_nan=False)
    except RecursionError:
        raise InputError("it is too deeply nested") from None
    return replace(chat, request=request)


def read_chat(document: object) -> Chat:
    """Read a list of turns or a request body for a model that is stepped. Refuse what only a server can honour."""
    chat = _read(as_chat_request(document))
    if chat.refusal:
        raise InputError(chat.refusal)
    return chat


def _read(document: object) -> Chat:
    body: Body = request_body(document) if isinstance(document, Mapping) else {"messages": document}
    listed, refusals = body.get("messages"), list[str]()
    if not isinstance(listed, list | tuple) or not listed:
        raise InputError('it must be a list of {"role", "content"}, or an object with such a list as its "messages"')
    messages = [_message(each, f"messages[{index}]", refusals) for index, each in enumerate(listed)]
    if body.get("system"):  # where Anthropic's requests keep it
        messages.insert(0, {"role": "system", "content": _content(body["system"], "system", refusals)})
    tools = body.get("tools") or None
    if not _objects(tools or []):
        raise InputError(f"tools must be a list of objects, not {tools!r:.40}")
    try:
        if body.get("add_special_tokens"):
            raise unsupported("add_special_tokens", body["add_special_tokens"])
        variables, settings = _variables(body), request_settings(body)
    except InputError as error:
        refusals.append(str(error))
        variables, settings = {}, request_settings({key: body[key] for key in body if key in _PLAIN_SETTINGS})
    chat = Chat(tuple(messages), tools, variables, settings, *_ending(body), refusal=next(iter(refusals), ""))
    if chat.open and messages[-1].get("tool_calls"):
        raise InputError(f"messages[{len(listed) - 1}] calls a tool, so it cannot be left open; add the tool's answer")
    _check_is_json([messages, tools, variables, settings], allow_nan=True)
    return chat


def _for_a_server(document: Any) -> Body:
    """The request as it was written, out of its batch line, and with its keys and roles in lower case."""
    request = _known_in_lower_case(document) if isinstance(document, Mapping) else {"messages": document}
    if isinstance(request.get("body"), Mapping):  # a batch's line
        request = _known_in_lower_case(request["body"])
    if isinstance(request.get("extra_body"), Mapping):  # the OpenAI client merges these keys
        request |= request.pop("extra_body")
    request.pop("system", None)  # it has become a turn
    turns = (_lower(turn) for turn in request_body(request)["messages"])
    return request | {"messages": [turn | {"role": turn["role"].strip().lower()} for turn in turns]}


def _check_is_json(value: object, *, allow_nan: bool) -> None:
    try:
        json.dumps(value, ensure_ascii=False, allow_nan=allow_nan).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"it holds something that is not JSON text: {error}") from None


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
    variables = body.get("chat_template_kwargs")
    switches = {**body, **variables} if isinstance(variables, Mapping) else body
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


def _message(record: object, place: str, refusals: list[str]) -> Message:
    """Read one turn. What only a server can honour is left out, and named in `refusals`."""
    if not isinstance(record, Mapping):
        raise InputError(f'{place} must be an object with a "role" and a "content", not {record!r:.40}')
    message = {key: value for key, value in _lower(record).items() if value is not None}
    if (role := _ROLES.get(str(message.get("role")).strip().lower())) is None:
        raise InputError(f"{place}.role must be one of {', '.join(_ROLES)}, not {message.get('role')!r:.40}")
    if media := next((key for key in _MEDIA if message.get(key)), None):
        refusals.append(f"{place}.{media} cannot be honoured: only text and tool_calls can")
        message = {"content": ""} | {key: value for key, value in message.items() if key not in _MEDIA}
    if "content" not in message and not any(message.get(key) for key in ("tool_calls", *_THOUGHTS)):
        raise InputError(f"{place}.content is missing")
    if not _objects(message.get("tool_calls", [])):
        raise InputError(f"{place}.tool_calls must be a list of objects, not {message['tool_calls']!r:.40}")
    if thoughts := next((message[key] for key in _THOUGHTS if key in message), None):
        message |= {"thinking": thoughts, "reasoning_content": thoughts}  # templates read one or the other
    return message | {"role": role, "content": _content(message.get("content", ""), f"{place}.content", refusals)}


def _content(content: object, place: str, refusals: list[str]) -> str:
    """Parts are joined by a line end, as vLLM and llama-server join them."""
    if isinstance(content, str):
        return content
    if not isinstance(content, list):
        raise InputError(f"{place} must be a text or a list of text parts, not {content!r:.40}")
    texts = []
    for index, part in enumerate(content):
        part = _lower(part) if isinstance(part, Mapping) else {"text": part}
        if part.get("type", "text") not in TEXT_PARTS:
            refusals.append(f"{place}[{index}] is of the type {part['type']!r:.40}, but only text can be honoured")
            continue
        if not isinstance(part.get("text"), str):
            raise InputError(f"{place}[{index}].text must be a text, not {part.get('text')!r:.40}")
        texts.append(part["text"])
    return "\n".join(texts)
