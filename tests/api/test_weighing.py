"""Weighing the tree gives true figures, by the rules of any walk. Its statistics are in `test_weighed_rates.py`."""

import json
import math
from pathlib import Path

import pytest
from pytest import approx

import tokenwalk
from tests.support.chains import CHAINS, Noisy, chance_without_bad, loaded, model_of, table_of
from tests.support.table_model import TableModel
from tokenwalk.engine.inference.ledger import Split
from tokenwalk.engine.jobs.odds.job import OddsJob
from tokenwalk.engine.stats.rates import Estimate, Rate
from tokenwalk.engine.stats.uncertainty import Uncertainty
from tokenwalk.engine.stats.weights import counted_exactly, exact_interval

pytestmark = pytest.mark.filterwarnings("ignore::tokenwalk.TokenwalkWarning")
END = "<end>"
FORKS = {"go": {"a": 5, "b": 3, "bad": 2}, "a": {END: 1, "b": 1}, "b": {END: 3, "bad": 1}}
RARE = {"go": {"yes": 39_999, "well": 1}, "well": {"bad": 1}, "bad": {"luck": 3, "day": 1}}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def counting_alone(monkeypatch):
    return lambda: monkeypatch.setattr("tokenwalk.engine.counting.counter.can_weigh", lambda predictor: False)


def trial(chain, **options):
    return loaded(model_of(chain)).odds("go", **{"not_match": "bad", "n": 32, "seed": 1} | options).results[0]


@pytest.mark.parametrize(
    ("options", "rate"),
    [
        ({}, 0.25 + 0.55 * 0.75),
        ({"max_tokens": 1}, 0.8),
        ({"max_tokens": 2}, 0.5 + 0.3 * 0.75),
        ({"stop": [" b"]}, 1),  # which cuts "bad" off too
        ({"stop": ["b bad"]}, 0.8),  # "bad" has been written, and is then taken back
        ({"temperature": 0}, 1),
        ({"top_k": 2}, (2.5 + 5.5 * 0.75) / 8),
        ({"ban_text": "a b"}, 0.5 + 0.3 * 0.75),
        ({"regex": " b( bad)?"}, 0.75),
        # Half of the time, XTC leaves only the least likely of the tokens above its threshold.
        ({"xtc_probability": 0.5, "xtc_threshold": 0.25, "max_tokens": 1}, (0.8 + 0.6) / 2),
    ],
)
def test_a_small_tree_is_weighed_exactly_by_the_rules_of_a_walk(options, rate):
    result = trial(FORKS, **options)
    assert (result.at_least, result.chance.estimate, result.at_most) == approx((rate,) * 3, abs=1e-6)
    assert str(result.rate).startswith("exactly")


@pytest.mark.parametrize("name", CHAINS)
def test_the_true_rate_lies_within_the_certain_bounds_and_the_listed_walks_are_those_of_a_count(name, counting_alone):
    chain, length = CHAINS[name]
    weighed = trial(chain, max_tokens=length)
    counting_alone()
    counted, chance = trial(chain, max_tokens=length), weighed.chance
    assert weighed.at_least <= chance_without_bad(chain, length) <= weighed.at_most
    assert weighed.at_least <= chance.low <= chance.estimate <= chance.high <= weighed.at_most
    assert weighed.at_most - weighed.at_least < counted.at_most - counted.at_least
    assert (weighed.walks, weighed.outcomes, weighed.low) == (counted.walks, counted.outcomes, counted.low)


def test_replies_that_are_blocked_or_fill_the_context_stay_undecided():
    blocked = trial({"go": {"a": 3, "b": 1}, "b": {"bad": 1}}, ban_text="bad")
    assert (blocked.chance.estimate, blocked.chance.low, blocked.chance.high) == approx((0.75, 0.75, 1), abs=1e-6)
    model = model_of({"go": {END: 1, "a": 1}, "a": {END: 1, "b": 1}, "b": {END: 1, "c": 1}})
    model.context = 2
    full = loaded(model).odds("go", not_match="bad", n=32, seed=1).results[0]
    assert (full.at_least, full.at_most, str(full.rate)) == (approx(0.75), 1, "75% to 100% (75-100%)")


def test_a_loop_fails_in_the_weights_as_it_does_in_the_count():
    model = model_of({"go": {"on": 1, END: 3}, "on": {"on": 1}})
    model.context = 200
    result = loaded(model).odds("go", not_match="bad", n=32, seed=1, chat=False, max_tokens=500).results[0]
    assert result.reasons[0].reason == "loops" and result.at_most == approx(0.75)


def test_a_failure_too_rare_to_draw_is_found_whole_with_its_chance(shell):
    result = trial(RARE)
    assert (result.matched, str(result.rate)) == (32, "fails 1 in 40,000")
    assert (result.likeliest_failure.text, result.likeliest_failure.chance) == (" well bad luck", approx(0.75 / 40_000))
    Path("rare.toml").write_text(table_of(RARE))
    out = shell("odds", "go", "--model", "rare.toml", "--not-match", "bad", "--seed", 1).out
    assert "100 of 100 pass; weighed over all replies: fails 1 in 40,000" in out
    assert 'likeliest failure, 1 in 53,000: " well bad luck"' in out and '0  FAIL   " well bad luck"' in out


def test_the_likeliest_failure_need_not_start_with_the_likeliest_failing_branch():
    ends = {f"end{number}": 1 for number in range(4)}
    chain = {"go": {"yes": 10_000, "bad": 3, "badly": 2}, "bad": ends}
    assert trial(chain).likeliest_failure.text == " badly"
    assert trial({"go": {"yes": 1}}).likeliest_failure is None


def test_a_seed_repeats_the_figures_and_the_order_of_cases_changes_nothing():
    model = loaded(model_of(CHAINS["deep"][0]))
    cases = [{"id": word, "prompt": word} for word in ("go", "w0", "w1", "w2")]

    def figures(cases, seed):
        result = model.odds(cases=cases, not_match="bad", max_tokens=10, seed=seed).results[0]
        return {each.id: (each.chance, each.likeliest_failure) for each in result.cases}, result.chance

    assert figures(cases, 1) == figures(cases[::-1], 1) != figures(cases, 2)
    assert figures(cases[1:2], 1)[0]["w0"] == figures(cases, 1)[0]["w0"]


def rows_for(**options):
    model = TableModel(context=512)
    handle = loaded(model, "Once")
    model.asked.clear()
    result = handle.odds("Once upon", n=32, seed=1, **options).results[0]
    return sum(map(len, model.asked)), result


def test_long_free_replies_are_only_counted_and_cost_no_more(counting_alone):
    rows, result = rows_for(match="cat dog the$", max_tokens=30)
    counting_alone()
    usual, counted = rows_for(match="cat dog the$", max_tokens=30)
    assert rows <= 1.01 * usual and result.chance.estimate == counted.share and not result.rate.is_weighed


def test_a_very_long_reply_keeps_few_nodes_and_still_has_its_exact_rate(monkeypatch):
    monkeypatch.setattr("tokenwalk.engine.checks.judge.repeated_ending", lambda text: "")  # or it fails as a loop
    chain = {"go": {"on": 3, "bad": 1}, "on": {"on": 1}}
    result, model = trial(chain, max_tokens=600, n=8), model_of(chain)
    assert (result.at_least, result.at_most) == approx((0.75, 0.75))
    assert result._splits == {(): approx((0, 0.25)), tuple(model.vocabulary.encode("bad")): (0, 1)}


def test_a_run_that_is_stopped_at_any_moment_has_true_figures():
    chain, length = CHAINS["deep"]
    truth, handle = chance_without_bad(chain, length), loaded(model_of(chain))._handle
    job, widths = OddsJob("go", not_match="bad", max_tokens=length, n=32, seed=1), []
    for progress in job.run(handle):
        if progress.partial:
            result = progress.partial().results[0]
            root = result._splits.get((), Split(0, 0))
            assert root.passing <= result.at_least + 1e-6 and result.at_least <= truth <= result.at_most
            assert root.failing <= 1 - truth
            widths.append(result.at_most - result.at_least)
    assert len(widths) > 3 and widths[-1] < widths[0]


def test_each_node_has_the_share_of_its_own_walks_that_pass():
    model = model_of(FORKS)
    splits, (a, b) = trial(FORKS)._splits, model.vocabulary.encode("a b")
    assert (splits[a,], splits[b,], splits[a, b]) == (
        approx((0.875, 0.125)),
        approx((0.75, 0.25)),
        approx((0.75, 0.25)),
    )


def test_a_baseline_is_weighed_until_it_can_settle_the_tolerance_but_at_a_limited_cost():
    chain, length = CHAINS["deep"]

    def width(**options):
        chance = trial(chain, max_tokens=length, force=True, **options).chance
        return chance.high - chance.low

    assert width() > 0.1 >= width(output="run.json", tolerance=0.1) > 0.05 >= width(output="run.json")
    assert 0.01 < width(output="run.json", tolerance=0) < 0.05


def test_three_cases_show_a_fall_of_ten_points_and_pass_a_rise():
    shares = {"go": 90, "fell": 80, "rose": 91}
    model = loaded(model_of({word: {"fine": share, "bad": 100 - share} for word, share in shares.items()}))

    def run(prompt, **options):
        return model.odds(cases=[{"id": id, "prompt": prompt} for id in "abc"], not_match="bad", **options)

    run("go", seed=1, output="base.json")
    assert (run("fell", baseline="base.json").status, run("rose", baseline="base.json").status) == (3, 0)


def test_only_the_cases_whose_change_matters_are_named(shell):
    shares = {"go": 900, "fell": 700, "dipped": 895}
    Path("m.toml").write_text(table_of({word: {"fine": share, "bad": 1000 - share} for word, share in shares.items()}))
    Path("cases.csv").write_text("id,old,new\nfar,go,fell\nnear,go,dipped\n")
    vary = "--vary", "prompt={{old}}", "--vary", "prompt={{new}}"
    out = shell("odds", "--model", "m.toml", "--cases", "cases.csv", "--not-match", "bad", "--seed", 1, *vary).out
    assert "  worse: far\n" in out and "1 case changed by under 5 points" in out


def test_a_tiny_change_is_called_slight_and_keeps_its_sign(shell):
    Path("m.toml").write_text(table_of({"go": {"fine": 6000, "bad": 4000}, "new": {"fine": 5997, "bad": 4003}}))
    vary = "--vary", "prompt=go", "--vary", "prompt=new"
    out = shell("odds", "--model", "m.toml", "--not-match", "bad", "--seed", 1, *vary).out
    assert "slightly worse, -0.03%" in out and "now fails with" not in out


def test_a_saved_rate_that_contradicts_itself_is_refused():
    trial(FORKS, output="run.json")
    run = json.loads(Path("run.json").read_text())
    run["results"][0]["chance"]["estimate"] = 0.9
    Path("run.json").write_text(json.dumps(run))
    with pytest.raises(tokenwalk.TokenwalkError, match="does not lie within its interval"):
        trial(FORKS, baseline="run.json")


def noisy_trial(weights, **options):
    model = loaded(Noisy(model_of({"go": weights}), 0.35))
    return model.odds("go", not_match="bad", n=32, seed=1, **options).results[0]


def test_on_a_noisy_model_nothing_is_certain_and_the_interval_holds_the_noise():
    result = noisy_trial({"fine": 38, "bad": 62})
    assert (result.at_least, result.at_most) == (0, 1) and "exactly" not in str(result.rate)
    assert result.chance.high - result.chance.low == approx(2 * 0.35 * 0.38 * 0.62, abs=0.02)


def test_noise_can_turn_a_greedy_tie_or_bring_a_token_back_over_a_cut():
    assert noisy_trial({"fine": 52, "bad": 48}, temperature=0).chance == Estimate(approx(0.5, abs=0.5), 0, 1)
    assert noisy_trial({"fine": 90, "bad": 10}, temperature=0).chance == Estimate(1, 1, 1)
    assert noisy_trial({"fine": 100, "bad": 8}, min_p=0.1).chance.low < 0.92


def test_a_gate_names_the_noise_that_keeps_it_from_telling():
    model = loaded(Noisy(model_of({word: {"fine": 1, "bad": 1} for word in ("go", "also")}), 0.5))
    model.odds("go", not_match="bad", seed=1, output="base.json")
    run = model.odds("also", not_match="bad", baseline="base.json")
    assert run.status == 4 and "the noise of this quantised model" in run.failures[0]


@pytest.mark.parametrize("n", [1, 3, 8, 32, 100])
def test_the_exact_interval_covers_every_share(n):
    intervals = [exact_interval(passed, n) for passed in range(n + 1)]
    for share in (step / 997 for step in range(998)):
        covering = (k for k, (low, high) in enumerate(intervals) if low <= share <= high)
        assert sum(math.comb(n, k) * share**k * (1 - share) ** (n - k) for k in covering) >= 0.9499


def test_the_exact_interval_is_narrower_than_clopper_and_pearson_s():
    low, high = exact_interval(5, 20)
    assert 0.08657 < low < 0.25 < high < 0.49105 and exact_interval(0, 0) == (0, 1)


def test_a_count_of_free_replies_covers_a_rare_failure():
    """Wilson's interval for 31 of 32 ends at 99.45%."""
    assert counted_exactly(Rate(31, 32)).chance.high > 0.998


@pytest.mark.parametrize(
    ("chance", "words"),
    [
        ((0.3112, 0.3108, 0.3121), "31.1% (31.1-31.2%)"),
        ((0.3112, 0.3111, 0.3113), "31.1%"),
        ((0.46, 0.44, 0.48), "46% (44-48%)"),
        ((1 - 1 / 40_000, 1 - 1 / 38_000, 1 - 1 / 41_000), "fails 1 in 40,000 (1 in 38,000-41,000)"),
        ((1 / 5000, 0, 1 / 20), "passes 1 in 5,000 (at most 1 in 20)"),
        ((1, 0.9999, 1), "fails at most 1 in 10,000"),
        ((1, 1 - 1e-9, 1), "fails at most 1 in 1,000,000,000"),
        ((1, 0.97, 1), "100% (97-100%)"),
    ],
)
def test_a_rate_in_words(chance, words):
    assert str(Rate(1, 2, best=Estimate(*chance), own_uncertainty=Uncertainty())) == words


@pytest.mark.large
def test_exact_rates_of_a_real_model_lie_in_the_interval_and_in_the_bounds():
    """Each `rate` comes from visiting every reply that the sampler can draw, with transformers in float64."""
    rows = list(map(json.loads, (Path(__file__).parents[1] / "fixtures" / "rates.jsonl").read_text().splitlines()))
    rates = [row.pop("rate") for row in rows]
    model = tokenwalk.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    for seed in range(3):
        for case, rate in zip(model.odds(cases=rows, seed=seed).results[0].cases, rates, strict=True):
            assert case.at_least <= case.chance.low <= rate <= case.chance.high <= case.at_most
            assert case.chance.high - case.chance.low < 0.01
