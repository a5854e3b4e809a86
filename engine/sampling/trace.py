"""What a sampler does to one distribution, stage by stage. Draws and every view read this same record."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import BITS, Distribution, Floats, Tokens
from tokenwalk.engine.sampling.sampler import PRESETS, Sampler
from tokenwalk.engine.sampling.stages import BIAS, STAGES, Counts, log_softmax
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.model import Model


class Column:
    """The logits after one stage."""

    def __init__(self, stage: str, title: str, logits: Floats) -> None:
        self.stage, self.title, self.logits = stage, title, logits

    @cached_property
    def logprobs(self) -> Floats:
        return log_softmax(self.logits)

    def logprob(self, token: int) -> float:
        return float(self.logprobs[token])

    @cached_property
    def peak(self) -> float:
        """The largest logprob."""
        return float(self.logprobs.max())

    @cached_property
    def kept(self) -> int:
        return int(np.count_nonzero(self.logits > -np.inf))

    @cached_property
    def entropy(self) -> float:
        alive = self.logprobs[self.logprobs > -np.inf]
        return abs(float((np.exp(alive) * alive).sum())) / BITS


class Text(NamedTuple):
    """The text so far, which penalties count."""

    ids: Sequence[int] | Tokens
    prompt_length: int


def check_usable(sampler: Sampler, raw_logits: bool) -> None:
    if not raw_logits and "repetition-penalty" in sampler.active:
        raise InputError("repetition-penalty needs raw logits, which a server does not give; switch it off")


def check_sampler(sampler: Sampler, model: Model) -> None:
    model.vocabulary.check((token for token, _ in sampler.biases), Option("logit_bias"))
    check_usable(sampler, model.can.raw_logits)


class Trace:
    def __init__(self, distribution: Distribution, sampler: Sampler, text: Text) -> None:
        self.distribution, self.sampler = distribution, sampler
        logits = distribution.logits.astype(np.float64)
        partial = distribution.unseen is not None
        check_usable(sampler, not partial)
        # A server's top N is a top-k stage that has run before ours.
        first = ("top-k", f"top-k {distribution.seen} (server)") if partial else ("model", "model")
        self.columns = [Column(*first, logits)]
        for name in sampler.active:
            stage = STAGES[name]
            value = dict(sampler.biases) if name == BIAS else sampler.value(name)
            counts = [_counts(text, name, sampler, len(logits))] if stage.counts else []
            logits = stage.apply(logits, value, *counts)
            self.columns.append(Column(name, sampler.describe(name), logits))
        self.final = self.columns[-1]

    def logprob(self, token: int) -> float:
        """The log of the token's chance of being drawn."""
        return self.final.logprob(token)

    def removed_by(self, token: int) -> str | None:
        return next((column.stage for column in self.columns if column.logits[token] == -math.inf), None)

    def mass_kept(self, column: Column) -> float:
        """The share of the model's own probability that the column's survivors hold."""
        probabilities = np.exp(self.distribution.logprobs())
        # Dividing by the sum makes all of it exactly 1.
        whole = float(probabilities.sum()) if self.distribution.unseen is None else 1.0
        return min(float(probabilities[column.logits > -np.inf].sum()) / whole, 1.0)

    @property
    def kept(self) -> int | None:
        """How many tokens survive; unknown where only a server's cut has limited them."""
        seen = self.distribution.seen
        uncut = self.final.kept == seen < len(self.final.logits) and self.sampler.value("top-k") != seen
        return None if uncut else self.final.kept


def _counts(text: Text, stage: str, sampler: Sampler, size: int) -> Counts:
    preset = PRESETS[sampler.preset]
    ids = text.ids[text.prompt_length :] if stage in preset.generated_only else text.ids
    return np.bincount(np.asarray(ids[-preset.last :] if preset.last else ids, np.intp), minlength=size)


class Point(NamedTuple):
    rank: int
    height: float  # its probability, as a share of the top one
    running: float  # the sum down to this rank
    survives: bool


class Curve(NamedTuple):
    """A distribution sorted, summed and cut. Ranks are spaced by their logarithm, so that any cut shows."""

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
