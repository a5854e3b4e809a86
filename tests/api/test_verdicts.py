"""Verdicts from counts alone are true: seeded runs on a table model, whose pass rates are known exactly."""

import pytest

import tokenwalk

pytestmark = pytest.mark.slow
RUNS = 300


@pytest.fixture(autouse=True)
def counting_alone(monkeypatch):
    """Weighing would give these rates exactly. A server's cannot be weighed."""
    monkeypatch.setattr("tokenwalk.engine.counting.counter.can_weigh", lambda predictor: False)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """After `goodN` a walk passes N% of the time. So it does after `alsoN`, by other words and on other luck.

    There are too many words for the walks to draw them all, which would make the rates certain.
    """
    tables = [
        f"[{name}{share}]\n" + "".join(f"{passing}{at} = {share}\n{failing}{at} = {100 - share}\n" for at in range(40))
        for name, passing, failing in (("good", "yes", "no"), ("also", "yeah", "nope"))
        for share in (30, 50, 60, 90, 97)
    ]
    path = tmp_path_factory.mktemp("model") / "rates.toml"
    path.write_text("\n".join(tables))
    return tokenwalk.load(path)


def changed(model, pairs, seed, **options):
    cases = [{"old": old, "new": new} for old, new in pairs]
    vary = {"prompt": ["{{old}}", "{{new}}"]}
    return model.odds(cases=cases, match="ye", max_tokens=1, seed=seed, vary=vary, **options).results[1]


def verdicts(trial):
    return {each.comparison.verdict for each in (trial, *trial.cases)}


def test_the_table_s_rates_are_what_their_names_say(model):
    for word in ("good30", "also90"):
        chance = sum(each.sampler_probability for each in model.next(word, top=0).candidates if "ye" in each.text)
        assert chance == pytest.approx(int(word[4:]) / 100, abs=1e-6)


def test_equal_rates_seldom_get_a_verdict_and_identical_variants_are_always_the_same(model):
    equal = [(f"good{share}", f"also{share}") for share in (30, 50, 60, 90)]
    found = [verdicts(changed(model, equal, seed)) for seed in range(RUNS)]
    alarms = sum(bool(each & {"better", "worse"}) for each in found)
    print(f"a false verdict in {alarms} of {RUNS} runs")
    assert alarms <= 0.05 * RUNS and all("undecided" in each for each in found)
    assert all(verdicts(changed(model, [(old, old) for old, _ in equal], seed)) == {"same"} for seed in range(20))


def test_one_case_of_twenty_that_falls_is_named(model):
    pairs = [("good90", "also30"), *[("good90", "also90")] * 19]
    named = sum(changed(model, pairs, seed).cases[0].comparison.verdict == "worse" for seed in range(60))
    print(f"named in {named} of 60 runs")
    assert named >= 0.8 * 60


@pytest.mark.parametrize(("old", "new"), [("good90", "also30"), ("good50", "good60"), ("good97", "also90")])
def test_the_interval_covers_the_true_change(model, old, new):
    truth = (int(new[4:]) - int(old[4:])) / 100
    comparisons = [changed(model, [(old, new)], seed).comparison for seed in range(RUNS)]
    covered = sum(each.low <= truth <= each.high for each in comparisons) / RUNS
    print(f"covered in {covered:.1%}")
    assert covered >= 0.93
