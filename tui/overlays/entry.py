"""Asking for one line, or for a yes."""

from collections.abc import Awaitable, Callable

from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.keymap import finished
from tokenwalk.tui.explorer.state import Explorer, View
from tokenwalk.tui.overlays.base import CANCEL, Overlay
from tokenwalk.tui.overlays.field import Field
from tokenwalk.tui.terminal.rows import Box, bar, tail


class LineEntry(Overlay):
    """If `submit` raises, the entry stays open with its text, under the error."""

    place, types = "bottom", True

    def __init__(
        self,
        title: str,
        submit: Callable[[str], Awaitable[None] | None],
        text: str = "",
        *,
        advice: str = "",
        change: Callable[[str], None] = lambda _: None,  # also called with "" on cancelling
        steers: View | None = None,  # what the up and down keys move meanwhile
    ) -> None:
        self._title, self._field, self._advice = title, Field(text), advice
        self._submit, self._change, self._steers = submit, change, steers

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        if progress := ui.runner.progress:
            what, done, total, _ = progress
            meter = [(bar(done / total, 20), "accent"), (f"{done / total:>5.0%}", "")] if total else []
            return Box(self._title, [self._field.line(width)], [(what, "")], meter)
        return Box(self._title, [self._field.line(width)])

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("enter", "done"), ("escape", "cancel"), ("ctrl+u", "clear")]

    def advice(self, ui: Explorer) -> str:
        return self._advice

    def paste(self, ui: Explorer, text: str) -> None:
        self._field.insert(text.rstrip("\r\n"))
        self._change(self._field.text)

    async def key(self, ui: Explorer, key: Key) -> None:
        before = self._field.text
        if key.name in CANCEL:
            ui.close(self)
            self._change("")
        elif key.name == "enter":
            await finished(self._submit(before))
            ui.close(self)
        elif key.name in ("up", "down") and self._steers:
            self._steers.move(ui, -1 if key.name == "up" else 1)
        elif self._field.edit(key) and self._field.text != before:
            self._change(self._field.text)


class Confirm(Overlay):
    place = "bottom"

    def __init__(self, question: str, then: Callable[[], Awaitable[None] | None]) -> None:
        self._question, self._then = question, then

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        return Box("Are you sure?", [[(tail(self._question, width), "warning")]])

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("y", "yes"), ("n", "no")]

    async def key(self, ui: Explorer, key: Key) -> None:
        ui.close(self)
        if key.name in ("y", "Y"):
            await finished(self._then())
