"""Looking for the stretch of a long reply that decided it, with a few walks at a few places at a time.

Scouting only suggests stretches. They are then tested on other streams, so no luck that it chased can make a verdict.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from tokenwalk.engine.jobs.blame.curve import ChanceCurve, estimate_curve
from tokenwalk.engine.jobs.blame.places import PlaceWalks
from tokenwalk.engine.text.sentences import sentence_ends

LONGEST_SENTENCE = 32  # tokens. A longer one is halved, and a reply that is no longer is searched by token.
_FIRST_PLACES = 10  # at most, spread over the reply
_BUDGET = 5  # times n: the walks that scouting may ask for in all
_WORTH_SPLITTING, _SURE = 0.5, 0.9  # probabilities that the chance has a step within a stretch
_LEAST_FALL = 0.1  # with less in all, nothing has been seen yet
_SLOPE_MARGIN = 0.15  # the share of a fall that its slope may leave out at each end
_ENDING_WEIGHT = 4  # times n: how many walks the reply's own outcome, which is certain, counts for


def sentence_starts(pieces: Sequence[bytes]) -> list[int]:
    """The index of the token that starts each sentence or half of a long one, and last the number of tokens."""
    text = b"".join(pieces).decode(errors="surrogateescape")
    character_ends = list(accumulate(len(character.encode(errors="surrogateescape")) for character in text))
    token_ends = list(accumulate(map(len, pieces)))
    starts = {bisect_left(token_ends, character_ends[end - 1]) + 1 for end in sentence_ends(text)}
    sentences = pairwise(sorted({0, *starts, len(pieces)}))
    return [*(start for first, end in sentences for start in _halved(first, end)), len(pieces)]


def _halved(start: int, end: int) -> list[int]:
    middle = (start + end) // 2
    return [start] if end - start <= LONGEST_SENTENCE else [*_halved(start, middle), *_halved(middle, end)]


class Scouting:
    """Follows the chance of the outcome that the reply did not have. That ends at 0, and we look for its largest fall.

    A stretch is a range of tokens. The index after the reply's last token stands for ending there.
    """

    def __init__(self, places: PlaceWalks, n: int) -> None:
        self._places, self._n = places, n
        pieces = [places.vocabulary.pieces[token] for token in places.reply[: places.end]]
        self._sentence_starts = sorted({*sentence_starts(pieces), places.end})
        self._weight_before = [0.0]  # by place: the sum of the chances to leave the reply at the earlier ones
        self._walks: dict[int, int] = {}  # asked for, by place
        self.suspect: range | None = None  # the stretch between two scouted places in which the chance falls most
        self.sentence: range | None = None  # the one that is being searched token by token

    def streams(self, place: int) -> range:
        """Each place has its own, so that no walk counts twice. Streams 0 to n-1 are kept for the tests."""
        first = (place + 1) * _BUDGET * max(self._n, 8)
        return range(first, first + self._walks.get(place, 0))

    @property
    def walks_left(self) -> int:
        return max(_BUDGET * max(self._n, 8) - sum(self._walks.values()), 0)

    def run(self) -> Iterator[None]:
        for chance in self._places.chances_to_leave():
            self._weight_before.append(self._weight_before[-1] + chance)
            yield
        starts = self._sentence_starts[:-1]
        spread = np.linspace(0, len(starts) - 1, min(len(starts), _FIRST_PLACES)).round()
        wanted, walks = [starts[int(index)] for index in spread], max(self._n // 8, 2)
        while wanted:
            for place in wanted:
                self._walks[place] = self._walks.get(place, 0) + walks
            yield from self._places.measure({place: self.streams(place) for place in wanted})
            wanted = self._next_places()
            walks = min(max(self._n // 2, 4), self.walks_left) // max(len(wanted), 1)
            if not walks:
                return

    def _next_places(self) -> list[int]:
        """Update the suspect, and choose where more walks would tell most. None are needed once it is one token."""
        scouted, curve = self._curve()
        gaps = [range(start, end) for start, end in pairwise(scouted)]
        if curve.falls.clip(0).sum() < _LEAST_FALL:
            self.suspect = None
            if self._walks[0] < self._n:  # an early token may have ended a chance that only the prompt shows
                return [0]
            # Or the chance rises and falls again between two places.
            unexplored = sorted((gap for gap in gaps if self._weight(gap)), key=lambda gap: -self._weight(gap))
            places = {place for gap in unexplored[:2] for place in self._cuts(gap) or [gap.start]}
            return sorted(places)[: max(self._n // 4, 2)]
        best = int(curve.falls.argmax())
        gap = self.suspect = gaps[best]
        open_ends = [end for end in (gap.start, gap.stop) if end < self._places.end and self._walks[end] < self._n]
        if open_ends and curve.step_chances[best] < _WORTH_SPLITTING:
            return open_ends
        if not self._starts_within(gap):
            self.sentence = self.sentences_of(gap)
        if len(gap) > 1:
            return self._cuts(gap)
        return open_ends if curve.step_chances[best] < _SURE else []

    def _cuts(self, gap: range) -> list[int]:
        """Up to two places that divide the gap into parts that are equally likely to hold a step.

        A token can move the chance only as far as the sampler might have drawn another, so sure tokens weigh nothing.
        """
        if len(gap) == 1:
            return []
        weights = self._weight_before
        first, second = (
            bisect_right(weights, weights[gap.start] + share * self._weight(gap), gap.start + 1, gap.stop) - 1
            for share in (1 / 3, 2 / 3)
        )
        cuts = {first, second + 1} - {gap.start, gap.stop} or {first + 1}
        if starts := self._starts_within(gap):
            cuts = {min(starts, key=lambda start: abs(start - cut)) for cut in cuts}
        return sorted(cuts)

    def _weight(self, stretch: range) -> float:
        return self._weight_before[stretch.stop] - self._weight_before[stretch.start]

    def _curve(self) -> tuple[list[int], ChanceCurve]:
        places, scouted = self._places, sorted(self._walks)
        hits = [places.outcomes(place, self.streams(place)).count(not places.reply_passes) for place in scouted]
        walks = [self._walks[place] for place in scouted]
        scouted.append(places.end)
        weights = [self._weight(range(start, end)) for start, end in pairwise(scouted)]
        return scouted, estimate_curve([*hits, 0], [*walks, _ENDING_WEIGHT * self._n], weights)

    def sentences_of(self, stretch: range) -> range:
        """The stretch, widened to whole sentences."""
        starts = self._sentence_starts
        return range(starts[bisect_right(starts, stretch.start) - 1], starts[bisect_left(starts, stretch.stop)])

    def _starts_within(self, stretch: range) -> list[int]:
        return [start for start in self._sentence_starts if stretch.start < start < stretch.stop]

    def fall_over(self, stretch: range) -> float:
        scouted, curve = self._curve()
        before, after = np.interp([stretch.start, stretch.stop], scouted, curve.chances)
        return float(before - after)

    def slope_around(self, stretch: range) -> range:
        """The stretch, widened over the whole fall that it is part of. A lone token gets its neighbours too."""
        scouted, curve = self._curve()
        first, last = scouted.index(stretch.start), scouted.index(stretch.stop)
        earlier, later = curve.chances[: first + 1], curve.chances[last:]
        margin = abs(earlier.max() - later.min()) * _SLOPE_MARGIN
        top = np.flatnonzero(earlier >= earlier.max() - margin)[-1]
        bottom = last + np.flatnonzero(later <= later.min() + margin)[0]
        if scouted[bottom] - scouted[top] == 1:
            top, bottom = max(top - 1, 0), min(bottom + 1, len(scouted) - 1)
        return range(scouted[top], scouted[bottom])
