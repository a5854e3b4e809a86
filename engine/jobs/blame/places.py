"""Walks from the places of a reply. Place 0 follows the prompt, and place p follows the reply's first p tokens.

A stream that draws the reply's own token is the same walk as that stream at the next place. So a walk is drawn only
from where it leaves the reply, and it counts for every place that leads there.
"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from tokenwalk.engine.checks.judge import Judge
from tokenwalk.engine.counting.records import StopReason
from tokenwalk.engine.counting.tally import obstacle_of, verdict_of
from tokenwalk.engine.distribution import largest
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Plan, Walk, draw_planned
from tokenwalk.engine.sampling.trace import Trace
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Ids

_READ_AT_ONCE = 16  # places
_JUDGE_EVERY = 4  # tokens between two looks at whether a walk is decided
_OVERRUN = 8  # tokens by which a walk is expected to outlast the reply
_ALTERNATIVES, _LIKELY = 4, math.log(0.01)


class Departure(NamedTuple):
    """A walk that leaves the reply at a place, with this token, and goes on by this stream."""

    place: int
    token: int
    stream: int


class PlaceWalks:
    """The outcomes of the walks from each place. The methods that run the model yield after each of its passes."""

    def __init__(self, predictor: Predictor, plan: Plan, reply: Ids, judge: Judge, *, length_counts: bool) -> None:
        """The plan's length counts the reply too. The reply holds no end-of-text."""
        self.reply, self.vocabulary = reply, predictor.vocabulary
        self._predictor, self._plan, self._judge, self._length_counts = predictor, plan, judge, length_counts
        whole = self._walk(reply, 0)
        self.reply_passes = bool(judge(whole.text))
        # The first place at which nothing is left to draw. It is one past the reply's end if ending was a choice.
        self.end = len(whole.tokens) + (not whole.finish)
        self.finishes, self.stop_reasons = Counter[str | None](), Counter[StopReason]()  # of the walks that were drawn
        self.work_done = self.work_begun = 0  # in tokens, as they were expected
        self._departures: dict[
            tuple[int, int], Departure | None
        ] = {}  # by place and stream; None if it never leaves the reply
        self._passes: dict[Departure, bool | None] = {}
        self._traces: dict[int, Trace] = {}  # of the places that were read last
        self._likely: dict[int, list[int]] = {}

    def outcomes(self, place: int, streams: Iterable[int]) -> list[bool | None]:
        """Whether each stream passes from that place. The list stops at the first that is not known yet."""
        if place >= self.end:
            return [self.reply_passes for _ in streams]
        followed = takewhile(lambda stream: (place, stream) in self._departures, streams)
        return self.outcomes_of(self._departures[place, stream] for stream in followed)

    def outcomes_of(self, departures: Iterable[Departure | None]) -> list[bool | None]:
        known = takewhile(lambda departure: departure is None or departure in self._passes, departures)
        return [self.reply_passes if departure is None else self._passes[departure] for departure in known]

    def leavers(self, stretch: range, streams: Iterable[int]) -> int:
        """How many streams that were measured at the stretch's first place leave the reply within the stretch."""
        departures = (self._departures.get((stretch.start, stream)) for stream in streams)
        return sum(departure is not None and departure.place in stretch for departure in departures)

    def alternatives(self, place: int) -> list[int]:
        """The likeliest tokens that could have stood in place of the reply's, at a place that has been read."""
        return [token for token in self._likely[place] if token not in self._own_tokens(place)][:_ALTERNATIVES]

    def expected_length(self, place: int) -> int:
        """How many tokens a walk from that place is expected to draw."""
        return max(min(len(self.reply) + _OVERRUN, self._plan.length) - place, 1)

    def chances_to_leave(self) -> Iterator[float]:
        """For each place in turn, the chance that the sampler draws a token other than the reply's."""
        for place in range(self.end):
            trace = self._trace(place)
            yield max(1 - sum(math.exp(trace.logprob(token)) for token in self._own_tokens(place)), 0.0)

    def measure(self, wanted: Mapping[int, Sequence[int]]) -> Iterator[None]:
        """Find the outcomes of these streams at these places."""
        wanted = {place: streams for place, streams in wanted.items() if place < self.end}
        following: dict[int, list[int]] = {}  # the streams that have not left the reply, with the places they passed
        for place in range(min(wanted, default=self.end), self.end):
            for stream in wanted.get(place, ()):
                following.setdefault(stream, [])
            for stream in list(following):
                following[stream].append(place)
                departure = (
                    self._departures[place, stream]
                    if (place, stream) in self._departures
                    else self._departure_at(place, stream)
                )
                if departure or place == self.end - 1:
                    self._departures.update({(passed, stream): departure for passed in following.pop(stream)})
            if place in self._traces and not place % _READ_AT_ONCE:
                yield
        departures = (
            self._departures[place, stream] for place, streams in sorted(wanted.items()) for stream in streams
        )
        yield from self.draw(sorted(filter(None, departures), key=lambda departure: departure.place))

    def draw(self, departures: Iterable[Departure]) -> Iterator[None]:
        """Draw and judge the walks that are not known yet. Each ends as soon as more text cannot change its outcome."""
        work_left = {
            departure: self.expected_length(departure.place)
            for departure in departures
            if departure not in self._passes
        }
        self.work_begun += sum(work_left.values())
        live: dict[int, Departure] = {}  # by the identity of its walk

        def settle(walks: list[Walk]) -> None:
            self._judge_walks(walks, live)
            for walk in walks:
                departure = live[id(walk)]
                work = work_left[departure] if walk.finish else min(work_left[departure], 1)
                work_left[departure] -= work
                self.work_done += work
                if walk.finish:
                    del live[id(walk)]

        def unfinished() -> Iterator[Walk]:
            for departure in work_left:
                walk = self._walk((*self.reply[: departure.place], departure.token), departure.stream)
                live[id(walk)] = departure
                settle([walk])
                if not walk.finish:
                    yield walk

        for grown in draw_planned(self._predictor, unfinished()):
            settle(grown)
            yield

    def _judge_walks(self, walks: list[Walk], departures: Mapping[int, Departure]) -> None:
        """Record the outcomes of those that have ended, and end those that are decided already."""
        for walk in (walk for walk in walks if walk.finish):
            passes = self._passes[departures[id(walk)]] = verdict_of(
                walk, self._judge, length_counts=self._length_counts
            )
            self.finishes[walk.finish] += 1
            if passes is None:
                self.stop_reasons[obstacle_of(walk)] += 1
        due = [walk for walk in walks if not walk.finish and not len(walk.scores) % _JUDGE_EVERY]
        for walk, passes in zip(due, self._judge.many([walk.text for walk in due], ended=False), strict=True):
            if passes is not None:
                self._passes[departures[id(walk)]], walk.finish = passes, "stop"

    def _own_tokens(self, place: int) -> Iterable[int]:
        """The reply's token at that place. After its last, that is any end-of-text."""
        return self.reply[place : place + 1] or self.vocabulary.ends

    def _departure_at(self, place: int, stream: int) -> Departure | None:
        token = self._trace(place).draw(stream)
        return None if token in self._own_tokens(place) else Departure(place, token, stream)

    def _trace(self, place: int) -> Trace:
        if place not in self._traces:
            self._traces = dict(self._read(range(place, min(place + _READ_AT_ONCE, self.end))))
        return self._traces[place]

    def _read(self, places: range) -> Iterator[tuple[int, Trace]]:
        text = self._plan.text
        ids, start = (*text.ids, *self.reply, self.vocabulary.end), len(text.ids)
        distributions = self._predictor.read([(ids[: start + places.stop], start + places.start)])
        for place, distribution in zip(places, distributions, strict=True):
            trace = Trace(distribution, self._plan.sampler, text._replace(ids=ids[: start + place]))
            if trace.blocked:
                raise InputError(f"the reply cannot be drawn under these settings: {trace.blocked}")
            top = largest(trace.final.logits, _ALTERNATIVES + 1).tolist()
            self._likely[place] = [token for token in top if trace.logprob(token) >= _LIKELY]
            yield place, trace

    def _walk(self, tokens: Ids, stream: int) -> Walk:
        """A walk that has these tokens already, as far as it takes them before it ends."""
        walk = self._plan.walk(stream)
        for token in tokens:
            if not walk.finish:
                walk.add(token, self.vocabulary, self._plan.length, self._plan.stops)
        walk.finish = walk.finish or (None if self._plan.length else "length")
        return walk
