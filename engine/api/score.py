"""`score`: how likely a text is."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from tokenwalk.engine.analysis import scoring
from tokenwalk.engine.analysis.scoring import Passage, Total
from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.prompt import Prompt
from tokenwalk.engine.sampling.keywords import sampler_from
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.vocabulary import Vocabulary

from . import notebook
from .handle import Handle, warn
from .options import Options, manner_of, prompt_of, seam_faults, text_of
from .result import ModelResult, Scored, Token, figure, flat, made_by, scored, token, unlisted


@dataclass(frozen=True, kw_only=True)
class ScoredToken(Scored, Token):
    offset: int
    rank: int | None
    removed_by: str | None
    first: bool = unlisted()  # of all, so that nothing predicts it


@dataclass(frozen=True, kw_only=True)
class Score(Scored, ModelResult):
    """A text's summed logprob, and each token's own."""

    perplexity: float | None
    tokens: tuple[ScoredToken, ...]
    total: Total = unlisted()

    def rows(self) -> list[dict[str, Any]]:
        """One for each token."""
        return flat(self.tokens)

    def _repr_html_(self) -> str:
        return notebook.coloured([(each.bytes, figure(each)) for each in self.tokens])


def score(handle: Handle, text: str | None, after: str | None, options: Options) -> Score:
    if options.get("messages") is not None and (text, options.get("file"), options.get("ids")) != (None,) * 3:
        if after is not None:
            raise InputError(Option("messages"), " is the prompt, so it goes without ", Option("after"))
        before: Prompt | None = manner_of(options)
        prompt = prompt_of(text, options)
    else:
        prompt = prompt_of(text, options)
        before = None if after is None else replace(prompt, text=text_of(after, Option("after")), ids=None)
    sampler = sampler_from(options)
    with handle.running(sampler) as predictor:
        passage = passage_of(predictor.vocabulary, prompt, before)
        for fault in faults_of(predictor.vocabulary, prompt, passage):
            warn(fault)
        scores = []
        for each in scoring.score(predictor, [passage], sampler):
            scores.append(each)
            handle.progress("Scoring", len(scores), len(passage.ids) - passage.first)
    return result_of(predictor, prompt, passage, scores)


def passage_of(vocabulary: Vocabulary, prompt: Prompt, before: Prompt | None) -> Passage:
    if before is None:
        ids = prompt.tokens(vocabulary)
        return Passage(ids, int(prompt.bos), 0)
    ids = before.context(vocabulary)
    return Passage(ids + prompt.tokens(vocabulary, after=ids), len(ids), len(ids))


def faults_of(vocabulary: Vocabulary, prompt: Prompt, passage: Passage) -> list[str]:
    """What is odd where the text meets the prompt before it."""
    return seam_faults(vocabulary, tuple(passage.ids[: passage.first]), [prompt.text]) if passage.prompt_length else []


def result_of(predictor: Predictor, prompt: Prompt, passage: Passage, scores: Iterable[scoring.Score]) -> Score:
    vocabulary, ids = predictor.vocabulary, tuple(passage.ids[passage.first :])
    tokens = tuple(
        ScoredToken(
            **token(vocabulary, id),
            **scored(each.figures.logprob),
            offset=offset,
            rank=each.figures.rank,
            removed_by=each.removed_by,
            first=each is scoring.FIRST_TOKEN,
        )
        for id, offset, each in zip(ids, prompt.offsets(vocabulary, ids), scores, strict=True)
    )
    total = scoring.total(figure(each) for each in tokens if not each.first)
    return Score(**made_by(predictor), **scored(total.logprob), perplexity=total.perplexity, tokens=tokens, total=total)
