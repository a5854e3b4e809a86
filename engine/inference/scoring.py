"""How likely a given text is, token by token and as a whole."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import Distribution, Figures
from tokenwalk.engine.inference.predictor import READ_ROWS, Predictor
from tokenwalk.engine.prefix import Prefix
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text, Trace
from tokenwalk.models.text.vocabulary import Ids


class Passage(NamedTuple):
    """The tokens of `ids` from `first` on, which are to be scored."""

    ids: Sequence[int]
    first: int
    prompt_length: int


class Score(NamedTuple):
    figures: Figures
    removed_by: str | None
    alternatives: tuple[tuple[int, float | None], ...] = ()  # the likeliest tokens in its place, with their logprobs
    allowed: float | None = None  # the log of the share of the probability that a constraint allowed there


FIRST_TOKEN = Score(Figures(None, None, None), None)


class Total(NamedTuple):
    """A sum of logprobs, which is unknown if any of them is."""

    logprob: float | None
    tokens: int

    @property
    def mean(self) -> float | None:
        return None if self.logprob is None or not self.tokens else self.logprob / self.tokens

    @property
    def perplexity(self) -> float | None:
        return None if self.mean is None or self.mean < -700 else math.exp(-self.mean)


def total(logprobs: Iterable[float | None]) -> Total:
    terms = list(logprobs)
    known = [term for term in terms if term is not None]
    return Total(math.fsum(known) if len(known) == len(terms) else None, len(terms))


def alternatives(distribution: Distribution, count: int) -> tuple[tuple[int, float | None], ...]:
    return tuple((token, distribution.logprob(token)) for token in distribution.top(count)) if count else ()


def score(
    predictor: Predictor,
    passages: Sequence[Passage],
    sampler: Sampler,
    *,
    top: int = 0,
    rows: int = READ_ROWS,
    stride: int | None = None,
) -> Iterator[Score]:
    """A score for each token of each passage, in order. No distribution outlives its batch."""
    distributions = predictor.read(((ids, max(first, 1)) for ids, first, _ in passages), rows, stride)
    for ids, first, prompt_length in passages:
        history = Prefix.of(ids)
        for index in range(first, len(ids)):
            if index == 0:
                yield FIRST_TOKEN
                continue
            distribution, token, removed_by, allowed = next(distributions), ids[index], None, None
            if distribution.seen and (sampler.active or distribution.unseen is not None):
                trace = Trace(distribution, sampler, Text(history.upto(index), prompt_length))
                removed_by, allowed = trace.removed_by(token), trace.allowed
            yield Score(distribution.figures(token), removed_by, alternatives(distribution, top), allowed)


class Phrase(NamedTuple):
    text: str
    ids: Ids
    logprob: float | None
    share: float | None  # among the phrases given


def score_phrases(
    predictor: Predictor, questions: Sequence[tuple[Sequence[int], Sequence[str]]], *, special: bool = False
) -> Iterator[list[Phrase]]:
    """For each (prompt, phrases): the phrases as continuations of the prompt, in their order."""
    prompts = [Prefix.of(prompt or (predictor.vocabulary.start,)) for prompt, _ in questions]
    encoded = [
        [predictor.vocabulary.encode_after(prompt[-2:], text, special=special) for text in texts]
        for prompt, (_, texts) in zip(prompts, questions, strict=True)
    ]
    passages = [Passage(p.plus(*ids), len(p), 0) for p, own in zip(prompts, encoded, strict=True) for ids in own]
    scores = score(predictor, passages, Sampler(), rows=64)
    for (_, texts), own in zip(questions, encoded, strict=True):
        sums = [total(next(scores).figures.logprob for _ in ids).logprob for ids in own]
        known = [logprob for logprob in sums if logprob is not None]
        possible = len(known) == len(sums) and any(logprob > -math.inf for logprob in known)
        whole = float(np.logaddexp.reduce(known)) if possible else None
        yield [
            Phrase(text, ids, logprob, None if whole is None or logprob is None else math.exp(logprob - whole))
            for text, ids, logprob in zip(texts, own, sums, strict=True)
        ]
