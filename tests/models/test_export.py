"""Exported graphs against a plain forward pass."""

from functools import partial

import numpy as np
import pytest

from tests.models.running import ask, every_row, load
from tests.support.tiny_models import BF16, log_softmax, old_files, tiny_gpt2, tiny_llama
from tokenwalk.models.model import Query

pytestmark = pytest.mark.usefixtures("cache")

KINDS = {
    "gpt2": tiny_gpt2,
    "gpt2 with bare tensor names and old tokenizer files": partial(tiny_gpt2, prefix="", tokenizer=old_files),
    "gpt2 untied, in fp16 shards": partial(tiny_gpt2, tie_word_embeddings=False, dtype=np.float16, shards=2),
    "gpt2 with its own MLP width and epsilon": partial(tiny_gpt2, n_inner=50, layer_norm_epsilon=0.01),
    "gpt2 narrower than a block": partial(tiny_gpt2, n_embd=16, n_head=2),
    "gpt2 with a head in slices": partial(tiny_gpt2, vocab_size=8193),
    "llama": tiny_llama,
    "llama tied, in bf16 shards": partial(tiny_llama, tie_word_embeddings=True, dtype=BF16, shards=3),
    "llama with grouped queries": partial(tiny_llama, num_key_value_heads=2, rope_theta=100),
    "llama with wide heads": partial(tiny_llama, head_dim=32, num_key_value_heads=1),
    "llama with narrow heads": partial(tiny_llama, head_dim=8),
    "llama with nested rotary options": partial(tiny_llama, rope_parameters={"rope_type": "default", "rope_theta": 50}),
    "llama longer than a pass": partial(tiny_llama, max_position_embeddings=300),
}


def full_context(model):
    return tuple(np.random.default_rng(1).integers(len(model.vocabulary), size=model.context).tolist())


@pytest.mark.parametrize("kind", KINDS)
def test_fp32_gives_the_logits_of_a_plain_forward_pass_and_int8_stays_near(kind, tmp_path):
    tiny = KINDS[kind](tmp_path / "tiny")
    model = load(tiny)
    ids = full_context(model)
    np.testing.assert_allclose(every_row(model, ids), tiny.logits(ids), atol=1e-4)

    exact, rounded = log_softmax(tiny.logits(ids)), log_softmax(every_row(load(tiny, "int8"), ids))
    assert 1e-8 < (np.exp(exact) * (exact - rounded)).sum(axis=1).mean() < 0.002


@pytest.mark.parametrize("make", [tiny_gpt2, tiny_llama])
def test_int8_logits_do_not_depend_on_the_batch(make, tmp_path):
    model = load(make(tmp_path / "tiny"), "int8")
    ids = full_context(model)[:24]
    together = every_row(model, ids)
    model.pool.clear()
    one_by_one = [ask(model, Query(ids[:end]))[0] for end in range(1, 25)]
    model.pool.clear()
    among_siblings = ask(model, *(Query((*ids[:-1], token)) for token in (*range(30), ids[-1])))[-1]
    np.testing.assert_allclose(one_by_one, together, atol=1e-4)
    np.testing.assert_allclose(among_siblings, together[-1], atol=1e-4)


def test_an_export_reports_its_progress_layer_by_layer(tmp_path):
    seen = []
    load(tiny_gpt2(tmp_path / "tiny"), progress=lambda *report, **__: seen.append(report))
    assert [(done, total) for what, done, total in seen if what.startswith("Exporting")] == [(0, 3), (1, 3), (2, 3)]
