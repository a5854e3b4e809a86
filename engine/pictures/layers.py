"""The logit lens as a grid: a row for each block of the model, and a column for each candidate."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from tokenwalk.engine.distribution import Distribution
from tokenwalk.engine.pictures.svg import ACCENT, FIGURE, NOTE, TINT, Font, Sheet, shown
from tokenwalk.engine.text.numbers import brief

MOST_COLUMNS = 6
_ROW, _BLOCK, _LIKELIEST, _COLUMN, _BAR = 24, 56, 230, 160, 80  # a row's height, and the widths of the parts
_TOKEN, _HEAD = Font(14, mono=True), Font(15, mono=True, bold=True)


class DrawnLayer(NamedTuple):
    likeliest: str
    its_logprob: float | None
    logprobs: tuple[float | None, ...]  # of the candidates


class Layers(NamedTuple):
    """All that the picture shows."""

    candidates: tuple[str, ...]
    blocks: tuple[DrawnLayer, ...]
    notes: Sequence[str]

    def svg(self, prompt: str) -> str:
        sheet = Sheet()
        lefts = [_BLOCK + _LIKELIEST + column * _COLUMN for column in range(len(self.candidates))]
        sheet.text(0, _ROW / 2, "block", NOTE)
        sheet.text(_BLOCK, _ROW / 2, "its likeliest token", NOTE)
        for left, candidate in zip(lefts, self.candidates, strict=True):
            sheet.text(left, _ROW / 2, _HEAD.cut(candidate, _COLUMN - 12), _HEAD)
        for number, block in enumerate(self.blocks, 1):
            middle = (number + 0.75) * _ROW
            sheet.text(_BLOCK - 22, middle, str(number), FIGURE, "end")
            sheet.text(_BLOCK, middle, _TOKEN.cut(block.likeliest, _LIKELIEST - 100), _TOKEN)
            sheet.text(_BLOCK + _LIKELIEST - 24, middle, brief(block.its_logprob, "percent"), NOTE, "end")
            for left, logprob in zip(lefts, block.logprobs, strict=True):
                sheet.box(left, middle - 7, _BAR, 14, TINT)
                sheet.box(left, middle - 7, 0 if logprob is None else _BAR * math.exp(logprob), 14, ACCENT)
                sheet.text(left + _BAR + 6, middle, brief(logprob, "percent"), NOTE)
        return sheet.svg(f"How the token after “{prompt}” forms, block by block", self.notes)


def layers(
    lens: Sequence[Distribution], pieces: Sequence[bytes], candidates: Sequence[int], notes: Sequence[str]
) -> Layers:
    """`lens` has the distribution after each block. The first few `candidates` are followed through them."""
    followed, blocks = candidates[:MOST_COLUMNS], []
    for after in lens:
        (best,) = after.top(1)
        blocks.append(DrawnLayer(shown(pieces[best]), after.logprob(best), tuple(map(after.logprob, followed))))
    return Layers(tuple(shown(pieces[token]) for token in followed), tuple(blocks), notes)
