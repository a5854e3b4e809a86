"""The five classes by which text is coloured, from expected to surprising."""

import math
from bisect import bisect_left
from typing import NamedTuple


class Scale(NamedTuple):
    limits: tuple[float, ...]  # the largest value of each class but the last
    legend: tuple[str, ...]

    def of(self, value: float) -> int:
        return bisect_left(self.limits, value)


BY_PROBABILITY = Scale(  # of the surprisal, -logprob
    tuple(-math.log(probability) for probability in (0.5, 0.1, 0.01, 0.001)), ("50%+", "10%+", "1%+", "0.1%+", "less")
)
BY_RANK = Scale((1, 10, 100, 1000), ("1st", "top 10", "100", "1,000", "lower"))
BY_ENTROPY = Scale((2, 5, 8, 11), ("<2 bits", "<5", "<8", "<11", "more"))
