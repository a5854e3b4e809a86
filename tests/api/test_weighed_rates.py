"""Weighed intervals cover the truth, and verdicts are true: seeded runs on table models whose rates are known.

The cases of one table have independent luck, so each stands for a run of its own.
"""

import math
from functools import cache
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

import pytest

from tests.support.chains import CHAINS, Noisy, chance_without_bad, loaded, model_of
from tokenwalk.engine.counting.trials import SuiteTrial
from tokenwalk.engine.counting.verdicts import compared
from tokenwalk.engine.jobs.odds.gate import Gate, status_of
from tokenwalk.engine.stats.paired import FALSE_ALARMS, Pairs

pytestmark = pytest.mark.slow
RUNS = 100
TOLERANCES = {"short": 0.04, "deep": 0.15, "flat": 0.12}  # each takes going on, but only for seconds
KINDS = [*((name, False) for name in CHAINS), *((name, True) for name in TOLERANCES)]


def with_prompts(name):
    """After "also" all is as after "go". After "fell", a tenth of what passed fails at once."""
    chain, length = CHAINS[name]
    return chain | {"also": chain["go"], "fell": _with_more_bad(chain["go"])}, length


def _with_more_bad(weights):
    return weights | {"bad": weights.get("bad", 0) + sum(weights.values()) / 9}


@cache
def runs(name, prompt, seed, goes_on):
    chain, length = with_prompts(name)
    model = loaded(model_of(chain))
    cases = [{"id": f"run {number}", "prompt": prompt} for number in range(RUNS)]
    with TemporaryDirectory() as folder:
        gate = {"output": f"{folder}/run.json", "tolerance": TOLERANCES[name] / math.sqrt(RUNS)} if goes_on else {}
        return model.odds(cases=cases, not_match="bad", max_tokens=length, seed=seed, **gate).results[0].cases


def suites(trials, size):
    return [SuiteTrial.of(trials[start : start + size]) for start in range(0, len(trials), size)]


def has_verdict(result):
    return any(each.comparison.verdict in ("better", "worse") for each in (result, *result.cases))


@pytest.mark.parametrize(("name", "goes_on"), KINDS)
def test_intervals_cover_the_truth_and_estimates_are_unbiased(name, goes_on):
    truth, trials = chance_without_bad(*CHAINS[name]), [*runs(name, "go", 1, goes_on), *runs(name, "also", 2, goes_on)]
    estimates = [each.chance.estimate for each in trials]
    covered = fmean(each.chance.low <= truth <= each.chance.high for each in trials)
    bias, error = fmean(estimates) - truth, stdev(estimates) / math.sqrt(len(estimates))
    print(f"{name}{', going on' * goes_on}: covered in {covered:.1%}, bias {bias:+.4f} ± {error:.4f}")
    assert all(each.at_least <= truth <= each.at_most for each in trials)
    # Stopping at a width leans the estimate a little, and so does moving it inside the certain bounds.
    assert covered >= 0.94 and abs(bias) < 3 * error + (TOLERANCES[name] / 20 if goes_on else 0.001)


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("goes_on", [False, True])
def test_equal_rates_seldom_get_a_verdict_and_a_suite_s_interval_covers_its_rate(size, goes_on):
    alarms, covered = [], []
    for name in TOLERANCES if goes_on else CHAINS:
        before, after = suites(runs(name, "go", 1, goes_on), size), suites(runs(name, "also", 2, goes_on), size)
        alarms += [has_verdict(compared(old, new, 1)) for old, new in zip(before, after, strict=True)]
        covered += [each.chance.low <= chance_without_bad(*CHAINS[name]) <= each.chance.high for each in before + after]
    print(f"{size} cases: a false verdict in {sum(alarms)} of {len(alarms)} runs, covered in {fmean(covered):.1%}")
    assert fmean(alarms) <= FALSE_ALARMS and fmean(covered) >= 0.94


@pytest.mark.parametrize("name", ["short", "deep", "free"])
def test_a_comparison_is_never_less_sensitive_than_the_paired_test(name):
    before, after = suites(runs(name, "go", 1, False), 4), suites(runs(name, "fell", 1, False), 4)
    by_pairs = by_weights = missed = 0
    for old, new in zip(before, after, strict=True):
        walks = ([walk for case in each.cases for walk in case.by_stream()] for each in (old, new))
        paired = Pairs.of(*walks).verdict(FALSE_ALARMS / 4) == "worse"
        weighed = compared(old, new, 1).comparison.verdict == "worse"
        by_pairs, by_weights, missed = by_pairs + paired, by_weights + weighed, missed + (paired and not weighed)
    print(f"{name}: of {len(before)} falls, the pairs show {by_pairs} and the comparison {by_weights}")
    assert by_pairs and not missed


@pytest.mark.parametrize("name", TOLERANCES)
def test_runs_that_go_on_settle_the_gate(name):
    pairs = zip(runs(name, "go", 1, True), runs(name, "also", 2, True), strict=True)
    statuses = [status_of(Gate(tolerance=TOLERANCES[name]).findings(compared(old, new, 1), old)) for old, new in pairs]
    assert statuses.count(0) >= 0.98 * RUNS


@pytest.mark.parametrize("temperature", [1, 0.5, 0])
@pytest.mark.parametrize("size", [1, 8])
def test_noise_alone_seldom_makes_a_verdict_and_lies_in_the_interval(temperature, size):
    """Each prompt has noise of its own."""
    words = [f"p{number}" for number in range(64)]
    chain = {word: {"fine": 45, "bad": 55} for word in words} | {"go": {"fine": 1}}
    model = loaded(Noisy(model_of(chain), 0.35))
    options = {"not_match": "bad", "max_tokens": 1, "temperature": temperature, "n": 100, "seed": 1}
    before, after = (
        suites(
            model.odds(cases=[{"id": w, "prompt": f"{start}{w}"} for w in words], **options).results[0].cases,
            size,
        )
        for start in ("", "go ")
    )
    truth = 1 / (1 + (55 / 45) ** (1 / temperature)) if temperature else 0
    assert fmean(each.chance.low <= truth <= each.chance.high for each in (*before, *after)) >= 0.94
    assert fmean(has_verdict(compared(old, new, 1)) for old, new in zip(before, after, strict=True)) <= FALSE_ALARMS
