"""Importing a tree from a file, and opening it."""

import asyncio
import os
from pathlib import Path

from tokenwalk.engine.storage.autosave import Autosave
from tokenwalk.engine.storage.formats.files import import_tree
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.errors import InputError
from tokenwalk.models.files.source import PINNED
from tokenwalk.models.load import load_vocabulary
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.entry import Confirm, LineEntry


def ask_to_import(ui: Explorer) -> None:
    async def adopt(tree: Tree) -> None:
        tree.edited = True
        await ui.session.open(Autosave(ui.session.library, tree))
        ui.say(f"Imported {tree.size:,} nodes.")

    async def submit(text: str) -> None:
        if not text.strip():
            raise InputError("Type the file's path.")
        choice, predictor = ui.session.choice, ui.session.predictor
        tree = await asyncio.to_thread(
            import_tree,
            Path(os.path.expanduser(text.strip())),
            choice.name,
            lambda: predictor.vocabulary if predictor else load_vocabulary(choice),
            ui.session.notices.append,
            choice.precision,
        )
        if tree.model.name in (choice.name, *PINNED):
            await adopt(tree)
        else:  # a download, or a server that would get the text, on the word of a file
            ui.open(Confirm(f"Import it, and use its model {tree.model.name:.44}?", lambda: adopt(tree)))

    ui.open(LineEntry("Import", submit, advice="The path of a tokenwalk or Loom JSON file."))
