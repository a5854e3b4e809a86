"""Exporting the open tree or a view's result: a format, then a path."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tokenwalk.engine.inference.scoring import Score
from tokenwalk.engine.storage.formats import files, page
from tokenwalk.engine.storage.formats.registry import FORMATS
from tokenwalk.engine.storage.library import name_for
from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.tui.explorer.clipboard import to_clipboard
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Listing
from tokenwalk.tui.overlays.entry import Confirm, LineEntry
from tokenwalk.tui.overlays.offers import Offer, offers_of, offers_of_a_chat
from tokenwalk.tui.overlays.pictures import PICTURES, draw_picture, draw_walk
from tokenwalk.tui.terminal.rows import Box

_FORMATS = [
    *((name, each.about) for name, each in FORMATS.items() if each.write),
    *PICTURES.items(),
]


async def export(ui: Explorer) -> None:
    """The open view's result, or else the tree."""
    if isinstance(ui.overlay, Export):
        raise InputError("Choose one of these with Enter.")
    result = await ui.overlays[-1].shown_result(ui) if ui.overlays else None
    if result is None:
        ui.close_views()  # or a sentence that is only previewed would go out as the current branch
    offers = [*(offers_of(result) if result else ()), *offers_of_a_chat(ui)]
    ui.open(Export(offers, type(result).__name__.lower() if result else ""))


class Export(Listing):
    """`kind` names the result that the offers are of. Without one, the tree's own formats come first."""

    about = (
        "Write what was on the screen to a file. Over a view that shows a result, it is that result; elsewhere it is "
        "the tree. The tree's json, loom, html and svg hold other branches too, such as the wording before an edit; "
        "text holds only the current one."
    )
    title = "Export"

    def __init__(self, offers: Sequence[Offer], kind: str = "") -> None:
        self._offers, self._kind = offers, kind
        self._formats = [] if kind else _FORMATS

    def count(self, ui: Explorer) -> int:
        return len(self._formats) + len(self._offers)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        choices = [*self._formats, *(offer[:2] for offer in self._offers)]
        size = max(len(name) for name, _ in choices) + 2
        rows = self.listed(
            ui, [], lambda at: [(choices[at][0].ljust(size), "bold"), (choices[at][1], "")], width, height
        )
        return Box(f"{self.title} the result" if self._kind else self.title, rows)

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("enter", "choose")]

    async def choose(self, ui: Explorer) -> None:
        name = ui.session.autosave.name or name_for(ui.tree)
        stem = re.sub(r"[^\w.-]+", "-", name)
        if self.index >= len(self._formats):
            offer = self._offers[self.index - len(self._formats)]
            text = await ui.session.on_disk(lambda _: offer.text())
            what = self._kind if offer.name == offer.suffix[1:] else offer.name
            self._ask_where(ui, f"{stem}-{what}{offer.suffix}", name, offer.suffix[1:], text)
        elif (kind := self._formats[self.index][0]) in PICTURES:
            await draw_picture(ui, kind, lambda svg: self._ask_where(ui, f"{stem}-{kind}.svg", name, "svg", svg))
        else:
            self._ask_where(ui, stem + files.SUFFIXES[kind], name, kind)

    def _ask_where(self, ui: Explorer, suggestion: str, name: str, format: str, ready: str | None = None) -> None:
        """`ready` is the file's text, unless it is the tree in one of its formats."""

        async def write(path: Path, *, replace: bool = False) -> None:
            session, tree = ui.session, ui.tree
            text = await _tree_as(ui, name, format) if ready is None else ready
            try:
                await session.on_disk(lambda _: files.write_file(path, text, replace=replace))
            except FileExistsError:
                raise InputError(f"{path} exists; choose another path.") from None
            caveats = await session.on_disk(lambda _: files.caveats(tree, format, text)) if ready is None else []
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


class CopyMenu(Export):
    about = "Copy the result that was on the screen, in one of these forms."
    title = "Copy"

    async def choose(self, ui: Explorer) -> None:
        offer = self._offers[self.index]
        text = await ui.session.on_disk(lambda _: offer.text())
        ui.close(self)
        await to_clipboard(ui, text.removeprefix("\ufeff"), f"the {offer.name}")


async def _tree_as(ui: Explorer, name: str, format: str) -> str:
    if format == "html":
        return await _page(ui, name)
    if format == "svg":
        return await draw_walk(ui)
    return await ui.session.on_disk(lambda progress: files.render(ui.tree, name, format, None, progress))


async def _page(ui: Explorer, name: str) -> str:
    """Without the model, or if a key stops it, the remaining scenes are pictured by the tree."""
    tree, scores, pictures = ui.tree, await _scores(ui), list[str | None]()
    if ui.session.predictor and (scenes := scenes_of(tree)):
        with suppress(TokenwalkError):
            work = ui.runner.stream(lambda model: page.scene_bars(model, scenes), pictures.append)
            await ui.stoppable("Drawing the scenes", work)
    walk = await draw_walk(ui)
    return await ui.session.on_disk(lambda _: page.write(tree, name, scores, pictures, walk))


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
