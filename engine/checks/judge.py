"""The checks that a reply must pass, and the judge that applies them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from tokenwalk.engine.checks.kinds import rule_of, rules
from tokenwalk.engine.checks.loops import repeated_ending
from tokenwalk.engine.checks.reply import Reply, read_reply
from tokenwalk.engine.checks.rule import PASSED, UNDECIDED, CheckContext, Fill, Rule, Verdict, failed
from tokenwalk.engine.inputs.sources import Warn
from tokenwalk.models.confined import Confined, Failed, TimedOut
from tokenwalk.models.errors import InputError, Option

_BATCH = 256  # replies in one request to the confined process
_FAULTS = (Failed, ValueError, InputError)  # of a check that cannot be used
_confined = Confined(f"{__name__}:_judge_confined")


@dataclass(frozen=True)
class Check:
    """A check as it is saved. `kind` names a `Rule`, with "not-" in front for the opposite."""

    kind: str
    text: str = ""  # such as the pattern or the schema
    _context = CheckContext()  # without an annotation it is no field, and so is neither saved nor compared

    @classmethod
    def read(cls, kind: str, value: object, warn: Warn, folder: Path = Path()) -> "Check":
        """The check that a flag, a keyword or a cell gives."""
        rule, name = rule_of(kind), Option(kind.replace("-", "_"))
        text = rule.read(value, name, folder, warn) if rule.placeholder else ""
        return cls(kind, text).within(rule.context_of(value))

    @property
    def context(self) -> CheckContext:
        return self._context

    @property
    def is_opposite(self) -> bool:
        return self.kind.startswith("not-")

    def saved(self) -> dict[str, str]:
        return {"kind": self.kind, "text": self.text}

    def within(self, context: CheckContext) -> "Check":
        check = Check(self.kind, self.text)
        object.__setattr__(check, "_context", context)
        return check

    def filled(self, fill: Fill) -> "Check":
        """The check with a row's cells in its placeholders."""
        if "{{" not in self.text:
            return self
        return Check(self.kind, rule_of(self.kind).filled(self.text, fill)).within(self.context)


@dataclass(frozen=True)
class Judge:
    """Judges the walks that go on from one place. A check that cannot be used is refused here, before any walk."""

    checks: Sequence[Check]
    prefill: str = ""  # the start of the reply that the prompt holds
    written: str = ""  # the part of the reply between the prompt and that place
    tools: bool = False  # whether the model was offered tools
    stops: Sequence[str] = ()
    served: bool = False  # whether a server draws the replies whole, from a prompt that it renders unseen
    prompt: str = ""  # which may list the labels to choose from
    row: Mapping[str, Any] = field(default_factory=dict)  # the case's cells, for a user's function
    _rules: list[Rule] = field(init=False, repr=False, compare=False, default_factory=list)

    def __post_init__(self) -> None:
        for check in self.checks:
            try:
                rule = rule_of(check.kind)(check.text, replace(check.context, prompt=self.prompt, row=self.row))
                if rule.may_run_away(Reply()):
                    _validate_confined(check.kind, check.text)
                else:
                    rule.validate()
            except _FAULTS as error:
                raise _refusal(check, error) from None
            self._rules.append(rule)

    def __call__(self, text: str, *, ended: bool = True) -> bool | None:
        """Whether the text passes every check. If it has not ended, None unless more text could not change that."""
        return self._verdicts([text], ended)[0].passes

    def many(self, texts: Sequence[str], *, ended: bool) -> list[bool | None]:
        """As a call for each text, but with few round trips to the confined process."""
        return [verdict.passes for verdict in self._verdicts(texts, ended)]

    def verdict(self, text: str, *, ended: bool, cut: bool = False) -> Verdict:
        """With the reasons of a failure. A walk that a length `cut` off in a loop fails, unless it passed for good."""
        if cut and repeated_ending(whole := self.written + text) and not self(text, ended=False):
            return failed("loops", whole, len(whole))
        return self._verdicts([text], ended)[0]

    def _verdicts(self, texts: Sequence[str], ended: bool) -> list[Verdict]:
        wholes = [self.written + (text if ended else self._certain_part(text)) for text in texts]
        replies = [
            read_reply(whole, self.prefill, ended=ended, tools=self.tools, served=self.served) for whole in wholes
        ]
        answered = [reply for reply in replies if reply is not None]
        by_check = [_judged(check, rule, answered) for check, rule in zip(self.checks, self._rules, strict=True)]
        verdicts, place = [], 0
        for whole, reply in zip(wholes, replies, strict=True):
            if reply is None:
                verdicts.append(failed("no answer after its thoughts", whole, len(whole)) if ended else UNDECIDED)
            else:
                verdicts.append(_all_of([each[place] for each in by_check]))
                place += 1
        return verdicts

    def _certain_part(self, text: str) -> str:
        """The text without half a character, or the start of a stop string, at its end."""
        text = text.rstrip("\ufffd")
        begun = (size for stop in self.stops for size in range(len(stop)) if text.endswith(stop[:size]))
        return text[: len(text) - max(begun, default=0)]


def _all_of(verdicts: list[Verdict]) -> Verdict:
    if len(verdicts) == 1:
        return verdicts[0]
    if failures := [verdict for verdict in verdicts if verdict.passes is False]:
        reasons = dict.fromkeys(reason for failure in failures for reason in failure.reasons)
        return Verdict(False, tuple(reasons), failures[0].excerpt)
    return PASSED if all(verdict.passes for verdict in verdicts) else UNDECIDED


def _judged(check: Check, rule: Rule, replies: list[Reply]) -> list[Verdict]:
    try:
        if not any(map(rule.may_run_away, replies)):
            return [_verdict(rule, reply, check.is_opposite) for reply in replies]
        batches = (replies[start : start + _BATCH] for start in range(0, len(replies), _BATCH))
        return [verdict for batch in batches for verdict in _ask_confined(check, batch)]
    except _FAULTS as error:
        raise _refusal(check, error) from None


def _verdict(rule: Rule, reply: Reply, is_opposite: bool) -> Verdict:
    verdict = rule.judge(reply)
    if not is_opposite or verdict.passes is None:
        return verdict
    return rule.opposite_failure(reply) if verdict.passes else PASSED


def _ask_confined(check: Check, replies: list[Reply]) -> list[Verdict]:
    try:
        answers = _confined(check.kind, check.text, replies)
    except TimedOut:
        if len(replies) == 1:
            raise
        return [_ask_confined(check, [reply])[0] for reply in replies]  # the time limit is for one text
    return [Verdict(passes, tuple(reasons), excerpt) for passes, reasons, excerpt in answers]


@lru_cache(maxsize=1024)
def _validate_confined(kind: str, text: str) -> None:
    _confined(kind, text, [])


def _judge_confined(kind: str, text: str, replies: list[list[Any]]) -> list[Verdict]:
    """Runs in the confined process. Without replies, it validates the check."""
    rule = rule_of(kind)(text)
    if not replies:
        rule.validate()
    return [_verdict(rule, Reply(*reply), kind.startswith("not-")) for reply in replies]


def _refusal(check: Check, error: Exception) -> InputError:
    rule = rules().get(check.kind.removeprefix("not-"), Rule)
    hint = "; a repeat inside a repeat, as in (a+)+, can backtrack without end" if isinstance(error, TimedOut) else ""
    return InputError(f"{rule.title} cannot be used: {error}{hint}")
