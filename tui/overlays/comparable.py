"""Choosing a second model, among those that have the vocabulary of the tree's."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tokenwalk.engine.jobs.diff.job import check_vocabularies
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.files.source import PINNED
from tokenwalk.models.load import PRECISIONS, Choice, vocabulary_digest
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.models import Models
from tokenwalk.tui.terminal.rows import Box


class ComparableModels(Models):
    """The list fills up as each model's vocabulary is read, which needs no weights and downloads nothing.

    `on_close` is called however it closes; `ui.second_model` then holds the model, if `chosen` is true.
    """

    def __init__(self, ui: Explorer, on_close: Callable[[bool], None]) -> None:
        super().__init__("Compare with", lambda choice: self._load(ui, choice))
        own, self._on_close, self._chosen = ui.tree.model, on_close, False
        others = self._known | dict.fromkeys(_files_beside(own.name), "file")
        self._unread = {name: note for name, note in others.items() if name != own.name}
        self._known = {}
        if kept := ui.second_model:
            self._unread.pop(_typed(kept[0]), None)
            if kept[1].model.identity != own and kept[1].vocabulary.digest == ui.vocabulary.digest:
                self._known[_typed(kept[0])] = "loaded"
        if own.name in PINNED:  # they share a vocabulary
            self._known |= {name: self._unread.pop(name) for name in PINNED if name in self._unread}
        for precision in PRECISIONS if own.precision in PRECISIONS else ():
            if precision != own.precision:
                self._known.setdefault(_typed(Choice(own.name, precision)), "precision")
        self.index = 0

    async def refresh(self, ui: Explorer) -> None:
        for name, note in list(self._unread.items()):
            if note != "to download":
                await self._offer(ui, name, note)
            del self._unread[name]
            ui.host.repaint(urgent=False)

    async def _offer(self, ui: Explorer, name: str, note: str) -> None:
        with suppress(TokenwalkError):  # one that cannot be read cannot be compared
            if await ui.runner.run(lambda _: vocabulary_digest(Choice(name))) == ui.vocabulary.digest:
                self._known[name] = note

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        box = super().draw(ui, width, height)
        return box._replace(corner=[("looking…", "faint")]) if self._unread and not box.corner else box

    def advice(self, ui: Explorer) -> str:
        if self._known or self._unread:
            return "These have the same tokens. Or type any other model's name, file or URL."
        return "No model here has the same tokens. Type one's name, file or URL."

    async def choose(self, ui: Explorer) -> None:
        if self.index >= self.count(ui):
            await self.refresh(ui)
            self.index = min(self.index, self.count(ui) - 1)
        await super().choose(ui)

    async def _load(self, ui: Explorer, choice: Choice) -> None:
        kept, first = ui.second_model, await ui.session.ready()
        second = kept[1] if kept and kept[0] == choice else await ui.runner.finish(*ui.runner.start_loading(choice))
        check_vocabularies(first.vocabulary, second.vocabulary, (first.model.identity.name, choice.name))
        if second.model.identity == first.model.identity:
            raise InputError(f"{choice.name} is the model in use. Choose another to compare it with.")
        if not kept or kept[1] is not second:
            ui.second_model = (choice, second)
        self._chosen = True

    def closed(self, ui: Explorer) -> None:
        self._on_close(self._chosen)


def _typed(choice: Choice) -> str:
    """The model as one types it here."""
    detail = choice.served or ("" if choice.precision == PRECISIONS[0] else choice.precision)
    return f"{choice.name} {detail}".strip()


def _files_beside(name: str) -> list[str]:
    """The models of the same kind in a file's own folder, where its other quantisations usually are."""
    path = Path(name)
    return sorted(map(str, path.parent.glob(f"*{path.suffix}"))) if path.is_absolute() and path.is_file() else []
