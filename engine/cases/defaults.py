"""The sampler of a conversation: what neither a flag nor the request sets comes from whatever would serve it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tokenwalk.engine.cases.case import Case, SetBy, SettingSource
from tokenwalk.engine.inputs.requests import request_settings
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import check_sampler
from tokenwalk.models.defaults import DefaultSampler
from tokenwalk.models.errors import InputError
from tokenwalk.models.model import Backend

_STAGE_KEYS = ("samplers", "repeat_last_n")  # by which a request switches a server's stages off
_SOURCE_NAMES = {SetBy.FLAG: "as given", SetBy.COLUMN: "from the table", SetBy.REQUEST: "from the request"}


def with_default_sampler(
    case: Case, model: Backend, warn: Callable[[str], None], default: DefaultSampler | None = None
) -> Case:
    """Fill in the settings that a conversation leaves unset. A plain text, and a place in the app, stay as they are.

    `default` stands in for the model's own, where a server has several models.
    """
    default = default or model.can.default_sampler
    if default is None or case.place or not case.prompt.chat:
        return case
    if any(source.by is SetBy.MODEL for source in case.sources.values()):
        return case
    if default.settings is None:
        warn(f"{default.source} cannot be fetched or read, so the model's own sampler settings are not applied")
        return case

    def leave_out(fault: InputError) -> None:
        if not model.can.whole_replies:  # otherwise the server applies it
            cause = str(fault).removesuffix("; remove it")
            warn(f"a setting from {default.source} is left out, so a server would draw otherwise: {cause}")

    def applied(settings: Mapping[str, Any]) -> Case:
        """The defaults are read as a request's settings are."""
        keywords = {name: value for name, value in request_settings(settings).items() if is_unset(name)}
        filled = case.with_settings(keywords, SettingSource(SetBy.MODEL, default.source))
        if must_run_here:
            check_sampler(filled.sampler, model)
        return _without_idle_settings(filled, case)

    is_unset, must_run_here = _is_unset_in(case, default), not model.can.whole_replies and _can_run(case.sampler, model)
    request = (case.prompt.messages.request if case.prompt.messages else None) or {}
    settings = {**default.settings, **{key: request[key] for key in _STAGE_KEYS if key in request}}
    with suppress(InputError):
        return applied(settings)
    usable: dict[str, Any] = {}
    for key, value in settings.items():
        try:
            applied(usable | {key: value})
            usable[key] = value
        except InputError as error:
            leave_out(error)
    return applied(usable)


def _is_unset_in(case: Case, default: DefaultSampler) -> Callable[[str], bool]:
    sampler, neutral = case.sampler, Sampler()

    def is_unset(keyword: str) -> bool:
        if keyword in ("preset", "order"):
            # A request's preset is only guessed from its keys, so the order of what really serves it wins.
            is_guess = default.has_order and case.sources.get("preset") == SettingSource(SetBy.REQUEST)
            is_untouched = "preset" not in case.sources and sampler.order == neutral.order
            return "order" not in case.sources and (is_guess or is_untouched)
        name = keyword.replace("_", "-")
        return keyword not in case.sources and sampler.value(name) == neutral.value(name)

    return is_unset


def _can_run(sampler: Sampler, model: Backend) -> bool:
    """If not, the user's own settings are at fault, and whoever runs them will say so."""
    try:
        check_sampler(sampler, model)
    except InputError:
        return False
    return True


def _without_idle_settings(filled: Case, case: Case) -> Case:
    """Drop the defaults of stages that are off, such as DRY's window, which would only clutter a saved run."""
    sampler = filled.sampler
    for name, _ in filled.sampler.values:
        found = sampler.find(name)
        if found and found[0].name not in sampler.active and case.sampler.value(name) != sampler.value(name):
            sampler = sampler.reset(name)
    return replace(filled, sampler=sampler)


def sampler_line(case: Case, model: Backend) -> str:
    """Name the sampler in force and where its settings came from, for a case that has its defaults."""
    sampler, by_source = case.sampler, dict[str, list[str]]()
    stages = sampler.active if "temperature" in sampler.active else ["temperature", *sampler.active]
    for stage in stages:
        if stage in sampler.constraints:
            by_source.setdefault(_source_of(stage, case), []).append(f"a {stage}")
        elif stage in sampler.active or "temperature" in case.sources:
            by_source.setdefault(_source_of(stage, case), []).append(sampler.describe(stage))
    parts = [f"{', '.join(settings)} {source}".strip() for source, settings in by_source.items()]
    is_conversation = case.prompt.chat and not case.place
    has_defaults = any(source.by is SetBy.MODEL for source in case.sources.values())
    if model.can.whole_replies and is_conversation and not has_defaults:
        parts.append(f"{'otherwise ' if parts else ''}the server's own settings, which it does not tell")
    return "sampler: " + ("; ".join(parts) or "temperature 1, nothing cut")


def _source_of(stage: str, case: Case) -> str:
    keywords = (each.name.replace("-", "_") for each in case.sampler.stage(stage).parameters)
    source = next((case.sources[keyword] for keyword in keywords if keyword in case.sources), None)
    return "" if source is None else _SOURCE_NAMES.get(source.by, f"from {source.name}")
