"""How far an estimate of a rate may be from the truth, by cause, and how that carries over to means and differences."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

_NOISE_DEVIATIONS = 2.58  # a model declares the 99th percentile of its noise
_SHARED_NOISE = 0.1  # the correlation allowed for between the noise of two cases, whose prompts often start alike


@dataclass(frozen=True, kw_only=True)
class Uncertainty:
    sampled: float = 0.0  # the weight that is measured by drawing walks
    variance: float = 0.0  # from drawing them
    grain: float = 0.0  # the most that one of them moves the estimate
    below: float = 0.0  # weight that is taken to pass, though nothing measured it
    above: float = 0.0  # weight that may pass, though it is not taken to
    undecided: float = 0.0  # the part of `above` that is replies without a verdict
    noise: float = 0.0  # how far the noise of the model's own probabilities may move the rate

    @classmethod
    def of_walks(cls, passed: int, n: int, weight: float = 1.0) -> "Uncertainty":
        """That of measuring so much weight by `n` walks."""
        spread = passed * (n - passed) / (n * (n - 1)) if n > 1 else 1 / 4
        return cls(sampled=weight, variance=weight**2 * spread / n, grain=weight / n)

    @classmethod
    def of_mean(cls, cases: Sequence["Uncertainty"]) -> "Uncertainty":
        count, noises = len(cases), [case.noise for case in cases]
        together, apart = math.fsum(noises) ** 2, math.fsum(noise**2 for noise in noises)
        return cls(
            sampled=fmean(case.sampled for case in cases),
            variance=fmean(case.variance for case in cases) / count,
            grain=max(case.grain for case in cases) / count,
            below=fmean(case.below for case in cases),
            above=fmean(case.above for case in cases),
            undecided=fmean(case.undecided for case in cases),
            noise=math.sqrt(_SHARED_NOISE * together + (1 - _SHARED_NOISE) * apart) / count,
        )

    @classmethod
    def of_change(cls, before: "Uncertainty", after: "Uncertainty") -> "Uncertainty":
        """That of `after` less `before`. A model's noise is declared as a difference already."""
        return cls(
            sampled=before.sampled + after.sampled,
            variance=before.variance + after.variance,
            grain=max(before.grain, after.grain),
            below=after.below + before.above,
            above=after.above + before.below,
            undecided=before.undecided + after.undecided,
            noise=max(before.noise, after.noise),
        )

    def interval(self, estimate: float, deviations: float) -> tuple[float, float]:
        """The variance is taken at the far end, as in Wilson's interval, so walks that all agree still give a width."""
        half = deviations**2 * self.grain / 2
        luck = min(half + math.sqrt(half**2 + deviations**2 * self.variance), self.sampled)
        reach = math.hypot(luck, self.noise_at(deviations))
        return estimate - reach - self.below, estimate + reach + self.above

    def noise_at(self, deviations: float) -> float:
        """Noise has long tails, so past the declared percentile it grows as an exponential distribution's does."""
        return self.noise * max((deviations / _NOISE_DEVIATIONS) ** 2, 1)
