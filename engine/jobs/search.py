"""`search`: the most likely continuations."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.search import Constraint, SearchState, beam_search, exact_search, verdict
from tokenwalk.engine.options.prompt import KeepOption, text_argument
from tokenwalk.engine.options.sampler import ConstraintOptions
from tokenwalk.engine.results.branches import Branches
from tokenwalk.engine.results.report import Activity, Chance, Line, Quoted, Section, Table
from tokenwalk.engine.results.result import Branching, flat, made_by, unlisted
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.text.numbers import show, show_share
from tokenwalk.engine.text.spacing import spacing_warnings
from tokenwalk.engine.tree.planting import Branch
from tokenwalk.models.errors import Option
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

_LENGTH = 3  # each token more takes far longer to prove
_CONSTRAINED_LENGTH = 32  # under a constraint, the length only caps the text that fits


@dataclass(frozen=True, kw_only=True)
class FoundText:
    text: str
    token_ids: Ids
    logprob: float

    @classmethod
    def of(cls, vocabulary: Vocabulary, tokens: Ids, logprob: float) -> "FoundText":
        text = vocabulary.spell(token for token in tokens if token not in vocabulary.ends).decode(errors="replace")
        return cls(text=text, token_ids=tokens, logprob=logprob)


def table_of(results: tuple[FoundText, ...]) -> Table:
    lines = [
        Line((show(each.logprob, "logprob"), Chance(each.logprob), Quoted(each.text)), tokens=each.token_ids)
        for each in results
    ]
    return Table((">logprob", ">probability", "text"), lines)


@dataclass(frozen=True, kw_only=True)
class Search(Branching):
    """The most likely continuations, best first, and how far they are proved to be that."""

    results: tuple[FoundText, ...]
    proved: bool | None
    mass: float
    bound: float | None
    nodes: int
    _verdict: str = unlisted()

    def rows(self) -> list[dict[str, Any]]:
        """One row for each continuation."""
        return flat(self.results)

    def report(self) -> Iterator[Section]:
        yield table_of(self.results)
        yield f"{self._verdict}; together {show_share(self.mass, 'percent')}"


@dataclass(frozen=True)
class SearchJob(Job[Search], ConstraintOptions, KeepOption):
    """Find the most likely continuations.

    The model's own logprob counts. Of a sampler only `regex` and `schema` do, for the likeliest texts that fit.
    """

    title = "search"

    text: str | None = text_argument()
    _: KW_ONLY
    n: int = option(5, "how many to find", limits.WALKS, label="results")
    max_tokens: int | None = option(
        None,
        f"their length (default {_LENGTH}), or under a constraint the most ({_CONSTRAINED_LENGTH})",
        limits.SEARCH_LENGTH,
        label="tokens",
    )
    beams: int | None = option(None, "beam search of this width, not exact search", limits.BEAMS, label="beams")
    budget: int = option(5_000, "the most nodes that exact search explores", limits.BUDGET, label="budget")

    def prepare(self, handle: Handle) -> Case:
        return self.case_of(self.text, handle.warn)

    def run_on(self, handle: Handle, case: Case) -> Run[Search]:
        outcome = SearchState([], 0)
        usual = _CONSTRAINED_LENGTH if case.sampler.constraints else _LENGTH
        length = int(limits.SEARCH_LENGTH.check(case.max_tokens or usual, Option("max_tokens")))
        with handle.running(case.sampler, keep=self.keep) as predictor:
            start = case.start(predictor.vocabulary)
            ids, constraint = start.text.ids, Constraint(case.sampler, start.text.prompt_length)
            for fault in spacing_warnings(predictor.vocabulary, ids):
                handle.warn(fault)
            result = partial(_result, predictor, Branches.after(predictor, replace(case, max_tokens=None), start))
            if self.beams:
                steps, most = beam_search(predictor, ids, length, self.n, self.beams, constraint), self.beams * length
            else:
                steps, most = exact_search(predictor, ids, length, self.n, self.budget, constraint), self.budget
            for outcome in steps:  # it can end at any node, so a share done or a time left would mislead
                news = Activity("Searching", f"{outcome.explored:,} of at most {most:,} nodes")
                yield Progress(news, partial=partial(result, outcome))
        return result(outcome)


def _result(predictor: Predictor, branches: Branches, outcome: SearchState) -> Search:
    return Search(
        **made_by(predictor),
        results=tuple(FoundText.of(predictor.vocabulary, *found) for found in outcome.results),
        proved=outcome.proved,
        mass=outcome.mass,
        bound=outcome.open_bound,
        nodes=outcome.explored,
        _verdict=verdict(outcome),
        _branches=replace(branches, items=[Branch(found.tokens) for found in outcome.results]),
    )


JOB = SearchJob
