"""Drawing and counting the walks of many cases and variants, which share the model's passes."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tokenwalk.engine.cases.case import Case, Start
from tokenwalk.engine.cases.defaults import sampler_line
from tokenwalk.engine.checks.judge import Judge
from tokenwalk.engine.counting.draw import Draw, draw_all, draw_for
from tokenwalk.engine.counting.keeper import Keeper
from tokenwalk.engine.counting.records import Ending, WalkRecord, digest_of
from tokenwalk.engine.counting.server import ServerWalk
from tokenwalk.engine.counting.setup import request_of
from tokenwalk.engine.counting.spending import Spending
from tokenwalk.engine.counting.tally import Tally
from tokenwalk.engine.counting.trials import Trial
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Walk
from tokenwalk.engine.results.result import made_by
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.job import Progress
from tokenwalk.engine.sampling.trace import Text

_WALK = 1000  # units of progress


def with_greedy_bounds(trial: Trial) -> Trial:
    """A server's greedy replies are all one reply, which is then certain, unless they have been seen to differ."""
    rate = trial.rate
    if rate and trial.server_drew and trial.distinct == 1 and not rate.undecided and trial._case.sampler.is_greedy:
        return replace(trial, rate=rate._replace(at_least=rate.share, at_most=rate.share))
    return trial


def judged_again(trial: Trial, case: Case, n: int | None = None) -> Trial:
    """The trial's walks, or its first `n`, under the checks of `case`. It needs no model."""
    own = replace(trial._case, checks=case.checks)
    chat = own.prompt.messages
    start = Start(Text((), 0), own.prompt.chat, trial.prefill, tools=bool(chat and chat.tools))
    tally = Tally(own.judge(start), length_counts=own.length_counts(start), by_server=trial.server_drew)
    for number in range(n or trial.n):
        tally.add(number, trial._walks[number])
    again = with_greedy_bounds(replace(trial, **tally.trial_fields(), comparison=None, _case=own))
    if again.by_stream() == trial.by_stream() and _bounds_hold(trial, case):
        return replace(again, rate=trial.rate, likeliest_failure=trial.likeliest_failure)
    return again


def _bounds_hold(trial: Trial, case: Case) -> bool:
    """Whether what was recorded beyond the walks' verdicts holds under the case's checks, if those verdicts do."""
    is_from_walks_alone = trial.answered_by is None  # as in a run of format 1, whose walks lack their chances
    is_same_check = trial._case.checks == case.checks and not any(check.context.function for check in case.checks)
    return trial.rate is not None and (is_from_walks_alone or is_same_check)


class Count:
    """A trial while its walks are being drawn."""

    def __init__(self, predictor: Predictor, batch: Batch[Case], draw: Draw, n: int, *, keeps_walks: bool) -> None:
        self.batch, self.draw, self.n = batch, draw, n
        self.judge: Judge | None = draw.case.judge(draw.start)
        self.length_counts = draw.case.length_counts(draw.start)
        self.tally = Tally(self.judge, length_counts=self.length_counts, by_server=draw.by_server)
        self._branches = draw.branches() if keeps_walks else None
        self._waiting: dict[int, Walk] = {}  # for a branch, until they count
        self._earlier: Trial | None = None
        self._setup = Trial(
            **made_by(predictor),
            sampler=draw.case.sampler.saved(),
            varied=batch.variant.varied,
            label=batch.variant.label,
            max_tokens=draw.plan.length,
            server_drew=draw.by_server,
            server_top=None if draw.by_server else predictor.model.can.top,
            outcomes=(),
            likeliest_failure=None,
            id=draw.case.id,
            revision="" if draw.by_server else predictor.model.identity.revision,
            prompt_digest="" if draw.by_server else digest_of(draw.start.text.ids),
            prefill=draw.start.prefill,
            request=request_of(draw.case) if draw.by_server else None,
            _case=draw.case,
            _sampler_line=sampler_line(draw.case, predictor.model),
        )

    @property
    def setup(self) -> Trial:
        """The trial without any walk."""
        known: dict[str, Any] = (self._earlier and self._earlier.answered_by) or {}
        return replace(self._setup, answered_by=known | self.draw.answered_by)

    def go_on_from(self, earlier: Trial) -> None:
        """Take over the walks that were drawn before. Their ids are not kept, so there is then no tree to save."""
        self._earlier = earlier
        for number, walk in earlier._walks.items():
            if number < self.n and walk.ending is not Ending.UNANSWERED:
                self.tally.add(number, walk)
                self._branches = None

    def streams_left(self) -> list[int]:
        return [self.draw.start.first_stream + number for number in range(self.n) if number not in self.tally.walks]

    def add(self, walk: Walk) -> tuple[int, list[tuple[int, bool]]]:
        """Take a walk that has ended. Return its number, and the streams that count from now on with their verdicts."""
        first = self.draw.start.first_stream
        if self._branches:
            self._waiting[walk.stream] = walk
        due = self.tally.add(walk.stream - first, self._record(walk))
        verdicts = [(first + number, self.tally.verdicts[number].passes) for number in due]
        if self._branches:
            self._branches.items.extend(self.draw.branch(self._waiting.pop(at), passes) for at, passes in verdicts)
        return walk.stream - first, [(stream, passes) for stream, passes in verdicts if passes is not None]

    def _record(self, walk: Walk) -> WalkRecord:
        cause = walk.obstacle or ""
        if isinstance(walk, ServerWalk):
            return WalkRecord(
                walk.text, Ending.UNANSWERED if walk.lacks_reply else Ending.of(walk), walk.drawn_tokens, cause
            )
        logprob = walk.chance if walk.plan.chances else None
        return WalkRecord(walk.text, Ending.of(walk), len(walk.tokens), cause, digest_of(walk.tokens), logprob)

    @property
    def is_finished(self) -> bool:
        return len(self.tally.verdicts) == self.n

    def trial(self) -> Trial:
        """The trial of the walks that count so far."""
        trial = with_greedy_bounds(replace(self.setup, **self.tally.trial_fields()))
        if self._branches is None:
            return trial
        tokens = {index: branch.tokens for index, branch in zip(trial.streams, self._branches.items, strict=True)}
        outcomes = tuple(replace(each, _tokens=tokens[index]) for index, each in enumerate(trial.outcomes))
        return replace(trial, outcomes=outcomes, _branches=self._branches)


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
    ) -> None:
        """`greedy_n` takes the place of `n` where a server is paid for each copy of a greedy reply."""
        self._n, self._greedy_n, self._keeps_walks = n, greedy_n or n, keeps_walks
        self._spending, self._keeper = spending, keeper or Keeper()
        self.trials: dict[Batch[Case], list[Trial | None]] = {batch: [None for _ in batch.cases] for batch in batches}
        self.live: dict[Draw, tuple[int, Count]] = {}  # with the case's index in its batch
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
        for _, count in self._counts(predictor, batches):  # a case that cannot run is refused before any walk
            self._keeper.earlier(count.setup)
            yield Progress("Reading the prompts")
        self._last_finish = time.monotonic()
        for drawn in draw_all(predictor, self._wanted(predictor, batches), self._spending):
            verdicts = [verdict for draw, walk in drawn.walks for verdict in self._note(draw, walk)]
            if self._keeps_walks:
                yield Progress(drawn.state, self._done, self._total, steps=drawn.steps(), verdicts=verdicts)
            else:
                yield Progress(drawn.state, self._done, self._total)

    def _counts(self, predictor: Predictor, batches: list[Batch[Case]]) -> Iterator[tuple[int, Count]]:
        """Case by case, so that a run that is stopped has whole cases to compare."""
        for index, cases in enumerate(zip(*(batch.cases for batch in batches), strict=True)):
            for batch, case in zip(batches, cases, strict=True):
                draw = draw_for(predictor, case, whole_turn=True, keeps_tokens=self._keeps_walks)
                n = self._greedy_n if draw.by_server and draw.case.sampler.is_greedy else self._n
                yield index, Count(predictor, batch, draw, n, keeps_walks=self._keeps_walks)

    def _wanted(self, predictor: Predictor, batches: list[Batch[Case]]) -> Iterator[tuple[Draw, list[int]]]:
        for index, count in self._counts(predictor, batches):
            if earlier := self._keeper.earlier(count.setup):
                count.go_on_from(earlier)
            streams = count.streams_left()
            self._done += _WALK * (self._n - len(streams))
            if streams:
                self.live[count.draw] = index, count
                yield count.draw, streams
            else:
                self._finish(index, count)

    def _note(self, draw: Draw, walk: Walk) -> list[tuple[int, bool]]:
        """Note that the walk has grown. Return the streams that count from now on, with their verdicts."""
        index, count = self.live[draw]
        nears_its_length = count.length_counts and not draw.by_server  # a chat's walks seldom do
        step = _WALK // max(walk.plan.length, 1) if nears_its_length else 0
        if not walk.finish:
            self._done += step
            return []
        self._done += _WALK - step * max(len(walk.tokens) - 1, 0)
        number, verdicts = count.add(walk)
        self._keeper.keep_walk(count.setup, number, count.tally.walks[number])
        if count.is_finished:
            del self.live[draw]
            self._finish(index, count)
        return verdicts

    def _finish(self, index: int, count: Count) -> None:
        started, self._last_finish = self._last_finish, time.monotonic()
        trial = self.trials[count.batch][index] = replace(count.trial(), _seconds=self._last_finish - started)
        self._keeper.keep_trial(trial)
        self.finished += 1
