"""`score`: how likely a text is."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice
from typing import Any

from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.distribution import BITS
from tokenwalk.engine.inference import scoring
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import Passage
from tokenwalk.engine.inputs.files import Source
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.inputs.table import looks_like_table
from tokenwalk.engine.jobs.score.lines import Pair, read_pairs
from tokenwalk.engine.limits import Range
from tokenwalk.engine.options.output import PictureJob
from tokenwalk.engine.options.prompt import text_argument
from tokenwalk.engine.options.sampler import SamplerOptions
from tokenwalk.engine.pictures.strip import MOST_TOKENS, Mark, facts, strip
from tokenwalk.engine.results import notebook
from tokenwalk.engine.results.report import Cell, Chance, Line, Output, Section, Table
from tokenwalk.engine.results.result import (
    ModelResult,
    Scored,
    Token,
    finite,
    flat,
    logprob_of,
    made_by,
    scored,
    token,
    unlisted,
)
from tokenwalk.engine.runner.batches import Batch, chunks, run_batches
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Progress, Run, json_line
from tokenwalk.engine.runner.keywords import Options, option
from tokenwalk.engine.sampling.candidates import tag
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import check_sampler
from tokenwalk.engine.text.numbers import counted, magnitude, show, show_share
from tokenwalk.engine.text.spacing import spacing_warnings
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.text.vocabulary import Vocabulary

_LINES_AT_ONCE = 64


@dataclass(frozen=True, kw_only=True)
class ScoredToken(Scored, Token):
    offset: int
    rank: int | None
    removed_by: str | None
    allowed: float | None = None  # the share of the model's probability that a constraint allowed here
    first: bool = unlisted()  # of all, so that nothing predicts it

    def line(self) -> Line:
        logprob, allowed = logprob_of(self), "" if self.allowed is None else show_share(self.allowed, "percent")
        figures: list[Cell] = [
            Chance(logprob),
            show(logprob, "logprob"),
            self.rank,
            tag(self.removed_by or ""),
            allowed,
        ]
        return Line([str(self.id), self.bytes, *([""] * len(figures) if self.first else figures)], logprob)


@dataclass(frozen=True, kw_only=True)
class TextScore(Scored, ModelResult):
    """A text's summed logprob, and each token's own."""

    perplexity: float | None
    bits_per_byte: float | None
    scored_tokens: int
    tokens: tuple[ScoredToken, ...]  # none in a summary
    allowed: float | None = None  # the product of the tokens' own
    summary: bool = unlisted()
    _facts: str = unlisted()
    _skips_first: bool = unlisted()

    def to_dict(self) -> dict[str, Any]:
        """Exactly what the command prints with `--json`."""
        return {key: value for key, value in super().to_dict().items() if not (self.summary and key == "tokens")}

    def rows(self) -> list[dict[str, Any]]:
        """One row for each token."""
        return flat(self.tokens)

    def report(self) -> Iterator[Section]:
        if not self.summary:
            heads = (
                ">id",
                "token",
                ">model",
                ">logprob",
                ">rank",
                "removed by",
                "" if self.allowed is None else ">allowed",
            )
            yield Table(heads, [each.line() for each in self.tokens])
        mean = scoring.Total(logprob_of(self), self.scored_tokens).mean
        parts = [
            f"logprob {show(logprob_of(self), 'logprob')} over {counted(self.scored_tokens, 'token')}",
            f"perplexity {'?' if mean is None else magnitude(-mean)}",
            "" if self.bits_per_byte is None else f"{self.bits_per_byte:.3f} bits per byte",
            "" if self.allowed is None else f"the constraint allowed {show_share(self.allowed, 'percent')}",
            "the first token is not counted, so compare texts with --bos, which counts it" if self._skips_first else "",
        ]
        yield "; ".join(filter(None, parts))

    def to_svg(self) -> str:
        """The text as a strip, with each token's probability as a bar above it."""
        if self.summary:
            raise InputError("a picture shows the tokens, so it goes without ", Option("summary"))
        tokens = self.tokens[:MOST_TOKENS]
        marks = [Mark(each.bytes, logprob_of(each), each.removed_by is not None, each.first) for each in tokens]
        return strip(marks, len(self.tokens), self._facts)

    def _repr_html_(self) -> str:
        return notebook.coloured([(each.bytes, logprob_of(each)) for each in self.tokens])


@dataclass(frozen=True, kw_only=True)
class StrideOption(Options):
    stride: int | None = option(
        None, "how far the window moves in a long text; default: half the model's context", Range(1, whole=True)
    )


@dataclass(frozen=True)
class ScoreJob(PictureJob[TextScore], SamplerOptions, StrideOption):
    """Give each token's logprob, and the sum.

    A first token has none, unless `after`, `messages` or `bos` precedes it. A notebook shows coloured tokens.
    """

    text: str | None = text_argument()
    _: KW_ONLY
    after: str | None = option(None, "score the text as a continuation of this one", placeholder="PROMPT")
    summary: bool = option(False, "give only the figures of the whole text")
    jsonl: Source | None = option(None, 'score lines of {"text", "after"?}', placeholder="FILE", kind="file")

    def run(self, handle: Handle) -> Run[TextScore]:
        if self.jsonl is not None:
            raise InputError(Option("jsonl"), " is for the command; `surprisal` scores a table of texts")
        if self.output is not None and self.summary:
            raise InputError("a picture shows the tokens, so it goes without ", Option("summary"))
        if self.messages is not None and any(each is not None for each in (self.text, self.file, self.ids)):
            if self.after is not None:
                raise InputError(Option("messages"), " is the prompt, so it goes without ", Option("after"))
            case = replace(self, file=None, ids=None).case_of(None, handle.warn)
            own = replace(self, messages=None, system=None, chat=False, bos=False)
            pair = Pair(own.prompt_of(self.text, handle.warn), case.prompt)
        else:
            case = self.case_of(self.text, handle.warn)
            pair = Pair(case.prompt, None if self.after is None else case.prompt.of(self.after))
        if self.file is not None and not self.verbatim and looks_like_table(pair.text.text, str(self.file)):
            ways = "`surprisal` scores each row, and ", Option("verbatim"), " takes it as one text"
            raise InputError(f"{self.file} looks like a table; ", *ways)
        with handle.running(case.sampler, keep=0) as predictor:
            passage, scores = _passage(predictor.vocabulary, pair), []
            for fault in self._faults(predictor, pair, passage):
                handle.warn(fault)
            for each in scoring.score(predictor, [passage], case.sampler, stride=self.stride):
                scores.append(each)
                yield Progress("Scoring", len(scores), len(passage.ids) - passage.first)
            return _result(predictor, pair.text, passage, case.sampler, scores, summary=self.summary)

    def printed(self, handle: Handle, *, as_json: bool) -> Output:
        if self.jsonl is None:
            yield from super().printed(handle, as_json=as_json)
            return
        if self.has_other_prompt or (self.text, self.after, self.output) != (None, None, None):
            raise InputError(
                "--jsonl holds the texts, so it goes without TEXT, --file, --ids, --messages, --after and -o"
            )
        sampler = self.settled(Case(), {}, handle.warn).sampler
        size, lines = read_pairs(self.jsonl, self.prompt_frame(handle.warn), handle.warn, self.encoding)
        batch, bad, first_fault = Batch(handle, lines), 0, ""
        results = run_batches([batch], lambda predictor, _: self._score_lines(predictor, batch, sampler), keep=0)
        for done, result in enumerate(results, 1):
            if isinstance(result, str):
                bad, first_fault = bad + 1, first_fault or result
            yield json_line({"error": result} if isinstance(result, str) else result.to_dict())
            handle.progress("Scoring", done, size)
        if bad:
            hint = "; `tokenwalk surprisal --column NAME` reads any key or column" if bad == size else ""
            raise InputError(f"{bad:,} of {size:,} lines could not be scored; {first_fault}{hint}")

    def _score_lines(
        self, predictor: Predictor, batch: Batch[tuple[int, Pair | str]], sampler: Sampler
    ) -> Iterator[TextScore | str]:
        """Yield each line's score, or an error message."""
        check_sampler(sampler, predictor.model)
        warned = set[str]()
        for lines in chunks(batch.cases, _LINES_AT_ONCE):
            passages, errors = dict[int, Passage](), dict[int, str]()
            for number, pair in lines:
                try:
                    if isinstance(pair, Pair):
                        passages[number] = _passage(predictor.vocabulary, pair)
                except InputError as error:
                    errors[number] = f"line {number}: {error}"
            scores = scoring.score(predictor, list(passages.values()), sampler, stride=self.stride)
            for number, pair in lines:
                if isinstance(pair, str) or (passage := passages.get(number)) is None:
                    yield errors.get(number, str(pair))
                    continue
                for fault in self._faults(predictor, pair, passage):
                    if (kind := fault.rpartition('"')[2]) not in warned:
                        warned.add(kind)
                        batch.handle.warn(f"line {number}: {fault} (said once for the file)")
                own = islice(scores, len(passage.ids) - passage.first)
                yield _result(predictor, pair.text, passage, sampler, own, summary=self.summary)

    def _faults(self, predictor: Predictor, pair: Pair, passage: Passage) -> list[str]:
        """What is odd where the text meets the prompt before it, and whether it needs a window."""
        spacing = (
            spacing_warnings(predictor.vocabulary, passage.ids[: passage.first], [pair.text.text]) if pair.after else []
        )
        return [*spacing, *filter(None, [window_note(len(passage.ids), predictor.model.context, self.stride)])]


def _passage(vocabulary: Vocabulary, pair: Pair) -> Passage:
    if pair.after is None:
        return Passage(pair.text.tokens(vocabulary), int(pair.text.bos), 0)
    ids = pair.after.context(vocabulary)
    return Passage(ids + pair.text.tokens(vocabulary, after=ids), len(ids), len(ids))


def window_note(tokens: int, context: int, stride: int | None) -> str:
    """Say how a text of so many tokens is read, unless each is predicted from all those before it."""
    stride = stride or max(context // 2, 1)
    if tokens <= context + 1 or stride > context:
        return ""
    return (
        f"the text is longer than the model's context of {context:,} tokens, so it is read through a window "
        f"that moves by {stride:,}, and each later token is predicted from at least {context - stride + 1:,}"
    )


def _result(
    predictor: Predictor,
    prompt: Prompt,
    passage: Passage,
    sampler: Sampler,
    scores: Iterable[scoring.Score],
    *,
    summary: bool,
) -> TextScore:
    vocabulary, ids = predictor.vocabulary, tuple(passage.ids[passage.first :])
    tokens, logprobs, allowed = [], [], []
    for id, offset, each in zip(ids, prompt.offsets(vocabulary, ids), scores, strict=True):
        if not (first := each is scoring.FIRST_TOKEN):
            logprobs.append(each.figures.logprob)
        if each.allowed is not None:
            allowed.append(each.allowed)
        if not summary:
            tokens.append(
                ScoredToken(
                    **token(vocabulary, id),
                    **scored(each.figures.logprob),
                    offset=offset,
                    rank=each.figures.rank,
                    removed_by=each.removed_by,
                    allowed=None if each.allowed is None else math.exp(each.allowed),
                    first=first,
                )
            )
    total = scoring.total(logprobs) if logprobs else scoring.Total(None, 0)
    size = sum(map(len, prompt.pieces(vocabulary, ids)[len(ids) - total.tokens :]))
    return TextScore(
        **made_by(predictor),
        **scored(total.logprob),
        perplexity=total.perplexity,
        bits_per_byte=None if total.logprob is None or not size else finite(0.0 - total.logprob / BITS / size),
        scored_tokens=total.tokens,
        tokens=tuple(tokens),
        allowed=math.exp(math.fsum(allowed)) if allowed else None,
        summary=summary,
        _skips_first=len(logprobs) < len(ids) and ids[0] != vocabulary.start,
        _facts=facts(predictor.model.identity, sampler, vocabulary.spell(passage.ids[: passage.first][-40:])),
    )


JOB = ScoreJob
