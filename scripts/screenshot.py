"""Take a short walk with two forks in the real app, and save the screen as docs/screenshot.svg."""

import asyncio
import os
import re
import tempfile
from pathlib import Path

from rich.terminal_theme import TerminalTheme

from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.storage.document import new_autosave
from tokenwalk.engine.storage.library import Library
from tokenwalk.models.load import Choice
from tokenwalk.tui.actions.table import ACTIONS
from tokenwalk.tui.app import TokenwalkApp
from tokenwalk.tui.config import Config
from tokenwalk.tui.explorer.runner import Runner
from tokenwalk.tui.explorer.session import Session
from tokenwalk.tui.explorer.state import Keymap

DOCS = Path(__file__).parent.parent / "docs"
PROMPT = "The secret of a good story is"
KEYS = ["enter", *["space"] * 7, *["left"] * 8, *["space"] * 3, "down", "enter", *["space"] * 4, *["left"] * 5]
KEYS += ["space"] * 2


async def main(folder: str) -> None:
    choice, prompt = Choice("gpt2"), Prompt(PROMPT)
    autosave = new_autosave(Library(Path(folder)), choice, Sampler(seed=11).updated({"top-p": 0.9}), "story")
    session = Session(autosave, choice, prompt, Runner())
    app = TokenwalkApp(session, Config(theme="dark"), Keymap(ACTIONS, {}))
    async with app.run_test(size=(132, 35)) as pilot:
        for keys in [[], *([key] for key in KEYS)]:
            await pilot.press(*keys)
            while not app.keyboard.at_rest:
                await pilot.pause(0.05)
        await pilot.pause(0.3)
        svg = draw(app)
    session.autosave.close()
    (DOCS / "screenshot.svg").write_text(svg, "utf-8")


def draw(app: TokenwalkApp) -> str:
    from rich.console import Console
    from rich.segment import Segments

    with open(os.devnull, "w", encoding="utf-8") as nowhere:
        console = Console(width=app.size.width, record=True, file=nowhere, color_system="truecolor")
        for strip in app.canvas.render_lines(app.size.region):
            console.print(Segments(list(strip)))
            console.line()
    colours = TerminalTheme((24, 24, 28), (220, 220, 220), [(0, 0, 0)] * 8)
    svg = console.export_svg(title="tokenwalk", theme=colours, font_aspect_ratio=0.602)
    svg = re.sub(r"@font-face \{.*?\}", "", svg, flags=re.DOTALL)  # it would fetch a font from the web
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)  # or some viewers drop a span's leading spaces
    return svg.replace("Fira Code, monospace", "DejaVu Sans Mono, Menlo, Consolas, monospace")


if __name__ == "__main__":
    os.environ.update(TEXTUAL_COLOR_SYSTEM="256", COLORTERM="truecolor", LC_ALL="C.UTF-8")
    with tempfile.TemporaryDirectory() as data:
        asyncio.run(main(data))
