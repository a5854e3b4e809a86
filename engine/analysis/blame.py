"""At which token of a reply its outcome was settled.

Each place of the reply is judged by streams 0 to n-1. A stream that draws the reply's own token there is the same walk
as that stream at the next place, so it is drawn only from where it leaves the reply.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tokenwalk.engine.analysis.checks import Judge, Rate
from tokenwalk.engine.analysis.walks import Walk, draw_walks
from tokenwalk.engine.distribution import largest
from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text, Trace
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
    cut: int  # the failing walks that were ended by their length


def conclusion(passes: bool, decisive: str | None, instead: tuple[str, Rate] | None) -> str:
    """`decisive` names the token, and is empty if ending there decided."""
    opening = f"The reply {'passes' if passes else 'fails'}. "
    if decisive is None:
        return opening + "No token moved the chance by more than the noise; more walks may find one."
    other = f" After {instead[0]} instead, {instead[1]} pass." if instead else ""
    return f"{opening}{decisive or 'Ending there'} decided it.{other}"


class Inquiry:
    def __init__(
        self, text: Text, reply: Ids, sampler: Sampler, judge: Judge, n: int, length: int, stops: Sequence[str]
    ) -> None:
        """`length` counts the reply too. The reply holds no end-of-text."""
        self._text, self._reply, self._sampler, self._judge = text, reply, sampler, judge
        self._n, self._length, self._stops = n, length, stops
        self._passed: dict[tuple[int, int, int], bool] = {}  # by place, the token drawn there, and stream
        self._done = self._total = self._cut = 0
        self.verdict: Verdict | None = None

    def run(self, predictor: Predictor) -> Iterator[tuple[int, int]]:
        """Yields how many walks have ended, and of how many. Then `verdict` is set."""
        reply, streams = self._reply, range(self._n)
        whole = self._walk(predictor, reply, 0)
        own, open_places = self._judge(whole.text), len(whole.tokens) + (not whole.finish)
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

        outcomes = [[own] * self._n] * (len(reply) + 2)  # by place and stream; the last is the reply's own ending
        for place in reversed(range(open_places)):
            left, later = leaving[place], outcomes[place + 1]
            outcomes[place] = [self._passed[place, left[s], s] if s in left else later[s] for s in streams]
        rates = [Rate(sum(each), self._n) for each in outcomes]
        decisive, instead = _decisive(outcomes, [len(left) for left in leaving], own), None
        if decisive is not None:
            taken = reply[decisive : decisive + 1] or predictor.vocabulary.ends
            others = [token for token in likely[decisive] if token not in taken][:_ALTERNATIVES]
            yield from self._draw(predictor, [(decisive, token, stream) for token in others for stream in streams])
            tried = [(t, Rate(sum(self._passed[decisive, t, s] for s in streams), self._n)) for t in others]
            away = -1 if own else 1
            better = [each for each in tried if away * each[1].matched > away * rates[decisive + 1].matched]
            instead = max(better, key=lambda each: away * each[1].matched, default=None)
        self.verdict = Verdict(own, rates[:-1], decisive, instead, self._cut)

    def _traces(self, predictor: Predictor, places: int) -> Iterator[Trace]:
        ids, start = (*self._text.ids, *self._reply, predictor.vocabulary.end), len(self._text.ids)
        for end, distribution in enumerate(predictor.read([(ids[: start + places], start)], rows=32), start):
            distribution.check()
            yield Trace(distribution, self._sampler, Text(ids[:end], self._text.prompt_length))

    def _walk(self, predictor: Predictor, tokens: Ids, stream: int) -> Walk:
        walk = Walk(stream)
        for token in tokens:
            if not walk.finish:
                walk.add(token, predictor.vocabulary, self._length, self._stops)
        walk.finish = walk.finish or (None if self._length else "length")
        return walk

    def _draw(self, predictor: Predictor, wanted: list[tuple[int, int, int]]) -> Iterator[tuple[int, int]]:
        """Judge the walk of each stream that goes on from a token in place of the reply's, unless that is known."""
        wanted = [key for key in wanted if key not in self._passed]
        self._total += len(wanted)
        keys: dict[int, tuple[int, int, int]] = {}  # by the identity of a walk that is being drawn

        def note(walk: Walk) -> None:
            passed = self._passed[keys.pop(id(walk))] = self._judge(walk.text)
            self._cut += walk.finish == "length" and not passed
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

        for grown in draw_walks(predictor, self._text, self._sampler, unfinished(), self._length, stops=self._stops):
            for walk in grown:
                if walk.finish:
                    note(walk)
            yield self._done, self._total


def _decisive(outcomes: list[list[bool]], leavers: list[int], own: bool) -> int | None:
    """The place of the largest move toward the reply's own outcome, among those that chance does not explain.

    If a token changes nothing, a stream that leaves the reply there is as likely to fare better after it as worse, so a
    sign test applies. Its level is shared among the places that enough streams leave to pass it (Tarone's method).
    """
    tests = 1
    while sum(0.5**count <= _FALSE_ALARMS / tests for count in leavers) > tests:
        tests += 1
    moves = {}
    for place in range(len(leavers)):
        changed = [after == own for before, after in zip(*outcomes[place : place + 2], strict=True) if before != after]
        toward, count = sum(changed), len(changed)
        if sum(math.comb(count, k) for k in range(toward, count + 1)) / 2**count <= _FALSE_ALARMS / tests:
            moves[place] = 2 * toward - count
    return max(moves, key=moves.__getitem__, default=None)
