"""A quantised model's logits depend on the shape of its passes, and on nothing else."""

import random

import numpy as np
import pytest

from tests.models.gguf.test_runtime import load, logits
from tests.support.gguf_writer import smollm2_gguf
from tokenwalk.models.load import Choice, load_model
from tokenwalk.models.model import Query
from tokenwalk.models.noise import QUANTISED, noise_of

TEXT = tuple(random.Random(0).choices(range(100, 5000), k=100))


@pytest.mark.parametrize(
    "kind", ["F16", "BF16", "F32", "fp32", "all F32", "/models/Qwen3-0.6B-f16.gguf", "llama3:8b-fp16"]
)
def test_weights_in_floats_have_no_noise(kind):
    assert noise_of(kind) == 0


@pytest.mark.parametrize(
    "kind", ["Q8_0", "Q4_K - Medium", "IQ2_XS", "int8", "", "model.gguf", "bf16/model-f16.Q4_K_M.gguf"]
)
def test_other_weights_count_as_quantised(kind):
    assert noise_of(kind) == QUANTISED


def steps(model):
    """Read a prompt, and take a step beside two others and a step alone."""
    calls = [[TEXT], [(*TEXT, token) for token in (7, 8, 9)], [(*TEXT, 7, 7)]]
    return np.concatenate([logits(model, *map(Query, texts)) for texts in calls])


@pytest.mark.gguf
@pytest.mark.parametrize("kind", ["Q8_0", "Q4_K_M"])
def test_the_same_passes_give_the_same_bits_after_other_work_and_on_other_threads(kind):
    model = load(smollm2_gguf(kind))
    first = steps(model)
    model.forget()
    logits(model, Query(TEXT[:50]))
    assert np.abs(steps(model) - first).max() > 0 and model.can.noise == QUANTISED
    model.forget()
    assert np.array_equal(steps(model), first)
    assert np.array_equal(steps(load_model(Choice(str(smollm2_gguf(kind)), threads=2))), first)
