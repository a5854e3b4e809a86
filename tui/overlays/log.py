"""A log's responses, the least confident first."""

from collections.abc import Awaitable, Callable

from tokenwalk.engine.inputs.files import Warn
from tokenwalk.engine.results import log as listing
from tokenwalk.engine.storage.formats.logs import Log, import_line
from tokenwalk.engine.text.tokens import running
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError
from tokenwalk.models.model import ProgressCallback
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing
from tokenwalk.tui.overlays.table import spelled
from tokenwalk.tui.terminal.columns import aligned, widths_of
from tokenwalk.tui.terminal.rows import Box, Row

Opener = Callable[[Explorer, Callable[[Warn, ProgressCallback], Tree]], Awaitable[None]]
_WIDEST = 16  # cells, for each column before the reply


class LogView(Listing):
    """Only the rows in view are made. The bad lines follow the responses, a row for each cause."""

    about = (
        "Each response of the log, by its least likely token: lowest is that token's probability. "
        "? means that it was too low for the server to give. Bad lines come last.\n"
        "Enter saves the response as a tree, and opens it before that token. "
        "Importing from there offers this list again."
    )

    def __init__(self, log: Log, open_tree: Opener) -> None:
        self.log, self._open_tree = log, open_tree
        self._summary = listing.summary(log)
        self._bad = [running(listing.bad_lines(*each)).replace("\n", " ") for each in log.skipped.items()]
        self._digits = len(str(max(each.line for each in log.responses)))

    def count(self, ui: Explorer) -> int:
        return len(self.log.responses) + len(self._bad)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        responses, names = self.log.responses, [name.lstrip(">") for name in listing.HEADS]
        near = responses[max(self.index - height, 0) : self.index + height]
        widths = widths_of([names, *(spelled(ui, listing.cells(each, 0)) for each in near)], _WIDEST)
        widths[0] = max(widths[0], self._digits)
        room = max(width - sum(widths[:-1]) - len("> ......") - 2 * len(widths[:-1]), 10)

        def row(index: int) -> Row:
            if index >= len(responses):
                return [(self._bad[index - len(responses)], "warning")]
            return [(aligned(spelled(ui, listing.cells(responses[index], room)), listing.HEADS, widths), "")]

        head: list[Row] = [[(self._summary, "bold")], [("  " + aligned(names, listing.HEADS, widths), "faint")]]
        return Box(f"Log {running(self.log.path.name)}", self.listed(ui, head, row, width, height))

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("enter", "open at that token")]

    async def choose(self, ui: Explorer) -> None:
        if self.index >= len(self.log.responses):
            raise InputError(f"Skipped {self._bad[self.index - len(self.log.responses)]}.")
        chosen = self.log.responses[self.index]
        await self._open_tree(ui, lambda warn, _: import_line(self.log.path, chosen.line, warn, listed=chosen))
        ui.close(self)
        ui.notes.overlays[LogView] = self
        ui.say(f"Imported line {chosen.line}. {ui.keymap.name('import')} goes back to the log.")
