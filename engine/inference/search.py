"""Finding the most likely continuations: beam search, and an exact search that can prove its answer.

Both maximise the model's summed logprob. A result has the full length or ends with end-of-text.
Under a constraint it must end with end-of-text, after a text that fits.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import Figures, Floats, Tokens, largest
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.prefix import Prefix
from tokenwalk.engine.sampling.declaration import Context
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import permitted
from tokenwalk.engine.text.numbers import counted
from tokenwalk.models.model import Unknown
from tokenwalk.models.text.vocabulary import Ids


class Found(NamedTuple):
    tokens: Ids
    logprob: float


class SearchState(NamedTuple):
    """The state of a search after a model pass."""

    results: list[Found]  # best first
    explored: int  # nodes
    bound: float | None = None  # no unexplored continuation has a higher logprob; None where that is not tracked
    proved: bool | None = False  # None under a server, which hides most tokens

    @property
    def open_bound(self) -> float | None:
        return None if self.proved else self.bound

    @property
    def mass(self) -> float:
        return math.fsum(math.exp(found.logprob) for found in self.results)


def _best_first(found: Found) -> tuple[float, Ids]:
    return -found.logprob, found.tokens


class _Best:
    """The n best finished continuations so far."""

    def __init__(self, n: int) -> None:
        self.n = n
        self.results: list[Found] = []

    @property
    def floor(self) -> float:
        """What a continuation must beat to get in."""
        return self.results[-1].logprob if len(self.results) == self.n else -math.inf

    def add(self, found: list[Found]) -> None:
        if found:
            merged = {result.tokens: result for result in found + self.results}
            self.results = sorted(merged.values(), key=_best_first)[: self.n]


class _Children(NamedTuple):
    parent: Ids
    tokens: Tokens
    scores: Floats


class Constraint(NamedTuple):
    """The regex or schema of a sampler, which holds for what follows the first `prompt_length` tokens."""

    sampler: Sampler
    prompt_length: int


class _Space(NamedTuple):
    """The continuations to search among."""

    predictor: Predictor
    prompt: Prefix
    length: int
    constraint: Constraint | None

    def scores(self, nodes: list[Found]) -> Iterator[tuple[Found, Floats]]:
        """Each node, with the summed logprob of every one of its children; -inf for one that is not allowed."""
        paths = [self.prompt.plus(*node.tokens) for node in nodes]
        for node, path, distribution in zip(nodes, paths, self.predictor.after_each(paths, cache=False), strict=True):
            if not node.tokens and (distribution.borrowed or not distribution.seen):
                raise Unknown(distribution.caveat)
            scores = np.minimum(distribution.logprobs(), 0) + node.logprob
            if self.constraint and self.constraint.sampler.constraints:
                sampler, prompt_length = self.constraint
                vocabulary = self.predictor.vocabulary
                scores[~permitted(sampler, Context(path, prompt_length, vocabulary))] = -np.inf
                if len(node.tokens) + 1 == self.length:
                    scores[~np.isin(np.arange(len(scores)), list(vocabulary.ends))] = -np.inf
            yield node, scores


def _expand(space: _Space, nodes: list[Found], best: _Best, most: int) -> list[_Children]:
    """Give `best` the nodes' finished children, and return up to `most` unfinished ones each that could still win."""
    ends = list(space.predictor.vocabulary.ends)
    children = []
    for node, scores in space.scores(nodes):
        last = len(node.tokens) + 1 == space.length
        tokens = np.flatnonzero(scores > best.floor)
        finished = tokens[largest(scores[tokens], best.n)].tolist() if last else ends
        best.add([Found((*node.tokens, t), float(scores[t])) for t in finished if scores[t] > best.floor])
        if not last:
            tokens = tokens[~np.isin(tokens, ends)]
            tokens = tokens[largest(scores[tokens], most)] if len(tokens) > most else tokens
            children.append(_Children(node.tokens, tokens, scores[tokens]))
    return children


def _check_room(predictor: Predictor, prompt_length: int, length: int) -> None:
    """Refuse a search that would pass the context, since its results and its proof would be for a shorter length."""
    if not predictor.can_follow(prompt_length):
        raise predictor.too_long(prompt_length)
    if not predictor.can_follow(prompt_length + length - 1):
        raise predictor.too_long(prompt_length + length, f"the text and a continuation of {length:,} have")


def beam_search(
    predictor: Predictor, prompt: Sequence[int], length: int, n: int, beams: int, constraint: Constraint | None = None
) -> Iterator[SearchState]:
    """As in transformers, a continuation that ends early counts only if it is among its step's `beams` best."""
    _check_room(predictor, len(prompt), length)
    space = _Space(predictor, Prefix.of(prompt), length, constraint)
    best, live, explored = _Best(n), [Found((), 0.0)], 0
    ends, batch = predictor.vocabulary.ends, predictor.model.batch
    proved = None if predictor.model.can.partial else False
    while live:
        last = len(live[0].tokens) + 1 == length
        most = n if last else beams * (1 + len(ends))  # enough to fill the beams with those that go on
        grown: list[Found] = []
        for first in range(0, len(live), batch):
            nodes = live[first : first + batch]
            for node, scores in space.scores(nodes):
                tokens = largest(scores, min(most, n if last else beams + len(ends))).tolist()
                grown += [Found((*node.tokens, t), float(scores[t])) for t in tokens if scores[t] > best.floor]
            grown = sorted(grown, key=_best_first)[:most]
            explored += len(nodes)
            if last or first + batch >= len(live):
                best.add(grown if last else [node for node in grown[:beams] if node.tokens[-1] in ends])
            yield SearchState(best.results, explored, None, proved)
        live = [] if last else [node for node in grown if node.tokens[-1] not in ends and node.logprob > best.floor]
        del live[beams:]


def exact_search(
    predictor: Predictor, prompt: Sequence[int], length: int, n: int, budget: int, constraint: Constraint | None = None
) -> Iterator[SearchState]:
    """Best-first search. A further token can only lower a logprob, so a node's own is a bound on all below it.

    A narrow beam search goes first, outside the budget, so that there are results to show and to prune by.
    """
    space = _Space(predictor, Prefix.of(prompt), length, constraint)
    best, complete = _Best(n), not predictor.model.can.partial
    for outcome in beam_search(predictor, space.prompt, length, n, min(max(n, 4), 16), constraint):
        best.results = outcome.results
        yield outcome._replace(explored=0, bound=0.0 if complete else None)

    # The frontier is three arrays, and never holds more nodes than the budget could still explore.
    parents: list[Ids] = []
    parent, token, scores = np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0)
    nodes, explored, dropped = [Found((), 0.0)], 0, -math.inf
    while nodes:
        explored += len(nodes)
        room = budget - explored
        children = _expand(space, nodes, best, room + 1)  # one more, for the bound
        parent = np.concatenate([parent, *(np.full(len(c.tokens), len(parents) + i) for i, c in enumerate(children))])
        token = np.concatenate([token, *(c.tokens for c in children)])
        scores = np.concatenate([scores, *(c.scores for c in children)])
        parents += [c.parent for c in children]

        order = largest(scores, room + 1)
        order = order[scores[order] > best.floor]
        if len(order) > room:
            dropped, order = max(dropped, float(scores[order[room]])), order[:room]
        bound = max(dropped, float(scores[order[0]]) if len(order) else -math.inf)
        now, later = order[: predictor.model.batch], order[predictor.model.batch :]
        nodes = [Found((*parents[parent[i]], int(token[i])), float(scores[i])) for i in now]
        parent, token, scores = parent[later], token[later], scores[later]
        if complete:
            yield SearchState(best.results, explored, bound, bound <= best.floor)
        else:
            yield SearchState(best.results, explored, None, None)


def expand(predictor: Predictor, prompt: Sequence[int], depth: int, width: int) -> Iterator[list[tuple[Ids, Figures]]]:
    """The `width` likeliest tokens after every node down to `depth`, as paths from the prompt, parents first."""
    level: list[Ids] = [()]
    batch, start = predictor.model.batch, Prefix.of(prompt)
    for _ in range(depth):
        below: list[Ids] = []
        for first in range(0, len(level), batch):
            paths = level[first : first + batch]
            distributions = predictor.after_each([start.plus(*path) for path in paths], cache=False)
            grown = [
                ((*path, token), distribution.figures(token))
                for path, distribution in zip(paths, distributions, strict=True)
                for token in distribution.top(width)
            ]
            below += [path for path, _ in grown if path[-1] not in predictor.vocabulary.ends]
            yield grown
        level = below


def verdict(outcome: SearchState) -> str:
    """How far the results can be trusted, in words."""
    nodes = counted(outcome.explored, "node")
    if outcome.proved is None:
        return f"unknown whether best, as a server hides most tokens ({nodes})"
    if outcome.proved and not outcome.results:
        return f"proved that nothing fits within this length, after {nodes}"
    if outcome.proved:
        return f"proved best after {nodes}"
    if outcome.bound is None:
        return f"beam search, so not proved best ({nodes})"
    return f"not proved after {nodes}: others could reach logprob {outcome.bound:.2f}"
