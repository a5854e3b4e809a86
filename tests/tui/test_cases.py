"""`explore --cases`: the list, a case as a tree, a new wording, and a saved run."""

import json
from contextlib import asynccontextmanager

import pytest

import tokenwalk
from tests.support.running_app import PROGRAM
from tests.support.table_model import chat_model
from tests.support.terminal import ENTER, Terminal
from tests.tui.driving import explore, toy, until
from tests.tui.test_view_rules import check_help_and_palette
from tokenwalk.engine.cases.edits import reworded
from tokenwalk.engine.storage.library import Library
from tokenwalk.tui.opening import Opening
from tokenwalk.tui.overlays.blame import BlameView
from tokenwalk.tui.overlays.cases import Cases, Replies

EATING = "Aurore likes eating"
MEALS = [
    {"id": "any", "prompt": EATING, "match": "."},
    {"id": "pizza", "prompt": EATING, "match": "pizza", "temperature": 0.8, "max_tokens": 6},
    {"id": "bread", "prompt": EATING, "match": "bread|cheese"},
]
CHATS = [{"id": name, "input": f"The {name}", "match": "cat|time"} for name in ("cat", "dog")]


@asynccontextmanager
async def exploring(model, size=(80, 24), **options):
    async with explore(model, text="bread", size=size) as user:
        Cases("cases", Opening(**options).run_of_cases()).start_in(user.ui)
        user.app.keyboard.rest()
        await user.settle()
        yield user


def walks(run):
    return [{case.id: case.by_stream() for case in variant.cases} for variant in run.results]


def counted_in_tree(user):
    """The texts of the walks that the tree has counted, with how many passed and failed."""
    start = user.ui.home.case.start
    return {
        user.tree.spell(n for n in node.path()[start.depth :] if n.token not in user.tree.ends).decode(): node.walks
        for node in start.subtree()
        if node.walks and not node.children
    }


@pytest.fixture
def saved(tmp_path):
    tokenwalk.load("toy").odds(cases=MEALS, seed=1, output=tmp_path / "run.json")
    return tmp_path / "run.json"


@pytest.mark.parametrize("size", [(80, 24), (160, 48)], ids=str)
async def test_a_case_opens_with_its_very_walks_and_esc_leads_back(size):
    command = tokenwalk.load("toy").odds(cases=MEALS, seed=1)
    async with exploring(toy(), size, cases=MEALS, seed=1) as user:
        cases, pizza = user.ui.overlay, command.results[0].cases[1]
        assert walks(cases.result) == walks(command)
        assert user.row("┃ > ").split()[2:5] == ["pizza", str(pizza.matched), str(32 - pizza.matched)]
        await check_help_and_palette(user, cases)
        await user.keys("enter")
        replies, tree = user.ui.overlay, user.tree
        assert isinstance(replies, Replies) and "differently" not in user.screen
        assert (tree.checks[0].text, tree.sampler.saved()["temperature"], tree.max_tokens) == ("pizza", 0.8, 6)
        assert counted_in_tree(user) == {each.text: each.count for each in pizza.outcomes}
        assert sum(child.passed for child in tree.cursor.children) == pizza.matched
        await check_help_and_palette(user, replies)
        await user.keys("W")
        assert isinstance(user.ui.overlay, BlameView) and user.ui.overlay.result.matches is False
        await user.keys("escape", "enter")
        assert not user.ui.overlays and user.text.startswith(f" {EATING}{pizza.commonest_failure}")
        await user.keys("escape")
        assert user.ui.overlay is cases
        await user.keys("down", "enter", "escape")
        assert user.ui.overlay is cases and user.tree.case == "bread"
        user.ui.session.autosave.flush()
        assert Library().listings() == []


async def test_a_changed_case_is_saved():
    async with exploring(toy(), cases=MEALS, seed=1) as user:
        await user.keys("enter", "m", "enter", "escape", "down", "enter")
        (listing,) = Library().listings()
        assert f"saved as {listing.name}" in user.screen


@pytest.mark.slow
async def test_the_list_takes_keys_while_it_fills_and_ends_as_the_command_does():
    cases = [{"prompt": EATING, "match": "bread", "max_tokens": 3}] * 12
    async with explore(toy(), text="bread") as user:
        view = Cases("cases", Opening(cases=cases, seed=1, n=200).run_of_cases())
        view.start_in(user.ui)
        user.app.keyboard.rest()
        await until(lambda: view.count(user.ui) > 1)
        assert view.count(user.ui) < 12
        chosen = view.table.lines[1].case
        await user.keys("down")
        assert view.line.case == chosen
        assert walks(view.result) == walks(tokenwalk.load("toy").odds(cases=cases, seed=1, n=200))


async def test_an_edited_system_turn_runs_beside_the_old_as_vary_does(monkeypatch):
    monkeypatch.setattr("tokenwalk.engine.runner.handle.load_model", lambda *_: chat_model())
    options = {"cases": CHATS, "seed": 1, "n": 8, "max_tokens": 3}
    command = tokenwalk.load().odds(**options, vary={"system": ["Be a dog", "Be a dog and cat"]})
    async with exploring(chat_model(), system="Be a dog", **options) as user:
        await user.keys("enter")
        await user.keys("r")
        await user.see("change its system turn")
        await user.keys("e", *" and cat", "enter")
        assert "r run all cases" in user.screen
        await user.keys("r")
        result = user.ui.overlay.result
        assert walks(result) == walks(command) and walks(result)[0] != walks(result)[1]
        assert result.results[1].comparison == command.results[1].comparison
        assert "A  old wording" in user.screen and "B  new wording" in user.screen
        await user.keys("enter")
        labels = {user.row("Case ").split()[-3]}
        await user.keys("tab")
        assert labels | {user.row("Case ").split()[-3]} == {"old", "new"}


async def test_a_flag_still_overrules_a_request_s_setting_in_the_opened_case():
    cases = [{"messages": [{"role": "user", "content": "The cat"}], "temperature": 2, "match": "cat"}]
    async with exploring(chat_model(), cases=cases, temperature=0.1, n=8, max_tokens=3) as user:
        await user.keys("enter")
        assert user.ui.home.case.caveat == "" and user.tree.sampler.saved()["temperature"] == 0.1


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("Be kind. Fact: one.", "Be curt. Fact: one."),
        ("Be kind. Fact: two.", "Be curt. Fact: two."),
        ("Stay kind. Fact: one.", "Stay curt. Fact: one."),
        ("Be kindly. Fact: two.", "Be kindly. Fact: two."),
    ],
)
def test_an_edit_is_carried_to_the_wordings_that_share_its_place(text, result):
    assert reworded(text, "Be kind. Fact: one.", "Be curt. Fact: one.") == result


async def test_a_saved_run_that_this_model_does_not_repeat_shows_the_recorded_replies(saved):
    run = json.loads(saved.read_text())
    failure = next(each for each in run["results"][0]["cases"][1]["outcomes"] if not each["matches"])
    failure["text"] = " shark with jam"
    saved.write_text(json.dumps(run, indent=2))
    async with exploring(toy(), cases=saved) as user:
        assert "recorded on toy" in user.screen
        await user.keys("enter")
        assert f"{failure['count']} of 32 walks come out differently" in user.screen
        assert '" shark with jam"' in user.row("FAIL")
        await user.keys("W")
        assert [each.text for each in user.ui.overlay.result.tokens] == [" shark", " with", " jam"]


async def test_a_saved_run_is_drawn_again_beside_a_new_wording(saved):
    async with exploring(toy(), cases=saved) as user:
        await user.keys("enter", "e", "home", *"bread", "enter", "r")
        old, new = user.ui.overlay.result.results
        assert walks(user.ui.overlay.result)[0] == walks(tokenwalk.load("toy").odds(cases=MEALS, seed=1))[0]
        assert {case.asked["text"] for case in new.cases} == {f"bread {EATING}"}
        assert new.comparison.verdict == "same" and new.matched == old.matched


async def test_a_saved_run_of_one_prompt_opens_as_one_case(tmp_path):
    run = tokenwalk.load("toy").odds(EATING, match="bread", n=20, output=tmp_path / "run.json")
    async with exploring(toy(), cases=tmp_path / "run.json") as user:
        await user.keys("enter")
        assert counted_in_tree(user) == {each.text: each.count for each in run.results[0].outcomes}


@pytest.mark.parametrize(
    ("options", "message"), [({"temperature": 0}, "has its own prompts"), ({"resume": True}, "goes without")]
)
def test_flags_that_a_saved_run_would_ignore_are_refused(saved, options, message):
    with pytest.raises(tokenwalk.InputError, match=message):
        Opening(cases=saved, **options).run_of_cases()


@pytest.mark.slow
def test_a_server_that_only_a_saved_run_names_is_not_contacted(saved):
    import socket

    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}"
        saved.write_text(saved.read_text().replace('"toy"', f'"{url}"'))
        with Terminal([PROGRAM, "explore", "--cases", str(saved)]) as terminal:
            terminal.wait_for("pizza")
            terminal.send(ENTER)
            terminal.wait_for("recorded replies")
            terminal.wait_for("FAIL")
            terminal.send("R")
            terminal.wait_for(f"Use its model {url}?")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
