"""Long work that adds many walks to the tree: best of N, the two searches, and expanding a node."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from tokenwalk.engine.analysis import search
from tokenwalk.engine.analysis.scoring import Total
from tokenwalk.engine.analysis.walks import GREEDY, Walk, draw_walks
from tokenwalk.engine.distribution import Figures
from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text
from tokenwalk.engine.tree import navigation
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.errors import InputError
from tokenwalk.models.text.vocabulary import Ids
from tokenwalk.tui.explorer.state import Explorer

MOST_EXPANDED = 20_000  # nodes


@dataclass
class Result:
    name: str
    node: Node  # where it ends
    tokens: list[int] = field(default_factory=list)
    logprob: float = 0.0
    finished: bool = True

    @property
    def total(self) -> Total:
        return Total(self.logprob, len(self.tokens))


@dataclass
class Report:
    """What one run found. It fills up while the run goes on."""

    start: Node
    results: list[Result] = field(default_factory=list)
    greedy: Result | None = None
    summary: str = ""
    sampler: Sampler | None = None  # set, with the rest, if the walks were drawn and can be drawn again
    streams: range = range(0)
    length: int = 0
    stops: tuple[str, ...] = ()
    earlier: Report | None = None  # the same streams, before the sampler changed


def _text(node: Node) -> Text:
    return Text(node.ids(), max(node.prompt_length, 1))


async def _walk(ui: Explorer, report: Report, results: list[Result], sampler: Sampler, streams: range) -> bool:
    tree, text = ui.tree, _text(report.start)
    done = 0

    def passes(predictor: Predictor) -> Iterator[list[tuple[int, int, Figures, bool]]]:
        walks = [Walk(stream) for stream in streams]
        for grown in draw_walks(predictor, text, sampler, walks, report.length, stops=report.stops):
            yield [(walk.stream, walk.tokens[-1], walk.scores[-1].figures, bool(walk.finish)) for walk in grown]

    def take(steps: list[tuple[int, int, Figures, bool]]) -> None:
        nonlocal done
        for stream, token, figures, finished in steps:
            index = stream - streams.start
            if index == len(results):
                results.append(Result("greedy" if sampler is GREEDY else f"#{stream + 1}", report.start))
            result = results[index]
            result.node = tree.add_drawn(result.node, token, figures, sampler, None if sampler is GREEDY else stream)
            result.tokens.append(token)
            result.logprob += figures.logprob or 0.0  # a drawn token is always among those whose logprob is known
            result.finished = finished
            done += finished
        most = max(len(result.tokens) for result in results[-64:])
        ui.progressed(f"Drawing: {done:,} of {len(streams):,} walks done, token {most:,} of {report.length:,}")

    return await ui.stoppable("Drawing", ui.runner.stream(passes, take))


async def _add_greedy(ui: Explorer, report: Report) -> bool:
    found: list[Result] = []
    whole = await _walk(ui, report, found, GREEDY, range(1))
    report.greedy = found[0] if found else None
    return whole


async def best_of(ui: Explorer, report: Report) -> None:
    assert report.sampler
    report.summary = ", ".join(map(report.sampler.describe, report.sampler.active)) or "no sampler stage"
    whole = await _walk(ui, report, report.results, report.sampler, report.streams)
    if whole and report.greedy is None:
        whole = await _add_greedy(ui, report)
    report.summary += "" if whole else "; stopped early"


async def find_best(ui: Explorer, report: Report, length: int, n: int, *, beams: int = 0, budget: int = 0) -> None:
    tree, ids = ui.tree, report.start.ids()
    outcome = search.Outcome([], 0, None if beams else 0.0)

    def steps(predictor: Predictor) -> Iterator[search.Outcome]:
        if beams:
            return search.beam_search(predictor, ids, length, n, beams)
        return search.exact_search(predictor, ids, length, n, budget)

    def take(latest: search.Outcome) -> None:
        nonlocal outcome
        outcome = latest
        report.results = [Result("", report.start, list(tokens), logprob) for tokens, logprob in latest.results]
        report.summary = search.verdict(latest)
        ui.progressed(f"Searching: {latest.explored:,} of at most {budget or beams * length:,} nodes")

    try:
        whole = await ui.stoppable("Searching", ui.runner.stream(steps, take))
    finally:
        for result in report.results:
            result.node = tree.extend(report.start, result.tokens, "searched")
    report.summary = "stopped; " * (not whole) + search.verdict(outcome)
    if whole:
        report.length = length
        await _add_greedy(ui, report)


async def expand(ui: Explorer, report: Report, depth: int, width: int) -> None:
    most = sum(width**level for level in range(1, depth + 1))
    if most > MOST_EXPANDED:
        raise InputError(f"That would make over {MOST_EXPANDED:,} nodes; lower the depth or the width.")
    tree, ids = ui.tree, report.start.ids()
    made: dict[Ids, Result] = {(): Result("", report.start)}

    def take(grown: list[tuple[Ids, Figures]]) -> None:
        for path, figures in grown:
            parent = made[path[:-1]]
            node = tree.add(parent.node, path[-1], "searched")
            tree.note(node, figures)
            made[path] = Result("", node, list(path), parent.logprob + (figures.logprob or 0))
        ui.progressed(f"Expanding: {len(made) - 1:,} of {most:,} nodes")

    await ui.stoppable("Expanding", ui.runner.stream(lambda model: search.expand(model, ids, depth, width), take))
    parents = {path[:-1] for path in made}
    report.results = [result for path, result in made.items() if path not in parents]
    shares = navigation.coverage(report.start, depth, tree.ends)
    report.summary = "the tree covers " + ", ".join(
        f"{ui.show(share)} at depth {level}" for level, share in reversed(list(enumerate(shares, 1)))
    )
