"""Checks as users give them: by flag, keyword, column and in the app."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import tokenwalk
from tests.support.fake_api import FakeApi
from tests.tui.driving import explore
from tests.tui.driving import toy as toy_model
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.tui.explorer.checks import checks_text, read_checks

EATING = "Aurore likes eating"


@pytest.fixture(scope="module")
def toy():
    return tokenwalk.load("toy")


def reasons(trial):
    return [each["reason"] for each in trial.to_dict()["reasons"]]


def test_expected_is_a_flag_that_takes_a_placeholder(toy, shell, tmp_path):
    (tmp_path / "foods.csv").write_text(f"q,food\n{EATING},bread\n{EATING},cheese\n")
    common = ("odds", "{{q}}", "--cases", tmp_path / "foods.csv", "--model", "toy", "--seed", 1)
    by_words, by_pattern = (shell.json(*common, flag, "{{food}}")["results"][0] for flag in ("--expected", "--match"))
    assert 0 < by_words["matched"] == by_pattern["matched"] < by_words["n"]
    assert by_words["cases"][0]["reasons"][0]["reason"] == "named cheese, not bread"


def test_a_list_in_the_placeholder_of_expected_allows_any_of_its_items(toy):
    case = toy.odds(cases=[{"prompt": EATING, "a": [1, 2]}], expected="{{a}}", n=1).results[0].cases[0]._case
    assert Judge(case.checks).many(["1", "It is 2.", "3"], ended=True) == [True, True, False]


def test_a_function_gets_the_answer_and_the_row_and_its_assertion_is_the_reason(toy):
    def eats(answer, row):
        assert row["Food"] in answer, f"no {row['Food']}\nand more"
        return True

    cases = [{"prompt": EATING, "Food": "bread"}]
    trial = toy.odds(cases=cases, check=eats, seed=1).results[0]
    assert 0 < trial.matched == toy.odds(cases=cases, match="{{food}}", seed=1).results[0].matched
    assert reasons(trial) == ["no bread"]


def test_a_function_sees_any_family_s_call_as_json():
    seen = []
    check = Check.read("check", lambda answer, row: not seen.append(answer), print)
    assert Judge([check])("[THINK]Hm.[/THINK][TOOL_CALLS]w[ARGS]{}") and Judge([check])("a", ended=False) is None
    assert seen == ['<tool_call>{"name": "w", "arguments": {}}</tool_call>']


@pytest.mark.parametrize(
    ("body", "name", "message"),
    [
        ("def f(answer, row): assert True", "f", "f returned None, and must return True or False"),
        ("def f(answer, row): return row['x']", "f", "f raised KeyError('x') for the reply"),
        ("def f(answer, row): return True", "g", "the file has no function g"),
        ("def f(:", "f", "cannot be loaded"),
        ("", "", "must be a function, or FILE.py:NAME"),
    ],
)
def test_a_function_that_cannot_be_used_is_an_error(shell, tmp_path, body, name, message):
    (tmp_path / "own.py").write_text(body)
    status, out, err = shell("odds", EATING, "--model", "toy", "--check", f"{tmp_path}/own.py:{name}")
    assert (status, out) == (2, "") and message in err


def test_no_table_run_or_tree_loads_a_function(toy, shell, tmp_path):
    log, file = tmp_path / "log", tmp_path / "own.py"
    file.write_text(f"open({str(log)!r}, 'w').close()\ndef f(answer, row): return 'bread' in answer")
    run = toy.odds(EATING, check=f"{file}:f", seed=1, output=tmp_path / "run.json")
    assert run.results[0].matched and log.exists()
    run.save("checked")
    log.unlink()
    file.write_text(file.read_text() + "\n")  # so that it would be run again
    saved = tokenwalk.open_tree("checked").to_dict()["checks"]
    assert saved == [{"kind": "check", "text": f"{file}:f"}]
    with pytest.raises(tokenwalk.InputError, match="never loaded from a tree or a run"):
        Judge([Check(**saved[0])])
    with pytest.raises(tokenwalk.InputError, match="can only be given at the start"):
        read_checks(f"check: {file}:f", (), print)
    (tmp_path / "t.jsonl").write_text(json.dumps({"prompt": EATING, "check": f"{file}:f"}))
    shell("odds", "--model", "toy", "--cases", tmp_path / "t.jsonl")
    shell("odds", EATING, "--model", "toy", "--match", "bread", "--baseline", tmp_path / "run.json")
    assert not log.exists()


@pytest.mark.parametrize(
    ("message", "check", "why"),
    [
        ({"content": "Canberra? No.\n</think>\n\nSydney"}, {"expected": "Canberra"}, "does not say Canberra"),
        ({"content": "Sydney", "reasoning_content": "Canberra?"}, {"match": "Canberra"}, "does not match Canberra"),
        (
            {"content": "Let me look.", "tool_calls": [{"function": {"name": "get_time", "arguments": "{}"}}]},
            {"expected": {"name": "get_weather", "arguments": {}}},
            "called get_time, not get_weather",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:sending")
def test_a_server_s_reply_is_read_into_the_same_parts(message, check, why):
    with FakeApi(message=message) as server:
        assert reasons(tokenwalk.load(server.url).odds("Which?", chat=True, n=1, **check).results[0]) == [why]


@pytest.mark.parametrize(
    "line", ["a+ && not b", "json && not json", 'expected: {"a": 1}', '@{"const": "a \\u0026& b"}']
)
def test_the_app_shows_a_check_as_it_can_be_typed(line):
    assert checks_text(read_checks(line, (), print)) == line


NEW_KIND = """
from tokenwalk.engine.checks.rule import PASSED, UNDECIDED, Rule, failed


class Opens(Rule):
    kind, help = "opens-with", "a walk must open with this word"

    def judge(self, reply):
        first, space, _ = reply.text.lstrip().partition(" ")
        if not (space or reply.ended):
            return UNDECIDED
        return PASSED if first == self.text else failed("opens otherwise", reply.text)
"""


def test_a_kind_of_check_is_one_file(tmp_path):
    (tmp_path / "opens.py").write_text(NEW_KIND)
    program = (
        f"from tokenwalk.engine.checks import kinds; kinds.__path__.append({str(tmp_path)!r});"
        "import asyncio, tests.api.test_checks as tests; asyncio.run(tests.use_the_new_kind())"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=Path(__file__).parents[2], capture_output=True, text=True
    )
    assert done.returncode == 0 and "opens otherwise" in done.stdout, done.stderr


async def use_the_new_kind():
    """Runs in a process that has found that file among the kinds."""
    from tokenwalk.tui.main import main

    toy, new, old = tokenwalk.load("toy"), {"opens_with": "bread", "seed": 1}, {"match": r"^ bread( |$)", "seed": 1}
    assert 0 < toy.odds(EATING, **new).results[0].matched == toy.odds(EATING, **old).results[0].matched
    assert toy.blame(EATING, " cheese", **new).start == toy.blame(EATING, " cheese", **old).start
    by_new, by_old = ([row["lost"] for row in toy.why(EATING, n=4, **each).rows()] for each in (new, old))
    assert by_new == by_old and any(by_new)
    by_column = toy.odds(cases=[{"prompt": EATING, "opens_with": "bread"}], seed=1).results[0]
    assert by_column.matched == toy.odds(cases=[{"prompt": EATING}], **old).results[0].matched
    assert main(["odds", EATING, "--model", "toy", "--opens-with", "bread", "--json"]) == 0
    async with explore(toy_model(), text=EATING) as user:
        await user.keys("w", "tab", "down", *"40", "down", "down", "down", *"opens-with: bread", "enter")
        assert user.tree.checks == (Check("opens-with", "bread"),)
        assert f"{toy.odds(EATING, n=40, **old).results[0].matched} of 40 pass" in user.screen
