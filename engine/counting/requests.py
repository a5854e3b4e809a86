"""The body of a request for whole replies: the user's own, changed only by the settings that were given besides."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from tokenwalk.engine.inputs.files import Warn
from tokenwalk.engine.inputs.requests import CONSTRAINT_KEYS, Body, spellings
from tokenwalk.engine.sampling.grammar import CONSTRAINTS
from tokenwalk.engine.sampling.projects import LeftOut, ProjectSettings, settings_for
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.models.errors import InputError
from tokenwalk.models.servers.api import Api
from tokenwalk.models.servers.dialect import Dialect

_OPENAI = ("temperature", "top_p", "presence_penalty", "frequency_penalty")
_WIDESPREAD = ("top_k", "min_p", "repetition_penalty")  # not OpenAI's, but many others take them
_OURS_TO_SET = ("stream", "stream_options", "n", "options", *spellings("seed"))


class Wanted(NamedTuple):
    """How replies are to be drawn."""

    sampler: Sampler
    stops: tuple[str, ...] = ()
    length: int | None = None


class Outgoing:
    """A request for one server, before it gets a model, a seed and a number of choices."""

    def __init__(self, api: Api, request: Body, own: Wanted, warn: Warn) -> None:
        """`own` is what the request itself says."""
        self._dialect, self._own, self._warn = api.dialect, own, warn
        options = request["options"] if isinstance(request.get("options"), Mapping) else {}
        self.body = {key: value for key, value in {**request, **options}.items() if key not in _OURS_TO_SET}
        self.optional: dict[str, list[Body]] = {}  # as a `Request` takes them
        if other := api.written_for(request):
            self._own = Wanted(Sampler())  # so that each of its settings is sent in this server's spelling
            self._remove(other.private_keys)
            warn(
                f"the request is written for {other.name}, so only its sampler settings, schema, stops and length apply"
            )

    def set_sampler(self, sampler: Sampler, given: Collection[str], *, is_complete: bool) -> None:
        """Send the settings that differ from the request's, and those `given`. The rest is the server's to choose.

        If the sampler `is_complete`, its neutral settings are sent too, so that no default of the server applies.
        """
        old, new = (_parameters(self._dialect, each) for each in (self._own.sampler, sampler))
        for loss in (each for each in new.losses if each not in old.losses):
            if isinstance(loss, LeftOut):
                raise InputError(f"{loss.setting} cannot be sent to {self._dialect.name}, so it cannot draw with it")
            self._warn(loss)
        if any(self._own.sampler.value(name) != sampler.value(name) for name in CONSTRAINTS):
            self._remove(CONSTRAINT_KEYS)
        self._remove(old.parameters.keys() - new.parameters.keys())
        for key, value in new.parameters.items():
            if value != old.parameters.get(key) or any(name in given for name in spellings(key)):
                self._set_parameter(key, value)
            elif is_complete and self._dialect.project and key not in self.body:
                self.body[key] = value
            elif is_complete and key in ("temperature", "top_p") and key not in self.body:
                self.optional[key] = [{key: value}, {}]

    def _set_parameter(self, key: str, value: object) -> None:
        is_openai = self._dialect.project is None
        if is_openai and key in _WIDESPREAD:
            self._warn(f"{key} is no part of OpenAI's API. It is sent, but this server may ignore it")
        if is_openai and key == "response_format":
            # OpenAI enforces a schema only with `strict`, and refuses that for a schema outside its own subset.
            self._remove([key])
            self.optional["schema"] = [_response_format(value, {"strict": True}), _response_format(value, {})]
        else:
            self._set(key, value)

    def set_stops(self, stops: tuple[str, ...]) -> None:
        if self._own.stops != stops:
            self._set("stop", list(stops))

    def set_length(self, length: int) -> None:
        keys = self._dialect.length_keys
        written = next((key for key in keys if key in self.body), None)
        if written is None and self._dialect.project is None:  # OpenAI's reasoning models take only the newer key
            self._remove(spellings("max_tokens"))
            self.optional["max_completion_tokens"] = [{key: length} for key in keys]
        elif written is None or self._own.length != length:
            self._set(written or keys[0], length)

    def ask_for_logprobs(self, top: int) -> None:
        """Some APIs list at most 20 or 5 candidates, and some take a number in a chat too."""
        if self.body.get("logprobs"):
            return
        counts = [max(count, 1) for count in dict.fromkeys([top, min(top, 20), min(top, 5)])]
        as_numbers: list[Body] = [{"logprobs": count} for count in counts]
        as_switches = [{"logprobs": True, "top_logprobs": count} for count in counts]
        takes_switch = "messages" in self.body or not self._dialect.counts_logprobs_of_text
        self.optional["logprobs"] = [*as_switches, as_numbers[-1], {}] if takes_switch else [*as_numbers, {}]

    def _set(self, key: str, value: object) -> None:
        self._remove(spellings(key))
        self.body[key] = value

    def _remove(self, keys: Collection[str]) -> None:
        self.body = {key: value for key, value in self.body.items() if key not in keys}


def _parameters(dialect: Dialect, sampler: Sampler) -> ProjectSettings:
    """Return the sampler in the dialect's spelling, as one flat table."""
    if dialect.project is None:
        return _as_openai(sampler)
    parameters, losses = settings_for(dialect.project, sampler)
    flat = dict(parameters)
    return ProjectSettings(flat.pop("options", {}) | flat, losses)


def _as_openai(sampler: Sampler) -> ProjectSettings:
    saved = {name.replace("-", "_"): value for name, value in sampler.saved().items()}
    parameters = {key: sampler.value(key.replace("_", "-")) for key in (*_OPENAI, *_WIDESPREAD)}
    if "logit_bias" in saved:
        parameters["logit_bias"] = saved["logit_bias"]
    if "schema" in saved:
        parameters["response_format"] = saved["schema"]
    lacking = (name for name in saved if name not in (*parameters, "schema", "seed", "preset", "order"))
    return ProjectSettings(parameters, [LeftOut(name.replace("_", "-"), "OpenAI's API") for name in lacking])


def _response_format(schema: object, more: Body) -> Body:
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema} | more}}
