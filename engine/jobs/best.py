"""Best of N, in the app: drawn walks by their logprob, beside the greedy one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.draw import draw_all, draw_for, tokens_done
from tokenwalk.engine.inference.walks import Walk, greedy_under, merit
from tokenwalk.engine.jobs.complete import RANKINGS
from tokenwalk.engine.options.sampler import WalkOptions
from tokenwalk.engine.results.report import Line, Quoted, Section, Table
from tokenwalk.engine.results.result import Result, finite, flat, unlisted
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.text.numbers import counted, show


@dataclass(frozen=True, kw_only=True)
class RankedWalk:
    stream: int | None  # None for the greedy one
    text: str
    logprob: float | None
    mean_logprob: float | None
    finish: str | None  # None if it was stopped


@dataclass(frozen=True, kw_only=True)
class Best(Result):
    walks: tuple[RankedWalk, ...]
    lines: tuple[Line, ...] = unlisted()

    def rows(self) -> list[dict[str, Any]]:
        return flat(self.walks)

    def report(self) -> Iterator[Section]:
        yield Table(("walk", ">logprob", ">mean", "text"), self.lines)
        drawn = [line.tokens for line in self.lines if line.stream is not None]
        yield f"{counted(len(drawn), 'walk')}, {len(set(drawn)):,} distinct"


@dataclass(frozen=True, kw_only=True)
class BestJob(Job[Best], WalkOptions):
    """Draw some walks, and list the likeliest first."""

    title, is_command = "best of N", False

    n: int = option(8, "how many to draw with the sampler", limits.WALKS, label="walks")
    rank_by: Literal["sum", "mean"] = option(
        "sum", "of the logprobs; the sum favours short walks", RANKINGS, label="rank by"
    )

    def run_on(self, handle: Handle, case: Case) -> Run[Best]:
        with handle.running(keep=self.keep) as predictor:
            draw = draw_for(predictor, case, whole_turn=True, keeps_tokens=True)
            first = draw.start.first_stream
            wanted = [(draw, range(first, first + self.n))]
            if not draw.by_server:  # no paid request is spent on the greedy walk
                greedy_case = replace(case, sampler=greedy_under(case.sampler))
                wanted.append((draw_for(predictor, greedy_case, whole_turn=True, keeps_tokens=True), range(1)))
            walks: dict[tuple[bool, int], Walk] = {}  # by whether it is the greedy one, and its stream

            def result() -> Best:
                def rank(key: tuple[bool, int]) -> tuple[bool, float, bool, int]:
                    walk, (is_greedy, stream) = walks[key], key
                    return not walk.finish, -merit(walk.total, mean=self.rank_by == "mean"), not is_greedy, stream

                ranked = [(walks[key], key[0]) for key in sorted(walks, key=rank)]
                return Best(
                    walks=tuple(_ranked(walk, is_greedy=is_greedy) for walk, is_greedy in ranked),
                    lines=tuple(_line(walk, is_greedy=is_greedy) for walk, is_greedy in ranked),
                )

            done, total = 0, draw.plan.length * sum(len(streams) for _, streams in wanted)
            for drawn in draw_all(predictor, wanted):
                steps = []
                for its_draw, walk in drawn.walks:
                    walks[its_draw is not draw, walk.stream] = walk
                    done += tokens_done(draw, walk)
                    steps += draw.steps(walk) if its_draw is draw else []
                    if draw.by_server and walk.obstacle:
                        predictor.warn(f"a walk is blocked: {walk.obstacle}")
                yield Progress(drawn.state, done, total, result if walks else None, steps)
        return result()


def _ranked(walk: Walk, *, is_greedy: bool) -> RankedWalk:
    logprob, mean = finite(walk.total.logprob), finite(walk.total.mean)
    stream = None if is_greedy else walk.stream
    return RankedWalk(stream=stream, text=walk.text, logprob=logprob, mean_logprob=mean, finish=walk.finish)


def _line(walk: Walk, *, is_greedy: bool) -> Line:
    figures = [show(each, "logprob") if walk.finish else "" for each in (walk.total.logprob, walk.total.mean)]
    note = "blocked" if walk.obstacle else "does not fit" if walk.finish and walk.fits is False else ""
    cells = [
        "greedy" if is_greedy else f"#{walk.stream + 1}",
        *figures,
        Quoted(walk.text + ("" if walk.finish else "…")),
    ]
    allowed = [] if walk.allowed is None else [f"{show(walk.allowed, 'percent')} allowed"]
    cells[0] = ", ".join([cells[0], *filter(None, [note]), *allowed])
    return Line(cells, tokens=tuple(walk.tokens), stream=None if is_greedy else walk.stream)


JOB = BestJob
