"""The numbers that an option allows, read the same way from a flag, a control, a config file and a saved tree."""

import math
import re
from dataclasses import dataclass
from numbers import Integral, Real

from tokenwalk.models.errors import InputError


@dataclass(frozen=True)
class Range:
    low: float
    high: float = math.inf
    whole: bool = False
    open_below: bool = False

    def __str__(self) -> str:
        kind = "a whole number" if self.whole else "a number"
        if self.high != math.inf:
            return f"{kind} from {self.low:,} to {self.high:,}"
        return f"{kind} above {self.low}" if self.open_below else f"{kind} of {self.low} or more"

    def check(self, value: object, name: str) -> float:
        if isinstance(value, Real) and not isinstance(value, bool):  # NumPy's numbers too
            value = int(value) if isinstance(value, Integral) else float(value)
        if isinstance(value, float) and self.whole and value.is_integer():
            value = int(value)
        if isinstance(value, int if self.whole else int | float) and not isinstance(value, bool):
            number: float = value
            if abs(number) < 1e308 and self.low <= number <= self.high and not (self.open_below and number == self.low):
                return number if self.whole else float(number) + 0.0
        raise InputError(name, f" must be {self}, not {value!r:.40}")

    def parse(self, text: str, name: str) -> float:
        text = text.strip().replace("−", "-")
        if re.fullmatch(r"[-+]?\d*,[\d,]+", text):
            advice = "without a comma" if self.whole else "with a decimal point, not a comma"
            raise InputError(name, f" must be {self}, {advice}: {text:.40}")
        for kind in (int, float):
            try:
                return self.check(kind(text), name)
            except ValueError:
                continue
        raise InputError(name, f" must be {self}, not {text!r:.40}")


def plain(number: float) -> str:
    """The shortest text that reads back as the same number."""
    return repr(number).removesuffix(".0")


SEED = Range(0, 2**63 - 1, whole=True)
WALKS = Range(1, 10_000, whole=True)
LENGTH = Range(0, 1_000_000, whole=True)
SEARCH_LENGTH = Range(1, 10_000, whole=True)
BEAMS = Range(1, 1_000, whole=True)
BUDGET = Range(1, 10_000_000, whole=True)
THREADS = Range(1, 1024, whole=True)
COUNT = Range(0, whole=True)
LOGPROBS = Range(0, 1000, whole=True)

MOST_WALKS = 2_560_000  # in one run of many cases and variants

DEFAULT_TOP = 10
DEFAULT_LENGTH = 16
TURN_LENGTH = 512  # our own limit on the walks of a chat
