"""What weighing keeps of a distribution: the sampler's likeliest tokens, with their chances."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from tokenwalk.engine.distribution import Distribution, Floats, Tokens, largest
from tokenwalk.engine.inference.walks import Plan, Walk
from tokenwalk.engine.sampling.column import Column
from tokenwalk.models.model import Prediction
from tokenwalk.models.text.vocabulary import Ids

WIDTH = 32  # rows of one case in a pass
DEEPEST = 256  # tokens of a reply. Deeper nodes are left to walks, since each holds its whole path.
_LISTED = 128  # tokens of one fork
_KEPT = 1e-4  # the weight from which a node's fork is kept, since the node may be opened later
_SWAYED = 0.02  # the weight from which the effect of the model's noise at a node is measured


@dataclass(frozen=True, eq=False)
class KeptFork:
    tokens: Tokens  # likeliest first; none if nothing can be drawn here
    chances: Floats
    rest: float = 0.0  # the chance of all other tokens
    swayed: tuple["KeptFork", ...] = ()  # the same place, at the two extremes of the model's noise

    @classmethod
    def of(cls, column: Column | None, swayed: tuple["KeptFork", ...] = ()) -> "KeptFork":
        if column is None:
            return cls(np.empty(0, np.intp), np.empty(0))
        listed = largest(column.values, _LISTED)
        weights = np.exp(column.values - column.values[listed[0]])
        heavy = weights[listed].astype(np.float64)
        weights[listed] = 0
        rest = float(weights.sum(dtype=np.float64))
        whole = float(heavy.sum()) + rest
        return cls(column.tokens[listed], heavy / whole, rest / whole, swayed)

    def by_token(self) -> dict[int, float]:
        return dict(zip(self.tokens.tolist(), self.chances.tolist(), strict=True))


class RowRequest(NamedTuple):
    """Asks for the model's row after a reply so far."""

    tokens: Ids
    weight: float
    needs_column: bool = False  # or else a kept fork will do


class RowAnswer(NamedTuple):
    """The answer to a request."""

    fork: KeptFork
    column: Column | None  # all of the sampler's survivors, if the row was computed and there are any


T = TypeVar("T")
Work = Generator[list[RowRequest], list[RowAnswer], T]  # it yields what it needs of the next pass


class Forks:
    """The forks of one case. The heavy ones are kept, whoever came by them.

    That only spares rows. What is kept at a given moment depends on other cases, so no figure or limit may rest on it.
    """

    def __init__(self, plan: Plan, noise: float) -> None:
        self._plan, self._noise = plan, noise
        self.known: dict[Ids, KeptFork] = {}
        self.reached = 0  # the most tokens that a listed walk has drawn

    def watch(self, walk: Walk, distribution: Distribution, column: Column | None) -> None:
        """Take the place that a listed walk has come to."""
        self.reached = max(self.reached, len(walk.tokens) + 1)
        if (weight := math.exp(walk.chance)) >= _KEPT and len(walk.tokens) < DEEPEST:
            self._fork(RowRequest(tuple(walk.tokens), weight), distribution, column)

    def places(self, requests: Sequence[RowRequest]) -> Work[list[RowAnswer]]:
        """Answer from the kept forks where they will do, and ask the model for the rest."""
        kept = {each: self.known.get(each.tokens) for each in requests if not each.needs_column}
        places = {request: RowAnswer(fork, None) for request, fork in kept.items() if fork}
        if missing := [request for request in requests if request not in places]:
            places |= zip(missing, (yield missing), strict=True)
        return [places[request] for request in requests]

    def answer(self, request: RowRequest, distribution: Distribution) -> RowAnswer:
        column = self._column(request.tokens, distribution)
        return RowAnswer(self._fork(request, distribution, column), column)

    def _fork(self, request: RowRequest, distribution: Distribution, column: Column | None) -> KeptFork:
        tokens, weight = request.tokens, request.weight
        if tokens in self.known:
            return self.known[tokens]
        shifts = (self._noise, -self._noise) if self._noise and weight >= _SWAYED else ()
        fork = KeptFork.of(column, tuple(self._swayed(tokens, distribution, shift) for shift in shifts))
        if weight >= _KEPT and len(tokens) < DEEPEST:
            self.known[tokens] = fork
        return fork

    def _swayed(self, tokens: Ids, distribution: Distribution, shift: float) -> KeptFork:
        """The fork if the model's top logit moves.

        The sampler itself runs again, since a cut or a temperature of 0 can turn a small shift into a jump.
        """
        logits = distribution.logits.copy()
        logits[logits.argmax()] += shift
        return KeptFork.of(self._column(tokens, Distribution(Prediction(logits), distribution.vocabulary)))

    def _column(self, tokens: Ids, distribution: Distribution) -> Column | None:
        return self._plan.survivors(self._plan.prompt.plus(*tokens), distribution).column
