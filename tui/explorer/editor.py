"""Handing a text to the user's own editor."""

import os
import shlex
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from tokenwalk.engine.inputs.files import decode, read_file
from tokenwalk.models.errors import InputError, TokenwalkError, reason
from tokenwalk.tui.explorer.state import Explorer


async def edit_outside(ui: Explorer, text: str, suffix: str, take: Callable[[str], Awaitable[None]]) -> None:
    """If `take` refuses the edited text, its file is kept and named."""
    try:
        command = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi")
        with tempfile.NamedTemporaryFile(prefix="tokenwalk-", suffix=suffix, delete=False) as file:
            file.write(text.encode())
        path = Path(file.name)
    except (OSError, ValueError) as error:
        raise TokenwalkError(f"Cannot start $EDITOR: {reason(error)}") from None
    try:
        status = await ui.host.run_outside([*command, str(path)])
    except OSError as error:
        path.unlink()
        raise InputError(f"Cannot start $EDITOR ({reason(error)}). Set it to your editor's command.") from None
    try:
        if status:
            raise InputError(f"The editor ended with status {status}")
        await take(decode(read_file(path), "The edited file", ui.say))
    except TokenwalkError as error:
        raise InputError(f"{error}. The tree is unchanged, and your text is in {path}") from None
    path.unlink(missing_ok=True)
