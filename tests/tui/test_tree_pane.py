"""The tree at the heart of the screen. `UPDATE_SCREENS=1 pytest` writes the snapshots anew."""

import math
import os
from pathlib import Path

import pytest
from pytest import approx

from tests.support.table_model import TableModel, chat_model
from tests.tui.driving import explore, toy
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.tree.lettering import Lettering
from tokenwalk.engine.tree.traffic import WeighedTraffic
from tokenwalk.models.load import Choice, load_model
from tokenwalk.tui.explorer.events import Click
from tokenwalk.tui.terminal import rows
from tokenwalk.tui.terminal.capabilities import ascii_only

EATING = "Aurore likes eating"
SIZES = [(80, 24), (160, 48)]
EXPAND = ["w", "tab", "tab", "enter"]


def story(user, sentences):
    """Three ways to go on after each sentence, and the cursor at the tip."""
    tree, encode = user.tree, user.ui.vocabulary.encode
    for number in range(sentences):
        ways = [f" {start} was there and the {number} upon a time." for start in ("cat", "dog", "the")]
        tree.move([tree.extend(tree.cursor, encode(way), "typed") for way in ways][-1])


def pane(user):
    """The rows inside the Tree's border."""
    place = next(place for place in user.app.keyboard.layout.places if place.view is user.ui.panes.tree)
    return [line[2:-2] for line in user.screen.split("\n")[place.y + 1 : place.y + place.height - 1]]


def row_of(user, text):
    return next(y for y, line in enumerate(pane(user)) if text in line)


async def click(user, text):
    y = user.screen.split("\n").index(line := user.row(text))
    user.app.keyboard.post(Click(line.index(text) + len(text) - 1, y))
    await user.settle()


@pytest.mark.parametrize(("size", "share"), [((80, 24), 0.4), ((120, 40), 0.5), ((160, 48), 0.5)])
async def test_the_tree_is_the_largest_pane_and_its_outline_shows_the_last_forks_at_any_depth(size, share):
    async with explore(TableModel(context=512), size=size, top_p=0.9) as user:
        await user.keys(" ")
        areas = {place.view: place.width * place.height for place in user.app.keyboard.layout.places}
        assert set(areas) == set(user.ui.panes)
        assert max(areas.values()) == areas[user.ui.panes.tree] >= share * size[0] * size[1]
        story(user, 20)
        await user.keys("$", "shift+tab", "Z")
        for number in range(15, 20):
            assert f" or cat was there and the {number} upon a time." in user.screen


async def test_the_fan_is_there_before_the_first_key_and_stays_with_the_taken_token_on_the_spine():
    async with explore(toy(), text=EATING, size=(120, 40)) as user:
        assert row_of(user, "43% bread") < row_of(user, "35% cheese") < row_of(user, "eating▌")
        await user.keys("down", "enter")
        spine = row_of(user, "eating ━┿━ 35% cheese▌")
        assert [row_of(user, text) - spine for text in ("43% bread", "16% pizza", "4% rabbit")] == [-1, 1, 2]
        assert "80% ." in "".join(pane(user))


async def test_a_change_of_the_sampler_changes_every_fan_in_the_same_frame(monkeypatch):
    monkeypatch.setattr("tokenwalk.tui.explorer.fans._FRAME", 60)
    async with explore(toy(), text=EATING, size=(120, 40)) as user:
        await user.keys("enter", "enter")
        user.ui.set_sampler(user.tree.sampler.updated({"top-k": 2}))
        frame = "\n".join("".join(text for text, _ in row) for row in user.app.keyboard.layout.compose(120, 40))
        assert all(text in frame for text in ("55% bread", "45% cheese", "× pizza", "× .", "× removed"))


async def test_any_alternative_is_walked_on_from_and_the_branch_that_was_left_keeps_its_row():
    async with explore(toy(), text=EATING, size=(120, 40)) as user:
        await user.keys("enter", "enter", "enter", "shift+tab", "left", "left", "left", "down", "down")
        assert "reverse" in user.style_of("pizza") or "preview" in user.screen
        await user.keys("enter")
        assert user.text.endswith("eating pizza") and user.tree.cursor.logprob == approx(math.log(0.16))
        assert row_of(user, "43% bread with butter") < row_of(user, "16% pizza▌")
        await user.keys("left", "up", "up", "d")
        assert [user.tree.pieces[child.token] for child in user.tree.cursor.children] == [b" pizza"]


async def test_the_mouse_takes_an_alternative_and_goes_to_any_token_of_a_branch():
    async with explore(toy(), text=EATING, size=(120, 40)) as user:
        await user.keys("enter", "enter", "enter")
        await click(user, "4% rabbit")
        assert user.text.endswith("eating rabbit")
        await click(user, "43% bread wi")
        assert user.text.endswith("eating bread with") and user.tree.line.tip.depth == 6


async def test_near_certain_steps_join_and_a_piece_of_a_word_is_marked():
    source = '["a"]\nb = 1\n["a b"]\nc = 99\nx = 1\n["b c"]\nd = 1\n["c d"]\ne = 1\nf = 1\n["e"]\na = 1\n'
    async with explore(load_model(Choice("own", "table", source=source)), text="a", size=(120, 40)) as user:
        await user.keys(*["enter"] * 4)
        assert "a b c d ━┯━ 50% e▌" in "".join(pane(user)) and " x " not in "".join(pane(user))
    spell = Lettering(len, str, str).token
    assert [spell(b"n", piece) for piece in (b" the", b"ing", b",", b" (")] == ["the", "…ing", ",", "·("]
    assert spell("猫".encode()[:2], "猫".encode()[2:]) == "猫"


async def test_a_band_shows_a_branch_s_share_of_the_walks_and_how_much_of_it_fails():
    async with explore(toy(), text=EATING, size=(120, 40)) as user:
        await user.keys("w", "tab", "down", "down", "down", "down", *"cheese", "enter", "escape")
        heads = {user.tree.pieces[node.token]: node for node in user.tree.cursor.children}
        for word in ("bread", "cheese", "pizza"):
            node = heads[f" {word}".encode()]
            band = user.row(f"{math.exp(node.logprob):.0%} {word}").partition("%")[0]
            passed, failed, _ = user.ui.notes.traffic_of(node)
            assert [band.count(mark) for mark in "█▒"] == [round(12 * n / 100) for n in (passed, failed)]
        bread = user.ui.notes.traffic_of(heads[b" bread"])
        assert bread.passed / bread.total == approx(0.5 * 0.2 + 0.3 * 0.6)  # weighed, and not as the walks fell
        assert heads[b" bread"].passed and "pass" in user.style_of("█") and "fail" in user.style_of("▒")


async def test_the_picture_holds_still_until_the_walk_reaches_its_edge():
    async with explore(TableModel(context=512), size=(160, 48)) as user:
        starts = []
        for _ in range(24):
            await user.keys("enter")
            starts.append(pane(user)[row_of(user, "▌")][:24])
        assert 2 <= len(set(starts)) <= 12


async def test_a_chat_s_prompt_is_not_repeated_in_the_tree():
    async with explore(chat_model(), text=Prompt("the cat", chat=True), size=(120, 40)) as user:
        await user.keys(" ", " ")
        assert "reply ━" in "".join(pane(user)) and "the cat" not in "".join(pane(user))
        await user.keys("shift+tab", "Z")
        assert "(the conversation)" in user.screen and "the cat" not in user.screen


async def test_it_reads_in_ascii(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    for cached in (ascii_only, rows._safe, rows._fitted):
        cached.cache_clear()
    try:
        async with explore(toy(), text=EATING, top_k=2) as user:
            await user.keys("down", "enter")
            assert user.screen.isascii() and "\\u" not in user.screen
            assert "eating =+= 45% cheese|" in user.screen and "x pizza" in user.screen
    finally:
        for cached in (ascii_only, rows._safe, rows._fitted):
            cached.cache_clear()


async def test_the_outline_takes_a_ghost_with_enter():
    async with explore(toy(), text=EATING, size=(160, 48)) as user:
        await user.keys("enter", "left", "down", "enter", "shift+tab", "Z")
        await user.keys("down", "down", "down")
        assert "4.00%" in user.row(" or rabbit")
        await user.keys("enter")
        assert user.text.endswith("rabbit")


async def test_the_story_offers_a_writer_s_sampler_once():
    async with explore(toy(), text=EATING) as user:
        await user.command("story")
        assert ":prose sets a writer's sampler" in user.screen
        await user.keys("escape")
        await user.command("story")
        assert ":prose" not in user.screen
        await user.command("prose")
        assert user.tree.sampler.value("temperature") < 1


async def test_the_narrow_footer_and_the_help_lead_to_every_command():
    async with explore(toy(), text=EATING) as user:
        assert ": more" in user.screen.split("\n")[-1]
        await user.keys("?", "G")
        assert user.row("make a scene of").startswith("┃ :scene ")


@pytest.mark.parametrize("size", SIZES, ids=lambda size: f"{size[0]}x{size[1]}")
@pytest.mark.parametrize(
    ("name", "keys"),
    [("expanded", [*EXPAND, "q"]), ("outline", [*EXPAND, "q", "shift+tab", "Z"]), ("sentences", ["S", "down"])],
)
async def test_the_screen_is_as_its_snapshot(name, keys, size):
    async with explore(toy(), text="Aurore likes eating", size=size, top_p=0.9) as user:
        for key in keys:
            await user.keys(key)
        await user.see("saved")
        screen = "".join(line.rstrip() + "\n" for line in user.screen.split("\n"))
    path = Path(__file__).with_name("screens") / f"{name}-{size[0]}x{size[1]}.txt"
    if os.environ.get("UPDATE_SCREENS"):
        path.write_text(screen, "utf-8")
    assert screen == path.read_text("utf-8")


async def test_the_bands_follow_the_weighing_while_it_goes_on(monkeypatch):
    during = []
    async with explore(toy(), text=EATING) as user:
        monkeypatch.setattr(user.ui, "progressed", lambda _: during.append(user.ui.notes.traffic_of))
        await user.keys("w", "tab", "down", "down", "down", "down", *"cheese", "enter")
    assert any(isinstance(each, WeighedTraffic) for each in during)
