"""What a sampler does to one distribution, stage by stage. Draws and every view read this same record."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import Distribution, Floats
from tokenwalk.engine.prefix import Prefix
from tokenwalk.engine.sampling import grammar
from tokenwalk.engine.sampling.column import Column
from tokenwalk.engine.sampling.declaration import Blocked, Context, Faulty, Stage
from tokenwalk.engine.sampling.draw import case_path, draw
from tokenwalk.engine.sampling.presets import PRESETS
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.stages import log_softmax
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.model import Backend


class Text(NamedTuple):
    """The text so far. Penalties count it, and a constraint holds for what follows its prompt."""

    ids: Sequence[int]
    prompt_length: int
    case: str | None = None  # with a case's id, the noise of a draw depends on that in place of the prompt

    def draw(self, column: Column, seed: int, stream: int) -> int:
        """Draw the token that follows this text from the column's survivors."""
        path = self.ids if self.case is None else case_path(self.case, self.ids[self.prompt_length :])
        return draw(column.values, seed, path, stream, column.tokens)


class _Side(NamedTuple):
    """One way that the coins of the stages that run by chance can have fallen."""

    chance: float
    column: Column


class Trace:
    """The logits after each stage. Making one raises `Faulty` if a user's own stage fails."""

    def __init__(self, distribution: Distribution, sampler: Sampler, text: Text) -> None:
        distribution.check()
        self.distribution, self.sampler = distribution, sampler
        self._ids, self._prompt_length, self._case = Prefix.of(text.ids), text.prompt_length, text.case
        self.blocked: str | None = None  # why no token can be drawn here
        # The list that a server or a recording gives is a top-k stage that has run before ours.
        partial = distribution.unseen is not None
        first = ("top-k", f"top-k {distribution.seen} (listed)") if partial else ("model", "model")
        self.columns = [Column(*first, len(distribution.logits), distribution.logits.astype(np.float64))]
        sides = [_Side(1, self.columns[0])]
        for name in sampler.active:
            try:
                sides = [after for side in sides for after in self._run(sampler.stage(name), side) if after.column.kept]
            except Blocked as error:
                sides, self.blocked = [], str(error)
            except Faulty as error:
                sampler.faults[name] = str(error)
                raise
            if not sides and not self.blocked:
                self.blocked = f"{name} allows none of the {'listed ' * partial}tokens that could come here"
            self.columns.append(self._mixture(name, sides))
        self.final = self.columns[-1]
        self._drawn: dict[int, int] = {}  # by stream. The app works out a draw before its key comes.

    @cached_property
    def context(self) -> Context:
        assert self.distribution.vocabulary
        return Context(self._ids, self._prompt_length, self.distribution.vocabulary)

    def _run(self, stage: Stage, side: _Side) -> list[_Side]:
        before, arguments = side.column, self.sampler.arguments(stage.name)
        chance = arguments.pop(0) if stage.by_chance else 1
        if stage.reads == "context":
            arguments.append(PRESETS[self.sampler.preset].context_for(stage.name, self.context))
        logits, tokens = (before.values, before.tokens) if stage.reads == "survivors" else (before.logits, None)
        title = self.sampler.describe(stage.name)
        after = Column(stage.name, title, before.size, stage.apply(logits, *arguments), tokens)
        if chance == 1 or after.kept == before.kept:  # a stage that runs by chance only ever removes
            return [_Side(side.chance, after)]
        return [_Side(side.chance * chance, after), _Side(side.chance * (1 - chance), before)]

    def _mixture(self, stage: str, sides: list[_Side]) -> Column:
        """Each token's chance over all the ways that the coins can fall, so that one draw serves for them too."""
        if len(sides) == 1 and sides[0].column.stage == stage:
            return sides[0].column
        size = self.columns[0].size
        logits = np.full(size, -np.inf)
        for chance, column in sides:
            logprobs = math.log(chance) + log_softmax(column.values)
            logits[column.tokens] = np.logaddexp(logits[column.tokens], logprobs)
        return Column(stage, self.sampler.describe(stage), size, logits)

    def draw(self, stream: int) -> int:
        if self.blocked:
            raise Blocked(f"Nothing can be drawn: {self.blocked}.")
        if stream not in self._drawn:
            text = Text(self._ids, self._prompt_length, self._case)
            self._drawn[stream] = text.draw(self.final, self.sampler.seed, stream)
        return self._drawn[stream]

    def logprob(self, token: int) -> float:
        """The log of the token's chance of being drawn."""
        return self.final.logprob(token)

    def removed_by(self, token: int) -> str | None:
        """None for a survivor, and for a token that the model itself gives no chance."""
        column = next((column for column in self.columns if token not in column), None)
        impossible = column is self.columns[0] and self.distribution.unseen is None
        return None if column is None or impossible else column.stage

    @cached_property
    def _probabilities(self) -> Floats:
        probabilities = np.exp(self.distribution.logprobs())
        return probabilities / probabilities.sum() if self.distribution.unseen is None else probabilities

    def mass_kept(self, column: Column) -> float | None:
        """The share of the model's own probability that the column's survivors hold."""
        if self.distribution.borrowed:
            return None
        if column.kept == self.columns[0].kept and self.distribution.unseen is None:
            return 1.0
        return min(float(self._probabilities[column.tokens].sum()), 1.0)

    @cached_property
    def allowed(self) -> float | None:
        """The log of the share of the model's own probability that the constraints allow, wherever they stand.

        None without one, inside the prompt, and under a server, which hides most of the tokens that they allow.
        """
        if not self.sampler.constraints or self.distribution.unseen is not None or len(self._ids) < self._prompt_length:
            return None
        try:
            logprobs = self.distribution.logprobs()[permitted(self.sampler, self.context)]
        except Blocked:
            return -math.inf
        peak = float(logprobs.max(initial=-np.inf))
        return peak if peak == -math.inf else min(peak + math.log(np.exp(logprobs - peak).sum()), 0.0)

    @property
    def kept(self) -> int | None:
        """How many tokens survive; unknown where only a server's cut has limited them."""
        seen, partial = self.distribution.seen, self.distribution.unseen is not None
        uncut = partial and self.final.kept == seen < self.final.size and self.sampler.value("top-k") != seen
        return None if uncut else self.final.kept


def permitted(sampler: Sampler, context: Context) -> grammar.Mask:
    """The tokens that all of the sampler's constraints allow. It must have one."""
    masks = [grammar.allowed(name, sampler.value(name), context) for name in sampler.constraints]
    return np.logical_and.reduce(masks)  # type: ignore[no-any-return]


def _objection(sampler: Sampler, stage: str, model: Backend) -> InputError | None:
    """Why the stage cannot run on this model."""
    if stage in grammar.CONSTRAINTS:
        try:
            grammar.grammar(stage, sampler.value(stage))
        except InputError as error:
            return error
    if stage == "repetition-penalty" and not model.can.raw_logits:
        return InputError("repetition-penalty needs raw logits, and this model gives only logprobs")
    name = "dynatemp-range" if stage == "temperature" else stage
    if name in ("top-n-sigma", "dynatemp-range") and sampler.value(name) and (top := model.can.top):
        earlier = sampler.active[: sampler.active.index(stage)]
        if "top-k" not in earlier or sampler.value("top-k") > top:
            return InputError(f"{name} needs more than a server's top {top}, unless a top-k within that runs before it")
    return None


def check_sampler(sampler: Sampler, model: Backend) -> None:
    model.vocabulary.check((token for token, _ in sampler.biases), Option("logit_bias"))
    for stage in sampler.active:
        if error := _objection(sampler, stage, model):
            raise error


def usable(sampler: Sampler, model: Backend) -> tuple[Sampler, list[str]]:
    """The settings less what has failed or cannot run on this model, and a notice of each such thing."""
    size, notices = len(model.vocabulary), []
    for stage, fault in list(sampler.faults.items()):
        notices.append(f"{fault[0].upper()}{fault[1:]}, so it is switched off.")
        sampler = sampler.without(stage)
    for token in [token for token, _ in sampler.biases if token >= size]:
        sampler = sampler.with_bias(token, 0)
        notices.append(f"The logit bias of id {token} is dropped: the ids are 0 to {size - 1}.")
    for stage in sampler.active:
        if error := _objection(sampler, stage, model):
            sampler = sampler.reset("dynatemp-range") if stage == "temperature" else sampler.without(stage)
            notices.append(f"A stage is switched off: {error}.")
    return sampler, notices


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
    order = source.tokens[np.argsort(-source.values)]
    probabilities = np.exp(source.logprobs[order])
    running, alive = np.cumsum(probabilities), trace.final.logits[order] > -np.inf
    ranks = np.minimum(np.geomspace(1, len(order) + 1, count, endpoint=False).astype(int), len(order)).tolist()
    points = [
        Point(rank, float(probabilities[rank - 1] / probabilities[0]), float(running[rank - 1]), bool(alive[rank - 1]))
        for rank in ranks
    ]
    last = int(np.flatnonzero(alive).max(initial=-1)) + 1
    return Curve(source.title, points, sum(rank <= last for rank in ranks) if cutting else None)
