"""How a prediction forms: the likeliest token after each block, and one token's chance and rank there."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tokenwalk.engine.inference.lens import logit_lens
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.jobs.next import NextJob
from tokenwalk.engine.limits import DEFAULT_TOP
from tokenwalk.engine.results.result import Result
from tokenwalk.engine.text.numbers import brief
from tokenwalk.models.text.vocabulary import Ids
from tokenwalk.tui.explorer.jobs import Running
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.terminal.cells import padded
from tokenwalk.tui.terminal.rows import Row, token_label

_MOST_CANDIDATES = 1000
_LABELS = 8  # cells to the left of a plot
_TOKEN, _FIGURE = 14, 8  # cells of a column


class LayerRow(NamedTuple):
    likeliest: int
    its_logprob: float | None
    standings: list[tuple[float, int]]  # the logprob and rank of each token that is followed


def read_blocks(predictor: Predictor, ids: Sequence[int], tokens: Sequence[int]) -> list[LayerRow]:
    blocks = []
    for each in logit_lens(predictor, ids):
        standings = [(each.logprob(token) or 0.0, each.rank(token) or len(each.logits)) for token in tokens]
        blocks.append(LayerRow(top := each.top(1)[0], each.logprob(top), standings))
    return blocks


async def as_result(ui: Explorer, ids: Ids, tokens: Sequence[int]) -> Result:
    """What `next --layers` gives here, with enough candidates to hold these tokens if it can."""
    distribution = await ui.runner.distribution(ids)
    top = min(max(DEFAULT_TOP, *(distribution.rank(token) or 0 for token in tokens)), _MOST_CANDIDATES)
    running = Running(NextJob.of(ids=ids, top=top, layers=True, keep=ui.tree.keep))
    await running.to_the_end(ui)
    result: Result = running.result
    return result


def plots(ui: Explorer, blocks: Sequence[LayerRow], chosen: int, width: int, levels: int) -> list[Row]:
    """Plot the first token's chance up to its peak, and its rank on a log scale. Each block is a column."""
    size = max(min((width - _LABELS) // len(blocks), 4), 1)
    first = max(chosen + 1 - (width - _LABELS) // size, 0)
    logprobs, ranks = zip(*(block.standings[0] for block in blocks), strict=True)
    series = {
        "chance": [math.exp(logprob - max(logprobs)) for logprob in logprobs],
        "rank": [1 - math.log(rank) / math.log(len(ui.vocabulary)) for rank in ranks],
    }
    rows = []
    for name, shares in series.items():
        for level in reversed(range(levels)):
            row: Row = [(("" if level else name).ljust(_LABELS), "faint")]
            for at, share in enumerate(shares[first:], first):
                eighths = min(max(round(share * levels * 7) - level * 8, int(not level)), 8)
                row.append(((" ▁▂▃▄▅▆▇█"[eighths] * max(size - 1, 1)).ljust(size), "" if at == chosen else "accent"))
            rows.append(row)
    return rows


def heading(ui: Explorer, tokens: Sequence[int]) -> Row:
    labels = (f"{token_label(ui.vocabulary.pieces[token]):.{_FIGURE + 1}}" for token in tokens)
    followed = "".join(label.rjust(_FIGURE + 3) + "rank".rjust(_FIGURE) for label in labels)
    return [(f"  block  {'likeliest':<{_TOKEN}}{'chance':>{_FIGURE}}{followed}", "faint")]


def block_row(ui: Explorer, number: int, block: LayerRow) -> Row:
    label = padded(token_label(ui.vocabulary.pieces[block.likeliest]), _TOKEN)
    row: Row = [(f"{number:>5}  {label}{brief(block.its_logprob, ui.notation):>{_FIGURE}}", "")]
    for logprob, rank in block.standings:
        row.append((f"{brief(logprob, ui.notation):>{_FIGURE + 3}}{rank:>{_FIGURE},}", "bold" if rank == 1 else ""))
    return row
