"""Choosing a model: one of those that are here already, or any by its name."""

import os
from collections.abc import Awaitable, Callable

from tokenwalk.models.files.cache import cached_names, is_cached
from tokenwalk.models.files.source import PINNED, TOY, canonical, is_url
from tokenwalk.models.gguf.stores import stored_models
from tokenwalk.models.load import PRECISIONS, Choice, check_precision
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing
from tokenwalk.tui.overlays.field import Field
from tokenwalk.tui.terminal.rows import Box, Row, bar, spread, tail


class Models(Listing):
    """An `index` of -1 is the typed name. If `then` raises, the list stays open under the error."""

    place, types = "side", True

    def __init__(self, title: str, then: Callable[[Choice], Awaitable[None]], usual: str = "") -> None:
        self._title, self._then, self._field = title, then, Field()
        names = dict.fromkeys([*PINNED, TOY, *filter(is_cached, cached_names())])
        self._known = {name: _state_of(name) for name in names}
        self._known |= {each.name: "cached" if each.place == "cache" else each.place for each in stored_models()}
        if usual:
            self._known.setdefault(
                usual, "to download" if "/" in usual and not (is_url(usual) or os.path.exists(usual)) else ""
            )
        self.index = list(self._known).index(usual) if usual else -1

    def _names(self) -> list[str]:
        return [name for name in self._known if self._field.text.strip().lower() in name.lower()]

    def count(self, ui: Explorer) -> int:
        return len(self._names())

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        return len(self._known) + 1

    def move(self, ui: Explorer, rows: int) -> None:
        self.index = max(min(self.index + rows, self.count(ui) - 1), -1)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        names = self._names()

        def row(index: int) -> Row:
            note = "in use" if names[index] == ui.tree.model.name else self._known[names[index]]
            return spread([(tail(names[index], width - 15), "")], [(note, "faint")], width - 2)

        rows = self.listed(ui, [[("name: ", "faint"), *self._field.line(width - 6)]], row, width, height)
        what, done, total, _ = ui.runner.progress or ("", 0, 0, False)
        meter = [(bar(done / total, 20), "accent"), (f"{done / total:>5.0%}", "")] if total else []
        return Box(self._title, rows, [(what, "")] if what else [], meter)

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("down", "choose"), ("enter", "load"), ("escape", "cancel")]

    def advice(self, ui: Explorer) -> str:
        return "Or type a Hub id, folder, .gguf, .toml or URL; then int8, or a server's model."

    def paste(self, ui: Explorer, text: str) -> None:
        self._field.insert(text.rstrip("\r\n"))
        self.index = -1

    async def key(self, ui: Explorer, key: Key) -> None:
        if self._field.edit(key):
            self.index = -1
        elif key.name == "enter":
            await self.choose(ui)
        else:
            self.navigate(ui, key)

    async def choose(self, ui: Explorer) -> None:
        text = self._names()[self.index] if self.index >= 0 else self._field.text.strip()
        if not text:
            ui.say("Choose a model with the arrows, or type its name.")
            return
        first, _, last = text.rpartition(" ")
        name, precision = (first, last) if first and last in PRECISIONS else (text, PRECISIONS[0])
        name, _, served = name.partition(" ") if is_url(name) else (name, "", "")
        check_precision(name, precision)
        await self._then(Choice(canonical(name), precision, ui.session.choice.threads, served=served.strip() or None))
        ui.close(self)


def _state_of(name: str) -> str:
    return "made up" if name == TOY else "cached" if is_cached(name) else "to download"
