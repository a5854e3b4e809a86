"""The logit lens, against a plain forward pass that stops early and against transformers' hidden states."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from tests.models.checkpoints import IDS, KINDS
from tests.models.running import assert_runs_right, load
from tests.support.table_model import TableModel
from tests.support.tiny_models import log_softmax, tiny_llama
from tokenwalk.engine.inference.lens import logit_lens
from tokenwalk.engine.inference.predictor import Predictor
from tokenwalk.models.errors import InputError

MILK = "After John and Mary went to the store, John gave a bottle of milk to"
LIKELIEST = [651, 651, 307, 6070, 13873, 13873, 13873, 262, 607, 5335, 5335, 5335]
MARY = [-15.0557, -14.9138, -13.1278, -13.3363, -14.5881, -12.5539, -12.53, -8.8255, -4.005, 0.0, -0.0005, -0.3557]
RANKS_OF_THE = [11, 13, 12, 17, 13, 4, 2, 1, 3, 12, 5, 2]


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKENWALK_CACHE_DIR", str(tmp_path / "cache"))


def stopping_early(tiny, ids):  # [block, vocabulary]
    key = "n_layer" if "n_layer" in tiny.config else "num_hidden_layers"
    shortened = [replace(tiny, config=tiny.config | {key: count}) for count in range(1, tiny.config[key] + 1)]
    return log_softmax(np.array([each.logits(ids)[-1] for each in shortened]))


@pytest.mark.parametrize("kind", KINDS)
def test_each_block_gives_what_a_model_that_ends_there_gives(kind, tmp_path, own_cache):
    tiny = KINDS[kind](tmp_path / "tiny")
    expected = stopping_early(tiny, IDS)
    exact, rounded = (
        np.array([each.logprobs() for each in logit_lens(Predictor(load(tiny, precision)), IDS)])
        for precision in ("fp32", "int8")
    )
    np.testing.assert_allclose(exact, expected, atol=1e-4)
    assert (np.exp(expected) * (expected - rounded)).sum(axis=1).max() < 0.005


@pytest.mark.parametrize("blocks", [1, 4])
def test_a_text_of_several_passes_is_read_once_and_ordinary_passes_go_on(tmp_path, own_cache, blocks):
    tiny = tiny_llama(tmp_path / "tiny", num_hidden_layers=blocks, max_position_embeddings=300)
    predictor, ids = Predictor(load(tiny)), tuple(range(280))
    lens = logit_lens(predictor, ids)
    np.testing.assert_allclose([each.logprobs() for each in lens], stopping_early(tiny, ids), atol=1e-4)
    assert lens[-1] is predictor.after(ids)
    assert predictor.model.tokens_computed == len(ids) + 1
    assert_runs_right(tiny, predictor.model)


def test_gpt2_gives_the_lens_of_transformers(gpt2):
    lens = logit_lens(Predictor(gpt2), (gpt2.vocabulary.start, *gpt2.vocabulary.encode(MILK)))
    assert [each.top(1)[0] for each in lens] == LIKELIEST
    assert [each.logprob(5335) for each in lens] == approx(MARY, abs=1e-3)
    assert [each.rank(262) for each in lens] == RANKS_OF_THE


def test_a_model_without_a_graph_is_refused():
    with pytest.raises(InputError, match="needs a local ONNX model"):
        logit_lens(Predictor(TableModel()), (1, 2))
