"""Cases × variants, as batches for the runner. A variant changes a case's prompt, its model or its sampler."""

from dataclasses import dataclass, replace
from typing import Any

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.rows import Suite
from tokenwalk.engine.inputs.values import text_of
from tokenwalk.engine.options.cases import CasesOptions
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.handle import Handle, Loaded
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.sampling.grid import Variant, Vary, split_axes, variants_of
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.load import PRECISIONS, Choice, check_precision
from tokenwalk.models.spec import spread

_PROMPTS = ("messages", "system", "prompt")
_ONLY_CASE = "1"


@dataclass(frozen=True, kw_only=True)
class VariantOptions(CasesOptions):
    vary: Vary | None = option(
        (),
        "try each value of a setting, as top-k=1,5; or of model, precision, messages, system or prompt",
        placeholder="NAME=A,B",
        label="vary",
        kind="other",
        split=split_axes,
    )
    _cases: tuple[Case, ...] = ()  # the app's, which it has read already

    def batches(self, handle: Handle, text: str | None, seed: int) -> list[Batch[Case]]:
        """A batch for each variant. `seed` is for the cases that have none."""
        others = () if self._case else (*_PROMPTS, "model", "precision")
        variants = variants_of(self.vary or (), self.settled(Case(), {}, handle.warn, ()).sampler, handle.warn, others)
        suite = None if self.cases is None else self.suite(handle.warn)
        wordings: dict[str, list[Case]] = {}  # variants of one prompt share the work of reading it
        batches = []
        for variant, its_handle in zip(variants, _handles(handle, variants), strict=True):
            wording = {name: value for name, value in variant.others.items() if name in _PROMPTS}
            if (key := repr(wording)) not in wordings:
                wordings[key] = self._worded(wording, suite, text, seed, handle)
            batches.append(Batch(its_handle, [case.with_settings(variant.settings) for case in wordings[key]], variant))
        return batches

    def _worded(
        self, wording: dict[str, Any], suite: Suite | None, text: str | None, seed: int, handle: Handle
    ) -> list[Case]:
        options = replace(self, messages=wording["messages"]) if "messages" in wording else self
        system, new = (None if name not in wording else text_of(wording[name], name) for name in ("system", "prompt"))
        if suite:
            options = options if system is None else replace(options, system=system)
            options = options if new is None else replace(options, file=None)
            return options.cases_of(suite, text if new is None else new, seed, handle.warn)
        if new is not None and options.messages is None:
            options, text, new = replace(options, file=None), new, None
        cases = list(self._cases) or [options.case_of(text, handle.warn, seed)]
        for index, case in enumerate(cases):
            prompt = case.prompt if new is None else case.prompt.with_question(new)
            prompt = prompt if system is None else prompt.with_system(system)
            cases[index] = replace(case, prompt=prompt, id=case.id or _ONLY_CASE) if wording else case
        return cases


def _handles(handle: Handle, variants: list[Variant]) -> list[Handle]:
    """Each variant's model. Variants of one model share a handle, so that it is loaded once."""
    known: dict[Choice, Handle] = {handle.choice: handle}
    names = [str(each.others["model"]) for each in variants if not isinstance(each.others.get("model"), Loaded | None)]
    choices, handles = dict(zip(names, spread(handle.choice, names), strict=True)), []
    for variant in variants:
        model = variant.others.get("model")
        if model is None or isinstance(model, Loaded):
            choice = known.setdefault((own := handle.named(model, "model")).choice, own).choice
        else:
            choice = choices[str(model)]
        if (precision := variant.others.get("precision")) is not None:
            if precision not in PRECISIONS:
                raise InputError(
                    Option("vary"), f": precision must be {' or '.join(PRECISIONS)}, not {precision!r:.40}"
                )
            check_precision(choice.name, precision)
            choice = replace(choice, precision=precision)
        handles.append(known.setdefault(choice, handle.other(choice)))
    return handles
