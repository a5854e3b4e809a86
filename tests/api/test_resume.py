"""An unfinished run is kept as it goes, and `--resume` draws only what it lacks."""

import json
import random
import re
import shlex
import signal
import stat
import subprocess
import threading
import time
from pathlib import Path

import pytest

import tokenwalk
from tests.support.fake_api import FakeApi
from tests.support.fake_server import Reply
from tokenwalk.engine.jobs.odds.partial import KEPT_RUNS, runs_folder, unfinished_runs

pytestmark = pytest.mark.filterwarnings("ignore::tokenwalk.TokenwalkWarning")
CASES = "id,prompt,match\nbread,Aurore likes eating,bread\ncheese,Aurore likes,cheese\n"
LOCAL = "odds", "--model", "toy", "--cases", "cases.csv", "--seed", 1, "--n", 300


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cases.csv").write_text(CASES)
    Path("asks.csv").write_text("id,prompt\nsky,Is it blue?\nsea,Is it wet?\n")


@pytest.fixture
def server():
    with FakeApi() as server:
        yield server


def served(server, *flags):
    return "odds", "--model", server.url, "--chat", "--cases", "asks.csv", *flags


@pytest.fixture
def interrupted(shell, monkeypatch):
    """Runs a command, and presses Ctrl+C when a share of it is done."""

    def run(*arguments, share=0.7):
        def progress(what, done, total, **_):
            if total and done > share * total:
                raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr("tokenwalk.tui.commands.jobs.progress", progress)
            result = shell(*arguments)
        assert result.status == 130
        return result

    return run


def without_usage(text):
    return {key: value for key, value in json.loads(text).items() if key != "usage"}


@pytest.mark.parametrize("more", [[], ["-o", "run.json", "-o", "run.md"], ["--vary", "top-k=2,3"]], ids=str)
def test_the_command_in_the_message_goes_on_to_the_unbroken_run(shell, interrupted, more):
    unbroken = shell(*LOCAL, "--json", *more[: 2 * ("--vary" in more)]).out
    command = re.search("To go on: tokenwalk (.*)", interrupted(*LOCAL, "--json", *more).err)[1]
    path = Path(shlex.split(command)[2])
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and (path.name == "run.json.partial") == ("-o" in more)
    assert shell(*shlex.split(command)).out == unbroken and not path.exists()


def test_a_line_that_a_kill_cut_short_is_dropped(shell, interrupted):
    interrupted(*LOCAL, "-o", "run.json", share=0.3)
    partial = Path("run.json.partial")
    partial.write_bytes(partial.read_bytes()[:-9])
    interrupted(*LOCAL, "-o", "run.json", "--resume", partial)
    assert shell(*LOCAL, "--json", "--resume", partial).out == shell(*LOCAL, "--json").out


def test_a_larger_n_sends_only_the_new_requests(shell, server):
    shell(*served(server, "--match", "Yes", "--seed", 1, "--n", 5, "-o", "run.json"))
    extended = shell(*served(server, "--match", "Yes", "--n", 8, "--resume", "run.json", "--json")).out
    assert len(server.bodies) == 16
    whole = shell(*served(server, "--match", "Yes", "--n", 8, "--seed", 1, "--json")).out
    assert without_usage(extended) == without_usage(whole)


def test_a_whole_run_is_judged_by_new_checks_without_its_server(shell):
    with FakeApi() as server:
        yes = shell.json(*served(server, "--match", "Yes", "--seed", 1, "--n", 20, "-o", "run.json"))["results"][0]
    no = shell.json(*served(server, "--match", "sorry", "--resume", "run.json"))["results"][0]
    assert 0 < no["matched"] == 40 - yes["matched"] and "sorry" in no["reasons"][0]["reason"]


def test_new_checks_on_a_local_run_give_what_a_fresh_run_does(shell):
    shell(*LOCAL, "-o", "run.json")
    check = "--not-match", "jam", "--json"
    assert shell(*LOCAL, *check, "--resume", "run.json").out == shell(*LOCAL, *check).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--temperature", 0.5], "under other settings: temperature 0.5 (was unset)"),
        (["--seed", 2], "seed 2 (was 1)"),
        (["--max-tokens", 3], "max-tokens 3 (was 512)"),
        (["--system", "Be brief."], "drew case 'sky' for another prompt"),
        (["--vary", "top-p=0.5,1"], "has none of these cases under these variants"),
    ],
)
def test_a_run_of_another_question_is_refused_before_any_request(shell, server, flags, message):
    shell(*served(server, "--seed", 1, "--n", 2, "-o", "run.json"))
    assert message in shell.refusal(*served(server, "--resume", "run.json", *flags)) and len(server.bodies) == 4


def test_a_server_that_answers_as_another_model_is_refused_at_its_first_reply(shell, server, interrupted):
    def answer_as(model):
        choice = {"message": {"content": "Yes"}, "finish_reason": "stop"}
        server.fault = lambda request: request.body and Reply(200, {"model": model, "choices": [choice]})

    flags = served(server, "--match", "Yes", "--seed", 1, "--n", 4, "--in-flight", 1, "-o", "run.json")
    answer_as("old")
    interrupted(*flags, share=0.4)
    kept = Path("run.json.partial").read_bytes()
    answer_as("new")
    status, _, err = shell(*flags, "--resume", "run.json.partial", "--min-pass", 0)
    assert status == 2 and '"new" (was "old")' in err and Path("run.json.partial").read_bytes() == kept


def test_a_partial_run_stays_until_all_its_walks_are_written(shell, server, interrupted):
    interrupted(*served(server, "--seed", 1, "--n", 10, "-o", "run.json", "-o", "run.md"))
    resumed = served(server, "--resume", "run.json.partial")
    assert shell(*resumed, "--n", 2, "-o", "few.json").status == shell(*resumed).status == 0
    sent = len(server.bodies)
    assert shell(*resumed, "-o", "run.json").status == 0 and len(server.bodies) == sent
    assert not Path("run.json.partial").exists()


def test_a_run_replaces_the_one_that_it_extends_but_not_one_that_it_shortens(shell):
    flags = *LOCAL[:-2], "-o", "run.json"
    shell(*flags, "--n", 4)
    assert [shell(*flags, "--resume", "run.json", "--n", n).status for n in (6, 2)] == [0, 1]
    assert json.loads(Path("run.json").read_text())["n"] == 6


def test_another_model_is_refused(shell):
    shell(*LOCAL, "-o", "run.json")
    assert 'model "gpt2" (was "toy")' in shell.refusal("odds", "--cases", "cases.csv", "--resume", "run.json")
    assert "goes with the prompt or the cases" in shell.refusal("odds", "--resume", "run.json")


def test_replies_are_never_reused_unasked_nor_written_over(shell, server, interrupted):
    flags = served(server, "--seed", 1, "--n", 10, "--in-flight", 1, "-o", "run.json")
    interrupted(*flags)
    kept, sent = Path("run.json.partial").read_bytes(), len(server.bodies)
    assert "held an unfinished run" in shell(*flags).err and len(server.bodies) >= sent + 20
    assert [path.read_bytes() for path in unfinished_runs()] == [kept]


def test_partial_runs_do_not_pile_up_and_the_same_command_names_its_own(shell, interrupted):
    for _ in range(KEPT_RUNS + 2):
        interrupted(*LOCAL, share=0.3)
    assert len(unfinished_runs()) == KEPT_RUNS and stat.S_IMODE(runs_folder().stat().st_mode) == 0o700
    newest = unfinished_runs()[0]
    assert f"--resume {newest}" in shell(*LOCAL).err


def test_a_partial_run_is_no_baseline(shell, interrupted):
    interrupted(*LOCAL, "-o", "run.json")
    assert "must be a whole run" in shell.refusal(*LOCAL, "--baseline", "run.json.partial")


def test_a_data_folder_that_cannot_be_written_does_not_stop_a_run(monkeypatch):
    monkeypatch.setenv("TOKENWALK_DATA_DIR", "cases.csv/data")
    with pytest.warns(tokenwalk.TokenwalkWarning, match="an interruption would lose it"):
        assert tokenwalk.load("toy").odds(cases="cases.csv", seed=1).results[0].n == 64


@pytest.mark.slow
def test_a_run_that_is_killed_at_fifty_moments_equals_the_unbroken_run(shell, server, program):
    in_flight, kills, moments = 2, 50, random.Random(0)
    flags = list(map(str, served(server, "--match", "Yes", "--seed", 1, "--n", 400, "--in-flight", in_flight)))
    unbroken, arrived, due = shell(*flags, "--json").out, threading.Event(), 0
    server.requests.clear()
    server.seconds, server.fault = 0.004, lambda request: arrived.set() if len(server.bodies) >= due else None
    for _ in range(kills):
        due = len(server.bodies) + moments.randint(1, 10)
        arrived.clear()
        going_on = ["--resume", "run.json.partial"] if Path("run.json.partial").exists() else []
        process = subprocess.Popen([program, *flags, "-o", "run.json", *going_on], stderr=subprocess.DEVNULL)
        assert arrived.wait(120)
        time.sleep(moments.uniform(0, 0.01))
        process.send_signal(moments.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGHUP, signal.SIGINT]))
        assert process.wait() != 0
    assert shell(*flags, "-o", "run.json", "--resume", "run.json.partial").status == 0
    print(f"{len(server.bodies) - 800} requests were repeated after {kills} kills")
    assert without_usage(Path("run.json").read_text()) == without_usage(unbroken)
    assert len(server.bodies) - 800 <= kills * 2 * in_flight  # those in flight, and those that had just come
