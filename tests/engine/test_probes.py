import math

import numpy as np
import pytest
from pytest import approx

from tests.engine.traces import distribution_of, logits_of, trace_of
from tests.support.table_model import TableModel, vocabulary_of
from tokenwalk.engine.distribution import kl_bits, movers
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.scoring import score_phrases
from tokenwalk.engine.sampling.candidates import Candidates, beginning_with, matching
from tokenwalk.engine.sampling.trace import curve_of
from tokenwalk.engine.text.spacing import lacks_space

SHUFFLED = logits_of(0.16, 0.43, 0.005, 0.35, 0.04, 0.015)
PIECES = [b" time", b"Time", b"\n", b"3", " Été".encode(), b"\xe2\x80"]


def listed(candidates):
    return [candidates[index] for index in range(candidates.count)]


def test_ranks_start_at_one_and_ties_go_to_the_lower_id():
    distribution = distribution_of([1, 2, 1, 2])
    assert distribution.top(4) == [1, 3, 0, 2]
    assert [distribution.rank(token) for token in range(4)] == [3, 1, 4, 2]
    assert distribution_of([5] * 8).entropy == approx(3)


def test_the_list_is_the_same_however_far_it_has_been_sorted():
    logits = np.random.default_rng(0).integers(0, 30, 1000)
    assert [each.token for each in listed(Candidates(trace_of(logits)))] == np.argsort(-logits, kind="stable").tolist()


def test_sorted_by_the_sampler_the_survivors_come_first_with_their_true_ranks():
    candidates = Candidates(trace_of(SHUFFLED, {"logit-bias": {"2": 10}, "top-k": 2}), by_sampler=True)
    assert [(each.token, each.rank) for each in listed(candidates)] == [(2, 6), (1, 1), (3, 2), (0, 3), (4, 4), (5, 5)]
    assert candidates.running_sum(0) < candidates.running_sum(1) == approx(1)


def test_filtered_candidates_keep_their_ranks_and_have_a_summed_mass():
    candidates = Candidates(trace_of(SHUFFLED), only=np.array([0, 3, 5]))
    assert [(each.token, each.rank) for each in listed(candidates)] == [(3, 2), (0, 3), (5, 5)]
    assert math.exp(candidates.mass) == approx(0.525)
    assert Candidates(trace_of(SHUFFLED), only=matching(PIECES, "nothing")).mass == -math.inf


@pytest.mark.parametrize(
    ("query", "tokens"),
    [
        ("time", [0, 1]),
        ("Time", [1]),
        ("·t", [0]),
        ("↵", [2]),
        ("été", [4]),
        ("3", [3]),
        ("#5", [5]),
        ("#6", []),
        ("0" * 12 + "99", []),
        ("0" * 5000, []),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_the_filter_matches_text_or_an_id(query, tokens):
    assert matching(PIECES, query).tolist() == tokens


def test_healing_lists_the_tokens_that_begin_with_the_one_taken_back():
    assert beginning_with(PIECES, b" ").tolist() == [0, 4]


def test_a_server_lists_only_what_it_told():
    trace = trace_of([-np.inf, math.log(0.5), math.log(0.25)], unseen=0.25)
    assert [(each.token, math.exp(each.sampler_logprob)) for each in listed(Candidates(trace))] == [
        (1, approx(2 / 3)),
        (2, approx(1 / 3)),
    ]
    assert (trace.kept, trace.removed_by(0), trace.distribution.figures(0)) == (None, "top-k", (None, None, None))


def test_phrases_of_any_length_are_ranked_with_their_shares():
    table = {(0,): logits_of(0.6, 0.3, 0.1), (0, 0): logits_of(0.5, 0.25, 0.25)}
    predictor = Predictor(TableModel(vocabulary_of([b"a", b"b", b"."]), table=table))
    ranked = sorted(next(score_phrases(predictor, [((0,), ["ab", "b"])])), key=lambda phrase: -phrase.logprob)
    assert [(each.text, math.exp(each.logprob), each.share) for each in ranked] == [
        ("b", approx(0.3), approx(2 / 3)),
        ("ab", approx(0.15), approx(1 / 3)),
    ]


def test_only_a_phrase_that_would_join_a_word_lacks_its_space():
    assert all(lacks_space(*pair) for pair in [(b"by 5%", "in"), (b'"hello"', "and"), (b"is", "$5"), (b"is", '"yes"')])
    assert not any(lacks_space(*pair) for pair in [(b"it", "'s"), (b"l'", "eau"), (b"said", '",'), (b'{"', "a")])
    assert lacks_space(b"likes", "cheese") and lacks_space(b"Yes.", "No")
    assert not any(lacks_space(*pair) for pair in [(b"likes", " it"), (b"likes", "."), (b"a\n", "b"), (b"", "a")])
    assert not any(
        lacks_space(a.encode(), b) for a, b in [("猫が", "いる"), ("3.", "14"), ('said "', "no"), ("是", "GPT")]
    )


def test_a_comparison_gives_the_divergence_and_the_largest_movers():
    a, b = distribution_of(logits_of(0.5, 0.25, 0.25)), distribution_of(logits_of(0.25, 0.125, 0.625))
    assert kl_bits(a, b) == approx(0.75 + 0.25 * math.log2(0.4))
    assert kl_bits(a, a) == 0
    assert [(each.token, each.change) for each in movers(a, b, 2)] == [(2, approx(0.375)), (0, approx(-0.25))]
    assert kl_bits(a, distribution_of([-1, -1, -np.inf], 0.26)) is None


def test_the_curve_marks_the_cut_on_the_sum_that_top_p_saw():
    curve = curve_of(trace_of(SHUFFLED, {"top-k": 3, "top-p": 0.75}), 20)
    assert curve.source == "top-k 3"
    assert {point.rank: point.running for point in curve.points} == approx({1: 43 / 94, 2: 78 / 94, 3: 1})
    assert [point.survives for point in curve.points] == [index < curve.cut for index in range(20)]
    assert curve_of(trace_of(SHUFFLED), 20).cut is None
