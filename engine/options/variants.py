"""The option that varies a case's prompt, its model or its sampler."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.rows import cases_of, without_placeholders
from tokenwalk.engine.cases.suite import Suite
from tokenwalk.engine.cases.template import CaseTemplate
from tokenwalk.engine.cases.variants import PromptChange
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.options.cases import CasesOptions
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.runner.variants import batches_of
from tokenwalk.engine.sampling.grid import Vary, split_axes, variants_of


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

    def batches(
        self, handle: Handle, text: str | None, seed: int, check_size: Callable[[int], None]
    ) -> list[Batch[Case]]:
        """A batch for each variant. `seed` is for the cases that have none.

        `check_size` is given the number of cases times variants before any is made, so that it can refuse at once.
        """
        warn, others = handle.warn, (*PromptChange._fields, "model", "precision")
        sampler = Case().with_settings(without_placeholders(self.settings(warn))).sampler
        variants = variants_of(self.vary or (), sampler, warn, others)
        suite = None if self.cases is None else self.suite(warn)
        check_size(len(variants) * (len(suite.entries) if suite else 1))
        changes = list(map(PromptChange.of, variants))
        distinct = {repr(change): change for change in changes}  # variants of one prompt share the work of reading it
        if suite:
            found = cases_of(suite, [self._template(suite, each, text, seed, warn) for each in distinct.values()], warn)
        else:
            found = [[self._own_case(each, text, seed, warn)] for each in distinct.values()]
        cases = dict(zip(distinct, found, strict=True))
        return batches_of(handle, variants, [cases[repr(change)] for change in changes])

    def _changed(self, change: PromptChange) -> Self:
        """These options with the variant's conversation, and without a file whose text it replaces."""
        messages = self.messages if change.messages is None else change.messages
        return replace(self, messages=messages, file=self.file if change.prompt is None else None)

    def _template(self, suite: Suite, change: PromptChange, text: str | None, seed: int, warn: Warn) -> CaseTemplate:
        options = replace(self._changed(change), system=self.system if change.system is None else change.system)
        return suite.completed(options.template(text if change.prompt is None else change.prompt, warn, seed))

    def _own_case(self, change: PromptChange, text: str | None, seed: int, warn: Warn) -> Case:
        options = self._changed(change)
        if change.prompt is not None and options.messages is None:
            text = change.prompt
        return change.applied(options.case_of(text, warn, seed))
