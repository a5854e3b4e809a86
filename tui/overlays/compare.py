"""Two distributions side by side: the pinned place against the cursor's, or one place under two models."""

import math

from tokenwalk.engine.distribution import Distribution, Mover, check_comparable, kl_bits, movers
from tokenwalk.engine.predictor import Predictor
from tokenwalk.engine.tree.node import Node
from tokenwalk.models.load import Choice
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing, text_before
from tokenwalk.tui.overlays.models import Models
from tokenwalk.tui.terminal.rows import Box, Row, bar, token_cell

_ROWS = 200
_ORDERS = ("largest movers", "most likely in A", "most likely in B")


class Compare(Listing):
    def __init__(self) -> None:
        self._second: Predictor | None = None
        self._pair: tuple[Distribution, Distribution] | None = None
        self._rows: list[Mover] = []
        self._divergence: float | None = None
        self._order = 0

    def _first_place(self, ui: Explorer) -> Node:
        pinned = ui.notes.pinned
        return pinned if pinned and not self._second else ui.tree.cursor

    def ask_for_model(self, ui: Explorer) -> None:
        async def load(choice: Choice) -> None:
            kept = ui.second_model
            second = kept[1] if kept and kept[0] == choice else await ui.runner.finish(*ui.runner.start_loading(choice))
            check_comparable((await ui.session.ready()).model, second.model)
            ui.second_model, self._second, self._pair, self._rows = (choice, second), second, None, []

        usual = "gpt2" if ui.tree.model.name == "distilgpt2" else "distilgpt2"
        ui.open(Models("Compare with model", load, ui.second_model[0].name if ui.second_model else usual))

    def count(self, ui: Explorer) -> int:
        return len(self._rows)

    async def refresh(self, ui: Explorer) -> None:
        if self._pair is None:
            first, second = self._first_place(ui).ids(), ui.tree.ids()
            a = await ui.runner.run(lambda predictor: predictor.after(first))
            b = await ui.runner.run(lambda predictor: predictor.after(second), self._second)
            self._pair, self._divergence = (a, b), kl_bits(a, b)
            self._sort()
            ui.host.repaint()

    def _sort(self) -> None:
        if self._pair:
            tokens = self._pair[self._order - 1].top(_ROWS) if self._order else None
            self._rows, self.index = movers(*self._pair, _ROWS, tokens), 0

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        models = (ui.tree.model, self._second.model.identity if self._second else ui.tree.model)
        head: list[Row] = [
            [(f"{side} ", "bold"), (f"{model.name[-24:]} {model.precision} after ", "faint"), (text, "")]
            for side, model, node in zip("AB", models, (self._first_place(ui), ui.tree.cursor), strict=True)
            for text in [text_before(ui, node, width - 42)]
        ]
        if self._pair is None:
            return Box("Compare", [*head, [], [("Working…", "faint")]])
        size = (width - 54) // 2
        known = [lp for each in self._rows for lp in (each.logprob_a, each.logprob_b) if lp is not None]
        peak = max(known, default=0.0)

        def row(index: int) -> Row:
            token, in_a, in_b, change = self._rows[index]
            cells: Row = [(token_cell(ui.vocabulary.pieces[token], token, 15), "bold")]
            for logprob, style in ((in_a, "b0"), (in_b, "b3")):
                share = 0 if logprob is None else math.exp(logprob - peak)
                cells += [(ui.show(logprob).rjust(13) + " ", ""), (bar(share, size), style)]
            return [*cells, (("?" if None in (in_a, in_b) else f"{100 * change:+z.2f}").rjust(8), "")]

        head += [[], [(f"  {'token':<15}{'A':>13} {'':{size}}{'B':>13} {'':{size}}{'points':>8}", "faint")]]
        divergence = "unknown under a server" if self._divergence is None else f"{self._divergence:.3f} bits"
        rows = self.listed(ui, head, row, width, height)
        return Box("Compare", rows, [(f"KL(A‖B) {divergence}", "bold")], [(_ORDERS[self._order], "faint")])

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("t", "sort"), ("m", "compare with a model"), (ui.keymap.key("notation"), "notation"), ("q", "close")]

    def advice(self, ui: Explorer) -> str:
        if not self._second and self._first_place(ui) is ui.tree.cursor:
            return f"Both sides are the same. {ui.keymap.name('pin')} pins a place to compare another with."
        return "points: B less A, in percentage points. KL is 0 where the two agree."

    async def key(self, ui: Explorer, key: Key) -> None:
        if key.name == "t":
            self._order = (self._order + 1) % len(_ORDERS)
            self._sort()
        elif key.name == "m":
            self.ask_for_model(ui)
        else:
            await super().key(ui, key)
