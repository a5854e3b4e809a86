"""Actions that reach outside the tree: the clipboard, other models, and leaving."""

import os
import subprocess
from contextlib import suppress

from tokenwalk.engine.storage.formats import files
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.entry import Confirm, ask_for_model
from tokenwalk.tui.panes.span import selected


def _copy(ui: Explorer, text: str, what: str) -> None:
    """A terminal never says whether it took the text, so it always goes to a file as well."""
    ui.host.copy_to_clipboard(text)
    if os.environ.get("TMUX"):  # which drops a program's clipboard escape, but sends its own
        with suppress(OSError, subprocess.SubprocessError):
            subprocess.run(["tmux", "load-buffer", "-w", "-"], input=text.encode(), capture_output=True, timeout=1)
    path = ui.session.library.folder.parent / "clipboard.txt"
    try:
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
        files.write_file(path, text, replace=True)
        ui.say(f"Copied {what}. If the terminal refused, it is in {path}")
    except TokenwalkError:
        ui.say(f"Copied {what}. If the terminal refused, {ui.keymap.name('export')} exports to a file.")


def copy(ui: Explorer) -> None:
    if span := selected(ui):
        _copy(ui, ui.tree.spell(ui.tree.line.nodes[span[0] : span[1]]).decode(errors="replace"), "the span")
    else:
        _copy(ui, files.branch_text(ui.tree), "the text")


def copy_flags(ui: Explorer) -> None:
    _copy(ui, ui.tree.sampler.flags(), ui.tree.sampler.flags())


def switch_model(ui: Explorer) -> None:
    ask_for_model(ui, "Switch model", ui.session.switch_model)


def retry(ui: Explorer) -> None:
    ui.trouble = None  # the idle work that follows every key asks again
    if ui.session.failure:
        ui.session.load()


def leave(ui: Explorer) -> None:
    if ui.session.autosave.fault and ui.tree.edited:
        ui.open(Confirm("The tree is not saved. Quit, leaving a copy wherever one fits?", ui.host.leave))
    else:
        ui.host.leave()
