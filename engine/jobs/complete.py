"""`complete`: drawn continuations, in the shape of OpenAI's completions response."""

import heapq
import json
import math
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import cache
from typing import Any, Literal

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.draw import draw_all, draw_for, tokens_done
from tokenwalk.engine.counting.server import ServerWalk
from tokenwalk.engine.inference import scoring
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import Passage
from tokenwalk.engine.inference.walks import Walk, merit
from tokenwalk.engine.options.prompt import text_argument
from tokenwalk.engine.options.server import DrawOptions
from tokenwalk.engine.results.report import Aside, Line, Output, Raw, Section, Table, spell
from tokenwalk.engine.results.result import Branching, as_json, finite, flat, made_by
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.text.numbers import show
from tokenwalk.engine.text.tokens import decoder, offsets, token_text
from tokenwalk.models.errors import InputError, Option, TokenwalkError
from tokenwalk.models.text.vocabulary import Ids

RANKINGS = ("sum", "mean")
_HELD = 1 << 20  # characters of JSON, so that a short answer is printed whole or not at all


@dataclass(frozen=True, kw_only=True)
class Logprobs:
    tokens: tuple[str, ...]
    token_logprobs: tuple[float | None, ...]
    top_logprobs: tuple[dict[str, float], ...]
    text_offset: tuple[int, ...]


@dataclass(frozen=True, kw_only=True)
class CompletionChoice:
    index: int
    text: str
    finish_reason: str | None
    logprobs: Logprobs | None
    token_ids: Ids
    logprob: float | None
    fits: bool | None = None  # under a constraint
    allowed: float | None = None


@dataclass(frozen=True, kw_only=True)
class Usage:
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


@dataclass(frozen=True, kw_only=True)
class Completion(Branching):
    """Drawn walks, and the seed that draws them again."""

    id: str
    object: str
    created: int
    choices: tuple[CompletionChoice, ...]
    usage: Usage
    seed: int

    def rows(self) -> list[dict[str, Any]]:
        """One row for each choice."""
        return [{key: value for key, value in row.items() if key != "logprobs"} for row in flat(self.choices)]


@dataclass(frozen=True)
class CompleteJob(Job[Completion], DrawOptions):
    """Draw continuations.

    Each goes on until `max_tokens`, end-of-text or a `stop` text. Without a `seed`, the result says which was chosen.
    """

    text: str | None = text_argument()
    _: KW_ONLY
    n: int = option(1, "how many to give", limits.WALKS)
    best_of: int | None = option(None, "draw this many, and give the most likely", limits.WALKS)
    rank_by: Literal["sum", "mean"] = option("sum", "the logprob that --best-of ranks by", RANKINGS)
    logprobs: int | None = option(None, "give logprobs, with the top K in each place", limits.LOGPROBS, placeholder="K")
    echo: bool = option(False, "put the prompt first")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.best_of is not None and self.best_of < self.n:
            raise InputError(Option("best_of"), " must be at least ", Option("n"), f", which is {self.n}")

    def run(self, handle: Handle) -> Run[Completion]:
        case, choices = self.case_of(self.text, handle.warn), list[CompletionChoice]()
        with self._drawing(case, handle) as drawing:
            for each in drawing.walks():
                if isinstance(each, Progress):
                    yield each
                elif each.finish:
                    choices.append(drawing.choice(len(choices), each))
                    drawing.branches.items.append(drawing.draw.branch(each))
        return drawing.result(tuple(choices))

    def printed(self, handle: Handle, *, as_json: bool) -> Output:
        """Walks are printed as they come, and none is kept."""
        case = self.case_of(self.text, handle.warn)
        with self._drawing(case, handle) as drawing:
            if self.seed is None and not drawing.draw.case.sampler.is_greedy and not as_json:
                yield Aside(f"seed {case.sampler.seed}")
            yield from drawing.as_json() if as_json else drawing.as_text()
            if not as_json and (used := drawing.spending.line()):
                yield Aside(used)

    @contextmanager
    def _drawing(self, case: Case, handle: Handle) -> Iterator["_Drawing"]:
        with self.routed([Batch(handle, [case])])[0].handle.running(keep=self.keep) as predictor:
            yield _Drawing(self, case, predictor, handle)


class _Drawing:
    """One run of `complete`, whose walks can be taken as they grow."""

    def __init__(self, job: CompleteJob, case: Case, predictor: Predictor, handle: Handle) -> None:
        self._job, self._predictor, self._handle, self.spending = job, predictor, handle, job.spending()
        if job.echo and predictor.model.can.whole_replies:
            raise InputError(Option("echo"), " needs the model's tokens, and this server draws whole replies")
        top = job.logprobs if job.best_of is None else job.logprobs or 0  # ranking needs logprobs
        self.draw = draw = draw_for(predictor, case, whole_turn=False, keeps_tokens=True, top=top)
        self.branches, self._plan = draw.branches(), draw.plan
        self._by_id = self.branches.pieces
        self._ids = () if draw.by_server else tuple(draw.start.text.ids)
        self._prompt_tokens, self._drawn = len(self._ids), 0
        self._pieces = [] if draw.by_server else case.prompt.pieces(predictor.vocabulary, self._ids)
        self._echo = b"".join(self._pieces) if job.echo else b""
        passages = [Passage(self._ids, 0, len(self._ids))] if job.echo and job.logprobs is not None else []
        self._echoed = list(scoring.score(predictor, passages, Sampler(), top=self._plan.top))

    def walks(self) -> Iterator[Walk | Progress]:
        """Yield the walks to give, in order, each whenever it has grown; and progress."""
        job, warn_once = self._job, cache(self._handle.warn)
        for each in self._best() if job.best_of else self._in_order(job.n):
            yield each
            if isinstance(each, Progress) or not each.finish:
                continue
            if each.obstacle:
                warn_once(f"a walk is blocked: {each.obstacle}")
            elif each.full:
                warn_once("a walk has filled the model's context; ", Option("keep"), " lets it go on")
            elif each.fits is False and not (self.draw.by_server and each.finish == "stop"):
                warn_once("a walk was cut short, so it does not fit the constraint; raise ", Option("max_tokens"))

    def _best(self) -> Iterator[Walk | Progress]:
        best: list[tuple[float, int, Walk]] = []  # a heap, with the worst on top
        for each in self._in_order(self._job.best_of or 0):
            if isinstance(each, Progress):
                yield each
            elif each.finish:
                entry = (merit(each.total, mean=self._job.rank_by == "mean"), -each.stream, each)
                (heapq.heappush if len(best) < self._job.n else heapq.heappushpop)(best, entry)
        yield from (walk for _, _, walk in sorted(best, reverse=True))

    def _in_order(self, count: int) -> Iterator[Walk | Progress]:
        """Yield the first walk that is not yet given whenever it has grown. Later ones wait for their turn."""
        waiting: dict[int, Walk] = {}
        given = done = 0
        has_replies = False  # if every request fails, only the error is given
        try:
            for drawn in draw_all(self._predictor, [(self.draw, range(count))], self.spending):
                for _, walk in drawn.walks:
                    waiting[walk.stream] = walk
                    has_replies = has_replies or not self.draw.lacks_reply(walk)
                    done += tokens_done(self.draw, walk)
                    self._take(walk)
                while has_replies and given in waiting:
                    yield waiting[given]
                    if not waiting[given].finish:
                        break
                    del waiting[given]
                    given += 1
                yield Progress(drawn.state, done, count * self._plan.length)
        except TokenwalkError:
            if self.draw.by_server and has_replies:  # they have been paid for
                yield from (waiting[stream] for stream in sorted(waiting))
            raise
        yield from (waiting[stream] for stream in sorted(waiting))

    def _take(self, walk: Walk) -> None:
        """Count the tokens of a walk, if it has ended."""
        if not isinstance(walk, ServerWalk):
            self._drawn += len(walk.tokens) if walk.finish else 0
            return
        if self._job.best_of and walk.data and walk.total.logprob is None:
            raise InputError(Option("best_of"), " ranks by logprob, and this server's reply lacks some or all")
        self._prompt_tokens = walk.prompt_tokens or self._prompt_tokens
        self._drawn += walk.drawn_tokens

    def choice(self, index: int, walk: Walk) -> CompletionChoice:
        return CompletionChoice(
            index=index,
            text=(self._echo + walk.data).decode(errors="replace"),
            finish_reason=walk.finish,
            logprobs=self._logprobs(walk) if self._has_logprobs(walk) else None,
            token_ids=() if self.draw.by_server else tuple(walk.tokens),  # a reply's ids are ours, not the model's
            logprob=walk.total.logprob,
            fits=walk.fits,
            allowed=None if walk.allowed is None else math.exp(walk.allowed),
        )

    def result(self, choices: tuple[CompletionChoice, ...]) -> Completion:
        prompt = self._prompt_tokens
        return Completion(
            **made_by(self._predictor),
            id=f"cmpl-{secrets.token_hex(12)}",
            object="text_completion",
            created=int(time.time()),
            choices=choices,
            usage=Usage(prompt_tokens=prompt, completion_tokens=self._drawn, total_tokens=prompt + self._drawn),
            seed=self._plan.sampler.seed,
            _branches=self.branches,
        )

    def as_json(self) -> Iterator[Section]:
        """The choices come first, since the rest is known only after them."""
        text, index = '{"choices": [', 0
        for each in self.walks():
            if isinstance(each, Progress):
                self._handle.progress(*each[:3])
            elif each.finish:
                if len(text) > _HELD:
                    yield Raw(text)
                    text = ""
                text += (", " if index else "") + json.dumps(as_json(self.choice(index, each)), allow_nan=False)
                index += 1
        rest = {key: value for key, value in self.result(()).to_dict().items() if key != "choices"}
        yield Raw(f"{text}], {json.dumps(rest)[1:]}\n")

    def as_text(self) -> Iterator[Section]:
        """Each walk as it grows, holding back half a character and whatever a stop string could still cut."""
        characters, held = decoder(), max((len(stop.encode()) - 1 for stop in self._plan.stops), default=0)
        current, number, written = None, 0, 0
        for walk in self.walks():
            if isinstance(walk, Progress):
                if current is None:
                    self._handle.progress(*walk[:3])
                continue
            if walk is not current:
                current, number, written = walk, number + 1, 0
                if self._job.n > 1:
                    yield f"--- {number} of {self._job.n} ---"
                yield Raw(characters.decode(self._echo))
            ended = walk.finish is not None
            safe = len(walk.data) if ended else max(written, len(walk.data) - held)
            yield Raw(characters.decode(walk.data[written:safe], final=ended) + ("\n" if ended else ""))
            written = safe
            if ended and self._has_logprobs(walk):
                yield self._table(walk)

    def _has_logprobs(self, walk: Walk) -> bool:
        is_known = not self.draw.by_server or any(score.figures.logprob is not None for score in walk.scores)
        return self._job.logprobs is not None and is_known

    def _table(self, walk: Walk) -> Table:
        pieces, lines = self._by_id, []
        for token, each in zip(
            (*self._ids[: len(self._echoed)], *walk.tokens), self._echoed + walk.scores, strict=True
        ):
            others = "  ".join(f"{spell(pieces[other])} {show(its, 'logprob')}" for other, its in each.alternatives)
            lines.append(Line((pieces[token], show(each.figures.logprob, "logprob"), others), each.figures.logprob))
        return Table(("token", ">logprob", "most likely"), lines)

    def _logprobs(self, walk: Walk) -> Logprobs:
        pieces, skipped = self._by_id, len(self._ids) - len(self._echoed)
        tokens, scores = (*self._ids[skipped:], *walk.tokens), self._echoed + walk.scores
        return Logprobs(
            tokens=tuple(token_text(pieces[token]) for token in tokens),
            token_logprobs=tuple(finite(each.figures.logprob) for each in scores),
            top_logprobs=tuple(
                {
                    token_text(pieces[other]): logprob
                    for other, logprob in (*each.alternatives, (token, finite(each.figures.logprob)))
                    if logprob is not None
                }
                for token, each in zip(tokens, scores, strict=True)
            ),
            text_offset=tuple(offsets(self._pieces + [pieces[token] for token in walk.tokens])[skipped:]),
        )


JOB = CompleteJob
