import hashlib
import struct

import numpy as np
import pytest

from tests.engine.traces import chances, logits_of, trace_of
from tokenwalk.engine.sampling.draw import draw

FOOD = logits_of(0.43, 0.35, 0.16, 0.04, 0.015, 0.005)
CHI_SQUARE_999 = {2: 13.82, 3: 16.27, 5: 20.52}  # the 99.9th percentile, by degrees of freedom


XTC = {"xtc-probability": 0.3, "temperature": 0.7, "preset": "llama.cpp"}


@pytest.mark.parametrize("form", [{}, {"temperature": 2, "top-k": 4}, {"top-p": 0.9, "logit-bias": {"2": 1}}, XTC])
@pytest.mark.parametrize("varied", ["seed", "path", "stream"])
def test_draws_follow_the_displayed_probabilities(form, varied):
    trace, count = trace_of(FOOD, form), 2500
    keys = [{"seed": 1, "path": (7,), "stream": 0} | {varied: (7, n) if varied == "path" else n} for n in range(count)]
    seen = np.bincount([draw(trace.final.logits, **key) for key in keys], minlength=6)
    expected = np.array(chances(trace)) * count
    alive = expected > 0
    assert not seen[~alive].any()
    assert ((seen - expected)[alive] ** 2 / expected[alive]).sum() < CHI_SQUARE_999[alive.sum() - 1]


def plain_gumbel_max(logits, seed, path, stream):
    """The rule as docs/internals/formats.md states it."""
    key = hashlib.blake2b(struct.pack(f"<QQ{len(path)}I", seed, stream, *path), digest_size=16).digest()
    raw = np.random.Philox(key=int.from_bytes(key, "little")).random_raw(len(logits))
    uniform = ((raw >> np.uint64(12)) + 0.5) / 2**52
    return int((logits - np.log(-np.log(uniform))).argmax())


@pytest.mark.parametrize("size", [2, 60, 5000])
@pytest.mark.parametrize("spread", [0, 0.5, 3, 40])
def test_a_draw_is_plain_gumbel_max(size, spread):
    random = np.random.default_rng(size)
    for stream in range(120):
        logits = random.normal(size=size) * spread - 100
        logits[1:][random.random(size - 1) < (0, 0.5, 0.99)[stream % 3]] = -np.inf
        assert draw(logits, 5, (1, 2), stream) == plain_gumbel_max(logits, 5, (1, 2), stream)


@pytest.mark.parametrize("count", [1, 2, 9, 40, 3000])
def test_a_draw_among_the_survivors_is_the_draw_among_all(count):
    random = np.random.default_rng(count)
    for stream in range(20):
        tokens, logits = np.sort(random.choice(30_000, count, replace=False)), np.full(30_000, -np.inf)
        logits[tokens] = random.normal(size=count)
        assert draw(logits[tokens], 5, (1, 2), stream, tokens) == plain_gumbel_max(logits, 5, (1, 2), stream)


def test_draws_never_change_because_saved_trees_draw_on_by_them():
    flat = np.zeros(50_257)
    assert [draw(flat, 1, (7454, 2402, 257), stream) for stream in range(4)] == [32029, 7306, 35754, 23476]
    assert draw(flat, 2**63 - 1, (), 2**53) == 27037
    assert [draw(FOOD, seed, (0,), 0) for seed in range(12)] == [0, 1, 0, 1, 1, 1, 0, 0, 0, 0, 1, 1]


def test_the_differences_between_batch_shapes_do_not_change_a_draw():
    random = np.random.default_rng(0)
    logits = random.normal(size=2000) * 3
    shaken = logits + random.uniform(-5e-5, 5e-5, 2000)
    assert [draw(logits, 1, (), n) for n in range(200)] == [draw(shaken, 1, (), n) for n in range(200)]
