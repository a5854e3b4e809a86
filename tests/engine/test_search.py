import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.support.table_model import TableModel, vocabulary_of
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.engine.inference.search import beam_search, exact_search, expand, verdict
from tokenwalk.engine.jobs.expand import ExpandJob
from tokenwalk.engine.runner.handle import Handle
from tokenwalk.engine.sampling.sampler import Sampler
from tokenwalk.engine.tree.tree import Tree
from tokenwalk.models.load import Choice

PROMPT, END = (0,), 3


def small_model(seed=0, batch=8, **options):
    model = TableModel(vocabulary_of([b"a", b"b", b"c", b"."]), name=str(seed), ending=True, **options)
    model.batch = batch
    return model


MODELS = st.builds(small_model, st.integers(0, 999), st.sampled_from([1, 3, 8]), context=st.sampled_from([2, 64]))


def brute_force(model, length):
    """Every continuation with its logprob, best first."""
    predictor, whole, pending = Predictor(model), {}, [((), 0.0)]
    while pending:
        tokens, logprob = pending.pop()
        if len(tokens) == length or tokens[-1:] == (END,):
            whole[tokens] = logprob
        else:
            logprobs = predictor.after(PROMPT + tokens).logprobs()
            pending += [((*tokens, token), logprob + logprobs[token]) for token in range(4)]
    return dict(sorted(whole.items(), key=lambda item: -item[1]))


@given(MODELS, st.integers(1, 5), st.integers(1, 30))
def test_exact_search_equals_brute_force(model, length, n):
    truth = brute_force(model, length)
    *_, outcome = exact_search(Predictor(model), PROMPT, length, n, budget=1000)
    assert outcome.proved and outcome.open_bound is None
    assert [found.logprob for found in outcome.results] == approx(list(truth.values())[:n])
    assert [truth[found.tokens] for found in outcome.results] == approx(list(truth.values())[:n])


@settings(max_examples=120)
@given(MODELS, st.integers(2, 5), st.integers(1, 40), st.integers(1, 25))
def test_a_proof_is_never_wrong_and_nothing_missed_beats_the_open_bound(model, length, n, budget):
    truth = brute_force(model, length)
    for outcome in exact_search(Predictor(model), PROMPT, length, n, budget):
        assert outcome.explored <= budget
        found = {result.tokens for result in outcome.results}
        assert len(found) == len(outcome.results)
        floor = outcome.results[-1].logprob if len(found) == n else -math.inf
        missed = [logprob for tokens, logprob in truth.items() if tokens not in found and logprob > floor + 1e-9]
        assert not missed if outcome.proved else all(logprob <= outcome.bound + 1e-9 for logprob in missed)
    assert outcome.results


def test_a_spent_budget_says_what_is_still_open():
    *_, outcome = exact_search(Predictor(small_model()), PROMPT, 6, 20, budget=2)
    assert outcome.proved is False
    assert outcome.open_bound > outcome.results[-1].logprob
    assert verdict(outcome).startswith("not proved after 2 nodes")


def test_exact_search_copes_with_ties_everywhere():
    model = small_model()
    model.logits = lambda ids: np.zeros(4, np.float32)
    *_, outcome = exact_search(Predictor(model), PROMPT, 3, 6, budget=100)
    assert outcome.proved
    assert [math.exp(found.logprob) for found in outcome.results] == approx([1 / 4, *[1 / 16] * 3, 1 / 64, 1 / 64])


def test_a_second_beam_finds_what_greedy_misses():
    rows = {(0,): [0.5, 0.4, 0.05, 0.05], (0, 0): [0.4, 0.3, 0.2, 0.1], (0, 1): [0.02, 0.03, 0.9, 0.05]}
    predictor = Predictor(small_model(table={ids: np.log(row) for ids, row in rows.items()}))
    *_, greedy = beam_search(predictor, PROMPT, 2, 1, beams=1)
    *_, wider = beam_search(predictor, PROMPT, 2, 1, beams=2)
    assert (greedy.results[0].tokens, greedy.mass) == ((0, 0), approx(0.2))
    assert (wider.results[0].tokens, wider.mass) == ((1, 2), approx(0.36))
    assert wider.proved is False


@given(MODELS, st.integers(1, 4), st.integers(1, 8), st.integers(1, 5))
def test_beams_give_true_logprobs_and_enough_of_them_find_the_best(model, length, n, beams):
    truth = brute_force(model, length)
    *_, narrow = beam_search(Predictor(model), PROMPT, length, n, beams)
    assert [found.logprob for found in narrow.results] == approx(
        sorted((truth[found.tokens] for found in narrow.results), reverse=True)
    )
    *_, wide = beam_search(Predictor(model), PROMPT, length, n, 200)
    assert [found.logprob for found in wide.results] == approx(list(truth.values())[:n])


@pytest.mark.parametrize("width", [1, 2, 4])
def test_an_expanded_node_covers_the_mass_of_its_leaves(width):
    model = small_model(batch=2)
    tree = Tree(model.identity, Sampler())
    tree.bind(model.identity, model.vocabulary)
    start = tree.extend(tree.root, PROMPT, "prompt")
    for grown in expand(Predictor(model), PROMPT, 3, width):
        for path, figures in grown:
            assert figures.rank <= width
            tree.note(tree.extend(start, path, "searched"), figures)
    assert all(len(node.children) == (0 if node.depth == 4 or node.token == END else width) for node in start.subtree())
    truth = brute_force(model, 3)
    mass = sum(math.exp(truth[node.ids()[1:]]) for node in start.subtree() if not node.children)
    expansion = ExpandJob(ids=PROMPT, width=width).finish(Handle(Choice(), predictor=Predictor(model)))
    assert math.exp(expansion.covered[-1]) == approx(mass)
    assert (mass == approx(1)) == (width == 4)
