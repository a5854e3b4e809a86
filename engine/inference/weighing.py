"""Weighing a case's tree: add up the branches that the checks can judge, and draw walks only from what stays open.

1. The heaviest nodes are opened first. A child with a verdict adds its exact weight to pass or to fail (`ledger.py`).
2. Walks are drawn from the open weight alone, and end as soon as they have a verdict (`remainder.py`).
3. The rate is the passing weight, plus the open weight times the share of those walks that pass (`stats/weights.py`).

Which nodes are opened never depends on a walk, or the estimate would be biased. The listed walks lend the forks that
they pass, but the budget counts the rows that opening is expected to cost. So the work can go on beside them.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise, takewhile
from operator import eq
from typing import NamedTuple

from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.inference import failures
from tokenwalk.engine.inference.forks import WIDTH, Forks, RowAnswer, RowRequest, Work
from tokenwalk.engine.inference.ledger import Ledger, LedgerNode, Split, Verdicts
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.remainder import JudgedWalk, Remainder
from tokenwalk.engine.inference.walks import Plan, Survivors, Walk
from tokenwalk.engine.prefix import Prefix
from tokenwalk.engine.stats.rates import Z_95, Rate
from tokenwalk.engine.stats.weights import counted_exactly, exact_interval, weighed, with_noise, with_rounding
from tokenwalk.models.text.vocabulary import Ids

# The usual budget, in rows of the model: so many for each listed walk, and for each row that those walks take.
_ROWS_FOR_A_WALK = 1.125
_ROWS_FOR_A_ROW = 0.7
_MOST_ROWS_FOR_A_WALK = 6  # so that long replies cost little more than counting them
_ROWS_TO_SEARCH = 4  # for a likelier failure than one that is known
_HITS = 0.5  # A node is opened if the walks that the budget could buy would reach it this often.
_FEW_WALKS = 4  # If the budget buys fewer walks, they say so little that all of it goes to opening.
_FREE_WALKS = 2  # for each row of the limit. Some walks are judged at once and take no row.
_ROUND = 1 / 4  # Nodes are opened in one pass down to this share of the heaviest's weight.
_MOSTLY_OPEN = 0.8  # If more stays open once the heavy nodes are opened, the listed walks are only counted.
_SHARP = 0.001  # An open weight under this is left as it is, if it is also small beside the rarer of pass and fail.
_NEGLIGIBLE = 1e-7
_ROUNDING = {"table": 5e-7, "fp32": 1e-3, "f32": 1e-3}  # nats by which log-odds may be out, by the model's precision
_HALF_ROUNDING = 1e-2  # in 16-bit floats
_COLDEST = 0.1  # Under this temperature a tie is won whole or not at all, so its log-odds tell nothing.


class Aim(NamedTuple):
    """Go on past the usual budget, until the interval is this narrow."""

    half_width: float  # apart from undecided replies and the model's noise, which more work cannot reduce
    most: float  # the limit, as a multiple of the rows that the prompt and the listed walks took


def can_weigh(predictor: Predictor) -> bool:
    """Whether the model shows its whole distribution, at no cost to anyone else."""
    can = predictor.model.can
    return not (can.partial or can.costly or can.whole_replies)


class Weighing:
    """One case. Its figures are true at any moment: before its `work`, during it and after it."""

    def __init__(
        self,
        predictor: Predictor,
        plan: Plan,
        verdicts: Verdicts,
        n: int,
        aim: Aim | None = None,
        first_stream: int = 0,
    ) -> None:
        """`n` is the number of listed walks, which sets the budget. Their streams start at `first_stream`."""
        self.plan, self._predictor, self._n, self._aim = plan, predictor, n, aim
        self._noise = predictor.model.can.noise
        self.forks = Forks(plan, self._noise)
        self._ledger = Ledger(predictor, plan, verdicts)
        self._remainder = Remainder(predictor, self._ledger, self.forks, verdicts, first_stream)
        self._listed = 0  # walks that have been added
        self._searched: list[JudgedWalk] = []
        self._is_weighed = False  # if not, the estimate is the count's
        self._budget = 0.0  # what is left of the usual one, which is granted once the heavy nodes are open
        self.has_all_walks = False

    def add(self, walk: JudgedWalk) -> None:
        """Take a listed walk that has ended. Add them in the order of streams, or short ones would be favoured."""
        self._remainder.add(walk)
        self._listed += 1

    def rate(self, count: Rate) -> Rate:
        """The count of the listed walks, with the best estimate and with tighter bounds."""
        weights = self._ledger.weights
        passing, failing = self._remainder.known_weight()
        at_least = min(max((weights.passing + passing) / sum(weights), count.at_least), 1.0)
        at_most = max(min(1 - (weights.failing + failing) / sum(weights), count.at_most), at_least)
        rate = counted_exactly(count._replace(at_least=at_least, at_most=at_most))
        if self._is_weighed:
            sharper = weighed(rate, weights, self._remainder.sample)
            # A saved run may lack its walks' ids or chances. They then count without being added, and may tell more.
            rate = min(rate, sharper, key=_width) if self._listed < count.n else sharper
        temperature = max(self.plan.sampler.value("temperature"), _COLDEST)
        if self._noise:
            return with_noise(rate, *self._sway(rate.estimate, self._noise / temperature))
        precision = self._predictor.model.identity.precision.lower()
        nats = _ROUNDING.get(precision, _HALF_ROUNDING)
        return with_rounding(rate, nats if precision == "table" else nats / min(temperature, 1))

    def _sway(self, share: float, nats: float) -> tuple[float, float]:
        """How far down and up the model's noise may move the rate.

        In the open weight it is not measured. There it acts at many nodes, both ways, and is taken at half its size.
        """
        in_open = self._ledger.open * share * (1 - share) * nats / 2
        down, up = self._ledger.sway(share)
        return math.hypot(down, in_open), math.hypot(up, in_open)

    @property
    def likeliest_failure(self) -> failures.Failure | None:
        return failures.likeliest([*self._failing(), *self._searched])

    def splits(self) -> dict[Ids, Split]:
        """By the tokens of a reply so far: how much of what goes on from there is known to pass and to fail."""
        return dict(self._ledger.splits())

    def _failing(self) -> list[JudgedWalk]:
        leaves = [JudgedWalk.of(leaf.walk, leaf.weight, False) for leaf in self._ledger.failures]
        return leaves + [walk for walk in self._remainder.walks() if walk.verdict is False]

    def work(self) -> Work[None]:
        """Weigh the tree. It yields no request while it waits for the listed walks."""
        ledger, half_width = self._ledger, self._aim.half_width if self._aim else 1.0
        yield from self._open(self._least_visited)
        if ledger.open <= _MOSTLY_OPEN or half_width < Z_95 / 2 / math.sqrt(self._n):
            self._is_weighed = True
            self._budget += self._usual_budget()
            yield from self._open(self._least_affordable, rationed=True)
            if self._aim:
                yield from self._go_on(self._aim)
            else:
                yield from self._draw_usual(self._budget, 3 * self._budget)
        yield from self._wait(math.inf)
        self._searched = self._failing()
        rows = _ROWS_TO_SEARCH if self._is_weighed else 0
        yield from failures.search(self._predictor, self.plan, self.forks, self._searched, rows)
        self.forks.known.clear()

    def _wait(self, depth: float) -> Work[None]:
        """Let the listed walks come by the nodes of this depth first, since their forks then take no row."""
        while not self.has_all_walks and self.forks.reached <= depth:
            yield []

    def _open(self, least_weight: Callable[[], float], *, rationed: bool = False) -> Work[None]:
        """Open nodes for as long as one has the least weight. A ration goes to the heaviest first."""
        ledger = self._ledger
        while True:
            self._predictor.stop.check()  # opening kept forks takes no pass
            most, least = WIDTH, least_weight()
            if rationed:
                most, least = min(max(math.ceil(self._budget), 1), WIDTH), max(least, _ROUND * ledger.heaviest)
            if not (nodes := ledger.next_nodes(most, least)):
                return
            yield from self._wait(max(len(node.walk.tokens) for node in nodes))
            places = yield from self.forks.places([RowRequest(node.tokens, node.weight) for node in nodes])
            self._budget -= sum(map(self._unvisited, nodes))
            ledger.open_next([place.fork for place in places])

    def _draw_usual(self, budget: float, most_rows: float) -> Work[None]:
        if budget > 0 and not self._is_sharp():
            count = min(int(budget / self._ledger.rows_to_decide()), 2 * self._n)
            yield from self._remainder.draw(count, most_rows)

    def _go_on(self, aim: Aim) -> Work[None]:
        """Do the usual work and, as far as the aim's limit allows, what more its width takes."""
        yield from self._wait(math.inf)
        budget, most_rows = self._budget, aim.most * self._usual_rows()
        yield from self._open(lambda: self._least_for_aim(aim.half_width, most_rows))
        yield from self._draw_usual(budget, math.inf)
        yield from self._draw_for_aim(aim.half_width, most_rows - len(self._ledger.opened))

    def _least_visited(self) -> float:
        """The weight from which the listed walks have mostly been at a node. The rest get one row for each walk."""
        return 1 / (self._n + 1) if self._budget > -self._n else math.inf

    def _unvisited(self, node: LedgerNode) -> float:
        """The chance that no listed walk comes to the node, so that opening it takes a row."""
        return (1 - min(node.weight, 1.0)) ** self._n

    def _usual_budget(self) -> float:
        """It grows with the rows that the listed walks are expected to take until they have a verdict."""
        ledger = self._ledger
        in_opened = sum(1 - self._unvisited(node) for node in ledger.opened)
        in_open = self._n * ledger.open * ledger.rows_to_decide()
        rows = _ROWS_FOR_A_WALK * self._n + _ROWS_FOR_A_ROW * (in_opened + in_open)
        return min(rows, _MOST_ROWS_FOR_A_WALK * self._n)

    def _least_affordable(self) -> float:
        """The weight from which a node is a better use of the usual budget than walks are."""
        if self._budget <= 0 or self._is_sharp():
            return math.inf
        ledger, walks = self._ledger, self._budget / self._ledger.rows_to_decide()
        return 0.0 if walks < _FEW_WALKS else _HITS * ledger.open / (self._n * ledger.open + walks)

    def _is_sharp(self) -> bool:
        weights = self._ledger.weights
        return weights.open <= max(min(_SHARP, min(weights.passing, weights.failing) / 100), _NEGLIGIBLE)

    def _least_for_aim(self, half_width: float, most_rows: float) -> float:
        """The weight from which the walks that this width takes would pay for a node anyway."""
        ledger = self._ledger
        if ledger.open <= 2 * half_width or len(ledger.opened) >= most_rows / 2:
            return math.inf
        return _HITS * ledger.open / min(self._walks_for(half_width, 1 / 2), most_rows / ledger.rows_to_decide())

    def _walks_for(self, half_width: float, share: float) -> float:
        """Roughly how many walks from the open weight give this width, if that share of them passes."""
        margin = half_width / self._ledger.open
        return Z_95**2 * share * (1 - share) / margin**2 + 1 / margin

    def _draw_for_aim(self, half_width: float, most_rows: float) -> Work[None]:
        """Draw in waves until the interval is narrow enough.

        It is narrower near 0 and 1, so this leans the estimate slightly toward the nearer end, well within its width.
        """
        ledger, remainder = self._ledger, self._remainder
        drawn = 0
        while remainder.rows < most_rows and drawn < _FREE_WALKS * most_rows:
            sample = remainder.sample
            passed, n = sample.passed, sum(sample)
            low, high = exact_interval(passed, n)
            if ledger.open * (high - low) <= 2 * half_width:
                return
            rows_each = max(remainder.rows / drawn, 1) if drawn else ledger.rows_to_decide()
            wanted = max(self._walks_for(half_width, (passed + 2) / (n + 4)) - n, n / 16, 2)
            count = math.ceil(min(wanted, (most_rows - remainder.rows) / rows_each, max(n, WIDTH)))
            yield from remainder.draw(count)
            drawn += count

    def _usual_rows(self) -> int:
        """The rows that the prompt and the listed walks took."""
        return len(self.plan.prompt) + _rows_of(walk.tokens for walk in self._remainder.walks())


def _width(rate: Rate) -> float:
    return rate.chance.high - rate.chance.low


def _rows_of(walks: Iterable[Ids]) -> int:
    """The rows that these walks take, if they share a row for as long as they are alike."""
    pairs = pairwise([(), *sorted(walks)])
    return sum(len(walk) - sum(takewhile(bool, map(eq, before, walk))) for before, walk in pairs)


class Weighings:
    """Does the work of many weighings in shared passes. It is the `Rider` of their listed walks."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._width = 2 * predictor.model.batch
        self._watched: dict[Plan, Weighing] = {}
        self._working: dict[Weighing, tuple[Work[None], list[RowRequest]]] = {}  # oldest first
        self._finished: list[Weighing] = []

    def begin(self, weighing: Weighing) -> None:
        """Start its work, before any of its listed walks is drawn."""
        self._watched[weighing.plan] = weighing
        self._advance(weighing, weighing.work(), None)

    def release(self, weighing: Weighing) -> None:
        """Let it finish, since all its listed walks have been added."""
        del self._watched[weighing.plan]
        weighing.has_all_walks = True
        work, requests = self._working[weighing]
        if not requests:
            self._advance(weighing, work, [])

    def finished(self) -> list[Weighing]:
        """Those whose work has ended since the last call."""
        finished, self._finished = self._finished, []
        return finished

    def watch(self, walk: Walk, distribution: Distribution, survivors: Survivors) -> None:
        if weighing := self._watched.get(walk.plan):
            weighing.forks.watch(walk, distribution, survivors.column)

    def wanted(self) -> list[Prefix]:
        return [weighing.plan.prompt.plus(*request.tokens) for weighing, request in self._served()]

    def take(self, distributions: Sequence[Distribution]) -> None:
        def answer(row: tuple[tuple[Weighing, RowRequest], Distribution]) -> RowAnswer:
            (weighing, request), distribution = row
            return weighing.forks.answer(request, distribution)

        served = self._served()
        rows = list(zip(served, distributions, strict=True))
        if all(weighing.plan.shortcut.serves for weighing, _ in served):
            answers = self._predictor.across_cores(answer, rows)
        else:
            answers = list(map(answer, rows))
        places = {weighing: list[RowAnswer]() for weighing, (_, requests) in self._working.items() if not requests}
        for (weighing, _), place in zip(served, answers, strict=True):
            places.setdefault(weighing, []).append(place)
        for weighing, its in places.items():
            self._advance(weighing, self._working[weighing][0], its)

    def _served(self) -> list[tuple[Weighing, RowRequest]]:
        """The requests for the next pass. A weighing gets all of its own or none, so others never change its course."""
        served: list[tuple[Weighing, RowRequest]] = []
        for weighing, (_, requests) in self._working.items():
            if served and len(served) + len(requests) > self._width:
                break
            served += [(weighing, request) for request in requests]
        return served

    def _advance(self, weighing: Weighing, work: Work[None], places: list[RowAnswer] | None) -> None:
        try:
            self._working[weighing] = work, next(work) if places is None else work.send(places)
        except StopIteration:
            self._working.pop(weighing, None)
            self._finished.append(weighing)
