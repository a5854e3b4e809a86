"""The picker of saved trees."""

import asyncio
from dataclasses import replace

from tokenwalk.engine.document import new_autosave
from tokenwalk.engine.sampling.sampler import random_seed
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.library import local_time
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.session import OPENING
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing
from tokenwalk.tui.overlays.entry import Confirm, LineEntry
from tokenwalk.tui.overlays.importing import ask_to_import
from tokenwalk.tui.terminal.rows import Box, Row, spread, tail


class Trees(Listing):
    def __init__(self, ui: Explorer) -> None:
        self._reload(ui)

    def _reload(self, ui: Explorer) -> None:
        ui.session.autosave.flush()
        self._listings = ui.session.library.listings()
        self.move(ui, 0)

    def count(self, ui: Explorer) -> int:
        return len(self._listings)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        def row(index: int) -> Row:
            name, model, nodes, updated, fault = self._listings[index]
            facts = "cannot be opened" if fault else f"{tail(model, 20)} {nodes:>9,} nodes"
            left = [(name, "bold"), (" (open)" * _is_open(ui, name), "accent")]
            return spread(left, [(f" {facts}  {local_time(updated)}", "warning" if fault else "faint")], width - 2)

        empty: list[Row] = [] if self._listings else [[("None yet. A tree is saved with its first change.", "faint")]]
        return Box("Trees", self.listed(ui, empty, row, width, height))

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("enter", "open"), ("n", "new"), ("r", "rename"), ("d", "delete"), ("i", "import"), ("q", "close")]

    async def key(self, ui: Explorer, key: Key) -> None:
        name = self._listings[self.index].name if self._listings else None
        if key.name == "n":
            ui.close(self)
            await _start_afresh(ui)
        elif key.name == "i":
            ui.close(self)
            ask_to_import(ui)
        elif key.name == "r" and name:
            ui.open(LineEntry("Rename", lambda new: self._rename(ui, name, new), name))
        elif key.name == "d" and name:
            ui.open(Confirm(f"Delete {name}? This cannot be undone.", lambda: self._delete(ui, name)))
        else:
            await super().key(ui, key)

    async def choose(self, ui: Explorer) -> None:
        name = self._listings[self.index].name
        if not _is_open(ui, name):
            await ui.session.open(await asyncio.to_thread(Autosave.open, ui.session.library, name))
        ui.close(self)

    def _rename(self, ui: Explorer, old: str, new: str) -> None:
        if new == old:
            return
        if _is_open(ui, old):
            ui.session.autosave.rename(new)
        else:
            ui.session.library.rename(old, new)
        self._reload(ui)

    async def _delete(self, ui: Explorer, name: str) -> None:
        if _is_open(ui, name):
            await _start_afresh(ui)
        ui.session.library.delete(name)
        self._reload(ui)
        ui.say(f"Deleted {name}.")


def _is_open(ui: Explorer, name: str) -> bool:
    return ui.session.autosave.on_disk and ui.session.autosave.name == name


async def _start_afresh(ui: Explorer) -> None:
    session = ui.session
    sampler = replace(ui.new_sampler.without("logit-bias"), seed=random_seed())
    await session.open(new_autosave(session.library, session.choice, sampler), OPENING)
