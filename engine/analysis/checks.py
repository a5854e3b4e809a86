"""Judging a walk's text, and the rate at which walks pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from tokenwalk.models.confined import Confined, Failed
from tokenwalk.models.errors import InputError

Judge = Callable[[str], bool]
_NAMES = {"match": "the pattern", "match-json": "the JSON check", "match-schema": "the schema"}
_Z = 1.959963984540054  # standard deviations that hold 95%
_passes = Confined("tokenwalk.engine.analysis.matching:passes")


@dataclass(frozen=True)
class Check:
    """What walks are judged by."""

    kind: str
    text: str = ""


def judge_of(check: Check, prefill: str = "") -> Judge:
    """A check that cannot be used is refused here, before any walk is drawn.

    `prefill` is the part of the reply that the prompt holds. If it opens the JSON, it is judged with the rest.
    """
    opening = prefill if check.kind != "match" and prefill.lstrip()[:1] in ("{", "[") else ""

    @lru_cache(maxsize=4096)
    def judge(text: str) -> bool:
        try:
            return bool(_passes(check.kind, check.text, opening + text))
        except Failed as error:
            hint = "; a repeat inside a repeat, as in (a+)+, can backtrack without end" * ("ran for" in str(error))
            raise InputError(f"{_NAMES.get(check.kind, 'the check')} cannot be used: {error}{hint}") from None

    judge("")
    return judge


class Rate(NamedTuple):
    matched: int
    n: int

    @property
    def share(self) -> float:
        return self.matched / self.n

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        matched, n = self
        centre = (matched + _Z**2 / 2) / (n + _Z**2)
        reach = _Z * math.sqrt(matched * (n - matched) / n + _Z**2 / 4) / (n + _Z**2)
        return centre - reach if matched else 0.0, centre + reach if matched < n else 1.0

    def __str__(self) -> str:
        low, high = self.interval
        return f"{percent(self.share)} ({percent(low)[:-1]}-{percent(high)})"


def between(least: float, most: float) -> str:
    """Bounds that are certain, so rounded outward."""
    return f"{math.floor(100 * least + 1e-4)}% to {math.ceil(100 * most - 1e-4)}%"


def percent(share: float) -> str:
    """In whole points, but never rounded to all or to none."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-9 else f"{share:.0%}"
