"""The command palette: any action, by a few letters of its name or its help."""

from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Action, Explorer
from tokenwalk.tui.overlays.base import Listing
from tokenwalk.tui.overlays.field import Field
from tokenwalk.tui.terminal.rows import Box, Row, spread


class Palette(Listing):
    types = True

    def __init__(self) -> None:
        self._field = Field()

    def _matches(self, ui: Explorer) -> list[Action]:
        query = self._field.text.lower().strip()
        actions = ui.keymap.actions.values()
        found = [each for each in actions if all(word in f"{each.id} {each.help}".lower() for word in query.split())]
        return sorted(found, key=lambda each: (each.id != query, not each.id.startswith(query)))

    def count(self, ui: Explorer) -> int:
        return len(self._matches(ui))

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        matches = self._matches(ui)

        def row(index: int) -> Row:
            action = matches[index]
            key = " " + next(iter(ui.keymap.names(action.id)), "")
            return spread([(action.id.ljust(18), "bold"), (action.help, "")], [(key, "accent bold")], width - 2)

        head = [self._field.line(width), [] if matches else [("No command matches.", "faint")]]
        return Box("Commands", self.listed(ui, head, row, width, height))

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("enter", "run"), ("down", "choose"), ("escape", "close")]

    def paste(self, ui: Explorer, text: str) -> None:
        self._field.insert(text)

    async def key(self, ui: Explorer, key: Key) -> None:
        if self._field.edit(key):
            self.index = 0
        else:
            await super().key(ui, key)

    async def choose(self, ui: Explorer) -> None:
        ui.close(self)
        await ui.perform(self._matches(ui)[self.index])
