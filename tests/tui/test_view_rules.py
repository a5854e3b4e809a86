"""Every view is opened, and held to the same rules."""

import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest

from tests.tui.driving import explore, toy
from tokenwalk.engine.checks.judge import Check
from tokenwalk.tui import overlays
from tokenwalk.tui.actions.table import ACTIONS
from tokenwalk.tui.explorer.views import Modal
from tokenwalk.tui.overlays.help import Help
from tokenwalk.tui.overlays.palette import Palette
from tokenwalk.tui.overlays.synonyms import SYNONYMS

EVERY_ACTION = [action for group in ACTIONS.values() for action in group]
# The keys that lead to each view: its action through the palette, or for those that lie deeper, more.
WAYS = {action.id: [":", *action.id, "enter"] for action in EVERY_ACTION if action.opens}
WAYS |= {
    "matches": ["f", *"e", "enter"],
    "carried": ["e", "home", *["delete"] * 7, *"bread", "ctrl+r"],
    "pinned": ["p", "left", "="],
    "copy": ["y", "Y"],
    "question": ["o", "d"],
    "log": ["I", *str(Path(__file__).parents[1] / "fixtures" / "log.jsonl"), "enter"],
}
del WAYS["change-scene"]  # it needs a scene, and opens the same view as "type"
KEYS_IN_RELEASE_0_2 = 78


async def prepare(user):
    user.tree.checks = (Check("match", "cheese"),)
    await user.keys("S", "enter", "m", "enter")


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=str)
async def test_every_view_keeps_the_rules(size):
    seen = set()
    async with explore(toy(), text="Aurore likes eating", size=size) as user:
        await prepare(user)
        ui, tip = user.ui, user.tree.cursor
        for name, keys in WAYS.items():
            user.tree.move(tip)
            await user.keys(*keys)
            view = ui.overlay
            assert view, f"{name}\n{user.screen}"
            seen.add(type(view))
            footer = user.screen.split("\n")[-1]
            if not view.types and view.place != "bottom":
                assert "Esc back" in footer and "? help" in footer, name
                await check_help_and_palette(user, view)
                place = next(place for place in user.app.keyboard.layout.places if place.view is view)
                empty = [row for row in user.screen.split("\n")[place.y :][: place.height] if not row.strip("┃ ")]
                assert place.width < size[0] or len(empty) <= max(place.height // 4, 3), f"{name}\n{user.screen}"
                await user.keys("q")
            else:
                assert "Esc" in footer or not view.types, name
                await user.keys("escape")
            assert view not in ui.overlays and not user.app._leaving, name
            await user.keys("escape")
            assert not ui.overlays, name
    assert [kind for kind in view_classes() if not any(issubclass(each, kind) for each in seen)] == []


async def check_help_and_palette(user, view):
    if not isinstance(view, Help):
        await user.keys("?")
        assert "Help: this view" in user.screen and (view.about or view.advice(user.ui))[:30] in user.screen
        await user.keys("escape")
    await user.keys(":")
    assert isinstance(user.ui.overlay, Palette)
    await user.keys("escape")
    assert user.ui.overlay is view


def view_classes():
    """Those of every module in the package, but for questions of one line, a chat's and those of `--cases`."""
    for module in pkgutil.iter_modules(overlays.__path__, f"{overlays.__name__}."):
        if module.name.endswith((".cases", ".conversation")):
            continue
        for _, kind in inspect.getmembers(importlib.import_module(module.name), inspect.isclass):
            if issubclass(kind, Modal) and kind.__module__ == module.name and kind.place != "bottom":
                yield kind


@pytest.mark.parametrize("tabs", range(4))
@pytest.mark.parametrize("back", ["q", "escape"])
async def test_a_zoom_is_explained_and_left_but_never_quit(tabs, back):
    async with explore() as user:
        await user.keys(*["tab"] * tabs, "Z", "?")
        assert user.ui.focus.explanation(user.ui)[:30] in user.screen
        await user.keys(back)
        assert user.ui.zoomed and "Esc back" in user.screen and "q quit" not in user.screen
        await user.keys(back)
        assert not user.ui.zoomed and not user.app._leaving


async def test_a_row_s_keys_act_on_the_highlighted_row_and_esc_leads_back():
    async with explore(toy(), text="Aurore likes eating") as user:
        user.tree.checks = (Check("match", "cheese"),)
        await user.keys("S", "down")
        view, start = user.ui.overlay, user.tree.cursor
        node = view.highlighted(user.ui)
        await user.keys("m", *"good", "enter")
        assert node.bookmark == "good" and user.ui.overlay is view and user.tree.cursor is start
        await user.keys("Y")
        assert user.app.clipboard == " Aurore likes eating bread with butter." and user.tree.cursor is start
        await user.keys("W")
        assert user.ui.overlay is not view and node in user.tree.line
        await user.keys("escape")
        assert user.ui.overlay is view and user.tree.cursor is start


async def test_a_menu_shows_each_value_and_esc_restores_the_old_one():
    async with explore() as user:
        await user.keys("C", "down")
        assert "rank: 1st" in user.screen
        await user.keys("escape")
        assert user.ui.colouring == "probability"


@pytest.mark.parametrize(
    ("word", "action"), [("context", "keep"), ("delete", "prune"), ("color", "colouring"), ("handout", "export")]
)
async def test_the_palette_finds_an_action_by_an_everyday_word(word, action):
    async with explore() as user:
        await user.keys(":", *word)
        assert user.row("┃ > ").split()[2] == action


def test_there_are_no_more_keys_than_in_the_last_release_and_no_synonym_is_stale():
    keys = [key for action in EVERY_ACTION for key in action.keys.split()]
    assert len(set(keys)) == len(keys) and len({*keys, "y"}) <= KEYS_IN_RELEASE_0_2
    assert SYNONYMS.keys() - {"why"} <= {action.id for action in EVERY_ACTION}
