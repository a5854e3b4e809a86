"""Actions on the candidates and the sampler."""

from collections.abc import Awaitable, Callable

from tokenwalk.engine.limits import plain
from tokenwalk.engine.sampling.candidates import matching
from tokenwalk.models.errors import InputError
from tokenwalk.tui.explorer.state import Explorer, Filter
from tokenwalk.tui.overlays.compare import Compare
from tokenwalk.tui.overlays.entry import LineEntry
from tokenwalk.tui.terminal.rows import token_label

BAN, BOOST = -100.0, 2.0


def filter_vocabulary(ui: Explorer) -> None:
    def change(query: str) -> None:
        ui.here.filter = Filter(f'matching "{query}"', matching(ui.vocabulary.pieces, query)) if query else None
        ui.here.highlight = 0

    ui.focus = ui.candidates_pane
    advice = "Text or an id; #640 is that id alone. A leading space counts."
    ui.open(LineEntry("Filter the vocabulary", lambda _: None, change=change, steers=ui.candidates_pane, advice=advice))


def _biasing(change: Callable[[float], float]) -> Callable[[Explorer], Awaitable[None]]:
    async def bias(ui: Explorer) -> None:
        if (token := ui.highlighted(await ui.await_candidates())) is None:
            return
        value = change(ui.tree.sampler.bias(token))
        ui.set_sampler(ui.tree.sampler.with_bias(token, value))
        name, key = token_label(ui.vocabulary.pieces[token]), ui.keymap.name("ban")
        ui.say(f"{name} has logit bias {plain(value)} everywhere; {key} lifts it." if value else f"{name} has no bias.")

    return bias


ban = _biasing(lambda bias: 0 if bias else BAN)
boost = _biasing(lambda bias: min(max(bias, 0) + BOOST, 100))


def focus_sampler(ui: Explorer) -> None:
    ui.focus = ui.candidates_pane if ui.focus is ui.sampler_pane else ui.sampler_pane


def pin(ui: Explorer) -> None:
    ui.notes.pinned = None if ui.notes.pinned is ui.tree.cursor else ui.tree.cursor
    key = ui.keymap.name("compare")
    ui.say(f"Pinned. Go to another place, and {key} compares the two." if ui.notes.pinned else "Unpinned.")


def compare(ui: Explorer) -> None:
    if ui.notes.pinned and not ui.notes.pinned.attached:
        ui.notes.pinned = None
        raise InputError(f"The pinned place is no longer in the tree; {ui.keymap.name('pin')} pins another.")
    overlay = Compare()
    ui.open(overlay)
    if ui.notes.pinned in (None, ui.tree.cursor):
        overlay.ask_for_model(ui)
