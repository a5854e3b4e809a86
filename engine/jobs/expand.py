"""Expanding, in the app: the likeliest few tokens after each node, some levels deep."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.inference.search import expand
from tokenwalk.engine.jobs.search import FoundText, table_of
from tokenwalk.engine.limits import Range
from tokenwalk.engine.options.prompt import KeepOption, PromptOptions
from tokenwalk.engine.results.branches import Branches
from tokenwalk.engine.results.report import Chance, Section
from tokenwalk.engine.results.result import Branching, flat, made_by
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.tree.planting import Branch
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Ids

MOST_NODES = 20_000
_SIZE = Range(1, 1000, whole=True)


@dataclass(frozen=True, kw_only=True)
class Expansion(Branching):
    results: tuple[FoundText, ...]  # the paths to the tips, best first
    covered: tuple[float, ...]  # for each depth, the log of the share of all continuations that the paths hold

    def rows(self) -> list[dict[str, Any]]:
        return flat(self.results)

    def report(self) -> Iterator[Section]:
        yield table_of(self.results)
        levels = reversed(list(enumerate(self.covered, 1)))
        shares = [cell for depth, share in levels for cell in (", ", Chance(share), f" at depth {depth}")]
        yield ["these cover ", *shares[1:]]


@dataclass(frozen=True, kw_only=True)
class ExpandJob(Job[Expansion], PromptOptions, KeepOption):
    """Grow every likely continuation, a few tokens deep."""

    title, is_command = "expand", False

    depth: int = option(3, "how many tokens on", _SIZE, label="depth")
    width: int = option(3, "how many of the likeliest tokens after each", _SIZE, label="width")

    def prepare(self, handle: Handle) -> Case:
        return self.case_of(None, handle.warn)

    def run_on(self, handle: Handle, case: Case) -> Run[Expansion]:
        if (most := sum(self.width**level for level in range(1, self.depth + 1))) > MOST_NODES:
            raise InputError(f"that would make over {MOST_NODES:,} nodes; lower the depth or the width")
        made = dict[Ids, Branch]({(): Branch(())})
        logprobs: dict[Ids, float] = {(): 0.0}

        def result() -> Expansion:
            parents, ends = {path[:-1] for path in made}, predictor.vocabulary.ends
            tips = sorted(made.keys() - parents, key=lambda path: (-logprobs[path], path))
            levels = (
                [logprobs[p] for p in made if len(p) == depth or (0 < len(p) < depth and p[-1] in ends)]
                for depth in range(1, max(map(len, made)) + 1)
            )
            return Expansion(
                **made_by(predictor),
                results=tuple(FoundText.of(predictor.vocabulary, path, logprobs[path]) for path in tips),
                covered=tuple(float(np.logaddexp.reduce(level)) for level in levels),
                _branches=replace(Branches.after(predictor, case, start), items=[made[path] for path in tips]),
            )

        with handle.running(keep=self.keep) as predictor:
            start = case.start(predictor.vocabulary)
            for grown in expand(predictor, start.text.ids, self.depth, self.width):
                for path, figures in grown:
                    if path[:-1] in made and figures.logprob is not None:
                        made[path] = Branch(path, [*made[path[:-1]].figures, figures])
                        logprobs[path] = logprobs[path[:-1]] + figures.logprob
                yield Progress("Expanding", len(made) - 1, most, result)
        return result()


JOB = ExpandJob
