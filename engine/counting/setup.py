"""What a trial was drawn under: its prompt, model, sampler and server, and how those of two trials differ."""

import json
from typing import Any, NamedTuple

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.trials import Trial

_VALUE = 48  # characters of a setting's value, past which only its name is given


class Difference(NamedTuple):
    name: str
    was: str
    now: str

    def __str__(self) -> str:
        return self.name if max(len(self.was), len(self.now)) > _VALUE else f"{self.name} {self.now} (was {self.was})"


def wording_of(trial: Trial) -> str:
    """The trial's prompt, in a form that is equal for equal prompts."""
    prompt = {key: value for key, value in trial.asked.items() if key not in ("id", "checks", "stop", "max_tokens")}
    if chat := prompt.get("messages"):
        prompt["messages"] = {key: value for key, value in chat.items() if value and key != "refusal"}
    return json.dumps(prompt, sort_keys=True, default=str)


def request_of(case: Case) -> dict[str, Any] | None:
    """What a server is sent that the conversation and the saved sampler do not show.

    A saved sampler leaves out neutral values, but a server that is not told them uses its own.
    """
    chat, sampler = case.prompt.messages, case.sampler
    request = {key: value for key, value in ((chat and chat.request) or {}).items() if key != "messages"}
    given = (name.replace("_", "-") for name in sorted(case.given))
    neutral = [name for name in given if sampler.find(name) and name not in sampler.saved()]
    return request | {name.replace("-", "_"): sampler.value(name) for name in neutral} or None


def has_same_prompt(before: Trial, after: Trial) -> bool:
    """The ids decide where both are known, since a template can change while the turns stay."""
    if before.prompt_digest and after.prompt_digest:
        return before.prompt_digest == after.prompt_digest
    return wording_of(before) == wording_of(after)


def differences(before: Trial, after: Trial) -> list[Difference]:
    """The settings that differ. What only one of them recorded, such as the model's revision, is no difference."""
    old, new = _settings(before), _settings(after)
    old_facts, new_facts = _facts(before), _facts(after)
    for name in old_facts.keys() & new_facts.keys():
        old[name], new[name] = old_facts[name], new_facts[name]
    if before.answered_by and after.answered_by:  # a run of format 1 has neither this nor the request
        old, new = _request_settings(before) | old, _request_settings(after) | new
    names = [name for name in old | new if old.get(name) != new.get(name)]
    return [Difference(name, _spelled(old.get(name)), _spelled(new.get(name))) for name in names]


def _settings(trial: Trial) -> dict[str, Any]:
    own = {"model": trial.model, "precision": trial.precision, "max-tokens": trial.max_tokens}
    drawing = {"server-draws": trial.server_drew, "the server's top": trial.server_top}
    return own | {"stop": sorted(trial._case.stops) or None} | trial.sampler | drawing


def _request_settings(trial: Trial) -> dict[str, Any]:
    def name_of(key: str) -> str:
        name = key.replace("_", "-")
        return (
            name if name in ("seed", "stop", "max-tokens") or trial._case.sampler.find(name) else f"the request's {key}"
        )

    return {name_of(key): value for key, value in (trial.request or {}).items()}


def _facts(trial: Trial) -> dict[str, Any]:
    facts = {"the model's revision": trial.revision[:12]} if trial.revision else {}
    for name, value in (trial.answered_by or {}).items():
        inner = value if isinstance(value, dict) else {"": value}
        facts |= {f"{name.replace('_', ' ')} {key}".strip(): each for key, each in inner.items() if name != "drawn_by"}
    return facts


def _spelled(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)
