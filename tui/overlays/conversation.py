"""Editing a conversation as its turns. The template's tokens are not in any field."""

from collections.abc import Awaitable, Callable, Sequence

from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import CANCEL, Overlay
from tokenwalk.tui.overlays.field import Field
from tokenwalk.tui.terminal.rows import Box, Row, fit, prose, scrolled

Commit = Callable[[list[str]], Awaitable[None]]  # takes each turn's text
_ROLE = 11  # cells
_TALLEST = 24  # rows of the turn that is being edited


class Conversation(Overlay):
    """`turns` are roles and texts. If `commit` raises, the editor stays open with its texts, under the error."""

    place, types = "top", True

    def __init__(
        self,
        ui: Explorer,
        turns: Sequence[tuple[str, str]],
        commit: Commit,
        *,
        chosen: int = 0,
        at: int | None = None,
        compare: Commit | None = None,
    ) -> None:
        self._turns, self._commit, self._compare, self._chosen = turns, commit, compare, chosen
        self._drafts = [(f"turn {number} of {len(turns)}", text) for number, (_, text) in enumerate(turns)]
        self._fields = [Field(ui.drafts.get(draft, draft[1])) for draft in self._drafts]
        if self._fields[chosen].text == turns[chosen][1]:
            self._fields[chosen] = Field(turns[chosen][1], at=at)
        self._top = 0
        self._shown: list[int] = []  # the turn of each row, for clicks

    @property
    def _field(self) -> Field:
        return self._fields[self._chosen]

    @property
    def unsaved(self) -> str | None:
        changed = (field.text for field, (_, text) in zip(self._fields, self._turns, strict=True) if field.text != text)
        return "\n\n".join(changed) or None

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        return len(self._turns) - 1 + len(self._field.rows(width - _ROLE, _TALLEST))

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        """The other turns have one row each."""
        own = self._field.rows(width - _ROLE, max(height - min(len(self._turns) - 1, 2), 1))
        rows: list[tuple[int, Row]] = []
        for number, ((role, _), field) in enumerate(zip(self._turns, self._fields, strict=True)):
            is_chosen = number == self._chosen
            label = fit([(role, "accent bold reverse" if is_chosen else "accent")], _ROLE)
            start = prose(field.between(0, 2 * width).encode(errors="surrogateescape"))
            texts = own if is_chosen else [[(start or "(none)", "faint")]]
            rows += [(number, [*(fit([], _ROLE) if line else label), *text]) for line, text in enumerate(texts)]
        self._top = scrolled(self._top, self._chosen + len(own) - 1, height, len(rows))
        self._top = scrolled(self._top, self._chosen, height, len(rows))
        shown = rows[self._top : self._top + height]
        self._shown = [number for number, _ in shown]
        return Box("Conversation", [row for _, row in shown])

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("enter", "done"), ("tab", "next turn"), ("ctrl+j", "newline"), ("escape", "cancel")]

    def advice(self, ui: Explorer) -> str:
        compare = " Ctrl+R also shows how an edit moved the reply." if self._compare else ""
        return f"Ctrl+U clears a turn.{compare}"

    def move(self, ui: Explorer, rows: int) -> None:
        """Within the turn, and from its first or last row to the turn beside it."""
        if self._field.has_row(rows):
            self._field.move(rows)
        else:
            self._chosen = max(min(self._chosen + (1 if rows > 0 else -1), len(self._turns) - 1), 0)

    def click(self, ui: Explorer, x: int, y: int) -> Key | None:
        self._chosen = self._shown[y] if y < len(self._shown) else self._chosen
        return None

    def paste(self, ui: Explorer, text: str) -> None:
        self._field.insert(text)

    async def key(self, ui: Explorer, key: Key) -> None:
        texts = (field.text for field in self._fields)
        if key.name in CANCEL:
            ui.drafts.update(zip(self._drafts, texts, strict=True))
            ui.close(self)
        elif commit := {"enter": self._commit, "ctrl+r": self._compare}.get(key.name):
            ui.close(self)
            try:
                await commit(list(texts))
            except BaseException:
                ui.open(self)
                raise
            for draft in self._drafts:
                ui.drafts.pop(draft, None)
        elif key.name in ("tab", "shift+tab"):
            self._chosen = (self._chosen + (1 if key.name == "tab" else -1)) % len(self._turns)
        elif key.name == "ctrl+j":
            self._field.insert("\n")
        elif key.name == "ctrl+u":
            self._field.clear()
        elif not self._field.edit(key) and key.name in ("up", "down"):
            self.move(ui, -1 if key.name == "up" else 1)
