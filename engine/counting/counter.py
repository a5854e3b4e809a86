"""Drawing and counting the walks of many cases and variants, which share the model's passes."""

import time
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.count import CaseCount
from tokenwalk.engine.counting.draw import Draw, draw_all, draw_for
from tokenwalk.engine.counting.keeper import Keeper
from tokenwalk.engine.counting.records import digest_of
from tokenwalk.engine.counting.spending import Spending
from tokenwalk.engine.counting.trials import Trial
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Walk
from tokenwalk.engine.inference.weighing import Aim, Weighing, Weighings, can_weigh
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.job import Progress

_WALK = 1000  # units of progress
_SORTED_TOKENS = 256  # at the start of a prompt


class Counting:
    """Draws `n` walks for each case of each batch. `run_batches` calls `work` for each model."""

    def __init__(
        self,
        batches: Sequence[Batch[Case]],
        n: int,
        spending: Spending,
        *,
        keeps_walks: bool,
        keeper: Keeper | None = None,
        greedy_n: int | None = None,
        aim: Aim | None = None,
    ) -> None:
        """`greedy_n` takes the place of `n` where a server is paid for each copy of a greedy reply.

        Each case's tree is weighed where it can be, and with an `aim` until its interval is that narrow.
        """
        self._aim = aim
        self._n, self._greedy_n, self._keeps_walks = n, greedy_n or n, keeps_walks
        self._spending, self._keeper = spending, keeper or Keeper()
        self.trials: dict[Batch[Case], list[Trial | None]] = {batch: [None for _ in batch.cases] for batch in batches}
        self.live: dict[Draw, tuple[int, CaseCount]] = {}  # with the case's index in its batch
        self._in_weighing: dict[Weighing, CaseCount] = {}
        self.finished = 0  # trials
        self._done, self._total = 0, _WALK * n * sum(map(len, self.trials.values()))
        self._last_finish = time.monotonic()

    def work(self, predictor: Predictor, batches: list[Batch[Case]]) -> Iterator[Progress]:
        can = predictor.model.can
        if can.top and not can.whole_replies:
            predictor.warn(
                f"the draws come from the server's top {can.top} tokens, so every figure is for a sampler with that "
                "top-k"
            )
        starts: dict[int, bytes] = {}
        for index, count in self._counts(predictor, batches, range(len(self.trials[batches[0]]))):
            self._keeper.earlier(count.setup)  # a case that cannot run is refused before any walk
            if predictor.local:
                starts.setdefault(index, _sort_key(count.draw))
            yield Progress("Reading the prompts")
        # A network's last digits depend on which texts share a pass, so the order of the cases must not decide that.
        order = sorted(starts, key=starts.__getitem__) if starts else range(len(self.trials[batches[0]]))
        predictor.start_afresh()
        self._last_finish, weighings = time.monotonic(), Weighings(predictor)
        wanted = self._wanted(predictor, weighings, self._counts(predictor, batches, order))
        for drawn in draw_all(predictor, wanted, self._spending, weighings if can_weigh(predictor) else None):
            verdicts = [verdict for draw, walk in drawn.walks for verdict in self._note(draw, walk, weighings)]
            self._finish_weighed(weighings)
            is_drawing = drawn.walks or not can_weigh(predictor)
            progress = Progress(drawn.state, self._done, self._total) if is_drawing else Progress("Weighing")
            if self._keeps_walks:
                progress = progress._replace(steps=drawn.steps(), verdicts=verdicts)
            yield progress
        self._finish_weighed(weighings)

    def _counts(
        self, predictor: Predictor, batches: list[Batch[Case]], order: Iterable[int]
    ) -> Iterator[tuple[int, CaseCount]]:
        """Case by case, so that a run that is stopped has whole cases to compare."""
        rows = list(zip(*(batch.cases for batch in batches), strict=True))
        for index in order:
            for batch, case in zip(batches, rows[index], strict=True):
                draw = draw_for(predictor, case, whole_turn=True, keeps_tokens=self._keeps_walks)
                n = self._greedy_n if draw.by_server and draw.case.sampler.is_greedy else self._n
                yield index, CaseCount(predictor, batch, draw, n, keeps_walks=self._keeps_walks)

    def _wanted(
        self, predictor: Predictor, weighings: Weighings, counts: Iterable[tuple[int, CaseCount]]
    ) -> Iterator[tuple[Draw, list[int]]]:
        for index, count in counts:
            if can_weigh(predictor):
                count.plan_weighing(predictor, self._aim)
            if earlier := self._keeper.earlier(count.setup):
                count.go_on_from(earlier)
            streams = count.streams_left()
            self._done += _WALK * (self._n - len(streams))
            self.live[count.draw] = index, count
            if not streams and (trial := count.weighed_before(self._aim)):
                self._finish(count, trial)
                continue
            if count.weighing:
                self._in_weighing[count.weighing] = count
                weighings.begin(count.weighing)
            if streams:
                yield count.draw, streams
            else:
                self._weigh(count, weighings)

    def _note(self, draw: Draw, walk: Walk, weighings: Weighings) -> list[tuple[int, bool]]:
        """Note that the walk has grown. Return the streams that count from now on, with their verdicts."""
        _, count = self.live[draw]
        nears_its_length = count.length_counts and not draw.by_server  # a chat's walks seldom do
        step = _WALK // max(walk.plan.length, 1) if nears_its_length else 0
        if not walk.finish:
            self._done += step
            return []
        self._done += _WALK - step * max(len(walk.tokens) - 1, 0)
        setup = count.setup
        self._keeper.check_answerer(setup)
        number, verdicts = count.add(walk)
        self._keeper.keep_walk(setup, number, count.tally.walks[number])
        if count.is_finished:
            self._weigh(count, weighings)
        return verdicts

    def _weigh(self, count: CaseCount, weighings: Weighings) -> None:
        """Go on with a count that has all its walks."""
        if count.weighing:
            weighings.release(count.weighing)
        else:
            self._finish(count, count.trial())

    def _finish_weighed(self, weighings: Weighings) -> None:
        for count in map(self._in_weighing.pop, weighings.finished()):
            self._finish(count, count.trial())

    def _finish(self, count: CaseCount, trial: Trial) -> None:
        index, _ = self.live.pop(count.draw)
        started, self._last_finish = self._last_finish, time.monotonic()
        trial = self.trials[count.batch][index] = replace(trial, _seconds=self._last_finish - started)
        self._keeper.keep_trial(trial)
        self.finished += 1


def _sort_key(draw: Draw) -> bytes:
    """Cases whose prompts start alike come together, which also spares the model reading that start again."""
    ids = draw.start.text.ids
    return array("I", ids[:_SORTED_TOKENS]).tobytes() + f"{digest_of(ids)} {draw.case.id!a}".encode()
