"""The option that gives a table of cases."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.rows import cases_of
from tokenwalk.engine.cases.suite import Suite, read_suite
from tokenwalk.engine.cases.template import CaseTemplate
from tokenwalk.engine.inputs.files import Source
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.engine.options.prompt import PromptOptions
from tokenwalk.engine.runner.keywords import option
from tokenwalk.models.errors import InputError, Option


@dataclass(frozen=True, kw_only=True)
class CasesOptions(PromptOptions):
    cases: Source | Iterable[str | Mapping[str, Any]] | None = option(
        None,
        "a table of cases, as JSON Lines, JSON, YAML, CSV or TSV; {{name}} in a text or check takes a column",
        placeholder="FILE",
        kind="file",
    )

    def suite(self, warn: Warn) -> Suite:
        return read_suite(self.cases, warn, self.encoding)

    def template(self, text: str | None, warn: Warn, seed: int = 0) -> CaseTemplate:
        """What these options give to every case. Here `system` replaces a conversation's own system turn."""
        if self.ids is not None:
            raise InputError(Option("cases"), " goes without ", Option("ids"))
        if text is not None and self.file is not None:
            raise InputError("give only one of a TEXT and ", Option("file"))
        text = text if self.file is None else self.file_prompt(self.file, warn)
        prompt = replace(self, system=None).prompt_frame(warn)
        return CaseTemplate(
            replace(prompt, text=text or "", system=self.system, chat=prompt.chat or self.system is not None),
            seed,
            self.settings(warn),
            self.checks(warn),
            settings=self.setting_names(),
            reads_checks="match" in self.flags(),
            takes_server_requests=self.takes_server_requests,
            reads_any_column=bool(getattr(self, "check", None)),
        )

    def cases_of(self, suite: Suite, text: str | None, seed: int, warn: Warn) -> list[Case]:
        """A case for each row, with these options applied."""
        return cases_of(suite, [suite.completed(self.template(text, warn, seed))], warn)[0]
