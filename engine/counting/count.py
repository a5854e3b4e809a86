"""One case's walks as they are drawn or judged again, and the trial that they make."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from tokenwalk.engine.cases.case import Case, Start
from tokenwalk.engine.cases.defaults import sampler_line
from tokenwalk.engine.checks.judge import Judge
from tokenwalk.engine.counting.draw import Draw
from tokenwalk.engine.counting.outcomes import LikeliestFailure
from tokenwalk.engine.counting.records import Ending, WalkRecord, digest_of
from tokenwalk.engine.counting.server import ServerWalk
from tokenwalk.engine.counting.setup import request_of
from tokenwalk.engine.counting.tally import Tally, verdicts_of
from tokenwalk.engine.counting.trials import Trial
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.remainder import JudgedWalk
from tokenwalk.engine.inference.walks import Walk
from tokenwalk.engine.inference.weighing import Aim, Weighing
from tokenwalk.engine.results.result import made_by
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.stats.rates import ROUNDING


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
    start = Start(
        Text((), 0), own.prompt.chat, trial.prefill, tools=bool(chat and chat.tools), served=trial.server_drew
    )
    tally = Tally(own.judge(start), length_counts=own.length_counts(start), by_server=trial.server_drew)
    for number in range(n or trial.n):
        tally.add(number, trial._walks[number])
    again = with_greedy_bounds(replace(trial, **tally.trial_fields(), comparison=None, _case=own))
    if again.by_stream() == trial.by_stream() and _bounds_hold(trial, case):
        return replace(again, rate=trial.rate, likeliest_failure=trial.likeliest_failure)
    if trial.noise and again.rate:
        return replace(again, rate=again.rate._replace(at_least=0.0, at_most=1.0))
    return again


def _bounds_hold(trial: Trial, case: Case) -> bool:
    """Whether what was recorded beyond the walks' verdicts holds under the case's checks, if those verdicts do."""
    is_from_walks_alone = trial.answered_by is None  # as in a run of format 1, whose walks lack their chances
    is_same_check = trial._case.checks == case.checks and not any(check.context.function for check in case.checks)
    return trial.rate is not None and (is_from_walks_alone or is_same_check)


class CaseCount:
    """A trial while its walks are being drawn."""

    def __init__(self, predictor: Predictor, batch: Batch[Case], draw: Draw, n: int, *, keeps_walks: bool) -> None:
        self.batch, self.draw, self.n = batch, draw, n
        self.judge: Judge | None = draw.case.judge(draw.start)
        self.length_counts = draw.case.length_counts(draw.start)
        self.tally = Tally(self.judge, length_counts=self.length_counts, by_server=draw.by_server)
        self._branches = draw.branches() if keeps_walks else None
        self._waiting: dict[int, Walk] = {}  # for a branch, until they count
        self._earlier: Trial | None = None
        self._keeps_walks = keeps_walks
        self.weighing: Weighing | None = None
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
            noise=predictor.model.can.noise,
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

    def plan_weighing(self, predictor: Predictor, aim: Aim | None) -> None:
        """Have the tree weighed too, if there is a check. Call this before any walk is added."""
        if self.judge:
            verdicts = partial(verdicts_of, judge=self.judge, length_counts=self.length_counts)
            self.weighing = Weighing(predictor, self.draw.plan, verdicts, self.n, aim, self.draw.start.first_stream)

    def go_on_from(self, earlier: Trial) -> None:
        """Take over the walks that were drawn before. Their figures are not kept, so there is then no tree to save."""
        self._earlier = earlier
        for number, walk in earlier._walks.items():
            if number < self.n and walk.ending is not Ending.UNANSWERED:
                self._count(number, walk)
                self._branches = None

    def weighed_before(self, aim: Aim | None) -> Trial | None:
        """The finished trial, if the earlier run weighed the same walks under the same checks, and sharply enough."""
        earlier = self._earlier
        if not (self.weighing and earlier and earlier.rate and earlier.rate.is_weighed and self.is_finished):
            return None
        trial, chance = self.trial(), earlier.rate.chance
        is_sharp = aim is None or chance.high - chance.low <= 2 * aim.half_width
        if not (is_sharp and trial.by_stream() == earlier.by_stream() and _bounds_hold(earlier, self.draw.case)):
            return None
        return replace(trial, rate=earlier.rate, likeliest_failure=earlier.likeliest_failure)

    def _count(self, number: int, record: WalkRecord) -> range:
        """Return the numbers of the walks that count from now on."""
        due = self.tally.add(number, record)
        for counted in due:
            walk, passes = self.tally.walks[counted], self.tally.verdicts[counted].passes
            if self.weighing and walk.logprob is not None:
                self.weighing.add(JudgedWalk(walk.ids, walk.text, math.exp(walk.logprob), passes, has_ended=True))
        return due

    def streams_left(self) -> list[int]:
        return [self.draw.start.first_stream + number for number in range(self.n) if number not in self.tally.walks]

    def add(self, walk: Walk) -> tuple[int, list[tuple[int, bool]]]:
        """Take a walk that has ended. Return its number, and the streams that count from now on with their verdicts."""
        first = self.draw.start.first_stream
        if self._branches:
            self._waiting[walk.stream] = walk
        due = self._count(walk.stream - first, self._record(walk))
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
        path = " ".join(map(str, walk.tokens))
        return WalkRecord(walk.text, Ending.of(walk), len(walk.tokens), cause, path, logprob)

    @property
    def is_finished(self) -> bool:
        return len(self.tally.verdicts) == self.n

    def trial(self) -> Trial:
        """The trial of the walks that count so far."""
        trial = self._weighed(with_greedy_bounds(replace(self.setup, **self.tally.trial_fields())))
        if self._branches is None:
            return trial
        tokens = {index: branch.tokens for index, branch in zip(trial.streams, self._branches.items, strict=True)}
        outcomes = tuple(replace(each, _tokens=tokens[index]) for index, each in enumerate(trial.outcomes))
        return replace(trial, outcomes=outcomes, _branches=self._branches)

    def _weighed(self, trial: Trial) -> Trial:
        if not (self.weighing and trial.rate):
            return trial
        failure, found = trial.likeliest_failure, self.weighing.likeliest_failure
        if found and (failure is None or found.chance >= failure.chance * (1 - ROUNDING)):
            failure = LikeliestFailure(found.text, found.chance, _tokens=found.tokens)
        splits = self.weighing.splits() if self._keeps_walks else None
        return replace(trial, rate=self.weighing.rate(trial.rate), likeliest_failure=failure, _splits=splits)
