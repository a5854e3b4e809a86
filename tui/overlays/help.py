"""Help: what the present view shows, what the words mean, and every key."""

from tokenwalk.tui.explorer import views
from tokenwalk.tui.explorer.events import Key
from tokenwalk.tui.explorer.keymap import ON_A_ROW, key_name
from tokenwalk.tui.explorer.state import Explorer, View
from tokenwalk.tui.overlays.base import Overlay
from tokenwalk.tui.terminal.rows import Box, Row, fit, token_label, wrapped

_MEASURE = 100  # cells in a line of prose
_KEYS = 16  # cells for an action's keys, or for the name to type where it has none
_WORDS = {
    "token": "a piece of text. In one, {space} is a space, {newline} a newline, \\xe2 a raw byte.",
    "model": "the model's own probability that the token comes next.",
    "logprob": "its natural log: 0 is certain, -2.3 is 10%. A text's is the sum.",
    "logit": "the model's raw score for a token. Only the gaps between logits count.",
    "sampler": "the chance to be drawn, or the stage that removed the token.",
    "entropy": "how unsure the model is: n bits are like 2^n equal choices.",
    "marks": "• is explored, → is next on this branch, underlined follows a fork.",
    "context": "the most tokens that the model sees at once. What it no longer sees is grey.",
    "walk": "a text that the sampler draws, token by token.",
}
_TEN = {  # by job: the action, and what it is for
    "Step": (("take", "take the highlighted token; {up} {down} choose it"), ("draw", "draw a token at random")),
    "Branch": (
        ("back", "go back; another token there makes a branch"),
        ("next-pane", "go to the next pane; {zoom} zooms it to a story, an outline or more"),
    ),
    "Write": (("sentences", "draw whole sentences to choose from"), ("edit", "edit the text anywhere")),
    "Tune": (
        ("sampler", "change temperature and the rest; {less} {more} adjust from anywhere"),
        ("walks", "draw many walks, and check them; {blame} finds the fault"),
    ),
    "Always": (("undo", "undo; all else is saved as you go"), ("palette", "find any other command by a word")),
}


class Help(Overlay):
    """In a view or a zoomed pane it explains only that. Elsewhere it explains the pane in focus, and then all."""

    about = "What the view under this one shows, and its keys."

    def __init__(self, ui: Explorer) -> None:
        self._subject: View = ui.overlay or ui.focus
        self._only = bool(ui.overlay) or ui.zoomed
        self._top = 0

    def draw(self, ui: Explorer, width: int, height: int) -> Box:
        rows = self._explanation(ui, width) if self._only else self._overview(ui, width)
        self.page = height - 1
        self._top = max(min(self._top, len(rows) - height), 0)
        more = [("more below", "faint")] if self._top + height < len(rows) else []
        return Box("Help: this view" if self._only else "Help", rows[self._top :], (), more)

    def _about(self, ui: Explorer, width: int) -> list[Row]:
        subject = self._subject
        text = subject.explanation(ui) or (subject.advice(ui) if isinstance(subject, views.Modal) else "")
        return [row for paragraph in text.split("\n") for row in wrapped(paragraph, min(width, _MEASURE))]

    def _explanation(self, ui: Explorer, width: int) -> list[Row]:
        subject, keymap = self._subject, ui.keymap
        if isinstance(subject, views.Modal):
            keys = [(key, text) for key, text in subject.keys(ui) if key not in ("q", "escape")]
            on_row = ("bookmark", *ON_A_ROW) if subject.highlighted(ui) else ()
        else:
            keys, on_row = [(keymap.key(id), text) for id, text in ui.focus.footer_of(ui)], ()
        shared = [keymap.actions[id] for id in (*on_row, "export", "copy", "palette") if id in keymap.actions]
        keys += [(keymap.key(each.id), each.help) for each in shared if keymap.key(each.id) not in dict(keys)]
        listed = (
            [*fit([(key_name(key), "accent bold")], 8), (text, "")] for key, text in [*keys, ("escape", "go back")]
        )
        return [*self._about(ui, width), [], *listed]

    def _overview(self, ui: Explorer, width: int) -> list[Row]:
        names = {id: ui.keymap.name(id) for id in ui.keymap.actions}
        rows = [*self._about(ui, width), []]
        for job, pair in _TEN.items():
            for index, (id, text) in enumerate(pair):
                key = fit([(names[id], "accent bold")], 7)
                rows.append([(("" if index else job).ljust(8), "bold"), *key, (text.format_map(names), "")])
        rows += [[], [("`tokenwalk learn` is a ten-minute lesson. Below: the words, and every key.", "faint")], []]
        for word, meaning in _WORDS.items():
            lines = wrapped(meaning.format(space=token_label(b" "), newline=token_label(b"\n")), width - 8)
            rows += [[((word if index == 0 else "").ljust(8), "bold"), *line] for index, line in enumerate(lines)]
        for group, actions in ui.keymap.groups.items():
            rows += [[], [(group, "bold")]]
            for action in actions:
                keys = " ".join(ui.keymap.names(action.id)) or ui.keymap.name(action.id)
                for index, line in enumerate(wrapped(action.help, width - _KEYS)):
                    rows.append([*fit([("" if index else keys, "accent bold")], _KEYS), *line])
        return rows

    def keys(self, ui: Explorer) -> list[tuple[str, str]]:
        return [("down", "scroll")]

    def move(self, ui: Explorer, rows: int) -> None:
        self._top = max(self._top + rows, 0)

    def navigate(self, ui: Explorer, key: Key) -> None:
        if ui.keymap.id_of(key.name) == "help":
            ui.close(self)
        super().navigate(ui, key)
