"""The exact test for walks that are not paired."""

import math
from itertools import product

import numpy as np
import pytest
from pytest import approx

from tokenwalk.engine.stats.paired import FALSE_ALARMS, levels
from tokenwalk.engine.stats.rates import Rate
from tokenwalk.engine.stats.unpaired import Samples, exact_test


def verdicts(cases):
    """The whole's and each case's, as a run makes them."""
    each = [Samples([case]) for case in cases]
    whole_level, case_level = levels([its.least_p for its in each], 1)
    return [Samples(cases).verdict(whole_level), *(its.verdict(case_level) for its in each)]


def test_one_case_is_fishers_test():
    assert exact_test([(Rate(4, 4), Rate(0, 4))]) == approx(1 / 70)  # the lady tasting tea
    assert exact_test([(Rate(3, 4), Rate(1, 4))]) == approx(17 / 70)


def test_cases_are_strata_so_those_that_never_vary_take_no_power():
    tea = (Rate(4, 4), Rate(0, 4))
    assert exact_test([tea, (Rate(50, 50), Rate(50, 50)), (Rate(0, 50), Rate(0, 50)), tea]) == approx(1 / 4900)


def test_the_interval_is_newcombes():
    assert Samples([(Rate(48, 80), Rate(56, 70))]).interval() == approx((0.0524, 0.3339), abs=1e-4)


def test_undecided_walks_never_make_a_verdict():
    assert verdicts([(Rate(30, 32), Rate(10, 32))])[0] == "worse"
    assert verdicts([(Rate(30, 32), Rate(10, 32, undecided=20))])[0] == "undecided"
    assert verdicts([(Rate(10, 32, undecided=20), Rate(30, 32))])[0] == "undecided"


@pytest.mark.parametrize(("before", "after"), [(32, 32), (10, 40)])
def test_the_exact_chance_of_a_false_alarm_is_under_the_level_at_any_rate(before, after):
    tables = product(range(before + 1), range(after + 1))
    alarms = [(a, b) for a, b in tables if verdicts([(Rate(a, before), Rate(b, after))])[0] != "undecided"]
    for p in (0.02, 0.1, 0.3, 0.5, 0.8, 0.95):
        ways = ((math.comb(before, a) * math.comb(after, b), a + b) for a, b in alarms)
        assert 0 < sum(count * p**k * (1 - p) ** (before + after - k) for count, k in ways) <= FALSE_ALARMS


def test_a_suite_seldom_raises_a_false_alarm_and_finds_a_real_fall():
    random = np.random.default_rng(0)
    shares = random.beta(0.8, 0.5, 20)

    def run(factor):
        drawn = zip(random.binomial(32, shares).tolist(), random.binomial(32, shares * factor).tolist(), strict=True)
        return verdicts([(Rate(a, 32), Rate(b, 32)) for a, b in drawn])

    alarms = sum(set(run(1)) != {"undecided"} for _ in range(400))
    found = sum(run(0.8)[0] == "worse" for _ in range(50))
    assert alarms <= 400 * FALSE_ALARMS and found >= 45
