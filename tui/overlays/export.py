"""Exporting the open tree: a format, then a path."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tokenwalk.engine.inference.scoring import Score
from tokenwalk.engine.storage.formats import files, page
from tokenwalk.engine.storage.formats.registry import FORMATS
from tokenwalk.engine.storage.library import name_for
from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing
from tokenwalk.tui.overlays.entry import Confirm, LineEntry
from tokenwalk.tui.overlays.pictures import PICTURES, draw_picture, draw_walk
from tokenwalk.tui.terminal.rows import Box

_FORMATS = [
    *((name, each.about) for name, each in FORMATS.items() if each.write),
    *PICTURES.items(),
]


class Export(Listing):
    about = (
        "Write the tree, or a picture of it, to a file. json, loom, html and svg hold other branches too, "
        "such as the wording before an edit; text holds only the current one."
    )

    def count(self, ui: Explorer) -> int:
        return len(_FORMATS)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        return Box("Export", self.listed(ui, [], lambda i: [("{:<6}{}".format(*_FORMATS[i]), "")], width, height))

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("enter", "choose")]

    async def choose(self, ui: Explorer) -> None:
        kind, name = _FORMATS[self.index][0], ui.session.autosave.name or name_for(ui.tree)
        stem = re.sub(r"[^\w.-]+", "-", name)
        if kind in PICTURES:
            await draw_picture(ui, kind, lambda svg: self._ask_where(ui, f"{stem}-{kind}.svg", name, "svg", svg))
        else:
            self._ask_where(ui, stem + files.SUFFIXES[kind], name, kind)

    def _ask_where(self, ui: Explorer, suggestion: str, name: str, format: str, picture: str = "") -> None:
        async def write(path: Path, *, replace: bool = False) -> None:
            session, tree = ui.session, ui.tree
            text = await _page(ui, name) if format == "html" else picture
            text = text or (await draw_walk(ui) if format == "svg" else "")
            text = text or await session.on_disk(lambda progress: files.render(tree, name, format, None, progress))
            try:
                await session.on_disk(lambda _: files.write_file(path, text, replace=replace))
            except FileExistsError:
                raise InputError(f"{path} exists; choose another path.") from None
            caveats = await session.on_disk(lambda _: files.caveats(tree, format, text))
            ui.close(self)
            ui.say("; ".join([f"Wrote {path.absolute()}", *caveats]), "warning" if caveats else "")

        async def submit(text: str) -> None:
            path = Path(os.path.expanduser(text.strip()))
            if format == "svg" and path.suffix.lower() not in (".svg", ""):
                raise InputError(f"A picture is SVG, not {path.suffix}; end the name with .svg.")
            if await ui.session.on_disk(lambda _: os.path.isfile(path)):
                ui.open(Confirm(f"{path} exists. Replace it?", lambda: write(path, replace=True)))
            else:
                await write(path)

        ui.open(LineEntry("Export to", submit, suggestion, advice="A path on this machine."))


async def _page(ui: Explorer, name: str) -> str:
    """Without the model, or if a key stops it, the remaining scenes are pictured by the tree."""
    tree, scores, pictures = ui.tree, await _scores(ui), list[str | None]()
    if ui.session.predictor and (scenes := scenes_of(tree)):
        with suppress(TokenwalkError):
            work = ui.runner.stream(lambda model: page.scene_bars(model, scenes), pictures.append)
            await ui.stoppable("Drawing the scenes", work)
    return await ui.session.on_disk(lambda _: page.write(tree, name, scores, pictures))


async def _scores(ui: Explorer) -> list[Score] | None:
    """Each token's alternatives. Without the model, or if a key stops it, the page shows those in the tree."""
    tree, scores = ui.tree, list[Score]()
    ids = tuple(tree.line.ids)

    def take(each: Score) -> None:
        tree.note(tree.line.nodes[len(scores)], each.figures)
        scores.append(each)
        ui.progressed(f"Finding alternatives: {len(scores) / len(tree.line):.0%}")

    if ui.session.predictor:
        work = ui.runner.stream(lambda model: page.line_scores(model, ids, rows=64), take)
        with suppress(TokenwalkError):
            await ui.stoppable("Finding alternatives", work)
    return scores if len(scores) == len(tree.line) else None
