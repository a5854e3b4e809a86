"""Importing a tree from a file, and agreeing to the model that the file names."""

import os
from pathlib import Path

from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.formats.files import import_tree
from tokenwalk.models.errors import InputError
from tokenwalk.models.load import load_vocabulary
from tokenwalk.models.model import Progress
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
    async def submit(text: str) -> None:
        if not text.strip():
            raise InputError("Type the file's path.")
        session, warnings = ui.session, list[str]()
        choice, predictor = session.usual, session.predictor

        def vocabulary() -> Vocabulary:
            return predictor.vocabulary if predictor and choice == session.choice else load_vocabulary(choice)

        def read(progress: Progress) -> Autosave:
            tree = import_tree(Path(os.path.expanduser(text.strip())), choice, vocabulary, warnings.append, progress)
            tree.edited = True
            autosave = Autosave(session.library, tree)
            progress("Saving", 0, 0)
            autosave.flush()
            return autosave

        await session.open(await session.on_disk(read))
        ui.say(f"Imported {ui.tree.size:,} nodes.")
        session.notices.extend(f"{warning[0].upper()}{warning[1:]}." for warning in warnings)
        if session.untrusted:
            ui.open(Consent(ui))

    ui.open(LineEntry("Import", submit, advice="The path of a tokenwalk or Loom tree, or of a recorded response."))
