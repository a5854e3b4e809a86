"""The checks that a reply must pass, and the judge that applies them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from tokenwalk.models.confined import Confined, Failed
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.chat import END_THINK, THINK

_NAMES = {"match": "the pattern", "match-json": "the JSON check", "match-schema": "the schema"}
_passes = Confined("tokenwalk.engine.checks.matching:passes")


@dataclass(frozen=True)
class Check:
    """`kind` is "match", "match-json" or "match-schema", with "not-" in front for the opposite."""

    kind: str
    text: str = ""  # the pattern or the schema


@dataclass(frozen=True)
class Judge:
    """Judges the walks that go on from one place. A check that cannot be used is refused here, before any walk."""

    checks: Sequence[Check]
    prefill: str = ""  # the start of the reply that the prompt holds
    written: str = ""  # the part of the reply between the prompt and that place
    tools: bool = False  # whether the model was offered tools
    stops: Sequence[str] = ()

    def __post_init__(self) -> None:
        for check in self.checks:
            _verdict(check, "", True, False)

    def __call__(self, text: str, *, ended: bool = True) -> bool | None:
        """Whether the text passes every check. If it has not ended, None unless more text could not change that."""
        reply = self.written + (text if ended else self._certain_part(text))
        prefill, whole = self.prefill, (self.prefill + reply).lstrip()
        if not ended and THINK.startswith(whole):
            return None
        if whole.startswith(THINK):
            if END_THINK not in whole:
                return False if ended else None  # it has no answer
            prefill = prefill.partition(END_THINK)[2].lstrip()
            reply = whole.partition(END_THINK)[2].lstrip().removeprefix(prefill)
        opening = prefill if prefill.lstrip()[:1] in ("{", "[") or "<tool_call>" in prefill else ""
        verdicts = [
            _verdict(check, reply if check.kind.endswith("match") else opening + reply, ended, self.tools)
            for check in self.checks
        ]
        return False if False in verdicts else None if None in verdicts else True

    def _certain_part(self, text: str) -> str:
        """The text without half a character, or the start of a stop string, at its end."""
        text = text.rstrip("\ufffd")
        begun = (size for stop in self.stops for size in range(len(stop)) if text.endswith(stop[:size]))
        return text[: len(text) - max(begun, default=0)]


@lru_cache(maxsize=1024)
def _verdict(check: Check, answer: str, ended: bool, tools: bool) -> bool | None:
    try:
        return _passes(check.kind, check.text, answer, ended, tools)  # type: ignore[no-any-return]
    except Failed as error:
        name = _NAMES.get(check.kind.removeprefix("not-"), "the check")
        hint = "; a repeat inside a repeat, as in (a+)+, can backtrack without end" if "ran for" in str(error) else ""
        raise InputError(f"{name} cannot be used: {error}{hint}") from None
