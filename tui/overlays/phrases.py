"""Ranking phrases as continuations of the text before the cursor."""

from tokenwalk.engine.analysis.scoring import Phrase, lacks_space, rank_phrases
from tokenwalk.engine.text.numbers import show, show_share
from tokenwalk.engine.tree.node import Node
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing, cursor_corner
from tokenwalk.tui.overlays.field import Field
from tokenwalk.tui.terminal.rows import Box, Row, bar, token_label


class Phrases(Listing):
    """The phrases stay, so that the same ones can be ranked in another place."""

    types = True

    def __init__(self) -> None:
        self._field = Field()
        self._texts: list[str] = []
        self._ranked: list[Phrase] = []
        self._ranked_for: tuple[Node, list[str]] | None = None

    def _current(self, ui: Explorer) -> list[Phrase]:
        return self._ranked if self._ranked_for == (ui.tree.cursor, self._texts) else []

    def count(self, ui: Explorer) -> int:
        return len(self._current(ui))

    def _unspaced(self, ui: Explorer, text: str) -> bool:
        return lacks_space(ui.vocabulary.spell(ui.ids()[-4:]), text)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        ranked = self._current(ui)

        def row(index: int) -> Row:
            _, ids, logprob, share = ranked[index]
            figures = f"{show(logprob, 'logprob'):>8}{ui.show(logprob):>14}"
            figures += ("?" if share is None else show_share(share, ui.notation)).rjust(13)
            tokens = "│".join(token_label(ui.vocabulary.pieces[token]) for token in ids[:width])
            hint = "  no leading space" * self._unspaced(ui, ranked[index].text)
            return [(figures, ""), (f" {bar(share or 0, 8)} ", "accent"), (tokens, "bold"), (hint, "warning")]

        heading = (
            f"  {'logprob':>8}{'model':>14}{'share':>13}{'':10}phrase" if ranked else "Working…" * bool(self._texts)
        )
        head = [[("phrase: ", "faint"), *self._field.line(width - 8)], [], [(heading, "faint")]]
        corner = cursor_corner(ui)
        return Box("Rank phrases", self.listed(ui, head, row, width, height), corner)

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        enter = "add it" if self._field.text else "take the chosen one"
        return [("enter", enter), ("tab", "add spaces"), ("ctrl+d", "remove"), ("escape", "close")]

    def advice(self, ui: Explorer) -> str:
        if any(self._unspaced(ui, text) for text in (self._field.text, *self._texts)):
            return "Without a leading space a phrase joins the last word. Tab adds the spaces."
        return "Type a phrase and press Enter. share is its part among these phrases."

    def paste(self, ui: Explorer, text: str) -> None:
        self._field.insert(text)
        *whole, rest = self._field.text.split("\n")
        self._texts = self._texts + [line for line in whole if line]
        self._field = Field(rest)

    async def refresh(self, ui: Explorer) -> None:
        place, texts, ids = ui.tree.cursor, self._texts, tuple(ui.ids())
        if texts and self._ranked_for != (place, texts):
            self._ranked = await ui.runner.run(lambda predictor: rank_phrases(predictor, ids, texts))
            self._ranked_for = (place, texts)
            ui.host.repaint()

    async def key(self, ui: Explorer, key: Key) -> None:
        if key.name == "enter" and (text := self._field.text):
            await ui.runner.run(lambda predictor: predictor.vocabulary.encode(text))  # refuse it now if need be
            self._texts, self._field = [*self._texts, text], Field()
        elif key.name == "tab":
            *self._texts, last = (" " * self._unspaced(ui, text) + text for text in (*self._texts, self._field.text))
            self._field = Field(last)
        elif not self._field.edit(key):
            if key.name in ("enter", "up", "down", "ctrl+d"):
                await self.refresh(ui)
            if key.name == "ctrl+d" and (ranked := self._current(ui)):
                self._texts = [text for text in self._texts if text != ranked[min(self.index, len(ranked) - 1)].text]
            await super().key(ui, key)

    async def choose(self, ui: Explorer) -> None:
        ranked = self._current(ui)
        ui.tree.begin("phrase")
        ui.tree.move(ui.tree.extend(ui.start(grow=True), ranked[min(self.index, len(ranked) - 1)].ids, "typed"))
        ui.close(self)
