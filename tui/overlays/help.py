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
}


class Help(Overlay):
    _top = 0

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        rows: list[Row] = []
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
