"""The picker of saved trees, and of those that can be brought back."""

import asyncio
from dataclasses import replace

from tokenwalk.engine.sampling.sampler import random_seed
from tokenwalk.engine.storage import library, recovery
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.document import new_autosave
from tokenwalk.engine.storage.records import KEPT_DAYS
from tokenwalk.engine.storage.recovery import Copy
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.session import OPENING
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing
from tokenwalk.tui.overlays.entry import Confirm, LineEntry
from tokenwalk.tui.overlays.importing import ask_to_import
from tokenwalk.tui.overlays.opening import ask_for_prompt
from tokenwalk.tui.terminal.rows import Box, Row, spread, tail

_Entry = library.TreeListing | Copy


class Trees(Listing):
    """The list is read in the background. Only a key that acts on one of its rows waits for it."""

    about = (
        "Your saved trees, newest first. A tree is saved from its first change on. "
        f"Deleted ones come last, and can be restored for {KEPT_DAYS} days."
    )

    def __init__(self, ui: Explorer) -> None:
        self._entries: list[_Entry] | None = None
        self._reading = asyncio.create_task(self._reload(ui))

    async def _reload(self, ui: Explorer) -> None:
        autosave = ui.session.autosave

        def read() -> list[_Entry]:
            autosave.write()
            copies = recovery.copies(autosave.library)
            rescued = sum(copy.kind == "rescued" for copy in copies)
            return [*copies[:rescued], *autosave.library.listings(), *copies[rescued:]]

        autosave.sync()
        self._entries = await asyncio.to_thread(read)
        self.move(ui, 0)
        ui.host.repaint()

    @property
    def _chosen(self) -> _Entry | None:
        return self._entries[self.index] if self._entries else None

    def count(self, ui: Explorer) -> int:
        return self.index + self.page + 2 if self._entries is None else len(self._entries)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        if not (entries := self._entries):
            empty = "Reading…" if entries is None else "None yet. A tree is saved with its first change."
            return Box("Trees", [[(empty, "faint")]])
        return Box("Trees", self.listed(ui, [], lambda index: _row(ui, entries[index], width - 2), width, height))

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        if isinstance(self._chosen, Copy):
            return [("enter", "restore"), ("n", "new"), ("d", "delete for good"), ("i", "import")]
        return [("enter", "open"), ("n", "new"), ("r", "rename"), ("d", "delete"), ("i", "import")]

    async def key(self, ui: Explorer, key: Key) -> None:
        if key.name in ("enter", "r", "d"):
            await asyncio.shield(self._reading)
        entry = self._chosen
        if key.name == "n":
            ui.close(self)
            await _start_afresh(ui)
            ask_for_prompt(ui)
        elif key.name == "i":
            ui.close(self)
            ask_to_import(ui)
        elif key.name == "r" and isinstance(entry, library.TreeListing):
            ui.open(LineEntry("Rename", lambda new: self._rename(ui, entry.name, new), entry.name))
        elif key.name == "d" and entry:
            outlook = "This cannot be undone" if isinstance(entry, Copy) else f"It is kept for {KEPT_DAYS} days"
            ui.open(Confirm(f"Delete {entry.name}? {outlook}.", lambda: self._delete(ui, entry)))
        else:
            await super().key(ui, key)

    async def choose(self, ui: Explorer) -> None:
        session, entry = ui.session, self._chosen
        assert entry
        name = entry.name
        if isinstance(entry, Copy):
            name = await session.on_disk(lambda progress: recovery.restore(session.library, entry, progress))
            ui.close(self)  # its list is out of date
            ui.say(f"Restored as {name}.")
        if not _is_open(ui, name):
            await session.open(await session.on_disk(lambda progress: Autosave.open(session.library, name, progress)))
        ui.close(self)

    async def _rename(self, ui: Explorer, old: str, new: str) -> None:
        session = ui.session
        if _is_open(ui, old):
            await session.on_disk(lambda _: session.autosave.rename(new))
        else:
            await session.on_disk(lambda _: session.library.rename(old, new))
        await self._reload(ui)

    async def _delete(self, ui: Explorer, entry: _Entry) -> None:
        session = ui.session
        if isinstance(entry, Copy):
            await session.on_disk(lambda _: recovery.discard(session.library, entry))
            ui.say(f"Deleted {entry.name} for good.")
        else:
            if _is_open(ui, entry.name):
                await _start_afresh(ui)
            await session.on_disk(lambda _: session.library.delete(entry.name))
            ui.say(f"Deleted {entry.name}; Enter on its row, after the saved trees, restores it.")
        await self._reload(ui)


def _row(ui: Explorer, entry: _Entry, width: int) -> Row:
    if isinstance(entry, Copy):
        facts, style = ("work that was not saved", "warning") if entry.kind == "rescued" else ("", "faint")
        left = [(f"{entry.name} ({entry.kind})", style)]
        return spread(left, [(f" {facts}  {library.local_time(entry.time)}", style)], width)
    name, model, nodes, updated, fault = entry
    facts = "cannot be opened" if fault else f"{tail(model, 20)} {nodes:>9,} nodes"
    left = [(name, "bold"), (" (open)" * _is_open(ui, name), "accent")]
    return spread(left, [(f" {facts}  {library.local_time(updated)}", "warning" if fault else "faint")], width)


def _is_open(ui: Explorer, name: str) -> bool:
    return ui.session.autosave.on_disk and ui.session.autosave.name == name


async def _start_afresh(ui: Explorer) -> None:
    session = ui.session
    sampler = replace(ui.new_sampler.without("logit-bias"), seed=random_seed())
    await session.open(new_autosave(session.library, session.usual, sampler), OPENING)
