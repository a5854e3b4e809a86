"""What a job's options give to every case, and the order in which settings win."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tokenwalk.engine.cases.case import FROM_REQUEST, Case, SettingSource
from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.sampling.grammar import CONSTRAINTS
from tokenwalk.models.errors import InputError


@dataclass(frozen=True)
class CaseTemplate:
    """The part that the cases of a table share. Its texts, stops and checks may hold placeholders."""

    prompt: Prompt = field(default_factory=Prompt)
    seed: int = 0  # of a case that sets none
    flags: Mapping[str, Any] = field(default_factory=dict)  # the sampler's keywords, `stop` and `max_tokens`
    checks: tuple[Check, ...] = ()

    # What the job can use of a row:
    settings: Collection[str] = ()  # the keywords that a request or a column may set
    reads_checks: bool = False
    takes_server_requests: bool = False  # those that only a server which draws whole replies can honour
    takes_reply: bool = False  # a finished last turn is then the case's `reply`, and not a mistake
    needs_prompt: bool = True
    job_columns: Collection[str] = ()  # those that the job reads by itself, such as `choices`
    job_texts: tuple[str, ...] = ()  # those whose placeholders it fills by itself, such as phrases
    reads_any_column: bool = False  # as a user's function may

    def texts(self) -> list[str]:
        """The prompt's text, if it has one, and its turns."""
        turns = self.prompt.messages.messages if self.prompt.messages else ()
        return [*([self.prompt.text] if self.prompt.text else []), *(turn["content"] for turn in turns)]


def with_flags(
    case: Case,
    flags: Mapping[str, Any],
    request: Mapping[str, Any],
    allowed: Collection[str],
    sources: Mapping[str, SettingSource] | None = None,
) -> Case:
    """Apply those of a request's settings that are `allowed`, and then the flags, which win.

    `sources` names the settings in `request` that came from somewhere else, such as a column.
    """
    overruled = set(flags)
    if overruled & set(CONSTRAINTS):  # a case has one constraint
        overruled |= set(CONSTRAINTS)
    if "preset" in flags:
        overruled.add("order")
    taken = {name: value for name, value in request.items() if name in allowed and name not in overruled}
    try:
        case = case.with_settings(taken, FROM_REQUEST)
    except InputError as error:
        raise InputError("the request's ", *map(str, error.args)) from None
    if others := {name: source for name, source in (sources or {}).items() if name in taken}:
        case = replace(case, sources={**case.sources, **others})
    return case.with_settings(flags)
