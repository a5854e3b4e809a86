"""Walks that are drawn from the open weight of a tree alone, and end as soon as they have a verdict."""

import math
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import Floats
from tokenwalk.engine.inference.forks import WIDTH, Forks, KeptFork, RowAnswer, RowRequest, Work
from tokenwalk.engine.inference.ledger import Ledger, LedgerNode, Verdicts, extended
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Walk
from tokenwalk.engine.sampling.column import Column
from tokenwalk.engine.stats.weights import OpenSample
from tokenwalk.models.text.vocabulary import Ids

_FIRST_STREAM = 1 << 62  # far from the streams of listed walks
_STREAMS_OF_A_RUN = 1 << 24
# A walk has a stream for each kind of choice, since two choices may be made at one node.
_PART, _LISTED_TOKEN, _OTHER_TOKEN = _CHOICES = range(3)


class JudgedWalk(NamedTuple):
    """A walk as far as it went."""

    tokens: Ids
    text: str
    weight: float
    verdict: bool | None
    has_ended: bool

    @classmethod
    def of(cls, walk: Walk, weight: float, verdict: bool | None) -> "JudgedWalk":
        return cls(tuple(walk.tokens), walk.text, weight, verdict, walk.finish is not None)


_Walking = Generator[RowRequest, RowAnswer, JudgedWalk]


class Remainder:
    """Any walk that was drawn without regard to the ledger, and lies in its open weight, is a fair draw from that.

    So the listed walks count, and so do walks that were drawn when more was open.
    """

    def __init__(
        self, predictor: Predictor, ledger: Ledger, forks: Forks, verdicts: Verdicts, first_stream: int
    ) -> None:
        self._predictor, self._ledger, self._forks, self._verdicts = predictor, ledger, forks, verdicts
        self._plan = ledger.root.walk.plan
        self._stream = _FIRST_STREAM + first_stream * _STREAMS_OF_A_RUN
        self._walks: dict[Ids, JudgedWalk] = {}
        self._counts = Counter[Ids]()
        self._abandoned = 0
        self.rows = 0  # that its own walks would take if no fork were kept

    def add(self, walk: JudgedWalk) -> None:
        self._walks.setdefault(walk.tokens, walk)
        self._counts[walk.tokens] += 1

    def walks(self) -> Iterator[JudgedWalk]:
        """The distinct walks, wherever they lie."""
        return iter(self._walks.values())

    @property
    def sample(self) -> OpenSample:
        counts = Counter[bool | None]()
        for walk in self._open_walks():
            counts[walk.verdict] += self._counts[walk.tokens]
        return OpenSample(counts[True], counts[False], counts[None], self._abandoned)

    def known_weight(self) -> tuple[float, float]:
        """The open weight that its walks have shown to pass, and to fail."""
        weights: dict[bool | None, list[float]] = {True: [], False: [], None: []}
        last: Ids | None = None
        for walk in sorted(self._open_walks()):
            if last is None or walk.tokens[: len(last)] != last:  # a listed walk goes on where another was ended
                weights[walk.verdict].append(walk.weight)
                last = walk.tokens
        return math.fsum(weights[True]), math.fsum(weights[False])

    def _open_walks(self) -> Iterator[JudgedWalk]:
        return (walk for walk in self._walks.values() if self._ledger.is_open(walk.tokens))

    def draw(self, count: int, most_rows: float = math.inf) -> Work[None]:
        """Draw more walks. Those that are still going after `most_rows` are abandoned, and could have gone either way.

        A walk counts only once all earlier ones do, or a count taken midway would favour short walks.
        """
        parts = self._ledger.open_parts()
        weights = np.array([weight for _, weight in parts])
        going: dict[int, tuple[_Walking, RowRequest]] = {}
        ended: dict[int, JudgedWalk] = {}
        begun = counted = 0
        last_row = self.rows + most_rows

        def advance(number: int, walking: _Walking, place: RowAnswer | None) -> None:
            try:
                going[number] = walking, walking.send(place) if place else next(walking)
            except StopIteration as end:
                going.pop(number, None)
                ended[number] = end.value

        while parts and (going or begun < count):
            while len(going) < WIDTH and begun < count:
                self._predictor.stop.check()  # walks among kept forks take no pass
                self._stream += len(_CHOICES)
                node, _ = parts[self._pick(weights, (), self._stream + _PART)]
                advance(begun, self._walk(node, self._stream), None)
                begun += 1
            while counted in ended:
                self.add(ended.pop(counted))
                counted += 1
            if not going or self.rows >= last_row:
                break
            requests = list(dict.fromkeys(request for _, request in going.values()))
            places = dict(zip(requests, (yield from self._forks.places(requests)), strict=True))
            self.rows += len(requests)
            for number, (walking, request) in list(going.items()):
                advance(number, walking, places[request])
        for walk in ended.values():
            self.add(walk)
        self._abandoned += len(going)

    def _walk(self, start: LedgerNode, stream: int) -> _Walking:
        """Walk on from a node that waits to be opened, or into one of an opened node's unjudged children."""
        walk, weight, fork, judged = start.walk, start.weight, start.fork, len(start.children)
        while True:
            request = RowRequest(tuple(walk.tokens), weight)
            fork = fork or (yield request).fork
            if not len(fork.tokens):
                return JudgedWalk.of(replace(walk, finish="blocked"), weight, None)
            index = judged + self._pick(
                np.append(fork.chances[judged:], fork.rest), request.tokens, stream + _LISTED_TOKEN
            )
            if index < len(fork.tokens):
                token, chance = int(fork.tokens[index]), float(fork.chances[index])
            else:
                column = (yield request._replace(needs_column=True)).column
                assert column
                token = self._unlisted_token(fork, column, request.tokens, stream + _OTHER_TOKEN)
                chance = math.exp(column.logprob(token))
            walk, weight, fork, judged = extended(walk, token, self._predictor), weight * chance, None, 0
            (verdict,) = self._verdicts([walk])
            if verdict is not None or walk.finish:
                return JudgedWalk.of(walk, weight, verdict)

    def _unlisted_token(self, fork: KeptFork, column: Column, tokens: Ids, stream: int) -> int:
        logits = np.where(np.isin(column.tokens, fork.tokens), -np.inf, column.values)
        others = Column("", "", column.size, logits, column.tokens)
        return self._draw(others if others.kept else column, tokens, stream)  # a noisy model's row may have changed

    def _pick(self, weights: Floats, tokens: Ids, stream: int) -> int:
        """Draw an index, with chances in proportion to the weights."""
        with np.errstate(divide="ignore"):
            return self._draw(Column("", "", len(weights), np.log(weights)), tokens, stream)

    def _draw(self, column: Column, tokens: Ids, stream: int) -> int:
        plan = self._plan
        return plan.text._replace(ids=plan.prompt.plus(*tokens)).draw(column, plan.sampler.seed, stream)
