"""A gateway's log, whose records keep a request's parts beside its response."""

import re
from typing import Any

from tokenwalk.engine.inputs.conversations import is_turns
from tokenwalk.engine.inputs.requests import is_request_key
from tokenwalk.models.errors import InputError, Option

_BODIES = ("request_body", "requestBody", "proxy_server_request")  # keys that hold the whole request
_PROMPTS = ("messages", "prompt", "input")
_SETTINGS = ("model_parameters", "modelParameters", "optional_params", "parameters", "params")
_MAY_BE_A_REQUEST = re.compile(r".*(prompt|input|request|message|question|query|conversation|history)s?(_?text)?", re.I)


def request_beside_response(record: dict[str, Any]) -> object:
    """The request of a record that has no key "request", or None if it has none in a layout that we know."""
    if body := next((record[key] for key in _BODIES if record.get(key)), None):
        return body
    key = next((key for key in _PROMPTS if record.get(key)), None)
    if key is None or not isinstance(record[key], str | list):
        return None
    settings = {name: value for name, value in record.items() if is_request_key(name) or name == "instructions"}
    for nest in _SETTINGS:
        if isinstance(record.get(nest), dict):
            settings |= record[nest]
    settings.pop("messages", None)
    if is_turns(record[key]):
        return settings | {"input" if key == "input" else "messages": record[key]}
    return settings | {"input" if key == "input" else "prompt": record[key]}


def refuse_unread_request(record: dict[str, Any]) -> None:
    """Refuse a record that seems to keep its prompt where we do not look, since its tree would lack that in silence."""
    for key, value in record.items() if "response" in record else ():
        is_named = _MAY_BE_A_REQUEST.fullmatch(key) and value and isinstance(value, str | list | dict)
        holds_turns = is_turns(value) or (isinstance(value, dict) and is_turns(value.get("messages")))
        if key != "response" and (is_named or holds_turns):
            ways = "; give the prompt with ", Option("prompt"), " or ", Option("request")
            raise InputError(f"its request seems to be in {key!r:.40}, in a layout that is not read", *ways)
