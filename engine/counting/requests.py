"""The body of a request for whole replies: the user's own, changed only by the settings that were given besides."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from tokenwalk.engine.inputs.requests import CONSTRAINT_KEYS, Body, spellings
from tokenwalk.engine.sampling.grammar import CONSTRAINTS
from tokenwalk.engine.sampling.projects import Settings, settings_for
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.models.errors import InputError, Option

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
OLLAMA_CHAT, OLLAMA_TEXT = "/api/chat", "/api/generate"
_PROJECTS = {"llama-server": "llama-server", "vLLM": "vllm", "Ollama": "ollama"}
_OPENAI = ("temperature", "top_p", "presence_penalty", "frequency_penalty", "logit_bias", "response_format")
_WIDESPREAD = ("top_k", "min_p", "repetition_penalty")  # not OpenAI's, but many others take them
_OLLAMA_ONLY = ("options", "format", "think", "keep_alive", "num_predict", "num_ctx")
_BESIDE_OPTIONS = (
    "model",
    "messages",
    "prompt",
    "tools",
    "format",
    "think",
    "keep_alive",
    "raw",
    "logprobs",
    "top_logprobs",
)
_OURS_TO_SET = ("stream", "stream_options", "n", "options", *spellings("seed"))


class Wanted(NamedTuple):
    """How replies are to be drawn."""

    sampler: Sampler
    stops: tuple[str, ...] = ()
    length: int | None = None


class Outgoing(NamedTuple):
    path: str
    body: Body  # without a model, a seed and a number of choices
    wishes: dict[str, list[Body]]  # as a `Request` takes them


def outgoing(
    kind: str,
    request: Body,
    own: Wanted,
    wanted: Wanted,
    given: Collection[str],
    top: int | None,
    warn: Callable[[str], None],
) -> Outgoing:
    """Make the request to a server of this `kind`.

    `own` is what the request itself says, and `given` names the settings to send even where they are as it says.
    With `top`, logprobs are asked for, with so many candidates.
    """
    is_bare = request.keys() <= {"messages", "prompt", "model"}  # then our defaults apply, as they do to any model
    is_ollamas = any(key in request for key in _OLLAMA_ONLY)
    is_native = kind == "Ollama" and (is_bare or is_ollamas)
    options = request["options"] if isinstance(request.get("options"), Mapping) else {}
    body = {key: value for key, value in {**request, **options}.items() if key not in _OURS_TO_SET}
    wishes: dict[str, list[Body]] = {}
    if is_ollamas and not is_native:  # this server would ignore Ollama's spellings
        own, body = Wanted(Sampler()), {key: value for key, value in body.items() if key not in _OLLAMA_ONLY}
        warn("the request is written for Ollama, so only its sampler settings, schema, stops and length apply")
    if kind in _PROJECTS and (is_native or kind != "Ollama"):
        old, new = (_flat(settings_for(_PROJECTS[kind], each.sampler)) for each in (own, wanted))
    else:
        old, new = (_as_openai(each.sampler) for each in (own, wanted))
    for loss in (each for each in new.losses if each not in old.losses):
        if " is left out" in loss:
            raise InputError(
                f"{loss.partition(' ')[0]} cannot be sent to {kind or 'this server'}, so it cannot draw with it"
            )
        warn(loss)
    if any(own.sampler.value(name) != wanted.sampler.value(name) for name in CONSTRAINTS):
        body = {key: value for key, value in body.items() if key not in CONSTRAINT_KEYS}
    for key in old.parameters.keys() - new.parameters.keys():
        body.pop(key, None)
    for key, value in new.parameters.items():
        if value != old.parameters.get(key) or any(name in given for name in spellings(key)):
            body = _with(body, key, value)
            if kind in ("", "Ollama") and not is_native and key in _WIDESPREAD:
                _doubt(kind, key, warn)
        elif is_bare and kind in _PROJECTS:
            body[key] = value
        elif is_bare and key in ("temperature", "top_p"):
            wishes[key] = [{key: value}, {}]
    if own.stops != wanted.stops:
        body = _with(body, "stop", list(wanted.stops))
    lengths = ("num_predict",) if is_native else ("max_tokens", "max_completion_tokens")
    written = next((each for each in lengths if each in body), None)
    if written is None and not kind:
        body = {key: value for key, value in body.items() if key not in spellings("max_tokens")}
        wishes["max_completion_tokens"] = [{each: wanted.length} for each in lengths]
    elif written is None or own.length != wanted.length:
        body = _with(body, written or lengths[0], wanted.length)
    if top is not None and not body.get("logprobs"):
        wishes["logprobs"] = _logprobs(top, is_chat=is_native or "messages" in body)
    path, body = _for_ollama(body) if is_native else (CHAT if "messages" in body else TEXT, body)
    return Outgoing(path, body, wishes)


def _with(body: Body, key: str, value: object) -> Body:
    return {other: its for other, its in body.items() if other not in spellings(key)} | {key: value}


def _doubt(kind: str, key: str, warn: Callable[[str], None]) -> None:
    if kind:
        raise InputError(
            Option(key), " is ignored on Ollama's OpenAI route; write the request with Ollama's own options"
        )
    warn(f"{key} is no part of OpenAI's API. It is sent, but this server may ignore it")


def _flat(settings: Settings) -> Settings:
    parameters = dict(settings.parameters)
    return Settings(parameters.pop("options", {}) | parameters, settings.losses)


def _as_openai(sampler: Sampler) -> Settings:
    saved = {name.replace("-", "_"): value for name, value in sampler.saved().items()}
    parameters = {key: sampler.value(key.replace("_", "-")) for key in (*_OPENAI[:4], *_WIDESPREAD)}
    if "logit_bias" in saved:
        parameters["logit_bias"] = saved["logit_bias"]
    if "schema" in saved:
        parameters["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": saved["schema"]},
        }
    lacking = (name for name in saved if name not in (*parameters, "schema", "seed", "preset", "order"))
    return Settings(parameters, [f"{name.replace('_', '-')} is left out" for name in lacking])


def _logprobs(top: int, *, is_chat: bool) -> list[Body]:
    """Fireworks and TGI list at most 5 candidates, and Together takes a number in a chat too."""
    counts = list(dict.fromkeys([top, min(top, 20), min(top, 5)]))
    as_numbers: list[Body] = [{"logprobs": max(count, 1)} for count in counts]
    as_switches = [{"logprobs": True, "top_logprobs": max(count, 1)} for count in counts]
    return [*as_switches, as_numbers[-1], {}] if is_chat else [*as_numbers, {}]


def _for_ollama(body: Body) -> tuple[str, dict[str, Any]]:
    options = {key: value for key, value in body.items() if key not in _BESIDE_OPTIONS}
    body = {key: value for key, value in body.items() if key in _BESIDE_OPTIONS} | {"options": options, "stream": False}
    return (OLLAMA_CHAT, body) if "messages" in body else (OLLAMA_TEXT, body | {"raw": True})
