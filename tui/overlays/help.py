"""The help screen: what the figures mean, and every key."""

from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.state import Explorer
from tokenwalk.tui.overlays.base import Overlay
from tokenwalk.tui.terminal.rows import Box, Row, fit, token_label, wrapped

_WORDS = {
    "token": "a piece of text. In one, {space} is a space, {newline} a newline, \\xe2 a raw byte.",
    "model": "the model's own probability that the token comes next.",
    "logprob": "its natural log: 0 is certain, -2.3 is 10%. A text's is the sum.",
    "sampler": "the chance to be drawn, or the stage that removed the token.",
    "entropy": "how unsure the model is: n bits are like 2^n equal choices.",
    "marks": "• is explored, → is next on this branch, underlined follows a fork.",
    "tree": "┃ is the current branch, ┠─ another, ┠╌ a likely token that nobody took, and ▸3 three folded branches.",
}
_TEN = {  # by job: the action, and what it is for
    "Step": (("take", "take the highlighted token; {up} {down} choose it"), ("draw", "draw a token at random")),
    "Branch": (
        ("back", "go back; another token there makes a branch"),
        ("next-pane", "go to the next pane; in the Tree, {zoom} shows the map"),
    ),
    "Write": (("sentences", "draw whole sentences to choose from"), ("edit", "edit the text anywhere")),
    "Tune": (
        ("sampler", "change temperature, top-p and the rest"),
        ("walks", "draw many walks, and check them; {blame} finds the fault"),
    ),
    "Always": (("undo", "undo; all else is saved as you go"), ("palette", "find any other command by a word")),
}


class Help(Overlay):
    _top = 0

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        names = {id: ui.keymap.name(id) for id in ui.keymap.actions}
        rows: list[Row] = []
        for job, pair in _TEN.items():
            for index, (id, text) in enumerate(pair):
                key = fit([(names[id], "accent bold")], 7)
                rows.append([((job * (not index)).ljust(8), "bold"), *key, (text.format_map(names), "")])
            rows += [[]] * (height >= 17)
        rows.append([("`tokenwalk learn` is a ten-minute lesson. Below: the words, and every key.", "faint")])
        rows += [[]] * max(height - len(rows) if height < 24 else 1, 1 if height >= 24 else 0)
        for word, meaning in _WORDS.items():
            lines = wrapped(meaning.format(space=token_label(b" "), newline=token_label(b"\n")), width - 8)
            rows += [[((word if index == 0 else "").ljust(8), "bold"), *line] for index, line in enumerate(lines)]
        for group, actions in ui.keymap.groups.items():
            rows += [[], [(group, "bold")]]
            for action in actions:
                keys = " ".join(ui.keymap.names(action.id)) or "(none)"
                rows.append([*fit([(keys, "accent bold")], 11), (action.help, "")])
        self.page = height - 1
        self._top = max(min(self._top, len(rows) - height), 0)
        more = [("more below", "faint")] if self._top + height < len(rows) else []
        return Box("Help", rows[self._top :], (), more)

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("down", "scroll"), ("pagedown", "page"), ("q", "close")]

    def move(self, ui: Explorer, rows: int) -> None:
        self._top = max(self._top + rows, 0)

    def navigate(self, ui: Explorer, key: Key) -> None:
        if ui.keymap.id_of(key.name) == "help":
            ui.close(self)
        super().navigate(ui, key)
