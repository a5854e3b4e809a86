"""What a variant changes in a case: its prompt, or its settings."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.placeholders import Placeholders
from tokenwalk.engine.cases.rows import filled_settings, refuse_unfilled_schema, without_placeholders
from tokenwalk.engine.cases.suite import cells_of
from tokenwalk.engine.inputs.values import naming, text_of
from tokenwalk.engine.sampling.grid import Variant

_ONLY_CASE = "1"  # with an id, a case draws on the same noise under each prompt


class PromptChange(NamedTuple):
    """The parts of the prompt that a variant gives. None leaves a part as it is."""

    messages: Any = None
    system: str | None = None
    prompt: str | None = None

    @classmethod
    def of(cls, variant: Variant) -> "PromptChange":
        given = variant.others
        texts = {name: text_of(given[name], name) for name in ("system", "prompt") if name in given}
        return cls(given.get("messages"), **texts)

    def applied(self, case: Case) -> Case:
        """The case with this system turn, and with this text as its own or as its conversation's last question."""
        if self == PromptChange():
            return case
        prompt = case.prompt
        if self.prompt is not None:
            prompt = prompt.with_question(self.prompt)
        if self.system is not None:
            prompt = prompt.with_system(self.system)
        return replace(case, prompt=prompt, id=case.id or _ONLY_CASE)


def varied(cases: Sequence[Case], settings: Mapping[str, Any]) -> list[Case]:
    """The cases with a variant's settings, whose placeholders are filled from each case's row."""
    if cases and cases[0].row:
        refuse_unfilled_schema(settings)
    if without_placeholders(settings).keys() == settings.keys():
        return [case.with_settings(settings) for case in cases]
    found = []
    for case in cases:
        with naming(case.origin):
            own = filled_settings(settings, Placeholders(cells_of(case.row))) if case.row else settings
            found.append(case.with_settings(own))
    return found
