"""`odds` and `blame`, held to what a table model gives exactly."""

import json
import re
from collections import Counter

import numpy as np
import pytest
from pytest import approx

import tokenwalk
from tests.support.table_model import TableModel
from tokenwalk.engine.checks.judge import Check, Judge
from tokenwalk.engine.counting.records import Ending, WalkRecord
from tokenwalk.engine.counting.tally import Tally
from tokenwalk.engine.stats.rates import Rate

EATING = "Aurore likes eating"


@pytest.fixture(scope="module")
def toy():
    return tokenwalk.load("toy")


def enumerated(model, text, pattern, length, written="", **sampler):
    """The chance of passing, summed over every walk."""
    if not length:
        return bool(re.search(pattern, written))
    return sum(
        each.sampler_probability
        * (
            enumerated(model, text, pattern, 0, written)
            if each.text == "<end>"
            else enumerated(model, text, pattern, length - 1, written + each.text, **sampler)
        )
        for each in model.next(text + written, top=0, **sampler).candidates
    )


@pytest.mark.slow
def test_the_bounds_always_hold_and_the_interval_covers_the_truth(toy):
    truth = enumerated(toy, EATING, "cheese", 4, temperature=1.2)
    trials = [toy.odds(EATING, match="cheese", max_tokens=4, temperature=1.2, seed=s).results[0] for s in range(500)]
    assert all(each.at_least - 1e-6 <= truth <= each.at_most + 1e-6 for each in trials)
    covered = sum(each.low <= truth <= each.high for each in trials) / 500
    print(f"covered in {covered:.1%}")
    assert 0.92 <= covered <= 0.98


def test_once_every_walk_has_been_seen_the_bounds_meet_at_the_truth(toy):
    trial = toy.odds(EATING, match="bread", n=200, max_tokens=2, top_k=2, seed=1).results[0]
    assert (trial.at_least, trial.at_most) == approx([enumerated(toy, EATING, "bread", 2, top_k=2)] * 2)


def test_odds_groups_the_walks_that_complete_draws_under_each_setting(toy):
    odds = toy.odds(EATING, n=30, seed=4, stop=["."], vary={"temperature": [0.5, 2], "top_k": [0, 2]})
    for trial, (temperature, top_k) in zip(odds.results, [(0.5, 0), (0.5, 2), (2, 0), (2, 2)], strict=True):
        walks = toy.complete(EATING, n=30, seed=4, stop=["."], temperature=temperature, top_k=top_k).choices
        assert [(each.text, each.count) for each in trial.outcomes] == Counter(w.text for w in walks).most_common()


def test_wilson_s_interval():
    assert Rate(8, 10).interval == approx((0.4902, 0.9433), abs=1e-4)
    assert (Rate(0, 20).interval, str(Rate(0, 20))) == (approx((0, 0.1611), abs=1e-4), "0% (0-16%)")


def test_a_walk_counts_only_once_all_earlier_streams_have_ended():
    tally = Tally(None, length_counts=True)
    for stream, counted in ((1, 0), (3, 0), (0, 2), (2, 4)):
        tally.add(stream, WalkRecord(str(stream), Ending.STOP))
        assert tally.rate.n == counted


def chain(tmp_path, length, planted=None):
    """Each place has two words that change nothing, and the last is pass or fail. After a `planted` b, fail is sure."""
    tables = []
    for place in range(length):
        for word in (f"a{place}", f"b{place}"):
            doomed = place == planted and word[0] == "b"
            tables.append(f"[{word}]\n" + ("fail = 1" if doomed else f"a{place + 1} = 3\nb{place + 1} = 1"))
    tables += [f"[{word}{length}]\npass = {1 if planted is None else 9}\nfail = 1" for word in "ab"]
    (tmp_path / "chain.toml").write_text("\n".join(tables))
    return tokenwalk.load(tmp_path / "chain.toml")


@pytest.mark.parametrize("seed", range(5))
def test_blame_finds_a_planted_token_and_the_one_that_would_have_saved_it(tmp_path, seed):
    result = chain(tmp_path, 6, planted=3).blame("a0", " b1 a2 b3 fail", match="pass", seed=seed)
    assert (result.matches, result.decisive, result.instead.text) == (False, 2, " a3")
    assert (result.tokens[2].share, result.tokens[1].n) == (0, 32) and result.instead.share > 0.7


def test_ending_there_can_be_what_decided_it(toy):
    assert toy.blame(EATING, " cheese with", match="bread|jam", seed=1).decisive == 2


def test_blame_s_figures_are_those_of_odds_at_each_place(toy):
    result = toy.blame(EATING, " bread with jam", match="cheese", n=20, max_tokens=6, seed=2)
    for place, rate in enumerate([result.start, *result.tokens]):
        text = EATING + "".join(each.text for each in result.tokens[:place])
        assert rate.matched == toy.odds(text, match="cheese", n=20, max_tokens=6 - place, seed=2).results[0].matched


def test_blame_draws_no_walk_twice(shell):
    model = shell.models["gpt2"] = TableModel()
    reply = tokenwalk.load().complete("Once", temperature=0, max_tokens=8).choices[0].text
    model.asked.clear()
    tokenwalk.load().blame("Once", reply, match="cat", temperature=0, max_tokens=8)
    assert sum(query.rows for batch in model.asked for query in batch) <= 9


@pytest.mark.parametrize(
    ("kind", "source", "passing", "failing"),
    [
        ("match", "(?i)^ ?yes", " Yes.", "eyes"),
        ("match-json", "", ' {"a": [1]}\n', '{"a": NaN}'),
        ("match-schema", '{"required": ["a"]}', '{"a": 1}', '{"b": 1}'),
        ("match-schema", '{"json_schema": {"name": "x", "schema": {"type": "array"}}}', "[]", "{}"),
    ],
)
def test_each_kind_of_check(kind, source, passing, failing):
    judge = Judge([Check(kind, source)])
    assert judge(passing) and not judge(failing)


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ({"match": "("}, "the pattern cannot be used: missing \\)"),
        ({"match_schema": {"type": "list"}}, "at \\$.type"),
        ({"match_schema": {"name": "string"}}, "(no JSON Schema|no schema|anything would pass)"),
        ({"match_schema": {"$ref": "other.json"}}, "nothing is fetched"),
        ({"not_match": "["}, "the pattern cannot be used"),
    ],
)
def test_a_bad_check_is_refused(toy, check, message):
    with pytest.raises(tokenwalk.InputError, match=message):
        toy.odds(EATING, **check)


def test_a_pattern_that_backtracks_without_end_is_stopped_and_the_next_one_works(monkeypatch):
    assert Judge([Check("match", "b")])("ab")
    monkeypatch.setattr("tokenwalk.models.confined.SECONDS", 0.2)
    with pytest.raises(tokenwalk.InputError, match=r"ran for over 0\.2 s.*backtrack"):
        Judge([Check("match", "^(a+)+$")])("a" * 60 + "b")
    assert Judge([Check("match", "b")])("ab")


def test_blame_counts_the_walks_that_their_length_ended(toy):
    result = toy.blame(EATING, " cheese", match="butter", max_tokens=2)
    assert result.cut and result.max_tokens == 2 and result.start.undecided == 0


def test_numpy_s_numbers_are_numbers_and_each_varied_setting_has_a_column(toy):
    odds = toy.odds(ids=np.array([1, 2, 3]), seed=np.int64(1), top_p=np.float32(0.5), vary={"top_k": np.arange(1, 3)})
    assert {row["top_k"] for row in odds.rows()} == {1, 2} and json.dumps(odds.to_dict())
