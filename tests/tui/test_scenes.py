"""A learner's and a lecturer's jobs."""

import re
import sys

import pytest

from tests.tui.driving import explore, toy
from tokenwalk.engine.storage import sqlite
from tokenwalk.engine.storage.autosave import save_new
from tokenwalk.engine.storage.formats import native
from tokenwalk.engine.storage.library import Library
from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.models.load import Choice, load_model
from tokenwalk.tui.lessons import lesson
from tokenwalk.tui.terminal.rows import wrapped

EATING = "Aurore likes eating"
KEYS = {"↓": "down", "←": "left", "PgDn": "pagedown", "Esc": "escape"}
TERMS = (
    "token prompt logit logprob perplexity entropy context branch sampler seed temperature top-k top-p greedy penalty"
)
TERMS = TERMS.split()
FIGURE = re.compile(r"-?\d[\d,]*\.\d+%?|1 in \d+|\d+,\d+")


@pytest.mark.parametrize(("name", "size"), [("toy", (80, 24)), ("toy", (160, 48)), ("gpt2", (80, 24))])
async def test_a_lesson_s_keys_show_its_figures_and_its_terms_are_explained_first(name, size, gpt2):
    tree = lesson(name)
    save_new(Library(), tree, "lesson")
    async with explore(gpt2 if name == "gpt2" else toy(), tree="lesson", size=size) as user:
        explained = "" if name == "toy" else " ".join(scene.note.lower() for _, scene in scenes_of(lesson("toy")))
        for number, (_, scene) in enumerate(scenes_of(tree), 1):
            await user.keys(")")
            assert f"scene {number}/" in user.screen and len(wrapped(scene.note, 76)) <= 4
            screens = [user.screen]
            explained += scene.note.lower()
            for key, times in re.findall(r"\[(?!\))(.+?)\](?:×(\d+))?", scene.note):
                keys = list(key) if len(key) == 1 or key[0] == ":" else [key.lower()]
                await user.keys(*([KEYS[key]] if key in KEYS else keys) * int(times or 1))
                screens.append(user.screen)
            shown = (screens[0] + ("" if user.ui.overlay else screens[-1])).lower()
            assert [term for term in TERMS if term in shown and term not in explained] == [], shown
            seen = "\n".join(line for screen in screens for line in screen.split("\n") if not line.startswith(" ▌"))
            assert [figure for figure in FIGURE.findall(scene.note) if figure not in seen] == [], (
                f"{scene.note}\n{seen}"
            )
            if scene.title == "Top-p":
                assert "43.0% + 35.0% + 16.0% = 94.0%, which reaches 0.8" in seen
            if "the loop is over" in scene.note:
                assert "its logit is -0.36 − 0.90 = -1.26" in seen
                assert user.text.endswith("more pizza.")
            in_the_tree = {
                "A random walk": ["16% pizza▌", "┝━ 35% cheese."],
                "Temperature": ["55% bread", "<1% rabbit"],
                "Top-p": ["55% bread", "× pizza"],
                "Greedy": ["100% bread", "× cheese"],
                "The likeliest text": ["43% bread", "35% cheese", "80% ."],
                "Logits": ["80% cheese"],
            }
            assert [text for text in in_the_tree.get(scene.title, ()) if text not in screens[-1]] == [], screens[-1]
            if "to beat greedy" in scene.note:
                assert "cheese." in user.row("> ")


@pytest.mark.parametrize("cached", [True, False])
async def test_the_first_lesson_leads_to_the_second_and_asks_before_a_download(gpt2, monkeypatch, cached):
    monkeypatch.setattr("tokenwalk.tui.actions.scenes.is_cached", lambda _: cached)
    save_new(Library(), tree := lesson("toy"), "lesson")
    async with explore(toy(), tree="lesson", others=[gpt2]) as user:
        await user.keys(*")" * (len(scenes_of(tree)) + 1))
        if not cached:
            assert "550 MB" in user.screen and user.tree.model.name == "toy"
            await user.keys("y")
        assert "17.7%" in user.row("> 1") and "scene 1/" in user.screen


async def test_a_talk_is_sent_to_someone_else_and_replays_with_the_same_draws():
    async def play(user):
        await user.keys("(", "(", ")", "c", "r", "r")
        return user.text, user.tree.sampler, user.ui.notation

    async with explore(toy(), text=EATING) as user:
        await user.command("scene")
        await user.keys(*"[bold]First", "enter", "+", "+", "%", "2")
        await user.command("scene")
        await user.keys(*"Hotter", "enter", "(")
        assert "▌ [bold]First" in user.screen and (user.tree.sampler.active, user.ui.notation) == ([], "percent")
        first = await play(user)
        assert await play(user) == first
        sent = native.write(user.tree)
    save_new(Library(), native.read(sent), "sent")
    async with explore(toy(), tree="sent") as user:
        assert await play(user) == first and "▌ Hotter" in user.screen
        await user.command("change-scene")
        await user.keys("ctrl+u", "enter")
        assert [scene.note for _, scene in scenes_of(user.tree)] == ["[bold]First"]


@pytest.mark.parametrize(("old", "new", "shown"), [("= 43", "= 143", "71.5%"), ("= 43", "= -1", "must have a number")])
async def test_a_table_is_edited_and_the_tree_scored_again(monkeypatch, tmp_path, old, new, shown):
    editor = tmp_path / "editor.py"
    editor.write_text(
        f"import sys, pathlib\np = pathlib.Path(sys.argv[1])\np.write_text(p.read_text().replace{old, new})"
    )
    monkeypatch.setenv("EDITOR", f"{sys.executable} {editor}")
    async with explore(toy(), text=EATING) as user:
        await user.keys("enter")
        await user.command("edit-table")
        assert shown in user.screen and user.text == f" {EATING} bread"
        await user.keys("left", "right")
        assert user.ui.show(user.tree.cursor.logprob) == ("71.5%" if "%" in shown else "43.0%")
    assert (new in sqlite.read(Library().path(Library().listings()[0].name))[0].model.source) == ("%" in shown)


async def make_scenes(user, *notes):
    for note in notes:
        await user.command("scene")
        await user.keys(*note, "enter")


def notes_of(tree):
    return [scene.note for _, scene in scenes_of(tree)]


async def test_an_edit_never_changes_a_scene():
    async with explore(toy(), text=EATING) as user:
        await make_scenes(user, "One")
        await user.keys("V", "m", *"Two", "enter", "(", "m", "enter")
        before = scenes_of(user.tree)
        await user.keys("e", "ctrl+w", *"cheese", "enter")
        assert scenes_of(user.tree) == before and "▌ One" not in user.screen
        await user.keys(")")
        assert "▌ Two" in user.screen and "Pipeline" in user.screen and user.text == f" {EATING}"


async def test_scenes_are_reordered_renamed_and_deleted_in_their_list():
    async with explore(toy(), text=EATING) as user:
        await make_scenes(user, "One", "Two", "Three")
        await user.keys("M", "<", "<", "<", "r", *"Opening", "enter")
        assert notes_of(user.tree) == ["Three", "One", "Two"] and "scene 1/3: Opening" in user.screen
        await user.keys("down", "e", *" more", "enter", "down", "d")
        assert notes_of(user.tree) == ["Three", "One more"] and "scene 1/2" in user.screen
        await user.keys("u", "G", "enter")
        assert "▌ Two" in user.screen and "scene 3/3" in user.screen
    async with explore(toy(), tree="aurore-likes-eating") as user:
        await user.keys("M")
        assert "1 Opening" in user.screen
        await user.keys("d", "d", "d")
        assert "None yet" in user.screen and user.tree.cursor.bookmark is None


async def test_a_scene_that_is_undone_or_pruned_leaves_the_header():
    async with explore(toy(), text=EATING) as user:
        await user.keys(" ")
        await make_scenes(user, "One")
        await user.keys("u")
        assert notes_of(user.tree) == [] and "scene 1" not in user.screen and "▌ One" not in user.screen
        await user.keys("U", ")", "d")
        assert "scene 1" not in user.screen


async def test_the_page_is_a_handout(tmp_path):
    async with explore(toy(), text=EATING, top_k=2) as user:
        await make_scenes(user, "<b>Bread</b> leads")
        await user.keys("enter", "shift+tab")
        await make_scenes(user, "The tree")
        await user.keys("O", *["down"] * 3, "enter", "ctrl+u", *str(tmp_path / "talk.html"), "enter")
    first, second = re.findall(r"<section.*?</section>", (tmp_path / "talk.html").read_text("utf-8"), re.DOTALL)
    assert all(text in first for text in ("&lt;b&gt;Bread&lt;/b&gt; leads", EATING, "<svg", "55.1%"))
    assert all(text in second for text in ("The tree<", f"{EATING} bread", "The walk through the tree"))


async def test_a_scene_shows_counted_walks_and_drawing_them_again_counts_none_twice():
    async with explore(toy(), text=EATING) as user:
        await user.keys("w", "enter", "q")
        await user.command("scene")
        for keys in (["enter"], ["w", "enter"]):
            await user.keys(*keys)
            assert sum(child.walks for child in user.tree.cursor.children) == 8


async def test_an_edited_table_is_saved_to_its_file_after_a_yes(monkeypatch, tmp_path):
    (path := tmp_path / "own.toml").write_text("[a]\nb = 1\n")
    monkeypatch.setenv("EDITOR", "sed -i s/1/2/")
    async with explore(load_model(Choice(str(path))), text="a") as user:
        await user.command("edit-table")
        assert "b = 1" in path.read_text()
        await user.keys("y")
        assert "b = 2" in path.read_text()


async def test_a_talk_goes_on_from_a_deleted_scene_and_a_bookmark_outlives_it():
    async with explore(toy(), text="Aurore likes eating") as user:
        await user.keys("m", "enter")
        for note in "ABCD":
            await user.command("scene")
            await user.keys(note, "enter")
        await user.keys("(", "M", "d", "escape", ")")
        assert user.ui.notes.scene.scene.note == "D" and user.tree.cursor.bookmark == "bookmark"


async def test_the_lesson_s_search_is_the_exact_one():
    note = next(scene.note for _, scene in scenes_of(lesson("toy")) if "exact search" in scene.note)
    tabs = int(re.search(r"\[Tab\]×(\d)", note)[1])
    async with explore(toy(), text="Aurore likes eating") as user:
        await user.keys("w", *["tab"] * tabs, "enter")
        assert "proved best" in user.screen


async def test_a_scene_shows_only_its_own_branch_until_the_cursor_enters_another():
    async with explore(toy(), text=EATING, size=(120, 40)) as user:
        await make_scenes(user, "Question")
        await user.keys("down", "down", "down", "enter", "enter")
        await make_scenes(user, "Answer")
        await user.keys("(")
        assert "stew" not in user.screen and "├── 4% rabbit" in user.screen and "→" not in user.screen
        await user.keys("right")
        assert "rabbit▌ stew" in user.screen
