"""Runs that release 0.3.0 saved, which must never be written again, and runs that were edited by hand."""

import json
from pathlib import Path

import pytest

import tokenwalk
from tests.support.fake_api import FakeApi
from tests.tui.driving import toy
from tests.tui.test_cases import exploring
from tokenwalk.engine.jobs.odds.saved import read_run

pytestmark = pytest.mark.filterwarnings("ignore::tokenwalk.TokenwalkWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"
EATING = "Aurore likes eating"
MEALS = [
    {"id": "bread", "prompt": EATING, "match": "bread"},
    {"id": "cheese", "prompt": EATING, "expected": "cheese", "temperature": 0.5},
]
ASKS = [{"id": "sky", "prompt": "Is it blue?", "match": "Yes"}, {"id": "sea", "prompt": "Is it wet?", "match": "Yes"}]


def holds(new, old):
    """Whether the new JSON has every field of the old, with its value."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == (pytest.approx(old) if isinstance(old, float) else old)


@pytest.mark.parametrize("name", ["local", "variants", "served"])
def test_version_1_opens_whole(name):
    path = FIXTURES / f"run-1-{name}.json"
    assert holds(read_run(path, pytest.fail).to_dict(), json.loads(path.read_text()))


def test_a_local_run_of_version_1_is_a_baseline_and_can_be_extended():
    model, path = tokenwalk.load("toy"), FIXTURES / "run-1-local.json"
    same = model.odds(cases=MEALS, max_tokens=4, baseline=path)
    assert (same.status, same.results[0].comparison.verdict, same.results[0].n) == (0, "same", 32)
    assert model.odds(cases=MEALS, max_tokens=4, baseline=path, ban_text="cheese").status == 3
    extended, fresh = (model.odds(cases=MEALS, max_tokens=4, n=20, seed=1, resume=each) for each in (path, None))
    assert [each.by_stream() for each in extended.results[0].cases] == [e.by_stream() for e in fresh.results[0].cases]
    varied = model.odds(
        EATING, match="bread", max_tokens=3, vary={"top_k": [1, 2]}, baseline=FIXTURES / "run-1-variants.json"
    )
    assert [each.comparison.verdict for each in varied.results] == ["same", "same"]


@pytest.mark.parametrize(("yes", "status"), [(0.9, 0), (0.6, 3)])
def test_a_served_run_of_version_1_is_a_baseline(yes, status):
    with FakeApi(yes=lambda body: yes) as server:
        options = {"cases": ASKS, "system": "Be brief.", "n": 100, "baseline": FIXTURES / "run-1-served.json"}
        assert tokenwalk.load(server.url).odds(**options).status == status


@pytest.mark.parametrize(("name", "reply"), [("local", "cheese"), ("variants", "cheese"), ("served", "No, sorry.")])
async def test_version_1_opens_in_the_app(name, reply):
    async with exploring(toy(), cases=FIXTURES / f"run-1-{name}.json") as user:
        await user.keys("enter")
        assert reply in user.screen and "FAIL" in user.screen and "differently" not in user.screen


def case_of(run):
    return run["results"][0]["cases"][0]


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda run: case_of(run).update(id="toast"), "case 'toast' was drawn as 'bread'"),
        (lambda run: case_of(run).update(id="cheese"), "2 of its cases have the id 'cheese'"),
        (lambda run: case_of(run).update(matched=0), "case 'bread' states 0 of 8"),
        (lambda run: case_of(run).update(n="8"), r"Expected `int`, got `str` - at `\$.results\[0\].cases\[0\].n`"),
        (lambda run: case_of(run).update(streams=[99] * 8), "the streams of case 'bread' are not its outcomes"),
        (lambda run: case_of(run)["walks"].pop(), "the walks of case 'bread' are not its streams"),
        (lambda run: case_of(run)["sampler"].update(temperature=-1), "temperature must be"),
        (lambda run: case_of(run).pop("asked"), 'lacks "asked"'),
        (lambda run: run["results"][0]["cases"].pop(), "but its total"),
        (lambda run: run.update(results=[]), "length >= 1"),
        (lambda run: run.update(version=99), "its version is 99.*upgrade tokenwalk"),
    ],
)
def test_a_run_that_was_edited_is_refused_by_name(tmp_path, edit, message):
    model, path = tokenwalk.load("toy"), tmp_path / "run.json"
    edit(run := json.loads(json.dumps(model.odds(cases=MEALS, n=8, seed=1).to_dict())))
    path.write_text(json.dumps(run))
    with pytest.raises(tokenwalk.InputError, match=f"run.json is not a run .*{message}"):
        model.odds(cases=MEALS, baseline=path)


@pytest.mark.parametrize("length", [0, 1, 500])
def test_a_run_that_was_cut_short_is_refused(tmp_path, length):
    (tmp_path / "run.json").write_text((FIXTURES / "run-1-local.json").read_text()[:length])
    with pytest.raises(tokenwalk.InputError, match="cut short"):
        tokenwalk.load("toy").odds(cases=MEALS, baseline=tmp_path / "run.json")
