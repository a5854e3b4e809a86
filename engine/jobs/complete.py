"""`complete`: drawn continuations, in the shape of OpenAI's completions response."""

import heapq
import json
import math
import secrets
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from typing import Any, Literal

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.server import Asking, Question, Reply
from tokenwalk.engine.inference import scoring
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import Passage
from tokenwalk.engine.inference.walks import Walk, draw_planned, merit
from tokenwalk.engine.options.prompt import text_argument
from tokenwalk.engine.options.server import DrawOptions
from tokenwalk.engine.results.branches import Branches, branch_of
from tokenwalk.engine.results.report import Aside, Line, Output, Raw, Section, Table, spell
from tokenwalk.engine.results.result import Branching, as_json, finite, flat, made_by
from tokenwalk.engine.runner.batches import Batch
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import check_sampler
from tokenwalk.engine.text.numbers import show
from tokenwalk.engine.text.spacing import spacing_warnings
from tokenwalk.engine.text.tokens import decoder, offsets, token_text
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.servers.api import Api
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
class Choice:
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
    choices: tuple[Choice, ...]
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
        case, choices = self.case_of(self.text, handle.warn), list[Choice]()
        with self._drawing(case, handle) as drawing:
            for each in drawing.walks():
                if isinstance(each, Progress):
                    yield each
                elif each.finish:
                    choices.append(drawing.choice(len(choices), each))
                    drawing.branches.items.append(each.branch() if isinstance(each, Reply) else branch_of(each))
        return drawing.result(tuple(choices))

    def printed(self, handle: Handle, *, as_json: bool) -> Output:
        """Walks are printed as they come, and none is kept."""
        case = self.case_of(self.text, handle.warn)
        with self._drawing(case, handle) as drawing:
            is_random = case.sampler.value("temperature") or case.sampler.value("dynatemp-range")
            if self.seed is None and is_random and not as_json:
                yield Aside(f"seed {case.sampler.seed}")
            yield from drawing.as_json() if as_json else drawing.as_text()

    @contextmanager
    def _drawing(self, case: Case, handle: Handle) -> Iterator["_Drawing"]:
        with self.routed([Batch(handle, [case])])[0].handle.running(keep=self.keep) as predictor:
            yield (_ServerDrawing if isinstance(predictor.model, Api) else _Drawing)(self, case, predictor, handle)


class _Drawing:
    """One run of `complete`, whose walks can be taken as they grow."""

    def __init__(self, job: CompleteJob, case: Case, predictor: Predictor, handle: Handle) -> None:
        self._job, self._predictor, self._handle, self._drawn = job, predictor, handle, 0
        self._prepare(case)

    def _prepare(self, case: Case) -> None:
        job, predictor = self._job, self._predictor
        check_sampler(case.sampler, predictor.model)
        self._by_id: Sequence[bytes] = predictor.vocabulary.pieces
        vocabulary, start = predictor.vocabulary, case.start(predictor.vocabulary)
        self._plan, self._ids = case.plan(start, top=job.logprobs or 0), tuple(start.text.ids)
        predictor.window(self._ids)  # refuses a prompt that is too long
        for fault in spacing_warnings(vocabulary, self._ids):
            self._handle.warn(fault)
        self._prompt_tokens = len(self._ids)
        self._pieces = case.prompt.pieces(vocabulary, self._ids)
        self._echo = b"".join(self._pieces) if job.echo else b""
        passages = [Passage(self._ids, 0, len(self._ids))] if job.echo and job.logprobs is not None else []
        self._echoed = list(scoring.score(predictor, passages, Sampler(), top=self._plan.top))
        self.branches = Branches.after(predictor, case, start)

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
            elif each.fits is False:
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
        started, done, length = deque[Walk](), 0, self._plan.length

        def start() -> Iterator[Walk]:
            for stream in range(count):
                started.append(self._plan.walk(stream))
                yield started[-1]

        for grown in draw_planned(self._predictor, start()):
            self._drawn += sum(len(walk.tokens) for walk in grown if walk.finish)
            done += sum(1 + (length - len(walk.tokens) if walk.finish else 0) for walk in grown)
            while started and started[0].finish:
                yield started.popleft()
            if started:
                yield started[0]
            yield Progress("Drawing", done, count * length)

    def choice(self, index: int, walk: Walk) -> Choice:
        return Choice(
            index=index,
            text=(self._echo + walk.data).decode(errors="replace"),
            finish_reason=walk.finish,
            logprobs=self._logprobs(walk) if self._has_logprobs(walk) else None,
            token_ids=tuple(walk.tokens),
            logprob=walk.total.logprob,
            fits=walk.fits,
            allowed=None if walk.allowed is None else math.exp(walk.allowed),
        )

    def result(self, choices: tuple[Choice, ...]) -> Completion:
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
        return self._job.logprobs is not None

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


class _ServerDrawing(_Drawing):
    """A run whose walks a server draws whole."""

    def _prepare(self, case: Case) -> None:
        job = self._job
        if job.echo:
            raise InputError(Option("echo"), " needs the model's tokens, and this server draws whole replies")
        top = job.logprobs if job.best_of is None else job.logprobs or 0
        self._question = Question(
            self._predictor, case, job.best_of or job.n, to_end_of_turn=False, keeps_tokens=True, top=top
        )
        self._plan, self._by_id, self.branches = (
            self._question.plan,
            self._question.pieces.by_id,
            self._question.branches(),
        )
        self._ids, self._pieces, self._echo, self._echoed, self._prompt_tokens = (), [], b"", [], 0

    def _in_order(self, count: int) -> Iterator[Walk | Progress]:
        asking, waiting, given, has_replies = Asking(self._predictor, [self._question]), dict[int, Reply](), 0, False
        for replies in asking.replies():
            for reply in replies:
                if self._job.best_of and reply.data and reply.total.logprob is None:
                    raise InputError(Option("best_of"), " ranks by logprob, and this server's reply lacks some or all")
                waiting[reply.stream], has_replies = reply, has_replies or not reply.obstacle or bool(reply.data)
                self._prompt_tokens, self._drawn = (
                    reply.prompt_tokens or self._prompt_tokens,
                    self._drawn + reply.drawn_tokens,
                )
            while has_replies and given in waiting:  # if all fail, only the error is given
                yield waiting.pop(given)
                given += 1
            yield Progress(asking.state, given + len(waiting), count)
        yield from (waiting[stream] for stream in sorted(waiting))

    def choice(self, index: int, walk: Walk) -> Choice:
        return replace(super().choice(index, walk), token_ids=())  # ours are not the model's

    def _has_logprobs(self, walk: Walk) -> bool:
        return super()._has_logprobs(walk) and any(score.figures.logprob is not None for score in walk.scores)


JOB = CompleteJob
