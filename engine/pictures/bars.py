"""One distribution as bars, under each of several settings side by side."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tokenwalk.engine.distribution import Distribution, Floats
from tokenwalk.engine.pictures.svg import (
    ACCENT,
    FIGURE,
    GREY,
    INK,
    MUTED,
    NOTE,
    TITLE,
    Font,
    Sheet,
    named,
    settings,
    shown,
)
from tokenwalk.engine.sampling.candidates import Candidates, tag
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.sampling.trace import Text, Trace
from tokenwalk.engine.text.numbers import chance, counted
from tokenwalk.models.errors import InputError, Option
from tokenwalk.models.model import Identity

MOST_ROWS, MOST_SETTINGS = 40, 15
_ROW, _BAR, _PANEL, _LABEL = 30, 140, 236, 200  # a row's height; the widths of the longest bar, a panel and a token
_TOKEN, _HEAD = Font(16, mono=True), Font(15, bold=True)
_SPELLED = 60  # of the prompt's last tokens
_NOTICEABLE = math.log(0.05)


class TokenBar(NamedTuple):
    logprob: float | None
    removed_by: str | None = None


_REST_CUT = TokenBar(-math.inf, "several")


class Panel(NamedTuple):
    title: str
    kept: str
    bars: tuple[TokenBar, ...]  # one for each token, and then one for the rest if there is any


class Bars(NamedTuple):
    """All that the picture shows. The first panel is the model's own."""

    prompt: str
    tokens: tuple[str, ...]
    panels: tuple[Panel, ...]
    note: str

    def svg(self) -> str:
        sheet, top = Sheet(), 0.0
        labels = [_TOKEN.cut(token, _LABEL) for token in self.tokens]
        left = max([*map(_TOKEN.width, labels), FIGURE.width("the rest")]) + 14
        known = [bar.logprob for panel in self.panels for bar in panel.bars if bar.logprob is not None]
        peak = math.exp(max(known, default=0))
        own, *others = self.panels
        across = 3 if len(others) % 3 == 0 else 4
        for first in range(0, len(others) or 1, across):
            panels = [own, *others[first : first + across]]
            titles = [
                [line for part in panel.title.split(", ") for line in _HEAD.wrap(part, _PANEL - 20, 3)]
                for panel in panels
            ]
            top += 20 * max(map(len, titles)) + 28
            for row in range(len(panels[0].bars)):
                label, font = (labels[row], _TOKEN) if row < len(labels) else ("the rest", Font(14, MUTED))
                sheet.text(left - 14, top + (row + 0.5) * _ROW, label, font, "end")
            for column, (panel, title) in enumerate(zip(panels, titles, strict=True)):
                x = left + column * _PANEL
                for up, line in enumerate(reversed(title)):
                    sheet.text(x, top - 38 - 20 * up, line, _HEAD)
                sheet.text(x, top - 17, panel.kept, NOTE)
                self._draw(sheet, panel, x, top, _BAR / (peak or 1))
            top += len(panels[0].bars) * _ROW + 30
        key = "A hollow bar is what the model gave a token that is cut. The kept ones are scaled up to 100% in all."
        is_cut = any(bar.removed_by for panel in self.panels for bar in panel.bars)
        return sheet.svg(f"What comes after “{self.prompt}”", [self.note, *[key] * is_cut])

    def _draw(self, sheet: Sheet, panel: Panel, x: float, top: float, scale: float) -> None:
        own, named_above = self.panels[0], None
        for row, (bar, before) in enumerate(zip(panel.bars, own.bars, strict=True)):
            y, logprob = top + row * _ROW, before.logprob if bar.removed_by else bar.logprob
            length = 0 if logprob is None else max(scale * math.exp(logprob), 1) * (logprob > -math.inf)
            if bar.removed_by:
                sheet.box(x + 0.5, y + 5, length, _ROW - 10, "none", GREY)
                words = f"cut by {tag(bar.removed_by)}" if bar.removed_by != named_above and bar != _REST_CUT else "cut"
                fits = NOTE.width(words) < _PANEL - length - 20
                inside = not fits and NOTE.width(words) < length - 12
                sheet.text(x + 6 + length * (not inside), y + _ROW / 2, words if fits or inside else "cut", NOTE)
            else:
                sheet.box(x, y + 5, length, _ROW - 10, GREY if panel is own else ACCENT)
                sheet.text(x + length + 6, y + _ROW / 2, chance(logprob), FIGURE)
            named_above = bar.removed_by
        last = max((row for row, bar in enumerate(panel.bars, 1) if not bar.removed_by), default=0)
        if last < len(panel.bars):
            sheet.line([(x, top + last * _ROW), (x + _PANEL - 24, top + last * _ROW)], INK, 1.5, dashed=True)
        sheet.box(x - 1, top, 1, len(panel.bars) * _ROW, MUTED)


def bars(
    model: Identity, distribution: Distribution, text: Text, variants: Sequence[tuple[str, Sampler]], rows: int
) -> Bars:
    """The model's likeliest tokens, and any other that a setting makes likely. `rows` of 0 is as many as may be."""
    if len(variants) > MOST_SETTINGS:
        raise InputError(Option("vary"), f" gives {len(variants)} settings, but a picture holds {MOST_SETTINGS}")
    vocabulary = distribution.vocabulary
    assert vocabulary
    traces = [Trace(distribution, sampler, text) for label, sampler in variants if label or sampler.active]
    tokens = distribution.top(min(rows or MOST_ROWS, MOST_ROWS))
    for trace in traces:
        best = map(Candidates(trace, by_sampler=True).token, range(min(3, distribution.seen)))
        tokens += [token for token in best if token not in tokens and trace.logprob(token) > _NOTICEABLE]
    tokens = sorted(tokens[:MOST_ROWS], key=lambda token: -distribution.logits[token])
    partial = distribution.unseen is not None
    has_rest = partial or len(tokens) < distribution.seen
    own = [TokenBar(distribution.logprob(token)) for token in tokens]
    size = counted(distribution.seen, "token") + " listed" * partial
    rest = TokenBar(None) if distribution.borrowed else _rest(distribution.logprobs(), tokens, distribution.unseen or 0)
    panels = [Panel("the model", size, (*own, *[rest] * has_rest))]
    for trace, (label, sampler) in zip(traces, variants, strict=False):
        drawn = [TokenBar(trace.logprob(token), trace.removed_by(token)) for token in tokens]
        others = trace.final.kept > sum(not bar.removed_by for bar in drawn)
        rest = _rest(trace.final.logprobs, tokens) if others else _REST_CUT
        panels.append(Panel(label or settings(sampler), f"{trace.final.kept:,} kept", (*drawn, *[rest] * has_rest)))
    end = shown(vocabulary.spell(text.ids[-_SPELLED:]).lstrip(b" "))
    prompt = TITLE.cut("…" * (len(text.ids) > _SPELLED) + end, 700, keep_end=True)
    labels = tuple(shown(vocabulary.pieces[token]) for token in tokens)
    return Bars(prompt, labels, tuple(panels), f"Model: {named(model)}. {_untold(variants)}".strip())


def _untold(variants: Sequence[tuple[str, Sampler]]) -> str:
    """The settings that no panel's title gives."""
    label, sampler = variants[0]
    if not label:
        return f"Sampler: {settings(sampler)}."
    samplers = [each for _, each in variants]
    common = (pair for pair in sampler.values if sampler.find(pair[0]) and all(pair in s.values for s in samplers))
    shared = [f"{name} {sampler.parameter(name).show(value)}" for name, value in common]
    if sampler.preset != "default" and all(each.preset == sampler.preset for each in samplers):
        shared.append(f"the preset {sampler.preset}")
    used = {stage for each in samplers for stage in each.active}
    order = max(([stage for stage in each.order if stage in used] for each in samplers), key=len)
    is_one = len(order) > 1 and all(each.active == [name for name in order if name in each.active] for each in samplers)
    return f"In every setting: {', '.join(shared)}. " * bool(shared) + f"Order: {', '.join(order)}." * is_one


def _rest(logprobs: Floats, tokens: list[int], unseen: float = 0) -> TokenBar:
    """Summed from its own tokens, so that a tiny rest keeps its digits."""
    mass = float(np.exp(np.delete(logprobs, tokens)).sum()) + unseen
    return TokenBar(math.log(mass) if mass else None)
