"""Finding a cause: a small set of parts whose deletion takes away most of what the prompt gives the target.

Deleting one part at a time misses a fact that is stated twice, since either statement will do. So each part is also
tried alone. Those that suffice alone are deleted together; failing that, those that rank best by both figures.
"""

import math
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

P = TypeVar("P")
T = TypeVar("T")

MOST_PARTS = 5  # in a cause
LEAST_EFFECT = math.log(3)
ENOUGH, _AT_LEAST = 2 / 3, 1 / 2  # shares of the effect of deleting everything
_SUFFICES = 1 / 2  # of that effect, given back by a part alone
_CONFIRMS = 1 / 3  # of that effect, taken away with all such parts. A question by itself may give much of the rest.
CERTAIN = 100.0  # the effect that stands for making the target impossible


def most_experiments(parts: int) -> int:
    """Return how many deletions one search tries at most, besides each part's own."""
    return 2 + parts + 2 * (min(MOST_PARTS, parts) - 1)


def find_cause(
    parts: Sequence[P],
    measure: Callable[[list[frozenset[P]]], Generator[T, None, list[float]]],
    *,
    is_quick: bool = False,
) -> Generator[T, None, frozenset[P] | None]:
    """Return the cause, if a small set is one. `measure` gives the effects of deletions, and may yield progress.

    A search that `is_quick` ends at once if one part's deletion is enough, and tries no part alone.
    """

    def effects(deletions: list[frozenset[P]]) -> Generator[T, None, list[float]]:
        return [max(min(effect, CERTAIN), -CERTAIN) for effect in (yield from measure(deletions))]

    everything = frozenset(parts)
    total, *own = yield from effects([everything, *(frozenset([part]) for part in parts)])
    if total < LEAST_EFFECT:
        return None
    needed = max(ENOUGH * total, LEAST_EFFECT)
    strongest = frozenset([parts[own.index(max(own))]])
    if is_quick and max(own) >= needed:
        return strongest
    alone = yield from effects([everything - {part} for part in parts])
    sufficing = frozenset(part for part, lost in zip(parts, alone, strict=True) if total - lost >= _SUFFICES * total)
    if 0 < len(sufficing) <= MOST_PARTS:
        (together,) = yield from effects([sufficing])
        if together >= max(_CONFIRMS * total, len(sufficing) * LEAST_EFFECT, *own):
            return sufficing
    if max(own) >= needed:
        return strongest
    ranked = sorted(range(len(parts)), key=lambda at: alone[at] - own[at])
    tried: dict[frozenset[P], float] = {}
    for size in range(1, min(MOST_PARTS, len(parts)) + 1):
        chosen = frozenset(parts[at] for at in ranked[:size])
        (tried[chosen],) = yield from effects([chosen])
        if tried[chosen] >= needed:
            break
    else:
        needed = max(_AT_LEAST * total, LEAST_EFFECT)
    cause = next((chosen for chosen, effect in tried.items() if effect >= needed), None)
    for at in reversed(ranked[: len(cause) - 1] if cause else ()):  # a part may rank high, and yet not be needed
        assert cause
        if (yield from effects([smaller := cause - {parts[at]}]))[0] >= needed:
            cause = smaller
    return cause
