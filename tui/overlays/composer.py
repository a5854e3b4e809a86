"""Writing a prompt or a continuation, with its tokens shown as it is typed."""

from collections.abc import Awaitable, Callable

from tokenwalk.models.errors import TokenwalkError
from tokenwalk.models.text.vocabulary import Ids, Vocabulary
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import CANCEL, Overlay
from tokenwalk.tui.overlays.field import Field
from tokenwalk.tui.terminal.rows import Box, Row, tail, token_label, width_of


class Composer(Overlay):
    place = "top"

    def __init__(
        self,
        ui: Explorer,
        title: str,
        encode: Callable[[Vocabulary, str, bool], Ids],
        commit: Callable[[Ids], None],
        text: str = "",
        *,
        after: str = "",
        special: bool = False,
        carry: Callable[[Ids], Awaitable[None]] | None = None,
    ) -> None:
        self._title, self._encode, self._commit, self._carry = title, encode, commit, carry
        self._draft = (title, text)  # a draft belongs to the text that it started from
        self._field = Field(ui.drafts.get(self._draft, text))
        self._after, self._special = after, special
        self._tokens: tuple[tuple[str, bool], Ids | str] | None = None  # for which text; its ids or what is wrong

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        rows = self._field.rows(width, height - 1)
        tokens = self._tokens[1] if self._tokens and self._tokens[0] == self._source else None
        line: Row = [(tokens, "warning")] if isinstance(tokens, str) else []
        if isinstance(tokens, tuple):
            for token in reversed(tokens[-width // 2 :]):
                part = [(token_label(ui.vocabulary.pieces[token]), "accent"), ("│", "faint")]
                if width_of(line + part) > width:
                    break
                line = part + line
        count = f"{len(tokens):,} tokens" if isinstance(tokens, tuple) else ""
        corner = [(f"after {tail(self._after, 30)}", "faint")] if self._after else []
        foot = [(f"special tokens {'on' if self._special else 'off'} · {count}", "faint")]
        return Box(self._title, [*rows, *[[]] * (height - 1 - len(rows)), line], corner, foot)

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        carry = [("ctrl+r", "carry the walk")] if self._carry else []
        return [("enter", "done"), ("ctrl+j", "newline"), *carry, ("escape", "cancel"), ("ctrl+u", "clear")]

    def advice(self, ui: Explorer) -> str:
        if self._field.text.endswith(" "):
            return "A space at the end is a token of its own; words usually bring theirs."
        return "Ctrl+T reads special tokens as such. Cancelling keeps the draft."

    def move(self, ui: Explorer, rows: int) -> None:
        self._field.move(rows)

    def paste(self, ui: Explorer, text: str) -> None:
        self._field.insert(text)

    async def refresh(self, ui: Explorer) -> None:
        source = self._source
        if self._tokens is None or self._tokens[0] != source:
            try:
                self._tokens = (source, await self._ids(ui))
            except TokenwalkError as error:
                self._tokens = (source, str(error))
            ui.host.repaint()

    async def key(self, ui: Explorer, key: Key) -> None:
        if key.name in CANCEL:
            ui.drafts[self._draft] = self._field.text
            ui.close(self)
        elif key.name == "enter" or (key.name == "ctrl+r" and self._carry):
            ids = await self._ids(ui)
            ui.drafts.pop(self._draft, None)
            ui.close(self)
            if key.name == "ctrl+r" and self._carry:
                await self._carry(ids)
            else:
                self._commit(ids)
        elif key.name in ("ctrl+j", "tab"):
            self._field.insert("\t" if key.name == "tab" else "\n")
        elif key.name == "ctrl+t":
            self._special = not self._special
        elif not self._field.edit(key) and key.name in ("up", "down", "pageup", "pagedown"):
            self._field.move((-1 if key.name.endswith("up") else 1) * (self.page if "page" in key.name else 1))

    @property
    def _source(self) -> tuple[str, bool]:
        return self._field.text, self._special

    async def _ids(self, ui: Explorer) -> Ids:
        text, special = self._source
        return await ui.runner.run(lambda predictor: self._encode(predictor.vocabulary, text, special))
