"""The gate is green only where safety is shown, and its advice works."""

import json
import math
import os
import random
import re
import shlex
import subprocess
from itertools import product
from pathlib import Path
from xml.etree import ElementTree

import pytest

import tokenwalk
from tests.api.test_whole_replies import on_replies
from tests.support.fake_api import FakeApi
from tests.support.fake_server import Reply
from tokenwalk.engine.cases.case import Case
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.counting.records import Ending, WalkRecord
from tokenwalk.engine.counting.tally import Tally
from tokenwalk.engine.counting.trials import SuiteTrial, Trial
from tokenwalk.engine.counting.verdicts import compared
from tokenwalk.engine.jobs.odds.gate import Gate, status_of
from tokenwalk.engine.stats.change import CaseChange, Change
from tokenwalk.engine.stats.rates import Rate
from tokenwalk.models.errors import TokenwalkError

pytestmark = pytest.mark.filterwarnings("ignore::tokenwalk.TokenwalkWarning")
COIN = "[old]\nyes = 9\nno = 1\n[new]\nyes = 7\nno = 3\n[bad]\nno = 6\nyes = 4\n[good]\nyes = 6\nno = 4\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("coin.toml").write_text(COIN)


def table(*prompts):
    Path("cases.csv").write_text("id,prompt\n" + "".join(f"c{at},{prompt}\n" for at, prompt in enumerate(prompts)))


@pytest.fixture
def local(shell):
    return lambda *flags: shell("odds", "--model", "coin.toml", "--cases", "cases.csv", "--match", "yes", *flags)


@pytest.fixture
def server():
    with FakeApi(yes=lambda body: 1) as server:
        yield server


@pytest.fixture
def served(shell, server):
    table("Is it blue?", "Is it wet?", "Is it far?")
    flags = "odds", "--model", server.url, "--chat", "--cases", "cases.csv", "--force"
    return lambda *more, check=("--match", r"sure\.$"): shell(*flags, *check, *more)


def junit(kind):
    return [test.get("name") for test in ElementTree.parse("run.xml").findall(f".//{kind}/..")]


def test_an_unchanged_server_passes_and_the_reports_say_so(served):
    assert "as a baseline, this run can show a fall of about" in served("--seed", 1, "-o", "base.json").err
    assert served("--baseline", "base.json", "-o", "run.xml", "-o", "run.md").status == 0
    assert junit("failure") == junit("error") == [] and "the gate passes" in Path("run.md").read_text()
    assert all(float(test.get("time")) >= 0 for test in ElementTree.parse("run.xml").iter("testcase"))


def test_replies_that_never_end_are_not_green(served, server):
    served("--seed", 1, "-o", "base.json")
    server.finish = "length"
    status, _, err = served("--baseline", "base.json", "-o", "run.xml")
    assert status == 4 and "no walk has a verdict in c0, c1, c2" in err and "--max-tokens" in err
    assert junit("error") == ["c0", "c1", "c2", "all cases"]


def test_requests_that_mostly_fail_are_not_green_and_resume_settles_it(served, server):
    served("--seed", 1, "-o", "base.json")
    server.fault = on_replies(lambda request: Reply(400) if request.body["seed"] % 3 == 0 else None)
    status, _, err = served("--baseline", "base.json", "-o", "run.json")
    assert status == 4 and "--resume sends only the requests that failed" in err
    failed, server.fault = json.loads(Path("run.json").read_text())["results"][0]["blocked"], None
    server.requests.clear()
    assert served("--baseline", "base.json", "--resume", "run.json").status == 0 and len(server.bodies) == failed


def test_a_key_that_dies_midway_is_not_green_and_the_finished_cases_are_printed(served, server):
    served("--seed", 1, "-o", "base.json", "-o", "run.xml")
    server.requests.clear()
    server.fault = on_replies(lambda request: Reply(401) if len(server.bodies) > 40 else None)
    status, out, err = served("--baseline", "base.json", "--in-flight", 1, "-o", "run.xml", "-o", "run.md")
    assert status not in (0, 3) and "c0" in out and "To go on: tokenwalk odds --resume" in err
    assert "c2" in junit("error") and "c0" not in junit("error") and "passes" not in Path("run.md").read_text()


def test_a_dead_server_replaces_a_green_report(served, server):
    served("--seed", 1, "-o", "base.json", "-o", "run.xml")
    server.fault = on_replies(lambda request: Reply(401))
    assert served("--baseline", "base.json", "-o", "run.xml").status == 1 and junit("error") == ["c0", "c1", "c2"]


@pytest.mark.parametrize("gate", [("--baseline", "base.json", "--tolerance", 0.3), ("--min-pass", 0.5)])
def test_one_case_without_a_reply_is_not_green_and_loses_nothing(served, server, gate):
    served("--seed", 1, "--n", 8, "-o", "base.json")
    server.fault = on_replies(lambda request: Reply(400) if "far" in str(request.body) else None)
    status, out, _ = served(*gate, "--seed", 1, "--n", 8, "-o", "run.xml", "-o", "run.json")
    assert status == 4 and "16 of 24 pass" in out and junit("error") == ["c2", "all cases"]
    assert json.loads(Path("run.json").read_text())["status"] == 4


def test_a_baseline_without_a_verdict_on_a_case_cannot_clear_it(served, server):
    server.fault = on_replies(lambda request: Reply(400) if "far" in str(request.body) else None)
    served("--seed", 1, "--n", 8, "-o", "base.json")
    server.fault, server.yes = None, lambda body: "far" not in str(body)
    status, _, err = served("--baseline", "base.json", "--tolerance", 0.19)
    assert status == 4 and "may hide a fall in c2: the baseline has no verdict there" in err


def test_the_advice_of_a_gate_that_cannot_tell_works(served, server):
    served("--seed", 3, "--n", 3, "-o", "base.json")  # all of these pass, as if by luck
    server.yes, tolerance = lambda body: 0.85, ("--tolerance", 0.1)
    status, _, err = served("--baseline", "base.json", "--n", 30, *tolerance)
    walks = re.search(r"record the baseline with --n (\d+)", err)[1]
    assert status == 4 and "to settle" not in served("--seed", 1, "--n", walks, "-o", "base.json", *tolerance).err
    assert served("--baseline", "base.json", "--seed", 2, *tolerance).status == 0


def test_certain_bounds_decide_a_least_share(shell):
    flags = "odds", "--model", "coin.toml", "new", "--match", "yes", "--n", 32, "--seed", 3
    assert [shell(*flags, "--min-pass", share).status for share in (0.7, 0.7001, 0.75)] == [0, 3, 3]


def test_greedy_cases_that_all_fall_are_worse(local):
    table(*["good"] * 6)
    local("--temperature", 0, "--n", 1, "--seed", 1, "-o", "base.json")
    table(*["bad"] * 6)
    status, out, err = local("--temperature", 0, "--baseline", "base.json")
    assert status == 3 and "worse, -100%, with 0 cases better, 6 worse" in out
    assert err.index("as a whole") < err.index("in c0")


def test_equal_greedy_replies_are_one_piece_of_evidence_and_one_request(served, server):
    server.yes = lambda body: "far" in str(body)
    served("--temperature", 0, "--seed", 1, "-o", "base.json")
    assert served("--temperature", 0, "--baseline", "base.json").status == 0
    server.yes = lambda body: "far" not in str(body)
    status, out, _ = served("--temperature", 0, "--baseline", "base.json")
    assert status == 3 and "2 cases better, 1 worse" in out and len(server.bodies) == 9


def test_no_greedy_reply_is_certain_once_one_has_varied(served, server):
    greedy = "--temperature", 0, "--seed", 1
    assert "if the server's greedy replies always repeat" in served(*greedy, "-o", "base.json").out
    server.yes = lambda body: 0.5 if "far" in str(body) else 1
    status, out, _ = served(*greedy, "--n", 8, "--baseline", "base.json")
    assert status == 4 and "exactly" not in out
    assert "of 96 pass" in served("--top-k", 1, "--seed", 1).out


def test_a_run_is_compared_with_the_baseline_s_variant_that_has_its_sampler(local):
    table("good")
    local("--seed", 1, "--vary", "temperature=0,1", "-o", "base.json")
    assert local("--baseline", "base.json").status == 0


def test_a_fall_within_the_tolerance_passes_and_a_case_may_fall_by_five_times_that(local):
    table(*["old"] * 5)
    local("--n", 200, "--seed", 1, "-o", "base.json")
    table("new", *["old"] * 4)  # one case falls by 20 points, and the whole by 4
    assert [local("--baseline", "base.json", "--tolerance", share).status for share in (0.05, 0.04)] == [0, 3]


def test_an_unchanged_local_run_is_the_same_at_any_size_and_seed(local):
    table("old", "new")
    local("--n", 2, "--seed", 1, "-o", "base.json")
    assert [local("--baseline", "base.json", *more).status for more in ([], ["--seed", 5], ["--n", 9])] == [0] * 3


def test_a_model_that_changed_under_its_name_is_not_the_same(local):
    table("old")
    local("--n", 64, "--seed", 1, "-o", "base.json")
    Path("coin.toml").write_text(COIN.replace("yes = 9", "yes = 1"))
    status, out, _ = local("--baseline", "base.json")
    assert status == 3 and "the model's revision" in out


def test_the_baseline_s_replies_are_judged_by_today_s_checks(served, server):
    served("--seed", 1, "-o", "base.json", check=())
    status, out, _ = served("--baseline", "base.json", check=("--match", "never"))
    assert status == 0 and "today's checks judged its replies" in out
    server.yes = lambda body: 0
    assert served("--baseline", "base.json", check=("--match", "sure")).status == 3


def test_a_table_that_lost_its_rows_is_not_green(local):
    table("old", "old", "old")
    local("--seed", 1, "-o", "base.json")
    table("old")
    status, _, err = local("--baseline", "base.json")
    assert status == 4 and "lacks 2 cases of the baseline (c1, c2)" in err


def test_a_run_that_does_not_pass_leaves_the_baseline_as_it_is(local):
    table("old")
    local("--n", 64, "--seed", 1, "-o", "base.json")
    before = Path("base.json").read_bytes()
    table("bad")
    assert [local("--baseline", "base.json", "-o", "./base.json", "--force").status for _ in "ab"] == [3, 3]
    assert Path("base.json").read_bytes() == before and Path("base.json.partial").exists()


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("folder.json", "it is a folder"),
        ("no/run.xml", "no folder"),
        ("a" * 300 + ".md", "too long"),
        ("cases.csv", "reads"),
    ],
)
def test_a_path_that_cannot_be_written_is_refused_before_any_request(served, server, name, message):
    Path("folder.json").mkdir()
    status, _, err = served("-o", name)
    assert (status, server.bodies) == (2, []) and message in err


def test_a_disk_that_fills_up_costs_neither_the_table_nor_the_other_files_nor_the_replies(served, server):
    Path("run.json").symlink_to("/dev/full")
    status, out, err = served("--seed", 1, "--min-pass", 0.5, "-o", "run.json", "-o", "run.xml")
    assert status == 1 and "96 of 96 pass" in out and "No space left" in err and junit("failure") == []
    assert served("--resume", "run.json.partial").status == 0 and len(server.bodies) == 96
    with pytest.raises(TokenwalkError, match="No space left") as raised:
        tokenwalk.load("coin.toml").odds("old", seed=1, output="run.json")
    assert raised.value.result.results[0].n == 100


@pytest.mark.parametrize(("unbuffered", "both"), [("", False), ("1", False), ("1", True)])
def test_a_reader_that_leaves_does_not_change_the_status(program, unbuffered, both):
    reading, writing = os.pipe()
    os.close(reading)
    command = [program, "odds", "--model", "coin.toml", "new", "--match", "yes", "--seed", "1", "--min-pass", "0.99"]
    streams = {"stdout": writing, "stderr": writing if both else subprocess.DEVNULL}
    assert subprocess.run(command, env=os.environ | {"PYTHONUNBUFFERED": unbuffered}, **streams).returncode == 3
    os.close(writing)


def test_a_summary_keeps_text_as_text(served, server):
    Path("cases.csv").write_text('id,prompt\n"a|b `x` <img src=x>",Is it?\n')
    server.message = {"content": "```\n# [link](x) | @all"}
    served("--seed", 1, "--n", 2, "--min-pass", 1, "-o", "run.md")
    outside_code = re.sub(r"(`+)[^`].*?(?<!`)\1(?!`)", "", Path("run.md").read_text(), flags=re.S)
    assert "the gate fails" in outside_code and not re.search("img|link|@all", outside_code)


@pytest.mark.parametrize(
    ("message", "finish"),
    [
        ({"content": None}, "tool_calls"),
        ({"content": None, "reasoning_content": "Hm."}, "stop"),
        ({"content": None, "audio": {"transcript": "sorry"}}, "stop"),
        ({"content": ""}, "stop"),
        ({"content": "<think>Hm.</think>\n\n"}, "stop"),
    ],
)
def test_a_reply_without_an_answer_passes_no_check(served, server, message, finish):
    server.message, server.finish = message, finish
    status, _, err = served("--n", 2, "--min-pass", 0, check=("--not-match", "sorry"))
    assert status == 4 and "neither an answer nor a tool call" in err


def test_a_neutral_setting_that_is_sent_differs_from_the_server_s_own(served):
    served("--seed", 1, "--n", 2, "-o", "base.json")
    assert "temperature 1 (was unset)" in served("--temperature", 1, "--baseline", "base.json").out
    assert "temperature 1 (was unset)" in served("--temperature", 1, "--resume", "base.json").err


def test_an_interrupt_replaces_a_green_report_and_its_command_goes_on(served, shell, monkeypatch):
    def interrupt(what, done, total):
        if total and done > total / 2:
            raise KeyboardInterrupt

    assert "the gate passes: the best estimate is at least 50%" in served("--min-pass", 0.5, "-o", "run.xml").out
    with monkeypatch.context() as patch:
        patch.setattr("tokenwalk.tui.commands.jobs.progress", interrupt)
        status, _, err = served("--min-pass", 0.5, "--in-flight", 1, "-o", "run.xml")
    assert status == 130 and junit("error") == ["c1", "c2"]
    assert shell(*shlex.split(re.search("To go on: tokenwalk (.*)", err)[1])).status == 0 and junit("error") == []


def test_a_tolerance_without_a_baseline_is_refused(local):
    table("old")
    assert "--tolerance is the fall from a --baseline" in local("--min-pass", 0.5, "--tolerance", 0.1).err


PASSES = WalkRecord("Yes", Ending.STOP)
FAULTS = {
    "wrong": WalkRecord("No", Ending.STOP),
    "endless": WalkRecord("Well", Ending.LENGTH),
    "errors": WalkRecord("", Ending.UNANSWERED, cause="HTTP 500"),
}


def simulated(rates, n, draws, fall=0.0, fault="wrong"):
    """A served suite, in which a share `fall` of all walks that would have passed meet the fault instead."""
    judge, trials = Judge([Check("match", "Yes")]), []
    for id, rate in enumerate(rates):
        tally = Tally(judge, length_counts=False, by_server=True)
        for number in range(n):
            luck = draws.random()
            tally.add(number, FAULTS[fault] if luck < fall else PASSES if luck < rate else FAULTS["wrong"])
        setup = {"model": "api", "precision": "server", "sampler": {}, "varied": {}, "max_tokens": 512}
        trials.append(Trial(**setup, **tally.trial_fields(), server_drew=True, id=str(id), _case=Case()))
    return SuiteTrial.of(trials)


def findings(rates, n, draws, **fall):
    before = simulated(rates, n, draws)
    return Gate().findings(compared(before, simulated(rates, n, draws, **fall), 1), before)


def suites(cases, draws):
    return {"a half": [0.5] * cases, "all": [1.0] * cases, "mixed": [draws.uniform(0.3, 1) for _ in range(cases)]}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["a half", "all", "mixed"])
def test_no_change_is_green_at_the_default_size(kind):
    draws = random.Random(1)
    green = sum(not findings(suites(20, draws)[kind], 32, draws) for _ in range(400))
    print(f"{kind}: green in {green} of 400")
    assert green >= 0.93 * 400


@pytest.mark.slow
@pytest.mark.parametrize(("cases", "n"), [(1, 8), (1, 48), (3, 32), (20, 4), (20, 32)])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fall_of_ten_points_is_seldom_green(cases, n, fault):
    draws, runs = random.Random(2), 200 if cases * n > 100 else 500
    greens = {
        kind: sum(not findings(rates, n, draws, fall=0.1, fault=fault) for _ in range(runs)) / runs
        for kind, rates in suites(cases, draws).items()
    }
    print(f"{cases} × {n}, {fault}: green in at most {max(greens.values()):.1%}")
    assert max(greens.values()) <= 0.06


@pytest.mark.slow
@pytest.mark.parametrize("n", range(8, 33))
def test_with_few_walks_the_exact_chance_of_a_false_green_is_small(n):
    counts = product(range(n + 1), repeat=2)
    green = [(a, b) for a, b in counts if Change([CaseChange(Rate(a, n), Rate(b, n))]).largest_fall < 0.1]

    def chance(passes, rate):
        return math.comb(n, passes) * rate**passes * (1 - rate) ** (n - passes)

    assert green
    for step in range(2, 21):
        assert sum(chance(a, step / 20) * chance(b, (step - 2) / 20) for a, b in green) <= 0.06


@pytest.mark.slow
@pytest.mark.parametrize("fall", [0, 0.05, 0.1])
def test_the_advised_size_settles_the_gate_whatever_the_change(fall):
    draws, rates, statuses = random.Random(3), [0.9, 0.6, 0.8], []
    for _ in range(60):
        if advice := re.search(r"--n (\d+)", str(findings(rates, 32, draws, fall=fall))):
            statuses.append(status_of(findings(rates, int(advice[1]), draws, fall=fall)))
    assert len(statuses) > 20 and 4 not in statuses
