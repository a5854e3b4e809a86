"""At which token of a reply its outcome was settled.

Each place of the reply is judged by streams 0 to n-1. A stream that draws the reply's own token there is the same walk
as that stream at the next place, so it is drawn only from where it leaves the reply.
"""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tokenwalk.engine.checks.judge import Judge
from tokenwalk.engine.counting.records import StopReason
from tokenwalk.engine.counting.tally import obstacle_of, verdict_of
from tokenwalk.engine.distribution import largest
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Plan, Walk, draw_planned
from tokenwalk.engine.sampling.trace import Trace
from tokenwalk.engine.stats.rates import Rate, shared_level, sign_test
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Ids

SPARE_TOKENS = 32  # by default, a walk may be this much longer than the reply
MOST_DRAWS = 1_000_000  # the reply's tokens times the walks for each
_FALSE_ALARMS = 0.05
_ALTERNATIVES, _LIKELY = 4, math.log(0.01)


def check_size(tokens: int, n: int) -> None:
    if tokens * n > MOST_DRAWS:
        raise InputError(
            f"{tokens:,} tokens with {n:,} walks each is over the limit of {MOST_DRAWS:,}; "
            "move the reply's start into the prompt"
        )


class Verdict(NamedTuple):
    passes: bool  # the reply itself
    rates: list[Rate]  # after the prompt, and after each token
    decisive: int | None  # an index into the reply; its length if ending there decided
    instead: tuple[int, Rate] | None  # the token that would most surely have led to the other outcome
    cut: int  # the walks that were ended by their length
    blocked: int
    obstacles: Counter[StopReason]  # why the undecided walks did not end


class Inquiry:
    def __init__(self, plan: Plan, reply: Ids, judge: Judge, n: int, *, length_counts: bool) -> None:
        """The plan's length counts the reply too. The reply holds no end-of-text."""
        self._plan, self._reply, self._judge, self._n, self._length_counts = plan, reply, judge, n, length_counts
        self._passed: dict[tuple[int, int, int], bool | None] = {}  # by place, the token drawn there, and stream
        self._done = self._total = 0
        self._finishes, self._obstacles = Counter[str | None](), Counter[StopReason]()
        self.verdict: Verdict | None = None

    def run(self, predictor: Predictor) -> Iterator[tuple[int, int]]:
        """Yields how many walks have ended, and of how many. Then `verdict` is set."""
        reply, streams = self._reply, range(self._n)
        whole = self._walk(predictor, reply, 0)
        own, open_places = bool(self._judge(whole.text)), len(whole.tokens) + (not whole.finish)
        firsts, likely = [], []
        for trace in self._traces(predictor, open_places):
            if trace.blocked:
                raise InputError(f"the reply cannot be drawn under these settings: {trace.blocked}")
            firsts.append([trace.draw(stream) for stream in streams])
            top = largest(trace.final.logits, _ALTERNATIVES + 1).tolist()
            likely.append([token for token in top if trace.logprob(token) >= _LIKELY])
            yield 0, 0
        leaving = [
            {stream: token for stream, token in enumerate(drawn) if (token,) != reply[place : place + 1]}
            for place, drawn in enumerate(firsts)
        ]
        yield from self._draw(predictor, [(p, t, s) for p, left in enumerate(leaving) for s, t in left.items()])

        # By place and stream. The last place is the reply's own ending.
        outcomes: list[list[bool | None]] = [[own] * self._n] * (len(reply) + 2)
        for place in reversed(range(open_places)):
            left, later = leaving[place], outcomes[place + 1]
            outcomes[place] = [self._passed[place, left[s], s] if s in left else later[s] for s in streams]
        rates = list(map(Rate.of, outcomes))
        decisive, instead = _decisive(outcomes, [len(left) for left in leaving], own), None
        if decisive is not None:
            taken = reply[decisive : decisive + 1] or predictor.vocabulary.ends
            others = [token for token in likely[decisive] if token not in taken][:_ALTERNATIVES]
            yield from self._draw(predictor, [(decisive, token, stream) for token in others for stream in streams])
            tried = [(token, Rate.of(self._passed[decisive, token, s] for s in streams)) for token in others]

            def turned(rate: Rate) -> int:
                return rate.failed if own else rate.matched

            taken_rate = rates[decisive + 1]
            better = [each for each in tried if turned(each[1]) > turned(taken_rate) + taken_rate.undecided]
            instead = max(better, key=lambda each: turned(each[1]), default=None)
        cut, blocked = self._finishes["length"], self._finishes["blocked"]
        self.verdict = Verdict(own, rates[:-1], decisive, instead, cut, blocked, self._obstacles)

    def _traces(self, predictor: Predictor, places: int) -> Iterator[Trace]:
        text = self._plan.text
        ids, start = (*text.ids, *self._reply, predictor.vocabulary.end), len(text.ids)
        for end, distribution in enumerate(predictor.read([(ids[: start + places], start)], rows=32), start):
            distribution.check()
            yield Trace(distribution, self._plan.sampler, text._replace(ids=ids[:end]))

    def _walk(self, predictor: Predictor, tokens: Ids, stream: int) -> Walk:
        walk = self._plan.walk(stream)
        for token in tokens:
            if not walk.finish:
                walk.add(token, predictor.vocabulary, self._plan.length, self._plan.stops)
        walk.finish = walk.finish or (None if self._plan.length else "length")
        return walk

    def _draw(self, predictor: Predictor, wanted: list[tuple[int, int, int]]) -> Iterator[tuple[int, int]]:
        """Judge the walk of each stream that goes on from a token in place of the reply's, unless that is known."""
        wanted = [key for key in wanted if key not in self._passed]
        self._total += len(wanted)
        keys: dict[int, tuple[int, int, int]] = {}  # by the identity of a walk that is being drawn

        def note(walk: Walk) -> None:
            passed = self._passed[keys.pop(id(walk))] = verdict_of(walk, self._judge, length_counts=self._length_counts)
            self._finishes[walk.finish] += 1
            if passed is None:
                self._obstacles[obstacle_of(walk)] += 1
            self._done += 1

        def unfinished() -> Iterator[Walk]:
            for key in wanted:
                place, token, stream = key
                walk = self._walk(predictor, (*self._reply[:place], token), stream)
                keys[id(walk)] = key
                if walk.finish:
                    note(walk)
                else:
                    yield walk

        for grown in draw_planned(predictor, unfinished()):
            for walk in grown:
                if walk.finish:
                    note(walk)
            yield self._done, self._total


def _decisive(outcomes: list[list[bool | None]], leavers: list[int], own: bool) -> int | None:
    """The place of the largest move toward the reply's own outcome, among those that chance does not explain.

    If a token changes nothing, a stream that leaves the reply there is as likely to fare better after it as worse, so a
    sign test applies. An undecided walk is taken to have gone the way that speaks against the token.
    """
    level, moves = shared_level(_FALSE_ALARMS, leavers), {}
    for place, left in enumerate(leavers):
        pairs = list(zip(*outcomes[place : place + 2], strict=True))
        toward = pairs.count((not own, own))
        against = min(sum(before != (not own) and after != own for before, after in pairs), left - toward)
        if sign_test(toward, against) <= level:
            moves[place] = toward - against
    return max(moves, key=moves.__getitem__, default=None)
