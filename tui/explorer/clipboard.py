"""Copying text to the user's own machine."""

import asyncio
import os
import subprocess
from contextlib import suppress
from pathlib import Path

from tokenwalk.engine.storage.formats import files
from tokenwalk.models.errors import TokenwalkError
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.terminal.capabilities import remote

_LARGEST_REMOTE = 200_000  # bytes; no frame gets through while they cross the link


async def to_clipboard(ui: Explorer, text: str, what: str) -> None:
    """A terminal never says whether it took the text, so it always goes to a file as well."""
    data = text.encode()
    if remote() and len(data) > _LARGEST_REMOTE:
        outcome = "Too long to copy over SSH;"
    else:
        outcome = f"Copied {what}. If the terminal refused,"
        ui.host.copy_to_clipboard(text)
        if os.environ.get("TMUX"):
            await asyncio.to_thread(_to_tmux, data)
    path = ui.session.library.folder.parent / "clipboard.txt"
    try:
        await asyncio.to_thread(_to_file, path, text)
        ui.say(f"{outcome} it is in {path}")
    except TokenwalkError:
        ui.say(f"{outcome} {ui.keymap.name('export')} exports to a file.")


def _to_tmux(data: bytes) -> None:
    """It drops a program's clipboard escape, but sends its own."""
    with suppress(OSError, subprocess.SubprocessError):
        subprocess.run(["tmux", "load-buffer", "-w", "-"], input=data, capture_output=True, timeout=1)


def _to_file(path: Path, text: str) -> None:
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
    files.write_file(path, text, replace=True)
