"""A quicker way to what a `Trace` ends with, for drawing in bulk under the commonest samplers.

The stages are still the ones that run. But they run in the model's own float32, nothing is recorded between them,
and a cut is given only the tokens that could survive it. A property test holds the result to the `Trace`'s.
"""

from collections.abc import Callable

import numpy as np

from tokenwalk.engine.distribution import Distribution, largest
from tokenwalk.engine.sampling.column import Column
from tokenwalk.engine.sampling.declaration import Context
from tokenwalk.engine.sampling.presets import PENALTIES, PRESETS
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.stages import BIAS, STAGES, temperature, top_p

_LARGE = 4000  # tokens. A smaller vocabulary gains nothing, and a table model's round figures stay exact.
_MILD = (0.05, 20)  # temperatures and repetition penalties under which float32 is fine enough
_AFTER_TOP_K = frozenset({"temperature", "top-p", "min-p", "typical-p"})
_WIDE = 0.8  # a top-p from which the winner among all tokens mostly survives
_DOUBT = 1e-4  # of the whole probability: more than float32 can be out by


class Shortcut:
    """It serves a bias and penalties, then a fixed temperature, and then top-p or top-k. Any of them may be off.

    Top-k may be followed by more cuts and by the temperature, as it is in llama.cpp's order.
    """

    def __init__(self, sampler: Sampler) -> None:
        moving = [name for name in sampler.active if name in (BIAS, *PENALTIES)]
        self._moving = [(STAGES[name], sampler.arguments(name)) for name in moving]
        self._heat, self._mass = sampler.value("temperature"), sampler.value("top-p")
        self._preset = PRESETS[sampler.preset]
        rest = sampler.active[len(moving) :]
        cuts = [name for name in rest if name != "temperature"]
        starts_with_top_k = cuts[:1] == ["top-k"] and _AFTER_TOP_K.issuperset(cuts[1:])
        self._top_k: int = sampler.value("top-k")
        self._after_top_k = [(STAGES[name], sampler.arguments(name)) for name in rest if name in _AFTER_TOP_K]
        self.serves = (
            (starts_with_top_k or rest in ([], ["temperature"], ["top-p"], ["temperature", "top-p"]))
            and not sampler.value("dynatemp-range")
            and all(_MILD[0] <= value <= _MILD[1] for value in (self._heat, sampler.value("repetition-penalty")))
        )

    def final(
        self, distribution: Distribution, context: Context, draw: Callable[[Column], int] | None = None
    ) -> Column | None:
        """Return the survivors with their logits, less a constant. None means that it takes a `Trace`.

        With `draw`, only its token is wanted. The winner among all tokens stands if it survives the cut, and is then
        returned alone, with nothing sorted.
        """
        size = len(distribution.logits)
        if not self.serves or distribution.unseen is not None or size < _LARGE:
            return None
        logits: np.ndarray = distribution.logits
        for stage, arguments in self._moving:
            read = [self._preset.context_for(stage.name, context)] if stage.reads == "context" else []
            logits = stage.apply(logits, *arguments, *read)
        if self._top_k:
            return self._from_top_k(logits)
        heated = temperature(logits - logits.max(), self._heat)
        if self._mass == 1:
            return Column("temperature", "", size, heated)
        weights = np.exp(heated)
        whole = weights.sum()
        if draw and self._mass >= _WIDE:
            winner = draw(Column("temperature", "", size, heated))
            if weights[heated >= heated[winner]].sum() - weights[winner] < (self._mass - _DOUBT) * whole:
                return Column("top-p", "", size, heated[[winner]], np.array([winner]))
        # Tokens below this floor hold under half of what top-p cuts, even if nearly all tokens are among them.
        listed = np.flatnonzero(weights >= (1 - self._mass) / 2 * whole / size)
        held = weights[listed].sum(dtype=np.float64)
        weights[listed] = 0
        share = float(held / (held + weights.sum()))
        return Column("top-p", "", size, top_p(heated[listed].astype(np.float64), self._mass / share), listed)

    def _from_top_k(self, logits: np.ndarray) -> Column:
        """A fixed temperature keeps the tokens' order, so top-k may run first wherever the temperature stands."""
        tokens = np.sort(largest(logits, self._top_k))
        values = logits[tokens].astype(np.float64)
        for stage, arguments in self._after_top_k:
            alive = values > -np.inf
            tokens, values = tokens[alive], stage.apply(values[alive], *arguments)
        return Column("top-k", "", len(logits), values, tokens)
