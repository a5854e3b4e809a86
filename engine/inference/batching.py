"""Which walks share the next pass of the model."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence, Sized
from functools import lru_cache
from itertools import takewhile
from operator import eq
from typing import Protocol, TypeVar

_MOST_SHARING = 4  # walks for each row of a pass. Each needs a draw, and a step must stay short.


class Planned(Hashable, Protocol):
    """What batching needs of a `Plan`."""

    @property
    def prompt(self) -> Sequence[int]: ...
    @property
    def length(self) -> int: ...


class Growing(Protocol):
    """What batching needs of a `Walk`."""

    tokens: list[int]
    rows: float
    finish: str | None

    @property
    def scores(self) -> Sized: ...  # one for each token that it has drawn
    @property
    def plan(self) -> Planned: ...


W = TypeVar("W", bound=Growing)


def batches(waiting: Iterator[W], width: int, room: int) -> Iterator[list[W]]:
    """Yield the walks for each pass: enough to fill `width` rows, as far as their tokens fit the `room`.

    Most walks end well short of their length, and walks that are still alike share a row. So a walk joins if there is
    room for what the last ones really needed. If that was too hopeful, the youngest step aside, and the model may
    have to read them again when they come back.
    """
    live, aside = list[W](), list[W]()
    ended = deque[tuple[int, float]](maxlen=width)  # the tokens that each drew, and the rows that they took
    unshared = lru_cache(_MOST_SHARING * width)(_unshared)
    while True:
        ended.extend((len(walk.scores), walk.rows) for walk in live if walk.finish)
        live, aside = ([walk for walk in some if not walk.finish] for some in (live, aside))
        drawn, rows = sum(tokens for tokens, _ in ended), sum(rows for _, rows in ended)
        usual = max(drawn // len(ended), 1) if ended else max(room // width, 1)
        share = min(max(rows / drawn, 1 / _MOST_SHARING), 1) if drawn else 1
        prompts = _Prompts(unshared)
        free = room - sum(share * _expected(walk, usual) + prompts.add(walk.plan) for walk in live)
        while len(live) < int(width / share):
            if live and not aside and free < share * min(usual, live[-1].plan.length):
                break
            if (walk := aside.pop() if aside else next(waiting, None)) is None:
                break
            free -= share * _expected(walk, usual) + prompts.add(walk.plan)
            if live and free < 0:
                aside.append(walk)
                break
            live.append(walk)
        if not live:
            return
        fitting = _fitting(live, width, room, _Prompts(unshared))
        live, aside = live[:fitting], aside + live[fitting:][::-1]
        yield live


def _expected(walk: Growing, usual: int) -> int:
    """Return how many tokens the walk is likely to have drawn when it ends."""
    drawn = len(walk.scores)
    return min(usual if drawn < usual else 2 * drawn, drawn + walk.plan.length - len(walk.tokens))


def _fitting(live: Sequence[Growing], width: int, room: int, prompts: _Prompts) -> int:
    """Return how many of the oldest walks can take another step together. One always can."""
    rows, slots = set[object](), 0.0
    for count, walk in enumerate(live):
        rows.add((walk.plan, *walk.tokens))
        slots += walk.rows + 1 + prompts.add(walk.plan)
        if count and (slots > room or len(rows) > width):
            return count
    return len(live)


class _Prompts:
    """Counts the room that the prompts of a pass take. The first takes none, since a model has room for any one."""

    def __init__(self, unshared: Callable[[Planned, Planned], int]) -> None:
        self._unshared, self._plans = unshared, list[Planned]()

    def add(self, plan: Planned) -> int:
        if plan in self._plans:
            return 0
        self._plans.append(plan)
        return self._unshared(self._plans[-2], plan) if len(self._plans) > 1 else 0


def _unshared(before: Planned, plan: Planned) -> int:
    """Return how many tokens of the plan's prompt come after those that it shares with the one before."""
    return len(plan.prompt) - sum(takewhile(bool, map(eq, before.prompt, plan.prompt)))
