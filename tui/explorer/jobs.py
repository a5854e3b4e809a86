"""Running any job from a place in the tree, on the model's thread, while its walks grow into the tree."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from tokenwalk.engine.cases.case import Case, Start
from tokenwalk.engine.checks.prompts import prefill_in
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.jobs.best import BestJob
from tokenwalk.engine.jobs.odds.job import OddsJob
from tokenwalk.engine.results.result import Result
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.runner.job import Job, Progress
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.text.numbers import Pace
from tokenwalk.engine.tree.node import Node
from tokenwalk.engine.tree.planting import Planter
from tokenwalk.models.servers.api import NeedsTokens
from tokenwalk.tui.explorer.state import Explorer

_SHARE_FOR_RESULTS = 0.1  # of the time, which making partial results may take


def case_at(ui: Explorer, node: Node, first_stream: int = 0) -> Case:
    """The case of walks from this node of the current branch, with the tree's checks and settings."""
    tree, vocabulary, is_chat = ui.tree, ui.vocabulary, bool(ui.turns())
    ids, end = tree.line.prefix(node) or (vocabulary.start,), max(node.prompt_length, 1)
    prompt = prefill = written = ""
    if tree.checks:
        prefill = prefill_in(vocabulary, tuple(ids[:end]), is_chat=is_chat)
        prompt = vocabulary.spell(ids[:end]).decode(errors="replace")
        written = vocabulary.spell(ids[end:]).decode(errors="replace")
    start = Start(Text(ids, end, tree.case), is_chat, prefill, written, first_stream=first_stream, prompt=prompt)
    length = tree.max_tokens
    if is_chat and length is not None:  # a request's length counts the whole reply
        length = max(length - max(len(ids) - end, 0), 0)
    return Case(sampler=tree.sampler, checks=tree.checks, stops=tree.stops, max_tokens=length, place=start)


@dataclass
class Running:
    """One run of a job. Its result fills up while the run goes on."""

    job: Job[Any]
    planter: Planter | None = None  # puts its walks into the tree
    result: Any = None
    whole: bool = False  # whether it ran to its end
    on_result: Callable[[], None] = lambda: None
    as_command: bool = False  # if so, `keep` is the rule for a text longer than the context, and not the tree's
    keep: int | None = None
    subject: object = None  # what the job works on, such as a case from the tree; by default its options say
    warned: set[str] = field(default_factory=set)  # warnings that need not be shown again

    async def until_a_key(self, ui: Explorer) -> None:
        await ui.stoppable("Working", self.to_the_end(ui))

    async def to_the_end(self, ui: Explorer) -> None:
        pace, choice, predictor = Pace(), ui.session.choice, ui.session.predictor
        if predictor and predictor.model.can.whole_replies and not isinstance(self.job, OddsJob | BestJob):
            raise NeedsTokens.on(predictor.model)

        def take(news: tuple[Progress | None, Result | None, list[str]]) -> None:
            progress, result, warnings = news
            if progress and self.planter:
                for step in progress.steps:
                    self.planter.grow(step)
                for verdict in progress.verdicts:
                    self.planter.judge(*verdict)
            if result:
                self.result, self.whole = result, progress is None
                self.on_result()
            ui.session.notices.extend(each for each in warnings if each not in self.warned)
            self.warned.update(warnings)
            if progress:
                what, done, total = progress[:3]
                ui.progressed(f"{what}: {done / total:.0%}{pace.left(done, total)}" if total else what)

        def handle(predictor: Predictor) -> Handle:
            return Handle(choice, predictor=predictor.keeping(self.keep) if self.as_command else predictor)

        await ui.runner.stream(lambda predictor: _news(self.job, self.subject, handle(predictor)), take)


def _news(job: Job[Any], subject: object, handle: Handle) -> Iterator[tuple[Progress | None, Any, list[str]]]:
    """Yield each report of progress, with the result so far and any new warnings. The last has only the result."""
    warnings: list[str] = []
    handle.warn = lambda *parts: warnings.append("".join(parts))
    run, due = job.run(handle) if subject is None else job.run_on(handle, subject), 0.0
    held: list[tuple[int, bool]] = []  # verdicts go with a result, so that the Tree and the table agree at any stop
    while True:
        try:
            progress, result = next(run), None
        except StopIteration as end:
            if held:
                yield Progress("Drawing", verdicts=held), None, []
            yield None, end.value, warnings
            return
        if progress.partial and (now := time.monotonic()) >= due:
            result = progress.partial()
            due = now + (time.monotonic() - now) / _SHARE_FOR_RESULTS
        held = [*held, *progress.verdicts]
        released, held = (held, []) if result else ([], held)
        yield progress._replace(verdicts=released), result, warnings[:]
        warnings.clear()
