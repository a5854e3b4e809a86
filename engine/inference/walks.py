"""Drawing whole walks, many at a time over their shared prefix."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol

from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.inference.batching import batches
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import Score, Total, alternatives, total
from tokenwalk.engine.prefix import Prefix
from tokenwalk.engine.sampling.column import Column
from tokenwalk.engine.sampling.declaration import Context
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.shortcut import Shortcut
from tokenwalk.engine.sampling.trace import Text, Trace
from tokenwalk.models.text.vocabulary import Ids, Vocabulary

GREEDY = Sampler().with_value("temperature", 0)


class Survivors(NamedTuple):
    """What a sampler leaves to draw from at one place."""

    column: Column | None  # None if nothing can be drawn
    obstacle: str | None = None  # why not
    allowed: float | None = None  # the log of the share of probability that a constraint allows


@dataclass(frozen=True, eq=False)
class Plan:
    """What the walks from one place share."""

    text: Text
    sampler: Sampler
    length: int
    stops: Sequence[str] = ()
    top: int = 0  # how many alternatives to note for each token
    chances: bool = False  # whether to work out each walk's `chance`

    @cached_property
    def prompt(self) -> Prefix:
        return Prefix.of(self.text.ids)

    @cached_property
    def shortcut(self) -> Shortcut:
        return Shortcut(self.sampler)

    def walk(self, stream: int) -> "Walk":
        return Walk(stream, plan=self)

    def survivors(
        self, path: Prefix, distribution: Distribution, draw: Callable[[Column], int] | None = None
    ) -> Survivors:
        """Run the sampler on the distribution after `path`. With `draw`, only the token that it picks need be kept."""
        assert distribution.vocabulary
        context = Context(path, self.text.prompt_length, distribution.vocabulary)
        if (final := self.shortcut.final(distribution, context, draw)) is not None:
            return Survivors(final)
        if not distribution.seen:
            return Survivors(None, distribution.caveat)
        trace = Trace(distribution, self.sampler, self.text._replace(ids=path))
        return Survivors(None, trace.blocked) if trace.blocked else Survivors(trace.final, None, trace.allowed)


_UNPLANNED = Plan(Text((), 0), Sampler(), 0)


@dataclass
class Walk:
    stream: int
    tokens: list[int] = field(default_factory=list)
    scores: list[Score] = field(default_factory=list)
    data: bytearray = field(default_factory=bytearray)  # its text: no end-of-text, and cut at a stop string
    finish: str | None = None  # "stop", "length" or "blocked"
    full: bool = False  # it ended with "length" because it filled the context, short of the length asked for
    obstacle: str | None = None  # why it is blocked
    chance: float = 0.0  # the log of the sampler's probability of its drawn tokens
    # Under a constraint:
    fits: bool | None = None  # whether it reached end-of-text, which is allowed only after a text that fits
    allowed: float | None = None  # the log of the product of the shares of probability that were allowed
    rows: float = field(default=0.0, repr=False, compare=False)  # of passes; walks that are still alike share a row
    plan: Plan = field(default=_UNPLANNED, repr=False, compare=False)

    def add(self, token: int, vocabulary: Vocabulary, length: int, stops: Sequence[str]) -> None:
        self.tokens.append(token)
        if token in vocabulary.ends or _append(self.data, vocabulary.pieces[token], [stop.encode() for stop in stops]):
            self.finish = "stop"
        elif len(self.tokens) == length:
            self.finish = "length"

    def end_if_full(self, predictor: Predictor) -> None:
        """End the walk if it has reached its plan's length, or the end of the model's context."""
        plan, size = self.plan, len(self.tokens)
        if not self.finish and (size >= plan.length or not predictor.can_follow(len(plan.prompt) + size)):
            self.finish, self.full = "length", size < plan.length
            self.fits = False if plan.sampler.constraints else None

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @property
    def total(self) -> Total:
        return total(score.figures.logprob for score in self.scores)


class Rider(Protocol):
    """Other work that shares the passes of walks, so that the model need not read their prompts again."""

    def wanted(self) -> list[Prefix]:
        """The texts that it adds to the next pass."""
        ...

    def take(self, distributions: Sequence[Distribution]) -> None:
        """Receive what follows each of those texts."""

    def watch(self, walk: Walk, distribution: Distribution, survivors: Survivors) -> None:
        """See the place that this walk is about to leave. It may be called from several threads at once."""


def draw_walks(
    predictor: Predictor, text: Text, sampler: Sampler, walks: Iterable[Walk], length: int, **options: Any
) -> Iterator[list[Walk]]:
    """`draw_planned`, for walks from one place. The options are a `Plan`'s."""
    plan = Plan(text, sampler, length, **options)

    def planned(walk: Walk) -> Walk:
        walk.plan = plan
        return walk

    return draw_planned(predictor, map(planned, walks))


def draw_planned(predictor: Predictor, walks: Iterable[Walk], rider: Rider | None = None) -> Iterator[list[Walk]]:
    """Grow each walk by its plan until it ends, yielding after every step those that grew or ended.

    Each is taken from `walks` only when there is room for it, and let go once it has ended. It may have tokens
    already, which its length counts; and the caller may end it between two steps, by setting its `finish`.
    The steps go on after the last walk for as long as the `rider` wants rows.
    """
    model, vocabulary = predictor.model, predictor.vocabulary

    def step(place: tuple[list[Walk], Prefix, Distribution]) -> None:
        group, path, distribution = place
        plan = group[0].plan
        constrained, text = bool(plan.sampler.constraints), plan.text._replace(ids=path)
        only_draw = partial(text.draw, seed=plan.sampler.seed, stream=group[0].stream)
        survivors = plan.survivors(path, distribution, None if plan.chances or len(group) > 1 else only_draw)
        if rider:
            rider.watch(group[0], distribution, survivors)
        final, obstacle, allowed = survivors
        if final is None:
            for walk in group:
                walk.finish, walk.obstacle = "blocked", obstacle
                walk.fits = False if constrained else None
            return
        for walk in group:
            token = text.draw(final, plan.sampler.seed, walk.stream)
            walk.add(token, vocabulary, plan.length, plan.stops)
            walk.scores.append(Score(distribution.figures(token), None, alternatives(distribution, plan.top)))
            walk.chance += final.logprob(token) if plan.chances else 0.0
            walk.fits = token in vocabulary.ends if constrained else None
            walk.allowed = None if allowed is None else (walk.allowed or 0) + allowed
            walk.end_if_full(predictor)

    def admitted() -> Iterator[Walk]:
        """All of a plan's walks start from its prompt, so that is cached. A local model reads it in their pass."""
        plan = None
        for walk in walks:
            if walk.plan is not plan and (plan := walk.plan).length and (walk.tokens or not predictor.local):
                predictor.after(plan.prompt).check()
            yield walk

    def advance(live: list[Walk]) -> None:
        groups: dict[tuple[Plan, Ids], list[Walk]] = {}
        for walk in live:
            walk.end_if_full(predictor)  # it may have come with tokens
            if not walk.finish:
                groups.setdefault((walk.plan, tuple(walk.tokens)), []).append(walk)
        paths = [plan.prompt.plus(*tokens) for plan, tokens in groups]
        riding = rider.wanted() if rider else []
        distributions = predictor.after_each(paths + riding, cache=False)
        places = list(zip(groups.values(), paths, distributions[: len(paths)], strict=True))
        for group, path, distribution in places:
            if not group[0].tokens:
                predictor.remember(path, distribution)
            for walk in group:
                walk.rows += 1 / len(group) if predictor.local else 1
        has_grown = any(tokens for _, tokens in groups)  # a prompt's own distribution may take no pass
        if predictor.local and len(live) + len(riding) > 1 and (has_grown or riding):
            predictor.local.focus()
        # The shortcut is mostly one long call for noise. A trace makes many short ones, under Python's lock.
        if all(plan.shortcut.serves for plan, _ in groups):
            predictor.across_cores(step, places)
        else:
            for place in places:
                step(place)
        if rider:
            rider.take(distributions[len(paths) :])

    room = sys.maxsize if model.can.costly else model.room  # a server's cache is its own business
    for live in batches(admitted(), predictor.local.walks if predictor.local else model.batch, room):
        advance(live)
        yield live
    while rider and rider.wanted():
        advance([])
        yield []


def _append(data: bytearray, piece: bytes, endings: Sequence[bytes]) -> bool:
    """Add the piece, and cut the text at the earliest stop string that it completes."""
    before = len(data)
    data += piece
    found = [at for ending in endings if (at := data.find(ending, max(0, before - len(ending) + 1))) >= 0]
    if found:
        del data[min(found) :]
    return bool(found)


def merit(whole: Total, *, mean: bool = False) -> float:
    """What best of N ranks by."""
    value = whole.mean if mean else whole.logprob
    return float("-inf") if value is None else value


def greedy_under(sampler: Sampler) -> Sampler:
    """The sampler that takes the model's own top token, among those that this one's constraints allow."""
    saved = sampler.saved()
    return GREEDY.updated({name: saved[name] for name in sampler.constraints})
