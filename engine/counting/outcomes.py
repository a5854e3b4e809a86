"""The distinct replies among some walks, and the reasons for which they fail."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from tokenwalk.engine.checks.rule import Verdict
from tokenwalk.engine.results.report import Cell, Line, Quoted, shortened
from tokenwalk.engine.results.result import unlisted
from tokenwalk.models.text.vocabulary import Ids

_EXCERPT = 60  # characters


@dataclass(frozen=True, kw_only=True)
class Outcome:
    text: str
    count: int
    matches: bool | None  # None without a check, or if the walk is undecided
    reason: str = ""  # why it fails
    other_reasons: tuple[str, ...] = ()
    excerpt: str = ""  # the part of the text that the reason is about, unless that is all of it
    _tokens: Ids | None = unlisted(None)

    @classmethod
    def of(cls, text: str, verdict: Verdict, count: int) -> "Outcome":
        reason, *others = verdict.reasons or ("",)
        excerpt = "" if verdict.excerpt == text else verdict.excerpt
        return cls(
            text=text, count=count, matches=verdict.passes, reason=reason, other_reasons=tuple(others), excerpt=excerpt
        )

    @property
    def reasons(self) -> tuple[str, ...]:
        """A run of format 1 did not record them."""
        return (self.reason or "fails", *self.other_reasons) if self.matches is False else ()

    @property
    def quoted(self) -> Quoted:
        """The part of the reply that matters."""
        return Quoted(self.excerpt) if self.excerpt else shortened(self.text, _EXCERPT)

    def line(self, *, checked: bool) -> Line:
        verdict = {True: "pass", False: "FAIL", None: "undecided" if checked else ""}[self.matches]
        return Line((self.count, verdict, Quoted(self.text)), passes=self.matches, tokens=self._tokens)


@dataclass(frozen=True)
class LikeliestFailure:
    text: str
    chance: float
    case: str | None = None  # in a suite, the case whose reply it is
    _tokens: Ids | None = unlisted(None)


@dataclass(frozen=True, kw_only=True)
class Reason:
    reason: str
    count: int  # a walk with two reasons counts under both
    example: str  # a reply that fails for it
    _quoted: Quoted = unlisted()

    def cells(self, walks: int) -> list[Cell]:
        return [f"{self.reason}, {self.count:,} of {walks:,}: ", self._quoted]


def merged(outcomes: Iterable[Outcome]) -> tuple[Outcome, ...]:
    """The outcomes of several cases as one list, commonest first."""
    counts = Counter[Outcome]()
    for each in outcomes:
        counts[replace(each, count=0, _tokens=None)] += each.count
    return tuple(replace(each, count=count) for each, count in counts.most_common())


def reasons_of(outcomes: Sequence[Outcome]) -> tuple[Reason, ...]:
    """Commonest first. Each example is the commonest reply whose excerpt is about that reason, if there is one."""
    counts, examples = Counter[str](), dict[str, Outcome]()
    for each in outcomes:
        counts.update(dict.fromkeys(each.reasons, each.count))
        examples.setdefault(next(iter(each.reasons), ""), each)
    found = []
    for reason, count in counts.most_common():
        example = examples.get(reason) or next(each for each in outcomes if reason in each.reasons)
        quoted = example.quoted if example.reasons[0] == reason else shortened(example.text, _EXCERPT)
        found.append(Reason(reason=reason, count=count, example=example.text, _quoted=quoted))
    return tuple(found)
