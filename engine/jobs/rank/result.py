"""The result of `rank`: phrases in order, or multiple choice as lm-evaluation-harness scores it."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tokenwalk.engine.jobs.rank.questions import Question
from tokenwalk.engine.results.report import Chance, Line, Quoted, Section, Table, shortened
from tokenwalk.engine.results.result import ModelResult, Scored, flat, logprob_of, unlisted
from tokenwalk.engine.stats.rates import Rate
from tokenwalk.engine.text.numbers import counted, show_share
from tokenwalk.models.text.vocabulary import Ids

_LITTLE = 0.05  # of the probability. Below it, the model would mostly write something else.
_MOST_CASES = 40  # lines that the command prints


@dataclass(frozen=True, kw_only=True)
class RankedPhrase(Scored):
    text: str
    token_ids: Ids
    share: float | None  # among the phrases given


@dataclass(frozen=True, kw_only=True)
class Answered:
    id: str
    best: int | None  # an index into the choices; None if a server hides a logprob
    correct: bool | None
    best_norm: int | None
    correct_norm: bool | None
    answer: int
    probability: float | None  # that the model goes on with one of the choices
    results: tuple[RankedPhrase, ...]  # best first
    _choices: list[str] = unlisted()


def answered(question: Question, phrases: list[RankedPhrase]) -> Answered:
    """`phrases` are the question's choices, in their order."""
    logprobs = [known for phrase in phrases if (known := logprob_of(phrase)) is not None]
    best = best_norm = None
    if len(logprobs) == len(phrases) and max(logprobs) > -math.inf:
        best = max(range(len(phrases)), key=logprobs.__getitem__)
        best_norm = max(range(len(phrases)), key=lambda at: logprobs[at] / len(question.choices[at]))
    assert question.answer is not None
    right = question.choices[question.answer].strip()  # a data set may list a choice twice
    return Answered(
        id=question.case.id or "1",
        best=best,
        correct=None if best is None else question.choices[best].strip() == right,
        best_norm=best_norm,
        correct_norm=None if best_norm is None else question.choices[best_norm].strip() == right,
        answer=question.answer,
        probability=probability_of(phrases),
        results=best_first(phrases),
        _choices=question.choices,
    )


def probability_of(phrases: Sequence[RankedPhrase]) -> float | None:
    """The chance that the model goes on with one of the phrases. One that starts with another adds nothing."""
    logprobs = {phrase.token_ids: logprob_of(phrase) for phrase in phrases}
    apart = [logprob for ids, logprob in logprobs.items() if not any(ids[:end] in logprobs for end in range(len(ids)))]
    known = [math.exp(logprob) for logprob in apart if logprob is not None]
    return min(math.fsum(known), 1.0) if len(known) == len(apart) else None


def best_first(phrases: list[RankedPhrase]) -> tuple[RankedPhrase, ...]:
    return tuple(sorted(phrases, key=lambda phrase: math.inf if phrase.logprob is None else -phrase.logprob))


@dataclass(frozen=True, kw_only=True)
class Ranking(ModelResult):
    """Phrases as continuations of a prompt, best first. With cases, each has its own `results`."""

    results: tuple[RankedPhrase, ...] = ()
    probability: float | None = None  # that the model goes on with one of the phrases
    accuracy: float | None = None  # None if a server hides a logprob
    accuracy_norm: float | None = None
    cases: tuple[Answered, ...] = ()

    def with_cases(self, cases: Sequence[Answered]) -> "Ranking":
        plain, normed = [case.correct for case in cases], [case.correct_norm for case in cases]
        accuracy, accuracy_norm = (None if None in each else each.count(True) / len(each) for each in (plain, normed))
        return replace(self, accuracy=accuracy, accuracy_norm=accuracy_norm, cases=tuple(cases))

    def to_dict(self) -> dict[str, Any]:
        """Exactly what the command prints with `--json`."""
        both = {"accuracy": self.accuracy, "accuracy_norm": self.accuracy_norm}
        return super().to_dict() | (both if self.cases else {})

    def rows(self) -> list[dict[str, Any]]:
        """One row for each phrase, or for each case."""
        return flat(self.results or self.cases)

    def report(self) -> Iterator[Section]:
        if self.results:
            yield Table((">logprob", ">share", ">tokens", "phrase"), list(map(_phrase_line, self.results)))
            if self.probability is not None and self.probability < _LITTLE and len(self.results) > 1:
                yield f"these phrases hold only {_percent(self.probability)} of the probability between them"
            yield from map(_verdict, self.cases)
            return
        wrong = [case for case in self.cases if not case.correct]
        yield Table(("case", "the model's choice", "the answer"), list(map(_case_line, wrong)), _MOST_CASES)
        plain, normed = Rate.of(case.correct for case in self.cases), Rate.of(case.correct_norm for case in self.cases)
        yield f"{plain.matched:,} of {plain.n:,} correct: {plain}; by logprob for each character, {normed}"
        if plain.undecided:
            yield f"{plain.undecided:,} undecided, since a logprob is unknown or every choice is impossible"
        held = [case.probability for case in self.cases if case.probability is not None]
        if little := [each for each in held if each < _LITTLE]:
            yield (
                f"in {counted(len(little), 'case')} the choices hold under {_LITTLE:.0%} of the probability "
                f"(median {_percent(statistics.median(little))}), so the model would mostly write something else"
            )


def _verdict(case: Answered) -> Section:
    right = shortened(case._choices[case.answer], 40)
    if case.correct is None:
        return "undecided, since a logprob is unknown or every phrase is impossible"
    return ["correct: ", right, " is the likeliest"] if case.correct else ["wrong: ", right, " is not the likeliest"]


def _percent(share: float) -> str:
    return show_share(share, "percent")


def _phrase_line(phrase: RankedPhrase) -> Line:
    share = None if phrase.share is None else Chance(math.log(phrase.share) if phrase.share else -math.inf)
    cells = (Chance(logprob_of(phrase), "logprob"), share, len(phrase.token_ids), Quoted(phrase.text))
    return Line(cells, tokens=phrase.token_ids)


def _case_line(case: Answered) -> Line:
    chosen = None if case.best is None else shortened(case._choices[case.best], 40)
    return Line((f"{case.id:.40}", chosen, shortened(case._choices[case.answer], 40)), passes=case.correct)
