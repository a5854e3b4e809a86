"""A trial is the counted walks of one case under one variant. A suite's trial is the sum of its cases' trials."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.outcomes import LikeliestFailure, Outcome, Reason, merged, reasons_of
from tokenwalk.engine.counting.records import Ending, StopReason, WalkRecord
from tokenwalk.engine.inference.ledger import Split
from tokenwalk.engine.results.result import Branching, as_json, unlisted
from tokenwalk.engine.stats.change import Change
from tokenwalk.engine.stats.rates import ROUNDING, Estimate, Rate, mean_rate
from tokenwalk.engine.stats.uncertainty import Uncertainty
from tokenwalk.engine.text.numbers import counted
from tokenwalk.models.text.vocabulary import Ids


@dataclass(frozen=True, kw_only=True)
class RateFields:
    """A rate as `blame` and `why` give it in their JSON."""

    matched: int
    n: int
    share: float
    low: float
    high: float
    undecided: int = 0
    chance: Estimate
    rate: Rate = unlisted()


def rate_fields(rate: Rate) -> dict[str, Any]:
    """The keywords of a `RateFields`."""
    low, high = rate.interval
    counts = {"matched": rate.matched, "n": rate.n, "undecided": rate.undecided}
    return counts | {"share": rate.share, "low": low, "high": high, "chance": rate.chance, "rate": rate}


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """How a trial differs from another. Walks that a server drew are unpaired, so none is gained or lost."""

    gained: int | None
    lost: int | None
    change: float
    low: float
    high: float
    verdict: str  # "better", "worse", "undecided" or "same"
    n_needed: int | None = None  # roughly how many walks for each case would settle an undecided one
    _change: Change | None = unlisted(None)  # what it was worked out from, unless it was read from a file
    _level: float = unlisted(0.0)  # the risk of a false verdict in each direction

    def __str__(self) -> str:
        decimals = 0
        if ROUNDING < abs(self.change) < 0.01 and self.high - self.low < 0.02:  # enough to show a change that is known
            decimals = 1 if self.low <= 0 <= self.high else math.ceil(-math.log10(100 * abs(self.change)))
        change, low, high = (f"{100 * each:+z.{decimals}f}" for each in (self.change, self.low, self.high))
        return f"{change}%" if low == high else f"{change}% ({low} to {high})"


@dataclass(frozen=True, kw_only=True)
class Counted(Branching):
    """What the trial of a case and the trial of a suite share. Without a check there is no rate."""

    derived: ClassVar[tuple[str, ...]] = (
        *("distinct", "n", "cut", "blocked", "mean_tokens"),
        *("matched", "undecided", "share", "low", "high", "chance", "at_least", "at_most", "reasons"),
    )

    sampler: dict[str, Any]
    varied: dict[str, Any]
    label: str = ""
    max_tokens: int | None
    server_drew: bool = False  # the walks are then unpaired, and there are no certain bounds
    server_top: int | None = None  # the draws come from this many tokens that a server lists, as under that top-k
    answered_by: dict[str, Any] | None = None  # who drew the replies, and what a server tells of itself
    outcomes: tuple[Outcome, ...]
    likeliest_failure: LikeliestFailure | None
    comparison: Comparison | None = None
    rate: Rate | None = unlisted(None)

    @property
    def cases(self) -> "tuple[Trial, ...]":
        """The trials of a table's cases. A lone prompt has none."""
        return ()

    @property
    def trials(self) -> "tuple[Trial, ...]":
        """The trial of each case, or of the lone prompt."""
        raise NotImplementedError

    def _all_walks(self) -> Iterator[WalkRecord]:
        return (walk for trial in self.trials for walk in trial._walks.values())

    @cached_property
    def n(self) -> int:
        return sum(each.count for each in self.outcomes)

    @property
    def distinct(self) -> int:
        return len(self.outcomes)

    @property
    def cut(self) -> int:
        return sum(trial._cut_and_blocked()[0] for trial in self.trials)

    @property
    def blocked(self) -> int:
        return sum(trial._cut_and_blocked()[1] for trial in self.trials)

    @property
    def mean_tokens(self) -> float | None:
        lengths = [walk.tokens for walk in self._all_walks() if walk.ending is not Ending.UNANSWERED]
        return sum(lengths) / len(lengths) if any(lengths) else None

    @property
    def matched(self) -> int | None:
        return self.rate and self.rate.matched

    @property
    def undecided(self) -> int | None:
        return self.rate and self.rate.undecided

    @property
    def share(self) -> float | None:
        return self.rate and self.rate.share

    @property
    def low(self) -> float | None:
        return self.rate and self.rate.interval[0]

    @property
    def high(self) -> float | None:
        return self.rate and self.rate.interval[1]

    @property
    def chance(self) -> Estimate | None:
        return self.rate and self.rate.chance

    @property
    def at_least(self) -> float | None:
        return None if self.server_drew else self.rate and self.rate.at_least

    @property
    def at_most(self) -> float | None:
        return None if self.server_drew else self.rate and self.rate.at_most

    @cached_property
    def reasons(self) -> tuple[Reason, ...] | None:
        return self.rate and reasons_of(self.outcomes)

    @property
    def commonest_failure(self) -> str | None:
        return next((each.text for each in self.outcomes if each.matches is False), None)

    @property
    def stop_reasons(self) -> Counter[StopReason]:
        """Why the walks that have no verdict did not come to an end of their own."""
        found = Counter[StopReason]()
        for trial in self.trials:
            for walk, (_, passes) in zip(trial._walks.values(), trial.by_stream(), strict=False):
                if passes is None and (self.rate or (self.server_drew and walk.ending.is_blocked)):
                    found[StopReason.of(walk.ending, trial.max_tokens or 0, walk.cause)] += 1
        return found


@dataclass(frozen=True, kw_only=True)
class Trial(Counted):
    """The walks of one case, with all that it takes to judge them again or to go on with them."""

    derived = (*Counted.derived, "uncertainty", "asked", "walks")

    id: str | None = None  # None for a prompt that is in no table
    revision: str = ""  # of the model
    noise: float = 0.0  # of the model's probabilities, as it declares it; nothing is then certain
    prompt_digest: str = ""  # of its ids, where the model is stepped
    prefill: str = ""  # the start of the reply that the prompt holds
    request: dict[str, Any] | None = None  # what a server was sent besides the conversation
    streams: tuple[int, ...] = ()  # for each walk, the index of its outcome
    _case: Case = unlisted()
    _walks: Mapping[int, WalkRecord] = field(default_factory=dict, repr=False, metadata={"unlisted": True})
    _before: "Trial | None" = unlisted(None)  # what it is compared with
    _sampler_line: str = unlisted("")  # the sampler in words, with where its settings came from
    _seconds: float = unlisted(0.0)
    _splits: Mapping[Ids, Split] | None = unlisted(None)  # for a tree, where a lone prompt was weighed
    _stated: tuple[int, int] | None = unlisted(None)  # a run of format 1 says how many were cut and blocked, not which

    def _cut_and_blocked(self) -> tuple[int, int]:
        endings = [walk.ending for walk in self._walks.values()]
        return self._stated or (sum(each.is_cut for each in endings), sum(each.is_blocked for each in endings))

    @property
    def trials(self) -> "tuple[Trial, ...]":
        return (self,)

    @property
    def uncertainty(self) -> Uncertainty | None:
        """What a later run needs, besides `chance`, to compare itself with a weighed rate."""
        return self.rate and self.rate.own_uncertainty

    @property
    def asked(self) -> dict[str, Any]:
        """The prompt and its checks. A request is left out, since it would repeat the conversation."""
        prompt, chat = self._case.prompt, self._case.prompt.messages
        return replace(self._case, prompt=replace(prompt, messages=chat and replace(chat, request=None))).form()

    @property
    def walks(self) -> list[dict[str, Any]]:
        """Each distinct walk, with the streams that drew it. Its text is that of their outcome."""
        streams: dict[WalkRecord, list[int]] = {}
        for number, walk in self._walks.items():
            streams.setdefault(walk, []).append(number)
        return [{"streams": numbers} | without_text(walk) for walk, numbers in streams.items()]

    def by_stream(self) -> list[tuple[str, bool | None]]:
        return [(self.outcomes[index].text, self.outcomes[index].matches) for index in self.streams]


def without_text(walk: WalkRecord) -> dict[str, Any]:
    return {name: value for name, value in as_json(walk).items() if name != "text"}


@dataclass(frozen=True, kw_only=True)
class SuiteTrial(Counted):
    """The walks of all cases. Its sampler and length are those that every case has."""

    derived = (*Counted.derived, "cases")

    _cases: tuple[Trial, ...] = field(repr=False, metadata={"unlisted": True})

    @property
    def id(self) -> None:
        return None

    @property
    def cases(self) -> tuple[Trial, ...]:
        return self._cases

    @property
    def trials(self) -> tuple[Trial, ...]:
        return self.cases

    @classmethod
    def of(cls, cases: Sequence[Trial]) -> "SuiteTrial":
        cases = counted_only(cases) if greedy_replies_vary(cases) else cases
        first, rates = cases[0], [case.rate for case in cases if case.rate]
        failures = [replace(case.likeliest_failure, case=case.id) for case in cases if case.likeliest_failure]
        return cls(
            model=first.model,
            precision=first.precision,
            sampler=_shared([case.sampler for case in cases]),
            varied=first.varied,
            label=first.label,
            max_tokens=first.max_tokens if len({case.max_tokens for case in cases}) == 1 else None,
            server_drew=first.server_drew,
            server_top=first.server_top,
            answered_by=_shared([case.answered_by or {} for case in cases]) or None,
            outcomes=merged(each for case in cases for each in case.outcomes),
            likeliest_failure=max(failures, key=lambda each: each.chance, default=None),
            rate=mean_rate(rates) if rates else None,
            _cases=tuple(cases),
        )


def greedy_replies_vary(trials: Iterable[Trial]) -> bool:
    """Whether a server has been seen to give different greedy replies to one request."""
    greedy = (trial for trial in trials if trial.server_drew and trial._case.sampler.is_greedy)
    return any(len({walk.text for walk in each._walks.values() if not walk.ending.is_blocked}) > 1 for each in greedy)


def counted_only(trials: Iterable[Trial]) -> list[Trial]:
    """The trials without the certainty that a server's greedy replies are otherwise given."""
    return [
        replace(each, rate=each.rate._replace(at_least=0.0, at_most=1.0)) if each.server_drew and each.rate else each
        for each in trials
    ]


def _shared(settings: list[dict[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in settings[0].items() if all(each.get(key) == value for each in settings)}


def unfinished(cut: int, length: int | None, stop_reasons: Counter[StopReason]) -> Iterator[str]:
    """Sentences on the walks that did not come to an end of their own."""
    for reason, count in stop_reasons.most_common(3):
        yield f"{count:,} undecided, since {'it was' if count == 1 else 'they were'} {reason}"
    if judged := cut - sum(count for reason, count in stop_reasons.items() if reason.ending.is_cut):
        limit = "their length" if length is None else f"the length of {counted(length, 'token')}"
        stands = "counts as it stands" if judged == 1 else "count as they stand"
        yield f"{counted(judged, 'walk')} stopped at {limit}, and {stands}"
