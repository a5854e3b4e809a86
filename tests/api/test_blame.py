"""`blame` on long replies, along which the true chance of passing is known."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest

import tokenwalk
from tests.support.planted import PROMPT, planted_reply, steps
from tokenwalk.engine.jobs.blame.curve import estimate_curve
from tokenwalk.engine.jobs.blame.job import BlameJob
from tokenwalk.engine.jobs.blame.scouting import sentence_starts
from tokenwalk.engine.results.report import spell
from tokenwalk.models.table import TableModel

FALLS_AT_40 = steps((41, 0.8), (40, 0))


def blamed(folder, chances, seed=1, options=None, **shape):
    model, reply = planted_reply(folder, chances, **shape)
    return model.blame(PROMPT, reply, match="pass", seed=seed, **options or {})


def said(result):
    return "".join(map(spell, result.conclusion()))


@pytest.fixture
def rows_predicted(monkeypatch):
    rows, predict = [], TableModel.predict

    def counting(self, queries, stop):
        rows.extend(query.rows for query in queries)
        return predict(self, queries, stop)

    monkeypatch.setattr(TableModel, "predict", counting)
    return rows


@pytest.mark.parametrize("sentence", [12, None])
def test_a_long_reply_is_measured_at_few_places_with_or_without_sentences(tmp_path, sentence):
    result = blamed(tmp_path, FALLS_AT_40, sentence=sentence)
    assert (result.by, result.decisive, result.decisive_span) == ("sentence", 40, (40, 40))
    assert (result.instead.text, result.instead.share, result.instead.n) == (" good40", 1, 32)
    assert [each.n for each in result.tokens[39:41]] == [32, 32]
    assert sum(each.n == 0 for each in result.tokens) > 60 and "partial" not in result.to_dict()


def test_the_deciding_token_has_the_figures_that_the_search_by_token_gives(tmp_path):
    coarse, fine = (blamed(tmp_path, FALLS_AT_40, options={"by": by}) for by in ("sentence", "token"))
    assert (coarse.tokens[39:41], coarse.instead) == (fine.tokens[39:41], fine.instead)
    assert fine.decisive_span == (40, 40) and {each.n for each in fine.tokens} == {32}


def test_32_tokens_are_still_searched_by_token(tmp_path):
    assert [blamed(tmp_path, steps((9, 0.8), (rest, 0))).by for rest in (24, 25)] == ["token", "sentence"]


@pytest.mark.parametrize(
    ("chances", "index"),
    [
        (steps((50, 0.02), (20, 0.8), (40, 0)), 69),
        (steps((20, 0.5), (30, 0.2), (30, 0.85), (30, 0)), 79),
        (steps((1, 0.8), (60, 0)), 0),
        (steps((61, 0.8)), 60),
    ],
    ids=["rises and falls", "falls, rises and falls", "the first token", "ending there"],
)
def test_the_largest_fall_is_found_wherever_it_is(tmp_path, chances, index):
    assert blamed(tmp_path, chances).decisive == index


def test_a_reply_that_passes_is_searched_for_the_rise(tmp_path):
    model, reply = planted_reply(tmp_path, FALLS_AT_40)
    result = model.blame(PROMPT, reply, not_match="pass", seed=1)
    assert (result.matches, result.decisive, result.instead.share) == (True, 40, 0)


def test_a_sentence_can_decide_though_none_of_its_tokens_does(tmp_path):
    result = blamed(tmp_path, [0.9] * 48 + [*np.linspace(0.9, 0, 12)] + [0] * 30, stay=0.5)
    assert (result.decisive, result.decisive_span, result.instead) == (None, (48, 59), None)
    assert 'w58。" decided it, but no single token' in said(result)
    assert [row["in_decisive_span"] for row in result.rows()] == [48 <= index <= 59 for index in range(89)]


def test_a_reply_that_never_had_a_chance_points_to_the_prompt(tmp_path):
    result = blamed(tmp_path, steps((60, 0)))
    assert result.to_dict()["decisive_span"] is None and "look for the cause in the prompt" in said(result)


def test_a_small_chance_that_the_first_token_ends_is_not_put_down_to_the_prompt(tmp_path):
    results = [blamed(tmp_path, steps((1, 0.3), (45, 0)), seed=seed, sentence=None) for seed in range(12)]
    assert not any("in the prompt" in said(each) for each in results)
    assert sum(each.decisive == 0 for each in results) >= 9


def test_a_fall_over_a_few_tokens_of_a_long_sentence_is_not_given_the_whole_of_it(tmp_path):
    result = blamed(tmp_path, [0.9] * 41 + [0.7, 0.5, 0.35, 0.15] + [0] * 20, stay=0.5, sentence=None)
    assert 42 in result.decisive_tokens and len(result.decisive_tokens) <= 16


@pytest.mark.parametrize("n", [1, 2, 5, 9])
def test_a_few_walks_give_figures_and_no_false_verdict(tmp_path, n):
    result = blamed(tmp_path, FALLS_AT_40, options={"n": n})
    assert result.start.n and (result.decisive_span is None or 40 in result.decisive_tokens)


@pytest.mark.parametrize("options", [{"stop": "w50"}, {"max_tokens": 80}, {"temperature": 0}, {"top_k": 2}], ids=str)
def test_a_reply_that_is_cut_or_could_not_have_been_drawn_is_searched_too(tmp_path, options):
    assert blamed(tmp_path, FALLS_AT_40, options=options).decisive == 40


def test_a_walk_ends_once_it_is_decided(tmp_path, rows_predicted):
    model, reply = planted_reply(tmp_path, steps((9, 0.8), (20, 0)), wander=True)
    result = model.blame(PROMPT, reply, match="^( w\\d+|。)* good", seed=1)
    assert result.decisive == 8 and sum(rows_predicted) <= 29  # the reply itself, and no walk


def test_the_sentence_is_told_before_the_end_and_each_result_so_far_says_that_it_is_partial(tmp_path):
    model, reply = planted_reply(tmp_path, FALLS_AT_40, wander=True)
    found, shares = [], []
    for progress in BlameJob(PROMPT, reply, match="pass", seed=1).run(model._handle):
        shares.append(progress.done / max(progress.total, 1))
        if progress.found:
            found.append((progress.found, progress.partial(), shares[-1]))
    text, so_far, share = found[-1]
    assert '"w36 w37' in text and "not yet tested" in said(so_far) and 0.1 < share < 0.8 and max(shares) <= 1
    assert so_far.to_dict()["partial"] and so_far.decisive_span is None and so_far.start.n


def test_the_command_tells_the_sentence_on_stderr(tmp_path, shell):
    _, reply = planted_reply(tmp_path, FALLS_AT_40)
    arguments = ("blame", PROMPT, reply, "--match", "pass", "--seed", 1, "--model", tmp_path / "planted.toml")
    _, printed, errors = shell(*arguments, "--json")
    assert json.loads(printed)["decisive_span"] == [40, 40] and 'the walks point to "w36 w37' in errors
    assert '·w40 decided it, in "w36' in shell(*arguments)[1]


def test_the_picture_shades_what_decided_and_keeps_text_as_text(tmp_path):
    picture = ElementTree.fromstring(blamed(tmp_path, FALLS_AT_40).to_svg())
    assert sum(each.get("fill") == "#f5a95c" for each in picture.iter()) == 2  # the token, and the legend
    other = tokenwalk.load().blame("a", " <b>&\x1b", match="x", n=1, max_tokens=6).to_svg()
    assert "&lt;" in other and "\x1b" not in other and ElementTree.fromstring(other) is not None


def test_sentences_start_at_tokens_and_long_ones_are_halved():
    assert sentence_starts([b"Caf", b"\xc3", b"\xa9", b".", b" No", b".\n", b"\n", b"So"]) == [0, 4, 6, 8]
    assert sentence_starts([b" a"] * 100) == [0, 25, 50, 75, 100]


def test_the_curve_pools_level_places_and_keeps_a_step():
    curve = estimate_curve([5, 3, 4, 4, 0, 0, 0], [8] * 7, [1] * 6)
    assert np.ptp(curve.chances[:4]) < 0.12 and curve.falls.argmax() == 3 and curve.step_chances[3] > 0.8
    assert estimate_curve([1, 1], [1, 3], [0]).chances == pytest.approx([0.5, 0.5], abs=1e-5)


@pytest.mark.slow
def test_one_planted_token_in_500_is_named_in_nine_runs_of_ten(tmp_path):
    named = []
    for index, sentence in ((3, 12), (130, None), (277, 12), (481, 20)):
        model, reply = planted_reply(tmp_path, steps((index + 1, 0.5), (500 - index, 0)), sentence=sentence)
        named += [model.blame(PROMPT, reply, match="pass", seed=seed).decisive == index for seed in range(25)]
    print(f"named it in {sum(named)} of 100")
    assert sum(named) >= 90


@pytest.mark.slow
@pytest.mark.parametrize(("by", "length"), [("sentence", 500), ("token", 16)])
def test_where_no_token_decides_one_run_in_twenty_names_any(tmp_path, by, length):
    """The chance falls evenly to 0, so no token moves it by as much as a point."""
    model, reply = planted_reply(tmp_path, np.linspace(0.1 if by == "token" else 0.9, 0, length + 1))
    named = sum(model.blame(PROMPT, reply, match="pass", seed=seed, by=by).decisive is not None for seed in range(100))
    print(f"named a token in {named} of 100")
    assert named <= 5


@pytest.mark.slow
def test_a_token_that_scouting_picked_by_luck_seldom_passes_its_test(tmp_path, monkeypatch):
    """The chance is a half until the reply ends. With that ending hidden from the scouts, all they see is noise."""

    def without_the_ending(hits, walks, weights):
        return estimate_curve([*hits[:-1], hits[-2]], [*walks[:-1], walks[-2]], [*weights[:-1], 0])

    monkeypatch.setattr("tokenwalk.engine.jobs.blame.scouting.estimate_curve", without_the_ending)
    model, reply = planted_reply(tmp_path, steps((61, 0.5)), stay=0.3)
    spans = [model.blame(PROMPT, reply, match="pass", seed=seed).decisive_span for seed in range(200)]
    false = sum(span is not None and span[1] < 60 for span in spans)
    print(f"named a stretch before the ending in {false} of 200")
    assert false <= 10


def test_without_a_reply_a_failure_too_rare_to_be_drawn_is_blamed(tmp_path):
    (tmp_path / "rare.toml").write_text("[go]\nyes = 9999\nno = 1")
    model = tokenwalk.load(tmp_path / "rare.toml")
    assert model.odds("go", match="yes", seed=1).results[0].matched == 100
    result = model.blame("go", match="yes", seed=1)
    assert ([each.text for each in result.tokens], result.decisive) == ([" no"], 0)
    so_far = [each.partial() for each in BlameJob("go", match="yes", seed=1).run(model._handle) if each.partial]
    assert {type(each) for each in so_far} == {type(result)}


def test_a_token_of_punctuation_is_quoted_in_the_verdict(tmp_path):
    (tmp_path / "marks.toml").write_text('[go]\n"!" = 9\n"." = 1')
    result = tokenwalk.load(tmp_path / "marks.toml").blame("go", ".", match="!", seed=1)
    assert said(result).startswith('The reply fails. "." decided it. After "!" instead')
