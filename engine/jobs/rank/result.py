"""The result of `rank`: phrases in order, or multiple choice as lm-evaluation-harness scores it."""

import math
import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.cases.expectations import list_in
from tokenwalk.engine.results.report import Chance, Line, Quoted, Section, Table, shortened
from tokenwalk.engine.results.result import ModelResult, Scored, flat, logprob_of, unlisted
from tokenwalk.engine.stats.rates import Rate
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Ids

_ANSWERS = ("answer", "target", "answerkey", "label", "gold")
_MOST_CASES = 40  # lines that the command prints


@dataclass(frozen=True, kw_only=True)
class Phrase(Scored):
    text: str
    token_ids: Ids
    share: float | None  # among the phrases given


class Question(NamedTuple):
    case: Case
    choices: list[str]
    answer: int


def question_of(case: Case, cells: Mapping[str, Any], shared: list[str]) -> Question:
    """`shared` are the choices of a row that has none."""
    given = list_in(cells.get("choices", shared))
    labels: object = None
    if isinstance(given, Mapping):  # as in ARC and OpenBookQA
        labels = list_in(given.get("label"))
        given = list_in(given.get("text"))
    elif isinstance(given, str):
        given = [choice.strip() for choice in given.split("|")]
    if (
        not isinstance(given, list | tuple)
        or len(given) < 2
        or not all(isinstance(c, str | int | float) and str(c).strip() for c in given)
    ):
        raise InputError(
            f"choices must be a list of two or more texts, or texts with | between them, not {given!r:.40}"
        )
    choices = list(map(str, given))
    if (answer := next((cells[name] for name in _ANSWERS if name in cells), None)) is None:
        raise InputError("it has no answer")
    if isinstance(answer, list) and len(answer) == 1:  # Inspect's target may be a list
        answer = answer[0]
    if isinstance(labels, list) and len(labels) == len(choices) and answer in labels:
        return Question(case, choices, labels.index(answer))
    return Question(case, choices, _index_of(answer, choices))


def _index_of(answer: object, choices: list[str]) -> int:
    """A JSON number is an index. A text may be an index, a letter or a choice, as long as these do not disagree."""
    text = str(int(answer) if isinstance(answer, float) and answer.is_integer() else answer).strip()
    meanings = {int(text)} if text.isdecimal() and len(text) < 9 else set()
    if isinstance(answer, str) or not meanings & set(range(len(choices))):
        stripped = [choice.strip() for choice in choices]
        same = [at for at, choice in enumerate(stripped) if choice == text]
        meanings |= set((same or [at for at, choice in enumerate(stripped) if choice.lower() == text.lower()])[:1])
        if len(letter := text.strip("().").upper()) == 1 and letter in string.ascii_uppercase:
            meanings.add(string.ascii_uppercase.index(letter))
    meanings &= set(range(len(choices)))
    if len(meanings) > 1:
        raise InputError(
            f"the answer {text!r:.40} is one choice's text and another's index or letter; give it in another form"
        )
    if not meanings:
        raise InputError(f"the answer {text!r:.40} is not an index from 0, a letter or the text of a choice")
    return meanings.pop()


@dataclass(frozen=True, kw_only=True)
class Answered:
    id: str
    best: int | None  # an index into the choices; None if a server hides a logprob
    correct: bool | None
    best_norm: int | None
    correct_norm: bool | None
    answer: int
    results: tuple[Phrase, ...]  # best first
    _choices: list[str] = unlisted()


def answered(question: Question, phrases: list[Phrase]) -> Answered:
    """`phrases` are the question's choices, in their order."""
    logprobs = [known for phrase in phrases if (known := logprob_of(phrase)) is not None]
    best = best_norm = None
    if len(logprobs) == len(phrases) and max(logprobs) > -math.inf:
        best = max(range(len(phrases)), key=logprobs.__getitem__)
        best_norm = max(range(len(phrases)), key=lambda at: logprobs[at] / len(question.choices[at]))
    return Answered(
        id=question.case.id or "",
        best=best,
        correct=None if best is None else best == question.answer,
        best_norm=best_norm,
        correct_norm=None if best_norm is None else best_norm == question.answer,
        answer=question.answer,
        results=best_first(phrases),
        _choices=question.choices,
    )


def best_first(phrases: list[Phrase]) -> tuple[Phrase, ...]:
    return tuple(sorted(phrases, key=lambda phrase: math.inf if phrase.logprob is None else -phrase.logprob))


@dataclass(frozen=True, kw_only=True)
class Ranking(ModelResult):
    """Phrases as continuations of a prompt, best first. With cases, each has its own `results`."""

    results: tuple[Phrase, ...] = ()
    accuracy: float | None = None  # None if a server hides a logprob
    accuracy_norm: float | None = None
    cases: tuple[Answered, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Exactly what the command prints with `--json`."""
        both = {"accuracy": self.accuracy, "accuracy_norm": self.accuracy_norm}
        return super().to_dict() | (both if self.cases else {})

    def rows(self) -> list[dict[str, Any]]:
        """One row for each phrase, or for each case."""
        return flat(self.cases or self.results)

    def report(self) -> Iterator[Section]:
        if not self.cases:
            yield Table((">logprob", ">share", ">tokens", "phrase"), list(map(_phrase_line, self.results)))
            return
        wrong = [case for case in self.cases if not case.correct]
        yield Table(("case", "the model's choice", "the answer"), list(map(_case_line, wrong)), _MOST_CASES)
        plain, normed = Rate.of(case.correct for case in self.cases), Rate.of(case.correct_norm for case in self.cases)
        yield f"{plain.matched:,} of {plain.n:,} correct: {plain}; by logprob for each character, {normed}"
        if plain.undecided:
            yield f"{plain.undecided:,} undecided, since a logprob is unknown or every choice is impossible"


def _phrase_line(phrase: Phrase) -> Line:
    share = None if phrase.share is None else Chance(math.log(phrase.share) if phrase.share else -math.inf)
    cells = (Chance(logprob_of(phrase), "logprob"), share, len(phrase.token_ids), Quoted(phrase.text))
    return Line(cells, tokens=phrase.token_ids)


def _case_line(case: Answered) -> Line:
    chosen = None if case.best is None else shortened(case._choices[case.best], 40)
    return Line((f"{case.id:.40}", chosen, shortened(case._choices[case.answer], 40)), passes=case.correct)
