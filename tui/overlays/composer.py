"""Writing or editing a text, with its tokens shown as it is typed."""

from collections.abc import Awaitable, Callable

from tokenwalk.engine.text.numbers import counted
from tokenwalk.models.errors import InputError, TokenwalkError
from tokenwalk.models.text.vocabulary import Ids, Vocabulary
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.keymap import finished
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import CANCEL, Overlay
from tokenwalk.tui.overlays.field import Field
from tokenwalk.tui.terminal.rows import Box, Row, tail, token_label, width_of

Commit = Callable[[str, bool], Awaitable[None] | None]  # takes the text, and whether special tokens count as such
_COUNTED = 20_000  # characters, beyond which only those before the caret are tokenised while typing
_LONGEST_NOTE = 1000  # characters


class Composer(Overlay):
    """If `commit` raises, the composer stays open with its text, under the error."""

    place, types = "top", True

    def __init__(
        self,
        ui: Explorer,
        title: str,
        commit: Commit,
        text: str = "",
        *,
        at: int | None = None,
        selected: bool = False,
        after: str = "",
        special: bool | None = False,  # None for a text that is not for the model
        compare: Commit | None = None,
        advice: str = "",
        corner: str = "",
    ) -> None:
        self._title, self._commit, self._compare, self._advice = title, commit, compare, advice
        self._draft = (title, text)  # a draft belongs to the text that it started from
        draft = ui.drafts.get(self._draft, text)
        self._field = Field(text, at=at, selected=selected) if draft == text else Field(draft)
        self._special, self._corner = special, f"after {tail(after, 30)}" if after else corner
        self._tokens: tuple[object, tuple[Ids, str] | str] | None = None  # for which state; or what is wrong

    def rows_wanted(self, ui: Explorer, width: int) -> int:
        return 1 + max(len(self._field.rows(width, 24)), 2)

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        rows = self._field.rows(width, height - 1)
        found = self._tokens[1] if self._tokens and self._tokens[0] == self._state else ((), "")
        line: Row = [(found, "warning")] if isinstance(found, str) else []
        tokens, count = ((), "") if isinstance(found, str) else found
        for token in reversed(tokens):
            part = [(token_label(ui.vocabulary.pieces[token]), "accent"), ("│", "faint")]
            if width_of(line + part) > width:
                break
            line = part + line
        corner = [(self._corner, "faint")] if self._corner else []
        foot = [(" · ".join(filter(None, ["special tokens on" if self._special else "", count])), "faint")]
        return Box(self._title, [*rows, *[[]] * (height - 1 - len(rows)), line], corner, foot if foot[0][0] else [])

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        other = ("ctrl+r", "compare") if self._compare else ("ctrl+u", "clear")
        return [("enter", "done"), ("ctrl+j", "newline"), other, ("escape", "cancel")]

    @property
    def was_cleared(self) -> bool:
        return bool(self._field.cleared)

    @property
    def unsaved(self) -> str | None:
        """The text, if anything has been typed."""
        return None if (text := self._field.text) == self._draft[1] else text

    def advice(self, ui: Explorer) -> str:
        field = self._field
        if field.at == field.size and field.between(field.size - 1, field.size) == " " and self._special is not None:
            return "A space at the end is a token of its own; words usually bring theirs."
        return self._advice or "Ctrl+T reads special tokens as such. Esc keeps the draft until you quit."

    def move(self, ui: Explorer, rows: int) -> None:
        self._field.move(rows)

    def paste(self, ui: Explorer, text: str) -> None:
        self._field.insert(text)

    async def refresh(self, ui: Explorer) -> None:
        state, field, special = self._state, self._field, self._special
        if special is None or (self._tokens and self._tokens[0] == state):
            return
        size, near = field.size, field.between(field.at - 400, field.at)
        whole = field.text if size <= _COUNTED else None

        def tokens(vocabulary: Vocabulary) -> tuple[Ids, str]:
            count = (
                counted(size, "character")
                if whole is None
                else counted(len(vocabulary.encode(whole, special=special)), "token")
            )
            return vocabulary.encode(near if len(near) < 400 else near[near.find(" ") :], special=special), count

        try:
            self._tokens = (state, await ui.runner.run(lambda predictor: tokens(predictor.vocabulary)))
        except TokenwalkError as error:
            self._tokens = (state, str(error))
        ui.host.repaint()

    async def key(self, ui: Explorer, key: Key) -> None:
        if key.name in CANCEL:
            ui.drafts[self._draft] = self._field.text
            ui.close(self)
        elif commit := {"enter": self._commit, "ctrl+r": self._compare}.get(key.name):
            ui.close(self)
            try:
                await finished(commit(self._field.text, bool(self._special)))
            except BaseException:
                ui.open(self)
                raise
            ui.drafts.pop(self._draft, None)
        elif key.name in ("ctrl+j", "tab"):
            self._field.insert("\t" if key.name == "tab" else "\n")
        elif key.name == "ctrl+u":
            self._field.clear()
        elif key.name == "ctrl+t" and self._special is not None:
            self._special = not self._special
        elif not self._field.edit(key) and key.name in ("up", "down", "pageup", "pagedown"):
            self._field.move((-1 if key.name.endswith("up") else 1) * (10 if "page" in key.name else 1))

    @property
    def _state(self) -> object:
        return self._field.edits, self._field.at, self._special


def ask_for_note(ui: Explorer, text: str, commit: Callable[[str], None], advice: str = "") -> None:
    """Open the composer on a scene's note."""

    def checked(note: str, _: bool) -> None:
        if len(note) > _LONGEST_NOTE:
            raise InputError(f"A note is a few lines: at most {_LONGEST_NOTE:,} characters.")
        commit(note.strip())

    ui.open(Composer(ui, "The scene's note", checked, text, special=None, advice=advice or "What to say here."))
