"""The two searches for where a reply's outcome was settled: at every token, or by sentence and then by token."""

from collections.abc import Generator, Iterator
from typing import NamedTuple

from tokenwalk.engine.jobs.blame.places import Departure, PlaceWalks
from tokenwalk.engine.jobs.blame.scouting import Scouting
from tokenwalk.engine.stats.rates import Rate, shared_level, sign_test

_FALSE_ALARMS = 0.05  # the chance of naming anything in a run where nothing moves the chance
_TOKEN_LEVEL, _STRETCH_LEVELS = 0.02, (0.02, 0.01)  # its shares, for the three tests of a long reply
_TESTS_AND_ALTERNATIVES = 2  # times n: the walks that they usually take


class Move(NamedTuple):
    """How many streams have the reply's own outcome after a stretch but not before it, and how many the reverse."""

    toward: int
    against: int

    @property
    def size(self) -> int:
        return self.toward - self.against

    def is_shown(self, level: float) -> bool:
        """If the stretch changes nothing, a stream is as likely to move one way as the other: a sign test."""
        return sign_test(self.toward, self.against) <= level


class BlameSearch:
    """What both searches share. Its fields hold what has been found so far, and `run` yields while it works."""

    def __init__(self, places: PlaceWalks, n: int) -> None:
        self.places, self.n, self._streams = places, n, range(n)
        self.decisive: range | None = None  # the tokens that were shown to decide; one past the last is ending there
        self.instead: tuple[int, Rate] | None = None  # the token that leads most surely to the other outcome
        self._tested: set[int] = set()  # places

    def run(self) -> Iterator[None]:
        raise NotImplementedError

    @property
    def suspect(self) -> range | None:
        """The sentence that is being searched, before any test."""
        return None

    def work_ahead(self) -> int:
        """Roughly how many tokens will be drawn in walks that have not been asked for yet."""
        return 0

    def rate(self, place: int) -> Rate:
        """Of the walks from that place. It has none if the place was not measured."""
        return Rate.of(self.places.outcomes(place, self._streams) if place in self._tested else ())

    def _measure(self, *places: int) -> Iterator[None]:
        self._tested.update(places)
        yield from self.places.measure(dict.fromkeys(places, self._streams))

    def _move(self, stretch: range) -> Move:
        """An undecided walk counts as having moved against the reply's outcome, so it never causes a verdict."""
        own, places = self.places.reply_passes, self.places
        before, after = (places.outcomes(place, self._streams) for place in (stretch.start, stretch.stop))
        pairs = list(zip(before, after, strict=True))
        toward = pairs.count((not own, own))
        maybe_against = sum(before != (not own) and after != own for before, after in pairs)
        return Move(toward, min(maybe_against, places.leavers(stretch, self._streams) - toward))

    def _find_alternative(self, place: int, first_walks: int) -> Iterator[None]:
        """Try each likely token in place of the reply's on `first_walks` streams, and the best on all."""
        places = self.places

        def departures(token: int, walks: int) -> list[Departure]:
            return [Departure(place, token, stream) for stream in range(walks)]

        def other_outcomes(rate: Rate) -> int:
            return rate.failed if places.reply_passes else rate.matched

        def rate_after(token: int, walks: int) -> Rate:
            return Rate.of(places.outcomes_of(departures(token, walks)))

        if not (tokens := places.alternatives(place)):
            return
        yield from places.draw(departure for token in tokens for departure in departures(token, first_walks))
        best = max(tokens, key=lambda token: other_outcomes(rate_after(token, first_walks)))
        yield from places.draw(departures(best, self.n))
        rate, own_rate = rate_after(best, self.n), Rate.of(places.outcomes(place + 1, self._streams))
        if other_outcomes(rate) > other_outcomes(own_rate) + own_rate.undecided:
            self.instead = best, rate


class TokenSearch(BlameSearch):
    """Measures every place. It names the largest move toward the reply's outcome that luck does not explain."""

    def run(self) -> Iterator[None]:
        yield from self._measure(*range(len(self.places.reply) + 1))
        tokens = [range(place, place + 1) for place in range(self.places.end)]
        level = shared_level(_FALSE_ALARMS, [self.places.leavers(token, self._streams) for token in tokens])
        shown = [token for token in tokens if self._move(token).is_shown(level)]
        self.decisive = max(shown, key=lambda token: self._move(token).size, default=None)
        if self.decisive:
            yield from self._find_alternative(self.decisive.start, self.n)


class SentenceSearch(BlameSearch):
    """Scouts for the sentence and then the token, and tests that token and then up to two stretches around it."""

    def __init__(self, places: PlaceWalks, n: int) -> None:
        super().__init__(places, n)
        self._scouting = Scouting(places, n)

    @property
    def suspect(self) -> range | None:
        return self._scouting.sentence

    def work_ahead(self) -> int:
        if self.decisive:
            return 0
        stretch = self._scouting.suspect
        walks = self.n // 2 if self._tested else self._scouting.walks_left // 2 + _TESTS_AND_ALTERNATIVES * self.n
        return walks * self.places.expected_length(stretch.start if stretch else self.places.end // 2)

    def rate(self, place: int) -> Rate:
        tested = super().rate(place)
        scouted = Rate.of(self.places.outcomes(place, self._scouting.streams(place)))
        return tested if tested.n >= min(scouted.n, self.n) else scouted

    def run(self) -> Iterator[None]:
        scouting = self._scouting
        yield from scouting.run()
        if not (stretch := scouting.suspect):
            return
        sentence = scouting.sentences_of(stretch)
        if len(stretch) == 1 and (yield from self._token_decides(stretch, sentence)):
            self.decisive = stretch
            yield from self._find_alternative(stretch.start, max(self.n // 4, 1))
            return
        for wider, level in zip(self._stretches_around(stretch, sentence), _STRETCH_LEVELS, strict=False):
            if (yield from self._test(wider, level)):
                self.decisive = wider
                return

    def _stretches_around(self, stretch: range, sentence: range) -> Iterator[range]:
        """From the smallest: the few tokens that hold the fall, their sentence, and the sentences of a longer slope."""
        slope = self._scouting.slope_around(stretch)
        if 1 < len(slope) <= len(sentence) / 3:
            yield slope
        yield sentence
        if len(sentence) < len(sentences := self._scouting.sentences_of(slope)) < len(self.places.reply):
            yield sentences

    def _token_decides(self, token: range, sentence: range) -> Generator[None, None, bool]:
        """Its move must be shown, and be half of its sentence's. The sentence is measured only if that is in doubt."""
        if not (yield from self._test(token, _TOKEN_LEVEL)):
            return False
        size = self._move(token).size
        if size >= self.n / 2 or size >= 0.75 * self.n * self._scouting.fall_over(sentence):
            return True
        yield from self._measure(sentence.start, sentence.stop)
        return size >= self._move(sentence).size / 2

    def _test(self, stretch: range, level: float) -> Generator[None, None, bool]:
        yield from self._measure(stretch.start, stretch.stop)
        return self._move(stretch).is_shown(level)
