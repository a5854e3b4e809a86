"""The shape of a distribution: sorted, summed, and cut. Ranks are spaced by their logarithm, so any cut shows."""

from typing import NamedTuple

import numpy as np

from tokenwalk.engine.sampling.trace import Trace


class Point(NamedTuple):
    rank: int
    height: float  # its probability, as a share of the top one
    running: float  # the sum down to this rank
    survives: bool


class Curve(NamedTuple):
    source: str  # the stage whose output is drawn
    points: list[Point]
    cut: int | None  # the first point past the last survivor


def curve_of(trace: Trace, count: int) -> Curve:
    """The distribution that the last cutting stage was given, since that is the sum which top-p looks at."""
    columns = trace.columns
    cutting = [index for index in range(1, len(columns)) if columns[index].kept < columns[index - 1].kept]
    source = columns[cutting[-1] - 1] if cutting else trace.final
    order = np.argsort(-source.logits)[: source.kept]
    probabilities = np.exp(source.logprobs[order])
    running, alive = np.cumsum(probabilities), trace.final.logits[order] > -np.inf
    ranks = np.minimum(np.geomspace(1, len(order) + 1, count, endpoint=False).astype(int), len(order)).tolist()
    points = [
        Point(rank, float(probabilities[rank - 1] / probabilities[0]), float(running[rank - 1]), bool(alive[rank - 1]))
        for rank in ranks
    ]
    last = int(np.flatnonzero(alive)[-1]) + 1
    return Curve(source.title, points, sum(rank <= last for rank in ranks) if cutting else None)
