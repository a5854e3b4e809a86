"""A trial is the walks of one case under one variant, counted. Many trials share the model's passes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.draw import Draw, draw_all, draw_for
from tokenwalk.engine.counting.spending import Spending
from tokenwalk.engine.counting.tally import Tally
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Plan, Walk
from tokenwalk.engine.results.report import Line, Quoted
from tokenwalk.engine.results.result import Branching, made_by, unlisted
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.job import Progress
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.stats import rates
from tokenwalk.engine.text.numbers import counted
from tokenwalk.models.text.vocabulary import Ids

_WALK = 1000  # units of progress


@dataclass(frozen=True, kw_only=True)
class Rate:
    matched: int
    n: int
    share: float
    low: float
    high: float
    undecided: int = 0

    @property
    def rate(self) -> rates.Rate:
        return rates.Rate(self.matched, self.n, self.undecided)


def rate_fields(rate: rates.Rate) -> dict[str, Any]:
    """The fields of a `Rate`."""
    low, high = rate.interval
    return {
        "matched": rate.matched,
        "n": rate.n,
        "share": rate.share,
        "low": low,
        "high": high,
        "undecided": rate.undecided,
    }


@dataclass(frozen=True, kw_only=True)
class Outcome:
    text: str
    count: int
    matches: bool | None  # None without a check, or if the walk is undecided
    _tokens: Ids | None = unlisted(None)

    def line(self, *, checked: bool) -> Line:
        verdict = {True: "pass", False: "FAIL", None: "undecided" if checked else ""}[self.matches]
        return Line((self.count, verdict, Quoted(self.text)), passes=self.matches, tokens=self._tokens)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """How a trial's walks differ from another's. Walks that a server drew are unpaired, so none is gained or lost."""

    gained: int | None
    lost: int | None
    change: float
    low: float
    high: float
    verdict: str  # "better", "worse", "undecided" or "same"
    n_needed: int | None = None  # roughly how many walks for each case would settle an undecided one

    def __str__(self) -> str:
        change, low, high = (f"{100 * each:+z.0f}" for each in (self.change, self.low, self.high))
        return f"{change}% ({low} to {high})"


@dataclass(frozen=True, kw_only=True)
class Trial(Branching):
    """Counted walks, of one case or of all. The rate and the bounds need a check."""

    id: str | None = None
    sampler: dict[str, Any]
    varied: dict[str, Any]
    outcomes: tuple[Outcome, ...]
    distinct: int
    n: int
    max_tokens: int | None
    cut: int
    blocked: int
    matched: int | None = None
    undecided: int | None = None
    share: float | None = None
    low: float | None = None
    high: float | None = None
    at_least: float | None = None
    at_most: float | None = None
    server_drew: bool = False  # the walks are then unpaired, and there are no certain bounds
    server_top: int | None = None  # the draws come from this many tokens that a server lists, as under that top-k
    comparison: Comparison | None = None
    label: str = ""
    streams: tuple[int, ...] = ()  # for each stream, the index of its outcome
    asked: dict[str, Any] | None = None  # the prompt and its checks, so that a saved run can be opened
    cases: tuple["Trial", ...] = ()
    _case: Case | None = unlisted(None)
    _before: "Trial | None" = unlisted(None)  # what it is compared with
    _sampler: Sampler | None = unlisted(None)
    _obstacles: Counter[str] = unlisted()

    @property
    def rate(self) -> rates.Rate | None:
        if self.matched is None:
            return None
        bounds = () if self.at_least is None or self.at_most is None else (self.at_least, self.at_most)
        return rates.Rate(self.matched, self.n, self.undecided or 0, *bounds)

    @property
    def commonest_failure(self) -> str | None:
        return next((each.text for each in self.outcomes if each.matches is False), None)

    def by_stream(self) -> list[tuple[str, bool | None]]:
        return [(self.outcomes[index].text, self.outcomes[index].matches) for index in self.streams]


def unfinished(cut: int, length: int | None, obstacles: Counter[str]) -> Iterator[str]:
    """Sentences on the walks that did not come to an end of their own."""
    for obstacle, count in obstacles.most_common(3):
        yield f"{count:,} undecided, since {'it was' if count == 1 else 'they were'} {obstacle}"
    if judged := cut - sum(count for obstacle, count in obstacles.items() if obstacle.startswith("cut")):
        limit = "their length" if length is None else f"the length of {counted(length, 'token')}"
        stands = "counts as it stands" if judged == 1 else "count as they stand"
        yield f"{counted(judged, 'walk')} stopped at {limit}, and {stands}"


class Count:
    """A trial while its walks are being drawn."""

    def __init__(self, predictor: Predictor, batch: Batch[Case], draw: Draw, *, keeps_walks: bool) -> None:
        case, start = draw.case, draw.start
        self.batch, self.case, self.first_stream, self.plan = batch, case, start.first_stream, draw.plan
        self.length_counts = case.length_counts(start)
        self.tally = Tally(
            case.judge(start),
            length_counts=self.length_counts,
            first_stream=start.first_stream,
            by_server=draw.by_server,
        )
        self.branches = draw.branches() if keeps_walks else None
        top = None if draw.by_server else predictor.model.can.top
        self._made_by: dict[str, Any] = made_by(predictor) | {"server_top": top}

    def trial(self) -> Trial:
        tally, rate, variant = self.tally, self.tally.rate, self.batch.variant
        branches = self.branches.items if self.branches else []
        tokens = {outcome: branch.tokens for outcome, branch in zip(tally.outcomes, branches, strict=False)}
        outcomes = tuple(
            Outcome(text=text, count=count, matches=matches, _tokens=tokens.get((text, matches)))
            for (text, matches), count in Counter(tally.outcomes).most_common()
        )
        places = {(each.text, each.matches): index for index, each in enumerate(outcomes)}
        bounds = {} if tally.by_server else {"at_least": rate.at_least, "at_most": rate.at_most}
        return Trial(
            **self._made_by,
            **(rate_fields(rate) | bounds if tally.judge else {"n": rate.n}),
            sampler=self.case.sampler.saved(),
            varied=variant.varied,
            outcomes=outcomes,
            distinct=len(outcomes),
            max_tokens=self.plan.length,
            cut=tally.cut,
            blocked=tally.blocked,
            server_drew=tally.by_server,
            id=self.case.id,
            label=variant.label,
            streams=tuple(map(places.__getitem__, tally.outcomes)),
            asked=_without_request(self.case).form(),
            _case=self.case,
            _sampler=self.case.sampler,
            _obstacles=tally.obstacles.copy(),
            _branches=self.branches,
        )


def _without_request(case: Case) -> Case:
    """A saved run has each conversation once."""
    chat = case.prompt.messages
    return replace(case, prompt=replace(case.prompt, messages=chat and replace(chat, request=None)))


class Counting:
    """Draws `n` walks for each case of each batch. `run_batches` calls `work` for each model."""

    def __init__(self, batches: Sequence[Batch[Case]], n: int, spending: Spending, *, keeps_walks: bool) -> None:
        self._n, self._spending, self._keeps_walks = n, spending, keeps_walks
        self.trials: dict[Batch[Case], list[Trial | None]] = {batch: [None for _ in batch.cases] for batch in batches}
        self.live: dict[Plan, tuple[int, Count]] = {}  # with the case's index in its batch
        self.finished = 0  # trials
        self._done, self._total = 0, _WALK * n * sum(map(len, self.trials.values()))

    def work(self, predictor: Predictor, batches: list[Batch[Case]]) -> Iterator[Progress]:
        can = predictor.model.can
        if (top := can.top) and not can.whole_replies:
            warning = (
                f"the draws come from the server's top {top} tokens, so every figure is for a sampler with that top-k"
            )
            predictor.warn(warning)
        for batch in batches if not can.whole_replies else ():
            for case in batch.cases:
                draw_for(predictor, case, whole_turn=True, keeps_tokens=False)  # any refusal comes before the work
                yield Progress("Reading the prompts")
        for drawn in draw_all(predictor, self._wanted(predictor, batches), self._spending):
            verdicts = [verdict for draw, walk in drawn.walks for verdict in self._count(draw, walk)]
            yield Progress(drawn.state, self._done, self._total, steps=drawn.steps(), verdicts=verdicts)

    def _wanted(self, predictor: Predictor, batches: list[Batch[Case]]) -> Iterator[tuple[Draw, range]]:
        """Case by case, so that a run that is stopped has whole cases to compare."""
        for index, cases in enumerate(zip(*(batch.cases for batch in batches), strict=True)):
            for batch, case in zip(batches, cases, strict=True):
                draw = draw_for(predictor, case, whole_turn=True, keeps_tokens=self._keeps_walks)
                count = Count(predictor, batch, draw, keeps_walks=self._keeps_walks)
                self.live[count.plan] = index, count
                yield draw, range(count.first_stream, count.first_stream + self._n)

    def _count(self, draw: Draw, walk: Walk) -> list[tuple[int, bool]]:
        """Note that the walk has grown. Return the streams that count from now on, with their verdicts."""
        index, count = self.live[walk.plan]
        share = _WALK // max(walk.plan.length, 1) if count.length_counts else 0  # a chat's walks seldom near theirs
        share = 0 if draw.by_server else share
        self._done += _WALK - share * max(len(walk.tokens) - 1, 0) if walk.finish else share
        ended = count.tally.add(walk) if walk.finish else []
        if count.branches:
            count.branches.items.extend(draw.branch(each, passes) for each, passes in ended)
        if len(count.tally.outcomes) == self._n:
            self.trials[count.batch][index] = count.trial()
            self.finished += 1
            del self.live[walk.plan]
        return [(each.stream, passes) for each, passes in ended if passes is not None]
