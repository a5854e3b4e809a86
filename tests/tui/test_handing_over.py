"""From a failing chat to a test, and every result out of the app."""

import csv
import json
import shlex
import subprocess
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

import tokenwalk
from tests.support.table_model import TableModel, chat_model
from tests.tui.driving import explore, toy, until
from tests.tui.test_cases import CHATS, MEALS, exploring
from tokenwalk.engine.checks.judge import Check
from tokenwalk.engine.inputs.prompt import Prompt
from tokenwalk.engine.jobs.odds.partial import runs_folder
from tokenwalk.engine.tree.navigation import scenes_of
from tokenwalk.engine.tree.planting import likeliest_tip
from tokenwalk.models.defaults import DefaultSampler
from tokenwalk.tui.actions.chat import SMALL_CHAT_MODEL
from tokenwalk.tui.main import main
from tokenwalk.tui.opening import Opening
from tokenwalk.tui.overlays.cases import Cases

EATING = "Aurore likes eating"
COUNT = ["w", "tab", "down", *"40", "down", "down", "down", *"cheese", "enter"]


def obedient():
    """A chat model that says " dog", unless its system turn has " cat"."""
    model = chat_model()
    model.identity, table = replace(model.identity, name=SMALL_CHAT_MODEL), model.logits
    (cat,), (dog,), end = model.vocabulary.encode(" cat"), model.vocabulary.encode(" dog"), model.vocabulary.end

    def logits(ids):
        row = table(ids).copy()
        is_told = cat in ids[: ids.index(end)] and b"Say" in model.vocabulary.spell(ids) if end in ids else False
        row[end if ids[-1] in (cat, dog) else cat if is_told else dog] += 30
        return row

    model.logits = logits
    return model


async def export(user, name, path):
    await user.keys("O")
    while not user.row("┃ > ").startswith(f"┃ > {name} "):
        assert user.ui.overlay.index < user.ui.overlay.count(user.ui) - 1, user.screen
        await user.keys("down")
    await user.keys("enter", "ctrl+u", *str(path), "enter")
    return path.read_text("utf-8-sig")


async def test_from_a_bare_start_to_a_case_that_passes_in_ci_in_35_keys(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tokenwalk.engine.runner.handle.load_model", lambda *_: obedient())
    async with explore(TableModel(), text=None, others=[obedient()]) as user:
        pressed = []

        async def press(*keys, then_type=""):
            pressed.extend(keys)
            await user.keys(*keys, *then_type)

        assert "T for a chat, or L for another model" in user.screen
        await press("escape", "T", "enter", then_type="Which pet?")
        await press("enter", "w", "down", "down", "down", "down", then_type="cat")
        await press("enter")
        assert "FAIL" in user.row("┃ > ") and len(user.tree.root.children) == 1
        await press("e", "ctrl+u", then_type="Say cat")
        assert "<|end|>" not in user.screen.partition("─ Tree")[0]
        await press("enter", "r")
        assert "better: " in user.screen and "with the old prompt" in user.screen
        await press(":", then_type="case")
        await press("enter", "enter")
        command = shlex.split(user.ui.message.partition("In CI: ")[2])
        assert "tokenwalk odds --cases cases.jsonl" in user.screen and len(pressed) <= 35
    assert json.loads((tmp_path / "cases.jsonl").read_text()) == {
        "id": "which-pet",
        "messages": [{"role": "system", "content": "Say cat"}, {"role": "user", "content": "Which pet?"}],
        "match": "cat",
    }
    assert main(command[1:]) == 0
    assert main([*command[1:], "--system", "Say nothing"]) == 3


async def test_a_kept_case_draws_as_the_app_did_whatever_the_model_s_defaults(monkeypatch, tmp_path):
    model, path = chat_model(), tmp_path / "own.jsonl"
    model.can = replace(model.can, default_sampler=DefaultSampler("its file", {"temperature": 0.5, "top_k": 3}))
    monkeypatch.setattr("tokenwalk.engine.runner.handle.load_model", lambda *_: model)
    path.write_text('{"id": "the-cat", "prompt": "a", "system": "b", "match": "a"}')
    async with explore(model, text=Prompt("The cat", chat=True)) as user:
        user.tree.checks = (Check("match", "a"), Check("match", "t"), Check("not-match", "dog"))
        sampler = user.tree.sampler.updated({"top-k": 0, "top-p": 0.9, "regex": "[a-z ]+"}).with_bias(5, 2)
        user.ui.set_sampler(sampler)
        for name in ("own.csv", "own.jsonl"):
            await user.command("case") if name == "own.csv" else None
            await user.keys("ctrl+u", *str(tmp_path / name), "enter")
        assert not (tmp_path / "own.csv").exists() and "--regex" not in user.ui.message
    _, kept = tokenwalk.load("toy").odds(cases=path, n=1, seed=1).results[0].cases
    assert (kept.id, len(kept._case.checks)) == ("the-cat-2", 3)
    assert [(each, kept._case.sampler.arguments(each)) for each in kept._case.sampler.active] == [
        (each, sampler.arguments(each)) for each in sampler.active
    ]


async def test_a_turn_is_edited_without_the_template_and_undone():
    async with explore(chat_model(), text=Prompt("The cat", chat=True)) as user:
        await user.keys("e", "ctrl+e", "ctrl+u", *"No <|end|> here", "tab", *" dog", "enter")
        assert [(turn.role, turn.text) for turn in user.ui.turns()[:2]] == [
            ("system", "No <|end|> here"),
            ("user", "The cat dog"),
        ]
        assert user.tree.ids() == Prompt("The cat dog", chat=True, system="No <|end|> here").context(user.ui.vocabulary)
        await user.keys("e", "ctrl+u", "enter")
        assert user.tree.ids() == Prompt("The cat dog", chat=True).context(user.ui.vocabulary)
        await user.keys("u", "u")
        assert user.ui.turns()[1].text == "The cat"


async def test_copied_messages_stop_at_the_cursor():
    async with explore(chat_model(), text=Prompt("The cat", chat=True)) as user:
        await user.keys("w", "down", "4", "enter", "escape")
        await user.command("copy-messages")
        assert user.tree.cursor.children and [each["role"] for each in json.loads(user.app.clipboard)] == [
            "system",
            "user",
        ]


VIEWS = {  # the keys that lead there, a field of its JSON, and whether it has a picture
    "count": (COUNT, "results", False),
    "best of N": (["w", "enter"], "walks", False),
    "search": (["w", "tab", "tab", "tab", "enter"], "model", False),
    "expand": (["w", "tab", "tab", "enter"], "model", False),
    "blame": (["i", *" bread with jam.", "enter", "W", *"butter", "enter"], "decisive", True),
    "why": (["y"], "parts", True),
    "compare": (["p", "enter", "="], "candidates", False),
    "carried": (
        ["i", *" bread with jam.", "enter", "e", *["left"] * 10, "ctrl+w", *"cheese", "ctrl+r"],
        "tokens",
        False,
    ),
}


@pytest.mark.parametrize("name", VIEWS)
async def test_every_view_of_a_result_exports_and_copies_it(name, tmp_path):
    keys, field, has_picture = VIEWS[name]
    async with explore(toy(), text=EATING) as user:
        await user.keys(*keys)
        view = user.ui.overlay
        written = json.loads(await export(user, "json", tmp_path / "result.json"))
        assert field in written and user.ui.overlay is view
        rows = list(csv.DictReader((await export(user, "csv", tmp_path / "result.csv")).splitlines()))
        assert rows and all(None not in row for row in rows)
        if has_picture:
            assert ElementTree.fromstring(await export(user, "svg", tmp_path / "result.svg")).tag.endswith("svg")
        await user.keys("Y", "enter")
        assert json.loads(user.app.clipboard) == written and user.ui.overlay is view


async def test_the_layers_go_out_as_next_gives_them(gpt2, tmp_path):
    async with explore(gpt2) as user:
        await user.keys("y", "tab")
        written = json.loads(await export(user, "json", tmp_path / "layers.json"))
        assert len(written["layers"]) == 12 and written["candidates"][0]["text"] == " time"
        assert "·time" in await export(user, "svg", tmp_path / "layers.svg")


async def test_ranked_phrases_are_copied_through_the_palette():
    async with explore(toy(), text=EATING) as user:
        await user.keys("a", *"bread", "enter", *"pizza", "enter", "ctrl+p", *"copy", "enter", "down", "enter")
        assert "bread" in user.app.clipboard.split("\n")[1]


async def test_a_count_is_the_command_s_and_can_be_its_baseline(tmp_path):
    async with explore(toy(), text=EATING) as user:
        await user.keys(*COUNT)
        written = json.loads(await export(user, "json", tmp_path / "count.json"))["results"][0]
    run = tokenwalk.load("toy").odds(EATING, match="cheese", n=40, baseline=tmp_path / "count.json")
    own = run.to_dict()["results"][0]
    assert [written[key] for key in ("asked", "outcomes")] == [own[key] for key in ("asked", "outcomes")]
    assert (own["comparison"]["verdict"], run.notes) == ("same", ())


async def test_a_run_of_cases_is_saved_privately_and_is_a_baseline():
    async with exploring(toy(), cases=MEALS, seed=1) as user:
        (path,) = runs_folder().glob("*.json")
        assert f"saved as {path.name}" in user.screen and str(path) in user.ui.session.document.farewells[0]
    assert path.stat().st_mode & 0o077 == 0
    assert tokenwalk.load("toy").odds(cases=MEALS, baseline=path).results[0].comparison.verdict == "same"


async def test_a_new_wording_s_run_and_its_system_turn_go_out(monkeypatch, tmp_path):
    monkeypatch.setattr("tokenwalk.engine.runner.handle.load_model", lambda *_: chat_model())
    options = {"cases": CHATS, "seed": 1, "n": 8, "max_tokens": 4}
    async with exploring(chat_model(), system="Be a dog", **options) as user:
        await user.keys("enter")
        assert "plain text" not in user.screen
        await user.keys("e", "ctrl+e", "ctrl+u", *"Be", "enter", "u")
        assert user.ui.turns()[0].text == "Be a dog"
        await user.keys("U", "r")
        assert len(list(runs_folder().glob("*.json"))) == 2
        assert await export(user, "system", tmp_path / "system.txt") == "Be"
        await export(user, "baseline", tmp_path / "new.json")
    again = tokenwalk.load("toy").odds(system="Be", baseline=tmp_path / "new.json", **options)
    assert (again.results[0].comparison.verdict, again.notes) == ("same", ())


async def test_the_number_of_walks_outlasts_an_edit_and_the_new_rate_stands_beside_the_old():
    async with explore(toy(), text=EATING) as user:
        await user.keys(*COUNT, "escape", "e", "ctrl+u", *f"{EATING} bread", "enter")
        await user.keys("w", "enter")
        assert "with the old prompt" in user.row("worse: ") and "40 walks gave" in user.screen


async def test_a_cleared_text_brings_no_tail_along_and_can_be_brought_back():
    async with explore(toy(), text=EATING) as user:
        await user.keys("enter", "enter", "left", "left", "e", "ctrl+u", "ctrl+u")
        assert "bread with" in user.row("▌")
        await user.keys("ctrl+u", *"Aurore likes", "enter")
        assert user.tree.cursor.origin == "prompt" and user.text == " Aurore likes"
        await user.keys("$", "e", "ctrl+u", *"bread", "enter")
        assert user.tree.line.tip is user.tree.cursor and len(user.tree.line) == 1


async def test_an_edit_leaves_a_bookmark_where_it_was_and_says_so():
    async with explore() as user:
        await user.keys(" ", " ", "m", "enter")
        marked = user.tree.cursor
        await user.keys("e", "home", "x", "enter")
        assert [node for node in user.tree.root.subtree() if node.bookmark is not None] == [marked]
        assert "keeps its bookmark" in user.screen and user.tree.cursor.origin == "carried"


async def test_a_key_that_does_nothing_in_a_view_says_so():
    async with explore(toy(), text=EATING) as user:
        await user.keys(*COUNT, "d")
        assert "d does nothing in this view. After Esc, it is: prune" in user.screen
        await user.keys("escape", "s", *["down"] * 4)
        assert "Enter next preset" in user.screen


async def test_a_highlighted_row_s_bars_are_not_reversed():
    async with explore(toy(), text=EATING, size=(120, 40)) as user:
        await user.keys("p", "enter", "=")
        row = next(row for row in user.app.canvas.rows if any("> ·" in text for text, _ in row))
        assert {style for text, style in row if "█" in text} == {"accent"}


@pytest.mark.parametrize(
    ("keys", "shown"), [(["w", "tab", "tab", "tab", "enter"], "proved best"), (["p", "enter", "="], "KL(A‖B)")]
)
async def test_a_scene_keeps_the_view_that_it_was_made_in(keys, shown):
    async with explore(toy(), text=EATING) as user:
        await user.keys(*keys)
        await user.command("scene")
        await user.keys(*"Look", "enter", "escape", "^")
    async with explore(toy(), tree="aurore-likes-eating") as user:
        await user.keys(")")
        assert shown in user.screen and "▌ Look" in user.screen


async def test_a_scene_is_moved_to_an_edited_prompt():
    async with explore(toy(), text=EATING) as user:
        await user.command("scene")
        await user.keys(*"Look", "enter", "e", "ctrl+w", *"bread", "enter")
        assert ":change-scene moves" in " ".join(user.screen.split())
        await user.command("change-scene")
        await user.keys("enter")
        assert [node for node, _ in scenes_of(user.tree)] == [user.tree.cursor] and user.text.endswith("likes bread")


async def test_the_handout_has_no_picture_twice_and_shows_ids_where_the_scene_did(tmp_path):
    async with explore(toy(), text=EATING) as user:
        await user.keys("enter", "C", "4", "shift+tab")
        await user.command("scene")
        await user.keys(*"Ids", "enter")
        page = await export(user, "html", tmp_path / "talk.html")
    assert page.count("<svg") == 1 and "·eating[3]" in page and ">pizza</text>" in page


async def test_a_failure_that_no_walk_drew_is_in_the_tree_and_can_be_blamed():
    async with explore(toy(), text=EATING, size=(120, 40)) as user:
        await user.keys("w", "tab", "down", "8", "down", "down", "down", *"not shark", "enter")
        assert (
            user.row("┃ > ").split()[2:4] == ["0.45%", "FAIL"]
            and "which no walk drew" in user.screen
            and "×" in user.row("<1% shark")
        )
        await user.keys("W")
        assert user.ui.overlay.result.tokens[0].text == " shark"


async def test_a_run_that_the_app_leaves_half_way_is_saved_as_partial():
    async with explore(toy(), text="bread") as user:
        cases = [MEALS[0] | {"id": number} for number in range(400)]
        (view := Cases("many", Opening(cases=cases, seed=1).run_of_cases())).start_in(user.ui)
        user.app.keyboard.rest()
        await until(lambda: view.result)
        user.app.leave()
    (path,) = runs_folder().glob("many-*.json")
    assert (
        0 < len(Opening(cases=path).run_of_cases().results[0].cases) < 400 and json.loads(path.read_text())["partial"]
    )


async def test_r_counts_a_prompt_that_an_edit_has_lengthened_and_the_case_gets_a_limit_that_it_passes(tmp_path):
    async with explore(toy(), text=EATING) as user:
        await user.keys(*COUNT, "e", "ctrl+u", *f"{EATING} bread", "enter", "r")
        assert "worse: now exactly 28%; with the old prompt" in user.screen
        await user.command("case")
        await user.keys("ctrl+u", *str(tmp_path / "own.jsonl"), "enter")
        command = shlex.split(user.ui.message.partition("In CI: ")[2])
    assert command[-2:] == ["--min-pass", "0.25"] and main(command[1:]) == 0


async def test_the_bands_are_those_of_the_listed_count_until_the_sampler_changes():
    async with explore(toy(), text=EATING, size=(120, 40)) as user:
        await user.keys(*COUNT, "up", "enter", "r")
        assert "▓" not in user.screen and sum(child.walks for child in user.tree.cursor.children) == 40
        await user.keys("-")
        assert "from an earlier sampler" in user.screen and "pass" not in user.style_of("█")
        await user.keys("r")
        assert "from an earlier sampler" not in user.screen


async def test_the_highlighted_reply_is_the_spine_while_the_count_is_open():
    async with explore(toy(), text=EATING) as user:
        await user.keys(*COUNT)
        likeliest = user.tree.line.tip
        await user.keys("down", "down")
        assert user.ui.overlay.highlighted(user.ui) in user.tree.line and user.tree.line.tip is not likeliest
        await user.keys("escape")
        assert user.tree.line.tip is likeliest_tip(user.tree.cursor)


@pytest.mark.parametrize("keys", [["ctrl+u", *"Aurore likes"], ["ctrl+w", "backspace"] * 3], ids=["cleared", "deleted"])
async def test_a_prompt_that_is_cut_to_its_start_loses_its_tail_until_undo(keys):
    async with explore(toy(), text=EATING) as user:
        await user.keys("enter", "enter", "e", *keys, "enter")
        assert user.text == " Aurore likes" and user.tree.line.tip is user.tree.cursor and "u brings it" in user.screen
        await user.keys("u")
        assert user.text == f" {EATING} bread with"


async def test_a_scene_moves_to_the_start_of_its_prompt_with_its_view():
    async with explore(toy(), text=EATING) as user:
        await user.keys("V", "m", *"Look", "enter", "escape", "e", "ctrl+u", *"Aurore likes", "enter")
        assert user.tree.line.tip.prompt_length == 2
        await user.command("change-scene")
        await user.keys("enter")
        assert [node.depth for node, _ in scenes_of(user.tree)] == [2] and "Pipeline" in user.screen


async def test_a_count_from_the_middle_of_a_reply_is_not_passed_off_as_the_prompt_s(tmp_path):
    async with explore(toy(), text=EATING) as user:
        await user.keys("down", "enter", *COUNT)
        await export(user, "json", tmp_path / "count.json")
        await user.command("case")
        await user.keys("ctrl+u", *str(tmp_path / "own.jsonl"), "enter")
        assert "where it has not been counted" in user.ui.message
    with pytest.raises(tokenwalk.InputError, match="whole run"):
        tokenwalk.load("toy").odds(f"{EATING} cheese", match="cheese", baseline=tmp_path / "count.json")


async def test_a_passing_reply_that_no_walk_drew_is_in_the_tree():
    async with explore(toy(), text=EATING) as user:
        await user.keys("w", "tab", "down", "8", "down", "down", "down", *"shark", "enter", "escape")
        assert "▪" in user.row("<1% shark")


def test_the_app_starts_without_importing_any_job():
    code = "import sys, tokenwalk.tui.launch, tokenwalk.tui.actions.table, tokenwalk.tui.app; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "tokenwalk.tui.app" in modules and [name for name in modules if ".engine.jobs" in name] == []
