"""Ranking phrases as continuations of the text before the cursor."""

from tokenwalk.engine.jobs.rank.job import RankJob
from tokenwalk.engine.results.result import Result
from tokenwalk.engine.text.spacing import ends_in_space
from tokenwalk.engine.tree.node import Node
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.jobs import Running, case_at
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import cursor_corner
from tokenwalk.tui.overlays.field import Field
from tokenwalk.tui.overlays.table import TableView
from tokenwalk.tui.terminal.rows import Box, Row


class Phrases(TableView):
    """The phrases stay, so that the same ones can be ranked in another place."""

    types, origin = True, "typed"
    about = (
        "Your phrases as continuations of the text before the cursor, likeliest first. share is a phrase's part among "
        "these.\nA phrase that would run into the last word gets its space; Tab takes the phrases as they are typed."
    )

    def __init__(self) -> None:
        self._field, self._verbatim = Field(), False
        self._texts: list[str] = []
        self._result: Result | None = None
        self._ranked_for: tuple[Node, list[str], bool] | None = None

    def opened(self, ui: Explorer) -> None:
        self._ranked_for = None
        self.show(())

    async def shown_result(self, ui: Explorer) -> Result | None:
        await self.refresh(ui)
        return self._result if self._texts else None

    def advice(self, ui: Explorer) -> str:
        return "Letters are text here; Ctrl+P lists the commands, such as export and copy."

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        head: list[Row] = [[("phrase: ", "faint"), *self._field.line(width - 8)], []]
        return Box("Rank phrases", self.body(ui, head, width, height), cursor_corner(ui))

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        enter = "add it" if self._field.text or not self._texts else "take the chosen one"
        return [
            ("enter", enter),
            ("tab", "add spaces" if self._verbatim else "as typed"),
            ("ctrl+d", "remove"),
            ("escape", "back"),
        ]

    def paste(self, ui: Explorer, text: str) -> None:
        self._field.insert(text)
        *whole, rest = self._field.text.split("\n")
        self._texts = self._texts + [line for line in whole if line]
        self._field = Field(rest)

    async def refresh(self, ui: Explorer) -> None:
        wanted = (ui.tree.cursor, self._texts, self._verbatim)
        if self._texts and self._ranked_for != wanted:
            running = Running(RankJob(None, self._texts, verbatim=self._verbatim), subject=case_at(ui, ui.tree.cursor))
            await running.to_the_end(ui)
            self._result = running.result
            self.show(running.result.report())
            moved = not self._verbatim and ends_in_space(ui.vocabulary, ui.ids())  # that space is the phrases' now
            self.start, self._ranked_for = ui.tree.cursor.parent if moved else ui.start(), wanted
            ui.host.repaint()

    async def key(self, ui: Explorer, key: Key) -> None:
        if key.name == "enter" and (text := self._field.text):
            await ui.runner.run(lambda predictor: predictor.vocabulary.encode(text))  # refuse it now if need be
            self._texts, self._field = [*self._texts, text], Field()
        elif key.name == "tab":
            self._verbatim = not self._verbatim
        elif not self._field.edit(key):
            if key.name in ("enter", "up", "down", "ctrl+d"):
                await self.refresh(ui)
            if key.name == "ctrl+d" and self.line:
                shown = self.line.cells[-1]
                self._texts = [text for text in self._texts if shown not in (text, " " + text)]
                self.show(())
            await super().key(ui, key)

    async def choose(self, ui: Explorer) -> None:
        if self.start is ui.tree.root:
            self.start = ui.start(grow=True)
        await super().choose(ui)
