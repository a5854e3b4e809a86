"""The options of `explore`: the prompt, tree or cases that the app starts with."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case, SettingSource
from tokenwalk.engine.cases.rows import WALKS_FOR_A_CASE
from tokenwalk.engine.counting.spending import MAX_REQUESTS
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.limits import Range
from tokenwalk.engine.options.cases import CasesOptions
from tokenwalk.engine.options.checks import CheckOptions
from tokenwalk.engine.options.prompt import text_argument
from tokenwalk.engine.runner.handle import warn
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.sampling.sampler import random_seed
from tokenwalk.engine.tree.planting import adopt_checks
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError

if TYPE_CHECKING:
    from tokenwalk.engine.jobs.odds.experiment import Experiment
    from tokenwalk.engine.jobs.odds.result import Odds


@dataclass(frozen=True)
class Opening(CheckOptions, CasesOptions):
    """What the app can be started with."""

    takes_server_requests = True

    text: str | None = text_argument()
    _: KW_ONLY
    tree: str | None = option(None, "open the tree of this name, or start it", placeholder="NAME")
    resume: bool = option(False, "open the newest tree")
    n: int | None = option(None, f"how many walks for each of the cases (default {WALKS_FOR_A_CASE})", limits.WALKS)
    max_requests: int = option(
        MAX_REQUESTS, "refuse cases that need more requests for whole replies", Range(1, whole=True)
    )

    def run_of_cases(self) -> "Experiment | Odds | None":
        """The cases to count, or the run that `odds` saved of them."""
        if self.cases is None:
            if self.n is not None:
                raise InputError("--n needs --cases")
            return None
        from tokenwalk.engine.counting.keeper import MemoryKeeper
        from tokenwalk.engine.jobs.odds import saved
        from tokenwalk.engine.jobs.odds.experiment import Experiment, VariantCases

        if self.tree is not None or self.resume:
            raise InputError("--cases opens a tree for each case, so it goes without --tree and --resume")
        if not saved.is_run(self.cases):
            seed = random_seed() if self.seed is None else self.seed
            arm = VariantCases(self.cases_of(self.suite(warn), self.text, seed, warn))
            return Experiment([arm], self.n or WALKS_FOR_A_CASE, seed, greedy_n=self.n or 1, keeper=MemoryKeeper())
        if self != Opening(cases=self.cases, keep=self.keep, max_requests=self.max_requests):
            raise InputError(f"{self.cases} is a saved run, which has its own prompts, checks and settings")
        return saved.read_run(self.cases, warn).as_suite()

    def prompt(self) -> Prompt | None:
        if self.text is not None or self.has_other_prompt:
            return self.prompt_of(self.text, warn)
        if self.system is not None:
            raise InputError("--system needs a TEXT for the user's turn")
        return None

    def apply(self, tree: Tree, prompt: Prompt | None) -> Mapping[str, SettingSource]:
        """Give the tree a request's settings and then the flags', in one undo step. Return those that were set."""
        request = prompt.messages.settings if prompt and prompt.messages else {}
        case = self.settled(Case(sampler=tree.sampler, stops=tree.stops, max_tokens=tree.max_tokens), request, warn)
        tree.begin("sampler flags")
        tree.set(tree, "sampler", case.sampler)
        tree.set(tree, "stops", case.stops)
        tree.set(tree, "max_tokens", case.max_tokens or None)
        if case.checks:
            adopt_checks(tree, case.checks)
        return case.sources
