"""The pipeline view: the distribution after each stage, its shape, and what 1,000 draws from it give."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from tokenwalk.engine.sampling.candidates import Candidates
from tokenwalk.engine.sampling.column import Column
from tokenwalk.engine.sampling.trace import Curve, Trace, curve_of
from tokenwalk.engine.text.numbers import share_chance
from tokenwalk.tui.explorer.controls import stage_of
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Overlay, cursor_corner
from tokenwalk.tui.overlays.control import takes
from tokenwalk.tui.overlays.plot import plot, plot_width
from tokenwalk.tui.panes.candidates import repeat_note
from tokenwalk.tui.panes.sampler import control_cell
from tokenwalk.tui.panes.working import working
from tokenwalk.tui.terminal.rows import Box, Row, bar, fit, token_cell, wrapped

DRAWS = 1000
_MOST_TOKENS = 16
_LABELS, _TALLY, _NARROWEST = 11, 16, 10  # cells


class Pipeline(Overlay):
    about = (
        "What each stage of the sampler does to the next token's chances, from left to right.\n"
        "survivors: the tokens that can still be drawn. kept: the share that they held of what the stage was given. "
        "entropy: how unsure the choice is; n bits are like 2^n equal choices.\n"
        "The plot shows what the last cutting stage was given, likeliest first, with the running sum and the cut."
    )
    actions = ("less", "more", "off", "earlier", "later", "copy-flags", "undo", "redo")

    def __init__(self) -> None:
        self._tally: tuple[Trace, Counter[int]] | None = None
        self._drawn = 0  # so that each press uses new streams
        self._curve: tuple[Trace, int, Curve] | None = None

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        corner = cursor_corner(ui)
        control = control_cell(ui, ui.control, True)
        candidates = ui.candidates()
        if candidates is None:
            return Box("Pipeline", [control, [(ui.trouble or "Working…", "faint")]], corner)
        trace = candidates.trace
        if self._curve is None or self._curve[:2] != (trace, width):
            self._curve = (trace, width, curve_of(trace, plot_width(width)))
        curve, plot_height = self._curve[2], min(max(height // 3, 4), 12)
        notes = [row for note in (working(ui, trace), _in_the_model(ui, trace)) for row in wrapped(note, width)[:1]]
        table = self._table(ui, trace, width, height - plot_height - 2 - len(notes))
        caption: Row = [(f"{curve.source}, sorted: ", "bold"), ("█ against the top token  ", "accent")]
        caption += [("∙ running sum  ", "bold"), ("┃ cut" if curve.cut is not None else "", "warning")]
        return Box("Pipeline", [control, *table, *notes, caption, *plot(curve, width, plot_height)], corner)

    def _table(self, ui: Explorer, trace: Trace, width: int, height: int) -> list[Row]:
        tally = self._tally[1] if self._tally and self._tally[0] is trace else None
        room = width - _LABELS - (_TALLY if tally is not None else 0)
        columns = _in_view(trace.columns, stage_of(trace.sampler, ui.control), room // _NARROWEST)
        size = min(room // len(columns), 28)
        partial = trace.distribution.unseen is not None
        tokens = _worth_showing(trace, min(height - 5 - (tally is not None), _MOST_TOKENS))

        def cells(label: str, texts: list[str], style: str = "") -> Row:
            return [
                (label.ljust(_LABELS), "faint"),
                *(span for t in texts for span in (*fit([(t, style)], size - 1), (" ", ""))),
            ]

        shares = [_share_kept(trace, column) for column in columns]
        hidden = len(trace.columns) - len(columns)
        titles = [column.title.partition(" ") for column in columns]
        rows = [
            cells(f"{hidden} hidden" if hidden else "", [_short(name, size) for name, _, _ in titles], "bold"),
            cells("", [value for _, _, value in titles], "bold"),
            cells("survivors", [f"{column.kept:,}" for column in columns]),
            cells("kept", ["" if share is None else share_chance(share, ui.notation) for share in shares]),
            cells("entropy", ["?" if partial else f"{column.entropy:.2f} bits" for column in columns]),
        ]
        for token in tokens:
            row: Row = [(token_cell(ui.vocabulary.pieces[token], token, _LABELS - 1) + " ", "")]
            for column in columns:
                logprob = trace.distribution.logprob(token) if column is trace.columns[0] else column.logprob(token)
                text = "removed" if logprob == -math.inf and trace.removed_by(token) else ui.show(logprob)
                share = 0 if logprob is None else math.exp(logprob)
                text = text.ljust(8)
                row += fit(
                    [(text, "" if share else "faint"), (bar(share, max(size - len(text) - 1, 0)), "accent")], size
                )
            rows.append(row)
        if tally is not None:
            done = tally.total()
            rows[1].append((f"{'drawn':>6}{'expected':>10}", "bold"))
            expected = [done * math.exp(trace.logprob(token)) for token in tokens]
            for row, token, mean in zip(rows[5:], tokens, expected, strict=True):
                row.append((f"{tally[token]:>6}{mean:>10.1f}", ""))
            rest = f"{done - sum(tally[token] for token in tokens):>6}{max(done - sum(expected), 0):>10.1f}"
            rows.append([*cells("all others", [""] * len(columns)), (rest, "")])
        return rows

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        key = ui.keymap.key
        choose = [("down", "control"), ("right", "adjust"), ("space", f"draw {DRAWS:,}"), (key("off"), "off")]
        return [*choose, (key("bookmark"), "scene"), (key("later"), "reorder"), (key("copy"), "copy as flags")]

    def advice(self, ui: Explorer) -> str:
        candidates = ui.candidates()
        if candidates and (blocked := candidates.trace.blocked):
            return f"Nothing can be drawn: {blocked}."
        if candidates and (passages := candidates.passages):
            token = max(passages, key=lambda token: candidates.trace.distribution.logits[token])
            return repeat_note(candidates, token, 76)
        return ""

    def scene_view(self, ui: Explorer) -> dict[str, str]:
        return {"overlay": "pipeline"}

    def move(self, ui: Explorer, rows: int) -> None:
        ui.panes.sampler.move(ui, rows)

    async def key(self, ui: Explorer, key: Key) -> None:
        action = ui.keymap.action(key.name)
        if key.name == "space":
            await self._draw_many(ui)
        elif action and action.id in self.actions:
            await ui.perform(action)
        elif action and action.id == "copy":
            await ui.perform(ui.keymap.actions["copy-flags"])
        elif action and action.id == "bookmark":
            await ui.perform(ui.keymap.actions["scene"])
        elif not takes(ui, key):
            self.navigate(ui, key)

    async def _draw_many(self, ui: Explorer) -> None:
        trace = (await ui.await_candidates()).trace
        first, tally = ui.start().draws + self._drawn, Counter[int]()
        self._tally, self._drawn = (trace, tally), self._drawn + DRAWS

        def batches(_: object) -> Iterator[list[int]]:
            for start in range(first, first + DRAWS, 50):
                yield [trace.draw(stream) for stream in range(start, start + 50)]

        def take(tokens: list[int]) -> None:
            tally.update(tokens)
            ui.progressed(f"Drawing: {tally.total():,}")

        await ui.stoppable("Drawing", ui.runner.stream(batches, take))
        ui.say(f"Drew {tally.total():,} here; the tree is as it was.")


def _share_kept(trace: Trace, column: Column) -> float | None:
    """The share of what the stage was given that its survivors held, which is the sum that top-p looks at."""
    if column is trace.columns[0]:
        return None
    given = trace.columns[trace.columns.index(column) - 1]
    return 1.0 if column.kept == given.kept else min(float(np.exp(given.logprobs[column.tokens]).sum()), 1.0)


def _in_the_model(ui: Explorer, trace: Trace) -> str:
    """What the survivors held at the start, where an earlier stage makes that differ from what the last one kept."""
    mass, kept = trace.mass_kept(trace.final), trace.final.kept
    if mass is None or len(trace.columns) < 3 or not 0 < kept < trace.columns[0].kept:
        return ""
    tokens = "this token" if kept == 1 else f"these {kept:,} tokens"
    return f"Before any stage ran, the model gave {tokens} {share_chance(mass, ui.notation)}."


def _in_view(columns: list[Column], chosen: str | None, most: int) -> list[Column]:
    """The model's column, and as many around the chosen stage as fit."""
    if len(columns) <= most:
        return columns
    index = next((i for i, column in enumerate(columns) if i and column.stage == chosen), len(columns) - 1)
    first = max(min(index - (most - 1) // 2, len(columns) - most + 1), 1)
    return [columns[0], *columns[first : first + most - 1]]


def _short(stage: str, width: int) -> str:
    return (
        stage if len(stage) < width else stage.removesuffix("-penalty").removeprefix("no-repeat-").removeprefix("top-")
    )


def _worth_showing(trace: Trace, count: int) -> list[int]:
    """The model's favourites, with room made for the sampler's where they differ."""
    drawn = Candidates(trace, by_sampler=True)
    favoured = [drawn.token(index) for index in range(min(count // 2, trace.final.kept))]
    tokens = list(dict.fromkeys([*favoured, *trace.distribution.top(count)]))[:count]
    return sorted(tokens, key=lambda token: (-trace.distribution.logits[token], token))
