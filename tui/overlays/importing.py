"""Importing a tree from a file or from a log, and agreeing to the model that the file names."""

import os
from collections.abc import Callable
from pathlib import Path

from tokenwalk.engine.inputs.files import Warn
from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.formats.files import import_tree
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError
from tokenwalk.models.load import load_vocabulary
from tokenwalk.models.model import ProgressCallback
from tokenwalk.models.text.vocabulary import Vocabulary
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.entry import Confirm, LineEntry
from tokenwalk.tui.terminal.rows import Box, wrapped


class Consent(Confirm):
    """It shows the names whole, since any part of a URL may be the one that matters."""

    def __init__(self, ui: Explorer) -> None:
        super().__init__(f"Use its model {' with '.join(ui.session.untrusted)}?", ui.session.agree)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        return Box("Only the imported file names this model", wrapped(self._question, width, "warning"))

    def advice(self, ui: Explorer) -> str:
        return "A server gets the tree's text, and a Hub model is downloaded."


def ask_to_import(ui: Explorer) -> None:
    """Ask for a path. In a tree that came from a log, that log is offered, with its list as it was left."""
    from tokenwalk.engine.storage.formats.logs import is_log, read_log  # slow to import, and most runs read no log
    from tokenwalk.tui.overlays.log import LogView

    last = ui.notes.overlays.get(LogView)
    session = ui.session

    async def list_log(path: Path) -> None:
        log = await session.on_disk(lambda progress: read_log(path, None, progress))
        ui.open(LogView(log, open_imported))

    async def submit(text: str) -> None:
        if not text.strip():
            raise InputError("Type the file's path.")
        path, choice, predictor = Path(os.path.expanduser(text.strip())), session.usual, session.predictor

        def vocabulary() -> Vocabulary:
            return predictor.vocabulary if predictor and choice == session.choice else load_vocabulary(choice)

        if isinstance(last, LogView) and await session.on_disk(lambda _: last.log.is_current(path)):
            ui.open(last)
        elif await session.on_disk(lambda _: is_log(path, None)):
            await ui.stoppable("Reading the log", list_log(path))
        else:
            await open_imported(ui, lambda warn, progress: import_tree(path, choice, vocabulary, warn, progress))

    offered = str(last.log.path) if isinstance(last, LogView) else ""
    advice = "The path of a tokenwalk or Loom tree, a recorded response, or a log of many."
    ui.open(LineEntry("Import", submit, offered, advice=advice))


async def open_imported(ui: Explorer, read: Callable[[Warn, ProgressCallback], Tree]) -> None:
    """Save the tree that `read` gives, and go to it."""
    session, warnings = ui.session, list[str]()

    def save(progress: ProgressCallback) -> Autosave:
        tree = read(warnings.append, progress)
        tree.edited = True
        autosave = Autosave(session.library, tree)
        progress("Saving", 0, 0)
        autosave.flush()
        return autosave

    await session.open(await session.on_disk(save))
    ui.say(f"Imported {ui.tree.size:,} nodes.")
    session.notices.extend(f"{warning[0].upper()}{warning[1:]}." for warning in warnings)
    if session.untrusted:
        ui.open(Consent(ui))
