"""Best of N, in the app: drawn walks by their logprob, beside the greedy one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from tokenwalk.engine import limits
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.counting.server import Asking, Question, Reply
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.walks import Walk, draw_planned, greedy_under, merit
from tokenwalk.engine.jobs.complete import RANKINGS
from tokenwalk.engine.options.sampler import WalkOptions
from tokenwalk.engine.results.branches import steps_of
from tokenwalk.engine.results.report import Line, Quoted, Section, Table
from tokenwalk.engine.results.result import Result
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress, Run
from tokenwalk.engine.runner.keywords import option
from tokenwalk.engine.text.numbers import counted, show
from tokenwalk.models.servers.api import Api


@dataclass(frozen=True, kw_only=True)
class Best(Result):
    lines: tuple[Line, ...]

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

    def run(self, handle: Handle) -> Run[Best]:
        case, done = self.case_of(None, handle.warn), 0
        with handle.running(case.sampler, keep=self.keep) as predictor:
            if isinstance(predictor.model, Api):
                return (yield from self._ask(predictor, case))
            start = case.start(predictor.vocabulary)
            plan = case.plan(start)
            walks = [plan.walk(start.first_stream + stream) for stream in range(self.n)]
            greedy = replace(plan, sampler=greedy_under(case.sampler)).walk(0)

            def result() -> Best:
                begun = [walk for walk in (greedy, *walks) if walk.tokens or walk.finish]
                begun.sort(key=lambda walk: (not walk.finish, -merit(walk.total, mean=self.rank_by == "mean")))
                return Best(lines=tuple(_line(walk, is_greedy=walk is greedy) for walk in begun))

            for grown in draw_planned(predictor, [*walks, greedy]):
                done += sum(1 + (plan.length - len(walk.tokens) if walk.finish else 0) for walk in grown)
                steps = steps_of([walk for walk in grown if walk is not greedy])
                yield Progress("Drawing", done, (self.n + 1) * plan.length, result, steps)
        return result()

    def _ask(self, predictor: Predictor, case: Case) -> Run[Best]:
        """Have a server draw whole replies. No request is spent on a greedy one."""
        asking = Asking(predictor, [Question(predictor, case, self.n, to_end_of_turn=True, keeps_tokens=True)])
        came: list[Reply] = []

        def result() -> Best:
            ranked = sorted(came, key=lambda reply: (-merit(reply.total, mean=self.rank_by == "mean"), reply.stream))
            return Best(lines=tuple(_line(reply, is_greedy=False) for reply in ranked))

        for replies in asking.replies():
            came += replies
            for obstacle in filter(None, (reply.obstacle for reply in replies)):
                predictor.warn(f"a walk is blocked: {obstacle}")
            steps = [step for reply in replies for step in reply.steps()]
            yield Progress(asking.state, len(came), self.n, result if came else None, steps)
        return result()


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
